"""Class labels and row weights."""

from dataclasses import dataclass
from typing import Any, Self

import numpy as np
import pandas as pd
from scipy import sparse
from sklearn.exceptions import DataConversionWarning

from bayesnb.support.checks import shown, warn
from bayesnb.support.indexing import is_own
from bayesnb.support.numerics import Array
from bayesnb.tables.convert import as_cells
from bayesnb.tables.levels import UNSEEN, in_order
from bayesnb.tables.spelling import label_key
from bayesnb.tables.table import Table


@dataclass(frozen=True, eq=False)
class Target:
    """Each row's class, as a position in `labels`, and its weight (None means 1)."""

    labels: Array
    codes: Array
    weights: Array | None = None

    @property
    def n_classes(self) -> int:
        return len(self.labels)

    def rows(self, which: slice | Array) -> Self:
        weights = None if self.weights is None else self.weights[which]
        return type(self)(self.labels, self.codes[which], weights)

    def among(self, labels: Array) -> Self:
        """Recode to another list of classes, which must hold all of these."""
        positions = find_labels(labels, self.labels)
        if (positions < 0).any():
            label = self.labels[positions < 0][0]
            raise ValueError(f"y holds {shown(label)}, a class that the model has not learned.")
        if len(labels) == self.n_classes:
            return self
        return type(self)(labels, positions.astype(np.int32)[self.codes], self.weights)

    def totals(self) -> Array:
        return np.bincount(self.codes, self.weights, self.n_classes).astype(float)

    def row_weights(self) -> Array:
        return np.ones(len(self.codes)) if self.weights is None else self.weights

    def by_class(self) -> Array:
        """Put each row's weight in its own class: (rows, classes)."""
        return is_own(self.codes, self.n_classes) * self.row_weights()[:, None]

    def sums(self, values: Any) -> Array:
        """Add up (rows, columns), dense or sparse, with weights: (columns, classes)."""
        rows = len(self.codes)
        members = sparse.csc_array(
            (self.row_weights(), self.codes, np.arange(rows + 1)), shape=(self.n_classes, rows)
        )
        if sparse.issparse(values):
            return np.ascontiguousarray((members.tocsr() @ values).toarray().T)
        return np.ascontiguousarray((members @ values).T)


def find_labels(labels: Array, wanted: Any) -> Array:
    """Return the positions of `wanted` in `labels`, negative where there is none."""
    exact = {label: position for position, label in enumerate(_values(labels))}
    alike = {label_key(label): position for label, position in exact.items()}
    found = (exact.get(x, alike.get(label_key(x), UNSEEN)) for x in _values(as_labels(wanted)))
    return np.fromiter(found, np.intp)


def join_labels(first: Array, second: Array) -> Array:
    """Return the sorted union of two arrays of labels, in their own type if they share one."""
    kinds = {first.dtype.kind, second.dtype.kind}
    if not len(first) or not len(second):
        first = second = first if len(first) else second
    elif len(kinds) > 1 and not kinds <= set("iuf"):
        first, second = first.astype(object), second.astype(object)
    new = second[find_labels(first, second) < 0]
    joined = np.concatenate([first, new]) if len(new) else first
    return joined[find_labels(joined, _objects(in_order(set(_values(joined)))))]


def _values(labels: Array) -> list[Any]:
    return list(pd.Index(labels)) if labels.dtype.kind in "mM" else labels.tolist()


def _objects(values: Any) -> Array:
    return np.fromiter(values, dtype=object, count=len(values))


def as_labels(y: Any) -> Array:
    """Make an array, without NumPy's habit of turning [1, "a"] into strings."""
    if isinstance(y, set | frozenset):
        y = in_order(y)
    labels = np.asarray(as_cells(y))
    if isinstance(y, list | tuple) and labels.dtype.kind == "U" and labels.ndim == 1:
        return labels if all(isinstance(label, str) for label in y) else _objects(y)
    return labels


def read_target(y: Any, sample_weight: Any, n_rows: int) -> tuple[Target, Array | None]:
    """Check y and the weights. Also return the rows to keep, if some have no weight."""
    values = _one_label_a_row(y, n_rows)
    weights = None if sample_weight is None else read_weights(sample_weight, n_rows)
    codes, distinct = pd.factorize(values, size_hint=64)
    if codes.min() < 0:
        row = int(codes.argmin())
        raise ValueError(f"Input y contains NaN: the label of row {row} is {shown(values[row])}.")
    _check_discrete(distinct, n_rows)
    kept = None
    if weights is not None and not weights.all():
        kept = np.flatnonzero(weights)
        codes, used = pd.factorize(codes[kept])
        distinct, weights = distinct[used], weights[kept]
    distinct = np.asarray(distinct).astype(values.dtype)
    one_type = distinct.dtype == object and len({type(label) for label in distinct}) == 1
    if one_type and isinstance(distinct[0], int | float):
        # scikit-learn's metrics refuse numbers and booleans held as objects.
        distinct = np.array(distinct.tolist())
    labels = join_labels(distinct, distinct)
    return Target(labels, find_labels(labels, distinct).astype(np.int32)[codes], weights), kept


def _one_label_a_row(y: Any, n_rows: int) -> Array:
    if y is None:
        raise ValueError("This model requires y to be passed, but the target y is None.")
    values = as_labels(y)
    if values.ndim == 2 and values.shape[1] == 1:
        warn(
            "A column-vector y was passed when a 1d array was expected; it is read as one.",
            DataConversionWarning,
        )
        values = values[:, 0]
    if values.shape != (n_rows,):
        raise ValueError(
            f"y should be a 1d array with a label for each of X's {n_rows} rows; "
            f"got shape {values.shape}."
        )
    return values


def _check_discrete(distinct: Array, n_rows: int) -> None:
    if distinct.dtype.kind == "c":
        raise ValueError("Complex data not supported, as in y.")
    floats = [label for label in distinct.tolist() if isinstance(label, float)]
    if np.isinf(floats).any():
        raise ValueError("Input y contains infinity or a value too large for dtype('float64').")
    fractions = [label for label in floats if not label.is_integer()]
    if fractions and len(floats) > min(20, max(2, n_rows / 2)):
        raise ValueError(
            f"Unknown label type: y looks continuous, with {len(floats):,} values such as "
            f"{shown(fractions[0])}. A classifier needs classes."
        )


def read_weights(sample_weight: Any, n_rows: int) -> Array:
    try:
        weights = np.asarray(sample_weight, dtype=float)
    except (TypeError, ValueError) as error:
        raise ValueError(f"sample_weight must hold numbers: {error}.") from None
    if weights.ndim == 0:
        weights = np.full(n_rows, weights)
    if weights.shape != (n_rows,):
        raise ValueError(
            f"sample_weight needs one number for each of X's {n_rows} rows; "
            f"got shape {weights.shape}."
        )
    bad = ~((weights >= 0) & (weights <= 1e100))
    if bad.any():
        row = int(bad.argmax())
        raise ValueError(
            f"sample_weight holds {shown(weights[row])} at row {row}, but a weight must be "
            "finite and not negative (0 to 1e100)."
        )
    if not weights.any():
        raise ValueError("Every sample_weight is zero, which leaves no rows.")
    return np.ascontiguousarray(weights)


def labelled_rows(table: Table, y: Any, sample_weight: Any) -> tuple[Table, Target]:
    """Pair rows with classes and weights. A row of weight zero is as good as absent."""
    target, kept = read_target(y, sample_weight, table.n_rows)
    return (table if kept is None else table.rows(kept)), target
