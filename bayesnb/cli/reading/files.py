"""A table in any format, as a header and batches of text cells that can be read many times."""

import re
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from itertools import islice
from pathlib import Path
from typing import Any, NamedTuple
from zipfile import ZipFile

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from bayesnb.cli.console import counted, note
from bayesnb.cli.reading import MOST_CELL_CHARACTERS, MOST_COLUMNS, names
from bayesnb.cli.reading.delimited import Delimited
from bayesnb.cli.reading.names import Names, tidy
from bayesnb.cli.reading.records import Arff, JsonLines, Parquet, Statistical
from bayesnb.cli.reading.source import Source, TextFile, readable
from bayesnb.cli.reading.workbook import Workbook
from bayesnb.support.checks import shown
from bayesnb.support.numerics import Array
from bayesnb.support.progress import progress
from bayesnb.tables import is_number
from bayesnb.tables.spelling import in_days

BATCH_CHARACTERS = 2**22
# A batch has a cost for each column, so a wider table gets larger batches and not more of them.
COLUMNS_OF_A_BATCH = 400
REMEMBERED_BYTES = 2**27
# How rarely rows of data may be so unlike the rest, for them to be skipped or else only noted.
SKIPPED_CHANCE, NOTED_CHANCE = 0.005, 0.05
UNREADABLE = {
    rb"%PDF-": "a PDF document",
    rb"\x89PNG|\xff\xd8\xff|GIF8[79]a": "a picture",
    rb"SQLite format 3": "an SQLite database",
    rb"ARROW1\0|FEA1": "an Arrow or Feather file",
    rb"\x89HDF": "an HDF5 file",
    rb"\x93NUMPY": "a NumPy array",
    rb"\x80[\x04\x05]\x95": "a Python pickle",
    rb"\0{12}\xc2\xea\x81\x60": "a SAS file",
    rb"BZh\d1AY|\xfd7zXZ|\x28\xb5\x2f\xfd|7z\xbc\xaf|Rar!\x1a": "packed, but not by gzip or zip",
    rb"{\\rtf": "an RTF document",
    rb"(?i)(\xef\xbb\xbf)?\s*<(!doctype|html|table|\?xml)": "a web page or XML",
    rb'(\xef\xbb\xbf)?\s*\[\s*(\{\s*"|\[)': "a JSON array, not JSON Lines",
}


@dataclass(frozen=True)
class ReadingOptions:
    missing: Sequence[str] = ()
    decimal: str | None = None
    encoding: str | None = None
    sheet: str | None = None
    no_header: bool = False
    usual_encoding: str | None = None

    @property
    def mark(self) -> str | None:
        return {"point": ".", "comma": ","}.get(self.decimal or "")


class Batch(NamedTuple):
    """`cells` holds a column for each position asked for, with null for an empty cell.

    `written` holds the same cells before `--missing` emptied any.
    """

    lines: Array
    cells: dict[int, Any]
    written: dict[int, Any]

    def where(self, kept: Array) -> "Batch":
        if kept.all():
            return self
        mask = pa.array(kept)
        cells = {j: each.filter(mask) for j, each in self.cells.items()}
        if self.written is self.cells:
            return Batch(self.lines[kept], cells, cells)
        return Batch(self.lines[kept], cells, {j: c.filter(mask) for j, c in self.written.items()})


def _parse(path: Path, options: ReadingOptions, expected: Sequence[Any]) -> Source:
    if not path.is_file():
        raise ValueError(f"{path} is read more than once, so it must be a file and not a pipe.")
    with path.open("rb") as file:
        start = file.read(64)
    for signature, kind in UNREADABLE.items():
        if re.match(signature, start):
            raise ValueError(f"{path} is {kind}. Save its table as CSV or xlsx.")
    with readable(path, "xlsx, ods or old xls workbook, or zip archive"):
        member = _zipped_text(path) if start.startswith(b"PK\x03\x04") else ""
        if not member and start.startswith((b"PK\x03\x04", b"\xd0\xcf\x11\xe0")):
            return Workbook(path, options.sheet, options.mark, expected)
    if options.sheet:
        raise ValueError(f"{path} is not a workbook, so it has no sheets. Leave out --sheet.")
    if start.startswith(b"PAR1\x15"):
        return Parquet(path, path)
    if found := re.match(rb"(\$FL[23]@)|<stata_dta>|[f-s][\x01\x02]\x01", start):
        return Statistical(path, "SPSS" if found[1] else "Stata")
    text = TextFile(path, member, options.encoding, options.usual_encoding)
    first = next((line for _, line in islice(text.lines(), 10_000) if line[0] != "%"), "")
    if re.match(r"(?i)@relation\s", first):
        return Arff(text)
    return JsonLines(text) if re.match(r'\{\s*("|$)', first) else Delimited(text, expected)


def _zipped_text(path: Path) -> str:
    """Name the one file in a zip archive, or give "" if the archive is a workbook."""
    with ZipFile(path) as archive:
        # Folders and hidden files, such as macOS adds, do not count.
        files = [name for name in archive.namelist() if not re.search(r"(^|/)(\.[^/]*)?$", name)]
    if any(name == "content.xml" or name.startswith("xl/") for name in files):
        return ""
    if len(files) != 1 or re.search(r"(?i)\.(xls.?|ods|parquet|sav|dta|gz|zip)$", files[0]):
        kind = "a Word document" if "word/document.xml" in files else "a zip archive"
        raise ValueError(f"{path} is {kind}, and not of one text file. Take the table out of it.")
    return files[0]


class DataFile:
    """A file's table, whatever its name says. `expected` names help find a header below a title.

    Attributes
    ----------
    numbered : bool
        Whether the file has no header, so that its columns are known only by their order.
    has_row_names : bool
        Whether the first column only names the rows, and the header has no cell for it.
    """

    def __init__(self, path: Path, options: ReadingOptions, expected: Sequence[Any]) -> None:
        self.source = source = _parse(path, options, () if options.no_header else expected)
        self.path, self.unit, self.options = path, source.unit, options
        self.numbered = options.no_header and source.names is None
        self._remembered: dict[tuple[int, ...], list[tuple[Batch, float]]] = {}
        self._header_line, self._noted, self._hint, self.has_row_names = 0, False, "", False
        self._missing = [text.strip() for text in options.missing]
        if not (source.names or source.head):
            raise ValueError(f"{self.path} is empty.")
        self._header = source.names or self._find_header(expected)
        if len(self._header) > MOST_COLUMNS:
            raise ValueError(
                f"{self.path} has {len(self._header):,} columns, and the limit is {MOST_COLUMNS:,}."
            )
        self.names = Names(self._header, self._hint)

    def _find_header(self, expected: Sequence[Any]) -> list[str]:
        lines, rows = zip(*self.source.head, strict=True)
        if self.numbered:
            width = max(set(widths := [len(row) for row in rows]), key=widths.count)
            return [str(j + 1) for j in range(width)]
        tall = {i for i, line in enumerate(lines) if line in self.source.tall}
        top, bottom, header = names.join_header(rows, names.find_header(rows, expected).row, tall)
        if top:
            title = next(cell for cell in rows[0] if cell.strip())
            note(
                f"The header is in {self.place(lines[top])}. What is above it, starting with "
                f"{shown(tidy(title))}, is skipped."
            )
        if bottom > top:
            note(f"The header takes {self.unit}s {lines[top]:,} and {lines[bottom]:,}.")
        elif names.has_row_names(rows[top:]):
            header, self.has_row_names = ["", *header], True
            note("The header is one cell short, so each row's first cell is taken for its name.")
        elif [*filter(is_number, header)][:3] not in (["0", "1", "2"], ["1", "2", "3"]):
            share = names.share_like_data(header, rows[top:])
            doubt = f"{self.path} seems to have no header. If so, use --no-header."
            self._hint = f" {doubt} Columns then count from 1." if share >= 0.3 else ""
            if share > 0.9:
                note(doubt)
        count, chance = names.describing_rows(rows[bottom + 1 :])
        if chance < NOTED_CHANCE:
            odd = f"{counted(count, self.unit)} below the header, unlike the data"
            odd += f", from {self.place(lines[bottom + 1])}"
            skipped = count * (chance < SKIPPED_CHANCE)
            note(f"Skipped {odd}." if skipped else f"Kept {odd}. Delete any that is no data.")
            bottom += skipped
        breaks = "".join(rows[bottom]).count("\n") if self.unit == "line" else 0
        self._header_line = lines[bottom] + breaks
        return header

    def place(self, line: int) -> str:
        return f"{self.unit} {line:,}"

    def batches(self, positions: Sequence[int], activity: str, bar: bool = True) -> Iterator[Batch]:
        """Read some columns. A small file is parsed once, however often it is asked for."""
        key, kept, size = tuple(positions), [], 0
        with progress(activity, bar) as advance:
            fresh = ((batch, self.source.share_read()) for batch in self._read(positions))
            for batch, share in self._remembered.get(key) or fresh:
                size += sum(cells.get_total_buffer_size() for cells in batch.cells.values())
                kept.append((batch, share))
                if size > REMEMBERED_BYTES:
                    kept.clear()
                yield batch
                advance(share)
        self._remembered[key] = kept

    def _read(self, positions: Sequence[int]) -> Iterator[Batch]:
        header, source = self._header, self.source
        size = BATCH_CHARACTERS * max(1, len(header) // COLUMNS_OF_A_BATCH)
        gaps = headers = 0
        for lines, columns in source.blocks(self._header_line, header, size):
            kept = np.ones(len(lines), bool)
            # In a text file of one column, "" is a row whose cell is empty.
            if source.names is None and (len(header) > 1 or self.unit == "row"):
                empty = _rows_equal_to([""] * len(header), columns)
                again = _rows_equal_to(header, columns) & (len(header) > 1) & (not self.numbered)
                kept, headers = ~(empty | again), headers + again.sum()
                gaps += empty[: np.flatnonzero(kept).max(initial=0)].sum()
            if kept.any():
                cells = written = {j: self._tidied(columns[j], j, lines) for j in positions}
                if self._missing:
                    cells = {j: _emptied(each, self._missing) for j, each in written.items()}
                yield Batch(lines, cells, written).where(kept)
        for count, kind in [(gaps, "empty row"), (headers, "repeated header")]:
            if count and not self._noted:
                note(f"Skipped {counted(count, kind)}.")
        self._noted = True

    def _tidied(self, cells: Any, position: int, lines: Array) -> Any:
        name = self.names.all[position]
        if cells.type != pa.string():
            cells = _as_text(cells, name)
        if cells.get_total_buffer_size() > MOST_CELL_CHARACTERS:
            long = pc.index(pc.greater(pc.utf8_length(cells), MOST_CELL_CHARACTERS), True).as_py()
            if long >= 0:
                raise ValueError(
                    f"Column {shown(name)} has a cell of more than {MOST_CELL_CHARACTERS:,} "
                    f"characters, which is the limit, in {self.place(lines[long])}."
                )
        cells = pc.utf8_trim_whitespace(cells)
        return cells if pc.min(pc.binary_length(cells)).as_py() else _emptied(cells, [""])


def _emptied(cells: Any, texts: list[str]) -> Any:
    return pc.if_else(pc.is_in(cells, pa.array(texts)), None, cells)


def _rows_equal_to(row: Sequence[str], columns: Sequence[Any]) -> Array:
    equal = np.ones(len(columns[0]), bool)
    for text, cells in zip(row, columns, strict=True):
        equal &= np.asarray(pc.equal(pc.utf8_trim_whitespace(cells), text.strip()))
        if not equal.any():
            break
    return equal


def _as_text(values: Any, name: str) -> Any:
    """Write typed values out exactly."""
    try:
        if pa.types.is_duration(values.type):
            values = pa.array(in_days(values.to_pandas()))
        if pa.types.is_floating(values.type):
            values = values.cast(pa.float64())
            values = pc.if_else(pc.is_nan(values), None, values)
        return values.cast(pa.string())
    except pa.ArrowException:
        raise ValueError(
            f"Column {shown(name)} holds {values.type}, not numbers or text. Leave it out with "
            "--drop."
        ) from None
