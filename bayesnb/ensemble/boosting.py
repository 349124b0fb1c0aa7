"""Gradient boosting, which a long table can pay for. scikit-learn grows the trees.

Each of a few models leaves out one fold of the groups, and so gives those rows left-out scores.
A new row gets the models' average, and their disagreement is its variance.
"""

from collections.abc import Iterator
from dataclasses import dataclass
from itertools import islice
from typing import Any, Self

import numpy as np

from bayesnb.ensemble.points import Encoder, PointScores
from bayesnb.ensemble.training import Candidate, Outcome, Training, Unsuited
from bayesnb.ensemble.trees import Trees
from bayesnb.support.blocks import blocks
from bayesnb.support.indexing import one_hot
from bayesnb.support.numerics import Array, softmax
from bayesnb.tables.target import Target

# At 3,500 rows, boosting lowered the log loss of most tables tried by 0 to 6%, and made a fit up to
# five times as slow.
FEWEST_ROWS = 3000
# Bounds on time. Each fold grows up to 100 trees for each class.
FOLDS, MOST_CLASSES, MOST_ROWS = 3, 10, 500_000
# A level is ranked as if it had this many more rows, of the usual classes. scikit-learn's own
# splits on categories use the same number.
LEVEL_PRIOR_ROWS = 10
# The score of a class that a fold never saw: low enough for the floor to decide its probability.
ABSENT = -30.0


def fit_members(training: Training) -> Iterator[Outcome]:
    name = "boosting"
    if training.table.n_rows < FEWEST_ROWS or training.points is None:
        return
    encoder, values, order = training.points
    used = order[:MOST_ROWS]
    target = training.target.rows(used)
    fold = target.group_codes() % FOLDS
    if target.n_classes > MOST_CLASSES:
        yield Unsuited(name)
    elif any(len(np.unique(target.codes[fold != k])) < 2 for k in range(FOLDS)):
        yield Unsuited(name, "too few rows or groups are outside the largest class")
    else:
        x = Boosting.inputs(encoder, values[used])
        model, left_out = Boosting.fit(x, encoder.sizes, target, fold, training.rng)
        yield training.calibrated(name, PointScores(encoder, model), used, left_out, 1.0)


@dataclass(frozen=True, eq=False)
class BoostedTrees(Trees):
    """Each tree adds its leaf's `value` to the `baseline` of its class, `tree_class`.

    The last columns hold levels. A tree reads each as its rank, which is in `level_ranks` from that
    column's `level_starts` on.
    """

    value: Array
    tree_class: Array
    baseline: Array
    level_ranks: Array
    level_starts: Array

    def proba(self, x: Array) -> Array:
        x = _ranked(x, self.level_ranks, self.level_starts)
        to_classes = one_hot(self.tree_class[:, None], len(self.baseline))
        parts = blocks(len(x), self.n_trees, 2**20)
        sums = [self.value[self.leaves(x[rows])] @ to_classes for rows in parts]
        return softmax(np.vstack(sums) + self.baseline)


@dataclass(frozen=True, eq=False)
class Boosting:
    """`floor` is added to every probability, since n rows cannot establish one below 1 / n."""

    folds: tuple[BoostedTrees, ...]
    floor: float

    @classmethod
    def fit(
        cls, x: Array, sizes: Array, target: Target, fold: Array, rng: np.random.Generator
    ) -> tuple[Self, Array]:
        """Return the model, and each row's log probabilities from the fold that left it out.

        `sizes` counts the levels of each of the last columns.
        """
        grown = [_Grown(x, sizes, target, fold == k, rng) for k in range(FOLDS)]
        # One number for all the folds is too little to leak a row's label.
        rounds = 1 + int(np.sum([each.losses() for each in grown], axis=0).argmin())
        left_out, floor = np.zeros((len(x), target.n_classes)), 1 / len(x)
        for k, each in enumerate(grown):
            left_out[fold == k] = next(islice(each.staged_proba(), rounds - 1, None))
        model = cls(tuple(each.as_arrays(rounds, rng) for each in grown), floor)
        return model, np.log(left_out + floor)

    @staticmethod
    def inputs(encoder: Encoder, values: Array) -> Array:
        return encoder.for_trees(values)

    def scores(self, x: Array) -> Array:
        return self.scores_and_variances(x)[0]

    def scores_and_variances(self, x: Array) -> Array:
        """The variances are the jackknife's, over the folds."""
        logs = np.log([each.proba(x) + self.floor for each in self.folds])
        return np.array([logs.mean(axis=0), (len(logs) - 1) * logs.var(axis=0)])


class _Grown:
    """scikit-learn's model of the rows that are not `held` out."""

    def __init__(
        self, x: Array, sizes: Array, target: Target, held: Array, rng: np.random.Generator
    ) -> None:
        from sklearn.ensemble import HistGradientBoostingClassifier

        seen = target.rows(~held)
        self.starts = np.cumsum(sizes) - sizes
        codes = x[~held, x.shape[1] - len(sizes) :].T
        self.ranks = np.concatenate([[], *map(_level_ranks, codes, sizes, [seen] * len(sizes))])
        x = _ranked(x, self.ranks, self.starts)
        self.x, self.target, x = x[held], target.rows(held), x[~held]
        self.has_gaps = np.isnan(x).any(axis=0)
        x[:, np.isnan(x).all(axis=0)] = 0  # scikit-learn cannot bin an empty column.
        self.model = HistGradientBoostingClassifier(
            early_stopping=False, l2_regularization=1.0, random_state=int(rng.integers(2**31))
        ).fit(x, seen.codes, seen.weights)

    def staged_proba(self) -> Iterator[Array]:
        """Give the held rows' probabilities after each round."""
        proba = np.zeros((len(self.x), self.target.n_classes))
        for staged in self.model.staged_predict_proba(self.x):
            proba[:, self.model.classes_] = staged
            yield proba

    def losses(self) -> list[Array]:
        own, weights = (np.arange(len(self.x)), self.target.codes), self.target.row_weights()
        return [-weights @ np.log(proba[own] + 1e-9) for proba in self.staged_proba()]

    def as_arrays(self, rounds: int, rng: np.random.Generator) -> BoostedTrees:
        """Copy the first trees, so that predictions owe nothing to scikit-learn's version."""
        # scikit-learn has no public way to read them.
        trees: list[Any] = [tree.nodes for each in self.model._predictors[:rounds] for tree in each]
        nodes: Any = np.concatenate(trees)
        lengths = list(map(len, trees))
        roots = np.cumsum(lengths) - lengths
        inner, first = nodes["is_leaf"] == 0, roots.repeat(lengths)
        children = np.column_stack([first + nodes["left"], first + nodes["right"]])[inner]
        order = np.append(roots, children)
        child = np.argsort(order)
        child[inner] = child[children[:, 0]]
        # Where training had no gaps, one goes the way of a random row, as in the forest.
        splits, right = nodes[inner], np.zeros(len(nodes), bool)
        by_chance = rng.random(len(splits)) * splits["count"] < nodes["count"][children[:, 1]]
        learned = splits["missing_go_to_left"] == 0
        right[inner] = np.where(np.take(self.has_gaps, splits["feature_idx"]), learned, by_chance)
        # Of two classes, only the second has trees.
        classes = self.model.classes_
        scored = classes[-self.model.n_trees_per_iteration_ :]
        baseline = np.where(np.isin(np.arange(self.target.n_classes), classes), 0.0, ABSENT)
        baseline[scored] = self.model._baseline_prediction.ravel()
        return BoostedTrees(
            len(trees),
            nodes["feature_idx"][order],
            np.nan_to_num(inner * nodes["num_threshold"])[order],
            np.where(inner, np.inf, 0.0)[order],
            child[order],
            nodes["value"][order],
            np.tile(scored, rounds),
            baseline,
            self.ranks,
            self.starts,
            gap_goes_right=right[order],
        )


def _level_ranks(codes: Array, size: int, target: Target) -> Array:
    """Order levels along the direction in which their class shares differ most.

    One cut can then part the levels about as well as any grouping of them.
    """
    counts = target.sums(one_hot(np.nan_to_num(codes, nan=-1).astype(np.intp)[:, None], size))
    rows, usual = counts.sum(axis=1, keepdims=True), target.totals() / target.totals().sum()
    excess = (counts - rows * usual) / (rows + LEVEL_PRIOR_ROWS)
    direction = np.linalg.eigh(excess.T @ (rows * excess))[1][:, -1]
    return np.argsort(np.argsort(excess @ direction, kind="stable"))


def _ranked(x: Array, ranks: Array, starts: Array) -> Array:
    numbers, codes = np.hsplit(x, [x.shape[1] - len(starts)])
    found = ranks.take(np.nan_to_num(codes).astype(np.intp) + starts, mode="clip")
    return np.hstack([numbers, np.where(np.isnan(codes), np.nan, found)])


CANDIDATE = Candidate(fit_members, lambda n_classes: MOST_ROWS)
