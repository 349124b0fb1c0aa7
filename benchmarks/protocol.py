"""The quality protocol, its data and its scikit-learn peers.

The data folder holds index.json, tabular/ and text/, as docs/figures.md describes.
"""

import argparse
import json
import time
import warnings
from pathlib import Path

import numpy as np
import pandas as pd
from scipy.special import softmax
from sklearn.ensemble import HistGradientBoostingClassifier
from sklearn.linear_model import LogisticRegression
from sklearn.naive_bayes import CategoricalNB, GaussianNB

SEEDS = range(3)
CLIP = 1e-15


def arguments(description):
    warnings.simplefilter("ignore")
    parser = argparse.ArgumentParser(description=description)
    parser.add_argument("data", type=Path, help="the folder that holds index.json")
    return parser


def run_parts(description, *parts):
    """Call each of these with the data folder, or only those that --only names."""
    named = {part.__name__: part for part in parts}
    parser = arguments(description)
    parser.add_argument("--only", nargs="+", choices=named, default=list(named))
    options = parser.parse_args()
    for name in options.only:
        named[name](options.data)


def data_sets(folder, kind):
    """Yield (name, X, y) for each "tabular" or "text" set, by name."""
    for entry in sorted(json.loads((folder / "index.json").read_text()), key=lambda e: e["name"]):
        if entry["file"].startswith(f"{kind}/"):
            strings = dict.fromkeys([*entry["categorical"], *entry["text"], "class"], str)
            table = pd.read_csv(
                folder / entry["file"], dtype=strings, keep_default_na=False, na_values=[""]
            )
            if kind == "text":
                table = table.dropna().drop_duplicates("text")
            yield entry["name"], table, table.pop("class").to_numpy()


def for_choosing(names):
    """The two thirds of the tables on which defaults were chosen; the rest only confirm them."""
    return [name for place, name in enumerate(sorted(names)) if place % 3 != 2]


def split(X, y, n, seed, most_tested=1000):
    order = np.random.default_rng(seed).permutation(len(y))
    train, rest = np.split(order, [min(n, int(0.7 * len(y)))])
    test = rest[np.isin(y[rest], list(set(y[train])))][:most_tested]
    return X.iloc[train], y[train], X.iloc[test], y[test]


def measure(model, X, y, X_test, y_test):
    start = time.perf_counter()
    model.fit(X, y)
    seconds = time.perf_counter() - start
    proba = model.predict_proba(X_test)
    assert np.isfinite(proba).all()
    truth = np.arange(len(y_test)), model.classes_.searchsorted(y_test)
    accuracy = np.mean(proba.argmax(axis=1) == truth[1])
    result = {
        "log_loss": -np.log(proba[truth].clip(CLIP)).mean(),
        "accuracy": accuracy,
        "overconfidence": proba.max(axis=1).mean() - accuracy,
        "seconds": seconds,
    }
    if hasattr(model, "predict_set"):
        sets = model.predict_set(X_test)
        result |= {"coverage": sets[truth].mean(), "set_size": sets.sum(axis=1).mean()}
    return result


def run(models, folder, n, seeds=SEEDS, wanted=lambda X, y: True):
    """Average each model's measures over the seeds: a frame indexed by (model, table)."""
    records = [
        {"model": label, "table": name, **measure(make(), *split(X, y, n, seed))}
        for name, X, y in data_sets(folder, "tabular")
        if wanted(X, y)
        for seed in seeds
        for label, make in models.items()
    ]
    return pd.DataFrame(records).groupby(["model", "table"], sort=False).mean()


def ratios(results, model, peer):
    """Each table's log loss against a peer's."""
    return (results.loc[model, "log_loss"] + 0.01) / (results.loc[peer, "log_loss"] + 0.01)


def geometric_mean(values):
    return float(np.exp(np.log(values).mean()))


class Peer:
    """Mean-imputed numbers, and categories with missing as a level."""

    def fit(self, X, y):
        numbers = X.select_dtypes("number")
        self.means = numbers.mean().fillna(0)
        self.scales = numbers.fillna(self.means).std(ddof=0).replace(0, 1)
        self.levels = {c: pd.Index(X[c].fillna("").unique()) for c in X if c not in numbers}
        self.classes_ = np.unique(y)
        self.learn(*self.encode(X), y)
        return self

    def encode(self, X):
        """Return numbers, and codes in which 0 is an unseen level."""
        codes = [levels.get_indexer(X[c].fillna("")) + 1 for c, levels in self.levels.items()]
        numbers = X[self.means.index].fillna(self.means).to_numpy(float)
        return numbers, np.array(codes, dtype=int).reshape(-1, len(X)).T

    def predict_proba(self, X):
        return self.answer(*self.encode(X))


class PeerNaiveBayes(Peer):
    def learn(self, numbers, codes, y):
        sizes = [len(levels) + 1 for levels in self.levels.values()]
        pairs = (GaussianNB(), numbers), (CategoricalNB(min_categories=sizes), codes)
        self.parts = [model.fit(X, y) if X.size else None for model, X in pairs]
        self.log_prior = np.log(np.unique(y, return_counts=True)[1] / len(y))

    def answer(self, *inputs):
        pairs = zip(self.parts, inputs, strict=True)
        logs = [part.predict_joint_log_proba(X) - self.log_prior for part, X in pairs if part]
        return softmax(sum(logs) + self.log_prior, axis=1)


class PeerLogistic(Peer):
    def design(self, numbers, codes):
        pairs = zip(codes.T, self.levels.values(), strict=True)
        hot = [np.eye(len(levels) + 1)[column, 1:] for column, levels in pairs]
        return np.hstack([(numbers - self.means.to_numpy()) / self.scales.to_numpy(), *hot])

    def learn(self, numbers, codes, y):
        self.model = self.make().fit(self.design(numbers, codes), y)

    def make(self):
        return LogisticRegression()

    def answer(self, numbers, codes):
        return self.model.predict_proba(self.design(numbers, codes))


class PeerBoosting(PeerLogistic):
    def make(self):
        return HistGradientBoostingClassifier()
