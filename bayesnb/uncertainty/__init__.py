"""Intervals and the two kinds of doubt, and how draws give them."""

from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np
import pandas as pd
from scipy.special import entr

from bayesnb.support.checks import check_fraction, check_whole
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
        How many cells were missing, and how many values were unseen: new levels and words, and in
        `Calibrated` and `AutoBayes` numbers beyond the training range.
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
    low, high = np.array([1 - ci_prob, 1 + ci_prob]) / 2 * (draws.shape[-1] + 1) - 1
    return between(draws, low), between(draws, high)


def between(values: Array, place: float) -> Array:
    """Interpolate along the last axis at a fractional position."""
    last = values.shape[-1] - 1
    below, fraction = divmod(float(np.clip(place, 0, last)), 1)
    low, high = values[..., int(below)], values[..., min(int(below) + 1, last)]
    return low + fraction * (high - low)


class Doubt(NamedTuple):
    """The ends of intervals (rows, classes), and the epistemic entropy (rows,)."""

    lower: Array
    upper: Array
    epistemic: Array


def doubt_from_draws(draws: Array, ci_prob: float) -> Doubt:
    """Summarise draws of the probabilities, (rows, classes, draws), which are sorted in place."""
    entropy = np.array([-np.vdot(row, np.log(row + SMALLEST)) for row in draws]) / draws.shape[2]
    # Against the draws' own mean, not the exact one, most of the Monte Carlo error cancels.
    epistemic = entr(draws.mean(axis=2)).sum(axis=1) - entropy
    return Doubt(*interval(draws, ci_prob), epistemic)


# A row that cumulants do not suit is drawn this often, from a seed of its own. The tail beyond
# a 90% interval's end is then 0.05 ± 0.0034, which is √(0.05 × 0.95 / 4000).
FALLBACK_DRAWS = 4000


def check_interval(ci_prob: Any, draws: Any) -> tuple[float, int | None]:
    ci_prob = check_fraction("ci_prob", ci_prob)
    return ci_prob, None if draws is None else check_whole("draws", draws)
