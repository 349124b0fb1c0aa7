"""Explanations, against the model's own log odds and against arithmetic done apart from it."""

import numpy as np
import pandas as pd
import polars as pl
import pytest
from explain_support import log_odds, sums
from scipy import sparse, stats
from sklearn.exceptions import NotFittedError
from support import ESTIMATES, FEATURES, close, mixed, only

import bayesnb as bnb


@pytest.fixture
def credit():
    return bnb.NaiveBayes().fit(*bnb.datasets.load_credit())


@pytest.mark.parametrize("estimate", ESTIMATES)
@pytest.mark.parametrize("key", FEATURES, ids=str)
def test_shares_sum_to_the_log_odds_in_every_family(key, estimate):
    X, y = mixed()
    X = only(key, X)
    model = bnb.NaiveBayes({key: FEATURES[key]}, estimate=estimate).fit(X, y)
    lines = model.explain(X, draws=2)
    close(sums(lines), log_odds(model, X, lines))


@pytest.mark.parametrize("estimate", ["map", "bayes"])
def test_shares_sum_on_new_rows_of_a_mixed_table(estimate):
    model = bnb.NaiveBayes(FEATURES, estimate=estimate).fit(*mixed())
    X = mixed(12, seed=1)[0].assign(colour="never seen")
    lines = model.explain(X, "z", "x", draws=20)
    logs = model.predict_log_proba(X)
    close(sums(lines), logs[:, 2] - logs[:, 0])
    assert (lines["lower"] <= lines["upper"]).all()
    assert not lines.loc[lines["column"] == "colour", ["log_odds", "lower", "upper"]].any(axis=None)
    first = lines.loc[lines["row"] == 0, "column"].unique().tolist()
    assert first == ["(prior)", *FEATURES]


def test_credit_shares_are_the_ratios_of_the_counts():
    model = bnb.NaiveBayes(estimate="mle").fit(*bnb.datasets.load_credit())
    lines = model.explain([[0, 1, "D"]])
    close(np.exp(lines["log_odds"]), [10 / 5, (3 / 10) / (4 / 5), (6 / 10) / (1 / 5), 1])
    assert lines["value"].tolist() == [None, 0, 1, "D"]


@pytest.mark.parametrize("ci_prob", [0.5, 0.9])
def test_intervals_match_beta_draws_conditioned_on_the_row(credit, ci_prob):
    rng, n = np.random.default_rng(0), 400_000
    approved = rng.random(n) < credit.predict_proba([[0, 1, "D"]])[0, 1]
    # has_job is 0 in 3 of 10 approved rows and 4 of 5 others; the row joins the class drawn.
    ratios = np.log(rng.beta(4 + approved, 8) / rng.beta(5 + ~approved, 2))
    line = credit.explain([[0, 1, "D"]], ci_prob=ci_prob, draws=40_000, random_state=0).iloc[1]
    tail = (1 - ci_prob) / 2
    # The Monte Carlo error of these quantiles is at most 0.008.
    close([line["lower"], line["upper"]], np.quantile(ratios, [tail, 1 - tail]), 0.025)


def test_words_and_length_make_the_dirichlet_multinomial():
    model = bnb.NaiveBayes(bnb.Text()).fit(["a a b", "b c c c c"], [0, 1])
    lines = model.explain(["a a c unknown"], 0).set_index("value")["log_odds"]
    assert lines.index[1:].tolist() == ["a", "c", "(length)"]
    first, second = (
        stats.dirichlet_multinomial.logpmf([2, 0, 1], a, 3) for a in ([3, 2, 1], [1, 2, 5])
    )
    close(lines.iloc[1:].sum(), first - second)
    close(lines["c"], np.log((1 / 6) / (5 / 8)))


def test_sides_default_to_the_top_class_and_the_runner_up():
    X, y = bnb.datasets.load_penguins()
    model, X = bnb.NaiveBayes().fit(X, y), X[::40]
    ranked = model.classes_[np.argsort(-model.predict_log_proba(X), axis=1)]

    def sides(**given):
        lines = model.explain(X, draws=2, **given)
        return lines.groupby("row")[["target", "against"]].first().to_numpy().tolist()

    assert sides() == ranked[:, :2].tolist()
    others = [next(c for c in row if c != "Gentoo") for row in ranked]
    assert sides(target="Gentoo") == [["Gentoo", other] for other in others]
    assert sides(against="Gentoo") == [[other, "Gentoo"] for other in others]


def test_zeros_stay_infinite():
    model = bnb.NaiveBayes(bnb.Categorical(), estimate="mle").fit([[0, 0], [1, 1]], [0, 1])
    assert model.explain([[0, None]])["log_odds"].tolist() == [0, np.inf, 0]
    with (
        pytest.warns(UserWarning, match="impossible in every class"),
        pytest.warns(UserWarning, match="both classes have probability 0"),
    ):
        assert model.explain([[0, 1]])["log_odds"].tolist() == [0, np.inf, -np.inf]
    barred = bnb.NaiveBayes(class_prior=[1, 0]).fit([[0.5], [1.5]], [0, 1]).explain([[1]])
    assert barred.loc[0, ["log_odds", "lower", "upper"]].tolist() == [np.inf] * 3


def test_every_kind_of_input_is_explained_alike():
    counts, y = np.array([[3, 0, 1], [0, 2, 2], [1, 1, 0]]), [True, False, True]
    model = bnb.NaiveBayes(bnb.Multinomial()).fit(counts, y)
    dense = model.explain(counts, random_state=0)
    assert {type(label) for label in dense["target"].tolist()} == {bool}
    for same in (sparse.csr_array(counts), pl.DataFrame(counts), counts.tolist()):
        pd.testing.assert_frame_equal(model.explain(same, random_state=0), dense)


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ({"target": 7}, "no class 7"),
        ({"against": [0, 1]}, "no class"),
        ({"target": 1, "against": 1}, "must differ"),
        ({"ci_prob": 90}, "ci_prob"),
        ({"draws": 0}, "draws"),
    ],
)
def test_bad_arguments_are_named(credit, arguments, message):
    with pytest.raises(ValueError, match=message):
        credit.explain([[0, 1, "D"]], **arguments)


def test_models_with_nothing_to_compare_say_so():
    with pytest.raises(NotFittedError):
        bnb.NaiveBayes().explain([[1]])
    with pytest.raises(ValueError, match="two classes"):
        bnb.NaiveBayes().fit([[1.5], [2.5]], ["a", "a"]).explain([[1]])
