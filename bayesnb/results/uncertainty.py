"""Intervals and the two kinds of doubt, from draws of class probabilities."""

from dataclasses import dataclass

import numpy as np
import pandas as pd
from scipy.special import entr

from bayesnb.support.numerics import SMALLEST, Array


@dataclass(frozen=True, eq=False)
class Uncertainty:
    """What `predict_uncertainty` returns.

    Attributes
    ----------
    proba, lower, upper : (rows, classes)
        The prediction, and an equal-tailed credible interval. Near 0 or 1, `proba` can lie
        outside its own interval.
    aleatoric, epistemic : (rows,)
        In nats: the doubt that no amount of training data would remove, and the doubt that it
        would. They add up to the entropy of the exact predictive.
    missing, unseen : (rows,)
        How many missing cells, and how many unseen levels and words, were ignored.
    classes : (classes,)
    ci_prob : float
    """

    proba: Array
    lower: Array
    upper: Array
    aleatoric: Array
    epistemic: Array
    missing: Array
    unseen: Array
    classes: Array
    ci_prob: float

    def to_frame(self) -> pd.DataFrame:
        """Give `prediction`, then `p_`, `lower_` and `upper_` for each class, then the rest."""
        columns = {"prediction": self.classes[self.proba.argmax(axis=1)]}
        for k, label in enumerate(self.classes):
            for name, values in [("p", self.proba), ("lower", self.lower), ("upper", self.upper)]:
                columns[f"{name}_{label}"] = values[:, k]
        rest = "aleatoric", "epistemic", "missing", "unseen"
        return pd.DataFrame(columns | {name: getattr(self, name) for name in rest})


def interval(draws: Array, ci_prob: float) -> tuple[Array, Array]:
    """Find the equal-tailed interval along the last axis, which is sorted in place.

    The k-th of n draws has on average k / (n + 1) below it, so few draws do not shrink coverage.
    """
    draws.sort(axis=-1)
    n = draws.shape[-1]

    def quantile(share: float) -> Array:
        below, fraction = divmod(float(np.clip(share * (n + 1) - 1, 0, n - 1)), 1)
        low, high = draws[..., int(below)], draws[..., min(int(below) + 1, n - 1)]
        return low + fraction * (high - low)

    return quantile((1 - ci_prob) / 2), quantile((1 + ci_prob) / 2)


def split_entropy(draws: Array, predictive: Array) -> tuple[Array, Array]:
    """Return (aleatoric, epistemic) from draws (rows, classes, draws) and their exact mean."""
    total = entr(predictive).sum(axis=1)
    of_draws = np.array([-np.vdot(row, np.log(row + SMALLEST)) for row in draws]) / draws.shape[2]
    # Against the draws' own mean, not the exact one, most of the Monte Carlo error cancels.
    epistemic = (entr(draws.mean(axis=2)).sum(axis=1) - of_draws).clip(0, total.clip(min=0))
    return total - epistemic, epistemic
