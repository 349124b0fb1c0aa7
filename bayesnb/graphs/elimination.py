"""Sum out missing parents exactly, by variable elimination."""

from collections import defaultdict
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from math import prod

import numpy as np

from bayesnb.blocks import blocks
from bayesnb.graphs.layout import MOST_NUMBERS, Graph, Layout, too_large
from bayesnb.inputs.table import Columns
from bayesnb.numerics import Array, log_sum_exp

# (table, cells of shape (rows, ...), those rows) to log probabilities of shape (rows, ..., width).
Lookup = Callable[[int, Array, Array], Array]


@dataclass(frozen=True)
class Gap:
    """Missing nodes that must be summed out together, in the `rows` that lack just these.

    `touched` lists them and their children.
    """

    hidden: tuple[int, ...]
    touched: list[int]
    rows: Array

    def split(self, codes: Array) -> Array:
        """Share the gap's log likelihood equally among its observed children: (rows, nodes)."""
        shares = np.zeros((len(self.rows), codes.shape[1]))
        shares[:, self.touched] = codes[self.rows][:, self.touched] >= 0
        return shares / shares.sum(axis=1, keepdims=True)


def find_gaps(graph: Graph, codes: Array) -> Iterator[Gap]:
    children = defaultdict(list)
    for node, parents in enumerate(graph):
        for parent in parents:
            children[parent].append(node)
    missing = codes < 0
    suspects = [node for node in children if missing[:, node].any()]
    # A missing node matters only if something below it is observed: otherwise it sums to 1.
    matters, before = ~missing, -1
    while suspects and (now := int(matters.sum())) != before:
        before = now
        for node in suspects:
            matters[:, node] |= matters[:, children[node]].any(axis=1)
    hidden = (matters & missing)[:, suspects]
    patterns = defaultdict(list)
    for row in np.flatnonzero(hidden.any(axis=1)).tolist():
        patterns[hidden[row].tobytes()].append(row)
    touches = {node: {node, *children[node]} for node in suspects}
    groups: dict[tuple[int, ...], list[int]] = defaultdict(list)
    for rows in patterns.values():
        for group in _connected([suspects[j] for j in np.flatnonzero(hidden[rows[0]])], touches):
            groups[group] += rows
    for group, rows in groups.items():
        yield Gap(group, sorted(set().union(*(touches[node] for node in group))), np.array(rows))


def _connected(nodes: list[int], touches: dict[int, set[int]]) -> Iterator[tuple[int, ...]]:
    """Group the nodes that appear in a table together."""
    while nodes:
        group = [nodes.pop()]
        for member in group:
            near = [node for node in nodes if touches[node] & touches[member]]
            nodes = [node for node in nodes if node not in near]
            group += near
        yield tuple(sorted(group))


def sum_out(
    layout: Layout, graph: int, gap: Gap, codes: Array, lookup: Lookup, width: int, columns: Columns
) -> Array:
    """Return the log probability of the gap's observed children: (rows, width)."""
    tables = layout.used[graph, gap.touched].tolist()
    scopes = [frozenset(layout.tables[table]) & frozenset(gap.hidden) for table in tables]
    order, largest = _elimination_order(scopes, layout.sizes.tolist())
    cells = prod(layout.sizes[list(largest)].tolist())
    if cells * width > MOST_NUMBERS:
        names = (columns[node] for node in sorted(largest))
        raise too_large(cells * width, names, "They are missing together; allow fewer parents.")
    result = np.empty((len(gap.rows), width))
    for part in blocks(len(gap.rows), cells * width * len(tables), 2**22):
        rows = gap.rows[part]
        factors = [_factor(layout, table, gap, codes[rows], rows, lookup) for table in tables]
        for node in order:
            near = [(scope, logs) for scope, logs in factors if node in scope]
            factors = [(scope, logs) for scope, logs in factors if node not in scope]
            union = sorted({member for scope, _ in near for member in scope})
            product = sum(
                np.expand_dims(logs, [1 + i for i, n in enumerate(union) if n not in scope])
                for scope, logs in near
            )
            summed = log_sum_exp(np.asarray(product), axis=1 + union.index(node))
            factors.append(([member for member in union if member != node], summed))
        result[part] = sum(logs for _, logs in factors)
    return result


def _elimination_order(
    scopes: list[frozenset[int]], sizes: list[int]
) -> tuple[list[int], frozenset[int]]:
    """Always eliminate the node with the smallest product. Also return the largest one's scope."""

    def cells(scope: frozenset[int]) -> int:
        return prod(sizes[node] for node in scope)

    order, largest, live = [], frozenset[int](), set(scopes)
    while nodes := sorted(frozenset().union(*live)):
        merged = {n: frozenset().union(*(scope for scope in live if n in scope)) for n in nodes}
        node = min(nodes, key=lambda n: cells(merged[n]))
        live = {scope for scope in live if node not in scope} | {merged[node] - {node}}
        order.append(node)
        largest = max(largest, merged[node], key=cells)
    return order, largest


def _factor(
    layout: Layout, table: int, gap: Gap, codes: Array, rows: Array, lookup: Lookup
) -> tuple[list[int], Array]:
    """Look a table up at the observed values, with an axis for each hidden node in it."""
    strides = dict(zip(layout.tables[table], layout.strides[table].tolist(), strict=False))
    scope = sorted(node for node in strides if node in gap.hidden)
    known = [node for node in strides if node not in gap.hidden]
    # A row that lacks one of the others has nothing observed below it, so the factor is 1.
    applies = (codes[:, known] >= 0).all(axis=1)
    cells = layout.starts[table] + codes[:, known].clip(min=0) @ np.array(
        [strides[n] for n in known], int
    )
    for node in scope:
        cells = cells[..., None] + strides[node] * np.arange(layout.sizes[node])
    logs = lookup(table, cells.clip(max=layout.n_cells - 1), rows)
    logs[~applies] = 0.0
    return scope, logs
