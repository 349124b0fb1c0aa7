"""A few rows of a file that is learned in batches, for what needs rows side by side."""

from collections.abc import Iterator
from typing import Any

import numpy as np
import pandas as pd

from bayesnb.results.diagnosis import FEWEST_ROWS, MOST_ROWS
from bayesnb.support.numerics import Array

SAMPLED_BYTES = 2**23


class Sample:
    """A random few of the rows that pass, in bounded memory."""

    def __init__(self, n_rows: int) -> None:
        self._n_rows, self._rng = n_rows, np.random.default_rng(0)
        self._parts: list[tuple[pd.DataFrame, Array, Array]] = []

    def reading(self, batches: Iterator[Any]) -> Iterator[Any]:
        for X, y, batch in batches:
            row_bytes = sum(cells.nbytes for cells in batch.cells.values()) / len(y)
            wanted = np.clip(SAMPLED_BYTES / row_bytes, FEWEST_ROWS, MOST_ROWS)
            kept = self._rng.random(len(y)) < wanted / self._n_rows
            self._parts.append((X if kept.all() else X[kept], y[kept], batch.lines[kept]))
            yield X, y, batch

    def rows(self) -> tuple[pd.DataFrame, Array, Array]:
        """Return X, y, and each row's line in the file."""
        frames, labels, lines = zip(*self._parts, strict=True)
        return pd.concat(frames, ignore_index=True), np.concatenate(labels), np.concatenate(lines)
