"""The distinct labels of a column, and their positions."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from functools import cached_property
from itertools import compress
from numbers import Real
from typing import Any, Self

import numpy as np

from bayesnb.checks import listed
from bayesnb.inputs.table import Column, Table, bad_value
from bayesnb.numerics import Array

# Negative, so that two rows of zeros at the end of a lookup table serve them.
MISSING = -1
UNSEEN = -2


def in_order(values: Iterable[Any]) -> tuple[Any, ...]:
    """Sort labels of any types: numbers, then strings, then the rest, and None last."""

    def key(value: Any) -> tuple[int, str, Any]:
        if isinstance(value, Real):
            return 0, "", value
        if isinstance(value, str):
            return 1, "", value
        return 2 + (value is None), type(value).__name__, str(value)

    return tuple(sorted(values, key=key))


@dataclass(frozen=True)
class Levels:
    """Labels in a fixed order. The label None stands for a missing cell.

    Declared levels are the only ones allowed, and stay when they have no count.
    """

    values: tuple[Any, ...] = ()
    declared: bool = False

    def __len__(self) -> int:
        return len(self.values)

    @cached_property
    def _positions(self) -> dict[Any, int]:
        return {value: position for position, value in enumerate(self.values)}

    def find(self, values: Sequence[Any]) -> Array:
        """Return each value's position, or UNSEEN."""
        positions = self._positions
        return np.array([positions.get(value, UNSEEN) for value in values], dtype=np.intp)

    def encode(self, table: Table, column: Column) -> Array:
        """Return each row's position, MISSING or UNSEEN."""
        return self._recode(*table.labels(column))

    def _recode(self, codes: Array, values: list[Any]) -> Array:
        return np.append(self.find(values), self._positions.get(None, MISSING))[codes]

    def decode(self, codes: Array) -> Array:
        """Return a value that each position stands for, and None for MISSING."""
        return np.fromiter((*self.values, None), dtype=object)[codes]

    def observe(self, table: Table, column: Column, keep_missing: bool) -> tuple[Self, Array]:
        """Return the levels of a training batch, and its rows' positions among them."""
        codes, values = table.labels(column)
        levels = self.of_batch(
            [*values, None] if keep_missing and codes.min() < 0 else values, column
        )
        return levels, levels._recode(codes, values)

    def of_batch(self, values: Sequence[Any], column: Column) -> Self:
        if not self.declared:
            return type(self)(in_order(values))
        for value in values:
            if value not in self._positions:
                raise bad_value(column, value, f"its categories are {listed(self.values)}")
        return self

    def union(self, other: Self) -> Self:
        if self.values == other.values:
            return self
        return type(self)(in_order({*self.values, *other.values}))

    def keeping(self, counted: Array) -> Self:
        if self.declared or counted.all():
            return self
        return type(self)(tuple(compress(self.values, counted)))
