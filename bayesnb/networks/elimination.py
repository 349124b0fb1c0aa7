"""Sum out missing parents exactly, by variable elimination."""

from collections import defaultdict
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from math import prod
from typing import NamedTuple

import numpy as np
from scipy import sparse

from bayesnb.networks.layout import MOST_NUMBERS, Layout
from bayesnb.support.blocks import blocks
from bayesnb.support.checks import warn
from bayesnb.support.numerics import Array, log, log_sum_exp

# (table, cells of shape (rows, ...), those rows) to log probabilities of shape (rows, ..., width).
Lookup = Callable[[int, Array, Array], Array]


@dataclass(frozen=True)
class Elimination:
    """Missing nodes that must be summed out together, in the `rows` that lack just these.

    `touched` lists them and their children. Their `tables` are multiplied, and the nodes summed
    out in `order`, which takes at most `cells` cells at a time.
    """

    hidden: tuple[int, ...]
    touched: list[int]
    rows: Array
    tables: list[int]
    order: list[int]
    cells: int

    def split(self, codes: Array) -> Array:
        """Share the log likelihood equally among the observed children: (rows, nodes)."""
        shares = np.zeros((len(self.rows), codes.shape[1]))
        shares[:, self.touched] = codes[self.rows][:, self.touched] >= 0
        return shares / shares.sum(axis=1, keepdims=True)


def plan_eliminations(
    layout: Layout, graph: int, codes: Array, n_classes: int
) -> Iterator[Elimination]:
    children = defaultdict(list)
    for node, parents in enumerate(layout.graphs[graph]):
        for parent in parents:
            children[parent].append(node)
    missing = codes < 0
    absent = [node for node in children if missing[:, node].any()]
    # A missing node matters only if something below it is observed: otherwise it sums to 1.
    matters, before = ~missing, -1
    while absent and (now := int(matters.sum())) != before:
        before = now
        for node in absent:
            matters[:, node] |= matters[:, children[node]].any(axis=1)
    hidden = (matters & missing)[:, absent]
    patterns = defaultdict(list)
    for row in np.flatnonzero(hidden.any(axis=1)).tolist():
        patterns[hidden[row].tobytes()].append(row)
    touches = {node: {node, *children[node]} for node in absent}
    groups: dict[tuple[int, ...], list[int]] = defaultdict(list)
    for rows in patterns.values():
        for group in _connected([absent[j] for j in np.flatnonzero(hidden[rows[0]])], touches):
            groups[group] += rows
    for group, rows in groups.items():
        touched = sorted(set().union(*(touches[node] for node in group)))
        tables = layout.used[graph, touched].tolist()
        scopes = [frozenset(layout.tables[table]) & frozenset(group) for table in tables]
        order, cells = _elimination_order(scopes, layout.sizes.tolist())
        if cells * n_classes > MOST_NUMBERS:
            warn(
                f"Some rows lack so many linked columns that summing them out would take over "
                f"{MOST_NUMBERS:,} numbers. Their children use tables with fewer parents instead."
            )
            of_children = (table for table in tables if layout.tables[table][0] not in group)
            tables = [_without(layout, table, group) for table in of_children]
            order, cells = [], 1
        yield Elimination(group, touched, np.array(rows), tables, order, cells)


def _without(layout: Layout, table: int, hidden: tuple[int, ...]) -> int:
    while set(hidden) & set(layout.tables[table]):
        table = int(layout.lower_table[table])
    return table


def _connected(nodes: list[int], touches: dict[int, set[int]]) -> Iterator[tuple[int, ...]]:
    """Group the nodes that appear in a table together, far quicker than SciPy for so few."""
    while nodes:
        group = [nodes.pop()]
        for member in group:
            near = [node for node in nodes if touches[node] & touches[member]]
            nodes = [node for node in nodes if node not in near]
            group += near
        yield tuple(sorted(group))


def sum_out(layout: Layout, plan: Elimination, codes: Array, lookup: Lookup, width: int) -> Array:
    """Return the log probability of the hidden nodes' observed children: (rows, width)."""
    result, hidden, tables = np.empty((len(plan.rows), width)), plan.hidden, plan.tables
    for part in blocks(len(plan.rows), plan.cells * width * len(tables), 2**22):
        rows = plan.rows[part]
        factors = [_factor(layout, t, hidden, codes[rows], rows, lookup) for t in tables]
        for node in plan.order:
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


def _elimination_order(scopes: list[frozenset[int]], sizes: list[int]) -> tuple[list[int], int]:
    """Always eliminate the node with the smallest product. Also return the largest size."""

    def cells(scope: frozenset[int]) -> int:
        return prod(sizes[node] for node in scope)

    order, largest, live = [], 1, set(scopes)
    while nodes := sorted(frozenset().union(*live)):
        merged = {n: frozenset().union(*(scope for scope in live if n in scope)) for n in nodes}
        node = min(nodes, key=lambda n: cells(merged[n]))
        live = {scope for scope in live if node not in scope} | {merged[node] - {node}}
        order.append(node)
        largest = max(largest, cells(merged[node]))
    return order, largest


def _factor(
    layout: Layout, table: int, hidden: tuple[int, ...], codes: Array, rows: Array, lookup: Lookup
) -> tuple[list[int], Array]:
    """Look a table up at the observed values, with an axis for each hidden node in it."""
    strides = dict(zip(layout.tables[table], layout.strides[table].tolist(), strict=False))
    scope = sorted(node for node in strides if node in hidden)
    known = [node for node in strides if node not in hidden]
    # A row that lacks one of the others has nothing observed below it, so the factor is 1.
    applies = (codes[:, known] >= 0).all(axis=1)
    steps = np.array([strides[node] for node in known], int)
    cells = layout.starts[table] + codes[:, known].clip(min=0) @ steps
    for node in scope:
        cells = cells[..., None] + strides[node] * np.arange(layout.sizes[node])
    logs = lookup(table, cells.clip(max=layout.n_cells - 1), rows)
    logs[~applies] = 0.0
    return scope, logs


class SuperParent(NamedTuple):
    """`logs` is (children's levels, parent's levels × classes), and `own` the parent's own table.

    Each child's levels begin at its entry in `starts`.
    """

    node: int
    children: Array
    starts: Array
    logs: Array
    own: Array

    def summed_out(self, codes: Array) -> tuple[Array, Array]:
        """Find the rows that have a child but no parent, and log p(their children | class)."""
        rows = np.flatnonzero(codes[:, self.node] < 0)
        codes = codes[rows][:, self.children]
        held = codes >= 0
        sizes = held.sum(axis=1)
        cells, ends = (codes + self.starts)[held], np.append(0, sizes[sizes > 0].cumsum())
        rows = rows[sizes > 0]
        hot = sparse.csr_array((np.ones(len(cells)), cells, ends), (len(rows), len(self.logs)))
        result = np.empty((len(rows), self.own.shape[1]))
        for part in blocks(len(rows), self.own.size, 2**20):
            product = (hot if part.stop - part.start == len(rows) else hot[part]) @ self.logs
            # NumPy is slow along a short axis, so the parent's levels go first.
            joint = np.add(product.T, self.own.reshape(-1, 1), order="C")
            joint = joint.reshape(*self.own.shape, -1)
            top = joint.max(axis=0).clip(min=-1e300)
            joint -= top
            result[part] = (top + log(np.exp(joint, out=joint).sum(axis=0))).T
        return rows, result


def super_parent(layout: Layout, graph: int, logs: Array) -> SuperParent | None:
    """Lay out a graph's log probabilities for `summed_out`, if it has exactly one parent."""
    parents = {parent for of_node in layout.graphs[graph] for parent in of_node}
    if len(parents) != 1 or not layout.sizes.all():
        return None
    (node,) = parents
    children = np.flatnonzero([bool(of_node) for of_node in layout.graphs[graph]])
    sizes, levels = layout.sizes[children], layout.sizes[node]
    tables = [
        logs[start : start + size * levels].reshape(levels, size, -1).swapaxes(0, 1)
        for start, size in zip(layout.starts[layout.used[graph, children]], sizes, strict=True)
    ]
    stacked = np.concatenate(tables).reshape(sizes.sum(), -1)
    own = logs[layout.starts[node] :][:levels]
    return SuperParent(node, children, sizes.cumsum() - sizes, stacked, own)
