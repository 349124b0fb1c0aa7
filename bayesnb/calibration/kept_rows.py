"""A bounded, weighted sample of the training rows, on which AutoBayes is fitted again."""

from dataclasses import dataclass, replace
from itertools import chain
from typing import Any, Self

import numpy as np
from scipy import sparse

from bayesnb.groups.index import joined_groups
from bayesnb.state import Schema
from bayesnb.support.numerics import Array, divide
from bayesnb.tables import Column, FrameTable, SparseTable, Table
from bayesnb.tables.convert import TOKEN_LISTS
from bayesnb.tables.target import Target, join_labels

# Bounds on the size of a model and the time of an update. A text counts as several cells.
MOST_ROWS = 20_000
FEWEST_ROWS = 2000
MOST_CELLS = 1_000_000
CHARACTERS_A_CELL = 4
# A row this much lighter than the heaviest tenth has faded away.
FADED = 1e-6


def thinned(target: Target, most: int) -> tuple[Array, Target]:
    """Sample at most `most` rows, with weights that make up for the rest.

    Heavy rows, and those of rare classes, are likelier to stay.
    """
    weights, rows = target.row_weights(), np.arange(len(target.codes))
    if len(rows) <= most:
        return rows, target
    size = weights / np.sqrt(target.totals()[target.codes])
    # The threshold makes the rows' chances, each at most 1, add up to `most`.
    largest = np.sort(size)[::-1]
    threshold = (largest[::-1].cumsum()[::-1][:most] / np.arange(most, 0, -1)).min()
    chance = (size / threshold).clip(max=1)
    # Even steps through each class in turn give it just its share of the rows.
    # With one seed throughout, a sample that gains a row at a time would always drop the new one.
    rng = np.random.default_rng(round(weights.sum() / weights[-1] + 0.25))
    order = np.lexsort([rng.random(len(rows)), target.codes])
    steps = np.floor(chance[order].cumsum() + rng.uniform(0.01, 0.99))
    rows = np.sort(order[np.diff(steps, prepend=0) > 0])
    kept = replace(target, weights=weights / chance).rows(rows)
    factors = divide(target.totals(), kept.totals())[kept.codes]
    return rows, replace(kept, weights=kept.row_weights() * factors)


@dataclass(frozen=True, eq=False)
class KeptRows:
    """Training rows with their classes, weights and groups.

    `cells` is a sparse matrix, or an array for each column; a dropped column's holds nothing.
    `categorical` and `documents` are as in a Table, so that the rows are read as they first were.
    """

    cells: tuple[Array, ...] | sparse.csr_array
    labels: Array
    classes: Array
    weights: Array
    categorical: tuple[int, ...] = ()
    documents: bool = False
    groups: Array | None = None

    @classmethod
    def of(cls, schema: Schema, table: Table, target: Target) -> Self:
        rows = target.labels, target.codes, target.row_weights().copy()
        if table.is_sparse:
            matrix = sparse.csr_array(table.data, dtype=float, copy=True)
            dropped = [table.position(c) for c in schema.dropped]
            matrix.data[np.isin(matrix.indices, dropped)] = 0
            matrix.eliminate_zeros()
            return cls(matrix, *rows, groups=target.groups)
        nothing, columns = np.full(table.n_rows, np.nan), schema.columns
        cells = tuple(nothing if c in schema.dropped else _plain_cells(table, c) for c in columns)
        declared = {table.columns[position] for position in table.categorical}
        categorical = tuple(j for j, column in enumerate(columns) if column in declared)
        return cls(cells, *rows, categorical, table.documents, target.groups)

    @classmethod
    def sample_of(cls, schema: Schema, table: Table, target: Target) -> Self:
        """Keep as many rows as the bounds allow, judging a row's size by the first 200."""
        weights = target.row_weights()
        alive = np.flatnonzero(weights >= FADED * np.quantile(weights, 0.9))
        glance = cls.of(schema, table.rows(slice(0, 200)), target.rows(slice(0, 200)))
        rows, target = thinned(target.rows(alive), glance._most_rows)
        return cls.of(schema, table.rows(alive[rows]), target)

    @property
    def is_full(self) -> bool:
        """Whether rows may have been left out. The margin allows for a misjudged size of row."""
        return len(self.classes) >= 0.8 * self._most_rows

    @property
    def _most_rows(self) -> int:
        return int(np.clip(MOST_CELLS / self._width, FEWEST_ROWS, MOST_ROWS))

    @property
    def _width(self) -> float:
        if not isinstance(self.cells, tuple):
            return 1 + self.cells.nnz / len(self.classes)
        objects = chain.from_iterable(part for part in self.cells if part.dtype == object)
        letters = sum(len(cell) for cell in objects if isinstance(cell, str) and len(cell) > 30)
        return len(self.cells) + letters / CHARACTERS_A_CELL / len(self.classes)

    @property
    def target(self) -> Target:
        return Target(self.labels, self.classes, self.weights, self.groups)

    def table(self, schema: Schema) -> Table:
        if not isinstance(self.cells, tuple):
            return SparseTable(self.cells).renamed(schema.columns)
        table = FrameTable(list(self.cells), schema.columns, len(self.classes))
        table.named, table.documents = schema.named, self.documents
        table.categorical = frozenset(self.categorical)
        return table

    def plus(self, other: Self) -> Self:
        if isinstance(self.cells, tuple) and isinstance(other.cells, tuple):
            cells: Any = tuple(map(_joined, self.cells, other.cells))
        else:
            parts = (
                np.column_stack(c).astype(float) if isinstance(c, tuple) else c
                for c in (self.cells, other.cells)
            )
            cells = sparse.vstack(list(map(sparse.csr_array, parts)), format="csr")
        labels = join_labels(self.labels, other.labels)
        classes = np.concatenate([part.target.among(labels).codes for part in (self, other)])
        return replace(
            self,
            cells=cells,
            labels=labels,
            classes=classes,
            weights=np.append(self.weights, other.weights),
            groups=joined_groups(self.target, other.target),
        )


def _plain_cells(table: Table, column: Column) -> Array:
    cells = table.cells(column)
    if isinstance(cells, np.ndarray) and cells.dtype.kind in "iufb":
        return cells.copy()
    objects = table.objects(column)
    for i, cell in enumerate(objects):
        if isinstance(cell, TOKEN_LISTS) and not isinstance(cell, tuple):
            objects[i] = list(cell.tolist() if isinstance(cell, np.ndarray) else cell)
    return objects


def _joined(first: Array, second: Array) -> Array:
    alike = {first.dtype.kind, second.dtype.kind} <= set("iuf") or first.dtype == second.dtype
    return np.concatenate([first, second], dtype=None if alike else object)
