"""The rows of a delimited text file or a workbook, as lists of strings."""

import codecs
import csv
import gzip
import io
import warnings
import zipfile
import zlib
from collections.abc import Generator, Iterator, Sequence
from contextlib import closing, contextmanager
from itertools import islice
from pathlib import Path
from typing import Any, TypeAlias

from charset_normalizer import from_bytes

from bayesnb.cli.console import note
from bayesnb.cli.limits import (
    MOST_CELL_CHARACTERS,
    MOST_COLUMNS,
    MOST_LINE_CHARACTERS,
    MOST_WORKBOOK_BYTES,
)
from bayesnb.cli.reading.names import find_header
from bayesnb.support.checks import listed, shown, unknown

# Each row comes with the number that an editor or a spreadsheet shows beside it.
Rows: TypeAlias = Generator[tuple[int, list[str]], None, None]

ENCODINGS = ["utf_8", "utf_16", "utf_16_le", "utf_16_be", "gb18030", "cp1252"]
ENCODING_NAMES = {"gb18030": "GBK", "cp1252": "Windows-1252", "utf_16": "UTF-16", "utf_8": "UTF-8"}
SEPARATORS = "\t;,"
SAMPLED_BYTES = 2**22
SAMPLED_ROWS = 100


def first_rows(rows: Rows) -> list[tuple[int, list[str]]]:
    """Take enough filled rows to find the header by. A later fault waits for the full reading."""
    head: list[tuple[int, list[str]]] = []
    characters = 0
    with closing(rows):
        try:
            for line, cells in islice((r for r in rows if "".join(r[1]).strip()), SAMPLED_ROWS):
                head.append((line, cells))
                characters += len(cells) + sum(map(len, cells))
                if characters > SAMPLED_BYTES:
                    break
        except ValueError:
            if not head:
                raise
    return head


def _likelihood(rows: Rows, expected: Sequence[Any]) -> tuple[Any, ...]:
    return find_header([cells[: MOST_COLUMNS + 1] for _, cells in first_rows(rows)], expected)[:-1]


class TextRows:
    """A CSV or TSV file, gzipped or not."""

    unit = "line"

    def __init__(self, path: Path, zipped: bool, encoding: str | None, expected: Sequence[Any]):
        self.path, self._zipped, self.share_read = path, zipped, 0.0
        self.encoding = _checked_encoding(encoding) if encoding else self._detect_encoding()
        self.separator = self._detect_separator(expected)

    @contextmanager
    def _bytes(self) -> Iterator[tuple[Any, Any]]:
        with self.path.open("rb") as stored:
            try:
                yield stored, gzip.GzipFile(fileobj=stored) if self._zipped else stored
            except (EOFError, zlib.error, gzip.BadGzipFile) as error:
                raise ValueError(f"{self.path} is a damaged gzip file: {error}.") from None

    def _detect_encoding(self) -> str:
        with self._bytes() as (_, file):
            sample = file.read(SAMPLED_BYTES)
            # End on a whole character: at a line's end, and at an even length for UTF-16.
            rest = file.readline(SAMPLED_BYTES)
            sample += rest[: len(rest) // 2 * 2]
        ranked = from_bytes(sample, cp_isolation=ENCODINGS, preemptive_behaviour=False)
        # Bytes are hardly ever valid UTF-8 by chance, so that reading outranks the others.
        best = min(ranked, key=lambda match: match.encoding != "utf_8", default=None)
        if best is None:
            raise ValueError(
                f"{self.path} is not text in UTF-8, UTF-16, GBK or Windows-1252. If it is a table, "
                "name its encoding with --encoding."
            )
        if best.encoding != "utf_8":
            name = ENCODING_NAMES.get(best.encoding, best.encoding)
            note(f"{self.path} is read as {name}. If its text looks wrong, use --encoding.")
        return best.encoding

    def _detect_separator(self, expected: Sequence[Any]) -> str:
        scores, faults = {}, []
        for separator in SEPARATORS:
            try:
                scores[separator] = _likelihood(self.rows(separator), expected)
            except ValueError as fault:
                faults.append(fault)
        if not scores:
            raise faults[-1]
        return max(scores, key=scores.__getitem__)

    def rows(self, separator: str = "") -> Rows:
        csv.field_size_limit(MOST_CELL_CHARACTERS)
        dialect: dict[str, Any] = {"delimiter": separator or self.separator}
        dialect["skipinitialspace"] = True
        reader = csv.reader(self._lines(), strict=True, **dialect)
        while True:
            start = reader.line_num + 1
            try:
                cells = next(reader)
            except StopIteration:
                return
            except csv.Error as error:
                if reader.line_num > start or "expected after" not in str(error):
                    raise self._bad_row(start, error) from None
                # Text after a closing quote, such as a stray space, harms no other line.
                cells = next(csv.reader([self._last_line], **dialect))
            yield start, cells

    def _bad_row(self, line: int, error: csv.Error) -> ValueError:
        if "limit" in str(error):
            return ValueError(
                f"Line {line:,} of {self.path} has a cell of more than {MOST_CELL_CHARACTERS:,} "
                "characters, which is the limit, or a quote that is never closed."
            )
        return ValueError(
            f'Line {line:,} of {self.path} opens a quote (") that is not closed at the end of its '
            "cell. Put that cell in quotes, and double each quote inside it."
        )

    def _lines(self) -> Iterator[str]:
        size, number = self.path.stat().st_size, 0
        with self._bytes() as (stored, file), io.TextIOWrapper(file, self.encoding) as text:
            try:
                while line := text.readline(MOST_LINE_CHARACTERS + 1):
                    if number % 256 == 0:
                        self.share_read = stored.tell() / size
                    number += 1
                    if len(line) > MOST_LINE_CHARACTERS:
                        raise ValueError(
                            f"Line {number:,} of {self.path} has more than "
                            f"{MOST_LINE_CHARACTERS:,} characters, which is the limit."
                        )
                    self._last_line = line.removeprefix("\ufeff")
                    yield self._last_line
            except UnicodeError:
                name = ENCODING_NAMES.get(self.encoding, self.encoding)
                raise ValueError(
                    f"{self.path} is not {name} somewhere after line {number:,}. Name its "
                    "encoding with --encoding, such as gbk or cp1252."
                ) from None


def _checked_encoding(name: str) -> str:
    try:
        io.TextIOWrapper(io.BytesIO(), name)
    except LookupError:
        raise unknown("encoding", name, ["utf-8", "utf-16", "gbk", "cp1252"]) from None
    return codecs.lookup(name).name


class WorkbookRows:
    """One sheet of an xlsx workbook. A formula gives the value that was saved with it."""

    unit = "row"

    def __init__(self, path: Path, sheet: str | None, mark: str, expected: Sequence[Any]) -> None:
        self.path, self._mark, self.share_read = path, mark, 0.0
        with self._reading(), zipfile.ZipFile(path) as archive:
            unzipped = sum(member.file_size for member in archive.infolist())
        if unzipped > MOST_WORKBOOK_BYTES:
            raise ValueError(
                f"{path} unpacks to {unzipped:,} bytes, and the limit for a workbook is "
                f"{MOST_WORKBOOK_BYTES:,}. Save it as CSV."
            )
        with self._reading():
            from openpyxl import load_workbook

            book = load_workbook(io.BytesIO(path.read_bytes()), read_only=True, data_only=True)
        self._sheets = {each.title: each for each in book.worksheets}
        self._heights = {title: each.max_row for title, each in self._sheets.items()}
        self.sheet = sheet or self._detect_sheet(expected)
        if self.sheet not in self._sheets:
            raise unknown("sheet", self.sheet, list(self._sheets))

    @contextmanager
    def _reading(self) -> Iterator[None]:
        # openpyxl warns of styles that it skips, and fails on a damaged file in many ways.
        try:
            with warnings.catch_warnings(action="ignore"):
                yield
        except Exception as error:
            raise ValueError(f"{self.path} is not a readable xlsx workbook: {error}") from None

    def _detect_sheet(self, expected: Sequence[Any]) -> str:
        scores = {title: _likelihood(self.rows(title), expected) for title in self._sheets}
        best = max(scores, key=lambda title: scores[title][:2], default="")
        rivals = [title for title in scores if scores[title][0] == scores[best][0] > 0]
        if len(rivals) > 1:
            raise ValueError(
                f"The sheets {listed(rivals)} of {self.path} all fit. Choose one with --sheet."
            )
        if len(scores) > 1:
            note(f"The sheet {shown(best)} is read. Choose another with --sheet.")
        return best

    def rows(self, title: str = "") -> Rows:
        title = title or self.sheet
        sheet, height = self._sheets[title], self._heights[title]
        # Some programs record a wrong size, which would cut the table short.
        sheet.reset_dimensions()
        numbered = enumerate(sheet.iter_rows(values_only=True), 1)
        while True:
            with self._reading():
                some = list(islice(numbered, SAMPLED_ROWS))
            if not some:
                return
            for number, values in some:
                self.share_read = min(1.0, number / (height or number))
                yield number, [self._text(value) for value in values]

    def _text(self, value: Any) -> str:
        if isinstance(value, float):
            return repr(value).removesuffix(".0").replace(".", self._mark)
        return "" if value is None else str(value)
