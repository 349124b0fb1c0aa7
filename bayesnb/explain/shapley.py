"""The second route to an explanation: Shapley values of log odds that are no sum.

`stack_lines` and `sampled_lines` each find the columns' shares, have `shapley_lines` label them,
and then put intervals on the lines.
"""

from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from typing import Any, NamedTuple

import numpy as np

from bayesnb.calibration import Calibration
from bayesnb.ensemble.meaning import Meaning
from bayesnb.explain import Query, certain, prior_lines, summed_lines
from bayesnb.families import Lines, Term
from bayesnb.families.contract import FamilyTerm, Parameters
from bayesnb.families.dirichlet.multinomial import LENGTH_LINE
from bayesnb.priors.estimates import BAYES
from bayesnb.state import State
from bayesnb.support.blocks import blocks
from bayesnb.support.indexing import as_objects
from bayesnb.support.numerics import SMALLEST, Array, divide, log_sum_exp, softmax
from bayesnb.support.shapley import shapley_values
from bayesnb.tables import Table
from bayesnb.uncertainty import interval

REST_LINE, MEANING_LINE = "(other)", "(meaning)"
# Sampled columns are independent in the posterior, so they hardly interact and need few orders.
ORDER_PAIRS = 2
# A share that is a smaller part than this of its row's is rounding error, as a missing cell's is.
ROUNDING = 1e-13


def shapley_lines(
    table: Table,
    terms: Sequence[Term],
    shares: Array,
    word_lines: Callable[[Any], Lines],
    rest_line: str,
) -> Iterator[Lines]:
    """Yield each term's lines, whose figures are just the shares: (lines,).

    `shares` has a row for each of the terms' `line_names`. A text counts as one column.
    `word_lines` gives its words their shares, and a line whose value is `rest_line` takes the rest.
    """
    shares[np.abs(shares) < ROUNDING * np.abs(shares).sum(axis=0).clip(min=1)] = 0.0
    for term, own in zip(terms, _by_term(shares, terms), strict=False):
        if not term.has_length:
            yield term.label_lines(table, own.ravel())
            continue
        words = word_lines(term)
        rest = own[0] - np.bincount(words.row, words.figures, table.n_rows)
        empty = (np.bincount(words.row, minlength=table.n_rows) == 0) & (rest == 0)
        values = as_objects([rest_line, None])[empty.astype(int)]
        yield Lines.joined([words, Lines.of_rows(term.names[0], values, rest)])


def _by_term(lines: Array, terms: Iterable[Term]) -> list[Array]:
    return np.split(lines, np.cumsum([len(term.line_names) for term in terms], dtype=int)[:-1])


def stack_lines(query: Query, fitted: Calibration, variance: Array) -> list[Lines]:
    """Explain a stack. Its scores' `variance`, (rows, classes), goes to the lines by their size."""
    table, stack, terms = query.table, fitted.member, fitted.state.terms

    shares = {name: np.zeros(table.n_rows) for term in terms for name in term.line_names}
    meanings = []
    for name, logits in stack.shares(table):
        if isinstance(name, Meaning):
            values = np.full(table.n_rows, MEANING_LINE, object)
            lines = Lines.of_rows(name.column, values, query.contrast(logits))
            meanings.append(lines.take(np.flatnonzero(logits.any(axis=1))))
        else:
            shares[name] += query.contrast(logits)

    def word_lines(term: Term) -> Lines:
        words = term.label_lines(table, np.zeros((term.encoded(table).nnz, term.n_classes)))
        scores = words.figures + stack.word_scores(table, term.columns, words)
        return words._replace(figures=query.contrast(scores, words.row))

    parts = [prior_lines(query.contrast(stack.log_proba(table.hiding(table.columns)))), *meanings]
    parts += shapley_lines(
        table, terms, np.reshape([*shares.values()], (-1, table.n_rows)), word_lines, REST_LINE
    )
    total = sum(np.bincount(lines.row, np.abs(lines.figures), table.n_rows) for lines in parts)
    a_nat = divide(np.add(*query.sides(variance)), total)
    return [
        lines._replace(figures=query.normal(lines.figures, abs(lines.figures) * a_nat[lines.row]))
        for lines in parts
    ]


class ByDraw(NamedTuple):
    """A term's log likelihoods under each draw of its parameters, as (rows, classes, draws).

    `each` has them for each of the term's `line_names`, on a first axis. `together` gives them for
    those that a mask shows.
    """

    each: Array
    together: Callable[[Array], Array]


def by_draw(term: FamilyTerm, parameters: Parameters, table: Table) -> ByDraw:
    data, count = term.encoded(table), len(term.line_names)

    def together(shown: Array) -> Array:
        cells = data if shown.all() else term.hidden(data, shown)
        return np.moveaxis(term.log_likelihood(parameters, cells, np), 0, 2)

    if not term.is_additive:
        return ByDraw(shapley_values(together, term.line_names, ORDER_PAIRS), together)
    each = np.array([together(alone) for alone in np.eye(count, dtype=bool)], order="C")
    return ByDraw(each, lambda shown: np.tensordot(shown * 1.0, each, 1))


def sampled_lines(
    query: Query, exact: State, sampled: Mapping[Any, Parameters], class_offsets: Array
) -> list[Lines]:
    """Explain a model with some terms in closed form, and draws for each of the `sampled` ones.

    `class_offsets` is what each draw adds to the log class probabilities: (draws, classes).
    """
    parts, offsets = summed_lines(query, exact, BAYES), class_offsets.T
    if offsets.any():
        pairs, which = np.unique(query.pair, return_inverse=True, axis=1)
        ends = np.transpose(interval(np.subtract(*offsets[pairs]), query.ci_prob))
        parts[0].figures[:, 1:] = parts[0].figures[:, :1] + ends[which.ravel()]
    evenly = (np.arange(len(class_offsets)) + 0.5) / len(class_offsets)
    uniforms = evenly if query.draws is None else query.rng.random(query.draws)
    width = sum(len(term.line_names) for term in sampled) * offsets.size
    rest = exact.joint(query.table, BAYES)
    for rows in blocks(query.table.n_rows if sampled else 0, width, 2**20):
        block = _of_draws(query.rows(rows), sampled, offsets, rest[rows], uniforms)
        parts += [lines._replace(row=lines.row + rows.start) for lines in block]
    return parts


def _of_draws(
    query: Query, sampled: Mapping[Any, Parameters], offsets: Array, rest: Array, uniforms: Array
) -> Iterator[Lines]:
    """Yield the sampled terms' lines. `rest` is log p(class, other columns): (rows, classes)."""
    table, rows = query.table, np.arange(query.table.n_rows)
    logs = {term: by_draw(term, parameters, table) for term, parameters in sampled.items()}
    # Each term's lines under each draw: (lines, classes, draws).
    drawn = {term: each.reshape(-1, *offsets.shape) for term, (each, _) in logs.items()}
    drawn |= {term: _of_words(term, sampled[term], table) for term in sampled if term.has_length}

    def log_odds(masks: Array) -> Array:
        shown = zip(logs.values(), _by_term(masks, sampled), strict=True)
        total: Any = sum(term.together(mask)[rows, query.pair] for term, mask in shown)
        return np.subtract(*log_sum_exp(total + offsets[query.pair], axis=2))

    def word_lines(term: Term) -> Lines:
        words = term.label_lines(table, log_sum_exp(drawn[term], axis=2))
        return words._replace(figures=query.contrast(words.figures, words.row))

    # A row is evidence about θ, so a draw counts in proportion to p(row | θ).
    joint = rest[:, :, None] + offsets + sum(each.sum(axis=0) for each, _ in logs.values())
    mass = softmax(log_sum_exp(joint, axis=1)).cumsum(axis=1)
    picks = np.array([row.searchsorted(uniforms) for row in mass]).clip(max=mass.shape[1] - 1)
    shares = shapley_values(log_odds, [n for term in sampled for n in term.line_names], ORDER_PAIRS)
    parts = shapley_lines(table, list(sampled), shares, word_lines, LENGTH_LINE)
    for lines, scores in zip(parts, drawn.values(), strict=True):
        row, figures = lines.row[: len(scores)], certain(lines.figures)
        odds = np.take_along_axis(query.contrast(scores.swapaxes(1, 2), row), picks[row], axis=1)
        figures[: len(row), 1:] = np.transpose(interval(odds, query.ci_prob))
        yield lines._replace(figures=figures)


def _of_words(term: FamilyTerm, parameters: Parameters, table: Table) -> Array:
    """Give each word of each row its log likelihood alone: (words, classes, draws)."""
    data = term.encoded(table)
    logs = np.log(np.moveaxis(parameters["probability"][:, data.indices], 0, 2) + SMALLEST)
    return logs * data.data[:, None, None]
