"""A family that the package has never heard of works in every call."""

import importlib.util
import sys
from pathlib import Path

import exponential
import numpy as np
import pandas as pd
import pytest
from exponential import Exponential
from scipy import stats
from scipy.special import entr, polygamma
from sklearn.metrics import log_loss
from support import close, column

import bayesnb as bnb
from bayesnb.families import poisson

FAMILY = {"wait": Exponential(bnb.Gamma(2, 1))}


def waits(rows=400, seed=0):
    rng, y = np.random.default_rng(seed), np.arange(rows) % 2
    return pd.DataFrame({"wait": rng.exponential(1 + 3 * y), "size": rng.normal(y / 2)}), y


X, Y = waits()
MODEL = bnb.NaiveBayes(FAMILY).fit(X, Y)


def test_it_is_short():
    assert len(Path(exponential.__file__).read_text("utf-8").splitlines()) < 120


def test_the_predictive_is_a_lomax():
    model = bnb.NaiveBayes(Exponential(bnb.Gamma(2, 3))).fit(column(1, 4, 0.5), [0, 0, 0])
    close(model.predict_joint_log_proba([[2.5]]), stats.lomax.logpdf(2.5, 5, scale=8.5))


@pytest.mark.parametrize("rows", [0, 3, 100, 1e6])
@pytest.mark.parametrize("x", [0.01, 2, 60])
def test_the_default_variance_is_the_exact_one(rows, x):
    model = bnb.NaiveBayes(Exponential(bnb.Gamma(2, 3))).fit([[2], [2]], [0, 1], [rows + 1e-9, 1])
    variances = model._state.terms[0].cumulants(column(x))[0, 0, :, 1, 0]
    shape, rate = 2 + rows + np.array([0, 1]), 3 + 2 * rows + np.array([0, x])
    exact = polygamma(1, shape) - 2 * x / rate + x**2 * shape / rate**2
    np.testing.assert_allclose(variances, exact, rtol=0.02, atol=1e-4 / shape[0])


def test_intervals_by_formula_agree_with_draws():
    model = bnb.NaiveBayes(FAMILY).fit(X[:30], Y[:30])
    formula, drawn = (model.predict_uncertainty(X[:20], 0.9, n, 0) for n in (None, 20_000))
    close([formula.lower, formula.upper], [drawn.lower, drawn.upper], 0.015)


@pytest.mark.parametrize(
    "model", [bnb.Calibrated(bnb.NaiveBayes(FAMILY)), bnb.AutoBayes(FAMILY), MODEL]
)
def test_it_predicts_explains_and_asks(model):
    model, (new, labels) = model.fit(X, Y), waits(2000, 1)
    odds = stats.expon.logpdf(new["wait"], scale=4) + new["wait"] + new["size"] / 2 - 1 / 8
    assert log_loss(labels, model.predict_proba(new)) < 1.04 * log_loss(
        labels, 1 / (1 + np.exp(-odds))
    )
    lines = model.explain(new[:5], 1, 0)
    close(lines.groupby("row")["log_odds"].sum(), np.diff(model.predict_log_proba(new[:5]))[:, 0])
    assert model.value_of_information({}).index[0] == "wait"
    assert model.feature_importances_.argmax() == 0
    assert model.diagnose(new).empty
    assert model.diagnose(new.assign(wait=new["wait"] * 12))["columns"].tolist() == [("wait",)]


def test_the_value_of_asking_is_the_mutual_information():
    grid = np.linspace(0, 80, 8001)
    joint = np.exp(MODEL.predict_joint_log_proba(pd.DataFrame({"wait": grid, "size": np.nan})))
    left = (
        entr(joint / joint.sum(axis=1, keepdims=True)).sum(axis=1) @ joint.sum(axis=1) / joint.sum()
    )
    assert MODEL.value_of_information({})["wait"] == pytest.approx(np.log(2) - left, abs=0.02)


def test_diagnose_tests_its_shape():
    assert MODEL.diagnose(X, Y).empty
    bells = X.assign(wait=np.random.default_rng(0).normal(10 + Y, 1))
    found = bnb.NaiveBayes(FAMILY).fit(bells, Y).diagnose(bells, Y)
    assert found.loc[found["finding"] == "misfit", "columns"].tolist() == [("wait",)]


def test_it_is_summarised_set_out_and_plotted():
    line = MODEL.summary().query("column == 'wait'").iloc[0]
    exact = stats.gamma(202, scale=1 / (1 + X["wait"][Y == 0].sum()))
    close(
        line[["estimate", "lower", "upper"]].tolist(), [exact.mean(), *exact.interval(0.9)], 0.005
    )
    assert "Exponential" in MODEL.worked_solution([1.0, 0.0])
    assert (np.diff(MODEL.scorecard().query("column == 'wait'")["log_odds"]) > 0).all()
    assert bnb.plots.prior_posterior(MODEL, "wait").lines
    assert bnb.plots.predictive_check(MODEL, X, "wait", draws=3).lines


@pytest.mark.slow
def test_its_program_has_the_same_posterior():
    model = bnb.NaiveBayes(FAMILY, class_prior=[0.5, 0.5]).fit(X[["wait"]], Y)
    shape, rate = 202, 1 + np.bincount(Y, X["wait"])
    for program in (model.to_pymc(), model.to_pymc(X[["wait"]], Y)):
        density = program.compile_fn(program.logp(jacobian=False), mode="FAST_COMPILE")
        points = np.array([[[1.0, 0.3]], [[0.8, 0.2]]])
        logs = [density({"exponential_rate_log__": np.log(point)}) for point in points]
        close(
            np.diff(logs),
            np.diff(stats.gamma.logpdf(points, shape, scale=1 / rate).sum(axis=(1, 2))),
            1e-6,
        )


def test_a_renamed_copy_of_a_family_is_treated_like_it(tmp_path, monkeypatch):
    source = Path(poisson.__file__).read_text("utf-8").replace("PoissonTerm", "ArrivalsTerm")
    (path := tmp_path / "arrivals.py").write_text(
        source.replace("class Poisson", "class Arrivals"), "utf-8"
    )
    module = importlib.util.module_from_spec(
        spec := importlib.util.spec_from_file_location("arrivals", path)
    )
    monkeypatch.setitem(sys.modules, "arrivals", module)
    spec.loader.exec_module(module)
    counts = X.assign(wait=(3 * X["wait"]).round())
    copy, ours = (
        bnb.NaiveBayes({"wait": f()}).fit(counts, Y) for f in (module.Arrivals, bnb.Poisson)
    )
    close(copy.value_of_information({}), ours.value_of_information({}))
    for rows in ((counts, Y), (counts * 12,)):
        assert len(copy.diagnose(*rows))
        close(copy.diagnose(*rows)["size"], ours.diagnose(*rows)["size"])
