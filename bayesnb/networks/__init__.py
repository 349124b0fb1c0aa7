"""The discrete columns as one term: a graph over them, or a weighted average of graphs."""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any, Self

import numpy as np

from bayesnb.families import Cells, JointTerm, Term
from bayesnb.families.dirichlet.categorical import CategoricalTerm
from bayesnb.families.statistics import subtract_counts
from bayesnb.networks.conditionals import Conditionals
from bayesnb.networks.draws import draw_mixture, draw_one_graph, summed_out_cumulants
from bayesnb.networks.elimination import SuperParent, plan_eliminations, sum_out, super_parent
from bayesnb.networks.layout import Graph, Layout, count_tables
from bayesnb.priors.estimates import BAYES, MAP, Estimate
from bayesnb.support.blocks import blocks
from bayesnb.support.checks import listed
from bayesnb.support.indexing import LookupTable, lookup_sums, replace_own, take_classes
from bayesnb.support.numerics import Array, log_sum_exp, softmax
from bayesnb.support.shapley import shapley_values
from bayesnb.tables import Column, Table
from bayesnb.tables.levels import MISSING, UNSEEN
from bayesnb.tables.target import Target


@dataclass(frozen=True, eq=False)
class GraphTerm(JointTerm):
    """Discrete columns that each depend on the class and on their parents in a graph.

    `margins` hold the levels and the tables with no parents, and `counts` all the others.
    Rows are read as each node's position among its levels. A row counts in the tables where it
    is complete.
    """

    margins: tuple[CategoricalTerm, ...]
    graphs: tuple[Graph, ...]
    log_weights: Array
    shrinkage: float
    counts: Array
    cells = Cells.LABELS
    has_parents = True

    @classmethod
    def over(
        cls, margins: Sequence[CategoricalTerm], graphs: Sequence[Graph], shrinkage: float
    ) -> Self:
        """Return a term with no rows, over margins that have none."""
        columns = tuple(column for margin in margins for column in margin.columns)
        equal = np.full(len(graphs), -np.log(len(graphs)))
        term = cls(None, columns, tuple(margins), tuple(graphs), equal, shrinkage, np.zeros((0, 0)))
        shape = term.layout.n_cells - term.layout.n_own_cells, term.n_classes
        return term._with(margins, np.zeros(shape))

    @property
    def n_classes(self) -> int:
        return self.margins[0].n_classes

    @property
    def is_mixture(self) -> bool:
        return len(self.graphs) > 1

    @property
    def names(self) -> Sequence[Column]:
        return ["(graphs)"] if self.is_mixture else self.columns

    def parts(self) -> Sequence[CategoricalTerm]:
        return self.margins

    def by_column(self) -> Iterator[tuple[Column, Any]]:
        return (pair for margin in self.margins for pair in margin.by_column())

    def parents(self, column: Column) -> tuple[Column, ...]:
        node = self.columns.index(column)
        return tuple(dict.fromkeys(self.columns[p] for graph in self.graphs for p in graph[node]))

    @cached_property
    def levels(self) -> list[Any]:
        return [levels for margin in self.margins for levels in margin.levels]

    @cached_property
    def layout(self) -> Layout:
        sizes = np.concatenate([margin.sizes for margin in self.margins])
        return Layout(self.graphs, sizes, self.n_classes, self.columns)

    def _with(self, margins: Any, counts: Array | None = None) -> Self:
        """Swap the margins, keeping the layout if their levels are the same."""
        counts = self.counts if counts is None else counts
        term = replace(self, margins=tuple(margins), counts=counts)
        reusable = "layout" in self.__dict__ and term.n_classes <= self.n_classes
        if reusable and term.levels == self.levels:
            term.__dict__["layout"] = self.layout
        return term

    def labelled(self, labels: Array) -> Self:
        margins = tuple(margin.labelled(labels) for margin in self.margins)
        return self if margins == self.margins else self._with(margins)

    def observe(self, table: Table, target: Target) -> Self:
        term = self._with(m.observe(table, target).labelled(target.labels) for m in self.margins)
        layout = term.layout
        counts = np.zeros((layout.n_cells - layout.n_own_cells, target.n_classes))
        for rows in blocks(table.n_rows if len(counts) else 0, len(self.columns), 2**21):
            counts += count_tables(layout, term.encode(table.rows(rows)), target.rows(rows))
        return term._with(term.margins, counts)

    def _counts_on(self, other: Self) -> Array:
        """Lay the counts out on another term's levels."""
        if self.levels == other.levels:
            return self.counts
        pairs = zip(self.levels, other.levels, strict=True)
        new_codes = np.concatenate([theirs.find(mine.values) for mine, theirs in pairs])
        cells = self.layout.moved(other.layout, new_codes)[self.layout.n_own_cells :]
        counts = np.zeros((other.layout.n_cells, self.n_classes))
        counts[cells[cells >= 0]] = self.counts[cells >= 0]
        return counts[other.layout.n_own_cells :]

    def plus(self, other: Self) -> Self:
        alike = [margin.columns for margin in self.margins] == [m.columns for m in other.margins]
        same_weights = np.array_equal(self.log_weights, other.log_weights)
        if not (alike and same_weights and self.graphs == other.graphs):
            raise ValueError(
                f"Cannot merge: the models have different graphs over {listed(self.columns)}. "
                "Use partial_fit, or fix the structure with BayesNet(edges) or SPODE(parent)."
            )
        term = self._with(a.plus(b) for a, b in zip(self.margins, other.margins, strict=True))
        return term._with(term.margins, self._counts_on(term) + other._counts_on(term))

    def minus(self, other: Self) -> Self:
        term = self._with(a.minus(b) for a, b in zip(self.margins, other.margins, strict=True))
        layout = self.layout

        def subject(cell: int) -> str:
            nodes = layout.tables[layout.table_of[layout.n_own_cells + cell]]
            return f"the table of {listed(self.columns[node] for node in nodes)}"

        left = subtract_counts(self.counts, other._counts_on(self), subject)
        return term._with(term.margins, self._with(self.margins, left)._counts_on(term))

    def scaled(self, factor: float) -> Self:
        return self._with((margin.scaled(factor) for margin in self.margins), self.counts * factor)

    def with_classes(self, positions: Array) -> Self:
        term = self._with(margin.with_classes(positions) for margin in self.margins)
        term.layout  # noqa: B018 (checks the size before the memory is taken)
        return term._with(term.margins, take_classes(self.counts, positions))

    def check(self, estimate: Estimate) -> None:
        for margin in self.margins:
            margin.check(estimate)
        if estimate.constrained and len(self.layout.tables) > len(self.columns):
            raise ValueError(
                "A table shrunk toward another has concentrations below 1, and so no constrained "
                'mode. Use estimate="map".'
            )

    def _conditionals(self, estimate: Estimate) -> Conditionals:
        return Conditionals(self.layout, self.margins, self.counts, self.shrinkage, estimate)

    def conditionals(self, estimate: Estimate) -> Conditionals:
        return self.cached(self._conditionals, BAYES if estimate == MAP else estimate)

    def log_evidence(self) -> float:
        if self.is_mixture:
            raise TypeError("An average of graphs has no single evidence. Compare by loo_proba.")
        used = np.isin(self.layout.contexts, self.layout.used)
        return self.conditionals(BAYES).dirichlet.log_evidence(used)

    def encode(self, table: Table) -> Array:
        return np.hstack([margin.codes(table) for margin in self.margins])

    def ignored(self, table: Table) -> tuple[Array, Array]:
        codes = self.encoded(table)
        return (codes == MISSING).sum(axis=1), (codes == UNSEEN).sum(axis=1)

    def _super_parent(self, graph: int, estimate: Estimate) -> SuperParent | None:
        return super_parent(self.layout, graph, self.conditionals(estimate).table.logs)

    def _vanishing(self, codes: Array, weights: Array) -> Array:
        """Mark the cells whose level goes when their row is left out."""
        marks, ends = [], np.cumsum([len(margin.columns) for margin in self.margins])
        for margin, own in zip(self.margins, np.hsplit(codes, ends[:-1]), strict=True):
            cells = np.where(own < 0, own, own + margin.statistics.starts)
            marks.append(margin.vanishes(cells, weights))
        return np.hstack(marks)

    def _pieces(
        self, codes: Array, estimate: Estimate, left_out: Target | None, by_node: bool
    ) -> Iterator[tuple[Array, list[tuple[Array, Array, Array]]]]:
        """For each graph, score the complete tables, and list what has a parent summed out.

        That is given as (rows, their split among the nodes, log probabilities).
        """
        layout, tables = self.layout, self.conditionals(estimate)
        lookup, unlearned = tables.lookup, np.zeros(len(codes), bool)
        if left_out is not None:
            own, vanished = left_out.codes, self._vanishing(codes, left_out.row_weights()[:, None])
            lookup = tables.left_out_lookup(codes, vanished, left_out)  # type: ignore[assignment]
            unlearned = (codes == UNSEEN).any(axis=1)
            codes = np.where(vanished, MISSING, codes)

        def read(cells: Array, table: LookupTable) -> Array:
            return table.logs[cells] if by_node else table.sums(cells)

        incomplete = bool((codes < 0).any())
        find = layout.cell_finder(codes)
        for number in range(len(self.graphs)):
            cells = find(layout.used[number])
            if left_out is None:
                direct = read(cells, tables.table)
            else:
                own_logs = tables.own_logs(cells, left_out)
                others = read(cells, tables.left_out_tables[0])
                direct = replace_own(others, own, own_logs if by_node else own_logs.sum(axis=1))
                direct[unlearned] = np.nan
            quick = incomplete and left_out is None and not by_node
            if quick and (parent := self.cached(self._super_parent, number, estimate)):
                rows, logs = parent.summed_out(codes)
                direct[rows] += logs
                yield direct, []
                continue
            plans = plan_eliminations(layout, number, codes, self.n_classes) if incomplete else ()
            summed = []
            for plan in plans:
                logs = sum_out(layout, plan, codes, lookup, self.n_classes)
                summed.append((plan.rows, plan.split(codes)[..., None], logs))
            yield direct, summed

    def graph_scores(
        self, codes: Array, estimate: Estimate, left_out: Target | None = None
    ) -> Array:
        """Return log p(row | class) under each graph: (rows, graphs, classes)."""
        scores = np.empty((len(self.graphs), len(codes), self.n_classes))
        for number, (direct, summed) in enumerate(self._pieces(codes, estimate, left_out, False)):
            for rows, _, logs in summed:
                direct[rows] += logs
            scores[number] = direct
        return scores.swapaxes(0, 1)

    def total_scores(
        self, codes: Array, estimate: Estimate, left_out: Target | None = None
    ) -> Array:
        weighted = self.graph_scores(codes, estimate, left_out) + self.log_weights[:, None]
        return log_sum_exp(weighted, axis=1)

    def log_predictive(
        self, data: Array, estimate: Estimate, left_out: Target | None = None
    ) -> Array:
        if self.is_mixture:
            return self.total_scores(data, estimate, left_out)[:, None]
        ((scores, summed),) = self._pieces(data, estimate, left_out, True)
        for rows, split, logs in summed:
            scores[rows] += split * np.where(split > 0, logs[:, None], 0.0)
        return scores

    def scores(self, table: Table, estimate: Estimate, left_out: Target | None = None) -> Array:
        scores = np.empty((table.n_rows, self.n_classes))
        for outer in blocks(table.n_rows, len(self.columns), 2**20):
            codes = self.encoded(table.rows(outer))
            # Missing cells cost Python time a block; without them, blocks that fit the cache win.
            size = 2**21 if codes.min() < 0 else 2**18
            for rows in blocks(len(codes), self.score_width(codes, left_out), size):
                own = left_out and left_out.rows(outer).rows(rows)
                scores[outer][rows] = self.total_scores(codes[rows], estimate, own)
        return scores

    def score_width(self, data: Array, left_out: Target | None) -> int:
        return max(len(self.columns), len(self.graphs)) * self.n_classes

    def draw(self, data: Array, chosen: Array, rng: np.random.Generator) -> Array:
        tables = self.conditionals(BAYES)
        if self.is_mixture:
            by_graph = self.graph_scores(data, BAYES) + self.log_weights[:, None]
            return draw_mixture(tables, data, chosen, rng, by_graph)
        return draw_one_graph(tables, data, chosen, rng, np.ones(len(self.columns), bool))

    @property
    def n_components(self) -> int:
        return len(self.graphs)

    def _cells(self, codes: Array) -> Iterator[tuple[Array, Array]]:
        """For each graph, find the rows' cells, and mark those whose parents must be summed out."""
        find = self.layout.cell_finder(codes)
        for used in self.layout.used:
            cells = find(used)
            yield cells, (cells < 0) & (codes >= 0)

    def cumulants(self, data: Array) -> Array:
        tables = self.conditionals(BAYES)
        result = tables.dirichlet.cumulant_table[self.layout.cells(data, self.layout.used[0])]
        for plan, summed in summed_out_cumulants(tables, 0, data):
            shares = plan.split(data)[..., None, None, None]
            result[plan.rows] += shares ** [[1], [2], [3]] * summed[:, None]
        return result

    def summed_cumulants(self, table: Table) -> Array:
        codes, tables = self.encoded(table), self.conditionals(BAYES)
        sums = []
        for graph, (cells, orphans) in enumerate(self._cells(codes)):
            sums.append(lookup_sums(cells, tables.dirichlet.cumulant_table))
            for plan, summed in summed_out_cumulants(tables, graph, codes) if orphans.any() else ():
                sums[-1][plan.rows] += summed
        return np.stack(sums, axis=1)

    def component_shares(self, table: Table) -> Array | float:
        if not self.is_mixture:
            return 1.0
        return softmax(self.graph_scores(self.encoded(table), BAYES) + self.log_weights[:, None])

    def variances(self, codes: Array) -> Array:
        """Approximate the variance of each node's score, or in a mixture of each graph's.

        A node whose parent is missing is given that of its own table. The row counts as joined.
        """
        table = np.ascontiguousarray(self.conditionals(BAYES).dirichlet.cumulant_table[:, 1, 1])
        own = codes + self.layout.starts[: len(self.columns)]
        each = (np.where(orphans, own, cells) for cells, orphans in self._cells(codes))
        if not self.is_mixture:
            return table[next(each)]
        lookup = LookupTable(table[:-2])
        return np.stack([lookup.sums(cells) for cells in each], axis=1)

    # One graph is a sum over its nodes. Only a mixture needs Shapley values.

    def line_scores(
        self, table: Table, estimate: Estimate, finish: Callable[[Array], Array] = np.asarray
    ) -> Array:
        if not self.is_mixture:
            return Term.line_scores(self, table, estimate, finish)
        return table.remember(
            (self, "lines", estimate, finish),
            lambda: self.split_score(table, lambda x: finish(self.total_scores(x, estimate))),
        )

    def split_score(self, table: Table, score: Callable[[Array], Array]) -> Array:
        """Split any score of the codes, (rows, classes), among the columns by Shapley values."""

        def finite_and_not(codes: Array) -> Array:
            scores = score(codes)
            impossible = np.isneginf(scores)
            return np.stack([np.where(impossible, 0.0, scores), impossible], axis=2)

        # The columns that help to make a class impossible each get an infinite share.
        finite, blame = np.moveaxis(self.split_among_columns(table, finite_and_not), 2, 0)
        return self._if_filled(table, np.where(blame > 1e-9, -np.inf, finite))

    def _if_filled(self, table: Table, lines: Array) -> Array:
        """Set the lines of missing cells to exactly 0, which rounding may have spoiled."""
        return np.where(self.encoded(table).T.reshape(-1, 1) >= 0, lines, 0.0)

    def line_variances(self, table: Table) -> Array:
        if not self.is_mixture:
            return Term.line_variances(self, table)
        codes = self.encoded(table)
        # A variance involves at most a node and its parent, so one pair of orders is exact.
        parts = shapley_values(
            lambda shown: self.variances(self.hidden(codes, shown)).mean(axis=1), self.columns, 1
        )
        return self._if_filled(table, np.abs(parts).reshape(-1, self.n_classes))

    def line_cumulants(self, table: Table) -> Array:
        return (JointTerm if self.is_mixture else Term).line_cumulants(self, table)

    def draw_lines(self, table: Table, chosen: Array, rng: np.random.Generator) -> Iterator[Array]:
        if self.is_mixture:
            return super().draw_lines(table, chosen, rng)
        tables, codes = self.conditionals(BAYES), self.encoded(table)
        each = np.eye(len(self.columns), dtype=bool)
        return (draw_one_graph(tables, codes, chosen, rng, alone) for alone in each)
