import numpy as np
import pandas as pd
import pytest
from scipy import optimize
from scipy.special import log_softmax
from sklearn.base import clone
from sklearn.gaussian_process import GaussianProcessRegressor
from sklearn.gaussian_process.kernels import ConstantKernel, Matern
from sklearn.metrics import log_loss
from support import FEATURES, close, mixed

import bayesnb as bnb
from bayesnb.calibration.learners.forest import Forest
from bayesnb.calibration.learners.gaussian_process import NOISE, GaussianProcess
from bayesnb.calibration.weights import SourceScores, Spreads, Weighting
from bayesnb.tables.target import Target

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


def test_the_pool_finds_the_mode_and_its_one_step_leave_one_out_is_close():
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
    pool = Weighting.fit(evidence, target, *prior)
    assert loss(pool.mode) - optimize.minimize(loss, np.zeros(8)).fun < 0.02
    others = [np.arange(120) != i for i in range(120)]
    refits = [
        Weighting.fit(evidence.rows(r), target.rows(r), *prior).logits(evidence.rows(~r), prior[0])
        for r in others
    ]
    exact, quick, inside = (
        -log_softmax(logits, axis=1)[range(120), truth].mean()
        for logits in (
            np.vstack(refits),
            pool.left_out_logits(evidence, target, prior[0]),
            pool.logits(evidence, prior[0]),
        )
    )
    assert abs(quick - exact) < (exact - inside) / 4


def test_the_process_leaves_out_exactly():
    X, y = blobs(25)
    process, left_out = GaussianProcess.fit(X, Target(np.arange(2), y))
    # The constant is the Normal(0, 1) prior of the mean.
    kernel = Matern(np.sqrt(3 / process.sharpness), "fixed", nu=1.5) + ConstantKernel(1, "fixed")
    for i in range(25):
        rest = np.arange(25) != i
        peer = GaussianProcessRegressor(kernel, alpha=NOISE).fit(X[rest], y[rest])
        close(left_out[i, 1], peer.predict(X[~rest])[0], 1e-6)


def test_no_label_leaks_through_the_forest():
    rng = np.random.default_rng(0)
    x, y = rng.random((2000, 5), np.float32), rng.integers(2, size=2000)
    forest, left_out = Forest.fit(x, np.ones(5, bool), Target(np.arange(2), y), rng)
    assert np.mean(forest.scores(x).argmax(axis=1) == y) > 0.9
    assert np.mean(left_out.argmax(axis=1) == y) == pytest.approx(0.5, abs=0.045)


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


def test_auto_bayes_learns_what_naive_bayes_cannot():
    X = np.random.default_rng(0).normal(size=(900, 3))
    y = X[:, 0] * X[:, 1] > 0.1
    model = bnb.AutoBayes().fit(X[:400], y[:400])
    assert log_loss(y[400:], model.predict_proba(X[400:])) < 0.2
    assert model.summary().set_index("member")["log_loss"].idxmax() == "naive Bayes"
    close(clone(model).fit(X[399::-1], y[399::-1]).predict_proba(X), model.predict_proba(X), 1e-6)


def test_members_that_do_not_suit_are_left_out_with_a_reason():
    summary = bnb.AutoBayes().fit(*bnb.datasets.load_messages()).summary()
    assert summary["member"][summary["weight"] > 0].tolist() == ["naive Bayes", "character n-grams"]
    assert "numbers or categories" in summary["note"][1]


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
