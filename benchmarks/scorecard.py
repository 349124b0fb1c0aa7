"""Scorecard against optbinning on the two-class tables; its intervals; and a long table.

It needs `pip install optbinning`. The model's constants were chosen on the tables of
`protocol.for_choosing` and on the two-class tables that are too small for this protocol.
"""

import resource
import time

import honesty
import numpy as np
import pandas as pd
import protocol
from sklearn.linear_model import LogisticRegression
from timing import heading, line

import bayesnb as bnb

FEWEST_ROWS = 500


class Optbinning:
    """Its defaults, with empty cells weighed by their own rows, and then logistic regression."""

    def fit(self, X, y):
        from optbinning import BinningProcess

        self.classes_, codes = np.unique(y, return_inverse=True)
        labels = [column for column in X if not pd.api.types.is_numeric_dtype(X[column])]
        self.binning = BinningProcess(list(X), categorical_variables=labels)
        self.binning.fit(self.plain(X), codes)
        self.model = LogisticRegression().fit(self.evidence(X), codes)
        return self

    def plain(self, X):
        return X.astype(dict.fromkeys(X.select_dtypes(exclude="number"), object))

    def evidence(self, X):
        return self.binning.transform(self.plain(X), metric_missing="empirical")

    def predict_proba(self, X):
        return self.model.predict_proba(self.evidence(X))


def problems(folder, n):
    for name, X, y in protocol.data_sets(folder, "tabular"):
        if len(y) >= FEWEST_ROWS and len(set(y)) == 2:
            for seed in protocol.SEEDS:
                train, labels, test, truth = protocol.split(X, y, n, seed)
                filled = train.columns[train.notna().any()]
                yield name, (train[filled], labels, test[filled], truth)


def accuracy(folder):
    models = {"Scorecard": bnb.Scorecard, "optbinning": Optbinning}
    for n in (200, 2000):
        results = pd.DataFrame(
            {"model": label, "table": name, **protocol.measure(make(), *rows)}
            for name, rows in problems(folder, n)
            for label, make in models.items()
        )
        results = results.groupby(["model", "table"]).mean()
        ours, ratios = results.loc["Scorecard"], protocol.ratios(results, *models)
        times = ours["seconds"] / results.loc["optbinning", "seconds"]
        heading(f"{n:,} rows", "Log loss, as a share of optbinning's", "Time", "90% sets cover")
        for name in ratios.index:
            line(name, *(f"{x[name]:.2f}" for x in (ratios, times, ours["coverage"])))
        line(
            "All", *(f"{protocol.geometric_mean(x):.2f}" for x in (ratios, times, ours["coverage"]))
        )


def intervals(folder):
    method = honesty.ours(bnb.Scorecard)
    results = pd.DataFrame(
        (n, table, *honesty.judge(truth, *method(X, y, new)))
        for table, n, X, y, new, truth in honesty.problems(folder)
        if truth.shape[1] == 2
    )
    heading("Training rows", "90% intervals cover", "Width", "Score", "Coverage, by table")
    for n, each in results.groupby([0, 1]).mean().groupby(0):
        line(n, *(f"{x:.2f}" for x in each.mean()), f"{each[2].min():.2f} to {each[2].max():.2f}")


def long_table(_):
    rng = np.random.default_rng(0)
    X = pd.DataFrame(rng.normal(size=(100_000, 40))).add_prefix("number ")
    y = X.to_numpy() @ np.linspace(0, 0.4, 40) > rng.logistic(size=len(X))
    X = X.assign(**{f"label {j}": rng.choice(list("abcdefghijkl"), len(X)) for j in range(10)})
    start = time.process_time()
    bnb.Scorecard().fit(X, y)
    peak = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / 2**20
    heading("Rows", "Columns", "Seconds", "The whole process's peak, in GB on Linux")
    line(*X.shape, f"{time.process_time() - start:.0f}", f"{peak:.2f}")


if __name__ == "__main__":
    protocol.run_parts(__doc__, long_table, accuracy, intervals)
