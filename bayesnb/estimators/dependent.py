"""What the models with edges between columns share."""

from abc import abstractmethod
from collections.abc import Mapping, Sequence
from dataclasses import replace
from typing import Any

import numpy as np
import pandas as pd

from bayesnb.estimators.closed_form import ClosedFormClassifier
from bayesnb.families.dirichlet.binned import Binned
from bayesnb.families.dirichlet.categorical import CategoricalTerm
from bayesnb.networks import GraphTerm
from bayesnb.networks.layout import Graph
from bayesnb.networks.search import MOST_LEVELS, TrainingData
from bayesnb.priors import Dirichlet, Prior
from bayesnb.priors.estimates import BAYES
from bayesnb.state import State
from bayesnb.support.checks import check_positive, listed, shown, unknown, warn
from bayesnb.support.numerics import Array
from bayesnb.tables import Column, Table
from bayesnb.tables.convert import as_table
from bayesnb.tables.levels import Bins
from bayesnb.tables.target import Target

# One value that suits all the models tolerably, in benchmarks/dependence.py.
SHRINKAGE = 8.0


class DependenceModel(ClosedFormClassifier):
    """Categorical, Bernoulli and Binned columns form a graph; the others hang on the class alone.

    The first batch fixes the structure. A column whose first value comes later has no edges.
    """

    shrinkage: float
    _for_numbers = Binned()

    def _store_parameters(
        self, features: Any, estimate: str, class_prior: Any, smoothing: Any, shrinkage: float
    ) -> None:
        self.features = features
        self.estimate = estimate
        self.class_prior = class_prior
        self.smoothing = smoothing
        self.shrinkage = shrinkage

    @abstractmethod
    def _structure(self, data: TrainingData) -> Sequence[Graph]:
        """Choose the graph, or the graphs to average."""

    def _refine(self, term: GraphTerm, rest: State, table: Table, target: Target) -> GraphTerm:
        """Choose among the graphs, or weigh them, given the model's other terms."""
        return term

    def _named_columns(self) -> Sequence[Column]:
        """List the columns that the user's own structure names."""
        return ()

    def _start_terms(self, state: State, table: Table, target: Target) -> State:
        shrinkage, known = check_positive("shrinkage", self.shrinkage), len(state.terms)
        first = not len(state.classes)
        if not table.n_rows:
            raise ValueError(
                f"{type(self).__name__} learns its graph from the first rows, but X has none."
            )
        state = super()._start_terms(state, table, target)
        empty = [term for term in state.terms[known:] if isinstance(term, CategoricalTerm)]
        rest = replace(state, terms=tuple(term for term in state.terms if term not in empty))
        columns = [column for margin in empty for column in margin.columns]
        for column in self._named_columns() if first else ():
            if column not in state.schema.columns:
                raise unknown("column", column, state.schema.columns)
            if column not in columns:
                raise ValueError(
                    f"Column {shown(column)} is {state.families()[column] or 'empty'}, but only "
                    "Categorical, Bernoulli and Binned columns can have edges."
                )
        if not empty:
            return state
        term = GraphTerm.over(empty, [((),) * len(columns)], shrinkage)
        if first:
            term, sizes = self._with_structure(term, rest, table, target)
            wide = [c for c, size in zip(columns, sizes, strict=True) if size > MOST_LEVELS]
            if wide := [column for column in wide if column not in self._named_columns()]:
                warn(
                    f"With over {MOST_LEVELS} levels, {listed(wide)} will hang on the class alone."
                )
        return replace(rest, terms=(*rest.terms, term))

    def _with_structure(
        self, term: GraphTerm, rest: State, table: Table, target: Target
    ) -> tuple[GraphTerm, Array]:
        """Return an empty term with the structure that these rows choose, and its nodes' sizes."""
        no_edges = GraphTerm.over(term.margins, [((),) * len(term.columns)], term.shrinkage)
        counted = no_edges.observe(table, target)
        sizes = counted.layout.sizes
        data = TrainingData(lambda: counted.encode(table), sizes, target, term.columns)
        term = GraphTerm.over(term.margins, self._structure(data), term.shrinkage)
        return self._refine(term, rest, table, target), sizes

    def _graph_terms(self) -> list[GraphTerm]:
        return [term for term in self._state.terms if isinstance(term, GraphTerm)]

    def _parents(self) -> dict[Column, tuple[Column, ...]]:
        return {c: term.parents(c) for term in self._graph_terms() for c in term.columns}

    def summary(self, ci_prob: float = 0.9) -> pd.DataFrame:
        """Tabulate as `NaiveBayes.summary` does, and add each column's `parents`.

        The figures are given the class alone: `posterior(column, given)` has the fuller tables.
        """
        frame, parents = super().summary(ci_prob), self._parents()
        frame.insert(2, "parents", [parents.get(column, ()) for column in frame["column"]])
        return frame

    def posterior(
        self, column: Column | None = None, given: Mapping[Column, Any] | None = None
    ) -> Prior:
        """Return a column's posterior in each class, `given` values of its parents if any."""
        if not given:
            return super().posterior(column)
        term, node = self._node(column)
        codes, layout = self._codes(term, given), term.layout
        for table, nodes in enumerate(layout.tables):
            if nodes[0] == node and {term.columns[parent] for parent in nodes[1:]} == set(given):
                codes[0, node] = 0
                if (start := layout.cells(codes, np.array([table]))[0, 0]) < 0:
                    raise ValueError(f"given holds a missing or unseen value: {shown(given)}.")
                shapes = term.conditionals(BAYES).dirichlet.posterior[start:][: layout.sizes[node]]
                return Dirichlet(shapes.T, term.levels[node].values)
        raise ValueError(
            f"Column {shown(column)} has no table given {listed(given)}; its parents are "
            f"{listed(term.parents(column)) or 'only the class'}."
        )

    def _node(self, column: Column) -> tuple[GraphTerm, int]:
        self._state.term_of(column)
        for term in self._graph_terms():
            if column in term.columns:
                return term, term.columns.index(column)
        raise ValueError(f"Column {shown(column)} is not Categorical, Bernoulli or Binned.")

    def _row(self, given: Mapping[Column, Any]) -> Table:
        columns = self._state.schema.columns
        for column in given:
            if column not in columns:
                raise unknown("column", column, columns)
        # A bin may be given by the label that `query` and `posterior` show for it.
        given = dict(given.items())
        for term in self._graph_terms():
            for column, levels in zip(term.columns, term.levels, strict=True):
                if isinstance(levels, Bins) and given.get(column) in levels.values:
                    given[column] = levels.decode(levels.find([given[column]]))[0]
        cells = np.fromiter(map(given.get, columns), dtype=object)
        return as_table(cells[None]).renamed(columns)

    def _codes(self, term: GraphTerm, given: Mapping[Column, Any]) -> Array:
        """Encode one row. What is not given is summed out, even where missing is a level."""
        codes = term.encode(self._row(given))
        return np.where([column in given for column in term.columns], codes, -1)

    @property
    def edges_(self) -> list[tuple[Column, Column]]:
        """The (parent, child) pairs among the columns. The class is a parent of them all."""
        return [(p, child) for child, parents in self._parents().items() for p in parents]

    def _learns_graph(self) -> bool:
        return not self._named_columns() and bool(self._graph_terms())

    def _with_graph_from(self, table: Table, target: Target) -> State:
        """Return a state to `observe` with, whose graph these rows alone have chosen."""
        *others, term = self._state.terms
        assert isinstance(term, GraphTerm)
        rest = replace(self._state, terms=tuple(others))
        return replace(rest, terms=(*others, self._with_structure(term, rest, table, target)[0]))
