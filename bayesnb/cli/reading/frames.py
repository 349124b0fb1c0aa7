"""The frames that a model takes, from a surveyed file."""

from collections.abc import Iterator, Sequence
from typing import Any

import numpy as np
import pandas as pd

from bayesnb.cli.console import note
from bayesnb.cli.limits import MOST_CLASSES
from bayesnb.cli.reading.choosing import family_option, note_odd_levels
from bayesnb.cli.reading.columns import LabelReader, Reader, number_reader, read_texts
from bayesnb.cli.reading.files import Batch
from bayesnb.cli.reading.numbers import EXPONENTS, unit_name
from bayesnb.cli.reading.survey import Survey
from bayesnb.families.bernoulli import Bernoulli
from bayesnb.families.categorical import Categorical
from bayesnb.families.text import Text
from bayesnb.support.checks import shown
from bayesnb.support.numerics import Array


class Frames:
    """Reads each of a model's columns as its family needs. A column with no reader is empty.

    Attributes
    ----------
    units : dict
        The unit of each column of numbers that has one: the model's, or else this file's.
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
        self._n_classes = len(classes)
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
        else:
            reader = number_reader(survey, position)
            self._check_unit(column, position)
        self._readers[column] = position, reader

    def _check_unit(self, column: Any, position: int) -> None:
        profile, known = self.survey.profiles[position], self.units.get(column, "")
        if not profile.units or (unit := unit_name(profile.unit())) == known:
            return
        cited = self.survey.cite(position, profile.units[profile.unit()])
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
        return pd.DataFrame(columns, copy=False)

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
