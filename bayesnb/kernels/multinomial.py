"""Counting and scoring the rows of a CSR matrix, given as (starts, words, values)."""

import math
from typing import TypeAlias

import numpy as np

from bayesnb.kernels import kernel
from bayesnb.support.numerics import Array

Matrix: TypeAlias = tuple[Array, Array, Array]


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
def rising_sums(matrix: Matrix, table: Array, deeper: Array, shapes: Array) -> tuple[Array, Array]:
    """Sum log Γ(a + x) − log Γ(a) over each row's words. Also return the rows' lengths.

    `table` holds it for x = 1 at the word's own row, for x = 2, 3, ... from row `deeper[word]`
    up to `deeper[word + 1]`, and zeros last. Rarer counts are worked out from `shapes`.
    """
    starts, words, values = matrix
    n_rows, n_classes = len(starts) - 1, table.shape[1]
    result, lengths = np.zeros((n_rows, n_classes)), np.zeros(n_rows)
    found = np.empty(np.diff(starts).max() + 4, np.uint32)
    for i in range(n_rows):
        first, size = np.int64(starts[i]), np.int64(starts[i + 1] - starts[i])
        row_words, row_values = words[first : first + size], values[first : first + size]
        found[size : size + 4] = len(table) - 1
        length, ordered = 0.0, True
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
            for k in range(n_classes):
                shape = shapes[word, k]
                ordinary = 0 <= x < 1e9 and shape < 1e7
                result[i, k] += math.lgamma(shape + x) - math.lgamma(shape) if ordinary else np.nan
        for e in range(1, size):
            ordered &= row_words[e - 1] < row_words[e]
        if not ordered and (np.diff(np.sort(row_words)) == 0).any():
            result[i] = np.nan
        for e in range(0, size, 4):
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
                result[i] += math.lgamma(shape) - math.lgamma(shape - x)
            if not 1e-200 < product < 1e200:
                result[i], product = result[i] + math.log(product), 1.0
        result[i] += math.log(product)
    return result
