"""Each column's importance: the mean size of its share of the log odds.

A model that keeps rows explains them. Any other averages its terms' lines over the rows that it
expects, and each column then keeps only the part that chance would not have given it.
"""

from collections import defaultdict
from collections.abc import Iterable
from graphlib import TopologicalSorter
from typing import Any, NamedTuple

import numpy as np
import pandas as pd
from scipy.special import chdtri, rel_entr

from bayesnb.calibration.sources import TermScores
from bayesnb.explain.shapley import by_draw
from bayesnb.families import Cells, Term
from bayesnb.families.contract import FamilyTerm, Parameters
from bayesnb.families.dirichlet.counted import CountedTerm
from bayesnb.networks import GraphTerm
from bayesnb.priors.estimates import BAYES
from bayesnb.state import State
from bayesnb.support.numerics import Array, divide, log, log_sum_exp, softmax
from bayesnb.tables import ArrayTable, Column

# A share counts in full up to about this many nats, so that one far class cannot decide it all.
# It is where calibration, too, starts to soften a column's score.
LINEAR_NATS = TermScores.linear_nats
# The conventional level of a test.
SIGNIFICANCE = 0.05
# Not 0, so that the columns which chance could explain still have an order.
LEAST_KEPT = 0.01
# A budget of time. The noise of a mean over 2,048 simulated rows is about 2%, and over 64, 12%.
MOST_ROWS, FEWEST_ROWS, MOST_CELLS, MOST_DRAWS = 2048, 64, 2**22, 32


class UsedTerm(NamedTuple):
    """A term, with any weights that calibration gave its parts, or any draws from a sampler."""

    term: Term
    weights: Array | None = None
    draws: Parameters | None = None


def from_terms(state: State, used: Iterable[UsedTerm]) -> Array:
    """Average the terms' lines over the rows that the model itself expects."""
    shares, rows = softmax(state.log_prior(BAYES), axis=0), state.classes.counts.sum()
    sizes: dict[Column, float] = {}
    term: Any
    for term, weights, draws in used if len(shares) > 1 else ():
        if term.has_parents:
            found = _of_graphs(term, shares, rows, weights)
        else:
            measure = _of_counts if term.has_levels or term.has_length else _of_numbers
            found = measure(term, shares, rows, draws) * (1.0 if weights is None else weights)
        sizes |= zip(term.columns, found.tolist(), strict=True)
    return _normalised(state, sizes)


def from_frame(state: State, lines: pd.DataFrame) -> Array:
    """Add up an explanation of some rows. A Multinomial's lines name its columns as values."""
    groups = {term.names[0] for term in state.terms if term.cells is Cells.COUNTS}
    sizes: dict[Column, float] = defaultdict(float)
    softened = np.arcsinh(lines["log_odds"].abs() / LINEAR_NATS)
    for column, value, size in zip(lines["column"], lines["value"], softened, strict=True):
        sizes[value if column in groups else column] += size
    return _normalised(state, sizes)


def _normalised(state: State, sizes: dict[Column, float]) -> Array:
    """Scale to a sum of 1. Where no column tells anything, those in use are equal."""
    columns, dropped = state.schema.columns, state.schema.dropped
    found = np.array([sizes.get(column, 0.0) for column in columns])
    if not found.any():
        found = np.array([c not in dropped or len(dropped) == len(columns) for c in columns])
    return found / found.sum()


def _size(scores: Array, shares: Array) -> Array:
    """Measure how far apart scores (..., classes) put the classes, each counted by its share."""
    scores = np.nan_to_num(scores, neginf=-1e100)
    softened = np.arcsinh((scores - scores.max(axis=-1, keepdims=True)) / LINEAR_NATS)
    return np.abs(softened - (softened @ shares)[..., None]) @ shares


def _by_column(term: CountedTerm, values: Array) -> Array:
    return np.bincount(term.dirichlet.owner, values, len(term.sizes))


def _cells_a_row(term: CountedTerm, rows: float) -> Array:
    """Give the share of rows in which each column is filled, or a text's mean length."""
    return (_by_column(term, term.counts.sum(axis=1)) + 1) / (rows + 1)


def _evidence(term: CountedTerm) -> Array:
    """Give the counts to test. A prior that tells the classes apart counts too: it is no chance."""
    return term.dirichlet.posterior if np.ptp(term.dirichlet.prior, axis=1).any() else term.counts


def _of_counts(term: CountedTerm, shares: Array, rows: float, draws: Parameters | None) -> Array:
    """Sum over every level or word, with no simulation."""
    tables = term.dirichlet
    theta = tables.probabilities(BAYES) if draws is None else draws["probability"].mean(axis=0)
    sizes = (theta @ shares) * _size(log(theta), shares) * _cells_a_row(term, rows)[tables.owner]
    if term.cells is Cells.COUNTS:
        return sizes * _real_in_words(_evidence(term))
    return _by_column(term, sizes) * _real_in_columns(_evidence(term), term.sizes)


def _of_numbers(term: FamilyTerm, shares: Array, rows: float, draws: Parameters | None) -> Array:
    """Average over simulated rows."""
    width = len(term.columns)
    draws = draws and {name: x[:: 1 + len(x) // MOST_DRAWS] for name, x in draws.items()}
    classes = typical_classes(shares, width ** (1 if term.is_additive else 2), MOST_ROWS)
    table = ArrayTable(term.typical_numbers(classes, draws)).renamed(term.columns)
    if draws is None or not term.is_additive:
        scores = term.line_scores(table, BAYES).reshape(width, len(classes), -1)
    else:
        scores = log_sum_exp(by_draw(term, draws, table).each, axis=3)
    filled: Any = 1.0
    if term.is_additive and term.filled is not None:
        filled = (term.filled.sum(axis=1) + 1) / (rows + 1)
    real = 1.0 if term.given_priors else _real_in_numbers(scores, shares, filled * rows)
    return _size(scores, shares).mean(axis=1) * filled * real


def _of_graphs(term: GraphTerm, shares: Array, rows: float, weights: Array | None) -> Array:
    """Give a node what it says alone, and share what its parents change equally with them.

    With one parent a node, that is the Shapley value but for the summing out of absent parents.
    """
    layout, logs, width = term.layout, term.conditionals(BAYES).table.logs, len(term.columns)
    chances = np.exp(term.log_weights)
    of_graph = weights if term.is_mixture and weights is not None else chances
    of_node = np.ones(width) * (1.0 if term.is_mixture or weights is None else weights)
    codes = _simulated(term, typical_classes(shares, width * len(chances), MOST_ROWS))
    find = layout.cell_finder(codes)
    alone = logs[find(np.arange(width)).T]
    scores = alone * of_node[:, None, None] * of_graph.sum()
    for graph, tables, weight in zip(term.graphs, layout.used, of_graph, strict=True):
        for node, change in enumerate(logs[find(tables).T] - alone):
            family = [node, *graph[node]]
            scores[family] += change * (weight * of_node[node] / len(family))
    filled = np.concatenate([_cells_a_row(margin, rows) for margin in term.margins])
    real = np.concatenate([_real_in_columns(_evidence(m), m.sizes) for m in term.margins])
    real = np.maximum(real, _real_in_nodes(term)) * (layout.sizes > 1)
    return _size(scores, shares).mean(axis=1) * filled * real


def _simulated(term: GraphTerm, classes: Array) -> Array:
    """Draw each row's graph, and then its codes, parents first."""
    layout, theta = term.layout, term.conditionals(BAYES).probabilities
    rng, codes = np.random.default_rng(0), np.zeros((len(classes), len(term.columns)), np.intp)
    chosen = rng.choice(len(term.graphs), len(classes), p=softmax(term.log_weights, axis=0))
    for number in np.unique(chosen):
        rows, graph = np.flatnonzero(chosen == number), term.graphs[number]
        for node in TopologicalSorter(dict(enumerate(graph))).static_order():
            table, parents = layout.used[number, node], list(graph[node])
            first = codes[rows][:, parents] @ layout.strides[table, 1 : 1 + len(parents)]
            cells = layout.starts[table] + first[:, None] + np.arange(layout.sizes[node] - 1)
            below = theta[cells, classes[rows, None]].cumsum(axis=1)
            codes[rows, node] = (below < rng.random((len(rows), 1))).sum(axis=1)
    return np.where(layout.sizes > 0, codes, -1)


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


def _real_in_columns(counts: Array, sizes: Array) -> Array:
    """Give the part beyond chance for each column of stacked counts: (levels, classes)."""
    starts, tests = sizes.cumsum() - sizes, np.zeros((2, len(sizes)))
    for size in np.unique(sizes):
        tests[:, sizes == size] = chi_squared(counts[starts[sizes == size, None] + np.arange(size)])
    return beyond_chance(*tests)


def _real_in_words(counts: Array) -> Array:
    """Give the part beyond chance for each word, set against all the other words."""
    return beyond_chance(*chi_squared(np.stack([counts, counts.sum(axis=0) - counts], axis=1)))


def _real_in_numbers(scores: Array, shares: Array, rows: Array | float) -> Array:
    """Give the part beyond chance from simulated scores: (columns, rows, classes).

    The likelihood-ratio statistic is twice the rows times the information about the class. Each
    class is taken to have two parameters, as a mean and a spread are.
    """
    information = rel_entr(softmax(scores + log(shares), axis=2), shares).sum(axis=2).mean(axis=1)
    return beyond_chance(2 * rows * information, np.array(2 * (len(shares) - 1)))


def _real_in_nodes(term: GraphTerm) -> Array:
    """Give each node's largest part beyond chance, given the other nodes of one of its tables."""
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


def typical_classes(shares: Array, width: int, most: int) -> Array:
    """Give each class its share of as many rows of `width` cells as are affordable."""
    rows = int(np.clip(MOST_CELLS // (width * len(shares)), FEWEST_ROWS, most))
    return shares.cumsum()[:-1].searchsorted((np.arange(rows) + 0.5) / rows)
