"""Find a row of totals or means by its arithmetic, so that its language does not matter."""

import re
from collections import defaultdict
from itertools import chain
from typing import Any

import numpy as np

from bayesnb.cli.reading.files import Batch
from bayesnb.support.numerics import Array

WORD = (
    r"(grand |sub-? ?)?(totals?|totaal|totale)|sum|summe|gesamt|итого|всего|[合总總小][计計]|합계"
)
MEAN_WORD = r"mean|average|avg|mittelwert|durchschnitt|moyenne|promedio|среднее|平均.?|均值|평균"
LAST_ROWS, CHANCE = 5, 1e-4
# Totals are often of cells that were rounded when they were saved.
TOLERANCE = 1e-4


class Totals:
    """Watches for a row that sums all the rows above it, or a first row that sums those below.

    The first subtotal of a file is such a row, and one is enough to refuse the file.
    """

    def __init__(self) -> None:
        # By column: the sum, the largest size and the number of the terms so far.
        self._above: dict[int, tuple[float, float, Any]] = defaultdict(lambda: (0.0, 0.0, 0))
        self._filled: dict[int, int] = defaultdict(int)
        self._first: tuple[Batch, dict[int, Array]] | None = None

    def find(self, batch: Batch, values: dict[int, Array]) -> int | None:
        """Return a line of totals. `values` has the columns with numbers, and NaN for the rest."""
        self._first = self._first or (batch, values)
        matches: dict[int, list[tuple[float, Any]]] = defaultdict(list)
        for j, column in values.items():
            x = np.where(np.isfinite(column), column, 0)
            total, largest, count = self._above[j]
            with np.errstate(over="ignore", invalid="ignore"):
                sums = np.cumsum(np.append(total, x))
                close = np.abs(x - sums[:-1]) < TOLERANCE * np.abs(x)
            # Among terms of both signs, a small value meets the sum by chance.
            for i in np.flatnonzero(close)[:100]:
                terms = count + np.count_nonzero(x[:i])
                if terms == 1 or abs(x[i]) > 1.01 * np.abs(x[:i]).max(initial=largest):
                    matches[i].append((x[i], terms))
            self._above[j] = sums[-1], np.abs(x).max(initial=largest), count + np.count_nonzero(x)
            self._filled[j] += int(np.count_nonzero(np.isfinite(column)))
        found = (i for i in sorted(matches) if _is_total(batch, values, i, matches[i]))
        means = (i for i in range(len(batch.lines))[-LAST_ROWS:] if self._is_mean(batch, values, i))
        return next((int(batch.lines[i]) for i in chain(found, means)), None)

    def _is_mean(self, batch: Batch, values: dict[int, Array], i: int) -> bool:
        """Whether each number is the mean of those above, to more digits than chance would give."""
        chance, filled = 1.0, {j: x for j, x in values.items() if np.isfinite(x[i])}
        for j, x in filled.items():
            rest = x[i:][np.isfinite(x[i:])]
            count, decimals = self._filled[j] - len(rest), f"{x[i]:.9f}".rstrip("0").split(".")[1]
            step = max(10.0 ** -len(decimals), 1e-9 * abs(x[i]))
            with np.errstate(all="ignore"):
                if count < 3 or not abs((self._above[j][0] - rest.sum()) / count - x[i]) < step:
                    return False
                chance *= min(1, 2 * step / np.nanstd(x))
        # An ordinary row may have had its gaps filled with means, but it keeps its labels.
        return chance < CHANCE and (is_sparse(batch, i) or len(filled) == len(batch.cells) > 2)

    def find_at_top(self) -> int | None:
        """Judge the first row, once every row has been seen."""
        assert self._first is not None
        batch, values = self._first
        matches = [
            (x[0], count - 1)
            for j, x in values.items()
            for total, largest, count in [self._above[j]]
            if abs(x[0]) == largest and abs(total / 2 - x[0]) < TOLERANCE * abs(x[0]) and count > 2
        ]
        for x in values.values() if not matches else ():
            # Or it heads a group, whose rows come next.
            with np.errstate(over="ignore", invalid="ignore"):
                close = np.abs(np.nancumsum(x[1:]) - x[0]) < TOLERANCE**2 * abs(x[0])
            group = np.nan_to_num(x[1 : 2 + close.argmax()]) if close.any() else x[:1]
            if abs(x[0]) > 1.01 * np.abs(group).max():
                matches.append((x[0], np.count_nonzero(group)))
        return int(batch.lines[0]) if matches and _is_total(batch, values, 0, matches) else None


def is_sparse(batch: Batch, i: int) -> bool:
    """Whether a row lacks a cell that most rows have."""
    return any(not c[i].is_valid and 2 * c.null_count <= len(c) for c in batch.cells.values())


def _is_total(batch: Batch, values: dict[int, Array], i: int, matches: list[Any]) -> bool:
    """The likelier that the sums agree by chance, the more else must mark the row out."""
    texts = [cells[i].as_py() for cells in batch.cells.values()]
    named = any(re.search(rf"(?i)(^|\W)({WORD})\W*$|[合总總小][计計]", t) for t in texts if t)
    sparse = is_sparse(batch, i)
    terms = max(count for _, count in matches)
    digits = max(len(f"{abs(value):.9g}".replace(".", "").strip("0")) for value, _ in matches)
    if named:
        return terms > 1 or sparse
    if 3 * len(matches) < sum(not np.isnan(x[i]) for x in values.values()):
        return False
    if sparse:
        return terms >= 5 or (terms >= 2 and digits >= 4) or (terms >= 3 and digits >= 3)
    return terms >= 10 or (terms >= 3 and digits >= 5)
