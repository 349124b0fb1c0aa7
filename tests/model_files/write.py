"""Write a model file and its expected predictions for each estimator that has none yet.

The files prove that today's models open for good, so none is ever overwritten.
"""

import json
from pathlib import Path

import numpy as np
import pandas as pd
from sklearn.base import BaseEstimator

import bayesnb as bnb
from bayesnb.storage.container import FORMAT_VERSION

FOLDER = Path(__file__).parent / f"version-{FORMAT_VERSION}"


def estimator_names():
    names = [name for name in bnb.__all__ if name[0].isupper()]
    return [name for name in names if issubclass(getattr(bnb, name), BaseEstimator)]


def training_rows(rows=60):
    rng = np.random.default_rng(7)
    y = np.arange(rows) % 3
    X = pd.DataFrame(
        {
            "size": rng.normal(y, 1).round(2),
            "colour": np.array(["red", "green", "青"], object)[
                (y + rng.binomial(1, 0.3, rows)) % 3
            ],
            "owner": rng.binomial(1, 0.25 + y / 4),
            "visits": rng.poisson(1 + y),
            "a": rng.poisson(1 + y),
            "b": rng.poisson(3 - y),
            "note": [" ".join(f"w{w + k}" for w in rng.integers(4, size=3)) for k in y],
        }
    )
    return X.mask(rng.random(X.shape) < 0.05), np.array(["x", "y", "z"])[y]


def unfitted(name):
    features = {
        "owner": bnb.Bernoulli(bnb.Beta(2, 1)),
        "visits": bnb.Poisson(bnb.Gamma(2, 1)),
        ("a", "b"): bnb.Multinomial(bnb.Dirichlet(1.5)),
        "note": bnb.Text(),
    }
    if name == "Calibrated":
        return bnb.Calibrated(bnb.NaiveBayes(features))
    if name == "MCMCNaiveBayes":
        features |= {"size": bnb.StudentT(), "colour": bnb.Categorical(bnb.HierarchicalDirichlet())}
        features |= {("a", "b"): "drop", "note": "drop"}
        return bnb.MCMCNaiveBayes(features, draws=100, tune=200, chains=1, random_state=0)
    if name == "NaiveBayes":
        features["size"] = bnb.Gaussian(bnb.NormalInverseGamma(0, 1, 1, 1))
    return getattr(bnb, name)(features=features)


def write(name):
    X, y = training_rows()
    model = unfitted(name).fit(X, y)
    rows = json.loads(X.head(8).to_json(orient="records"))
    expected = {
        "rows": rows,
        "classes": model.classes_.tolist(),
        "proba": model.predict_proba(pd.DataFrame(rows)).tolist(),
    }
    FOLDER.mkdir(exist_ok=True)
    model.save(FOLDER / f"{name}.bnb")
    (FOLDER / f"{name}.json").write_text(json.dumps(expected) + "\n")


if __name__ == "__main__":
    for name in estimator_names():
        if not (FOLDER / f"{name}.bnb").exists():
            write(name)
            print("wrote", name)
