"""`bayesnb demo`: few training rows, so that doubt matters."""

import numpy as np
from rich.console import Console
from rich.table import Table

from bayesnb.datasets import load_penguins
from bayesnb.estimators.naive import NaiveBayes

TRAINING_ROWS = 20
SHOWN_ROWS = 4
BAR_WIDTH = 20
ESTIMATE_NAMES = {"mle": "MLE (counts alone)", "map": "MAP (one best guess)", "bayes": "Bayes"}


def run_demo() -> None:
    X, y = load_penguins()
    order = np.random.default_rng(0).permutation(len(y))
    train, test = order[:TRAINING_ROWS], order[TRAINING_ROWS:]
    X_test, y_test = X.iloc[test], y.iloc[test].to_numpy()
    model = NaiveBayes().fit(X.iloc[train], y.iloc[train])
    truth = model.classes_.searchsorted(y_test)

    estimates = _table("estimate", "accuracy", "log loss", "truth given under 1%")
    for estimate, name in ESTIMATE_NAMES.items():
        logs = model.set_params(estimate=estimate).predict_log_proba(X_test)
        of_truth = logs[np.arange(len(test)), truth]
        accuracy, blunders = np.mean(logs.argmax(axis=1) == truth), np.sum(of_truth < np.log(0.01))
        estimates.add_row(name, f"{accuracy:.1%}", f"{-of_truth.mean():.3f}", f"{blunders} rows")

    result = model.predict_uncertainty(X_test)
    scale = f"0{'1':>{BAR_WIDTH - 1}}"
    rows = _table("row", "truth", "guess", "chance", "90% interval", scale, "empty")
    by_certainty = np.argsort(result.proba.max(axis=1), kind="stable")
    for row in [*by_certainty[:SHOWN_ROWS], by_certainty[len(test) // 2]]:
        k = result.proba[row].argmax()
        proba, lower, upper = result.proba[row, k], result.lower[row, k], result.upper[row, k]
        figures = f"{proba:.2f}", f"{lower:.2f} to {upper:.2f}", _bar(proba, lower, upper)
        cells = test[row], y_test[row], model.classes_[k], *figures, result.missing[row]
        rows.add_row(*map(str, cells))

    console = Console(highlight=False)
    console.print(
        f"[bold]Which species is this penguin?[/] Learned from {TRAINING_ROWS} Palmer penguins,\n"
        f"tested on {len(test)} others. Numbers, categories and empty cells go in as they are.\n"
    )
    console.print(estimates)
    console.print("Log loss punishes confident mistakes; lower is better.\n")
    console.print("[bold]The least certain rows by Bayes, and last a typical one[/]")
    console.print(rows)
    console.print(
        "A wide interval means more training rows could change the answer.\n\n"
        "In Python: bayesnb.NaiveBayes().fit(X, y).predict_uncertainty(X_new)"
    )


def _table(*headings: str) -> Table:
    return Table(*headings, box=None, header_style="underline", padding=(0, 0, 0, 2))


def _bar(proba: float, lower: float, upper: float) -> str:
    low, middle, high = (round(value * (BAR_WIDTH - 1)) for value in (lower, proba, upper))
    return "".join(
        "o" if place == middle else "=" if low <= place <= high else "."
        for place in range(BAR_WIDTH)
    )
