"""Formats that declare their columns: Parquet, SPSS, Stata, JSON Lines and ARFF."""

import io
import json
import re
from collections.abc import Iterator
from importlib.util import find_spec
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.parquet as pq

from bayesnb.cli.reading.source import Block, Row, Source, TextFile, in_blocks, readable
from bayesnb.support.checks import shown

_QUOTED = r"""'(?:\\.|[^'\\])*'|"(?:\\.|[^"\\])*\""""
_ATTRIBUTE = re.compile(rf"(?i)@attribute\s+({_QUOTED}|[^\s{{]+)\s*(.+)")
_ARFF_COMMENT = re.compile(rf"({_QUOTED})|%.*")
_ARFF_CELL = re.compile(rf"(?:^|[,\t])\s*((?:\d+ +)?(?:{_QUOTED})|[^,\t]*)")


class Parquet(Source):
    unit = "row"

    def __init__(self, path: Path, stored: Path | io.BytesIO) -> None:
        super().__init__(path)
        with readable(path, "Parquet file"):
            self._stored, schema = stored, pq.read_schema(stored)
        fields = [field for field in schema if not field.name.startswith("__index_level_")]
        self.names, self._periods = [field.name for field in fields], {}
        # Arrow knows no periods, and restores only categories of strings. pandas records both.
        recorded = (schema.pandas_metadata or {}).get("columns", [])
        described = {column.get("field_name"): column for column in recorded}
        for j, field in enumerate(fields):
            kind, self.marks[j], to_pandas = field.type, ".", described.get(field.name, {})
            if pa.types.is_dictionary(kind) or to_pandas.get("pandas_type") == "categorical":
                self.categories.add(j)
                kind = getattr(kind, "value_type", kind)
            if (dtype := str(to_pandas.get("numpy_type"))).startswith("period["):
                self.types[j], self._periods[j] = "date", pd.PeriodDtype(dtype)
            elif pa.types.is_temporal(kind) and not pa.types.is_duration(kind):
                self.types[j] = "date"
            elif kind in (pa.string(), pa.large_string(), pa.string_view()):
                self.types[j] = "string"
            elif kind == pa.float32():
                self.single.add(j)

    def blocks(self, after: int, header: list[str], size: int) -> Iterator[Block]:
        step, done = max(256, min(2**14, size // 16 // len(header))), 0
        with (
            readable(self.path, "Parquet file"),
            pq.ParquetFile(self._stored, buffer_size=2**16, pre_buffer=False) as file,
        ):
            for part in file.iter_batches(step, columns=header):
                done, columns = done + len(part), part.columns
                self._share = done / file.metadata.num_rows
                for j, dtype in self._periods.items():
                    columns[j] = pa.array(dtype.__from_arrow__(columns[j]).to_timestamp())
                yield np.arange(done - len(part), done) + 1, columns


class Statistical(Parquet):
    """An SPSS or Stata file, with its value labels. pandas reads it whole."""

    def __init__(self, path: Path, program: str) -> None:
        if program == "SPSS" and not find_spec("pyreadstat"):
            raise ValueError(f'{path} is an SPSS file. To read it: pip install "bayesnb[spss]"')
        with readable(path, f"{program} file"):
            frame = pd.read_spss(path) if program == "SPSS" else pd.read_stata(path)
            frame.attrs, partly_labelled = {}, []
            for j, (name, cells) in enumerate(frame.items()):
                if cells.dtype == "category" and cells.cat.categories.inferred_type != "string":
                    frame[name] = cells.cat.rename_categories(lambda x: str(x).removesuffix(".0"))
                    partly_labelled.append(j)
            super().__init__(path, io.BytesIO(frame.to_parquet()))
        for j in partly_labelled:  # Such as ages, with 99 labelled "refused". The cells decide.
            self.categories.discard(j)
            self.types.pop(j, None)


class JsonLines(Source):
    """An object on each line. Numbers keep their digits, and a key may be absent or change type."""

    def __init__(self, file: TextFile) -> None:
        super().__init__(file.path, file)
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
        super().__init__(file.path, file)
        self._file, self.names = file, []
        self._omitted: list[str] = []  # What a sparse row means by leaving a column out.
        for number, line in self._lines():
            if line.lower().startswith("@data"):
                self._data_line = number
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

    def _lines(self) -> Iterator[tuple[int, str]]:
        for number, line in self._file.lines():
            if line := _ARFF_COMMENT.sub(r"\1", line).strip() if "%" in line else line:
                yield number, line

    def blocks(self, after: int, header: list[str], size: int) -> Iterator[Block]:
        return in_blocks((self._row(*x) for x in self._lines() if x[0] > self._data_line), size)

    def _row(self, number: int, line: str) -> Row:
        place = f"Line {number:,} of {self.path}"
        if line.endswith("}") and re.search(r".\{[-+.\deE ]+}$", line):
            raise ValueError(f"{place} ends in a weight. Only Python takes them, as sample_weight.")
        if line.startswith("{") and line.endswith("}"):
            cells = self._omitted.copy()
            for pair in filter(None, _ARFF_CELL.findall(line[1:-1].strip())):
                index, _, value = pair.partition(" ")
                if not index.isdecimal() or int(index) >= len(cells):
                    raise ValueError(f"{place} has no column {shown(index)}.")
                cells[int(index)] = _unquoted(value)
        else:
            cells = [_unquoted(cell) for cell in _ARFF_CELL.findall(line.removesuffix(","))]
        if len(cells) != (width := len(self._omitted)):
            raise ValueError(f"{place} has {len(cells):,} values, for {width:,} attributes.")
        return number, cells


def _unquoted(cell: str) -> str:
    if re.fullmatch(_QUOTED, cell := cell.strip()):
        spaces = {"n": "\n", "r": "\r", "t": "\t"}
        return re.sub(r"\\(.)", lambda found: spaces.get(found[1], found[1]), cell[1:-1])
    return "" if cell == "?" else cell
