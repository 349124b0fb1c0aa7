"""How often each word occurs in each class."""

from collections import defaultdict
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from itertools import compress, count, repeat
from typing import Any, Self

import numpy as np

from bayesnb.statistics.base import Sums
from bayesnb.statistics.limits import check_counts
from bayesnb.support.blocks import blocks
from bayesnb.support.checks import shown
from bayesnb.support.numerics import Array
from bayesnb.tables.documents import Documents
from bayesnb.tables.table import Columns
from bayesnb.tables.target import Target

BUFFERED_ENTRIES = 2**22


@dataclass(frozen=True, eq=False)
class WordCounts(Sums):
    """`vocabulary` maps each word to its row of `values`, in order of arrival."""

    vocabulary: dict[Any, int]

    @classmethod
    def of(cls, parts: Iterable[tuple[Documents, Target]], columns: Columns) -> Self:
        vocabulary: dict[Any, int] = defaultdict(count().__next__)
        # Entries are buffered, so that too many words are refused before memory is taken.
        buffer: list[tuple[Array, Array]] = []
        values, n_classes = np.zeros(0), 0

        def flush() -> Array:
            longer = _lengthened(values, len(vocabulary) * n_classes)
            while buffer:
                np.add.at(longer, *buffer.pop(0))
            return longer

        for (counts, words), target in parts:
            n_classes, lengths = target.n_classes, np.diff(counts.indptr)
            rows = np.fromiter(map(vocabulary.__getitem__, words), np.intp, len(words))
            check_counts(columns, len(vocabulary), n_classes)
            cells = rows[counts.indices] * n_classes + target.codes.repeat(lengths)
            buffer.append((cells, counts.data * target.row_weights().repeat(lengths)))
            if sum(len(cells) for cells, _ in buffer) > BUFFERED_ENTRIES:
                values = flush()
        return cls(flush().reshape(-1, n_classes), dict(vocabulary))

    @cached_property
    def words(self) -> tuple[Any, ...]:
        return tuple(self.vocabulary)

    def find(self, words: Array | Sequence[Any]) -> Array:
        """Return each word's row, or -1."""
        return np.fromiter(map(self.vocabulary.get, words, repeat(-1)), np.intp, len(words))

    def describe(self, position: int, columns: Columns) -> str:
        return f"{shown(self.words[position])} in column {shown(columns[0])}"

    def _united(self, other: Self) -> tuple[Self, list[int]]:
        """Copy these counts with the other's new words last. Also give the rows of its words."""
        vocabulary = self.vocabulary
        if new := [word for word in other.vocabulary if word not in vocabulary]:
            vocabulary = vocabulary | dict(zip(new, count(len(vocabulary))))
        united = type(self)(_lengthened(self.values, len(vocabulary)), vocabulary)
        return united, [vocabulary[word] for word in other.vocabulary]

    def plus(self, other: Self) -> Self:
        united, rows = self._united(other)
        for part in blocks(len(rows), self.n_classes):
            united.values[rows[part]] += other.values[part]
        return united

    def minus(self, other: Self, columns: Columns) -> Self:
        united, rows = self._united(other)
        removed = np.zeros(united.values.shape)
        removed[rows] = other.values
        left = Sums.minus(united, replace(united, values=removed), columns)
        if (counted := left.values.sum(axis=1) > 0).all():
            return left
        vocabulary = dict(zip(compress(left.vocabulary, counted), count()))
        return type(self)(left.values[counted], vocabulary)

    def select(self, positions: list[int]) -> Self:
        return self


def _lengthened(counts: Array, length: int) -> Array:
    longer = np.zeros((length, *counts.shape[1:]))
    longer[: len(counts)] = counts
    return longer
