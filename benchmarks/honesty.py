"""How often 90% intervals hold true probabilities, on real rows with labels drawn from a truth."""

import numpy as np
import pandas as pd
import protocol
from sklearn.ensemble import HistGradientBoostingClassifier
from sklearn.linear_model import LogisticRegression
from timing import heading, line

import bayesnb as bnb

FEWEST_ROWS, TESTED, REFITS = 800, 150, 40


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
        for n in (50, 500):
            for seed in range(seeds):
                rng = np.random.default_rng(seed)
                labels = (rng.random((len(y), 1)) > truth.cumsum(axis=1)[:, :-1]).sum(axis=1)
                train, test = np.split(rng.permutation(len(y))[: n + TESTED], [n])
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


if __name__ == "__main__":
    methods = {
        kind.__name__: ours(kind) for kind in (bnb.NaiveBayes, bnb.Calibrated, bnb.AutoBayes)
    }
    methods["Refitted logistic regression"] = refitted_logistic
    results = (
        pd.DataFrame(
            (label, n, table, *judge(truth, *method(X, y, new)))
            for table, n, X, y, new, truth in problems(
                protocol.arguments(__doc__).parse_args().data
            )
            for label, method in methods.items()
        )
        .groupby([0, 1, 2])
        .mean()
    )
    heading("Coverage / width / score", "n = 50", "n = 500", "Coverage at 500, by table")
    for label in methods:
        cells = (" / ".join(f"{x:.2f}" for x in results.loc[label, n].mean()) for n in (50, 500))
        covered = results.loc[label, 500][3]
        line(label, *cells, f"{covered.min():.2f} to {covered.max():.2f}")
