"""Counting and looking up levels that are small whole numbers."""

import numpy as np

from bayesnb.kernels import kernel
from bayesnb.support.numerics import Array


@kernel
def count_window(
    values: Array, classes: Array, weights: Array | None, low: int, counts: Array
) -> bool:
    """Count `low`, `low` + 1, ... into (classes, columns, window + 1), and NaN last."""
    window = counts.shape[2] - 1
    for i in range(len(values)):
        own, weight = counts[classes[i]], 1.0 if weights is None else weights[i]
        for j in range(values.shape[1]):
            x = values[i, j]
            if low <= x < low + window and np.int64(x) == x:
                own[j, np.uint64(np.int64(x) - low)] += weight
            elif x != x:
                own[j, window] += weight
            else:
                return False
    return True


@kernel
def find_cells(values: Array, low: int, lookup: Array, cells: Array) -> bool:
    """Fill `cells` from `lookup` (columns, window + 2), which ends with "unseen" and "missing"."""
    window = lookup.shape[1] - 2
    for i in range(len(values)):
        for j in range(values.shape[1]):
            x = values[i, j]
            if low <= x < low + window and np.int64(x) == x:
                cells[i, j] = lookup[j, np.uint64(np.int64(x) - low)]
            elif abs(np.float64(x)) == np.inf:
                return False
            else:
                cells[i, j] = lookup[j, window + (x != x)]
    return True


@kernel
def sum_rows(cells: Array, table: Array) -> Array:
    """Add up the rows of `table` that each row of `cells` names."""
    n_rows, width = cells.shape
    n_classes = table.shape[1]
    result = np.zeros((n_rows, n_classes))
    for i in range(n_rows):
        # Four at a time, since the running total's loads and stores are most of the cost.
        for j in range(0, width - 3, 4):
            a, b, c, d = cells[i, j], cells[i, j + 1], cells[i, j + 2], cells[i, j + 3]
            for k in range(n_classes):
                result[i, k] += (table[a, k] + table[b, k]) + (table[c, k] + table[d, k])
        for j in range(width - width % 4, width):
            a = cells[i, j]
            for k in range(n_classes):
                result[i, k] += table[a, k]
    return result
