"""What intervals and explanations cost, the memory they take, and how exact they are."""

from itertools import product

import numpy as np
import protocol
from sklearn.naive_bayes import GaussianNB
from timing import best_times, heading, line, peak_bytes

import bayesnb as bnb


def floats(rows, classes):
    rng = np.random.default_rng(0)
    y = rng.integers(classes, size=rows)
    return rng.standard_normal((rows, 50)) + rng.normal(0, 0.3, (classes, 50))[y], y


def race(name, against, call, peer, X):
    call(X)
    ours, theirs = best_times(lambda: call(X), lambda: peer(X), rounds=5)
    line(name, against, f"{ours / theirs:.1f}", f"{ours * 1e3:.0f} ms")


def speed(folder):
    heading("Work", "Against", "Ratio", "Time")
    for learned, classes in product([100_000, 2000, 200], [2, 10]):
        X, y = floats(100_000, classes)
        model, peer = (
            kind().fit(X[:learned], y[:learned]) for kind in (bnb.NaiveBayes, GaussianNB)
        )
        name = f"100,000 × 50 floats, {classes} classes, {learned:,} training rows"
        race(name, "GaussianNB.predict_proba", model.predict_uncertainty, peer.predict_proba, X)
    X, y = next(rest for name, *rest in protocol.data_sets(folder, "tabular") if name == "adult")
    X, y = X[:20_000], y[:20_000]
    for kind, calls in [
        (bnb.Calibrated, ["predict_uncertainty", "explain"]),
        (bnb.AutoBayes, ["predict_uncertainty"]),
    ]:
        model = kind().fit(X, y)
        for call in calls:
            name = f"{kind.__name__}.{call}, 20,000 rows of adult"
            race(name, "Its own predict_proba", getattr(model, call), model.predict_proba, X)


def memory(folder):
    heading("Rows", "Memory beyond input and output")
    X, y = floats(1_000_000, 10)
    model = bnb.NaiveBayes().fit(X, y)
    model.predict_uncertainty(X[:100_000])
    for rows in (100_000, 1_000_000):
        result, peak = peak_bytes(lambda rows=rows: model.predict_uncertainty(X[:rows]))
        output = sum(getattr(value, "nbytes", 0) for value in vars(result).values())
        line(f"{rows:,}", f"{(peak - output) / 1e6:.0f} MB")


def accuracy(folder, draws=6000):
    """Find the share of exact draws inside the interval of each row's top class.

    Where a probability rounds to 1, ties say nothing, so the second class stands in.
    """
    heading("Model", "Training rows", "Rows within 87 to 93%", "On the worst set")
    sets = [*protocol.data_sets(folder, "tabular"), *protocol.data_sets(folder, "text")]
    for kind in (bnb.NaiveBayes, bnb.Calibrated, bnb.AutoBayes):
        for n in (20, 200):
            shares = []
            for _, X, y in sets:
                X, y, new, _ = protocol.split(X, y, n, 0, 50)
                model = kind().fit(X, y)
                result, drawn = model.predict_uncertainty(new), model.sample_proba(new, draws, 1)
                inside = ((result.lower <= drawn) & (drawn <= result.upper)).mean(axis=0)
                exact = (result.upper < 1 - 1e-12) & (result.lower > 1e-300)
                judged = inside[range(len(new)), (exact * result.proba).argmax(axis=1)]
                shares.append(np.mean(np.abs(judged[exact.any(axis=1)] - 0.9) <= 0.03))
            line(kind.__name__, n, f"{np.mean(shares):.1%}", f"{min(shares):.1%}")


if __name__ == "__main__":
    protocol.run_parts(__doc__, speed, memory, accuracy)
