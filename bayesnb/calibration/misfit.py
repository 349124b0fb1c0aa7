"""An allowance that widens a calibrated model's intervals, since its form is never quite right.

A posterior holds doubt about the parameters only, and takes the form of the model for true.
The allowance starts from a prior, and on a long table the left-out errors take over. The constants
were chosen so that 90% intervals cover in benchmarks/honesty.py.
"""

from dataclasses import dataclass, replace
from typing import Self

import numpy as np
from scipy.special import entr

from bayesnb.support.numerics import Array, divide

# The prior's allowance is halved at this much Fisher information for each column and rival class.
HALVING_INFORMATION = 50.0


@dataclass(frozen=True)
class Misfit:
    """Each class's score gets a variance of

    parameters × its posterior variance + few_rows / (the class's rows + 1)
    + 1 / (1 + (all rows × its probability here / rare_rows)²)
    + many_classes × log(classes / 2) + strong_signal × (share of entropy explained)² + measured
    """

    parameters: float
    few_rows: float
    many_classes: float
    strong_signal: float
    # Any wider, and draws with the right mean would nearly all be 0 or 1.
    most_variance: float
    unseen_errors: float = 5.0
    least_ratio: float = 30.0
    rare_rows: float = 20.0
    measured: float = 0.0

    def given(self, found: float, information: float) -> Self:
        """Allow for the variance `found` in the log odds, and less for what may still be hidden."""
        hidden = 1 / (1 + information / HALVING_INFORMATION)
        return replace(
            self,
            many_classes=self.many_classes * hidden,
            strong_signal=self.strong_signal * hidden,
            measured=found / 2,  # Log odds have the variance of two scores.
        )

    def variances(self, logs: Array, posterior: Array, counts: Array, explained: float) -> Array:
        shared = self.many_classes * np.log(max(1, len(counts) / 2))
        shared += self.strong_signal * explained**2 + self.measured
        total = self.parameters * posterior + self.few_rows / (counts + 1) + shared
        total += divide(self.rare_rows**2, self.rare_rows**2 + (counts.sum() * np.exp(logs)) ** 2)
        return total.clip(max=self.most_variance)

    def floored(self, logs: Array, log_prior: Array, counts: Array) -> Array:
        """Raise each log probability to the least that this many rows could establish.

        Even n rows with no error leave room for `unseen_errors` in n.
        """
        ratio = max(counts.sum() / self.unseen_errors, self.least_ratio)
        return np.maximum(logs, log_prior - np.log(ratio))


# A weighted sum of columns misses their interactions, which matter most where the signal is strong.
OF_A_SUM = Misfit(1.5, few_rows=10.0, many_classes=1.5, strong_signal=0.5, most_variance=5.0)
OF_A_STACK = Misfit(0.7, few_rows=7.3, many_classes=0.35, strong_signal=0.05, most_variance=7.0)


def explained_share(logs: Array, weights: Array) -> float:
    """Give the share of the classes' entropy that these predictions remove."""
    proba = np.exp(logs)
    weights = weights / weights.sum()
    return float(1 - divide(weights @ entr(proba).sum(axis=1), entr(weights @ proba).sum(), 1.0))
