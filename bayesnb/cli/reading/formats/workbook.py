"""One sheet of an xlsx, xls or ods workbook. A formula gives the value that was saved with it."""

import datetime as dt
import io
import warnings
import zipfile
from collections import defaultdict
from collections.abc import Iterator, Sequence
from contextlib import closing, contextmanager, suppress
from itertools import islice
from pathlib import Path
from statistics import mode
from typing import Any

import pyarrow as pa
from python_calamine import CalamineWorkbook, PasswordError, SheetTypeEnum

from bayesnb.cli.console import note
from bayesnb.cli.limits import MOST_SHEET_CELLS, MOST_WORKBOOK_BYTES
from bayesnb.cli.reading import numbers
from bayesnb.cli.reading.formats.base import SAMPLED_ROWS, Block, Row, Source, in_blocks
from bayesnb.cli.reading.formats.sheet_xml import ods_merged_ranges, xlsx_extent, xlsx_faulty_cells
from bayesnb.cli.reading.names import find_header
from bayesnb.support.checks import listed, shown, unknown


class Workbook(Source):
    unit = "row"

    def __init__(
        self, path: Path, title: str | None, mark: str | None, expected: Sequence[Any]
    ) -> None:
        super().__init__(path)
        self._mark, self._laid_out = mark, False
        with self._reading():
            # From memory, since calamine would otherwise trust the file's extension.
            stored = io.BytesIO(path.read_bytes())
            archive = zipfile.ZipFile(stored) if stored.read(2) == b"PK" else None
        members = _members(path, archive) if archive else []
        with self._reading():
            stored.seek(0)
            self._book = CalamineWorkbook.from_filelike(stored)
        titles = [s.name for s in self._book.sheets_metadata if s.typ == SheetTypeEnum.WorkSheet]
        if title and title not in titles:
            raise unknown("sheet", title, titles)
        for each in ([title] if title else titles) if "xl/workbook.xml" in members else ():
            self._check_extent(archive, each)
        title = title or self._choose_sheet(titles, expected)
        with self._reading():
            sheet = self._book.get_sheet_by_name(title)
            self._grid: list[list[Any]] = sheet.to_python(skip_empty_area=False)
            self._merged, self._faulty = sheet.merged_cell_ranges or [], {}
            if archive and "content.xml" in members:
                self._merged = list(ods_merged_ranges(archive, title))
            elif archive and "xl/workbook.xml" in members:
                self._faulty = dict(xlsx_faulty_cells(archive, title))
        self._xlsx, self._title = stored if "xl/workbook.xml" in members else None, title
        self.head = _first_rows(self._grid)
        self.tall = {top + 1 for (top, _), (bottom, _) in self._merged if bottom == top + 1}

    @contextmanager
    def _reading(self) -> Iterator[None]:
        try:
            yield
        except PasswordError:
            raise ValueError(f"{self.path} has a password. Save a copy without one.") from None
        except Exception as error:  # A damaged file fails in many ways.
            raise ValueError(
                f"{self.path} is not a readable xlsx, ods or old xls workbook: {error}"
            ) from None

    def _check_extent(self, archive: Any, title: str) -> None:
        """Calamine sets aside memory for every cell up to the farthest, and aborts if it cannot."""
        with self._reading():
            rows, columns = xlsx_extent(archive, title, MOST_SHEET_CELLS)
        if rows * columns > MOST_SHEET_CELLS:
            raise ValueError(
                f"The sheet {shown(title)} of {self.path} reaches row {rows:,} and column "
                f"{columns:,}, past the limit of {MOST_SHEET_CELLS:,} cells. Delete any stray cell "
                "far from the table, or save it as CSV."
            )

    def _choose_sheet(self, titles: list[str], expected: Sequence[Any]) -> str:
        if len(titles) == 1:
            return titles[0]
        scores = {}
        for title in titles:
            with self._reading():
                top = self._book.get_sheet_by_name(title).to_python(nrows=10 * SAMPLED_ROWS)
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
            self._report_faulty(after, header)
            self._choose_marks(after)
            # The values are already read, and a fault in the styles must not cost them.
            with suppress(Exception), warnings.catch_warnings(action="ignore"):
                self._read_number_formats(after)
        marks = [self.marks.get(j, ".") for j in range(len(header))]
        rows = enumerate(self._grid[after:], after + 1)
        for block in in_blocks(((n, list(map(_text, row, marks))) for n, row in rows), size):
            self.share_read = block[0][-1] / len(self._grid)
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

    def _report_faulty(self, after: int, header: list[str]) -> None:
        """Calamine gives an empty cell for an error, and for a formula with no saved value."""
        first: dict[tuple[int, str], int] = {}
        for (i, j), fault in self._faulty.items():
            if i >= after and j < len(header):
                first.setdefault((j, fault), i + 1)
        for (j, fault), row in first.items():
            what = shown(fault) if fault else "a formula with no saved value"
            remedy = "" if fault else " Open the workbook in a spreadsheet program and save it."
            note(f"Column {shown(header[j])} holds {what} in row {row:,}, read as empty.{remedy}")

    def _choose_marks(self, after: int) -> None:
        """Write a column's typed fractions with the mark of the numbers that it holds as text."""
        for j, column in enumerate(zip(*self._grid[after:], strict=True)):
            if any(isinstance(value, float) and not value.is_integer() for value in column):
                texts = pa.array([v.strip() for v in column if isinstance(v, str)], pa.string())
                digits = numbers.split_amounts(texts)[0]
                point, comma = (numbers.are_numbers(digits, m).true_count for m in ".,")
                self.marks[j] = self._mark or ("," if comma > point else ".")


def _members(path: Path, archive: zipfile.ZipFile) -> list[str]:
    members = archive.namelist()
    if not any(name == "content.xml" or name.startswith("xl/") for name in members):
        kind = "a Word document" if "word/document.xml" in members else "a zip archive"
        raise ValueError(f"{path} is {kind}, not a workbook. Take the table out of it first.")
    if (size := sum(member.file_size for member in archive.infolist())) > MOST_WORKBOOK_BYTES:
        raise ValueError(
            f"{path} unpacks to {size:,} bytes, and the limit for a workbook is "
            f"{MOST_WORKBOOK_BYTES:,}. Save it as CSV."
        )
    return members


def _first_rows(grid: list[list[Any]]) -> list[Row]:
    rows = ((n, [_text(value) for value in row]) for n, row in enumerate(grid, 1))
    return list(islice((row for row in rows if "".join(row[1]).strip()), SAMPLED_ROWS))


def _text(value: Any, mark: str = ".") -> str:
    if isinstance(value, float):
        whole = value.is_integer() and abs(value) < 2**63
        return str(int(value)) if whole else repr(value).replace(".", mark)
    # Calamine drops a time of midnight, which would give one column two spellings.
    return f"{value} 00:00:00" if type(value) is dt.date else str(value)
