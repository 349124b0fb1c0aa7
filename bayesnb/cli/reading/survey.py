"""A first reading of the whole file, so that no choice rests on its opening rows."""

from collections.abc import Iterator, Sequence
from functools import cached_property

import numpy as np

from bayesnb.cli.console import counted, note
from bayesnb.cli.limits import MOST_CLASSES
from bayesnb.cli.reading.files import Batch, DataFile
from bayesnb.cli.reading.profile import Profile, Tally
from bayesnb.families.inference import SAMPLE
from bayesnb.support.checks import shown
from bayesnb.tables.spelling import BOOLEANS

SAMPLED_CELLS = 400_000
TOTALS = {"total", "totals", "grand total", "sum", "合计", "总计"}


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
        last = None
        for last in self.batches("Reading"):
            self.rows += len(last.lines)
            for j, profile in self.profiles.items():
                profile.add(last.cells[j], last.lines)
            if target is not None and not self.profiles[target].complete:
                self.refuse_target(f"more than {MOST_CLASSES:,} values, the limit on classes")
        if last is None:
            lack = "rows below its header" if target is None else "row with a class"
            raise ValueError(f"{file.path} has no {lack}.")
        if target is not None:
            self._refuse_totals(last)
        if (skipped := self._unlabelled).count:
            note(
                f"Skipped {counted(skipped.count, 'row')} with no class, the first in "
                f"{file.place(skipped.line)}."
            )

    def batches(self, activity: str, bar: bool = True) -> Iterator[Batch]:
        for batch in self.file.batches(self.positions, activity, bar):
            if self.target is not None:
                classes = batch.cells[self.target]
                self._unlabelled.add(classes.is_null(), classes, batch.lines)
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

    def _refuse_totals(self, batch: Batch) -> None:
        for j in self.positions:
            if (text := batch.cells[j][-1].as_py()) is not None:
                if text.casefold().rstrip(":：") in TOTALS and self.profiles[j].values[text] <= 1:
                    raise ValueError(
                        f"The last row, {self.file.place(batch.lines[-1])}, starts with "
                        f"{shown(text)} and looks like a row of totals. Delete it."
                    )
                return

    @cached_property
    def _file_mark(self) -> str | None:
        """The decimal mark that all the columns of numbers agree on."""
        marks = {
            mark
            for profile in self.profiles.values()
            if (mark := profile.own_mark()) and 2 * profile.numbers(mark) > profile.filled
        }
        return marks.pop() if len(marks) == 1 else None

    def likely_mark(self, position: int) -> str:
        return self.file.mark or self.profiles[position].own_mark() or self._file_mark or "."

    def mark(self, position: int) -> str:
        """Return a column's decimal mark, or raise if it matters and nothing settles it."""
        profile = self.profiles[position]
        if profile.doubtful.count and not (self.file.mark or profile.own_mark() or self._file_mark):
            text = profile.doubtful.text
            if "," in text or self.file.usual_mark is None:
                raise ValueError(
                    f"{self.cite(position, profile.doubtful)}, which could be a decimal or "
                    "thousands. Name the decimal mark: --decimal point, or --decimal comma."
                )
        return self.likely_mark(position)

    def check_numbers(self, position: int, remedy: str = "") -> None:
        """Refuse a cell that is no number, and name those that are taken as missing."""
        profile = self.profiles[position]
        if (strays := profile.strays[self.likely_mark(position)]).count:
            more = f" (and {strays.count - 1:,} more like it)" if strays.count > 1 else ""
            raise ValueError(
                f"{self.cite(position, strays)}{more} among numbers. Mend it, or read it as empty "
                f"with --missing {shown(strays.text)}{remedy}."
            )
        self.note_gaps(position)

    def note_gaps(self, position: int) -> None:
        if (gaps := self.profiles[position].gaps).count:
            note(
                f"{self.cite(position, gaps)}, read as empty ({counted(gaps.count, 'such cell')})."
            )

    def cell_type(self, position: int) -> str:
        """Say whether every cell is a "number" or a "boolean"; if not, they are "string"s."""
        profile = self.profiles[position]
        if self.file.types.get(position) in ("string", "category", "date"):
            return "string"
        mark = self.likely_mark(position)
        if profile.numbers(mark) and not profile.strays[mark].count and not profile.is_coded():
            return "number"
        booleans = sum(n for text, n in profile.values.items() if text.lower() in BOOLEANS)
        return "boolean" if 0 < booleans == profile.filled - profile.gaps.count else "string"
