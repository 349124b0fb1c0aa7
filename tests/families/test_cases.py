"""Textbook answers, and inputs that have tripped other libraries."""

from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from scipy import sparse
from support import NIG, close, column

import bayesnb as bnb

D, Y = column(0, 2, 3, 5), [0, 0, 1, 1]


def textbook(name):
    table = pd.read_csv(Path(__file__).parent / "textbook" / name)
    return table, table.pop("class")


def scores(X, y, row, **settings):
    return np.exp(bnb.NaiveBayes(**settings).fit(X, y).predict_joint_log_proba([row])[0])


def nig(**settings):
    return bnb.NaiveBayes(bnb.Gaussian(NIG), **settings)


@pytest.mark.parametrize(
    ("estimate", "expected"),
    [("mle", [4 / 375, 3 / 125]), ("map", [15 / 833, 77 / 2652]), ("bayes", [15 / 833, 77 / 2652])],
)
@pytest.mark.parametrize("source", ["built", "book"])
def test_credit(source, estimate, expected):
    built = source == "built"
    X, y = bnb.datasets.load_credit() if built else textbook("credit-card-7-1.csv")
    close(scores(X, y, [0, 1, "D"], estimate=estimate), expected, 1e-13)


def test_credit_probability():
    model = bnb.NaiveBayes(estimate="mle").fit(*bnb.datasets.load_credit())
    close(model.predict_proba([[0, 1, "D"]])[0, 1], 9 / 13)


@pytest.mark.parametrize(
    ("estimate", "expected"), [("mle", [1 / 15, 1 / 45]), ("map", [28 / 459, 5 / 153])]
)
def test_li_hang(estimate, expected):
    X, y = textbook("lihang-4-1.csv")
    close(scores(X, y, [2, "S"], features=bnb.Categorical(), estimate=estimate), expected)


def test_play_tennis():
    X, y = textbook("play-tennis.csv")
    close(scores(X, y, ["sunny", "cool", "high", "strong"], estimate="mle"), [18 / 875, 1 / 189])


def test_watermelon():
    X, y = textbook("watermelon3.csv")
    close(scores(X, y, X.iloc[0].tolist(), estimate="mle") / [4.365877e-5, 0.04455231], 1, 1e-6)


def test_two_buckets():
    balls = [["grey"], ["grey"], ["black"], ["black"], ["grey"], ["black"], ["black"]]
    model = bnb.NaiveBayes(estimate="mle").fit(balls, list("AAAABBB"))
    close(model.predict_proba([["grey"]])[0, 0], 2 / 3)


def test_posts():
    model = bnb.NaiveBayes(bnb.Text(binary=True), estimate="map")
    model.fit(*textbook("posts.csv"))
    close(
        model.predict_proba(["love my dalmation", "stupid garbage"])[:, 1],
        [0.076420, 0.906064],
        1e-6,
    )
    assert len(model.posterior("text").levels) == 32


@pytest.mark.parametrize(
    ("estimate", "expected"),
    [("bayes", 0.702738), ("map", 0.728401), ("map-constrained", 0.759896), ("mle", 0.989013)],
)
def test_four_estimates(estimate, expected):
    close(nig(estimate=estimate).fit(D, Y).predict_proba([[1]])[0, 0], expected, 1e-6)


@pytest.mark.parametrize("value", [7, 0.1, 0, 1e300])
@pytest.mark.parametrize("estimate", ["bayes", "mle"])
def test_constant_column(value, estimate):
    model = bnb.NaiveBayes(estimate=estimate).fit(column(*[value] * 4), Y)
    close(model.predict_proba([[value], [8]]), 0.5)


def test_constant_class():
    close(nig().fit(column(0, 0, 1, 3), Y).predict_proba([[0]])[0, 0], 0.742268, 1e-6)


def test_class_of_one_row():
    model = nig().fit(column(0, 1, 2, 5), [0, 0, 0, 1])
    close(model.predict_proba([[5.01]])[0, 1], 0.887171, 1e-6)


@pytest.mark.parametrize("scale", [1e6, 1e-200, 1e200])
@pytest.mark.parametrize("estimate", ["bayes", "mle"])
def test_units_do_not_matter(scale, estimate):
    def ask(s):
        model = bnb.NaiveBayes(estimate=estimate).fit(np.hstack([D, column(-1, 1, -1, 1) * s]), Y)
        return model.predict_proba([[1, s / 2]])

    close(ask(scale), ask(1))


def test_one_row_at_a_time():
    model = nig().partial_fit([[0]], [0]).partial_fit([[3]], [1])
    close(model.predict_proba([[3]])[0, 1], 0.854207, 1e-6)


def test_constant_first_batch():
    model = bnb.NaiveBayes().partial_fit(column(0, 0), [0, 0]).partial_fit(column(100, 102), [1, 1])
    whole = bnb.NaiveBayes().fit(column(0, 0, 100, 102), Y)
    close(model.predict_proba(column(1, 50, 99)), whole.predict_proba(column(1, 50, 99)))


def test_new_class_level_and_word():
    rows, y = [["red", "good day"], ["blue", "bad night"]], ["b", "a"]
    features = {0: bnb.Categorical(), 1: bnb.Text()}
    model = bnb.NaiveBayes(features).partial_fit(rows[:1], y[:1]).partial_fit(rows[1:], y[1:])
    assert model.classes_.tolist() == ["a", "b"]
    close(model.predict_proba(rows), bnb.NaiveBayes(features).fit(rows, y).predict_proba(rows))


def test_declared_class_keeps_its_prior():
    model = bnb.NaiveBayes().partial_fit(column(1, 2), [0, 1], classes=[0, 1, 2])
    close(model.predict_proba([[np.nan]]), [[0.4, 0.4, 0.2]])


def test_unseen_level():
    model = bnb.NaiveBayes(bnb.Categorical(), estimate="mle").fit(column(0, 0, 0, 1), [0, 0, 0, 1])
    close(model.predict_proba([[2]]), [[0.75, 0.25]])


def test_missing_number():
    model = bnb.NaiveBayes(estimate="mle").fit(column(0, 2, np.nan, 3, 5), [0, 0, 0, 1, 1])
    close(model.predict_proba([[np.nan]]), [[0.6, 0.4]])


@pytest.mark.parametrize("form", [np.array, sparse.csr_array, sparse.coo_matrix])
def test_multinomial_zero_times_log_zero(form):
    model = bnb.NaiveBayes(bnb.Multinomial(), estimate="mle")
    model.fit(form(np.array([[2, 0], [1, 1]])), [0, 1])
    close(model.predict_proba(form(np.array([[1, 0]]))), [[2 / 3, 1 / 3]])


@pytest.mark.parametrize(("estimate", "expected"), [("bayes", 8 / 15), ("map", 1 / 2)])
def test_dirichlet_multinomial(estimate, expected):
    model = bnb.NaiveBayes(bnb.Multinomial(), estimate=estimate).fit([[3, 1], [1, 0]], [0, 1])
    close(model.predict_proba([[1, 1]])[0, 0], expected)


def test_impossible_row():
    model = bnb.NaiveBayes(bnb.Categorical(), estimate="mle").fit([[0, 0], [1, 1]], [0, 1])
    with pytest.warns(UserWarning, match="impossible in every class"):
        close(model.predict_proba([[0, 1]]), 0.5)


def test_sparse_gaussian():
    model = bnb.NaiveBayes(bnb.Gaussian()).fit(sparse.csr_array(D), Y)
    close(model.predict_proba(sparse.csc_array(D)), bnb.NaiveBayes().fit(D, Y).predict_proba(D))


def test_no_underflow():
    model = bnb.NaiveBayes(estimate="mle").fit(np.tile(D, 2000), Y)
    close(model.predict_proba(np.full((1, 2000), 2.5)), 0.5)


def test_least_risk():
    decision = bnb.NaiveBayes(estimate="mle").fit(D, Y).decide([[2]], [[0, 1], [10, 0]])
    close(decision.risk, [[1.824255, 0.817574]], 1e-6)
    assert decision.action.tolist() == [1]


def test_tiny_concentration():
    family = bnb.Categorical(bnb.Dirichlet(0.001), categories=[0, 1, 2])
    model = bnb.NaiveBayes(family).fit([[0]] * 5, [0] * 5)
    logs = model.posterior(0)[0].sample_log(100_000, random_state=0)
    assert np.isfinite(logs).all()
    assert np.exp(logs[:, 0]).mean() == pytest.approx(0.9996, abs=1e-4)
    model.partial_fit([[1]], [1])
    close(model.sample_proba([[0], [2]], random_state=0).sum(axis=2), 1)


def test_tails_favour_the_wider_class_and_score_samples_tells():
    model = nig().fit(D, Y)
    assert model.predict_proba([[-5]])[0, 1] == pytest.approx(0.62, abs=0.005)
    assert model.score_samples([[-5]])[0] < model.score_samples(D).min() - 2
