"""AutoBayes beside CatBoost and a text model; learning in batches; and the cost of reasons."""

import numpy as np
import pandas as pd
import protocol
from protocol import geometric_mean, ratios
from sklearn.datasets import load_breast_cancer, make_classification
from sklearn.feature_extraction.text import TfidfVectorizer
from sklearn.linear_model import LogisticRegression
from sklearn.pipeline import make_pipeline
from timing import best_times, heading, line

import bayesnb as bnb

KINDS = bnb.Calibrated, bnb.AutoBayes


class CatBoost:
    def fit(self, X, y, trees=None):
        from catboost import CatBoostClassifier

        self.labels = list(X.select_dtypes(exclude="number"))
        self.model = CatBoostClassifier(
            trees, verbose=False, allow_writing_files=False, thread_count=1
        )
        self.classes_ = self.model.fit(self.filled(X), y, self.labels).classes_
        return self

    def filled(self, X):
        return X.fillna(dict.fromkeys(self.labels, ""))

    def predict_proba(self, X):
        return self.model.predict_proba(self.filled(X))


class Fitted:
    """Lets `protocol.measure` score a model as it stands."""

    def __init__(self, model):
        self.classes_, self.predict_proba = model.classes_, model.predict_proba
        self.predict_set = model.predict_set

    def fit(self, X, y):
        return self


def catboost(folder):
    """One seed and one thread. CatBoost takes minutes on many classes or columns."""

    def is_small(X, y):
        return len(set(y)) <= 3 and X.shape[1] <= 30

    models = {"ours": bnb.AutoBayes, "peer": CatBoost}
    heading("AutoBayes ÷ CatBoost", "Log loss", "Tables won", "Fit time")
    for n in (50, 1000):
        results = protocol.run(models, folder, n, seeds=[0], wanted=is_small)
        losses, seconds = ratios(results, "ours", "peer"), results["seconds"]
        speed = geometric_mean(seconds["peer"] / seconds["ours"])
        won = f"{sum(losses < 1)} of {len(losses)}"
        line(f"n = {n}", f"{geometric_mean(losses):.2f}", won, f"1/{speed:.0f}")


def texts(folder):
    heading("AutoBayes ÷ the peer", "100 rows", "2,000 rows")
    every = []
    for name, X, y in protocol.data_sets(folder, "text"):
        longest = 2 if X["text"].str.contains("[一-鿿]").mean() > 0.5 else 4
        grams = TfidfVectorizer(analyzer="char", ngram_range=(1, longest), sublinear_tf=True)
        for n in (100, 2000):
            splits = [protocol.split(X["text"], y, n, seed) for seed in protocol.SEEDS]
            ours, peer = (
                np.mean([protocol.measure(model, *split)["log_loss"] for split in splits]) + 0.01
                for model in (bnb.AutoBayes(), make_pipeline(grams, LogisticRegression(C=30)))
            )
            every.append(ours / peer)
        line(name, *(f"{ratio:.2f}" for ratio in every[-2:]))
    print(f"\nOverall: {geometric_mean(every):.2f}")


def in_batches(model, X, y, count):
    for rows in np.array_split(np.arange(len(y)), count):
        model.partial_fit(X.iloc[rows], y[rows])
    return model


def batches(folder):
    """The change moves each label to the next class."""
    records = []
    for _, X, y in protocol.data_sets(folder, "tabular"):
        if len(y) < 800:
            continue
        X, y, *test = protocol.split(X, y, 1000, 0)
        classes, codes = np.unique(y, return_inverse=True)
        half = len(y) // 2
        new = X[half:], y[half:]
        for kind in KINDS:
            faded = kind().fit(X[:half], np.roll(classes, 1)[codes[:half]]).fade(0.001)
            fresh = kind().partial_fit(*new, classes)
            models = in_batches(kind(), X, y, 10), kind().fit(X, y), faded.partial_fit(*new), fresh
            found = [protocol.measure(Fitted(model), None, None, *test) for model in models]
            a, b, c, d = (each["log_loss"] + 0.01 for each in found)
            records.append((kind.__name__, a / b, found[0]["coverage"], c / d))
    heading("", "Ten batches ÷ one fit", "Their 90% sets cover", "Faded ÷ new rows alone")
    for name, part in pd.DataFrame(records).groupby(0, sort=False):
        batched, faded = (f"{geometric_mean(part[j]):.2f} ({part[j].max():.2f})" for j in (1, 3))
        line(name, batched, f"{part[2].mean():.2f} ({part[2].min():.2f})", faded)


def named(folder, wanted):
    return next((X, y) for name, X, y in protocol.data_sets(folder, "tabular") if name == wanted)


def single_row(folder):
    X, y, new, _ = protocol.split(*named(folder, "credit-g"), 1000, 0)
    row, models = new[:1], [bnb.AutoBayes().fit(X, y), CatBoost().fit(X, y, 300).model]
    calls = (lambda model=model: model.predict_proba(row) for model in models)
    ours, peer = best_times(*calls, rounds=10, repeat=30)
    print(f"\nOne row of credit-g ÷ CatBoost's time: {ours / peer:.1f} ({ours * 1e3:.1f} ms)")


def converged_shares(model, rows, pairs=400):
    """Fill the cells in random orders and their reverses, through predict_log_proba alone."""
    rng, width, total = np.random.default_rng(0), rows.shape[1], 0
    for _ in range(pairs):
        forward = rng.permutation(width)
        for order in (forward, forward[::-1]):
            shown = order.argsort() < np.arange(width + 1)[:, None, None]
            logs = model.predict_log_proba(np.where(shown, rows, np.nan).reshape(-1, width))
            total += np.diff(np.diff(logs).reshape(width + 1, -1), axis=0)[order.argsort()]
    return total.T / (2 * pairs)


def reasons(folder):
    X, y = load_breast_cancer(return_X_y=True)
    train, test = np.split(np.random.default_rng(0).permutation(len(y))[:460], [400])
    model = bnb.AutoBayes().fit(X[train], y[train])
    true = np.abs(converged_shares(model, X[test]))
    shares = model.explain(X[test])["log_odds"].abs().to_numpy().reshape(len(test), -1)[:, 1:]
    right = true[range(len(test)), shares.argmax(axis=1)] >= 0.95 * true.max(axis=1)
    print(f"\nThe strongest reason is within 5% of the true one in {right.mean():.0%} of rows")

    X, y = make_classification(1000, 500, n_informative=20, random_state=0)
    wide = bnb.AutoBayes().fit(X, y)
    print(f"One row of 500 columns: {best_times(lambda: wide.explain(X[:1]), rounds=1)[0]:.2f} s")

    X, y, new, _ = protocol.split(*named(folder, "adult"), 1000, 0)
    model = bnb.AutoBayes().fit(X, y)
    for rows in (new[:1], new[:200]):
        calls = (lambda c=call, r=rows: c(r) for call in (model.explain, model.predict_proba))
        print(f"explain ÷ predict_proba, {len(rows):,} rows: {np.divide(*best_times(*calls)):.0f}")


if __name__ == "__main__":
    protocol.run_parts(__doc__, texts, batches, single_row, reasons, catboost)
