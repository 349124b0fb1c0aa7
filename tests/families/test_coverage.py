"""On data simulated from the prior, 90% intervals must hold the truth 90% of the time."""

import numpy as np
import pytest
from scipy import stats
from scipy.special import softmax

import bayesnb as bnb

WORLDS, QUERIES = 300, 10


def categorical(rng, y, columns, levels):
    theta = rng.dirichlet(np.ones(levels), (2, columns))
    X = (rng.random((len(y), columns, 1)) > theta[y].cumsum(axis=2)[..., :-1]).sum(axis=2)
    return (
        bnb.Categorical(categories=range(levels)),
        X,
        np.log(theta[:, range(columns), X]).sum(2).T,
    )


def bernoulli(rng, y, columns, levels):
    return bnb.Bernoulli(), *categorical(rng, y, columns, 2)[1:]


def gaussian(rng, y, columns, levels):
    sd = rng.gamma(3, 1 / 2, (2, columns)) ** -0.5
    mean = rng.normal(0, sd / 2)
    X = rng.normal(mean[y], sd[y])
    family = bnb.Gaussian(bnb.NormalInverseGamma(0, 4, 3, 2))
    return family, X, stats.norm.logpdf(X[:, None], mean, sd).sum(axis=2)


def log_normal(rng, y, columns, levels):
    family, X, logs = gaussian(rng, y, columns, levels)
    return bnb.LogNormal(family.prior), np.exp(X), logs


def hurdle(rng, y, columns, levels):
    sd, theta = rng.gamma(3, 1 / 2, (2, columns)) ** -0.5, rng.random((2, columns))
    mean, is_zero = rng.normal(0, sd / 2), rng.random((len(y), columns)) < theta[y]
    X = rng.normal(mean[y], sd[y])
    rest = np.log1p(-theta) + stats.norm.logpdf(X[:, None], mean, sd)
    logs = np.where(is_zero[:, None], np.log(theta), rest).sum(axis=2)
    family = bnb.Hurdle(bnb.LogNormal(bnb.NormalInverseGamma(0, 4, 3, 2)))
    return family, np.exp(X) * ~is_zero, logs


def group(rng, y, columns, levels):
    nu = levels + 8
    covariances = stats.invwishart.rvs(nu, 8 * np.eye(levels), 2, rng)
    means = [rng.multivariate_normal(np.zeros(levels), each / 4) for each in covariances]
    laws = list(map(stats.multivariate_normal, means, covariances))
    X = np.array([law.rvs(len(y), rng) for law in laws])[y, np.arange(len(y))]
    family = bnb.MultivariateGaussian(bnb.NormalInverseWishart(0, 4, nu, 8))
    return family, X, np.transpose([law.logpdf(X) for law in laws])


def poisson(rng, y, columns, levels):
    rate = rng.gamma(2, 1, (2, columns))
    X = rng.poisson(rate[y])
    return bnb.Poisson(bnb.Gamma(2, 1)), X, stats.poisson.logpmf(X[:, None], rate).sum(axis=2)


def multinomial(rng, y, columns, levels):
    theta = rng.dirichlet(np.ones(columns), 2)
    X = rng.multinomial(2 * levels, theta[y])
    return bnb.Multinomial(), X, X @ np.log(theta).T


def text(rng, y, columns, levels):
    theta = rng.dirichlet(np.ones(columns), 2)
    X = rng.multinomial(2 * levels, theta[y])
    # The model knows only the words it has seen, and their shares among themselves.
    seen = X[:-QUERIES].any(axis=0)
    logs = X[:, seen] @ np.log(theta[:, seen] / theta[:, seen].sum(axis=1, keepdims=True)).T
    return bnb.Text(), [" ".join(np.repeat(range(columns), row).astype(str)) for row in X], logs


@pytest.mark.parametrize("size", [(15, 3, 3), (20, 20, 5), (30, 60, 8)], ids=str)
@pytest.mark.parametrize(
    "world",
    [categorical, bernoulli, gaussian, poisson, multinomial, text, log_normal, hurdle, group],
)
@pytest.mark.slow
def test_intervals_cover(world, size):
    rows, columns, levels = size
    rng = np.random.default_rng(0)
    held = []
    # With three columns a world's queries err together, so the same precision takes more worlds.
    for _ in range(WORLDS * 4 // 3 if columns == 3 else WORLDS):
        share = rng.dirichlet([1, 1])
        y = rng.choice(2, rows + QUERIES, p=share)
        family, X, logs = world(rng, y, columns, levels)
        model = bnb.NaiveBayes(family).partial_fit(X[:rows], y[:rows], classes=[0, 1])
        truth = softmax(logs[rows:] + np.log(share), axis=1)
        result = model.predict_uncertainty(X[rows:])
        # The less probable class, because floats near 1 are too coarse to compare.
        pick = np.arange(QUERIES), result.proba.argmin(axis=1)
        held.append((result.lower[pick] <= truth[pick]) & (truth[pick] <= result.upper[pick]))
    by_world = np.mean(held, axis=1)
    assert abs(by_world.mean() - 0.9) < 3 * stats.sem(by_world) < 0.035
