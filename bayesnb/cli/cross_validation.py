"""Cross-validate estimates and models on the folds that `compare_estimates` uses."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
import pandas as pd

from bayesnb.cli.catalogue import CALIBRATED, ESTIMATES, MODELS, new_model
from bayesnb.cli.console import note
from bayesnb.cli.output import readable
from bayesnb.cli.training import Plan
from bayesnb.decide import least_risk
from bayesnb.estimators.comparison import (
    held_out_log_proba,
    measures,
    standard_error,
    stratified_folds,
)
from bayesnb.support.numerics import Array
from bayesnb.support.progress import progress
from bayesnb.tables.target import find_labels, read_target

FOLDS = 5
SEED = 0


class Examples:
    """Rows in memory. The index of X names each row for the reader.

    Rows with one label in `groups` share a fold. `texts` is an Arrow table of the same rows as the
    file spells them. `encoder` goes to any model that takes one.
    """

    encoder: str | None = None

    def __init__(
        self, X: pd.DataFrame, y: Array, texts: Any, groups: Array, loss: pd.DataFrame | None
    ) -> None:
        self.X, self.y, self.texts = X, y, texts
        self.target = replace(read_target(y, None, len(y))[0], groups=groups)
        self.groups = self.target.group_codes()
        self.n_groups = int(self.groups.max()) + 1
        labels = self.target.labels
        self.loss = None if loss is None else loss.iloc[find_labels(loss.index.to_numpy(), labels)]
        self.folds = list(stratified_folds(self.target, FOLDS, np.random.default_rng(SEED)))

    def fitted(self, plan: Plan, name: str, estimate: str, rows: Any = slice(None)) -> Any:
        """Fit a model to some of the rows, with their groups if it can use them."""
        model = new_model(name, plan.features(name), estimate, self.encoder)
        grouped = name in CALIBRATED and (plan.groups or self.n_groups < len(self.y))
        arguments = {"groups": self.groups[rows]} if grouped else {}
        X, y = self.X.iloc[rows], self.y[rows]
        if self.target.rows(rows).totals().all():
            return model.fit(X, y, **arguments)
        # Groups of mixed classes can put all of a rare class in one fold.
        return model.partial_fit(X, y, classes=self.target.labels, **arguments)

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


@dataclass(frozen=True, eq=False)
class Evaluation:
    """One model under one estimate, and how it did on held-out rows.

    `confusion` counts each true class's rows by the action taken, or else by the class predicted.
    `recall` is the share of each class's rows that got the best one. `models` has one a fold.
    """

    model_name: str
    estimate: str
    scores: dict[str, float]
    confidence: Array
    right: Array
    confusion: pd.DataFrame
    recall: Array
    models: list[Any]

    @property
    def rank(self) -> tuple[float, bool, float]:
        """The best costs least. At equal cost Bayes wins, as it alone has its own intervals."""
        return self.scores.get("cost", 0), self.estimate != "bayes", self.scores["log_loss"]


def cross_validate(
    examples: Examples, plan: Plan, model_names: Sequence[str]
) -> tuple[list[Evaluation], Evaluation]:
    """Return every result, in order of cost if there are costs, and the best of them."""
    contenders = [("naive", estimate) for estimate in ESTIMATES]
    contenders += [(name, "bayes") for name in dict.fromkeys(model_names) if name != "naive"]
    results = []
    with progress("Comparing") as advance:
        for done, (name, estimate) in enumerate(contenders):
            advance(done / len(contenders))
            try:
                results.append(_evaluate(examples, plan, name, estimate))
            except (ValueError, TypeError) as error:
                # What plain naive Bayes refuses is a fault in the table, not in one model.
                if not results:
                    raise
                note(f"{MODELS[name].title} ({estimate}) is left out: {error}")
            ranked = sorted(results, key=lambda result: result.rank)
            for beaten in ranked[1:]:
                beaten.models.clear()  # To bound the memory.
    return results if examples.loss is None else ranked, ranked[0]


def _evaluate(examples: Examples, plan: Plan, name: str, estimate: str) -> Evaluation:
    truth, labels = examples.target.codes, examples.target.labels
    logs, models = np.empty((len(truth), len(labels))), []
    for train, test in examples.folds:
        models.append(examples.fitted(plan, name, estimate, train))
        logs[test] = held_out_log_proba(models[-1], examples.X.iloc[test])
    confidence, right = np.exp(logs.max(axis=1)), logs.argmax(axis=1) == truth
    scores = measures(logs, truth, examples.groups)
    if len(labels) == 2:
        scores |= _auc(logs[:, 1] - logs[:, 0], truth, examples.groups)
    if examples.loss is None:
        actions, chosen, is_best = labels, logs.argmax(axis=1), np.eye(len(labels), dtype=bool)
    else:
        actions, loss = examples.loss.columns, examples.loss.to_numpy()
        chosen = least_risk(np.exp(logs), loss, np.arange(len(actions))).action
        is_best, costs = loss == loss.min(axis=1, keepdims=True), loss[truth, chosen]
        scores |= {"cost": costs.mean(), "cost_se": standard_error(costs, examples.groups)}
    counts = np.zeros(is_best.shape, int)
    np.add.at(counts, (truth, chosen), 1)
    recall = (counts * is_best).sum(axis=1) / counts.sum(axis=1)
    confusion = pd.DataFrame(counts, labels, actions)
    return Evaluation(name, estimate, scores, confidence, right, confusion, recall, models)


def _auc(log_odds: Array, truth: Array, groups: Array) -> dict[str, float]:
    """Give the area under the ROC curve, and DeLong's standard error with groups as the units."""
    odds, sizes = pd.Series(log_odds), np.bincount(truth)
    rivals_below = (odds.rank() - odds.groupby(truth).rank()).to_numpy() / sizes[1 - truth]
    placements = np.where(truth, rivals_below, 1 - rivals_below)
    influence = (placements - placements.mean()) * len(truth) / sizes[truth]
    return {"auc": placements.mean(), "auc_se": standard_error(influence, groups)}
