"""Tables for standard output or a file, in which users' text stays text."""

import re
import sys
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any, BinaryIO

import pandas as pd
from rich.cells import cell_len

from bayesnb.cli.console import printable
from bayesnb.support.atomic import replacing

# A lone + or -, common as a class, is no formula.
_FORMULA = re.compile(r"\s*([=@＝＠]|[+\-＋－].)|[\t\n]", re.DOTALL)
_PLAIN_NUMBER = re.compile(r"[+-]?(\d+\.?\d*|\.\d+)([eE][+-]?\d+)?", re.ASCII)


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


def _write_rows(frame: pd.DataFrame, file: BinaryIO, header: bool) -> None:
    def safe(value: Any) -> str:
        text = _never_a_formula(str(value).replace("\r\n", "\n").replace("\r", "\n"))
        return printable(text) if on_terminal else text

    on_terminal, frame = file.isatty(), frame.copy()
    for j, dtype in enumerate(frame.dtypes):
        if dtype.kind not in "biuf":
            frame.isetitem(j, frame.iloc[:, j].map(safe, na_action="ignore"))
    names = [safe(name) for name in frame.columns] if header else False
    text = frame.to_csv(index=False, header=names, lineterminator="\n")
    file.write(text.encode("utf-8", "backslashreplace"))


@contextmanager
def csv_writer(path: Path | None) -> Iterator[Callable[[pd.DataFrame], None]]:
    """Yield a function that appends rows. A file appears only once it is whole."""
    header = True

    def write(frame: pd.DataFrame) -> None:
        nonlocal header
        _write_rows(frame, file, header)
        header = False

    if path is None:
        file = sys.stdout.buffer
        yield write
        file.flush()
    else:
        with replacing(path) as file:
            yield write


def aligned(rows: list[list[str]]) -> list[str]:
    """Pad cells into columns, counting a Chinese character as two."""
    rows = [[printable(cell) for cell in row] for row in rows]
    widths = [min(40, max(map(cell_len, column))) for column in zip(*rows, strict=True)]
    return [
        "  ".join(
            cell + " " * (width - cell_len(cell)) for cell, width in zip(row, widths, strict=True)
        ).rstrip()
        for row in rows
    ]


def print_table(frame: pd.DataFrame) -> None:
    """Print columns for a person at a terminal, and CSV for anything else."""
    if not sys.stdout.isatty():
        with csv_writer(None) as write:
            write(frame)
        return
    rows = [[_brief(value) for value in row] for row in frame.itertuples(index=False)]
    print("\n".join(aligned([list(map(str, frame.columns)), *rows])))


def _brief(value: Any) -> str:
    if isinstance(value, float):
        return "" if pd.isna(value) else f"{value:.4g}"
    return "" if value is None else str(value)
