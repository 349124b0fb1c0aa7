"""The class shares among unlabelled rows.

The shares π solve M π = the rows' mean prediction, where M holds each class's mean prediction.
Left-out training rows measure M, so the answer does not rest on the model being right, and the
doubt about M stays however many unlabelled rows there are.
"""

from typing import NamedTuple

import numpy as np
from scipy.optimize import nnls

from bayesnb.support.numerics import Array, divide, softmax

# Each draw solves a system with an equation for each class, which bounds their number.
MOST_CLASSES = 200
DRAWS = 1000
# benchmarks/decisions.py measures the coverage that the next constants give.
# Each class is given this much of a row that is taken for some other class.
PRIOR_ERRORS = 0.5
# Left-out predictions share their training rows, so they vary together.
LEFT_OUT_VARIANCE = 1.5
# Under a model that is seen not to fit, an unknown share of each class, of this mean, is taken
# for other classes. The concentration is small, as such errors go mostly to one class.
MISFIT_ERRORS, MISFIT_CONCENTRATION = 0.2, 0.3
MOST_CELLS = 2**18


class Reference(NamedTuple):
    """Left-out log likelihoods (rows, classes), with the rows' classes and weights."""

    logs: Array
    truth: Array
    weights: Array | None


def most_probable_shares(likelihoods: Array) -> Array:
    """Run EM, with half a row shared among the classes so that none reaches 0."""
    rows, n_classes = likelihoods.shape
    shares = np.full(n_classes, 1 / n_classes)
    for _ in range(2000):
        counts = shares * (1 / (likelihoods @ shares) @ likelihoods)
        shares, before = (counts + 0.5 / n_classes) / (rows + 0.5), shares
        if np.abs(shares - before).max() < 1e-7:
            break
    return shares


def _weighted(likelihoods: Array, shares: Array) -> Array:
    return likelihoods * shares / (likelihoods @ shares)[:, None]


def _mean_and_errors(
    values: Array, weights: Array, draws: int, rng: np.random.Generator
) -> tuple[Array, Array]:
    """Return a weighted mean, and Normal draws with the covariance of one row."""
    weights = divide(weights, weights.sum())
    mean = weights @ values
    kept = np.flatnonzero(weights > 1e-12)
    centred = values[kept] - mean
    variances, axes = np.linalg.eigh(centred.T * weights[kept] @ centred)
    root = axes * np.sqrt(variances.clip(min=0)) @ axes.T
    return mean, rng.standard_normal((draws, len(mean))) @ root


def _solve(means: Array, observed: Array) -> Array:
    """Find the shares that mix the classes' means, which are rows, most nearly into `observed`."""
    equations = np.vstack([means.T, np.ones(len(means))])
    shares, _ = nnls(equations, np.append(observed, 1), maxiter=100 * len(means))
    return shares / shares.sum()


def share_interval(
    likelihoods: Array,
    shares: Array,
    reference: Reference | None,
    counts: Array,
    ci_prob: float,
    misfits: bool,
) -> tuple[Array, Array]:
    """Put bounds on the estimated `shares`. `counts` are the classes' training rows.

    With no `reference`, the model's own probabilities stand in for labels, with an allowance for
    unknown errors if it `misfits` the rows.
    """
    (rows, n_classes), rng = likelihoods.shape, np.random.default_rng(0)
    # Predictions are sharpest near the true shares, but must still notice a rare class.
    working = 0.75 * shares + 0.25 / n_classes
    predicted = _weighted(likelihoods, working)
    if reference is None:
        values, members = predicted, _weighted(likelihoods, shares)
        sizes = counts
    else:
        values = _weighted(softmax(reference.logs), working)
        weights = np.ones(len(values)) if reference.weights is None else reference.weights
        members = (reference.truth[:, None] == np.arange(n_classes)) * weights[:, None]
        sizes = np.minimum(counts, divide(members.sum(axis=0) ** 2, (members**2).sum(axis=0)))

    draws = int(np.clip(MOST_CELLS * 16 // n_classes**2, 200, DRAWS))
    drawn = np.empty((draws, n_classes, n_classes))
    for k, size in enumerate(sizes):
        mean, errors = _mean_and_errors(values, members[:, k], draws, rng)
        others = np.full(n_classes, PRIOR_ERRORS / max(1, n_classes - 1))
        others[k] = PRIOR_ERRORS
        prior = rng.standard_gamma(others, (draws, n_classes))
        total = size * mean + np.sqrt(LEFT_OUT_VARIANCE * size) * errors + prior
        drawn[:, k] = total / (size * mean.sum() + prior.sum(axis=1, keepdims=True))
        if misfits:
            wrong = rng.beta(1, 1 / MISFIT_ERRORS - 1, (draws, 1))
            taken_for = rng.dirichlet(np.full(n_classes, MISFIT_CONCENTRATION / n_classes), draws)
            drawn[:, k] += wrong * (taken_for - drawn[:, k])
    mean, errors = _mean_and_errors(predicted, np.ones(rows), draws, rng)
    prior = rng.standard_gamma(0.5, (draws, n_classes)) * min(1, 2 / n_classes)
    unseen = np.einsum("dk,dkj->dj", prior, drawn)
    observed = (rows * mean + np.sqrt(rows) * errors + unseen) / (rows + prior.sum(axis=1))[:, None]
    solved = np.array(list(map(_solve, drawn, observed)))
    lower, upper = np.quantile(solved, [(1 - ci_prob) / 2, (1 + ci_prob) / 2], axis=0)
    return np.minimum(lower, shares), np.maximum(upper, shares)
