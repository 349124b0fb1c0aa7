"""How often 90% intervals hold true probabilities, on real rows with labels drawn from a truth."""

import numpy as np
import pandas as pd
import protocol
from scipy.special import expit
from sklearn.ensemble import HistGradientBoostingClassifier
from sklearn.linear_model import LogisticRegression
from timing import heading, line

import bayesnb as bnb

FEWEST_ROWS, TESTED, REFITS = 800, 150, 40
SIZES = 50, 500, 5000


class Booster(protocol.PeerLogistic):
    def make(self):
        return HistGradientBoostingClassifier(max_depth=3, max_iter=60, early_stopping=False)


def problems(folder, seeds=2):
    """Yield the table's name, n, the training rows and labels, and test rows with their truth."""
    for name, X, y in protocol.data_sets(folder, "tabular"):
        if len(y) < FEWEST_ROWS:
            continue
        truth = (
            sum(kind().fit(X, y).predict_proba(X) for kind in (protocol.PeerLogistic, Booster)) / 2
        )
        for n in (size for size in SIZES if size < 2 * len(y)):
            for seed in range(seeds):
                rng = np.random.default_rng(seed)
                labels = (rng.random((len(y), 1)) > truth.cumsum(axis=1)[:, :-1]).sum(axis=1)
                train, test = np.split(rng.permutation(len(y))[: n + TESTED], [-TESTED])
                yield (
                    name,
                    n,
                    X.iloc[train],
                    labels[train],
                    X.iloc[test],
                    truth[test][:, np.unique(labels[train])],
                )


def ours(kind):
    def intervals(X, y, new):
        result = kind().fit(X, y).predict_uncertainty(new)
        return result.proba, result.lower, result.upper

    return intervals


def refitted_logistic(X, y, new):
    peer, rng = protocol.PeerLogistic().fit(X, y), np.random.default_rng(0)
    train, test = (peer.design(*peer.encode(rows)) for rows in (X, new))
    fits = (LogisticRegression().fit(train, y, rng.exponential(size=len(y))) for _ in range(REFITS))
    draws = [fit.predict_proba(test) for fit in fits]
    return peer.predict_proba(new), *np.quantile(draws, [0.05, 0.95], axis=0)


def judge(truth, proba, lower, upper):
    """Give the coverage, width and interval score for each row's top class."""
    top = np.arange(len(truth)), proba.argmax(axis=1)
    t, low, high = truth[top], lower[top], upper[top]
    miss = (low - t).clip(min=0) + (t - high).clip(min=0)
    return np.mean([miss == 0, high - low, high - low + 20 * miss], axis=1)


def coverage(folder):
    methods = {
        kind.__name__: ours(kind) for kind in (bnb.NaiveBayes, bnb.Calibrated, bnb.AutoBayes)
    }
    methods["Refitted logistic regression"] = refitted_logistic
    records = pd.DataFrame(
        (label, n, table, *judge(truth, *method(X, y, new)))
        for table, n, X, y, new, truth in problems(folder)
        for label, method in methods.items()
        if n < 5000 or method is not refitted_logistic
    )
    held_out = sorted(set(records[2]))[1::2]
    heading("Model", "n", "Coverage", "Held-out half", "By table", "Width", "Score")
    for (label, n), part in records.groupby([0, 1], sort=False):
        tables = part.groupby(2)[[3, 4, 5]].mean()
        covered, width, score = tables.mean()
        shares = f"{covered:.2f}", f"{tables[3].filter(held_out).mean():.2f}"
        spread = f"{tables[3].min():.2f} to {tables[3].max():.2f}"
        line(label, f"{n:,}", *shares, spread, f"{width:.2f}", f"{score:.2f}")


def shrinking(folder):
    """Six N(0.6y, 1) columns, for which naive Bayes is the true model."""
    heading("Rows", "Calibrated's width", "Its coverage", "The exact model's width")
    for n in (500, 5000, 50_000):
        rng = np.random.default_rng(0)
        y = rng.integers(2, size=n + 2000)
        X = rng.standard_normal((len(y), 6)) + 0.6 * y[:, None]
        truth = expit(np.outer(0.6 * (X[n:] - 0.3).sum(axis=1), [-1, 1]))
        found, exact = (
            judge(truth, *ours(kind)(X[:n], y[:n], X[n:]))
            for kind in (bnb.Calibrated, bnb.NaiveBayes)
        )
        line(f"{n:,}", f"{found[1]:.3f}", f"{found[0]:.2f}", f"{exact[1]:.3f}")


if __name__ == "__main__":
    protocol.run_parts(__doc__, shrinking, coverage)
