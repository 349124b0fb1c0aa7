"""Each column's share of the log odds between two classes.

A model answers a `Query` with `Lines`, by one of two routes.

1. Its score is a sum, so it has lines that add up. `summed_lines` reads them from the terms of
   `NaiveBayes`, the dependence models and a posterior by group. `weighted_lines` reads them from
   those of `Calibrated`.
2. Its score is no sum, as in `AutoBayes` and for sampled columns. `shapley.py` then takes Shapley
   values of the score. A single term that is no sum does the same within itself: see `JointTerm`.

`explanation_frame` makes the lines of either route into the frame that `explain` returns, which
scorecards, plots and the command line read. Importances and worked solutions need every class at
once, so they read the terms' lines before two classes are compared.
"""

from collections.abc import Iterable, Sequence
from itertools import chain
from typing import Any, NamedTuple

import numpy as np
import pandas as pd
from scipy.special import ndtri

from bayesnb.calibration.members import Member
from bayesnb.calibration.sources import TermScores
from bayesnb.families import Lines
from bayesnb.priors.estimates import Estimate
from bayesnb.state import State
from bayesnb.support.blocks import blocks
from bayesnb.support.checks import shown, unknown, warn
from bayesnb.support.indexing import own_class
from bayesnb.support.numerics import Array, choose_classes
from bayesnb.tables import Column, Table, is_missing
from bayesnb.tables.target import find_labels
from bayesnb.uncertainty import FALLBACK_DRAWS, interval
from bayesnb.uncertainty.cumulants import MOST_SKEW, difference, mixture_interval, poorly_matched

PRIOR_LINE = "(prior)"
FIGURES = ["log_odds", "lower", "upper"]


class Query(NamedTuple):
    """Some rows to explain, and how to find the intervals.

    `predictive` is P(class | row): (rows, classes). `pair` holds the position of each row's target
    class, and of the class that it is set against: (2, rows).
    """

    table: Table
    predictive: Array
    pair: Array
    ci_prob: float
    draws: int | None
    rng: np.random.Generator

    def rows(self, which: slice | Array) -> "Query":
        table, predictive = self.table.rows(which), self.predictive[which]
        return self._replace(table=table, predictive=predictive, pair=self.pair[:, which])

    def sides(self, values: Array, row: Array | slice = slice(None)) -> list[Array]:
        """Pick from (lines, ..., classes) the two classes of the `row` that each line is about."""
        return [own_class(values, side) for side in self.pair[:, row]]

    def contrast(self, scores: Array, row: Array | slice = slice(None)) -> Array:
        """Turn scores by class into log odds. A probability of 0 on both sides gives NaN."""
        with np.errstate(invalid="ignore"):
            return np.subtract(*self.sides(scores, row))

    def normal(self, odds: Array, variance: Array) -> Array:
        """Give the figures (lines, 3) of log odds that are taken to be Normal."""
        reach = ndtri((1 + self.ci_prob) / 2) * np.sqrt(variance)
        return np.column_stack([odds, odds - reach, odds + reach])

    def drawn_alone(self, row: int) -> "Query":
        """Ask about one row, by draws from a seed of its own, so that no batch can change it."""
        alone = self.rows(slice(row, row + 1))
        return alone._replace(draws=FALLBACK_DRAWS, rng=np.random.default_rng(0))


def certain(odds: Array) -> Array:
    """Give the figures (lines, 3) of log odds whose intervals have no width yet."""
    return odds[:, None].repeat(3, axis=1)


def prior_lines(figures: Array) -> Lines:
    return Lines.of_rows(PRIOR_LINE, np.full(len(figures), None), figures)


def summed_lines(query: Query, state: State, estimate: Estimate) -> list[Lines]:
    """Give the class prior's lines and then each term's, with intervals from the posterior."""
    table, n_classes = query.table, len(state.classes)
    by_class = [prior_lines(np.tile(state.log_prior(estimate), (table.n_rows, 1)))]
    by_class += [term.lines(table, estimate) for term in state.terms]
    parts = [p._replace(figures=certain(query.contrast(p.figures, p.row))) for p in by_class]
    if query.draws is not None:
        chosen = choose_classes(query.predictive, query.draws, query.rng)
        of_terms = [term.draw_lines(table, chosen, query.rng) for term in state.terms]
        every_draw = [[state.classes.draw(chosen, query.rng)], *of_terms]
        for lines, drawn in zip(parts, every_draw, strict=True):
            _draw_intervals(query, lines, drawn)
        return parts
    of_prior = np.broadcast_to(state.classes.cumulants, (table.n_rows, 2, 3, n_classes))
    cumulants = chain([of_prior], (term.line_cumulants(table) for term in state.terms))
    poor = [_match_intervals(query, *both) for both in zip(parts, cumulants, strict=True)]
    for row in np.unique(np.concatenate(poor)):
        alone = summed_lines(query.drawn_alone(row), state, estimate)
        for lines, own in zip(parts, alone, strict=True):
            lines.figures[lines.row == row] = own.figures
    return parts


def _draw_intervals(query: Query, lines: Lines, parts: Iterable[Array]) -> None:
    """Fill in the intervals from draws of a few lines at a time: (lines, classes, draws)."""
    start = 0
    for drawn in parts:
        place = slice(start, start := start + len(drawn))
        odds = query.contrast(drawn.swapaxes(1, 2), lines.row[place])
        # A class with a fixed probability of 0 makes every draw infinite.
        finite = np.isfinite(odds).any(axis=1)
        lines.figures[place][finite, 1:] = np.transpose(interval(odds[finite], query.ci_prob))


def _match_intervals(query: Query, lines: Lines, cumulants: Array) -> Array:
    """Fill in the intervals from the lines' cumulants, and return the rows that need draws."""
    poor = [np.zeros(0, int)]
    for place in blocks(len(cumulants), cells=2**13):
        row = lines.row[place]
        target, against = (side.transpose(1, 2, 0) for side in query.sides(cumulants[place], row))
        # The row joins the target, or its rival, or neither.
        with np.errstate(invalid="ignore", over="ignore"):
            odds = np.stack(
                [difference(target[a], against[b]) for a, b in [(1, 0), (0, 1), (0, 0)]], 1
            )
        weights = query.predictive[row, query.pair[:, row]]
        weights = np.vstack([weights, (1 - weights.sum(axis=0)).clip(min=0)])
        if query.predictive.shape[1] == 2:
            odds, weights = odds[:, :2], weights[:2]
        unsuited = poorly_matched(odds, MOST_SKEW).any(axis=0)
        poor.append(row[unsuited])
        good = np.flatnonzero(~unsuited & np.isfinite(odds[0]).all(axis=0))
        ends = mixture_interval(odds[..., good], weights[:, good], query.ci_prob)
        ends = np.where(odds[1, 0, good] > 0, ends, odds[0, 0, good])
        lines.figures[place.start + good, 1:] = ends.T
    return np.concatenate(poor)


def weighted_lines(query: Query, member: Member) -> list[Lines]:
    """Give the lines of calibrated terms. Their intervals allow for doubt about the weights."""
    source, weighting, last = member.source, member.weighting, slice(-len(member.base), None)
    assert isinstance(source, TermScores)
    offsets, covariance = member.base + weighting.mode[last], weighting.covariance[last, last]
    a, b = query.pair
    variance = covariance[a, a] + covariance[b, b] - 2 * covariance[a, b]
    parts = [prior_lines(query.normal(offsets[a] - offsets[b], variance))]
    lengths = source.log_lengths(query.table)
    weights, doubt = weighting.weights(lengths), weighting.log_weight_variances(lengths)
    for lines, variances, sources in source.lines(query.table, weights):
        odds = query.contrast(lines.figures, lines.row)
        variance = np.add(*query.sides(variances, lines.row)) + odds**2 * doubt[lines.row, sources]
        figures = weights[lines.row, sources, None] * query.normal(odds, variance)
        parts.append(lines._replace(figures=figures))
    return parts


def class_position(classes: Array, label: Any) -> int:
    position = find_labels(classes, [label])[0] if pd.api.types.is_scalar(label) else -1
    if position < 0:
        raise unknown("class", label, classes.tolist())
    return int(position)


def named_sides(classes: Array, target: Any, against: Any) -> list[int | None]:
    """Find the positions of the two classes to compare, with None for one that was not named."""
    if len(classes) < 2:
        raise ValueError(f"Log odds need two classes, but there is only {shown(classes[0])}.")
    sides = [None if c is None else class_position(classes, c) for c in (target, against)]
    if target is not None and sides[0] == sides[1]:
        raise ValueError(f"target and against must differ; both are {shown(target)}.")
    return sides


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
    lines = Lines.joined(parts)
    codes, names = pd.factorize(lines.column)
    place = np.array([places.get(name, -1) + 1 for name in names])[codes]
    return lines.take(np.argsort(lines.row * (place.max() + 1) + place, kind="stable"))


def explanation_frame(parts: Sequence[Lines], pair: Array, classes: Array) -> pd.DataFrame:
    """Make the frame that `explain` returns, and warn of any row whose lines have no sum."""
    row, column, value, figures = Lines.joined(parts)
    odd = ~np.isfinite(figures[:, 0])
    with np.errstate(invalid="ignore"):
        undefined = np.flatnonzero(np.isnan(np.bincount(row[odd], figures[odd, 0])))
    if len(undefined):
        warn(
            f"In {len(undefined)} row(s), the first being row {undefined[0]}, both classes have "
            "probability 0, so the shares show the zeros but have no sum."
        )
    target, against = (pd.Series(classes).array.take(side[row]) for side in pair)
    labels = {"column": pd.Series(column, dtype=object), "value": pd.Series(value, dtype=object)}
    numbers = dict(zip(FIGURES, figures.T, strict=True))
    columns = {"row": row, "target": target, "against": against, **labels, **numbers}
    return pd.DataFrame(columns, copy=False)
