"""The Normal model with a Normal-InverseGamma prior, on arrays whose last axis is the class."""

from typing import NamedTuple

import numpy as np
from scipy.special import chdtrc, stdtrit, xlogy

from bayesnb.families.contract import QUANTILES, SMALLEST_CLASS
from bayesnb.priors.estimates import Estimate
from bayesnb.support.numerics import (
    LOG_TWO_PI,
    Array,
    divide,
    log,
    log_gamma_cumulants,
    log_gamma_draws,
    log_rising,
)


def mode_shift(estimate: Estimate) -> float:
    """The modal variance is beta / (alpha + this)."""
    return 0.5 * estimate.uses_prior + estimate.constrained


class Sample(NamedTuple):
    """Count, mean and centred sum of squares."""

    count: Array  # type: ignore[assignment]
    mean: Array
    squares: Array

    def without(self, x: Array, weight: Array) -> "Sample":
        count = self.count - weight
        gap = x - self.mean
        squares = self.squares - weight * divide(self.count, count) * gap**2
        mean = self.mean - divide(weight, count) * gap
        return Sample(count, mean, np.where(count > 0, squares.clip(min=0), 0.0))

    def maximum_likelihood(self, variance_floor: float) -> tuple[Array, Array]:
        """Return means and floored variances; an empty class takes those of all classes."""
        total = self.count.sum(axis=-1, keepdims=True)
        mean = divide((self.count * self.mean).sum(axis=-1, keepdims=True), total)
        spread = self.squares + self.count * (self.mean - mean) ** 2
        variance = divide(spread.sum(axis=-1, keepdims=True), total)
        own = divide(self.squares, self.count, variance)
        # NaN, for a column with no spread, makes it count as missing.
        floor = np.where(variance > 1e-14, variance_floor * variance, np.nan)
        return np.where(self.count > 0, self.mean, mean), np.maximum(own, floor)


class LogDensity(NamedTuple):
    """A log density: height + power × f(slope × (x − centre)²).

    f is log1p for a Student-t, and the identity for a Normal.
    """

    centre: Array
    slope: Array
    power: Array
    height: Array
    heavy_tailed: bool

    @classmethod
    def normal(cls, mean: Array, variance: Array) -> "LogDensity":
        height = -0.5 * (LOG_TWO_PI + np.log(variance))
        return cls(mean, 1 / variance, np.full(height.shape, -0.5), height, False)

    def at(self, x: Array) -> Array:
        values = x - self.centre
        values *= values
        values *= self.slope
        if self.heavy_tailed:
            np.log1p(values, out=values)
        values *= self.power
        values += self.height
        return values


class NormalParameters(NamedTuple):
    """Normal-InverseGamma parameters, before or after the data."""

    mu: Array
    kappa: Array
    alpha: Array
    beta: Array

    def posterior(self, sample: Sample) -> "NormalParameters":
        kappa = self.kappa + sample.count
        gap = sample.mean - self.mu
        share = sample.count / kappa
        beta = self.beta + (sample.squares + self.kappa * share * gap**2) / 2
        # Stepping from the nearer end keeps the digits of a narrow class far from the prior.
        mu = np.where(share > 0.5, sample.mean - self.kappa / kappa * gap, self.mu + share * gap)
        return NormalParameters(mu, kappa, self.alpha + sample.count / 2, beta)

    def modal_variance(self, estimate: Estimate) -> Array:
        return self.beta / (self.alpha + mode_shift(estimate))

    def predictive(self, estimate: Estimate) -> LogDensity:
        if not estimate.averages:
            return LogDensity.normal(self.mu, self.modal_variance(estimate))
        slope = self.kappa / (2 * self.beta * (self.kappa + 1))
        height = log_rising(self.alpha, 0.5) + 0.5 * np.log(slope / np.pi)
        return LogDensity(self.mu, slope, -(self.alpha + 0.5), height, True)

    def left_out_predictive(self, count: Array) -> LogDensity:
        """Return p(x | the other rows) as a function of a learned x.

        It is the ratio of the evidences with and without x, and has the Student-t's form with
        the signs turned. A class with less than one row gives NaN.
        """
        learned = np.where(count >= 1 - 1e-9, 1.0, np.nan)
        kappa, alpha = (self.kappa - 1) * learned, (self.alpha - 0.5) * learned
        height = log_rising(alpha, 0.5) + 0.5 * np.log(kappa / (2 * np.pi * self.beta * self.kappa))
        return LogDensity(self.mu, -self.kappa / (2 * self.beta * kappa), alpha, height, True)

    def left_out_normal(self, shift: float) -> tuple[Array, Array, Array, Array]:
        """Give (centre, slope, power, height) of the Normal at the mode without a learned x.

        Leaving x out takes the share u = slope × (x − centre)² off beta, and its log density is
        height − log(1 − u) / 2 + power × u / (1 − u).
        """
        stretch, divisor = divide(self.kappa, self.kappa - 1, np.nan), self.alpha - 0.5 + shift
        height = 0.5 * (log(divide(divisor, self.beta, np.nan)) - LOG_TWO_PI)
        return self.mu, divide(stretch, 2 * self.beta, np.nan), -divisor * stretch, height

    def log_evidence(self, sample: Sample) -> Array:
        after = self.posterior(sample)
        return (
            log_rising(self.alpha, sample.count / 2)
            + self.alpha * np.log(self.beta)
            - after.alpha * np.log(after.beta)
            + 0.5 * (np.log(self.kappa / after.kappa) - sample.count * LOG_TWO_PI)
        )

    def cumulant_polynomials(self) -> Array:
        """Give the cumulants of log Normal(x | μ, σ²) as polynomials in q = (x − mu)² / 2 beta.

        The nine coefficients are of 1 and q for the mean, up to q² for the variance, and up to q³
        for the third cumulant. log 2π is left out.
        """
        alpha, inverse = self.alpha, 1 / self.kappa
        psi, psi1, psi2 = np.moveaxis(log_gamma_cumulants(alpha), -2, 0)
        mean = (psi - np.log(self.beta) - inverse) / 2, -alpha
        variance = inverse**2 / 2 + psi1 / 4, 2 * alpha * inverse - 1, alpha
        slope, curvature = 3 * inverse - 6 * alpha * inverse**2, 1.5 - 6 * alpha * inverse
        return np.array([*mean, *variance, psi2 / 8 - inverse**3, slope, curvature, -2 * alpha])


def draw_log_likelihood(
    law: NormalParameters, values: Array, present: Array, draws: int, rng: np.random.Generator
) -> Array:
    """Draw one class's log likelihoods, (rows, draws), as a single matrix product.

    With 1/σ² = g/β and μ = m + zσ/√κ, the standard score is r√g − z/√κ for r = (x − m)/√β.
    Only r and β depend on the row, so all rows share g and z.
    """
    log_g = log_gamma_draws(law.alpha, draws, rng)
    root_g = np.exp(log_g / 2)
    z = rng.standard_normal(log_g.shape) / np.sqrt(law.kappa)[:, None]
    r = (values - law.mu) / np.sqrt(law.beta) * present
    of_rows = np.hstack([present, present * np.log(law.beta), r, r**2])
    of_draws = np.stack([log_g - z**2, -np.ones(z.shape), 2 * root_g * z, -(root_g**2)])
    return of_rows @ (0.5 * of_draws).reshape(-1, draws)


class NormalCumulants(NamedTuple):
    """What `cumulants` needs of a posterior. `polynomials` is (2, 9, columns, classes).

    Adding x to its class multiplies beta by 1 + share × q, and its distance from mu by share.
    """

    mu: Array
    half_precision: Array
    share: Array
    polynomials: Array

    @classmethod
    def of(cls, law: NormalParameters) -> "NormalCumulants":
        joined = law._replace(kappa=law.kappa + 1, alpha=law.alpha + 0.5)
        with np.errstate(over="ignore", invalid="ignore"):
            polynomials = np.array([law.cumulant_polynomials(), joined.cumulant_polynomials()])
        return cls(law.mu, 0.5 / law.beta, law.kappa / joined.kappa, polynomials)

    def at(self, x: Array) -> Array:
        """Evaluate at (rows, columns): the result is (rows, columns, 2, 3, classes)."""
        # Rows go last while working, since NumPy is slow along a short axis.
        mu, half_precision, share, polynomials = (part[..., None] for part in self)
        result = np.empty((2, 3, *self.mu.shape, len(x)))
        with np.errstate(over="ignore", invalid="ignore"):
            apart = (np.ascontiguousarray(x.T)[:, None] - mu) ** 2 * half_precision
            joined = apart * share**2 / (1 + share * apart)
            for case, q, c in zip(result, (apart, joined), polynomials, strict=True):
                case[0] = c[0] + q * c[1]
                case[1] = c[2] + q * (c[3] + q * c[4])
                case[2] = c[5] + q * (c[6] + q * (c[7] + q * c[8]))
            result[1, 0] -= np.log1p(share * apart) / 2
        result = result.transpose(4, 2, 0, 1, 3)
        result[np.isnan(x)] = 0.0
        return result


def normal_misfit(x: Array, codes: Array) -> tuple[Array, Array]:
    """Return how unevenly left-out residuals fill their quantiles, and the chance of that."""
    counts = np.zeros((len(QUANTILES) + 1, x.shape[1]))
    for k in np.flatnonzero(np.bincount(codes) >= SMALLEST_CLASS):
        own = x[codes == k]
        n = (filled := ~np.isnan(own)).sum(axis=0)
        own = divide(own, np.nan_to_num(np.abs(own)).max(axis=0))
        gaps = np.where(filled, own - divide(np.nansum(own, axis=0), n), 0.0)
        spread = np.sqrt(divide((gaps**2).sum(axis=0), n))
        filled &= (n >= SMALLEST_CLASS) & (spread > 1e-12)
        # A left-out residual is a Student-t, and an increasing function of the plain one.
        sizes, which = np.unique(n.clip(min=3), return_inverse=True)
        t = stdtrit(sizes - 2, QUANTILES[:, None])
        edges = (t * np.sqrt((sizes - 1) / (sizes - 2 + t**2)))[:, which] * spread
        below = [((gaps <= edge) & filled).sum(axis=0) for edge in edges]
        counts += np.diff(below, axis=0, prepend=0, append=filled.sum(axis=0)[None])
    total = counts.sum(axis=0)
    expected = np.diff(QUANTILES, prepend=0, append=1)[:, None] * total
    gain = xlogy(counts, divide(counts, expected, 1.0)).sum(axis=0).clip(min=0)
    return divide(gain - (len(QUANTILES) - 2) / 2, total), chdtrc(len(QUANTILES), 2 * gain)
