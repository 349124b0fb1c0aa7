"""What sampling buys, and what a NUTS step costs as the rows grow."""

import warnings

import numpy as np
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


def step_seconds(rows):
    rng = np.random.default_rng(0)
    y = rng.integers(3, size=rows)
    X = np.hstack([rng.normal(y[:, None], 1, (rows, 5)), rng.integers(2, size=(rows, 3))])
    statistics = bnb.MCMCNaiveBayes(chains=2, random_state=0).fit(X, y).idata_["sample_stats"]
    return float(statistics["perf_counter_diff"].median())


if __name__ == "__main__":
    warnings.simplefilter("ignore")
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
    small, large = step_seconds(1000), step_seconds(100_000)
    print(f"\nA NUTS step at 100,000 rows costs {large / small:.2f} of one at 1,000.")
