"""Numbers as people write them, and the words they write where one is missing."""

import re
import unicodedata
from contextlib import suppress
from typing import Any

import pyarrow as pa
import pyarrow.compute as pc
import regex

from bayesnb.tables.spelling import LONGEST_NUMBER, MISSING_WORD, NUMBER

# A unit is kept as a pattern in which # stands for the number, such as "$#" or "#kg".
NO_UNIT = "#"
EXPONENTS = {"%": "e-2", "‰": "e-3"}
# Arrow compiles a pattern at every call, and is slow at Unicode's classes. So it finds where a unit
# may be, by any letter, $, % or character beyond ASCII, and `_UNIT` judges each different one.
_LETTER = r"[^\x00-#&-@\[-`{-\x7f]"
_AMOUNT = (
    rf"^(?P<open>\(?) ?(?P<sign>[+-]?) ?(?P<before>(?:[A-Za-z][./]|[^\x00-\x7f€£¥]\.|{_LETTER})*) ?"
    r"(?P<inner>[-(]?) ?(?P<digits>\d(?:[\d.,' ]*\d)?|[.,]\d+)(?P<shut>\)?) ?"
    rf"(?P<after>(?:(?:{_LETTER}|/)(?:{_LETTER}|[./ ])*)?) ?(?P<close>[)-]?)$"
)
_UNIT = regex.compile(
    r"[\p{L}\p{M}\p{Sc}%‰./]{0,8}#([\p{L}\p{Sc}%‰°/][\p{L}\p{M}\p{No}\p{Sc}%‰°./ ]{0,15})?"
)
_LAKHS = r"^\d\d?(,\d\d)+,\d{3}(\.\d+)?$"
# Any other word before a whole number, as in "Room 12", makes a label.
_CURRENCY_WORD = re.compile(
    r"(?i)(aed|ars|aud|brl|cad|chf|clp|cny|cop|czk|dkk|egp|eur|gbp|hkd|huf|idr|ils|inr|jpy|kes|krw"
    r"|mxn|myr|ngn|nok|nzd|php|pkr|pln|rmb|ron|rub|sar|sek|sgd|thb|try|twd|uah|usd|vnd|zar"
    r"|fr|kr|ksh|rm|rp|rs|s/|tk|zł|kč|руб|грн|人民币|ر\.س|د\.إ|रु)\.?#"
)
_POWER_OF_TEN = re.compile(r"(?:(?<=\d) ?[×x·*] ?|^(-?))10([⁺⁻]?[⁰¹²³⁴⁵⁶⁷⁸⁹]+)")
_ALIKE = str.maketrans("−–’٫٬٪", "--'.,%", "\u200e\u200f\u061c")


def _plain(text: str) -> str:
    def exponent(found: re.Match[str]) -> str:
        one = "" if found[1] is None else f"{found[1]}1"
        return f"{one}e{unicodedata.normalize('NFKC', found[2])}"

    def character(c: str) -> str:
        if c.isdecimal():
            return str(int(c))
        # NFKC would turn a superscript or a fraction into more digits.
        return c if c.isnumeric() or c.isascii() else unicodedata.normalize("NFKC", c)

    return "".join(map(character, _POWER_OF_TEN.sub(exponent, text))).translate(_ALIKE)


def plain_digits(cells: Any) -> Any:
    """Spell the digits, spaces and minus signs of any script in ASCII, and 10⁵ as 1e5."""
    cells = pc.if_else(pc.greater(pc.binary_length(cells), LONGEST_NUMBER), "text", cells)
    if pc.all(pc.string_is_ascii(cells), min_count=0).as_py():
        return cells
    odd = pc.and_not(pc.match_substring_regex(cells, r"\pN"), pc.string_is_ascii(cells))
    odd = odd.fill_null(False)
    plain = pa.array(map(_plain, cells.filter(odd).to_pylist()), pa.string())
    return pc.replace_with_mask(cells, odd, plain)


def split_amounts(cells: Any) -> tuple[Any, Any]:
    """Part "($1.50)" into "-1.50" and "$#". A plain number, or any other cell, has a null unit."""
    digits = plain_digits(cells)
    plain = pc.or_(are_numbers(digits, "."), are_numbers(digits, ","))
    dressed = pc.invert(plain)
    if dressed.true_count:
        dressed = pc.and_(dressed, pc.match_substring_regex(digits, _AMOUNT))
    if not dressed.true_count:
        return digits, pa.nulls(len(cells), pa.string())
    found = pc.extract_regex(digits, _AMOUNT)
    opening, sign, before, inner, number, shut, after, close = found.flatten()
    signs = pc.binary_join_element_wise(opening, sign, inner, shut, close, "")
    lakhs = pc.match_substring_regex(number, _LAKHS)
    number = pc.if_else(lakhs, pc.replace_substring(number, ",", ""), number)
    minus = pc.if_else(pc.is_in(signs, pa.array(["-", "()"])), "-", "")
    unit = pc.binary_join_element_wise(before, pc.utf8_rtrim_whitespace(after), NO_UNIT)
    units = pa.array(filter(_UNIT.fullmatch, unit.drop_null().unique().to_pylist()), pa.string())
    sound = pc.and_(pc.is_in(unit, units), pc.is_in(signs, pa.array(["", "+", "-", "()"])))
    dressed = pc.and_(dressed, sound).fill_null(False)
    number = pc.binary_join_element_wise(minus, number, "")
    return pc.if_else(dressed, number, digits), pc.if_else(dressed, unit, None)


def unit_name(unit: str) -> str:
    """Give one name to a unit, on whichever side it is written."""
    return unit.replace(NO_UNIT, "")


def unit_of_format(number_format: str) -> str:
    """Name the percent or currency sign that a spreadsheet's number format shows, if any."""
    # _x and *x are padding, and [$€-407] is € in one locale.
    shown = re.sub(r"[_*].|\[\$([^]-]*)[^]]*]", r"\1", number_format.split(";")[0])
    if "%" in re.sub(r'"[^"]*"|\\.', "", shown):
        return "%"
    sign = regex.search(r"[A-Z]{0,2}\p{Sc}", unicodedata.normalize("NFKC", shown))
    return sign[0] if sign else ""


def is_sign(unit: str) -> bool:
    """Whether a unit is money or a percentage, and so cannot be part of a label."""
    signs = any(c in EXPONENTS or unicodedata.category(c) == "Sc" for c in unit)
    return signs or bool(_CURRENCY_WORD.fullmatch(unit_name(unit) + NO_UNIT))


def are_numbers(digits: Any, mark: str) -> Any:
    return pc.match_substring_regex(digits, NUMBER[mark])


def are_gaps(cells: Any) -> Any:
    return pc.match_substring_regex(cells, MISSING_WORD)


def number_texts(digits: Any, mark: str) -> Any:
    """Spell each number as Python does, and give null for every other cell."""
    digits = pc.if_else(are_numbers(digits, mark), digits, None)
    for character in ("," if mark == "." else ".", " ", "'"):
        digits = pc.replace_substring(digits, character, "")
    return digits if mark == "." else pc.replace_substring(digits, ",", ".")


def as_floats(cells: Any, mark: str, unit: str = NO_UNIT) -> Any:
    """Return a NumPy array, from cells that are known to be gaps or numbers in this unit."""
    if mark == "." and unit == NO_UNIT:
        # Most columns are plain, and then Arrow's own parser is several times faster.
        with suppress(pa.ArrowInvalid):
            return cells.cast(pa.float64()).to_numpy(zero_copy_only=False)
    texts = number_texts(split_amounts(cells)[0], mark)
    if exponent := EXPONENTS.get(unit_name(unit)):
        # Dividing would round twice, and 8.08% would differ from 0.0808.
        texts = pc.binary_join_element_wise(texts, exponent, "")
    return texts.cast(pa.float64()).to_numpy(zero_copy_only=False)


def as_label(text: str) -> int | float:
    """Keep every digit of a whole number, and give 2.0 as 2."""
    if text.lstrip("+-").isdigit():
        return int(text)
    return int(value) if (value := float(text)).is_integer() else value
