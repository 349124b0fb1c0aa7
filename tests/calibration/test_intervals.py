"""The intervals of calibrated models follow the data, as noise around the answer would not."""

from functools import cache

import numpy as np
import pytest
from scipy.special import expit, logit

import bayesnb as bnb

both = pytest.mark.parametrize("kind", [bnb.Calibrated, bnb.AutoBayes])


def world(rows, seed):
    """Two Normal classes, and each row's true P(class 1)."""
    rng = np.random.default_rng(seed)
    y, gap = rng.integers(2, size=rows), np.array([1.2, 0.6, 0])
    X = rng.normal((y[:, None] - 0.5) * gap)
    return X, y, expit(X @ gap)


@cache
def fitted(kind, rows, seed):
    return kind().fit(*world(rows, seed)[:2])


def bounds(model, X, ci_prob=0.9):
    result = model.predict_uncertainty(X, ci_prob, draws=300, random_state=0)
    return result.lower[:, 1], result.upper[:, 1]


@both
@pytest.mark.parametrize(("ci_prob", "least", "most"), [(0.9, 0.75, 1), (0.5, 0.3, 0.8)])
def test_intervals_hold_the_true_probability(kind, ci_prob, least, most):
    held = []
    for seed in range(12):
        X, _, truth = world(40, 100 + seed)
        lower, upper = bounds(fitted(kind, 100, seed), X, ci_prob)
        held.append((lower <= truth) & (truth <= upper))
    assert least <= np.mean(held) <= most


@both
def test_intervals_narrow_as_rows_come(kind):
    X = world(40, 100)[0]
    few, many = (
        np.mean([np.ptp(bounds(fitted(kind, rows, seed), X), axis=0) for seed in range(2)])
        for rows in (40, 640)
    )
    # Sixteen times the rows would give a quarter of the width in a model of fixed size.
    assert many < 0.6 * few


@both
def test_intervals_widen_away_from_the_data(kind):
    """The rows lie along the boundary between the classes, so the truth is 1/2 for them all."""
    near = np.array([[0.1, -0.2, 0.3], [-0.1, 0.2, -0.3]])
    ratios = []
    for seed in range(6):
        model = fitted(kind, 100, seed)
        inside, outside = (np.ptp(logit(bounds(model, near * s)), axis=0) for s in (1, 15))
        ratios.append(outside / inside)
    assert np.median(ratios) > 1.5
