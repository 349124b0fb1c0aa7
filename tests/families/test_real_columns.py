"""LogNormal, Hurdle, MultivariateGaussian and Binned: against SciPy, and through every call."""

from itertools import permutations

import numpy as np
import pandas as pd
import pytest
from scipy import stats
from support import ESTIMATES, NIG, amounts, close, column, refit_without_each_row

import bayesnb as bnb
from bayesnb import tables as table

pytestmark = pytest.mark.filterwarnings("ignore:.*impossible in every class")
GROUP = "u", "v", "w"
MU, PSI = np.array([0.0, 1, 2]), np.diag([1.0, 2, 3]) + 0.5
NIW = bnb.NormalInverseWishart(MU, 0.5, 6, PSI)
CASES = {
    "log-normal": {"u": bnb.LogNormal()},
    "hurdle": {"debt": bnb.Hurdle()},
    "hurdle of counts": {"count": bnb.Hurdle(bnb.Poisson())},
    "hurdle of bins": {"debt": bnb.Hurdle(bnb.Binned([1, 3]))},
    "two hurdles": {"debt": bnb.Hurdle(bnb.Hurdle(bnb.Gaussian()), at=None)},
    "gap bin": {"v": bnb.Binned([-1, 0], missing="level")},
    "group": {GROUP: bnb.MultivariateGaussian(NIW)},
    "default group": {GROUP: bnb.MultivariateGaussian(asinh={"u": 0.5})},
}
every_case = pytest.mark.parametrize("features", CASES.values(), ids=CASES)


def rows_for(features, rows=60, seed=0, gaps=0.06):
    y = np.arange(rows) % 3
    X = amounts(y, seed, gaps).assign(count=lambda X: X["debt"].round())
    return X[[c for key in features for c in (key if isinstance(key, tuple) else [key])]], y


def fitted(features, **settings):
    X, y = rows_for(features)
    return bnb.NaiveBayes(features, **settings).fit(X, y), X, y


def one_class(family, X, **settings):
    return bnb.NaiveBayes(family, **settings).fit(X, np.zeros(len(X)))


def test_log_normal_and_hurdle_against_scipy():
    x = np.array([0.5, 2, 3, 9])
    logs, with_zeros = np.log(x), column(*x, 0, 0, np.nan)
    mle = stats.lognorm(logs.std(), scale=np.exp(logs.mean()))
    close(
        one_class(bnb.LogNormal(), x[:, None], estimate="mle").score_samples([[4]]), mle.logpdf(4)
    )
    beta = 1 + 2 * logs.var() + 0.4 * logs.mean() ** 2
    density = stats.t.pdf(np.log(4), 6, logs.sum() / 5, np.sqrt(beta * 6 / 15)) / 4
    close(one_class(bnb.LogNormal(NIG), x[:, None]).score_samples([[4]]), np.log(density))
    hurdle = one_class(bnb.Hurdle(bnb.LogNormal(NIG)), with_zeros)
    close(np.exp(hurdle.score_samples(column(0, 4, np.nan))), [3 / 8, 5 / 8 * density, 1])


def test_a_group_against_scipy():
    X = rows_for([GROUP], 9, gaps=0)[0].to_numpy()
    gap, scatter = X.mean(axis=0) - MU, 9 * np.cov(X.T, bias=True)
    mu, psi = MU + gap * 9 / 9.5, PSI + scatter + np.outer(gap, gap) * 4.5 / 9.5
    model = one_class(bnb.MultivariateGaussian(NIW), X)
    close(model.posterior((0, 1, 2)).psi[0], psi)
    covariances = {"mle": scatter / 9, "map": psi / 16, "map-constrained": psi / 20}
    for kept in [0, 1, 2], [0, 2], [1]:
        row, part = np.where(np.isin(range(3), kept), [1.0, -1, 0.5], np.nan), np.ix_(kept, kept)
        law = stats.multivariate_t(mu[kept], psi[part] * 10.5 / 9.5 / 13, 13)
        close(model.set_params(estimate="bayes").score_samples([row, MU])[0], law.logpdf(row[kept]))
        for name, covariance in covariances.items():
            centre = X.mean(axis=0) if name == "mle" else mu
            law = stats.multivariate_normal(centre[kept], covariance[part])
            score = model.set_params(estimate=name).score_samples([row, MU])[0]
            close(score, law.logpdf(row[kept]), 1e-7)

    # The evidence is prior × likelihood ÷ posterior, at any parameters.
    def at_a_point(mu, kappa, nu, psi):
        of_mean = stats.multivariate_normal.logpdf(MU, mu, PSI / kappa)
        return of_mean + stats.invwishart.logpdf(PSI, nu, psi)

    likelihood = stats.multivariate_normal.logpdf(X, MU, PSI).sum()
    expected = at_a_point(MU, 0.5, 6, PSI) + likelihood - at_a_point(mu, 9.5, 15, psi)
    close(model.log_evidence(), expected)
    drawn = model.to_arviz(draws=10_000, random_state=0)["posterior"]
    covariance = drawn["multivariategaussian_covariance"].mean(("chain", "draw")).values
    close(covariance.reshape(3, 3), stats.invwishart.mean(15, psi), 0.03)


def test_asinh_gives_a_density_in_the_users_units():
    model = one_class(bnb.MultivariateGaussian(asinh={0: 0.5}), column(*range(-3, 30)))
    grid = np.sinh(np.linspace(-15, 15, 20_001))
    close(np.trapezoid(np.exp(model.score_samples(grid[:, None])), grid), 1, 1e-4)


@every_case
def test_evidence_grows_by_the_predictive(features):
    [(key, family)] = features.items()
    fixed = {
        bnb.LogNormal: bnb.LogNormal(NIG),
        bnb.Hurdle: bnb.Hurdle(bnb.LogNormal(NIG)),
        bnb.Binned: bnb.Binned([0], prior=bnb.Dirichlet(1), missing="level"),
        bnb.MultivariateGaussian: bnb.MultivariateGaussian(NIW, asinh={"u": 2}),
    }
    model, X, _ = fitted({key: fixed[type(family)]})
    row = X.dropna().nlargest(1, X.columns[0])
    expected = model.log_evidence() + model.predict_joint_log_proba(row)[0, 1]
    close(model.partial_fit(row, [1]).log_evidence(), expected)


@pytest.mark.parametrize(("rows", "width"), [(10, 3), (10, 20), (20, 8), (50, 20)])
def test_the_default_prior_does_not_flatter_leave_one_out(rows, width):
    def make():
        return bnb.NaiveBayes(bnb.MultivariateGaussian())

    rng, y, losses = np.random.default_rng(0), np.arange(rows) % 2, []
    for _ in range(200 // rows):
        X = pd.DataFrame(rng.normal(size=(rows, width)) + rng.normal(y, 1)[:, None])
        both = make().fit(X, y).loo_proba(X, y), refit_without_each_row(make, X, y)
        losses.append([-np.log(proba[np.arange(rows), y]).mean() for proba in both])
    quick, refitted = np.mean(losses, axis=0)
    assert quick == pytest.approx(refitted, rel=0.07)


@every_case
def test_intervals_match_draws(features):
    model, X, _ = fitted(features)
    quick = model.predict_uncertainty(X[:20])
    draws = model.sample_proba(X[:20], draws=8000, random_state=0)
    close(((quick.lower <= draws) & (draws <= quick.upper)).mean(axis=0), 0.9, 0.02)


@every_case
def test_explanations_add_up_and_tables_list_every_column(features):
    model, X, _ = fitted(features)
    logs = model.predict_log_proba(X)
    for draws in None, 50:
        lines = model.explain(X, 0, 1, draws=draws)
        close(lines.groupby("row")["log_odds"].sum(), logs[:, 0] - logs[:, 1])
        assert (lines["lower"] <= lines["upper"]).all()
    summary = model.summary()
    assert set(summary["column"]) == {"(class)", *X}
    assert (summary["lower"] < summary["upper"]).all()
    for i in 0, int(X.isna().any(axis=1).argmax()):
        assert X.columns[0] in str(model.worked_solution(X.iloc[i]))


def test_a_group_gives_each_column_its_shapley_value():
    model, X, _ = fitted(CASES["default group"])
    row, expected = X.dropna()[:1], dict.fromkeys(GROUP, 0.0)

    def log_odds(shown):
        hidden = dict.fromkeys(set(GROUP) - set(shown), np.nan)
        return model.predict_log_proba(row.assign(**hidden))[0] @ [1, -1, 0]

    for order in permutations(GROUP):
        for place, name in enumerate(order):
            expected[name] += (log_odds(order[: place + 1]) - log_odds(order[:place])) / 6
    shares = model.explain(row, 0, 1).set_index("column")["log_odds"]
    close(shares[list(GROUP)], list(expected.values()))


@every_case
def test_simulated_rows_teach_the_same_model(features):
    X, y = rows_for(features, 3000)
    model = bnb.NaiveBayes(features).fit(X, y)
    again = bnb.NaiveBayes(features).fit(*model.simulate(6000, random_state=0))
    assert np.abs(again.predict_proba(X) - model.predict_proba(X)).mean() < 0.025


def test_a_hurdle_of_counts_simulates_its_own_share_of_zeros():
    model = one_class(bnb.Hurdle(bnb.Poisson()), column(*[0, 1, 1, 2] * 500))
    close(np.mean(model.simulate(5000, random_state=0)[0] == 0), 0.25, 0.03)


@every_case
def test_the_likelihood_of_draws_averages_to_the_predictive(features):
    model, X, y = fitted(features)
    idata = model.to_arviz(X[:20], y[:20], draws=4000, random_state=0)
    [logs] = idata["log_likelihood"].data_vars.values()
    expected = model.predict_joint_log_proba(X[:20])[np.arange(20), y[:20]]
    close(np.log(np.exp(logs).mean(("chain", "draw"))), expected, 0.03)


@every_case
def test_files_other_column_orders_dask_and_calibration(features, tmp_path):
    import dask.dataframe as dd

    model, X, y = fitted(features)
    proba = model.predict_proba(X)
    model.save(tmp_path / "model.bnb")
    loaded = bnb.load(tmp_path / "model.bnb")
    assert loaded.get_params() == model.get_params()
    assert loaded.predict_proba(X).tobytes() == proba.tobytes()
    parts = (dd.from_pandas(each, npartitions=3) for each in (X, pd.Series(y)))
    close(bnb.distributed.fit(bnb.NaiveBayes(features), *parts).predict_proba(X), proba)
    turned = X.iloc[:, ::-1]
    passed_on = bnb.NaiveBayes(bnb.NaiveBayes(features).fit(turned, y).families_)
    close(passed_on.fit(turned, y).predict_proba(X), proba)
    calibrated = bnb.Calibrated(bnb.NaiveBayes(features)).fit(X, y)
    assert np.abs(calibrated.predict_uncertainty(X).proba - proba).mean() < 0.15


@pytest.mark.parametrize("family", [bnb.MultivariateGaussian(), bnb.Hurdle(bnb.Gaussian())])
def test_models_merge_whatever_their_column_order(family):
    X, y = rows_for([GROUP])
    first = bnb.NaiveBayes(family).fit(X[:25], y[:25])
    merged = first.merge(bnb.NaiveBayes(family).fit(X.iloc[25:, ::-1], y[25:]))
    close(merged.predict_proba(X), bnb.NaiveBayes(family).fit(X, y).predict_proba(X))


@every_case
@pytest.mark.parametrize("estimate", ["bayes", "map"])
def test_kernels_agree_with_formulas(features, estimate, monkeypatch):
    def answers():
        model, X, y = fitted(features, estimate=estimate)
        intervals = model.predict_uncertainty(X)
        return model.predict_joint_log_proba(X), model.loo_proba(X, y), intervals.lower

    expected = answers()
    monkeypatch.setattr(table, "KERNEL_ROWS", 1)
    monkeypatch.setattr(table, "KERNEL_CELLS", 1)
    close(answers(), expected, 1e-6)


def awkward_tables():
    rng, y = np.random.default_rng(0), np.arange(30) % 2
    X = rng.normal(size=(30, 3)) + 4 * y[:, None]
    last = (np.arange(30) == 29)[:, None]
    return {
        "singular": (np.c_[X, X[:, 0], X.sum(axis=1)], y),
        "more columns than rows": (rng.normal(size=(8, 40)) + 4 * y[:8, None], y[:8]),
        "a class of one row": (X, np.append(y[:-1], 2)),
        "a constant column": (np.c_[X, np.full(30, 0.1)], y),
        "constant in a class": (np.c_[X, X[:, 0] * y], y),
        "a far class": (np.r_[X, X[:6] + 1e9], np.append(y, [2] * 6)),
        "an outlier": (X + last * [1e9, 0, 0], y),
        "extreme units": (X * [1e-200, 1, 1e200], y),
    }


@pytest.mark.parametrize("name", awkward_tables())
@pytest.mark.parametrize("estimate", ESTIMATES)
def test_a_group_is_sound_on_awkward_tables(name, estimate):
    X, y = awkward_tables()[name]
    model = bnb.NaiveBayes(bnb.MultivariateGaussian(), estimate=estimate).fit(X, y)
    left_out, result = model.loo_proba(X, y), model.predict_uncertainty(X)
    close([left_out.sum(axis=1), result.proba.sum(axis=1)], 1)
    assert np.isfinite([result.lower, result.upper]).all()
    assert np.isfinite(model.log_evidence())
    if estimate != "mle":
        assert min(model.score(X, y), np.mean(left_out.argmax(axis=1) == y)) > 0.9


def test_units_and_constant_columns_change_nothing_in_a_group():
    tables = awkward_tables()
    X, y = tables["a constant column"]
    first, *others = (
        bnb.NaiveBayes(bnb.MultivariateGaussian()).fit(each, y).predict_log_proba(each)
        for each in (X[:, :3], X, tables["extreme units"][0])
    )
    close(others, [first, first])


@pytest.mark.filterwarnings("ignore:No column carries")
@pytest.mark.parametrize("value", [1.0, np.nan])
@pytest.mark.parametrize("family", [bnb.MultivariateGaussian(), bnb.LogNormal(), bnb.Hurdle()])
def test_columns_that_never_varied_still_answer_every_call(family, value):
    X, y = np.full((6, 2), value), np.arange(6) % 2
    model = bnb.NaiveBayes(family).fit(X, y)
    close(model.predict_uncertainty([[3, 4]]).proba, 0.5)
    close(model.explain([[3, 4]])["log_odds"], 0)
    close(model.loo_proba(X, y).sum(axis=1), 1)
    assert model.sample_proba([[3, 4]], 5).shape == (5, 1, 2)
    assert set(model.summary()["column"]) == {"(class)", 0, 1}
    assert model.simulate(4)[0].shape == (4, 2)
    assert "posterior" in model.to_arviz(X, y, draws=5)


def test_a_group_that_loses_most_rows_says_so():
    X, y = rows_for([GROUP], gaps=0)
    with pytest.warns(UserWarning, match="75% do not. Take 'v'"):
        bnb.NaiveBayes(bnb.MultivariateGaussian()).fit(X.assign(v=X["v"][:15]), y)


@pytest.mark.parametrize("family", [bnb.LogNormal(), bnb.Hurdle()], ids=repr)
def test_a_negative_amount_is_refused_in_training_and_unseen_later(family):
    model = bnb.NaiveBayes(family).fit(column(1, 2, 30, 50), [0, 0, 1, 1])
    with pytest.raises(ValueError, match="Column 0 holds -3.*positive"):
        model.partial_fit([[-3]], [0])
    result = model.predict_uncertainty(column(-3, 1, 2))
    close(result.proba[0], 0.5)
    assert result.unseen.tolist() == [1, 0, 0]


@pytest.mark.parametrize("inner", [bnb.Binned(missing="level"), bnb.Hurdle(at=None)], ids=repr)
def test_a_hurdle_refuses_to_count_its_value_twice(inner):
    with pytest.raises(ValueError, match="outermost"):
        bnb.Hurdle(inner)


@pytest.mark.filterwarnings("ignore:No column carries")
@pytest.mark.parametrize("family", [bnb.Binned(missing="level"), bnb.Hurdle(bnb.Binned(), None)])
def test_empty_cells_count_even_before_the_first_value(family):
    X, y = column(*[np.nan] * 3, 1, 2, 3, 4), np.array([0, 0, 1, 0, 1, 1, 1])
    expected = bnb.NaiveBayes(family).fit(X, y).predict_proba(X)
    early, late = (bnb.NaiveBayes(family).fit(X[rows], y[rows]) for rows in np.s_[:3, 3:])
    for model in early.merge(late), late.merge(early), early.partial_fit(X[3:], y[3:]):
        close(model.predict_proba(X), expected)


@pytest.mark.filterwarnings("ignore:No column carries")
def test_a_first_batch_of_zeros_is_kept_by_a_hurdle_of_bins():
    model = bnb.NaiveBayes(bnb.Hurdle(bnb.Binned())).fit(column(0, 0, 0), [0, 0, 1])
    with pytest.warns(UserWarning, match="at one bin"):
        model.partial_fit(column(1, 2), [1, 1])
    close(model.posterior(0).at.alpha, [3, 2])


def test_thin_bins_do_not_favour_the_rare_class():
    x, y = np.append(np.arange(1, 55.0), np.zeros(4000)), np.zeros(4054, int)
    y[20], y[-200:] = 1, 1
    for family in bnb.Binned(), bnb.Binned(bins=16):
        model = bnb.NaiveBayes(family).fit(x[:, None], y)
        assert model.predict_proba(x[:54, None])[:, 1].mean() < 0.06


def spellings(days):
    import polars as pl

    zoned = days.tz_localize("UTC").tz_convert("Asia/Tokyo")
    cells = days, days.as_unit("s"), zoned, days.date, days.strftime("%Y-%m-%d")
    return [
        *(pd.DataFrame({"day": each}) for each in cells),
        pl.DataFrame({"day": list(days.date)}),
    ]


@pytest.mark.parametrize(
    "family",
    [
        bnb.Gaussian(),
        bnb.Binned(),
        bnb.Binned(["2024-01-20"]),
        bnb.Binned([pd.Timestamp(2024, 1, 20)]),
    ],
)
def test_dates_mean_the_same_however_they_are_held(family):
    frames, y = spellings(pd.date_range("2024-01-01", periods=40)), np.arange(40) // 20
    first = bnb.NaiveBayes({"day": family}).fit(frames[0], y)
    assert first.score(frames[0], y) > 0.8
    for X in frames:
        model = bnb.NaiveBayes({"day": family}).fit(X, y)
        close(
            [model.predict_proba(frames[0]), first.predict_proba(X)],
            [first.predict_proba(frames[0])] * 2,
        )
        assert model.summary()["parameter"].tolist() == first.summary()["parameter"].tolist()


@every_case
def test_plots_show_the_column(features):
    import matplotlib.pyplot as plt

    model, X, _ = fitted(features)
    name = X.columns[0]
    curves = bnb.plots.prior_posterior(model, name).lines
    assert sum(line.get_gid() == "posterior" for line in curves) == 3
    assert (
        name
        in bnb.plots.predictive_check(model, X, name).get_title(loc="left") + plt.gca().get_xlabel()
    )
    plt.close("all")


def test_plots_of_a_group_and_of_amounts():
    import matplotlib.pyplot as plt

    features = {("v", "w"): bnb.MultivariateGaussian(), "u": bnb.LogNormal()}
    model, X, y = fitted(features)
    ax = bnb.plots.decision_regions(model, X, y, ["u", "v"], resolution=20)
    assert ax.get_xlim()[0] > -X["u"].max() / 20
    with pytest.raises(ValueError, match="Name one column"):
        bnb.plots.predictive_check(model, X, ("v", "w"))
    plt.close("all")


def test_a_hurdle_names_bins_of_dates_by_date():
    X = pd.DataFrame({"paid": pd.to_datetime(["2024-01-01", None, "2024-01-03", None])})
    model = bnb.NaiveBayes(bnb.Hurdle(bnb.Binned(), at=None)).fit(X, [0, 1, 0, 1])
    assert "P((-inf, 2024-01-02])" in set(model.summary()["parameter"])


@pytest.mark.filterwarnings("error")
def test_a_group_named_out_of_the_tables_order_learns_more_and_merges():
    model, X, y = fitted(CASES["group"])
    turned = bnb.NaiveBayes(CASES["group"]).fit(X.iloc[:, ::-1], y)
    close(turned.merge(model).predict_proba(X), turned.partial_fit(X, y).predict_proba(X))


@pytest.mark.filterwarnings("error")
def test_a_group_warns_when_its_complete_rows_are_unlike_the_others():
    rng = np.random.default_rng(0)
    y, (z, noise) = rng.integers(2, size=600), rng.normal(size=(2, 600))
    X = pd.DataFrame({"a": z + 3 * y, "b": 0.8 * z + 0.6 * noise + 3 * y})
    model = bnb.NaiveBayes(bnb.MultivariateGaussian())
    with pytest.warns(UserWarning, match="differ in 'a'.*Take 'b'"):
        model.fit(X.assign(b=X["b"].where(X["a"] > 1)), y)
    # Gaps that depend on the class alone bias nothing.
    model.fit(X.assign(b=X["b"].where(rng.random(600) < 0.4 + 0.5 * y)), y)
