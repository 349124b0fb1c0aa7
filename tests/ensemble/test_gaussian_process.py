"""The Gaussian process against scikit-learn's."""

import numpy as np
import pytest
from sklearn.gaussian_process import GaussianProcessRegressor
from sklearn.gaussian_process.kernels import ConstantKernel, Matern
from support import close

from bayesnb.ensemble.gaussian_process import NOISE, GaussianProcess
from bayesnb.tables.target import Target

Y = np.arange(24) % 2
X = np.random.default_rng(0).normal(Y[:, None] * [1, 0.7, 0.5])


def matern(process):
    return Matern(np.sqrt(3 / process.sharpness), "fixed", nu=1.5)


@pytest.mark.parametrize(
    ("weights", "groups"),
    [(None, None), (np.linspace(0.5, 1, 24), np.arange(24) // 3)],
    ids=["rows", "weighted groups"],
)
def test_left_out_scores_equal_refits(weights, groups):
    target = Target(np.arange(2), Y, weights, groups)
    process, left_out = GaussianProcess.fit(X, target)
    # The constant is the Normal(0, 1) prior of the mean.
    kernel = matern(process) + ConstantKernel(1, "fixed")
    for group in np.unique(target.group_codes()):
        held = target.group_codes() == group
        peer = GaussianProcessRegressor(kernel, alpha=NOISE / target.row_weights()[~held])
        close(left_out[held, 1], peer.fit(X[~held], Y[~held]).predict(X[held]), 1e-6)


def test_variances_are_the_posteriors_at_the_likeliest_scale():
    process, _ = GaussianProcess.fit(X, Target(np.arange(2), Y))
    centred = Y - process.mean[1]
    peer = GaussianProcessRegressor(matern(process), alpha=NOISE).fit(X, centred)
    mean, deviation = peer.predict(X + 0.3, return_std=True)
    scores, variances = process.scores_and_variances(X + 0.3)
    close(scores[:, 1], mean + process.mean[1], 1e-6)
    close(variances[:, 1], deviation**2 * np.mean(centred * peer.alpha_), 1e-6)
