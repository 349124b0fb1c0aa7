"""The models with a closed-form posterior."""

from collections.abc import Callable, Mapping
from copy import copy
from dataclasses import replace
from typing import Any, Self

import numpy as np
import pandas as pd

from bayesnb.diagnose import Checks
from bayesnb.estimators.blockwise import ImpossibleRows, softmax_for, stack_blocks
from bayesnb.estimators.generative import GenerativeClassifier
from bayesnb.explain import Query, summed_lines
from bayesnb.explain.summary import summary_frame
from bayesnb.families import Family, Lines
from bayesnb.networks import GraphTerm
from bayesnb.priors import Dirichlet, Prior
from bayesnb.priors.estimates import BAYES, Estimate, estimate_named
from bayesnb.selection import columns_named, first_table
from bayesnb.state import State
from bayesnb.state.classes import Classes
from bayesnb.state.deciles import with_deciles
from bayesnb.support.checks import check_factor, check_fraction, listed, shown, warn
from bayesnb.support.numerics import Array, log_softmax
from bayesnb.tables import Column, Table
from bayesnb.tables.target import Target, labelled_rows


class ClosedFormClassifier(GenerativeClassifier):
    """Learning is adding statistics, so batches, merges and forgetting all equal one fit."""

    estimate: str

    @property
    def _state(self) -> State:
        return self._fitted("_learned")

    def _scores(self, table: Table) -> Array:
        return self._state.joint(table, self._estimate)

    @property
    def _estimate(self) -> Estimate:
        return estimate_named(self.estimate)

    def _predictive(self, table: Table) -> Array:
        return softmax_for(table)(self._state.joint(table, BAYES))

    def _draw_scores(self, table: Table, chosen: Array, rng: np.random.Generator) -> Array:
        return self._state.draw_joint(table, chosen, rng)

    def _cumulants(self, table: Table) -> tuple[Array, Array | float]:
        return self._state.cumulants(table)

    def _lines(self, query: Query) -> list[Lines]:
        if not self._estimate.averages:  # Intervals are the posterior's, whatever the estimate.
            query = query._replace(predictive=self._predictive(query.table))
        return summed_lines(query, self._state, self._estimate)

    def _start_terms(self, state: State, table: Table, target: Target) -> State:
        estimate_named(self.estimate)
        state = super()._start_terms(state, table, target)
        for term in state.terms:
            if not term.conjugate:
                raise ValueError(
                    f"{term.family!r}, for {listed(term.columns)}, has no closed form. "
                    "Use MCMCNaiveBayes."
                )
        return state

    def _warn_of_changed_parameters(self) -> None:
        if changed := changed_since_fit(self._state, self):
            warn(
                f"{listed(changed)} changed after the fit, but what was learned keeps the old "
                "value. Call fit to use the new one."
            )

    def _adopt(self, state: State) -> Self:
        """Check a new state, and only then replace the old one: a failed call changes nothing."""
        state = state.with_declared()
        state.log_prior(self._estimate)
        with self._lock():
            self._learned = state
        return self

    def _change_class_prior(self, class_prior: Any, classes: Classes) -> None:
        self._adopt(replace(self._state, classes=classes)).class_prior = class_prior

    def _learn(
        self, state: State, table: Table, y: Any, classes: Any, weights: Any, whole: bool = False
    ) -> Self:
        table, target = labelled_rows(table, y, weights)
        if classes is not None:
            state = replace(state, classes=state.classes.declaring(classes))
        return self._add(replace(state, classes=state.classes.named_like(y)), table, target, whole)

    def _add(self, state: State, table: Table, target: Target, whole: bool = False) -> Self:
        state = self._start_terms(state, table, target)
        batch = state.observe(table, target)
        if whole:
            batch.check_labels()
            batch = with_deciles(batch, table, target)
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
        self._learn(self._blank(table), table, y, None, sample_weight, whole=True)
        self._state.warn_of_fit()
        return self

    def partial_fit(self, X: Any, y: Any, classes: Any = None, sample_weight: Any = None) -> Self:
        """Learn these rows too. New classes, levels and words may come at any time.

        `classes` declares classes, which then keep their prior probability while they have no rows.
        With `classes` and no rows, the model predicts and simulates from its priors alone.
        """
        with self._lock():
            if classes is not None and y is not None and not np.size(y):
                return self._declare(X, classes)
            if self.__sklearn_is_fitted__():
                self._warn_of_changed_parameters()
                for term in self._state.parts():
                    term.warn_of_update()
                state, table = self._state, self._table(X)
            else:
                state = self._blank(table := first_table(X, self.features))
            self._learn(state, table, y, classes, sample_weight)._state.warn_of_fit()
            return self

    def _declare(self, X: Any, classes: Any) -> Self:
        table = first_table(X, self.features, may_be_empty=True)
        if table.n_rows:
            raise ValueError(f"y is empty, but X has {table.n_rows:,} rows.")
        if self.__sklearn_is_fitted__():
            state = self._state
        else:
            nobody = Target(np.zeros(0), np.zeros(0, np.int32))
            state = self._start_terms(self._blank(table), table, nobody)
        state = replace(state, classes=state.classes.declaring(classes))
        state.check_labels()
        return self._adopt(state)

    def forget(self, X: Any, y: Any, sample_weight: Any = None) -> Self:
        """Unlearn rows, as if the model had been fitted without them.

        Raises ValueError if a count would turn negative, or no precision would be left.
        """
        with self._lock():
            self._warn_of_changed_parameters()
            table, target = labelled_rows(self._table(X), y, sample_weight)
            batch = self._state.observe(table, target.among(self.classes_))
            return self._adopt(self._state.minus(batch))

    def fade(self, factor: float) -> Self:
        """Multiply the weight of every row so far by `factor`, which is in (0, 1]."""
        with self._lock():
            return self._adopt(self._state.scaled(check_factor(factor)))

    def merge(self, other: Self) -> Self:
        """Return a new model, equal to one fit on the rows of both."""
        if type(other) is not type(self):
            raise TypeError(f"Cannot merge a {type(self).__name__} with {shown(other)}.")
        theirs = other.get_params(deep=False)
        for name, value in self.get_params(deep=False).items():
            # What these two settle is compared by the states, where equal things look equal.
            if name not in ("features", "class_prior") and not np.array_equal(value, theirs[name]):
                raise ValueError(
                    f"Cannot merge: {name} is {shown(value)} in one model and "
                    f"{shown(theirs[name])} in the other."
                )
        first, second = self._state, other._state
        first.check_mergeable(second)
        check_same_strengths(first, second)
        merged = first.plus(second)
        merged.warn_of_fit()
        return copy(self)._adopt(merged)

    def loo_proba(self, X: Any, y: Any) -> Array:
        """Return each training row's probabilities as if it had not been learned: (rows, classes).

        This is exact, and subtracts statistics in place of refitting. Whatever was derived from
        all rows (a default prior, a learned smoothing, cuts, a graph) is held fixed.

        One copy of each row is taken out, so the rows must have been learned with a weight of 1 or
        more. Other rows are refused where the statistics show it, which is not always.
        """
        table, target = labelled_rows(self._table(X), y, None)
        return self._left_out(table, target.among(self.classes_), softmax_for(table))

    @property
    def _checks(self) -> Checks:
        return Checks("Calibrated(model)", columns=True, left_out=True)

    def _training_logs(self, table: Table, target: Target) -> Array:
        return self._left_out(table, target, log_softmax)

    def _left_out(self, table: Table, target: Target, finish: Callable[[Array], Array]) -> Array:
        state, estimate, own = self._state, self._estimate, target.codes
        for k in np.flatnonzero((target.totals() > 0) & (state.classes.counts < 1 - 1e-9)):
            raise ValueError(f"Class {shown(self.classes_[k])} has no whole row to leave out.")
        impossible = ImpossibleRows(lambda rows: state.classes.log_prior(estimate, own[rows]))

        def work(rows: slice) -> Array:
            scores = state.joint(table.rows(rows), estimate, target.rows(rows))
            return finish(impossible.mend(scores, rows))

        with impossible:
            return stack_blocks(state, table, work)

    def log_evidence(self) -> float:
        """Return log p(X, y), the exact marginal likelihood of the training rows.

        Compare it only between models that agree on which columns are densities (`Gaussian`),
        and on the levels or bins of the rest.
        """
        terms = self._state.terms
        return self._state.classes.log_evidence() + sum(term.log_evidence() for term in terms)

    def posterior(self, column: Column | None = None) -> Prior:
        """Return a column's posterior, as a value of its prior's type with a first axis of classes.

        With no column, return the Dirichlet posterior of the class probabilities.
        """
        if column is not None:
            term, name = self._state.term_of(column)
            return term.posterior_of(name)
        classes = self._state.classes
        if classes.fixed:
            raise ValueError("The class probabilities are fixed, so they have no posterior.")
        return Dirichlet(classes.dirichlet.posterior[:, 0], tuple(classes.labels.tolist()))

    def summary(self, ci_prob: float = 0.9) -> pd.DataFrame:
        """Tabulate each column's family and prior, and each parameter's estimate and interval.

        Text and Multinomial columns list only their ten commonest words.
        """
        return summary_frame(self._state, self._estimate, check_fraction("ci_prob", ci_prob))


def prior_strengths(state: State) -> dict[str, set[Any]]:
    """Collect the values of `smoothing` and `shrinkage` that the terms use."""
    counted: list[Any] = [term for term in state.parts() if term.has_levels or term.has_length]
    return {
        "smoothing": {term.smoothing for term in counted if term.family.prior is None},
        "shrinkage": {term.shrinkage for term in state.terms if isinstance(term, GraphTerm)},
    }


def check_same_strengths(first: State, second: State) -> None:
    theirs = prior_strengths(second)
    for name, mine in prior_strengths(first).items():
        if mine and theirs[name] and len(values := mine | theirs[name]) > 1:
            raise ValueError(
                f"Cannot merge: the models were fitted with {name} "
                f"{' and '.join(sorted(map(str, values)))}. A new value needs a new fit."
            )


def changed_since_fit(state: State, model: Any) -> list[str]:
    """Name the model's parameters that no longer describe its state."""
    same = {
        name: all(value == getattr(model, name) for value in values)
        for name, values in prior_strengths(state).items()
    }
    same["class_prior"] = _prior_of(Classes.start(model.class_prior)) == _prior_of(state.classes)
    same["features"] = _has_families(state, model.features)
    return [name for name in same if not same[name]]


def _prior_of(classes: Classes) -> tuple[bool, Any]:
    """A file of format 1 holds a labelled prior in the order that it was given."""
    prior, labels = classes.prior.tolist(), classes.prior_labels
    return classes.fixed, prior if labels is None else dict(zip(labels, prior, strict=True))


def _has_families(state: State, features: Any) -> bool:
    if isinstance(features, Family):
        return all(term.family == features for term in state.parts())
    if not isinstance(features, Mapping):
        return True
    learned = state.features()
    return all(
        family in (None, "auto", learned.get(column, family))
        for key, family in features.items()
        for column in columns_named(key, learned)
    )
