"""The closed form against PyMC and ArviZ, with real sampling."""

import arviz as az
import numpy as np
import pandas as pd
import pymc as pm
import pytest
from sampling_support import assert_intervals_alike, assert_predicts_alike
from scipy import stats
from sklearn.metrics import log_loss
from support import FEATURES, amounts, close, mixed

import bayesnb as bnb

QUICK = {"draws": 400, "tune": 300, "chains": 1, "random_state": 0}
pytestmark = [
    pytest.mark.slow,
    pytest.mark.filterwarnings("ignore:.*(R-hat|effective draws|rests on few)"),
]


def by_pymc(model):
    settings = {"cores": 1, "progressbar": False, "compute_convergence_checks": False}
    settings |= {"tune": 400, "chains": 1, "target_accept": 0.9, "nuts_sampler": "pymc"}
    return pm.sample(600, model=model.to_pymc(), random_seed=0, **settings)


def test_conjugate_columns_are_exact_and_keep_their_draws():
    X, y = bnb.datasets.load_penguins()
    exact, sampled = bnb.NaiveBayes().fit(X, y), bnb.MCMCNaiveBayes(random_state=0).fit(X, y)
    close(sampled.predict_proba(X), exact.predict_proba(X))
    idata, reference = sampled.idata_, exact.to_arviz(draws=5000, random_state=0)["posterior"]
    for name, truth in reference.data_vars.items():
        error = truth.std(("chain", "draw")) * np.sqrt(1 / 4000 + 1 / 10_000)
        gap = idata["posterior"][name].mean(("chain", "draw")) - truth.mean(("chain", "draw"))
        assert (abs(gap) < 4 * error).all(), name
    assert not idata["sample_stats"]["diverging"].any()


def test_nuts_agrees_with_the_closed_form_on_penguins():
    X, y = bnb.datasets.load_penguins()
    X = X.assign(**{"体重/毫克": X.pop("body_mass_g") * 1000})
    exact = bnb.NaiveBayes().fit(X, y)
    idata = by_pymc(exact)
    sampled = exact.with_posterior(idata)
    assert not idata["sample_stats"]["diverging"].any()
    reference = exact.to_arviz(draws=20_000, random_state=0)["posterior"]
    for name, truth in reference.data_vars.items():
        error = az.mcse(idata, var_names=[name])[name]
        gap = idata["posterior"][name].mean(("chain", "draw")) - truth.mean(("chain", "draw"))
        assert (abs(gap) < 5 * error).all(), name
    mass = idata["posterior"]["gaussian_mean"].sel(gaussian_column="体重/毫克")
    close(mass.mean(("chain", "draw")) / exact.posterior("体重/毫克").mu, 1, 0.005)
    assert_predicts_alike(sampled, exact, X)
    assert_intervals_alike(sampled, exact, X[::10])
    with pytest.warns(UserWarning, match="rests on few draws.*Raise draws"):
        sampled.predict(X[:1].assign(bill_depth_mm=500))


def test_nuts_agrees_with_the_closed_form_on_skewed_and_correlated_columns():
    y = np.arange(60) % 2
    X = amounts(y)
    features = {"u": bnb.LogNormal(), "debt": bnb.Hurdle(), ("v", "w"): bnb.MultivariateGaussian()}
    exact = bnb.NaiveBayes(features).fit(X, y)
    sampled = exact.with_posterior(by_pymc(exact))
    reference = exact.to_arviz(draws=20_000, random_state=0)["posterior"]
    for name, truth in reference.data_vars.items():
        error = az.mcse(sampled.idata_, var_names=[name])[name]
        drawn = sampled.idata_["posterior"][name]
        assert (
            abs(drawn.mean(("chain", "draw")) - truth.mean(("chain", "draw"))) < 5 * error
        ).all(), name
    assert_predicts_alike(sampled, exact, X)
    assert set(sampled.summary()["column"]) >= {"v, w", *X}


def test_the_program_of_a_group_draws_from_its_prior_and_scores_gaps():
    y = np.arange(12) % 2
    X = amounts(y, gaps=0)[["v", "w"]]
    prior = bnb.NormalInverseWishart([1, -1], 2, 9, [[6, 3], [3, 12]])
    model = bnb.NaiveBayes(bnb.MultivariateGaussian(prior), class_prior=[0.5, 0.5]).fit(X, y)
    program = model.to_pymc(pd.DataFrame({"v": [0.5, np.nan], "w": [1.0, 2.0]}))
    names = "multivariategaussian_mean", "multivariategaussian_covariance", "proba"
    mean, covariance, proba = pm.draw(
        [program[name] for name in names], 1000, random_seed=0, mode="FAST_COMPILE"
    )
    close(covariance.mean(axis=(0, 2)), [1, 0.5, 0.5, 2], 0.1)
    close(np.cov(mean[..., 0].T), [[0.5, 0.25], [0.25, 1]], 0.1)
    laws = [(mean[0, :, k], covariance[0, :, k].reshape(2, 2)) for k in (0, 1)]
    whole = [stats.multivariate_normal.pdf([0.5, 1], *law) for law in laws]
    part = [stats.norm.pdf(2, mu[1], np.sqrt(sigma[1, 1])) for mu, sigma in laws]
    close(proba[0], [whole / np.sum(whole), part / np.sum(part)])


@pytest.mark.usefixtures("uncompiled")
def test_find_map_is_the_constrained_mode_in_every_family():
    X, y = mixed(60)
    stronger = bnb.Text(bnb.Dirichlet(2.0))
    features = FEATURES | {"note": stronger, "tags": "drop"}
    model = bnb.NaiveBayes(features, estimate="map-constrained").fit(X, y)
    with model.to_pymc(X[:20]):
        mode = pm.find_MAP(progressbar=False, tol=1e-14)
    close(mode["proba"], model.predict_proba(X[:20]), 1e-4)
    size = model.posterior("size")
    close(mode["gaussian_mean"][0], size.mu, 1e-4)
    close(mode["gaussian_variance"][0], size.beta / (size.alpha + 1.5), 1e-4)


def test_arviz_reads_exact_draws():
    X, y = mixed(150)
    features = FEATURES | {"note": "drop", "tags": "drop", "colour": "drop"}
    model = bnb.NaiveBayes(features).fit(X, y)
    idata = model.to_arviz(X, y, random_state=0)
    assert az.summary(idata)["r_hat"].astype(float).max() < 1.02
    left_out = 0.0
    for i in range(len(y)):
        model.forget(X[i : i + 1], y[i : i + 1])
        left_out += model.predict_joint_log_proba(X[i : i + 1])[0, model.classes_ == y[i]][0]
        model.partial_fit(X[i : i + 1], y[i : i + 1])
    loo = az.loo(idata)
    assert (loo.elpd if hasattr(loo, "elpd") else loo.elpd_loo) == pytest.approx(left_out, abs=1)
    stiff = bnb.NaiveBayes(features | {"visits": bnb.Poisson(bnb.Gamma(900, 100))}).fit(X, y)
    ranking = az.compare({"stiff": stiff.to_arviz(X, y, random_state=0), "weak": idata})
    assert ranking.index[0] == "weak"
    assert az.plot_forest(idata, var_names=["gaussian_mean"]) is not None


def test_student_t_resists_outliers_beside_a_closed_form_vocabulary():
    rng = np.random.default_rng(0)
    y = rng.integers(2, size=1200)
    X = pd.DataFrame({"x": rng.normal(2 * y), "note": [[i] * 2 for i in range(1200)]})
    train = X.assign(x=np.where(rng.random(1200) < 0.05, rng.normal(0, 100, 1200), X["x"]))
    test = X.assign(note=None)
    robust = bnb.MCMCNaiveBayes({"x": bnb.StudentT()}, **QUICK).fit(train, y)
    plain = bnb.NaiveBayes().fit(train, y)
    assert log_loss(y, robust.predict_proba(test)) < 0.4 < log_loss(y, plain.predict_proba(test))
    posterior = robust.idata_["posterior"]
    assert "text_probability" not in posterior
    nu, location, scale = (
        posterior[f"studentt_{n}"].values[:, :, 0] for n in ("nu", "location", "scale")
    )
    density = stats.t.pdf(0.3, nu[..., None], location, scale).mean(axis=(0, 1))
    joint = robust.predict_joint_log_proba(test[:1].assign(x=0.3))[0]
    close(np.exp(joint), density * (np.bincount(y) + 1) / 1202)
    draws = robust.sample_proba(X[:5], draws=4000, random_state=0)
    close(draws.mean(axis=0), robust.predict_proba(X[:5]), 0.02)
    assert set(robust.summary()["family"]) == {"Categorical", "StudentT", "Text"}


def test_hierarchical_prior_helps_small_classes():
    rng = np.random.default_rng(0)
    theta = np.array([rng.dirichlet(20 * base + 0.05, 20) for base in rng.dirichlet([0.3] * 8, 6)])
    y = np.arange(2080) % 20
    X = (rng.random((6, len(y), 1)) > theta[:, y].cumsum(axis=2)[..., :-1]).sum(axis=2).T
    family = bnb.Categorical(bnb.HierarchicalDirichlet())
    shared = bnb.MCMCNaiveBayes(family, **QUICK).fit(X[:80], y[:80])
    flat = bnb.NaiveBayes(bnb.Categorical()).fit(X[:80], y[:80])
    assert shared.score_samples(X[80:]).mean() > flat.score_samples(X[80:]).mean()
    assert log_loss(y[80:], shared.predict_proba(X[80:])) < log_loss(
        y[80:], flat.predict_proba(X[80:])
    )


def test_what_cannot_be_fitted_is_refused_with_the_reason():
    with pytest.raises(ValueError, match="Use MCMCNaiveBayes"):
        bnb.NaiveBayes(bnb.StudentT()).fit([[1], [2]], [0, 1])
    with pytest.raises(ValueError, match="3,000 levels or words"):
        bnb.MCMCNaiveBayes(bnb.Text(bnb.HierarchicalDirichlet())).fit(
            [list(range(3000)), [1]], [0, 1]
        )


@pytest.mark.usefixtures("uncompiled")
def test_the_programs_with_no_closed_form_have_scipy_s_likelihood():
    X = pd.DataFrame({"x": [1, 2, np.nan, 9, 4], "c": list("abacc")})
    y, weights = np.array([0, 0, 1, 1, 1]), np.array([1, 2, 1, 3, 1])
    features = {"x": bnb.StudentT(), "c": bnb.Categorical(bnb.HierarchicalDirichlet())}
    model = bnb.MCMCNaiveBayes(features, draws=4, tune=0, chains=1, random_state=0)
    with pytest.warns(UserWarning, match="Raise"):
        program = model.fit(X, y, weights).to_pymc()
    names = [f"studentt_{name}" for name in ("likelihood", "nu", "location", "scale")]
    names += [f"categorical_{name}" for name in ("likelihood", "shared", "strength")]
    of_x, nu, location, scale, of_c, shared, strength = pm.draw(
        [program[name] for name in names], 3, random_seed=0
    )
    logs = stats.t.logpdf(X["x"], nu, location[:, 0, y], scale[:, 0, y])
    close(np.diff(of_x), np.diff(np.nansum(weights * logs, axis=1)), 1e-6)
    each = ([1, 2, 0], [1, 0, 4])
    logs = sum(stats.dirichlet_multinomial.logpmf(n, shared * strength, sum(n)) for n in each)
    close(np.diff(of_c), np.diff(logs), 1e-6)


@pytest.mark.usefixtures("uncompiled")
@pytest.mark.parametrize("prefix", ["binned", "hurdle_rest"])
def test_a_hierarchical_prior_s_program_scores_rows_with_the_posterior_s_probabilities(prefix):
    X, y = pd.DataFrame({"x": [1, 1, 2, 3, 3, 3, 1]}), [0, 0, 0, 1, 1, 1, 1]
    family = bnb.Binned([1.5, 2.5], prior=bnb.HierarchicalDirichlet())
    family = family if prefix == "binned" else bnb.Hurdle(family)
    model = bnb.MCMCNaiveBayes(family, draws=4, tune=0, chains=1, random_state=0)
    with pytest.warns(UserWarning, match="Raise"):
        program = model.fit(X, y).to_pymc(X[:1])
    prior, counts = np.array([1, 1.5, 2.5]), np.array([[2, 1, 0], [1, 0, 3]])
    fixed = {f"{prefix}_shared_of_3": prior[None, None] / 5, f"{prefix}_strength": np.array([5.0])}
    own = pm.do(program, fixed)[f"{prefix}_probability_of_3"]
    theta = np.array([[0.2, 0.3, 0.5], [0.6, 0.3, 0.1]])
    expected = list(map(stats.dirichlet.logpdf, theta, prior + counts))
    close(pm.logp(own, theta[None]).eval()[0], expected, 1e-6)
    close(pm.draw(program["proba"], random_seed=0).sum(), 1, 1e-9)
    assert len(model.simulate(5, "prior", random_state=0)[0]) == 5
