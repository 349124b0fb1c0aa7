"""Column names: finding the row that holds them, and matching them as people retype them."""

import re
import unicodedata
from collections import Counter
from collections.abc import Sequence
from itertools import accumulate, zip_longest
from typing import Any, NamedTuple

from bayesnb.cli.reading import MOST_COLUMNS
from bayesnb.support.checks import listed, shown, unknown
from bayesnb.tables import is_number
from bayesnb.tables.spelling import means_missing

MOST_TITLE_ROWS = 50
# Qualtrics and Orange write two rows below the names. This allows one more.
MOST_DESCRIBING_ROWS = 3


def tidy(text: str) -> str:
    return unicodedata.normalize("NFC", text.strip())


def _key(name: Any) -> str:
    return re.sub(r"[\s_]+", " ", unicodedata.normalize("NFKC", str(name)).casefold()).strip()


class Names:
    """A header. A name matches exactly or, failing that, whatever its case and spacing."""

    def __init__(self, cells: Sequence[str], hint: str = "") -> None:
        self.hint = hint  # Added to an error, if the header may be a row of data.
        self.blank = {j for j, cell in enumerate(cells) if not tidy(cell)}
        self.all = [tidy(cell) or f"Unnamed: {j}" for j, cell in enumerate(cells)]
        self._exact = {name: j for j, name in enumerate(self.all)}
        if len(self._exact) < len(self.all):
            name, times = Counter(self.all).most_common(1)[0]
            remedy = hint or " Rename all but one."
            raise ValueError(f"The header has {shown(name)} {times} times.{remedy}")
        self._loose: dict[str, list[int]] = {}
        for j, name in enumerate(self.all):
            self._loose.setdefault(_key(name), []).append(j)

    def find(self, name: Any) -> int | None:
        if (exact := self._exact.get(tidy(str(name)))) is not None:
            return exact
        found = self._loose.get(_key(name), [])
        if len(found) > 1:
            options = listed(self.all[j] for j in found)
            raise ValueError(f"Column {shown(name)} could be any of {options}. Spell it exactly.")
        return found[0] if found else None

    def position(self, name: Any) -> int:
        if (found := self.find(name)) is None:
            raise ValueError(f"{unknown('column', name, self.all)}{self.hint}")
        return found


class Header(NamedTuple):
    """A guess at the header among a file's first rows. The greater of two is the likelier."""

    matches: int
    table_like: bool
    fit: float
    row: int


def find_header(rows: Sequence[Sequence[str]], expected: Sequence[Any]) -> Header:
    """Pick the row that holds most of the expected names, or else the first that is no title."""
    if not rows:
        return Header(-1, False, 0, 0)
    rows = [row[: MOST_COLUMNS + 1] for row in rows]
    keys = set(map(_key, expected))
    filled = [sum(bool(cell.strip()) for cell in row) for row in rows]
    widest = max(filled)
    # A first column often has no name, as pandas and R write it.
    full = next(i for i, row in enumerate(rows) if filled[i] + (not row[0].strip()) >= widest)

    def rank(i: int) -> tuple[int, bool]:
        matches = len(keys.intersection(_key(cell[:500]) for cell in set(rows[i])))
        if matches and i > full and share_like_data(rows[i], rows):
            matches = 0
        return matches, 2 * filled[i] > widest

    best = 0
    if rank(0) != (len(keys), True):
        best = max(range(min(len(rows), MOST_TITLE_ROWS)), key=rank)
    width = len(rows[best]) + has_row_names(rows[best:])
    fit = sum(len(row) == width for row in rows[best:]) / len(rows)
    return Header(rank(best)[0], width > 1 and fit >= 0.5, fit, best)


def has_row_names(rows: Sequence[Sequence[str]]) -> bool:
    """Whether a header is one cell short because each row starts with a name, as R writes it."""
    header, *below = rows
    names = {row[0] for row in below if len(row) == len(header) + 1 > 2}
    are_amounts = all(is_number(name) and "." in name for name in names)
    filled = sum(bool(row[-1].strip()) for row in below)  # Or else each row ends in a separator.
    return 2 * filled > len(below) == len(names) > 1 and not are_amounts


def join_header(
    rows: Sequence[list[str]], found: int, tall: set[int]
) -> tuple[int, int, list[str]]:
    """Return a header's top row, its bottom row and its names, which may take two rows.

    A column takes its lower name, and the name of its group too where that tells it from another.
    `tall` rows have a cell that is merged with the one below.
    """
    for top in (found, found - 1):
        if top < 0 or top + 2 >= len(rows) or len(rows[top]) != len(rows[top + 1]):
            continue
        upper, lower = ([cell.strip() for cell in row] for row in rows[top : top + 2])
        pairs, times = list(zip(upper, lower, strict=True)), Counter(lower)
        groups = list(accumulate(upper, lambda left, cell: cell or left, initial=""))[1:]
        grouped = [j for j, (a, b) in enumerate(pairs) if b and not a and groups[j]]
        needs_upper = any((a and not b) or (b and times[b] > 1) for a, b in pairs)
        if not (grouped and needs_upper and sum(map(bool, upper)) > 1):
            continue
        below = rows[top + 2 :]
        over_numbers = any(is_number(row[j]) for row in below for j in grouped if j < len(row))
        named = (over_numbers or top < found) and not share_like_data(rows[top + 1], below)
        if top in tall or named:
            names = [
                f"{group} {b}".strip() if b and (times[b] > 1 or is_number(b)) else b or a
                for group, (a, b) in zip(groups, pairs, strict=True)
            ]
            return top, top + 1, names
    return found, found, rows[found]


def share_like_data(row: Sequence[str], rows: Sequence[Sequence[str]]) -> float:
    """Return the share of a row's cells that are numbers, or come up again in their columns."""
    others = [other for other in rows if other != row]
    like = [
        is_number(cell) or any(cell in other[j : j + 1] for other in others)
        for j, cell in enumerate(row)
        if cell.strip()
    ]
    return sum(like) / max(1, len(like))


def describing_rows(rows: Sequence[Sequence[str]]) -> tuple[int, float]:
    """Count the first rows that are unlike the rest, and give the chance of that among data."""
    count, chance = 0, 1.0
    while count < min(MOST_DESCRIBING_ROWS, len(rows)) and (own := _chance(rows[count:])) < 0.25:
        count, chance = count + 1, chance * own
    return count, chance


def _chance(rows: Sequence[Sequence[str]]) -> float:
    """Estimate the chance that each cell of a first row is new to its column, or give 1 if not."""
    # Labels may all go together, so only a text above numbers is sure on a few rows.
    chance, least = 1.0, len(rows) ** -2
    for column in zip_longest(*rows, fillvalue=""):
        first, *rest = map(_kind, column)
        counts = Counter(filter(None, rest))
        # A column of one label shows nothing: a survey names the box that its cells tick.
        if first in counts and (first == "0" or len(counts) > 1):
            return 1.0
        if first and first not in counts:  # Good and Turing's estimate, with this cell included.
            chance *= (1 + [*counts.values()].count(1)) / (1 + counts.total())
            least *= counts.keys() != {"0"}
    return max(chance, least)


def _kind(cell: str) -> str:
    """Give "0" for any number, amount or date, "" for a gap, and otherwise the text."""
    text = "" if means_missing(cell) else _key(cell[:500])
    if re.fullmatch(r"\d\d?( \d\d?)+", text):  # A list of levels, such as "0 1".
        return text
    return "0" if re.search(r"\d", text) and sum(map(str.isalpha, text)) <= 4 else text
