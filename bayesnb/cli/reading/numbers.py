"""Numbers as people write them, and the words they write where one is missing."""

from contextlib import suppress
from typing import Any

import pyarrow as pa
import pyarrow.compute as pc

from bayesnb.tables.spelling import CODE, LONGEST_NUMBER, MISSING_WORD, NUMBER

_WITH_UNIT = r"^[(<>~$€£¥￥]? ?-?\d+([., ]\d{3})*([.,]\d+)? ?([%)€℃-]|°?\pL{1,3})?$"


def plain_digits(cells: Any) -> Any:
    """Replace full-width digits, special spaces and the typographic minus."""
    cells = pc.if_else(pc.greater(pc.binary_length(cells), LONGEST_NUMBER), "text", cells)
    if pc.all(pc.string_is_ascii(cells), min_count=0).as_py():
        return cells
    return pc.replace_substring(pc.utf8_normalize(cells, "NFKC"), "−", "-")


def are_numbers(digits: Any, mark: str) -> Any:
    return pc.match_substring_regex(digits, NUMBER[mark])


def are_gaps(cells: Any) -> Any:
    return pc.match_substring_regex(cells, MISSING_WORD)


def are_codes(digits: Any) -> Any:
    """Mark digits whose leading zero would be lost in a number."""
    return pc.match_substring_regex(digits, CODE)


def have_units(cells: Any) -> Any:
    return pc.match_substring_regex(plain_digits(cells), _WITH_UNIT)


def number_texts(cells: Any, mark: str) -> Any:
    """Spell each number as Python does, and give null for every other cell."""
    digits = plain_digits(cells)
    digits = pc.if_else(are_numbers(digits, mark), digits, pa.scalar(None, pa.string()))
    for character in ("," if mark == "." else ".", " ", "'"):
        digits = pc.replace_substring(digits, character, "")
    return digits if mark == "." else pc.replace_substring(digits, ",", ".")


def as_floats(cells: Any, mark: str) -> Any:
    """Return a NumPy array, from cells that are known to be numbers or gaps."""
    if mark == ".":
        # Most columns are plain, and then Arrow's own parser is several times faster.
        with suppress(pa.ArrowInvalid):
            return cells.cast(pa.float64()).to_numpy(zero_copy_only=False)
    return number_texts(cells, mark).cast(pa.float64()).to_numpy(zero_copy_only=False)


def as_label(text: str) -> int | float:
    """Keep every digit of a whole number, and give 2.0 as 2."""
    if text.lstrip("+-").isdigit():
        return int(text)
    return int(value) if (value := float(text)).is_integer() else value
