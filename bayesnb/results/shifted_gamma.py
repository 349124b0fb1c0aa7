"""Distributions known by three cumulants, and quantiles of their mixtures.

Each is a shifted gamma in Wilson and Hilferty's form: a cubic in a standard Normal z.
"""

from typing import Any, NamedTuple

import numpy as np
from scipy.special import ndtr, ndtri

from bayesnb.support.numerics import LOG_TWO_PI, SMALLEST, Array

MOST_SKEW = 3.0
MOST_STEPS = 60
# A mixture whose means lie within this many deviations has the shape of one such distribution.
CLOSE = 0.6


class ShiftedGamma(NamedTuple):
    """`bend` is a sixth of the skewness."""

    mean: Array
    deviation: Array
    bend: Array

    @classmethod
    def matching(cls, mean: Array, variance: Array, third: Array) -> "ShiftedGamma":
        variance = variance.clip(min=1e-30)
        deviation = np.sqrt(variance)
        return cls(mean, deviation, (third / variance / deviation).clip(-MOST_SKEW, MOST_SKEW) / 6)

    def pick(self, which: Any) -> "ShiftedGamma":
        return ShiftedGamma(*(part[which] for part in self))

    def at(self, z: Any) -> Array:
        """Give the quantile at which a standard Normal is z."""
        w = z - self.bend
        result = w * (self.deviation * self.bend**2 / 3)
        for coefficient in (self.deviation * self.bend, self.deviation):
            result += coefficient
            result *= w
        result += self.mean
        return result

    def cdf_and_pdf(self, x: Array) -> tuple[Array, Array]:
        t = 3 * (x - self.mean) / self.deviation
        root = np.cbrt(1 + self.bend * t)
        z = (t / (root * (root + 1) + 1) + self.bend).clip(-30, 30)
        return ndtr(z), np.exp(-(z * z + LOG_TWO_PI) / 2) / (
            self.deviation * root * root + SMALLEST
        )


def pooled(cumulants: Array, weights: Array) -> Array:
    """Give the cumulants (3, ...) of a mixture, from its components' (3, components, ...)."""
    mean = (weights * cumulants[0]).sum(axis=0)
    gap = cumulants[0] - mean
    variance = (weights * (cumulants[1] + gap * gap)).sum(axis=0)
    third = (weights * (cumulants[2] + gap * (3 * cumulants[1] + gap * gap))).sum(axis=0)
    return np.array([mean, variance, third])


def mixture_interval(cumulants: Array, weights: Array, ci_prob: float) -> Array:
    """Find the equal-tailed intervals (2, n) of mixtures. `cumulants` is (3, components, n)."""
    tails = np.array([1 - ci_prob, 1 + ci_prob]) / 2
    whole = ShiftedGamma.matching(*pooled(cumulants, weights))
    ends = whole.at(ndtri(tails)[:, None])
    apart = np.abs(cumulants[0] - whole.mean) > CLOSE / 2 * whole.deviation
    apart |= np.abs(cumulants[1] - whole.deviation**2) > CLOSE / 2 * whole.deviation**2
    if len(hard := np.flatnonzero((apart & (weights > 0)).any(axis=0))):
        laws = ShiftedGamma.matching(*cumulants[:, :, hard])
        ends[:, hard] = [_quantile(laws, weights[:, hard], tail) for tail in tails]
    return ends


def _quantile(laws: ShiftedGamma, weights: Array, share: float) -> Array:
    """Take Newton's steps, and halve the bracket whenever one would leave it."""
    own = laws.at(ndtri(share))
    x, low, high = (
        own[weights.argmax(axis=0), np.arange(own.shape[1])],
        own.min(axis=0),
        own.max(axis=0),
    )
    result, active = x.copy(), np.arange(len(x))
    for _ in range(MOST_STEPS):
        cdf, pdf = ((weights * part).sum(axis=0) for part in laws.cdf_and_pdf(x))
        miss = cdf - share
        low, high = np.where(miss < 0, x, low), np.where(miss < 0, high, x)
        step = x - miss / (pdf + 1e-200)
        inside, near = (low <= step) & (step <= high), np.abs(miss) < 0.02 * min(share, 1 - share)
        result[active] = x = np.where(inside, step, np.where(near, x, (low + high) / 2))
        if not len(left := np.flatnonzero(~near & (low < high))):
            break
        active, x, low, high = active[left], x[left], low[left], high[left]
        laws, weights = laws.pick(np.s_[:, left]), weights[:, left]
    return result


def poorly_matched(cumulants: Array, skew: float) -> Array:
    """Mark the distributions (3, ...) that are unknown, or too skewed for a shifted gamma."""
    with np.errstate(over="ignore", invalid="ignore"):
        variance = cumulants[1].clip(min=1e-8)
        return ~((np.abs(cumulants[2]) <= skew * variance * np.sqrt(variance)) & (variance < 1e24))
