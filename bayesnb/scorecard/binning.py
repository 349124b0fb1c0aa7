"""The lines of one column: bins with round cuts, or levels with the rare ones pooled."""

import math
from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from itertools import pairwise
from typing import Any, Self

import numpy as np

from bayesnb.families.dirichlet.binned import quantile_cuts
from bayesnb.support.numerics import Array
from bayesnb.tables import Column, Table, plain_label
from bayesnb.tables.levels import MISSING, Bins, Levels

# To be round, a cut may move past this share of the smaller bin beside it. Any share below a half
# leaves every bin some rows.
SLACK = 0.3
# A line of fewer rows would show its prior more than its data.
FEWEST_ROWS_A_LEVEL, FEWEST_ROWS_A_BIN = 3, 5


def spelled(number: float) -> str:
    """Write a number with no digit lost, and none to spare."""
    return repr(float(number) + 0.0).removesuffix(".0")


@dataclass(frozen=True)
class CodedBins(Bins):
    """Bins, and then a level for each `special` value."""

    special: tuple[float, ...] = ()

    @classmethod
    def of(cls, cuts: Sequence[float], special: Sequence[float]) -> Self:
        edges = map(spelled, (-np.inf, *cuts, np.inf))
        labels = [f"({low}, {high}]" for low, high in pairwise(edges)]
        codes = (plain_label(code, "special") for code in special)
        return cls((*labels, *codes), True, tuple(cuts), tuple(special))

    def encode(self, table: Table, column: Column) -> Array:
        x = table.numbers([column])[:, 0]
        # In single precision 0.1 is a little more than 0.1, yet it lies on that cut.
        precision = np.float32 if str(table.cells(column).dtype).lower() == "float32" else float
        codes = np.searchsorted(np.array(self.cuts, precision), x)
        for place, code in enumerate(np.array(self.special, precision), len(self.cuts) + 1):
            codes[x == code] = place
        return np.where(np.isnan(x), MISSING, codes)

    def decode(self, codes: Array) -> Array:
        middles = super().decode(np.arange(len(self.cuts) + 1))
        return np.array([*middles, *self.special, np.nan])[codes]


@dataclass(frozen=True, eq=False)
class Characteristic:
    """A column of a card. It has a line for each of its `levels`, and then one for an empty cell.

    The last `pooled` levels share one line.
    """

    column: Column
    levels: Levels
    pooled: int = 0

    @classmethod
    def of_numbers(
        cls, table: Table, column: Column, weights: Array, special: Sequence[float], most: int
    ) -> Self:
        plain = CodedBins.of((), special).encode(table, column) == 0
        cuts = round_cuts(table.numbers([column])[plain, 0], weights[plain], most)
        return cls(column, CodedBins.of(cuts, special))

    @classmethod
    def of_labels(cls, column: Column, levels: Levels, rows: Array, most: int) -> Self:
        rank = np.argsort(np.argsort(-rows.round(6), kind="stable"))
        rare = (rows.round(6) < FEWEST_ROWS_A_LEVEL) | (rank >= most - 1)
        if rare.sum() < 2:
            return cls(column, Levels(levels.values))
        order = np.argsort(rare, kind="stable")
        return cls(column, Levels(tuple(levels.values[i] for i in order)), int(rare.sum()))

    @cached_property
    def values(self) -> tuple[Any, ...]:
        """What each line is for: a bin, a code, a level, a tuple of pooled levels, or None."""
        values, own = self.levels.values, len(self.levels) - self.pooled
        return (*values[:own], values[own:], None) if self.pooled else (*values, None)

    @property
    def n_bins(self) -> int:
        """How many of the first lines are bins."""
        return len(self.levels.cuts) + 1 if isinstance(self.levels, CodedBins) else 0

    def encode(self, table: Table) -> Array:
        """Give each row's line, or UNSEEN."""
        codes, empty = self.levels.encode(table, self.column), len(self.values) - 1
        return np.where(codes == MISSING, empty, codes.clip(max=empty - 1))

    def merged(self, points: Array) -> tuple[Self, Array]:
        """Join neighbouring bins of equal points. Also list the lines that stay."""
        if not isinstance(self.levels, CodedBins):
            return self, np.arange(len(points))
        stays = np.diff(points[: self.n_bins]) != 0
        bins = CodedBins.of(np.compress(stays, self.levels.cuts).tolist(), self.levels.special)
        starts_a_line = [True, *stays, *[True] * (len(points) - self.n_bins)]
        return replace(self, levels=bins), np.flatnonzero(starts_a_line)


def round_cuts(x: Array, weights: Array, bins: int) -> list[float]:
    """Cut near the quantiles, at the roundest numbers there."""
    if not (exact := quantile_cuts(x, weights, bins)):
        return []
    values, which = np.unique(x, return_inverse=True)
    below = np.bincount(which, weights).cumsum()
    at = below[values.searchsorted(exact, "right") - 1]
    sizes = np.diff([0, *at, below[-1]])
    slack = SLACK * np.minimum(sizes[:-1], sizes[1:]) * (1 - 1e-9)
    low, high = values[below.searchsorted(at - slack)], values[below.searchsorted(at + slack)]
    cuts, taken, fewest = [], 0, min(FEWEST_ROWS_A_BIN, len(x) // 4)
    for cut in map(roundest, low.tolist(), high.tolist(), exact):
        if taken + fewest <= (rows := int(np.sum(x <= cut))) <= len(x) - fewest:
            cuts.append(cut)
            taken = rows
    return cuts


def roundest(low: float, high: float, near: float) -> float:
    """Find the number of fewest digits with low ≤ it < high. A last digit of 5 is the next best."""
    first = math.ceil(math.log10(max(abs(low), abs(high), 1e-280)))
    for exponent in range(first, first - 15, -1):
        for digit in (5, 1):
            count = math.floor(near / (digit * 10.0**exponent))
            options = (float(f"{k * digit}e{exponent}") for k in (count, count + 1))
            if inside := [option for option in options if low <= option < high]:
                return min(inside, key=lambda option: abs(option - near))
    return low
