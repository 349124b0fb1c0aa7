"""Explanations and figures for the models beyond naive Bayes."""

import matplotlib.pyplot as plt
import numpy as np
import pytest
from explain_support import Page, log_odds, results, sums
from sklearn.base import clone
from support import FEATURES, close, mixed

import bayesnb as bnb

X, y = bnb.datasets.load_penguins()
# Complete rows, one that is nearly empty, and then a row that lacks each column in turn.
ROWS = X[:12].mask(np.eye(12, 6, -6, dtype=bool))
ONE_GRAPH = [
    bnb.SPODE(),
    bnb.TAN(),
    bnb.KDB(features={"bill_depth_mm": bnb.Gaussian()}),
    bnb.BayesNet(),
    bnb.BayesNet([("sex", "body_mass_g"), ("island", "body_mass_g")], estimate="map"),
    bnb.NaiveBayes({"body_mass_g": bnb.Binned()}),
]


@pytest.fixture(autouse=True)
def close_figures():
    yield
    plt.close("all")


@pytest.mark.parametrize("model", ONE_GRAPH, ids=lambda model: type(model).__name__)
def test_one_graph_models_explain_their_own_numbers(model):
    model = clone(model).fit(X[::2], y[::2])
    lines = model.explain(ROWS, draws=20, random_state=0)
    close(sums(lines), log_odds(model, ROWS, lines))
    assert (lines["lower"] <= lines["upper"]).all()
    for i, proba in enumerate(model.predict_proba(ROWS)):
        solution = model.worked_solution(ROWS.iloc[i])
        close(results(solution, r"P\(class = \w+ \| row\)") / proba, 1, 1e-3)


def test_a_worked_solution_conditions_on_the_parents():
    model = bnb.BayesNet([("island", "sex")], estimate="mle").fit(X[["island", "sex"]], y)
    sexes = X["sex"][(y == "Adelie") & (X["island"] == "Dream")].dropna()
    solution = " ".join(model.worked_solution(["Dream", "male"]).split())
    counts = f"{(sexes == 'male').sum()}/{len(sexes)}"
    assert f"P(sex = male | island = Dream, class = Adelie) = {counts}" in solution
    assert "part(sex = male | class = Adelie)" in model.worked_solution([None, "male"])
    assert Page(model).texts[-4:] == ["parent", "child", "island", "sex"]


@pytest.mark.parametrize(
    ("inner", "data"),
    [
        (bnb.NaiveBayes(FEATURES), mixed()),
        (bnb.NaiveBayes(FEATURES, estimate="mle"), mixed()),
        (bnb.TAN(), (X, y)),
    ],
    ids=["bayes", "mle", "TAN"],
)
def test_calibrated_shares_sum_to_the_calibrated_log_odds(inner, data):
    model, rows = bnb.Calibrated(inner).fit(*data), data[0][:10]
    lines = model.explain(rows, draws=20, random_state=0)
    close(sums(lines), log_odds(model, rows, lines))
    assert (lines["lower"] <= lines["upper"]).all()
    bars = bnb.plots.explanation(model, rows[:1], top=2, draws=20).patches
    close(sum(bar.get_width() for bar in bars), sums(lines)[0])
    assert "Categorical" in Page(model).texts
    with pytest.raises(TypeError, match="no worked solution"):
        model.worked_solution(rows[:1])


def test_a_stacks_shares_sum_to_its_log_odds():
    model = bnb.AutoBayes().fit(X[::6], y[::6])
    top_two = np.sort(model.predict_log_proba(ROWS))[:, -2:]
    close(sums(model.explain(ROWS)), np.ptp(top_two, axis=1))
    assert Page(model).texts[0] == "AutoBayes()"


def test_a_mixture_says_what_to_use_instead():
    model = bnb.AODE().fit(X, y)
    with pytest.raises(TypeError, match="no worked solution.*TAN"):
        model.worked_solution(X[:1])
    with pytest.raises(TypeError, match="one graph"):
        bnb.plots.graph(model)
    assert "Binned" in Page(model).texts
