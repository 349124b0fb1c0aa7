"""CSV for standard output or a file, in which users' text stays text."""

import re
import sys
from collections.abc import Iterable
from contextlib import nullcontext
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc

from bayesnb.support.atomic import replacing

# A lone + or -, common as a class, is no formula.
_FORMULA = re.compile(r"\s*([=@＝＠]|[+\-＋－].)|[\t\n]", re.DOTALL)
_PLAIN_NUMBER = re.compile(r"[+-]?(\d+\.?\d*|\.\d+)([eE][+-]?\d+)?", re.ASCII)
_MAY_NEED_CARE = r'^[^\pL\pN]|[",\r\n]'


def check_output(path: Path | None, *inputs: Path | None) -> None:
    """Refuse, before any long work, a file that cannot be written or must not be."""
    if path is None:
        return
    if not path.resolve().parent.is_dir():
        raise ValueError(f"Cannot write {path}: there is no folder {path.parent}.")
    if path.exists() and any(other and path.samefile(other) for other in inputs):
        raise ValueError(f"Cannot write {path}: it is also an input. Choose another name.")


def _never_a_formula(text: str) -> str:
    return f"'{text}" if _FORMULA.match(text) and not _PLAIN_NUMBER.fullmatch(text) else text


def _field(text: str) -> str:
    text = _never_a_formula(text.replace("\r\n", "\n").replace("\r", "\n"))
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
