"""Labels and parameters from Python, NumPy and pandas, each as a tuple of simpler values."""

import datetime as dt
from collections.abc import Callable
from decimal import Decimal
from fractions import Fraction
from typing import Any, NamedTuple
from uuid import UUID
from zoneinfo import ZoneInfo

import numpy as np
import pandas as pd
from scipy import sparse

from bayesnb.support.indexing import as_objects
from bayesnb.support.numerics import Array

LONGEST_RANGE = 2**28
_BIT_GENERATORS = ("MT19937", "PCG64", "PCG64DXSM", "Philox", "SFC64")


class Codec(NamedTuple):
    """`join(*split(value))` gives the value back."""

    kinds: tuple[type, ...]
    split: Callable[[Any], Any]
    join: Callable[..., Any]


def _range(start: int, stop: int, step: int) -> range:
    if len(range(start, stop, step)) > LONGEST_RANGE:
        raise ValueError("a range is too long")
    return range(start, stop, step)


def _bit_generator(state: dict[str, Any]) -> Any:
    if state["bit_generator"] not in _BIT_GENERATORS:
        raise ValueError("a random generator is of an unknown kind")
    generator = getattr(np.random, state["bit_generator"])()
    generator.state = state
    return generator


def _random_state(state: dict[str, Any]) -> np.random.RandomState:
    generator = np.random.RandomState(_bit_generator(state))
    generator.set_state(state)
    return generator


def _zone(value: Any) -> dt.tzinfo | None:
    """Keep a named zone, and reduce any other library's to its offset."""
    if value.tzinfo is None or getattr(value.tzinfo, "key", None):
        return value.tzinfo
    return dt.timezone(value.utcoffset())


def _timestamp(instant: np.datetime64, zone: dt.tzinfo | None) -> pd.Timestamp:
    stamp = pd.Timestamp(instant)
    return stamp if zone is None else stamp.tz_localize("UTC").tz_convert(zone)


def _attributes(*names: str) -> Callable[[Any], list[Any]]:
    return lambda value: [getattr(value, name) for name in names]


def _as_text(kind: type) -> Codec:
    return Codec((kind,), lambda value: [str(value)], lambda text: kind(str(text)))


def _on_the_clock(kind: Any) -> Codec:
    return Codec(
        (kind,),
        lambda value: [value.replace(tzinfo=None).isoformat(), _zone(value), value.fold],
        lambda text, zone, fold: kind.fromisoformat(text).replace(tzinfo=zone, fold=fold),
    )


def _collection(kind: type) -> Codec:
    return Codec((kind,), lambda value: [tuple(value)], kind)


CODECS = {
    "bytes": Codec((bytes,), lambda value: [value.hex()], bytes.fromhex),
    "date": Codec((dt.date,), lambda value: [value.isoformat()], dt.date.fromisoformat),
    "datetime": _on_the_clock(dt.datetime),
    "decimal": _as_text(Decimal),
    "dict": Codec(
        (dict,),
        lambda value: [tuple(value), tuple(value.values())],
        lambda keys, values: dict(zip(keys, values, strict=True)),
    ),
    "float": _as_text(float),
    "fraction": Codec((Fraction,), Fraction.as_integer_ratio, lambda a, b: Fraction(a, b)),
    "frozenset": _collection(frozenset),
    "list": _collection(list),
    "numpy-generator": Codec(
        (np.random.Generator,),
        lambda value: [value.bit_generator.state],
        lambda state: np.random.Generator(_bit_generator(state)),
    ),
    "numpy-random-state": Codec(
        (np.random.RandomState,), lambda value: [value.get_state(legacy=False)], _random_state
    ),
    "numpy-scalar": Codec(
        tuple(np.sctypeDict.values()), lambda value: [np.asarray(value)], lambda array: array[()]
    ),
    "offset": Codec((dt.timezone,), lambda value: [value.utcoffset(None)], dt.timezone),
    "pandas-index": Codec(
        (pd.Index, pd.RangeIndex, pd.CategoricalIndex, pd.DatetimeIndex, pd.IntervalIndex),
        lambda value: [value.to_numpy()],
        lambda values: pd.Index(values),
    ),
    "pandas-interval": Codec((pd.Interval,), _attributes("left", "right", "closed"), pd.Interval),
    "pandas-period": Codec(
        (pd.Period,),
        _attributes("ordinal", "freqstr"),
        lambda ordinal, frequency: pd.Period(ordinal=ordinal, freq=frequency),
    ),
    "pandas-series": Codec(
        (pd.Series,),
        lambda value: [value.to_numpy(), value.index, value.name],
        lambda values, index, name: pd.Series(values, index, name=name),
    ),
    "pandas-timedelta": Codec((pd.Timedelta,), _attributes("asm8"), pd.Timedelta),
    "pandas-timestamp": Codec((pd.Timestamp,), lambda v: [v.asm8, _zone(v)], _timestamp),
    "range": Codec((range,), _attributes("start", "stop", "step"), _range),
    "set": _collection(set),
    "time": _on_the_clock(dt.time),
    "timedelta": Codec(
        (dt.timedelta,), _attributes("days", "seconds", "microseconds"), dt.timedelta
    ),
    "uuid": _as_text(UUID),
    "zone": Codec((ZoneInfo,), _attributes("key"), ZoneInfo),
}
CODEC_TAGS = {kind: tag for tag, codec in CODECS.items() for kind in codec.kinds}


def packed_cells(cells: Any) -> Any:
    if not isinstance(cells, tuple):
        return {
            "values": cells.data,
            "columns": cells.indices,
            "starts": cells.indptr,
            "shape": cells.shape,
        }
    return tuple(map(_packed, cells))


def _packed(column: Array) -> Any:
    """Write each distinct string once."""
    if column.dtype != object or pd.api.types.infer_dtype(column) != "string":
        return column
    numbers: dict[Any, int] = {}
    codes = [numbers.setdefault(cell, len(numbers)) for cell in column]
    return tuple(numbers), np.array(codes, np.min_scalar_type(len(numbers)))


def unpacked_cells(stored: Any) -> Any:
    if isinstance(stored, tuple):
        return tuple(
            as_objects(part[0])[part[1]] if isinstance(part, tuple) else part for part in stored
        )
    matrix = sparse.csr_array(
        (stored["values"], stored["columns"], stored["starts"]), stored["shape"]
    )
    matrix.check_format()
    return matrix
