"""Each numeric column's range in training. A value outside it is read as the nearest end."""

from collections.abc import Collection, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from numbers import Real
from typing import Any, Self

import numpy as np
import pandas as pd

from bayesnb.calibration.sources import expert_columns
from bayesnb.families import Cells
from bayesnb.state import State
from bayesnb.support.blocks import blocks
from bayesnb.support.numerics import Array, is_among, log
from bayesnb.tables import Column, Columns, Table


@dataclass(frozen=True, eq=False)
class Ranges:
    """Each column covers `low` to `high`, or nothing where those are NaN, and its `points`.

    The points are a Hurdle's special values, or the levels of a column in `discrete`.
    """

    columns: tuple[Column, ...]
    low: Array
    high: Array
    points: dict[Column, Array]
    discrete: frozenset[Column]

    @classmethod
    def of(cls, state: State, inferred: Collection[Column], table: Table) -> Self:
        """Measure the training rows.

        Numeric levels, such as 0 and 1, count as numbers only where the family was `inferred`.
        """
        bounds: dict[Column, tuple[float, float]] = {}
        points: dict[Column, Array] = {}
        discrete = set()
        # An expert's prior may know of values that the rows do not.
        stated = expert_columns(state.terms)
        for term in state.parts():
            columns = [column for column in term.columns if column not in stated]
            if term.cells is Cells.NUMBERS and columns:
                special = term.special_values
                bounds |= zip(columns, _extremes(table, columns, special).T, strict=True)
                points |= dict.fromkeys(columns if special else (), np.array(special, float))
            elif term.cells is Cells.LABELS:
                for column in filter(inferred.__contains__, columns):
                    levels = table.labels(column)[1]
                    if table.position(column) not in table.categorical and _are_numbers(levels):
                        bounds[column], points[column] = (np.nan, np.nan), np.array(levels, float)
                        discrete.add(column)
        low, high = np.reshape(list(bounds.values()), (-1, 2)).T.copy()
        return cls(tuple(bounds), low, high, points, frozenset(discrete))

    @cached_property
    def _positions(self) -> dict[Column, int]:
        return {column: position for position, column in enumerate(self.columns)}

    def bounds(self, columns: Columns) -> Array:
        """Give the lowest and highest values, or NaN: (2, columns)."""
        places = [self._positions.get(column, -1) for column in columns]
        return np.array([np.append(each, np.nan)[places] for each in (self.low, self.high)])

    def union(self, other: Self) -> Self:
        columns = tuple(self._positions | other._positions)
        (low, high), (other_low, other_high) = self.bounds(columns), other.bounds(columns)
        points = self.points | {
            column: np.union1d(values, self.points.get(column, ()))
            for column, values in other.points.items()
        }
        both = np.fmin(low, other_low), np.fmax(high, other_high)
        return type(self)(columns, *both, points, self.discrete | other.discrete)

    def stretched(self, other: Self) -> Self:
        """Take in as much of other ranges as any family that held these can hold too."""
        low, high = other.bounds(self.columns)
        low = np.where((low > 0) | (self.low < 0), low, np.nan)
        high = np.where(high > 0, high, np.nan)
        return replace(self, low=np.fmin(self.low, low), high=np.fmax(self.high, high))

    def nearest(self, x: Array, columns: Columns) -> Array:
        """Move each cell of (rows, columns) to the nearest value that is covered."""
        low, high = self.bounds(columns)
        moved = np.where(x < low, low, np.where(x > high, high, x))
        for j, column in enumerate(columns) if self.points else ():
            if column in self.points:
                options = np.tile(self.points[column], (len(x), 1))
                if not np.isnan(low[j]):
                    options = np.column_stack([options, moved[:, j]])
                # Far away, rounding would make all the options seem equally near.
                inside = x[:, j].clip(options.min(axis=1), options.max(axis=1))
                best = np.abs(options - inside[:, None]).argmin(axis=1)
                moved[:, j] = np.where(np.isnan(inside), np.nan, options[np.arange(len(x)), best])
        return moved


def _extremes(table: Table, columns: Columns, special: Sequence[float]) -> Array:
    """Give the least and greatest values that are not `special`: (2, columns)."""
    found = np.full((2, len(columns)), np.nan)
    for rows in blocks(table.n_rows, len(columns), 2**19):
        x = table.rows(rows).numbers(columns)
        if special:
            x = np.where(is_among(x, special), np.nan, x)
        found[0] = np.fmin(found[0], np.fmin.reduce(x))
        found[1] = np.fmax(found[1], np.fmax.reduce(x))
    # Like the deciles, they are rounded so that a file holds no row's own value.
    with np.errstate(all="ignore"):
        steps = _steps(found, *found)
        inward = np.array([np.ceil(found[0] / steps[0]), np.floor(found[1] / steps[1])]) * steps
        return np.where(np.abs(inward - found) > 1e-6 * steps, inward, found)


def _steps(x: Array, low: Array, high: Array) -> Array:
    """Give the unit of the fourth digit of each number, or of its range if that is less."""
    return 10 ** (np.floor(log(np.minimum(np.abs(x), high - low)) / np.log(10)) - 3)


def _are_numbers(levels: list[Any]) -> bool:
    return bool(levels) and all(isinstance(x, Real) and not isinstance(x, bool) for x in levels)


class ClippedTable(Table):
    """Another table, whose numbers are read within some ranges but shown as they were given."""

    def __init__(self, table: Table, ranges: Ranges) -> None:
        super().__init__(table, table.n_rows, table.columns, table.n_rows * table.width)
        self.large, self.named, self.ranges = table.large, table.named, ranges

    @classmethod
    def of(cls, table: Table, ranges: Ranges | None) -> Table:
        if ranges is None or not ranges.columns or isinstance(table, cls):
            return table
        return (
            cls(table.unhidden, ranges).hiding(table.hidden) if table.hidden else cls(table, ranges)
        )

    def _take(self, which: slice | Array) -> Table:
        return self.data.rows(which)

    def cells(self, column: Column) -> Any:
        cells = self.data.cells(column)
        if column not in self.ranges.discrete:
            return cells
        x, odd = self._off_levels(column)
        if not odd.any():
            return cells
        return np.where(odd, self.ranges.nearest(x[:, None], [column])[:, 0], self.objects(column))

    def _off_levels(self, column: Column) -> tuple[Array, Array]:
        """Read a column of levels as numbers, and mark those that are no level."""
        x = self.data.cells(column)
        if not isinstance(x, np.ndarray) or x.dtype.kind not in "iuf":
            x = pd.to_numeric(pd.Series(x), errors="coerce").to_numpy(float, na_value=np.nan)
        return x, np.isfinite(x) & ~np.isin(x, self.ranges.points[column])

    def count_clipped(self) -> Array:
        """Count each row's numbers that are read as others."""
        counts = np.zeros(self.n_rows, int)
        for column in self.ranges.discrete:
            counts += self._off_levels(column)[1]
        if columns := [c for c in self.ranges.columns if c not in self.ranges.discrete]:
            given, read = self.data.numbers(columns), self.numbers(columns)
            rounding = 10 * _steps(read, *self.ranges.bounds(columns))
            counts += (np.abs(given - read) > np.fmax(rounding, 1e-7 * np.abs(read))).sum(axis=1)
        return counts

    def objects(self, column: Column) -> Array:
        return self.data.objects(column)

    def unchecked_numbers(self, columns: Columns) -> Array:
        return self.ranges.nearest(self.data.numbers(columns), columns)

    def unchecked_counts(self, columns: Columns) -> Any:
        return self.data.unchecked_counts(columns)
