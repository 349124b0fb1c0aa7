"""One MultivariateGaussian, and features="auto", beside QuadraticDiscriminantAnalysis."""

import argparse

import numpy as np
from sklearn.discriminant_analysis import QuadraticDiscriminantAnalysis
from timing import best_times, heading, line

import bayesnb as bnb

COLUMNS, CLASSES = 50, 3


def correlated_rows(rows):
    rng = np.random.default_rng(0)
    y = rng.integers(CLASSES, size=rows)
    X = rng.standard_normal((rows, COLUMNS))
    X += rng.standard_normal((rows, 1))
    X += rng.normal(0, 0.2, (CLASSES, COLUMNS))[y]
    return X, y


def compare(rows, rounds):
    X, y = correlated_rows(rows)
    models = {
        "QuadraticDiscriminantAnalysis": QuadraticDiscriminantAnalysis(),
        "MultivariateGaussian": bnb.NaiveBayes(bnb.MultivariateGaussian()),
        '"auto"': bnb.NaiveBayes("auto"),
    }
    fits = best_times(*(lambda m=m: m.fit(X, y) for m in models.values()), rounds=rounds)
    answers = best_times(*(lambda m=m: m.predict_proba(X) for m in models.values()), rounds=rounds)
    heading(f"{rows:,} × {COLUMNS}", "Fit", "÷ QDA", "÷ one group", "Predict", "÷ QDA")
    for name, fit, answer in zip(models, fits, answers, strict=True):
        of_fit = f"{fit:.2f} s", f"{fit / fits[0]:.2f}", f"{fit / fits[1]:.2f}"
        line(name, *of_fit, f"{answer:.2f} s", f"{answer / answers[0]:.2f}")


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--rows", type=int, default=1_000_000)
    parser.add_argument("--rounds", type=int, default=3)
    compare(**vars(parser.parse_args()))
