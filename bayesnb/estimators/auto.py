"""A stack of calibrated members, with no settings to choose."""

from dataclasses import replace
from typing import Any

import numpy as np
import pandas as pd

from bayesnb.calibration.fitted import Calibration, Fitted
from bayesnb.calibration.kept_rows import KeptRows, thinned
from bayesnb.calibration.members import Member, Stack
from bayesnb.calibration.misfit import OF_A_STACK
from bayesnb.calibration.stack_shares import stack_lines
from bayesnb.calibration.stacking import fit_stack
from bayesnb.calibration.weights import SourceScores, Spreads
from bayesnb.estimators.calibrated_base import CalibratedClassifier, declaring
from bayesnb.estimators.closed_form import ClosedFormClassifier
from bayesnb.estimators.naive import NaiveBayes
from bayesnb.estimators.nested import HasFeatures
from bayesnb.models.classes import Classes
from bayesnb.models.planning import unnamed_columns
from bayesnb.models.state import State
from bayesnb.results.explanation import Lines
from bayesnb.support.numerics import Array
from bayesnb.tables.schema import Schema
from bayesnb.tables.table import Table
from bayesnb.tables.target import Target

TYPICAL_ROWS, EXAMPLE_ROWS = 300, 3000


class AutoBayes(CalibratedClassifier, HasFeatures):
    """The best probabilities that this library can give, with nothing to tune.

    It combines naive Bayes, with families that the data choose, a forest of random trees, and a
    Gaussian process, which predicts from similar rows or texts. Each is weighted by how well it
    predicts a training row from the others, and `summary` shows the weights. The model keeps up
    to 20,000 training rows, so that it can go on learning.

    Parameters
    ----------
    features, class_prior : optional
        As for `NaiveBayes`.
    random_state : int or Generator
        Seeds the forest.

    Examples
    --------
    >>> import bayesnb as bnb
    >>> bnb.AutoBayes().fit(*bnb.datasets.load_penguins()).summary()["member"].tolist()
    ['naive Bayes', 'forest', 'Gaussian process']
    """

    _misfit = OF_A_STACK

    def __init__(
        self, features: Any = None, *, random_state: Any = 0, class_prior: Any = None
    ) -> None:
        self.features = features
        self.random_state = random_state
        self.class_prior = class_prior

    def _plain_model(self) -> NaiveBayes:
        return NaiveBayes(self.features, class_prior=self.class_prior)

    def _calibrate(self, model: ClosedFormClassifier, table: Table, target: Target) -> Fitted:
        rng = np.random.default_rng(self.random_state)
        inferred = unnamed_columns(self.features, model._state.schema.columns)
        return fit_stack(model._state, inferred, table, target, rng)

    def _keep(self, schema: Schema, table: Table, listed: Target) -> KeptRows:
        return KeptRows.sample_of(schema, table, listed)

    def _updated(self, table: Table, listed: Target, classes: Any) -> Calibration:
        """Fit afresh, on the rows that were kept and these."""
        state, kept = self._state, self._calibration.kept
        assert kept is not None
        for term in state.terms:  # A stray word must not turn numbers into labels.
            term.encoded(table)
        rows = kept.plus(KeptRows.of(state.schema, table, listed))
        empty = replace(state.classes, labels=np.zeros(0), counts=np.zeros(0))
        blank = declaring(State(replace(state.schema, reasons={}), empty, ()), classes)
        return self._learn(blank, rows.table(state.schema), rows.target)

    def _of_priors(self, model: ClosedFormClassifier) -> Calibration:
        fitted, one = super()._of_priors(model), np.ones(1)
        flat, nobody = np.zeros(len(model.classes_)), fitted.target
        scored = SourceScores.plain(np.zeros((0, len(flat), 1)))
        stack, _ = Member.fit(
            "stack",
            Stack((fitted.member,)),
            scored,
            nobody,
            flat,
            0 * one,
            one,
            Spreads(*[1e-6] * 4),
        )
        return replace(fitted, member=stack, notes=((fitted.member.name, np.nan, ""),))

    def _change_class_prior(self, class_prior: Any, classes: Classes) -> None:
        super()._change_class_prior(class_prior, classes)
        self.class_prior = class_prior

    def _kept_sample(self, most: int) -> tuple[Table, Target] | None:
        if (kept := self._calibration.kept) is None:
            return None
        rows, target = thinned(kept.target, most)
        return kept.table(self._state.schema).rows(rows), target.among(self.classes_)

    def _typical_rows(self) -> Table | None:
        sample = self._kept_sample(TYPICAL_ROWS)
        return None if sample is None else sample[0]

    def _examples(self) -> tuple[Table, Target] | None:
        return self._kept_sample(EXAMPLE_ROWS)

    def _lines(
        self,
        table: Table,
        scores: Array,
        pair: Array,
        ci_prob: float,
        draws: int | None,
        rng: np.random.Generator,
    ) -> list[Lines]:
        variance = self._normal_scores(table)[1]
        return stack_lines(self._calibration, table, pair, variance, ci_prob)

    def summary(self) -> pd.DataFrame:
        """Tabulate each member's weight and leave-one-out log loss, or why it was left out.

        Weights multiply log probabilities, so they need not sum to 1.
        """
        frame = pd.DataFrame(self._calibration.notes, columns=["member", "log_loss", "note"])
        frame.insert(1, "weight", 0.0)
        frame.loc[frame["note"] == "", "weight"] = self._calibration.member.weighting.weights(
            np.zeros((1, 0))
        )[0]
        return frame
