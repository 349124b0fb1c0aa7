"""What a cell means, however a file or a frame library spells it."""

import datetime as dt
import re
import unicodedata
from contextlib import suppress
from decimal import Decimal
from typing import Any

import numpy as np
import pandas as pd

from bayesnb.support.numerics import Array

BOOLEANS = {"true": True, "false": False}
# In characters. A bound on the time that parsing a cell takes.
LONGEST_NUMBER = 100
_ID_NAME = re.compile(
    r"(?i:(^|[\W_])(id|uuid|guid)($|[\W_])|^(index|row|no\.?|unnamed: 0)$)|[a-z](Id|ID)$|编号|序号"
    r"|(?i:(account|client|customer|employee|item|order|patient|product|record|row|user)id$)"
)


def _number_pattern(mark: str, thousands: str) -> str:
    whole = rf"(\d+|[1-9]\d{{0,2}}(([{thousands}]\d{{3}})+|([ ']\d{{3}})+))"
    return rf"^[+-]?({whole}([{mark}]\d*)?|[{mark}]\d+)([eE][+-]?\d+)?$"


# The command line runs these three patterns in Arrow, over whole columns.
NUMBER = {".": _number_pattern(".", ","), ",": _number_pattern(",", ".")}
# Digits whose leading zero would be lost in a number.
CODE = r"^0\d+$"
# Only among numbers do these mean "missing". Among labels they are labels.
MISSING_WORD = (
    r"(?i)^(n/?a|n\.a\.?|<na>|nan|null|none|nil|missing|\\n|[?.—–/]|-+|无|缺失"
    r"|#(n/a|div/0!|value!|ref!|name\?|num!|null!))$"
)
_POINT, _COMMA, _MISSING_WORD = map(re.compile, [NUMBER["."], NUMBER[","], MISSING_WORD])
_ISO_DATE = re.compile(r"\d{4}-\d\d-\d\d([ T]\d\d:\d\d[-+:.\dZ]*)?")


def means_missing(cell: Any) -> bool:
    """Whether a cell is blank, or a word such as "?" that stands for a missing number."""
    return isinstance(cell, str) and (not cell.strip() or bool(_MISSING_WORD.match(cell.strip())))


def as_number(text: str) -> int | float | None:
    """Read a number with a decimal point. 1,234 is none, since its comma could be either mark."""
    if len(text := text.strip()) > LONGEST_NUMBER:
        return None
    if not text.isascii() and any(c.isnumeric() and not c.isdecimal() for c in text):
        return None  # Normalising would read 10⁵ as 105.
    text = unicodedata.normalize("NFKC", text).replace("−", "-")
    if not _POINT.match(text) or ("," in text and _COMMA.match(text)):
        return None
    text = text.replace(",", "").replace(" ", "").replace("'", "")
    return int(text) if text.lstrip("+-").isdigit() else float(text)


def label_key(value: Any) -> Any:
    """Return what stays of a label when its precision, its time zone or its library changes."""
    if isinstance(value, str | int):
        return value
    if isinstance(value, Decimal) and value != value.to_integral_value():
        value = float(value)
    if isinstance(value, float) and abs(value) < 2**23 and float(np.float32(value)) == value:
        return float(str(np.float32(value)))
    if isinstance(value, dt.date | np.datetime64):
        instant = pd.Timestamp(value)
        return instant if instant.tz is None else instant.tz_convert(None)
    return value


def level_key(value: Any) -> Any:
    """Give one key to 1, 1.0, "1" and " 1", or to True and "true". "01" and "1.10" stay text."""
    if not isinstance(value, str):
        return label_key(value)
    text = value.strip()
    if not text[-1:].isdigit() and not text.endswith("Z"):
        return BOOLEANS.get(text.lower(), text)
    if str(number := as_number(text)) == text:
        return label_key(number)
    if _ISO_DATE.fullmatch(text):
        with suppress(ValueError):
            return label_key(pd.Timestamp(text))
    return text


def as_instant(cell: Any) -> Any:
    """Read a date or a duration, but no text in which the day could be the month."""
    if isinstance(cell, dt.timedelta | np.timedelta64):
        return pd.Timedelta(cell)
    if isinstance(cell, pd.Period):
        return cell.start_time
    if isinstance(cell, dt.date | np.datetime64) or (
        isinstance(cell, str) and _ISO_DATE.fullmatch(cell.strip())
    ):
        with suppress(ValueError):
            return pd.Timestamp(cell)
    return None


def holds_dates(cells: Any) -> bool:
    if cells.dtype.kind not in "OUT":
        return cells.dtype.kind == "M"
    first = next((cell for cell in cells if not pd.isna(cell) and not means_missing(cell)), None)
    instant = as_instant(first.item() if isinstance(first, np.str_) else first)
    return isinstance(instant, pd.Timestamp)


def in_days(times: Any) -> Array:
    """Give durations in days, and dates as days since 1970 began in UTC."""
    index = pd.Index(times)
    if isinstance(index, pd.DatetimeIndex):
        index = index - pd.Timestamp(0, tz=index.tz and "UTC").as_unit("s")
    return np.asarray(index.total_seconds() / 86_400, dtype=float)


def named_like_id(column: Any) -> bool:
    return isinstance(column, str) and bool(_ID_NAME.search(column))
