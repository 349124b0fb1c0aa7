"""What diagnose finds, and that it is quiet on data drawn from the model."""

import numpy as np
import pandas as pd
import pytest
from sklearn.metrics import log_loss
from support import FEATURES, mixed

import bayesnb as bnb


def normal(rows=600, gap=1.0):
    y = np.arange(rows) % 2
    values = np.random.default_rng(0).normal(gap * y[:, None], 1, (rows, 4))
    return pd.DataFrame(values, columns=list("abcd")), y


def findings(X, y, features=None):
    found = bnb.NaiveBayes(features).fit(X, y).diagnose(X, y)
    assert found.columns.tolist() == ["finding", "columns", "size", "advice"]
    assert found["size"].is_monotonic_decreasing
    assert (found["size"] > 0).all()
    return found.set_index("finding")


def test_copies_are_redundant_and_make_the_model_overconfident():
    X, y = normal(2000)
    found = findings(X[["a"]].assign(twice=2 * X["a"], negative=-X["a"]), y)
    assert set(found.index) == {"redundant", "overconfident"}
    assert found.loc["redundant", "columns"] == ("a", "twice", "negative")
    factor = float(found.loc["overconfident", "advice"].split()[5])
    assert factor == pytest.approx(3, rel=0.2)


def test_overconfidence_is_sized_by_the_whole_log_loss_that_toning_down_saves():
    X, y = normal(2000)
    X = X[["a"]].assign(twice=2 * X["a"], negative=-X["a"])
    y[:100] = 1 - y[:100]
    found = findings(X, y).loc["overconfident"]
    proba = bnb.NaiveBayes().fit(X, y).loo_proba(X, y)
    toned = proba ** (1 / float(found["advice"].split()[5]))
    saved = log_loss(y, proba) - log_loss(y, toned / toned.sum(axis=1, keepdims=True))
    assert found["size"] == pytest.approx(saved, rel=0.03)


def test_drift_among_ranges_says_where_the_numbers_went():
    X, y = normal(2000)
    model = bnb.NaiveBayes({"a": bnb.Binned([2.0])}).fit(X[["a"]], y)
    (advice,) = model.diagnose(X[["a"]] + 10)["advice"]
    assert "100% of the cells are in (2, inf" in advice


@pytest.mark.parametrize("better", ["LogNormal", "Hurdle", "Binned"])
def test_following_the_advice_ends_a_misfit(better):
    X, y = normal()
    changed = {
        "LogNormal": np.exp(X["a"]),
        "Hurdle": np.exp(X["a"]) * (np.arange(600) % 3 > 0),
        "Binned": X["a"] + 10 * (np.arange(600) % 3 > 0),
    }
    X["a"] = changed[better]
    found = findings(X, y).loc["misfit"]
    assert found["columns"] == ("a",)
    assert f"{{'a': {better}()}}" in found["advice"]
    assert findings(X, y, {"a": getattr(bnb, better)()}).empty


@pytest.mark.parametrize("precision", ["float64", "float32"])
@pytest.mark.parametrize("code", [-99.9, 0.0, None])
def test_the_advice_for_a_hurdle_keeps_its_special_value(code, precision):
    X, y = normal()
    X["a"] = np.exp(X["a"]).where(np.arange(600) % 3 > 0, code).astype(precision)
    advice = findings(X, y, {"a": bnb.Hurdle(bnb.Gaussian(), at=code)}).loc["misfit", "advice"]
    assert f"{{'a': Hurdle(LogNormal(), at={code})}}" in advice
    assert findings(X, y, {"a": bnb.Hurdle(bnb.LogNormal(), at=code)}).empty


@pytest.mark.parametrize("code", [-99.9, 0.0])
def test_rows_that_share_a_special_value_are_no_copies(code):
    X, y = normal()
    X = np.exp(X[["a"]]).mask(pd.DataFrame({"a": np.arange(600) % 3 == 0}), code)
    assert findings(X, y, bnb.Hurdle(at=code)).empty


def test_overdispersed_counts_are_a_misfit():
    X, y = normal()
    X["a"] = np.random.default_rng(1).negative_binomial(1, 0.2, 600)
    assert findings(X, y, {"a": bnb.Poisson()}).loc["misfit", "columns"] == ("a",)


def test_changed_labels_are_named():
    X, y = normal(gap=3)
    y[[5, 50, 500]] ^= 1
    found = findings(X, y)
    assert found.index.tolist() == ["mislabelled"]
    named = found["advice"].iloc[0].split(": ")[1].split(".")[0]
    assert sorted(map(int, named.split(","))) == [5, 50, 500]


def test_it_is_quiet_on_data_drawn_from_the_model():
    source = bnb.NaiveBayes(FEATURES).fit(*mixed(200))
    alarms = [
        len(findings(*source.simulate(rows, random_state=seed), FEATURES)) > 0
        for seed in range(10)
        for rows in (30, 300)
    ]
    assert sum(alarms) <= 1


@pytest.mark.parametrize(
    "model", [bnb.AODE(), bnb.TAN(), bnb.NaiveBayes("auto"), bnb.NaiveBayes(estimate="mle")]
)
def test_every_closed_form_model_can_be_diagnosed(model):
    X, y = normal(300)
    X = X.assign(constant=1.0, empty=np.nan)
    assert "misfit" not in set(model.fit(X, y).diagnose(X, y)["finding"])
    assert model.fit(X[:2], y[:2]).diagnose(X[:2], y[:2]).empty
