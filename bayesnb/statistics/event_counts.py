"""The statistics of columns that count events."""

from dataclasses import dataclass
from typing import Self

import numpy as np
from scipy.special import gammaln

from bayesnb.statistics.base import Sums
from bayesnb.support.numerics import Array
from bayesnb.tables.table import Columns
from bayesnb.tables.target import Target


@dataclass(frozen=True, eq=False)
class EventCounts(Sums):
    """`values` is (columns, 3, classes): the sums of 1, of x and of log x!."""

    @classmethod
    def of(cls, x: Array, target: Target) -> Self:
        present, x = ~np.isnan(x) * 1.0, np.nan_to_num(x)
        return cls(np.stack([target.sums(v) for v in (present, x, gammaln(x + 1))], axis=1))

    @property
    def rows(self) -> Array:
        return self.values[:, 0]

    @property
    def events(self) -> Array:
        return self.values[:, 1]

    @property
    def log_factorials(self) -> Array:
        return self.values[:, 2]

    def minus(self, other: Self, columns: Columns) -> Self:
        left = Sums(self.values[:, :2]).minus(Sums(other.values[:, :2]), columns).values
        # Events cannot outlive their rows.
        Sums(left[:, 1] * 0).minus(Sums(left[:, 1] * (left[:, 0] == 0)), columns)
        return type(self)(np.hstack([left, self.values[:, 2:] - other.values[:, 2:]]))
