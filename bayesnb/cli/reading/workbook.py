"""One sheet of an xlsx, xls or ods workbook. A formula gives the value that was saved with it."""

import datetime as dt
import io
import posixpath
import re
import warnings
from collections import defaultdict
from collections.abc import Iterator, Sequence
from contextlib import closing, suppress
from itertools import islice
from pathlib import Path
from statistics import mode
from typing import Any
from xml.etree import ElementTree
from zipfile import ZipFile

import pyarrow as pa
from python_calamine import CalamineWorkbook, PasswordError, SheetTypeEnum, SheetVisibleEnum

from bayesnb.cli.console import note
from bayesnb.cli.reading import MOST_SHEET_CELLS, MOST_WORKBOOK_BYTES, numbers
from bayesnb.cli.reading.names import find_header
from bayesnb.cli.reading.source import SAMPLED_ROWS, Block, Row, Source, in_blocks
from bayesnb.support.checks import listed, shown, unknown

_TABLE = "{urn:oasis:names:tc:opendocument:xmlns:table:1.0}"
_UNSAVED, _ZERO, _WORKED = "a formula with no saved value", "a formula saved as 0", "a result"
_RESAVE = "Open the workbook in a spreadsheet program, recalculate it and save it."


class Workbook(Source):
    unit = "row"

    def __init__(
        self, path: Path, title: str | None, mark: str | None, expected: Sequence[Any]
    ) -> None:
        super().__init__(path)
        self._mark, self._laid_out = mark, False
        # From memory, since calamine would otherwise trust the file's extension.
        stored = io.BytesIO(path.read_bytes())
        archive: Any = ZipFile(stored) if stored.read(2) == b"PK" else None
        members = {each.filename: each.file_size for each in archive.infolist()} if archive else {}
        if (size := sum(members.values())) > MOST_WORKBOOK_BYTES:
            raise ValueError(
                f"{path} unpacks to {size:,} bytes, and the limit for a workbook is "
                f"{MOST_WORKBOOK_BYTES:,}. Save it as CSV."
            )
        self._xlsx = stored if "xl/workbook.xml" in members else None
        try:
            self._book = CalamineWorkbook.from_filelike(io.BytesIO(stored.getvalue()))
        except PasswordError:
            raise ValueError(f"{path} has a password. Save a copy without one.") from None
        sheets = {s.name: s for s in self._book.sheets_metadata if s.typ == SheetTypeEnum.WorkSheet}
        if title and title not in sheets:
            raise unknown("sheet", title, list(sheets))
        visible = [name for name in sheets if sheets[name].visible == SheetVisibleEnum.Visible]
        titles = [title] if title else visible
        faults = {each: self._check_xlsx(archive, each) for each in titles if self._xlsx}
        self._title = title = self._choose_sheet(titles, expected)
        ods = "content.xml" in members
        sheet = self._book.get_sheet_by_name(title, load_merged_cells=not ods)
        self._grid: list[list[Any]] = sheet.to_python(skip_empty_area=False)
        self._merged = list(ods_merged_ranges(archive, title)) if ods else sheet.merged_cell_ranges
        self._faults = faults.get(title, {})
        self.head = _first_rows(self._grid)
        self.tall = {top + 1 for (top, _), (bottom, _) in self._merged if bottom == top + 1}

    def _check_xlsx(self, archive: ZipFile, title: str) -> dict[tuple[int, str], list[int]]:
        """List the rows of the cells that calamine may misread, by column and by what they hold."""
        rows, columns, faults = 0, 0, defaultdict(list)
        for rows, j, cell in xlsx_cells(archive, title):
            columns, kind = max(columns, j + 1), cell.get("t")
            if kind == "e":
                faults[j, shown(cell.findtext("{*}v"))].append(rows)
            elif cell[0].tag.endswith("}f"):
                # A formula may rightly give an empty string, and is then of type "str".
                value = cell.findtext("{*}v") or ("text" if kind == "str" else "")
                faults[j, {"": _UNSAVED, "0": _ZERO}.get(value, _WORKED)].append(rows)
        # Calamine sets aside memory for every cell up to the farthest, and aborts if it cannot.
        if rows * columns > MOST_SHEET_CELLS:
            raise ValueError(
                f"The sheet {shown(title)} of {self.path} reaches row {rows:,} and column "
                f"{columns:,}, past the limit of {MOST_SHEET_CELLS:,} cells. Delete any stray cell "
                "far from the table, or save it as CSV."
            )
        return faults

    def _choose_sheet(self, titles: list[str], expected: Sequence[Any]) -> str:
        if len(titles) == 1:
            return titles[0]
        scores = {}
        for title in titles:
            sheet = self._book.get_sheet_by_name(title, load_merged_cells=False)
            top = sheet.to_python(nrows=10 * SAMPLED_ROWS)
            scores[title] = find_header([cells for _, cells in _first_rows(top)], expected)[:2]
        best = max(scores, key=scores.__getitem__, default="")
        rivals = [title for title in scores if scores[title][0] == scores[best][0] > 0]
        if len(rivals) > 1:
            raise ValueError(
                f"The sheets {listed(rivals)} of {self.path} all fit. Choose one with --sheet."
            )
        note(f"The sheet {shown(best)} is read. Choose another with --sheet.")
        return best

    def blocks(self, after: int, header: list[str], size: int) -> Iterator[Block]:
        if not self._laid_out:
            self._laid_out = True
            self._fill_merged(after)
            self._report_faults(after, header)
            self._choose_marks(after)
            # The values are already read, and a fault in the styles must not cost them.
            with suppress(Exception), warnings.catch_warnings(action="ignore"):
                self._read_number_formats(after)
        positions = range(len(header))
        marks = [self.marks.get(j, ".") for j in positions]
        digits = [self.number_formats[j].count("0") if j in self.types else 0 for j in positions]
        rows = (list(map(_text, row, marks, digits)) for row in self._grid[after:])
        for block in in_blocks(enumerate(rows, after + 1), size):
            self._share = block[0][-1] / len(self._grid)
            yield block

    def stored(self, position: int, lines: Sequence[int]) -> list[Any]:
        return [self._grid[line - 1][position] for line in lines]

    def _read_number_formats(self, after: int) -> None:
        """Take a column's commonest format in the first rows, unless they show two units."""
        if self._xlsx is None:
            return
        import openpyxl

        formats = defaultdict(list)
        with closing(openpyxl.load_workbook(self._xlsx, read_only=True, data_only=True)) as book:
            book[self._title].reset_dimensions()
            for row in book[self._title].iter_rows(after + 1, after + SAMPLED_ROWS):
                for j, cell in enumerate(row):
                    if cell.value is not None and cell.data_type in "nd":
                        formats[j].append(cell.number_format)
        for j, found in formats.items():
            units = set(map(numbers.unit_of_format, set(found))) - {""}
            if len(units) < 2 and mode(found) != "General":
                self.number_formats[j] = mode(found)
                if re.fullmatch(r"00[-0\\ ]+0", mode(found)) and j not in self.marks:
                    self.types[j] = "code"  # Such as a postcode, which 00000 pads with zeros.

    def _fill_merged(self, after: int) -> None:
        """A cell merged downwards is the value of every row that it covers."""
        wide = []
        for (top, left), (bottom, right) in self._merged:
            if after <= top < len(self._grid) and left < len(self._grid[top]):
                for row in self._grid[top : bottom + 1]:
                    row[left] = self._grid[top][left]
                wide += [top + 1] * (right > left and self._grid[top][left] != "")
        if wide:
            note(f"A cell merged across columns, as in row {min(wide):,}, counts for the first.")

    def _report_faults(self, after: int, header: list[str]) -> None:
        """A program that works nothing out saves each formula with no value, or with 0."""
        for (j, fault), rows in self._faults.items():
            if fault == _WORKED or rows[-1] <= after or j >= len(header):
                continue
            row = next(row for row in rows if row > after)
            cited = f"Column {shown(header[j])} holds {fault} in row {row:,}"
            if fault != _ZERO:
                note(f"{cited}, read as empty." + f" {_RESAVE}" * (fault == _UNSAVED))
            elif (j, _WORKED) not in self._faults:
                note(f"{cited}, and none with another result. {_RESAVE}")

    def _choose_marks(self, after: int) -> None:
        """Write a column's typed fractions with the mark of the numbers that it holds as text."""
        for j, column in enumerate(zip(*self._grid[after:], strict=True)):
            if any(isinstance(value, float) and not value.is_integer() for value in column):
                texts = pa.array([v.strip() for v in column if isinstance(v, str)], pa.string())
                digits = numbers.split_amounts(texts)[0]
                point, comma = (numbers.are_numbers(digits, m).true_count for m in ".,")
                self.marks[j] = self._mark or ("," if comma > point else ".")


def _first_rows(grid: list[list[Any]]) -> list[Row]:
    rows = ((n, [_text(value) for value in row]) for n, row in enumerate(grid, 1))
    return list(islice((row for row in rows if "".join(row[1]).strip()), SAMPLED_ROWS))


def _text(value: Any, mark: str = ".", digits: int = 0) -> str:
    if isinstance(value, float):
        whole = value.is_integer() and abs(value) < 2**63
        return str(int(value)).zfill(digits) if whole else repr(value).replace(".", mark)
    # Calamine drops a time of midnight, which would give one column two spellings.
    return f"{value} 00:00:00" if type(value) is dt.date else str(value)


def xlsx_cells(archive: ZipFile, title: str) -> Iterator[tuple[int, int, ElementTree.Element]]:
    """Yield each cell that holds anything, with its row from 1 and its column from 0."""
    from openpyxl.utils import column_index_from_string

    sheets = ElementTree.fromstring(archive.read("xl/workbook.xml")).iterfind(".//{*}sheet")
    sheet = next(each for each in sheets if each.get("name") == title)
    key = next(value for name, value in sheet.items() if name.endswith("}id"))
    links = ElementTree.fromstring(archive.read("xl/_rels/workbook.xml.rels"))
    target = next(link.attrib["Target"] for link in links if link.get("Id") == key)
    i = 0
    for _, row in ElementTree.iterparse(archive.open(posixpath.join("/xl", target)[1:])):
        if row.tag.endswith("}row"):
            i, j = int(row.get("r", i + 1)), 0
            for cell in row:  # One with no address follows the last.
                letters = cell.get("r", "").rstrip("0123456789")
                j = column_index_from_string(letters) if letters else j + 1
                if len(cell):
                    yield i, j - 1, cell
            row.clear()


def ods_merged_ranges(archive: ZipFile, title: str) -> Iterator[Any]:
    """Yield the first and last (row, column) of each, as calamine does for the other formats."""

    def count(element: ElementTree.Element, what: str) -> int:
        return int(element.get(f"{_TABLE}number-{what}", 1))

    wanted, i = False, 0
    for event, element in ElementTree.iterparse(archive.open("content.xml"), ("start", "end")):
        if event == "start" and element.tag == f"{_TABLE}table":
            wanted, i = element.get(f"{_TABLE}name") == title, 0
        elif event == "end" and element.tag == f"{_TABLE}table-row":
            j = 0
            for cell in element if wanted else ():
                height, width = count(cell, "rows-spanned"), count(cell, "columns-spanned")
                if height * width > 1:
                    yield (i, j), (i + height - 1, j + width - 1)
                j += count(cell, "columns-repeated")
            i += count(element, "rows-repeated")
            element.clear()
