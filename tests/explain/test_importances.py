"""feature_importances_, on tables where the answer is known."""

import numpy as np
import pandas as pd
import pytest
from scipy import sparse
from sklearn.base import clone
from sklearn.exceptions import NotFittedError
from sklearn.feature_selection import RFE, SelectFromModel
from support import FEATURES, close, mixed

import bayesnb as bnb


def signal_and_noise(rows=600):
    rng = np.random.default_rng(0)
    y = rng.integers(2, size=rows)
    columns = {
        "strong": rng.normal(2 * y),
        "weak": (y ^ (rng.random(rows) < 0.3)).astype(str),
        "noise": rng.normal(size=rows),
        "many levels": [f"level {j}" for j in rng.integers(60, size=rows)],
        "dropped": y,
    }
    return pd.DataFrame(columns), y


DROP = {"dropped": "drop"}


@pytest.mark.parametrize(
    "model",
    [
        bnb.NaiveBayes(DROP),
        bnb.NaiveBayes(DROP, estimate="mle"),
        bnb.NaiveBayes(DROP | {("strong", "noise"): bnb.MultivariateGaussian()}),
        bnb.TAN(features=DROP),
        bnb.KDB(features=DROP),
        bnb.AODE(features=DROP),
        bnb.Calibrated(bnb.NaiveBayes(DROP)),
        bnb.Calibrated(bnb.AODE(features=DROP)),
    ],
    ids=repr,
)
def test_noise_gets_almost_nothing(model):
    with pytest.raises(NotFittedError):
        model.feature_importances_  # noqa: B018
    found = clone(model).fit(*signal_and_noise()).feature_importances_
    strong, weak, noise, many, dropped = found
    assert strong > weak > 0.1
    assert 0 <= noise < 0.05
    assert 0 <= many < 0.02
    assert dropped == 0
    close(found.sum(), 1)
    close(clone(model).fit(*signal_and_noise()).feature_importances_, found)


def test_they_are_the_mean_sizes_of_shares_on_plenty_of_rows():
    X, y = signal_and_noise(4000)
    X = X[["strong", "weak"]].assign(gappy=X["strong"].where(X["noise"] > 0))
    model = bnb.NaiveBayes().fit(X, y)
    lines = model.explain(X, 1, 0)
    sizes = np.arcsinh(lines["log_odds"].abs() / 5).groupby(lines["column"]).mean()[list(X)]
    close(model.feature_importances_, sizes / sizes.sum(), 0.015)


@pytest.mark.parametrize("model", [bnb.TAN(), bnb.AODE(), bnb.Calibrated(bnb.AODE())], ids=repr)
def test_a_dependence_model_sees_an_xor(model):
    X = np.random.default_rng(0).integers(2, size=(500, 5)).astype(str)
    assert (clone(model).fit(X, X[:, 1] == X[:, 3]).feature_importances_[[1, 3]] > 0.4).all()


def test_calibration_shares_one_importance_among_copies():
    rng = np.random.default_rng(0)
    y = rng.integers(2, size=1000)
    X = rng.normal(y[:, None], size=(1000, 2))[:, [0, 1, 1, 1]]
    close(bnb.NaiveBayes().fit(X, y).feature_importances_[0], 0.25, 0.05)
    close(bnb.Calibrated().fit(X, y).feature_importances_[0], 0.5, 0.07)


def test_they_follow_further_learning_and_cover_every_family():
    X, y = mixed(90)
    model = bnb.NaiveBayes(FEATURES).fit(X[:30], y[:30])
    before = model.feature_importances_
    after = model.partial_fit(X[30:], y[30:]).feature_importances_
    assert (after > 0).all()
    assert not np.allclose(before, after)
    close(after, bnb.NaiveBayes(FEATURES).fit(X, y).feature_importances_)


def test_columns_that_tell_nothing_are_equal():
    close(bnb.NaiveBayes().fit([[1, 2], [3, 4]], [0, 0]).feature_importances_, [0.5, 0.5])


@pytest.mark.parametrize("family", [bnb.Multinomial(), bnb.Bernoulli()], ids=repr)
def test_scikit_learn_selects_by_them(family):
    rng = np.random.default_rng(0)
    y = rng.integers(2, size=400)
    chance = np.full((400, 2000), 0.02)
    chance[:, :3] += 0.4 * y[:, None]
    X, model = sparse.csr_array((rng.random(chance.shape) < chance) * 1.0), bnb.NaiveBayes(family)
    for selector in (
        SelectFromModel(model, max_features=3),
        RFE(model, n_features_to_select=3, step=0.5),
    ):
        assert selector.fit(X, y).get_support(indices=True).tolist() == [0, 1, 2]


def test_kept_rows_are_used_where_a_model_has_them():
    X, y = mixed(60)

    class WithRows(bnb.NaiveBayes):
        def _typical_rows(self):
            return self._table(X)

    model = WithRows(FEATURES).fit(X, y)
    lines = model.explain(X)
    sizes = np.arcsinh(lines["log_odds"].abs() / 5)
    ratio = sizes[lines["value"] == "a"].sum() / sizes[lines["column"] == "size"].sum()
    found = dict(zip(X, model.feature_importances_, strict=True))
    close(found["a"] / found["size"], ratio)
