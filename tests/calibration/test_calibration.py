import numpy as np
import pandas as pd
import pytest
from sklearn.base import clone
from sklearn.metrics import log_loss
from support import FEATURES, close, mixed

import bayesnb as bnb

BOTH = [bnb.Calibrated(), bnb.AutoBayes()]
INNER = [
    bnb.NaiveBayes(FEATURES, estimate="mle"),
    bnb.SPODE(),
    bnb.AODE(),
    bnb.TAN(),
    bnb.BayesNet(),
]


def blobs(rows, seed=0, classes=2):
    rng = np.random.default_rng(seed)
    y = rng.integers(classes, size=rows)
    return rng.normal(y[:, None] * [1, 0.7, 0.5], 1), y


@pytest.mark.parametrize("rows", [60, 500])
def test_five_copies_of_a_column_hardly_matter(rows):
    (X, y), queries, copies = blobs(rows), blobs(200, 1)[0], [0] * 5 + [1, 2]

    def change(model):
        once = clone(model).fit(X, y).predict_proba(queries)
        return np.abs(clone(model).fit(X[:, copies], y).predict_proba(queries[:, copies]) - once)

    assert change(bnb.Calibrated()).max() < 0.02
    assert change(bnb.NaiveBayes()).max() > 0.3


def test_a_text_that_repeats_itself_counts_for_less():
    rng = np.random.default_rng(0)
    y = rng.integers(2, size=1500)
    words = [rng.choice(list("abcd"), 4, p=np.roll([0.35, 0.3, 0.2, 0.15], 2 * k)) for k in y]
    texts = [" ".join(np.repeat(row, rng.choice([1, 20]))) for row in words]
    model = bnb.Calibrated().fit(texts, y)
    close(*model.predict_proba(["a b a c", "a b a c " * 20]), 0.05)


@pytest.mark.parametrize("model", BOTH, ids=repr)
def test_twenty_separable_rows_and_pure_noise_stay_modest(model):
    y = np.arange(20) % 2
    proba = clone(model).fit(np.c_[y * 5 + np.linspace(0, 1, 20)], y).predict_proba([[0.5], [5.5]])
    assert (proba.diagonal() > 0.9).all()
    assert (proba > 1e-9).all()
    noise = np.random.default_rng(0).normal(size=(300, 20))
    assert (
        clone(model).fit(noise[:60], np.tile(y, 3)).predict_proba(noise[60:]).max(axis=1).mean()
        < 0.72
    )


@pytest.mark.parametrize("model", BOTH, ids=repr)
def test_sets_cover(model):
    (X, y), (queries, truth) = blobs(800, classes=3), blobs(4000, 1, classes=3)
    model = clone(model).fit(X, y)
    assert model.predict_set(queries)[range(4000), truth].mean() == pytest.approx(0.9, abs=0.03)
    held = model.predict_set(queries, 0.8, per_class=True)[range(4000), truth]
    close(pd.Series(held).groupby(truth).mean(), 0.8, 0.04)
    with pytest.warns(UserWarning, match="at least 9 training rows"):
        assert model.fit(X[:8], y[:8]).predict_set(queries).all()


@pytest.mark.parametrize("model", [*BOTH, *map(bnb.Calibrated, INNER)], ids=lambda m: repr(m)[:30])
@pytest.mark.slow
def test_draws_and_decisions_on_a_mixed_table(model):
    model, X = clone(model).fit(*mixed(60)), mixed(seed=1)[0]
    result = model.predict_uncertainty(X, random_state=0)
    close(model.sample_proba(X, random_state=0).mean(axis=0), result.proba, 0.01)
    assert (result.upper - result.lower).mean() > 0.05
    assert (model.decide(X, 1 - np.eye(3)).action == model.predict(X)).all()
    assert (model.summary()["weight"] > 0).all()


def test_intervals_narrow_as_rows_come():
    queries = blobs(50, 1)[0]
    few, many = (
        bnb.Calibrated().fit(*blobs(n)).predict_uncertainty(queries, random_state=0)
        for n in (30, 3000)
    )
    assert (many.upper - many.lower).mean() < (few.upper - few.lower).mean() / 3


@pytest.mark.parametrize("prior", [[0.9, 0.1], bnb.Dirichlet([9e6, 1e6])], ids=["fixed", "firm"])
def test_the_class_prior_is_kept_and_sets_still_cover(prior):
    (X, y), (queries, truth) = blobs(1000), blobs(4000, 1)
    model = bnb.Calibrated(bnb.NaiveBayes(class_prior=prior)).fit(X, y)
    close(model.predict_proba([[np.nan] * 3]), [[0.9, 0.1]], 0.03)
    held = model.predict_set(queries, per_class=True)[range(4000), truth]
    close(pd.Series(held).groupby(truth).mean(), 0.9, 0.025)


@pytest.mark.parametrize("model", BOTH, ids=repr)
def test_what_cannot_be_done_says_so(model):
    X, y = blobs(30)
    fitted = clone(model).fit(X, y)
    with pytest.raises(TypeError, match="forget"):
        fitted.forget(X, y)
    with pytest.raises(TypeError, match="merge"):
        fitted.merge(fitted)
    for ids in (np.arange(30), np.arange(30) % 28):
        with pytest.raises(ValueError, match="looks like an ID"):
            clone(model).fit(X, ids)
    with pytest.raises(ValueError, match="looks like an ID"):
        clone(model).fit(np.tile(X, (3, 1)), np.arange(90) % 30)
    with pytest.raises(ValueError, match="at most 5,000"):
        clone(model).fit(np.ones((20_000, 1)), np.arange(20_000) % 5001)
    with pytest.raises(TypeError, match="closed-form"):
        bnb.Calibrated(model).fit(X, y)


@pytest.mark.parametrize("family", [bnb.Gaussian(), bnb.Bernoulli()])
@pytest.mark.slow
def test_very_many_columns_share_a_weight(family):
    rng = np.random.default_rng(0)
    y = np.arange(300) % 2
    X = np.repeat(rng.random((300, 60)) < 0.4 + 0.15 * y[:, None], 10, axis=1) * 1.0
    plain = bnb.NaiveBayes(family).fit(X[:100], y[:100])
    model = bnb.Calibrated(plain).fit(X[:100], y[:100])
    assert model.summary()["column"].tolist() == ["(600 columns)"]
    assert (
        log_loss(y[100:], model.predict_proba(X[100:]))
        < log_loss(y[100:], plain.predict_proba(X[100:])) / 2
    )
    close(model.explain(X[:1], draws=5)["log_odds"].sum(), np.ptp(model.predict_log_proba(X[:1])))
    close(model.sample_proba(X[:3], random_state=0).mean(axis=0), model.predict_proba(X[:3]), 0.01)
