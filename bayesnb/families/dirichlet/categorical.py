"""The Categorical family."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property, partial
from types import ModuleType
from typing import Any

import numpy as np
from scipy import sparse

from bayesnb.families import Cells, Family, Smoothing
from bayesnb.families.contract import Parameters
from bayesnb.families.dirichlet.counted import CountedTerm
from bayesnb.families.dirichlet.counts import Counts, Window
from bayesnb.families.dirichlet.hierarchy import DirichletHierarchy
from bayesnb.families.outcomes import Outcomes, Setting, of_nothing
from bayesnb.families.program import CATEGORICAL, Observed, filled_cells
from bayesnb.priors import Dirichlet, HierarchicalDirichlet, each_prior, for_all_levels
from bayesnb.priors.estimates import Estimate
from bayesnb.support.checks import check_choice, shown
from bayesnb.support.indexing import lookup_sums, one_hot, own_class, replace_own, with_blank_rows
from bayesnb.support.numerics import Array, log
from bayesnb.tables import Column, Columns, Table, is_missing, plain_label
from bayesnb.tables.levels import MISSING, UNSEEN, Levels
from bayesnb.tables.target import Target


@dataclass(frozen=True, repr=False)
class Categorical(Family):
    """A column of categories, which are called its levels.

    P(x = level | class) = θ[level]. Values are labels, whatever their type.

    Parameters
    ----------
    prior : Dirichlet or HierarchicalDirichlet, or a dict of them by class, optional
        The default is Dirichlet(the model's `smoothing`).
    categories : sequence, optional
        All the possible levels, seen or not. Training on any other value is an error.
    missing : {"ignore", "level"}
        Whether a missing cell is left out, or is a level of its own.

    Examples
    --------
    >>> import bayesnb as bnb
    >>> family = bnb.Categorical(categories=["low", "mid", "high"])
    >>> bnb.NaiveBayes(family).fit([["low"], ["high"]], [0, 1]).posterior(0)[0]
    Dirichlet(concentration=[2, 1, 1], levels=('low', 'mid', 'high'))
    """

    prior: Dirichlet | HierarchicalDirichlet | Mapping[Any, Dirichlet] | None = None
    categories: Sequence[Any] | None = None
    missing: str = "ignore"
    _priors = (Dirichlet, HierarchicalDirichlet)

    def __post_init__(self) -> None:
        super().__post_init__()
        check_choice("missing", self.missing, ("ignore", "level"))
        if self.categories is not None:
            given = self.categories
            categories = tuple(plain_label(value, "categories") for value in given)
            distinct = {value for value in categories if not is_missing(value)}
            if isinstance(given, str) or not 0 < len(distinct) == len(categories):
                raise ValueError(f"categories must list distinct labels; got {shown(given)}.")
            object.__setattr__(self, "categories", categories)
        levels = self._levels()
        if len(levels) and (self.categories or isinstance(self.prior, Mapping)):
            subject = "To match categories and each other, the priors' levels"
            object.__setattr__(self, "prior", for_all_levels(self.prior, levels.values, subject))
        for prior in each_prior(self.prior):
            if np.shape(prior.concentration)[-1:] not in ((), (len(levels),)):
                raise ValueError(
                    f"{prior!r} has a concentration a level, so categories must list those "
                    f"levels; got {shown(self.categories)}."
                )

    def _levels(self) -> Levels:
        named = (getattr(prior, "levels", None) for prior in each_prior(self.prior))
        declared = self.categories or next(filter(None, named), None)
        if not declared:
            return Levels()
        extra = (None,) if self.missing == "level" and None not in declared else ()
        return Levels((*declared, *extra), declared=True)

    def _start(
        self, table: Table, columns: Columns, target: Target, smoothing: Smoothing
    ) -> "CategoricalTerm":
        return CategoricalTerm(
            self, columns, Counts.empty((self._levels(),) * len(columns)), smoothing
        )


@dataclass(frozen=True, eq=False)
class CategoricalTerm(CountedTerm):
    """Rows are read as cells: positions in the stacked counts, or MISSING or UNSEEN."""

    statistics: Counts
    cells = Cells.LABELS
    has_levels = True
    law = CATEGORICAL
    hierarchy = DirichletHierarchy

    @property
    def levels(self) -> tuple[Levels, ...]:
        return self.statistics.levels

    @property
    def keeps_missing(self) -> bool:
        return self.family.missing == "level"

    @property
    def filled(self) -> Array:
        return np.array([counts.sum(axis=0) for counts in self.statistics.by_column()])

    def labels(self) -> list[tuple[Any, ...]]:
        return [levels.values for levels in self.levels]

    def count(self, table: Table, target: Target) -> Counts:
        return self.statistics.of(table, target, self.columns, self.keeps_missing)

    def codes(self, table: Table) -> Array:
        """Return each cell's position among its column's levels: (rows, columns)."""
        codes = np.empty((table.n_rows, len(self.columns)), dtype=np.intp, order="F")
        for j, (column, levels) in enumerate(zip(self.columns, self.levels, strict=True)):
            codes[:, j] = levels.encode(table, column)
        return codes

    def encode(self, table: Table) -> Array:
        codes = self.codes(table)
        return np.where(codes >= 0, codes + self.statistics.starts, codes)

    def as_counts(self, data: Array) -> sparse.csr_array:
        return one_hot(data, len(self.counts))

    def ignored(self, table: Table) -> tuple[Array, Array]:
        codes = self.encoded(table)
        return (codes == MISSING).sum(axis=1), (codes == UNSEEN).sum(axis=1)

    def mostly_unseen(self, table: Table) -> Columns:
        pairs = zip(self.columns, self.levels, strict=True) if self.cells is Cells.LABELS else ()
        return [column for column, levels in pairs if levels.mostly_unseen(table, column)]

    @cached_property
    def seen_once(self) -> Array:
        """Mark the cells whose level goes when one row is left out."""
        return self.vanishes(np.arange(len(self.counts)), 1.0)

    def _log_table(self, estimate: Estimate) -> Array:
        return with_blank_rows(log(self.dirichlet.probabilities(estimate)))

    def _left_out_tables(self, estimate: Estimate) -> tuple[Array, Array]:
        other, own = map(log, self.dirichlet.left_out_probabilities(estimate))
        other[self.seen_once] = 0.0
        own[self.seen_once[:, None] & (self.counts > 0)] = 0.0
        own = with_blank_rows(own)
        own[UNSEEN] = np.nan
        return with_blank_rows(other), own

    def log_predictive(
        self, data: Array, estimate: Estimate, left_out: Target | None = None
    ) -> Array:
        if left_out is None:
            return self.cached(self._log_table, estimate)[data]
        own, weights = left_out.codes, left_out.row_weights()[:, None]
        if left_out.weights is None:
            other, of_own = self.cached(self._left_out_tables, estimate)
            return replace_own(other[data], own, of_own[data, own[:, None]])
        scores, kept = np.zeros((*data.shape, self.n_classes)), ~self.vanishes(data, weights)
        rows, _ = np.nonzero(kept := kept & (data >= 0))
        scores[kept] = log(self.dirichlet.without(data[kept], left_out.by_class()[rows], estimate))
        return scores

    def vanishes(self, cells: Array, weights: Array | float) -> Array:
        """Mark the cells whose level goes when a row of that weight is left out."""
        undeclared = np.repeat([not levels.declared for levels in self.levels], self.sizes)
        totals = np.append(np.where(undeclared, self.counts.sum(axis=1), np.inf), [np.inf] * 2)
        return totals[cells] <= weights + 1e-9

    def kernel_scores(
        self, table: Table, estimate: Estimate, left_out: Array | None
    ) -> Array | None:
        from bayesnb.families.dirichlet.kernels import sum_rows

        window = self.cached(self._window)
        cells = window and window.cells(table, self.columns)
        cells = self.encode(table) if cells is None else cells
        if left_out is None:
            return sum_rows(cells, self.cached(self._log_table, estimate))
        other, own = (
            sum_rows(cells, logs) for logs in self.cached(self._left_out_tables, estimate)
        )
        return replace_own(other, left_out, own_class(own, left_out))

    def _window(self) -> Window | None:
        return Window.over(self.levels)

    def draw_size(self, data: Array) -> int:
        return min(len(self.counts), data.size)

    def draw(self, data: Array, chosen: Array, rng: np.random.Generator) -> Array:
        return self.dirichlet.draw_rows(data, chosen, rng)

    def cumulants(self, data: Array) -> Array:
        return self.dirichlet.cumulant_table[data]

    def variances(self, data: Array) -> Array:
        return self.dirichlet.cumulant_table[:, 1, 1].take(data, axis=0)

    def summed_cumulants(self, table: Table) -> Array:
        return lookup_sums(self.encoded(table), self.dirichlet.cumulant_table)[:, None]

    def outcomes(self, j: int, setting: Setting) -> Outcomes:
        if not len(levels := self.levels[j]):
            return of_nothing(self.n_classes)
        table = self.cached(self.dirichlet.probabilities, setting.estimate)
        return Outcomes(levels.decode(np.arange(len(levels))), table[self.dirichlet.cells_of(j)])

    def simulate(
        self, parameters: Parameters, classes: Array, rng: np.random.Generator, learned: float
    ) -> dict[Column, Any]:
        simulated = {}
        for j, (column, levels) in enumerate(zip(self.columns, self.levels, strict=True)):
            probabilities = parameters["probability"][self.dirichlet.cells_of(j)]
            codes = np.full(len(classes), MISSING)
            for k in np.unique(classes) if len(levels) else ():
                codes[classes == k] = rng.choice(
                    len(levels), sum(classes == k), p=probabilities[:, k]
                )
            simulated[column] = levels.decode(codes)
        return simulated

    def _arguments(
        self, j: Any, theta: Parameters, classes: Any, xp: ModuleType
    ) -> tuple[Any, ...]:
        """Among several columns, one with fewer levels is padded with zeros."""
        levels = np.arange(self.sizes[j].max())
        exists = levels < self.sizes[j, None]
        cells = self.dirichlet.starts[j, None] + levels * exists
        return (theta["probability"][cells, classes[..., None]] * exists,)

    def observed(self, table: Table) -> Iterator[Observed]:
        codes = self.codes(table)
        for name, rows, j in filled_cells(self.columns, codes >= 0):
            yield Observed(name, rows, codes[rows, j], self.law, partial(self._arguments, j))
