"""What `Calibrated` and `AutoBayes` share."""

from abc import abstractmethod
from copy import copy
from dataclasses import replace
from typing import Any, ClassVar, Self

import numpy as np
from scipy.special import ndtri

from bayesnb.calibration.conformal import log_odds, thresholds
from bayesnb.calibration.fitted import Calibration, Fitted, finite_log_prior, following_prior
from bayesnb.calibration.kept_rows import KeptRows
from bayesnb.calibration.members import Member
from bayesnb.calibration.misfit import Misfit
from bayesnb.calibration.sources import TermScores
from bayesnb.calibration.weights import SourceScores
from bayesnb.estimators.asking import ValuesInformation
from bayesnb.estimators.base import refused
from bayesnb.estimators.closed_form import ClosedFormClassifier
from bayesnb.estimators.explaining import Explains
from bayesnb.models.classes import Classes
from bayesnb.models.copies import independent_rows
from bayesnb.models.deciles import with_deciles
from bayesnb.models.planning import first_table
from bayesnb.models.state import State
from bayesnb.results.prevalence import Reference
from bayesnb.support.blocks import serial_blas
from bayesnb.support.checks import check_factor, check_fraction
from bayesnb.support.numerics import Array, stratified_uniforms
from bayesnb.tables.schema import Schema
from bayesnb.tables.table import Table
from bayesnb.tables.target import Target, labelled_rows

MOST_CLASSES = 5_000
# A first batch of fewer rows may well hold each class just once.
FEWEST_ROWS_OF_AN_ID = 100


class CalibratedClassifier(ValuesInformation, Explains):
    forget, merge = map(refused, ["forget", "merge"])
    _misfit: ClassVar[Misfit]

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

    @abstractmethod
    def _updated(self, table: Table, listed: Target, classes: Any) -> Calibration:
        """Return what is learned once these rows are too."""

    def _keep(self, schema: Schema, table: Table, listed: Target) -> KeptRows | None:
        return None

    def fit(self, X: Any, y: Any, sample_weight: Any = None) -> Self:
        """Learn from these rows, with no held-out split.

        A weight of w equals w copies of the row. Copies make a row matter more beside the others,
        but are not taken for more data, unless chance would give that many equal rows.
        """
        model = self._plain_model()
        table, listed = labelled_rows(first_table(X, model.features), y, sample_weight)
        check_classes(listed, type(self).__name__)
        blank = model._blank(table)
        blank = replace(blank, classes=blank.classes.named_like(y))
        fitted = self._learn(blank, table, listed, whole=True)
        fitted.state.check_labels()
        self._learned = replace(fitted, state=with_deciles(fitted.state, table, listed))
        return self

    @serial_blas
    def _learn(
        self, blank: State, table: Table, listed: Target, whole: bool = False
    ) -> Calibration:
        model, table = self._plain_model(), copy(table)
        table.keeps_tokens = True
        model._learn(blank, table, listed.labels[listed.codes], None, listed.weights)
        schema = model._state.schema
        kept = self._keep(schema, table, listed)
        rows, target = independent_rows(model._state.terms, table, listed)
        if whole or len(rows) > FEWEST_ROWS_OF_AN_ID:
            check_classes(target, type(self).__name__)
        if not np.array_equal(rows, np.arange(table.n_rows)) or listed.weights is not None:
            table, blank = table.rows(rows), replace(blank, schema=replace(schema, reasons={}))
            model._learn(blank, table, target.labels[target.codes], None, target.weights)
        listed, target = listed.among(model.classes_), target.among(model.classes_)
        member, left_out, scored, prior, notes = self._calibrate(model, table, target)

        # A class's total weight says nothing of its columns. It only moves the class prior.
        counts = listed.totals() * (target.totals().sum() / listed.totals().sum())
        state = replace(model._state, classes=replace(model._state.classes, counts=counts))
        shift = finite_log_prior(state) - prior
        member = replace(member, base=member.base + shift)
        fitted = Calibration(
            state,
            member,
            np.zeros(0),
            np.zeros(0),
            notes,
            total_weight=listed.totals().sum(),
            kept=kept,
            misfit=self._misfit,
        )
        return fitted.with_left_out(left_out + shift, following_prior(scored, state))

    def partial_fit(self, X: Any, y: Any, classes: Any = None, sample_weight: Any = None) -> Self:
        """Learn these rows too, in bounded memory. New classes, levels and words may come.

        `classes` declares classes, as in `NaiveBayes.partial_fit`, even with no rows.
        """
        with self._lock():
            model, is_fitted = self._plain_model(), self.__sklearn_is_fitted__()
            if is_fitted:
                self._check_updatable()
            has_rows = is_fitted and self._calibration.total_weight
            if classes is not None and y is not None and not np.size(y):
                if has_rows:
                    raise ValueError("X has no rows. Declare further classes along with some.")
                self._learned = self._of_priors(model.partial_fit(X, y, classes))
            elif has_rows:
                table, listed = labelled_rows(copy(self._table(X)), y, sample_weight)
                table.keeps_tokens = True
                with serial_blas:
                    self._learned = self._updated(table, listed, classes)
            else:
                table, listed = labelled_rows(first_table(X, model.features), y, sample_weight)
                blank = model._blank(table)
                known = self._state.classes.declared if is_fitted else None
                self._learned = self._learn(
                    declaring(declaring(blank, known), classes), table, listed
                )
        return self

    def _of_priors(self, model: ClosedFormClassifier) -> Calibration:
        state, nobody = model._state, Target(model.classes_, np.zeros(0, np.int32))
        source = TermScores.of(state.terms, model._estimate, nobody.n_classes)
        texts = sum(term.has_length for term in state.terms)
        scored = SourceScores(
            np.zeros((0, nobody.n_classes, len(source.names()))), np.zeros((0, texts))
        )
        member, logs = Member.of_terms("priors", source, scored, nobody, nobody.totals())
        member = replace(member, base=finite_log_prior(state))
        return Calibration(
            state, member, np.zeros(0), nobody.codes, log_proba=logs, total_weight=0.0
        )

    def _check_updatable(self) -> None:
        if self._calibration.total_weight is None:
            raise ValueError(
                f"This {type(self).__name__} was saved by an earlier release, which did not keep "
                "what an update needs. Fit it again on all the rows, and it can be updated."
            )

    def fade(self, factor: float) -> Self:
        """Multiply the weight of every row so far by `factor`, which is in (0, 1].

        Only the weights' ratios matter to this model, so its answers change with the next batch.
        """
        with self._lock():
            fitted, factor = self._calibration, check_factor(factor)
            self._check_updatable()
            assert fitted.total_weight is not None
            kept = fitted.kept and replace(fitted.kept, weights=fitted.kept.weights * factor)
            self._learned = replace(fitted, total_weight=fitted.total_weight * factor, kept=kept)
        return self

    def _change_class_prior(self, class_prior: Any, classes: Classes) -> None:
        self._learned = self._calibration.with_classes(classes)

    def _left_out_rows(self) -> Reference | None:
        fitted = self._calibration
        return (
            Reference(fitted.left_out(), fitted.truth, fitted.weights)
            if len(fitted.truth)
            else None
        )

    @serial_blas
    def _scores(self, table: Table) -> Array:
        return self._calibration.member.log_proba(table)

    def _scores_and_variances(self, table: Table) -> tuple[Array, Array]:
        member = self._calibration.member
        return table.remember(member, lambda: member.log_proba_and_variance(table), always=True)

    def _normal_scores(self, table: Table) -> tuple[Array, Array]:
        """Give log probabilities, and the variances of the Normal scores behind them.

        With means half a variance below these, and above in the class that the row joins, the
        scores' softmax averages to the probabilities.
        """
        return self._calibration.with_misfit(*self._scores_and_variances(table))

    def _predictive(self, table: Table) -> Array:
        return np.exp(self._scores_and_variances(table)[0])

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
        least = thresholds(fitted.scores, fitted.target, coverage, bool(per_class))
        return self._normalised(table, log_odds) >= least - 1e-9


def check_class_count(classes: int, model: str) -> None:
    if classes > MOST_CLASSES:
        raise ValueError(
            f"y has {classes:,} classes, and {model} takes at most {MOST_CLASSES:,}. If y is not "
            "an ID, group the rare classes or use NaiveBayes."
        )


def check_classes(target: Target, model: str) -> None:
    classes, rows = target.n_classes, len(target.codes)
    check_class_count(classes, model)
    if classes >= 20 and classes > 0.8 * rows:
        raise ValueError(
            f"y looks like an ID: it has {classes:,} classes in {rows:,} rows. {model} needs "
            "classes that recur. NaiveBayes can learn from one row a class."
        )


def declaring(state: State, classes: Any) -> State:
    if classes is None or not len(classes):
        return state
    return replace(state, classes=state.classes.declaring(classes))
