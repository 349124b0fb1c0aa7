"""The multivariate Normal model with its conjugate prior. Here classes are the first axis.

The prior's freedom is nu − columns + 1: the predictive's degrees of freedom, which stay the same
when columns are marginalised out.
"""

from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any, NamedTuple

import numpy as np
from scipy.linalg import lapack

from bayesnb.families.normal import NormalCumulants, NormalParameters
from bayesnb.priors.estimates import Estimate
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

# Where leaving a row out would keep less than this share of a variance, the class is refitted.
LEAST_KEPT = 1e-4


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


def _distinct(filled: Array) -> tuple[Array, Array]:
    """List the counts up to the greatest, so that each needs its gamma function only once."""
    return np.arange(filled.max(initial=0) + 1)[:, None], filled[:, 0]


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
        if not roots.size:
            return roots
        return np.array([lapack.dtrtri(root, lower=True)[0] for root in roots])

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
        groups = []
        for size in np.unique(lacking[lacking > 0]):
            rows = np.flatnonzero(lacking == size)
            groups += [rows[part] for part in blocks(len(rows), size**2, 2**20)]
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

    def leading_distances(self, x: Array) -> Distances:
        """Give the distances of full rows over their first column, then their first two, and on."""
        white = self.whitener @ (x - self.mu[:, None]).swapaxes(1, 2)
        squared = (white * white).cumsum(axis=1).reshape(len(self.mu), -1).T
        log_det = -2 * np.log(self.whitener.diagonal(axis1=1, axis2=2)).cumsum(axis=1).T
        filled = np.arange(1, x.shape[1] + 1)[:, None]
        return Distances(squared, log_det.repeat(len(x), axis=0), filled.repeat(len(x), axis=0))

    def log_density(self, found: Distances, estimate: Estimate, removed: Any = 0.0) -> Array:
        """Score the distances: (rows, classes). `removed` is the weight taken from each class."""
        (squared, log_det, filled), width = found, self.mu.shape[1]
        kappa, freedom = self.kappa - removed, self.freedom - removed
        if estimate.averages:
            share = kappa / (kappa + 1)
            steps, which = (filled, ...) if np.ndim(removed) > 1 else _distinct(filled)
            height = (log_rising(freedom / 2, steps / 2) + steps / 2 * np.log(share / np.pi))[which]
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
        alpha = (self.freedom + others) / 2
        law = NormalParameters(*np.broadcast_arrays(0.0, self.kappa, alpha, 0.5))
        table, place = NormalCumulants.of(law), (found.filled[:, 0] - 1).clip(min=0)
        own = NormalCumulants(
            np.sqrt(found.squared),
            table.half_precision[place],
            table.share[place],
            table.polynomials[:, :, place],
        )
        result = own.at(np.zeros((1, len(place))))[0]
        joined = np.array([[0.0], [1.0]])
        shapes = (self.freedom + joined + others[..., None]) / 2
        of_logs = log_gamma_cumulants(shapes) / [[2], [4], [8]]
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


@dataclass(frozen=True, eq=False)
class JointLeftOut:
    """Takes each row out of its class, and out of a pooled prior, which has seen it too.

    `law` follows from `prior` and `sample`. `slopes` are those of `PooledPrior`, and 0 in a class
    whose prior is fixed.
    """

    law: WishartParameters
    prior: WishartParameters
    sample: JointSample
    slopes: Array
    estimate: Estimate
    variance_floor: float

    def scores(self, x: Array, codes: Array, removed: Array) -> Array:
        """Score complete rows, given the weight `removed` from each class: (rows, classes)."""
        sample = self.sample
        own, weights = sample.count[codes], removed.sum(axis=1)
        leverage = weights * divide(own, own - weights - 1e-12)
        residuals = (x - sample.mean[codes]) * np.sqrt(leverage)[:, None]
        scores, kept = self._downdated(x, residuals, removed)
        # An empty class borrows its MLE from all the rows, which no downdate follows.
        borrows = not self.estimate.uses_prior and sample.count.min() <= 0
        for i in np.flatnonzero(~(kept > LEAST_KEPT).all(axis=1) | borrows):
            scores[i] = self._refitted(x[i], residuals[i], removed[i])
        scores[own < weights - 1e-9] = np.nan
        return scores

    def _downdated(self, x: Array, residuals: Array, removed: Array) -> tuple[Array, Array]:
        """Take two rank-one parts from psi, by Sherman and Morrison's formula."""
        law = self.law
        stretch = divide(law.kappa, law.kappa - removed, np.inf)
        squared, kept = np.empty((2, *removed.shape))
        for k, (mu, whitener) in enumerate(zip(law.mu, law.whitener, strict=True)):
            e, u = (x - mu) @ whitener.T, residuals @ (whitener * self.slopes[k]).T
            kept[:, k] = (1 - np.einsum("ij,ij->i", u, u)).clip(min=1e-12)
            along = np.einsum("ij,ij->i", e, u) ** 2 / kept[:, k]
            squared[:, k] = np.einsum("ij,ij->i", e, e) + along
        with np.errstate(invalid="ignore", divide="ignore"):
            rest = 1 - removed * stretch * squared
            log_det, filled = law.log_det + np.log(kept * rest), np.full((len(x), 1), x.shape[1])
            found = Distances(stretch**2 * squared / rest, log_det, filled)
            return law.log_density(found, self.estimate, removed), np.minimum(kept, rest)

    def _refitted(self, x: Array, residual: Array, removed: Array) -> Array | float:
        others, shift = self.sample.without(x, removed), self.slopes * residual
        after, before = (s.scatter.diagonal(axis1=1, axis2=2) for s in (others, self.sample))
        if (after < -1e-6 * (1 + before)).any():
            return np.nan
        if self.estimate.uses_prior:
            psi = self.prior.psi - shift[:, None] * shift[..., None]
            law = replace(self.prior, psi=psi).posterior(others)
        else:
            law = others.maximum_likelihood(self.variance_floor)
        return law.log_density(law.distances(x[None]), self.estimate)[0]


@dataclass(frozen=True)
class PoolingRules:
    """A model file stores these, so they can be changed for new models."""

    least_strength: float = 3.0
    most_strength: float = 10_000.0
    # Real columns have heavy tails, which pass for differences between the classes' covariances.
    caution: float = 10.0
    # How far the pool may exceed the beta of a class whose Gaussian default is narrowed.
    most_betas: float = 10.0


# Saved models depend on these formulas. To change one, add a rule whose default keeps it.
class PooledPrior(NamedTuple):
    """A residual r of some class adds (slopes × r)(slopes × r)ᵀ to each class's psi."""

    law: WishartParameters
    slopes: Array
    strength: float
    ridge: float

    @classmethod
    def of(
        cls,
        sample: JointSample,
        narrowed: Array,
        strength: float | None,
        ridge: float | None,
        rules: PoolingRules,
    ) -> "PooledPrior":
        """The columns have variance 1. `narrowed` is Gaussian's beta if narrowed, else ∞."""
        count, mean, scatter = sample
        (n_classes, width), total = mean.shape, count.sum()
        freedom = max((count - 1).clip(min=0).sum(), 1.0)
        ridge = ridge or max(width, 1) / freedom
        within = scatter.sum(axis=0) / freedom + ridge * np.eye(width)
        centre, ones = divide(count @ mean, total), np.ones(n_classes)
        whitener = WishartParameters(mean[:1], ones[:1], ones[:1], within[None]).whitener[0]
        strength = strength or _strength(count, whitener @ scatter @ whitener.T, rules)
        # The means' spread about the centre, less their own error, says how far to trust it.
        between = divide(count @ (((mean - centre) @ whitener.T) ** 2).sum(axis=1), total * width)
        kappa = 1 / max(between * n_classes / max(n_classes - 1, 1), 1.0)
        # A far class or an outlier widens the pool, and must not blur the other classes.
        shrunk = np.sqrt((rules.most_betas * narrowed / within.diagonal()).clip(max=1))
        psi = strength * within * shrunk[:, None] * shrunk[..., None]
        kappas = kappa * shrunk.min(axis=1, initial=1) ** 2
        law = WishartParameters(np.outer(ones, centre), kappas, strength * ones, psi)
        return cls(law, shrunk * np.sqrt(strength / freedom), strength, ridge)


def _strength(count: Array, white: Array, rules: PoolingRules) -> float:
    """Match the prior's spread to how much more the classes' covariances differ than by chance."""
    freedom = (count - 1).clip(min=0)
    pooled = divide(white.sum(axis=0), freedom.sum())
    gaps = ((divide(white, freedom[:, None, None]) - pooled) ** 2).sum(axis=(1, 2))
    ratio = divide(freedom @ gaps, np.trace(pooled) ** 2 + (pooled**2).sum())
    excess = ratio - max(np.count_nonzero(freedom) - 1, 0)
    rows = freedom.sum() - divide(freedom @ freedom, freedom.sum())
    strength = rules.caution * divide(rows, excess, np.inf)
    return float(np.clip(strength, rules.least_strength, rules.most_strength))
