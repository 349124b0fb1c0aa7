"""Write a model file, and what is expected of it, for each case that has none yet.

The files prove that today's models open for good, so none is ever overwritten. Those of version 1
were written by release 0.1.0.
"""

import datetime as dt
import json
from pathlib import Path
from unittest.mock import patch

import numpy as np
import pandas as pd
from sklearn.base import BaseEstimator

import bayesnb as bnb
from bayesnb.ensemble import boosting
from bayesnb.storage import FORMAT_VERSION

BRIEF = {"draws": 60, "tune": 100, "chains": 1, "random_state": 0}
FOLDER = Path(__file__).parent / f"version-{FORMAT_VERSION}"


def estimator_names():
    names = [name for name in bnb.__all__ if name[0].isupper()]
    return [name for name in names if issubclass(getattr(bnb, name), BaseEstimator)]


def training_rows(rows=60, seed=7):
    rng = np.random.default_rng(seed)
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
    if name == "Scorecard":
        special = {"visits": [0, -1]}
        return bnb.Scorecard(False, monotone={"size": -1}, special=special, points=500, doubling=40)
    if name == "MCMCNaiveBayes":
        features |= {"size": bnb.StudentT(), "colour": bnb.Categorical(bnb.HierarchicalDirichlet())}
        features |= {("a", "b"): "drop", "note": "drop"}
        return bnb.MCMCNaiveBayes(features, draws=100, tune=200, chains=1, random_state=0)
    if name == "NaiveBayes":
        features["size"] = bnb.Gaussian(bnb.NormalInverseGamma(0, 1, 1, 1))
    return getattr(bnb, name)(features=features)


def variants():
    """Settings that the estimators' own files lack. A name starts with its estimator's."""
    colours = bnb.Dirichlet({"青": 3, "red": 1, "green": 2})
    # Release 0.1.0 took these by position and so misprinted them: its labels are not expected.
    bins = bnb.Dirichlet({"(1, inf]": 9, "(-inf, 1]": 1})
    words = {"note": bnb.Text(binary=True), ("a", "b"): bnb.Multinomial()}
    defaults = {"owner": bnb.Bernoulli(), "visits": bnb.Poisson(), **words}
    priors = {
        "size": bnb.Gaussian(bnb.NormalInverseGamma([0, 1, 2], 1, 2, 1)),
        "colour": bnb.Categorical(colours),
        "owner": bnb.Bernoulli(bnb.Beta([1, 2, 3], 2)),
        "visits": bnb.Poisson(bnb.Gamma([1, 2, 3], 1)),
        ("a", "b"): bnb.Multinomial(bnb.Dirichlet({"a": 4, "b": 1})),
        "note": "drop",
    }
    levels = {
        "size": bnb.Binned(bins=3),
        "colour": bnb.Categorical(missing="level"),
        "a": bnb.Binned([0.5, 2], prior=bnb.Dirichlet([1, 2, 3])),
        "owner": bnb.Categorical(categories=[1, 0, 2]),
        "note": bnb.Text(),
    }
    hurdles = {
        "size": bnb.Hurdle(bnb.Gaussian({"y": bnb.NormalInverseGamma(1, 1, 2, 1)}), at=None),
        "visits": bnb.Hurdle(),
        "a": bnb.Hurdle(bnb.Binned([1.5, 2.5])),
        "b": bnb.Binned(missing="level"),
        "note": bnb.Text({"x": bnb.Dirichlet({"w0": 5, "seed": 2})}),
    }
    groups = {
        ("size", "visits"): bnb.MultivariateGaussian(asinh={"visits": 1}),
        ("a", "b"): bnb.MultivariateGaussian(bnb.NormalInverseWishart([1, 2], 1, 4, 2)),
        "note": "drop",
    }
    rate = bnb.Distribution("Gamma", alpha=bnb.Distribution("Exponential", lam=0.5), beta=1)
    counts = {
        "visits": bnb.Distribution("Poisson", mu={"x": 1, "y": rate, "z": rate}),
        "note": "drop",
    }
    return {
        "NaiveBayes-hurdles": bnb.NaiveBayes(hurdles),
        "NaiveBayes-groups": bnb.NaiveBayes(groups),
        "NaiveBayes-auto": bnb.NaiveBayes("auto"),
        "NaiveBayes-defaults": bnb.NaiveBayes(defaults, smoothing="evidence"),
        "NaiveBayes-mle": bnb.NaiveBayes(defaults | {"note": "drop"}, estimate="mle"),
        "NaiveBayes-priors": bnb.NaiveBayes(priors, class_prior={"z": 0.5, "x": 0.2, "y": 0.3}),
        "NaiveBayes-levels": bnb.NaiveBayes(levels, class_prior=bnb.Dirichlet([1, 2, 3])),
        "NaiveBayes-dates": bnb.NaiveBayes(defaults, estimate="map"),
        "NaiveBayes-tokenizer": bnb.NaiveBayes({"note": bnb.Text(tokenizer=list)}),
        "NaiveBayes-bins": bnb.NaiveBayes({"size": bnb.Binned([1], prior=bins), "note": "drop"}),
        "MCMCNaiveBayes-group": bnb.MCMCNaiveBayes(
            defaults, group="colour", draws=50, tune=200, chains=1, random_state=0
        ),
        "AODE-weights": bnb.AODE("learned", features=defaults),
        "Calibrated-graph": bnb.Calibrated(bnb.TAN(features=defaults)),
        "MCMCNaiveBayes-distribution": bnb.MCMCNaiveBayes(counts, **BRIEF),
        "MCMCNaiveBayes-unlabelled": bnb.MCMCNaiveBayes({"note": "drop"}, **BRIEF),
        "Calibrated-visits": bnb.Calibrated(bnb.NaiveBayes("auto")),
        "AutoBayes-visits": bnb.AutoBayes({"size": "drop", "note": "drop"}),
        "AutoBayes-long": bnb.AutoBayes(dict.fromkeys(["visits", "a", "b", "note"], "drop")),
        "AutoBayes-encoder-text": bnb.AutoBayes(encoder=digit_counts, descriptions={"x": "w0"}),
        "AutoBayes-text": bnb.AutoBayes(bnb.Text()),
    }


def rows_for(name, *arguments):
    X, y = training_rows(*arguments)
    if name.endswith("dates"):
        y = np.array([dt.date(2020, 1, "xyz".index(label) + 1) for label in y])
    if name == "Scorecard":
        X["shop"] = [f"shop {i * (i % 9 == 2)}" for i in range(len(y))]
        return X.drop(columns="note").astype({"shop": "category"}), y == "z"
    return X[["note"]] if name.endswith("text") else X, y


def digit_counts(texts):
    return [[text.count(digit) for digit in "012345"] for text in texts]


def opened(file):
    tokenizer = list if file.stem.endswith("tokenizer") else None
    return bnb.load(file, tokenizer, encoder=digit_counts if "encoder" in file.stem else None)


def behaviour(file, rows):
    """Predict, summarise, and predict again after learning more and after forgetting some."""
    model, rows = opened(file), pd.DataFrame(rows)
    found = {"classes": list(map(str, model.classes_)), "proba": model.predict_proba(rows).tolist()}
    if hasattr(model, "summary"):
        summary = model.summary()
        found["summary"] = summary.select_dtypes(float).fillna(0).to_numpy().tolist()
        found["summary_labels"] = [
            " | ".join(map(str, row)) for row in summary.select_dtypes(exclude=float).to_numpy()
        ]
    if hasattr(model, "predict_set"):
        found["sets"] = model.predict_set(rows, 0.8).astype(int).tolist()
    # A calibrated model's update is a new fit, which a later release may do better.
    if hasattr(model, "forget"):
        X, y = rows_for(file.stem, 30, 8)
        found["updated"] = model.partial_fit(X, y).predict_proba(rows).tolist()
        found["forgotten"] = model.forget(X[:10], y[:10]).predict_proba(rows).tolist()
    return found


def write(name, model):
    file, (X, y) = FOLDER / f"{name}.bnb", rows_for(name)
    if not file.exists():
        groups = {"groups": np.arange(len(y)) // 2} if name.endswith("visits") else {}
        y = np.where(np.arange(len(y)) < 30, y, None) if name.endswith("unlabelled") else y
        # A table long enough for boosting would make a file of megabytes.
        with patch.object(boosting, "FEWEST_ROWS", 0 if name.endswith("long") else np.inf):
            model.fit(X, y, **groups).save(file)
    if not file.with_suffix(".json").exists():
        rows = json.loads(X.head(8).to_json(orient="records"))
        expected = {"rows": rows, **behaviour(file, rows)}
        file.with_suffix(".json").write_text(json.dumps(expected) + "\n")
        print("wrote", name)


if __name__ == "__main__":
    FOLDER.mkdir(exist_ok=True)
    for name, model in ({name: unfitted(name) for name in estimator_names()} | variants()).items():
        write(name, model)
