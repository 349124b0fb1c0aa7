"""Exact draws go to ArviZ's checks, and draws come back by their labels. Nothing is compiled."""

import arviz as az
import matplotlib.pyplot as plt
import numpy as np
import pytest
from sampling_support import assert_intervals_alike, assert_predicts_alike
from scipy import stats
from support import FEATURES, amounts, close, mixed

import bayesnb as bnb
from bayesnb.sampling.containers import to_container

OLD_ARVIZ = az.__version__.startswith("0.")
pytestmark = pytest.mark.filterwarnings(
    "ignore:.*(rests on few|Pareto|look binary|look discrete|point-wise)"
)


@pytest.fixture(scope="module")
def fitted():
    X, y = mixed(45)
    X = X.join(amounts(y))[["size", "colour", "owner", "visits", "debt", "v", "w"]]
    features = {key: FEATURES[key] for key in X if key in FEATURES}
    features |= {"debt": bnb.Hurdle(), ("v", "w"): bnb.MultivariateGaussian(asinh={"w": 2.0})}
    model = bnb.NaiveBayes(features).fit(X, y)
    return model, X, y, model.to_arviz(X, y, random_state=0, log_likelihood="conditional")


def edited(idata, change):
    draws = idata["posterior"] if OLD_ARVIZ else idata["posterior"].to_dataset()
    draws = change(draws.copy(deep=True))
    group = {name: (each.dims, each.values) for name, each in draws.data_vars.items()}
    return to_container({"posterior": group}, {dim: draws[dim].values for dim in draws.dims})


def test_predictive_draws_follow_the_closed_form(fitted):
    model, X, y, idata = fitted
    drawn, own = idata["posterior_predictive"], np.flatnonzero(y == "z")

    def of_z(name):
        values = drawn[f"observed_{name}"]
        return values.values[:, :, np.isin(values[values.dims[2]], own)]

    def student_t(law):
        spread = np.sqrt(law.beta * (law.kappa + 1) / law.alpha / law.kappa)
        return stats.t(2 * law.alpha, law.mu, spread)

    size, debt, visits = (model.posterior(name)[2] for name in ("size", "debt", "visits"))
    joint = model.posterior("w")
    spread = np.sqrt(joint.psi[2, 1, 1] * (1 + 1 / joint.kappa[2]) / (joint.nu[2] - 1))
    for values, law in [
        (of_z("size"), student_t(size)),
        (np.log(of_z("debt")), student_t(debt.rest)),
        (np.arcsinh(of_z("v_to_w")[..., 1] / 2), stats.t(joint.nu[2] - 1, joint.mu[2, 1], spread)),
    ]:
        assert stats.kstest(values[..., 0].ravel(), law.cdf).pvalue > 0.001
    close(of_z("visits").mean(), visits.shape / visits.rate, 0.02)
    close(of_z("debt_is_0").mean(), debt.at.alpha / (debt.at.alpha + debt.at.beta), 0.02)
    counts, levels = model.posterior("colour").concentration[2], of_z("colour").ravel()
    close(np.bincount(levels) / len(levels), counts / counts.sum(), 0.02)
    close(drawn["row_size"], np.flatnonzero(X["size"].notna()))
    close(idata["prior"]["poisson_rate"].mean(), 2, 0.03)
    close(idata["prior_predictive"]["observed_owner"].mean(), 2 / 3, 0.02)


@pytest.mark.slow
def test_arviz_plots_the_checks(fitted):
    model, X, y, _ = fitted
    idata, names = model.to_arviz(X, y, draws=50, random_state=0), ["observed_size"]
    if OLD_ARVIZ:
        az.plot_ppc(idata, var_names=["observed_class", "observed_debt"], num_pp_samples=3)
        az.plot_ppc(idata, group="prior", var_names=names, num_pp_samples=3)
        az.plot_dist_comparison(idata, var_names=["poisson_rate"])
    else:
        az.plot_ppc_dist(idata, num_samples=3)
        az.plot_ppc_dist(idata, group="prior_predictive", var_names=names, num_samples=3)
        az.plot_prior_posterior(idata, var_names=["poisson_rate"])
    assert len(plt.get_fignums()) >= 3
    plt.close("all")


def test_conditional_loo_is_loo_proba(fitted):
    model, X, y, idata = fitted
    X = X.assign(colour=X["colour"].replace("once", None))
    model = bnb.NaiveBayes(model.features | {"debt": "drop", ("v", "w"): "drop"}).fit(X, y)
    idata = model.to_arviz(X, y, draws=4000, random_state=0, log_likelihood="conditional")
    loo = az.loo(idata, pointwise=True)
    exact = model.loo_proba(X, y)[y[:, None] == model.classes_]
    close(np.exp(loo.loo_i if OLD_ARVIZ else loo.elpd_i), exact, 0.02)


def test_conditional_compare_ranks_classifiers():
    y = np.arange(60) % 2
    X = np.random.default_rng(0).normal([[0, 0], [2, 0]] * 30, [1, 0.01])
    models = {"signal": bnb.NaiveBayes({1: "drop"}), "noise": bnb.NaiveBayes({0: "drop"})}
    for kind, best in {"joint": "noise", "conditional": "signal"}.items():
        options = {"random_state": 0, "log_likelihood": kind}
        ranks = az.compare({n: m.fit(X, y).to_arviz(X, y, **options) for n, m in models.items()})
        assert ranks.index[0] == best


def test_loo_runs_when_the_classes_are_certain():
    X, y = np.arange(20.0)[:, None] + 1000 * (np.arange(20)[:, None] % 2), np.arange(20) % 2
    idata = bnb.NaiveBayes().fit(X, y).to_arviz(X, y, random_state=0, log_likelihood="conditional")
    loo = az.loo(idata)
    assert (loo.elpd_loo if OLD_ARVIZ else loo.elpd) == pytest.approx(0, abs=1e-6)


def test_exact_draws_come_back_as_the_closed_form(fitted, tmp_path):
    model, X, _, idata = fitted
    mine = model.with_posterior(idata)
    assert_predicts_alike(mine, model, X)
    assert_intervals_alike(mine, model, X[:9])
    ends = ["lower", "upper"]
    close(mine.summary()[ends][:3], model.summary()[ends][:3], 0.01)
    mine.save(tmp_path / "mine.bnb")
    close(bnb.load(tmp_path / "mine.bnb").predict_proba(X), mine.predict_proba(X), 0)
    blank = X[:1].mask(np.ones((1, X.shape[1]), bool))
    close(mine.with_class_prior([0.7, 0.2, 0.1]).predict_proba(blank), [[0.7, 0.2, 0.1]])


def test_class_shares_stay_paired_with_their_draws():
    model = bnb.NaiveBayes(bnb.Poisson()).fit([[0], [3]], [0, 1])
    shares, rates = np.array([[0.9, 0.1], [0.3, 0.7]]), np.array([[1.0, 5.0], [4.0, 2.0]])
    group = {
        "class_probability": (("chain", "draw", "class"), shares[None]),
        "poisson_rate": (("chain", "draw", "poisson_column", "class"), rates[None, :, None]),
    }
    mine = model.with_posterior(to_container({"posterior": group}, {}))
    joint = (shares * stats.poisson.pmf(2, rates)).mean(axis=0)
    close(np.exp(mine.predict_joint_log_proba([[2]])), [joint])
    lines = mine.explain([[2]], target=0, against=1)
    close(lines["log_odds"].sum(), np.log(joint[0] / joint[1]))
    assert (lines["lower"] < lines["upper"]).all()


def test_draws_are_aligned_by_their_labels(fitted):
    model, X, _, idata = fitted

    def shuffled(draws):
        draws = draws.isel({"class": [2, 0, 1], "categorical_level": slice(None, None, -1)})
        return draws.transpose("class", "draw", ...).rename({"class": "kind"})

    expected = model.with_posterior(idata).predict_proba(X[:5])
    close(model.with_posterior(edited(idata, shuffled)).predict_proba(X[:5]), expected)


def times(name, factor):
    return lambda draws: draws.assign({name: draws[name] * factor})


@pytest.mark.parametrize(
    ("change", "message"),
    [
        (lambda d: d.drop_vars("poisson_rate"), "lacks the variable 'poisson_rate'"),
        (lambda d: d.drop_vars("class_probability"), "lacks the variable 'class_probability'"),
        (lambda d: d.assign(poisson_rate=d.poisson_rate.sum("class")), "'poisson_rate' must have"),
        (lambda d: d.isel(categorical_level=[0, 1]), "'categorical_probability' must have"),
        (lambda d: d.assign_coords({"class": list("xyq")}), "must have the labels"),
        (times("gaussian_mean", np.nan), "'gaussian_mean' must be finite"),
        (times("hurdle_rest_variance", -1), "'hurdle_rest_variance' must be positive"),
        (times("categorical_probability", 2), "'categorical_probability' must .* sum to 1"),
        (times("class_probability", 2), "'class_probability' must .* sum to 1"),
        (times("multivariategaussian_covariance", -1), "positive definite"),
    ],
)
def test_a_faulty_variable_is_named(fitted, change, message):
    model, _, _, idata = fitted
    with pytest.raises(ValueError, match=message):
        model.with_posterior(edited(idata, change))


def test_a_bare_or_extracted_posterior_comes_back(fitted):
    model, X, _, idata = fitted
    expected = model.with_posterior(idata).predict_proba(X[:5])
    for draws in idata["posterior"], az.extract(idata):
        mine = model.with_posterior(draws)
        close(mine.predict_proba(X[:5]), expected)
        assert mine.idata_["posterior"].sizes["chain"] == 2
    some = model.with_posterior(az.extract(idata, num_samples=301))
    assert some.idata_["posterior"].sizes["draw"] == 301
    with pytest.raises(ValueError, match="keep_dataset=True"):
        model.with_posterior(az.extract(idata, var_names="gaussian_mean"))


def test_a_users_prior_is_not_called_the_default(fitted, tmp_path):
    model, _, _, idata = fitted
    model.with_posterior(idata).save(tmp_path / "mine.bnb")
    assert set(bnb.load(tmp_path / "mine.bnb").summary()["prior"]) == {"sampled"}


def test_loo_pit_works_once_the_rows_are_named_for_a_column():
    rng, y = np.random.default_rng(0), np.arange(40) % 2
    X = {"age": rng.normal(y), "mass": rng.normal(y)}
    idata = bnb.NaiveBayes().fit(X, y).to_arviz(X, y, draws=200, random_state=0)
    idata["log_likelihood"]["observed_age"] = idata["log_likelihood"]["rows"]
    which = {"y": "observed_age"} if OLD_ARVIZ else {"var_names": ["observed_age"]}
    assert az.plot_loo_pit(idata, **which) is not None
    pit = az.loo_pit(idata, **which)
    pit = np.asarray(pit if OLD_ARVIZ else pit["observed_age"])
    assert stats.spearmanr(pit[y == 0], X["age"][y == 0])[0] > 0.95


def test_what_is_not_a_posterior_is_refused(fitted):
    with pytest.raises(ValueError, match='group "posterior"'):
        fitted[0].with_posterior(None)


def test_chosen_families_come_back_with_a_summary():
    X, y = np.random.default_rng(0).normal(size=(8, 2)), np.arange(8) % 2
    model = bnb.NaiveBayes("auto").fit(X, y)
    summary = model.with_posterior(model.to_arviz(draws=20, random_state=0)).summary()
    assert list(summary) == list(model.summary())
    assert summary["why"].notna().all()
