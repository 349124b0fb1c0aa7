"""Where each cell of each conditional table lies in one flat array, and the counts in it."""

from collections.abc import Callable, Iterable, Iterator
from functools import cached_property, lru_cache
from typing import TypeAlias

import numpy as np

from bayesnb.support.blocks import blocks, serial_blas
from bayesnb.support.checks import listed
from bayesnb.support.numerics import Array
from bayesnb.tables import Columns
from bayesnb.tables.target import Target

# Each node's parents, the most important first.
Graph: TypeAlias = tuple[tuple[int, ...], ...]

# A bound on memory: 80 MB in one array.
MOST_NUMBERS = 10_000_000
# A matrix product does about this many multiplications in the time of one scattered addition.
PRODUCTS_A_COUNT = 150


def too_large(numbers: float, columns: Iterable[object], advice: str) -> ValueError:
    return ValueError(
        f"The tables would hold {numbers:,.0f} numbers, past the limit of {MOST_NUMBERS:,}, mostly "
        f"for the columns {listed(columns)}. {advice}"
    )


@lru_cache(maxsize=4)
def _plan(graphs: tuple[Graph, ...]) -> tuple[list[tuple[int, ...]], Array, Array, Array]:
    """Name each table (node, parents...), with the lower-order ones that it shrinks toward.

    Also give the tables that each graph uses, each table's lower one, and its nodes as an array.
    """
    n_nodes = len(graphs[0])
    number: dict[tuple[int, ...], int] = {(node,): node for node in range(n_nodes)}
    lower = [-1] * n_nodes

    def find(nodes: tuple[int, ...]) -> int:
        if nodes not in number:
            lower.append(find(nodes[:-1]))
            number[nodes] = len(number)
        return number[nodes]

    used = [[find((node, *parents)) for node, parents in enumerate(graph)] for graph in graphs]
    # Short tables are padded with a node past the last, which has one level.
    depth = max(map(len, number))
    axes = [nodes + (n_nodes,) * (depth - len(nodes)) for nodes in number]
    return list(number), np.array(used), np.array(lower), np.array(axes)


class Layout:
    """The tables, end to end. The first are the nodes' own, with no parents.

    Within a table the node varies fastest and its last parent slowest, so dropping that parent
    is taking a remainder.
    """

    def __init__(
        self, graphs: tuple[Graph, ...], sizes: Array, n_classes: int, columns: Columns
    ) -> None:
        self.graphs, self.sizes = graphs, sizes
        self.tables, self.used, self.lower_table, self.axes = _plan(graphs)
        self.order = (self.axes < len(sizes)).sum(axis=1) - 1
        self.shapes = np.append(sizes, 1)[self.axes]
        cells = self.shapes.prod(axis=1, dtype=float) * (self.order > 0)
        if (numbers := cells.sum() * max(1, n_classes)) > MOST_NUMBERS:
            largest = (columns[node] for node in self.tables[cells.argmax()])
            raise too_large(numbers, largest, "Give them fewer parents or levels, or drop some.")
        spans = np.cumprod(self.shapes, axis=1)
        self.strides = np.hstack([np.ones((len(spans), 1), int), spans[:, :-1]])
        self.lengths = spans[:, -1]
        self.starts = np.cumsum(self.lengths) - self.lengths
        self.n_cells, self.n_own_cells = int(self.lengths.sum()), int(sizes.sum())

    @cached_property
    def table_of(self) -> Array:
        return np.repeat(np.arange(len(self.tables)), self.lengths)

    @cached_property
    def _within(self) -> Array:
        return np.arange(self.n_cells) - self.starts[self.table_of]

    @cached_property
    def lower(self) -> Array:
        """Each cell's cell in the table with one parent fewer (meaningless for the nodes' own)."""
        table = self.lower_table.clip(min=0)[self.table_of]
        return self.starts[table] + self._within % self.lengths[table].clip(min=1)

    @cached_property
    def by_order(self) -> list[Array]:
        """The cells of tables with one parent, then two, and so on."""
        orders = self.order[self.table_of]
        return [np.flatnonzero(orders == order) for order in range(1, self.axes.shape[1])]

    @cached_property
    def contexts(self) -> Array:
        """The table of each distribution: there is one for each setting of the parents."""
        return np.repeat(np.arange(len(self.tables)), self.shapes[:, 1:].prod(axis=1))

    def cells(self, codes: Array, tables: Array) -> Array:
        """Find each row's cell in `tables`, (rows, tables); -1 where a value is lacking."""
        return self.cell_finder(codes)(tables)

    def cell_finder(self, codes: Array) -> Callable[[Array], Array]:
        """Prepare `cells` once, for rows that will be looked up in many sets of tables."""
        complete = bool(codes.min(initial=0) >= 0)
        kind = np.int32 if complete else np.int64
        values = np.zeros((codes.shape[1] + 1, len(codes)), kind)
        # So far below zero that no other part of a cell's position can lift it back.
        values[:-1] = (codes if complete else np.where(codes < 0, -2 * self.n_cells - 1, codes)).T

        def find(tables: Array) -> Array:
            cells = values[self.axes[tables, 0]]
            cells += self.starts[tables, None].astype(kind)
            for axis in range(1, self.order[tables].max(initial=0) + 1):
                steps = values[self.axes[tables, axis]]
                steps *= self.strides[tables, axis, None].astype(kind)
                cells += steps
            return (cells if complete else np.maximum(cells, -1, out=cells)).T

        return find

    def from_pairs(self, pairs: Array) -> Array:
        """Fill tables of one parent from the counts of pairs of levels (own, own, classes)."""
        (cells,) = self.by_order
        table = self.table_of[cells]
        parent = self.starts[self.axes[table, 1]] + self._within[cells] // self.shapes[table, 0]
        return pairs.reshape(len(pairs) ** 2, -1).take(parent * len(pairs) + self.lower[cells], 0)

    def moved(self, other: "Layout", new_codes: Array) -> Array:
        """Find each cell in a layout with other levels, or -1. `new_codes` maps the own cells."""
        table = self.table_of
        first_cell = np.append(self.starts[: len(self.sizes)], self.n_own_cells)
        codes = self._within[:, None] // self.strides[table] % self.shapes[table]
        codes = np.append(new_codes, 0)[first_cell[self.axes[table]] + codes]
        cells = other.starts[table] + (codes * other.strides[table]).sum(axis=1)
        return np.where((codes < 0).any(axis=1), -1, cells)


def count_pairs(codes: Array, sizes: Array, target: Target) -> Iterator[Array]:
    """Yield, for each class, how often each two levels of any nodes occur together."""
    levels = int(sizes.sum())
    # Unweighted counts are whole, and exact in single precision at this block size.
    kind = np.float32 if target.weights is None else np.float64
    cells = np.where(codes < 0, levels, codes + (np.cumsum(sizes) - sizes))
    for k in range(target.n_classes):
        members, pairs = np.flatnonzero(target.codes == k), np.zeros((levels + 1, levels + 1))
        for part in blocks(len(members), levels + 1, 2**19):
            rows = members[part]
            hot = np.zeros((len(rows), levels + 1), kind)
            hot.ravel()[cells[rows] + (levels + 1) * np.arange(len(rows))[:, None]] = 1
            weighted = hot if target.weights is None else hot * target.weights[rows, None]
            with serial_blas:
                pairs += hot.T @ weighted
        yield pairs[:-1, :-1]


def count_tables(layout: Layout, codes: Array, target: Target) -> Array:
    """Return (cells, classes) for the tables after the nodes' own; a row counts where complete."""
    tables, n_classes = np.arange(len(layout.sizes), len(layout.tables)), target.n_classes
    most_pairs = min(PRODUCTS_A_COUNT * len(tables), MOST_NUMBERS / n_classes)
    if len(layout.by_order) == 1 and layout.n_own_cells**2 <= most_pairs:
        return layout.from_pairs(np.stack(list(count_pairs(codes, layout.sizes, target)), axis=2))
    # Shifted by one cell, so that the cell -1 falls in a first row that is cut off.
    counts = np.zeros((layout.n_cells + 1) * n_classes)
    for rows in blocks(len(codes), len(tables), max(2**18, len(counts))):
        part = target.rows(rows)
        cells = (layout.cells(codes[rows], tables).T + np.intp(1)) * n_classes + part.codes
        weights = None if part.weights is None else np.tile(part.weights, len(tables))
        counts += np.bincount(cells.ravel(), weights, len(counts))
    return counts.reshape(-1, n_classes)[1 + layout.n_own_cells :]
