"""Partial pooling over groups."""

import inspect
import sys
from types import ModuleType

import arviz as az
import numpy as np
import pandas as pd
import pymc as pm
import pytest
from scipy import integrate, stats
from sklearn.metrics import log_loss
from support import close

import bayesnb as bnb

QUICK = {"group": "site", "draws": 150, "tune": 150, "chains": 2, "random_state": 0}
BRIEF = QUICK | {"draws": 4, "tune": 0, "chains": 1, "sampler": {"max_treedepth": 3}}
FEATURES = {"visits": bnb.Poisson(), "cost": bnb.LogNormal(), "note": bnb.Text()}
pytestmark = [
    pytest.mark.slow,
    pytest.mark.filterwarnings("ignore:.*(R-hat|effective draws|are unseen)"),
]


def sites(sizes, seed=0):
    """Draw rows, from the same sites whatever the seed."""
    world, rng = np.random.default_rng(7), np.random.default_rng(seed + 100)
    site = np.repeat(np.arange(len(sizes)), sizes)
    y = (rng.random(len(site)) < world.beta(3, 3, 12)[site]).astype(int)
    effects = world.normal(0, 0.5, (4, 12, 2))[:, site, y] + 0.7 * y
    X = {
        "site": [f"s{number:02}" for number in site],
        "size": rng.normal(effects[0]) * 1e6,
        "cost": np.exp(rng.normal(effects[1])),
        "visits": rng.poisson(np.exp(effects[2])),
        "colour": np.where(rng.logistic(effects[3]) > 0, "red", "blue"),
        "note": np.where(rng.random(len(y)) < 0.4 + 0.2 * y, "ill today", "well"),
    }
    return pd.DataFrame(X), y


@pytest.fixture(scope="module")
def model():
    return bnb.MCMCNaiveBayes(FEATURES, **QUICK).fit(*sites([4, 80, *[20] * 10]))


@pytest.fixture
def rows():
    X = sites([1] * 4, 2)[0].assign(site=["s00", "s01", "elsewhere", None])
    X.loc[0, ["cost", "colour"]] = np.nan
    return X


def test_partial_pooling_beats_one_model_and_one_a_group(model):
    (X, y), (new, truth) = sites([4, 80, *[20] * 10]), sites([100] * 12, 1)
    plain = bnb.NaiveBayes(FEATURES | {"site": "drop"})
    pooled, apart = plain.fit(X, y).predict_proba(new), np.empty((len(new), 2))
    for site, part in new.groupby("site"):
        own = X["site"] == site
        alone = bnb.NaiveBayes(plain.families_).partial_fit(X[own], y[own], classes=[0, 1])
        apart[part.index] = alone.predict_proba(part)
    rivals = min(log_loss(truth, pooled), log_loss(truth, apart))
    assert log_loss(truth, model.predict_proba(new)) < 0.92 * rivals
    assert not model.idata_["sample_stats"]["diverging"].any()


def test_class_shares_agree_with_quadrature():
    ill, size = np.array([1, 9, 4, 0]), np.array([10, 12, 5, 3])
    X = pd.DataFrame({"site": np.repeat(list("abcd"), size)})
    y = np.concatenate([np.arange(n) < k for k, n in zip(ill, size, strict=True)])
    model = bnb.MCMCNaiveBayes(**QUICK | {"draws": 500}).fit(X, y)
    share, logs = np.meshgrid(np.linspace(0.002, 0.998, 250), np.linspace(-4, 9, 200))
    a, b = (part[..., None] * np.exp(logs)[..., None] for part in (share, 1 - share))
    weights = stats.betabinom.pmf(ill, size, a, b).prod(-1) * stats.norm.pdf(logs, np.log(20), 1.5)
    means = np.dstack([(a + ill) / (a + b + size), share])
    expected = np.tensordot(weights / weights.sum(), means, 2)
    spread = np.sqrt(np.tensordot(weights / weights.sum(), (means - expected) ** 2, 2))
    effective = min(float(each.min()) for each in az.ess(model.idata_).data_vars.values())
    gap = model.predict_proba(pd.DataFrame({"site": list("abcde")}))[:, 1] - expected
    assert (np.abs(gap) < 4 * spread / np.sqrt(effective)).all()


@pytest.mark.usefixtures("uncompiled")
def test_the_program_has_scipy_s_likelihood_of_each_group(model):
    (X, y), program = sites([4, 80, *[20] * 10]), model.to_pymc()

    def evidence(prefix, column, logpdf, *names):
        variables = [program[f"{prefix}_{name}"] for name in ("likelihood", "strength", *names)]
        ours, *drawn = pm.draw(variables, 3, random_seed=0)
        groups = X[column].groupby([X["site"], y])
        theirs = [
            sum(logpdf(x, strength[0], *(v[..., k] for v in theta)) for (_, k), x in groups)
            for strength, *theta in zip(*drawn, strict=True)
        ]
        close(np.diff(ours), np.diff(theirs), 1e-6)

    def of_levels(x, strength, shares):
        counts = [(x == "blue").sum(), (x == "red").sum()]
        return stats.dirichlet_multinomial.logpmf(counts, strength * shares, len(x))

    def of_costs(x, strength, mean, variance):
        covariance = (np.eye(len(x)) + 1 / strength) * variance
        return stats.multivariate_normal.logpdf(np.log(x), mean.repeat(len(x)), covariance)

    def of_visits(x, strength, rate):
        return stats.nbinom.logpmf(x.sum(), strength, strength / (strength + len(x) * rate[0]))

    evidence("categorical", "colour", of_levels, "probability")
    evidence("lognormal", "cost", of_costs, "mean", "variance")
    evidence("poisson", "visits", of_visits, "rate")


@pytest.mark.filterwarnings("ignore:.*divergences")
@pytest.mark.usefixtures("uncompiled")
def test_a_renamed_copy_of_a_family_varies_by_group_as_it_does(monkeypatch):
    source = inspect.getsource(inspect.getmodule(bnb.Poisson))
    monkeypatch.setitem(sys.modules, "tally", copy := ModuleType("tally"))
    exec(source.replace("Poisson", "Tally"), vars(copy))
    X, y = sites([10, 10])
    X = X[["site", "visits"]]
    ours, theirs = (
        bnb.MCMCNaiveBayes({"visits": family}, **BRIEF).fit(X, y)
        for family in (bnb.Poisson(), copy.Tally())
    )
    assert "tally_strength" in theirs.idata_["posterior"]
    close(theirs.predict_proba(X), ours.predict_proba(X))


def test_each_family_predicts_from_its_group_s_own_rows(model):
    X, y = sites([4, 80, *[20] * 10])
    own = X[(X["site"] == "s03") & (y == 1)]
    drawn = {name: values.values for name, values in model.idata_["posterior"].items()}
    blank = pd.DataFrame({"site": ["s03"]}).reindex(columns=X.columns)

    def density(**cell):
        both = (model.predict_joint_log_proba(row)[0, 1] for row in (blank.assign(**cell), blank))
        return np.exp(np.subtract(*both))

    shape, rate = drawn["poisson_strength"][..., 0], drawn["poisson_rate"][..., 0, 1]
    after = shape / rate + len(own)
    close(
        density(visits=2),
        stats.nbinom.pmf(2, shape + own["visits"].sum(), after / (after + 1)).mean(),
    )
    strength, red = (
        drawn["categorical_strength"][..., 0],
        drawn["categorical_probability"][..., 1, 1],
    )
    reds = (own["colour"] == "red").sum()
    close(density(colour="red"), ((strength * red + reds) / (strength + len(own))).mean())

    names = "mean", "variance", "strength"
    mean, variance, kappa = (drawn[f"lognormal_{n}"].reshape(300, -1)[:, -1] for n in names)

    def evidence(x):
        spreads = (np.eye(len(x)) + 1 / kappa[:, None, None]) * variance[:, None, None]
        laws = zip(mean, spreads, strict=True)
        return np.array([stats.multivariate_normal.pdf(x, [m] * len(x), s) for m, s in laws])

    logs = np.log(own["cost"].to_numpy())
    close(density(cost=3.0), (evidence([*logs, np.log(3)]) / evidence(logs)).mean() / 3)
    grid = np.linspace(-2e7, 2e7, 200)
    many = blank.loc[[0] * 200].assign(size=grid)
    total = integrate.trapezoid(np.exp(model.score_samples(many)), grid)
    close(total, 1, 1e-3)


def test_a_new_group_gets_the_population_with_a_wider_interval(model, rows):
    same = rows.loc[[1] * 3].assign(site=["s01", "elsewhere", None])
    found = model.predict_uncertainty(same)
    close(found.proba[1], found.proba[2])
    odds = np.log(found.upper / (1 - found.upper) / found.lower * (1 - found.lower))[:, 1]
    assert odds[1] > 1.5 * odds[0]
    assert (found.unseen.tolist(), found.missing.tolist()) == ([0, 1, 0], [0, 0, 1])


def test_draws_average_to_the_prediction(model, rows):
    close(model.sample_proba(rows, 20_000, 0).mean(axis=0), model.predict_proba(rows), 0.007)


@pytest.mark.parametrize("draws", [None, 500])
def test_an_explanation_sums_to_the_log_odds(model, rows, draws):
    lines = model.explain(rows, 1, 0, draws=draws, random_state=0)
    close(lines.groupby("row")["log_odds"].sum(), np.diff(model.predict_log_proba(rows))[:, 0])
    site = lines[lines["column"] == "site"]
    close(site["log_odds"][2:], 0)
    assert (site["lower"][2:] < 0).all()
    assert (site["upper"][2:] > 0).all()
    assert not lines.query("row == 0 and column == 'cost'")[["lower", "upper"]].any(axis=None)


def test_fixed_class_shares_hold_in_every_group(model, rows):
    blank = rows[["site"]].reindex(columns=rows.columns)
    changed = model.with_class_prior({0: 0.9, 1: 0.1})
    close(changed.predict_proba(blank), [[0.9, 0.1]] * 4)
    evidence = [
        np.diff(m.predict_log_proba(rows) - m.predict_log_proba(blank)) for m in (model, changed)
    ]
    close(*evidence)
    close(changed.explain(rows, 1).groupby("row")["log_odds"].sum(), evidence[0][:, 0] - np.log(9))
    assert changed.summary().query("column == '(class)'")["estimate"].round(9).tolist() == [
        0.9,
        0.1,
    ]
    with pytest.raises(ValueError, match="takes probabilities"):
        model.with_class_prior(bnb.Dirichlet(2))


@pytest.mark.parametrize("shares", [None, [0.5, 0.5]])
def test_a_saved_model_answers_as_it_did(model, rows, tmp_path, shares):
    model = model.with_class_prior(shares) if shares else model
    model.save(tmp_path / "model.bnb")
    opened = bnb.load(tmp_path / "model.bnb")
    loss = [[0, 1], [5, 0]]
    assert np.array_equal(opened.decide(rows, loss).risk, model.decide(rows, loss).risk)
    pd.testing.assert_frame_equal(opened.summary(), model.summary())


def test_summary_and_plot_show_that_a_small_group_is_pulled_further(model):
    summary = model.summary()
    means = summary.query("column == 'size' and parameter == 'mean' and `class` == 1")
    population, groups = means.iloc[0], means.iloc[1:].dropna().set_index("group")
    assert groups["pull"].idxmin() == "s01"
    between = groups["alone"] + groups["pull"] * (population["estimate"] - groups["alone"])
    close(groups["estimate"] / 1e6, between / 1e6, 0.1)
    assert summary.query("column == 'note'")["pull"].isna().all()
    ax = bnb.plots.pooling(model, "size")
    close(ax.lines[-1].get_xdata(), np.sort(means["estimate"][1:]))
    with pytest.raises(ValueError, match="varies by group"):
        bnb.plots.pooling(model, "note")


@pytest.mark.parametrize(
    ("column", "label"), [("colour", "P(colour = blue)"), ("cost", "mean of log cost")]
)
def test_the_plot_names_its_column_and_its_band(model, column, label):
    ax = bnb.plots.pooling(model, column)
    assert ax.get_xlabel() == label
    assert "population's 90% interval" in [text.get_text() for text in ax.get_legend().texts]


def test_ties_within_a_group_give_a_quick_and_sound_fit():
    X, y = sites([150, 20, 20, 20])
    X = X[["site"]].assign(town=X["size"].mask(X["site"] == "s00", 2e6))
    model = bnb.MCMCNaiveBayes(**QUICK).fit(X, y)
    assert model.idata_["sample_stats"]["n_steps"].mean() < 40
    assert not model.idata_["sample_stats"]["diverging"].any()
    close(model.predict_proba(X[:1])[0, 1], y[:150].mean(), 0.1)


@pytest.mark.filterwarnings("ignore:.*divergences")
@pytest.mark.usefixtures("uncompiled")
def test_a_column_with_one_value_a_group_is_dropped():
    X, y = sites([10] * 4)
    X, number = X[["site", "size"]], X["site"].str[1:].astype(int)
    wide = X.assign(beds=(50.5 * number).mask(X.index == 3), urban=number > 1, staff=number)
    with pytest.warns(UserWarning, match="'beds'.*'staff'.*one value in each group of 'site'"):
        model = bnb.MCMCNaiveBayes({"staff": bnb.Poisson()}, **BRIEF).fit(wide, y)
    close(model.predict_proba(wide), bnb.MCMCNaiveBayes(**BRIEF).fit(X, y).predict_proba(X))
    singles = bnb.MCMCNaiveBayes(**BRIEF).fit(X.assign(site=range(40)), y)
    assert singles.families_["size"] == bnb.Gaussian()


def test_groups_that_do_not_differ_cost_little_on_skewed_columns():
    rng, y = np.random.default_rng(0), np.arange(3300) % 2
    X = pd.DataFrame(rng.lognormal(0.7 * y[:, None], 1, (3300, 3)).round(), columns=list("abc"))
    pooled = bnb.NaiveBayes(bnb.Gaussian()).fit(X[:300], y[:300]).predict_proba(X[300:])
    X["site"] = rng.integers(6, size=3300)
    grouped = bnb.MCMCNaiveBayes(bnb.Gaussian(), **QUICK).fit(X[:300], y[:300])
    assert log_loss(y[300:], grouped.predict_proba(X[300:])) < 1.03 * log_loss(y[300:], pooled)


@pytest.mark.filterwarnings("ignore:.*(divergences|evidence|dropped)")
@pytest.mark.usefixtures("uncompiled")
def test_weights_are_copies_and_odd_tables_give_probabilities():
    X, y = sites([5, 5, 1])
    X = X.drop(columns="note").assign(same=1.5, only="a", empty=np.nan)
    X.loc[2, "site"] = None
    features = {"same": bnb.Gaussian(), "only": bnb.Categorical(), "empty": bnb.Categorical()}
    features["visits"] = bnb.Poisson()
    weighted = bnb.MCMCNaiveBayes(features, **BRIEF).fit(X, y, 2.0)
    copied = bnb.MCMCNaiveBayes(features, **BRIEF).fit(pd.concat([X, X]), np.tile(y, 2))
    close(weighted.predict_proba(X), copied.predict_proba(X), 1e-5)
    assert np.isfinite(weighted.predict_uncertainty(X[:2]).lower).all()
    assert set(weighted.summary()["column"]) >= {"same", "only", "(class)"}
    by_position = bnb.MCMCNaiveBayes(**BRIEF | {"group": 1}).fit(
        [[0.5, 1], [1.5, 2], [2.5, 2]], [0, 1, 0]
    )
    close(by_position.predict_proba([[1e200, 3]]).sum(), 1)
    one_class = bnb.MCMCNaiveBayes(**BRIEF).fit(X[["site", "size"]], 0 * y)
    close(one_class.predict_proba(X[["site", "size"]]), 1)


@pytest.mark.parametrize(
    ("settings", "message"),
    [
        ({"group": "sight"}, "sight"),
        ({"group": ["site"]}, "column for group"),
        ({"features": {"size": bnb.StudentT()}}, "group cannot be combined with StudentT"),
        ({"group": "empty"}, "has no value"),
    ],
)
def test_what_cannot_be_grouped_is_refused(settings, message):
    X, y = sites([10, 10])
    with pytest.raises(ValueError, match=message):
        bnb.MCMCNaiveBayes(**BRIEF | settings).fit(X.assign(empty=None), y)
