"""The input's own columns for a workbook, with numbers as numbers and dates as dates."""

import re
from collections.abc import Callable
from contextlib import redirect_stderr, suppress
from datetime import datetime
from io import StringIO
from typing import Any

from bayesnb.cli.cases import Cases, Part
from bayesnb.cli.reading.columns import number_reader
from bayesnb.cli.workbook import MOST_DIGITS, Column

_DATE = re.compile(r"(19|[2-9]\d)\d\d-\d\d-\d\d([ T]\d\d:\d\d(:\d\d)?)?", re.ASCII)
_TOO_MANY_DIGITS = re.compile(rf"[+-]?\d{{{MOST_DIGITS + 1},}}")
_CURRENCY = re.compile("[$€£¥￥₹₩]")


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
            return Column(name, values, _number_format(texts, values), is_answer=False)
        if all(_DATE.fullmatch(text) for text in texts if text) and any(texts):
            with suppress(ValueError):
                dates = [text and datetime.fromisoformat(text) for text in texts]
                timed = any(day.time() != datetime.min.time() for day in dates if day)
                return Column(name, dates, "yyyy-mm-dd" + " hh:mm:ss" * timed, is_answer=False)
        return Column(name, texts, is_answer=False)


def _number_format(texts: list[Any], values: list[Any]) -> str:
    numbers = [(text, x) for text, x in zip(texts, values, strict=True) if isinstance(x, float)]
    if not numbers:
        return "General"
    first = numbers[0][0]
    if "%" in first:
        return "0.00%"
    whole = all(x.is_integer() for _, x in numbers)
    if sign := _CURRENCY.search(first):
        digits = "#,##0" if whole else "#,##0.00"
        return f'{digits} "{sign[0]}"' if first.endswith(sign[0]) else f'"{sign[0]}"{digits}'
    if whole:
        return "0"  # General would give a long ID an exponent.
    money = all(round(x, 2) == x for _, x in numbers) and any(abs(x) >= 1000 for _, x in numbers)
    return "#,##0.00" if money else "General"
