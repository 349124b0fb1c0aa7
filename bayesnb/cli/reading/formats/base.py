"""What every format provides."""

from abc import ABC, abstractmethod
from collections.abc import Iterable, Iterator, Sequence
from pathlib import Path
from typing import Any, TypeAlias

import numpy as np
import pyarrow as pa

from bayesnb.support.numerics import Array

# A row comes with the number that an editor or a spreadsheet shows beside it.
Row: TypeAlias = tuple[int, list[str]]
# The rows' numbers, and an Arrow array for each column.
Block: TypeAlias = tuple[Array, Sequence[Any]]

SAMPLED_ROWS = 100


class Source(ABC):
    """A parsed file.

    Attributes
    ----------
    names : list of str or None
        The columns, where the format declares them. Otherwise they are sought in `head`.
    head : list of Row
        The first rows that hold anything.
    tall : set of int
        The rows in which a cell is merged with the one below.
    types : dict
        By position, "string" or "date", where the format says so.
    categories : set of int
        The positions that the format declares to be categorical.
    marks : dict
        By position, the decimal mark with which typed numbers were written out.
    number_formats : dict
        By position, the format with which a workbook shows the column's numbers or dates.
    usual_mark : str or None
        The decimal mark of a number like 1.234, where the format leaves no real doubt.
    """

    unit = "line"
    usual_mark: str | None = "."

    def __init__(self, path: Path) -> None:
        self.path, self.share_read = path, 0.0
        self.names: list[str] | None = None
        self.head: list[Row] = []
        self.tall: set[int] = set()
        self.types: dict[int, str] = {}
        self.categories: set[int] = set()
        self.marks: dict[int, str] = {}
        self.number_formats: dict[int, str] = {}

    @abstractmethod
    def blocks(self, after: int, header: list[str], size: int) -> Iterator[Block]:
        """Yield the rows below row `after`, about `size` characters at a time."""


def in_blocks(rows: Iterable[Row], size: float) -> Iterator[Block]:
    """Turn rows of equal length into columns."""
    rows = iter(rows)
    while True:
        lines, cells, characters = [], [], 0
        for line, row in rows:
            lines.append(line)
            cells.append(row)
            if (characters := characters + sum(map(len, row)) + 4 * len(row)) > size:
                break
        if not lines:
            return
        yield np.array(lines), [pa.array(each, pa.string()) for each in zip(*cells, strict=True)]
