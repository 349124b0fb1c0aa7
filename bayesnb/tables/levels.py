"""The distinct labels of a column, and their positions."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from functools import cached_property
from itertools import compress, pairwise
from numbers import Real
from typing import Any, Self

import numpy as np

from bayesnb.support.checks import listed
from bayesnb.support.numerics import Array
from bayesnb.tables import Column, Table, bad_value
from bayesnb.tables.spelling import level_key, means_missing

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


def _are_yes_and_no(values: Iterable[Any]) -> bool:
    """Whether labels are 0 and 1, or False and True. Among those, "?" is a missing cell."""
    keys = (level_key(value) for value in values if value is not None)
    return next(keys, None) in (0, 1) and all(key in (0, 1) for key in keys)


@dataclass(frozen=True)
class Levels:
    """Labels in a fixed order. The label None stands for a missing cell.

    Declared levels are the only ones allowed, and stay when they have no count. A value that
    is no level may be another spelling of one, as "1" is of 1.
    """

    values: tuple[Any, ...] = ()
    declared: bool = False

    def __len__(self) -> int:
        return len(self.values)

    @cached_property
    def _positions(self) -> dict[Any, int]:
        return {value: position for position, value in enumerate(self.values)}

    @cached_property
    def _by_key(self) -> dict[Any, int]:
        return {level_key(value): position for position, value in enumerate(self.values)}

    def _position(self, value: Any) -> int:
        position = self._positions.get(value)
        return self._by_key.get(level_key(value), UNSEEN) if position is None else position

    def find(self, values: Sequence[Any]) -> Array:
        """Return each value's position, or UNSEEN."""
        return np.fromiter(map(self._position, values), np.intp, len(values))

    def mostly_unseen(self, table: Table, column: Column) -> bool:
        """Whether over half of the column's filled cells are no level."""
        codes, values = table.labels(column)
        if all(map(self._positions.__contains__, values)):
            return False
        counts = np.bincount(codes + 1, minlength=len(values) + 1)[1:]
        known, empty = self.find(values) >= 0, np.array([means_missing(x) for x in values])
        return counts[~known & ~empty].sum() > counts[known].sum()

    def encode(self, table: Table, column: Column) -> Array:
        """Return each row's position, MISSING or UNSEEN."""
        return self._recode(*table.labels(column))

    def _recode(self, codes: Array, values: list[Any]) -> Array:
        positions = [*map(self._position, values), self._positions.get(None, MISSING)]
        found = np.array(positions)
        if UNSEEN in positions and _are_yes_and_no(self.values):
            empty = [j for j, x in enumerate(values) if found[j] == UNSEEN and means_missing(x)]
            found[empty] = found[-1]
        return found[codes]

    def decode(self, codes: Array) -> Array:
        """Return a value that each position stands for, and None for MISSING."""
        return np.fromiter((*self.values, None), dtype=object)[codes]

    def observe(self, table: Table, column: Column, keep_missing: bool) -> tuple[Self, Array]:
        """Return the levels of a training batch, and its rows' positions among them."""
        codes, values = table.labels(column)
        filled = values
        if _are_yes_and_no(self.values or (x for x in values if not means_missing(x))):
            filled = [x for x in values if not means_missing(x)]
        any_missing = keep_missing and (len(filled) < len(values) or codes.min() < 0)
        levels = self.of_batch([*filled, None] if any_missing else filled, column)
        if len(filled) < len(values):
            codes = np.append(Levels(tuple(filled)).find(values).clip(MISSING), MISSING)[codes]
        return levels, levels._recode(codes, filled)

    def of_batch(self, values: Sequence[Any], column: Column) -> Self:
        if not self.declared:
            spellings = {level_key(value): value for value in reversed(in_order(values))}
            return type(self)(in_order(spellings.values()))
        for value in values:
            if self._position(value) == UNSEEN:
                raise bad_value(column, value, f"its categories are {listed(self.values)}")
        return self

    def union(self, other: Self) -> Self:
        if self.values == other.values:
            return self
        new = compress(other.values, self.find(other.values) == UNSEEN)
        return type(self)(in_order([*self.values, *new]))

    def keeping(self, counted: Array) -> Self:
        if self.declared or counted.all():
            return self
        return type(self)(tuple(compress(self.values, counted)))


@dataclass(frozen=True)
class Bins(Levels):
    cuts: tuple[float, ...] = ()

    @classmethod
    def at(cls, cuts: Sequence[float], dates: bool = False, keep_missing: bool = False) -> Self:
        for digits, unit in [(6, "D"), (12, "s"), (17, None)]:
            edges = [f"{edge:.{digits}g}" for edge in (-np.inf, *cuts, np.inf)]
            if dates and unit:
                instants = (np.array(cuts) * 86_400).astype("M8[s]")
                edges[1:-1] = np.datetime_as_string(instants, unit).tolist()  # type: ignore[call-overload]
            if len(set(edges)) == len(edges):
                break
        labels = [f"({low}, {high}]" for low, high in pairwise(edges)]
        return cls((*labels, *[None] * keep_missing), True, tuple(cuts))

    def encode(self, table: Table, column: Column) -> Array:
        x = table.numbers([column])[:, 0]
        missing = self._positions.get(None, MISSING)
        return np.where(np.isnan(x), missing, np.searchsorted(self.cuts, x))

    def observe(self, table: Table, column: Column, keep_missing: bool) -> tuple[Self, Array]:
        return self, self.encode(table, column)

    def decode(self, codes: Array) -> Array:
        """Give each bin's middle; an open bin is taken to be as wide as the others."""
        cuts = np.array(self.cuts or [0.0])
        width = np.diff(cuts).mean() if len(cuts) > 1 else max(1.0, abs(cuts[0]) / 10)
        edges = np.concatenate([cuts[:1] - width, cuts, cuts[-1:] + width])
        middles = ((edges[:-1] + edges[1:]) / 2)[: len(self.cuts) + 1]
        return np.append(middles, np.nan)[codes]
