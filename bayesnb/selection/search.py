"""Improve on the inferred families, by leave-one-out.

In turn it chooses each column's shape, which empty cells are evidence, which columns to model
together as one MultivariateGaussian (the "group"), and the smoothing.
"""

from collections.abc import Callable, Iterable, Sequence
from dataclasses import replace
from functools import partial
from typing import Any, NamedTuple

import numpy as np

from bayesnb.families import Smoothing, by_family
from bayesnb.families.dirichlet.categorical import Categorical
from bayesnb.families.normal.gaussian import Gaussian
from bayesnb.families.wishart.multivariate_gaussian import MultivariateGaussian
from bayesnb.groups import observations
from bayesnb.priors import Dirichlet
from bayesnb.selection.shapes import (
    MARGIN,
    Values,
    asinh_scale,
    choose_shapes,
    missingness_evidence,
    with_missing_as_evidence,
)
from bayesnb.selection.trials import Choice, Trials
from bayesnb.support.numerics import Array
from bayesnb.tables import Column, Columns, Table
from bayesnb.tables.target import Target

# Bounds on time and memory: the size of the group, and the sample that the search uses.
MOST_COLUMNS, MOST_COVARIANCES = 300, 2_000_000
MOST_ROWS, MOST_SCORES = 3000, 2**25
# The rest are tuned defaults, with no derivation. benchmarks/quality.py judges them.
# At most this share of the rows may have an empty cell in the group.
MOST_INCOMPLETE = 0.25
# A column with one value in more rows than this is far from Normal.
MOST_SPIKE = 0.7
# The settings that are tried for the group.
STRENGTHS = 20.0, 200.0, 2000.0
RIDGE_STEP = 5.0
# The share of the loss that a group must save, where that is less than the usual margin.
LEAST_GAIN = 0.03
SMOOTHINGS = 1.0, 0.1, 0.3, 3.0, 10.0
# In nats: the log Bayes factor that makes an empty cell worth trying as evidence.
LEAST_MISSINGNESS = 2.0


class Group(NamedTuple):
    """`loss` is that of the whole model, and `scores` are the group's own."""

    loss: float
    term: Any
    scores: Array


def best_group(
    trials: Trials, values: dict[Column, Values], loss: Callable[[Columns, Array], float]
) -> Group | None:
    """Search one setting at a time. `loss` judges the model with a group's scores in place."""
    complete = _mostly_complete(trials, [c for c in values if len(values[c].distinct) > 1])
    many = (c for c in complete if not values[c].are_few)
    smooth = [c for c in many if values[c].mass.max() < MOST_SPIKE * values[c].mass.sum()]
    options = [each for each in dict.fromkeys(map(tuple, (smooth, complete))) if len(each) > 1]
    if not options:
        return None
    scales = {column: asinh_scale(values[column]) for column in complete}

    def judged(term: Any, **settings: Any) -> Group:
        term = replace(term, family=replace(term.family, **settings))
        scores = trials.left_out(term)[:, 0]
        return Group(loss(term.columns, scores), term, scores)

    def fitted(columns: Columns, transformed: bool) -> Any:
        asinh = {column: scales[column] for column in columns if transformed and scales[column]}
        return trials.fit(MultivariateGaussian(asinh=asinh), columns)[0]

    def least(groups: Iterable[Group]) -> Group:
        return min(groups, key=lambda group: round(group.loss, 6))

    first = fitted(options[0], True)
    best = least(judged(first, strength=strength) for strength in STRENGTHS)
    for step in (RIDGE_STEP, 1 / RIDGE_STEP):
        for _ in range(2):
            trial = judged(best.term, ridge=float(f"{best.term.default.ridge * step:.2g}"))
            if trial.loss > best.loss - 0.5:
                break
            best = trial
        if best.term.family.ridge:
            break
    others = [fitted(columns, True) for columns in options[1:]]
    others += [fitted(options[0], False)] if first.family.asinh else []
    settings = {"strength": best.term.family.strength, "ridge": best.term.family.ridge}
    return least([best, *(judged(term, **settings) for term in others)])


def _mostly_complete(trials: Trials, columns: list[Column]) -> list[Column]:
    most = min(MOST_COLUMNS, int((MOST_COVARIANCES / trials.target.n_classes) ** 0.5))
    missing = np.isnan(trials.table.numbers(columns)) if columns else np.zeros((0, 0))
    weights = trials.target.row_weights()
    kept, incomplete = [], np.zeros(len(weights), bool)
    for j in np.argsort(missing.sum(axis=0), kind="stable")[:most]:
        if weights @ (incomplete | missing[:, j]) <= MOST_INCOMPLETE * weights.sum():
            incomplete |= missing[:, j]
            kept.append(j)
    return [columns[j] for j in sorted(kept)]


def choose_families(
    table: Table, target: Target, inferred: dict[Column, Any], smoothing: Smoothing
) -> dict[Column, Choice]:
    """Improve on the `inferred` families. The smoothing is chosen only if it is the default."""
    if target.n_classes < 2 or not inferred:
        return {}
    search = Search(_sample(table, target, inferred, smoothing), inferred)
    if not table.is_sparse:
        search.choose_shapes(partial(_is_positive, table))
        search.choose_missing()
    search.choose_group_and_smoothing(SMOOTHINGS if smoothing == 1 else ())
    return search.choices


def _sample(
    table: Table, target: Target, inferred: dict[Column, Any], smoothing: Smoothing
) -> Trials:
    """Take enough rows to choose by, with each row's copies as its weight."""
    width = 1 if table.is_sparse else len(inferred)
    most = int(np.clip(MOST_SCORES // (width * target.n_classes), 200, MOST_ROWS))
    if table.n_rows > most:
        rows = np.sort(np.random.default_rng(0).choice(table.n_rows, most, replace=False))
        table, target = table.rows(rows), target.rows(rows)
        table.large = False
    trials = Trials(table, target, smoothing)
    terms = [term for both in by_family(inferred) for term in trials.fit(*both)]
    found = observations(terms, table, target)
    return Trials(found.of(table), found.target, smoothing)


def _is_positive(table: Table, column: Column, spike: float | None) -> bool:
    """Whether every value but the spike is positive, in all rows and not just the sample."""
    x = table.numbers([column])
    return not ((x <= 0) & (x != spike)).any()


class Search:
    """Holds the choices so far, and the leave-one-out scores of each column under its own."""

    def __init__(self, trials: Trials, inferred: dict[Column, Any]) -> None:
        self.trials = trials
        self.choices = {column: Choice(family, "") for column, family in inferred.items()}
        self.values: dict[Column, Values] = {}
        self.scores: dict[Column, Array] = {}

    def choose_shapes(self, can_log: Callable[[Column, float | None], bool]) -> None:
        table, weights = self.trials.table, self.trials.target.row_weights()
        numbers = [c for c, choice in self.choices.items() if choice.family == Gaussian()]
        for term in self.trials.fit(Gaussian(), numbers) if numbers else ():
            for column, is_constant in zip(term.columns, term.statistics.constant, strict=True):
                x = table.numbers([column])[:, 0]
                # Values that differ only by rounding have no shape, and are not levels or a spike.
                is_noise = is_constant and np.fmin.reduce(x) < np.fmax.reduce(x)
                self.values[column] = Values.of(x * np.nan if is_noise else x, weights)
        shapes, self.scores = choose_shapes(self.trials, self.values, can_log)
        labels = [c for c, choice in self.choices.items() if choice.family == Categorical()]
        self.scores |= self.trials.scores(Categorical(), labels)
        self.choices |= shapes
        for column in filter(table.holds_numbers, labels):
            self._choose([column], Categorical(), "it has only 2 values")

    def choose_missing(self) -> None:
        """Count a column's empty cells as evidence where that lowers the loss.

        Columns are often empty together, so each must add to those chosen before it.
        """
        table, target = self.trials.table, self.trials.target
        evidence = {}
        for column in self.scores:
            if column in self.values:
                empty = np.isnan(table.numbers([column])[:, 0])
            else:
                empty = table.labels(column)[0] < 0
            if empty.any():
                evidence[column] = missingness_evidence(empty, target)
        total = sum(self.scores.values(), np.zeros(1))
        for column in sorted(evidence, key=lambda column: -evidence[column]):
            if evidence[column] < LEAST_MISSINGNESS:
                break
            family = with_missing_as_evidence(self.choices[column].family)
            scores = self.trials.scores(family, [column])[column]
            changed = total + scores - self.scores[column]
            if (gain := self.trials.loss(total) - self.trials.loss(changed)) > 0:
                reason = f"an empty cell helps to predict, by {gain:.1f} nats"
                self._choose([column], family, reason)
                self.scores[column] = scores
                total = changed
                self.values.pop(column, None)

    def _choose(self, columns: Columns, family: Any, reason: str) -> None:
        for column in columns:
            reasons = filter(None, [self.choices[column].reason, reason])
            self.choices[column] = Choice(family, "; ".join(reasons))

    def choose_group_and_smoothing(self, smoothings: Sequence[float]) -> None:
        trials = self.trials
        families = {column: choice.family for column, choice in self.choices.items()}
        # The families with a Dirichlet are smoothed together: first texts, and then labels.
        texts = by_family({c: family for c, family in families.items() if c not in self.scores})
        levels = {c: f for c, f in families.items() if isinstance(f, Categorical)}
        smoothed = {c: family for c, family in levels.items() if c not in self.values}
        labels = by_family(smoothed)
        own = {c: scores for c, scores in self.scores.items() if c not in smoothed}
        numbers = sum(own.values(), np.zeros(1))
        of_texts, of_labels = (self._smoothed(each, smoothings) for each in (texts, labels))
        usual = next(iter(of_labels.values()))
        words = self._choose_smoothing(texts, of_texts, numbers + usual)

        def loss(columns: Columns, scores: Array | float) -> float:
            rest = numbers + words + scores - sum(own[column] for column in columns)
            return min(trials.loss(rest + each) for each in of_labels.values())

        group = best_group(trials, self.values, loss)
        if group and (gain := loss((), 0.0) - group.loss) > min(MARGIN, LEAST_GAIN * group.loss):
            reason = f"as a group, these predict better than on their own, by {gain:.1f} nats"
            self.choices |= dict.fromkeys(group.term.columns, Choice(group.term.family, reason))
            numbers = numbers + group.scores - sum(own[column] for column in group.term.columns)
        self._choose_smoothing(labels, of_labels, numbers + words)

    def _smoothed(
        self, groups: list[tuple[Any, Columns]], smoothings: Sequence[float]
    ) -> dict[Any, Array]:
        """Sum the columns' scores under each smoothing; the first is the model's own."""
        terms = [term for group in groups for term in self.trials.fit(*group)]
        totals = {}
        for smoothing in (terms and smoothings) or [self.trials.smoothing]:
            each = (self.trials.left_out(replace(term, smoothing=smoothing)) for term in terms)
            totals[smoothing] = sum((scores.sum(axis=1) for scores in each), np.zeros(1))
        return totals

    def _choose_smoothing(
        self, groups: list[tuple[Any, Columns]], scores: dict[Any, Array], rest: Array
    ) -> Array:
        losses = {smoothing: self.trials.loss(rest + each) for smoothing, each in scores.items()}
        usual = next(iter(losses))
        best = min(losses, key=losses.__getitem__)
        if (gain := losses[usual] - losses[best]) < MARGIN:
            return scores[usual]
        for family, columns in groups:
            reason = f"smoothing of {best:g} predicts better than 1, by {gain:.1f} nats"
            self._choose(columns, replace(family, prior=Dirichlet(best)), reason)
        return scores[best]
