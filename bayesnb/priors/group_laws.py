"""One group's parameters for one column, which are conjugate once the population's are drawn.

A law's arrays end in the axes (classes, draws): it holds a posterior for each draw of the
population. `x` is a vector of filled cells.
"""

from abc import ABC, abstractmethod
from dataclasses import dataclass
from functools import cached_property

import numpy as np
from scipy.special import gammaln

from bayesnb.priors.estimates import BAYES
from bayesnb.priors.normal_model import LogDensity, NormalParameters, Sample
from bayesnb.support.numerics import LOG_TWO_PI, SMALLEST, Array, log, log_gamma_draws, log_rising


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
    """A Normal-InverseGamma in standard units. Its parameters are given in the user's."""

    law: NormalParameters
    centre: float
    scale: float

    @cached_property
    def predictive(self) -> LogDensity:
        density = self.law.predictive(BAYES)
        return density._replace(height=density.height - np.log(self.scale))

    def log_predictive(self, x: Array) -> Array:
        return self.predictive.at(x[:, None, None])

    def draw_scores(self, x: Array, picks: Array, joins: Array, rng: np.random.Generator) -> Array:
        x, law = x[:, None, None], NormalParameters(*(_picked(part, picks) for part in self.law))
        mean, variance = _draw_normal(law.posterior(Sample(joins * 1.0, x, np.zeros(1))), rng)
        return -0.5 * (LOG_TWO_PI + np.log(variance) + (x - mean) ** 2 / variance)

    def draw_parameters(self, rng: np.random.Generator) -> Array:
        mean, variance = _draw_normal(self.law, rng)
        return np.array([self.centre + self.scale * mean, self.scale * np.sqrt(variance)])


def _draw_normal(law: NormalParameters, rng: np.random.Generator) -> tuple[Array, Array]:
    variance = law.beta * np.exp(-_log_gamma(law.alpha, rng).clip(min=-200))
    return rng.normal(law.mu, np.sqrt(variance / law.kappa)), variance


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
