"""What sampling and partial pooling buy, and what they cost."""

import argparse
import logging
import os
import warnings
from pathlib import Path

import numpy as np
import pandas as pd
import pymc as pm
from scipy.special import expit
from sklearn.metrics import log_loss
from timing import heading, line

import bayesnb as bnb
from bayesnb.families.normal.gaussian import DEFAULT_PRIOR as PRIOR

SEEDS = range(3)
TEST_ROWS = 5000


def outliers(rng, rows=200):
    """Four Normal columns; 5% of the training cells are replaced by Normal(0, 50²)."""
    y = rng.integers(2, size=rows + TEST_ROWS)
    X = rng.normal(y[:, None], 1, (len(y), 4))
    X[:rows] = np.where(rng.random((rows, 4)) < 0.05, rng.normal(0, 50, (rows, 4)), X[:rows])
    return X, y, rows


def small_classes(rng, classes=30, rows=120):
    """Six columns of eight levels, whose classes scatter around one uneven distribution."""
    bases = rng.dirichlet([0.5] * 8, 6)
    theta = np.array([rng.dirichlet(15 * base + 0.05, classes) for base in bases])
    y = np.arange(rows + TEST_ROWS) % classes
    X = (rng.random((6, len(y), 1)) > theta[:, y].cumsum(axis=2)[..., :-1]).sum(axis=2).T
    return X, y, rows


def held_out_loss(model, X, y, rows):
    return log_loss(y[rows:], model.fit(X[:rows], y[:rows]).predict_proba(X[rows:]))


def sites(rng, groups=12, rows=20, test_rows=200):
    """Class shares, four Normal columns and one of four levels all scatter from site to site."""
    site = np.tile(np.arange(groups), rows + test_rows)
    y = (rng.random(len(site)) < expit(rng.normal(0, 0.7, groups))[site]).astype(int)
    means = np.array([[0.0], [0.8]]) + rng.normal(0, 0.5, (groups, 2, 4))
    X = pd.DataFrame(rng.normal(means[site, y]), columns=list("abcd"))
    bases = np.array([[4.0, 3, 2, 1], [1, 2, 3, 4]])
    theta = np.array([[rng.dirichlet(2 * base) for base in bases] for _ in range(groups)])
    level = (rng.random((len(y), 1)) > theta[site, y].cumsum(axis=1)[:, :-1]).sum(axis=1)
    X = X.assign(level=np.array(list("pqrs"))[level], site=site)
    return X, y, np.arange(len(y)) < groups * rows


def pooling_losses(X, y, train, group):
    """Give the log loss of one model, of one a group and of group=; then the divergences."""
    y, plain, classes = np.asarray(y), X.drop(columns=group), np.unique(y)
    pooled = bnb.NaiveBayes().fit(plain[train], y[train])
    apart = np.empty((len(y), len(classes)))
    for rows in X.groupby(group).indices.values():
        own = rows[train[rows]]
        model = bnb.NaiveBayes(pooled.families_).partial_fit(plain.iloc[own], y[own], classes)
        apart[rows] = model.predict_proba(plain.iloc[rows])
    partly = bnb.MCMCNaiveBayes(group=group, random_state=0).fit(X[train], y[train])
    each = pooled.predict_proba(plain[~train]), apart[~train], partly.predict_proba(X[~train])
    divergences = int(partly.idata_["sample_stats"]["diverging"].sum())
    return [*(log_loss(y[~train], proba) for proba in each), divergences]


def pooling(options):
    heading("Data", "One model", "One a group", "group=", "Least gain", "Divergences")
    if options.table:
        X = pd.read_csv(options.table)
        y, name, group = X.pop(options.target), Path(options.table).stem, options.group
        orders = (X.sample(frac=1, random_state=seed).groupby(group).cumcount() for seed in SEEDS)
        splits = [(X, y, order.sort_index().to_numpy() < options.rows) for order in orders]
    else:
        name, group = "simulated", "site"
        splits = [sites(np.random.default_rng(seed)) for seed in range(5)]
    found = np.array([pooling_losses(*split, group) for split in splits])
    gain = (1 - found[:, 2] / found[:, :2].min(axis=1)).min()
    losses = (f"{loss:.3f}" for loss in found[:, :3].mean(axis=0))
    line(name, *losses, f"{gain:.1%}", int(found[:, 3].sum()))


def by_hand(model, draws):
    """Sample with the settings that `MCMCNaiveBayes` has by default."""
    settings = {"chains": 4, "cores": 1, "target_accept": 0.9, "nuts_sampler": "pymc"}
    return pm.sample(draws, tune=draws, model=model, progressbar=False, random_seed=0, **settings)


def penguins():
    """Give two calls that fit the manual's example of `StudentT`: ours, and one in plain PyMC."""
    X, y = bnb.datasets.load_penguins()
    island = bnb.Categorical(bnb.HierarchicalDirichlet())
    ours = bnb.MCMCNaiveBayes({"body_mass_g": bnb.StudentT(), "island": island}, random_state=0)

    def theirs():
        # The other columns are left out, since we do not sample them either.
        mass, counts = X["body_mass_g"].dropna(), pd.crosstab(y, X["island"]).to_numpy()
        species = pd.factorize(y[mass.index], sort=True)[0]
        low, median, high = mass.quantile([0.25, 0.5, 0.75])
        standard = (mass - median) / (high - low) * 1.349
        with pm.Model() as model:
            variance = pm.InverseGamma("variance", PRIOR.alpha, PRIOR.beta, shape=3)
            mean = pm.Normal("mean", 0, pm.math.sqrt(variance / PRIOR.kappa))
            nu, sigma = pm.Gamma("nu", 2, 0.1), pm.math.sqrt(variance)
            pm.StudentT("mass", nu=nu, mu=mean[species], sigma=sigma[species], observed=standard)
            shared = pm.Dirichlet("shared", np.ones(3))
            strength = pm.LogNormal("strength", np.log(3), 1.5)
            pm.DirichletMultinomial("island", counts.sum(1), strength * shared, observed=counts)
        return by_hand(model, 1000)

    return lambda: ours.fit(X, y).idata_, theirs


def fevers():
    """Do the same for the manual's example of `group`."""
    rng = np.random.default_rng(0)
    site = np.repeat(range(6), [5, 10, 20, 20, 40, 80])
    ill = rng.random(len(site)) < rng.beta(4, 6, 6)[site]
    fever = rng.normal(37 + ill + rng.normal(0, 0.3, 6)[site], 0.5)
    visits = pd.DataFrame({"site": np.array(list("ABCDEF"))[site], "fever": fever})
    ours = bnb.MCMCNaiveBayes(group="site", draws=500, tune=500, random_state=0)

    def theirs():
        counts, own = pd.crosstab(site, ill).to_numpy(), ill.astype(int)
        standard = (fever - fever.mean()) / fever.std()
        with pm.Model() as model:
            shares = pm.Dirichlet("shares", np.ones(2))
            strength = pm.LogNormal("strength", np.log(20), 1.5, shape=2)
            pm.DirichletMultinomial("ill", counts.sum(1), strength[0] * shares, observed=counts)
            variance = pm.InverseGamma("variance", PRIOR.alpha, PRIOR.beta, shape=2)
            mean = pm.Normal("mean", 0, pm.math.sqrt(variance / PRIOR.kappa))
            means = mean + pm.math.sqrt(variance / strength[1]) * pm.Normal("z", shape=(6, 2))
            pm.Normal("fever", means[site, own], pm.math.sqrt(variance)[own], observed=standard)
        return by_hand(model, 500)

    return lambda: ours.fit(visits, ill).idata_, theirs


EXAMPLES = {"StudentT": penguins, "group": fevers}


def timed(call):
    """Give the CPU seconds of a fit, with those of its compilers, and its divergences."""
    before = sum(os.times()[:4])
    divergences = int(call()["sample_stats"]["diverging"].sum())
    return sum(os.times()[:4]) - before, divergences


def speed(options):
    """The fits take turns, and each keeps its best time. The first round compiles them."""
    logging.getLogger("pymc").setLevel(logging.ERROR)
    heading("Example", "PyMC", "By hand", "MCMCNaiveBayes", "Ratio", "Divergences")
    for example in [EXAMPLES[options.example]] if options.example else EXAMPLES.values():
        rounds = np.array([list(map(timed, example())) for _ in range(options.rounds)])
        (ours, theirs), divergences = rounds[:, :, 0].min(axis=0), int(rounds[:, 0, 1].max())
        times = f"{theirs:.1f} s", f"{ours:.1f} s", f"{ours / theirs:.2f}"
        line(example.__name__, pm.__version__, *times, divergences)


def families(options):
    heading("Data", "Closed form", "Log loss", "Sampled", "Log loss")
    for world, plain, sampled in [
        (outliers, bnb.Gaussian(), bnb.StudentT()),
        (small_classes, bnb.Categorical(), bnb.Categorical(bnb.HierarchicalDirichlet())),
    ]:
        nuts = bnb.MCMCNaiveBayes(sampled, draws=500, tune=500, chains=2, random_state=0)
        before, after = (
            np.mean([held_out_loss(model, *world(np.random.default_rng(seed))) for seed in SEEDS])
            for model in (bnb.NaiveBayes(plain), nuts)
        )
        line(world.__name__, plain, f"{before:.3f}", sampled, f"{after:.3f}")


if __name__ == "__main__":
    parts = {part.__name__: part for part in (families, pooling, speed)}
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("part", nargs="?", choices=parts, help="by default, all")
    parser.add_argument("--example", choices=EXAMPLES, help="for speed; by default, both")
    parser.add_argument("--rounds", type=int, default=3, help="fits of each model, for speed")
    parser.add_argument("--table", help="a CSV file, for pooling in place of simulated rows")
    parser.add_argument("--target", help="the table's column of classes")
    parser.add_argument("--group", help="the table's column of groups")
    parser.add_argument("--rows", type=int, default=20, help="training rows a group")
    options = parser.parse_args()
    warnings.simplefilter("ignore")
    for name in [options.part] if options.part else parts:
        parts[name](options)
