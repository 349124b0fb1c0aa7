"""What `Calibrated` and `AutoBayes` share."""

from abc import abstractmethod
from copy import copy
from dataclasses import replace
from typing import Any, Self

import numpy as np
from scipy.special import ndtri

from bayesnb.calibration.conformal import log_odds, thresholds
from bayesnb.calibration.fitted import Calibration, Fitted
from bayesnb.estimators.base import FittedAtOnce
from bayesnb.estimators.closed_form import ClosedFormClassifier
from bayesnb.estimators.explaining import Explains
from bayesnb.models.classes import Classes
from bayesnb.models.copies import independent_rows
from bayesnb.models.planning import first_table
from bayesnb.models.state import State
from bayesnb.priors.estimates import BAYES
from bayesnb.support.blocks import serial_blas
from bayesnb.support.checks import check_fraction
from bayesnb.support.indexing import own_class
from bayesnb.support.numerics import Array, divide, stratified_uniforms
from bayesnb.tables.table import Table
from bayesnb.tables.target import Target, labelled_rows

MOST_CLASSES = 5_000


class CalibratedClassifier(Explains, FittedAtOnce):
    @property
    def _calibration(self) -> Calibration:
        return self._fitted("_learned")

    @property
    def _state(self) -> State:
        return self._calibration.state

    @abstractmethod
    def _plain_model(self) -> ClosedFormClassifier:
        """Return the unfitted model whose terms are calibrated."""

    @abstractmethod
    def _calibrate(self, model: ClosedFormClassifier, table: Table, target: Target) -> Fitted: ...

    @serial_blas
    def fit(self, X: Any, y: Any, sample_weight: Any = None) -> Self:
        """Learn from these rows, with no held-out split.

        A weight of w equals w copies of the row. Copies make a row matter more beside the others,
        but are not taken for more data, unless chance would give that many equal rows.
        """
        model = self._plain_model()
        table, listed = labelled_rows(copy(first_table(X, model.features)), y, sample_weight)
        table.keeps_tokens = True
        _check_classes(listed, type(self).__name__)
        model._fit(table, listed.labels[listed.codes], listed.weights)
        rows, target = independent_rows(model._state.terms, table, listed)
        _check_classes(target, type(self).__name__)
        if not np.array_equal(rows, np.arange(table.n_rows)) or listed.weights is not None:
            table = table.rows(rows)
            model._fit(table, target.labels[target.codes], target.weights)
        listed, target = listed.among(model.classes_), target.among(model.classes_)
        member, left_out, scored, prior, notes = self._calibrate(model, table, target)

        # A class's total weight says nothing of its columns. It only moves the class prior.
        counts = listed.totals() * (target.totals().sum() / listed.totals().sum())
        state = replace(model._state, classes=replace(model._state.classes, counts=counts))
        shift = state.log_prior(BAYES) - prior
        scores = own_class(log_odds(left_out + shift), scored.codes)
        weights = scored.row_weights() * divide(counts, target.totals())[scored.codes]
        member = replace(member, base=member.base + shift)
        self._learned = Calibration(state, member, scores, scored.codes, notes, weights)
        return self

    def _change_class_prior(self, class_prior: Any, classes: Classes) -> None:
        fitted, state = self._calibration, replace(self._state, classes=classes)
        shift = state.log_prior(BAYES) - fitted.state.log_prior(BAYES)
        member = replace(fitted.member, base=fitted.member.base + shift)
        self._learned = replace(fitted, state=state, member=member)

    @serial_blas
    def _scores(self, table: Table) -> Array:
        return self._calibration.member.log_proba(table)

    def _normal_scores(self, table: Table) -> tuple[Array, Array]:
        """Give the log probabilities, and the variances of the Normal scores behind them.

        With means half a variance below these, and above in the class that the row joins, the
        scores' softmax averages to the probabilities exactly.
        """
        member = self._calibration.member
        return table.remember(member, lambda: member.log_proba_and_variance(table), always=True)

    def _predictive(self, table: Table) -> Array:
        return np.exp(self._normal_scores(table)[0])

    def _draw_scores(self, table: Table, chosen: Array, rng: np.random.Generator) -> Array:
        logs, variance = (part[..., None] for part in self._normal_scores(table))
        joins = chosen[:, None] == np.arange(logs.shape[1])[:, None]
        normals = ndtri([stratified_uniforms(chosen.shape[1], rng) for _ in self.classes_])
        return logs + (joins - 0.5) * variance + np.sqrt(variance) * normals

    def _cumulants(self, table: Table) -> tuple[Array, float]:
        logs, variance = self._normal_scores(table)
        cases = [[logs + side * variance, variance, np.zeros(logs.shape)] for side in (-0.5, 0.5)]
        return np.moveaxis(np.array(cases), 2, 0)[:, None], 1.0

    def predict_set(self, X: Any, coverage: float = 0.9, per_class: bool = False) -> Array:
        """Return a boolean (rows, classes) mask that holds the true class with about `coverage`.

        A class is in the set if its probability is not among the lowest that training rows' true
        classes got when left out. A set can be empty. With `per_class`, the coverage holds within
        each class. With too few rows for the coverage, every class is in, with a warning.
        """
        fitted, table = self._calibration, self._table(X)
        coverage = check_fraction("coverage", coverage)
        weights = np.ones(len(fitted.truth)) if fitted.weights is None else fitted.weights
        least = thresholds(
            fitted.scores, Target(self.classes_, fitted.truth, weights), coverage, bool(per_class)
        )
        return self._normalised(table, log_odds) >= least - 1e-9


def _check_classes(target: Target, model: str) -> None:
    classes, rows = target.n_classes, len(target.codes)
    if classes > MOST_CLASSES:
        raise ValueError(
            f"y has {classes:,} classes, and {model} takes at most {MOST_CLASSES:,}. If y is not "
            "an ID, group the rare classes or use NaiveBayes."
        )
    if classes >= 20 and classes > 0.8 * rows:
        raise ValueError(
            f"y looks like an ID: it has {classes:,} classes in {rows:,} rows. {model} needs "
            "classes that recur. NaiveBayes can learn from one row a class."
        )
