"""Each column's share of the log odds between two classes."""

from collections.abc import Iterable, Sequence
from itertools import chain
from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from bayesnb.models.state import State
from bayesnb.priors.estimates import Estimate
from bayesnb.results.intervals import MOST_SKEW, difference
from bayesnb.results.shifted_gamma import mixture_interval, poorly_matched
from bayesnb.results.uncertainty import FALLBACK_DRAWS, interval
from bayesnb.support.blocks import blocks
from bayesnb.support.checks import unknown
from bayesnb.support.indexing import as_objects, own_class
from bayesnb.support.numerics import Array, choose_classes
from bayesnb.tables.table import Column, Table, is_missing
from bayesnb.tables.target import find_labels

PRIOR_LINE = "(prior)"


class Lines(NamedTuple):
    """Part of an explanation, with an entry for each line. `figures` is (3, lines)."""

    row: Array
    column: Array
    value: Array
    figures: Array


class Share(NamedTuple):
    """One line of one row, with its score in every class."""

    column: Column
    value: Any
    score: Array


def class_position(classes: Array, label: Any) -> int:
    position = find_labels(classes, [label])[0] if pd.api.types.is_scalar(label) else -1
    if position < 0:
        raise unknown("class", label, classes.tolist())
    return int(position)


def rivals(scores: Array, target: int | None, against: int | None) -> Array:
    """Fill each side that was not given with the most probable class that is left: (2, rows)."""
    left, sides = scores.clip(min=-1e300), []
    left[:, [k for k in (target, against) if k is not None]] = -np.inf
    for given in (target, against):
        sides.append(left.argmax(axis=1) if given is None else np.full(len(left), given))
        left[np.arange(len(left)), sides[-1]] = -np.inf
    return np.array(sides)


def plain_value(value: Any) -> Any:
    """Unwrap a NumPy scalar, and give None for every kind of missing cell."""
    if is_missing(value):
        return None
    return value.item() if isinstance(value, np.number | np.bool_ | np.str_) else value


def contrast(scores: Array, pair: Array) -> Array:
    """Subtract each line's score in one class from that in another. Two zeros give NaN."""
    with np.errstate(invalid="ignore"):
        return own_class(scores, pair[0]) - own_class(scores, pair[1])


def prior_lines(figures: Array) -> Lines:
    rows = np.arange(figures.shape[1])
    return Lines(rows, np.full(len(rows), PRIOR_LINE, object), np.full(len(rows), None), figures)


def lines_of(
    state: State,
    table: Table,
    estimate: Estimate,
    predictive: Array,
    pair: Array,
    ci_prob: float,
    draws: int | None,
    rng: np.random.Generator,
) -> list[Lines]:
    """Split the rows' log odds into the class prior's lines, then each term's."""
    rows, n_classes = np.arange(table.n_rows), len(state.classes)
    points = np.tile(contrast(np.tile(state.log_prior(estimate), (len(rows), 1)), pair), (3, 1))
    lines = [prior_lines(points)]
    for term in state.terms:
        row, name, value, score = term.shares(table, estimate)
        points = np.tile(contrast(score, pair[:, row]), (3, 1))
        lines.append(Lines(row, as_objects(term.line_names)[name], value, points))
    if draws is not None:
        chosen = choose_classes(predictive, draws, rng)
        sources = [term.draw_shares(table, chosen, rng) for term in state.terms]
        for part, drawn in zip(lines, [[state.classes.draw(chosen, rng)], *sources], strict=True):
            _draw_intervals(part, drawn, pair, ci_prob)
        return lines
    of_prior = np.broadcast_to(state.classes.cumulants, (len(rows), 2, 3, n_classes))
    every = chain([of_prior], (term.share_cumulants(table) for term in state.terms))
    poor = [
        _match_intervals(*both, predictive, pair, ci_prob)
        for both in zip(lines, every, strict=True)
    ]
    for i in np.unique(np.concatenate(poor)):
        alone, seed = slice(i, i + 1), np.random.default_rng(0)
        exact = lines_of(
            state,
            table.rows(alone),
            estimate,
            predictive[alone],
            pair[:, alone],
            ci_prob,
            FALLBACK_DRAWS,
            seed,
        )
        for part, drawn_part in zip(lines, exact, strict=True):
            part.figures[1:, part.row == i] = drawn_part.figures[1:]
    return lines


def _draw_intervals(lines: Lines, parts: Iterable[Array], pair: Array, ci_prob: float) -> None:
    start = 0
    for drawn in parts:
        place = slice(start, start := start + len(drawn))
        odds = contrast(drawn.swapaxes(1, 2), pair[:, lines.row[place]])
        # A class with a fixed probability of 0 makes every draw infinite.
        finite = np.isfinite(odds).any(axis=1)
        lines.figures[1:, place][:, finite] = interval(odds[finite], ci_prob)


def _match_intervals(
    lines: Lines, cumulants: Array, predictive: Array, pair: Array, ci_prob: float
) -> Array:
    """Fill in the lines' intervals, and return the rows that need draws instead."""
    poor = [np.zeros(0, int)]
    for place in blocks(len(cumulants), cells=2**13):
        row = lines.row[place]
        target, against = (own_class(cumulants[place], k[row]).transpose(1, 2, 0) for k in pair)
        # The row joins the target, or its rival, or neither.
        with np.errstate(invalid="ignore", over="ignore"):
            odds = np.stack(
                [difference(target[a], against[b]) for a, b in [(1, 0), (0, 1), (0, 0)]], 1
            )
        weights = predictive[row, pair[:, row]]
        weights = np.vstack([weights, (1 - weights.sum(axis=0)).clip(min=0)])
        if predictive.shape[1] == 2:
            odds, weights = odds[:, :2], weights[:2]
        unsuited = poorly_matched(odds, MOST_SKEW).any(axis=0)
        poor.append(row[unsuited])
        good = np.flatnonzero(~unsuited & np.isfinite(odds[0]).all(axis=0))
        ends = mixture_interval(odds[..., good], weights[:, good], ci_prob)
        lines.figures[1:, place.start + good] = np.where(
            odds[1, 0, good] > 0, ends, odds[0, 0, good]
        )
    return np.concatenate(poor)


def column_places(state: State) -> dict[Column, int]:
    """Give each name in the terms the position of its first column."""
    first: dict[Column, Column] = {}
    for term in state.terms:
        for names in (term.names, term.line_names):
            first |= dict(zip(names, term.columns, strict=False))
    wanted = set(first.values())
    places = {column: j for j, column in enumerate(state.schema.columns) if column in wanted}
    return {name: places[column] for name, column in first.items()}


def in_column_order(parts: list[Lines], places: dict[Column, int]) -> Lines:
    """Join lines, which come family by family, in the order of the rows and the user's columns."""
    row, column, value, figures = (
        np.concatenate(each, axis=-1) for each in zip(*parts, strict=True)
    )
    codes, names = pd.factorize(column)
    place = np.array([places.get(name, -1) + 1 for name in names])[codes]
    order = np.argsort(row * (place.max() + 1) + place, kind="stable")
    return Lines(row[order], column[order], value[order], figures[:, order])


def explanation_frame(blocks: Sequence[Lines], pair: Array, classes: Array) -> pd.DataFrame:
    row, column, value, figures = (
        np.concatenate(each, axis=-1) for each in zip(*blocks, strict=True)
    )
    sides = {
        name: pd.Series(classes).array.take(side[row])
        for name, side in zip(["target", "against"], pair, strict=True)
    }
    labels = {"column": pd.Series(column, dtype=object), "value": pd.Series(value, dtype=object)}
    numbers = dict(zip(["log_odds", "lower", "upper"], figures, strict=True))
    return pd.DataFrame({"row": row, **sides, **labels, **numbers}, copy=False)


def shares_of_row(state: State, row: Table, estimate: Estimate) -> list[Share]:
    """Split one row's log p(row, class): the class prior's part, then the columns' in order."""
    parts = []
    for term in state.terms:
        if term.line_names == term.names:
            lines = zip(*term.shares(row, estimate), strict=True)
            parts += [Share(term.names[name], value, score) for _, name, value, score in lines]
        else:
            values = tuple(row.objects(column)[0] for column in term.columns)
            parts.append(Share(term.names[0], values, term.scores(row, estimate)[0]))
    places = column_places(state)
    parts.sort(key=lambda share: places[share.column])
    return [Share(PRIOR_LINE, None, state.log_prior(estimate)), *parts]
