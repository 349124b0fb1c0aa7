"""How a family's parameters vary by group around a population.

A group's parameters have a conjugate prior, centred on the population's and with a strength that is
learned. They are integrated out, so NUTS meets no funnel, and its cost does not grow with the rows.
"""

from abc import ABC, abstractmethod
from dataclasses import dataclass
from typing import Any, ClassVar, Self

import numpy as np

from bayesnb.families.bernoulli import BernoulliTerm
from bayesnb.families.binned import BinnedTerm
from bayesnb.families.categorical import CategoricalTerm
from bayesnb.families.counted import dirichlet_multinomial
from bayesnb.families.gaussian import GaussianTerm
from bayesnb.families.interfaces import Parameters
from bayesnb.families.log_normal import LogNormalTerm
from bayesnb.families.poisson import PoissonTerm
from bayesnb.priors.densities import (
    GROUP_STRENGTH,
    STRENGTH_SPREAD,
    Sampled,
    SharedLevels,
    SharedNormal,
    SharedRate,
)
from bayesnb.priors.dirichlet_tables import DirichletTables
from bayesnb.priors.distributions import Dirichlet
from bayesnb.priors.group_laws import GroupLaw, LevelsLaw, NormalLaw, RateLaw, SharesLaw
from bayesnb.priors.normal_model import Sample
from bayesnb.support.numerics import Array, divide
from bayesnb.tables.table import Column, Table


def strength_to_pymc(name: str, dims: str | None) -> Any:
    import pymc as pm

    return pm.LogNormal(name, np.log(GROUP_STRENGTH), STRENGTH_SPREAD, dims=dims)


@dataclass(frozen=True, eq=False)
class Hierarchy(ABC):
    """`term` has the rows of all groups. `statistics` ends in the axes (groups, classes)."""

    term: Any
    statistics: Array

    # The variables that `to_pymc` adds and the other methods read, each after the term's prefix.
    variables: ClassVar[tuple[str, ...]]

    @staticmethod
    @abstractmethod
    def statistics_of(term: Any, split: Any) -> Array:
        """Lay out `split`, the term's statistics with a class for each (group, class)."""

    @abstractmethod
    def density(self) -> Sampled:
        """Give the population's posterior, to be sampled."""

    @abstractmethod
    def to_pymc(self, prefix: str) -> None:
        """Add the population's priors, and the groups' evidence, to the open model."""

    @abstractmethod
    def law(self, population: Parameters, j: int, own: Array) -> GroupLaw:
        """Give column j's law in a group whose statistics are `own`."""

    @abstractmethod
    def parameters(self, population: Parameters, j: int, own: Array) -> dict[str, Array]:
        """Name column j's parameters, each with its draws in the population, the group's estimate
        from its rows alone, and the population's weight in the group: (3, classes, draws)."""

    def of_group(self, group: int) -> Array:
        """Give one group's statistics. A negative position is a new group, with no rows."""
        return self.statistics[..., group, :] * (group >= 0)

    def prior_of(self, column: Column) -> Any:
        return self.term.prior_of(column) or ""

    def cells(self, table: Table) -> Array:
        """Encode the rows as the laws take them: (rows, columns)."""
        return self.term.encoded(table)

    def filled(self, cells: Array) -> Array:
        return ~np.isnan(cells)

    def log_jacobian(self, j: int, x: Array) -> Array:
        """Give what turns the law's density into one of the user's values."""
        return np.zeros(len(x))


def _figures(population: Array, alone: Array, strength: Array, rows: Array) -> Array:
    weight = strength / (strength + rows[:, None])
    return np.array(np.broadcast_arrays(population, alone[:, None], weight))


class LevelsHierarchy(Hierarchy):
    """A group's probabilities ~ Dirichlet(strength × the population's)."""

    variables = "probability", "strength"

    @staticmethod
    def statistics_of(term: Any, split: Any) -> Array:
        return split.on(term.levels).values

    def density(self) -> Sampled:
        typical = np.full(len(self.term.columns), GROUP_STRENGTH)
        return Sampled(SharedLevels(self.term.dirichlet, self.statistics, typical))

    def to_pymc(self, prefix: str) -> None:
        import pymc as pm

        tables = self.term.dirichlet
        name, prior = f"{prefix}_probability", np.broadcast_to(tables.prior, tables.counts.shape)
        shares = self.term._simplexes(name, prior)
        pm.Deterministic(name, shares, dims=(f"{prefix}_level", "class"))
        strength = strength_to_pymc(f"{prefix}_strength", f"{prefix}_column")
        evidence = dirichlet_multinomial(shares, strength, self.statistics, tables)
        pm.Potential(f"{prefix}_likelihood", evidence)

    def law(self, population: Parameters, j: int, own: Array) -> GroupLaw:
        cells = self.term.dirichlet.cells_of(j)
        prior = population["probability"][cells] * population["strength"][j]
        return LevelsLaw(prior + own[cells, :, None])

    def parameters(self, population: Parameters, j: int, own: Array) -> dict[str, Array]:
        cells = self.term.dirichlet.cells_of(j)
        rows, strength = own[cells].sum(axis=0), population["strength"][j]
        pairs = zip(population["probability"][cells], divide(own[cells], rows, np.nan), strict=True)
        each = (_figures(shares, alone, strength, rows) for shares, alone in pairs)
        names = (f"P({'missing' if x is None else x})" for x in self.term.labels()[j])
        return dict(zip(names, each, strict=True))

    def cells(self, table: Table) -> Array:
        codes = self.term.encoded(table)
        return np.where(codes >= 0, codes - self.term.statistics.starts, -1)

    def filled(self, cells: Array) -> Array:
        return cells >= 0


@dataclass(frozen=True, eq=False)
class SharesHierarchy(Hierarchy):
    """A group's class shares ~ Dirichlet(strength × the population's). `term` counts the groups."""

    tables: DirichletTables
    variables = "probability", "strength"

    @staticmethod
    def statistics_of(term: Any, split: Any) -> Array:
        """Here `split` is the classes, whose counts tell how many rows named no group."""
        return np.vstack([term.counts, (split.counts - term.counts.sum(axis=0)).clip(min=0)])

    @classmethod
    def of(cls, term: CategoricalTerm, classes: Any) -> Self:
        return cls(term, cls.statistics_of(term, classes), classes.dirichlet)

    def density(self) -> Sampled:
        levels = SharedLevels(self.tables, self.statistics.T[..., None], np.array([GROUP_STRENGTH]))
        return Sampled(levels, lambda drawn: {name: x[..., 0] for name, x in drawn.items()})

    def to_pymc(self, prefix: str) -> None:
        import pymc as pm

        prior, counts = np.array(self.tables.prior[:, 0]), self.statistics.T[..., None]
        shares = pm.Dirichlet(f"{prefix}_probability", prior, dims="class")[:, None]
        strength = strength_to_pymc(f"{prefix}_strength", None)[None]
        evidence = dirichlet_multinomial(shares, strength, counts, self.tables)
        pm.Potential(f"{prefix}_likelihood", evidence)

    def law(self, population: Parameters, j: int, own: Array) -> GroupLaw:
        prior = population["probability"] * population["strength"]
        return SharesLaw((prior + own[:, None])[:, None])

    def parameters(self, population: Parameters, j: int, own: Array) -> dict[str, Array]:
        shares, strength = (population[name] for name in self.variables)
        rows = own.sum(keepdims=True)
        return {"P(class)": _figures(shares, divide(own, rows, np.nan), strength, rows)}

    def prior_of(self, column: Column) -> Any:
        return Dirichlet(self.tables.prior[:, 0])

    def filled(self, cells: Array) -> Array:
        return np.ones(len(cells), bool)


class NormalHierarchy(Hierarchy):
    """A group's mean ~ Normal(the population's, σ² / strength), and all groups have one σ².

    A variance of its own would collapse where a group's values tie, and chase a skewed column.
    """

    variables = "standard_mean", "standard_variance", "strength"

    @staticmethod
    def statistics_of(term: Any, split: Any) -> Array:
        return np.array(term.standardised(split))

    def density(self) -> Sampled:
        def variables(drawn: Parameters) -> Parameters:
            return drawn | self.term._parameters(drawn["standard_mean"], drawn["standard_variance"])

        return Sampled(SharedNormal(self.term.prior, Sample(*self.statistics)), variables)

    def to_pymc(self, prefix: str) -> None:
        import pymc as pm
        import pytensor.tensor as pt

        dims = f"{prefix}_column", "class"
        mean, variance = self.term._priors_to_pymc(prefix)
        for name, value in self.term._parameters(mean, variance).items():
            pm.Deterministic(f"{prefix}_{name}", value, dims=dims)
        kappa = strength_to_pymc(f"{prefix}_strength", dims[0])[:, None, None]
        count, means, squares = self.statistics
        variance, kept = variance[:, None], kappa / (kappa + count)
        misfit = (squares + kept * count * (means - mean[:, None]) ** 2) / variance
        evidence = (pt.log(kept) - count * pt.log(variance) - misfit) / 2
        pm.Potential(f"{prefix}_likelihood", evidence.sum())

    def law(self, population: Parameters, j: int, own: Array) -> GroupLaw:
        mean, variance, kappa = (population[name][j] for name in self.variables)
        rows, alone, _ = own[:, j, :, None]
        mean = mean + rows / (kappa + rows) * (alone - mean)
        return NormalLaw(mean, kappa + rows, variance, *(unit[j, 0] for unit in self.term.units))

    def parameters(self, population: Parameters, j: int, own: Array) -> dict[str, Array]:
        mean, variance, kappa = (population[name][j] for name in self.variables)
        centre, scale = (unit[j, 0] for unit in self.term.units)
        rows, alone, squares = own[:, j]
        alone, deviation = np.where(rows > 0, alone, np.nan), np.sqrt(divide(squares, rows, np.nan))
        shared = np.ones(1), np.zeros(1)  # Its rows have no weight of their own: the pull is 1.
        return {
            "mean": _figures(centre + scale * mean, centre + scale * alone, kappa, rows),
            "deviation": _figures(scale * np.sqrt(variance), scale * deviation, *shared),
        }


class LogNormalHierarchy(NormalHierarchy):
    def parameters(self, population: Parameters, j: int, own: Array) -> dict[str, Array]:
        return {f"{name} of log": x for name, x in super().parameters(population, j, own).items()}

    def log_jacobian(self, j: int, x: Array) -> Array:
        centre, scale = self.term.units
        return -(centre[j] + scale[j] * x)


class RateHierarchy(Hierarchy):
    """A group's rate ~ Gamma(strength, strength / the population's rate)."""

    variables = "rate", "strength"

    @staticmethod
    def statistics_of(term: Any, split: Any) -> Array:
        return np.array([split.rows, split.events])

    def density(self) -> Sampled:
        return Sampled(SharedRate(*self.term.prior, *self.statistics))

    def to_pymc(self, prefix: str) -> None:
        import pymc as pm
        import pytensor.tensor as pt

        dims = f"{prefix}_column", "class"
        mean = pm.Gamma(f"{prefix}_rate", *self.term.prior, dims=dims)[:, None]
        shape = strength_to_pymc(f"{prefix}_strength", dims[0])[:, None, None]
        rows, events = self.statistics
        evidence = pt.gammaln(shape + events) - pt.gammaln(shape) + events * pt.log(mean / shape)
        evidence -= (shape + events) * pt.log1p(rows * mean / shape)
        pm.Potential(f"{prefix}_likelihood", evidence.sum())

    def law(self, population: Parameters, j: int, own: Array) -> GroupLaw:
        mean, shape = (population[name][j] for name in self.variables)
        rows, events = own[:, j, :, None]
        return RateLaw(shape + events, shape / mean + rows)

    def parameters(self, population: Parameters, j: int, own: Array) -> dict[str, Array]:
        mean, shape = (population[name][j] for name in self.variables)
        rows, events = own[:, j]
        return {"rate": _figures(mean, divide(events, rows, np.nan), shape / mean, rows)}


HIERARCHIES: dict[type, type[Hierarchy]] = {
    BernoulliTerm: LevelsHierarchy,
    BinnedTerm: LevelsHierarchy,
    CategoricalTerm: LevelsHierarchy,
    GaussianTerm: NormalHierarchy,
    LogNormalTerm: LogNormalHierarchy,
    PoissonTerm: RateHierarchy,
}
