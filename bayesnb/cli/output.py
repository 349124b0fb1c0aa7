"""Tables for a terminal, a pipe or a CSV file, in which users' text stays text."""

import re
import sys
from collections.abc import Iterable, Sequence
from contextlib import nullcontext
from numbers import Real
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc
from rich.cells import cell_len, set_cell_size

from bayesnb.cli.console import printable, say
from bayesnb.support.atomic import replacing

WIDEST_CELL = 40
# A lone + or -, common as a class, is no formula.
_FORMULA = re.compile(r"\s*([=@＝＠]|[+\-＋－].)|[\t\n]", re.DOTALL)
_PLAIN_NUMBER = re.compile(r"[+-]?(\d+\.?\d*|\.\d+)([eE][+-]?\d+)?", re.ASCII)
_MAY_NEED_CARE = r'^[^\pL\pN]|[",\r\n]'


class Figure(str):
    """A number that is already spelled, and still aligns to the right."""


def readable(number: float) -> str:
    """Give four digits or the whole part, with an exponent only for the extremes."""
    if 999.95 <= abs(number) < 1e15:
        return f"{number:,.0f}"
    return f"{number + 0.0:.4g}"


def as_a_value(number: float) -> str:
    """Spell a number that a cell could hold. It keeps its cents, and a year takes no comma."""
    return f"{round(number, 2):,.15g}" if abs(number) >= 1e4 else f"{number:.6g}"


def percent(share: float) -> Figure:
    """Never round a doubt away to 0% or 100%."""
    if 0 < share < 0.001 or 0.999 < share < 1:
        return Figure("<0.1%" if share < 0.5 else ">99.9%")
    return Figure(f"{share:.1%}")


def clipped(text: str, width: int) -> str:
    return text if cell_len(text) <= width else f"{set_cell_size(text, width - 1)}…"


def _is_number(value: Any) -> bool:
    return isinstance(value, Figure | Real) and not isinstance(value, bool)


def _spelled(value: Any) -> str:
    if value is None or value != value:
        return ""
    return readable(float(value)) if isinstance(value, float | np.floating) else printable(value)


def aligned(rows: Sequence[Sequence[Any]]) -> list[str]:
    """Pad cells into columns, with numbers to the right. A Chinese character counts as two."""
    columns = []
    for j, values in enumerate(zip(*rows, strict=True), 1):
        texts = list(map(_spelled, values))
        if j < len(rows[0]):
            texts = [clipped(text, WIDEST_CELL) for text in texts]
        width = max(map(cell_len, texts))
        filled = [value for value, text in zip(values[1:], texts[1:], strict=True) if text]
        right = bool(filled) and all(map(_is_number, filled))
        gaps = (" " * (width - cell_len(text)) for text in texts)
        columns.append([g + t if right else t + g for t, g in zip(texts, gaps, strict=True)])
    return ["  ".join(cells).rstrip() for cells in zip(*columns, strict=True)]


def print_aligned(frame: pd.DataFrame) -> None:
    print("\n".join(aligned([list(map(str, frame.columns)), *frame.to_numpy(object).tolist()])))


def say_aligned(rows: Sequence[Sequence[Any]]) -> None:
    for line in aligned(rows):
        say(f"  {line}")


def check_output(path: Path | None, *inputs: Path | None) -> None:
    """Refuse, before any long work, a file that cannot be written or must not be."""
    if path is None:
        return
    if not path.resolve().parent.is_dir():
        raise ValueError(f"Cannot write {path}: there is no folder {path.parent}.")
    if path.exists() and any(other and path.samefile(other) for other in inputs):
        raise ValueError(f"Cannot write {path}: it is also an input. Choose another name.")


def _field(text: str) -> str:
    text = text.replace("\r\n", "\n").replace("\r", "\n")
    if _FORMULA.match(text) and not _PLAIN_NUMBER.fullmatch(text):
        text = f"'{text}"
    return '"' + text.replace('"', '""') + '"' if re.search('[",\n]', text) else text


def encodable(value: Any) -> str:
    return str(value).encode("utf-8", "backslashreplace").decode()


def _fields(column: pd.Series) -> Any:
    """Spell a column. Arrow's own CSV writer would quote every text, needed or not."""
    if column.dtype.kind == "f":
        texts = pa.array(column.to_numpy(), from_pandas=True).cast(pa.string())
        if (column == np.floor(column)).any():
            texts = pc.replace_substring_regex(texts, r"^(-?\d+)$", r"\1.0")
        return texts
    values = column.to_numpy(object)
    try:
        texts = pa.array(values, pa.string(), from_pandas=True)
    except (pa.ArrowException, UnicodeError):
        texts = pa.array(list(map(encodable, values)), pa.string(), mask=pd.isna(values))
    marked = pc.match_substring_regex(texts, _MAY_NEED_CARE).fill_null(False)
    mended = [_field(text) for text in texts.filter(marked).to_pylist()]
    return pc.replace_with_mask(texts, marked, pa.array(mended, pa.string()))


def _lines(frame: pd.DataFrame) -> Any:
    fields = (_fields(column) for _, column in frame.items())
    lines = pc.binary_join_element_wise(*fields, ",", null_handling="replace")
    lines = pc.binary_join_element_wise(lines, "", "\n")
    return pc.binary_join(pa.ListArray.from_arrays([0, len(lines)], lines), "")[0].as_buffer()


def write_csv(frames: Iterable[pd.DataFrame], path: Path | None) -> bool:
    """Write one table, and say whether it is all ASCII. A file appears only once it is whole."""
    is_ascii = True
    with replacing(path) if path else nullcontext(sys.stdout.buffer) as file:
        for number, frame in enumerate(frames):
            header = "" if number else ",".join(_field(encodable(name)) for name in frame) + "\n"
            data = header.encode() + _lines(frame).to_pybytes()
            is_ascii &= data.isascii()
            file.write(data)
        file.flush()
    return is_ascii
