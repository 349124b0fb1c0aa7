"""Recognise a table that a model has already learned."""

from collections.abc import Iterator
from typing import Any

import pandas as pd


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
