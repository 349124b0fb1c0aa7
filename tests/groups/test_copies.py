"""Duplicated rows and weights, in the models that are fitted on leave-one-out scores."""

import tracemalloc

import numpy as np
import pandas as pd
import pytest
from scipy.special import expit, logit
from sklearn.base import clone
from sklearn.metrics import log_loss
from sklearn.utils.class_weight import compute_sample_weight
from support import FEATURES, close, mixed

import bayesnb as bnb
from bayesnb import groups
from bayesnb.priors.estimates import estimate_named
from bayesnb.tables.target import labelled_rows

both = pytest.mark.parametrize("model", [bnb.Calibrated(), bnb.AutoBayes()], ids=repr)


def numbers(rows, seed, offset=0):
    rng = np.random.default_rng(seed)
    X = rng.normal(size=(rows, 6))
    return pd.DataFrame(X), (rng.random(rows) < expit(X[:, 0] + offset)) * 1


def levels(rows, seed, columns=8):
    X, y = numbers(rows, seed)
    X = pd.concat([X, numbers(rows, seed + 500)[0]], axis=1, ignore_index=True).iloc[:, :columns]
    return pd.DataFrame(np.digitize(X, [-0.5, 0.5])).astype(str), y


def texts(rows, seed):
    X, y = numbers(rows, seed)
    words = np.digitize(X, np.linspace(-2, 2, 7)) + 8 * np.arange(6)
    return pd.DataFrame({"text": [" ".join(f"w{w}" for w in row) for row in words]}), y


def judged(model, X, y):
    return log_loss(y, model.predict_proba(X)), model.predict_set(X)[range(len(y)), y].mean()


def observations(X, y, weights=None):
    model = bnb.NaiveBayes().fit(X, y)
    return len(
        groups.observations(model._state.terms, *labelled_rows(model._table(X), y, weights)).rows
    )


@both
@pytest.mark.parametrize("make", [numbers, levels, texts])
def test_a_table_listed_twice_or_with_weight_3_is_the_same_table(model, make):
    (X, y), queries = make(120, 0), make(50, 1)[0]
    once = clone(model).fit(X, y).predict_proba(queries)
    close(clone(model).fit(pd.concat([X, X]), np.tile(y, 2)).predict_proba(queries), once, 0.01)
    close(clone(model).fit(X, y, np.full(120, 3)).predict_proba(queries), once, 0.01)


@both
@pytest.mark.parametrize("make", [numbers, levels, texts])
@pytest.mark.parametrize("seed", range(3))
@pytest.mark.slow
def test_repeating_rows_one_to_five_times_hardly_matters(model, make, seed):
    (X, y), held_out = make(150, seed), make(2000, 99)
    times = np.random.default_rng(seed).integers(1, 6, 150)
    rows = np.arange(150).repeat(times)
    repeated = clone(model).fit(X.iloc[rows], y[rows])
    loss, coverage = judged(repeated, *held_out)
    assert loss == pytest.approx(judged(clone(model).fit(X, y), *held_out)[0], rel=0.1)
    assert coverage > 0.83
    close(clone(model).fit(X, y, times).predict_proba(X), repeated.predict_proba(X), 1e-6)


def test_equal_rows_that_chance_explains_are_data():
    X, y = levels(600, 0, columns=3)
    assert observations(X, y) > 500
    counted = X.assign(y=y).value_counts().reset_index()
    assert observations(counted[[0, 1, 2]], counted["y"], counted["count"]) == observations(X, y)
    ages = np.random.default_rng(0).integers(20, 70, (600, 1))
    assert observations(ages, y) > 500
    assert observations(numbers(100, 0)[0][[0]], y[:100], np.arange(100) % 5 + 1) == 100
    table = np.tile([[0, 0], [0, 1], [1, 0], [1, 1]], (25, 1))
    assert bnb.AutoBayes().fit(table, table.sum(axis=1) == 1).predict_proba([[0, 1]])[0, 1] > 0.95


@pytest.mark.filterwarnings("ignore:.*looks like an ID")
def test_copies_under_fresh_ids_are_copies():
    X, y = numbers(80, 0)
    assert observations(pd.concat([X, X]).assign(id=range(160)), np.tile(y, 2)) == 80


@both
def test_a_class_weight_multiplies_its_odds(model):
    X, y = numbers(300, 0, offset=-1)
    plain = logit(clone(model).fit(X, y).predict_proba(X)[:, 1])
    for weights in (1 + 2 * y, compute_sample_weight("balanced", y)):
        factor = weights[y == 1][0] / weights[y == 0][0]
        weighted = clone(model).fit(X, y, weights)
        close(logit(weighted.predict_proba(X)[:, 1]) - plain, np.log(factor), 0.02)
        assert judged(weighted, *numbers(2000, 1, offset=-1))[1] > 0.86


@both
def test_old_rows_fade_under_small_weights(model):
    X, y = numbers(1200, 0)
    age = np.arange(1200) // 200 * 20
    model = clone(model).fit(X, np.where(age > 0, 1 - y, y), 0.9**age)
    loss, coverage = judged(model, *numbers(2000, 1))
    assert loss < 0.66
    assert coverage > 0.85


@both
def test_one_row_that_outweighs_its_class_is_named(model):
    with pytest.warns(UserWarning, match="One row and its copies"):
        clone(model).fit(*numbers(100, 0), [500] + [1] * 99)


@pytest.mark.parametrize("kind", [bnb.NaiveBayes, bnb.AODE, bnb.KDB])
@pytest.mark.parametrize("estimate", ["map", "bayes"])
@pytest.mark.slow
def test_a_weighted_row_leaves_whole(kind, estimate):
    X, y = mixed(24)
    weights = np.random.default_rng(0).uniform(0.2, 3, 24)

    def make():
        return kind(features=FEATURES, estimate=estimate).fit(X, y, weights)

    model = make()
    table, target = labelled_rows(model._table(X), y, weights)
    scores = sum(
        term.scores(table, estimate_named(estimate), target) for term in model._state.terms
    )
    for i in range(24):
        rest = make().forget(X[i : i + 1], y[i : i + 1], weights[i : i + 1])
        row = rest._table(X[i : i + 1])
        close(
            scores[i],
            sum(term.scores(row, estimate_named(estimate)) for term in rest._state.terms)[0],
            1e-7,
        )


@both
@pytest.mark.slow
def test_many_classes_cost_in_proportion(model):
    rng = np.random.default_rng(0)
    y = np.arange(1200) % 400
    X = rng.normal(rng.normal(0, 5, (400, 3))[y])
    tracemalloc.start()
    model = clone(model).fit(X, y)
    model.predict_uncertainty(X[:200], draws=20)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < 500e6
    assert model.score(X, y) > 0.5


def test_columns_that_go_together_explain_their_equal_rows():
    rng = np.random.default_rng(0)
    causes = rng.integers(3, size=(600, 3))
    y = rng.random(600) < (1 + causes[:, 0]) / 4
    echoed = observations(np.hstack([causes, causes]), y)
    assert echoed > 0.8 * observations(causes, y) > 400
