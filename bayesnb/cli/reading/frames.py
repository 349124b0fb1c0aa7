"""The frames that a model takes, from a surveyed file."""

from collections.abc import Iterator, Sequence
from typing import Any

import numpy as np
import pandas as pd

from bayesnb.cli.console import counted, note
from bayesnb.cli.limits import MOST_CLASSES
from bayesnb.cli.reading.choosing import family_option, note_odd_levels
from bayesnb.cli.reading.columns import LabelReader, Reader, number_reader, read_texts
from bayesnb.cli.reading.files import Batch
from bayesnb.cli.reading.numbers import EXPONENTS, unit_name, unit_of_format
from bayesnb.cli.reading.profile import Tally
from bayesnb.cli.reading.ranges import UsualRange
from bayesnb.cli.reading.survey import Survey
from bayesnb.families.bernoulli import Bernoulli
from bayesnb.families.categorical import Categorical
from bayesnb.families.text import Text
from bayesnb.support.checks import listed, shown
from bayesnb.support.numerics import Array
from bayesnb.tables.spelling import holds_dates

DATES = "dates"


class Frames:
    """Reads each of a model's columns as its family needs. A column with no reader is empty.

    Attributes
    ----------
    units : dict
        The unit of each column of numbers that has one: the model's, or else this file's.
    numeric : set of int
        The positions that are read as numbers.
    ranges : dict of UsualRange
        The columns whose numbers are set against those that the model learned.
    """

    def __init__(
        self,
        survey: Survey,
        columns: Sequence[Any],
        classes: Sequence[Any] = (),
        units: dict[Any, str] | None = None,
    ) -> None:
        self.survey, self.columns, self.units = survey, columns, dict(units or {})
        self._readers: dict[Any, tuple[int, Reader]] = {}
        self._n_classes, self._knows_units = len(classes), units is not None
        self.numeric: set[int] = set()
        self.ranges: dict[Any, UsualRange] = {}
        self._empty_rows = Tally()
        if survey.target is not None:
            self.classes = LabelReader(survey, survey.target, classes)

    def add(
        self,
        column: Any,
        position: int,
        family: Any,
        levels: Sequence[Any] = (),
        any_label: bool = False,
    ) -> None:
        """`any_label` lets a word join levels that are all numbers."""
        survey, learning = self.survey, self.survey.target is not None
        reader: Reader
        if isinstance(family, Text):
            reader = read_texts
        elif isinstance(family, Bernoulli):
            reader = LabelReader(survey, position, (0, 1), learning)
        elif isinstance(family, Categorical):
            reader = LabelReader(survey, position, levels, learning)
            strays = survey.profiles[position].misfits(survey.likely_mark(position))
            if learning and reader.cell_type == "number" and strays.count and not any_label:
                survey.check_numbers(position, f"; or fit with {family_option(survey, position)}")
        elif self._takes_dates(column, position):
            reader = read_texts
            if self.units.get(column) != DATES:
                note(f"Column {shown(survey.name(position))} is read as dates, counted in days.")
            self.units[column] = DATES
        else:
            reader = number_reader(survey, position)
            self.numeric.add(position)
            self._check_unit(column, position)
        self._readers[column] = position, reader

    def _takes_dates(self, column: Any, position: int) -> bool:
        """Whether the cells are ISO dates, and the model is not known to have learned numbers."""
        profile = self.survey.profiles[position]
        if profile.units or (self._knows_units and self.units.get(column) != DATES):
            return False
        return holds_dates(np.array([profile.strays["."].text], object))

    def _check_unit(self, column: Any, position: int) -> None:
        profile, known = self.survey.profiles[position], self.units.get(column, "")
        written = unit_name(profile.unit())
        unit = written or unit_of_format(self.survey.file.source.number_formats.get(position, ""))
        if not profile.units or unit == known:
            return
        cited = self.survey.cite(position, profile.units[profile.unit()])
        cited += f", formatted with {shown(unit)}" * (unit != written)
        if unit and known:
            raise ValueError(f"{cited}, but the model learned it in {shown(known)}. Convert it.")
        if known:
            scale = (
                f", where 5{known} is {float('5' + EXPONENTS[known])}" if known in EXPONENTS else ""
            )
            note(f"{cited}, with no unit. The model learned it in {shown(known)}{scale}.")
            return
        self.units[column] = unit
        how = "fractions" if unit in EXPONENTS else f"numbers in {shown(unit)}"
        doubt = " The model learned it with no unit." if self._n_classes else ""
        if written or doubt:
            note(f"{cited}, and is read as {how}.{doubt}")

    def frame(self, batch: Batch) -> pd.DataFrame:
        empty = np.full(len(batch.lines), np.nan)
        columns = {}
        for column in self.columns:
            position, reader = self._readers.get(column, (0, None))
            values = empty if reader is None else reader(batch.cells[position])
            # Left alone, pandas would convert a column of strings.
            is_text = values.dtype == object
            columns[column] = pd.Series(values, dtype=object, copy=False) if is_text else values
            if column in self.ranges:
                self.ranges[column].add(values)
        used = [batch.cells[position] for position, _ in self._readers.values()]
        if used and all(cells.null_count for cells in used):
            blank = np.all([np.asarray(cells.is_null()) for cells in used], axis=0)
            self._empty_rows.add(blank, used[0], batch.lines)
        return pd.DataFrame(columns, copy=False)

    def note_doubts(self) -> None:
        """Say what, in the rows met so far, may not be what the model takes it for."""
        readers = [reader for _, reader in self._readers.values()]
        for reader in readers if self.survey.target is None else [self.classes, *readers]:
            if isinstance(reader, LabelReader) and reader.recased:
                note(
                    f"Column {shown(reader.name)} has {listed(reader.recased)}, read as the "
                    f"model's {listed(reader.recased.values())}."
                )
        for column, usual in self.ranges.items():
            usual.note(self.survey.name(self._readers[column][0]))
        if (empty := self._empty_rows).count:
            note(
                f"The model's columns are all empty in {counted(empty.count, 'row')}, the first in "
                f"{self.survey.file.place(empty.line)}. Delete any that is a remark or a footer."
            )

    def labelled(self, activity: str) -> Iterator[tuple[pd.DataFrame, Array, Batch]]:
        """Yield (X, y, the cells that they came from) for the rows that have a class."""
        assert self.survey.target is not None
        for batch in self.survey.batches(activity):
            y = self.classes(batch.cells[self.survey.target])
            if self.classes.new and self._n_classes + len(self.classes.new) > MOST_CLASSES:
                raise ValueError(
                    f"Column {shown(self.classes.name)} brings the classes to more than "
                    f"{MOST_CLASSES:,}, which is the limit."
                )
            kept = ~pd.isna(y)
            if kept.any():
                batch = batch.where(kept)
                yield self.frame(batch), y[kept], batch
        for column, levels in [(self.classes.name, list(self.classes.new)), *self.new_levels()]:
            note_odd_levels(column, levels)

    def new_levels(self) -> list[tuple[Any, list[Any]]]:
        """List the levels met so far that the model did not know."""
        return [
            (column, list(reader.new))
            for column, (_, reader) in self._readers.items()
            if isinstance(reader, LabelReader) and reader.new
        ]
