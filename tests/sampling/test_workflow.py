"""The model goes to PyMC with its rows, is changed there, and comes back."""

import arviz as az
import numpy as np
import pandas as pd
import pymc as pm
import pytensor.tensor as pt
import pytest
from sampling_support import assert_predicts_alike
from scipy import stats
from scipy.special import gammaln
from support import FEATURES, amounts, close, mixed

import bayesnb as bnb

pytestmark = [
    pytest.mark.slow,
    pytest.mark.usefixtures("uncompiled"),
    pytest.mark.filterwarnings("ignore:.*(rests on few|BLAS|Intervention|object mode)"),
]
SAMPLE = "chain", "draw"
NUTS = {"chains": 1, "random_seed": 0, "progressbar": False, "compute_convergence_checks": False}


def as_posterior(draws):
    if az.__version__.startswith("0."):
        return az.InferenceData(posterior=draws)
    return type(draws).from_dict({"posterior": draws.to_dataset()})


def every_family():
    X, y = mixed(24)
    more = amounts(y)
    X = X.join(more).assign(**{"kg/m": more["u"] * 1e6, "class": X["size"], "fee": X["visits"]})
    features = FEATURES | {
        "u": bnb.LogNormal(),
        "debt": bnb.Hurdle(),
        "fee": bnb.Hurdle(bnb.Binned(bins=2)),
        "class": bnb.Binned(bins=3, missing="level"),
        ("v", "w"): bnb.MultivariateGaussian(asinh={"w": 2.0}),
    }
    X.loc[X["v"].isna() | X["w"].isna(), ["v", "w"]] = np.nan
    return bnb.NaiveBayes(features).fit(X, y), X, y


def test_from_the_prior_check_to_a_decision():
    rng, y = np.random.default_rng(0), np.repeat(["ill", "well"], [8, 12])
    X = pd.DataFrame({"mass": rng.normal(5 + (y == "ill"), 1) * 1e6})
    X.loc[3, "mass"] = np.nan
    model, loss = bnb.NaiveBayes().fit(X, y), [[0, 1], [1, 0]]
    program = model.to_pymc(X, y)
    assert not program.potentials
    with program:
        prior = pm.sample_prior_predictive(100, random_seed=0)
        idata = pm.sample(200, tune=100, **NUTS)
    assert np.median(prior["prior_predictive"]["observed_mass"]) == pytest.approx(5.4e6, rel=0.1)
    assert not idata["sample_stats"]["diverging"].any()
    exact = model.to_arviz(draws=20_000, random_state=0)["posterior"]
    for name, truth in exact.data_vars.items():
        gap = idata["posterior"][name].mean(SAMPLE) - truth.mean(SAMPLE)
        assert (abs(gap) < 4 * az.mcse(idata, var_names=[name])[name]).all(), name
    assert_predicts_alike(model.with_posterior(idata), model, X)

    with program:
        rare = pm.Dirichlet("rare", [2, 98], dims="class")
    with pm.do(program, {"class_probability": rare.copy()}, prune_vars=True):
        idata = pm.sample(120, tune=60, **NUTS)
        pm.sample_posterior_predictive(idata, extend_inferencedata=True, progressbar=False)
    ill = (idata["posterior_predictive"]["observed_class"] == 0).mean("row").values
    assert ill.mean() == pytest.approx(10 / 120, abs=4 * np.asarray(az.mcse(ill)).item())
    mine, same = model.with_posterior(idata), model.with_class_prior(bnb.Dirichlet([2, 98]))
    assert_predicts_alike(mine, same, X)
    assert np.mean(mine.decide(X, loss).action == same.decide(X, loss).action) >= 0.9
    assert (mine.decide(X, loss).action != model.decide(X, loss).action).any()


def test_observed_variables_have_the_likelihood_of_every_family():
    model, X, y = every_family()
    program = model.to_pymc(X, y)
    with program:
        prior = pm.sample_prior_predictive(1, random_seed=0)
        idata = as_posterior(prior["prior"])
        pm.compute_log_likelihood(idata, progressbar=False)
    total = sum(float(each.sum()) for each in idata["log_likelihood"].data_vars.values())
    for name in ("observed_a_to_c", "observed_note", "observed_tags"):
        counts = prior["observed_data"][name].values
        total -= gammaln(counts.sum(axis=1) + 1).sum() - gammaln(counts + 1).sum()
    joint = model.with_posterior(idata).predict_joint_log_proba(X)
    close(total, joint[y[:, None] == model.classes_].sum(), 1e-7)

    ours = model.to_arviz(X, y, draws=2, random_state=0)
    assert set(ours["observed_data"].data_vars) == {each.name for each in program.observed_RVs}
    for name, values in ours["observed_data"].data_vars.items():
        assert values.equals(prior["observed_data"][name]), name
        assert ours["prior_predictive"][name].dims == prior["prior_predictive"][name].dims
    close(ours["observed_data"]["observed_kg_m"], X["kg/m"].dropna())


def test_a_wide_table_has_one_variable_a_family():
    rng = np.random.default_rng(0)
    X = np.hstack([rng.integers(np.arange(13) % 3 + 2, size=(9, 13)), rng.normal(size=(9, 13))])
    X[rng.random(X.shape) < 0.1], y = np.nan, np.arange(9) % 2
    model = bnb.NaiveBayes(dict.fromkeys(range(13), bnb.Categorical())).fit(X, y)
    with model.to_pymc(X, y) as program:
        idata = as_posterior(pm.sample_prior_predictive(1, random_seed=0)["prior"])
        pm.compute_log_likelihood(idata, progressbar=False)
    assert len(program.observed_RVs) == 3
    total = sum(float(each.sum()) for each in idata["log_likelihood"].data_vars.values())
    close(total, model.with_posterior(idata).predict_joint_log_proba(X)[range(9), y].sum())
    drawn = model.to_arviz(X, y, draws=50, random_state=0)["prior_predictive"]["observed_0_to_12"]
    sizes = np.array([len(model.posterior(j).levels) for j in range(13)])
    close(drawn.max(SAMPLE), sizes[np.nonzero(~np.isnan(X[:, :13]))[1]] - 1)


def test_families_that_need_sampling_are_exported_with_their_rows():
    X, y = pd.DataFrame({"x": [1, 2, np.nan, 9], "c": list("abac")}), [0, 0, 1, 1]
    features = {"x": bnb.StudentT(), "c": bnb.Categorical(bnb.HierarchicalDirichlet())}
    with pytest.warns(UserWarning, match="Raise"):
        model = bnb.MCMCNaiveBayes(features, draws=5, tune=0, chains=1, random_state=0).fit(X, y)
    with model.to_pymc(X, y):
        idata = as_posterior(pm.sample_prior_predictive(1, random_seed=0)["prior"])
        pm.compute_log_likelihood(idata, progressbar=False)
    theta = {name: each.values[0, 0] for name, each in idata["posterior"].data_vars.items()}
    nu, location, scale = (theta[f"studentt_{name}"][0] for name in ("nu", "location", "scale"))
    own, logs = [0, 0, 1], idata["log_likelihood"]
    close(logs["observed_x"][0, 0], stats.t.logpdf([1, 2, 9], nu, location[own], scale[own]), 1e-7)
    close(np.exp(logs["observed_c"][0, 0]), theta["categorical_probability"][[0, 1, 0, 2], y], 1e-7)


def test_what_pm_do_sets_comes_back():
    X, y = pd.DataFrame({"a": [0.0, 1, 3, 5], "b": [1.0, 0, 2, 4]}), [0, 0, 1, 1]
    model = bnb.NaiveBayes().fit(X, y)
    program = model.to_pymc(X, y)
    changes = {
        "class_probability": np.array([0.9, 0.1]),
        "gaussian_mean": pt.set_subtensor(program["gaussian_mean"][1], 7.0),
    }
    with pm.do(program, changes):
        idata = pm.sample(3, tune=0, **NUTS)
    mine = model.with_posterior(idata)
    close(mine.predict_proba([[np.nan, np.nan]]), [[0.9, 0.1]])
    close(mine.summary().query("column == 'b' and parameter == 'mean'")["upper"], [7, 7])


@pytest.mark.parametrize("family", [bnb.Gaussian(), bnb.MultivariateGaussian()], ids=repr)
def test_the_likelihood_of_the_statistics_follows_pm_do(family):
    X, y = np.random.default_rng(0).normal(size=(8, 2)), np.arange(8) % 2
    model, prefix = bnb.NaiveBayes(family).fit(X, y), type(family).__name__.lower()
    idata = model.to_arviz(X, y, draws=1, chains=1, random_state=0)
    theta = {name: each.values[0, 0] for name, each in idata["posterior"].data_vars.items()}
    likelihood = pm.do(model.to_pymc(), theta)[f"{prefix}_likelihood"].eval()
    of_classes = np.log(theta["class_probability"][y]).sum()
    close(likelihood + of_classes, idata["log_likelihood"]["rows"].sum())


def test_advi_on_the_statistics_comes_back():
    X, y = [[0], [0], [1], [4], [6], [5]], [0, 0, 0, 1, 1, 1]
    model = bnb.NaiveBayes(bnb.Poisson(), class_prior=[0.5, 0.5]).fit(X, y)
    with model.to_pymc():
        steps = pm.adam(learning_rate=0.03)
        fitted = pm.fit(400, obj_optimizer=steps, random_seed=0, progressbar=False)
        idata = fitted.sample(300, random_seed=0)
    close(model.with_posterior(idata).predict_proba(X), model.predict_proba(X), 0.05)


def test_the_graph_shows_cells_depending_on_the_class():
    pytest.importorskip("graphviz")
    model, X, y = every_family()
    assert "data_class -> observed_size" in pm.model_to_graphviz(model.to_pymc(X, y)).source


def test_rows_that_cannot_be_observed_are_refused():
    X, y = [[0.5, 1], [2, 0]], [0, 1]
    model = bnb.NaiveBayes(bnb.Multinomial()).fit(X, y)
    with pytest.raises(ValueError, match="not whole numbers"):
        model.to_pymc(X, y)
    with pytest.raises(ValueError, match="without X"):
        model.to_pymc(y=y)
    assert list(model.to_arviz(X, y, draws=2)["observed_data"].data_vars) == ["observed_class"]
