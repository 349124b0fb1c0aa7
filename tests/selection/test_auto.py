"""`features="auto"`, on made-up columns whose right family is known."""

import numpy as np
import pandas as pd
import pytest
from scipy import sparse
from sklearn.base import clone
from support import close, column, mixed

import bayesnb as bnb


def loans(rows=600, seed=0):
    rng, y = np.random.default_rng(seed), np.arange(rows) % 2
    X = pd.DataFrame(
        {
            "bell": rng.normal(y / 2),
            "skewed": rng.lognormal(y / 2, 1.5),
            "arrears": rng.lognormal(y, 1.5) * (rng.random(rows) < 0.1 + 0.3 * y),
            "grade": rng.binomial(3, 0.4 + 0.1 * y),
            "stripes": rng.normal(y + 2 * rng.integers(3, size=rows), 0.1),
            "income": np.where(rng.random(rows) < 0.05 + 0.4 * y, np.nan, rng.normal(size=rows)),
            "gappy": np.where(rng.random(rows) < 0.2, np.nan, rng.normal(y / 2)),
            "town": np.where(rng.random(rows) < 0.05 + 0.4 * y, None, rng.choice([*"abc"], rows)),
        }
    )
    return X, y


def correlated(rows=200, seed=0):
    rng, y = np.random.default_rng(seed), np.arange(rows) % 2
    values = (
        rng.normal(size=(rows, 4)) + 3 * rng.normal(size=(rows, 1)) + np.outer(y, [1, -1, 1, -1])
    )
    return pd.DataFrame(values, columns=[*"abcd"]), y


@pytest.mark.parametrize(
    ("name", "family", "why"),
    [
        ("bell", bnb.Gaussian(), "no other shape"),
        ("skewed", bnb.LogNormal(), "log scale"),
        ("arrears", bnb.Hurdle(), "of its values are 0"),
        ("grade", bnb.Categorical(), "only 4 values"),
        ("stripes", bnb.Binned, "bins predict"),
        ("income", bnb.Hurdle(bnb.Gaussian(), None), "empty cell"),
        ("gappy", bnb.Gaussian(), "no other shape"),
        ("town", bnb.Categorical(missing="level"), "empty cell"),
    ],
)
def test_a_column_gets_its_family_and_a_reason(name, family, why):
    X, y = loans()
    model = bnb.NaiveBayes("auto").fit(X[[name]], y)
    assert family in (model.families_[name], type(model.families_[name]))
    assert why in model.summary()["why"].iloc[-1]


def test_correlated_columns_form_a_group_beside_a_named_one():
    X, y = correlated()
    model = bnb.NaiveBayes("auto").fit(X, y)
    assert model.posterior(tuple("abcd")).psi.shape == (2, 4, 4)
    assert "as a group" in model.summary()["why"].iloc[-1]
    features = {("a", "b"): bnb.MultivariateGaussian(), ("c", "d"): "auto"}
    model = bnb.NaiveBayes(features).fit(X, y)
    assert [model.posterior(tuple(pair)).columns for pair in ("ab", "cd")] == [
        tuple("ab"),
        tuple("cd"),
    ]


def test_two_equal_groups_stay_apart_when_passed_on():
    X, y = correlated()
    model = bnb.NaiveBayes(dict.fromkeys([("a", "c"), ("b", "d")], bnb.MultivariateGaussian()))
    passed_on = bnb.NaiveBayes(model.fit(X, y).families_).fit(X, y)
    close(passed_on.predict_proba(X), model.predict_proba(X))
    # A search clones its model.
    close(clone(passed_on).fit(X, y).predict_proba(X), model.predict_proba(X))


@pytest.mark.parametrize("data", [loans, correlated, mixed])
def test_the_choice_can_be_passed_on_saved_and_continued(data, tmp_path):
    (X, y), (more, labels) = data(200), data(50, 1)
    model = bnb.NaiveBayes("auto").fit(X, y)
    same = bnb.NaiveBayes(model.families_).fit(X, y)
    close(same.predict_proba(more), model.predict_proba(more))
    model.save(tmp_path / "model.bnb")
    loaded = bnb.load(tmp_path / "model.bnb")
    assert loaded.summary().equals(model.summary())
    both = clone(same).fit(pd.concat([X, more]), np.append(y, labels))
    close(loaded.partial_fit(more, labels).predict_proba(X), both.predict_proba(X))


@pytest.mark.parametrize("data", [loans, correlated])
def test_weights_equal_copies(data):
    X, y = data(120)
    weights = np.random.default_rng(0).integers(0, 4, 120)
    copies = np.repeat(np.arange(120), weights)
    weighted = bnb.NaiveBayes("auto").fit(X, y, weights)
    close(
        weighted.predict_proba(X),
        bnb.NaiveBayes("auto").fit(X.iloc[copies], y[copies]).predict_proba(X),
    )


def test_one_negative_value_among_many_rows_rules_out_a_log_scale():
    X, y = loans(8000)
    X.loc[[5, 6], "skewed"] = -1, 0
    assert bnb.NaiveBayes("auto").fit(X[["skewed"]], y).families_["skewed"] != bnb.LogNormal()


ODD = {
    "one row": ([[1.0, 2.0]], [0]),
    "two rows": ([[1.0, 2.0], [3.0, 5.0]], [0, 1]),
    "a class a row": (np.arange(20.0).reshape(5, 4) ** 2, range(5)),
    "constant": (np.ones((8, 2)) * 3, [0, 1] * 4),
    "empty": (np.full((8, 2), np.nan), [0, 1] * 4),
    "one value and gaps": (column(*[5, np.nan] * 20), [0, 1] * 20),
    "extreme": (np.geomspace([1e-300, -1e300, 1e-320], [1e300, -1, 1e-310], 40), [0, 1] * 20),
    "wide": (np.random.default_rng(0).normal(size=(6, 400)), [0, 1] * 3),
    "sparse": (sparse.csr_array(np.eye(6)), [0, 1] * 3),
    "texts": (
        ["win a prize now", "lunch at noon today", "win big now", "see you at noon"],
        [0, 1] * 2,
    ),
    "booleans": (np.eye(6, dtype=bool), [0, 1] * 3),
}


@pytest.mark.filterwarnings("ignore:No column carries", "error::RuntimeWarning")
@pytest.mark.parametrize(("X", "y"), ODD.values(), ids=ODD)
def test_tiny_and_odd_tables_give_probabilities(X, y):
    model = bnb.NaiveBayes("auto").fit(X, list(y))
    close(model.predict_proba(X).sum(axis=1), 1)
    close(bnb.NaiveBayes(model.families_).fit(X, list(y)).predict_proba(X), model.predict_proba(X))


def test_a_column_that_starts_constant_does_not_decide_alone_later():
    model = bnb.NaiveBayes("auto").fit(np.c_[np.zeros(400), np.arange(400) // 2], [0, 1] * 200)
    model.partial_fit([[1.0, 100]], [0])
    assert model.predict_proba([[0.0, 100]])[0, 0] == pytest.approx(0.5, abs=0.02)


def test_a_spike_that_a_later_batch_makes_is_warned_of():
    model = bnb.NaiveBayes().fit(np.c_[np.zeros(400), np.arange(400)], [0, 1] * 200)
    with pytest.warns(UserWarning, match="hold one value"):
        model.partial_fit([[1.0, 100]], [0])
