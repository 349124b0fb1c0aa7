"""The input's own columns for a workbook, with numbers as numbers and dates as dates."""

import re
from collections.abc import Callable
from contextlib import redirect_stderr, suppress
from datetime import datetime
from io import StringIO
from typing import Any

from bayesnb.cli.cases import Cases, Part
from bayesnb.cli.reading.columns import number_reader
from bayesnb.cli.reading.numbers import EXPONENTS, NO_UNIT, unit_name
from bayesnb.cli.workbook import MOST_DIGITS, Column

_DATE = re.compile(r"(19|[2-9]\d)\d\d-\d\d-\d\d([ T]\d\d:\d\d(:\d\d)?)?", re.ASCII)
_TOO_MANY_DIGITS = re.compile(rf"[+-]?\d{{{MOST_DIGITS + 1},}}")


class InputColumns:
    def __init__(self, cases: Cases) -> None:
        self._survey = survey = cases.survey
        blank = survey.file.names.blank
        self._positions = [
            j for j in survey.positions if j not in blank or survey.profiles[j].filled
        ]
        self._readers: dict[int, Callable[[Any], Any]] = {}
        for j in self._positions:
            # A column whose numbers are in doubt stays text. Gaps are copied, so need no note.
            with suppress(ValueError), redirect_stderr(StringIO()):
                if survey.holds_amounts(j):
                    self._readers[j] = number_reader(survey, j)

    def of(self, part: Part) -> list[Column]:
        return [self.column(part, j) for j in self._positions]

    def column(self, part: Part, position: int) -> Column:
        name, cells = self._survey.name(position), part.cells(position)
        texts = cells.to_pylist()
        if position in self._readers:
            values = [
                text if x != x or _TOO_MANY_DIGITS.fullmatch(text) else x
                for text, x in zip(texts, self._readers[position](cells).tolist(), strict=True)
            ]
            unit = self._survey.profiles[position].unit()
            return Column(name, values, _number_format(values, unit), is_answer=False)
        if all(_DATE.fullmatch(text) for text in texts if text) and any(texts):
            with suppress(ValueError):
                dates = [text and datetime.fromisoformat(text) for text in texts]
                timed = any(day.time() != datetime.min.time() for day in dates if day)
                return Column(name, dates, "yyyy-mm-dd" + " hh:mm:ss" * timed, is_answer=False)
        return Column(name, texts, is_answer=False)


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
