"""Formats that declare their columns: Parquet, JSON Lines and ARFF."""

import json
import re
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq

from bayesnb.cli.reading.formats.base import Block, Row, Source, in_blocks
from bayesnb.cli.reading.formats.text import TextFile
from bayesnb.support.checks import shown

_QUOTED = r"""'(?:\\.|[^'\\])*'|"(?:\\.|[^"\\])*\""""
_ATTRIBUTE = re.compile(rf"(?i)@attribute\s+({_QUOTED}|[^\s{{]+)\s*(.+)")
_ARFF_CELL = re.compile(rf"(?:^|[,\t])\s*((?:\d+ +)?(?:{_QUOTED})|[^,\t]*)")


class Parquet(Source):
    unit = "row"

    def __init__(self, path: Path) -> None:
        super().__init__(path)
        with self._reading():
            schema = pq.read_schema(path)
        fields = [field for field in schema if not field.name.startswith("__index_level_")]
        self.names = [field.name for field in fields]
        # Arrow restores only categories of strings. pandas records the others.
        described = (schema.pandas_metadata or {}).get("columns", [])
        declared = {c.get("field_name") for c in described if c["pandas_type"] == "categorical"}
        for j, field in enumerate(fields):
            kind, self.marks[j] = field.type, "."
            if pa.types.is_dictionary(kind) or field.name in declared:
                self.categories.add(j)
                kind = getattr(kind, "value_type", kind)
            if pa.types.is_temporal(kind):
                self.types[j] = "date"
            elif kind in (pa.string(), pa.large_string(), pa.string_view()):
                self.types[j] = "string"

    @contextmanager
    def _reading(self) -> Iterator[None]:
        try:
            yield
        except (pa.ArrowException, OSError) as error:
            raise ValueError(f"{self.path} is not a readable Parquet file: {error}") from None

    def blocks(self, after: int, header: list[str], size: int) -> Iterator[Block]:
        step, done = max(256, min(2**14, size // 16 // len(header))), 0
        with (
            self._reading(),
            pq.ParquetFile(self.path, buffer_size=2**16, pre_buffer=False) as file,
        ):
            for part in file.iter_batches(step, columns=header):
                done += len(part)
                self.share_read = done / file.metadata.num_rows
                yield np.arange(done - len(part), done) + 1, part.columns


class JsonLines(Source):
    """An object on each line. Numbers keep their digits, and a key may be absent or change type."""

    def __init__(self, file: TextFile) -> None:
        super().__init__(file.path)
        self._file = file
        self.names = list({key: None for _, record in self._records() for key in record})
        self.marks = dict.fromkeys(range(len(self.names)), ".")

    def _records(self) -> Iterator[tuple[int, dict[str, Any]]]:
        decode = json.JSONDecoder(parse_float=str, parse_int=str, parse_constant=str).decode
        for number, line in self._file.lines():
            try:
                record = decode(line)
            except (ValueError, RecursionError):
                record = None
            if not isinstance(record, dict):
                raise ValueError(
                    f"{self.path} looks like JSON, but line {number:,} is not one whole object. "
                    "Save it as JSON Lines, with an object on each line."
                )
            self.share_read = self._file.share_read() if number % 999 == 0 else self.share_read
            yield number, record

    def blocks(self, after: int, header: list[str], size: int) -> Iterator[Block]:
        def text(value: Any) -> str:
            if value is None or isinstance(value, str):
                return value or ""
            return json.dumps(value, ensure_ascii=False)

        rows = ((n, [text(record.get(key)) for key in header]) for n, record in self._records())
        return in_blocks(rows, size)


class Arff(Source):
    """Weka's format, dense or sparse."""

    def __init__(self, file: TextFile) -> None:
        super().__init__(file.path)
        self._file, self.names = file, []
        self._omitted: list[str] = []  # What a sparse row means by leaving a column out.
        for self._data_line, line in file.lines():
            if line.lower().startswith("@data"):
                return
            if found := _ATTRIBUTE.match(line):
                j, kind = len(self.names), found[2].lower()
                self.names.append(_unquoted(found[1]))
                self._omitted.append("0")
                self.marks[j] = "."
                if kind.startswith("{"):
                    self.categories.add(j)
                    self._omitted[j] = _unquoted(_ARFF_CELL.findall(found[2].strip("{}"))[0])
                elif kind.startswith(("string", "date")):
                    self.types[j] = "date" if kind.startswith("date") else "string"
        raise ValueError(f"{self.path} is an ARFF file with no @data line.")

    def blocks(self, after: int, header: list[str], size: int) -> Iterator[Block]:
        lines = (x for x in self._file.lines() if x[0] > self._data_line and x[1][0] != "%")
        for block in in_blocks((self._row(*line) for line in lines), size):
            self.share_read = self._file.share_read()
            yield block

    def _row(self, number: int, line: str) -> Row:
        if line.startswith("{") and line.endswith("}"):
            cells = self._omitted.copy()
            for pair in filter(None, _ARFF_CELL.findall(line[1:-1].strip())):
                index, _, value = pair.partition(" ")
                if not index.isdecimal() or int(index) >= len(cells):
                    raise ValueError(
                        f"Line {number:,} of {self.path} has no column {shown(index)}."
                    )
                cells[int(index)] = _unquoted(value)
        else:
            cells = [_unquoted(cell) for cell in _ARFF_CELL.findall(line.removesuffix(","))]
        if len(cells) != len(self._omitted):
            raise ValueError(
                f"Line {number:,} of {self.path} does not have a value for each of its "
                f"{len(self._omitted):,} attributes: it has {len(cells):,}."
            )
        return number, cells


def _unquoted(cell: str) -> str:
    if re.fullmatch(_QUOTED, cell := cell.strip()):
        spaces = {"n": "\n", "r": "\r", "t": "\t"}
        return re.sub(r"\\(.)", lambda found: spaces.get(found[1], found[1]), cell[1:-1])
    return "" if cell == "?" else cell
