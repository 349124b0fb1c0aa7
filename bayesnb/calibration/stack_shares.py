"""Explain a stack of models by Shapley values, with "not looked at" as the baseline."""

from itertools import chain, compress

import numpy as np
import pandas as pd
from scipy.special import ndtri

from bayesnb.calibration.fitted import Calibration
from bayesnb.calibration.learners.character_grams import GramScores
from bayesnb.calibration.members import Member, Stack
from bayesnb.calibration.sources import TermScores
from bayesnb.families.base import Term
from bayesnb.priors.estimates import BAYES, MAP
from bayesnb.results.explanation import Lines, contrast, prior_lines
from bayesnb.support.indexing import as_objects, own_class
from bayesnb.support.numerics import Array, divide
from bayesnb.support.shapley import shapley_values
from bayesnb.tables.table import Table

# About how many predictions one explanation may cost, where there are too many columns for all.
PREDICTIONS = 90
REST_LINE = "(other)"


def stack_lines(
    fitted: Calibration, table: Table, pair: Array, variance: Array, ci_prob: float
) -> list[Lines]:
    """`variance` (rows, classes) is that of the scores. Larger shares get more of it."""
    stack, terms = fitted.member, fitted.state.terms
    players = [(name, term) for term in terms for name in term.line_names]

    def log_odds(shown: Array) -> Array:
        unseen = compress(players, ~shown)
        hidden = (term.columns if term.has_length else [name] for name, term in unseen)
        return contrast(stack.log_proba(table.hiding(chain.from_iterable(hidden))), pair)

    start = log_odds(np.zeros(len(players), bool))
    shares = shapley_values(log_odds, len(players), max(1, PREDICTIONS // (2 * len(players) or 1)))
    rows = np.arange(table.n_rows)
    lines = [prior_lines(start[None])]
    for (name, term), share in zip(players, shares, strict=True):
        if term.has_length:
            lines.append(_word_lines(stack, term, table, pair, share))
        else:
            lines.append(
                Lines(rows, as_objects([name]).repeat(len(rows)), table.objects(name), share[None])
            )
    total = sum(np.bincount(part.row, np.abs(part.figures[0]), len(rows)) for part in lines)
    density = divide(own_class(variance, pair[0]) + own_class(variance, pair[1]), total)
    z = ndtri((1 + ci_prob) / 2) * np.array([[0], [-1], [1]])
    return [
        part._replace(figures=part.figures + z * np.sqrt(np.abs(part.figures) * density[part.row]))
        for part in lines
    ]


def _word_lines(stack: Member, term: Term, table: Table, pair: Array, share: Array) -> Lines:
    """Give each word what the members make of it, and a last line what is left of the share."""
    assert isinstance(stack.source, Stack)
    row, _, words, _ = term.shares(table, MAP)
    row, words = row[is_word := ~pd.isna(words)], words[is_word]
    scores = np.zeros((len(row), term.n_classes))
    for weight, member in zip(
        stack.weighting.weights(np.zeros((1, 0)))[0], stack.source.members, strict=True
    ):
        source = member.source
        if isinstance(source, GramScores) and [source.column] == list(term.columns):
            scores += (
                weight
                * member.weighting.weights(np.zeros((1, 0)))
                * source.word_scores(table, row, words)
            )
        elif isinstance(source, TermScores):
            weights = weight * member.weighting.weights(source.log_lengths(table))
            for own, place in source.slices():
                if own.columns == term.columns:
                    scores += weights[row, place] * own.shares(table, BAYES).score[: len(row)]
    odds = contrast(scores, pair[:, row])
    rest = share - np.bincount(row, odds, table.n_rows)
    empty = (np.bincount(row, minlength=table.n_rows) == 0) & (rest == 0)
    values = np.append(words, np.where(empty, np.array(None), REST_LINE))
    row = np.append(row, np.arange(table.n_rows))
    return Lines(row, as_objects(term.names).repeat(len(row)), values, np.append(odds, rest)[None])
