"""The means and covariances of a group of columns, over the rows that have them all."""

from dataclasses import dataclass
from typing import Self

import numpy as np

from bayesnb.families.normal.moments import Moments
from bayesnb.families.statistics import Statistics
from bayesnb.support.indexing import take_classes
from bayesnb.support.numerics import Array, divide
from bayesnb.tables import Columns
from bayesnb.tables.target import Target


@dataclass(frozen=True, eq=False)
class Scatter(Statistics):
    """A scatter matrix as deviations and correlations, which cannot overflow.

    `correlation` is (columns, columns, classes). `log_jacobian` (classes,) sums the log slopes of
    whatever transformation the values went through.
    """

    moments: Moments
    correlation: Array
    log_jacobian: Array

    @classmethod
    def empty(cls, width: int, n_classes: int = 0) -> Self:
        moments = Moments.empty(width).with_classes(np.full(n_classes, -1))
        return cls(moments, np.zeros((width, width, n_classes)), np.zeros(n_classes))

    @classmethod
    def of(cls, values: Array, log_slopes: Array, target: Target, large: bool) -> Self:
        if np.isnan(values.min()):
            complete = np.flatnonzero(~np.isnan(values).any(axis=1))
            if not len(complete):
                return cls.empty(values.shape[1], target.n_classes)
            return cls.of(values[complete], log_slopes[complete], target.rows(complete), large)
        quick = large and Moments.by_kernel(values, target)
        moments = quick or Moments.by_formula(values, target)
        correlation = np.zeros((target.n_classes, values.shape[1], values.shape[1]))
        order, sizes = np.argsort(target.codes, kind="stable"), np.bincount(target.codes)
        for k, rows in enumerate(np.split(order, sizes.cumsum()[:-1])):
            z = values[rows] - moments.mean[:, k]
            z -= moments.remainder[:, k]
            z /= np.where(moments.deviation[:, k] > 0, moments.deviation[:, k], np.inf)
            if target.weights is not None:
                z *= np.sqrt(target.weights[rows, None])
            correlation[k] = divide(z.T @ z, moments.count[0, k])
        return cls(moments, correlation.T, target.sums(log_slopes[:, None])[0])

    @property
    def n_classes(self) -> int:
        return self.moments.n_classes

    @property
    def count(self) -> Array:
        return self.moments.count[0]

    def _combined(self, other: Self, moments: Moments, sign: int) -> Self:
        """Work out the correlations in the units of the new deviations."""
        mine, theirs = (divide(part.count, moments.count[0]) for part in (self, other))
        gap = other.moments.mean_from(self.moments.mean) - self.moments.remainder
        lengths = self.moments.deviation, other.moments.deviation, gap * (mine * theirs > 0)
        a, b, g = (divide(length, moments.deviation) for length in lengths)
        within = mine * a * a[:, None] * self.correlation
        within += sign * theirs * b * b[:, None] * other.correlation
        correlation = (within + sign * mine * theirs * g * g[:, None]).clip(-1, 1)
        return type(self)(moments, correlation, self.log_jacobian + sign * other.log_jacobian)

    def plus(self, other: Self) -> Self:
        return self._combined(other, self.moments.plus(other.moments), 1)

    def minus(self, other: Self, columns: Columns) -> Self:
        return self._combined(other, self.moments.minus(other.moments, columns), -1)

    def scaled(self, factor: float) -> Self:
        return type(self)(self.moments.scaled(factor), self.correlation, self.log_jacobian * factor)

    def with_classes(self, positions: Array) -> Self:
        arrays = (take_classes(part, positions) for part in (self.correlation, self.log_jacobian))
        return type(self)(self.moments.with_classes(positions), *arrays)

    def select(self, positions: list[int]) -> Self:
        correlation = self.correlation[positions][:, positions]
        return type(self)(self.moments.select(positions), correlation, self.log_jacobian)
