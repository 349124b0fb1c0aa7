"""A fitted card: the whole points of each line, and the doubt about them."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property

import numpy as np
from scipy import sparse

from bayesnb.calibration.weights import SourceScores
from bayesnb.scorecard.binning import Characteristic
from bayesnb.support.indexing import one_hot
from bayesnb.support.numerics import Array
from bayesnb.tables import Table


@dataclass(frozen=True)
class Scale:
    """A row has `points` at `odds` to 1 on the class in place `target`, and `doubling` more at
    twice those odds."""

    target: int
    points: float
    odds: float
    doubling: float

    @property
    def unit(self) -> float:
        """What one point adds to the log odds of the second class against the first."""
        return np.log(2) / self.doubling * (1 if self.target else -1)

    @property
    def even(self) -> float:
        """The points at which the classes are equally likely."""
        return self.points - self.doubling * np.log2(self.odds)

    def total(self, log_odds: float) -> int:
        return round(self.even + log_odds / self.unit)

    def log_odds(self, total: int) -> float:
        return (total - self.even) * self.unit


def places(columns: Sequence[Characteristic]) -> list[slice]:
    """Give each column's place among all the lines, of which the first is the base."""
    ends = np.cumsum([1, *(len(column.values) for column in columns)]).tolist()
    return list(map(slice, ends[:-1], ends[1:]))


def find_lines(columns: Sequence[Characteristic], table: Table) -> Array:
    """Give the base and then each cell's line, or −1 for a new level: (rows, 1 + columns)."""
    lines = np.zeros((table.n_rows, 1 + len(columns)), np.int32)
    for j, (column, place) in enumerate(zip(columns, places(columns), strict=True), 1):
        codes = column.encode(table)
        lines[:, j] = np.where(codes < 0, -1, codes + place.start)
    return lines


def design_matrix(columns: Sequence[Characteristic], table: Table) -> sparse.csr_array:
    return one_hot(find_lines(columns, table), 1 + sum(len(column.values) for column in columns))


@dataclass(frozen=True, eq=False)
class Card:
    """Each line's `points` and training `rows`, and the `covariance` of their log odds.

    `remainder` is the variance that merging bins and leaving out columns adds to any row.

    It is the one source of a calibrated member. The base's points depend on the class prior, so
    that member holds them, and here they are 0.
    """

    scale: Scale
    columns: tuple[Characteristic, ...]
    points: Array
    rows: Array
    covariance: Array
    remainder: float

    @cached_property
    def places(self) -> list[slice]:
        return places(self.columns)

    def scores(self, table: Table) -> SourceScores:
        return self._scores(design_matrix(self.columns, table))

    def _scores(self, design: sparse.csr_array) -> SourceScores:
        return SourceScores.plain(np.outer(design @ self.points, [0, self.scale.unit])[..., None])

    def scores_and_variances(self, table: Table) -> tuple[SourceScores, Array]:
        design = design_matrix(self.columns, table)
        variance = design.multiply(design @ self.covariance).sum(axis=1) + self.remainder
        return self._scores(design), np.outer(variance, [0.5, 0.5])[..., None]

    def shared_weights(self, weights: Array) -> Array:
        return weights
