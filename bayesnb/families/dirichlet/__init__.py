"""Counts under Dirichlet priors. Many distributions are stacked, and handled at once."""

from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np
from scipy.optimize import minimize_scalar

from bayesnb.priors.estimates import Estimate
from bayesnb.support.indexing import one_hot, table_sums, where_chosen, with_blank_rows
from bayesnb.support.numerics import (
    SMALLEST,
    Array,
    divide,
    log,
    log_gamma_cumulants,
    log_gamma_draws,
    log_rising,
)

CONCENTRATION_RANGE = (1e-3, 1e3)


def proportions(counts: Array, totals: Array, pseudo: Array, pseudo_totals: Array) -> Array:
    """Normalise smoothed counts. A class with nothing to go on uses the counts of all classes."""
    denominator = totals + pseudo_totals
    if (denominator > 0).all():
        return (counts + pseudo) / denominator
    pooled = divide(counts.sum(axis=-1, keepdims=True), totals.sum(axis=-1, keepdims=True), 1.0)
    return divide(counts + pseudo, denominator, pooled)


def cleared(counts: Array) -> Array:
    """Clear rounding from counts that rows were taken from; a negative one becomes NaN."""
    return np.where(counts > 1e-9, counts, np.where(counts < -1e-9, np.nan, 0.0))


@dataclass(frozen=True, eq=False)
class DirichletTables:
    """Distribution i, in each class, owns `sizes[i]` adjacent cells of `counts` (cells, classes).

    `prior` broadcasts to the shape of `counts`.
    """

    counts: Array
    prior: Array
    sizes: Array
    # Whether a constrained mode may lie at 0 where a concentration is below 1, and not be refused.
    clips_mode: bool = False

    @cached_property
    def owner(self) -> Array:
        return np.repeat(np.arange(len(self.sizes)), self.sizes)

    @cached_property
    def starts(self) -> Array:
        return np.cumsum(self.sizes) - self.sizes

    def cells_of(self, distribution: int) -> slice:
        start = int(self.starts[distribution])
        return slice(start, start + int(self.sizes[distribution]))

    def sum_within(self, values: Array) -> Array:
        """Add up each distribution's cells: (cells, ...) to (distributions, ...)."""
        sums = np.zeros((len(self.sizes), *values.shape[1:]))
        if len(values):
            sums[self.sizes > 0] = np.add.reduceat(values, self.starts[self.sizes > 0])
        return sums

    @cached_property
    def totals(self) -> Array:
        return self.sum_within(self.counts)

    @cached_property
    def prior_totals(self) -> Array:
        return self.sum_within(self.prior)

    @cached_property
    def posterior(self) -> Array:
        return self.counts + self.prior

    @cached_property
    def posterior_totals(self) -> Array:
        return self.totals + self.prior_totals

    def pseudo_counts(self, estimate: Estimate, cells: Any = slice(None)) -> Array:
        pseudo = estimate.pseudo_counts(self.prior[cells])
        return pseudo.clip(min=0) if self.clips_mode else pseudo

    def pseudo_totals(self, estimate: Estimate) -> Array:
        if self.clips_mode and estimate.constrained:
            return self.sum_within(self.pseudo_counts(estimate))
        return estimate.pseudo_counts(self.prior_totals, self.sizes[:, None])

    def _spread(self, values: Array) -> Array:
        """Give each cell its distribution's values."""
        return values if len(self.sizes) == 1 else values[self.owner]

    def probabilities(self, estimate: Estimate) -> Array:
        pseudo = self.pseudo_counts(estimate), self._spread(self.pseudo_totals(estimate))
        return proportions(self.counts, self._spread(self.totals), *pseudo)

    def without(self, cells: Array, removed: Array, estimate: Estimate) -> Array:
        """Give the cells' probabilities once `removed` (cells, classes) has left each of them."""
        owner = self.owner[cells]
        counts = cleared(self.counts[cells] - removed)
        totals = cleared(self.totals[owner] - removed)
        pseudo = self.pseudo_counts(estimate, cells), self.pseudo_totals(estimate)[owner]
        return proportions(counts, totals, *pseudo)

    def left_out_probabilities(self, estimate: Estimate) -> tuple[Array, Array]:
        """Give each cell's probability once a count has left it in another class, and in this."""
        totals, pseudo = self._spread(self.totals), self.pseudo_counts(estimate)
        pseudo_totals = self._spread(self.pseudo_totals(estimate))
        rest, whole = (cleared(n.sum(axis=1, keepdims=True) - 1) for n in (self.counts, totals))
        pooled = divide(rest, whole, 1.0)
        counts = cleared(self.counts - 1)
        own = divide(counts + pseudo, cleared(totals - 1) + pseudo_totals, pooled)
        other = divide(self.counts + pseudo, totals + pseudo_totals, pooled)
        return other, np.where(np.isnan(counts), np.nan, own)

    def log_evidence(self, distributions: Array | None = None) -> float:
        """Add up the evidence of all the distributions, or of those that a mask picks."""
        of_cells = log_rising(self.prior, self.counts)
        of_totals = log_rising(self.prior_totals, self.totals)
        if distributions is not None:
            of_cells, of_totals = of_cells[distributions[self.owner]], of_totals[distributions]
        return float(of_cells.sum() - of_totals.sum())

    def cumulants(self, cells: Array, times: Array, length: Array) -> Array:
        """Give the cumulants of `times` × log θ[cell]: (cells, 2, 3, classes).

        The row that joins a class adds `times` to the cell, and `length` to its distribution.
        """
        of_cell = gamma_cumulants(self.posterior[cells], times, times)
        return of_cell - gamma_cumulants(self.posterior_totals[self.owner[cells]], length, times)

    @cached_property
    def cumulant_table(self) -> Array:
        """The `cumulants` of every cell, then zeros for a missing and an unseen one."""
        of_totals = gamma_cumulants(self.posterior_totals.clip(SMALLEST), 1.0, 1.0)
        return with_blank_rows(gamma_cumulants(self.posterior, 1.0, 1.0) - of_totals[self.owner])

    def draw_gammas(
        self, held: Array, draws: int, rng: np.random.Generator
    ) -> tuple[Array, Array, Array]:
        """Draw log Gammas for the sorted cells `held`, and the log totals that normalise them.

        A distribution's other cells add up to one Gamma, so they cost one draw in all. Returns
        (held, classes, draws), (distributions held, classes, draws), and the map between them.
        """
        used, first, group = np.unique(self.owner[held], return_index=True, return_inverse=True)
        shapes = self.counts[held] + self.prior[held]
        gammas = log_gamma_draws(shapes, draws, rng)
        rest = (self.posterior_totals[used] - np.add.reduceat(shapes, first)).clip(min=0)
        rest[np.bincount(group) == self.sizes[used]] = 0.0
        others = log_gamma_draws(rest, draws, rng)
        top = np.maximum(np.maximum.reduceat(gammas, first), others)
        scaled = table_sums(one_hot(group[:, None], len(used)).T, np.exp(gammas - top[group]))
        return gammas, np.log(scaled + np.exp(others - top)) + top, group

    def draw_rows(self, cells: Array, chosen: Array, rng: np.random.Generator) -> Array:
        """Draw Σ log θ[cell] for rows of cells, each row added to its chosen class."""
        held, draws = np.unique(cells[cells >= 0]), chosen.shape[1]
        if not len(held):
            return np.zeros((len(cells), self.counts.shape[1], draws))
        holds = one_hot(np.where(cells >= 0, held.searchsorted(cells), -1), len(held))
        gammas, totals, group = self.draw_gammas(held, draws, rng)
        # Gamma(a + 1) = Gamma(a) + Exponential(1), for the cell and its total alike.
        extra = rng.standard_exponential((len(totals), 1, draws))
        joined = log(np.exp(gammas) + extra[group]) - log(np.exp(totals) + extra)[group]
        apart = gammas - totals[group]
        return where_chosen(chosen, table_sums(holds, joined), table_sums(holds, apart))

    def draw_probabilities(self, shapes: Array, draws: int, rng: np.random.Generator) -> Array:
        """Draw all distributions from Dirichlet(`shapes`): (cells, ..., draws)."""
        gammas = log_gamma_draws(shapes, draws, rng)
        for distribution in np.flatnonzero(self.sizes).tolist():
            part = gammas[self.cells_of(distribution)]
            np.exp(part - part.max(axis=0), out=part)
            part /= part.sum(axis=0)
        return gammas


def best_concentration(counts: Array, relative: Array) -> float:
    """Find the multiple of `relative` concentrations under which (levels, classes) is likeliest."""
    totals = counts.sum(axis=0)
    if len(counts) < 2 or totals.max(initial=0) <= 1:
        return 1.0
    levels, classes = np.nonzero(counts)
    pairs, times = np.unique(counts[levels, classes] + 1j * relative[levels], return_counts=True)
    whole = relative.sum()

    def loss(log_concentration: float) -> float:
        a = np.exp(log_concentration)
        return log_rising(whole * a, totals).sum() - times @ log_rising(a * pairs.imag, pairs.real)

    # A coarse grid first, since the evidence can have a second peak at an end of the range.
    grid = np.log(np.geomspace(*CONCENTRATION_RANGE, num=15))
    best = int(np.argmin([loss(point) for point in grid]))
    bounds = grid[max(best - 1, 0)], grid[min(best + 1, len(grid) - 1)]
    return float(np.exp(minimize_scalar(loss, bounds=bounds, options={"xatol": 1e-9}).x))


def gamma_cumulants(shapes: Array, added: Any, factor: Any) -> Array:
    """Give the cumulants of `factor` × log Gamma(shape), then of that with `added` more shape.

    `shapes` is (n, classes), the others are numbers or (n,), and the result (n, 2, 3, classes).
    """
    both = np.stack([shapes, shapes + np.reshape(added, (-1, 1))], axis=1)
    with np.errstate(over="ignore", invalid="ignore"):
        return log_gamma_cumulants(both) * np.reshape(factor, (-1, 1, 1, 1)) ** [[1], [2], [3]]
