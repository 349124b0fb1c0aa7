"""How often each level of some columns occurs in each class."""

from dataclasses import dataclass
from functools import cached_property, reduce
from typing import Any, Self

import numpy as np

from bayesnb.families.statistics import Sums, check_counts
from bayesnb.support.blocks import blocks, in_threads
from bayesnb.support.checks import shown
from bayesnb.support.numerics import Array
from bayesnb.tables import Columns, Table
from bayesnb.tables.levels import MISSING, UNSEEN, Levels
from bayesnb.tables.target import Target

MOST_CELLS = 2**20
# Past this a frame's integers would not survive the trip through floats.
LARGEST_LEVEL = 2**50


def _numeric(table: Table, columns: Columns) -> bool:
    return all(map(table.holds_numbers, columns if table.named else columns[:1]))


def count_integers(
    table: Table, target: Target, columns: Columns, known: tuple[Levels, ...], keep_missing: bool
) -> tuple[Array, tuple[Levels, ...]] | None:
    """Return the stacked counts and each column's levels, or None if the values do not suit."""
    from bayesnb.families.dirichlet.kernels import count_window

    if not _numeric(table, columns) or any(type(levels) is not Levels for levels in known):
        return None
    glimpse = np.linspace(0, table.n_rows - 1, min(1000, MOST_CELLS // len(columns) + 1), dtype=int)
    seen = np.nan_to_num(table.rows(glimpse).numbers(columns))
    # Room on both sides for the rarer values that the glimpse missed.
    margin = int(seen.max() - seen.min()) // 2 + 8
    low, size = int(seen.min()) - margin, 4 * margin
    shape = target.n_classes, len(columns), size + 1
    if np.prod(shape, dtype=object) > MOST_CELLS or abs(low) > LARGEST_LEVEL:
        return None

    def of_block(rows: slice) -> Array | None:
        counts, part = np.zeros(shape), target.rows(rows)
        values = table.rows(rows).unchecked_numbers(columns)
        return counts if count_window(values, part.codes, part.weights, low, counts) else None

    total = np.zeros(shape)
    for counts in in_threads(of_block, blocks(table.n_rows, len(columns), MOST_CELLS)):
        if counts is None:
            return None
        total += counts
    found, parts = [], []
    for column, levels, counts in zip(columns, known, total.transpose(1, 2, 0), strict=True):
        slots = np.flatnonzero(counts[: size + keep_missing].sum(axis=1)).tolist()
        values = [None if slot == size else low + slot for slot in slots]
        found.append(levels.of_batch(values, column))
        parts.append(np.zeros((len(found[-1]), target.n_classes)))
        parts[-1][found[-1].find(values)] = counts[slots]
    return np.concatenate(parts), tuple(found)


@dataclass(frozen=True)
class Window:
    """For each column, the cell of the values `low`, `low` + 1, ..., then of unseen and missing."""

    low: int
    lookup: Array

    @classmethod
    def over(cls, columns: tuple[Levels, ...]) -> Self | None:
        values = [value for levels in columns for value in levels.values if value is not None]
        if not values or any(not isinstance(v, int) or abs(v) > LARGEST_LEVEL for v in values):
            return None
        low, size = int(min(values)), max(values) - min(values) + 1
        if size * len(columns) > MOST_CELLS:
            return None
        lookup, cell = np.full((len(columns), size + 2), UNSEEN, np.int32), 0
        lookup[:, -1] = MISSING
        for row, levels in zip(lookup, columns, strict=True):
            for value in levels.values:
                row[-1 if value is None else value - low] = cell
                cell += 1
        return cls(low, lookup)

    def cells(self, table: Table, columns: Columns) -> Array | None:
        from bayesnb.families.dirichlet.kernels import find_cells

        if not _numeric(table, columns):
            return None
        cells = np.empty((table.n_rows, len(columns)), np.int32)
        suits = find_cells(table.unchecked_numbers(columns), self.low, self.lookup, cells)
        return cells if suits else None


@dataclass(frozen=True, eq=False)
class Counts(Sums):
    """`values` (cells, classes) stacks the columns: a cell is one level of one column."""

    levels: tuple[Levels, ...]

    @classmethod
    def empty(cls, levels: tuple[Levels, ...]) -> Self:
        return cls(np.zeros((sum(map(len, levels)), 0)), levels)

    def of(self, table: Table, target: Target, columns: Columns, keep_missing: bool) -> Self:
        """Count these rows alone, reading them as these levels do."""
        quick = table.large and count_integers(table, target, columns, self.levels, keep_missing)
        if quick:
            return type(self)(*quick)

        def of_block(rows: slice) -> Any:
            block, part = table.rows(rows), target.rows(rows)
            found: list[Levels] = []
            values, n_classes, size = [], target.n_classes, 0
            for column, known in zip(columns, self.levels, strict=True):
                levels, codes = known.observe(block, column, keep_missing)
                size += len(levels)
                check_counts(columns[: len(found) + 1], size, n_classes)
                # Shifted by one, so that missing cells fall in a first row that is cut off.
                cells = (codes + 1) * n_classes + part.codes
                counts = np.bincount(cells, part.weights, (len(levels) + 1) * n_classes)
                found.append(levels)
                values.append(counts.reshape(-1, n_classes)[1:])
            return type(self)(np.concatenate(values, dtype=float), tuple(found))

        def add(total: Self, more: Self) -> Self:
            check_counts(columns, sum(map(len, total._union(more))), target.n_classes)
            return total.plus(more)

        return reduce(add, in_threads(of_block, blocks(table.n_rows, cells=2**17)))

    @cached_property
    def sizes(self) -> Array:
        return np.array(list(map(len, self.levels)), dtype=np.intp)

    @cached_property
    def starts(self) -> Array:
        return np.cumsum(self.sizes) - self.sizes

    def by_column(self) -> list[Array]:
        return np.split(self.values, self.starts[1:])

    def describe(self, position: int, columns: Columns) -> str:
        j = int(self.starts.searchsorted(position, "right")) - 1
        level = self.levels[j].values[position - self.starts[j]]
        return f"{shown(level)} in column {shown(columns[j])}"

    def on(self, levels: tuple[Levels, ...]) -> Self:
        """Lay the counts out on other levels, leaving out those that are not among them."""
        if levels == self.levels:
            return self
        values, start = np.zeros((sum(map(len, levels)), self.n_classes)), 0
        for mine, new, part in zip(self.levels, levels, self.by_column(), strict=True):
            positions = new.find(mine.values)
            np.add.at(values, start + positions[positions >= 0], part[positions >= 0])
            start += len(new)
        return type(self)(values, levels)

    def _union(self, other: Self) -> tuple[Levels, ...]:
        return tuple(a.union(b) for a, b in zip(self.levels, other.levels, strict=True))

    def plus(self, other: Self) -> Self:
        levels = self._union(other)
        return Sums.plus(self.on(levels), other.on(levels))

    def minus(self, other: Self, columns: Columns) -> Self:
        levels = self._union(other)
        left = Sums.minus(self.on(levels), other.on(levels), columns)
        pairs = zip(levels, left.by_column(), strict=True)
        return left.on(tuple(known.keeping(part.sum(axis=1) > 0) for known, part in pairs))

    def select(self, positions: list[int]) -> Self:
        parts = [self.values[self.starts[j] :][: self.sizes[j]] for j in positions]
        return type(self)(np.concatenate(parts), tuple(self.levels[j] for j in positions))
