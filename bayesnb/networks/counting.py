"""Count rows into the tables that have parents."""

from collections.abc import Iterator

import numpy as np

from bayesnb.networks.layout import MOST_NUMBERS, Layout
from bayesnb.support.blocks import blocks, serial_blas
from bayesnb.support.numerics import Array
from bayesnb.tables.target import Target

# A matrix product does about this many multiplications in the time of one scattered addition.
PRODUCTS_A_COUNT = 150


def count_pairs(codes: Array, sizes: Array, target: Target) -> Iterator[Array]:
    """Yield, for each class, how often each two levels of any nodes occur together."""
    levels = int(sizes.sum())
    # Unweighted counts are whole, and exact in single precision at this block size.
    kind = np.float32 if target.weights is None else np.float64
    cells = np.where(codes < 0, levels, codes + (np.cumsum(sizes) - sizes))
    for k in range(target.n_classes):
        members, pairs = np.flatnonzero(target.codes == k), np.zeros((levels + 1, levels + 1))
        for part in blocks(len(members), levels + 1, 2**19):
            rows = members[part]
            hot = np.zeros((len(rows), levels + 1), kind)
            hot.ravel()[cells[rows] + (levels + 1) * np.arange(len(rows))[:, None]] = 1
            weighted = hot if target.weights is None else hot * target.weights[rows, None]
            with serial_blas:
                pairs += hot.T @ weighted
        yield pairs[:-1, :-1]


def count_tables(layout: Layout, codes: Array, target: Target) -> Array:
    """Return (cells, classes) for the tables after the nodes' own; a row counts where complete."""
    tables, n_classes = np.arange(len(layout.sizes), len(layout.tables)), target.n_classes
    most_pairs = min(PRODUCTS_A_COUNT * len(tables), MOST_NUMBERS / n_classes)
    if len(layout.by_order) == 1 and layout.n_own_cells**2 <= most_pairs:
        return layout.from_pairs(np.stack(list(count_pairs(codes, layout.sizes, target)), axis=2))
    # Shifted by one cell, so that the cell -1 falls in a first row that is cut off.
    counts = np.zeros((layout.n_cells + 1) * n_classes)
    for rows in blocks(len(codes), len(tables), max(2**18, len(counts))):
        part = target.rows(rows)
        cells = (layout.cells(codes[rows], tables).T + np.intp(1)) * n_classes + part.codes
        weights = None if part.weights is None else np.tile(part.weights, len(tables))
        counts += np.bincount(cells.ravel(), weights, len(counts))
    return counts.reshape(-1, n_classes)[1 + layout.n_own_cells :]
