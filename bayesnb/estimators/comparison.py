"""Cross-validated comparisons, with every contender on the same folds."""

import warnings
from collections.abc import Iterator, Sequence
from typing import Any

import numpy as np
import pandas as pd

from bayesnb.estimators.naive import NaiveBayes
from bayesnb.models.input_warnings import UnseenValuesWarning
from bayesnb.models.planning import first_table
from bayesnb.priors.estimates import ESTIMATES
from bayesnb.support.checks import check_whole, warn
from bayesnb.support.indexing import own_class
from bayesnb.support.numerics import Array, divide
from bayesnb.tables.target import Target, labelled_rows

RELIABILITY_BINS = 10
RESAMPLES = 100


def compare_estimates(
    X: Any,
    y: Any,
    features: Any = None,
    *,
    class_prior: Any = None,
    smoothing: float | str = 1.0,
    folds: int = 5,
    train_sizes: Sequence[int] | None = None,
    random_state: Any = 0,
) -> pd.DataFrame:
    """Cross-validate MLE, both MAPs and full Bayes on the same stratified folds.

    Parameters
    ----------
    X, y, features, class_prior, smoothing
        As for `NaiveBayes`.
    folds : int
    train_sizes : sequence of int, optional
        Trace a learning curve: train on this many of each fold's rows, with one line of the
        result for each estimate and size.
    random_state : int or Generator

    Returns
    -------
    DataFrame, indexed by estimate
        `log_loss`, `brier`, `accuracy` and `calibration_error`, each with a standard error
        (`_se`) over the held-out rows; `zero_probability`, the share of rows whose true class got
        exactly 0; `finite_log_loss`, over the other rows; and `train_size`. Nothing is clipped:
        one such row makes `log_loss` infinite.

    Examples
    --------
    >>> import bayesnb as bnb
    >>> table = bnb.compare_estimates(*bnb.datasets.load_penguins(), train_sizes=[20])
    >>> float(table.loc["mle", "log_loss"]), bool(table.loc["bayes", "log_loss"] < 0.5)
    (inf, True)
    """
    table, target = labelled_rows(first_table(X, features), y, None)
    labels = target.labels[target.codes]
    model = NaiveBayes(features, class_prior=class_prior, smoothing=smoothing).fit(table, labels)
    model.set_params(features=model._state.features())
    classes, truth = model.classes_, target.among(model.classes_).codes
    rng = np.random.default_rng(random_state)
    splits = list(stratified_folds(target, folds, rng))
    most = min(len(train) for train, _ in splits)
    sizes = [None] if train_sizes is None else [check_whole("train_sizes", n) for n in train_sizes]
    if not sizes or any(size and size > most for size in sizes):
        raise ValueError(f"train_sizes must be from 1 to {most}, a fold's rows; got {train_sizes}.")
    lines = []
    for size in sizes:
        logs = np.full((len(ESTIMATES), table.n_rows, len(classes)), np.nan)
        for train, test in splits:
            model.set_params(estimate="bayes")
            rows = train[:size]
            with warnings.catch_warnings():
                warnings.filterwarnings("ignore", "No column carries evidence")
                model._learn(model._blank(table), table.rows(rows), labels[rows], classes, None)
            for estimate, held_out in zip(ESTIMATES, logs, strict=True):
                held_out[test] = _predict(model.set_params(estimate=estimate), table.rows(test))
        for estimate, held_out in zip(ESTIMATES, logs, strict=True):
            scores = measures(held_out, truth)
            lines.append({"estimate": estimate, **scores, "train_size": size or most})
    result = pd.DataFrame(lines).set_index("estimate")
    if result["log_loss"].isna().any():
        warn('"map-constrained" has no mode under priors this weak, so its line is empty.')
    return result


def _predict(model: NaiveBayes, table: Any) -> Array | float:
    try:
        model._state.log_prior(model._estimate)
    except ValueError:
        return np.nan
    return held_out_log_proba(model, table)


def held_out_log_proba(model: Any, X: Any) -> Array:
    """Predict with no warning of impossible rows or unseen values, which small folds provoke."""
    with warnings.catch_warnings():
        warnings.filterwarnings("ignore", ".*impossible in every class")
        warnings.simplefilter("ignore", UnseenValuesWarning)
        return model.predict_log_proba(X)


def stratified_folds(
    target: Target, folds: int, rng: np.random.Generator
) -> Iterator[tuple[Array, Array]]:
    """Deal each class's rows out in turn; yield (shuffled training rows, test rows).

    scikit-learn's StratifiedKFold refuses a table whose classes all have fewer rows than `folds`.
    """
    n_rows = len(target.codes)
    if n_rows < 2:
        raise ValueError("Cross-validation needs at least 2 rows.")
    folds = min(check_whole("folds", folds, least=2), n_rows)
    shuffled = rng.permutation(n_rows)
    dealt = shuffled[np.argsort(target.codes[shuffled], kind="stable")]
    for fold in range(folds):
        test = dealt[fold::folds]
        yield rng.permutation(np.setdiff1d(dealt, test)), test


def reliability(confidence: Array, right: Array) -> tuple[Array, Array, Array]:
    """Bin rows by their top probability; give each bin's rows, mean confidence and accuracy."""
    bins = np.minimum(confidence * RELIABILITY_BINS, RELIABILITY_BINS - 1).astype(int)
    rows, *sums = (np.bincount(bins, w, RELIABILITY_BINS) for w in (None, confidence, right))
    return rows, divide(sums[0], rows), divide(sums[1], rows)


def measures(log_proba: Array, truth: Array) -> dict[str, float]:
    """Score held-out predictions, with standard errors over the rows."""
    if np.isnan(log_proba).any():
        return {}
    n_rows, proba = len(truth), np.exp(log_proba)
    losses = -own_class(log_proba, truth)
    confidence, right = proba.max(axis=1), proba.argmax(axis=1) == truth
    brier = (proba**2).sum(axis=1) - 2 * np.exp(-losses) + 1
    result = {}
    for name, values in [("log_loss", losses), ("brier", brier), ("accuracy", right)]:
        spread = values.std(ddof=1) if np.isfinite(values).all() else np.nan
        result[name], result[f"{name}_se"] = values.mean(), spread / n_rows**0.5

    def calibration_error(rows: Any) -> float:
        counts, claimed, observed = reliability(confidence[rows], right[rows])
        return counts @ np.abs(claimed - observed) / n_rows

    rng = np.random.default_rng(0)
    resampled = [calibration_error(rng.integers(n_rows, size=n_rows)) for _ in range(RESAMPLES)]
    finite = np.isfinite(losses)
    return result | {
        "calibration_error": calibration_error(slice(None)),
        "calibration_error_se": float(np.std(resampled, ddof=1)),
        "zero_probability": 1 - finite.mean(),
        "finite_log_loss": losses[finite].mean() if finite.any() else np.nan,
    }
