"""Each column's importance: the mean size of its share of the log odds."""

from collections.abc import Iterable
from graphlib import TopologicalSorter
from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from bayesnb.families.base import Cells, Term
from bayesnb.families.counted import CountedTerm
from bayesnb.families.gaussian import GaussianTerm
from bayesnb.families.hurdle import HurdleTerm
from bayesnb.families.interfaces import HasProgram, Parameters, SharesByShapley
from bayesnb.families.poisson import PoissonTerm
from bayesnb.models.state import State
from bayesnb.networks.term import GraphTerm
from bayesnb.priors.estimates import BAYES
from bayesnb.results import association
from bayesnb.results.typical_values import thinned, typical_classes, typical_numbers
from bayesnb.support.numerics import Array, log, log_sum_exp, softmax
from bayesnb.tables.table import ArrayTable, Column

# A share counts in full up to about this many nats, so that one far class cannot decide it all.
LINEAR_NATS = 5.0
MOST_ROWS = 2048


class UsedTerm(NamedTuple):
    """A term, with any weights that calibration gave its parts, or any draws from a sampler."""

    term: Term
    weights: Array | None = None
    draws: Parameters | None = None


def from_terms(state: State, used: Iterable[UsedTerm]) -> dict[Column, float]:
    """Average over the rows that the model itself expects."""
    shares, rows = softmax(state.log_prior(BAYES), axis=0), state.classes.counts.sum()
    sizes: dict[Column, float] = {}
    for term, weights, draws in used:
        if isinstance(term, GraphTerm):
            found = _of_graphs(term, shares, rows, weights)
        else:
            measure: Any = _of_counts if isinstance(term, CountedTerm) else _of_numbers
            found = measure(term, shares, rows, draws) * (1.0 if weights is None else weights)
        sizes |= zip(term.columns, found.tolist(), strict=True)
    return sizes


def from_lines(state: State, lines: pd.DataFrame) -> dict[Column, float]:
    """Add up an explanation of some rows. A Multinomial's lines name its columns as values."""
    groups = {term.names[0] for term in state.terms if term.cells is Cells.COUNTS}
    sizes: dict[Column, float] = {}
    softened = LINEAR_NATS * np.arcsinh(lines["log_odds"].abs() / LINEAR_NATS)
    for column, value, size in zip(lines["column"], lines["value"], softened, strict=True):
        name = value if column in groups else column
        sizes[name] = sizes.get(name, 0.0) + size
    return sizes


def normalised(state: State, sizes: dict[Column, float]) -> Array:
    """Scale to a sum of 1. Where no column tells anything, those in use are equal."""
    columns, dropped = state.schema.columns, state.schema.dropped
    found = np.array([sizes.get(column, 0.0) for column in columns])
    if not found.any():
        found = np.array(
            [column not in dropped or len(dropped) == len(columns) for column in columns]
        )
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
    """A prior that tells the classes apart is knowledge too, and no accident of the rows."""
    return term.dirichlet.posterior if np.ptp(term.dirichlet.prior, axis=1).any() else term.counts


def _of_counts(term: CountedTerm, shares: Array, rows: float, draws: Parameters | None) -> Array:
    """Sum over every level or word, with no simulation."""
    tables = term.dirichlet
    theta = tables.probabilities(BAYES) if draws is None else draws["probability"].mean(axis=0)
    sizes = (theta @ shares) * _size(log(theta), shares) * _cells_a_row(term, rows)[tables.owner]
    if term.cells is Cells.COUNTS:
        return sizes * association.of_words(_evidence(term))
    return _by_column(term, sizes) * association.of_columns(_evidence(term), term.sizes)


def _of_numbers(term: HasProgram, shares: Array, rows: float, draws: Parameters | None) -> Array:
    width, draws = len(term.columns), draws and thinned(draws)
    classes = typical_classes(
        shares, width ** (2 if isinstance(term, SharesByShapley) else 1), MOST_ROWS
    )
    table = ArrayTable(typical_numbers(term, classes, draws)).renamed(term.columns)
    data = term.encoded(table)
    if isinstance(term, SharesByShapley):
        scores = term.shares(table, BAYES).score.reshape(width, len(classes), -1)
    elif draws is None:
        scores = term.log_predictive(data, BAYES).swapaxes(0, 1)
    else:
        each = (term.hidden(data, alone) for alone in np.eye(width, dtype=bool))
        scores = np.array([log_sum_exp(term.log_likelihood(draws, x, np), axis=0) for x in each])
    filled = _share_filled(term, rows)
    real = 1.0 if term.given_priors else association.of_numbers(scores, shares, filled * rows)
    return _size(scores, shares).mean(axis=1) * filled * real


def _share_filled(term: Term, rows: float) -> Array | float:
    if isinstance(term, HurdleTerm):
        return _cells_a_row(term.gate, rows)
    if isinstance(term, GaussianTerm | PoissonTerm):
        counts = term.statistics.rows if isinstance(term, PoissonTerm) else term.statistics.count
        return (counts.sum(axis=1) + 1) / (rows + 1)
    return 1.0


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
    real = np.concatenate([association.of_columns(_evidence(m), m.sizes) for m in term.margins])
    real = np.maximum(real, association.of_nodes(term)) * (layout.sizes > 1)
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
