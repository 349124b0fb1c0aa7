"""How a family's parameters vary by group around a population.

A group's parameters have a conjugate prior, centred on the population's and with a strength that is
learned. They are integrated out, so NUTS meets no funnel, and its cost does not grow with the rows.
A term that can vary by group names its `Hierarchy` in `hierarchy`.
"""

from abc import ABC, abstractmethod
from dataclasses import dataclass
from typing import Any, ClassVar

import numpy as np

from bayesnb.families.contract import Parameters
from bayesnb.support.deferred import pm
from bayesnb.support.numerics import SMALLEST, Array, log_gamma_draws
from bayesnb.tables import Column, Table

# The median and log deviation of a strength's LogNormal prior. They put 95% of it between about 1
# row, where groups have little in common, and 400 rows, where they hardly differ.
GROUP_STRENGTH, STRENGTH_SPREAD = 20.0, 1.5


class ConditionalPosterior(ABC):
    """The exact posterior of one group's parameters θ, given each draw of the population."""

    @abstractmethod
    def log_predictive(self, x: Array) -> Array:
        """Return log p(x | class, population): (rows, classes, draws)."""

    @abstractmethod
    def draw_scores(self, x: Array, picks: Array, joins: Array, rng: np.random.Generator) -> Array:
        """Draw log p(x | class, θ): (rows, classes, draws).

        θ is drawn given the population's draw `picks[row, draw]`, and with the row added to each
        class that `joins[row, class, draw]` marks.
        """

    @abstractmethod
    def draw_parameters(self, rng: np.random.Generator) -> Array:
        """Draw θ once for each draw of the population: (parameters, classes, draws)."""


@dataclass(frozen=True, eq=False)
class Hierarchy(ABC):
    """`term` has the rows of all groups. `statistics` ends in the axes (groups, classes)."""

    term: Any
    statistics: Array

    # The variables that `add_priors` adds and the other methods read, each after the term's prefix.
    variables: ClassVar[tuple[str, ...]]

    @staticmethod
    @abstractmethod
    def statistics_of(term: Any, split: Any) -> Array:
        """Lay out `split`, the term's statistics with a class for each (group, class)."""

    def add_priors(self, prefix: str) -> Parameters:
        """Add the population's `variables` to the open model, and return them."""
        population = self.term.add_priors(prefix)
        return population | {"strength": add_strength(f"{prefix}_strength", f"{prefix}_column")}

    @abstractmethod
    def evidence(self, population: Parameters) -> Any:
        """Give PyTensor the log likelihood of the statistics, with the groups integrated out."""

    @abstractmethod
    def add_groups(self, prefix: str, population: Parameters, n_groups: int) -> Parameters:
        """Add the groups' own parameters, and return the term's: (axis, groups, classes)."""

    def draw_group(self, population: Parameters, group: int, rng: np.random.Generator) -> Array:
        """Draw a group's parameters, column after column: (parameters, classes, draws)."""
        own = self.of_group(group)
        posteriors = (self.conditional(population, j, own) for j in range(len(self.term.columns)))
        return np.vstack([posterior.draw_parameters(rng) for posterior in posteriors])

    def as_parameters(self, drawn: Array) -> Parameters:
        """Name what `draw_group` stacks along the first axis as the term names its parameters."""
        return {self.variables[0]: drawn}

    @abstractmethod
    def conditional(self, population: Parameters, j: int, own: Array) -> ConditionalPosterior:
        """Give the posterior of column j in a group whose statistics are `own`."""

    @abstractmethod
    def parameters(self, population: Parameters, j: int, own: Array) -> dict[str, Array]:
        """Name column j's parameters, each with its draws in the population, the group's estimate
        from its rows alone, and the population's weight in the group: (3, classes, draws)."""

    def of_group(self, group: int) -> Array:
        """Give one group's statistics. A negative position is a new group, with no rows."""
        return self.statistics[..., group, :] * (group >= 0)

    def prior_of(self, column: Column) -> Any:
        """Give the population's prior, for the summary."""
        return self.term.prior_of(column) or ""

    def cells(self, table: Table) -> Array:
        """Encode the rows as `conditional`'s result takes them: (rows, columns)."""
        return self.term.encoded(table)

    def filled(self, cells: Array) -> Array:
        """Mark the encoded cells that are not missing."""
        return ~np.isnan(cells)

    def log_jacobian(self, j: int, x: Array) -> Array:
        """Give what turns a density of encoded cells into one of the user's values."""
        return np.zeros(len(x))


def add_strength(name: str, dims: str | None) -> Any:
    """Add the number of rows that the population is worth to a group to the open PyMC model."""
    return pm.LogNormal(name, np.log(GROUP_STRENGTH), STRENGTH_SPREAD, dims=dims)


def at_draws(values: Array, picks: Array) -> Array:
    """Take (classes, draws) at each row's own draws: (rows, classes, picks)."""
    return values[:, picks].swapaxes(0, 1)


def draw_log_gamma(shapes: Array, rng: np.random.Generator) -> Array:
    """Draw the log of one Gamma(shape, 1) for each shape."""
    return log_gamma_draws(np.maximum(shapes, SMALLEST), 1, rng)[..., 0]


def pooling_figures(population: Array, alone: Array, strength: Array, rows: Array) -> Array:
    """Stack one parameter's figures, as `Hierarchy.parameters` gives them."""
    weight = strength / (strength + rows[:, None])
    return np.array(np.broadcast_arrays(population, alone[:, None], weight))
