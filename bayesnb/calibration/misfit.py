"""Doubt about a calibrated model's own form, which no posterior of its parameters holds.

The constants were chosen so that 90% intervals cover in benchmarks/honesty.py.
"""

from dataclasses import dataclass

import numpy as np
from scipy.special import entr

from bayesnb.support.numerics import Array, divide


@dataclass(frozen=True)
class Misfit:
    """Each class's score gets a variance of

    parameters × its posterior variance + few_rows / (the class's rows + 1)
    + many_classes × log(classes / 2) + strong_signal × (share of entropy explained)²
    """

    parameters: float
    few_rows: float
    many_classes: float
    strong_signal: float
    # Any wider, and draws with the right mean would nearly all be 0 or 1.
    most_variance: float
    unseen_errors: float = 5.0
    least_ratio: float = 30.0

    def variances(self, posterior: Array, counts: Array, explained: float) -> Array:
        shared = self.many_classes * np.log(max(1, len(counts) / 2))
        shared += self.strong_signal * explained**2
        total = self.parameters * posterior + self.few_rows / (counts + 1) + shared
        return total.clip(max=self.most_variance)

    def floored(self, logs: Array, log_prior: Array, counts: Array) -> Array:
        """Rows with no error do not show that errors are much rarer than a few in as many rows."""
        ratio = max(counts.sum() / self.unseen_errors, self.least_ratio)
        return np.maximum(logs, log_prior - np.log(ratio))


# A weighted sum of columns misses their interactions, which matter most where the signal is strong.
OF_A_SUM = Misfit(1.5, few_rows=10.0, many_classes=3.0, strong_signal=0.5, most_variance=5.0)
OF_A_STACK = Misfit(0.7, few_rows=7.3, many_classes=0.7, strong_signal=0.05, most_variance=7.0)


def explained_share(logs: Array, weights: Array) -> float:
    """Give the share of the classes' entropy that these predictions remove."""
    proba, weights = np.exp(logs), weights / weights.sum()
    return float(1 - divide(weights @ entr(proba).sum(axis=1), entr(weights @ proba).sum(), 1.0))
