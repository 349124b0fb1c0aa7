"""The default prior of correlated numbers: every class leans on the covariance within them all.

Saved models depend on these formulas. To change one, add a rule whose default keeps it.
"""

from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from bayesnb.priors.wishart_model import JointSample, WishartParameters
from bayesnb.support.numerics import Array, divide


@dataclass(frozen=True)
class PoolingRules:
    """A model file stores these, so they can be changed for new models."""

    least_strength: float = 3.0
    most_strength: float = 10_000.0
    # Real columns have heavy tails, which pass for differences between the classes' covariances.
    caution: float = 10.0
    # How far the pool may exceed the beta of a class whose Gaussian default is narrowed.
    most_betas: float = 10.0


class PooledPrior(NamedTuple):
    """A residual r of some class adds (slopes × r)(slopes × r)ᵀ to each class's psi."""

    law: WishartParameters
    slopes: Array
    strength: float
    ridge: float

    @classmethod
    def of(
        cls,
        sample: JointSample,
        narrowed: Array,
        strength: float | None,
        ridge: float | None,
        rules: PoolingRules,
    ) -> "PooledPrior":
        """The columns have variance 1. `narrowed` is Gaussian's beta if narrowed, else ∞."""
        count, mean, scatter = sample
        (n_classes, width), total = mean.shape, count.sum()
        freedom = max((count - 1).clip(min=0).sum(), 1.0)
        ridge = ridge or max(width, 1) / freedom
        within = scatter.sum(axis=0) / freedom + ridge * np.eye(width)
        centre, ones = divide(count @ mean, total), np.ones(n_classes)
        whitener = WishartParameters(mean[:1], ones[:1], ones[:1], within[None]).whitener[0]
        strength = strength or _strength(count, whitener @ scatter @ whitener.T, rules)
        # The means' spread about the centre, less their own error, says how far to trust it.
        between = divide(count @ (((mean - centre) @ whitener.T) ** 2).sum(axis=1), total * width)
        kappa = 1 / max(between * n_classes / max(n_classes - 1, 1), 1.0)
        # A far class or an outlier widens the pool, and must not blur the other classes.
        shrunk = np.sqrt((rules.most_betas * narrowed / within.diagonal()).clip(max=1))
        psi = strength * within * shrunk[:, None] * shrunk[..., None]
        kappas = kappa * shrunk.min(axis=1, initial=1) ** 2
        law = WishartParameters(np.outer(ones, centre), kappas, strength * ones, psi)
        return cls(law, shrunk * np.sqrt(strength / freedom), strength, ridge)


def _strength(count: Array, white: Array, rules: PoolingRules) -> float:
    """Match the prior's spread to how much more the classes' covariances differ than by chance."""
    freedom = (count - 1).clip(min=0)
    pooled = divide(white.sum(axis=0), freedom.sum())
    gaps = ((divide(white, freedom[:, None, None]) - pooled) ** 2).sum(axis=(1, 2))
    ratio = divide(freedom @ gaps, np.trace(pooled) ** 2 + (pooled**2).sum())
    excess = ratio - max(np.count_nonzero(freedom) - 1, 0)
    rows = freedom.sum() - divide(freedom @ freedom, freedom.sum())
    strength = rules.caution * divide(rows, excess, np.inf)
    return float(np.clip(strength, rules.least_strength, rules.most_strength))
