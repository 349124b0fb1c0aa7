"""Posteriors, summaries, uncertainty and decisions."""

import tracemalloc

import numpy as np
import pandas as pd
import pytest
from scipy import stats
from support import FEATURES, NIG, close, column, mixed

import bayesnb as bnb

D, Y = column(0, 2, 3, 5), ["a", "a", "b", "b"]


def test_a_posterior_serves_as_a_prior():
    first = bnb.NaiveBayes(bnb.Gaussian(NIG)).fit(D, Y)
    close([first.posterior(0).mu, first.posterior(0).beta], [[2 / 3, 8 / 3], [7 / 3, 22 / 3]])
    second = bnb.NaiveBayes(bnb.Gaussian(first.posterior(0)), class_prior=first.posterior())
    close(second.fit(D + 1, Y).predict_proba(D), first.partial_fit(D + 1, Y).predict_proba(D))


def test_summary_gives_every_family_and_exact_intervals():
    X, y = mixed()
    summary = bnb.NaiveBayes(FEATURES).fit(X, y).summary(ci_prob=0.8)
    assert set(summary["family"]) == {type(family).__name__ for family in FEATURES.values()}
    row = summary[(summary["column"] == "owner") & (summary["class"] == "x")].iloc[0]
    owners = X["owner"][y == "x"]
    truth = stats.beta(2 + (owners == 1).sum(), 1 + (owners == 0).sum())
    close([row["estimate"], row["lower"], row["upper"]], [truth.mean(), *truth.interval(0.8)])


def test_uncertainty_counts_what_it_ignored_and_splits_the_entropy():
    X = pd.DataFrame({"x": D[:, 0], "c": list("uuvv"), "t": ["p q", "p", "r", "r s"]})
    model = bnb.NaiveBayes({"t": bnb.Text()}).fit(X, Y)
    query = pd.DataFrame({"x": [np.nan, 1], "c": ["new", None], "t": ["p odd odd", None]})
    result = model.predict_uncertainty(query, random_state=0)
    assert (result.missing.tolist(), result.unseen.tolist()) == ([1, 2], [3, 0])
    close(result.aleatoric + result.epistemic, stats.entropy(result.proba, axis=1))
    assert list(result.to_frame())[:4] == ["prediction", "p_a", "lower_a", "upper_a"]
    assert np.array_equal(result.lower, model.predict_uncertainty(query, random_state=0).lower)


def test_more_data_removes_only_epistemic_doubt():
    few, many = (
        bnb.NaiveBayes().fit(D, Y, weight).predict_uncertainty([[2.5]], random_state=0)
        for weight in (1, 1000)
    )
    assert many.epistemic[0] < few.epistemic[0] / 50
    assert many.aleatoric[0] > 0.68


@pytest.mark.slow
def test_memory_does_not_grow_with_draws_times_rows():
    model = bnb.NaiveBayes().fit(D, Y)
    tracemalloc.start()
    model.predict_uncertainty(np.linspace(0, 5, 40_000)[:, None], random_state=0)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < 40_000 * 2 * 1000 * 8 / 2


def test_an_extra_action_takes_the_doubtful_rows():
    model = bnb.NaiveBayes().fit(D, Y)
    loss = pd.DataFrame({"b": [0, 1], "a": [1, 0], "refer": [0.3, 0.3]}, index=["b", "a"])
    assert model.decide(column(0, 2.5, 5), loss).action.tolist() == ["a", "refer", "b"]
    assert model.decide(column(0, 2.5), [[0, 1, 0.3], [1, 0, 0.3]]).action.tolist() == ["a", 2]


def test_an_unlabelled_frame_is_an_array():
    model = bnb.NaiveBayes().fit(D, [1, 1, 2, 2])
    assert model.decide(D, pd.DataFrame(1 - np.eye(2))).action.tolist() == [1, 1, 2, 2]
