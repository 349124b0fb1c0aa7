"""Prediction sets, from the ranks of the training rows' leave-one-out scores."""

import math

import numpy as np

from bayesnb.support.checks import listed, warn
from bayesnb.support.indexing import is_own
from bayesnb.support.numerics import Array, log_sum_exp
from bayesnb.tables.target import Target


def log_odds(logits: Array) -> Array:
    """Give log(p / (1 − p)) for each class. Unlike p, it tells apart values very near 1."""
    first = is_own(logits.argmax(axis=1), logits.shape[1])
    of_top = logits.max(axis=1) - log_sum_exp(np.where(first, -np.inf, logits), axis=1)
    logs = logits - log_sum_exp(logits, axis=1, keepdims=True)
    return np.where(first, of_top[:, None], logs - np.log1p(-np.exp(np.where(first, -1.0, logs))))


def thresholds(scores: Array, target: Target, coverage: float, per_class: bool) -> Array:
    """Give the least score that puts each class in the set.

    Weights may describe the rows to come, or only what matters most, so the sets cover both ways.
    """

    def threshold(rows: Array) -> float:
        # Only groups are exchangeable, so their number sets how far the ranks can be trusted.
        units = len(np.unique(groups[rows]))
        if not (rank := min(math.floor((units + 1) * (1 - coverage) + 1e-9), units)):
            return -np.inf
        rank = rank * len(rows) // units
        rows = rows[np.argsort(scores[rows], kind="stable")]
        below = target.row_weights()[rows].cumsum()
        weighted = below.searchsorted(below[-1] * (rank - 1e-6) / len(rows))
        return scores[rows[min(rank - 1, weighted)]]

    classes, groups = target.labels, target.group_codes()
    parts = (
        [np.flatnonzero(target.codes == k) for k in range(len(classes))]
        if per_class
        else [np.arange(len(scores))]
    )
    result = np.resize([threshold(rows) for rows in parts], len(classes))
    if np.isneginf(result).any():
        needed = math.ceil(coverage / (1 - coverage) - 1e-9)
        short = (
            f"the class(es) {listed(classes[np.isneginf(result)])}" if per_class else "every class"
        )
        units = "training rows" if target.groups is None else "groups"
        warn(
            f"Coverage {coverage:g} needs at least {needed} {units}{' a class' * per_class}. "
            f"There are too few, so every set holds {short}."
        )
    return result
