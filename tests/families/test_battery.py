"""One battery of laws, run on every family and on all of them together."""

import numpy as np
import pytest
from exponential import Exponential
from scipy import integrate, stats
from scipy.special import gammaln
from support import (
    ESTIMATES,
    FEATURES,
    NIG,
    amounts,
    close,
    column,
    mixed,
    only,
    refit_without_each_row,
)

import bayesnb as bnb
from bayesnb.families import Family

pytestmark = pytest.mark.filterwarnings("ignore:.*impossible in every class")
DEFAULTS = {"size": bnb.Gaussian(), "visits": bnb.Poisson()}
FIXED = {str(key): {key: family} for key, family in FEATURES.items()} | {"all": FEATURES}
FIXED["binned"] = {"size": bnb.Binned([0, 1, 2.5], prior=bnb.Dirichlet(1.5))}
NIW = bnb.NormalInverseWishart([0, 1, 2], 0.5, 4, np.eye(3) + 0.5)
GROUP = "u", "v", "w"
FIXED |= {
    "a new family": {"u": Exponential(bnb.Gamma(2, 1))},
    "hurdle of it": {"debt": bnb.Hurdle(Exponential())},
    "log-normal": {"u": bnb.LogNormal(NIG)},
    "hurdle": {"debt": bnb.Hurdle(bnb.LogNormal(NIG), prior=bnb.Beta(2, 3))},
    "hurdle of counts": {"visits": bnb.Hurdle(FEATURES["visits"], at=1)},
    "hurdle of bins": {"debt": bnb.Hurdle(bnb.Binned([1, 3], prior=bnb.Dirichlet(1.5)))},
    "two hurdles": {"debt": bnb.Hurdle(bnb.Hurdle(bnb.Gaussian(NIG)), at=None)},
    "gap bin": {"size": bnb.Binned([0, 1], prior=bnb.Dirichlet(1.5), missing="level")},
    "group": {GROUP: bnb.MultivariateGaussian(NIW)},
    "asinh group": {GROUP: bnb.MultivariateGaussian(NIW, asinh={"u": 0.5})},
}
DEFAULTS |= {"debt": bnb.Hurdle(), GROUP: bnb.MultivariateGaussian(asinh={"u": 1})}
CASES = FIXED | {"defaults": DEFAULTS, "gap level": {"colour": bnb.Categorical(missing="level")}}
every_case = pytest.mark.parametrize("features", CASES.values(), ids=CASES)
fixed_priors = pytest.mark.parametrize("features", FIXED.values(), ids=FIXED)
every_estimate = pytest.mark.parametrize("estimate", ESTIMATES)


def rows_for(features, **options):
    X, y = mixed(**options)
    X = X.join(amounts(y, options.get("seed", 0)))
    return X[[name for key in features for name in only(key, X)]], y


def same(first, second, features):
    queries, _ = rows_for(features, seed=99)
    assert first.classes_.tolist() == second.classes_.tolist()
    close(first.predict_joint_log_proba(queries), second.predict_joint_log_proba(queries))
    close(first.log_evidence(), second.log_evidence())


def test_every_family_with_a_closed_form_is_in_the_battery():
    classes = [getattr(bnb, name) for name in bnb.__all__ if name[0].isupper()]
    tested = {type(family) for features in FIXED.values() for family in features.values()}
    assert {kind for kind in classes if issubclass(kind, Family)} - tested == {
        bnb.StudentT,
        bnb.Distribution,
    }


@every_case
@every_estimate
@pytest.mark.parametrize("seed", range(2))
def test_batches_merges_weights_and_forgetting_equal_one_fit(features, estimate, seed):
    def make():
        return bnb.NaiveBayes(features, estimate=estimate)

    X, y = rows_for(features, seed=seed)
    rng = np.random.default_rng(seed)
    whole = make().fit(X, y)

    streamed = make()
    for rows in np.split(np.argsort(y)[::-1], [1, 2, *sorted(rng.choice(range(3, 40), 2, False))]):
        streamed.partial_fit(X.iloc[rows], y[rows])
    same(streamed, whole, features)
    same(make().fit(X[:7], y[:7]).merge(make().fit(X[7:], y[7:])), whole, features)

    weights = rng.integers(0, 4, len(y))
    copies = np.repeat(np.arange(len(y)), weights)
    same(make().fit(X, y, weights), make().fit(X.iloc[copies], y[copies]), features)

    more, labels = rows_for(features, seed=seed + 10)
    labels[:3], weights = "w", rng.random(len(y))
    streamed.partial_fit(more, labels, sample_weight=weights).forget(more, labels, weights)
    same(streamed, whole, features)
    same(streamed.forget(X[25:], y[25:]), make().fit(X[:25], y[:25]), features)


@every_case
def test_draws_average_to_the_predictive(features):
    model = bnb.NaiveBayes(features).fit(*rows_for(features, rows=12))
    queries, _ = rows_for(features, rows=10, seed=5)
    draws = model.sample_proba(queries, draws=20_000, random_state=0)
    error = draws.std(axis=0) / np.sqrt(len(draws))
    assert (np.abs(draws.mean(axis=0) - model.predict_proba(queries)) < 5 * error + 1e-4).all()


@fixed_priors
@every_estimate
def test_leave_one_out_equals_refits(features, estimate):
    def make():
        return bnb.NaiveBayes(features, estimate=estimate)

    X, y = rows_for(features, rows=18)
    y[0] = "w"
    close(make().fit(X, y).loo_proba(X, y), refit_without_each_row(make, X, y))


@pytest.mark.parametrize("size", [FEATURES["size"], FIXED["binned"]["size"]], ids=repr)
def test_evidence_is_the_sum_of_one_at_a_time_predictives(size):
    features = {key: family for key, family in FEATURES.items() if key not in ("note", "tags")}
    features["size"] = size
    features["colour"] = bnb.Categorical(categories=[*"rgbk", "once"])
    X, y = rows_for(features, rows=25)
    nothing = X[:1].mask(np.ones(X[:1].shape, bool))
    model = bnb.NaiveBayes(features).partial_fit(nothing, y[:1], classes=y)
    total = np.log(1 / 3)
    for i in range(len(y)):
        total += model.predict_joint_log_proba(X[i : i + 1])[0, model.classes_ == y[i]][0]
        model.partial_fit(X[i : i + 1], y[i : i + 1])
    close(model.log_evidence(), total)


def likelihood(family, X, row, **settings):
    """p(row | X) in a model of one class."""
    model = bnb.NaiveBayes(family, **settings).fit(X, np.zeros(len(X)))
    return np.exp(model.predict_joint_log_proba([row])[0, 0]), np.exp(model.log_evidence())


def test_gaussian_against_quadrature():
    mu, variance = np.meshgrid(np.linspace(-25, 25, 2001), np.geomspace(0.05, 1e3, 801))
    prior = stats.invgamma.pdf(variance, 3, scale=2) * stats.norm.pdf(mu, 1, np.sqrt(variance / 2))

    def evidence(*values):
        joint = prior * np.prod([stats.norm.pdf(x, mu, np.sqrt(variance)) for x in values], axis=0)
        return integrate.simpson(integrate.simpson(joint, x=mu[0]), x=variance[:, 0])

    family = bnb.Gaussian(bnb.NormalInverseGamma(1, 2, 3, 2))
    predictive, marginal = likelihood(family, column(0.5, 2, 3), [1.2])
    close(
        [marginal / evidence(0.5, 2, 3), predictive * marginal / evidence(0.5, 2, 3, 1.2)], 1, 1e-5
    )


def test_default_gaussian_prior():
    X, y = column(0, 2, 3, 9), [0, 0, 1, 1]
    spelled = bnb.Gaussian(bnb.NormalInverseGamma(X.mean(), 0.1, 1, X.var() / 4))
    close(*(bnb.NaiveBayes(f).fit(X, y).predict_joint_log_proba(X) for f in (None, spelled)))


def test_poisson_against_scipy():
    family, X = bnb.Poisson(bnb.Gamma(2, 3)), column(1, 4, 0)
    close(likelihood(family, X, [3])[0], stats.nbinom.pmf(3, 7, 6 / 7))
    for estimate, rate in [("mle", 5 / 3), ("map", 7 / 6), ("map-constrained", 1)]:
        close(likelihood(family, X, [3], estimate=estimate)[0], stats.poisson.pmf(3, rate))


def test_bernoulli_and_categorical_against_scipy():
    close(likelihood(bnb.Bernoulli(bnb.Beta(2, 5)), column(1, 1, 0), [1])[0], stats.beta.mean(4, 6))
    family = bnb.Categorical(bnb.Dirichlet({"a": 1, "b": 2, "c": 3}))
    close(likelihood(family, [["a"], ["c"]], ["c"])[0], stats.dirichlet.mean([2, 2, 4])[2])


def test_binned_against_scipy():
    family, X = bnb.Binned([0, 2], prior=bnb.Dirichlet([1, 2, 3])), column(-4, 0, 0.1, 2, 2, 9)
    each_bin = [likelihood(family, X, [x])[0] for x in (0, 2, 2.1)]
    close(each_bin, stats.dirichlet.mean([3, 5, 4]))


@pytest.mark.parametrize("scale", [1, 10_000])
def test_multinomial_against_scipy(scale):
    row = np.array([2, 0, 3])
    coefficient = np.exp(gammaln(6) - gammaln(row + 1).sum())
    expected = stats.dirichlet_multinomial.pmf(row, np.array([4, 1, 2]) * scale + 0.5, 5)
    X = np.array([[3, 1, 0], [1, 0, 2]]) * scale
    close(likelihood(bnb.Multinomial(bnb.Dirichlet(0.5)), X, row)[0] * coefficient, expected)


def test_text_is_a_multinomial_over_its_words():
    as_counts = likelihood(bnb.Multinomial(), [[2, 1, 0], [0, 1, 1]], [2, 0, 1])
    close(likelihood(bnb.Text(), ["a b a", "b c"], "a c a unseen"), as_counts)
    as_sets = likelihood(bnb.Multinomial(), [[1, 1, 0], [0, 1, 1]], [1, 0, 1])
    close(likelihood(bnb.Text(binary=True), ["a b a", "b c"], "a c a"), as_sets)


@every_estimate
def test_finite_input_gives_finite_probabilities(estimate):
    extremes = column(0, 1e-320, -1e-200, 1, 1e154, -1e200, 1.7e308, -1.7e308)
    for family in (
        bnb.Gaussian(),
        FEATURES["size"],
        bnb.MultivariateGaussian(),
        bnb.Hurdle(bnb.Gaussian()),
    ):
        for X in (
            column(0, 2, 3, 5),
            extremes[:4],
            extremes[4:],
            extremes[::2],
            extremes[[0, 1, 1, 0]],
        ):
            model = bnb.NaiveBayes(family, estimate=estimate).fit(X, [0, 0, 1, 1])
            close(model.predict_proba(extremes).sum(axis=1), 1)
            close(model.sample_proba(extremes, draws=20, random_state=0).sum(axis=2), 1)
