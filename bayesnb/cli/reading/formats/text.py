"""A file's bytes as text, gzipped or not."""

import gzip
import io
import zlib
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any, TextIO

import chardet

from bayesnb.cli.console import note
from bayesnb.cli.limits import MOST_LINE_CHARACTERS
from bayesnb.support.checks import unknown

SAMPLED_BYTES = 2**22
ENCODINGS = {
    "utf-8": "UTF-8",
    "utf-8-sig": "UTF-8",
    "utf-16": "UTF-16",
    "utf-16-le": "UTF-16",
    "utf-16-be": "UTF-16",
    "utf-32": "UTF-32",
    "gb18030": "GBK",
    "cp1252": "Windows-1252",
}


class TextFile:
    def __init__(self, path: Path, zipped: bool, encoding: str | None) -> None:
        self.path, self._zipped = path, zipped
        self.encoding = encoding or self._guess_encoding()
        try:
            io.TextIOWrapper(io.BytesIO(), self.encoding)
        except LookupError:
            raise unknown("encoding", encoding, ["utf-8", "utf-16", "gbk", "cp1252"]) from None

    @contextmanager
    def _bytes(self) -> Iterator[Any]:
        with self.path.open("rb") as self._stored:
            try:
                yield gzip.GzipFile(fileobj=self._stored) if self._zipped else self._stored
            except (EOFError, zlib.error, gzip.BadGzipFile) as error:
                raise ValueError(f"{self.path} is a damaged gzip file: {error}.") from None

    def _guess_encoding(self) -> str:
        with self._bytes() as file:
            sample = file.read(SAMPLED_BYTES)
        encoding = chardet.detect(
            sample,
            max_bytes=SAMPLED_BYTES,
            include_encodings=["ascii", *ENCODINGS],
            compat_names=False,
            no_match_encoding=None,
        )["encoding"]
        if encoding in ("ascii", None):  # Nothing speaks against the default.
            return "utf-8"
        if (name := ENCODINGS.get(encoding, encoding)) != "UTF-8":
            note(f"{self.path} is read as {name}. If its text looks wrong, use --encoding.")
        return encoding

    @contextmanager
    def open(self) -> Iterator[TextIO]:
        with self._bytes() as file, io.TextIOWrapper(file, self.encoding) as text:
            try:
                yield text
            except UnicodeError:
                raise ValueError(
                    f"{self.path} is not text in {ENCODINGS.get(self.encoding, self.encoding)}. If "
                    "it is a table, name its encoding with --encoding, such as gbk or cp1252."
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
