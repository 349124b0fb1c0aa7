"""Intervals on class probabilities, from the cumulants of the classes' scores.

Once it is known which class the row has joined, the scores are independent. Arrays here have the
rows last, since NumPy is slow along a short axis.
"""

from collections.abc import Callable
from functools import cache

import numpy as np
from numpy.polynomial.hermite_e import hermegauss
from scipy.special import entr, expit, ndtri
from scipy.stats import qmc

from bayesnb.results.shifted_gamma import ShiftedGamma, mixture_interval, pooled, poorly_matched
from bayesnb.results.uncertainty import Doubt, between
from bayesnb.support.blocks import blocks
from bayesnb.support.numerics import Array

MOST_SKEW = 1.95
# Up to this variance, a softmax is as good as linear in the scores.
LINEAR_VARIANCE = 0.15
SOBOL_POINTS = 512
# Stands in for the score of a class that cannot occur.
IMPOSSIBLE = -1e6


def doubt_from_cumulants(
    cumulants: Array, shares: Array | float, predictive: Array, ci_prob: float
) -> tuple[Doubt, Array]:
    """Also return the rows that were left undone, since the approximation is poor there.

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
        fill(~poor & ~linear, _by_sobol_points, n_classes * _n_points(n_components))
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
    result, whole = np.empty(weights.shape[1]), pooled(odds, weights)
    tier = np.searchsorted([0.3, 6.0], whole[1])
    for number, (nodes, masses) in enumerate(_quadratures()):
        rows = np.flatnonzero(tier == number)
        parts, shares = (odds[..., rows], weights[:, rows]) if number else (whole[:, None, rows], 1)
        # Measured from the likelier class, so that a tiny probability keeps its digits.
        z = ShiftedGamma.matching(*parts).at(nodes[:, None, None]) * np.where(
            whole[0, rows] > 0, -1, 1
        )
        size = np.abs(z).clip(max=600)
        tail, mass = np.exp(-size), masses[:, None, None] * shares
        rare = tail / (1 + tail)
        entropy = (mass * (np.log1p(tail) + size * rare)).sum(axis=(0, 1))
        mean = (mass * np.where(z < 0, rare, 1 - rare)).sum(axis=(0, 1)).clip(max=1)
        result[rows] = entr(mean) + entr(1 - mean) - entropy
    return result


@cache
def _quadratures() -> list[tuple[Array, Array]]:
    even = np.linspace(-4, 4, 49)
    rules = hermegauss(3), hermegauss(12), (even, np.exp(-(even**2) / 2))
    return [(nodes, masses / masses.sum()) for nodes, masses in rules]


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
