"""The Bernoulli family: a Categorical with the levels 0 and 1, which can stay sparse."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from functools import partial
from types import ModuleType
from typing import Any

import numpy as np
from scipy import sparse

from bayesnb.families import Family, Smoothing
from bayesnb.families.contract import Parameters
from bayesnb.families.dirichlet.categorical import CategoricalTerm
from bayesnb.families.dirichlet.counts import Counts
from bayesnb.families.program import BERNOULLI
from bayesnb.families.statistics import subtract_counts
from bayesnb.priors import Beta, Prior
from bayesnb.priors.estimates import Estimate
from bayesnb.support.blocks import blocks
from bayesnb.support.indexing import own_class, replace_own
from bayesnb.support.numerics import Array
from bayesnb.tables import Column, Columns, Table, bad_value, refuse_where
from bayesnb.tables.levels import MISSING, Levels
from bayesnb.tables.target import Target

_RULE = "Bernoulli takes only 0 and 1, or False and True; use Categorical for other labels"


@dataclass(frozen=True, repr=False)
class Bernoulli(Family):
    """A column of 0 and 1, or False and True: P(x = 1 | class) = θ.

    Parameters
    ----------
    prior : Beta, or a dict of them by class, optional
        The default is Beta(s, s), where s is the model's `smoothing`.

    Examples
    --------
    >>> import bayesnb as bnb
    >>> bnb.NaiveBayes(bnb.Bernoulli()).fit([[1], [1], [0]], ["a", "a", "b"]).posterior(0)
    Beta(alpha=[3, 1], beta=[1, 2])
    """

    prior: Beta | Mapping[Any, Beta] | None = None
    _priors = (Beta,)

    def _start(
        self, table: Table, columns: Columns, target: Target, smoothing: Smoothing
    ) -> "BernoulliTerm":
        levels = (Levels((0, 1), declared=True),) * len(columns)
        return BernoulliTerm(self, columns, Counts.empty(levels), smoothing)


@dataclass(frozen=True, eq=False)
class BernoulliTerm(CategoricalTerm):
    keeps_missing = False
    law = BERNOULLI

    def mostly_unseen(self, table: Table) -> Columns:
        return ()

    def _concentration_of(self, prior: Any) -> Array:
        return np.stack(np.broadcast_arrays(prior.beta, prior.alpha)).reshape(2, -1)

    def codes(self, table: Table) -> Array:
        x = table.numbers(self.columns)
        refuse_where((x != 0) & (x != 1) & ~np.isnan(x), x, self.columns, _RULE)
        return np.nan_to_num(x, nan=MISSING).astype(np.intp)

    def _ones_and_gaps(self, table: Table) -> tuple[sparse.csr_array, sparse.csr_array]:
        ones = table.unchecked_counts(self.columns).astype(float)
        ones.sum_duplicates()
        gaps = ones.copy()
        gaps.data = np.isnan(ones.data) * 1.0
        ones.data[gaps.data > 0] = 0.0
        for entry in np.flatnonzero((ones.data != 0) & (ones.data != 1))[:1]:
            raise bad_value(self.columns[ones.indices[entry]], ones.data[entry], _RULE)
        gaps.eliminate_zeros()
        return ones, gaps

    def count(self, table: Table, target: Target) -> Counts:
        counts = np.zeros((len(self.columns), 2, target.n_classes))
        for rows in blocks(table.n_rows, table.width, 2**20):
            part = target.rows(rows)
            ones, gaps = map(part.sums, self._ones_and_gaps(table.rows(rows)))
            everything = np.broadcast_to(part.totals(), ones.shape)
            counts[:, 0] += subtract_counts(everything, ones + gaps, str)
            counts[:, 1] += ones
        return Counts(counts.reshape(-1, target.n_classes), self.levels)

    def scores(self, table: Table, estimate: Estimate, left_out: Target | None = None) -> Array:
        if not table.is_sparse or table.hidden or (left_out and left_out.weights is not None):
            return super().scores(table, estimate, left_out)
        ones, gaps = self._ones_and_gaps(table)
        linear = partial(_add_up, ones=ones, gaps=gaps)

        def total(logs: Array) -> Array:
            """Add up a table, counting apart the entries that would not cancel."""
            result = linear(np.where(np.isfinite(logs), logs, 0.0))
            for value, where in [(-np.inf, np.isinf(logs)), (np.nan, np.isnan(logs))]:
                if where[:-2].any():
                    result[linear(where * 1.0) > 0] = value
            return result

        if left_out is None:
            return total(self.cached(self._log_table, estimate))
        other, own = map(total, self.cached(self._left_out_tables, estimate))
        return replace_own(other, left_out.codes, own_class(own, left_out.codes))

    def summed_cumulants(self, table: Table) -> Array:
        if not table.is_sparse or table.hidden:
            return super().summed_cumulants(table)
        cumulants = self.dirichlet.cumulant_table
        sums = _add_up(cumulants.reshape(len(cumulants), -1), *self._ones_and_gaps(table))
        return sums.reshape(table.n_rows, 1, *cumulants.shape[1:])

    def _window(self) -> None:
        """Decline the shortcut, which would take a 2 for an unseen level and not an error."""

    def _arguments(
        self, j: Any, theta: Parameters, classes: Any, xp: ModuleType
    ) -> tuple[Any, ...]:
        return (theta["probability"][2 * j + 1, classes],)

    def listed_levels(self, distribution: int) -> Sequence[int]:
        return [1]

    def prior_of(self, name: Column) -> Prior:
        concentration = self.dirichlet.prior[2 * self.columns.index(name), 0]
        return self.family.prior or Beta(concentration, concentration)

    def posterior_of(self, name: Column) -> Beta:
        zeros, ones = self.dirichlet.posterior[self.dirichlet.cells_of(self.columns.index(name))]
        return Beta(ones, zeros)


def _add_up(table: Array, ones: sparse.csr_array, gaps: sparse.csr_array) -> Array:
    """Sum each row's entries in a table of cells, without writing out its zeros."""
    of_zero, of_one = table[:-2:2], table[1:-2:2]
    return of_zero.sum(axis=0) + ones @ (of_one - of_zero) - gaps @ of_zero
