"""A table in any format, as a header and batches of text cells that can be read many times."""

from abc import ABC, abstractmethod
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.parquet as pq

from bayesnb.cli.console import counted, note, progress
from bayesnb.cli.limits import MOST_CELL_CHARACTERS, MOST_COLUMNS
from bayesnb.cli.reading.names import Names, find_header, tidy
from bayesnb.cli.reading.rows import TextRows, WorkbookRows, first_rows
from bayesnb.support.checks import shown
from bayesnb.support.numerics import Array

BATCH_CHARACTERS = 2**22
REMEMBERED_BYTES = 2**26
MARKS = {"point": ".", "comma": ","}
NO_TEXT = pa.scalar(None, pa.string())


@dataclass(frozen=True)
class ReadingOptions:
    missing: Sequence[str] = ()
    decimal: str | None = None
    encoding: str | None = None
    sheet: str | None = None


class Batch(NamedTuple):
    """`cells` holds a column for each position asked for, with null for an empty cell."""

    lines: Array
    cells: dict[int, Any]

    def where(self, kept: Array) -> "Batch":
        if kept.all():
            return self
        return Batch(self.lines[kept], {j: cells.filter(kept) for j, cells in self.cells.items()})


class DataFile(ABC):
    """What the formats share.

    Attributes
    ----------
    types : dict
        By position: "string", "category" or "date", where the format itself says so.
    usual_mark : str or None
        The decimal mark of a number like 1.234, where the format leaves no real doubt.
    """

    names: Names
    unit = "row"
    usual_mark: str | None = "."

    def __init__(self, path: Path, options: ReadingOptions) -> None:
        self.path, self.options = path, options
        self.mark = MARKS.get(options.decimal or "")
        self.types: dict[int, str] = {}
        self._remembered: dict[tuple[int, ...], list[tuple[Batch, float]]] = {}

    @abstractmethod
    def _read(self, positions: Sequence[int]) -> Iterator[tuple[Batch, float]]:
        """Yield each batch, and the share of the file that is then read."""

    def _name_columns(self, cells: Sequence[str]) -> None:
        if len(cells) > MOST_COLUMNS:
            raise ValueError(
                f"{self.path} has {len(cells):,} columns, and the limit is {MOST_COLUMNS:,}."
            )
        self.names = Names(cells)

    def place(self, line: int) -> str:
        return f"{self.unit} {line:,}"

    def batches(self, positions: Sequence[int], activity: str, bar: bool = True) -> Iterator[Batch]:
        """Read some columns. A small file is parsed once, however often it is asked for."""
        key = tuple(positions)
        with progress(activity, bar) as advance:
            for batch, share in self._remembered.get(key) or self._read_and_remember(key):
                yield batch
                advance(share)

    def _read_and_remember(self, positions: tuple[int, ...]) -> Iterator[tuple[Batch, float]]:
        kept, size = [], 0
        for raw, share in self._read(positions):
            batch = Batch(raw.lines, {j: self._tidied(raw, j) for j in positions})
            size += sum(cells.nbytes for cells in batch.cells.values())
            kept.append((batch, share))
            if size > REMEMBERED_BYTES:
                kept.clear()
            yield batch, share
        self._remembered[positions] = kept

    def _tidied(self, batch: Batch, position: int) -> Any:
        cells = batch.cells[position]
        if cells.nbytes > MOST_CELL_CHARACTERS:
            long = pc.index(pc.greater(pc.utf8_length(cells), MOST_CELL_CHARACTERS), True).as_py()
            if long >= 0:
                raise ValueError(
                    f"Column {shown(self.names.all[position])} has a cell of more than "
                    f"{MOST_CELL_CHARACTERS:,} characters, which is the limit, in "
                    f"{self.place(batch.lines[long])}."
                )
        cells = pc.utf8_trim_whitespace(cells)
        empty = pa.array(["", *(text.strip() for text in self.options.missing)])
        return pc.if_else(pc.is_in(cells, empty), NO_TEXT, cells)


def open_data(path: Path, options: ReadingOptions, expected: Sequence[Any]) -> DataFile:
    """Open a file by what it holds, whatever its name. `expected` names help find the header."""
    if not path.is_file():
        raise ValueError(f"{path} is read more than once, so it must be a file and not a pipe.")
    with path.open("rb") as file:
        start = file.read(8)
    if start.startswith(b"\xd0\xcf\x11\xe0"):
        raise ValueError(
            f"{path} is an old xls workbook, or has a password. Save it as plain xlsx or CSV."
        )
    if start.startswith(b"PK\x03\x04"):
        mark = MARKS[options.decimal or "point"]
        return RowFile(WorkbookRows(path, options.sheet, mark, expected), options, expected)
    if options.sheet:
        raise ValueError(f"{path} is not a workbook, so it has no sheets. Leave out --sheet.")
    if start.startswith(b"PAR1\x15"):
        return ParquetFile(path, options)
    rows = TextRows(path, start.startswith(b"\x1f\x8b"), options.encoding, expected)
    return RowFile(rows, options, expected)


class RowFile(DataFile):
    """Rows that a person may have laid out, with a title above and gaps between."""

    def __init__(
        self, source: TextRows | WorkbookRows, options: ReadingOptions, expected: Sequence[Any]
    ) -> None:
        super().__init__(source.path, options)
        self._source, self.unit, self._noted = source, source.unit, False
        self._is_text = isinstance(source, TextRows)
        if getattr(source, "separator", None) == ";":
            self.usual_mark = None
        head = first_rows(source.rows())
        if not head:
            raise ValueError(f"{self.path} is empty.")
        above = find_header([cells[: MOST_COLUMNS + 1] for _, cells in head], expected).row
        self._header_line, self._header = head[above]
        self._name_columns(self._header)
        self._named_width = 1 + max(j for j, cell in enumerate(self._header) if cell.strip())
        if above:
            title = next(cell for cell in head[0][1] if cell.strip())
            note(
                f"The header is in {self.place(self._header_line)}. What is above it, starting "
                f"with {shown(tidy(title))}, is skipped."
            )

    def _read(self, positions: Sequence[int]) -> Iterator[tuple[Batch, float]]:
        width = len(self._header)
        lines: list[int] = []
        cells: list[str] = []
        size = gaps = inner_gaps = headers = 0
        # A lone "" is how a table of one column writes a row whose cell is empty.
        empty_cell = [""] if width == 1 and self._is_text else None

        def batch() -> tuple[Batch, float]:
            columns = {j: pa.array(cells[j::width], pa.string()) for j in positions}
            return Batch(np.array(lines), columns), self._source.share_read

        for line, row in self._source.rows():
            if line <= self._header_line:
                continue
            text = "".join(row)
            if (not text or text.isspace()) and row != empty_cell:
                gaps += 1
            elif row == self._header and width > 1:
                headers += 1
            else:
                lines.append(line)
                cells += row if len(row) == width else self._fitted(line, row)
                size, inner_gaps = size + len(text) + 4 * width, gaps
                if size > BATCH_CHARACTERS:
                    yield batch()
                    lines, cells, size = [], [], 0
        if lines:
            yield batch()
        for count, kind in [(inner_gaps, "empty row"), (headers, "repeated header")]:
            if count and not self._noted:
                note(f"Skipped {counted(count, kind)}.")
        self._noted = True

    def _fitted(self, line: int, row: list[str]) -> list[str]:
        """Add or remove the empty cells at the end of a row."""
        width = len(self._header)
        short = self._is_text and len(row) < self._named_width
        if short or "".join(row[width:]).strip():
            remedy = "Name every column, or clear the cells beside the table."
            if self._is_text:
                remedy = "Give it a cell for each column, and quote any that holds the separator."
            raise ValueError(
                f"{self.place(line).capitalize()} of {self.path} has {counted(len(row), 'cell')}, "
                f"but the header in {self.place(self._header_line)} has {width:,}. {remedy}"
            )
        return row[:width] + [""] * (width - len(row))


class ParquetFile(DataFile):
    """Values are written out as text, exactly, so that every format is read by the same rules."""

    def __init__(self, path: Path, options: ReadingOptions) -> None:
        super().__init__(path, options)
        self.mark = "."
        try:
            schema = pq.read_schema(path)
        except (pa.ArrowException, OSError) as error:
            raise ValueError(f"{path} is not a readable Parquet file: {error}") from None
        fields = [field for field in schema if not field.name.startswith("__index_level_")]
        self._stored_names = [field.name for field in fields]
        self._name_columns(self._stored_names)
        for j, field in enumerate(fields):
            if pa.types.is_dictionary(field.type):
                self.types[j] = "category"
            elif pa.types.is_temporal(field.type):
                self.types[j] = "date"
            elif field.type in (pa.string(), pa.large_string(), pa.string_view()):
                self.types[j] = "string"

    def _read(self, positions: Sequence[int]) -> Iterator[tuple[Batch, float]]:
        names, done = [self._stored_names[j] for j in positions], 0
        step = max(256, min(2**14, BATCH_CHARACTERS // 16 // max(1, len(names))))
        try:
            with pq.ParquetFile(self.path, buffer_size=2**16, pre_buffer=False) as file:
                for part in file.iter_batches(step, columns=names):
                    lines = np.arange(part.num_rows) + done + 1
                    done += part.num_rows
                    texts = (_as_text(part[name], name) for name in names)
                    cells = dict(zip(positions, texts, strict=True))
                    yield Batch(lines, cells), done / file.metadata.num_rows
        except (pa.ArrowException, OSError) as error:
            raise ValueError(f"{self.path} is not a readable Parquet file: {error}") from None


def _as_text(values: Any, name: str) -> Any:
    try:
        if pa.types.is_floating(values.type):
            values = values.cast(pa.float64())
            values = pc.if_else(pc.is_nan(values), None, values)
        return values.cast(pa.string())
    except pa.ArrowException:
        raise ValueError(
            f"Column {shown(name)} holds {values.type}, not numbers or text. Leave it out with "
            "--drop."
        ) from None
