"""One group's parameters for one column, which are conjugate once the population's are drawn.

A law's arrays end in the axes (classes, draws): it holds a posterior for each draw of the
population. `x` is a vector of filled cells.
"""

from abc import ABC, abstractmethod
from dataclasses import dataclass
from functools import cached_property

import numpy as np
from scipy.special import gammaln

from bayesnb.priors.normal_model import LogDensity
from bayesnb.support.numerics import SMALLEST, Array, log, log_gamma_draws, log_rising


class GroupLaw(ABC):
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


def _picked(values: Array, picks: Array) -> Array:
    return values[:, picks].swapaxes(0, 1)


def _log_gamma(shapes: Array, rng: np.random.Generator) -> Array:
    return log_gamma_draws(np.maximum(shapes, SMALLEST), 1, rng)[..., 0]


@dataclass(frozen=True, eq=False)
class LevelsLaw(GroupLaw):
    """A Dirichlet, with `concentration` of shape (levels, classes, draws)."""

    concentration: Array

    @cached_property
    def total(self) -> Array:
        return self.concentration.sum(axis=0)

    def log_predictive(self, x: Array) -> Array:
        return log(self.concentration[x] / self.total)

    def draw_scores(self, x: Array, picks: Array, joins: Array, rng: np.random.Generator) -> Array:
        own = self.concentration[x[:, None], :, picks].swapaxes(1, 2)
        gammas = _log_gamma(own + joins, rng)
        return gammas - np.logaddexp(gammas, _log_gamma(_picked(self.total, picks) - own, rng))

    def draw_parameters(self, rng: np.random.Generator) -> Array:
        gammas = _log_gamma(self.concentration, rng)
        return np.exp(gammas - np.logaddexp.reduce(gammas))


class SharesLaw(LevelsLaw):
    """The Dirichlet of the class shares, whose levels are the classes: (classes, 1, draws)."""

    def log_predictive(self, x: Array) -> Array:
        logs = log(self.concentration[:, 0] / self.total)
        return np.broadcast_to(logs, (len(x), *logs.shape))

    def draw_scores(self, x: Array, picks: Array, joins: Array, rng: np.random.Generator) -> Array:
        gammas = _log_gamma(_picked(self.concentration[:, 0], picks) + joins, rng)
        return gammas - np.logaddexp.reduce(gammas, axis=1, keepdims=True)

    def draw_parameters(self, rng: np.random.Generator) -> Array:
        return super().draw_parameters(rng).swapaxes(0, 1)


@dataclass(frozen=True, eq=False)
class NormalLaw(GroupLaw):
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
        mu, kappa, variance = (_picked(v, picks) for v in (self.mu, self.kappa, self.variance))
        x, kappa = x[:, None, None], kappa + joins
        mean = rng.normal(mu + joins * (x - mu) / kappa, np.sqrt(variance / kappa))
        return LogDensity.normal(mean, variance).at(x)

    def draw_parameters(self, rng: np.random.Generator) -> Array:
        mean = rng.normal(self.mu, np.sqrt(self.variance / self.kappa))
        return np.array([self.centre + self.scale * mean, self.scale * np.sqrt(self.variance)])


@dataclass(frozen=True, eq=False)
class RateLaw(GroupLaw):
    """The Gamma of a Poisson's rate."""

    shape: Array
    rate: Array

    def log_predictive(self, x: Array) -> Array:
        distinct, place = np.unique(x, return_inverse=True)
        x = distinct[:, None, None]
        logs = log_rising(self.shape, x) - gammaln(x + 1) - x * np.log1p(self.rate)
        return (logs - self.shape * np.log1p(1 / self.rate))[place]

    def draw_scores(self, x: Array, picks: Array, joins: Array, rng: np.random.Generator) -> Array:
        x = x[:, None, None]
        logs = _log_gamma(_picked(self.shape, picks) + joins * x, rng)
        logs -= np.log(_picked(self.rate, picks) + joins)
        return x * logs - np.exp(logs)

    def draw_parameters(self, rng: np.random.Generator) -> Array:
        return np.exp(_log_gamma(self.shape, rng))[None] / self.rate
