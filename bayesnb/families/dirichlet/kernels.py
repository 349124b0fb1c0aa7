"""Compiled loops over levels that are small whole numbers, and over the rows of a CSR matrix."""

import math
from typing import TypeAlias

import numpy as np

from bayesnb.support.kernels import kernel, log_rising
from bayesnb.support.numerics import Array

Matrix: TypeAlias = tuple[Array, Array, Array]

# Log-gamma differences are worked out about this many at a time, within the nearest cache.
BATCH = 512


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


@kernel
def count_words(matrix: Matrix, rows: Array, weights: Array | None, counts: Array) -> bool:
    """Add the given rows, all of one class, to that class's `counts`."""
    starts, words, values = matrix
    for i in rows:
        weight = 1.0 if weights is None else weights[i]
        for entry in range(np.uint64(starts[i]), np.uint64(starts[i + 1])):
            x = np.float64(values[entry])
            if not 0 <= x < 1e150:
                return False
            counts[np.uint64(words[entry])] += weight * x
    return True


@kernel
def weighted_sums(matrix: Matrix, table: Array) -> Array:
    """Return matrix @ table. A stored zero against a log of zero gives NaN, and so is declined."""
    starts, words, values = matrix
    n_classes = table.shape[1]
    result = np.zeros((len(starts) - 1, n_classes))
    for i in range(len(result)):
        first, end = np.int64(starts[i]), np.int64(starts[i + 1])
        rest = end - (end - first) % 4
        # Four at a time, so that their cache misses overlap.
        for e in range(first, rest, 4):
            a, b, c, d = words[e], words[e + 1], words[e + 2], words[e + 3]
            w, x, y, z = values[e], values[e + 1], values[e + 2], values[e + 3]
            for k in range(n_classes):
                result[i, k] += (w * table[a, k] + x * table[b, k]) + (
                    y * table[c, k] + z * table[d, k]
                )
        for e in range(rest, end):
            for k in range(n_classes):
                result[i, k] += values[e] * table[words[e], k]
        odd = False
        for value in values[first:end]:
            odd |= not 0 <= value < 1e150
        if odd:
            result[i] = np.nan
    return result


@kernel
def log_risings(a: Array, x: Array, size: int) -> None:
    """Replace the first `size` of `a` by log Γ(a + x) − log Γ(a)."""
    for i in range(size):
        a[i] = log_rising(a[i], x[i])


@kernel
def _add_untabulated(total: Array, words: Array, values: Array, shapes: Array, work: Array) -> None:
    """Entries and classes are laid in one line, so that it vectorises even with two classes."""
    n_classes, a, x = len(total), work[0], work[1]
    step = len(a) // n_classes
    for first in range(0, len(words), step):
        size = min(step, len(words) - first)
        for e in range(size):
            word, value, at = words[first + e], values[first + e], np.uint64(e * n_classes)
            for k in range(n_classes):
                a[at + np.uint64(k)], x[at + np.uint64(k)] = shapes[word, k], value
        # Whole vectors only: a scalar remainder would take as long as all the rest.
        log_risings(a, x, min((size * n_classes + 15) // 16 * 16, len(a)))
        for e in range(size):
            for k in range(n_classes):
                total[k] += a[np.uint64(e * n_classes + k)]


@kernel
def rising_sums(matrix: Matrix, table: Array, deeper: Array, shapes: Array) -> tuple[Array, Array]:
    """Sum log Γ(a + x) − log Γ(a) over each row's words. Also return the rows' lengths.

    `table` holds it for x = 1 at the word's own row, for x = 2, 3, ... from row `deeper[word]`
    up to `deeper[word + 1]`, and zeros last. Other counts are worked out from `shapes`.
    """
    starts, words, values = matrix
    n_rows, n_classes = len(starts) - 1, table.shape[1]
    result, lengths = np.zeros((n_rows, n_classes)), np.zeros(n_rows)
    found = np.empty(np.diff(starts).max() + 4, np.uint32)
    other_words, other_values = np.empty(len(found), np.uint64), np.empty(len(found))
    work = np.ones((2, max(BATCH, n_classes)))
    for i in range(n_rows):
        first, size = np.int64(starts[i]), np.int64(starts[i + 1] - starts[i])
        row_words, row_values = words[first : first + size], values[first : first + size]
        found[size : size + 4] = len(table) - 1
        length, ordered, others = 0.0, True, 0
        for e in range(size):
            word, x = np.int64(row_words[e]), np.float64(row_values[e])
            length += x
            found[e] = word
            if x == 1:
                continue
            if 2 <= x < 2 + deeper[word + 1] - deeper[word] and np.int64(x) == x:
                found[e] = deeper[word] + np.int64(x) - 2
                continue
            found[e] = len(table) - 1
            other_words[others], other_values[others] = word, x
            others += 1
        if others:
            _add_untabulated(result[i], other_words[:others], other_values[:others], shapes, work)
        for e in range(1, size):
            ordered &= row_words[e - 1] < row_words[e]
        if not ordered and (np.diff(np.sort(row_words)) == 0).any():
            result[i] = np.nan
        for e in range(0, size if others < size else 0, 4):
            a, b, c, d = found[e], found[e + 1], found[e + 2], found[e + 3]
            for k in range(n_classes):
                result[i, k] += (table[a, k] + table[b, k]) + (table[c, k] + table[d, k])
        lengths[i] = length if 0 <= length < 1e150 else 0.0
    return result, lengths


@kernel
def left_out_rising(matrix: Matrix, own: Array, counts: Array, shapes: Array) -> Array:
    """Sum log Γ(a) − log Γ(a − x) in each row's own class: its words' score without the row."""
    starts, words, values = matrix
    result = np.zeros(len(own))
    for i in range(len(own)):
        product = 1.0
        for entry in range(starts[i], starts[i + 1]):
            x, shape = np.float64(values[entry]), shapes[words[entry], own[i]]
            if x > counts[words[entry], own[i]] or not 1e-9 < shape - x < 1e9:
                result[i] = np.nan
            elif x == 1:
                product *= shape - 1
            else:
                result[i] += log_rising(shape - x, x)
            if not 1e-200 < product < 1e200:
                result[i], product = result[i] + math.log(product), 1.0
        result[i] += math.log(product)
    return result
