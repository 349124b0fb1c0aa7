"""What the families with a Dirichlet prior share: categories, yes-or-no columns and words."""

from abc import abstractmethod
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from functools import cached_property
from types import ModuleType
from typing import Any

import numpy as np
from scipy import sparse, stats

from bayesnb.families import Smoothing
from bayesnb.families.contract import FamilyTerm, Marginal, Parameters
from bayesnb.families.dirichlet import DirichletTables, best_concentration
from bayesnb.families.dirichlet.hierarchy import dirichlet_multinomial
from bayesnb.families.hierarchy import STRENGTH_SPREAD
from bayesnb.priors import Dirichlet, HierarchicalDirichlet, Prior, for_levels
from bayesnb.priors.estimates import Estimate
from bayesnb.support.deferred import pm, pt
from bayesnb.support.numerics import SMALLEST, Array
from bayesnb.tables import Column


@dataclass(frozen=True, eq=False)
class CountedTerm(FamilyTerm):
    """`counts` (cells, classes) stacks the levels of one distribution for each of `names`."""

    smoothing: Smoothing

    @property
    def counts(self) -> Array:
        return self.statistics.values

    @property
    def conjugate(self) -> bool:
        return not isinstance(self.family.prior, HierarchicalDirichlet)

    @abstractmethod
    def labels(self) -> Sequence[Sequence[Any]]:
        """List each distribution's levels."""

    @abstractmethod
    def as_counts(self, data: Any) -> sparse.csr_array:
        """Turn what `encode` gave into (rows, cells)."""

    @cached_property
    def sizes(self) -> Array:
        return np.array(list(map(len, self.labels())), dtype=np.intp)

    def _concentration_of(self, prior: Any) -> Array:
        """Lay out a user's prior as (levels or 1, classes or 1), with NaN for the default."""
        # Early model files may hold levels that label no bin, and those go by position.
        if (levels := getattr(prior, "levels", None)) and set(levels) == set(self.labels()[0]):
            prior = for_levels(prior, self.labels()[0], "The prior's levels")
        return np.atleast_2d(prior.concentration).T

    def _relative_concentration(self) -> Array:
        """Give what `smoothing` multiplies in each cell."""
        return np.ones(len(self.counts))

    def _default_concentration(self) -> Array:
        relative = self._relative_concentration()
        if not isinstance(self.smoothing, str):
            return relative * self.smoothing
        parts = (np.split(values, np.cumsum(self.sizes)[:-1]) for values in (self.counts, relative))
        return relative * np.repeat(list(map(best_concentration, *parts)), self.sizes)

    @cached_property
    def dirichlet(self) -> DirichletTables:
        given = [(self._concentration_of(prior), classes) for prior, classes in self.given_priors]
        by_class = any(classes != slice(None) or part.shape[1] > 1 for part, classes in given)
        prior = np.full((len(self.counts), self.n_classes if by_class else 1), np.nan)
        for part, classes in given:
            prior[:, classes] = part if len(part) == 1 else np.tile(part, (len(self.sizes), 1))
        if np.isnan(prior).any():
            prior = np.where(np.isnan(prior), self._default_concentration()[:, None], prior)
        return DirichletTables(self.counts, prior, self.sizes)

    def check(self, estimate: Estimate) -> None:
        super().check(estimate)
        if estimate.constrained and not self.dirichlet.clips_mode:
            tables = self.dirichlet
            unbounded = (tables.posterior < 1) & (self.sizes > 1)[tables.owner, None]
            if unbounded.any():
                cell, k = np.argwhere(unbounded)[0]
                level = self.statistics.describe(cell, self.columns)
                raise ValueError(
                    f"There is no constrained mode: {level} has count plus "
                    f'concentration {tables.posterior[cell, k]:g}, below 1. Use estimate="map", '
                    "or a concentration of 1 or more."
                )

    def prior_of(self, name: Column) -> Prior | None:
        prior = self.dirichlet.prior[self.dirichlet.cells_of(self.names.index(name)), 0]
        if self.family.prior or not len(prior):
            return self.family.prior
        return Dirichlet(prior if np.ptp(prior) else prior[0])

    def posterior_of(self, name: Column) -> Prior:
        j = self.names.index(name)
        shapes = self.dirichlet.posterior[self.dirichlet.cells_of(j)]
        return Dirichlet(shapes.T, tuple(self.labels()[j]))

    def listed_levels(self, distribution: int) -> Sequence[int]:
        """Choose the levels that a summary shows."""
        return range(self.sizes[distribution])

    def marginals(self, name: Column) -> list[Marginal]:
        tables, j = self.dirichlet, self.names.index(name)
        labels = self.labels()[j]

        def marginal(level: int) -> Marginal:
            cell = tables.starts[j] + level
            before = np.broadcast_to(tables.prior[cell], self.n_classes)
            after = tables.posterior[cell]
            return Marginal(
                f"P({'missing' if labels[level] is None else labels[level]})",
                stats.beta(before, np.maximum(tables.prior_totals[j] - before, 1e-12)),
                stats.beta(after, np.maximum(tables.posterior_totals[j] - after, 1e-12)),
                lambda estimate: self.cached(tables.probabilities, estimate)[cell],
            )

        return [marginal(level) for level in self.listed_levels(j)]

    def misfit(self, x: Array, classes: Array) -> tuple[Array, Array]:
        """Levels, bins and words can take any shape."""
        return (np.full(len(self.columns), np.nan),) * 2

    def log_evidence(self) -> float:
        return self.dirichlet.log_evidence()

    def axes(self) -> dict[str, tuple[str, list[str]]]:
        pairs = zip(self.names, self.labels(), strict=True)
        cells = [f"{name}={label}" for name, labels in pairs for label in labels]
        return {"probability": ("level", cells)}

    def draw_parameters(self, draws: int, rng: np.random.Generator, source: str) -> Parameters:
        shapes = self.dirichlet.prior + self.counts * (source == "posterior")
        drawn = self.dirichlet.draw_probabilities(shapes, draws, rng)
        return {"probability": np.moveaxis(drawn, -1, 0)}

    def log_likelihood(self, parameters: Parameters, data: Any, xp: ModuleType) -> Any:
        counts = self.as_counts(data)
        held = np.unique(counts.indices)
        logs = xp.log(parameters["probability"][..., held, :] + SMALLEST)
        return xp.matmul(counts[:, held].toarray(), logs)

    def _simplexes(self, name: str, concentration: Any) -> Any:
        """Put a Dirichlet on every distribution, and stack them like `concentration`."""
        shape = getattr(concentration, "type", concentration).shape  # A tensor's static shape.
        stacked = pt.ones(shape)
        # One variable for each number of levels, since PyMC's Dirichlet must be regular.
        for size in np.unique(self.sizes[self.sizes > 1]).tolist():
            cells = self.dirichlet.starts[self.sizes == size, None] + np.arange(size)
            simplex = pm.Dirichlet(f"{name}_of_{size}", concentration[cells].swapaxes(1, 2))
            flat = simplex.dimshuffle(0, 2, 1).reshape((cells.size, shape[1]))
            whole = cells.size == shape[0]
            stacked = flat if whole else pt.set_subtensor(stacked[cells.ravel()], flat)
        return stacked

    def _add_hyperpriors(self, prefix: str) -> Parameters:
        stacked = self._simplexes(f"{prefix}_shared", self.dirichlet.prior)[:, 0]
        shared = pm.Deterministic(f"{prefix}_shared", stacked, dims=f"{prefix}_level")
        typical, dims = np.log(self.sizes.clip(min=1)), f"{prefix}_column"
        strength = pm.LogNormal(f"{prefix}_strength", typical, STRENGTH_SPREAD, dims=dims)
        return {"shared": shared, "strength": strength}

    def add_priors(self, prefix: str) -> Parameters:
        above = {} if self.conjugate else self._add_hyperpriors(prefix)
        return self._add_probability(prefix, above, np.zeros(self.counts.shape))

    def complete_program(self, prefix: str, parameters: Parameters) -> Parameters:
        if self.conjugate:
            return parameters
        return self._add_probability(prefix, parameters, self.counts)

    def _add_probability(self, prefix: str, above: Parameters, counts: Array) -> Parameters:
        """Add the classes' own probabilities, given any hyperparameters and these counts."""
        name, concentration = f"{prefix}_probability", self.dirichlet.prior + counts
        if above:
            of_cells = above["shared"] * above["strength"][self.dirichlet.owner]
            concentration = pt.broadcast_to(of_cells[:, None], counts.shape) + counts
        stacked, dims = self._simplexes(name, concentration), (f"{prefix}_level", "class")
        return above | {"probability": pm.Deterministic(name, stacked, dims=dims)}

    def out_of_range(self, parameters: Parameters) -> Iterator[tuple[str, str]]:
        p = parameters["probability"].swapaxes(0, 1)
        sums = self.dirichlet.sum_within(p)[self.sizes > 0]
        if (p < 0).any() or not np.allclose(sums, 1, atol=1e-4):
            yield "probability", "not be negative, and sum to 1 over each column's levels"

    def to_pymc(self, prefix: str) -> Parameters:
        if self.conjugate:
            parameters = self.add_priors(prefix)
            logs = (self.counts * pt.log(parameters["probability"] + SMALLEST)).sum()
        else:  # The classes' own probabilities are integrated out, or NUTS would face a funnel.
            parameters = self._add_hyperpriors(prefix)
            shared, strength = parameters["shared"][:, None], parameters["strength"]
            logs = dirichlet_multinomial(shared, strength, self.counts[..., None], self.dirichlet)
        pm.Potential(f"{prefix}_likelihood", logs)
        return parameters

    def complete(self, sampled: Parameters, rng: np.random.Generator) -> Parameters:
        if self.conjugate:
            return sampled
        prior = sampled["shared"] * sampled["strength"][:, self.dirichlet.owner]
        shapes = prior.T[:, None, :] + self.counts[:, :, None]
        drawn = self.dirichlet.draw_probabilities(shapes, 1, rng)[..., 0]
        return {**sampled, "probability": np.moveaxis(drawn, -1, 0)}
