"""Fit and predict on Dask collections. Needs the `dask` extra."""

from copy import copy
from dataclasses import replace
from functools import reduce
from typing import Any, TypeVar

import numpy as np
import pandas as pd
from scipy import sparse

from bayesnb.estimators.access import adopt, empty_state
from bayesnb.estimators.base import Classifier
from bayesnb.estimators.closed_form import ClosedFormClassifier
from bayesnb.state import State
from bayesnb.support.blocks import blocks
from bayesnb.support.numerics import Array
from bayesnb.tables.convert import as_table
from bayesnb.tables.target import labelled_rows

try:
    import dask
    import dask.array as da

    from bayesnb.distributed.partitions import aligned_partitions, ordered_partitions
except ImportError as error:
    raise ImportError("bayesnb.distributed needs Dask: install bayesnb's `dask` extra.") from error

__all__ = ["fit", "predict_proba"]

SAMPLE_ROWS = 50_000
SAMPLE_CELLS = 5_000_000
FAN_IN = 8

Model = TypeVar("Model", bound=ClosedFormClassifier)


def fit(model: Model, X: Any, y: Any, sample_weight: Any = None) -> Model:
    """Fit `model` on a Dask frame or array, and return it.

    A first pass samples every partition, to choose the families (and any cuts and graph) once.
    A second takes each partition's statistics, which merge in a tree.

    Parameters
    ----------
    model : NaiveBayes or a dependence model
    X : Dask DataFrame or Array, shape (rows, columns); or a Dask Series of texts
    y, sample_weight : Dask Series or Array
        Beside a frame, a Series must be partitioned like it. If X has been shuffled, these must
        be columns of the same frame.

    Examples
    --------
    >>> import dask.dataframe as dd
    >>> import bayesnb as bnb
    >>> X, y = (dd.from_pandas(part, npartitions=4) for part in bnb.datasets.load_penguins())
    >>> model = bnb.distributed.fit(bnb.NaiveBayes(), X, y)
    >>> bnb.distributed.predict_proba(model, X).compute().shape
    (344, 3)
    """
    if not isinstance(model, ClosedFormClassifier):
        raise TypeError(f"{type(model).__name__} does not merge, so it cannot be fitted in parts.")
    parts = aligned_partitions(X, y, sample_weight)

    samples = dask.compute(*(dask.delayed(_sample)(*part, 1 / len(parts)) for part in parts))
    if not (samples := [sample for sample in samples if sample is not None]):
        raise ValueError("X has no rows.")
    rows, row_labels, row_weights = map(_stack, zip(*samples, strict=True))
    blank = empty_state(model, rows, row_labels, row_weights)
    blank = replace(blank, classes=blank.classes.named_like(y))
    # Dask would otherwise take the dataclass apart, to search it for tasks.
    shared = dask.delayed(blank, traverse=False)
    states = [dask.delayed(_observe)(shared, *part) for part in parts]
    while len(states) > 1:
        states = [dask.delayed(_merge)(*states[part]) for part in blocks(len(states), 1, FAN_IN)]
    adopt(model, states[0].compute())
    return model


def predict_proba(model: Classifier, X: Any) -> Any:
    """Return P(class | row) as a lazy Dask array, shape (rows, classes).

    After `set_index`, `sort_values`, `merge` or `shuffle`, persist the frame first. Until then its
    rows have no fixed order, and it is refused.
    """
    width = len(model.classes_)
    shared = dask.delayed(copy(model), traverse=False)
    parts = ordered_partitions(X)
    lengths = X.chunks[0] if isinstance(X, da.Array) else [np.nan] * len(parts)
    chunks = [
        da.from_delayed(dask.delayed(_predict)(shared, part), (length, width), float)
        for part, length in zip(parts, lengths, strict=True)
    ]
    return da.concatenate(chunks)


def _is_empty(X: Any, weights: Any) -> bool:
    return X.shape[0] == 0 or (weights is not None and not np.any(weights))


def _sample(X: Any, y: Any, weights: Any, share: float) -> tuple[Any, Array, Array] | None:
    """Take evenly spaced rows, and those that could change a column's inferred family."""
    if _is_empty(X, weights):
        return None
    weights = np.ones(X.shape[0]) if weights is None else np.asarray(weights)
    table, _ = labelled_rows(as_table(X), y, weights)
    size = min(table.n_rows, int(share * min(SAMPLE_ROWS, SAMPLE_CELLS / table.width)) + 1)
    picks = set(np.linspace(0, table.n_rows - 1, size).astype(int).tolist())
    for column in () if table.is_sparse else table.columns:
        present = ~np.asarray(pd.isna(table.cells(column)))
        picks.add(present.argmax())
        if table.holds_numbers(column):
            x = table.numbers([column])[:, 0]
            picks.update(
                test.argmax() for test in (x == 0, x == 1, (x != 0) & (x != 1) & present, x < 0)
            )
    rows = np.flatnonzero(weights)[sorted(picks)]
    return getattr(X, "iloc", X)[rows], np.asarray(y)[rows], weights[rows]


def _stack(parts: tuple[Any, ...]) -> Any:
    if sparse.issparse(parts[0]):
        return sparse.vstack(parts)
    if isinstance(parts[0], np.ndarray):
        return np.concatenate(parts)
    if isinstance(parts[0], pd.Series):
        return pd.concat(parts)
    # Joining categoricals that differ in their categories would make them plain numbers.
    categorical = parts[0].select_dtypes("category")
    return pd.concat(parts).astype(dict.fromkeys(categorical.columns, "category"))


def _observe(blank: State, X: Any, y: Any, weights: Any) -> State | None:
    if _is_empty(X, weights):
        return None
    table = blank.schema.match(as_table(X), "the model")
    return blank.observe(*labelled_rows(table, y, weights))


def _merge(*parts: State | None) -> State | None:
    states = [part for part in parts if part is not None]
    return reduce(State.plus, states) if states else None


def _predict(model: Classifier, X: Any) -> Array:
    return model.predict_proba(X) if X.shape[0] else np.zeros((0, len(model.classes_)))
