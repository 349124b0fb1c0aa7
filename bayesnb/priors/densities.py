"""Posteriors with no closed form, as log densities with gradients, which need no compiling.

A point is a vector of unconstrained numbers. Points are stacked on a last axis, one for each chain.
Each density is its PyMC program's up to a constant, and a test holds the two equal.
"""

from abc import ABC, abstractmethod
from collections.abc import Callable
from typing import NamedTuple

import numpy as np
from scipy import sparse
from scipy.special import digamma, gammaln

from bayesnb.priors.dirichlet_tables import DirichletTables
from bayesnb.priors.normal_model import NormalParameters, Sample
from bayesnb.support.numerics import SMALLEST, Array, divide, softmax

# A strength's prior is LogNormal. Between groups, 95% of it lies from about 1 to 400.
STRENGTH_SPREAD, GROUP_STRENGTH = 1.5, 20.0
NU_SHAPE, NU_RATE = 2.0, 0.1


class Density(ABC):
    """`starts` has a typical value of each block of a point, in the block's own shape."""

    def __init__(self, *starts: Array) -> None:
        self.start = np.concatenate([block.ravel() for block in starts])
        ends = np.cumsum([block.size for block in starts]).tolist()
        self._blocks = [(slice(e - b.size, e), b.shape) for e, b in zip(ends, starts, strict=True)]

    def split(self, points: Array) -> list[Array]:
        return [points[part].reshape(*shape, points.shape[1]) for part, shape in self._blocks]

    def __call__(self, points: Array) -> tuple[Array, Array]:
        """Return the log densities (chains,) and their gradients (numbers, chains)."""
        logs, gradients = self.evaluate(*self.split(points))
        flat = -1, points.shape[1]
        total = np.concatenate([part.reshape(flat) for part in logs]).sum(axis=0)
        return total, np.concatenate([part.reshape(flat) for part in gradients])

    @abstractmethod
    def evaluate(self, *blocks: Array) -> tuple[list[Array], list[Array]]:
        """Return the summands of the log density, and the gradient for each block."""

    @abstractmethod
    def parameters(self, points: Array) -> dict[str, Array]:
        """Name the parameters at some points, which stay on the last axis."""


def _strength_prior(logs: Array, typical: Array | float) -> tuple[Array, Array]:
    """Give the log density of a strength's log, and its slope."""
    slope = (typical - logs) / STRENGTH_SPREAD**2
    return slope * (logs - typical) / 2, slope


def _rising(start: Array, steps: Array) -> tuple[Array, Array]:
    """Give log Γ(start + steps) − log Γ(start), and its slope in log start."""
    end = start + steps
    return gammaln(end) - gammaln(start), start * (digamma(end) - digamma(start))


class Sampled(NamedTuple):
    """A density, and how its parameters become a family's variables, with the draws first."""

    density: Density
    variables: Callable[[dict[str, Array]], dict[str, Array]] = dict


class ClassShares(Density):
    """A Dirichlet, through the logs of the Gamma variables that it normalises."""

    def __init__(self, concentration: Array) -> None:
        self.concentration = concentration[:, None]
        super().__init__(np.log(concentration))

    def evaluate(self, *blocks: Array) -> tuple[list[Array], list[Array]]:
        gaps = blocks[0] - self.start[:, None]
        growth = np.expm1(gaps)
        return [self.concentration * (gaps - growth)], [-self.concentration * growth]

    def parameters(self, points: Array) -> dict[str, Array]:
        return {"probability": softmax(points, axis=0)}


class SharedLevels(Density):
    """Members' probabilities ~ Dirichlet(strength × shared), integrated out.

    `counts` is (cells, members, sets), and each set has its own shared ~ Dirichlet(`tables.prior`).
    `typical` is the prior median of each distribution's strength.
    """

    def __init__(self, tables: DirichletTables, counts: Array, typical: Array) -> None:
        self.tables, self.typical = tables, np.log(typical)[:, None]
        self.prior, self.counts = tables.prior[..., None], counts[..., None]
        self.totals = tables.sum_within(self.counts)
        kept = (GROUP_STRENGTH / (GROUP_STRENGTH + self.totals))[tables.owner]
        evidence = self.prior + (self.counts * kept).sum(axis=1)
        # Logits are free up to a constant. This Normal on it makes them nearly uncorrelated.
        self.pin = evidence / np.sqrt(tables.sum_within(evidence))[tables.owner]
        self.origin = np.log(evidence / tables.sum_within(evidence)[tables.owner])
        super().__init__(np.zeros(evidence.shape[:2]), self.typical[:, 0])

    def _log_shared(self, logits: Array) -> Array:
        logits = logits + self.origin
        return logits - np.log(self.tables.sum_within(np.exp(logits))[self.tables.owner])

    def evaluate(self, *blocks: Array) -> tuple[list[Array], list[Array]]:
        logits, log_strength = blocks
        within, owner = self.tables.sum_within, self.tables.owner
        logs, strength = self._log_shared(logits), np.exp(log_strength)[:, None, None]
        shared, drift = np.exp(logs), within(self.pin * logits)
        cells, of_cells = _rising(shared[:, None] * strength[owner] + SMALLEST, self.counts)
        totals, of_totals = _rising(strength, self.totals)
        prior, of_strength = _strength_prior(log_strength, self.typical)
        of_strength += (within(of_cells) - of_totals).sum(axis=(1, 2))
        of_logs = of_cells.sum(axis=1) + self.prior
        of_logits = of_logs - shared * within(of_logs)[owner] - self.pin * drift[owner]
        return [cells, -totals, prior, self.prior * logs, drift**2 / -2], [of_logits, of_strength]

    def parameters(self, points: Array) -> dict[str, Array]:
        logits, log_strength = self.split(points)
        return {"probability": np.exp(self._log_shared(logits)), "strength": np.exp(log_strength)}


class NormalInverseGammaDensity(Density):
    """Means and variances of shape (columns, classes), and further blocks of logs by column.

    A mean is held as its distance from `near` in units of σ, which makes no funnel whether its
    class has many rows or none.
    """

    def __init__(self, prior: NormalParameters, near: Array, variance: Array, *logs: float) -> None:
        self.prior = NormalParameters(*(part[..., None] for part in prior))
        self.near = near[..., None]
        more = (np.full(len(near), value) for value in logs)
        super().__init__(np.zeros(near.shape), np.log(variance), *more)

    @abstractmethod
    def likelihood(
        self, mean: Array, variance: Array, *logs: Array
    ) -> tuple[list[Array], list[Array]]:
        """Do `evaluate` for the rest, with gradients for the mean, log variance and `logs`."""

    def evaluate(self, *blocks: Array) -> tuple[list[Array], list[Array]]:
        gap, log_variance, *more = blocks
        mu, kappa, alpha, beta = self.prior
        variance = np.exp(log_variance)
        spread = np.sqrt(variance)
        logs, (of_mean, of_variance, *rest) = self.likelihood(
            self.near + spread * gap, variance, *more
        )
        offset, tail, of_gap = (self.near - mu) / spread, beta / variance, of_mean * spread
        pull = kappa * (gap + offset)
        of_variance += (of_gap * gap + pull * offset) / 2 - alpha + tail
        prior = pull * (gap + offset) / -2 - alpha * log_variance - tail
        return [*logs, prior], [of_gap - pull, of_variance, *rest]

    def parameters(self, points: Array) -> dict[str, Array]:
        gap, log_variance, *_ = self.split(points)
        mean = self.near + np.exp(log_variance / 2) * gap
        return {"standard_mean": mean, "standard_variance": np.exp(log_variance)}


class StudentTRows(NormalInverseGammaDensity):
    """Weighted values `x`, each of the (column, class) whose flat position is in `own`."""

    def __init__(
        self, prior: NormalParameters, x: Array, own: Array, weights: Array, nu: float | None
    ) -> None:
        near, variance = np.array(prior.mu, float), prior.beta / prior.alpha
        for place in np.unique(own):
            low, near.flat[place], high = np.quantile(x[own == place], [0.16, 0.5, 0.84])
            variance.flat[place] = ((high - low) / 2) ** 2 or variance.flat[place]
        self.x, self.own, self.nu = x[:, None], own, nu
        self.sums = sparse.csr_array((weights, (own, np.arange(len(x)))), (near.size, len(x)))
        self.count = self.sums.sum(axis=1).reshape(*near.shape, 1)
        super().__init__(prior, near, variance, *([] if nu else [np.log(NU_SHAPE / NU_RATE)]))

    def likelihood(
        self, mean: Array, variance: Array, *logs: Array
    ) -> tuple[list[Array], list[Array]]:
        nu = np.exp(logs[0])[:, None] if logs else np.array(self.nu)
        width, flat = nu * variance, (-1, mean.shape[-1])
        gaps = self.x - mean.reshape(flat).take(self.own, axis=0)
        widths = width.reshape(flat).take(self.own, axis=0)
        totals = widths + gaps * gaps
        log_terms, pulls, shares = (
            (self.sums @ values).reshape(mean.shape)
            for values in (np.log(totals / widths), gaps / totals, gaps * gaps / totals)
        )
        height, of_height = _rising(nu / 2, np.array(0.5))
        total = self.count * (height - np.log(width) / 2) - (nu + 1) / 2 * log_terms
        of_width = ((nu + 1) * shares - self.count) / 2
        if not logs:
            return [total], [(nu + 1) * pulls, of_width]
        of_nu = (self.count * of_height + of_width - nu / 2 * log_terms).sum(axis=1)
        tail = NU_RATE * nu[:, 0]
        gradients = [(nu + 1) * pulls, of_width, of_nu + NU_SHAPE - tail]
        return [total, NU_SHAPE * logs[0] - tail], gradients

    def parameters(self, points: Array) -> dict[str, Array]:
        learned = {} if self.nu else {"nu": np.exp(self.split(points)[2])}
        return super().parameters(points) | learned


class SharedNormal(NormalInverseGammaDensity):
    """Groups' means, integrated out, and one variance. `sample` is (columns, groups, classes)."""

    def __init__(self, prior: NormalParameters, sample: Sample) -> None:
        self.sample = Sample(*(part[..., None] for part in sample))
        votes = sample.count / (sample.count + 1)
        near = divide((votes * sample.mean).sum(axis=1), votes.sum(axis=1), prior.mu)
        squares, count = sample.squares.sum(axis=1), sample.count.sum(axis=1)
        variance = (2 * prior.beta + squares) / (2 * prior.alpha + count)
        super().__init__(prior, near, variance, np.log(GROUP_STRENGTH))

    def likelihood(
        self, mean: Array, variance: Array, *logs: Array
    ) -> tuple[list[Array], list[Array]]:
        count, means, squares = self.sample
        kappa = np.exp(logs[0])[:, None, None]
        kept, gap = kappa / (kappa + count), means - mean[:, None]
        pull = kept * count * gap / variance[:, None]
        misfit = squares / variance[:, None] + pull * gap
        total = (np.log(kept) - count * np.log(variance[:, None]) - misfit) / 2
        prior, of_strength = _strength_prior(logs[0], np.log(GROUP_STRENGTH))
        of_strength += ((1 - kept) * (1 - pull * gap)).sum(axis=(1, 2)) / 2
        return [total, prior], [pull.sum(axis=1), (misfit - count).sum(axis=1) / 2, of_strength]

    def parameters(self, points: Array) -> dict[str, Array]:
        return super().parameters(points) | {"strength": np.exp(self.split(points)[2])}


class SharedRate(Density):
    """Groups' Poisson rates, integrated out. `rows` and `events` are (columns, groups, classes)."""

    def __init__(self, shape: Array, rate: Array, rows: Array, events: Array) -> None:
        self.prior, self.rows, self.events = (shape, rate), rows[..., None], events[..., None]
        pooled = (shape + events.sum(axis=1)) / (rate + rows.sum(axis=1))
        super().__init__(np.log(pooled), np.full(len(rows), np.log(GROUP_STRENGTH)))

    def evaluate(self, *blocks: Array) -> tuple[list[Array], list[Array]]:
        log_mean, log_strength = blocks
        shape, rate = (part[..., None] for part in self.prior)
        mean, strength = np.exp(log_mean), np.exp(log_strength)[:, None, None]
        scale, after = mean[:, None] / strength, strength + self.events
        growth = np.log1p(self.rows * scale)
        height, of_height = _rising(strength, self.events)
        total = height + self.events * np.log(scale) - after * growth
        of_scale = self.events + after * np.expm1(-growth)
        prior, of_strength = _strength_prior(log_strength, np.log(GROUP_STRENGTH))
        of_strength += (of_height - strength * growth - of_scale).sum(axis=(1, 2))
        of_mean = of_scale.sum(axis=1) + shape - rate * mean
        return [total, prior, shape * log_mean - rate * mean], [of_mean, of_strength]

    def parameters(self, points: Array) -> dict[str, Array]:
        return dict(zip(["rate", "strength"], map(np.exp, self.split(points)), strict=True))
