"""Intervals on class probabilities, from the cumulants of the classes' scores.

Once it is known which class the row has joined, the scores are independent. Arrays here have the
rows last, since NumPy is slow along a short axis.

A distribution known by three cumulants is taken for a shifted gamma in Wilson and Hilferty's form:
a cubic in a standard Normal z.
"""

from collections.abc import Callable
from functools import cache
from typing import Any, NamedTuple

import numpy as np
from numpy.polynomial.hermite_e import hermegauss
from scipy.special import entr, expit, ndtr, ndtri
from scipy.stats import qmc

from bayesnb.support.blocks import blocks
from bayesnb.support.numerics import LOG_TWO_PI, SMALLEST, Array
from bayesnb.uncertainty import Doubt, between

# A bound on the time of the search for a quantile.
MOST_STEPS = 60
# The next six trade accuracy for time. benchmarks/intervals.py compares the result with draws.
# A skewness is clipped to this.
MOST_GAMMA_SKEW = 3.0
# A row with a score more skewed than this is drawn. The log of a Gamma nears 2 as its shape falls.
MOST_SKEW = 1.95
# A mixture whose means lie within this many deviations has the shape of one such distribution.
CLOSE = 0.8
# Up to this variance, a softmax is as good as linear in the scores.
LINEAR_VARIANCE = 0.15
# Up to this variance and third cumulant, a class's rivals are as good as one shifted gamma.
MERGED_VARIANCE, MERGED_THIRD = 2.5, 0.5
SOBOL_POINTS = 512
# Stands in for the score of a class that cannot occur.
IMPOSSIBLE = -1e6


class ShiftedGamma(NamedTuple):
    """The distribution with three given cumulants. `bend` is a sixth of its skewness."""

    mean: Array
    deviation: Array
    bend: Array

    @classmethod
    def matching(cls, mean: Array, variance: Array, third: Array) -> "ShiftedGamma":
        variance = variance.clip(min=1e-30)
        deviation = np.sqrt(variance)
        skewness = (third / variance / deviation).clip(-MOST_GAMMA_SKEW, MOST_GAMMA_SKEW)
        return cls(mean, deviation, skewness / 6)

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
        slope = self.deviation * root * root + SMALLEST
        return ndtr(z), np.exp(-(z * z + LOG_TWO_PI) / 2) / slope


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
    together = pooled(cumulants, weights)
    whole = ShiftedGamma.matching(*together)
    ends = whole.at(ndtri(tails)[:, None])
    means, variances = np.ptp(np.where(weights > 0, cumulants[:2], together[:2, None]), axis=1)
    apart = (means > CLOSE * whole.deviation) | (variances > CLOSE / 2 * together[1])
    if len(hard := np.flatnonzero(apart)):
        laws, weights = ShiftedGamma.matching(*cumulants[:, :, hard]), weights[:, hard]
        for end, tail in zip(ends, tails, strict=True):
            end[hard] = _quantile(laws, weights, tail, end[hard])
    return ends


def _quantile(laws: ShiftedGamma, weights: Array, share: float, guess: Array) -> Array:
    """Find mixtures' quantiles by Newton's method, or by bisection where that would overshoot."""
    own = laws.at(ndtri(share))
    low, high = own.min(axis=0), own.max(axis=0)
    x = guess.clip(low, high)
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


def doubt_from_cumulants(
    cumulants: Array, shares: Array | float, predictive: Array, ci_prob: float
) -> tuple[Doubt, Array]:
    """Give intervals and epistemic entropy, and the rows where they must come from draws instead.

    Parameters
    ----------
    cumulants : (rows, components, 2, 3, classes)
        With the row apart from each class, and joined to it.
    shares : (rows, components, classes), or 1
        P(component | row, class).
    predictive : (rows, classes)
    """
    n_rows, n_components, *_, n_classes = cumulants.shape
    laws = np.array(cumulants.transpose(2, 3, 1, 4, 0), order="C")
    weights = np.ascontiguousarray((shares * predictive[:, None]).transpose(1, 2, 0))
    laws[:, 0][np.isneginf(laws[:, 0])] = IMPOSSIBLE
    poor = poorly_matched(laws.swapaxes(0, 1), MOST_SKEW).any(axis=(0, 1, 2))
    poor |= ~np.isfinite(laws[:, 0]).all(axis=(0, 1, 2))
    ends, epistemic = np.ones((2, n_classes, n_rows)), np.zeros(n_rows)

    def fill(marked: Array, method: Callable[..., tuple[Array, Array]], cells: int) -> None:
        rows = np.flatnonzero(marked)
        for part in blocks(len(rows), cells, 2**17):
            which = part if len(rows) == n_rows else rows[part]
            found = method(laws[..., which], weights[..., which], ci_prob)
            ends[..., which], epistemic[which] = found

    if n_classes == 2:
        fill(~poor, _two_classes, 8 * n_components)
    elif n_classes > 2:
        linear = ~poor & (n_components == 1)
        linear[linear] = _are_linear(laws[0, :, 0][..., linear])
        fill(linear, _linearised, 2 * n_classes)
        mild = ~poor & ~linear & (n_components == 1)
        mild &= laws[:, 1].max(axis=(0, 1, 2)) <= MERGED_VARIANCE
        mild &= np.abs(laws[:, 2]).max(axis=(0, 1, 2)) <= MERGED_THIRD
        fill(mild, _against_merged_rivals, 20 * n_classes)
        fill(~poor & ~linear & ~mild, _by_sobol_points, n_classes * _n_points(n_components))
    return Doubt(ends[0].T, ends[1].T, epistemic), np.flatnonzero(poor)


def difference(first: Array, second: Array) -> Array:
    """Give the cumulants (3, ...) of one score less another, independent one."""
    return np.array([first[0] - second[0], first[1] + second[1], first[2] - second[2]])


def _two_classes(laws: Array, weights: Array, ci_prob: float) -> tuple[Array, Array]:
    """The log odds are a mixture, with a component for each class that the row may join."""
    apart, joined = laws
    cases = difference(apart[:, :, 1], joined[:, :, 0]), difference(joined[:, :, 1], apart[:, :, 0])
    odds, weights = np.concatenate(cases, axis=1), np.concatenate(weights.swapaxes(0, 1))
    low, high = mixture_interval(odds, weights, ci_prob)
    return expit(np.array([[-high, low], [-low, high]])), _mutual_information(odds, weights)


def _mutual_information(odds: Array, weights: Array) -> Array:
    """Integrate the entropy, with more nodes where the log odds are more spread."""
    result = np.empty(weights.shape[1])
    whole = pooled(odds, weights)
    tier = np.searchsorted([0.3, 6.0], whole[1])
    for number, (nodes, masses) in enumerate(map(_normal_nodes, [3, 12, 49])):
        rows = np.flatnonzero(tier == number)
        parts, shares = (odds[..., rows], weights[:, rows]) if number else (whole[:, None, rows], 1)
        # Measured from the likelier class, so that a tiny probability keeps its digits.
        sign = np.where(whole[0, rows] > 0, -1, 1)
        z = ShiftedGamma.matching(*parts).at(nodes[:, None, None]) * sign
        size = np.abs(z).clip(max=600)
        tail, mass = np.exp(-size), masses[:, None, None] * shares
        rare = tail / (1 + tail)
        entropy = (mass * (np.log1p(tail) + size * rare)).sum(axis=(0, 1))
        mean = (mass * np.where(z < 0, rare, 1 - rare)).sum(axis=(0, 1)).clip(max=1)
        result[rows] = entr(mean) + entr(1 - mean) - entropy
    return result


@cache
def _normal_nodes(count: int) -> tuple[Array, Array]:
    """Give nodes and masses for a standard Normal: Gauss and Hermite's if few, or else even."""
    even = np.linspace(-4, 4, count)
    nodes, masses = hermegauss(count) if count <= 12 else (even, np.exp(-(even**2) / 2))
    return nodes, masses / masses.sum()


def _are_linear(apart: Array) -> Array:
    """Mark the rows in which every class that could come first or second has a narrow score."""
    mean, variance, _ = apart
    second = np.partition(mean, -2, axis=0)[-2]
    reach = np.exp((mean + 3 * np.sqrt(variance.clip(min=0)) - second).clip(-600, 0))
    return (variance * reach).max(axis=0, initial=0) <= LINEAR_VARIANCE


def _linearised(laws: Array, weights: Array, ci_prob: float) -> tuple[Array, Array]:
    """Take each class's log odds as its score less a weighted mean of its rivals' scores."""
    (proba,) = weights
    own = pooled(laws[:, :, 0].swapaxes(0, 1), np.array([1 - proba, proba]))
    pull = proba * (laws[1, 0, 0] - laws[0, 0, 0])
    is_top = own[0].argmax(axis=0) == np.arange(len(proba))[:, None]

    def rivals(scores: Array, less_own: Array) -> Array:
        top = scores.max(axis=0)
        share = np.exp((scores - top).clip(min=-200))
        terms = share * np.array(
            [np.ones(share.shape), own[1], share * own[1], share**2 * own[2], pull]
        )
        total, first, second, third, their_pull = (
            terms.sum(axis=1, keepdims=True) - terms * less_own
        )
        variance = second / total**2
        mean = top + np.log(total) + (first / total - variance) / 2
        # A row that joins the class does not join a rival, which spreads the two further apart.
        variance += 2 * pull * their_pull / total
        return np.array([mean, variance, third / (total**2 * total)])

    # The top class's rivals are summed apart, since subtracting its own part would leave no digit.
    of_top = rivals(np.where(is_top, -np.inf, own[0]), np.zeros(1))
    odds = difference(own, np.where(is_top, of_top, rivals(own[0], ~is_top)))
    z = ndtri((1 + ci_prob) / 2) * np.array([-1, 1])[:, None, None]
    return expit(ShiftedGamma.matching(*odds).at(z)), (proba * (1 - proba) * own[1]).sum(axis=0) / 2


def _against_merged_rivals(laws: Array, weights: Array, ci_prob: float) -> tuple[Array, Array]:
    """Make each class one of two, whose other is the log of its rivals' summed likelihoods."""
    (proba,), (apart, joined) = weights, laws[:, :, 0]
    mean, variance, third = rivals = _merged_rivals(apart)
    # A row that joins a rival tilts the distribution of their sum, in proportion to that sum.
    tilted = np.array([mean + variance + third / 2, (variance + third).clip(min=0), third])
    odds = np.stack([difference(apart, tilted), difference(joined, rivals)], 1).reshape(3, 2, -1)
    shares = np.array([1 - proba, proba]).reshape(2, -1)
    nodes, masses = _normal_nodes(7)
    z = ShiftedGamma.matching(*pooled(odds, shares)).at(nodes[:, None])
    drawn = 1 / (1 + np.exp(-z.clip(min=-600)))
    information = entr(masses @ drawn) + masses @ (drawn * np.log(drawn))
    ends = expit(mixture_interval(odds, shares, ci_prob))
    return ends.reshape(2, *proba.shape), information.reshape(proba.shape).sum(axis=0)


def _merged_rivals(scores: Array) -> Array:
    """Give each class the cumulants of log Σ exp(the other scores): (3, classes, rows)."""
    if (n_classes := scores.shape[1]) == 2:
        return scores[:, ::-1]
    even = n_classes - n_classes % 2
    pairs = _log_add(scores[:, :even:2], scores[:, 1:even:2])
    beyond = _merged_rivals(np.hstack([pairs, scores[:, even:]]))
    partners = scores[:, np.arange(even) ^ 1]
    paired = _log_add(partners, beyond[:, np.arange(even) // 2])
    return np.hstack([paired, beyond[:, even // 2 :]])


def _log_add(first: Array, second: Array) -> Array:
    """Give the cumulants of log(e^first + e^second), by Schwartz and Yeh's method.

    It is linear in all but the scores' difference, over which it is integrated.
    """
    nodes, masses = _normal_nodes(4)
    spread = np.sqrt(first[1] + second[1] + SMALLEST)
    z = nodes[:, None, None] / spread
    a, b = first[0] + first[1] * z, second[0] - second[1] * z
    total = np.maximum(a, b) + np.log1p(np.exp(-np.abs(a - b).clip(max=600)))
    mean = np.tensordot(masses, total, 1)
    total -= mean
    variance = np.tensordot(masses, total * total, 1) + first[1] * second[1] / spread**2
    share = expit(first[0] - second[0])
    own = share * share * share * first[2] + (1 - share) ** 2 * (1 - share) * second[2]
    return np.array([mean, variance, np.tensordot(masses, total * total * total, 1) + own])


def _n_points(n_components: int) -> int:
    return SOBOL_POINTS * (2 if n_components > 1 else 1)


@cache
def _sobol(n_points: int, n_classes: int) -> Array:
    """Give a Normal for each class. Their order is one more dimension, to pick the class joined."""
    sobol = qmc.Sobol(min(n_classes + 1, qmc.Sobol.MAXDIM), seed=0).random(n_points)
    points = (sobol[np.argsort(sobol[:, 0])].T * n_points // 1 + 0.5) / n_points
    return ndtri(np.resize(points[1:], (n_classes, n_points))).astype(np.float32)


def _by_sobol_points(laws: Array, weights: Array, ci_prob: float) -> tuple[Array, Array]:
    """Work out the probabilities at evenly spread values of the scores alone."""
    n_components, n_classes, n_rows = weights.shape
    normals = _sobol(n_points := _n_points(n_components), n_classes)
    # The likeliest classes take the first dimensions, which are the most even.
    order = np.argsort(-laws[1, 0].max(axis=0).T, axis=1)
    rows = np.arange(n_rows)[:, None]
    laws, weights = laws.transpose(1, 0, 2, 4, 3)[..., rows, order], weights.T[rows, order]
    mean = (laws[0] - laws[0, 1].max(axis=(0, 2))[:, None]).clip(min=IMPOSSIBLE)
    law = ShiftedGamma(*np.array(ShiftedGamma.matching(mean, *laws[1:]), np.float32))
    # Each class and component in turn takes its share of the points.
    bounds = weights.reshape(n_rows, -1).cumsum(axis=1)
    taken = np.diff(np.rint(bounds / bounds[:, -1:] * n_points).astype(np.intp), prepend=0).ravel()

    def at_points(values: Array) -> Array:
        return np.broadcast_to(values, weights.shape).ravel().repeat(taken).reshape(n_rows, -1)

    if n_components == 1:
        scores = law.pick(np.s_[0, 0, :, :, None]).at(normals)
    else:
        component = at_points(np.arange(n_components))[:, None]
        scores = law.pick((0, component, rows[..., None], np.arange(n_classes)[:, None])).at(
            normals
        )
    joined = ShiftedGamma(*(at_points(part[1].transpose(1, 2, 0)) for part in law))
    cells = at_points(np.arange(n_classes)[:, None] * n_points) + np.arange(n_points)
    scores = np.ascontiguousarray(scores)
    scores.ravel()[cells + rows * normals.size] = joined.at(normals.take(cells))

    scores -= scores.max(axis=1, keepdims=True)
    is_top, proba = scores == 0, np.exp(scores.clip(min=-80))
    # Leaving the top class's 1 out of the sum keeps the digits of a probability near 1.
    rest = (proba - is_top).sum(axis=1, keepdims=True) + (
        is_top.sum(axis=1, keepdims=True, dtype=np.float32) - 1
    )
    scores -= np.log1p(rest)
    proba /= 1 + rest
    entropy = -(proba * scores).sum(axis=1).mean(axis=1, dtype=float)
    epistemic = entr(proba.mean(axis=2, dtype=float)).sum(axis=1) - entropy
    scores.sort(axis=2)
    place = np.array([1 - ci_prob, 1 + ci_prob]) / 2 * n_points - 0.5
    ends = np.empty((2, n_rows, n_classes))
    ends[:, rows, order] = [np.exp(between(scores, at).astype(float)) for at in place]
    return ends.swapaxes(1, 2), epistemic
