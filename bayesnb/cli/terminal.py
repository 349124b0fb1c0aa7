"""Numbers and tables as a person reads them."""

from collections.abc import Sequence
from numbers import Real
from typing import Any

import numpy as np
import pandas as pd
from rich.cells import cell_len, set_cell_size

from bayesnb.cli.console import printable, say

WIDEST_CELL = 40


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
