"""Text whose cells are parted by a separator, or aligned with spaces.

Arrow parses each block in which every line is one row. It cannot say on which line a row starts,
so the `csv` module takes a block with ragged rows, blank lines or line ends inside cells.
"""

import csv
import io
import re
from collections.abc import Iterator, Sequence
from contextlib import suppress
from itertools import islice
from typing import Any, TextIO

import numpy as np
import pyarrow as pa
import pyarrow.csv

from bayesnb.cli.console import counted, note
from bayesnb.cli.reading import MOST_CELL_CHARACTERS
from bayesnb.cli.reading.names import find_header
from bayesnb.cli.reading.source import SAMPLED_ROWS, Block, Row, Source, TextFile, in_blocks
from bayesnb.tables import is_number

SAMPLED_CHARACTERS = 2**18
SEPARATORS = "\t;,"
# A cell of aligned text ends at any space, or else only at two.
ALIGNED = {" ": re.compile(r'"([^"]*)"|(\S+)'), "  ": re.compile(r'"([^"]*)"|(\S+(?: \S+)*)')}
# In cells joined by NUL: a quotation that opens after another separator, and ends in a later cell.
_CUT_QUOTATION = re.compile(r'[\s;,|]"(?:[^"\0]|"")*+\0[^"]*"')
# Neither a decimal mark nor punctuation.
_PARTING_COMMA = re.compile(r"(?<!\d),(?!\s)|,(?![\d\s])")


class Delimited(Source):
    def __init__(self, file: TextFile, expected: Sequence[Any]) -> None:
        super().__init__(file.path, file)
        self._file, self._noted = file, False
        csv.field_size_limit(MOST_CELL_CHARACTERS)
        scores: dict[str, tuple[Any, ...]] = {}
        heads, faults = {}, []
        for self.separator in [*SEPARATORS, "|", *ALIGNED]:
            usual = self.separator in SEPARATORS
            if self.separator == "|" and any(table_like for _, table_like, _ in scores.values()):
                break
            try:
                heads[self.separator] = head = self._first_rows()
            except ValueError as fault:
                faults.append(fault)
                continue
            header = find_header([cells for _, cells in head], expected)
            cut = sum(bool(_CUT_QUOTATION.search("\0".join(cells))) for _, cells in head)
            table_like = header.table_like and 2 * cut < len(head)
            if usual or table_like:
                scores[self.separator] = header.matches, table_like, header.fit
        if not scores:
            raise faults[0]
        if ";" in scores and scores[";"] == scores.get(",") and _has_more_commas(heads[";"]):
            del scores[";"]
        self.separator = max(scores, key=scores.__getitem__)
        self.head = heads[self.separator]
        self._seen = {each for _, cells in self.head for each in enumerate(cells) if each[1]}
        self.usual_mark = None if self.separator == ";" else "."

    def _first_rows(self) -> list[Row]:
        """Take enough rows to find the header by. A later fault waits for the full reading."""
        head: list[Row] = []
        with self._file.open() as text:
            lines = list(io.StringIO(self._file.finish_line(text, text.read(SAMPLED_CHARACTERS))))
            lines += filter(None, (self._file.finish_line(text, "", len(lines) + 1),))
            rows = (row for row in self._rows(lines, 1, text) if "".join(row[1]).strip())
            try:
                head.extend(islice(rows, SAMPLED_ROWS))
            except ValueError:
                if not head:
                    raise
        return head

    def blocks(self, after: int, header: list[str], size: int) -> Iterator[Block]:
        with self._file.open() as text:
            for _ in range(after):
                text.readline()
            first = after + 1
            while block := self._file.finish_line(text, text.read(size), first):
                if table := self._parse_regular(block, len(header)):
                    columns = [column.combine_chunks() for column in table.columns]
                    yield np.arange(len(table)) + first, columns
                    first += len(table)
                else:
                    lines = list(io.StringIO(block))
                    rows = self._rows(lines, first, text, len(header))
                    yield from in_blocks(self._fitted(rows, header), np.inf)
                    first += len(lines)

    def _parse_regular(self, block: str, width: int) -> Any:
        """Return an Arrow table with a row for each line, or else None."""
        if self.separator in ALIGNED:
            return None
        # A quote that is still open swallows this last row, and so spoils the count.
        last = "\n" * (block[-1] != "\n") + self.separator * (width - 1) + "end\n"
        data, names = (block + last).encode(), list(map(str, range(width)))
        codes = np.frombuffer(data, np.uint8)
        quotes = np.flatnonzero(codes == ord('"'))
        # Arrow takes a quote for text if spaces come before it, and drops a pair that text follows.
        if (codes[quotes - 1] == ord(" ")).any() and re.search(
            f'(?m)(^|[{self.separator}]) +"', block
        ):
            return None
        ends = np.isin(codes[quotes[1::2] + 1], list(f'"\n{self.separator}'.encode()))
        if not ends.all() and re.search(self._opens_with_a_quotation(), block):
            return None
        with suppress(pa.ArrowInvalid):
            table = pyarrow.csv.read_csv(
                pa.BufferReader(data),
                pyarrow.csv.ReadOptions(
                    use_threads=False, block_size=len(data) + 1, column_names=names
                ),
                pyarrow.csv.ParseOptions(delimiter=self.separator, newlines_in_values=True),
                pyarrow.csv.ConvertOptions(
                    check_utf8=False, column_types=dict.fromkeys(names, pa.string())
                ),
            )
            if len(table) == np.count_nonzero(codes == ord("\n")):
                return table[:-1]
        return None

    def _opens_with_a_quotation(self) -> str:
        """Give the pattern of a cell such as: "Fine" she said"""
        each = self.separator
        return f'(?m)(?:^|(?<=[{each}]))"[^"\n{each}]*" *[^ "\n{each}][^\n{each}]*'

    def _rows(self, lines: list[str], first: int, text: TextIO, width: int = 0) -> Iterator[Row]:
        """Parse `lines`, and add to them from `text` if they end inside a cell."""

        def from_line(i: int) -> Iterator[str]:
            while True:
                if i == len(lines):
                    if not (more := self._file.finish_line(text, "", first + i)):
                        return
                    lines.append(more)
                yield lines[i]
                i += 1

        dialect: dict[str, Any] = {"delimiter": self.separator, "skipinitialspace": True}
        i = 0
        while i < len(lines):
            taken, line = 1, lines[i]
            if line.isspace():
                cells = []
            elif self.separator in ALIGNED:
                cells = [a or b for a, b in ALIGNED[self.separator].findall(line)]
            else:
                reader = csv.reader(from_line(i), strict=True, **dialect)
                try:
                    cells, taken = next(reader), reader.line_num
                    if taken > 1 and self._are_rows(lines[i : i + taken], width):
                        cells, taken = self._with_stray_quote(line, first + i, width), 1
                except csv.Error as error:
                    if "limit" in str(error) and reader.line_num == 1:
                        raise ValueError(
                            f"Line {first + i:,} of {self.path} has a cell of more than "
                            f"{MOST_CELL_CHARACTERS:,} characters, which is the limit."
                        ) from None
                    if reader.line_num == 1 and "expected after" in str(error):
                        # Text after a closing quote, such as a stray space, harms no other line.
                        line = re.sub(self._opens_with_a_quotation(), _quoted, line)
                        cells = next(csv.reader([line], **dialect))
                    else:
                        cells = self._with_stray_quote(line, first + i, width)
            if cells:
                yield first + i, cells
            i += taken

    def _are_rows(self, lines: list[str], width: int) -> bool:
        """Whether lines that two quotes join into one row are each a row like the others."""
        top, *rest = rows = [line.rstrip("\n").split(self.separator) for line in lines]
        if width < 2 or any(len(row) != width for row in rows):
            return False
        # Prose holds commas, so the count alone is not enough.
        return self.separator == "\t" or all(
            any(
                (j, cell) in self._seen or (is_number(cell) and is_number(top[j]))
                for j, cell in enumerate(row)
            )
            for row in rest
        )

    def _with_stray_quote(self, line: str, number: int, width: int) -> list[str]:
        """Between tabs, many programs write a quote as it is. Elsewhere it is a fault."""
        cells = line.rstrip("\n").split(self.separator)
        fault = f'Line {number:,} of {self.path} opens a quote (") that it does not close'
        if self.separator != "\t" or len(cells) < max(2, width):
            raise ValueError(f"{fault}. Put that cell in quotes, and double each quote inside it.")
        if width and not self._noted:
            self._noted = True
            note(f"{fault}. Such quotes are read as part of the text.")
        return cells

    def _fitted(self, rows: Iterator[Row], header: list[str]) -> Iterator[Row]:
        """Add or remove the empty cells at the end of each row."""
        width = len(header)
        named = 1 + max(j for j, name in enumerate(header) if name.strip())
        for line, row in rows:
            if (len(row) < named and "".join(row).strip()) or "".join(row[width:]).strip():
                raise ValueError(
                    f"Line {line:,} of {self.path} has {counted(len(row), 'cell')}, but the table "
                    f"has {counted(width, 'column')}. Give it a cell for each column, and quote "
                    "any that holds the separator."
                )
            yield line, row[:width] + [""] * (width - len(row))


def _has_more_commas(rows: list[Row]) -> bool:
    """Whether rows parted at semicolons, such as 1,a;b,no, have more commas to part at."""
    commas = sum(len(_PARTING_COMMA.findall(";".join(cells))) for _, cells in rows)
    return commas > sum(len(cells) - 1 for _, cells in rows)


def _quoted(cell: re.Match[str]) -> str:
    return '"{}"'.format(cell[0].replace('"', '""'))
