"""Choose a family for a column from its first values.

The thresholds here are rules of thumb. `features` overrules any guess.
"""

import re
from collections.abc import Iterable, Sequence
from decimal import Decimal
from itertools import accumulate, compress
from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from bayesnb.families import Cells, Family, Term
from bayesnb.families.dirichlet.categorical import Categorical
from bayesnb.families.dirichlet.text import Text
from bayesnb.state.input_warnings import sample_rows
from bayesnb.support.blocks import blocks
from bayesnb.support.checks import shown, warn
from bayesnb.tables import Column, Columns, Table, bad_value
from bayesnb.tables.convert import TOKEN_LISTS
from bayesnb.tables.spelling import CODE, NUMBER, as_number, means_missing, named_like_id
from bayesnb.tables.tokens import UNSPACED_CHARACTER

# A bound on time: how many of a column's cells are looked at.
SAMPLE = 2000
# With fewer different values, a column may well be labels such as 1, 2 and "3+".
FEWEST_MEASUREMENTS = 15
# These can stand for a missing number, but on their own they are labels.
USUAL_LEVELS = {"none", "nil", "无", "-"}
_NUMBERS = {"integer", "floating", "mixed-integer-float", "decimal"}
_DATES = {"date", "datetime", "datetime64", "time", "period"}
_DURATIONS = {"timedelta", "timedelta64"}
_MONTH = r"(jan|feb|mar|apr|may|jun|jul|aug|sep|oct|nov|dec)[a-z]{0,6}\.?"
_DAY = r"(0?[1-9]|[12]\d|3[01])"
_DATE = re.compile(
    r"(\d{4}[-/.年]\d\d?[-/.月]\d\d?日?|\d\d?[-/.]\d\d?[-/.]\d{4}|\d\d?/\d\d?/\d\d"
    rf"|{_DAY}-{_DAY}-\d\d|\d\d-[01]\d-[0-3]\d|[0-3]\d\.[01]\d\.\d\d"
    rf"|\d\d?[- ]{_MONTH}[- ]\d{{2,4}}|{_MONTH} \d\d?,? \d{{4}})"
    r"([ T]\d\d?:\d\d\S*( ?[AP]M)?( [A-Z]{3,4}| [-+][\d:]{4,5})?)?",
    re.IGNORECASE,
)


class Dropped(NamedTuple):
    reason: str
    advice: str = "To use it, name its family in features."


AN_ID = Dropped("it looks like an ID")
A_DATE = Dropped(
    "it holds dates or times",
    "To use it, make it Binned or Gaussian, with any text written as 2024-01-31; or "
    "derive a number from it, such as an age in days.",
)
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
        if plain.get(column) and not named_like_id(column):
            choices[column] = for_numbers
        elif (choice := _infer(table, column, for_numbers)) is not None:
            choices[column] = choice
    return choices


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
        return A_DATE if cells.dtype.kind == "M" else for_numbers
    spread = np.linspace(0, len(present) - 1, min(SAMPLE, len(present))).astype(int)
    sample = np.asarray(cells[present[spread]], dtype=object)
    kind = pd.api.types.infer_dtype(sample)
    if kind in _DATES:
        return A_DATE
    if kind in _DURATIONS:
        return for_numbers
    if kind in _NUMBERS:
        return _infer_numbers(table, column, for_numbers)
    if all(map(_is_number_or_gap, sample)):
        distinct = table.labels(column)[1]
        if all(
            means_missing(cell) and cell.strip().lower() not in USUAL_LEVELS for cell in distinct
        ):
            return None
        if _are_measurements(distinct):
            return _infer_numbers(table, column, for_numbers)
    if kind == "string":
        return infer_strings(sample, column, table.documents)
    if isinstance(sample[0], TOKEN_LISTS) and (table.documents or not isinstance(sample[0], tuple)):
        if any(isinstance(token, float | np.floating) for token in sample[0]):
            raise bad_value(column, sample[0], "each number needs a column of its own")
        return Text()
    _warn_of_stray_text(sample, column)
    return _CATEGORICAL


def _number_in(cell: Any) -> Any:
    if isinstance(cell, str):
        return as_number(cell)
    is_numeric = isinstance(cell, int | float | Decimal | np.number) and not isinstance(cell, bool)
    return cell if is_numeric else None


def _is_number_or_gap(cell: Any) -> bool:
    return _number_in(cell) is not None or means_missing(cell)


def _are_measurements(distinct: list[Any]) -> bool:
    """Tell numbers held as text from codes such as 007, and from a few whole-number labels."""
    filled = [cell for cell in distinct if not means_missing(cell)]
    numbers = [_number_in(cell) for cell in filled]
    if not numbers or None in numbers:
        return False
    if not all(isinstance(number, int) for number in numbers):
        return True
    if any(re.match(CODE, str(cell).strip()) for cell in filled):
        return False
    # A gap explains why numbers came as text. Without one, someone chose to write them so.
    return len(filled) < len(distinct) or len(filled) >= FEWEST_MEASUREMENTS


def warn_of_huge_integers(terms: Sequence[Term], table: Table) -> None:
    numeric = [term for term in terms if term.cells in (Cells.NUMBERS, Cells.COUNTS)]
    for term in () if table.is_sparse else numeric:
        sample = sample_rows(table)
        huge = (np.abs(sample.unchecked_numbers(term.columns)) >= 2.0**53).any(axis=0)
        for column in compress(term.columns, np.ravel(huge)):
            warn_of_rounding(sample.cells(column).tolist(), column)


def warn_of_rounding(cells: Iterable[Any], column: Column) -> None:
    """Warn of whole numbers whose differences a float loses, or leaves in its last digits."""
    whole = {int(x) for x in map(_number_in, cells) if isinstance(x, int | Decimal)}
    if len(whole) > 1 and abs(largest := max(whole, key=abs)) > 2**53:
        crowded = max(whole) - min(whole) < abs(largest) // 2**42
        if crowded or len(set(map(float, whole))) < 0.9 * len(whole):
            warn(
                f"Column {shown(column)} holds whole numbers such as {shown(largest)}, too large "
                "for their differences to survive rounding. Subtract a common offset, or make "
                "the column Categorical."
            )


def _infer_numbers(table: Table, column: Column, for_numbers: Family) -> Any:
    if named_like_id(column):
        codes, values = table.labels(column)
        filled = [position for position, value in enumerate(values) if not means_missing(value)]
        many = len(filled) > np.clip(0.95 * np.isin(codes, filled).sum(), 2, 100)
        if many and all(_number_in(values[position]) % 1 == 0 for position in filled):
            return AN_ID
    zeros = ones = False
    for rows in blocks(table.n_rows):
        x = table.rows(rows).numbers([column])
        if ((x != 0) & (x != 1) & ~np.isnan(x)).any():
            return for_numbers
        zeros, ones = zeros or bool((x == 0).any()), ones or bool((x == 1).any())
    if zeros and ones:
        return _CATEGORICAL
    return for_numbers if zeros or ones else None


def infer_strings(sample: Any, column: Column, documents: bool = False) -> Any:
    """Tell dates, IDs, texts and labels apart."""
    distinct = list(dict.fromkeys(sample))
    variety = len(distinct) / len(sample)
    filled = [text.strip() for text in distinct if not means_missing(text)]
    if filled and all(map(_DATE.fullmatch, filled)):
        return A_DATE
    all_differ = variety > 0.95 and len(sample) >= 20
    if named_like_id(column) and variety == 1 and len(sample) > 2 and not _have_words(distinct, 3):
        return AN_ID
    if _have_words(distinct, _words_of_a_text(len(distinct), variety, all_differ or documents)):
        return Text()
    _warn_of_stray_text(distinct, column)
    return AN_ID if all_differ else _CATEGORICAL


def _have_words(texts: list[str], mean: float) -> bool:
    """Tell whether texts have this many words on average, reading no more of them than it takes."""
    return any(total >= mean * len(texts) for total in accumulate(map(_count_words, texts)))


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
    stray = [value for value in distinct if not _is_number_or_gap(value)]
    if not stray or len(distinct) < FEWEST_MEASUREMENTS:
        return
    if all(any(re.match(form, str(cell)) for form in NUMBER.values()) for cell in stray):
        warn(
            f"Column {shown(column)} holds numbers as text with a comma, such as "
            f"{shown(stray[0])}, so it is not read as numbers. Convert it first."
        )
    elif len(stray) <= 0.2 * len(distinct):
        warn(
            f"Column {shown(column)} is mostly numbers, but holds {shown(stray[0])}, so it is not "
            "read as numbers. Mend such cells, or name its family in features."
        )
