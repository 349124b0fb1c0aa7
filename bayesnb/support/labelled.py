"""Labelled arguments, such as a prior's parameters or a loss, read as pandas objects."""

from collections.abc import Iterable, Iterator, Mapping, Sequence
from typing import Any

import numpy as np
import pandas as pd

from bayesnb.support.checks import listed


def as_labelled(value: Any) -> Any:
    """Make a Series or DataFrame of anything with labels, and leave the rest as it is.

    The outer keys of a nested mapping are columns. A frame with no index takes as one its only
    column that is not numbers.
    """
    if hasattr(value, "to_pydict"):  # Arrow
        value = value.to_pydict()
    elif hasattr(value, "get_columns"):  # Polars
        value = value.to_dict(as_series=False)
    if isinstance(value, Mapping):
        if not any(map(pd.api.types.is_list_like, value.values())):
            keys = pd.Index(list(value), dtype=object, tupleize_cols=False)
            return pd.Series(list(value.values()), keys)
        value = pd.DataFrame(dict(value))
    if isinstance(value, pd.DataFrame) and has_no_index(value):
        others = value.infer_objects().select_dtypes(exclude="number").columns
        if len(others) == 1 < len(value.columns):
            return value.set_index(others[0])
    return value


def as_series(value: Any) -> Any:
    """Make a Series of anything with labels, even of a frame of one row or one column."""
    value = as_labelled(value)
    if isinstance(value, pd.DataFrame) and 1 in value.shape:
        return value.iloc[:, 0] if value.shape[1] == 1 else value.iloc[0]
    return value


def has_no_index(frame: pd.DataFrame) -> bool:
    return isinstance(frame.index, pd.RangeIndex) and frame.index.equals(pd.RangeIndex(len(frame)))


def plain_labels(labels: Iterable[Any]) -> tuple[Any, ...]:
    """Give Python's own values, with None for a missing one."""
    index = pd.Index(list(labels), dtype=object, tupleize_cols=False)
    plain = (x.item() if isinstance(x, np.number | np.str_ | np.bool_) else x for x in index)
    return tuple(None if missing else x for x, missing in zip(plain, index.isna(), strict=True))


def positions_of(wanted: Sequence[Any], labels: Sequence[Any], subject: str) -> list[int]:
    """Find each of `wanted` in `labels`, which must hold those once each and no others."""
    positions = {label: position for position, label in enumerate(labels)}
    if len(labels) != len(wanted) or positions.keys() != set(wanted):
        raise ValueError(f"{subject} must be {listed(wanted)}, once each; got {listed(labels)}.")
    return [positions[label] for label in wanted]


class FrozenDict(Mapping[Any, Any]):
    """A dict that can be part of a hashable value."""

    def __init__(self, items: Mapping[Any, Any]) -> None:
        self._items = dict(items)

    def __getitem__(self, key: Any) -> Any:
        return self._items[key]

    def __iter__(self) -> Iterator[Any]:
        return iter(self._items)

    def __len__(self) -> int:
        return len(self._items)

    def __hash__(self) -> int:
        return hash(frozenset(self._items.items()))

    def __repr__(self) -> str:
        return repr(self._items)
