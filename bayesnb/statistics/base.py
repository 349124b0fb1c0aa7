"""What every kind of statistics can do."""

from abc import ABC, abstractmethod
from collections.abc import Callable
from dataclasses import dataclass, replace
from typing import Self

import numpy as np

from bayesnb.support.checks import shown
from bayesnb.support.indexing import take_classes
from bayesnb.support.numerics import Array
from bayesnb.tables.table import Columns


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
    for fault, reason in [
        ((left < 0) & ~rounding, "would have a negative count, so they were not all learned"),
        (rounding & (counts > 1e9), "would be left with no precision; fit again without them"),
    ]:
        if fault.any():
            position = int(np.argwhere(fault)[0, 0])
            raise ValueError(f"Cannot forget these rows: {subject(position)} {reason}.")
    return np.where(rounding, 0.0, left)
