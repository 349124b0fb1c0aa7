"""The fit's steps, against general optimisers and refits."""

import numpy as np
import pytest
from scipy import sparse
from scipy.optimize import LinearConstraint, minimize
from scipy.special import expit
from support import close

from bayesnb.scorecard import merging, regression
from bayesnb.scorecard.binning import Characteristic, CodedBins, round_cuts, roundest
from bayesnb.scorecard.regression import Posterior, Prior, fit_lines, left_out_shifts
from bayesnb.support.indexing import one_hot
from bayesnb.tables.levels import Levels
from bayesnb.tables.target import Target

COLUMNS = (
    Characteristic("x", CodedBins.of([1, 2, 3, 4], [])),
    Characteristic("c", Levels((*"abc",))),
)
STEPS = np.diff(np.eye(11)[1:6], axis=0)


@pytest.fixture(autouse=True)
def to_convergence(monkeypatch):
    monkeypatch.setattr(regression, "TOLERANCE", 1e-12)
    monkeypatch.setattr(regression, "STALE", 0)


def problem(rows=400):
    """The lines are the base, five bins and a gap, and three levels and a gap."""
    rng = np.random.default_rng(0)
    lines = np.column_stack([np.zeros(rows, int), *rng.integers([1, 7], [7, 10], (rows, 2)).T])
    design = one_hot(lines, 11)
    odds = design @ [0.3, -1, 0.5, -0.3, 0.2, 1.5, 1, -0.7, 0, 0.7, 0]
    y, weights = (rng.logistic(size=rows) < odds) * 1, rng.uniform(0.5, 1.5, rows)
    counts = design.T @ weights
    return design, Target(np.arange(2), y, weights), Prior(COLUMNS, [counts[1:7], counts[7:]])


def brute_force(design, target, prior, bounds=None):
    """Give the weights' mode, their precision, and Laplace's log evidence there."""
    X, variances = (design @ prior.basis).toarray(), prior.variances

    def loss(w):
        odds = X @ w
        value = target.weights @ (np.logaddexp(0, odds) - target.codes * odds)
        slope = X.T @ (target.weights * (expit(odds) - target.codes))
        return value + w**2 @ (0.5 / variances), slope + w / variances

    limits = () if bounds is None else LinearConstraint(bounds @ prior.basis, 0)
    best = minimize(loss, 0 * variances, jac=True, method="SLSQP", constraints=limits, tol=1e-13)
    proba = expit(X @ best.x)
    precision = X.T * (target.weights * proba * (1 - proba)) @ X + np.diag(1 / variances)
    return best.x, precision, -best.fun - np.linalg.slogdet(precision * variances)[1] / 2


@pytest.mark.parametrize("bounds", [None, STEPS, -STEPS])
def test_the_mode_and_covariance_are_an_optimisers(bounds):
    design, target, prior = problem()
    found = fit_lines(design, target, prior, bounds)
    weights, precision, _ = brute_force(design, target, prior, bounds)
    close(found.mode, prior.basis @ weights, 1e-4)
    close(found.covariance, prior.basis @ np.linalg.inv(precision) @ prior.basis.T, 1e-4)
    assert bounds is None or abs((bounds @ found.mode).min()) < 1e-12


def test_no_nearby_variances_are_more_probable():
    design, target, prior = problem()
    fit_lines(design, target, prior)

    def log_posterior():
        """Each precision has a Gamma prior, and the density is that of its logarithm."""
        pairs = (
            (regression.KIND_STRENGTH, regression.FIRST_VARIANCE / prior.shared),
            (regression.COLUMN_STRENGTH, 1 / prior.factors),
        )
        of_priors = sum(strength / 2 * np.sum(np.log(x) - x) for strength, x in pairs)
        return brute_force(design, target, prior)[2] + of_priors

    best = log_posterior()
    for values in prior.shared, prior.factors:
        for j, value in enumerate(values.copy()):
            for factor in 0.8, 1.25:
                values[j] = value * factor
                assert log_posterior() < best
            values[j] = value


@pytest.mark.parametrize("size", [1, 5])
def test_leaving_a_group_out_is_nearly_a_refit(size):
    design, target, prior = problem()
    groups, found = np.arange(400) // size, fit_lines(design, target, prior)
    grouped = Target(target.labels, target.codes, target.weights, groups)
    shifts, exact = left_out_shifts(design, grouped, found), []
    for group in range(15 // size):
        rest = np.flatnonzero(groups != group)
        mode = prior.basis @ brute_force(design[rest], target.rows(rest), prior)[0]
        exact.extend((design @ (mode - found.mode))[groups == group])
    assert np.abs(shifts[:15] - exact).mean() < 0.08 * np.abs(exact).mean()


@pytest.mark.parametrize("seed", range(5))
def test_merging_is_a_projection_that_leaves_no_cheap_step(seed):
    rng = np.random.default_rng(seed)
    root, mode = rng.normal(size=(40, 8)), rng.normal(0, 0.4, 8)
    steps, metric = np.diff(np.eye(8), axis=0), root.T @ root + merging.DAMPING * np.eye(8)
    gaps = merging.Gaps(sparse.csr_array(steps), np.zeros(7), [])
    sizes, slopes = merging.close_gaps(Posterior(mode, None, root.T @ root), gaps, 1e9)

    def projected(closed):
        def cost(x):
            return (x - mode) @ metric @ (x - mode) / 2

        return minimize(cost, mode, constraints=LinearConstraint(steps[closed], 0, 0), tol=1e-13)

    closed = np.flatnonzero(sizes == 0).tolist()
    best = projected(closed)
    assert 0 < len(closed) < 7
    close(sizes, steps @ best.x, 1e-5)
    close(slopes @ mode, sizes)
    for j in np.flatnonzero(sizes):
        assert projected([*closed, j]).fun - best.fun > merging.MOST_COSTS[0]


@pytest.mark.parametrize(
    ("low", "high", "cut"),
    [
        (2, 3, 2),
        (0, 5.3, 0),
        (-3, 40, 0),
        (23_412, 26_100, 25_000),
        (0.1201, 0.1349, 0.13),
        (-1, 0, -1),
    ],
)
def test_the_roundest_number(low, high, cut):
    assert roundest(low, high, (low + high) / 2) == cut


@pytest.mark.parametrize("scale", [1e-300, 1e-8, 1, 1e9, 1e290])
def test_round_cuts_leave_no_bin_empty(scale):
    rng = np.random.default_rng(0)
    for x in rng.normal(size=300), rng.poisson(2, 300) - 3.0, rng.normal(1e6, 1, 300):
        cuts = round_cuts(x * scale, rng.random(300), 12)
        assert np.bincount(np.searchsorted(cuts, x * scale), minlength=len(cuts) + 1).all()
        assert len(cuts) > 4
