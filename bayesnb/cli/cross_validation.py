"""Cross-validate estimates and models on the folds that `compare_estimates` uses."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from bayesnb.cli.catalogue import ESTIMATES, MODELS, new_model
from bayesnb.cli.console import note, progress
from bayesnb.cli.terminal import readable
from bayesnb.cli.training import Plan
from bayesnb.estimators.comparison import held_out_log_proba, measures, stratified_folds
from bayesnb.results.decision import least_risk
from bayesnb.support.indexing import own_class
from bayesnb.support.numerics import Array
from bayesnb.tables.target import find_labels, read_target

FOLDS = 5
SEED = 0
LEAST_CERTAIN_ROWS = 10
CI_PROB = 0.9


class Examples:
    """Rows in memory. The index of X names each row for the reader."""

    def __init__(self, X: pd.DataFrame, y: Array, loss: pd.DataFrame | None = None) -> None:
        self.X, self.y = X, y
        self.target = read_target(y, None, len(y))[0]
        labels = self.target.labels
        self.loss = None if loss is None else loss.iloc[find_labels(loss.index.to_numpy(), labels)]
        self.folds = list(stratified_folds(self.target, FOLDS, np.random.default_rng(SEED)))

    def baseline(self, cost: float) -> str:
        """Set the cheapest model's cost against that of the best single action."""
        assert self.loss is not None
        costs = self.loss.iloc[self.target.codes].mean()
        beaten = cost < costs.min() and not np.isclose(cost, costs.min(), atol=0)
        verdict = f"The model saves {readable(costs.min() - cost)} a row."
        return (
            f'With no model, "{costs.idxmin()}" for every row costs {readable(costs.min())} a row. '
            + (verdict if beaten else "No model beats that.")
        )


class Prediction(NamedTuple):
    """A held-out row's likeliest class."""

    proba: float
    lower: float
    upper: float
    row: int
    label: Any


@dataclass(frozen=True, eq=False)
class Evaluation:
    """One model under one estimate, and how it did on held-out rows.

    `confusion` counts each true class's rows by the action taken, or else by the class predicted.
    `recall` is the share of each class's rows that got the best one.
    """

    model_name: str
    estimate: str
    scores: dict[str, float]
    confidence: Array
    right: Array
    least_certain: list[Prediction]
    confusion: pd.DataFrame
    recall: Array


def cross_validate(
    examples: Examples, plan: Plan, model_names: Sequence[str], with_intervals: bool
) -> list[Evaluation]:
    contenders = [("naive", estimate) for estimate in ESTIMATES]
    contenders += [(name, "bayes") for name in dict.fromkeys(model_names) if name != "naive"]
    results = []
    with progress("Comparing") as advance:
        for done, (name, estimate) in enumerate(contenders):
            advance(done / len(contenders))
            try:
                results.append(_evaluate(examples, plan, name, estimate, with_intervals))
            except ValueError as error:
                # What plain naive Bayes refuses is a fault in the table, not in one model.
                if not results:
                    raise
                note(f"{MODELS[name].title} ({estimate}) is left out: {error}")
    return results if examples.loss is None else sorted(results, key=_cost_then_log_loss)


def _cost_then_log_loss(result: Evaluation) -> tuple[float, float]:
    return result.scores["cost"], result.scores["log_loss"]


def _evaluate(
    examples: Examples, plan: Plan, name: str, estimate: str, with_intervals: bool
) -> Evaluation:
    X, y, truth = examples.X, examples.y, examples.target.codes
    logs, least_certain = np.empty((len(y), examples.target.n_classes)), []
    for train, test in examples.folds:
        model = new_model(name, plan.features(name), estimate).fit(X.iloc[train], y[train])
        logs[test] = held_out_log_proba(model, X.iloc[test])
        if with_intervals and estimate == "bayes":
            least_sure = np.argsort(logs[test].max(axis=1), kind="stable")[:LEAST_CERTAIN_ROWS]
            least_certain += _predictions(model, X, test[least_sure])
    confidence, right = np.exp(logs.max(axis=1)), logs.argmax(axis=1) == truth
    least_certain = sorted(least_certain, key=lambda p: (p.proba, p.row))[:LEAST_CERTAIN_ROWS]
    scores, labels = measures(logs, truth), examples.target.labels
    if examples.loss is None:
        actions, chosen, is_best = labels, logs.argmax(axis=1), np.eye(len(labels), dtype=bool)
    else:
        actions, loss = examples.loss.columns, examples.loss.to_numpy()
        chosen = least_risk(np.exp(logs), loss, np.arange(len(actions))).action
        is_best, costs = loss == loss.min(axis=1, keepdims=True), loss[truth, chosen]
        scores |= {"cost": costs.mean(), "cost_se": costs.std(ddof=1) / len(costs) ** 0.5}
    counts = np.zeros(is_best.shape, int)
    np.add.at(counts, (truth, chosen), 1)
    recall = (counts * is_best).sum(axis=1) / counts.sum(axis=1)
    confusion = pd.DataFrame(counts, labels, actions)
    return Evaluation(name, estimate, scores, confidence, right, least_certain, confusion, recall)


def _predictions(model: Any, X: pd.DataFrame, rows: Array) -> list[Prediction]:
    result = model.predict_uncertainty(X.iloc[rows], CI_PROB)
    top = result.proba.argmax(axis=1)
    figures = (own_class(values, top) for values in (result.proba, result.lower, result.upper))
    return list(map(Prediction, *figures, rows, result.classes[top]))
