"""Normal means that vary by group."""

from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np

from bayesnb.families.contract import Parameters
from bayesnb.families.hierarchy import (
    ConditionalPosterior,
    Hierarchy,
    add_strength,
    at_draws,
    pooling_figures,
)
from bayesnb.families.normal import LogDensity
from bayesnb.support.deferred import pm, pt
from bayesnb.support.numerics import Array, divide


@dataclass(frozen=True, eq=False)
class NormalPosterior(ConditionalPosterior):
    """A mean ~ Normal(mu, variance / kappa), in standard units. It is drawn in the user's."""

    mu: Array
    kappa: Array
    variance: Array
    centre: float
    scale: float

    @cached_property
    def predictive(self) -> LogDensity:
        density = LogDensity.normal(self.mu, self.variance * (1 + 1 / self.kappa))
        return density._replace(height=density.height - np.log(self.scale))

    def log_predictive(self, x: Array) -> Array:
        return self.predictive.at(x[:, None, None])

    def draw_scores(self, x: Array, picks: Array, joins: Array, rng: np.random.Generator) -> Array:
        mu, kappa, variance = (at_draws(v, picks) for v in (self.mu, self.kappa, self.variance))
        x, kappa = x[:, None, None], kappa + joins
        mean = rng.normal(mu + joins * (x - mu) / kappa, np.sqrt(variance / kappa))
        return LogDensity.normal(mean, variance).at(x)

    def draw_parameters(self, rng: np.random.Generator) -> Array:
        mean = rng.normal(self.mu, np.sqrt(self.variance / self.kappa))
        return np.array([self.centre + self.scale * mean, self.scale * np.sqrt(self.variance)])


class NormalHierarchy(Hierarchy):
    """A group's mean ~ Normal(the population's, σ² / strength), and all groups have one σ².

    A variance of its own would collapse where a group's values tie, and chase a skewed column.
    """

    variables = "standard_mean", "standard_variance", "strength"

    @staticmethod
    def statistics_of(term: Any, split: Any) -> Array:
        return np.array(term.standardised(split))

    def add_priors(self, prefix: str) -> Parameters:
        dims = f"{prefix}_column", "class"
        mean, variance = self.term._priors_to_pymc(prefix)
        for name, value in self.term._parameters(mean, variance).items():
            pm.Deterministic(f"{prefix}_{name}", value, dims=dims)
        kappa = add_strength(f"{prefix}_strength", dims[0])
        return dict(zip(self.variables, (mean, variance, kappa), strict=True))

    def evidence(self, population: Parameters) -> Any:
        mean, variance, kappa = (population[name][:, None] for name in self.variables)
        count, means, squares = self.statistics
        kept = kappa[..., None] / (kappa[..., None] + count)
        misfit = (squares + kept * count * (means - mean) ** 2) / variance
        return (pt.log(kept) - count * pt.log(variance) - misfit).sum() / 2

    def add_groups(self, prefix: str, population: Parameters, n_groups: int) -> Parameters:
        dims = f"{prefix}_column", "group_name", "class"
        mean, variance, kappa = (population[name][:, None] for name in self.variables)
        centre, scale = (unit[..., None] for unit in self.term.units)
        # As offsets, groups that hardly differ make no funnel.
        offset = pm.Normal(f"group_{prefix}_offset", dims=dims)
        own = centre + scale * (mean + offset * pm.math.sqrt(variance / kappa[..., None]))
        return {
            "mean": pm.Deterministic(f"group_{prefix}_mean", own, dims=dims),
            "variance": (scale**2 * variance).repeat(n_groups, axis=1),
        }

    def as_parameters(self, drawn: Array) -> Parameters:
        return {"mean": drawn[::2], "variance": drawn[1::2] ** 2}

    def conditional(self, population: Parameters, j: int, own: Array) -> ConditionalPosterior:
        mean, variance, kappa = (population[name][j] for name in self.variables)
        rows, alone, _ = own[:, j, :, None]
        mean = mean + rows / (kappa + rows) * (alone - mean)
        centre, scale = (unit[j, 0] for unit in self.term.units)
        return NormalPosterior(mean, kappa + rows, variance, centre, scale)

    def parameters(self, population: Parameters, j: int, own: Array) -> dict[str, Array]:
        mean, variance, kappa = (population[name][j] for name in self.variables)
        centre, scale = (unit[j, 0] for unit in self.term.units)
        rows, alone, squares = own[:, j]
        alone, deviation = np.where(rows > 0, alone, np.nan), np.sqrt(divide(squares, rows, np.nan))
        shared = np.ones(1), np.zeros(1)  # Its rows have no weight of their own: the pull is 1.
        return {
            "mean": pooling_figures(centre + scale * mean, centre + scale * alone, kappa, rows),
            "deviation": pooling_figures(scale * np.sqrt(variance), scale * deviation, *shared),
        }


class LogNormalHierarchy(NormalHierarchy):
    """The same, for the log of the column."""

    def parameters(self, population: Parameters, j: int, own: Array) -> dict[str, Array]:
        return {f"{name} of log": x for name, x in super().parameters(population, j, own).items()}

    def log_jacobian(self, j: int, x: Array) -> Array:
        centre, scale = self.term.units
        return -(centre[j] + scale[j] * x)
