"""Cumulants against draws and derivatives, and the intervals that they give."""

import tracemalloc

import numpy as np
import pandas as pd
import pytest
from scipy import stats
from scipy.special import entr
from support import FEATURES, close, mixed, only

import bayesnb as bnb
from bayesnb import tables as thresholds
from bayesnb.estimators.access import read_rows, state_of
from bayesnb.uncertainty.cumulants import mixture_interval

MODELS = [
    bnb.NaiveBayes(FEATURES),
    bnb.NaiveBayes(FEATURES | {"colour": bnb.Categorical()}, smoothing=0.02),
    bnb.TAN(features=FEATURES),
    bnb.AODE(features=FEATURES),
    bnb.Calibrated(bnb.NaiveBayes(FEATURES)),
    bnb.AutoBayes(FEATURES),
]
every_model = pytest.mark.parametrize("model", MODELS, ids=lambda model: type(model).__name__)


@pytest.mark.parametrize("key", FEATURES, ids=str)
@pytest.mark.parametrize("joined", [0, 1])
def test_cumulants_are_those_of_the_exact_draws(key, joined):
    (X, y), queries = mixed(20), mixed(5, seed=1)[0]
    model = bnb.NaiveBayes({key: FEATURES[key]}).fit(only(key, X), y)
    (term,), table = state_of(model).terms, read_rows(model, only(key, queries))
    chosen, rng = np.full((5, 100_000), 0 if joined else 2), np.random.default_rng(0)
    drawn = term.draw(term.encode(table), chosen, rng)
    odds = drawn[:, 0] - drawn[:, 1]
    own = term.summed_cumulants(table)[:, 0]
    expected = own[:, joined, :, 0] + own[:, 0, :, 1] * [-1, 1, -1]
    centred = odds - odds.mean(axis=1, keepdims=True)
    for order, values in enumerate([odds, centred**2, centred**3]):
        error = values.std(axis=1) / np.sqrt(100_000)
        assert (np.abs(values.mean(axis=1) - expected[:, order]) <= 6 * error + 1e-9).all()


def test_mixture_quantiles_against_scipy():
    laws = [stats.gamma(5, 1, 0.5), stats.norm(9, 3)]
    cumulants = np.array([[m, v, s * v**1.5] for m, v, s in (law.stats("mvs") for law in laws)]).T
    for share in (0.02, 0.05, 0.5, 0.97):
        ends = mixture_interval(cumulants[..., None], np.array([[share], [1 - share]]), 0.9)[:, 0]
        close(share * laws[0].cdf(ends) + (1 - share) * laws[1].cdf(ends), [0.05, 0.95], 0.003)


@every_model
@pytest.mark.parametrize(("rows", "classes"), [(20, 2), (20, 3), (600, 3)])
def test_default_intervals_hold_their_share_of_exact_draws(model, rows, classes):
    (X, y), queries = mixed(rows), mixed(12, seed=1)[0]
    model.fit(X, y if classes == 3 else y == "x")
    result, drawn = model.predict_uncertainty(queries), model.sample_proba(queries, 6000, 1)
    inside = ((result.lower <= drawn) & (drawn <= result.upper)).mean(axis=0)
    assert np.mean(np.abs(inside[result.upper < 1 - 1e-12] - 0.9) < 0.03) > 0.93
    information = entr(drawn.mean(axis=0)).sum(axis=1) - entr(drawn).sum(axis=2).mean(axis=0)
    close(result.epistemic, information.clip(max=entr(result.proba).sum(axis=1)), 0.025)
    close(result.proba, model.predict_proba(queries))


@pytest.mark.parametrize("classes", [3, 7, 10])
def test_intervals_against_merged_rivals_leave_the_right_tails(classes, monkeypatch):
    rng = np.random.default_rng(0)
    y = np.arange(40 * classes) % classes
    X = rng.normal(size=(len(y), 10)) + rng.normal(0, 0.4, (classes, 10))[y]
    model, rows = bnb.NaiveBayes().fit(X, y), X[:6] / 1.5
    monkeypatch.delattr("bayesnb.uncertainty.cumulants._sobol")
    result, drawn = model.predict_uncertainty(rows), model.sample_proba(rows, 20_000, 1)
    close([(drawn < result.lower).mean(axis=0), (drawn > result.upper).mean(axis=0)], 0.05, 0.008)


@every_model
def test_the_batch_and_the_seed_change_nothing(model):
    model.fit(*mixed(40))
    queries = mixed(8, seed=1)[0]
    whole = model.predict_uncertainty(queries).to_frame().iloc[:, 1:]
    alone = [model.predict_uncertainty(queries[i : i + 1], random_state=i) for i in range(8)]
    close(pd.concat([each.to_frame() for each in alone]).iloc[:, 1:], whole)


@pytest.mark.parametrize(
    ("family", "X", "row"),
    [
        (bnb.Categorical(bnb.Dirichlet(0.01)), [["a"], ["a"], ["b"], ["c"]], ["c"]),
        (bnb.Gaussian(), [[0], [2], [3], [9]], [1e6]),
        (bnb.Gaussian(), [[0], [2], [3], [9]], [1e80]),
    ],
)
def test_a_tiny_concentration_or_a_far_outlier_still_covers(family, X, row):
    model = bnb.NaiveBayes(family).fit(X, [0, 0, 1, 1])
    result, drawn = model.predict_uncertainty([row]), model.sample_proba([row], 20_000, 1)
    assert ((drawn < result.lower).mean(axis=0) < 0.065).all()
    assert ((drawn > result.upper).mean(axis=0) < 0.065).all()
    assert ((drawn <= result.lower).mean(axis=0) > 0.035).all()


@pytest.mark.parametrize("model", MODELS[:3], ids=["naive", "tiny smoothing", "TAN"])
def test_the_intervals_of_shares_are_those_of_draws(model):
    model.fit(*mixed(40))
    queries = mixed(6, seed=1)[0]
    matched, drawn = (model.explain(queries, draws=n, random_state=1) for n in (None, 20_000))
    width = drawn["upper"] - drawn["lower"]
    for end in ("lower", "upper"):
        assert ((matched[end] - drawn[end]).abs() <= 0.07 * width + 1e-9).all()


@pytest.mark.slow
def test_the_kernel_equals_the_formula(monkeypatch):
    rng = np.random.default_rng(0)
    X, y = rng.standard_t(3, (300, 40)), np.arange(300) % 3
    X[rng.random(X.shape) < 0.1], X[:, 5] = np.nan, 7
    model = bnb.NaiveBayes().fit(X, y)
    X[0] = 1e30
    expected = model.predict_uncertainty(X).to_frame()
    monkeypatch.setattr(thresholds, "KERNEL_ROWS", 0)
    monkeypatch.setattr(thresholds, "KERNEL_CELLS", 0)
    close(model.predict_uncertainty(X).to_frame(), expected, 1e-6)


@pytest.mark.parametrize("draws", [None, 200])
@pytest.mark.parametrize("kind", [bnb.NaiveBayes, bnb.Calibrated])
def test_explaining_30_000_distinct_words_takes_little_memory(kind, draws):
    words = [f"w{number}" for number in range(30_000)]
    texts = [" ".join(words[start::4]) for start in range(4)]
    model = kind().fit(texts, [0, 0, 1, 1])
    tracemalloc.start()
    lines = model.explain([" ".join(words)], draws=draws)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert len(lines) == 30_002
    assert peak < 150e6
