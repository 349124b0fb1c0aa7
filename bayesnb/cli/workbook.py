"""An xlsx workbook, written a row at a time, in which users' text is only ever text."""

import math
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from datetime import date
from numbers import Real
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any, NamedTuple

import xlsxwriter
from rich.cells import cell_len
from xlsxwriter.exceptions import FileCreateError

from bayesnb.cli.console import counted, note
from bayesnb.cli.output import encodable
from bayesnb.support.atomic import replacing

# Excel's own limits.
MOST_ROWS, MOST_COLUMNS, MOST_CHARACTERS, MOST_DIGITS = 1_048_575, 16_384, 32_767, 15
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
            self._formats.append(
                self._book.add_format(layout | {"num_format": column.number_format})
            )
            self._sheet.set_column(j, j, _width(column))

    def _write(self, j: int, value: Any, style: Any) -> None:
        if isinstance(value, bool):
            self._sheet.write_boolean(self._rows, j, value)
        elif isinstance(value, int) and abs(value) >= 10**MOST_DIGITS:
            self._write_text(j, str(value), style)
        elif isinstance(value, Real) and math.isfinite(value):
            self._sheet.write_number(self._rows, j, value, style)
        elif isinstance(value, date) and style.num_format != "General":
            self._sheet.write_datetime(self._rows, j, value, style)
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
