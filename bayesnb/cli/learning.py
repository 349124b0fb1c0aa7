"""Hand a file's rows to a model, keeping a sample of them and a checksum."""

from collections.abc import Iterator
from typing import Any

import numpy as np
import pandas as pd

from bayesnb.cli.console import note
from bayesnb.cli.reading.files import Batch
from bayesnb.cli.reading.frames import GroupReader
from bayesnb.diagnose import FEWEST_ROWS, MOST_ROWS
from bayesnb.support.checks import shown
from bayesnb.support.numerics import Array

SAMPLED_BYTES = 2**23


def gathered(
    batches: Iterator[Any], groups: GroupReader | None, cells: float = np.inf
) -> Iterator[tuple[pd.DataFrame, Array, dict[str, Array]]]:
    """Join batches until they hold so many cells; yield X, y and any further arguments of `fit`.

    A text counts as a cell for every 8 bytes.
    """
    parts, size = [], 0
    for X, y, batch in batches:
        parts.append((X, y, groups(batch) if groups else None))
        size += max(X.size, sum(column.nbytes for column in batch.cells.values()) // 8)
        if size >= cells:
            yield _joined(parts)
            parts, size = [], 0
    if parts:
        yield _joined(parts)


def _joined(parts: list[Any]) -> tuple[pd.DataFrame, Array, dict[str, Array]]:
    frames, labels, groups = zip(*parts, strict=True)
    arguments = {} if groups[0] is None else {"groups": np.concatenate(groups)}
    return pd.concat(frames, ignore_index=True), np.concatenate(labels), arguments


def note_unused_groups(column: str) -> None:
    note(
        f"Column {shown(column)} is only left out: this model counts every row as independent, so "
        "its intervals may be too narrow. --model calibrated, auto and scorecard use the groups."
    )


class Sample:
    """A random few of the rows that pass, in bounded memory."""

    def __init__(self, n_rows: int) -> None:
        self._n_rows, self._rng = n_rows, np.random.default_rng(0)
        self._parts: list[tuple[pd.DataFrame, Array, Array]] = []

    def add(self, X: pd.DataFrame, batch: Batch, y: Array | None = None) -> None:
        y = np.full(len(X), None) if y is None else y
        row_bytes = sum(cells.nbytes for cells in batch.cells.values()) / len(y)
        wanted = np.clip(SAMPLED_BYTES / max(row_bytes, 1), FEWEST_ROWS, MOST_ROWS)
        kept = self._rng.random(len(y)) < wanted / self._n_rows
        self._parts.append((X if kept.all() else X[kept], y[kept], batch.lines[kept]))

    def reading(self, batches: Iterator[Any]) -> Iterator[Any]:
        for X, y, batch in batches:
            self.add(X, batch, y)
            yield X, y, batch

    def rows(self) -> tuple[pd.DataFrame, Array, Array]:
        """Return X, y, and each row's line in the file."""
        frames, labels, lines = zip(*self._parts, strict=True)
        return pd.concat(frames, ignore_index=True), np.concatenate(labels), np.concatenate(lines)


class Checksum:
    """A sum over the rows as read, so neither their order nor the file's format changes it."""

    def __init__(self) -> None:
        self._sum = 0

    def reading(self, batches: Iterator[Any]) -> Iterator[Any]:
        for X, y, batch in batches:
            rows = pd.util.hash_pandas_object(X, index=False).to_numpy()
            self._sum += int(pd.util.hash_array(rows ^ pd.util.hash_array(y)).sum())
            yield X, y, batch

    @property
    def text(self) -> str:
        return f"{self._sum % 2**64:016x}"
