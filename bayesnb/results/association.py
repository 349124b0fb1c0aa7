"""How much of a column's association with the class is more than chance would give."""

import numpy as np
from scipy.special import chdtri, rel_entr

from bayesnb.networks.term import GraphTerm
from bayesnb.priors.estimates import BAYES
from bayesnb.support.numerics import Array, divide, log, softmax

SIGNIFICANCE = 0.05
# Not 0, so that the columns which chance could explain still have an order.
LEAST_KEPT = 0.01


def chi_squared(counts: Array) -> Array:
    """Give Pearson's statistic and its degrees of freedom for tables (tables, levels, classes)."""
    levels, classes = counts.sum(axis=2, keepdims=True), counts.sum(axis=1, keepdims=True)
    total = levels.sum(axis=1, keepdims=True)
    expected = levels * divide(classes, total)
    statistic = divide((counts - expected) ** 2, expected).sum(axis=(1, 2))
    free = [((margin > 0).sum(axis=(1, 2)) - 1).clip(min=0) for margin in (levels, classes)]
    # With (n − 1) / n, its mean under chance is the degrees of freedom even in a tiny table.
    return np.array([statistic * (1 - 1 / total.ravel().clip(min=1)), free[0] * free[1]])


def beyond_chance(statistic: Array, freedom: Array, tests: Array | int = 1) -> Array:
    """Give the part of a statistic that is above what chance reaches in the best of `tests`."""
    chance = chdtri(np.maximum(freedom, 1), SIGNIFICANCE / tests)
    return (1 - divide(chance, statistic, 1.0)).clip(min=LEAST_KEPT)


def of_columns(counts: Array, sizes: Array) -> Array:
    """Do `beyond_chance` for each column of stacked counts (levels, classes)."""
    starts, tests = sizes.cumsum() - sizes, np.zeros((2, len(sizes)))
    for size in np.unique(sizes):
        tests[:, sizes == size] = chi_squared(counts[starts[sizes == size, None] + np.arange(size)])
    return beyond_chance(*tests)


def of_words(counts: Array) -> Array:
    """Do it for each word, against all the others."""
    return beyond_chance(*chi_squared(np.stack([counts, counts.sum(axis=0) - counts], axis=1)))


def of_numbers(scores: Array, shares: Array, rows: Array | float) -> Array:
    """Do it from simulated scores (columns, rows, classes), as for a mean and a spread a class.

    The likelihood-ratio statistic is twice the rows times the information about the class.
    """
    information = rel_entr(softmax(scores + log(shares), axis=2), shares).sum(axis=2).mean(axis=1)
    return beyond_chance(2 * rows * information, np.array(2 * (len(shares) - 1)))


def of_nodes(term: GraphTerm) -> Array:
    """Take each node's best showing given the rest of any table that it is in."""
    layout, counts, tests = term.layout, term.conditionals(BAYES).counts, []
    for table in np.flatnonzero(layout.order * layout.lengths):
        nodes = layout.tables[table][::-1]
        cells = counts[layout.starts[table] :][: layout.lengths[table]]
        cells = cells.reshape(*layout.sizes[list(nodes)], -1)
        for axis, node in enumerate(nodes):
            given = np.moveaxis(cells, axis, -2).reshape(-1, layout.sizes[node], term.n_classes)
            tests.append((node, *chi_squared(given).sum(axis=1)))
    whose, statistic, freedom = np.reshape(tests, (-1, 3)).T
    best, whose = np.zeros(len(term.columns)), whose.astype(int)
    np.maximum.at(best, whose, beyond_chance(statistic, freedom, np.bincount(whose)[whose]))
    return best
