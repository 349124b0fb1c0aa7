"""Choose a family for a column from its first values."""

import re
from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from bayesnb.blocks import blocks
from bayesnb.checks import shown, warn
from bayesnb.families.base import Family
from bayesnb.families.categorical import Categorical
from bayesnb.families.text import Text
from bayesnb.inputs.convert import TOKEN_LISTS
from bayesnb.inputs.table import Column, Columns, Table, bad_value, is_number
from bayesnb.inputs.tokens import UNSPACED_CHARACTER

SAMPLE = 2000
_NUMBERS = {"integer", "floating", "mixed-integer-float", "decimal"}
_DATES = {"date", "datetime", "datetime64", "time", "period", "timedelta", "timedelta64"}
_ID_NAME = re.compile(
    r"(?i:(^|[\W_])(id|uuid|guid)($|[\W_])|^(index|row|no\.?|unnamed: 0)$)|[a-z](Id|ID)$|编号|序号"
    r"|(?i:(account|client|customer|employee|item|order|patient|product|record|row|user)id$)"
)
_MONTH = r"(jan|feb|mar|apr|may|jun|jul|aug|sep|oct|nov|dec)[a-z]{0,6}\.?"
_DATE = re.compile(
    r"(\d{4}[-/.年]\d\d?[-/.月]\d\d?日?|\d\d?[-/.]\d\d?[-/.]\d{4}|\d\d?/\d\d?/\d\d"
    rf"|\d\d?[- ]{_MONTH}[- ]\d{{2,4}}|{_MONTH} \d\d?,? \d{{4}})"
    r"([ T]\d\d?:\d\d\S*( ?[AP]M)?( [A-Z]{3,4}| [-+][\d:]{4,5})?)?",
    re.IGNORECASE,
)


class Dropped(NamedTuple):
    reason: str


_AN_ID, _A_DATE = Dropped("it looks like an ID"), Dropped("it holds dates or times")
_CATEGORICAL = Categorical()


def infer_families(
    table: Table, columns: Columns, for_numbers: Family
) -> dict[Column, Family | Dropped]:
    """Decide on every one of `columns` that has a value."""
    choices: dict[Column, Family | Dropped] = {}
    typed = [column for column in columns if table.holds_numbers(column)]
    # Most numeric columns show at once that they hold more than 0 and 1.
    head = table.rows(slice(0, min(64, table.n_rows))).numbers(typed) if typed else np.zeros((0, 0))
    plain = dict(zip(typed, ((head != 0) & (head != 1) & ~np.isnan(head)).any(axis=0), strict=True))
    for column in columns:
        if plain.get(column) and not _named_like_id(column):
            choices[column] = for_numbers
        elif (choice := _infer(table, column, for_numbers)) is not None:
            choices[column] = choice
    return choices


def _named_like_id(column: Column) -> bool:
    return isinstance(column, str) and bool(_ID_NAME.search(column))


def _infer(table: Table, column: Column, for_numbers: Family) -> Any:
    cells = table.cells(column)
    if table.holds_numbers(column):
        return _infer_numbers(table, column, for_numbers)
    present = np.flatnonzero(~np.asarray(pd.isna(cells)))
    if not len(present):
        return None
    if table.position(column) in table.categorical:
        return _CATEGORICAL
    if cells.dtype.kind in "mM":
        return _A_DATE
    spread = np.linspace(0, len(present) - 1, min(SAMPLE, len(present))).astype(int)
    sample = np.asarray(cells[present[spread]], dtype=object)
    kind = pd.api.types.infer_dtype(sample)
    if kind in _DATES:
        return _A_DATE
    if kind in _NUMBERS:
        return _infer_numbers(table, column, for_numbers)
    if kind == "string":
        return _infer_strings(sample, column, table.documents)
    if isinstance(sample[0], TOKEN_LISTS) and (table.documents or not isinstance(sample[0], tuple)):
        if any(isinstance(token, float | np.floating) for token in sample[0]):
            raise bad_value(column, sample[0], "each number needs a column of its own")
        return Text()
    _warn_of_stray_text(sample, column)
    return _CATEGORICAL


def _infer_numbers(table: Table, column: Column, for_numbers: Family) -> Any:
    if _named_like_id(column):
        codes, values = table.labels(column)
        many = len(values) > np.clip(0.95 * (codes >= 0).sum(), 2, 100)
        if many and all(isinstance(value, int) for value in values):
            return _AN_ID
    zeros = ones = False
    for rows in blocks(table.n_rows):
        x = table.rows(rows).numbers([column])
        if ((x != 0) & (x != 1) & ~np.isnan(x)).any():
            return for_numbers
        zeros, ones = zeros or bool((x == 0).any()), ones or bool((x == 1).any())
    if zeros and ones:
        return _CATEGORICAL
    return for_numbers if zeros or ones else None


def _infer_strings(sample: Any, column: Column, documents: bool) -> Any:
    distinct = list(dict.fromkeys(sample))
    variety = len(distinct) / len(sample)
    filled = [text.strip() for text in distinct if text.strip()]
    if filled and all(map(_DATE.fullmatch, filled)):
        return _A_DATE
    words = np.mean([_count_words(text) for text in distinct])
    all_differ = variety > 0.95 and len(sample) >= 20
    if _named_like_id(column) and variety == 1 and len(sample) > 2 and words < 3:
        return _AN_ID
    if words >= _words_of_a_text(len(distinct), variety, all_differ or documents):
        return Text()
    _warn_of_stray_text(distinct, column)
    return _AN_ID if all_differ else _CATEGORICAL


def _count_words(text: str) -> float:
    """Take a word of an unspaced script to be a little over a character long."""
    rest, characters = UNSPACED_CHARACTER.subn(" ", text)
    return len(re.findall(r"\S*\w\S*", rest[:2000])) + characters / 1.15


def _words_of_a_text(distinct: int, variety: float, likely: bool) -> float:
    """The less a column repeats itself, the fewer words a cell needs to be text and not a label."""
    if likely:
        return 1.5
    return 3 if variety > 0.5 or distinct > 25 else 6


def _warn_of_stray_text(values: Any, column: Column) -> None:
    distinct = list(dict.fromkeys(filter(pd.api.types.is_hashable, values)))
    stray = [value for value in distinct if not is_number(value)]
    if stray and len(distinct) >= 15 and len(stray) <= 0.2 * len(distinct):
        warn(
            f"Column {shown(column)} is mostly numbers, but holds {shown(stray[0])}, so it is not "
            "read as numbers. Mend such cells, or name its family in features."
        )
    elif not stray and len(distinct) >= 15 and any("." in str(value) for value in distinct):
        warn(
            f"Column {shown(column)} holds numbers as text, such as {shown(distinct[0])}, so it is "
            "not read as numbers. Convert it, or name its family in features."
        )
