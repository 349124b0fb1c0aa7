"""Measure a model's misfit, by how well small trees can predict its left-out errors."""

from collections.abc import Sequence

import numpy as np

from bayesnb.calibration import Fitted
from bayesnb.calibration.misfit import Misfit
from bayesnb.ensemble.points import choose_encoder
from bayesnb.ensemble.training import SMOOTHING
from bayesnb.families import Term
from bayesnb.selection.trials import Trials
from bayesnb.support.indexing import own_class
from bayesnb.support.numerics import Array, divide, softmax
from bayesnb.tables import Table

# With fewer rows, the errors say too little to repay the time.
FEWEST_ROWS = 2000
# Bounds on time.
MOST_ROWS, MOST_CELLS = 50_000, 2**20
# Added to p(1 − p), so that a few confident errors do not take all the trees' attention.
LEAST_INFORMATION = 0.02


def measured_misfit(prior: Misfit, terms: Sequence[Term], table: Table, fitted: Fitted) -> Misfit:
    """Update the allowance from left-out scores. Trees cannot read a text, so that keeps it."""
    if fitted.rows is None or len(fitted.rows) < FEWEST_ROWS or any(t.has_length for t in terms):
        return prior
    most = min(MOST_ROWS, MOST_CELLS // table.width)
    used = np.random.default_rng(0).permutation(len(fitted.rows))[:most]
    table, target = table.rows(fitted.rows[used]), fitted.target.rows(used)
    half = target.group_codes() % 2 == 0
    if half.all() or (encoder := choose_encoder(terms, Trials(table, target, SMOOTHING))) is None:
        return prior

    # Each row is judged on one class: its likeliest, or the second of two.
    proba = softmax(fitted.left_out[used])
    judged = proba.argmax(axis=1) if target.n_classes > 2 else np.full(len(used), -1)
    judged %= target.n_classes
    p, weights = own_class(proba, judged), target.row_weights()
    errors, variance = (target.codes == judged) - p, p * (1 - p)
    x = np.column_stack([encoder.for_trees(encoder.encode(table)), judged, p])
    scale = np.sqrt(variance + LEAST_INFORMATION)
    shift = _predicted(np.nan_to_num(x, nan=encoder.missing_number), errors / scale, half) / scale

    # A Newton step along that shift in the log odds would gain half of this, in nats.
    information = weights * variance
    gain = divide(max(weights @ (errors * shift), 0) ** 2, information @ shift**2)
    contrasts = len(encoder.ordered) * max(1, target.n_classes - 1)
    return prior.given(float(divide(gain, information.sum())), information.sum() / contrasts)


def _predicted(x: Array, y: Array, half: Array) -> Array:
    """Predict each half of the rows from the other."""
    from sklearn.ensemble import HistGradientBoostingRegressor

    trees = HistGradientBoostingRegressor(
        learning_rate=0.3,
        max_iter=20,
        max_leaf_nodes=8,
        min_samples_leaf=50,
        max_bins=32,
        early_stopping=False,
    )
    result = np.empty(len(y))
    for held in (half, ~half):
        result[held] = trees.fit(x[~held], y[~held]).predict(x[held])
    return result
