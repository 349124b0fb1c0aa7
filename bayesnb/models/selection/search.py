"""Choose the shapes, then which empty cells are evidence, the group, and the smoothing."""

from collections.abc import Callable, Sequence
from dataclasses import replace
from functools import partial
from typing import Any

import numpy as np

from bayesnb.families.base import Smoothing, by_family
from bayesnb.families.categorical import Categorical
from bayesnb.families.gaussian import Gaussian
from bayesnb.models.copies import independent_rows
from bayesnb.models.selection.grouping import best_group
from bayesnb.models.selection.shapes import (
    MARGIN,
    Values,
    choose_shapes,
    missingness_evidence,
    with_missing_as_evidence,
)
from bayesnb.models.selection.trials import Choice, Trials
from bayesnb.priors.distributions import Dirichlet
from bayesnb.support.numerics import Array
from bayesnb.tables.table import Column, Columns, Table
from bayesnb.tables.target import Target

MOST_ROWS, MOST_SCORES = 3000, 2**25
# The share of the loss that a group must save, where that is less than the usual margin.
LEAST_GAIN = 0.03
SMOOTHINGS = 1.0, 0.1, 0.3, 3.0, 10.0
# In nats: the log Bayes factor that makes an empty cell worth trying as evidence.
LEAST_MISSINGNESS = 2.0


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
    rows, target = independent_rows(terms, table, target)
    return Trials(
        table if np.array_equal(rows, np.arange(table.n_rows)) else table.rows(rows),
        target,
        smoothing,
    )


def _is_positive(table: Table, column: Column, spike: float | None) -> bool:
    """Look at every row, since LogNormal refuses even one that is not."""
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

    def choose_missing(self) -> None:
        """Columns are often empty together, so each must add to those before it."""
        table, target, evidence = self.trials.table, self.trials.target, {}
        for column in self.scores:
            empty = (
                np.isnan(table.numbers([column])[:, 0])
                if column in self.values
                else table.labels(column)[0] < 0
            )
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
                self._choose(
                    [column], family, f"an empty cell helps to predict, by {gain:.1f} nats"
                )
                self.scores[column], total = scores, changed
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
        labels = by_family(
            {
                c: f
                for c, f in families.items()
                if isinstance(f, Categorical) and c not in self.values
            }
        )
        own = {
            c: s
            for c, s in self.scores.items()
            if c in self.values or not isinstance(families[c], Categorical)
        }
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
        return {
            s: sum(
                (self.trials.left_out(replace(term, smoothing=s)).sum(axis=1) for term in terms),
                np.zeros(1),
            )
            for s in (terms and smoothings) or [self.trials.smoothing]
        }

    def _choose_smoothing(
        self, groups: list[tuple[Any, Columns]], scores: dict[Any, Array], rest: Array
    ) -> Array:
        losses = {smoothing: self.trials.loss(rest + each) for smoothing, each in scores.items()}
        usual, best = next(iter(losses)), min(losses, key=losses.__getitem__)
        if (gain := losses[usual] - losses[best]) < MARGIN:
            return scores[usual]
        for family, columns in groups:
            reason = f"smoothing of {best:g} predicts better than 1, by {gain:.1f} nats"
            self._choose(columns, replace(family, prior=Dirichlet(best)), reason)
        return scores[best]
