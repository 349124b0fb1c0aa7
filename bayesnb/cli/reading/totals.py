"""Find a row of totals by its arithmetic, so that its language does not matter."""

import re
from collections import defaultdict
from typing import Any

import numpy as np

from bayesnb.cli.reading.files import Batch
from bayesnb.support.numerics import Array

WORD = (
    r"(grand |sub-? ?)?(totals?|totaal|totale)|sum|summe|gesamt|итого|всего|[合总總小][计計]|합계"
)
# Totals are often of cells that were rounded when they were saved.
TOLERANCE = 1e-4


class Totals:
    """Watches for a row that sums all the rows above it, or a first row that sums those below.

    The first subtotal of a file is such a row, and one is enough to refuse the file.
    """

    def __init__(self) -> None:
        # By column: the sum, the largest size and the number of the terms so far.
        self._above: dict[int, tuple[float, float, Any]] = defaultdict(lambda: (0.0, 0.0, 0))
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
        found = (i for i in sorted(matches) if _is_total(batch, values, i, matches[i]))
        return next((int(batch.lines[i]) for i in found), None)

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


def _is_total(batch: Batch, values: dict[int, Array], i: int, matches: list[Any]) -> bool:
    """The likelier that the sums agree by chance, the more else must mark the row out."""
    texts = [cells[i].as_py() for cells in batch.cells.values()]
    named = any(re.search(rf"(?i)(^|\W)({WORD})\W*$|[合总總小][计計]", t) for t in texts if t)
    sparse = any(
        text is None and 2 * cells.null_count <= len(cells)
        for text, cells in zip(texts, batch.cells.values(), strict=True)
    )
    terms = max(count for _, count in matches)
    digits = max(len(f"{abs(value):.9g}".replace(".", "").strip("0")) for value, _ in matches)
    if named:
        return terms > 1 or sparse
    if 3 * len(matches) < sum(not np.isnan(x[i]) for x in values.values()):
        return False
    if sparse:
        return terms >= 5 or (terms >= 2 and digits >= 4) or (terms >= 3 and digits >= 3)
    return terms >= 10 or (terms >= 3 and digits >= 5)
