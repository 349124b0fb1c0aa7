"""The intervals of calibrated models follow the data, as noise around the answer would not."""

from dataclasses import replace
from functools import cache

import numpy as np
import pytest
from scipy.special import expit, logit, softmax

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


def interacting(rows, seed):
    """Two of the columns interact, which no sum over the columns can fit."""
    X, _, additive = world(rows, seed)
    truth = expit(logit(additive) + X[:, 0] * X[:, 2] / 2)
    return X, np.random.default_rng([seed, 1]).random(rows) < truth, truth


@both
def test_intervals_hold_the_true_probability_about_as_often_as_they_say(kind):
    held = {0.9: [], 0.5: []}
    for seed in range(12):
        model = kind().fit(*interacting(500, seed)[:2])
        X, _, truth = interacting(200, 100 + seed)
        for ci_prob, shares in held.items():
            result = model.predict_uncertainty(X, ci_prob)
            shares.append(np.mean((result.lower[:, 1] <= truth) & (truth <= result.upper[:, 1])))
    # The lower limits are three standard errors down. The upper ones allow a Normal's intervals to
    # be 1.5 and 1.7 times too wide, since the allowance for misfit is sized for real tables.
    assert 0.85 < np.mean(held[0.9]) < 0.986
    assert 0.4 < np.mean(held[0.5]) < 0.75


@pytest.mark.parametrize(("kind", "least_gain"), [(bnb.Calibrated, 0.25), (bnb.AutoBayes, 0.03)])
def test_intervals_hold_less_without_the_allowance_for_misfit(kind, least_gain):
    rng = np.random.default_rng(0)
    held = []
    for _ in range(8):
        X = rng.normal(size=(300, 4))
        truth = softmax((X + X * np.roll(X, 1, axis=1) / 2) @ rng.normal(size=(4, 4)), axis=1)
        model = kind().fit(X[:100], rng.multinomial(1, truth[:100]).argmax(axis=1))
        allowed = model.predict_uncertainty(X[100:])
        model._learned = replace(model._learned, misfit=None)
        top = np.arange(200), allowed.proba.argmax(axis=1)
        true = truth[100:][top]
        results = allowed, model.predict_uncertainty(X[100:])
        held.append([np.mean((r.lower[top] <= true) & (true <= r.upper[top])) for r in results])
    with_allowance, without = np.mean(held, axis=0)
    assert with_allowance > max(0.85, without + least_gain)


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


def held_and_width(X, truth):
    y = np.random.default_rng(1).random(len(X)) < truth
    model = bnb.Calibrated().fit(X[1000:], y[1000:])
    result, truth = model.predict_uncertainty(X[:1000]), truth[:1000]
    low, high = result.lower[:, 1], result.upper[:, 1]
    return np.mean((low <= truth) & (truth <= high)), np.mean(high - low), model


def test_the_allowance_shrinks_on_a_long_table_that_the_model_fits():
    rng = np.random.default_rng(0)
    X = rng.normal(size=(51_000, 6)) + 0.6 * rng.integers(2, size=(51_000, 1))
    held, width, _ = held_and_width(X, expit(0.6 * (X - 0.3).sum(axis=1)))
    assert held > 0.9
    assert width < 0.08


def test_the_allowance_grows_to_an_interaction_that_the_model_cannot_fit():
    X = np.random.default_rng(0).choice([-1.0, 1.0], (11_000, 2))
    X = np.column_stack([X, np.random.default_rng(2).normal(size=11_000)])
    held, _, model = held_and_width(X, expit(0.5 * X[:, 2] + 0.6 * X[:, 0] * X[:, 1]))
    assert held > 0.9
    # The trees find most of the interaction's variance, and cannot find more than there is.
    assert 0.5 < 2 * model._calibration.misfit.measured / 0.6**2 < 1.2
