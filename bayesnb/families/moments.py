"""Weighted counts, means and standard deviations that add and subtract.

Deviations are kept in place of sums of squares, which overflow for values past 1e154.
"""

from dataclasses import dataclass, replace
from functools import cached_property
from typing import Self

import numpy as np

from bayesnb.checks import shown
from bayesnb.families.base import subtract_counts, take_classes
from bayesnb.inputs.table import Columns
from bayesnb.inputs.target import Target
from bayesnb.numerics import Array, divide

EPSILON = float(np.finfo(float).eps)


@dataclass(frozen=True, eq=False)
class Moments:
    """Statistics of numeric columns.

    Attributes
    ----------
    count, mean, deviation : (columns, classes)
    rounding : (columns,)
        The root of the error that subtractions have left in the sum of squares.
    fingerprint : (columns, 2)
        Weighted sums of a hash of each value, and of its square. When a subtraction leaves only
        rounding, they tell a column that is now constant from one whose spread was lost.
    """

    count: Array
    mean: Array
    deviation: Array
    rounding: Array
    fingerprint: Array

    @classmethod
    def empty(cls, width: int) -> Self:
        nothing = np.zeros((width, 0))
        return cls(nothing, nothing, nothing, np.zeros(width), np.zeros((width, 2)))

    @classmethod
    def of(cls, values: Array, target: Target) -> Self:
        present = ~np.isnan(values)
        values = np.where(present, values, 0.0)
        # Measuring from a value of the column makes a constant column's deviation exactly zero.
        origin = values[present.argmax(axis=0), np.arange(values.shape[1])]
        shifted = (values - origin) * present
        unit = np.ldexp(1.0, np.frexp(np.abs(shifted).max(axis=0))[1])
        shifted /= unit
        count = target.sums(present.astype(float))
        mean = divide(target.sums(shifted), count)
        residuals = (shifted - mean.T[target.codes]) * present
        deviation = np.sqrt(divide(target.sums(residuals**2), count)) * unit[:, None]
        mean = np.where(count > 0, origin[:, None] + mean * unit[:, None], 0.0)
        bits = (values + 0.0).view(np.int64)
        hashes = (bits ^ (bits >> 32)).astype(np.int32).astype(float)
        weights = target.row_weights()
        fingerprint = np.stack([np.einsum("i,ij", weights, h) for h in (hashes, hashes**2)], axis=1)
        return cls(count, mean, deviation, np.zeros(len(count)), fingerprint)

    @classmethod
    def by_kernel(cls, values: Array, target: Target) -> Self | None:
        """Do `of` in one pass over unchecked values, or return None if they are extreme."""
        from bayesnb.kernels.gaussian import shifted_sums

        origin, sums, fingerprint = shifted_sums(
            values, target.codes, target.weights, target.n_classes
        )
        count, first, second = sums.transpose(1, 2, 0).copy()
        origin = np.where(count > 0, origin.T, 0.0)
        if (
            not ((second == 0) | ((second > 1e-180) & (second < 1e250))).all()
            or abs(origin).max() > 1e250
        ):
            return None
        shift = divide(first, count)
        squares = second - first * shift
        if (squares < 1e-6 * second).any():
            return None
        deviation = np.sqrt(divide(squares, count))
        return cls(count, origin + shift, deviation, np.zeros(len(count)), fingerprint.T.copy())

    @cached_property
    def pooled(self) -> tuple[Array, Array, Array]:
        """Count, mean and deviation of each column, ignoring class."""
        total = self.count.sum(axis=1)
        share = divide(self.count, total[:, None])
        origin = self.mean[np.arange(len(total)), self.count.argmax(axis=1)]
        mean = origin + (share * (self.mean - origin[:, None])).sum(axis=1)
        spread = np.sqrt(share) * np.hypot(self.deviation, self.mean - mean[:, None])
        return total, mean, np.hypot.reduce(spread, axis=1)

    @cached_property
    def constant(self) -> Array:
        """Mark the columns with at most one distinct value."""
        total, _, deviation = self.pooled
        first, second = divide(self.fingerprint, total[:, None]).T
        one_hash = second - first**2 <= 1e-12 * 2.0**62
        return (deviation == 0) | (one_hash & (np.sqrt(total) * deviation <= 1e5 * self.rounding))

    def plus(self, other: Self) -> Self:
        count = self.count + other.count
        mine, theirs = divide(self.count, count), divide(other.count, count)
        gap = other.mean - self.mean
        within = np.hypot(np.sqrt(mine) * self.deviation, np.sqrt(theirs) * other.deviation)
        return type(self)(
            count,
            np.where(mine > theirs, self.mean + theirs * gap, other.mean - mine * gap),
            np.hypot(within, np.sqrt(mine * theirs) * gap),
            np.hypot(self.rounding, other.rounding),
            self.fingerprint + other.fingerprint,
        )

    def minus(self, other: Self, columns: Columns) -> Self:
        count = subtract_counts(self.count, other.count, lambda j: f"column {shown(columns[j])}")
        touched, kept = other.count > 0, count > 0
        remains = count.sum(axis=1) > 0
        gap = np.where(touched, other.mean - self.mean, 0.0)
        unit = np.maximum(np.maximum(self.deviation, other.deviation), np.abs(gap))
        before = self.count * divide(self.deviation, unit) ** 2
        leverage = other.count * divide(self.count, count, 1.0)
        squares = before - other.count * divide(other.deviation, unit) ** 2
        squares -= leverage * divide(gap, unit) ** 2
        # A mean far from zero is itself rounded, and that error passes into the squares.
        offset = 16 * EPSILON * leverage * divide(np.abs(self.mean), unit)
        slack = (
            1e-9 * before + offset + 64 * np.minimum(divide(self.rounding[:, None], unit), 1e9) ** 2
        )
        _refuse(
            np.where(kept, -squares, np.abs(squares)) > slack,
            columns,
            "would have an impossible variance, so they were not all learned",
        )
        lost = np.where(touched & kept, np.sqrt(EPSILON * self.count) * self.deviation, 0.0)
        left = type(self)(
            count,
            np.where(kept, self.mean - divide(other.count, count) * gap, 0.0),
            np.sqrt(divide(squares.clip(min=0), count)) * unit,
            np.hypot(self.rounding, np.hypot.reduce(lost, axis=1)) * remains,
            (self.fingerprint - other.fingerprint) * remains[:, None],
        )
        return left._settled(columns)

    def _settled(self, columns: Columns) -> Self:
        """Clear the rounding from constant columns, and refuse where it swamps the others."""
        total, mean, deviation = self.pooled
        first, second = divide(self.fingerprint, total[:, None]).T
        constant = self.constant & (second - first**2 <= 1e-12 * 2.0**62)
        zeros = constant & (np.abs(second) <= 1e-12 * 2.0**62)
        _refuse(
            np.where(
                constant,
                ~zeros & (self.rounding > 10 * np.abs(mean)),
                self.rounding > 3e-3 * np.sqrt(total) * deviation,
            ),
            columns,
            "would be left with no precision; fit again without them",
        )
        value = np.where(zeros, 0.0, mean)[:, None] * (self.count > 0)
        return replace(
            self,
            mean=np.where(constant[:, None], value, self.mean),
            deviation=self.deviation * ~constant[:, None],
        )

    def with_classes(self, positions: Array) -> Self:
        return replace(
            self,
            count=take_classes(self.count, positions),
            mean=take_classes(self.mean, positions),
            deviation=take_classes(self.deviation, positions),
        )

    def select(self, positions: list[int]) -> Self:
        arrays = self.count, self.mean, self.deviation, self.rounding, self.fingerprint
        return type(self)(*(array[positions] for array in arrays))


def _refuse(fault: Array, columns: Columns, reason: str) -> None:
    if fault.any():
        column = columns[np.argwhere(fault)[0, 0]]
        raise ValueError(f"Cannot forget these rows: column {shown(column)} {reason}.")
