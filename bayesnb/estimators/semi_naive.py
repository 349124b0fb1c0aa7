"""SPODE, AODE, TAN and KDB: naive Bayes in which a column has a parent or two."""

from collections.abc import Sequence
from dataclasses import replace
from typing import Any

import numpy as np
from scipy.optimize import minimize

from bayesnb.estimators.dependent import SHRINKAGE, DependenceModel
from bayesnb.networks import GraphTerm
from bayesnb.networks.layout import Graph
from bayesnb.networks.search import (
    TrainingData,
    ranked_parents,
    spanning_tree,
    super_parent_graph,
    super_parent_graphs,
)
from bayesnb.priors.estimates import BAYES
from bayesnb.state import State
from bayesnb.state.classes import Classes
from bayesnb.support.checks import check_choice, check_whole
from bayesnb.support.indexing import own_class
from bayesnb.support.numerics import Array, log_softmax, log_sum_exp, softmax
from bayesnb.tables import Column, Table
from bayesnb.tables.target import Target

MOST_SCORES = 2**23


def _left_out_joints(
    term: GraphTerm, rest: State, table: Table, target: Target
) -> tuple[Array, Target]:
    """Return leave-one-out log p(row, class) under each graph, on evenly spaced rows if many."""
    # A row lighter than 1 cannot be left out, so here it counts as 1.
    whole = replace(target, weights=None if target.weights is None else target.weights.clip(min=1))
    term = term.observe(table, whole)
    rest = replace(rest, classes=Classes.start(None)).observe(table, whole)
    step = -(-table.n_rows * len(term.graphs) * target.n_classes // MOST_SCORES)
    rows = np.arange(0, table.n_rows, step)
    table, target = table.rows(rows), target.rows(rows)
    one_copy = replace(target, weights=None)
    scores = term.graph_scores(term.encode(table), BAYES, one_copy)
    return scores + rest.joint(table, BAYES, one_copy)[:, None], target


class SPODE(DependenceModel):
    """Naive Bayes in which every column also depends on one chosen column, its parent.

    Parameters
    ----------
    parent : column, optional
        By default, the column with the least exact leave-one-out log loss.
    features, estimate, class_prior, smoothing
        As for `NaiveBayes`, but numbers are `Binned` by default.
    shrinkage : float
        How many imaginary rows pull each probability toward what it is with one parent fewer.
        The default is 8.

    Examples
    --------
    >>> import bayesnb as bnb
    >>> bnb.SPODE("education").fit(*bnb.datasets.load_credit()).edges_
    [('education', 'has_job'), ('education', 'has_house')]
    """

    def __init__(
        self,
        parent: Column | None = None,
        *,
        features: Any = None,
        estimate: str = "bayes",
        class_prior: Any = None,
        smoothing: float | str = 1.0,
        shrinkage: float = SHRINKAGE,
    ) -> None:
        self.parent = parent
        self._store_parameters(features, estimate, class_prior, smoothing, shrinkage)

    def _named_columns(self) -> Sequence[Column]:
        return () if self.parent is None else (self.parent,)

    def _structure(self, data: TrainingData) -> Sequence[Graph]:
        if self.parent is not None:
            return [super_parent_graph(data, data.columns.index(self.parent))]
        return super_parent_graphs(data)

    def _refine(self, term: GraphTerm, rest: State, table: Table, target: Target) -> GraphTerm:
        if not term.is_mixture:
            return term
        joints, target = _left_out_joints(term, rest, table, target)
        fit = target.row_weights() @ own_class(log_softmax(joints, axis=2), target.codes)
        return GraphTerm.over(term.margins, [term.graphs[fit.round(8).argmax()]], term.shrinkage)


class AODE(DependenceModel):
    """An average of `SPODE` models, with each column in turn as the parent of the others.

    Parameters
    ----------
    weights : {"equal", "learned"}
        Learned weights minimise the leave-one-out log loss, under a prior that keeps them even.
    features, estimate, class_prior, smoothing, shrinkage
        As for `SPODE`.

    Examples
    --------
    >>> import bayesnb as bnb
    >>> X, y = [[0, 0], [0, 1], [1, 0], [1, 1]], [0, 1, 1, 0]
    >>> bnb.AODE().fit(X, y).predict(X)
    array([0, 1, 1, 0])
    """

    def __init__(
        self,
        weights: str = "equal",
        *,
        features: Any = None,
        estimate: str = "bayes",
        class_prior: Any = None,
        smoothing: float | str = 1.0,
        shrinkage: float = SHRINKAGE,
    ) -> None:
        self.weights = weights
        self._store_parameters(features, estimate, class_prior, smoothing, shrinkage)

    @property
    def edges_(self) -> list[tuple[Column, Column]]:
        raise AttributeError("An AODE averages several graphs, so it has no edges_.")

    def _learns_graph(self) -> bool:
        return False

    def _structure(self, data: TrainingData) -> Sequence[Graph]:
        check_choice("weights", self.weights, ("equal", "learned"))
        return super_parent_graphs(data)

    def _refine(self, term: GraphTerm, rest: State, table: Table, target: Target) -> GraphTerm:
        if self.weights == "equal" or not term.is_mixture:
            return term
        joints, target = _left_out_joints(term, rest, table, target)
        right, every = own_class(joints, target.codes), log_sum_exp(joints, axis=2)
        weights = target.row_weights()

        def loss(logits: Array) -> tuple[float, Array]:
            value = log_sum_exp(every + logits, axis=1) - log_sum_exp(right + logits, axis=1)
            slope = softmax(every + logits) - softmax(right + logits)
            return weights @ value + logits @ logits / 8, weights @ slope + logits / 4

        logits = minimize(loss, np.zeros(len(term.graphs)), jac=True, method="L-BFGS-B").x
        return replace(term, log_weights=log_softmax(logits, axis=0))


class TAN(DependenceModel):
    """Tree-augmented naive Bayes, in which each column may depend on one other.

    The tree joins the pairs that say most about each other within a class: it is the maximum
    spanning tree on conditional mutual information.

    Parameters
    ----------
    features, estimate, class_prior, smoothing, shrinkage
        As for `SPODE`.

    Examples
    --------
    >>> import bayesnb as bnb
    >>> len(bnb.TAN().fit(*bnb.datasets.load_penguins()).edges_)
    5
    """

    def __init__(
        self,
        *,
        features: Any = None,
        estimate: str = "bayes",
        class_prior: Any = None,
        smoothing: float | str = 1.0,
        shrinkage: float = SHRINKAGE,
    ) -> None:
        self._store_parameters(features, estimate, class_prior, smoothing, shrinkage)

    def _structure(self, data: TrainingData) -> Sequence[Graph]:
        return [spanning_tree(data)]


class KDB(DependenceModel):
    """Naive Bayes in which each column may depend on up to k others.

    It takes those parents from the columns that say more about the class than it does.

    Parameters
    ----------
    k : int
        With 0 this is naive Bayes on the bins.
    features, estimate, class_prior, smoothing, shrinkage
        As for `SPODE`.

    Examples
    --------
    >>> import bayesnb as bnb
    >>> len(bnb.KDB(k=2).fit(*bnb.datasets.load_penguins()).edges_)
    9
    """

    def __init__(
        self,
        k: int = 2,
        *,
        features: Any = None,
        estimate: str = "bayes",
        class_prior: Any = None,
        smoothing: float | str = 1.0,
        shrinkage: float = SHRINKAGE,
    ) -> None:
        self.k = k
        self._store_parameters(features, estimate, class_prior, smoothing, shrinkage)

    def _structure(self, data: TrainingData) -> Sequence[Graph]:
        return [ranked_parents(data, check_whole("k", self.k, least=0))]
