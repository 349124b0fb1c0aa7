"""The fitted weights against a general optimiser and numerical derivatives."""

import numpy as np
from scipy import optimize
from scipy.special import log_softmax
from support import close

from bayesnb.calibration.weights import SourceScores, Spreads, Weighting
from bayesnb.tables.target import Target


def test_the_fit_finds_the_mode_and_its_one_step_leave_one_out_is_close():
    rng = np.random.default_rng(0)
    truth = rng.integers(3, size=120)
    scores = rng.normal(size=(120, 3, 3)) + np.eye(3)[truth][..., None] * [1, 0.5, 0.8]
    lengths, spreads = rng.normal(size=(120, 1)), Spreads(1, 1, 0.5, 0.5)
    evidence, prior = SourceScores(scores, lengths), (np.zeros(3), np.zeros(3), np.ones(3), spreads)

    def loss(p):
        weights = np.exp(p[0] + p[1:4] - p[4] * (lengths - lengths.mean()) * [0, 0, 1])
        logs = log_softmax((scores * weights[:, None]).sum(axis=2) + p[5:], axis=1)
        return ((p / np.repeat(spreads, [1, 3, 1, 3])) ** 2).sum() / 2 - logs[
            range(120), truth
        ].sum()

    target = Target(np.arange(3), truth)
    weighting = Weighting.fit(evidence, target, *prior)
    assert loss(weighting.mode) - optimize.minimize(loss, np.zeros(8)).fun < 0.02
    others = [np.arange(120) != i for i in range(120)]
    refits = [
        Weighting.fit(evidence.rows(r), target.rows(r), *prior).logits(evidence.rows(~r), prior[0])
        for r in others
    ]
    exact, quick, inside = (
        -log_softmax(logits, axis=1)[range(120), truth].mean()
        for logits in (
            np.vstack(refits),
            weighting.left_out_logits(evidence, target, prior[0]),
            weighting.logits(evidence, prior[0]),
        )
    )
    assert abs(quick - exact) < (exact - inside) / 4


def two_sources():
    rng = np.random.default_rng(0)
    truth = rng.integers(3, size=60)
    scores = rng.normal(size=(60, 3, 2)) + np.eye(3)[truth][..., None]
    return scores, Target(np.arange(3), truth, rng.integers(1, 5, 60) * 1.0)


def fit(scores, target):
    prior = np.zeros(2), np.ones(2), Spreads(1, 1, 1, 1)
    return Weighting.fit(SourceScores.plain(scores), target, np.zeros(3), *prior)


def test_a_rows_weight_equals_that_many_copies():
    scores, target = two_sources()
    rows = np.arange(60).repeat(target.weights.astype(int))
    repeated = fit(scores[rows], Target(target.labels, target.codes[rows]))
    close(fit(scores, target).mode, repeated.mode)


def test_the_covariance_inverts_the_fisher_information_plus_the_priors_precision():
    scores, target = two_sources()
    weighting = fit(scores, target)

    def logs(p):
        return log_softmax(scores @ np.exp(p[0] + p[1:3]) + p[3:], axis=1).ravel()

    slopes = optimize.approx_fprime(weighting.mode, logs)
    mass = target.weights.repeat(3) * np.exp(logs(weighting.mode))
    close(weighting.covariance, np.linalg.inv(slopes.T * mass @ slopes + np.eye(6)), 1e-5)
