"""Speed against scikit-learn through the public calls, then memory, scaling and cold starts."""

import os
import subprocess
import sys
import tempfile
from functools import cache, partial

import numpy as np
import pandas as pd
import polars as pl
from scipy import sparse
from scipy.special import softmax
from sklearn.compose import make_column_transformer
from sklearn.feature_extraction.text import CountVectorizer, TfidfTransformer
from sklearn.naive_bayes import CategoricalNB, GaussianNB, MultinomialNB
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import OrdinalEncoder
from timing import best_times, heading, line, peak_bytes

import bayesnb as bnb
from bayesnb import tables as thresholds
from bayesnb.priors.estimates import ESTIMATES

ROWS = 1_000_000
rng = np.random.default_rng(0)


@cache
def floats():
    y = rng.integers(10, size=ROWS)
    return rng.standard_normal((ROWS, 50)) + rng.normal(0, 0.3, (10, 50))[y], y


@cache
def integers():
    return rng.integers(10, size=(ROWS, 50)), rng.integers(10, size=ROWS)


def zipf(words, size):
    cumulative = np.cumsum(1 / np.arange(1, words + 1))
    return rng.permutation(words)[cumulative.searchsorted(rng.random(size) * cumulative[-1])]


@cache
def documents(rows=200_000):
    words = zipf(100_000, rows * 100).astype(np.int32)
    X = sparse.csr_matrix((np.ones(len(words)), words, np.arange(rows + 1) * 100), (rows, 100_000))
    X.sum_duplicates()
    return X, rng.integers(20, size=rows)


class EncoderPipeline:
    """GaussianNB on the numbers and CategoricalNB on the encoded strings."""

    def fit(self, X, y):
        self.parts = [
            make_pipeline(make_column_transformer((step, X.columns[part])), model).fit(X, y)
            for step, part, model in [
                ("passthrough", slice(10), GaussianNB()),
                (OrdinalEncoder(), slice(10, 20), CategoricalNB()),
            ]
        ]
        return self

    def predict_proba(self, X):
        logs = [part[1].predict_joint_log_proba(part[0].transform(X)) for part in self.parts]
        return softmax(sum(logs) - self.parts[1][1].class_log_prior_, axis=1)


def race(name, model, peer, X, y, raw=None):
    fits = best_times(lambda: model.fit(X, y), lambda: peer.fit(X, y))
    predictions = best_times(lambda: model.predict_proba(X), lambda: peer.predict_proba(X))
    read = "" if raw is None else f"{best_times(lambda: [a.max() for a in raw])[0] * 1e3:.0f} ms"
    fit, predict = (f"{b / a:.1f}× ({a * 1e3:.0f} ms)" for a, b in (fits, predictions))
    line(name, type(peer).__name__, fit, read, predict)


def arrays():
    heading("Work", "Peer", "fit", "Reading once", "predict_proba")
    X, y = floats()
    model, peer = bnb.NaiveBayes(), GaussianNB()
    race("1,000,000 × 50 floats, 10 classes", model, peer, X, y, [X])
    ours, theirs = best_times(
        lambda: model.predict_proba(X[:1]), lambda: peer.predict_proba(X[:1]), repeat=1000
    )
    line("One row of those", "GaussianNB", "", "", f"{theirs / ours:.1f}× ({ours * 1e6:.0f} µs)")
    X, y = integers()
    model = bnb.NaiveBayes(bnb.Categorical())
    race("1,000,000 × 50 integers, 10 levels", model, CategoricalNB(), X, y, [X])
    X, y = documents()
    for estimate in ("map", "bayes"):
        name, model = f'200,000 × 100,000 sparse, "{estimate}"', bnb.NaiveBayes(estimate=estimate)
        race(name, model, MultinomialNB(), X, y, [X.data, X.indices])


def missing_cells():
    """The same rows with and without gaps. The fewer rows a fit has, the heavier its tails."""
    heading("5% missing ÷ complete, 50 floats", "fit", "predict_proba, 1,000,000 rows")
    X, y = floats()
    gappy = np.where(rng.random(X.shape, np.float32) < 0.05, np.nan, X)
    for n in (ROWS, 50_000, 2000):
        pairs = [(bnb.NaiveBayes(), rows) for rows in (gappy, X)]
        fits = best_times(*(partial(model.fit, rows[:n], y[:n]) for model, rows in pairs))
        predictions = best_times(*(partial(model.predict_proba, rows) for model, rows in pairs))
        cells = (f"{a / b:.2f}× ({a * 1e3:.0f} ms)" for a, b in (fits, predictions))
        line(f"Fitted on {n:,} rows", *cells)


def tf_idf():
    heading("Work", "Peer", "fit", "Reading once", "predict_proba")
    counts, y = documents(50_000)
    X = TfidfTransformer().fit_transform(counts)
    for n_classes in (2, 20):
        for estimate in ("map", "bayes"):
            name = f'50,000 × 100,000 TF-IDF, {n_classes} classes, "{estimate}"'
            model = bnb.NaiveBayes(estimate=estimate)
            race(name, model, MultinomialNB(), X, y % n_classes, [X.data, X.indices])


def frames():
    heading("Work", "Peer", "fit", "Reading once", "predict_proba")
    rows, names = 200_000, np.array([f"level {k}" for k in range(10)])
    numbers, codes, y = floats()[0][:rows, :10], integers()[0][:rows, :10], floats()[1][:rows]
    columns = {f"x{j}": numbers[:, j].copy() for j in range(10)}
    columns |= {f"c{j}": names[codes[:, j]] for j in range(10)}
    for library in (pd, pl):
        name = f"200,000 × 20 mixed, {library.__name__}"
        X = library.DataFrame(columns)
        race(name, bnb.NaiveBayes(), EncoderPipeline(), X, y, list(columns.values())[:10] * 2)
    texts = [" ".join(f"w{word}" for word in row) for row in zipf(30_000, (50_000, 40))]
    peer = make_pipeline(CountVectorizer(), MultinomialNB())
    raw = [np.frombuffer(" ".join(texts).encode(), np.uint8)]
    race("50,000 texts of 40 words", bnb.NaiveBayes(), peer, texts, y[:50_000] % 2, raw)


def scaling():
    heading(
        "Work",
        "fit memory",
        "predict memory",
        "fit, 10× rows",
        "predict, 10× rows",
        "loo ÷ predict",
    )
    for name, family, (X, y) in [
        ("floats", None, floats()),
        ("integers", bnb.Categorical(), integers()),
        ("sparse", None, documents(ROWS)),
    ]:
        line(name, *scaling_of(bnb.NaiveBayes(family), X, y))


def scaling_of(model, X, y):
    size = X.data.nbytes + X.indices.nbytes if sparse.issparse(X) else X.nbytes
    few, labels = X[: ROWS // 10], y[: ROWS // 10]
    fits = best_times(lambda: model.fit(few, labels), lambda: model.fit(X, y))
    fit_peak = peak_bytes(lambda: model.fit(X, y))[1]
    proba, peak = peak_bytes(lambda: model.predict_proba(X))
    short, whole, loo = best_times(
        lambda: model.predict_proba(few),
        lambda: model.predict_proba(X),
        lambda: model.loo_proba(X, y),
    )
    memory = f"{fit_peak / size:.1%}", f"{(peak - proba.nbytes) / size:.1%}"
    return *memory, *(f"{ratio:.1f}×" for ratio in (fits[1] / fits[0], whole / short, loo / whole))


def leave_one_out():
    """At 5,000 rows both calls are NumPy, and at 100,000 most families have kernels."""
    heading("loo ÷ predict", "Rows", *ESTIMATES)
    for name, family, (X, y) in [
        ("floats", None, floats()),
        ("integers", bnb.Categorical(), integers()),
        ("counts", bnb.Poisson(), integers()),
        ("sparse", None, documents()),
    ]:
        for n in (5000, 100_000):
            models = (bnb.NaiveBayes(family, estimate=estimate) for estimate in ESTIMATES)
            line(name, f"{n:,}", *(loo_cost(model, X[:n], y[:n]) for model in models))


def loo_cost(model, X, y):
    model.fit(X, y)
    predict, loo = best_times(partial(model.predict_proba, X), partial(model.loo_proba, X, y))
    return f"{loo / predict:.1f}×"


COLD = """
import time, numpy as np, bayesnb as bnb
X, y, model = np.random.rand({0}, 50), np.arange({0}) % 10, bnb.NaiveBayes()
start = time.perf_counter()
model.fit(X, y).predict_proba(X)
print(f"{{time.perf_counter() - start:.3f}} s", end="")
"""


def cold():
    heading("First fit and predict in a process", "Time")
    with tempfile.TemporaryDirectory() as folder:
        for name, rows in [
            ("1,000 rows", 1000),
            ("Kernels compiled", 40_000),
            ("Kernels cached", 40_000),
        ]:
            command, env = [sys.executable, "-c", COLD.format(rows)], {"NUMBA_CACHE_DIR": folder}
            line(name, subprocess.check_output(command, env=os.environ | env, text=True))
        X, y = (values[:40_000] for values in floats())
        thresholds.KERNEL_ROWS, usual = np.inf, thresholds.KERNEL_ROWS
        (seconds,) = best_times(lambda: bnb.NaiveBayes().fit(X, y).predict_proba(X))
        thresholds.KERNEL_ROWS = usual
        line("NumPy on the same 40,000 × 50", f"{seconds:.3f} s")


if __name__ == "__main__":
    parts = [arrays, missing_cells, tf_idf, frames, scaling, leave_one_out, cold]
    for part in parts:
        if part.__name__ in sys.argv or len(sys.argv) == 1:
            part()
