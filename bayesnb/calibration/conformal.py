"""Prediction sets, from the ranks of the training rows' leave-one-out scores."""

import math

import numpy as np

from bayesnb.checks import listed, warn
from bayesnb.families.base import is_own
from bayesnb.numerics import Array, log_sum_exp


def log_odds(logits: Array) -> Array:
    """Rank as the probabilities do, but keep apart those that would round to 1."""
    first = is_own(logits.argmax(axis=1), logits.shape[1])
    of_top = logits.max(axis=1) - log_sum_exp(np.where(first, -np.inf, logits), axis=1)
    logs = logits - log_sum_exp(logits, axis=1, keepdims=True)
    return np.where(first, of_top[:, None], logs - np.log1p(-np.exp(np.where(first, -1.0, logs))))


def thresholds(
    scores: Array, truth: Array, classes: Array, coverage: float, per_class: bool
) -> Array:
    """Give the least score that puts each class in the set."""

    def threshold(sample: Array) -> float:
        rank = math.floor((len(sample) + 1) * (1 - coverage) + 1e-9)
        return np.sort(sample)[min(rank, len(sample)) - 1] if rank and len(sample) else -np.inf

    groups = [scores[truth == k] for k in range(len(classes))] if per_class else [scores]
    result = np.resize([threshold(group) for group in groups], len(classes))
    if np.isneginf(result).any():
        needed = math.ceil(coverage / (1 - coverage) - 1e-9)
        short = (
            f"the class(es) {listed(classes[np.isneginf(result)])}" if per_class else "every class"
        )
        warn(
            f"Coverage {coverage:g} needs at least {needed} training rows{' a class' * per_class}. "
            f"There are too few, so every set holds {short}."
        )
    return result
