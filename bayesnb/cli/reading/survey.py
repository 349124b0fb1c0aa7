"""A first reading of the whole file, so that no choice rests on its opening rows."""

import re
from collections.abc import Iterator, Sequence
from functools import cached_property

import numpy as np

from bayesnb.cli.console import counted, note
from bayesnb.cli.limits import MOST_CLASSES
from bayesnb.cli.reading.files import Batch, DataFile
from bayesnb.cli.reading.profile import Profile, Tally
from bayesnb.cli.reading.totals import MEAN_WORD, WORD, Totals, is_sparse
from bayesnb.families.inference import SAMPLE
from bayesnb.support.checks import shown
from bayesnb.tables.spelling import BOOLEANS

SAMPLED_CELLS = 400_000
# Where these come before a number, a comma in it parts thousands.
POINT_CURRENCIES = ("$#", "US$#", "£#", "¥#", "₹#", "₩#")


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
            note(
                f"Skipped {counted(skipped.count, 'row')} with no class, the first in "
                f"{file.place(skipped.line)}."
            )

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
        return (
            f"Column {shown(self.name(position))} holds {shown(tally.text)} in "
            f"{self.file.place(tally.line)}"
        )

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
        return self.file.mark(position) or profile.own_mark() or self._file_mark or by_currency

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
            more = f" (and {strays.count - 1:,} more like it)" if strays.count > 1 else ""
            usual = profile.units.get(profile.unit(), Tally())
            like = f" such as {shown(usual.text)}" if profile.dressed and usual.count else ""
            raise ValueError(
                f"{self.cite(position, strays)}{more} among numbers{like}. Mend it, or read "
                f"it as empty with --missing {shown(strays.text)}{remedy}."
            )
        self.note_gaps(position)

    def note_gaps(self, position: int) -> None:
        if (gaps := self.profiles[position].gaps).count:
            note(
                f"{self.cite(position, gaps)}, read as empty ({counted(gaps.count, 'such cell')})."
            )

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
