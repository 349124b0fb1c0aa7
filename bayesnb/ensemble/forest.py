"""Random partitions of the rows, with a Dirichlet posterior on the classes in every cell.

A row's left-out score comes only from trees whose splits never saw its group, with the group's
counts taken from the leaf, so nothing of its label leaks in.
"""

from collections.abc import Iterator
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Self

import numpy as np
import pandas as pd
from scipy import sparse
from scipy.special import xlogy, zeta

from bayesnb.ensemble.points import NO_POINTS, Encoder, PointScores
from bayesnb.ensemble.training import Candidate, Outcome, Training, Unsuited
from bayesnb.ensemble.trees import Trees
from bayesnb.support.numerics import Array, divide
from bayesnb.tables.target import Target

# Tuned defaults, with no derivation. benchmarks/quality.py judges them.
SEEN_SHARE = 0.6  # Of the rows, for growing one tree. It gives the others their left-out votes.
SPLITS_A_COLUMN = 0.5  # How many random splits a node tries.
WEIGHT = 1.6  # The prior's weight on the forest's log probabilities.
# Bounds on time and memory. Every node holds a count for each class.
TREES = 96  # Up to 250 rows can afford two or three times as many.
MOST_SEEN_ROWS = 8000
MOST_DEPTH = 30
MOST_SPLITS = 10
MOST_ROWS = 50_000
MOST_ROWS_TIMES_CLASSES = 500_000
FEWEST_ROWS_A_CLASS = 10


def most_rows(n_classes: int) -> int:
    return min(MOST_ROWS, MOST_ROWS_TIMES_CLASSES // n_classes)


def fit_members(training: Training) -> Iterator[Outcome]:
    name = "forest"
    if training.points is None:
        yield Unsuited(name, NO_POINTS)
        return
    encoder, values, order = training.points
    n_classes = training.target.n_classes
    used = order[: most_rows(n_classes)]
    if len(used) < min(len(order), FEWEST_ROWS_A_CLASS * n_classes):
        yield Unsuited(name)
        return
    x = Forest.inputs(encoder, values[used])
    forest, left_out = Forest.fit(x, encoder.ordered, training.target.rows(used), training.rng)
    yield training.calibrated(name, PointScores(encoder, forest), used, left_out, WEIGHT)


@dataclass(frozen=True, eq=False)
class Forest(Trees):
    """Trees with the class `counts` of each leaf.

    A missing value goes the way of one random training row at each node, so that over many trees
    the cell is marginalised out.
    """

    counts: sparse.csr_array
    leaf_prior_rows: float = 0.1
    # Added to every probability: a forest that agrees with itself can still be wrong.
    floor: float = 0.02

    @classmethod
    def fit(
        cls, x: Array, ordered: Array, target: Target, rng: np.random.Generator
    ) -> tuple[Self, Array]:
        """Return the forest, and the training rows' leave-one-out log probabilities."""
        truth, n_classes, weights = target.codes, target.n_classes, target.row_weights()
        trees = TREES * int(np.clip(500 // len(x), 1, 3))
        groups = target.group_codes()
        # A tree sees all of a group or none of it, and sees a light group less often.
        share = min(SEEN_SHARE, MOST_SEEN_ROWS / len(x)) * np.bincount(groups, weights).clip(max=1)
        seen = rng.permuted(np.arange(trees) < (share[:, None] * trees).clip(min=1), axis=1)[groups]
        column, low, high, child, right = _grow(
            _filled(x, rng), ordered, truth, n_classes, seen, rng
        )
        forest = cls(trees, column, low, high, child, np.zeros(0), gap_goes_right=right)
        leaves = forest.leaves(x)
        forest = replace(forest, counts=_counts(leaves, target, len(child)))
        if target.groups is None:
            return forest, np.log(forest._average(leaves, ~seen, target.by_class()))
        # Each group gets its own copy of the leaves that it reaches, without its rows.
        copies, pairs = pd.factorize((groups[:, None] * len(child) + leaves).ravel())
        others = forest.counts[pairs % len(child)] - _counts(copies, target, len(pairs))
        without = replace(forest, counts=others.maximum(0))
        nobody = np.zeros((len(x), n_classes))
        return forest, np.log(without._average(copies.reshape(leaves.shape), ~seen, nobody))

    @staticmethod
    def inputs(encoder: Encoder, values: Array) -> Array:
        return encoder.for_trees(values)

    def counting(self, x: Array, target: Target, factor: float) -> Self:
        added = _counts(self.leaves(x), target, len(self.child))
        return replace(self, counts=self.counts * factor + added)

    @cached_property
    def _sizes(self) -> Array:
        return self.counts.sum(axis=1)

    def _average(self, leaves: Array, voting: Array, own: Array) -> Array:
        """Average the leaves' posterior means over the voting trees, less each row's own count."""
        n_rows, n_classes = own.shape
        sizes = self._sizes[leaves] - own.sum(axis=1, keepdims=True)
        weights = divide(voting, (sizes + self.leaf_prior_rows) * voting.sum(axis=1, keepdims=True))
        starts = np.arange(n_rows + 1) * self.n_trees
        votes = sparse.csr_array(
            (weights.ravel(), leaves.ravel(), starts), (n_rows, self.counts.shape[0])
        )
        total = weights.sum(axis=1, keepdims=True)
        of_counts = ((votes @ self.counts).toarray() - own * total).clip(min=0)
        return of_counts + total * self.leaf_prior_rows / n_classes + self.floor / n_classes

    def _scores_at(self, leaves: Array) -> Array:
        nobody = np.zeros((len(leaves), self.counts.shape[1]))
        return np.log(self._average(leaves, np.ones(leaves.shape), nobody))

    def scores(self, x: Array) -> Array:
        return self._scores_at(self.leaves(x))

    def scores_and_variances(self, x: Array) -> Array:
        """The variances are those of one Dirichlet, as strong as the row's leaves are large."""
        leaves = self.leaves(x)
        scores = self._scores_at(leaves)
        rows = self._sizes[leaves].mean(axis=1)
        return np.array([scores, zeta(2, rows[:, None] * np.exp(scores) + 1)])


def _counts(leaves: Array, target: Target, n_nodes: int) -> sparse.csr_array:
    """Add up the weights of the rows that reach each leaf, by class: (nodes, classes)."""
    trees = leaves.size // len(target.codes)
    cells = leaves.ravel(), target.codes.repeat(trees)
    return sparse.csr_array(
        (target.row_weights().repeat(trees), cells), (n_nodes, target.n_classes)
    )


def _filled(x: Array, rng: np.random.Generator) -> Array:
    """Give each missing cell a random value of its column, for growing the trees."""
    x = x.copy()
    for values in x.T:
        if (gaps := np.isnan(values)).any():
            values[gaps] = 0.0 if gaps.all() else rng.choice(np.sort(values[~gaps]), gaps.sum())
    return x


def _grow(
    x: Array, ordered: Array, truth: Array, n_classes: int, seen: Array, rng: np.random.Generator
) -> list[Array]:
    """Split every node of every tree, a level at a time. An entry is one row in one tree."""
    row, node = np.nonzero(seen)
    # Adding zero makes −0 and 0 the same bytes.
    identity = pd.factorize(np.array([cells.tobytes() for cells in x + 0], object))[0]
    levels: list[tuple[Array, ...]] = []
    first, width = 0, seen.shape[1]
    while width:
        # Two rows of different classes propose the splits, so that every split separates something.
        order = rng.permutation(len(row))
        row, node = row[order], node[order]
        one, other = np.full((2, width), -1)
        one[node] = row
        rival = one[node]
        differs = (truth[row] != truth[rival]) & (identity[row] != identity[rival])
        other[node[differs]] = row[differs]
        splits = (other >= 0) & (len(levels) < MOST_DEPTH)
        number = np.cumsum(splits) - 1
        row, node = row[splits[node]], number[node[splits[node]]]
        column = np.zeros(width, np.intp)
        low, high = np.zeros((2, width), np.float32)
        by_chance = np.zeros(width, bool)
        if splits.any():
            proposals = _propose(x[one[splits]], x[other[splits]], ordered, rng)
            best, goes_right = _best_splits(x, row, node, truth[row], n_classes, *proposals)
            column[splits], low[splits], high[splits] = (
                p[best, np.arange(len(best))] for p in proposals
            )
            by_chance[np.flatnonzero(splits)[node[::-1]]] = goes_right[::-1]
            node = 2 * node + goes_right
        child = np.where(splits, first + width + 2 * number, first + np.arange(width))
        levels.append((column, low, high, child, by_chance))
        first, width = first + width, 2 * int(splits.sum())
    return list(map(np.concatenate, zip(*levels, strict=True)))


def _propose(
    one: Array, other: Array, ordered: Array, rng: np.random.Generator
) -> tuple[Array, Array, Array]:
    """Draw (column, low, high), each (candidates, nodes), that tell `one` from `other`."""
    n_nodes, width = one.shape
    count = int(np.clip(SPLITS_A_COLUMN * width, 2, MOST_SPLITS))
    differs, each = one != other, np.arange(n_nodes)
    options = differs.sum(axis=1)
    places = (rng.random((count, n_nodes)) * options).astype(np.intp) + options.cumsum() - options
    column = np.nonzero(differs)[1][places]
    a, b = one[each, column], other[each, column]
    smaller, larger = np.minimum(a, b), np.maximum(a, b)
    chance = rng.random(column.shape, np.float32)
    cut = np.minimum(smaller + chance * (larger - smaller), np.nextafter(larger, smaller))
    level = np.where(chance < 0.5, a, b)
    return (
        column,
        np.where(ordered[column], cut, level - 0.5),
        np.where(ordered[column], np.inf, level),
    )


def _best_splits(
    x: Array,
    row: Array,
    node: Array,
    truth: Array,
    n_classes: int,
    column: Array,
    low: Array,
    high: Array,
) -> tuple[Array, Array]:
    """Choose each node's candidate with the least entropy, and say which entries go right."""
    count, n_nodes = column.shape
    n_log_n = xlogy(*[np.arange(np.bincount(node).max() + 1)] * 2)
    values, starts = x.ravel(), row * x.shape[1]
    cell = (truth * n_nodes + node) * 2
    right, entropy = np.empty((count, len(row)), bool), np.empty((count, n_nodes))
    for c in range(count):
        value = values[starts + column[c][node]]
        right[c] = (low[c][node] < value) & (value <= high[c][node])
        counts = np.bincount(cell + right[c], minlength=n_classes * n_nodes * 2).reshape(
            n_classes, -1
        )
        sides = n_log_n[counts.sum(axis=0)] - n_log_n[counts].sum(axis=0)
        entropy[c] = sides[::2] + sides[1::2]
    best = entropy.argmin(axis=0)
    return best, right[best[node], np.arange(len(row))]


CANDIDATE = Candidate(fit_members, most_rows)
