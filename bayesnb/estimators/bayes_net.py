"""A Bayesian network classifier, which also answers questions about any of its nodes."""

from collections.abc import Iterator, Mapping, Sequence
from graphlib import CycleError, TopologicalSorter
from itertools import compress
from typing import Any

import numpy as np
import pandas as pd

from bayesnb.estimators.dependent import SHRINKAGE, DependenceModel
from bayesnb.networks import GraphTerm
from bayesnb.networks.layout import Graph
from bayesnb.networks.search import TrainingData, hill_climb
from bayesnb.support.checks import check_whole, listed, shown, unknown, warn
from bayesnb.support.numerics import log_sum_exp, softmax
from bayesnb.tables import Column
from bayesnb.tables.levels import UNSEEN
from bayesnb.tables.target import find_labels


class BayesNet(DependenceModel):
    """A Bayesian network: a graph that says which columns depend on which.

    The graph has no cycles, and every column also depends on the class.

    Parameters
    ----------
    edges : list of (parent, child) columns, optional
        A child's tables shrink by dropping its parents from the last listed to the first. By
        default the graph is found by hill climbing on the exact evidence.
    max_parents : int
        The search's limit on a column's parents, besides the class.
    features, estimate, class_prior, smoothing, shrinkage
        As for `SPODE`.

    Examples
    --------
    >>> import bayesnb as bnb
    >>> model = bnb.BayesNet([("sex", "body_mass_g")]).fit(*bnb.datasets.load_penguins())
    >>> model.query("sex", {"body_mass_g": 4700, "species": "Gentoo"}).idxmax()
    'female'
    """

    def __init__(
        self,
        edges: Sequence[tuple[Column, Column]] | None = None,
        *,
        max_parents: int = 3,
        features: Any = None,
        estimate: str = "bayes",
        class_prior: Any = None,
        smoothing: float | str = 1.0,
        shrinkage: float = SHRINKAGE,
    ) -> None:
        self.edges = edges
        self.max_parents = max_parents
        self._store_parameters(features, estimate, class_prior, smoothing, shrinkage)

    def _given_parents(self) -> dict[Column, list[Column]]:
        parents: dict[Column, list[Column]] = {}
        if isinstance(self.edges, Iterator):
            raise TypeError("edges must be a list of pairs; an iterator can be read only once.")
        for edge in () if self.edges is None else self.edges:
            if not isinstance(edge, tuple | list | np.ndarray) or len(edge) != 2:
                raise ValueError(f"An edge must be a (parent, child) pair; got {shown(edge)}.")
            if edge[0] not in parents.setdefault(edge[1], []):
                parents[edge[1]].append(edge[0])
        try:
            TopologicalSorter(parents).prepare()
        except CycleError as error:
            cycle = " -> ".join(map(shown, error.args[1]))
            raise ValueError(f"The edges form a cycle: {cycle}.") from None
        return parents

    def _named_columns(self) -> Sequence[Column]:
        return [c for child, parents in self._given_parents().items() for c in (*parents, child)]

    def _structure(self, data: TrainingData) -> Sequence[Graph]:
        if self.edges is None:
            return [hill_climb(data, check_whole("max_parents", self.max_parents, least=0))]
        parents = self._given_parents()
        return [tuple(tuple(map(data.columns.index, parents.get(c, ()))) for c in data.columns)]

    def query(self, column: Column, given: Mapping[Column, Any] | None = None) -> pd.Series:
        """Return the distribution of one node, given values of any others.

        The class is a node too, called "class" or by the name that y had. Everything that is not
        given is summed out exactly.

        Returns
        -------
        Series
            Probabilities, indexed by the node's levels or bins.
        """
        state, given = self._state, dict(() if given is None else given.items())
        class_names = {"class", state.classes.name} - {None, *state.schema.columns}
        if column in given or (column in class_names and class_names & given.keys()):
            raise ValueError(f"{shown(column)} is both asked for and given.")
        logs = state.log_prior(self._estimate)
        for name in class_names & given.keys():
            if (k := find_labels(self.classes_, [given[name]])[0]) < 0:
                raise unknown("class", given[name], self.classes_.tolist())
            logs = np.where(np.arange(len(logs)) == k, logs, -np.inf)
            del given[name]
        asked = None if column in class_names else self._node(column)
        row = self._row(given)
        for term in state.terms:
            if not isinstance(term, GraphTerm):
                logs = logs + term.scores(row, self._estimate)
                continue
            codes = self._codes(term, given)
            if unseen := list(compress(term.columns, codes[0] == UNSEEN)):
                warn(f"The value given for {listed(unseen)} was never seen, and is ignored.")
            if asked and term is asked[0]:
                codes = codes.repeat(len(term.levels[asked[1]]), axis=0)
                codes[:, asked[1]] = np.arange(len(codes))
            logs = logs + term.total_scores(codes, self._estimate)
        if np.isneginf(logs).all():
            raise ValueError(f"What is given has probability zero: {shown(given)}.")
        if asked is None:
            return pd.Series(softmax(logs.ravel(), axis=0), self.classes_, name=column)
        levels = pd.Index(asked[0].levels[asked[1]].values, tupleize_cols=False)
        return pd.Series(softmax(log_sum_exp(logs, axis=1), axis=0), levels, name=column)
