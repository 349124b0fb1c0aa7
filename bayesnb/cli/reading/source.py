"""What every format provides, and a file's bytes as text, compressed or not."""

import gzip
import io
from abc import ABC, abstractmethod
from collections.abc import Iterable, Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path
from typing import Any, TextIO, TypeAlias
from zipfile import ZipFile

import chardet
import numpy as np
import pyarrow as pa

from bayesnb.cli.console import note
from bayesnb.cli.reading import MOST_LINE_CHARACTERS
from bayesnb.support.checks import unknown
from bayesnb.support.numerics import Array

# A row comes with the number that an editor or a spreadsheet shows beside it.
Row: TypeAlias = tuple[int, list[str]]
# The rows' numbers, and an Arrow array for each column.
Block: TypeAlias = tuple[Array, Sequence[Any]]

SAMPLED_ROWS = 100
SAMPLED_BYTES = 2**22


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
        By position, "string", "date" or "code" (a label in digits), where the format says so.
    categories, single : set of int
        The positions that the format declares to be categorical, and to be of single precision.
    marks : dict
        By position, the decimal mark with which typed numbers were written out.
    number_formats : dict
        By position, the format with which a workbook shows the column's numbers or dates.
    usual_mark : str or None
        The decimal mark of a number like 1.234, where the format leaves no real doubt.
    """

    unit = "line"
    usual_mark: str | None = "."

    def __init__(self, path: Path, text: "TextFile | None" = None) -> None:
        self.path, self.encoding, self._share = path, text and text.encoding, 0.0
        self.share_read = text.share_read if text else lambda: self._share
        self.names: list[str] | None = None
        self.head: list[Row] = []
        self.tall: set[int] = set()
        self.types: dict[int, str] = {}
        self.single: set[int] = set()
        self.categories: set[int] = set()
        self.marks: dict[int, str] = {}
        self.number_formats: dict[int, str] = {}

    @abstractmethod
    def blocks(self, after: int, header: list[str], size: int) -> Iterator[Block]:
        """Yield the rows below row `after`, about `size` characters at a time."""


@contextmanager
def readable(path: Path, kind: str) -> Iterator[None]:
    """Blame the file for a library's own errors, since a damaged one fails in many ways."""
    try:
        yield
    except Exception as error:
        if type(error) in (ValueError, MemoryError):
            raise
        raise ValueError(f"{path} is not a readable {kind}: {error}") from None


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


class TextFile:
    """`member` is the file in a zip archive. `usual` is the encoding of a model's earlier files."""

    def __init__(self, path: Path, member: str, stated: str | None, usual: str | None) -> None:
        self.path, self._member = path, member
        self.encoding = stated or self._guess_encoding(usual)
        try:
            io.TextIOWrapper(io.BytesIO(), self.encoding)
        except LookupError:
            raise unknown("encoding", stated, ["utf-8", "utf-16", "gbk", "cp1252"]) from None

    @contextmanager
    def _bytes(self) -> Iterator[Any]:
        with self.path.open("rb") as self._stored:
            if self._member:
                with readable(self.path, "zip archive"), ZipFile(self._stored) as archive:
                    yield archive.open(self._member)
            elif self._stored.peek(2).startswith(b"\x1f\x8b"):
                with readable(self.path, "table, but a damaged gzip file"):
                    yield gzip.GzipFile(fileobj=self._stored)
            else:
                yield self._stored

    def _guess_encoding(self, usual: str | None) -> str:
        with self._bytes() as file:
            sample = file.read(SAMPLED_BYTES)
        era = chardet.EncodingEra.MODERN_WEB
        name = chardet.detect(sample, encoding_era=era, max_bytes=SAMPLED_BYTES)["encoding"]
        if name is None or name.lower() in ("ascii", "utf-8", "utf-8-sig"):
            return "utf-8"
        if usual and "utf" not in (name + usual).lower():  # Only Unicode is sure to show itself.
            name = usual
        known_as = name.replace("GB18030", "GBK").replace("utf", "UTF")
        note(f"{self.path} is read as {known_as}. If its text looks wrong, use --encoding.")
        return name

    @contextmanager
    def open(self) -> Iterator[TextIO]:
        with self._bytes() as file, io.TextIOWrapper(file, self.encoding) as text:
            try:
                yield text
            except UnicodeError:
                raise ValueError(
                    f"{self.path} is not text in {self.encoding}. If it is a table, name its "
                    "encoding with --encoding, such as gbk or cp1252."
                ) from None

    def share_read(self) -> float:
        return 1.0 if self._stored.closed else self._stored.tell() / self.path.stat().st_size

    def finish_line(self, text: TextIO, start: str = "", number: int = 1) -> str:
        """Read on from `start`, which begins in line `number`, to the end of a line."""
        rest = text.readline(MOST_LINE_CHARACTERS + 1)
        if len(start) - start.rfind("\n") - 1 + len(rest) > MOST_LINE_CHARACTERS:
            number += start.count("\n")
            raise ValueError(
                f"Line {number:,} of {self.path} has more than {MOST_LINE_CHARACTERS:,} "
                "characters, which is the limit."
            )
        # Files that were joined end to end have a byte-order mark at each join.
        return (start + rest).removeprefix("\ufeff").replace("\n\ufeff", "\n")

    def lines(self) -> Iterator[tuple[int, str]]:
        """Yield the lines that hold anything, each with its number."""
        with self.open() as text:
            number = 1
            while line := self.finish_line(text, "", number):
                if line := line.strip():
                    yield number, line
                number += 1
