"""A stack of calibrated members, with no settings to choose."""

from typing import Any

import numpy as np
import pandas as pd

from bayesnb.calibration.fitted import Fitted
from bayesnb.calibration.stacking import fit_stack
from bayesnb.estimators.calibrated_base import CalibratedClassifier
from bayesnb.estimators.closed_form import ClosedFormClassifier
from bayesnb.estimators.naive import NaiveBayes
from bayesnb.estimators.nested import HasFeatures
from bayesnb.results.explanation import Lines
from bayesnb.support.numerics import Array
from bayesnb.tables.table import Table
from bayesnb.tables.target import Target


class AutoBayes(CalibratedClassifier, HasFeatures):
    """The best probabilities that this library can give, with nothing to tune.

    Up to four members are calibrated, then stacked on their leave-one-out predictions: naive Bayes
    with binned copies of the numbers, an AODE, a forest of random partitions with Dirichlet
    leaves, and a Gaussian process. `summary` shows their weights.

    Parameters
    ----------
    features : optional
        As for `NaiveBayes`.
    random_state : int or Generator
        Seeds the forest.

    Examples
    --------
    >>> import bayesnb as bnb
    >>> bnb.AutoBayes().fit(*bnb.datasets.load_penguins()).summary()["member"].tolist()
    ['naive Bayes', 'AODE', 'forest', 'Gaussian process']
    """

    def __init__(self, features: Any = None, *, random_state: Any = 0) -> None:
        self.features = features
        self.random_state = random_state

    def _plain_model(self) -> NaiveBayes:
        return NaiveBayes(self.features)

    def _calibrate(self, model: ClosedFormClassifier, table: Table, target: Target) -> Fitted:
        rng = np.random.default_rng(self.random_state)
        return fit_stack(model._state, table, target, rng)

    def _lines(
        self,
        table: Table,
        scores: Array,
        pair: Array,
        ci_prob: float,
        draws: int | None,
        rng: np.random.Generator,
    ) -> list[Lines]:
        raise TypeError(
            "AutoBayes stacks whole models, so its log odds are not a sum over columns. summary() "
            "gives the members' weights, and Calibrated(NaiveBayes()) can explain its own answer."
        )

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
