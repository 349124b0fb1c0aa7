"""What every kind of statistics can do."""

from abc import ABC, abstractmethod
from collections.abc import Callable
from dataclasses import dataclass, replace
from typing import Self

import numpy as np

from bayesnb.support.checks import listed, shown
from bayesnb.support.indexing import take_classes
from bayesnb.support.numerics import Array
from bayesnb.tables import Columns

MOST_COUNTS = 100_000_000
# Why rows cannot be forgotten.
NEGATIVE = "would have a negative count, so they were not all learned"
IMPRECISE = "would be left with no precision; fit again without them"


class Statistics(ABC):
    """An immutable summary of weighted rows. Classes are the last axis of its arrays."""

    @property
    @abstractmethod
    def n_classes(self) -> int: ...

    @abstractmethod
    def plus(self, other: Self) -> Self:
        """Add the statistics of other rows, with the same columns and classes."""

    @abstractmethod
    def minus(self, other: Self, columns: Columns) -> Self:
        """Subtract them, or raise ValueError naming the column if they cannot be part of these."""

    @abstractmethod
    def scaled(self, factor: float) -> Self:
        """Multiply every row's weight."""

    @abstractmethod
    def with_classes(self, positions: Array) -> Self:
        """Rearrange the classes; a negative position is a new, empty class."""

    @abstractmethod
    def select(self, positions: list[int]) -> Self:
        """Keep some of the columns, in this order."""


@dataclass(frozen=True, eq=False)
class Sums(Statistics):
    """Sums that cannot be negative, shape (columns, ..., classes)."""

    values: Array

    @property
    def n_classes(self) -> int:
        return self.values.shape[-1]

    def plus(self, other: Self) -> Self:
        return replace(self, values=self.values + other.values)

    def minus(self, other: Self, columns: Columns) -> Self:
        left = subtract_counts(self.values, other.values, lambda j: self.describe(j, columns))
        return replace(self, values=left)

    def describe(self, position: int, columns: Columns) -> str:
        """Name a position on the first axis, for a message."""
        return f"column {shown(columns[position])}"

    def scaled(self, factor: float) -> Self:
        return replace(self, values=self.values * factor)

    def with_classes(self, positions: Array) -> Self:
        return replace(self, values=take_classes(self.values, positions))

    def select(self, positions: list[int]) -> Self:
        return replace(self, values=self.values[positions])


def subtract_counts(counts: Array, removed: Array, subject: Callable[[int], str]) -> Array:
    """Subtract, clearing what is only rounding. `subject` names a position on the first axis."""
    left = counts - removed
    exact = (counts < 2**53) & (counts % 1 == 0) & (removed % 1 == 0)
    rounding = ~exact & (np.abs(left) <= 1e-11 * counts)
    refuse_to_forget((left < 0) & ~rounding, subject, NEGATIVE)
    refuse_to_forget(rounding & (counts > 1e9), subject, IMPRECISE)
    return np.where(rounding, 0.0, left)


def refuse_to_forget(fault: Array, subject: Callable[[int], str], reason: str) -> None:
    if fault.any():
        position = int(np.argwhere(fault)[0, 0])
        raise ValueError(f"Cannot forget these rows: {subject(position)} {reason}.")


def check_counts(columns: Columns, levels: int, classes: int) -> None:
    if levels * classes > MOST_COUNTS:
        raise ValueError(
            f"Column(s) {listed(columns)} would need a count for at least {levels:,} words or "
            f"levels in each of {classes:,} classes, and the limit is {MOST_COUNTS:,} counts. "
            "Group the classes, leave out rare words or levels, or drop the column."
        )
