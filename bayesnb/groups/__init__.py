"""Which rows are left out together, and how many independent rows they are worth.

Exact copies, near copies and the user's groups all end as one thing, `Target.groups`. Equal rows
of a group become one row with their weight, so a table with only exact copies needs no labels.
"""

from collections.abc import Iterator, Sequence
from dataclasses import replace
from typing import NamedTuple

import numpy as np
from scipy.special import entr

from bayesnb.families import Term
from bayesnb.groups.copies import equal_rows, independent_counts
from bayesnb.groups.similarity import columns_of_labels, group_likeness, near_copies, repeated_ids
from bayesnb.support.checks import listed, shown, warn
from bayesnb.support.numerics import Array, divide
from bayesnb.tables import Column, Table
from bayesnb.tables.target import Target

NEGLIGIBLE_WEIGHT = 1e-6


class RepeatedRowsWarning(UserWarning):
    """Rows seem to come in groups, and none were given."""


class Observations(NamedTuple):
    """Rows of a table, whose weights in `target` add up to each class's effective size.

    `labels` gives every row of the table the number of its group. `likeness` is the
    intraclass correlation of the groups, if any has two rows of a class.
    """

    rows: Array
    target: Target
    labels: Array
    likeness: float | None

    def of(self, table: Table) -> Table:
        every_row = np.array_equal(self.rows, np.arange(table.n_rows))
        return table if every_row else table.rows(self.rows)


def observations(terms: Sequence[Term], table: Table, target: Target) -> Observations:
    """Merge copies, find near copies unless groups are given, and weigh what remains."""
    equal = equal_rows(terms, table, target)
    sizes = np.bincount(equal)
    order = np.argsort(equal, kind="stable")
    starts = sizes.cumsum() - sizes
    if target.groups is None:
        counts = independent_counts(terms, table, target, equal)
        first = order[starts]
        near = near_copies(terms, table.rows(first), target.rows(first))
    else:
        counts = np.ones(len(sizes), np.intp)
        near = None

    # Each set of equal rows becomes `counts` observations, and its rows are dealt out among them.
    owner = np.repeat(np.arange(len(counts)), counts)
    offsets = counts.cumsum() - counts
    rows = order[starts[owner] + (np.arange(len(owner)) - offsets[owner]) % sizes[owner]]
    source = offsets[equal] + (np.argsort(order) - starts[equal]) % counts[equal]
    weights = (np.bincount(equal, target.row_weights()) / counts)[owner]
    merged = replace(target.rows(rows), weights=weights)
    if near is not None:
        alone = (np.bincount(near) == 1)[near[owner]]
        groups = np.where(alone, near.max() + 1 + np.arange(len(owner)), near[owner])
        merged = replace(merged, groups=_numbered_by_class(groups, merged.codes))

    likeness = group_likeness(terms, table, rows, merged)
    weights = _effective_weights(merged, likeness)
    kept = np.flatnonzero(weights > NEGLIGIBLE_WEIGHT)
    kept = kept[np.argsort(rows[kept], kind="stable")]
    even = np.allclose(weights[kept], 1, rtol=0, atol=1e-9)
    labels = source if merged.groups is None else merged.groups[source]
    merged = replace(merged, weights=None if even else weights)
    return Observations(rows[kept], merged.rows(kept), labels, likeness)


def group_labels(terms: Sequence[Term], table: Table, target: Target) -> Array:
    """Give each row a number that it shares with its group, or with its exact and near copies."""
    labels = observations(terms, table, replace(target, weights=None)).labels
    return np.unique(labels, return_inverse=True)[1]


def _numbered_by_class(groups: Array, classes: Array) -> Array:
    """Number unlabelled groups −1, −2, ..., class by class.

    Folds take the groups in turn, so each fold then gets its share of every class.
    """
    _, first, codes = np.unique(groups, return_index=True, return_inverse=True)
    return -1 - np.argsort(np.argsort(classes[first], kind="stable"))[codes]


def _effective_weights(target: Target, likeness: float | None) -> Array:
    """Scale each class's weights to add up to its effective number of rows.

    That is exp(entropy of the weights), which is n for n equal weights. A group of m such rows
    counts as m^(1 − likeness): one row if they are copies, and m if they are unrelated.
    """
    codes, n_classes = target.codes, target.n_classes
    shares = divide(target.row_weights(), target.totals()[codes])
    entropy = np.bincount(codes, entr(shares), n_classes)
    if likeness:
        pairs, which = np.unique(target.group_codes() * n_classes + codes, return_inverse=True)
        of_groups = np.bincount(pairs % n_classes, entr(np.bincount(which, shares)), n_classes)
        entropy += likeness * (of_groups - entropy)
    for row in np.flatnonzero((shares > 0.6) & (np.bincount(codes)[codes] >= 20))[:1]:
        warn(
            f"One row and its copies hold {shares[row]:.0%} of the weight of class "
            f"{shown(target.labels[codes[row]])}, so its other rows count for little. Drop the "
            "copies, or lower the weight, unless that is meant."
        )
    return shares * np.exp(entropy)[codes]


def signs_of_groups(
    terms: Sequence[Term], table: Table, found: Observations
) -> Iterator[tuple[tuple[Column, ...], str]]:
    """Describe what suggests that rows come in groups, with the columns concerned."""
    if columns := repeated_ids(terms, table, found.rows, found.target):
        advice = (
            f"Column {listed(columns)} looks like a repeated ID. "
            "If new rows will come from others, such as new patients, drop the column and "
            "pass it as groups to Calibrated or AutoBayes. Otherwise the model will be too sure."
        )
        yield tuple(columns), advice
    if found.target.is_grouped:
        groups = found.target.group_codes()
        linked = np.count_nonzero(np.bincount(groups)[groups] > 1)
        advice = (
            f"{linked:,} of {len(groups):,} rows are near copies of others. Calibrated and "
            "AutoBayes leave them out together, but may miss some: if they are repeat visits or "
            "the like, pass groups. If they were made up to balance the classes, as by SMOTE, "
            "weights do that job."
        )
        yield (), advice


def warn_of_repeats(terms: Sequence[Term], table: Table, found: Observations) -> None:
    for _, message in signs_of_groups(terms, table, found):
        warn(message, RepeatedRowsWarning)


def warn_of_learned_labels(terms: Sequence[Term], table: Table, target: Target) -> None:
    if target.is_grouped and (columns := columns_of_labels(terms, table, target.group_codes())):
        warn(
            f"Column {listed(columns)} names the groups, and new rows will come from others, so "
            "there is nothing to learn from it. Drop it from X.",
            RepeatedRowsWarning,
        )


def batch_factors(sizes: Array, weights: Array, share_new: float) -> list[float]:
    """Scale earlier rows and a batch, of these effective sizes and total weights, as one fit would.

    Only `share_new` of the batch adds to the effective size: the rest repeats earlier groups.
    """
    shares = (weights / weights.sum()).clip(min=1e-100)
    size = np.exp(shares @ np.log(sizes / shares))
    if share_new < 1:
        size = min(size, sizes[0] + share_new * sizes[1])
    factors = shares * size / sizes
    return np.where(np.abs(factors - 1) < 1e-9, 1.0, factors).tolist()
