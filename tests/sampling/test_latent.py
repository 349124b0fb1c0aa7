"""Rows with no label."""

from dataclasses import replace

import numpy as np
import pandas as pd
import pytest
from scipy.special import logsumexp
from support import close

import bayesnb as bnb
from bayesnb.priors.estimates import BAYES
from bayesnb.sampling.latent import _unswapped

pytestmark = [pytest.mark.slow, pytest.mark.filterwarnings("ignore:.*(effective draws|R-hat)")]
CLASSES = ["well", "ill"]
RNG = np.random.default_rng(0)
ILL = RNG.random(1000) < 0.2
RATES = np.where(ILL[:, None], [0.7, 0.9, 0.85, 0.8], [0.1, 0.05, 0.1, 0.05])
X = pd.DataFrame((RNG.random((1000, 4)) < RATES) * 1, columns=list("abcd"))
FORTY = np.where(np.arange(1000) < 40, np.where(ILL, "ill", "well"), None)
BY_CLASS = bnb.Bernoulli({"ill": bnb.Beta(4, 2), "well": bnb.Beta(2, 4)})
SETTINGS = {"draws": 500, "tune": 400, "chains": 2, "random_state": 0}


def gibbs(priors, y, sweeps=3000):
    """Draw the prevalence, the sensitivities and the false positive rates: (sweeps, 9)."""
    rng, x, ill, found = np.random.default_rng(1), X.to_numpy(), ILL, []
    for _ in range(sweeps):
        share = rng.beta(1 + ill.sum(), 1 + (~ill).sum())
        rates = [
            rng.beta(a + x[own].sum(0), b + (1 - x[own]).sum(0))
            for (a, b), own in zip(priors, (ill, ~ill), strict=True)
        ]
        one, other = (np.where(x, p, 1 - p).prod(axis=1) for p in rates)
        ill = rng.random(1000) < share * one / (share * one + (1 - share) * other)
        ill = np.where(pd.isna(y), ill, y == "ill")
        found.append([share, *rates[0], *rates[1]])
    return np.array(found[100:])


def assert_agrees(model, expected):
    """Compare means and deviations. Batches of each sampler's draws give their errors."""
    drawn = model.idata_["posterior"]
    name = next(
        name for name in drawn if name.endswith("_probability") and name != "class_probability"
    )
    rates = drawn[name].values.reshape(-1, 8, 2)[:, 1::2]
    ours = np.column_stack(
        [drawn["class_probability"].values.reshape(-1, 2)[:, 0], rates[..., 0], rates[..., 1]]
    )
    for measure in (np.mean, np.std):
        batches = [
            np.array([measure(b, axis=0) for b in np.split(d, 20)]) for d in (ours, expected)
        ]
        error = np.sqrt(sum(each.var(axis=0, ddof=1) / 20 for each in batches))
        assert (np.abs(measure(ours, axis=0) - measure(expected, axis=0)) < 4.5 * error).all()


@pytest.fixture(scope="module")
def model():
    return bnb.MCMCNaiveBayes(BY_CLASS, **SETTINGS).fit(X, None, classes=CLASSES)


@pytest.mark.filterwarnings("error:.*which class")
def test_priors_by_class_agree_with_a_gibbs_sampler(model):
    assert_agrees(model, gibbs([(4, 2), (2, 4)], np.full(1000, None)))


@pytest.mark.filterwarnings("error:.*which class")
def test_forty_labels_agree_with_a_gibbs_sampler():
    assert_agrees(bnb.MCMCNaiveBayes(**SETTINGS).fit(X, FORTY), gibbs([(1, 1), (1, 1)], FORTY))


def test_the_summary_has_the_prevalence_and_each_sensitivity(model):
    lines = model.summary(0.99).query("`class` == 'ill'").set_index("column")
    lines = lines.loc[["(class)", "a=1", "b=1", "c=1", "d=1"]]
    truth = [0.2, 0.7, 0.9, 0.85, 0.8]
    assert ((lines["lower"] < truth) & (truth < lines["upper"])).all()
    assert (lines["upper"] - lines["lower"]).max() < 0.2


def test_it_predicts_explains_diagnoses_and_is_saved(model, tmp_path):
    assert model.score(X, np.where(ILL, "ill", "well")) > 0.96
    odds = np.diff(model.predict_log_proba(X[:4]))[:, 0]
    close(model.explain(X[:4], "well", "ill").groupby("row")["log_odds"].sum(), odds, 1e-6)
    assert model.feature_importances_.argmin() == 0
    assert model.diagnose(X[ILL]).empty
    assert (
        model.with_class_prior([0.5, 0.5]).predict_proba(X[:1])[0, 0]
        > model.predict_proba(X[:1])[0, 0]
    )
    model.save(tmp_path / "m.bnb")
    assert np.array_equal(bnb.load(tmp_path / "m.bnb").predict_proba(X), model.predict_proba(X))


def test_a_dirichlet_class_prior_needs_a_new_fit(model):
    with pytest.raises(ValueError, match="needs a new fit"):
        model.with_class_prior(bnb.Dirichlet(5))


def test_equal_rows_cost_one_term(model):
    assert len(model._posterior.rows.weights) == len(X.drop_duplicates()) <= 16


def test_a_swapped_chain_is_renumbered_with_a_warning(model):
    posterior = model._posterior
    drawn = {
        name: (dims, np.stack([x[0], x[1, ..., ::-1]]))
        for name, (dims, x) in posterior.groups["posterior"].items()
    }
    dims, lp = posterior.groups["sample_stats"]["lp"]
    groups = {"posterior": drawn, "sample_stats": {"lp": (dims, lp - [[0], [9]])}}
    swapped = replace(
        posterior, groups=groups, drawn_shares=drawn["class_probability"][1].reshape(-1, 2)
    )
    with pytest.warns(UserWarning, match="chains disagree on which class.*Label more rows"):
        mended = _unswapped(swapped)
    for name, (_, values) in posterior.groups["posterior"].items():
        close(mended[name][1], values)


def test_with_nothing_to_name_the_classes_it_warns_and_keeps_them_apart():
    with pytest.warns(UserWarning, match="Nothing says which class is which.*Label a few"):
        model = bnb.MCMCNaiveBayes(bnb.Bernoulli(), **SETTINGS).fit(X, None, classes=CLASSES)
    close(np.sort(model.summary()["estimate"][:2]), [0.2, 0.8], 0.04)


@pytest.mark.usefixtures("uncompiled")
def test_the_likelihood_of_any_columns_with_gaps_and_weights_is_the_mixture():
    rng = np.random.default_rng(0)
    rows = pd.DataFrame(rng.poisson(3, (14, 7)) + 1.0, columns=list("gtphdkw")).mask(
        rng.random((14, 7)) < 0.1
    )
    features = {
        "t": bnb.StudentT(),
        "p": bnb.Poisson(),
        "h": bnb.Hurdle(at=3),
        "d": bnb.Distribution("Poisson", mu=bnb.Distribution("Gamma", alpha=2, beta=1)),
        "k": bnb.Categorical(bnb.HierarchicalDirichlet()),
        "w": bnb.Binned([3.5]),
    }
    y, weights = np.array([0, 1, 1, *[np.nan] * 11]), rng.integers(3, size=14) + 0.5
    model = bnb.MCMCNaiveBayes(
        features, draws=2, tune=0, chains=1, random_state=0, sampler={"max_treedepth": 1}
    )
    with pytest.warns(UserWarning, match="draws|divergences"):
        program = model.fit(rows, y, weights).to_pymc()
    assert model.classes_.tolist() == [0, 1]
    drawn = model.idata_["posterior"].isel(chain=0, draw=0)
    likelihood = sum(program.potentials)
    named = [v for v in program.deterministics + program.free_RVs if v.name in drawn]
    found = likelihood.eval({v: drawn[v.name].values for v in named}, on_unused_input="ignore")
    joint = model._posterior._by_draw(model._table(rows))[0] + model._posterior.exact.log_prior(
        BAYES
    )
    close(
        found,
        weights
        @ np.where(
            np.isnan(y), logsumexp(joint, axis=1), joint[range(14), np.nan_to_num(y).astype(int)]
        ),
        1e-6,
    )


def test_refusals():
    with pytest.raises(ValueError, match="classes="):
        bnb.MCMCNaiveBayes().fit(X, None)
    with pytest.raises(ValueError, match="group needs a label"):
        bnb.MCMCNaiveBayes(group="a").fit(X, FORTY)
    for other in (bnb.NaiveBayes(), bnb.TAN(), bnb.AutoBayes()):
        with pytest.raises(ValueError, match="row 40.*MCMCNaiveBayes"):
            other.fit(X, FORTY)


@pytest.mark.parametrize("other", [bnb.NaiveBayes(), bnb.Calibrated()], ids=repr)
def test_a_target_that_is_mostly_minus_one_gets_a_warning(other):
    with pytest.warns(UserWarning, match="Most of y is -1.*None or NaN"):
        other.fit(X, np.where(np.arange(1000) < 40, ILL, -1))


@pytest.mark.parametrize("mark", [-1, "", " ", "?", "NA", "nan"])
def test_a_placeholder_among_named_classes_gets_a_warning_or_is_refused(mark):
    y = pd.Series(FORTY, dtype=object).fillna(mark)
    with pytest.warns(UserWarning, match="Most of y is .*None or NaN"):
        bnb.NaiveBayes().fit(X, y)
    with pytest.raises(ValueError, match="classes has only 'ill', 'well'"):
        bnb.MCMCNaiveBayes().fit(X, y, classes=CLASSES)


def test_a_masked_label_is_unknown():
    with pytest.raises(ValueError, match="row 40.*MCMCNaiveBayes"):
        bnb.NaiveBayes().fit(X, np.ma.array(ILL * 1, mask=np.arange(1000) >= 40))


@pytest.mark.filterwarnings("error")
def test_minus_one_beside_one_is_a_class():
    assert bnb.NaiveBayes().fit(X, np.where(ILL, 1, -1)).classes_.tolist() == [-1, 1]
