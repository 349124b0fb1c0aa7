"""Rounding is not data, and a far class or an outlier does not blur the others."""

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose
from sklearn.base import clone
from support import MODEL_FILES

import bayesnb as bnb

ESTIMATES = ["mle", "map", "map-constrained", "bayes"]


def useful(rows=50):
    y = np.arange(rows) % 2
    return pd.DataFrame({"x": np.random.default_rng(0).normal(2.0 * y)}), y


def rounded(kind, rows=50):
    if kind == "one odd":
        return np.append(0.1 + 0.2, np.full(rows - 1, 0.3))
    parts = np.random.default_rng(1).random((2 if kind == "two shares" else 7, rows))
    parts = parts.astype(np.float32 if kind == "float32" else float)
    total = sum(parts / parts.sum(axis=0))
    assert np.ptp(total) > 0
    return total


@pytest.mark.parametrize("kind", ["one odd", "two shares", "seven shares", "float32"])
@pytest.mark.parametrize("estimate", ESTIMATES)
@pytest.mark.parametrize("family", [None, "auto", bnb.Gaussian(), bnb.Binned()])
def test_rounding_carries_no_evidence(kind, estimate, family):
    X, y = useful()
    wider = X.assign(noise=rounded(kind))
    plain, model = (bnb.NaiveBayes(family, estimate=estimate).fit(t, y) for t in (X, wider))
    assert_allclose(model.predict_proba(wider), plain.predict_proba(X))
    assert_allclose(model.loo_proba(wider, y), plain.loo_proba(X, y))


@pytest.mark.parametrize("kind", ["one odd", "two shares", "seven shares", "float32"])
@pytest.mark.parametrize("make", [bnb.Calibrated, bnb.AutoBayes, bnb.Scorecard])
def test_calibration_survives_rounding(kind, make):
    X, y = useful()
    wider = X.assign(noise=rounded(kind))
    proba = make().fit(wider, y).predict_proba(wider)
    assert proba[np.arange(50), y].mean() > 0.7
    assert_allclose(proba, make().fit(X, y).predict_proba(X), atol=0.02)


def test_the_kernel_sees_float32_rounding():
    X, y = useful(200_000)
    X = X.astype(np.float32)
    wider = X.assign(noise=rounded("float32", len(y))).to_numpy()
    plain, model = (bnb.NaiveBayes(bnb.Gaussian()).fit(t, y) for t in (X, wider))
    assert_allclose(model.predict_proba(wider[:9]), plain.predict_proba(X[:9]))


@pytest.mark.parametrize(("start", "step"), [(1.7e9, 1), (1.7e9, 1e-3), (1.7e15, 1), (1.7e18, 256)])
@pytest.mark.parametrize("family", [bnb.Gaussian(), bnb.Binned(bins=4)])
def test_timestamps_that_vary_are_evidence(start, step, family):
    y = np.arange(40) % 2
    X = (start + step * (3 * y + np.arange(40) // 20))[:, None]
    model = bnb.NaiveBayes(family).fit(X, y)
    assert model.loo_proba(X, y)[np.arange(40), y].min() > 0.8


def test_forget_row_by_row():
    X = np.array([[51.5003, 51.49947, 51.50121, 51.49903, 51.50003, 51.49948]]).T
    model = bnb.NaiveBayes().fit(X, [0, 0, 0, 1, 1, 1])
    for row in X[:3]:
        model.forget([row], [0])
    refit = bnb.NaiveBayes().fit(X[3:], [1, 1, 1])
    assert_allclose(model.score_samples(X), refit.score_samples(X))


@pytest.mark.parametrize("window", [4, 50])
@pytest.mark.slow
def test_a_sliding_window_equals_a_refit(window):
    rng = np.random.default_rng(window)
    X, y = 1.7e9 + rng.exponential(1, (2000, 1)).cumsum(axis=0), rng.integers(2, size=2000)
    model = bnb.NaiveBayes(bnb.Gaussian()).partial_fit(X[:window], y[:window], classes=[0, 1])
    for old in range(len(y) - window):
        model.partial_fit(X[[old + window]], y[[old + window]]).forget(X[[old]], y[[old]])
    X, y = X[-window:], y[-window:]
    refit = bnb.NaiveBayes(bnb.Gaussian()).partial_fit(X, y, classes=[0, 1])
    assert_allclose(model.predict_joint_log_proba(X), refit.predict_joint_log_proba(X), 1e-7)
    with pytest.raises(ValueError, match="not all learned"):
        model.forget(X[:1] - 1000, y[:1])


def awkward_table(rng):
    rows = rng.choice([2, 3, 7, 40])
    y = rng.integers(3, size=rows)
    size = rng.choice([1e-300, 1e-30, 0.3, 1, 1.7e9, 2.0**60, 1e30, 1e300], size=4)
    ulps = rng.choice([1, 3, 20, 1e3, 1e9], size=4) * rng.integers(-1, 2, (rows, 4))
    X = size + np.spacing(size) * ulps
    X[:, 1] *= 1 + y
    X[0, 2] = rng.choice([0, 1e9, -1e200])
    X[rng.random(rows) < 0.2, 3] = np.nan
    return X, y


@pytest.mark.filterwarnings("ignore::UserWarning")
@pytest.mark.parametrize("estimate", ESTIMATES)
@pytest.mark.parametrize("name", ["NaiveBayes", "SPODE", "AODE", "TAN", "KDB", "BayesNet"])
def test_finite_input_gives_finite_output(name, estimate):
    rng = np.random.default_rng([ESTIMATES.index(estimate), *name.encode()])
    families = [bnb.Gaussian(), bnb.Gaussian(bnb.NormalInverseGamma()), bnb.Binned()]
    for _ in range(60 if name == "NaiveBayes" else 8):
        X, y = awkward_table(rng)
        # A table with parents has no constrained mode.
        choices = 2 if estimate == "map-constrained" and name != "NaiveBayes" else 3
        features = {j: families[rng.integers(choices)] for j in range(4)}
        model = getattr(bnb, name)(features=features, estimate=estimate).fit(X, y)
        rows = np.vstack([X, awkward_table(rng)[0]])
        doubt = model.predict_uncertainty(rows, draws=20, random_state=0)
        for proba in model.predict_proba(rows), model.loo_proba(X, y), doubt.proba:
            assert_allclose(proba.sum(axis=1), 1)
        assert np.isfinite([doubt.lower, doubt.upper]).all()


@pytest.mark.filterwarnings("ignore::UserWarning")
@pytest.mark.parametrize("seed", range(12))
@pytest.mark.parametrize(
    "model", [bnb.Calibrated(), bnb.Calibrated(bnb.TAN()), bnb.AutoBayes()], ids=repr
)
def test_finite_input_gives_finite_output_once_calibrated(model, seed):
    rng = np.random.default_rng(seed)
    X, y = awkward_table(rng)
    model = clone(model).fit(X, y, rng.uniform(0.1, 3, len(y)) if seed % 3 == 0 else None)
    rows = np.vstack([X, awkward_table(rng)[0]])
    doubt = model.predict_uncertainty(rows, draws=20, random_state=0)
    for proba in model.predict_proba(rows), doubt.proba:
        assert_allclose(proba.sum(axis=1), 1)
    assert np.isfinite([doubt.lower, doubt.upper]).all()
    assert np.isfinite([doubt.aleatoric, doubt.epistemic]).all()


def far_classes():
    y = np.repeat([0, 1, 2], 1000)
    x = np.random.default_rng(0).normal(np.array([10, 16, 1000])[y], np.array([1, 1, 50])[y])
    return x[:, None], y


def test_a_far_class_leaves_the_others_apart():
    X, y = far_classes()
    assert bnb.NaiveBayes().fit(X, y).predict_proba(X)[np.arange(2000), y[:2000]].mean() > 0.99


@pytest.mark.parametrize("outlier", [9999, 1e9, 1e20, -9.97e36])
def test_an_outlier_leaves_the_other_classes_apart(outlier):
    X, y = bnb.datasets.load_penguins()
    X, others = X[["bill_length_mm"]].copy(), (y != "Gentoo").to_numpy()

    def odds():
        proba = bnb.NaiveBayes().fit(X, y).predict_proba(X[others])
        return proba[:, 0] / proba[:, :2].sum(axis=1)

    clean = odds()
    X.iloc[others.argmin(), 0] = outlier
    assert np.abs(odds() - clean).mean() < 0.02


def test_the_default_prior_follows_its_formula():
    rng = np.random.default_rng(2)
    groups = [rng.normal(k, s, 20) for k, s in enumerate([0.1, 0.5, 1, 2, 3])]
    groups += [np.array([900.0, 901]), np.array([0.3, 0.3, 0.1 + 0.2])]
    x, y = np.concatenate(groups), np.repeat(range(7), list(map(len, groups)))
    own = np.array([g.var() for g in groups[:5]] + [x.var() / 4] * 2)
    beta = np.minimum(x.var() / 4, 10 * np.maximum(own, np.median(own)))
    prior = bnb.NormalInverseGamma(x.mean(), 0.1 * beta / (x.var() / 4), 1, beta)
    model = bnb.NaiveBayes().fit(x[:, None], y)
    explicit = bnb.NaiveBayes(bnb.Gaussian(prior)).fit(x[:, None], y)
    assert_allclose(model.log_evidence(), explicit.log_evidence())
    assert_allclose(model.loo_proba(x[:, None], y), explicit.loo_proba(x[:, None], y), atol=1e-9)
    assert_allclose(model._state.terms[0].prior_of(0).beta, beta)


def test_weights_and_batches_give_the_same_prior():
    X, y = (values[::250] for values in far_classes())
    weights = np.array([3, 1, 0, 0, 1, 2, 3, 1, 1, 1, 2, 1])
    streamed = bnb.NaiveBayes(bnb.Gaussian())
    for row in np.repeat(range(12), weights):
        streamed.partial_fit(X[[row]], y[[row]])
    weighted = bnb.NaiveBayes().fit(X, y, weights)
    assert_allclose(streamed.predict_joint_log_proba(X), weighted.predict_joint_log_proba(X))


def test_an_early_model_keeps_its_prior_as_it_learns_and_merges():
    path = MODEL_FILES / "far-class.bnb"
    X, y = far_classes()
    old, new = bnb.load(path), bnb.NaiveBayes().fit(X[1::2], y[1::2])
    prior = bnb.NormalInverseGamma(X.mean(), 0.1, 1, X.var() / 4)
    expected = bnb.NaiveBayes(bnb.Gaussian(prior)).fit(X, y).predict_proba(X)
    for model in old.merge(new), new.merge(old), old.partial_fit(X[1::2], y[1::2]):
        assert_allclose(model.predict_proba(X), expected, atol=1e-9)


def test_one_stray_cell_in_a_constant_column_is_named():
    rng = np.random.default_rng(0)
    y = np.arange(400) % 2
    X = np.column_stack([rng.normal(2 * y), np.arange(400) == 3]) * 5
    with pytest.warns(UserWarning, match="Column.* 1 hold one value in nearly all rows"):
        bnb.NaiveBayes().fit(X, y)
    assert bnb.NaiveBayes("auto").fit(X, y).score(X, y) > 0.8
