"""Where each cell of each conditional table lies in one flat array."""

from collections.abc import Iterable, Sequence
from functools import cached_property
from math import prod
from typing import TypeAlias

import numpy as np

from bayesnb.checks import listed
from bayesnb.inputs.table import Columns
from bayesnb.numerics import Array

# Each node's parents, the most important first.
Graph: TypeAlias = tuple[tuple[int, ...], ...]

MOST_NUMBERS = 10_000_000


def too_large(numbers: float, columns: Iterable[object], advice: str) -> ValueError:
    return ValueError(
        f"The tables would hold {numbers:,} numbers, past the limit of {MOST_NUMBERS:,}, mostly "
        f"for the columns {listed(columns)}. {advice}"
    )


def list_tables(graphs: Sequence[Graph]) -> list[tuple[int, ...]]:
    """Name each table (node, parents...), with the lower-order ones that it shrinks toward."""
    tables: dict[tuple[int, ...], None] = {(node,): None for node in range(len(graphs[0]))}
    for graph in graphs:
        for node, parents in enumerate(graph):
            tables |= {(node, *parents[: order + 1]): None for order in range(len(parents))}
    return list(tables)


def check_size(graphs: Sequence[Graph], sizes: Array, n_classes: int, columns: Columns) -> None:
    levels = sizes.tolist()
    cells = {
        nodes: prod(levels[node] for node in nodes) for nodes in list_tables(graphs)[len(levels) :]
    }
    if (numbers := sum(cells.values()) * n_classes) > MOST_NUMBERS:
        largest = (columns[node] for node in max(cells, key=cells.__getitem__))
        raise too_large(numbers, largest, "Give them fewer parents or levels, or drop some.")


class Layout:
    """The tables, end to end. The first are the nodes' own, with no parents.

    Within a table the node varies fastest and its last parent slowest, so dropping that parent
    is taking a remainder.
    """

    def __init__(self, graphs: Sequence[Graph], sizes: Array) -> None:
        self.graphs, self.sizes = graphs, sizes
        self.tables = list_tables(graphs)
        number = {nodes: position for position, nodes in enumerate(self.tables)}
        self.used = np.array([[number[node, *ps] for node, ps in enumerate(g)] for g in graphs])
        self.lower_table = np.array([number.get(nodes[:-1], -1) for nodes in self.tables])
        # Short tables are padded with a node past the last, which has one level.
        depth, padding = max(map(len, self.tables)), (len(sizes),)
        self.axes = np.array([nodes + padding * (depth - len(nodes)) for nodes in self.tables])
        self.order = (self.axes < len(sizes)).sum(axis=1) - 1
        self.shapes = np.append(sizes, 1)[self.axes]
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
        lacking = -2 * self.n_cells - 1
        values = np.zeros((codes.shape[1] + 1, len(codes)), dtype=np.intp)
        values[:-1] = np.where(codes < 0, lacking, codes).T
        cells = values[self.axes[tables, 0]]
        cells += self.starts[tables, None]
        for axis in range(1, self.order[tables].max(initial=0) + 1):
            cells += values[self.axes[tables, axis]] * self.strides[tables, axis, None]
        return np.maximum(cells, -1, out=cells).T

    def moved(self, other: "Layout", new_codes: Array) -> Array:
        """Find each cell in a layout with other levels, or -1. `new_codes` maps the own cells."""
        table = self.table_of
        first_cell = np.append(self.starts[: len(self.sizes)], self.n_own_cells)
        codes = self._within[:, None] // self.strides[table] % self.shapes[table]
        codes = np.append(new_codes, 0)[first_cell[self.axes[table]] + codes]
        cells = other.starts[table] + (codes * other.strides[table]).sum(axis=1)
        return np.where((codes < 0).any(axis=1), -1, cells)
