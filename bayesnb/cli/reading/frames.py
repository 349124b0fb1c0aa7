"""The families of a surveyed file's columns, and the frames that a model takes from it."""

import shlex
import unicodedata
import warnings
from collections.abc import Iterator, Sequence
from typing import Any

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc

from bayesnb import Bernoulli, Categorical, Gaussian, Text
from bayesnb.cli.console import counted, note
from bayesnb.cli.reading import MOST_CLASSES, numbers
from bayesnb.cli.reading.columns import LabelReader, Reader, number_reader, read_texts
from bayesnb.cli.reading.files import Batch
from bayesnb.cli.reading.names import tidy
from bayesnb.cli.reading.numbers import EXPONENTS, unit_name, unit_of_format
from bayesnb.cli.reading.profile import Tally
from bayesnb.cli.reading.survey import Survey
from bayesnb.selection import inference
from bayesnb.selection.inference import A_DATE, FEWEST_MEASUREMENTS, USUAL_LEVELS
from bayesnb.support.checks import listed, shown
from bayesnb.support.numerics import Array
from bayesnb.tables.convert import as_table
from bayesnb.tables.spelling import holds_dates

DATES = "dates"


def family_option(survey: Survey, position: int, family: str = "categorical") -> str:
    return f"--family {shlex.quote(f'{survey.name(position)}={family}')}"


def choose_family(survey: Survey, position: int) -> Any:
    """Return a family, a reason to drop the column, or None if it has no value."""
    profile, name = survey.profiles[position], survey.name(position)
    declared = survey.file.source.types.get(position)
    if profile.filled and position in survey.file.source.categories:
        return Categorical()
    if declared == "date":
        return A_DATE
    if not profile.filled:
        return None
    only_gaps = declared is None and profile.gaps.count == profile.filled
    if only_gaps and profile.gaps.text.lower() not in USUAL_LEVELS:
        survey.note_gaps(position)
        return None
    sample = profile.representative()
    if declared == "code":
        return inference.infer_strings(sample.to_pylist(), name)
    if survey.holds_amounts(position):
        values = numbers.as_floats(sample, survey.mark(position), profile.unit())
        if (values % 1 > 0).any():
            return Gaussian()
        if max(-profile.least, profile.greatest) >= 2**53:
            inference.warn_of_rounding(sample.to_pylist(), name)
    else:
        if declared is None and survey.cell_type(position) == "string":
            _refuse_spoilt_numbers(survey, position)
        # One cell that the sample missed can decide whether the column is numbers.
        texts, odd = sample.to_pylist(), [profile.misfits("."), profile.codes, profile.gaps]
        texts += sorted({tally.text for tally in odd if tally.count} - set(texts))
        values = np.array(texts, dtype=object)
    # The library's own warning of stray text knows nothing of lines or options.
    with warnings.catch_warnings(action="ignore"):
        table = as_table(pd.DataFrame({name: values}, dtype=values.dtype))
        return inference.infer_families(table, [name], Gaussian()).get(name)


def _refuse_spoilt_numbers(survey: Survey, position: int) -> None:
    """Stop where a few cells, or mixed units, would turn measurements into labels."""
    profile, mark = survey.profiles[position], survey.likely_mark(position)
    good, strays = profile.numbers(mark), profile.misfits(mark)
    varied = len(profile.values) >= FEWEST_MEASUREMENTS
    remedy = f"; for labels, use {family_option(survey, position)}"
    if profile.has_labels_for_units():
        return
    few = good > strays.count and strays.count <= max(2, good * (0.25 if varied else 0.01))
    amounts = profile.dressed and profile.strays[mark].count <= 0.1 * profile.filled
    # Longer words after a number may well be a street or a title.
    measured = varied and all(len(numbers.unit_name(unit)) <= 4 for unit in profile.units)
    if profile.is_coded():
        if good > strays.count:
            note(
                f"{survey.cite(position, profile.codes)}, so it is read as labels. For numbers, "
                f"use {family_option(survey, position, 'gaussian')}."
            )
    elif few or (amounts and (measured or any(map(numbers.is_sign, profile.units)))):
        survey.check_numbers(position, remedy)
    elif amounts or good > strays.count:
        note(f"{survey.cite(position, strays)} and often elsewhere, so it is not read as numbers.")


def note_odd_levels(name: Any, levels: list[Any]) -> None:
    """Name new levels that are kept as they are, but may be slips."""
    texts = [level for level in dict.fromkeys(levels) if isinstance(level, str)]
    column = pa.array([text for text in texts if text.lower() not in USUAL_LEVELS], pa.string())
    for gap in column.filter(numbers.are_gaps(column)).to_pylist()[:1]:
        note(
            f"{shown(gap)} is kept as a value of column {shown(name)}. If it means empty, use "
            f"--missing {shown(gap)}."
        )
    spellings: dict[str, list[str]] = {}
    for text in texts:
        folded = unicodedata.normalize("NFKC", text).casefold().rstrip(".")
        spellings.setdefault(folded, []).append(text)
    for alike in [group for group in spellings.values() if len(group) > 1][:1]:
        note(f"{listed(alike)} are nearly alike, but are kept apart in column {shown(name)}.")


class Frames:
    """Reads each of a model's columns as its family needs. A column with no reader is empty.

    Attributes
    ----------
    units : dict
        The unit of each column of numbers that has one: the model's, or else this file's.
    numeric : set of int
        The positions that are read as numbers.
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
            five = float("5" + EXPONENTS.get(known, ""))
            scale = f", where 5{known} is {five}" * (known in EXPONENTS)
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
            if reader and position in self.numeric & self.survey.file.source.single:
                values = values.astype(np.float32)  # Or a card would put 0.6 above a cut at 0.6.
            # Left alone, pandas would convert a column of strings.
            is_text = values.dtype == object
            columns[column] = pd.Series(values, dtype=object, copy=False) if is_text else values
        used = [batch.cells[position] for position, _ in self._readers.values()]
        ticks = [getattr(reader, "reads_blanks", False) for _, reader in self._readers.values()]
        if not all(ticks) and all(cells.null_count for cells in used):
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


class GroupReader:
    """Gives each row's group as a text that is the same in any file: 7, 7.0 and 007 are "7"."""

    def __init__(self, survey: Survey, position: int) -> None:
        self.name, self._position, self._file = survey.name(position), position, survey.file
        self._holds_numbers = survey.cell_type(position) == "number"
        self._mark = survey.mark(position) if self._holds_numbers else survey.likely_mark(position)
        if not self._holds_numbers:
            note_odd_levels(self.name, self._labels(survey.profiles[position].sample.unique()))

    def __call__(self, batch: Batch) -> Array:
        cells = batch.cells[self._position]
        # As in any column, "NA" is a gap among numbers and a label among words.
        empty = cells.is_null()
        if self._holds_numbers:
            empty = pc.or_kleene(empty, numbers.are_gaps(cells))
        if empty.true_count:
            place = self._file.place(batch.lines[np.asarray(empty).argmax()])
            raise ValueError(
                f"Column {shown(self.name)} names no group in {place}. Fill it in: a row that "
                "belongs with no other needs a label of its own."
            )
        encoded = pc.dictionary_encode(cells)
        labels = self._labels(encoded.dictionary)
        return np.array(labels, dtype=object)[encoded.indices.to_numpy()]

    def _labels(self, distinct: Any) -> list[str]:
        digits = numbers.number_texts(numbers.plain_digits(distinct), self._mark).to_pylist()
        return list(map(_label, distinct.to_pylist(), digits))


def _label(text: str, digits: str | None) -> str:
    if digits and isinstance(number := numbers.as_label(digits), int):
        return str(number)
    # 1.1 and 1.10 stay apart. A workbook gives a date with a time, and a CSV file without.
    return digits or " ".join(tidy(text).split()).removesuffix(" 00:00:00")
