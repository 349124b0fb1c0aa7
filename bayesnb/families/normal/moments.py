"""Weighted counts, means and standard deviations that add and subtract.

Deviations are kept in place of sums of squares, which overflow for values past 1e154.
"""

from collections.abc import Callable
from dataclasses import dataclass, fields, replace
from functools import cached_property, reduce
from typing import Any, Self

import numpy as np

from bayesnb.families.statistics import IMPRECISE, Statistics, refuse_to_forget, subtract_counts
from bayesnb.support.blocks import blocks, in_threads
from bayesnb.support.checks import shown
from bayesnb.support.indexing import take_classes
from bayesnb.support.numerics import Array, divide
from bayesnb.tables import Columns, Table
from bayesnb.tables.target import Target

EPSILON = float(np.finfo(float).eps)
# For each precision, the deviation that is only rounding, as a share of the values' size.
WHOLE, SINGLE, DOUBLE = range(3)
TOLERANCES = 4 * np.array([0.0, np.finfo(np.float32).eps, EPSILON])


def precision_of(values: Array) -> Array:
    """Tell of each column whether 64-bit integers hold it, or float32, or only float64."""
    values = np.nan_to_num(values.astype(float))
    whole = ((values == np.rint(values)) & (np.abs(values) < 2.0**64)).all(axis=0)
    with np.errstate(over="ignore"):
        single = (values == values.astype(np.float32)).all(axis=0)
    return np.where(whole, WHOLE, np.where(single, SINGLE, DOUBLE))


@dataclass(frozen=True, eq=False)
class Moments(Statistics):
    """Statistics of numeric columns.

    Attributes
    ----------
    count, mean, deviation : (columns, classes)
    rounding : (columns, classes)
        The root of the error that subtractions have left in the sum of squares.
    fingerprint : (columns, 2)
        Weighted sums of a hash of each value, and of its square. When a subtraction leaves only
        rounding, they tell a column that is now constant from one whose spread was lost.
    remainder : (columns, classes)
        What a float could not hold of the mean. Without it, updates far from zero would drift.
    precision : (columns,)
        WHOLE, SINGLE or DOUBLE: the finest that the column's values have needed.
    """

    count: Array
    mean: Array
    deviation: Array
    rounding: Array
    fingerprint: Array
    remainder: Array
    precision: Array

    @classmethod
    def empty(cls, width: int) -> Self:
        nothing, fingerprint = np.zeros((width, 0)), np.zeros((width, 2))
        return cls(nothing, nothing, nothing, nothing, fingerprint, nothing, np.full(width, WHOLE))

    @classmethod
    def of(cls, table: Table, target: Target, columns: Columns) -> Self:
        def of_block(rows: slice) -> Any:
            block, part = table.rows(rows), target.rows(rows)
            if table.large and (quick := cls.by_kernel(block.unchecked_numbers(columns), part)):
                return quick
            pieces = blocks(block.n_rows, len(columns))
            each = (cls.by_formula(block.rows(p).numbers(columns), part.rows(p)) for p in pieces)
            return reduce(cls.plus, each)

        return reduce(cls.plus, in_threads(of_block, blocks(table.n_rows, len(columns), 2**20)))

    @property
    def n_classes(self) -> int:
        return self.count.shape[1]

    @classmethod
    def by_formula(cls, values: Array, target: Target) -> Self:
        present = ~np.isnan(values)
        values = np.where(present, values, 0.0)
        # Measuring from a value of the class makes a constant class's deviation exactly zero.
        rows, columns = np.nonzero(present)
        origin = np.zeros((values.shape[1], target.n_classes))
        origin[columns, target.codes[rows]] = values[present]
        shifted = (values - origin.T[target.codes]) * present
        unit = np.ldexp(1.0, np.frexp(np.abs(shifted).max(axis=0))[1])
        shifted /= unit
        count = target.sums(present.astype(float))
        mean = divide(target.sums(shifted), count)
        residuals = (shifted - mean.T[target.codes]) * present
        deviation = np.sqrt(divide(target.sums(residuals**2), count)) * unit[:, None]
        mean, remainder = _two_sum(origin, mean * unit[:, None])
        bits = (values + 0.0).view(np.int64)
        hashes = (bits ^ (bits >> 32)).astype(np.int32).astype(float)
        weights = target.row_weights()
        fingerprint = np.stack([np.einsum("i,ij", weights, h) for h in (hashes, hashes**2)], axis=1)
        rounding = np.zeros(count.shape)
        return cls(count, mean, deviation, rounding, fingerprint, remainder, precision_of(values))

    @classmethod
    def by_kernel(cls, values: Array, target: Target) -> Self | None:
        """Do `by_formula` in one pass over unchecked values, or return None if they are extreme."""
        from bayesnb.families.normal.kernels import shifted_sums

        origin, sums, fingerprint = shifted_sums(
            values, target.codes, target.weights, target.n_classes
        )
        count, first, second = sums.transpose(1, 2, 0).copy()
        origin = np.where(count > 0, origin.T, 0.0)
        ordinary = (second == 0) | ((second > 1e-180) & (second < 1e250))
        if not ordinary.all() or abs(origin).max() > 1e250:
            return None
        shift = divide(first, count)
        squares = second - first * shift
        if (squares < 1e-6 * second).any():
            return None
        deviation = np.sqrt(divide(squares, count))
        mean, remainder = _two_sum(origin, shift)
        # Precision matters only where a class hardly varies, so other columns skip the pass.
        narrow = ((deviation < 1e3 * TOLERANCES[SINGLE] * np.abs(mean)) & (count > 0)).any(axis=1)
        precision = np.full(len(count), DOUBLE)
        precision[narrow] = precision_of(values[:, narrow])
        rounding = np.zeros(count.shape)
        return cls(count, mean, deviation, rounding, fingerprint.T.copy(), remainder, precision)

    def mean_from(self, origin: Array) -> Array:
        """Return mean − origin, to full precision."""
        return self.mean - origin + self.remainder

    @cached_property
    def pooled(self) -> tuple[Array, Array, Array]:
        """Count, mean and deviation of each column, ignoring class."""
        total = self.count.sum(axis=1)
        share = divide(self.count, total[:, None])
        origin = self.mean[np.arange(len(total)), self.count.argmax(axis=1)]
        gaps = self.mean_from(origin[:, None])
        shift = (share * gaps).sum(axis=1)
        spread = np.sqrt(share) * np.hypot(self.deviation, gaps - shift[:, None])
        return total, origin + shift, np.hypot.reduce(spread, axis=1)

    @cached_property
    def middle_mean(self) -> Array:
        """Each column's median of the classes' means, or 0 if it has had no value."""
        seen = self.count > 0
        order = np.argsort(np.where(seen, self.mean, np.inf), axis=1)
        columns = np.arange(len(order))
        return self.mean[columns, order[columns, seen.sum(axis=1) // 2]]

    @cached_property
    def _column_rounding(self) -> Array:
        return np.hypot.reduce(self.rounding, axis=1)

    @cached_property
    def _one_hash(self) -> Array:
        first, second = divide(self.fingerprint, self.pooled[0][:, None]).T
        return second - first**2 <= 1e-12 * 2.0**62

    @cached_property
    def constant(self) -> Array:
        """Mark the columns whose values differ by no more than rounding."""
        total, mean, deviation = self.pooled
        residue = self._one_hash & (np.sqrt(total) * deviation <= 1e5 * self._column_rounding)
        return residue | (deviation <= TOLERANCES[self.precision] * np.abs(mean))

    @cached_property
    def constant_in_class(self) -> Array:
        """Do `constant` within each class: (columns, classes)."""
        residue = np.sqrt(self.count) * self.deviation <= 30 * self.rounding
        return residue | (self.deviation <= TOLERANCES[self.precision, None] * np.abs(self.mean))

    def plus(self, other: Self) -> Self:
        count = self.count + other.count
        mine, theirs = divide(self.count, count), divide(other.count, count)
        gap = other.mean_from(self.mean) - self.remainder
        within = np.hypot(np.sqrt(mine) * self.deviation, np.sqrt(theirs) * other.deviation)
        mean, remainder = _two_sum(
            np.where(mine > theirs, self.mean, other.mean),
            np.where(mine > theirs, self.remainder + theirs * gap, other.remainder - mine * gap),
        )
        return type(self)(
            count,
            mean,
            np.hypot(within, np.sqrt(mine * theirs) * gap),
            np.hypot(self.rounding, other.rounding),
            self.fingerprint + other.fingerprint,
            remainder,
            np.maximum(self.precision, other.precision),
        )

    def minus(self, other: Self, columns: Columns) -> Self:
        def subject(j: int) -> str:
            return f"column {shown(columns[j])}"

        count = subtract_counts(self.count, other.count, subject)
        touched, kept = other.count > 0, count > 0
        gap = np.where(touched, other.mean_from(self.mean) - self.remainder, 0.0)
        unit = np.maximum(np.maximum(self.deviation, other.deviation), np.abs(gap))
        before = self.count * divide(self.deviation, unit) ** 2
        leverage = other.count * divide(self.count, count, 1.0)
        squares = before - other.count * divide(other.deviation, unit) ** 2
        squares -= leverage * divide(gap, unit) ** 2
        # An error in the mean passes into the squares, times the gaps of the rows that have left.
        widest = np.maximum(unit, self.pooled[2][:, None])
        drift = np.sqrt(EPSILON * np.abs(self.mean)) * np.sqrt(widest)
        error = np.hypot(8 * self.rounding, 4 * np.sqrt(leverage) * drift)
        slack = 1e-9 * before + divide(np.minimum(error / 1e9, unit), unit) ** 2 * 1e18
        reason = "would have an impossible variance, so they were not all learned"
        refuse_to_forget(np.where(kept, -squares, np.abs(squares)) > slack, subject, reason)
        lost = np.sqrt(EPSILON * self.count) * self.deviation * touched
        mean, remainder = _two_sum(self.mean, self.remainder - divide(other.count, count) * gap)
        left = type(self)(
            count,
            np.where(kept, mean, 0.0),
            np.sqrt(divide(squares.clip(min=0), count)) * unit,
            np.hypot(self.rounding, lost) * kept,
            (self.fingerprint - other.fingerprint) * kept.any(axis=1, keepdims=True),
            np.where(kept, remainder, 0.0),
            self.precision,
        )
        return left._without_rounding(subject)

    def _without_rounding(self, subject: Callable[[int], str]) -> Self:
        """Clear the rounding from constant columns, and refuse where it swamps the others."""
        total, mean, deviation = self.pooled
        constant, rounding = self.constant & self._one_hash, self._column_rounding
        zeros = constant & (np.abs(divide(self.fingerprint[:, 1], total)) <= 1e-12 * 2.0**62)
        lost_value = ~zeros & (rounding > 10 * np.abs(mean))
        lost_spread = rounding > 3e-3 * np.sqrt(total) * deviation
        refuse_to_forget(np.where(self.constant, lost_value, lost_spread), subject, IMPRECISE)
        value = np.where(zeros, 0.0, mean)[:, None] * (self.count > 0)
        return replace(
            self,
            mean=np.where(constant[:, None], value, self.mean),
            deviation=self.deviation * ~constant[:, None],
            remainder=self.remainder * ~constant[:, None],
        )

    def scaled(self, factor: float) -> Self:
        weighted = {"count": self.count * factor, "fingerprint": self.fingerprint * factor}
        return replace(self, rounding=self.rounding * factor**0.5, **weighted)

    def with_classes(self, positions: Array) -> Self:
        names = "count", "mean", "deviation", "rounding", "remainder"
        return replace(self, **{n: take_classes(getattr(self, n), positions) for n in names})

    def select(self, positions: list[int]) -> Self:
        return type(self)(*(getattr(self, field.name)[positions] for field in fields(self)))


def _two_sum(a: Array, b: Array) -> tuple[Array, Array]:
    """Return a + b, and exactly what its rounding lost."""
    total = a + b
    from_b = total - a
    return total, (a - (total - from_b)) + (b - from_b)
