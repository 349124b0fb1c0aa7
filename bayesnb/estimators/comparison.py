"""Cross-validated comparisons, with every contender on the same folds."""

import warnings
from collections.abc import Iterator, Sequence
from dataclasses import replace
from typing import Any

import numpy as np
import pandas as pd

from bayesnb.estimators.naive import NaiveBayes
from bayesnb.groups import group_labels
from bayesnb.priors.estimates import ESTIMATES
from bayesnb.selection import first_table
from bayesnb.state.input_warnings import UnseenValuesWarning
from bayesnb.support.checks import check_whole, warn
from bayesnb.support.indexing import own_class
from bayesnb.support.numerics import Array, divide
from bayesnb.tables import Table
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

    Exact and near copies of a row share a fold, and count as one in the standard errors.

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
    model = NaiveBayes(features, class_prior=class_prior, smoothing=smoothing)
    return score_estimates(model, X, y, None, folds, train_sizes, random_state)


def score_estimates(
    model: NaiveBayes,
    X: Any,
    y: Any,
    groups: Array | None,
    folds: int,
    train_sizes: Sequence[int] | None,
    random_state: Any,
) -> pd.DataFrame:
    """Do `compare_estimates` with the rows' groups, or else with their copies."""
    table, target = labelled_rows(first_table(X, model.features), y, None)
    labels = target.labels[target.codes]
    model.fit(table, labels).set_params(features=model._state.features())
    target = replace(target, groups=find_copies(model, table, target) if groups is None else groups)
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
            scores = measures(held_out, truth, target.group_codes())
            lines.append({"estimate": estimate, **scores, "train_size": size or most})
    result = pd.DataFrame(lines).set_index("estimate")
    if result["log_loss"].isna().any():
        warn('"map-constrained" has no mode under priors this weak, so its line is empty.')
    return result


def find_copies(model: NaiveBayes, table: Table, target: Target) -> Array:
    """Give exact and near copies one label, among the rows that the model has learned."""
    with warnings.catch_warnings():
        warnings.filterwarnings("ignore", "One row and its copies")  # No weights are used here.
        # In the order of the rows, so that a table with no copies is dealt out row by row.
        return pd.factorize(group_labels(model._state.terms, table, target))[0]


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
    """Deal each class's groups out in turn; yield (shuffled training rows, test rows).

    A group of several classes goes with its rarest. scikit-learn's StratifiedGroupKFold refuses a
    table whose classes all have fewer rows than `folds`, and loops over the groups in Python.
    """
    groups = target.group_codes()
    sizes = np.bincount(groups)
    if len(sizes) < 2:
        raise ValueError("Cross-validation needs at least 2 rows that are not copies.")
    folds = min(check_whole("folds", folds, least=2), len(sizes))
    rare_first = np.argsort(target.totals()[target.codes], kind="stable")
    classes = target.codes[rare_first[np.unique(groups[rare_first], return_index=True)[1]]]
    shuffled = rng.permutation(len(sizes))
    dealt = shuffled[np.lexsort((sizes[shuffled], classes[shuffled]))]
    fold_of_row = np.argsort(dealt)[groups] % folds
    for fold in range(folds):
        tested = fold_of_row == fold
        yield rng.permutation(np.flatnonzero(~tested)), np.flatnonzero(tested)


def reliability(confidence: Array, right: Array) -> tuple[Array, Array, Array]:
    """Bin rows by their top probability; give each bin's rows, mean confidence and accuracy."""
    bins = np.minimum(confidence * RELIABILITY_BINS, RELIABILITY_BINS - 1).astype(int)
    rows, *sums = (np.bincount(bins, w, RELIABILITY_BINS) for w in (None, confidence, right))
    return rows, divide(sums[0], rows), divide(sums[1], rows)


def standard_error(values: Array, groups: Array) -> float:
    """Give the cluster-robust standard error of a mean: groups are independent, and rows not."""
    if not np.isfinite(values).all():
        return np.nan
    sums = np.bincount(groups, values - values.mean())
    return sums.std(ddof=1) * len(sums) ** 0.5 / len(values)


def measures(log_proba: Array, truth: Array, groups: Array) -> dict[str, float]:
    """Score held-out predictions, with standard errors over the groups, numbered from 0."""
    if np.isnan(log_proba).any():
        return {}
    n_groups, proba = groups.max() + 1, np.exp(log_proba)
    losses = -own_class(log_proba, truth)
    confidence, right = proba.max(axis=1), proba.argmax(axis=1) == truth
    brier = (proba**2).sum(axis=1) - 2 * np.exp(-losses) + 1
    result = {}
    for name, values in [("log_loss", losses), ("brier", brier), ("accuracy", right)]:
        result[name], result[f"{name}_se"] = values.mean(), standard_error(values, groups)

    def calibration_error(rows: Any) -> float:
        counts, claimed, observed = reliability(confidence[rows], right[rows])
        return counts @ np.abs(claimed - observed) / counts.sum()

    rng = np.random.default_rng(0)
    resampled = []
    for _ in range(RESAMPLES):
        times = np.bincount(rng.integers(n_groups, size=n_groups), minlength=n_groups)
        resampled.append(calibration_error(np.repeat(np.arange(len(truth)), times[groups])))
    finite = np.isfinite(losses)
    return result | {
        "calibration_error": calibration_error(slice(None)),
        "calibration_error_se": float(np.std(resampled, ddof=1)),
        "zero_probability": 1 - finite.mean(),
        "finite_log_loss": losses[finite].mean() if finite.any() else np.nan,
    }
