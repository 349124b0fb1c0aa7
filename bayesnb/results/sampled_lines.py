"""Split log odds that average over MCMC draws, by Shapley values."""

from collections.abc import Callable, Sequence
from typing import Any, NamedTuple

import numpy as np

from bayesnb.families.interfaces import HasProgram, Parameters, SharesByShapley
from bayesnb.families.multinomial import LENGTH_LINE, MultinomialTerm
from bayesnb.results.explanation import Lines, contrast
from bayesnb.results.uncertainty import interval
from bayesnb.support.blocks import blocks
from bayesnb.support.indexing import as_objects
from bayesnb.support.numerics import SMALLEST, Array, log_sum_exp, softmax
from bayesnb.support.shapley import shapley_values
from bayesnb.tables.table import Table

# Columns are independent in the posterior, so they hardly interact and few orders are needed.
ORDER_PAIRS = 2


class Players(NamedTuple):
    """A term's columns, or its one text, with log likelihoods of shape (rows, classes, draws).

    `each` has them for each player on a first axis, and `together` for those that a mask shows.
    """

    each: Array
    together: Callable[[Array], Array]


def players_of(term: HasProgram, parameters: Parameters, table: Table) -> Players:
    data, count = term.encoded(table), len(term.line_names)

    def together(shown: Array) -> Array:
        cells = data if shown.all() else term.hidden(data, shown)
        return np.moveaxis(term.log_likelihood(parameters, cells, np), 0, 2)

    if isinstance(term, SharesByShapley):
        return Players(shapley_values(together, count, ORDER_PAIRS), together)
    each = np.array([together(alone) for alone in np.eye(count, dtype=bool)], order="C")
    return Players(each, lambda shown: np.tensordot(shown * 1.0, each, 1))


def sampled_lines(
    sampled: Sequence[tuple[HasProgram, Parameters]],
    class_offsets: Array,
    table: Table,
    rest: Array,
    pair: Array,
    ci_prob: float,
    draws: int | None,
    rng: np.random.Generator,
) -> list[Lines]:
    """Give the sampled terms' lines. `rest` is log p(class, the other columns): (rows, classes).

    `class_offsets` (draws, classes) is what each draw adds to the log class probabilities in it.
    """
    n_draws, offsets = len(class_offsets), class_offsets.T
    width = sum(len(term.line_names) for term, _ in sampled) * rest.shape[1] * n_draws
    uniforms = (np.arange(n_draws) + 0.5) / n_draws if draws is None else rng.random(draws)
    lines = []
    for rows in blocks(table.n_rows if sampled else 0, width, 2**20):
        block, sides = table.rows(rows), pair[:, rows]
        players = [players_of(term, parameters, block) for term, parameters in sampled]
        # A row is evidence about θ, so a draw counts in proportion to p(row | θ).
        joint = rest[rows, :, None] + offsets + sum(each.sum(axis=0) for each, _ in players)
        mass = softmax(log_sum_exp(joint, axis=1)).cumsum(axis=1)
        picks = np.array([row.searchsorted(uniforms) for row in mass]).clip(max=n_draws - 1)
        for (term, parameters), (each, _), shares in zip(
            sampled, players, _shares(players, sides, offsets), strict=True
        ):
            name, row = np.indices(shares.shape).reshape(2, -1)
            odds = each[name, row, sides[0, row]] - each[name, row, sides[1, row]]
            # A missing cell's Shapley value is 0, but for rounding.
            points = np.where((np.abs(odds) > 1e-12).any(axis=1), shares.ravel(), 0.0)
            if isinstance(term, MultinomialTerm):
                row, values, points, odds = _by_word(term, parameters, block, sides, points)
                name = np.zeros_like(row)
            else:
                values = np.concatenate([block.objects(column) for column in term.columns])
            ends = interval(np.take_along_axis(odds, picks[row], axis=1), ci_prob)
            names = as_objects(term.line_names)[name]
            lines.append(Lines(row + rows.start, names, values, np.array([points, *ends])))
    return lines


def drawn_prior_lines(lines: Lines, shares: Array, pair: Array, ci_prob: float) -> Lines:
    """Take the class prior's intervals from draws of its probabilities, (draws, classes)."""
    logs, (pairs, row) = np.log(shares.T + SMALLEST), np.unique(pair, return_inverse=True, axis=1)
    ends = np.array(interval(logs[pairs[0]] - logs[pairs[1]], ci_prob))[:, row.ravel()]
    return Lines(*lines[:3], np.vstack([lines[3][0], ends]))


def _shares(players: Sequence[Players], pair: Array, offsets: Array) -> list[Array]:
    """Give each term its players' Shapley values: (players, rows)."""
    *cuts, count = np.cumsum([len(each) for each, _ in players]).tolist()
    rows = np.arange(pair.shape[1])

    def log_odds(shown: Array) -> Array:
        parts = zip(players, np.split(shown, cuts), strict=True)
        total: Any = sum(term.together(own)[rows, pair] for term, own in parts)
        return np.subtract(*log_sum_exp(total + offsets[pair], axis=2))

    return np.split(shapley_values(log_odds, count, ORDER_PAIRS), cuts)


def _by_word(
    term: MultinomialTerm, parameters: Parameters, table: Table, pair: Array, whole: Array
) -> tuple[Array, Array, Array, Array]:
    """Give each word the log odds that it has alone, and the length what is left of the text's."""
    data = term.encoded(table)
    sizes, rows = np.diff(data.indptr), np.arange(table.n_rows)
    row = rows.repeat(sizes)
    logs = np.log(np.moveaxis(parameters["probability"][:, data.indices], 0, 2) + SMALLEST)
    logs *= data.data[:, None, None]
    points = contrast(log_sum_exp(logs, axis=2), pair[:, row])
    left = whole - np.bincount(row, points, len(rows))
    odds = contrast(logs.swapaxes(1, 2), pair[:, row])
    words = as_objects(term.labels()[0])[data.indices]
    return (
        np.append(row, rows),
        np.append(words, as_objects([LENGTH_LINE if size else None for size in sizes])),
        np.append(points, left),
        np.vstack([odds, left[:, None].repeat(logs.shape[2], axis=1)]),
    )
