"""`bayesnb demo`: few training rows, so that doubt matters."""

import warnings
from itertools import count, islice

import numpy as np
import pandas as pd
from rich.console import Console
from rich.table import Table

from bayesnb import NaiveBayes
from bayesnb.datasets import load_penguins

TRAINING_ROWS = 20
# One draw of so few rows can favour any estimate, so the figures are averages.
TRIALS = 50
BLUNDER = 0.01
BAR_WIDTH = 20
ESTIMATE_NAMES = {
    "mle": "MLE: trusts the counts alone",
    "map": "MAP: smooths them, one best guess",
    "bayes": "Bayes: averages all that fit",
}
LOWER_ENDS = {"above 90%": (0.9, 1), "50% to 90%": (0.5, 0.9), "below 50%": (0, 0.5)}


def run_demo() -> None:
    X, y = load_penguins()
    # The library warns of rows that MLE rules out in every class, which the table counts anyway.
    with warnings.catch_warnings(action="ignore", category=UserWarning):
        guesses = _guesses(X, y)
    accuracy = guesses.groupby(["estimate", "trial"])["right"].mean()
    lead = accuracy["map"] - accuracy["bayes"]
    console = Console(highlight=False)
    console.print(
        f"[bold]Which species is this penguin?[/] Learn from just {TRAINING_ROWS} Palmer penguins, "
        f"and guess\nthe other {len(y) - TRAINING_ROWS}. The figures average {TRIALS} trials, "
        f"each with a random {TRAINING_ROWS}.\n"
    )
    console.print(_scores(guesses))
    console.print(
        f"\nA blunder gives the true species under {BLUNDER:.0%}. "
        "Log loss punishes confident errors,\n"
        "without limit if the truth is called impossible. Accuracy ignores confidence,\n"
        f"and either can lead on it: MAP did in {sum(lead > 0)} trials, Bayes in {sum(lead < 0)}. "
        "What Bayes gains\nis that it is less often sure of a wrong answer.\n\n"
        "[bold]Bayes also says which guesses to trust.[/] Each probability (o) has a 90% interval\n"
        "(===), which is wide when more training rows could change the answer.\n"
    )
    console.print(_trust(guesses[guesses["estimate"] == "bayes"]))
    console.print(
        "\nMove the numbers yourself: bayesnb explore --out lesson.html\n"
        "In Python: bayesnb.NaiveBayes().fit(X, y).predict_uncertainty(X_new)"
    )


def _guesses(X: pd.DataFrame, y: pd.Series) -> pd.DataFrame:
    """Give a line for each trial, estimate and test row. Every trial learns of every species."""
    rng, parts = np.random.default_rng(0), []
    splits = (np.split(rng.permutation(len(y)), [TRAINING_ROWS]) for _ in count())
    whole = (split for split in splits if y.iloc[split[0]].nunique() == y.nunique())
    for trial, (train, test) in enumerate(islice(whole, TRIALS)):
        model, X_test = NaiveBayes().fit(X.iloc[train], y.iloc[train]), X.iloc[test]
        rows, truth = np.arange(len(test)), model.classes_.searchsorted(y.iloc[test].to_numpy())
        doubt = model.predict_uncertainty(X_test)
        for estimate in ESTIMATE_NAMES:
            logs = model.set_params(estimate=estimate).predict_log_proba(X_test)
            guess = logs.argmax(axis=1)
            figures = {
                "right": guess == truth,
                "loss": -logs[rows, truth],
                "proba": np.exp(logs[rows, guess]),
                "lower": doubt.lower[rows, guess],
                "upper": doubt.upper[rows, guess],
            }
            parts.append(pd.DataFrame({"trial": trial, "estimate": estimate, **figures}))
    return pd.concat(parts, ignore_index=True)


def _scores(guesses: pd.DataFrame) -> Table:
    table = _table("estimate", "accuracy", "blunders", "log loss")
    for estimate, name in ESTIMATE_NAMES.items():
        own = guesses[guesses["estimate"] == estimate]
        blunders, loss = np.mean(own["loss"] > -np.log(BLUNDER)), own["loss"].mean()
        written = f"{loss:.2f}" if np.isfinite(loss) else "infinite"
        table.add_row(name, f"{own['right'].mean():.1%}", f"{blunders:.1%}", written)
    return table


def _trust(guesses: pd.DataFrame) -> Table:
    scale = f"0%{'100%':>{BAR_WIDTH - 2}}"
    table = _table("interval starts", "guesses", "right", "median interval", scale)
    for name, (least, most) in LOWER_ENDS.items():
        own = guesses[guesses["lower"].between(least, most)]
        proba, lower, upper = own[["proba", "lower", "upper"]].median()
        shares = f"{len(own) / len(guesses):.0%}", f"{own['right'].mean():.1%}"
        table.add_row(name, *shares, _interval(lower, upper), _bar(proba, lower, upper))
    return table


def _interval(lower: float, upper: float) -> str:
    return "all over 99.9%" if lower > 0.999 else f"{lower:.0%} to {upper:.0%}"


def _table(*headings: str) -> Table:
    return Table(*headings, box=None, header_style="underline", padding=(0, 0, 0, 2))


def _bar(proba: float, lower: float, upper: float) -> str:
    low, middle, high = (round(value * (BAR_WIDTH - 1)) for value in (lower, proba, upper))
    return "".join(
        "o" if place == middle else "=" if low <= place <= high else "."
        for place in range(BAR_WIDTH)
    )
