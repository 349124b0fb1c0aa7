"""Picking entries by class, and sums of table rows as products with sparse 0/1 matrices."""

from collections.abc import Sequence
from typing import Any

import numpy as np
from scipy import sparse

from bayesnb.support.numerics import Array


def one_hot(cells: Array, size: int) -> sparse.csr_array:
    """Mark the cells that each row holds, skipping negative ones: (rows, size)."""
    held = cells >= 0
    starts = np.append(0, held.sum(axis=1).cumsum())
    return sparse.csr_array((np.ones(starts[-1]), cells[held], starts), shape=(len(cells), size))


def with_blank_rows(table: Array) -> Array:
    """Append the two rows of zeros that MISSING and UNSEEN index."""
    return np.concatenate([table, np.zeros((2, *table.shape[1:]))])


def distinct_entries(
    starts: Array, columns: Array, values: Array
) -> tuple[sparse.csr_array, Array, Array]:
    """Find the distinct (column, value) pairs of a sparse matrix, and which rows hold each."""
    pairs, which = np.unique(columns + 1j * values, return_inverse=True)
    holds = sparse.csr_array((np.ones(len(which)), which, starts), (len(starts) - 1, len(pairs)))
    return holds, pairs.real.astype(np.intp), pairs.imag


def table_sums(holds: sparse.csr_array, table: Array) -> Array:
    """Add up a (cells, classes, draws) table for each row: (rows, classes, draws)."""
    _, classes, draws = table.shape
    return (holds @ table.reshape(len(table), classes * draws)).reshape(-1, classes, draws)


class LookupTable:
    """Log probabilities (cells, classes), in which a negative cell gives zeros."""

    def __init__(self, logs: Array) -> None:
        n_cells, self._n_classes = logs.shape
        # NumPy gathers rows of four numbers faster than rows of three.
        self._padded = np.zeros((n_cells + 2, self._n_classes + (self._n_classes == 3)))
        self.logs = self._padded[:, : self._n_classes]
        self.logs[:-2] = logs

    def sums(self, cells: Array) -> Array:
        """Add up the cells of each row: (rows, classes)."""
        if self._n_classes <= 4:  # The sparse matrix would cost more to build than it saves.
            return self._padded.take(cells.T, axis=0).sum(axis=0)[:, : self._n_classes]
        (n_rows, width), size = cells.shape, len(self.logs)
        held = np.where(cells < 0, size - 1, cells).ravel()
        starts = np.arange(n_rows + 1) * width
        return sparse.csr_array((np.ones(len(held)), held, starts), (n_rows, size)) @ self.logs


def take_classes(values: Array, positions: Array) -> Array:
    """Rearrange the last axis; a negative position gives zeros."""
    taken = np.zeros((*values.shape[:-1], len(positions)))
    taken[..., positions >= 0] = values[..., positions[positions >= 0]]
    return taken


def where_chosen(chosen: Array, joined: Array, apart: Array) -> Array:
    """Overwrite `apart` (rows, classes, draws) with `joined` in each draw's chosen class."""
    where = chosen[:, None, :]
    np.put_along_axis(apart, where, np.take_along_axis(joined, where, axis=1), axis=1)
    return apart


def replace_own(scores: Array, classes: Array, own_scores: Array) -> Array:
    """Overwrite each row's score in its own class, the last axis of `scores`."""
    scores[np.arange(len(scores)), ..., classes] = own_scores
    return scores


def own_class(values: Array, classes: Array) -> Array:
    """Pick each row's entry in its own class, the last axis."""
    return values[np.arange(len(values)), ..., classes]


def is_own(classes: Array, n_classes: int) -> Array:
    """Mark each row's own class: (rows, classes)."""
    return classes[:, None] == np.arange(n_classes)


def row_sums(data: sparse.csr_array, values: Array) -> Array:
    """Add up, for each row, an array that has a row for each stored entry."""
    entries = len(values)
    shape = data.shape[0], entries
    return sparse.csr_array((np.ones(entries), np.arange(entries), data.indptr), shape) @ values


def lookup_sums(cells: Array, table: Array) -> Array:
    """Add up the rows of `table` that each row of `cells` names, skipping negative ones."""
    sums = one_hot(cells, len(table)) @ table.reshape(len(table), -1)
    return sums.reshape(len(cells), *table.shape[1:])


def as_objects(values: Sequence[Any]) -> Array:
    return np.fromiter(values, object, len(values))
