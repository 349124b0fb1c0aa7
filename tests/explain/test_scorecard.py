"""A scorecard's lines, against explain and by hand."""

import matplotlib.pyplot as plt
import numpy as np
import pandas as pd
import pytest
from scipy import sparse
from sklearn.base import clone
from support import FEATURES, close, mixed

import bayesnb as bnb

FIGURES = ["log_odds", "lower", "upper"]
X, y = mixed(90)
X = X.assign(
    debt=X["visits"] * 10.5,
    age=X["size"] * 3,
    gap=X["size"] ** 2,
    tall=X["size"] + X["a"],
    wide=X["size"] - X["b"],
)
EVERY = FEATURES | {
    "colour": bnb.Categorical(missing="level"),
    "debt": bnb.Hurdle(),
    "age": bnb.Binned([0, 3], missing="level"),
    "gap": bnb.Hurdle(bnb.LogNormal(), at=None),
    ("tall", "wide"): bnb.MultivariateGaussian(),
}
IN_BINS = {"(-inf, 0]": -9, "(0, 3]": 0.1, "(3, inf]": 50}


@pytest.mark.parametrize(
    "model",
    [
        bnb.NaiveBayes(EVERY),
        bnb.NaiveBayes(EVERY, estimate="map"),
        bnb.Calibrated(bnb.NaiveBayes(EVERY)),
        bnb.Calibrated(bnb.AODE(features=EVERY)),
    ],
    ids=["bayes", "map", "calibrated", "graphs"],
)
def test_each_line_is_the_explanation_of_its_value_alone(model):
    model = clone(model).fit(X, y)
    card = model.scorecard("x", "y")
    assert list(card) == ["column", "value", *FIGURES]
    cells = [
        {value: 1} if column == ("a", "b", "c") else {column: IN_BINS.get(value, value)}
        for column, value in zip(card["column"], card["value"], strict=True)
    ]
    lines = model.explain(pd.DataFrame(cells, columns=list(X), dtype=object), "x", "y")
    own = lines[lines["column"].to_numpy() == card["column"].to_numpy()[lines["row"]]]
    alone = ~card["column"].isin(["tall", "wide"]).to_numpy()
    close(own.drop_duplicates("row")[FIGURES][alone], card[FIGURES][alone])
    values = {column: [*part] for column, part in card.groupby("column", sort=False)["value"]}
    assert values["age"] == [*IN_BINS, None]
    assert None in values["colour"]
    assert values["debt"][0] == 0
    assert values["gap"][0] is None
    assert [len(values[column]) for column in ("size", "debt", "tall")] == [9, 5, 9]
    assert card["log_odds"][card["column"] == "note"].abs().is_monotonic_decreasing


def test_the_lines_of_a_row_add_up_to_its_log_odds():
    rows, labels = bnb.datasets.load_credit()
    model = bnb.Calibrated().fit(rows.astype(str), labels)
    points = {(c, v): share for c, v, share, *_ in model.scorecard().itertuples(index=False)}
    totals = [sum(map(points.get, row.items())) for _, row in rows.astype(str).iterrows()]
    odds = np.diff(model.predict_log_proba(rows.astype(str)))[:, 0]
    close(np.add(totals, points["(prior)", None]), odds)


def test_numbers_are_listed_at_their_deciles():
    rng = np.random.default_rng(0)
    labels = rng.random(5000) < 0.3
    x = rng.normal(100 + 30 * labels, 10)
    card = bnb.NaiveBayes().fit(x[:, None], labels).scorecard()
    close(card["value"][1:].astype(float), np.quantile(x, np.arange(1, 10) / 10), 0.01)


def test_a_wide_table_has_the_weights_of_evidence():
    rng = np.random.default_rng(0)
    ones, labels = rng.random((100, 500)) < 0.1, np.arange(100) % 2
    card = bnb.NaiveBayes(bnb.Bernoulli()).fit(sparse.csr_array(ones), labels).scorecard()
    counts = [ones[labels == k].sum(axis=0) + 1 for k in (0, 1)]
    close(card["log_odds"][2::2], np.log(counts[1] / counts[0]))


def test_the_classes_are_checked_and_recorded():
    model = bnb.NaiveBayes(FEATURES).fit(*mixed())
    assert model.scorecard().attrs == {"target": "z", "against": "x"}
    assert model.scorecard("x").attrs == {"target": "x", "against": "y"}
    with pytest.raises(ValueError, match="must differ"):
        model.scorecard("x", "x")
    with pytest.raises(ValueError, match="two classes"):
        bnb.NaiveBayes().fit([[1], [2]], [0, 0]).scorecard()


def test_the_plots_draw_the_models_own_numbers():
    model = bnb.NaiveBayes(EVERY).fit(X, y)
    widths = [bar.get_width() for bar in bnb.plots.importances(model, top=3).patches]
    close(widths[:3], np.sort(model.feature_importances_)[:-4:-1])
    close(sum(widths), 1)
    shares = model.scorecard()["log_odds"]
    widths = [bar.get_width() for bar in bnb.plots.scorecard(model, top=5).patches]
    close(sorted(np.abs(widths[1:])), sorted(shares[1:].abs())[-5:])
    with pytest.raises(TypeError, match="a Calibrated or a Scorecard; got a TAN"):
        bnb.plots.scorecard(bnb.TAN())
    plt.close("all")


@pytest.mark.parametrize("kind", [bnb.NaiveBayes, bnb.Calibrated])
def test_a_skewed_column_is_listed_at_values_that_it_takes(kind, tmp_path):
    x = np.random.default_rng(0).lognormal(3, 1.5, 200).round()
    kind().fit(x[:, None], np.arange(200) % 2).save(tmp_path / "model.bnb")
    values = bnb.load(tmp_path / "model.bnb").scorecard()["value"][1:].astype(float)
    close(values, np.quantile(x, np.arange(1, 10) / 10, method="inverted_cdf"), 0.03)


@pytest.mark.parametrize("model", [bnb.NaiveBayes("auto"), bnb.Calibrated(bnb.NaiveBayes("auto"))])
def test_the_lines_of_correlated_numbers_agree_with_the_predictions(model):
    rng = np.random.default_rng(0)
    y, (z, noise) = rng.integers(2, size=1000), rng.normal(size=(2, 1000))
    X = pd.DataFrame({"a": z + 1.5 * y, "b": 0.9 * z + 0.44 * noise + 0.5 * y})
    card = model.fit(X, y).scorecard()
    assert isinstance(model.families_["b"], bnb.MultivariateGaussian)
    a, b = (card[card["column"] == column] for column in "ab")
    assert (np.diff(b["log_odds"]) < 0).all()
    assert ((b["lower"] < b["log_odds"]) & (b["log_odds"] < b["upper"])).all()
    rows = pd.DataFrame({"a": a["value"].iloc[4], "b": b["value"]}, dtype=float)
    added = card["log_odds"][0] + a["log_odds"].iloc[4] + b["log_odds"]
    np.testing.assert_allclose(added, np.diff(model.predict_log_proba(rows))[:, 0], atol=1e-9)


def test_a_special_value_in_single_precision_is_no_decile():
    amounts = X[["size"]].abs().mask(X[["a"]].set_axis(["size"], axis=1) > 1, -99.9)
    model = bnb.NaiveBayes(bnb.Hurdle(bnb.Gaussian(), at=-99.9))
    double, single = (model.fit(amounts.astype(kind), y).scorecard() for kind in ("f8", "f4"))
    assert single["value"].tolist() == double["value"].tolist()
    assert single["log_odds"].to_numpy() == pytest.approx(double["log_odds"], abs=1e-4)
