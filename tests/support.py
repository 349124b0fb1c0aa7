"""Data that several test files share."""

from pathlib import Path

import numpy as np
import pandas as pd

import bayesnb as bnb

MODEL_FILES = Path(__file__).parent / "model_files"
ESTIMATES = ["mle", "map", "map-constrained", "bayes"]
NIG = bnb.NormalInverseGamma(mu=0, kappa=1, alpha=1, beta=1)

# Every family, under a fixed prior, for the columns of `mixed`.
FEATURES = {
    "size": bnb.Gaussian(NIG),
    "colour": bnb.Categorical(bnb.Dirichlet(1.5)),
    "owner": bnb.Bernoulli(bnb.Beta(2, 1)),
    "visits": bnb.Poisson(bnb.Gamma(2, 1)),
    ("a", "b", "c"): bnb.Multinomial(bnb.Dirichlet(1.2)),
    "note": bnb.Text(bnb.Dirichlet(1.0)),
    "tags": bnb.Text(binary=True),
}


def close(actual, expected, tolerance=1e-9):
    np.testing.assert_allclose(actual, expected, rtol=tolerance, atol=tolerance, equal_nan=False)


def column(*values):
    return np.array(values, dtype=float)[:, None]


def mixed(rows=40, seed=0, gaps=0.15):
    """Rows for every family, with missing cells, and with a level and words seen once."""
    rng = np.random.default_rng(seed)
    y = rng.permutation(np.arange(rows) % 3)

    def texts():
        return [" ".join(f"w{w + k}" for w in rng.zipf(1.6, rng.integers(1, 7))) for k in y]

    X = pd.DataFrame(
        {
            "size": rng.normal(y, 1 + y / 2),
            "colour": np.array(list("rgbk"))[(y + rng.binomial(2, 0.3, rows)) % 4].astype(object),
            "owner": rng.binomial(1, 0.25 + y / 4),
            "visits": rng.poisson(1 + y),
            **{name: rng.poisson(1 + (y == k)) for k, name in enumerate("abc")},
            "note": texts(),
            "tags": texts(),
        }
    )
    X = X.mask(rng.random(X.shape) < gaps)
    X.loc[rows - 1, "colour"] = "once"
    return X, np.array(["x", "y", "z"])[y]


def amounts(y, seed=0, gaps=0.06):
    """Three correlated numbers, of which `u` is positive and skewed, and a debt that is often 0."""
    rng, k = np.random.default_rng(seed), np.unique(y, return_inverse=True)[1]
    u, v, w = rng.normal(size=(3, len(k))) + rng.normal(size=len(k)) + np.outer([0.5, -1, 1], k)
    debt = rng.lognormal(k / 2) * (rng.random(len(k)) < 0.5 + 0.15 * k)
    X = pd.DataFrame({"u": np.exp(u), "v": v, "w": w, "debt": debt})
    return X.mask(rng.random(X.shape) < gaps)


def only(key, X):
    """The columns of one entry of FEATURES."""
    return X[list(key) if isinstance(key, tuple) else [key]]


def refit_without_each_row(make, X, y):
    everyone = np.arange(len(y))
    return np.vstack(
        [
            make()
            .partial_fit(X.iloc[everyone != i], y[everyone != i], classes=np.unique(y))
            .predict_proba(X.iloc[[i]])
            for i in everyone
        ]
    )
