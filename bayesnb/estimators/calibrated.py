"""One closed-form model, with its columns reweighted."""

from dataclasses import replace
from typing import Any

import numpy as np
import pandas as pd
from scipy.special import chdtrc, rel_entr
from sklearn.base import clone

from bayesnb.calibration import (
    Calibration,
    Fitted,
    calibration_rows,
    finite_log_prior,
    following_prior,
)
from bayesnb.calibration.members import EarlierMember, Member
from bayesnb.calibration.misfit import OF_A_SUM
from bayesnb.calibration.sources import TermScores, recounted
from bayesnb.calibration.weights import SourceScores
from bayesnb.estimators.calibrated_base import CalibratedClassifier, declaring
from bayesnb.estimators.closed_form import ClosedFormClassifier
from bayesnb.estimators.dependent import DependenceModel
from bayesnb.estimators.naive import NaiveBayes
from bayesnb.explain import Query, weighted_lines
from bayesnb.explain.importance import UsedTerm
from bayesnb.families import Lines
from bayesnb.groups import Observations
from bayesnb.groups.index import GroupIndex
from bayesnb.state import State
from bayesnb.state.classes import Classes
from bayesnb.support.checks import check_fraction, shown
from bayesnb.support.numerics import Array
from bayesnb.tables import Table
from bayesnb.tables.target import FOLDS, Target
from bayesnb.uncertainty import interval

# Up to here, a graph fits its own rows well enough to flatter their leave-one-out scores.
MOST_ROWS_FOR_LEAK = 400


class Calibrated(CalibratedClassifier):
    """Correct a model's overconfidence, by giving each column's evidence a weight.

    The weights are those that best predict each training row from the others, so no rows are set
    aside. A text's weight falls with its length. In an `AODE` the weights go to its graphs.

    Parameters
    ----------
    model : NaiveBayes or a dependence model, optional
        It is cloned, then fitted. The default is `NaiveBayes()`.

    Examples
    --------
    >>> import bayesnb as bnb
    >>> X, y = bnb.datasets.load_penguins()
    >>> model = bnb.Calibrated(bnb.NaiveBayes()).fit(X, y)
    >>> model.predict_set(X[:1], coverage=0.99)
    array([[ True, False, False]])
    """

    _misfit = OF_A_SUM

    def __init__(self, model: ClosedFormClassifier | None = None) -> None:
        self.model = model

    def _plain_model(self) -> ClosedFormClassifier:
        if not isinstance(self.model, ClosedFormClassifier | None):
            raise TypeError(
                f"Calibrated needs a closed-form model like NaiveBayes; got {shown(self.model)}."
            )
        return NaiveBayes() if self.model is None else clone(self.model)

    def _calibrate(self, model: ClosedFormClassifier, table: Table, target: Target) -> Fitted:
        source = TermScores.of(model._state.terms, model._estimate, target.n_classes)
        totals, rows = target.totals(), calibration_rows(target, len(source.names()))
        if (
            isinstance(model, DependenceModel)
            and model._learns_graph()
            and FOLDS <= target.group_codes().max() + 1 <= MOST_ROWS_FOR_LEAK
        ):
            scored = _with_graphs_from_other_rows(model, source, table, target)
            rows = np.arange(table.n_rows)
        else:
            scored, target = source.left_out_scores(table, target, rows), target.rows(rows)
        member, left_out = Member.of_terms(type(model).__name__, source, scored, target, totals)
        return Fitted(member, left_out, target, member.base, rows=rows)

    def _for_updates(
        self, fitted: Calibration, table: Table, listed: Target, found: Observations
    ) -> Calibration:
        """No rows are kept, so a group that comes back can be left out only by its whole fold."""
        if fitted.index is None:
            return fitted
        state, table, target = fitted.state, found.of(table), found.target
        each = (recounted(state.terms, table, target, rest) for _, rest in target.folds())
        return replace(fitted, folds=tuple(replace(state, terms=terms) for terms in each))

    def _updated(
        self, table: Table, listed: Target, index: GroupIndex | None, classes: Any
    ) -> Calibration:
        """Add the rows to the statistics, and their left-out scores to what the weights rest on."""
        fitted, model = self._calibration, self._plain_model()
        before = declaring(model._start_terms(fitted.state, table, listed), classes)
        ranges = fitted.ranges and fitted.ranges.union(self._ranges(before, table))
        table, target, old, counts, updated = self._counted(before, table, listed, index)
        state, places = updated.state, fitted.state.classes.on(target.labels)[1]

        source = TermScores.of(state.terms, model._estimate, len(counts))
        rows = calibration_rows(target, len(source.names()))
        scored = target.rows(rows)
        known = EarlierMember(fitted.member, places, old, before.classes.counts.sum())
        folds: tuple[State, ...] = ()
        if index is not None or target.is_grouped:
            folds = _updated_folds(fitted.folds, before, old, table, target)
        if folds and target.groups is not None:
            scores = source.scores_by_fold([fold.terms for fold in folds], table.rows(rows), scored)
        else:
            scores = source.scores(table.rows(rows), scored)
        usual = _usual_counts(counts, target, fitted.target)
        member, logs = Member.of_terms(fitted.member.name, source, scores, scored, usual, known)
        prior = finite_log_prior(state)
        folds = () if index is None else folds
        updated = replace(updated, member=replace(member, base=prior), ranges=ranges, folds=folds)
        logs, scored = fitted.left_out_with(logs + prior - member.base, scored, state, old)
        return updated.with_left_out(logs, following_prior(scored, state))

    def _change_class_prior(self, class_prior: Any, classes: Classes) -> None:
        super()._change_class_prior(class_prior, classes)
        self.model = self._plain_model().set_params(class_prior=class_prior)

    def _lines(self, query: Query) -> list[Lines]:
        return weighted_lines(query, self._calibration.member)

    def _used_terms(self) -> list[UsedTerm]:
        member = self._calibration.member
        assert isinstance(member.source, TermScores)
        (weights,) = member.weighting.weights(member.weighting.typical_lengths[None])
        return [UsedTerm(term, weights[place]) for term, place in member.source.slices()]

    def scorecard(
        self, target: Any = None, against: Any = None, *, ci_prob: float = 0.9
    ) -> pd.DataFrame:
        """Tabulate what each value adds to the log odds, as `NaiveBayes.scorecard` does."""
        return self._scorecard(target, against, ci_prob)

    def summary(self, ci_prob: float = 0.9) -> pd.DataFrame:
        """Tabulate each column's weight, with its interval. Plain Bayes would give each 1.

        A text's weight is that of a document of typical length.
        """
        member = self._calibration.member
        assert isinstance(member.source, TermScores)
        weighting, typical = member.weighting, member.weighting.typical_lengths[None]
        drawn = weighting.weights(typical, weighting.draw(4000, np.random.default_rng(0))).T
        lower, upper = interval(drawn, check_fraction("ci_prob", ci_prob))
        columns = {"column": member.source.names(), "weight": weighting.weights(typical)[0]}
        return pd.DataFrame(columns | {"lower": lower, "upper": upper})


def _usual_counts(every: Array, batch: Target, earlier: Target) -> Array:
    """Give the class counts by which to judge a batch.

    A small batch's own would give its labels away. They serve only where chance cannot explain
    them, as in a file that is sorted by class. A batch of one class counts with the run before it.
    """
    own = batch.totals()
    if np.count_nonzero(own) == 1:
        run = np.cumprod(earlier.among(batch.labels).codes[::-1] == own.argmax()).sum()
        own = own * (1 + run / len(batch.codes))
    surprise = 2 * rel_entr(own, every * own.sum() / every.sum()).sum()
    return own if chdtrc(len(own) - 1, surprise) < 1e-4 else every


def _updated_folds(
    folds: tuple[State, ...], before: State, factor: float, table: Table, target: Target
) -> tuple[State, ...]:
    """Add to each fold's state the rows of the other folds. `factor` scales its own."""
    updated = []
    for fold, (_, rest) in zip(folds or [before] * FOLDS, target.folds(), strict=True):
        # Columns that have their first values here come last.
        state = replace(before, terms=fold.terms + before.terms[len(fold.terms) :]).scaled(factor)
        if len(rest):
            state = state.plus(state.observe(table.rows(rest), target.rows(rest)))
        updated.append(state.on(target.labels))
    return tuple(updated)


def _with_graphs_from_other_rows(
    model: DependenceModel, source: TermScores, table: Table, target: Target
) -> SourceScores:
    """Score each fold under a graph chosen without it. Lone rows still leave one at a time."""
    folds, everyone = [], np.arange(table.n_rows)
    for _, rest in target.folds():
        terms = model._with_graph_from(table.rows(rest), target.rows(rest)).terms
        folds.append(recounted(terms, table, target, rest if target.is_grouped else everyone))
    return source.scores_by_fold(folds, table, target, counted=not target.is_grouped)
