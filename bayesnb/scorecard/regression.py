"""Bayesian logistic regression on the lines of a card, in the Laplace approximation.

    log odds = base + Σ over the columns of the row's line
    lines = basis × weights, and each weight is Normal(0, the variance of its kind in its column)

A column's bins follow a trend, and each step between them may depart from it. Any other line has
a weight of its own. The variances are those that make the labels most probable (MacKay, 1992).
"""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
from scipy import sparse
from scipy.linalg import cholesky, lapack, solve_triangular
from scipy.optimize import nnls
from scipy.special import expit, ndtri

from bayesnb.scorecard.binning import Characteristic
from bayesnb.support.blocks import blocks
from bayesnb.support.numerics import Array, divide
from bayesnb.tables.target import Target

TREND, STEP, LEVEL, CODE = range(4)
# In log odds squared. The base is left free, and the others start from here.
BASE_VARIANCE, FIRST_VARIANCE = 100.0, 0.25
# How many well-measured weights it takes to move a variance halfway from its prior: that of a kind
# from FIRST_VARIANCE, and that of a column from its kind's. benchmarks/scorecard.py chose them.
KIND_STRENGTH, COLUMN_STRENGTH = 1.0, 2.0
# Stop when a step promises to gain less than half of this, in nats. The count only bounds the time.
TOLERANCE, MOST_STEPS = 0.1, 40
# The curvature takes most of the time, so it is worked out again only once it is this far off.
STALE = 0.1


class Posterior(NamedTuple):
    """The lines' log odds, the base first, and the `information` that the rows hold about them."""

    mode: Array
    covariance: Array
    information: Array


class Prior:
    """`basis` is (lines, weights). The weights in one of the `groups` share a variance."""

    def __init__(self, columns: Sequence[Characteristic], rows: Sequence[Array]) -> None:
        parts = [_basis(column.n_bins, each) for column, each in zip(columns, rows, strict=True)]
        base = sparse.eye_array(1)
        self.basis = sparse.block_diag([base, *(basis for basis, _ in parts)], format="csr")
        names = [4 * j + kind for j, (_, kinds) in enumerate(parts) for kind in kinds]
        distinct, self.groups = np.unique(np.array(names, int), return_inverse=True)
        self.kinds = distinct % 4
        self.shared, self.factors = np.full(4, FIRST_VARIANCE), np.ones(len(distinct))

    @property
    def variances(self) -> Array:
        return np.append(BASE_VARIANCE, (self.shared[self.kinds] * self.factors)[self.groups])

    def learn(self, weights: Array, doubt: Array) -> None:
        """Move toward the evidence's peak, given the weights' posterior means and variances."""
        squares, measured = (
            np.bincount(self.groups, x[1:]) for x in (weights**2, 1 - doubt / self.variances)
        )
        self.shared = (
            np.bincount(self.kinds, squares / self.factors, 4) + KIND_STRENGTH * FIRST_VARIANCE
        ) / (np.bincount(self.kinds, measured, 4) + KIND_STRENGTH)
        relative = squares / self.shared[self.kinds]
        self.factors = (relative + COLUMN_STRENGTH) / (measured + COLUMN_STRENGTH)


def normal_scores(rows: Array) -> Array:
    """Place bins of these sizes along a standard Normal. A trend is a straight line over them."""
    shares = (rows + 1e-3) / (rows + 1e-3).sum()
    return ndtri(shares.cumsum() - shares / 2)


def _basis(n_bins: int, rows: Array) -> tuple[Array, list[int]]:
    """Give one column's basis, whose lines average 0 over the rows, and each weight's kind."""
    basis, kinds = np.eye(len(rows)), [LEVEL] * (len(rows) - 1) + [CODE]
    if n_bins:
        scores = normal_scores(rows[:n_bins])
        steps = np.tri(n_bins, n_bins - 1, -1) * np.sqrt(np.diff(scores))
        of_bins = np.column_stack([scores, steps])
        basis[:n_bins, :n_bins] = of_bins - divide(rows[:n_bins], rows[:n_bins].sum()) @ of_bins
        kinds = [TREND] + [STEP] * (n_bins - 1) + [CODE] * (len(rows) - n_bins)
    basis[is_learned(n_bins, rows)] -= rows @ basis / rows.sum()
    return basis, kinds


def is_learned(n_bins: int, rows: Array) -> Array:
    """Mark the lines that the rows speak of. Any other, such as an unmet code, stays at 0."""
    return (rows > 0) | (np.arange(len(rows)) < n_bins)


def information(design: sparse.csr_array, weights: Array) -> Array:
    """Give designᵀ diag(weights) design. Dense blocks are quicker than one sparse product."""
    total = np.zeros((design.shape[1],) * 2)
    for rows in blocks(len(weights), len(total), 2**18):
        block = design[rows].toarray()
        block *= np.sqrt(weights[rows])[:, None]
        total += block.T @ block
    return total


def inverse(matrix: Array) -> Array:
    """Invert a positive definite matrix, in under half the time that `np.linalg.inv` takes."""
    upper = lapack.dpotri(cholesky(matrix.T, check_finite=False), overwrite_c=True)[0]
    whole = upper + upper.T
    np.fill_diagonal(whole, upper.diagonal())
    return whole


def fit_lines(
    design: sparse.csr_array, target: Target, prior: Prior, bounds: Array | None = None
) -> Posterior:
    """Climb to the mode by Newton's method. `design` marks each row's lines: (rows, lines).

    With no `bounds`, the prior learns its variances on the way. With them it stays as it is, and
    the mode is the best for which bounds × lines ≥ 0.
    """
    basis, counts, signs = prior.basis, target.row_weights(), 2.0 * target.codes - 1

    def loss(weights: Array) -> float:
        losses = np.logaddexp(0, -signs * (design @ (basis @ weights)))
        return counts @ losses + weights**2 @ (0.5 / prior.variances)

    weights, earlier = np.zeros(basis.shape[1]), np.zeros(len(counts))
    for _ in range(MOST_STEPS):
        proba = expit(design @ (basis @ weights))
        of_rows = counts * proba * (1 - proba)
        if np.abs(of_rows - earlier).sum() > STALE * of_rows.sum():
            of_lines, earlier = information(design, of_rows), of_rows
            curvature = basis.T @ (basis.T @ of_lines).T
        pull = basis.T @ (design.T @ (counts * (target.codes - proba))) + curvature @ weights
        precision = curvature + np.diag(1 / prior.variances)
        covariance = inverse(precision)
        goal = covariance @ pull
        if bounds is not None:
            goal = _nearest_allowed(goal, covariance, bounds @ basis)
        step, before = goal - weights, loss(weights)
        gain = step @ precision @ step
        while loss(weights + step) > before and np.abs(step).max() > 1e-9:
            step /= 2
        weights = weights + step
        if gain < TOLERANCE:
            break
        if bounds is None:
            prior.learn(weights, covariance.diagonal())
    return Posterior(basis @ weights, basis @ (basis @ covariance).T, of_lines)


def _nearest_allowed(mean: Array, covariance: Array, bounds: Array) -> Array:
    """Find a Normal's mode among the x with bounds × x ≥ 0. The dual problem is least squares."""
    reach = covariance @ bounds.T
    root = cholesky(bounds @ reach, lower=True)
    return mean + reach @ nnls(root.T, -solve_triangular(root, bounds @ mean, lower=True))[0]


def left_out_shifts(design: sparse.csr_array, target: Target, posterior: Posterior) -> Array:
    """Give how far each row's log odds would move had its group not been learned.

    It is one Newton step, lengthened for the curvature that leaves with the group.
    """
    proba, counts = expit(design @ posterior.mode), target.row_weights()
    groups, shifts = target.group_codes(), np.empty(len(proba))
    residuals = counts * (target.codes - proba)
    pulls = sparse.csr_array((residuals, (groups, np.arange(len(groups))))) @ design
    for rows in blocks(len(proba), len(posterior.mode), 2**21):
        steps = pulls[groups[rows]] @ posterior.covariance
        shifts[rows] = design[rows].multiply(steps).sum(axis=1)
    curvature = np.bincount(groups, counts * proba * (1 - proba) * shifts**2)
    leverage = divide(curvature, np.bincount(groups, residuals * shifts))
    return -shifts / (1 - leverage.clip(max=0.9))[groups]
