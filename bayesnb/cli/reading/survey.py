"""A first reading of the whole file, so that no choice rests on its opening rows."""

import re
from collections import defaultdict
from collections.abc import Iterator, Sequence
from functools import cached_property
from itertools import chain
from typing import Any

import numpy as np

from bayesnb.cli.console import counted, note
from bayesnb.cli.reading import MOST_CLASSES
from bayesnb.cli.reading.files import Batch, DataFile
from bayesnb.cli.reading.profile import Profile, Tally
from bayesnb.selection.inference import SAMPLE
from bayesnb.support.checks import shown
from bayesnb.support.numerics import Array
from bayesnb.tables.spelling import BOOLEANS

WORD = (
    r"(grand |sub-? ?)?(totals?|totaal|totale)|sum|summe|gesamt|итого|всего|[合总總小][计計]|합계"
)
MEAN_WORD = r"mean|average|avg|mittelwert|durchschnitt|moyenne|promedio|среднее|平均.?|均值|평균"
LAST_ROWS, CHANCE = 5, 1e-4
# Totals are often of cells that were rounded when they were saved.
TOLERANCE = 1e-4
SAMPLED_CELLS = 400_000
# Where these come before a number, a comma in it parts thousands.
POINT_CURRENCIES = ("$#", "US$#", "£#", "¥#", "₹#", "₩#")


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


class Survey:
    """Profiles of some columns. Given a target, it covers only the rows that have a class."""

    def __init__(
        self,
        file: DataFile,
        positions: Sequence[int],
        target: int | None = None,
        sample: bool = True,
    ) -> None:
        self.file, self.target, self.rows = file, target, 0
        self.positions = sorted({*positions} | ({target} if target is not None else set()))
        size = max(2 * SAMPLE, SAMPLED_CELLS // max(1, len(self.positions))) if sample else 0
        self.profiles = {j: Profile(size) for j in self.positions}
        self._unlabelled = Tally()
        last, totals = None, Totals()
        for last in self.batches("Reading"):
            self.rows += len(last.lines)
            values = {
                j: numbers
                for j, profile in self.profiles.items()
                if (numbers := profile.add(last.cells[j], last.lines, sample)) is not None
            }
            self._refuse_totals(totals.find(last, values))
            if target is not None and not self.profiles[target].complete:
                self.refuse_target(f"more than {MOST_CLASSES:,} values, the limit on classes")
        if last is None:
            lack = "rows below its header" if target is None else "row with a class"
            raise ValueError(f"{file.path} has no {lack}.")
        self._refuse_totals(totals.find_at_top() or self._named_last(last, WORD))
        # Only a note, since "average" is also a common label.
        if (line := self._named_last(last, MEAN_WORD)) and is_sparse(last, -1):
            note(f"In {file.path}, {file.place(line)} may be a row of means. If so, delete it.")
        if (skipped := self._unlabelled).count:
            rows = counted(skipped.count, "row")
            note(f"Skipped {rows} with no class, the first in {file.place(skipped.line)}.")

    def batches(self, activity: str, bar: bool = True) -> Iterator[Batch]:
        for batch in self.file.batches(self.positions, activity, bar):
            if self.target is not None:
                classes = batch.cells[self.target]
                self._unlabelled.add(np.asarray(classes.is_null()), classes, batch.lines)
                batch = batch.where(np.asarray(classes.is_valid()))
            if len(batch.lines):
                yield batch

    def name(self, position: int) -> str:
        return self.file.names.all[position]

    def cite(self, position: int, tally: Tally) -> str:
        place = self.file.place(tally.line)
        return f"Column {shown(self.name(position))} holds {shown(tally.text)} in {place}"

    def refuse_target(self, fault: str) -> None:
        assert self.target is not None
        raise ValueError(
            f"The target {shown(self.name(self.target))} has {fault}. It looks like an ID or a "
            "measurement: give --target a column of classes."
        )

    def _named_last(self, batch: Batch, word: str) -> int | None:
        """Return the last line if it starts with such a word, whatever its numbers."""
        cells = next((each for each in batch.cells.values() if each[-1].is_valid), None)
        if cells is None or not re.fullmatch(rf"(?i)({word})[:：]?", text := cells[-1].as_py()):
            return None
        is_lone = self.rows > 2 and cells.to_pylist().count(text) == 1
        return int(batch.lines[-1]) if is_lone else None

    def _refuse_totals(self, line: int | None) -> None:
        if line is not None:
            raise ValueError(
                f"In {self.file.path}, {self.file.place(line)} looks like a row of totals or "
                "means. Delete it, and any others like it."
            )

    @cached_property
    def _file_mark(self) -> str | None:
        """The decimal mark that all the columns of numbers agree on."""
        marks = {
            mark
            for profile in self.profiles.values()
            if (mark := profile.own_mark())
            and 2 * profile.numbers(mark) > profile.filled
            and not profile.has_labels_for_units()
        }
        return marks.pop() if len(marks) == 1 else None

    def _shown_mark(self, position: int) -> str | None:
        profile = self.profiles[position]
        by_currency = "." if profile.unit() in POINT_CURRENCIES else None
        stated = self.file.source.marks.get(position) or self.file.options.mark
        return stated or profile.own_mark() or self._file_mark or by_currency

    def likely_mark(self, position: int) -> str:
        return self._shown_mark(position) or "."

    def mark(self, position: int) -> str:
        """Return a column's decimal mark, or raise if it matters and nothing settles it."""
        profile = self.profiles[position]
        if profile.doubtful.count and not self._shown_mark(position):
            text = profile.doubtful.text
            if "," in text or self.file.source.usual_mark is None or "€" in text:
                raise ValueError(
                    f"{self.cite(position, profile.doubtful)}, which could be a decimal or "
                    "thousands. Name the decimal mark: --decimal point, or --decimal comma."
                )
        return self.likely_mark(position)

    def check_numbers(self, position: int, remedy: str = "") -> None:
        """Refuse a cell that is no number, and name those that are taken as missing."""
        profile = self.profiles[position]
        if (strays := profile.misfits(self.likely_mark(position))).count:
            cited = self.cite(position, strays)
            if len(profile.values) > 1 and not profile.units:
                raise ValueError(f"{cited}, where numbers are needed. Number its labels in order.")
            more = f" (and {strays.count - 1:,} more like it)" if strays.count > 1 else ""
            usual = profile.units.get(profile.unit(), Tally())
            like = f" such as {shown(usual.text)}" if profile.dressed and usual.count else ""
            raise ValueError(
                f"{cited}{more} among numbers{like}. Mend it, or read it as empty "
                f"with --missing {shown(strays.text)}{remedy}."
            )
        self.note_gaps(position)

    def note_gaps(self, position: int) -> None:
        if (gaps := self.profiles[position].gaps).count:
            cells = counted(gaps.count, "such cell")
            note(f"{self.cite(position, gaps)}, read as empty ({cells}).")

    def holds_amounts(self, position: int) -> bool:
        """Whether every cell is a number or a gap, with one unit or none."""
        profile, mark = self.profiles[position], self.likely_mark(position)
        if not profile.dressed or self.file.source.types.get(position) == "date":
            return self.cell_type(position) == "number"
        return not (
            profile.misfits(mark).count or profile.is_coded() or profile.has_labels_for_units()
        )

    def cell_type(self, position: int) -> str:
        """Say whether every cell is a "number" or a "boolean"; if not, they are "string"s."""
        profile = self.profiles[position]
        if position in self.file.source.types or profile.dressed:
            return "string"
        mark = self.likely_mark(position)
        if profile.numbers(mark) and not profile.strays[mark].count and not profile.is_coded():
            return "number"
        booleans = sum(n for text, n in profile.values.items() if text.lower() in BOOLEANS)
        return "boolean" if 0 < booleans == profile.filled - profile.gaps.count else "string"
