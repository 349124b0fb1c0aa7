"""Losses by row, the value of information, other class shares, and fading."""

import numpy as np
import pandas as pd
import pytest
from scipy.special import entr
from support import ESTIMATES, FEATURES, close, mixed

import bayesnb as bnb

LOSS = np.array([[0, 4, 1.0], [1, 0, 2], [3, 1, 0]])
MODELS = [bnb.NaiveBayes, bnb.TAN, bnb.AODE, bnb.Calibrated, bnb.AutoBayes]


def fall(model, rows, widths, loss):
    """Enumerate: the rows are every way to fill one gap."""
    joint = np.exp(model.predict_joint_log_proba(rows)) * np.reshape(widths, (-1, 1))
    joint /= joint.sum()
    if loss is not None:
        return (joint.sum(axis=0) @ loss).min() - (joint @ loss).min(axis=1).sum()
    return entr(joint.sum(axis=0)).sum() + entr(joint.sum(axis=1)).sum() - entr(joint).sum()


def amounts(rows=150):
    rng = np.random.default_rng(0)
    y = np.arange(rows) % 3
    a = rng.normal(y / 2, 1)
    b = np.exp(0.4 * a + rng.normal(0.3 * y, 0.3))
    columns = {"a": a, "b": b, "gapped": b * (rng.random(rows) < 0.3 + y / 4)}
    return pd.DataFrame(columns | {"n": rng.poisson(2 + 2 * y)}), y


def test_a_loss_for_each_row():
    X, y = amounts()
    model, losses = bnb.NaiveBayes().fit(X, y), np.random.default_rng(0).random((9, 3, 4))
    decision = model.decide(X[:9], losses)
    for i, loss in enumerate(losses):
        alone = model.decide(X[i : i + 1], loss)
        close(decision.risk[i], alone.risk[0])
        assert decision.action[i] == alone.action[0]
    with pytest.raises(ValueError, match=r"here \(8, 3, 3 or more\)"):
        model.decide(X[:8], losses)
    losses[5, 1, 2] = np.nan
    with pytest.raises(ValueError, match="action 2 in class 1 for row 5"):
        model.decide(X[:9], losses)


LINE, POSITIVE = np.linspace(-15, 15, 20001), np.geomspace(1e-4, 1e4, 20001)
ON_LINE, ON_POSITIVE = np.gradient(LINE), np.gradient(POSITIVE)
GRIDS = {
    "Gaussian": ({"b": bnb.Gaussian()}, "b", LINE, ON_LINE),
    "LogNormal": ({"b": bnb.LogNormal()}, "b", POSITIVE, ON_POSITIVE),
    "Hurdle": ({"gapped": bnb.Hurdle()}, "gapped", [0, *POSITIVE], [1, *ON_POSITIVE]),
    "Poisson": ({"n": bnb.Poisson()}, "n", np.arange(80), 1),
    "Categorical": ({"n": bnb.Categorical(categories=range(30))}, "n", np.arange(30), 1),
    "Binned": ({"b": bnb.Binned([1, 2], missing="level")}, "b", [0, 1.5, 3, np.nan], 1),
    "block": ({("a", "b"): bnb.MultivariateGaussian()}, "b", LINE, ON_LINE),
    "asinh": ({("a", "b"): bnb.MultivariateGaussian(asinh={"b": 1})}, "b", 4 * LINE, ON_LINE),
}


@pytest.mark.parametrize("estimate", ESTIMATES)
@pytest.mark.parametrize("case", GRIDS)
def test_the_value_of_information_agrees_with_enumeration(case, estimate):
    features, column, values, widths = GRIDS[case]
    X, y = amounts()
    model = bnb.NaiveBayes(features, estimate=estimate).fit(X, y)
    rows = pd.DataFrame({"a": 0.7, column: values}).reindex(columns=X.columns)
    for loss in (None, LOSS):
        found = model.value_of_information({"a": 0.7}, loss)
        assert set(found.index) == {"b", "gapped", "n"}
        assert found.is_monotonic_decreasing
        assert found[column] == pytest.approx(fall(model, rows, widths, loss), rel=2e-3)


@pytest.mark.parametrize("model", [bnb.Calibrated(), bnb.Calibrated(bnb.TAN()), bnb.AutoBayes()])
def test_a_calibrated_model_values_the_telling_column_most(model):
    rng = np.random.default_rng(0)
    y = np.arange(300) % 2
    signs = np.where(rng.random(300) < 0.25 + y / 2, "yes", "no")
    X = pd.DataFrame({"noise": rng.normal(size=300), "sign": signs, "test": rng.normal(3 * y)})
    found = model.fit(X, y).value_of_information({})
    assert found.index.tolist() == ["test", "sign", "noise"]
    assert found.min() >= 0
    row = X[:1].assign(sign=None)
    plain, now = (
        (model.model if hasattr(model, "model") else None) or bnb.NaiveBayes(),
        model.predict_proba(row)[0],
    )
    rows = pd.concat([row.assign(sign=sign) for sign in ("no", "yes")])
    mass = np.exp(plain.fit(X, y).predict_joint_log_proba(rows))
    chances, after = mass / mass.sum(axis=0) @ now, model.predict_proba(rows)
    expected = entr(chances @ after).sum() - chances @ entr(after).sum(axis=1)
    # AutoBayes takes the answers' chances from the few dozen rows like this one.
    allowed = 0.25 if isinstance(model, bnb.AutoBayes) else 0.05
    assert model.value_of_information(row)["sign"] == pytest.approx(expected, rel=allowed)


@pytest.mark.parametrize(
    "wrap", [lambda model: model, bnb.Calibrated, lambda _: bnb.AutoBayes(FEATURES)]
)
def test_every_family_has_a_value_however_the_row_is_given(wrap):
    X, y = mixed(120)
    model = wrap(bnb.NaiveBayes(FEATURES)).fit(X, y)
    found = model.value_of_information({"size": 1.0})
    assert set(found.index) == set(X) - {"size"}
    assert (found > 0).all()
    assert found.max() < np.log(3)
    row = [1.0, *[None] * 8]
    for same in (
        row,
        pd.Series(row, X.columns),
        pd.DataFrame({"size": [1]}),
        {"size": "1", "visits": "?"},
    ):
        pd.testing.assert_series_equal(model.value_of_information(same), found)
    assert model.value_of_information(X.dropna()[:1]).empty
    with pytest.raises(ValueError, match="Did you mean 'size'"):
        model.value_of_information({"sise": 1})


def test_a_question_not_yet_asked_is_no_evidence():
    X, y = amounts()
    X["note"] = np.where(y == 0, None, "seen")
    model = bnb.NaiveBayes({"note": bnb.Categorical(missing="level")}).fit(X, y)
    found, without = model.value_of_information({}), bnb.NaiveBayes().fit(X.iloc[:, :4], y)
    close(found["a"], without.value_of_information({})["a"])
    assert found.index[0] == "note"


@pytest.mark.parametrize("make", MODELS)
def test_another_class_prior_follows_bayes_rule(make):
    X, y = amounts()
    model = make().fit(X, y)
    before, shares = model.predict_proba(X), np.array([0.7, 0.2, 0.1])
    expected = before * shares / (before @ shares)[:, None]
    for given in (shares, {2: 0.1, 0: 0.7, 1: 0.2}, pd.Series(shares)[::-1]):
        close(model.with_class_prior(given).predict_proba(X), expected)
    close(model.predict_proba(X), before)
    close(model.with_class_prior([1, 0, 0]).predict_proba(X)[:, 0], 1)
    for bad in ([0.5, 0.5], {0: 0.5, 1: 0.5}, {0: 0.5, 1: 0.2, 7: 0.3}, [1, 1, 1]):
        with pytest.raises(ValueError, match="class"):
            model.with_class_prior(bad)


@pytest.mark.parametrize("make", MODELS)
def test_another_class_prior_is_saved(make, tmp_path):
    X, y = amounts()
    model = make().fit(X, y).with_class_prior(pd.Series([0.7, 0.2, 0.1]))
    model.save(tmp_path / "model.bnb")
    close(bnb.load(tmp_path / "model.bnb").predict_proba(X), model.predict_proba(X))


FADING = {
    "mixed": (lambda: bnb.NaiveBayes(FEATURES), mixed),
    "AODE": (lambda: bnb.AODE(features=bnb.Binned([1, 2])), amounts),
    **{name: (lambda f=grid[0]: bnb.NaiveBayes(f), amounts) for name, grid in GRIDS.items()},
}


@pytest.mark.parametrize("case", FADING)
def test_fading_equals_smaller_weights(case):
    make, data = FADING[case]
    X, y = data(90)
    model = make().fit(X[:60], y[:60])
    model.predict_proba(X)
    assert model.fade(0.25) is model
    model.partial_fit(X[60:], y[60:])
    weighted = make().fit(X, y, np.where(np.arange(90) < 60, 0.25, 1))
    close(model.predict_proba(X), weighted.predict_proba(X))
    for factor in (0, 1.5, np.nan, "half"):
        with pytest.raises(ValueError, match="factor"):
            model.fade(factor)
    # Rows that have faded to nothing leave a model that still learns.
    for _ in range(4):
        assert np.isfinite(model.fade(1e-100).predict_proba(X)).all()
    assert model.partial_fit(X, y).score(X, y) > 0.45


@pytest.mark.parametrize("as_levels", [False, True])
def test_auto_bayes_does_not_ask_for_a_copy_of_what_it_knows(as_levels):
    rng, y = np.random.default_rng(0), np.arange(400) % 2
    strong, weak = rng.normal(1.5 * y), rng.normal(0.7 * y)
    strong = np.where(strong > 0.75, "high", "low") if as_levels else strong
    X = pd.DataFrame({"strong": strong, "copy": strong, "weak": weak})
    model = bnb.AutoBayes().fit(X, y)
    assert model.value_of_information({}).index[-1] == "weak"
    found = model.value_of_information({"strong": "high" if as_levels else 0.75})
    assert found["copy"] < found["weak"] / 2
