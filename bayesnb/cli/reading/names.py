"""Column names: finding the row that holds them, and matching them as people retype them."""

import re
import unicodedata
from collections import Counter
from collections.abc import Sequence
from itertools import accumulate
from typing import Any, NamedTuple

from bayesnb.cli.limits import MOST_COLUMNS
from bayesnb.support.checks import listed, shown, unknown
from bayesnb.tables.table import is_number

MOST_TITLE_ROWS = 50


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
        if matches and i > full and not _could_be_names(rows, i):
            matches = 0
        return matches, 2 * filled[i] > widest

    best = 0
    if rank(0) != (len(keys), True):
        best = max(range(min(len(rows), MOST_TITLE_ROWS)), key=rank)
    width = len(rows[best])
    fit = sum(len(row) == width for row in rows[best:]) / len(rows)
    return Header(rank(best)[0], width > 1 and fit >= 0.5, fit, best)


def _could_be_names(rows: Sequence[Sequence[str]], i: int) -> bool:
    """Names are not numbers, and do not come up again in their own columns."""
    repeated = (
        cell and cell == other
        for row in (*rows[:i], *rows[i + 1 :])
        if row != rows[i]
        for cell, other in zip(rows[i], row, strict=False)
    )
    return not any(map(is_number, rows[i])) and not any(repeated)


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
        named = (over_numbers or top < found) and _could_be_names(rows[top + 1 :], 0)
        if top in tall or named:
            names = [
                f"{group} {b}".strip() if b and (times[b] > 1 or is_number(b)) else b or a
                for group, (a, b) in zip(groups, pairs, strict=True)
            ]
            return top, top + 1, names
    return found, found, rows[found]


def share_like_data(rows: Sequence[Sequence[str]]) -> float:
    """Return the share of the first row's cells that are numbers, or come up again below."""
    first, *rest = rows
    if [cell for cell in first if is_number(cell)][:3] in (["0", "1", "2"], ["1", "2", "3"]):
        return 0
    others = [row for row in rest if row != first and len(row) == len(first)]
    like = [
        is_number(cell) or any(row[j] == cell for row in others)
        for j, cell in enumerate(first)
        if cell.strip()
    ]
    return sum(like) / len(like)
