"""An xlsx workbook, written a row at a time, in which users' text is only ever text."""

import math
import re
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager, redirect_stderr, suppress
from datetime import date, datetime
from io import StringIO
from numbers import Real
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any, NamedTuple

import pyarrow.compute as pc
import xlsxwriter
from rich.cells import cell_len
from xlsxwriter.exceptions import FileCreateError

from bayesnb.cli.console import counted, note
from bayesnb.cli.matching import Cases, Part
from bayesnb.cli.output import encodable
from bayesnb.cli.reading.columns import number_reader
from bayesnb.cli.reading.numbers import EXPONENTS, NO_UNIT, are_gaps, unit_name
from bayesnb.cli.reading.workbook import Workbook
from bayesnb.support.atomic import replacing

# Excel's own limits.
MOST_ROWS, MOST_COLUMNS, MOST_CHARACTERS, MOST_DIGITS = 1_048_575, 16_384, 32_767, 15
# A column's width in characters, which is fixed from its first rows as the rest are yet to come.
NARROWEST, WIDEST, MEASURED_ROWS = 6, 80, 200
INPUT_COLOUR, ANSWER_COLOUR = "#E7EAED", "#CFE5F5"


class Column(NamedTuple):
    name: str
    values: list[Any]
    number_format: str = "General"
    is_answer: bool = True


def check_size(rows: int, columns: int = 1) -> None:
    for count, most, noun in [(rows, MOST_ROWS, "rows"), (columns, MOST_COLUMNS, "columns")]:
        if count > most:
            raise ValueError(
                f"The answers need at least {count:,} {noun}, and a sheet holds {most:,}. "
                "Give --out a CSV file."
            )


class Sheet:
    def __init__(self, book: Any, name: str) -> None:
        self._book, self._sheet = book, book.add_worksheet(name)
        self._formats: list[Any] = []
        self._rows = self._cut = 0

    def append(self, columns: Sequence[Column]) -> None:
        check_size(self._rows + len(columns[0].values), len(columns))
        if not self._formats:
            self._start(columns)
        for values in zip(*(column.values for column in columns), strict=True):
            self._rows += 1
            for j, value in enumerate(values):
                if value is not None and value == value:
                    self._write(j, value, self._formats[j])

    def _start(self, columns: Sequence[Column]) -> None:
        self._sheet.freeze_panes(1, 0)
        for j, column in enumerate(columns):
            colour = ANSWER_COLOUR if column.is_answer else INPUT_COLOUR
            # The indent parts a text from a number on its left, and a heading from its button.
            is_text = column.number_format == "General" and not all(
                isinstance(value, Real | None) for value in column.values[:MEASURED_ROWS]
            )
            layout = {"align": "left" if is_text else "right", "indent": 1 if is_text else 2}
            heading = {"bold": True, "bg_color": colour, "bottom": 1}
            self._write(j, column.name, self._book.add_format(layout | heading))
            body = {"num_format": column.number_format}
            self._formats.append(self._book.add_format(layout | body))
            self._sheet.set_column(j, j, _width(column))

    def _write(self, j: int, value: Any, style: Any) -> None:
        if isinstance(value, bool):
            self._sheet.write_boolean(self._rows, j, value)
        elif isinstance(value, int) and abs(value) >= 10**MOST_DIGITS:
            self._write_text(j, str(value), style)
        elif isinstance(value, Real) and math.isfinite(value):
            self._sheet.write_number(self._rows, j, value, style)
        elif isinstance(value, date) and style.num_format != "General":
            from openpyxl.utils.datetime import to_excel

            # XlsxWriter would take 1900-01-01 for a time of day, and write day 0.
            self._sheet.write_number(self._rows, j, to_excel(value), style)
        else:
            self._write_text(j, encodable(value), style)

    def _write_text(self, j: int, text: str, style: Any) -> None:
        # Excel counts a character such as an emoji as two.
        if 2 * len(text) > MOST_CHARACTERS and len(text.encode("utf-16-le")) > 2 * MOST_CHARACTERS:
            units = text.encode("utf-16-le")[: 2 * (MOST_CHARACTERS - 100)]
            text, self._cut = units.decode("utf-16-le", "ignore") + "…", self._cut + 1
        if text.startswith("<r>") and text.endswith("</r>"):
            # XlsxWriter would take such a string for its own XML.
            self._sheet.write_rich_string(self._rows, j, text[0], text[1], text[2:], style)
        else:
            self._sheet.write_string(self._rows, j, text, style)

    def finish(self) -> None:
        self._sheet.autofilter(0, 0, self._rows, len(self._formats) - 1)
        if self._cut:
            note(
                f"{counted(self._cut, 'cell')} had more than Excel's {MOST_CHARACTERS:,} "
                "characters, and the workbook holds only the start of each."
            )


def _width(column: Column) -> int:
    def width(value: Any) -> int:
        if not isinstance(value, float):
            return 0 if value is None else cell_len(str(value)[:WIDEST])
        if column.number_format == "General":
            return len(f"{value:.10g}")
        return len(f"{value:,.0f}") + len(column.number_format.split(";")[0].replace("#,##0", ""))

    widths = [cell_len(column.name) + 1, *map(width, column.values[:MEASURED_ROWS])]
    return min(WIDEST, max(NARROWEST, *widths) + 4)


@contextmanager
def workbook(path: Path, *names: str) -> Iterator[list[Sheet]]:
    """Yield a sheet for each name. The file appears only once it is whole."""
    with replacing(path) as file, TemporaryDirectory(ignore_cleanup_errors=True) as folder:
        options = {"constant_memory": True, "tmpdir": folder, "use_zip64": True}
        book = xlsxwriter.Workbook(file, options)
        sheets = [Sheet(book, name) for name in names]
        yield sheets
        for sheet in sheets:
            sheet.finish()
        try:
            book.close()
        except FileCreateError as error:
            raise error.args[0] from None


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
