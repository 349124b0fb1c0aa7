"""Conditional probabilities, each table shrunk toward the one with a parent fewer.

P(x | class, parents) = (count + m × P(x | class, all but the last parent)) / (total + m)
"""

from collections.abc import Sequence
from functools import cached_property

import numpy as np

from bayesnb.families.dirichlet import DirichletTables, cleared, proportions
from bayesnb.families.dirichlet.categorical import CategoricalTerm
from bayesnb.networks.elimination import Lookup
from bayesnb.networks.layout import Layout
from bayesnb.priors.estimates import Estimate
from bayesnb.support.indexing import LookupTable
from bayesnb.support.numerics import Array, divide, log
from bayesnb.tables.target import Target


class Conditionals:
    """The tables of one estimate, all of shape (cells, classes)."""

    def __init__(
        self,
        layout: Layout,
        margins: Sequence[CategoricalTerm],
        counts: Array,
        shrinkage: float,
        estimate: Estimate,
    ) -> None:
        self.layout, self.margins, self.estimate = layout, margins, estimate
        self.strength = shrinkage if estimate.uses_prior else 0.0
        self.counts = np.vstack([*(margin.counts for margin in margins), counts])
        self._own_prior = np.vstack(
            [np.broadcast_to(m.dirichlet.prior, m.counts.shape) for m in margins]
        )
        sizes = layout.shapes[layout.contexts, 0]
        stacked = DirichletTables(self.counts, self._own_prior, sizes)
        self.sizes, self.context, self.totals = sizes, stacked.owner, stacked.totals

    @property
    def n_classes(self) -> int:
        return self.counts.shape[1]

    def _shrink(self, counts: Array, totals: Array, lower: Array) -> Array:
        if self.strength:
            return (counts + self.strength * lower) / (totals + self.strength)
        return divide(counts, totals, lower + 0 * counts)

    def _build(self, own: list[Array], removed: int = 0) -> Array:
        """Extend the nodes' own probabilities to every table, with `removed` off every count."""
        result = np.empty(self.counts.shape)
        result[: self.layout.n_own_cells] = np.vstack(own)
        for cells in self.layout.by_order:
            counts, totals = self.counts.take(cells, 0), self.totals.take(self.context[cells], 0)
            if removed:
                counts, totals = cleared(counts - removed), cleared(totals - removed)
            result[cells] = self._shrink(counts, totals, result.take(self.layout.lower[cells], 0))
        return result

    @cached_property
    def probabilities(self) -> Array:
        return self._build([m.dirichlet.probabilities(self.estimate) for m in self.margins])

    @cached_property
    def table(self) -> LookupTable:
        return LookupTable(log(self.probabilities))

    @cached_property
    def dirichlet(self) -> DirichletTables:
        """The posterior of every table, with the lower-order table in its prior held fixed."""
        prior = self.strength * self.probabilities[self.layout.lower]
        prior[: self.layout.n_own_cells] = self._own_prior
        return DirichletTables(self.counts, prior, self.sizes)

    @cached_property
    def left_out_tables(self) -> tuple[LookupTable, LookupTable]:
        """Each cell's log probability without a row in it: in other classes, and in its own."""
        pairs = [margin.dirichlet.left_out_probabilities(self.estimate) for margin in self.margins]
        other, own = (self._build([pair[removed] for pair in pairs], removed) for removed in (0, 1))
        return LookupTable(log(other)), LookupTable(log(own))

    def own_logs(self, cells: Array, left_out: Target) -> Array:
        """Give the log probability of each row's cells in its own class, without the row."""
        if left_out.weights is None:
            return self.left_out_tables[1].logs[cells, left_out.codes[:, None]]
        rows, _ = np.nonzero(held := cells >= 0)
        logs = np.zeros(cells.shape)
        logs[held] = log(self._without(cells[held], left_out.rows(rows)))
        return logs

    def _without(self, cells: Array, rows: Target) -> Array:
        counts = cleared(self.counts[cells, rows.codes] - rows.weights)
        totals = cleared(self.totals[self.context[cells], rows.codes] - rows.weights)
        result, high = np.empty(len(cells)), cells >= self.layout.n_own_cells
        if high.any():
            lower = self._without(self.layout.lower[cells[high]], rows.rows(high))
            result[high] = self._shrink(counts[high], totals[high], lower)
        low, own = cells[~high], rows.codes[~high]
        pseudo = self.estimate.pseudo_counts(self._own_prior)
        pseudo_totals = DirichletTables(pseudo, pseudo, self.layout.sizes).totals
        result[~high] = divide(
            counts[~high] + pseudo[low, own],
            totals[~high] + pseudo_totals[self.context[low], own],
            self.probabilities[low, own],
        )
        return result

    def lookup(self, table: int, cells: Array, rows: Array) -> Array:
        return self.table.logs[cells]

    def left_out_lookup(self, codes: Array, vanished: Array, left_out: Target) -> Lookup:
        """Look any cell up as if each row had not been learned, not only the cells it holds."""
        own_class = left_out.by_class()

        def probability(table: int, cells: Array, rows: Array) -> Array:
            to_cells = (-1, *[1] * (cells.ndim - 1))
            held = self.layout.cells(codes[rows], np.array([table])).reshape(to_cells)
            own = (own_class[rows] * (held >= 0).reshape(-1, 1)).reshape(*held.shape, -1)
            here = (cells == held)[..., None]
            alongside = (self.context[cells] == self.context[held])[..., None]
            counts = cleared(self.counts[cells] - own * here)
            totals = cleared(self.totals[self.context[cells]] - own * alongside)
            if (lower := int(self.layout.lower_table[table])) >= 0:
                toward = probability(lower, self.layout.lower[cells], rows)
                return self._shrink(counts, totals, toward)
            start, size = self.layout.starts[table], self.layout.sizes[table]
            pseudo = self.estimate.pseudo_counts(self._own_prior[start : start + size])
            gone = vanished[rows, table].reshape(*held.shape, 1)
            pseudo_totals = pseudo.sum(axis=0) - gone * pseudo[0]
            added = pseudo[cells - start] * ~(gone & here)
            return proportions(counts, totals, added, pseudo_totals)

        return lambda table, cells, rows: log(probability(table, cells, rows))
