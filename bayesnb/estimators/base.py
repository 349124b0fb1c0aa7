"""The prediction calls that every estimator shares."""

from abc import ABC, abstractmethod
from collections.abc import Callable
from copy import copy
from functools import partial
from threading import RLock
from typing import Any, Self
from weakref import WeakKeyDictionary

import numpy as np
import pandas as pd
from scipy.special import entr
from sklearn import get_config
from sklearn.base import BaseEstimator, ClassifierMixin
from sklearn.exceptions import NotFittedError
from sklearn.utils import estimator_html_repr

from bayesnb.decide import Decision, least_risk, read_loss
from bayesnb.decide.prevalence import MOST_CLASSES, Reference, most_probable_shares, share_interval
from bayesnb.diagnose import (
    Checks,
    as_frame,
    column_findings,
    new_row_findings,
    training_findings,
)
from bayesnb.diagnose.findings import Finding
from bayesnb.estimators.blockwise import ImpossibleRows, for_blocks, softmax_for, stack_blocks
from bayesnb.estimators.nested import changed, flattened
from bayesnb.explain import (
    Query,
    column_places,
    explanation_frame,
    in_column_order,
    named_sides,
    rivals,
)
from bayesnb.explain.importance import UsedTerm, from_frame, from_terms
from bayesnb.explain.scorecard import scorecard_frame
from bayesnb.explain.solution import Costs, WorkedSolution, solve
from bayesnb.explain.summary import overview
from bayesnb.families import Lines
from bayesnb.priors.estimates import BAYES, Estimate
from bayesnb.state import State
from bayesnb.state.classes import Classes
from bayesnb.support.checks import check_fraction, check_whole, listed, shown, warn
from bayesnb.support.numerics import Array, choose_classes, log_softmax, softmax
from bayesnb.tables import Column, Table
from bayesnb.tables.target import Target, find_labels, labelled_rows
from bayesnb.uncertainty import (
    FALLBACK_DRAWS,
    Doubt,
    Uncertainty,
    check_interval,
    doubt_from_draws,
)
from bayesnb.uncertainty.cumulants import doubt_from_cumulants

# Kept outside the models, since a lock cannot be pickled or copied.
_LOCKS: WeakKeyDictionary[Any, RLock] = WeakKeyDictionary()
# By what a model has learned, which is never changed in place. So no entry goes stale.
_IMPORTANCES: WeakKeyDictionary[Any, Array] = WeakKeyDictionary()


class Classifier(ClassifierMixin, BaseEstimator, ABC):
    """A subclass gives log scores and draws for a block of rows; the rest follows from them."""

    @property
    @abstractmethod
    def _state(self) -> State:
        """The columns and classes. Raises NotFittedError before the first fit."""

    @abstractmethod
    def _scores(self, table: Table) -> Array:
        """Return log probabilities up to a constant a row: (rows, classes)."""

    @abstractmethod
    def _draw_scores(self, table: Table, chosen: Array, rng: np.random.Generator) -> Array:
        """Draw the scores, with each row joined to its chosen class: (rows, classes, draws)."""

    def _cumulants(self, table: Table) -> tuple[Array, Array | float] | None:
        """Return those of the scores behind the draws, as `State.cumulants` does, if known."""
        return None

    def _predictive(self, table: Table) -> Array:
        """Return the exact mean of the probabilities' draws."""
        return softmax_for(table)(self._scores(table))

    def _draw_proba(
        self, table: Table, predictive: Array, draws: int, rng: np.random.Generator
    ) -> Array:
        return softmax(self._draw_scores(table, choose_classes(predictive, draws, rng), rng))

    @abstractmethod
    def _lines(self, query: Query) -> list[Lines]:
        """Split each row's log odds into lines, by one of the two routes in `explain`."""

    def _doubt(self, table: Table, predictive: Array, ci_prob: float) -> Doubt:
        """Use cumulants where they suit. Any other row is drawn alone, so no batch can matter."""
        if (cumulants := self._cumulants(table)) is None:
            doubt = Doubt(predictive.copy(), predictive.copy(), np.empty(table.n_rows))
            left = np.arange(table.n_rows)
        else:
            doubt, left = doubt_from_cumulants(*cumulants, predictive, ci_prob)
        for i in left:
            row, rng = slice(i, i + 1), np.random.default_rng(0)
            drawn = self._draw_proba(table.rows(row), predictive[row], FALLBACK_DRAWS, rng)
            for whole, part in zip(doubt, doubt_from_draws(drawn, ci_prob), strict=True):
                whole[row] = part
        return doubt

    def _fitted(self, attribute: str) -> Any:
        try:
            return self.__dict__[attribute]
        except KeyError:
            raise NotFittedError(
                f"This {type(self).__name__} is not fitted yet. Call fit first."
            ) from None

    def _lock(self) -> RLock:
        """Held from reading the state to replacing it, so that no thread's rows are lost."""
        return _LOCKS.setdefault(self, RLock())

    def __sklearn_is_fitted__(self) -> bool:
        return hasattr(self, "_state")

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.input_tags.allow_nan = tags.input_tags.sparse = True
        return tags

    def get_params(self, deep: bool = True) -> dict[str, Any]:
        """List the families' and priors' own arguments too, as in `features__age__bins`."""
        params = super().get_params(deep)
        return params | dict(flattened("features", params.get("features") if deep else None))

    def set_params(self, **params: Any) -> Self:
        """Families are frozen, so setting one's argument replaces the family."""
        nested = {name: params.pop(name) for name in list(params) if name.startswith("features__")}
        if nested:
            current = self.get_params()
            features = params.get("features", current.get("features"))
            for name in sorted(nested, key=len):
                if "features" in params or nested[name] is not current.get(name, self):
                    features = changed(features, name.removeprefix("features__"), nested[name])
            params["features"] = features
        return super().set_params(**params)

    def _repr_html_(self) -> str | None:
        if get_config()["display"] != "diagram":
            return None
        if not self.__sklearn_is_fitted__():
            return estimator_html_repr(self)
        return overview(repr(self), self._state, getattr(self, "edges_", None) or ())

    def _repr_mimebundle_(self, **options: Any) -> dict[str, str]:
        html = self._repr_html_()
        return {"text/plain": repr(self)} | ({"text/html": html} if html else {})

    @property
    def classes_(self) -> Array:
        """The class labels, sorted. Columns of probabilities follow this order."""
        return self._state.classes.labels

    @property
    def n_features_in_(self) -> int:
        """The number of training columns, dropped ones included."""
        return len(self._state.schema.columns)

    @property
    def feature_names_in_(self) -> Array:
        """The names of the training columns, if they had names."""
        if not self._state.schema.named:
            raise AttributeError("The model was fitted on columns with no names.")
        return np.fromiter(self._state.schema.columns, dtype=object)

    @property
    def families_(self) -> dict[Column, Any]:
        """Each column's family, or "drop", or None while the column has had no value."""
        return self._state.families()

    def _table(self, X: Any) -> Table:
        return self._state.read(X, type(self).__name__)

    @property
    def _estimate(self) -> Estimate:
        return BAYES

    def _supposing(self, table: Table) -> Array:
        """Predict for answers that are only supposed, and so deserve no warning."""
        impossible = ImpossibleRows(lambda rows: self._prior_scores())
        return softmax(impossible.mend(self._scores(self._table(table)), slice(0, None)))

    def _ignored(self, table: Table) -> Array:
        """Count each row's missing and unseen values: (2, rows)."""
        return self._state.ignored(table)

    def _prior_scores(self) -> Array:
        return self._state.log_prior(self._estimate)

    def _normalised(self, table: Table, finish: Callable[[Array], Array]) -> Array:
        with ImpossibleRows(lambda rows: self._prior_scores()) as impossible:
            return stack_blocks(
                self._state,
                table,
                lambda rows: finish(impossible.mend(self._scores(table.rows(rows)), rows)),
            )

    def predict(self, X: Any) -> Array:
        """Return each row's most probable class, shape (rows,)."""
        return self.classes_[self._normalised(self._table(X), lambda scores: scores.argmax(axis=1))]

    def predict_proba(self, X: Any) -> Array:
        """Return P(class | row), shape (rows, classes)."""
        table = self._table(X)
        return self._normalised(table, softmax_for(table))

    def predict_log_proba(self, X: Any) -> Array:
        """Return log P(class | row), shape (rows, classes)."""
        return self._normalised(self._table(X), log_softmax)

    def score(self, X: Any, y: Any, sample_weight: Any = None) -> float:
        """Return the accuracy."""
        table, target = labelled_rows(self._table(X), y, sample_weight)
        truth = find_labels(self.classes_, target.labels)[target.codes]
        predicted = self._normalised(table, lambda scores: scores.argmax(axis=1))
        return float(np.average(predicted == truth, weights=target.weights))

    def sample_proba(self, X: Any, draws: int = 1000, random_state: Any = None) -> Array:
        """Draw the class probabilities from the posterior, conditioned on each row.

        Returns
        -------
        ndarray, shape (draws, rows, classes)
            Each row's own distribution, not a joint draw across rows.
        """
        table = self._table(X)
        result = np.empty((check_whole("draws", draws), table.n_rows, len(self.classes_)))

        def store(rows: slice, rng: np.random.Generator) -> None:
            block = table.rows(rows)
            drawn = self._draw_proba(block, self._predictive(block), draws, rng)
            result[:, rows] = np.moveaxis(drawn, 2, 0)

        for_blocks(self._state, table, draws, random_state, store)
        return result

    def predict_uncertainty(
        self, X: Any, ci_prob: float = 0.9, draws: int | None = None, random_state: Any = None
    ) -> Uncertainty:
        """Predict, with a credible interval on every probability.

        In `Calibrated` and `AutoBayes` the interval allows for the model's own misfit. In the
        others it takes the model's form to be right, and is the posterior's whatever the
        `estimate`. `.proba` is always `predict_proba`.

        Parameters
        ----------
        X : rows, as for `predict`
        ci_prob : float
            The probability that an interval holds.
        draws : int, optional
            By default the intervals come from a formula, and are the same on every run. Given a
            number, they come from that many random draws.
        random_state : int or Generator, optional
            Seeds the `draws`.

        Returns
        -------
        Uncertainty
            With `.proba`, `.lower`, `.upper`, `.aleatoric`, `.epistemic`, `.missing`, `.unseen`
            and `.to_frame()`.
        """
        ci_prob, draws = check_interval(ci_prob, draws)
        table = self._table(X)
        proba, lower, upper = np.empty((3, table.n_rows, len(self.classes_)))
        aleatoric, epistemic = np.empty((2, table.n_rows))
        missing, unseen = np.empty((2, table.n_rows), dtype=int)

        def store(rows: slice, rng: np.random.Generator) -> None:
            block = table.rows(rows)
            proba[rows] = predictive = self._predictive(block)
            if draws is None:
                doubt = self._doubt(block, predictive, ci_prob)
            else:
                doubt = doubt_from_draws(self._draw_proba(block, predictive, draws, rng), ci_prob)
            entropy = (entr(predictive) @ np.ones(predictive.shape[1])).clip(min=0)
            lower[rows], upper[rows] = doubt.lower, doubt.upper
            epistemic[rows] = doubt.epistemic.clip(0, entropy)
            aleatoric[rows] = entropy - epistemic[rows]
            missing[rows], unseen[rows] = self._ignored(block)
            if not self._estimate.averages:
                proba[rows] = softmax(impossible.mend(self._scores(block), rows))

        with ImpossibleRows(lambda rows: self._prior_scores()) as impossible:
            for_blocks(self._state, table, draws, random_state, store)
        return Uncertainty(
            proba, lower, upper, aleatoric, epistemic, missing, unseen, self.classes_, ci_prob
        )

    def explain(
        self,
        X: Any,
        target: Any = None,
        against: Any = None,
        *,
        ci_prob: float = 0.9,
        draws: int | None = None,
        random_state: Any = None,
    ) -> pd.DataFrame:
        """Split log P(target | row) − log P(against | row) among the columns and words.

        Where the log odds are not a sum over the columns, a column's share is its Shapley value:
        what filling its cell adds, averaged over the orders in which the cells could be filled.

        Parameters
        ----------
        X : rows, as for `predict`
        target, against : class labels, optional
            Each defaults to the row's most probable class other than the other one.
        ci_prob, draws, random_state
            For the intervals, as in `predict_uncertainty`.

        Returns
        -------
        DataFrame
            With `row` (its position in X), `target`, `against`, `column`, `value`, `log_odds`,
            `lower` and `upper`. A row's lines sum to its log odds: first the column "(prior)",
            then a line for each column or known word, and under "bayes" the value "(length)" for
            a text. A zero probability gives an infinite share, and a zero in both classes NaN.

        Examples
        --------
        >>> import bayesnb as bnb
        >>> model = bnb.NaiveBayes().fit(*bnb.datasets.load_credit())
        >>> model.explain([[0, 1, "D"]])[["target", "column", "value", "log_odds"]].round(2)
           target     column value  log_odds
        0       1    (prior)  None      0.61
        1       1    has_job     0     -0.76
        2       1  has_house     1      0.71
        3       1  education     D     -0.08
        """
        ci_prob, draws = check_interval(ci_prob, draws)
        table, classes = self._table(X), self._state.classes.labels
        sides = named_sides(classes, target, against)
        state, pair = self._state, np.empty((2, table.n_rows), np.intp)
        places = column_places(state)
        parts: dict[int, Lines] = {}

        def work(rows: slice, rng: np.random.Generator) -> None:
            block = table.rows(rows)
            scores = impossible.mend(self._scores(block), rows)
            pair[:, rows] = rivals(scores, *sides)
            query = Query(block, softmax(scores), pair[:, rows], ci_prob, draws, rng)
            lines = in_column_order(self._lines(query), places)
            parts[rows.start] = lines._replace(row=lines.row + rows.start)

        with ImpossibleRows(lambda rows: self._prior_scores()) as impossible:
            for_blocks(state, table, draws, random_state, work, by_column=True)
        return explanation_frame([parts[start] for start in sorted(parts)], pair, classes)

    def _scorecard(self, target: Any, against: Any, ci_prob: float) -> pd.DataFrame:
        return scorecard_frame(self._state, partial(self.explain, ci_prob=ci_prob), target, against)

    def _typical_rows(self) -> Table | None:
        """Return rows like the training ones, if the model keeps any."""
        return None

    def _used_terms(self) -> list[UsedTerm]:
        return [UsedTerm(term) for term in self._state.terms]

    @property
    def feature_importances_(self) -> Array:
        """Each column's mean size of share in the log odds, scaled to sum to 1: (columns,).

        It is worked out when first read, over the rows that the model expects. A column keeps
        only the part of its association with the class that chance would not give.
        """
        learned, state = self._fitted("_learned"), self._state
        if learned not in _IMPORTANCES:
            if len(state.classes) < 2 or (rows := self._typical_rows()) is None:
                _IMPORTANCES[learned] = from_terms(state, self._used_terms())
            else:
                _IMPORTANCES[learned] = from_frame(state, self.explain(rows))
        return _IMPORTANCES[learned].copy()

    def worked_solution(self, row: Any, loss: Any = None) -> WorkedSolution:
        """Set out one row's prediction as a textbook would, in fractions where counts allow.

        This is for `NaiveBayes`, and for models such as `TAN` whose answer is also one product.
        Those that average several, such as `AODE`, refuse it.

        Parameters
        ----------
        row : sequence, dict, Series, string, or a table with one row
            Give None for a cell that is empty.
        loss : array or DataFrame, optional
            As for `decide`. It adds a last step: each action's risk, and the least of them.

        Returns
        -------
        str
            The class priors, the conditionals, their products, the normalisation and the decision.
            A notebook shows it as tables, and its `to_latex()` gives it as LaTeX.

        Examples
        --------
        >>> import bayesnb as bnb
        >>> model = bnb.NaiveBayes(estimate="mle").fit(*bnb.datasets.load_credit())
        >>> print(model.worked_solution([0, 1, "D"]))
        1. Class priors (estimate "mle")
           P(class = 0) = 5/15 = 1/3
        ...
        3. Products
           P(class = 0) P(row | class = 0) = 1/3 × 4/5 × 1/5 × 1/5 = 4/375 ≈ 0.01067
           P(class = 1) P(row | class = 1) = 2/3 × 3/10 × 3/5 × 1/5 = 3/125 = 0.024
        ...
           The most probable class is 1.
        """
        table = self._state.read_row(row)
        if not hasattr(self, "estimate"):
            raise TypeError(
                f"{type(self).__name__}'s scores are not a product of probabilities, so it has no "
                "worked solution. Use explain, or the worked solution of a NaiveBayes."
            )
        if any(term.n_components > 1 for term in self._state.terms):
            raise TypeError(
                "An average of graphs is not a product of probabilities, so it has no worked "
                "solution. Use explain, or the worked solution of a SPODE or a TAN."
            )
        costs = None
        if loss is not None:
            losses, actions = read_loss(loss, self.classes_, n_rows=1)
            chosen = least_risk(self.predict_proba(table), losses, actions).action[0]
            costs = Costs(losses.reshape(losses.shape[-2:]), actions, chosen)
        return solve(self._state, table, self._estimate, self.predict(table)[0], costs)

    def with_class_prior(self, class_prior: Any) -> Self:
        """Return a new model for other class shares, with no refit.

        Parameters
        ----------
        class_prior : dict, Series or array of probabilities, or Dirichlet
            As for `NaiveBayes`. An array follows `classes_`.
        """
        model = copy(self)
        model._change_class_prior(class_prior, self._state.classes.with_prior(class_prior))
        return model

    @abstractmethod
    def _change_class_prior(self, class_prior: Any, classes: Classes) -> None:
        """Replace the parameter, and the classes in what was learned."""

    def save(self, path: Any) -> None:
        """Write the fitted model to one file, atomically and without pickle. See `bayesnb.load`."""
        from bayesnb.storage.encoding import write_model

        write_model(self, self._current_notes(), path)

    def _current_notes(self) -> dict[str, Any]:
        columns, notes = getattr(self, "_notes", (None, {}))
        # Further learning keeps this very object, while a new fit makes another.
        return notes if columns is self._state.schema.columns else {}

    def decide(self, X: Any, loss: Any) -> Decision:
        """Choose, for each row, the action with the least expected loss.

        Parameters
        ----------
        loss : array or DataFrame, shape (classes, actions) or (rows, classes, actions)
            The cost of each action when the row's class is the true one. A frame's index is
            matched to the classes and its columns name the actions. An array's first columns are
            the classes; any further one is an extra action, named by its position. A frame with
            no index, such as Polars's, may hold the classes in a column of strings.

        Returns
        -------
        Decision
            With `.action` (rows), `.risk` (rows, actions), `.actions` and `.to_frame()`.
        """
        table = self._table(X)
        losses, actions = read_loss(loss, self.classes_, table.n_rows)
        return least_risk(self.predict_proba(table), losses, actions)

    def diagnose(self, X: Any, y: Any = None) -> pd.DataFrame:
        """Report what is wrong with the training rows X and y, or with new rows X alone.

        With `y`, a finding is "leak", "repeated", "mislabelled", "overconfident", "redundant" or
        "misfit". `Calibrated` and `AutoBayes` correct the last three, and so report the others.

        Without `y`, a finding is "drift": a column that no longer looks like the training rows,
        whatever the classes' shares may now be.

        Returns
        -------
        DataFrame, worst first, and empty if nothing is found
            `finding` is the kind, `columns` is a tuple of those concerned, `size` is in nats a
            row, and `advice` says what was seen and what to do.
        """
        table = self._state.read(X, type(self).__name__)
        if y is None:
            return as_frame(self._drift(table))
        table, target = labelled_rows(table, y, None)
        target = target.among(self.classes_)
        logs = self._training_logs(table, target)
        return as_frame(training_findings(self._state, table, target, logs, self._checks))

    @property
    def _checks(self) -> Checks:
        return Checks()

    def _training_logs(self, table: Table, target: Target) -> Array:
        """Score training rows. Unless they are left out, that flatters the model a little."""
        return self.predict_log_proba(table)

    def _drift(self, table: Table) -> list[Finding]:
        return new_row_findings(self._state, table)

    def estimate_prevalence(self, X: Any, ci_prob: float = 0.9) -> pd.DataFrame:
        """Estimate the class shares among unlabelled rows, if only those shares have changed.

        `Calibrated` and `AutoBayes` allow for their own errors on left-out training rows. Other
        models take their probabilities to be right, unless the rows show redundant or misfitting
        columns. They then warn, and widen the interval by a fixed allowance.

        Every model warns if a column has drifted, as `diagnose(X)` would report.

        Returns
        -------
        DataFrame by class
            `share`, and its interval from `lower` to `upper`. `with_class_prior` takes `share`.
        """
        ci_prob, classes = check_fraction("ci_prob", ci_prob), self._state.classes
        if len(classes) > MOST_CLASSES:
            raise ValueError(
                f"estimate_prevalence takes at most {MOST_CLASSES} classes; got {len(classes):,}."
            )
        prior = self._prior_scores()
        if np.isinf(prior).any():
            raise ValueError(
                f"Class {shown(self.classes_[prior.argmin()])} has a prior probability of 0, so "
                "its share cannot be estimated. Give it more with with_class_prior."
            )
        table = self._state.read(X, type(self).__name__)
        if drifted := [column for finding in self._drift(table) for column in finding.columns]:
            warn(
                f"No mix of the classes explains these rows in {listed(drifted)}, so the shares "
                "and their intervals cannot be trusted. diagnose(X) says what has changed."
            )
        logs, reference = self.predict_log_proba(table) - prior, self._left_out_rows()
        likelihoods = softmax(logs)
        shares = most_probable_shares(likelihoods)
        misfits: list[Column] = []
        if reference is not None:
            reference = reference._replace(logs=reference.logs - prior)
        elif misfits := self._misfitting_columns(table, softmax(logs + np.log(shares))):
            warn(
                f"These rows break the model's assumptions in {listed(misfits)}, so the shares may "
                "be biased, and their intervals are widened. Calibrated and AutoBayes do better."
            )
        lower, upper = share_interval(
            likelihoods, shares, reference, classes.counts, ci_prob, bool(misfits)
        )
        figures = {"share": shares, "lower": lower, "upper": upper}
        return pd.DataFrame(figures, pd.Index(self.classes_, name="class"))

    def _misfitting_columns(self, table: Table, proba: Array) -> list[Column]:
        """If the model is right, labels drawn from it serve to test it as well as true ones."""
        uniforms = np.random.default_rng(0).random((len(proba), 1))
        drawn = Target(self.classes_, (proba.cumsum(axis=1)[:, :-1] < uniforms).sum(axis=1))
        found = column_findings(self._state, table, drawn, Checks())
        return list(dict.fromkeys(column for finding in found for column in finding.columns))

    def _left_out_rows(self) -> Reference | None:
        """Return training rows' left-out log probabilities, if the model keeps them."""
        return None


class NotIncremental(AttributeError, TypeError):
    """An AttributeError too, because scikit-learn asks `hasattr(model, "partial_fit")`."""


def refused(name: str) -> property:
    def refuse(model: Classifier) -> None:
        raise NotIncremental(
            f"{type(model).__name__} has no {name}: it is more than a sum of statistics, and "
            "cannot be updated incrementally in this way. Call fit again with all the rows."
        )

    return property(refuse)
