"""The four ways to turn a posterior into a prediction."""

from dataclasses import dataclass
from typing import Any

import numpy as np

from bayesnb.support.checks import check_choice
from bayesnb.support.numerics import Array


@dataclass(frozen=True)
class Estimate:
    """A mode is in log odds and log variance, unless it is `constrained`."""

    name: str
    uses_prior: bool = True
    constrained: bool = False
    averages: bool = False

    @property
    def has_zeros(self) -> bool:
        """Whether something that was never seen can get a probability of 0."""
        return self.constrained or not self.uses_prior

    def pseudo_counts(self, concentration: Array | float, levels: Array | int = 1) -> Array:
        """Give what is added to a count, or to the total of that many levels."""
        return np.asarray(concentration) * self.uses_prior - self.constrained * levels


MLE = Estimate("mle", uses_prior=False)
MAP = Estimate("map")
MAP_CONSTRAINED = Estimate("map-constrained", constrained=True)
BAYES = Estimate("bayes", averages=True)
ESTIMATES = {estimate.name: estimate for estimate in (MLE, MAP, MAP_CONSTRAINED, BAYES)}


def estimate_named(name: Any) -> Estimate:
    return ESTIMATES[check_choice("estimate", name, list(ESTIMATES))]
