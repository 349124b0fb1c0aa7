"""What sampling and partial pooling buy, and what they cost."""

import argparse
import os
import subprocess
import sys
import warnings
from pathlib import Path
from tempfile import TemporaryDirectory

import numpy as np
import pandas as pd
from scipy.special import expit
from sklearn.metrics import log_loss
from timing import heading, line

import bayesnb as bnb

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


PENGUINS = """
import bayesnb as bnb
features = {"body_mass_g": bnb.StudentT(), "island": bnb.Categorical(bnb.HierarchicalDirichlet())}
bnb.MCMCNaiveBayes(features, random_state=0).fit(*bnb.datasets.load_penguins())
"""


def process_seconds(source, cache):
    """Give the CPU time of a new Python, with its compilers, that fits the manual's example."""
    settings = {"PYTHONPATH": str(source), "PYTENSOR_FLAGS": f"base_compiledir={cache}"}
    before = sum(os.times()[2:4])
    subprocess.run(
        [sys.executable, "-c", PENGUINS], env=os.environ | settings, cwd=cache, check=True
    )
    return sum(os.times()[2:4]) - before


def first_sample(options):
    heading("Compiler's cache", "Release", "This", "Ratio")
    sources = Path(options.release).resolve(), Path(bnb.__file__).parents[1]
    with TemporaryDirectory() as theirs, TemporaryDirectory() as ours:
        for state in ("cold", "warm"):
            before, after = map(process_seconds, sources, (theirs, ours))
            line(state, f"{before:.1f} s", f"{after:.1f} s", f"{after / before:.2f}")


def step_seconds(rows):
    X, y, _ = sites(np.random.default_rng(0), rows=rows // 12, test_rows=0)
    model = bnb.MCMCNaiveBayes(group="site", draws=500, tune=500, random_state=0).fit(X, y)
    statistics = model.idata_["sample_stats"]
    return float(statistics["process_time_diff"].mean())


def growth(options):
    small, large = step_seconds(1200), step_seconds(120_000)
    print(f"\nWith 12 groups, a draw at 120,000 rows costs {large / small:.2f} of one at 1,200.")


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
    parts = {part.__name__: part for part in (families, pooling, growth, first_sample)}
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("part", nargs="?", choices=parts, help="by default, all that can run")
    parser.add_argument("--release", help="a checkout of the release, for first_sample")
    parser.add_argument("--table", help="a CSV file, for pooling in place of simulated rows")
    parser.add_argument("--target", help="the table's column of classes")
    parser.add_argument("--group", help="the table's column of groups")
    parser.add_argument("--rows", type=int, default=20, help="training rows a group")
    options = parser.parse_args()
    if options.part == "first_sample" and not options.release:
        parser.error("first_sample needs --release")
    warnings.simplefilter("ignore")
    for name in [options.part] if options.part else parts:
        if name != "first_sample" or options.release:
            parts[name](options)
