"""The fast path for levels that are small whole numbers: they index tables with no hashing."""

from dataclasses import dataclass
from typing import Self

import numpy as np

from bayesnb.support.blocks import blocks, in_threads
from bayesnb.support.numerics import Array
from bayesnb.tables.levels import MISSING, UNSEEN, Levels
from bayesnb.tables.table import Columns, Table
from bayesnb.tables.target import Target

MOST_CELLS = 2**20
# Past this a frame's integers would not survive the trip through floats.
LARGEST_LEVEL = 2**50


def _numeric(table: Table, columns: Columns) -> bool:
    return all(map(table.holds_numbers, columns if table.named else columns[:1]))


def count_integers(
    table: Table, target: Target, columns: Columns, known: tuple[Levels, ...], keep_missing: bool
) -> tuple[tuple[Levels, ...], Array] | None:
    """Return each column's levels and their stacked counts, or None if the values do not suit."""
    from bayesnb.kernels.categorical import count_window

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
    return tuple(found), np.concatenate(parts)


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
        from bayesnb.kernels.categorical import find_cells

        if not _numeric(table, columns):
            return None
        cells = np.empty((table.n_rows, len(columns)), np.int32)
        suits = find_cells(table.unchecked_numbers(columns), self.low, self.lookup, cells)
        return cells if suits else None
