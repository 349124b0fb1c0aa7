"""One closed-form model, with its columns reweighted."""

from dataclasses import replace
from typing import Any

import numpy as np
import pandas as pd
from scipy.special import chdtrc, rel_entr
from sklearn.base import clone

from bayesnb.calibration.fitted import (
    Calibration,
    Fitted,
    calibration_rows,
    finite_log_prior,
    following_prior,
)
from bayesnb.calibration.members import EarlierMember, Member
from bayesnb.calibration.misfit import OF_A_SUM
from bayesnb.calibration.sources import TermScores
from bayesnb.calibration.weights import SourceScores
from bayesnb.estimators.calibrated_base import CalibratedClassifier, check_class_count
from bayesnb.estimators.closed_form import ClosedFormClassifier
from bayesnb.estimators.dependent import OneGraphModel
from bayesnb.estimators.naive import NaiveBayes
from bayesnb.estimators.scorecards import HasScorecard
from bayesnb.models.classes import Classes
from bayesnb.models.copies import batch_factors, independent_rows
from bayesnb.models.state import State
from bayesnb.results.explanation import Lines
from bayesnb.results.importance import UsedTerm
from bayesnb.results.uncertainty import interval
from bayesnb.support.checks import check_fraction, shown
from bayesnb.support.numerics import Array
from bayesnb.tables.table import Table
from bayesnb.tables.target import Target

# Up to here, a graph fits its own rows well enough to flatter their leave-one-out scores.
MOST_ROWS_FOR_LEAK = 400
FOLDS = 5


class Calibrated(CalibratedClassifier, HasScorecard):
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
        totals = target.totals()
        if (
            isinstance(model, OneGraphModel)
            and model._learns_graph()
            and FOLDS <= table.n_rows <= MOST_ROWS_FOR_LEAK
        ):
            scored = _with_graphs_from_other_rows(model, table, target)
        else:
            rows = calibration_rows(target, len(source.names()))
            target = target.rows(rows)
            scored = source.scores(table.rows(rows), target)
        member, left_out = Member.of_terms(type(model).__name__, source, scored, target, totals)
        return Fitted(member, left_out, target, member.base)

    def _updated(self, table: Table, listed: Target, classes: Any) -> Calibration:
        """Add the rows to the statistics, and their left-out scores to what the weights rest on."""
        fitted, model = self._calibration, self._plain_model()
        state, old_weight = (
            model._start_terms(fitted.state, table, listed),
            fitted.total_weight or 0.0,
        )
        rows, target = independent_rows(state.observe(table, listed).terms, table, listed)
        table = table if np.array_equal(rows, np.arange(table.n_rows)) else table.rows(rows)
        sizes = np.array([state.classes.counts.sum(), target.totals().sum()])
        old, new = batch_factors(sizes, np.array([old_weight, listed.totals().sum()]))
        if new != 1:
            target = replace(target, weights=target.row_weights() * new)
        model._learn(state.scaled(old), table, target.labels[target.codes], classes, target.weights)
        check_class_count(len(model.classes_), "Calibrated")
        listed, target = listed.among(model.classes_), target.among(model.classes_)
        earlier, places = fitted.state.classes.on(model.classes_)
        counts = old * earlier.counts + listed.totals() * (new * sizes[1] / listed.totals().sum())
        state = replace(model._state, classes=replace(model._state.classes, counts=counts))

        source = TermScores.of(state.terms, model._estimate, len(counts))
        rows = calibration_rows(target, len(source.names()))
        scored, before = target.rows(rows), EarlierMember(fitted.member, places, old, sizes[0])
        scores = source.scores(table.rows(rows), scored)
        member, logs = Member.of_terms(
            fitted.member.name, source, scores, scored, _usual_counts(model._state, target), before
        )
        prior, total = finite_log_prior(state), old_weight + listed.totals().sum()
        updated = replace(
            fitted, state=state, member=replace(member, base=prior), total_weight=total
        )
        logs, scored = fitted.left_out_with(logs + prior - member.base, scored, state, old / new)
        return updated.with_left_out(logs, following_prior(scored, state))

    def _change_class_prior(self, class_prior: Any, classes: Classes) -> None:
        super()._change_class_prior(class_prior, classes)
        self.model = self._plain_model().set_params(class_prior=class_prior)

    def _lines(
        self,
        table: Table,
        scores: Array,
        pair: Array,
        ci_prob: float,
        draws: int | None,
        rng: np.random.Generator,
    ) -> list[Lines]:
        return self._calibration.member.lines(table, pair, ci_prob)

    def _used_terms(self) -> list[UsedTerm]:
        member = self._calibration.member
        assert isinstance(member.source, TermScores)
        (weights,) = member.weighting.weights(member.weighting.typical_lengths[None])
        return [UsedTerm(*pair) for pair in member.source.by_term(weights)]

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


def _usual_counts(state: State, batch: Target) -> Array:
    """Give the class counts by which to judge a batch.

    A small batch's own would give its labels away. They serve only where chance cannot explain
    them, as in a file that is sorted by class.
    """
    own, every = batch.totals(), state.classes.counts
    surprise = 2 * rel_entr(own, every * own.sum() / every.sum()).sum()
    return own if chdtrc(len(own) - 1, surprise) < 1e-4 else every


def _with_graphs_from_other_rows(
    model: OneGraphModel, table: Table, target: Target
) -> SourceScores:
    """Score each fold under a graph chosen without it; the counts still leave out just one row."""
    fold, parts = np.arange(table.n_rows) % FOLDS, []
    for number in range(FOLDS):
        rest, held = np.flatnonzero(fold != number), np.flatnonzero(fold == number)
        state = model._with_graph_from(table.rows(rest), target.rows(rest)).observe(table, target)
        source = TermScores.of(state.terms, model._estimate, target.n_classes)
        parts.append(source.scores(table.rows(held), target.rows(held)))
    stacked = SourceScores(*map(np.concatenate, zip(*parts, strict=True)))
    return stacked.rows(np.argsort(np.argsort(fold, kind="stable")))
