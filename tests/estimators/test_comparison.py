"""Learned smoothing, simulation and cross-validated comparison."""

import numpy as np
import pandas as pd
import pytest
from sklearn.metrics import brier_score_loss, log_loss
from support import ESTIMATES, FEATURES, close, mixed, only

import bayesnb as bnb
from bayesnb.estimators.comparison import measures, stratified_folds
from bayesnb.tables.target import Target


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


def test_listing_every_row_three_times_does_not_flatter_the_comparison():
    rng = np.random.default_rng(0)
    X, y = pd.DataFrame(rng.normal(size=(60, 40))), rng.integers(2, size=60)
    once = bnb.compare_estimates(X, y).loc["mle"]
    thrice = bnb.compare_estimates(pd.concat([X] * 3), np.tile(y, 3)).loc["mle"]
    close(thrice.drop("train_size"), once.drop("train_size"), 1e-6)


def test_folds_keep_groups_whole_and_spread_a_rare_class():
    rng = np.random.default_rng(0)
    groups, codes = rng.integers(40, size=400), rng.integers(2, size=400)
    codes[np.unique(groups, return_index=True)[1][:5]] = 2
    folds = list(stratified_folds(Target(np.arange(3), codes, groups=groups), 5, rng))
    assert sorted(np.concatenate([test for _, test in folds])) == list(range(400))
    for train, test in folds:
        assert not set(groups[train]) & set(groups[test])
        assert (len(set(groups[test])), sum(codes[test] == 2)) == (8, 1)


def test_standard_errors_match_the_spread_over_new_samples_of_groups():
    rng, scores = np.random.default_rng(0), []
    for _ in range(200):
        groups = np.repeat(np.arange(50), rng.integers(1, 10, 50))
        p = 1 / (1 + np.exp(rng.normal(size=50)[groups] + rng.normal(0, 0.3, len(groups))))
        scores.append(measures(np.log(np.c_[p, 1 - p]), np.zeros(len(p), int), groups))
    scores = pd.DataFrame(scores)
    for name in ("log_loss", "brier", "accuracy"):
        # The spread of 200 samples is known to 5%.
        assert scores[f"{name}_se"].mean() == pytest.approx(scores[name].std(), rel=0.15)
