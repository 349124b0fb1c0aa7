"""PyMC's and ArviZ's workflow on sampled models, against SciPy's densities."""

import warnings
from pathlib import Path

import arviz as az
import numpy as np
import pandas as pd
import pymc as pm
import pytest
import xarray as xr
from scipy import stats
from scipy.special import logsumexp

import bayesnb as bnb

pytestmark = [pytest.mark.slow, pytest.mark.usefixtures("uncompiled")]

ROWS, DRAWS = 90, 100
GROUPS = {"posterior", "sample_stats", "prior", "observed_data", "log_likelihood"}
GROUPS |= {"prior_predictive", "posterior_predictive"}


@pytest.fixture(scope="module")
def rows():
    rng = np.random.default_rng(0)
    y, site = rng.integers(2, size=ROWS), np.arange(ROWS) % 3
    columns = {
        "size": rng.normal(10 + 2 * y + 3 * site),
        "visits": rng.negative_binomial(1, 1 / (5 + 8 * y)),
        "kind": rng.binomial(2, 0.3 + 0.4 * y),
        "site": np.array(["a", "b", "c"])[site],
    }
    return pd.DataFrame(columns), y


def fitted(features, X, y, **options):
    options["sampler"] = {"max_treedepth": 3}  # No test here needs chains that mix well.
    model = bnb.MCMCNaiveBayes(features, draws=DRAWS, tune=100, chains=1, random_state=0, **options)
    with warnings.catch_warnings():
        warnings.simplefilter("ignore")  # One short chain is too few to trust.
        return model.fit(X, y)


@pytest.fixture(scope="module")
def grouped(rows):
    return fitted({"visits": bnb.Poisson(), "kind": bnb.Categorical()}, *rows, group="site")


@pytest.fixture(scope="module")
def sampled(rows):
    wide = bnb.Distribution("Exponential", lam=0.1)
    features = {"size": bnb.StudentT(), "kind": "drop", "site": "drop"}
    features["visits"] = bnb.Distribution("NegativeBinomial", mu=wide, alpha=wide)
    return fitted(features, *rows)


def draws(idata, name, group="posterior"):
    return idata[group][name].values[0]


def sampled_joint(idata, X):
    """Give log p(row, class | θ): (draws, rows, classes)."""
    names = "studentt_location", "studentt_scale", "distribution_mu", "distribution_alpha"
    location, scale, mu, alpha = (draws(idata, name) for name in names)
    logs = stats.t.logpdf(X[["size"]], draws(idata, "studentt_nu")[..., None], location, scale)
    logs += stats.nbinom.logpmf(X[["visits"]], alpha, alpha / (alpha + mu))
    return logs + np.log(draws(idata, "class_probability"))[:, None]


def grouped_joint(values, X, y):
    """Give log p(row, its class | its group, θ): (..., rows)."""
    site = np.arange(ROWS) % 3
    deviation = np.sqrt(values["gaussian_variance"][..., 0, y])
    return (
        np.log(values["group_class_probability"][..., site, y])
        + stats.norm.logpdf(X["size"], values["group_gaussian_mean"][..., 0, site, y], deviation)
        + stats.poisson.logpmf(X["visits"], values["group_poisson_rate"][..., 0, site, y])
        + np.log(values["group_categorical_probability"][..., X["kind"], site, y])
    )


@pytest.mark.parametrize("name", ["MCMCNaiveBayes-group", "MCMCNaiveBayes"])
def test_a_saved_model_scores_and_exports_its_own_simulations(name):
    model = bnb.load(Path(__file__).parents[1] / "model_files" / "version-2" / f"{name}.bnb")
    X, y = model.simulate(20, random_state=0)
    idata = model.to_arviz(X, y, draws=5, random_state=0)
    assert np.isfinite(idata["log_likelihood"]["rows"]).all()
    observed = {variable.name for variable in model.to_pymc(X, y).observed_RVs}
    assert observed == set(idata["prior_predictive"].data_vars)


def test_the_container_holds_the_fit_and_scipys_log_likelihood(sampled, rows):
    (X, y), fit = rows, sampled.idata_
    idata = sampled.to_arviz(X, y, random_state=0)
    assert all(len(idata[name].data_vars) for name in GROUPS)
    for group in ("posterior", "sample_stats"):
        for name, values in fit[group].data_vars.items():
            np.testing.assert_array_equal(idata[group][name], values)
    expected = sampled_joint(idata, X)[:, np.arange(ROWS), y]
    np.testing.assert_allclose(draws(idata, "rows", "log_likelihood"), expected, rtol=1e-6)
    # The prior is Exponential(0.1), whose mean and deviation are 10.
    prior = draws(idata, "distribution_mu", "prior")
    assert abs(prior.mean() - 10) < 4 * 10 / np.sqrt(prior.size)
    mu, alpha = (draws(idata, f"distribution_{name}")[:, 0, y] for name in ("mu", "alpha"))
    drawn = draws(idata, "observed_visits", "posterior_predictive")
    assert abs(((drawn - mu) / np.sqrt(mu + mu**2 / alpha)).mean()) < 4 / np.sqrt(drawn.size)


def test_fewer_draws_are_evenly_spaced_and_more_are_refused(sampled):
    kept = draws(sampled.to_arviz(draws=DRAWS // 10), "studentt_nu")
    np.testing.assert_array_equal(kept, draws(sampled.idata_, "studentt_nu")[::10])
    with pytest.raises(ValueError, match="chains can be at most the fit's 1"):
        sampled.to_arviz(chains=2)


def test_unknown_labels_are_summed_out(sampled, rows):
    X, y = rows
    some = np.where(np.arange(ROWS) < 30, y, np.nan)
    idata = sampled.to_arviz(X, some, draws=10)
    joint = sampled_joint(idata, X)
    own, summed = joint[:, np.arange(ROWS), y], logsumexp(joint, axis=2)
    assert idata["observed_data"]["observed_class"].values.tolist() == y[:30].tolist()
    for found, expected in [
        (idata, np.where(np.isnan(some), summed, own)),
        (sampled.to_arviz(X, draws=10), summed),
        (sampled.to_arviz(X, some, 10, log_likelihood="conditional"), (own - summed) * (some >= 0)),
    ]:
        np.testing.assert_allclose(draws(found, "rows", "log_likelihood"), expected, 1e-6, 1e-9)
    with pytest.raises(ValueError, match=r"Row 30 has no label.*to_pymc\(\)"):
        sampled.to_pymc(X, some)
    with pytest.raises(ValueError, match="no row has one"):
        sampled.to_arviz(X, log_likelihood="conditional")


def test_a_model_fitted_with_unknown_labels_has_the_workflow(rows):
    X, y = rows[0][["visits"]], np.where(np.arange(ROWS) < 30, rows[1], np.nan)
    model = fitted(bnb.Poisson(), X, y)
    idata = model.to_arviz(X)
    joint = stats.poisson.logpmf(X, draws(idata, "poisson_rate"))
    expected = logsumexp(joint + np.log(draws(idata, "class_probability"))[:, None], axis=2)
    np.testing.assert_allclose(draws(idata, "rows", "log_likelihood"), expected)
    assert model.simulate(5)[0].shape == (5, 1)
    assert len(model.to_pymc(X, rows[1]).observed_RVs) == 2


@pytest.mark.filterwarnings("ignore:Estimated shape parameter")
def test_compare_prefers_the_true_family_and_the_groups(sampled, grouped, rows):
    features = {"visits": bnb.Poisson(), "kind": bnb.Categorical(), "site": "drop"}
    for better, plain in [(sampled, features | {"kind": "drop"}), (grouped, features)]:
        rivals = {"plain": bnb.NaiveBayes(plain).fit(*rows), "better": better}
        ranked = az.compare({name: m.to_arviz(*rows, DRAWS, 0) for name, m in rivals.items()})
        assert ranked.index[0] == "better"


def test_rows_are_scored_and_drawn_in_their_own_group(grouped, rows):
    X, y = rows
    idata = grouped.to_arviz(X, y, random_state=0)
    values = {name: draws(idata, name) for name in idata["posterior"].data_vars}
    expected = grouped_joint(values, X, y)
    np.testing.assert_allclose(draws(idata, "rows", "log_likelihood"), expected)
    site, deviation = np.arange(ROWS) % 3, np.sqrt(values["gaussian_variance"][:, 0, y])
    drawn = draws(idata, "observed_size", "posterior_predictive")
    z = (drawn - values["group_gaussian_mean"][:, 0, site, y]) / deviation
    assert stats.kstest(z.ravel(), "norm").pvalue > 0.001
    # A group's rate is Gamma(strength + events, strength / the population's + rows).
    own, strength = X["visits"][(site == 2) & (y == 1)], values["poisson_strength"][:, 0]
    scale = 1 / (strength / values["poisson_rate"][:, 0, 1] + len(own))
    ranks = stats.gamma.cdf(
        values["group_poisson_rate"][:, 0, 2, 1], strength + own.sum(), 0, scale
    )
    assert stats.kstest(ranks, "uniform").pvalue > 0.001


def test_new_and_unnamed_groups_get_parameters_of_their_own(grouped, rows):
    X = rows[0][:4].assign(site=["new", None, "b", "new"])
    idata = grouped.to_arviz(X, rows[1][:4], draws=5)
    assert idata["posterior"]["group_name"].values.tolist() == ["a", "b", "c", "new", "None"]
    assert np.isfinite(draws(idata, "rows", "log_likelihood")).all()


def test_the_grouped_program_has_each_groups_parameters(grouped, rows):
    program = grouped.to_pymc(*rows)
    named = program.free_RVs + program.deterministics
    logs = sum(pm.logp(rv, program.rvs_to_values[rv]) for rv in program.observed_RVs)
    found, *drawn = pm.draw([logs, *named], 300, random_seed=0, mode="FAST_COMPILE")
    values = {variable.name: each for variable, each in zip(named, drawn, strict=True)}
    with np.errstate(divide="ignore"):
        np.testing.assert_allclose(found, grouped_joint(values, *rows), rtol=1e-6)
    # The explicit priors are those under which the fit draws a group's parameters.
    prior = grouped.to_arviz(random_state=0)["prior"]
    for name in (name for name in prior.data_vars if name.startswith("group_")):
        above = name.removeprefix("group_")
        gaps = [
            (own[..., 1, 0] - usual[..., 0]).reshape(len(own), -1)[:, 0]
            for own, usual in [(values[name], values[above]), (prior[name][0], prior[above][0])]
            for own, usual in [(np.asarray(own), np.asarray(usual))]
        ]
        assert stats.ks_2samp(*gaps).pvalue > 0.001


def test_simulated_rows_follow_their_group(grouped, rows):
    X, _ = grouped.simulate(3000, random_state=0)
    means = [each.groupby("site")["size"].mean() for each in (X, rows[0])]
    # One draw of a site's mean is off by the error of its 30 rows, whose deviation is √2.
    np.testing.assert_allclose(*means, atol=4 * np.sqrt(2 / 30))


@pytest.mark.parametrize("source", ["prior", "posterior"])
def test_predictive_checks_are_drawn(sampled, grouped, rows, source):
    for model in (sampled, grouped):
        ax = bnb.plots.predictive_check(model, rows[0], "visits", source=source, draws=2)
        assert [line.get_gid() for line in ax.lines].count("simulated") == 2


def test_containers_are_written_to_disk(sampled, grouped, rows, tmp_path):
    pytest.importorskip("h5netcdf")
    for idata in (sampled.idata_, grouped.idata_, grouped.to_arviz(*rows, draws=5)):
        idata.to_netcdf(tmp_path / "draws.nc")
        with xr.open_dataset(tmp_path / "draws.nc", group="posterior") as read:
            for name, values in idata["posterior"].data_vars.items():
                np.testing.assert_array_equal(read[name], values)


@pytest.fixture
def brought(rows):
    """Give a Poisson model, and its exact draws as if they were a user's."""
    X, y = rows[0][["visits"]], rows[1]
    model = bnb.NaiveBayes(bnb.Poisson()).fit(X, y)
    return model, model.to_arviz(X, y, random_state=0)


@pytest.mark.filterwarnings("error")
def test_another_log_likelihood_is_noticed(brought, rows):
    (model, idata), (X, y) = brought, rows
    rate, dims = idata["posterior"]["poisson_rate"].values[:, :, 0, y], ("chain", "draw", "row")
    logs = stats.poisson.logpmf(X["visits"], rate)
    idata["log_likelihood"]["observed_visits"] = xr.DataArray(logs, dims=dims)
    model.with_posterior(idata)
    logs = stats.nbinom.logpmf(X["visits"], 1, 1 / (1 + rate))
    idata["log_likelihood"]["observed_visits"] = xr.DataArray(logs, dims=dims)
    with pytest.warns(UserWarning, match="'observed_visits' is not this model's.*Distribution"):
        model.with_posterior(idata)


@pytest.mark.filterwarnings("error")
def test_a_dispersion_by_class_is_noticed_but_changed_priors_are_not(brought):
    model, idata = brought
    posterior, rng = idata["posterior"], np.random.default_rng(1)
    rate = posterior["poisson_rate"]
    unrelated = ("chain", "draw", "class"), rng.gamma(20, 0.05, (2, 1000, 2))
    # A hyperprior by class, under which the rows still decide the rates.
    model.with_posterior(xr.Dataset(dict(posterior.data_vars) | {"centre": unrelated}))
    wider = dict(posterior.data_vars) | {"poisson_rate": rate * (rate / rate.mean("draw"))}
    # A prior written as offsets.
    model.with_posterior(xr.Dataset(wider | {"z": np.log(wider["poisson_rate"])}))
    with pytest.warns(UserWarning, match="'alpha', by class.*Distribution"):
        model.with_posterior(xr.Dataset(wider | {"alpha": unrelated}))
