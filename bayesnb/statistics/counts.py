"""How often each level of some columns occurs in each class."""

from dataclasses import dataclass
from functools import cached_property, reduce
from typing import Any, Self

import numpy as np

from bayesnb.statistics.base import Sums
from bayesnb.statistics.integer_levels import count_integers
from bayesnb.statistics.limits import check_counts
from bayesnb.support.blocks import blocks, in_threads
from bayesnb.support.checks import shown
from bayesnb.support.numerics import Array
from bayesnb.tables.levels import Levels
from bayesnb.tables.table import Columns, Table
from bayesnb.tables.target import Target


@dataclass(frozen=True, eq=False)
class Counts(Sums):
    """`values` (cells, classes) stacks the columns: a cell is one level of one column."""

    levels: tuple[Levels, ...]

    @classmethod
    def empty(cls, levels: tuple[Levels, ...]) -> Self:
        return cls(np.zeros((sum(map(len, levels)), 0)), levels)

    def of(self, table: Table, target: Target, columns: Columns, keep_missing: bool) -> Self:
        """Count these rows alone, reading them as these levels do."""
        if table.large and (
            found := count_integers(table, target, columns, self.levels, keep_missing)
        ):
            return type(self)(found[1], found[0])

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
