"""Cross-validate estimates and models on the folds that `compare_estimates` uses."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from bayesnb.cli.catalogue import ESTIMATES, MODELS, new_model
from bayesnb.cli.console import note, progress
from bayesnb.cli.training import Plan
from bayesnb.estimators.comparison import held_out_log_proba, measures, stratified_folds
from bayesnb.support.numerics import Array
from bayesnb.tables.target import read_target

FOLDS = 5
SEED = 0
DOUBTFUL_ROWS = 10
CI_PROB = 0.9


class Examples:
    """Rows in memory. The index of X names each row for the reader."""

    def __init__(self, X: pd.DataFrame, y: Array) -> None:
        self.X, self.y = X, y
        self.target = read_target(y, None, len(y))[0]
        self.folds = list(stratified_folds(self.target, FOLDS, np.random.default_rng(SEED)))


class Doubt(NamedTuple):
    """A held-out row's likeliest class."""

    proba: float
    lower: float
    upper: float
    row: int
    label: Any


@dataclass(frozen=True, eq=False)
class Entry:
    """One model under one estimate, and how it did on held-out rows."""

    model_name: str
    estimate: str
    scores: dict[str, float]
    confidence: Array
    right: Array
    doubts: list[Doubt]


def cross_validate(
    examples: Examples, plan: Plan, model_names: Sequence[str], with_doubts: bool
) -> list[Entry]:
    contenders = [("naive", estimate) for estimate in ESTIMATES]
    contenders += [(name, "bayes") for name in dict.fromkeys(model_names) if name != "naive"]
    entries = []
    with progress("Comparing") as advance:
        for done, (name, estimate) in enumerate(contenders):
            advance(done / len(contenders))
            try:
                entries.append(_enter(examples, plan, name, estimate, with_doubts))
            except ValueError as error:
                # What plain naive Bayes refuses is a fault in the table, not in one model.
                if not entries:
                    raise
                note(f"{MODELS[name].title} ({estimate}) is left out: {error}")
    return entries


def _enter(examples: Examples, plan: Plan, name: str, estimate: str, with_doubts: bool) -> Entry:
    X, y, truth = examples.X, examples.y, examples.target.codes
    logs, doubts = np.empty((len(y), examples.target.n_classes)), []
    for train, test in examples.folds:
        model = new_model(name, plan.features(name), estimate).fit(X.iloc[train], y[train])
        logs[test] = held_out_log_proba(model, X.iloc[test])
        if with_doubts and estimate == "bayes":
            least_sure = np.argsort(logs[test].max(axis=1), kind="stable")[:DOUBTFUL_ROWS]
            doubts += _doubts(model, X, test[least_sure])
    confidence, right = np.exp(logs.max(axis=1)), logs.argmax(axis=1) == truth
    doubts = sorted(doubts, key=lambda doubt: (doubt.proba, doubt.row))[:DOUBTFUL_ROWS]
    return Entry(name, estimate, measures(logs, truth), confidence, right, doubts)


def _doubts(model: Any, X: pd.DataFrame, rows: Array) -> list[Doubt]:
    result = model.predict_uncertainty(X.iloc[rows], CI_PROB, random_state=SEED)
    return [
        Doubt(
            result.proba[i, k], result.lower[i, k], result.upper[i, k], rows[i], result.classes[k]
        )
        for i, k in enumerate(result.proba.argmax(axis=1))
    ]
