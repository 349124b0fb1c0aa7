"""The input's own columns for a workbook, in which no cell changes its meaning or its digits."""

import re
from collections.abc import Callable
from contextlib import redirect_stderr, suppress
from datetime import datetime
from io import StringIO
from typing import Any

import pyarrow.compute as pc

from bayesnb.cli.cases import Cases, Part
from bayesnb.cli.reading.columns import number_reader
from bayesnb.cli.reading.formats.workbook import Workbook
from bayesnb.cli.reading.numbers import EXPONENTS, NO_UNIT, are_gaps, unit_name
from bayesnb.cli.workbook import MOST_DIGITS, Column

_DATE = re.compile(r"(19|[2-9]\d)\d\d-\d\d-\d\d([ T]\d\d:\d\d(:\d\d)?)?", re.ASCII)
_TOO_MANY_DIGITS = re.compile(rf"[+-]?\d{{{MOST_DIGITS + 1},}}")
_PLAIN_NUMBER = r"^(0|-?[1-9]\d*|-?(0|[1-9]\d*)\.\d*[1-9])$"


class InputColumns:
    def __init__(self, cases: Cases) -> None:
        self._survey = survey = cases.survey
        blank = survey.file.names.blank
        self._positions = [
            j for j in survey.positions if j not in blank or survey.profiles[j].filled
        ]
        self._readers: dict[int, Callable[[Any], Any]] = {}
        for j in self._as_numbers(cases.frames.numeric - {cases.id_position}):
            # A column whose numbers are in doubt stays text. Gaps are copied, so need no note.
            with suppress(ValueError), redirect_stderr(StringIO()):
                if survey.holds_amounts(j):
                    self._readers[j] = number_reader(survey, j)

    def _as_numbers(self, numeric: set[int]) -> set[int]:
        """Add the columns that are typed as numbers, or would be spelled the same as numbers."""
        survey, source = self._survey, self._survey.file.source
        if isinstance(source, Workbook):  # Each of its cells has a type of its own.
            return numeric
        plain = {j for j in self._positions if survey.profiles[j].units} - numeric
        for batch in survey.batches("Reading") if plain else ():
            plain = {j for j in plain if j in source.marks or _are_plain(batch.cells[j])}
        return numeric | plain

    def of(self, part: Part) -> list[Column]:
        return [self.column(part, j) for j in self._positions]

    def column(self, part: Part, position: int) -> Column:
        values, number_format = self._values(part, position)
        number_format = self._survey.file.source.number_formats.get(position, number_format)
        return Column(self._survey.name(position), values, number_format, is_answer=False)

    def _values(self, part: Part, position: int) -> tuple[list[Any], str]:
        source, cells = self._survey.file.source, part.cells(position)
        texts = part.written(position).to_pylist()
        if position in self._readers:
            values = [
                text if x != x or _TOO_MANY_DIGITS.fullmatch(text) else x
                for text, x in zip(texts, self._readers[position](cells).tolist(), strict=True)
            ]
            return values, _number_format(values, self._survey.profiles[position].unit())
        if all(_DATE.fullmatch(text) for text in texts if text) and any(texts):
            with suppress(ValueError):
                dates = [text and datetime.fromisoformat(text) for text in texts]
                timed = any(day.time() != datetime.min.time() for day in dates if day)
                return dates, "yyyy-mm-dd" + " hh:mm:ss" * timed
        if isinstance(source, Workbook):
            stored = source.stored(position, part.texts["line"].to_pylist())
            if any(isinstance(x, int | float) for x in stored):
                pairs = zip(stored, texts, strict=True)
                values = [x if isinstance(x, int | float) else text for x, text in pairs]
                return values, _number_format(values, NO_UNIT)
        return texts, "General"


def _are_plain(cells: Any) -> bool:
    short = pc.less_equal(pc.binary_length(cells), MOST_DIGITS)
    plain = pc.and_(pc.match_substring_regex(cells, _PLAIN_NUMBER), short)
    return not pc.or_(plain, are_gaps(cells)).false_count


def _number_format(values: list[Any], unit: str) -> str:
    """Show the numbers as the file did, with any unit that they share."""
    if unit_name(unit) == "%":
        return "0.00%"
    numbers = [x for x in values if isinstance(x, float)]
    if all(x.is_integer() for x in numbers):
        # General would give a long ID an exponent.
        digits = "0" if unit == NO_UNIT else "#,##0"
    elif all(round(x, 2) == x for x in numbers) and (unit != NO_UNIT or max(numbers) >= 1000):
        digits = "#,##0.00"
    else:
        digits = "General"
    if unit_name(unit) in EXPONENTS:  # The number is already scaled.
        return digits
    before, _, after = unit.partition(NO_UNIT)
    return f'"{before}"' * bool(before) + digits + f'" {after}"' * bool(after)
