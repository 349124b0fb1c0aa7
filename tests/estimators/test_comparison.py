"""Learned smoothing, simulation and cross-validated comparison."""

import numpy as np
import pytest
from sklearn.metrics import brier_score_loss, log_loss
from support import ESTIMATES, FEATURES, close, mixed, only

import bayesnb as bnb


@pytest.mark.parametrize(
    ("key", "family"),
    [("colour", bnb.Categorical()), ("owner", bnb.Bernoulli()), ("note", bnb.Text()),
     (("a", "b", "c"), bnb.Multinomial())],
)  # fmt: skip
def test_learned_smoothing_maximises_the_evidence(key, family):
    X, y = mixed(200)
    X = only(key, X)
    learned = bnb.NaiveBayes(family, smoothing="evidence").fit(X, y)
    grid = [bnb.NaiveBayes(family, smoothing=a).fit(X, y) for a in np.geomspace(0.01, 100, 60)]
    assert 0 <= learned.log_evidence() - max(model.log_evidence() for model in grid) < 0.5
    halves = (
        bnb.NaiveBayes(family, smoothing="evidence").fit(X[:9], y[:9]).partial_fit(X[9:], y[9:])
    )
    close(halves.predict_proba(X), learned.predict_proba(X), 1e-6)


def test_simulated_rows_follow_the_posterior():
    X, y = mixed(100)
    model = bnb.NaiveBayes(FEATURES).fit(X, y, sample_weight=1e6)
    simulated, labels = model.simulate(20_000, random_state=0)
    for name in ("size", "owner", "visits"):
        close(simulated[name].groupby(labels).mean(), X[name].groupby(y).mean(), 0.06)
    close(bnb.NaiveBayes(FEATURES).fit(simulated, labels).predict_proba(X).mean(0), 1 / 3, 0.1)


def test_prior_simulations_ignore_the_data():
    model = bnb.NaiveBayes(bnb.Poisson(bnb.Gamma(200, 100))).fit([[1000], [900]], [0, 1])
    assert model.simulate(2000, "prior", random_state=0)[0].mean() == pytest.approx(2, abs=0.4)


def test_one_row_a_fold_is_leave_one_out():
    X, y = mixed(24)
    table = bnb.compare_estimates(X, y, FEATURES, folds=24)
    proba = bnb.NaiveBayes(FEATURES).fit(X, y).loo_proba(X, y)
    assert table.index.tolist() == ESTIMATES
    close(table.loc["bayes", "log_loss"], log_loss(y, proba))
    close(table.loc["bayes", "brier"], brier_score_loss(y, proba))


def test_an_infinite_loss_is_shown():
    table = bnb.compare_estimates([["a"]] * 4 + [["b"]] * 6, [0] * 5 + [1] * 5, folds=10)
    assert table.loc["mle", "log_loss"] == np.inf > table.loc["mle", "finite_log_loss"]
    close(table["zero_probability"], [0.1, 0, 0.1, 0])


def test_learning_curve_and_a_missing_mode():
    with pytest.warns(UserWarning, match="no mode"):
        curve = bnb.compare_estimates(
            *bnb.datasets.load_penguins(), train_sizes=[5, 200], smoothing=0.5
        )
    assert curve.loc["bayes", "train_size"].tolist() == [5, 200]
    assert curve.loc["bayes", "log_loss"].is_monotonic_decreasing
    assert curve.loc["map-constrained", "log_loss"].isna().all()
