"""Random partitions of the rows, with a Dirichlet posterior on the classes in every cell.

A row's leave-one-out score comes only from trees whose splits never saw it, with its own count
taken from the leaf, so nothing of its label leaks in.
"""

from dataclasses import dataclass, replace
from typing import Self

import numpy as np
from scipy import sparse
from scipy.special import xlogy, zeta

from bayesnb.support.blocks import blocks
from bayesnb.support.indexing import is_own
from bayesnb.support.numerics import Array, divide
from bayesnb.tables.target import Target

TREES = 96
SEEN_SHARE = 0.6
MOST_SEEN_ROWS = 8000
MOST_DEPTH = 30
MOST_CANDIDATES = 10
CANDIDATE_SHARE = 0.5


@dataclass(frozen=True, eq=False)
class Forest:
    """Nodes of all trees, the roots first.

    A row goes to node `child` + 1 if `low` < its value in `column` <= `high`, else to `child`.
    A leaf is its own child. A missing value goes right where `gap_goes_right` says: as one random
    training row did at that node, so that over many trees the cell is marginalised out.
    """

    n_trees: int
    column: Array
    low: Array
    high: Array
    child: Array
    counts: sparse.csr_array
    leaf_prior_rows: float = 0.1
    # Added to every probability: a forest that agrees with itself can still be wrong.
    floor: float = 0.02
    gap_goes_right: Array | None = None

    @classmethod
    def fit(
        cls, x: Array, ordered: Array, target: Target, rng: np.random.Generator
    ) -> tuple[Self, Array]:
        """Return the forest, and the training rows' leave-one-out log probabilities."""
        truth, n_classes, weights = target.codes, target.n_classes, target.row_weights()[:, None]
        trees = TREES * int(np.clip(500 // len(x), 1, 3))
        share = min(SEEN_SHARE, MOST_SEEN_ROWS / len(x)) * weights.clip(max=1)
        seen = rng.permuted(np.arange(trees) < (share * trees).clip(min=1), axis=1)
        column, low, high, child, right = _grow(
            _filled(x, rng), ordered, truth, n_classes, seen, rng
        )
        forest = cls(trees, column, low, high, child, np.zeros(0), gap_goes_right=right)
        leaves = forest.leaves(x)
        cells = leaves.ravel(), truth.repeat(trees)
        counts = sparse.csr_array((weights.repeat(trees), cells), (len(forest.child), n_classes))
        forest = replace(forest, counts=counts)
        return forest, np.log(forest._average(leaves, ~seen, is_own(truth, n_classes) * weights))

    def leaves(self, x: Array) -> Array:
        """Return each row's leaf in each tree: (rows, trees)."""
        result = np.empty((len(x), self.n_trees), dtype=np.intp)
        for rows in blocks(len(x), self.n_trees):
            values, nodes = x[rows].ravel(), result[rows].reshape(-1)
            moving, gaps = (
                np.arange(len(nodes)),
                self.gap_goes_right if np.isnan(values).any() else None,
            )
            starts, here = moving // self.n_trees * x.shape[1], moving % self.n_trees
            while len(moving):
                for _ in range(3):
                    value = values[starts + self.column[here]]
                    right = (self.low[here] < value) & (value <= self.high[here])
                    if gaps is not None:
                        right |= np.isnan(value) & gaps[here]
                    here = self.child[here] + right
                nodes[moving] = here
                inner = np.flatnonzero(self.child[here] != here)
                moving, starts, here = moving[inner], starts[inner], here[inner]
        return result

    def _average(self, leaves: Array, voting: Array, own: Array) -> Array:
        """Average the leaves' posterior means over the voting trees, less each row's own count."""
        n_rows, n_classes = own.shape
        sizes = self.counts.sum(axis=1)[leaves] - own.sum(axis=1, keepdims=True)
        weights = divide(voting, (sizes + self.leaf_prior_rows) * voting.sum(axis=1, keepdims=True))
        starts = np.arange(n_rows + 1) * self.n_trees
        votes = sparse.csr_array(
            (weights.ravel(), leaves.ravel(), starts), (n_rows, len(self.child))
        )
        total = weights.sum(axis=1, keepdims=True)
        proba = (sparse.csr_array(votes @ self.counts).toarray() - own * total).clip(
            min=0
        ) + total * self.leaf_prior_rows / n_classes
        return proba + self.floor / n_classes

    def _scores_at(self, leaves: Array) -> Array:
        nobody = np.zeros((len(leaves), self.counts.shape[1]))
        return np.log(self._average(leaves, np.ones(leaves.shape), nobody))

    def scores(self, x: Array) -> Array:
        return self._scores_at(self.leaves(x))

    def scores_and_variances(self, x: Array) -> Array:
        """The variances are those of one Dirichlet, as strong as the row's leaves are large."""
        leaves = self.leaves(x)
        scores, rows = self._scores_at(leaves), self.counts.sum(axis=1)[leaves].mean(axis=1)
        return np.array([scores, zeta(2, rows[:, None] * np.exp(scores) + 1)])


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
    identity = x @ rng.random(x.shape[1])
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
        column, low, high = np.zeros(width, np.intp), *np.zeros((2, width), np.float32)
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
    count = int(np.clip(CANDIDATE_SHARE * width, 2, MOST_CANDIDATES))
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
    values, starts, cell = x.ravel(), row * x.shape[1], (truth * n_nodes + node) * 2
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
