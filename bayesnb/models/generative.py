"""Models of p(row, class): first in general, then those with a closed-form posterior."""

from copy import copy
from dataclasses import replace
from threading import RLock
from typing import Any, ClassVar, Self
from weakref import WeakKeyDictionary

import numpy as np
import pandas as pd

from bayesnb.checks import (
    check_choice,
    check_fraction,
    check_positive,
    listed,
    shown,
    unknown,
    warn,
)
from bayesnb.families.base import ESTIMATES, Family, ParametricTerm, Share, Smoothing
from bayesnb.families.binned import BinnedTerm
from bayesnb.families.gaussian import Gaussian
from bayesnb.inputs.convert import TOKEN_LISTS
from bayesnb.inputs.schema import Schema
from bayesnb.inputs.table import Column, Table
from bayesnb.inputs.target import Target
from bayesnb.models.classes import Classes
from bayesnb.models.classifier import Classifier, first_table, labelled_rows, softmax_for
from bayesnb.models.planning import settle
from bayesnb.models.settings import changed_since_fit, check_same_strengths
from bayesnb.models.state import State
from bayesnb.models.summary import summarise
from bayesnb.numerics import Array, log_sum_exp, softmax
from bayesnb.priors import Dirichlet, Prior

# Kept outside the models, since a lock cannot be pickled or copied.
_LOCKS: WeakKeyDictionary[Classifier, RLock] = WeakKeyDictionary()


class GenerativeClassifier(Classifier):
    """A class prior, and a term for the columns of each family."""

    features: Any
    class_prior: Any
    smoothing: Any
    _for_numbers: ClassVar[Family] = Gaussian()

    def _smoothing(self) -> Smoothing:
        if isinstance(self.smoothing, str) and self.smoothing == "evidence":
            return "evidence"
        return check_positive('smoothing, unless it is "evidence",', self.smoothing)

    def _blank(self, table: Table) -> State:
        """Return the state before any row."""
        first = table.cells(table.columns[0])[:9] if len(table.columns) == 1 else ()
        token_rows = any(isinstance(cell, TOKEN_LISTS) for cell in first)
        classes = Classes.start(self.class_prior)
        if classes.prior_labels is not None:
            classes = classes.declaring(classes.prior_labels)
        return State(Schema(table.columns, table.named, token_rows), classes, ())

    def _settle(self, state: State, table: Table, target: Target) -> State:
        return settle(state, table, target, self.features, self._smoothing(), self._for_numbers)

    def predict_joint_log_proba(self, X: Any) -> Array:
        """Return log p(row, class), shape (rows, classes)."""
        table = self._table(X)
        return self._by_blocks(table, lambda rows: self._scores(table.rows(rows)))

    def score_samples(self, X: Any) -> Array:
        """Return log p(row), shape (rows,): low for a row unlike the training data.

        Rows are comparable only at equal missingness and text length.
        """
        return log_sum_exp(self.predict_joint_log_proba(X), axis=1)


class ClosedFormClassifier(GenerativeClassifier):
    """Learning is adding statistics, so batches, merges and forgetting all equal one fit."""

    estimate: str

    @property
    def _state(self) -> State:
        return self._fitted("_learned")

    def _scores(self, table: Table) -> Array:
        return self._state.joint(table, self.estimate)

    def _prior_scores(self) -> Array:
        return self._state.log_prior(self.estimate)

    def _draw_proba(
        self, table: Table, draws: int, rng: np.random.Generator
    ) -> tuple[Array, Array]:
        return self._state.draw_proba(table, draws, rng)

    def _shares(self, row: Table, draws: int, rng: np.random.Generator) -> list[Share]:
        chosen = self._state.choose_classes(softmax(self._state.joint(row, "bayes")), draws, rng)
        return self._state.shares(row, self.estimate, chosen, rng)

    def _settle(self, state: State, table: Table, target: Target) -> State:
        check_choice("estimate", self.estimate, ESTIMATES)
        state = super()._settle(state, table, target)
        for term in state.terms:
            if not term.conjugate:
                raise ValueError(
                    f"{term.family!r}, for {listed(term.columns)}, has no closed form. "
                    "Use MCMCNaiveBayes."
                )
        return state

    def _lock(self) -> RLock:
        """Held from reading the state to replacing it, so that no thread's rows are lost."""
        return _LOCKS.setdefault(self, RLock())

    def _warn_of_changed_parameters(self) -> None:
        if changed := changed_since_fit(self._state, self):
            warn(
                f"{listed(changed)} changed after the fit, but what was learned keeps the old "
                "value. Call fit to use the new one."
            )

    def _adopt(self, state: State) -> Self:
        """Check a new state, and only then replace the old one: a failed call changes nothing."""
        state = state.with_declared()
        state.log_prior(self.estimate)
        with self._lock():
            self._learned = state
        return self

    def _learn(
        self,
        state: State,
        table: Table,
        y: Any,
        classes: Any,
        sample_weight: Any,
        whole: bool = False,
    ) -> Self:
        table, target = labelled_rows(table, y, sample_weight)
        if classes is not None:
            state = replace(state, classes=state.classes.declaring(classes))
        state = replace(state, classes=state.classes.named_like(y))
        state = self._settle(state, table, target)
        batch = state.summarise(table, target)
        if whole:
            batch.check_labels()
        return self._adopt(state.plus(batch) if len(state.classes) else batch)

    def fit(self, X: Any, y: Any, sample_weight: Any = None) -> Self:
        """Learn from these rows alone.

        Parameters
        ----------
        X : frame, array, sparse matrix, or sequence of texts; shape (rows, columns)
        y : array-like, shape (rows,)
        sample_weight : array-like, shape (rows,), optional
            A weight of w equals w copies of the row.
        """
        table = first_table(X, self.features)
        return self._learn(self._blank(table), table, y, None, sample_weight, whole=True)

    def partial_fit(self, X: Any, y: Any, classes: Any = None, sample_weight: Any = None) -> Self:
        """Learn these rows too. New classes, levels and words may come at any time.

        `classes` declares classes, which then keep their prior probability while they have no rows.
        """
        with self._lock():
            if self.__sklearn_is_fitted__():
                self._warn_of_changed_parameters()
                _warn_of_single_bins(self._state)
                return self._learn(self._state, self._table(X), y, classes, sample_weight)
            table = first_table(X, self.features)
            return self._learn(self._blank(table), table, y, classes, sample_weight)

    def forget(self, X: Any, y: Any, sample_weight: Any = None) -> Self:
        """Unlearn rows, as if the model had been fitted without them.

        Raises ValueError if a count would turn negative, or no precision would be left.
        """
        with self._lock():
            self._warn_of_changed_parameters()
            table, target = labelled_rows(self._table(X), y, sample_weight)
            batch = self._state.summarise(table, target.among(self.classes_))
            return self._adopt(self._state.minus(batch))

    def merge(self, other: Self) -> Self:
        """Return a new model, equal to one fit on the rows of both."""
        if type(other) is not type(self):
            raise TypeError(f"Cannot merge a {type(self).__name__} with {shown(other)}.")
        theirs = other.get_params()
        for name, value in self.get_params().items():
            # What these two settle is compared by the states, where equal things look equal.
            if name not in ("features", "class_prior") and not np.array_equal(value, theirs[name]):
                raise ValueError(
                    f"Cannot merge: {name} is {shown(value)} in one model and "
                    f"{shown(theirs[name])} in the other."
                )
        first, second = self._state, other._state
        first.check_mergeable(second)
        check_same_strengths(first, second)
        return copy(self)._adopt(first.plus(second))

    def loo_proba(self, X: Any, y: Any) -> Array:
        """Return each training row's probabilities as if it had not been learned: (rows, classes).

        This is exact, and subtracts statistics in place of refitting. Whatever was derived from
        all rows (a default prior, a learned smoothing, cuts, a graph) is held fixed.

        One copy of each row is taken out, so the rows must have been learned with a weight of 1 or
        more. Other rows are refused where the statistics show it, which is not always.
        """
        table, target = labelled_rows(self._table(X), y, None)
        target = target.among(self.classes_)
        own = target.codes
        counts = self._state.classes.counts
        for k in np.flatnonzero(
            (np.bincount(own, minlength=len(counts)) > 0) & (counts < 1 - 1e-9)
        ):
            raise ValueError(f"Class {shown(self.classes_[k])} has no whole row to leave out.")
        return self._normalised(
            table,
            softmax_for(table),
            lambda rows: self._state.joint(table.rows(rows), self.estimate, target.rows(rows)),
            lambda rows: self._state.classes.log_prior(self.estimate, own[rows]),
        )

    def log_evidence(self) -> float:
        """Return log p(X, y), the exact marginal likelihood of the training rows.

        Compare it only between models that agree on which columns are densities (`Gaussian`),
        and on the levels or bins of the rest.
        """
        terms = self._state.terms
        return self._state.classes.log_evidence() + sum(term.log_evidence() for term in terms)

    def _term_of(self, column: Column) -> tuple[ParametricTerm, Column]:
        """Find the term that holds a column or group of columns, and its name there."""
        for term in self._state.parts():
            if column in term.names:
                return term, column
            if term.family._joint and (column == tuple(term.columns) or column in term.columns):
                return term, term.names[0]
        if column in self._state.schema.columns:
            raise ValueError(f"Column {shown(column)} is dropped or has had no value.")
        raise unknown("column", column, self._state.schema.columns)

    def posterior(self, column: Column | None = None) -> Prior:
        """Return a column's posterior, as a value of its prior's type with a first axis of classes.

        With no column, return the Dirichlet posterior of the class probabilities.
        """
        if column is not None:
            term, name = self._term_of(column)
            return term.posterior(name)
        classes = self._state.classes
        if classes.fixed:
            raise ValueError("The class probabilities are fixed, so they have no posterior.")
        return Dirichlet(classes.tables.posterior[:, 0], tuple(classes.labels.tolist()))

    def summary(self, ci_prob: float = 0.9) -> pd.DataFrame:
        """Tabulate each column's family and prior, and each parameter's estimate and interval.

        Text and Multinomial columns list only their ten commonest words.
        """
        return summarise(self._state, self.estimate, check_fraction("ci_prob", ci_prob))


def _warn_of_single_bins(state: State) -> None:
    for term in state.parts():
        if isinstance(term, BinnedTerm) and term.family.cuts is None and 1 in term.sizes:
            single = [
                column for column, size in zip(term.columns, term.sizes, strict=True) if size == 1
            ]
            warn(
                f"The first batch fixed {listed(single)} at one bin, which carries no evidence. "
                "Start with more rows, or give Binned(cuts)."
            )
