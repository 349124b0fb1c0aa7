"""Decide whether some columns of numbers do better as one MultivariateGaussian."""

from collections.abc import Callable, Iterable
from dataclasses import replace
from typing import Any, NamedTuple

import numpy as np

from bayesnb.families.multivariate_gaussian import MultivariateGaussian
from bayesnb.models.selection.shapes import Values, asinh_scale
from bayesnb.models.selection.trials import Trials
from bayesnb.support.numerics import Array
from bayesnb.tables.table import Column, Columns

# The group may cost this share of the rows, as incomplete.
MOST_INCOMPLETE = 0.25
# A column with one value in more rows than this is far from Normal.
MOST_SPIKE = 0.7
MOST_COLUMNS, MOST_COVARIANCES = 300, 2_000_000
STRENGTHS = 20.0, 200.0, 2000.0
RIDGE_STEP = 5.0


class Group(NamedTuple):
    """`loss` is that of the whole model, and `scores` are the group's own."""

    loss: float
    term: Any
    scores: Array


def best_group(
    trials: Trials, values: dict[Column, Values], loss: Callable[[Columns, Array], float]
) -> Group | None:
    """Search one setting at a time. `loss` judges the model with a group's scores in place."""
    complete = _mostly_complete(trials, [c for c in values if len(values[c].distinct) > 1])
    smooth = [
        c
        for c in complete
        if not values[c].are_few and values[c].mass.max() < MOST_SPIKE * values[c].mass.sum()
    ]
    options = [
        columns for columns in dict.fromkeys(map(tuple, (smooth, complete))) if len(columns) > 1
    ]
    if not options:
        return None
    scales = {column: asinh_scale(values[column]) for column in complete}

    def judged(term: Any, **settings: Any) -> Group:
        term = replace(term, family=replace(term.family, **settings))
        scores = trials.left_out(term)[:, 0]
        return Group(loss(term.columns, scores), term, scores)

    def fitted(columns: Columns, transformed: bool) -> Any:
        asinh = {column: scales[column] for column in columns if transformed and scales[column]}
        return trials.fit(MultivariateGaussian(asinh=asinh), columns)[0]

    def least(groups: Iterable[Group]) -> Group:
        return min(groups, key=lambda group: round(group.loss, 6))

    first = fitted(options[0], True)
    best = least(judged(first, strength=strength) for strength in STRENGTHS)
    for step in (RIDGE_STEP, 1 / RIDGE_STEP):
        for _ in range(2):
            trial = judged(best.term, ridge=float(f"{best.term.default.ridge * step:.2g}"))
            if trial.loss > best.loss - 0.5:
                break
            best = trial
        if best.term.family.ridge:
            break
    others = [fitted(columns, True) for columns in options[1:]]
    others += [fitted(options[0], False)] if first.family.asinh else []
    settings = {"strength": best.term.family.strength, "ridge": best.term.family.ridge}
    return least([best, *(judged(term, **settings) for term in others)])


def _mostly_complete(trials: Trials, columns: list[Column]) -> list[Column]:
    most = min(MOST_COLUMNS, int((MOST_COVARIANCES / trials.target.n_classes) ** 0.5))
    missing, weights = (
        np.isnan(trials.table.numbers(columns)) if columns else np.zeros((0, 0)),
        trials.target.row_weights(),
    )
    kept, incomplete = [], np.zeros(len(weights), bool)
    for j in np.argsort(missing.sum(axis=0), kind="stable")[:most]:
        if weights @ (incomplete | missing[:, j]) <= MOST_INCOMPLETE * weights.sum():
            incomplete |= missing[:, j]
            kept.append(j)
    return [columns[j] for j in sorted(kept)]
