"""Class labels and row weights."""

from dataclasses import dataclass, replace
from typing import Any, Self

import numpy as np
import pandas as pd
from scipy import sparse
from sklearn.exceptions import DataConversionWarning

from bayesnb.support.checks import shown, warn
from bayesnb.support.indexing import as_objects, is_own
from bayesnb.support.numerics import Array
from bayesnb.tables import Table
from bayesnb.tables.convert import as_cells
from bayesnb.tables.levels import UNSEEN, in_order
from bayesnb.tables.spelling import label_key

# No formula leaves several rows out, so groups are left out a fold at a time. Model files rely on
# this number, since they hold a model for each fold.
FOLDS = 5
# What people write for no label. scikit-learn's semi-supervised models take −1.
PLACEHOLDERS = "-1", "-1.0", "", "?", "na", "n/a", "nan", "null"


@dataclass(frozen=True, eq=False)
class Target:
    """Each row's class, as a position in `labels`, and its weight (None means 1).

    Rows with the same number in `groups` are left out together. None means that each is alone.
    """

    labels: Array
    codes: Array
    weights: Array | None = None
    groups: Array | None = None

    @property
    def n_classes(self) -> int:
        return len(self.labels)

    def rows(self, which: slice | Array) -> Self:
        weights, groups = (x if x is None else x[which] for x in (self.weights, self.groups))
        return type(self)(self.labels, self.codes[which], weights, groups)

    def among(self, labels: Array) -> Self:
        """Recode to another list of classes, which must hold all of these."""
        positions = find_labels(labels, self.labels)
        if (positions < 0).any():
            label = self.labels[positions < 0][0]
            raise ValueError(f"y holds {shown(label)}, a class that the model has not learned.")
        if len(labels) == self.n_classes:
            return self
        return type(self)(labels, positions.astype(np.int32)[self.codes], self.weights, self.groups)

    def totals(self) -> Array:
        return np.bincount(self.codes, self.weights, self.n_classes).astype(float)

    def row_weights(self) -> Array:
        return np.ones(len(self.codes)) if self.weights is None else self.weights

    def group_codes(self) -> Array:
        """Number each row's group from 0, with no gaps."""
        if self.groups is None:
            return np.arange(len(self.codes))
        return np.unique(self.groups, return_inverse=True)[1]

    def groups_by_class(self) -> Array:
        """Count the groups that hold each class."""
        pairs = np.unique(self.group_codes() * self.n_classes + self.codes)
        return np.bincount(pairs % self.n_classes, minlength=self.n_classes)

    @property
    def is_grouped(self) -> bool:
        """Whether any rows must be left out together."""
        return self.groups is not None and not pd.Index(self.groups).is_unique

    def folds(self) -> list[tuple[Array, Array]]:
        """Deal out the groups, or else the rows. Give each fold's rows and all the others."""
        fold = (np.arange(len(self.codes)) if self.groups is None else self.groups) % FOLDS
        return [(np.flatnonzero(fold == k), np.flatnonzero(fold != k)) for k in range(FOLDS)]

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
    return joined[find_labels(joined, as_objects(in_order(set(_values(joined)))))]


def _values(labels: Array) -> list[Any]:
    return list(pd.Index(labels)) if labels.dtype.kind in "mM" else labels.tolist()


def as_labels(y: Any) -> Array:
    """Make an array, without NumPy's habit of turning [1, "a"] into strings."""
    if isinstance(y, set | frozenset):
        y = in_order(y)
    if np.ma.is_masked(y):
        y = np.where(y.mask, np.array(None), y.data)
    labels = np.asarray(as_cells(y))
    if isinstance(y, list | tuple) and labels.dtype.kind == "U" and labels.ndim == 1:
        return labels if all(isinstance(label, str) for label in y) else as_objects(y)
    return labels


def read_target(y: Any, sample_weight: Any, n_rows: int) -> tuple[Target, Array | None]:
    """Check y and the weights. Also return the rows to keep, if some have no weight."""
    values = _one_label_a_row(y, n_rows)
    weights = None if sample_weight is None else read_weights(sample_weight, n_rows)
    codes, distinct = pd.factorize(values, size_hint=64)
    if codes.min() < 0:
        row = int(codes.argmin())
        raise ValueError(
            f"Input y contains NaN: the label of row {row} is {shown(values[row])}. Drop such "
            "rows. Only MCMCNaiveBayes.fit can learn from rows with no label."
        )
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


def read_partial_labels(
    table: Table, y: Any, sample_weight: Any, classes: Array
) -> tuple[Table, Target, Array]:
    """Pair rows with labels that may be missing, as all are if y is None.

    Also return the `classes` with any others in y. The target's codes are positions in those, and
    one more stands for no label.
    """
    values = np.full(table.n_rows, None) if y is None else _one_label_a_row(y, table.n_rows)
    known = ~pd.isna(values)
    if known.any():
        found = values[known]
        if found.dtype.kind == "f" and not (found % 1).any() and not known.all():
            found = found.astype(np.int64)  # Only the gaps made them floats.
        classes = join_labels(classes, read_target(found, None, len(found))[0].labels)
    codes = np.full(table.n_rows, len(classes), np.int32)
    codes[known] = find_labels(classes, values[known])
    target = Target(np.arange(len(classes) + 1), codes)
    if sample_weight is None:
        return table, target, classes
    weights = read_weights(sample_weight, table.n_rows)
    kept = np.flatnonzero(weights)
    return table.rows(kept), replace(target, weights=weights).rows(kept), classes


def warn_of_placeholder(target: Target) -> None:
    """Warn if most rows are in a class whose name seems to stand for no label."""
    totals = target.totals()
    if len(totals) < 3 or totals.max() <= totals.sum() / 2:
        return
    if str(label := target.labels[totals.argmax()]).strip().casefold() in PLACEHOLDERS:
        warn(
            f"Most of y is {shown(label)}, which is taken for a class like any other. If it means "
            "that the label is unknown, write None or NaN and use MCMCNaiveBayes."
        )


def _one_label_a_row(y: Any, n_rows: int) -> Array:
    if y is None:
        raise ValueError(
            "This model requires y to be passed, but the target y is None. Only "
            "MCMCNaiveBayes.fit can learn from rows with no label."
        )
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
