"""The multivariate Normal model with its conjugate prior. Here classes are the first axis.

The prior's freedom is nu − columns + 1: the predictive's degrees of freedom, which stay the same
when columns are marginalised out.
"""

from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any, NamedTuple

import numpy as np
from scipy.linalg import lapack

from bayesnb.priors.estimates import Estimate
from bayesnb.priors.normal_model import NormalCumulants, NormalParameters
from bayesnb.support.blocks import blocks
from bayesnb.support.indexing import where_chosen
from bayesnb.support.numerics import (
    LOG_TWO_PI,
    SMALLEST,
    Array,
    divide,
    log_gamma_cumulants,
    log_gamma_draws,
    log_rising,
)


class JointSample(NamedTuple):
    """Counts, means (classes, columns) and centred sums of products."""

    count: Array  # type: ignore[assignment]
    mean: Array
    scatter: Array

    def without(self, x: Array, weights: Array) -> "JointSample":
        count, gap = self.count - weights, x - self.mean
        scatter = self.scatter - _outer(gap, weights * divide(self.count, count))
        mean = self.mean - divide(weights, count)[:, None] * gap
        return JointSample(count, mean, scatter * (count > 1e-9)[:, None, None])

    def maximum_likelihood(self, floor: float) -> "WishartParameters":
        """Give the law whose mode is the MLE. An empty class takes the rows of all classes."""
        total, seen = max(self.count.sum(), SMALLEST), self.count > 1e-9
        mean = self.count @ self.mean / total
        pooled = (self.scatter + _outer(self.mean - mean, self.count)).sum(axis=0) / total
        count = np.where(seen, self.count, 1.0)
        psi = np.where(seen[:, None, None], self.scatter, pooled)
        psi = psi + count[:, None, None] * np.diag(floor * pooled.diagonal().clip(min=1e-14))
        return WishartParameters(np.where(seen[:, None], self.mean, mean), count, count, psi)


def _outer(vectors: Array, factors: Array) -> Array:
    return factors[:, None, None] * vectors[:, :, None] * vectors[:, None, :]


class Distances(NamedTuple):
    """For each row and class, over the row's filled cells: rᵀ psi⁻¹ r, and log det psi."""

    squared: Array
    log_det: Array
    filled: Array


@dataclass(frozen=True, eq=False)
class WishartParameters:
    mu: Array
    kappa: Array
    freedom: Array
    psi: Array

    def posterior(self, sample: JointSample) -> "WishartParameters":
        kappa, gap = self.kappa + sample.count, sample.mean - self.mu
        psi = self.psi + sample.scatter + _outer(gap, self.kappa * sample.count / kappa)
        mu = self.mu + (sample.count / kappa)[:, None] * gap
        return WishartParameters(mu, kappa, self.freedom + sample.count, psi)

    def marginal(self, kept: Array) -> "WishartParameters":
        return replace(self, mu=self.mu[:, kept], psi=self.psi[:, kept][:, :, kept])

    @cached_property
    def whitener(self) -> Array:
        """The inverse of psi's Cholesky factor."""
        try:
            roots = np.linalg.cholesky(self.psi)
        except np.linalg.LinAlgError:  # Rounding, in a matrix that is all but singular.
            values, vectors = np.linalg.eigh(self.psi)
            values = np.maximum(values, 1e-12 * values[:, -1:])
            roots = np.linalg.cholesky((vectors * values[:, None]) @ vectors.swapaxes(1, 2))
        return (
            np.array([lapack.dtrtri(root, lower=True)[0] for root in roots])
            if roots.size
            else roots
        )

    @cached_property
    def log_det(self) -> Array:
        return -2 * np.log(self.whitener.diagonal(axis1=1, axis2=2)).sum(axis=1)

    def log_evidence(self, sample: JointSample) -> Array:
        after, width = self.posterior(sample), self.mu.shape[1]
        halves = (self.freedom[:, None] + np.arange(width)) / 2
        return (
            log_rising(halves, sample.count[:, None] / 2).sum(axis=1)
            + (self.freedom + width - 1) / 2 * self.log_det
            - (after.freedom + width - 1) / 2 * after.log_det
            + width / 2 * (np.log(self.kappa / after.kappa) - sample.count * np.log(np.pi))
        )

    def distances(self, x: Array) -> Distances:
        """Marginalise missing cells out through the precision, which needs no new Cholesky."""
        missing = np.isnan(x)
        lacking = np.zeros(len(x), np.intp)
        if missing.any():
            if len(kept := np.flatnonzero(~missing.all(axis=0))) < x.shape[1]:
                return self.marginal(kept).distances(x[:, kept])
            lacking = missing.sum(axis=1)
        squared, log_det = np.empty((len(self.mu), len(x))), np.tile(self.log_det[:, None], len(x))
        groups = [np.flatnonzero(lacking == m) for m in np.unique(lacking[lacking > 0])]
        groups = [
            rows[part]
            for rows in groups
            for part in blocks(len(rows), lacking[rows[0]] ** 2, 2**20)
        ]
        for k, (mu, whitener) in enumerate(zip(self.mu, self.whitener, strict=True)):
            white = (np.where(missing, 0.0, x - mu) if groups else x - mu) @ whitener.T
            precision = whitener.T @ whitener if groups else whitener
            for rows in groups:
                gaps = np.nonzero(missing[rows])[1].reshape(len(rows), -1)
                block = precision[gaps[:, :, None], gaps[:, None]]
                pull = np.take_along_axis(white[rows] @ whitener, gaps, axis=1)
                # Move each missing cell to its conditional mean, where it adds no distance.
                moves = np.zeros((len(rows), x.shape[1]))
                np.put_along_axis(moves, gaps, np.linalg.solve(block, pull[..., None])[..., 0], 1)
                white[rows] -= moves @ whitener.T
                log_det[k, rows] += np.linalg.slogdet(block)[1]
            squared[k] = np.einsum("ij,ij->i", white, white)
        filled = (x.shape[1] - lacking)[:, None]
        return Distances(squared.T * (filled > 0), log_det.T * (filled > 0), filled)

    def log_density(self, found: Distances, estimate: Estimate, removed: Any = 0.0) -> Array:
        """Score the distances: (rows, classes). `removed` is the weight taken from each class."""
        (squared, log_det, filled), width = found, self.mu.shape[1]
        kappa, freedom = self.kappa - removed, self.freedom - removed
        if estimate.averages:
            share = kappa / (kappa + 1)
            steps = filled if np.ptp(filled) else filled[:1]
            height = log_rising(freedom / 2, steps / 2) + steps / 2 * np.log(share / np.pi)
            return height - log_det / 2 - (freedom + filled) / 2 * np.log1p(share * squared)
        divisor = self.mode_divisor(estimate, width) - removed
        return (filled * (np.log(divisor) - LOG_TWO_PI) - log_det - divisor * squared) / 2

    def mode_divisor(self, estimate: Estimate, width: int) -> Array:
        """The modal covariance is psi over nu + 1, or if constrained over nu + columns + 2."""
        return self.freedom + estimate.uses_prior * width + estimate.constrained * (width + 1)

    def cumulants(self, found: Distances) -> Array:
        """Give those of log Normal(x | μ, Σ), shape (rows, 2, 3, classes).

        Turned so that x − mu lies along the first axis, it is the log density of one number,
        plus ½ log χ² and −χ² / 2 kappa for each further axis (Bartlett's decomposition).
        """
        others = np.arange(max(self.mu.shape[1], 1))[:, None]
        ones = np.ones((len(others), 1))
        law = NormalParameters(
            0 * ones * self.kappa,
            ones * self.kappa,
            (self.freedom + others) / 2,
            ones * 0.5 + 0 * self.kappa,
        )
        table, place = NormalCumulants.of(law), (found.filled[:, 0] - 1).clip(min=0)
        own = NormalCumulants(
            np.sqrt(found.squared),
            table.half_precision[place],
            table.share[place],
            table.polynomials[:, :, place],
        )
        result = own.at(np.zeros((1, len(place))))[0]
        joined = np.array([[0.0], [1.0]])
        of_logs = log_gamma_cumulants((self.freedom + joined + others[..., None]) / 2) / [
            [2],
            [4],
            [8],
        ]
        of_means = (-1 / (self.kappa + joined))[:, None] ** [[1], [2], [3]] * [[0.5], [0.5], [1]]
        further = of_logs + of_means
        result += (further.cumsum(axis=0) - further)[place]
        result[:, :, 0] -= found.log_det[:, None] / 2
        return result * (found.filled > 0)[:, None, None]

    def draw(self, found: Distances, chosen: Array, rng: np.random.Generator) -> Array:
        """Draw log Normal(x | μ, Σ) in the same way: (rows, classes, draws)."""
        (squared, log_det, filled), draws = found, chosen.shape[1]
        others, place = np.arange(max(self.mu.shape[1], 1))[:, None], (filled[:, 0] - 1).clip(min=0)
        cases = []
        for joined in (1, 0):
            share = self.kappa / (self.kappa + 1) if joined else 1.0
            growth = 1 + joined * share * squared
            logs = log_gamma_draws((self.freedom + joined + others) / 2, draws, rng)
            noise = rng.standard_normal(logs.shape) / np.sqrt(self.kappa + joined)[:, None]
            along = np.sqrt(2 * share**2 * squared / growth)[..., None] * np.exp(logs / 2)[place]
            total = (logs - noise**2).cumsum(axis=0)[place] + along * (2 * noise[place] - along)
            cases.append((total - (log_det + np.log(growth))[..., None]) / 2)
        return where_chosen(chosen, *cases) * (filled > 0)[..., None]
