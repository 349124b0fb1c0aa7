"""The Gaussian family. Its arithmetic is done in standard units, so scale cannot matter."""

from dataclasses import dataclass, field, replace
from functools import cached_property, reduce
from types import ModuleType
from typing import Any, Self

import numpy as np

from bayesnb.blocks import blocks, in_threads
from bayesnb.checks import listed, warn
from bayesnb.families.base import (
    Family,
    Marginal,
    Parameters,
    ParametricTerm,
    Smoothing,
    own_class,
    replace_own,
    where_chosen,
)
from bayesnb.families.moments import Moments
from bayesnb.families.normal_model import MODE_SHIFTS, Belief, Curve, Sample
from bayesnb.inputs.table import Column, Columns, Table
from bayesnb.inputs.target import Target
from bayesnb.numerics import LOG_TWO_PI, SMALLEST, Array, divide, log_gamma_draws
from bayesnb.priors import NormalInverseGamma

# For a column with mean 0 and variance 1 over all classes.
DEFAULT_PRIOR = NormalInverseGamma(mu=0.0, kappa=0.1, alpha=1.0, beta=0.25)
# A class's default beta is at most this many times its own variance, or the classes' median.
MOST_VARIANCES = 10.0
# With a smaller beta, a far value's square would overflow.
LEAST_BETA = 1e-80
# Standardised values stop here, so that their squares stay finite.
FARTHEST = 1e100
# Past this spread, or its inverse, a variance in the user's units is too much for a float.
WIDEST_SPREAD = 1e140


@dataclass(frozen=True, repr=False)
class Gaussian(Family):
    """x | class ~ Normal(μ, σ²). The exact predictive is a Student-t.

    Parameters
    ----------
    prior : NormalInverseGamma, optional
        The default is weak and follows the column's own mean and variance over all classes:
        mu = mean, kappa = 0.1, alpha = 1, beta = variance / 4. Where the classes are far
        narrower than the column, beta stops at 10 times the larger of the class's own variance
        and the median class's, and kappa shrinks with it.

    Examples
    --------
    >>> import bayesnb as bnb
    >>> family = bnb.Gaussian(bnb.NormalInverseGamma(mu=0, kappa=1, alpha=1, beta=1))
    >>> bnb.NaiveBayes(family).fit([[0], [2], [3], [5]], [0, 0, 1, 1]).predict_proba([[1]]).round(3)
    array([[0.703, 0.297]])
    """

    prior: NormalInverseGamma | None = None
    _priors = (NormalInverseGamma,)

    def _start(
        self, table: Table, columns: Columns, target: Target, smoothing: Smoothing
    ) -> "GaussianTerm":
        return GaussianTerm(self, columns, Moments.empty(len(columns)), narrows_prior=True)


@dataclass(frozen=True, eq=False)
class GaussianTerm(ParametricTerm):
    """Without `narrows_prior`, as in early model files, all classes share one default prior."""

    moments: Moments
    narrows_prior: bool = field(default=False, kw_only=True)
    unbounded = True

    @property
    def n_classes(self) -> int:
        return self.moments.count.shape[1]

    def summarise(self, table: Table, target: Target) -> Self:
        def by_formula(block: Table, part: Target) -> Moments:
            pieces = blocks(block.n_rows, len(self.columns))
            of_pieces = (
                Moments.of(block.rows(p).numbers(self.columns), part.rows(p)) for p in pieces
            )
            return reduce(Moments.plus, of_pieces)

        def of_block(rows: slice) -> Moments:
            block, part = table.rows(rows), target.rows(rows)
            quick = table.large and Moments.by_kernel(block.unchecked_numbers(self.columns), part)
            return quick or by_formula(block, part)

        parts = in_threads(of_block, blocks(table.n_rows, len(self.columns), 2**20))
        return replace(self, moments=reduce(Moments.plus, parts))

    def plus(self, other: Self) -> Self:
        narrows = self.narrows_prior and other.narrows_prior
        return replace(self, moments=self.moments.plus(other.moments), narrows_prior=narrows)

    def minus(self, other: Self) -> Self:
        return replace(self, moments=self.moments.minus(other.moments, self.columns))

    def with_classes(self, positions: Array) -> Self:
        return replace(self, moments=self.moments.with_classes(positions))

    def select(self, columns: Columns) -> Self:
        positions = [self.columns.index(column) for column in columns]
        return replace(self, columns=tuple(columns), moments=self.moments.select(positions))

    @cached_property
    def active(self) -> Array:
        """Mark the columns that carry evidence: the default prior needs a spread to scale by."""
        return ~self.moments.constant | (self.family.prior is not None)

    @cached_property
    def units(self) -> tuple[Array, Array]:
        """The centre and scale of standard units, each (columns, 1)."""
        total, centre, deviation = self.moments.pooled
        scale = np.where(self.moments.constant, 0.0, deviation)
        if self.narrows_prior:
            # An outlier drags the mean to where the other classes' values would round together.
            centre = self.moments.middle_mean
        if (prior := self.prior) is not None:
            centre = np.where(total > 0, centre, np.mean(prior.mu))
            # A prior far wider than the data, or far from them, must not overflow either.
            reach = np.sqrt(np.max(prior.beta)) + np.abs(centre - np.mean(prior.mu))
            # Rounding must stay below the least spread that the MLE counts.
            rounding = 1e8 * (deviation - scale)
            scale = np.where(scale > 0, np.maximum(scale, 1e-50 * reach), reach + rounding)
        return centre[:, None], np.where(scale > 0, scale, 1.0)[:, None]

    @cached_property
    def sample(self) -> Sample:
        centre, scale = self.units
        count = self.moments.count * self.active[:, None]
        mean = np.where(count > 0, self.moments.mean_from(centre), 0.0) / scale
        deviation = np.where(count > 0, self.moments.deviation, 0.0) / scale
        return Sample(count, mean, count * deviation**2)

    @cached_property
    def before(self) -> Belief:
        centre, scale = self.units
        prior = self.prior or DEFAULT_PRIOR
        mu, kappa, beta = prior.mu, prior.kappa, prior.beta
        if self.prior is not None:
            mu, beta = (mu - centre) / scale, np.maximum(beta / scale / scale, LEAST_BETA)
        elif self.narrows_prior:
            mu, beta = self._default_mu(), self._narrowed_beta()
            kappa = kappa * beta / prior.beta
        shape = self.moments.count.shape
        return Belief(*(np.broadcast_to(v, shape) for v in (mu, kappa, prior.alpha, beta)))

    def _default_mu(self) -> Array:
        count, mean, _ = self.sample
        return divide((count * mean).sum(axis=1), count.sum(axis=1))[:, None]

    def _narrowed_beta(self) -> Array:
        """Keep a far class or an outlier, which widens the column, from blurring the others."""
        count, _, squares = self.sample
        measured = (count >= 3 - 1e-9) & ~self.moments.constant_in_class
        own = np.where(measured, divide(squares, count), DEFAULT_PRIOR.beta)
        variance = np.maximum(own, np.median(own, axis=1, keepdims=True))
        return (MOST_VARIANCES * variance).clip(LEAST_BETA, DEFAULT_PRIOR.beta)

    @cached_property
    def after(self) -> Belief:
        return self.before.given(self.sample)

    def _curve(self, estimate: str) -> Curve:
        if estimate == "mle":
            return self._per_user_unit(Curve.normal(*self.sample.maximum_likelihood()))
        if estimate == "left out":
            return self._per_user_unit(self.after.left_out_predictive(self.sample.count))
        return self._per_user_unit(self.after.predictive(estimate))

    def _per_user_unit(self, curve: Curve) -> Curve:
        return curve._replace(height=curve.height - np.log(self.units[1]))

    @cached_property
    def _standardiser(self) -> tuple[Array, Array]:
        centre, scale = self.units
        return centre[:, 0], np.where(self.active, scale[:, 0], np.nan)

    def read(self, table: Table) -> Array:
        centre, scale = self._standardiser
        with np.errstate(over="ignore"):
            values = (table.numbers(self.columns) - centre) / scale
        return np.maximum(np.minimum(values, FARTHEST, out=values), -FARTHEST, out=values)

    def ignored(self, table: Table) -> tuple[Array, Array]:
        missing = np.isnan(table.numbers(self.columns)).sum(axis=1)
        return missing, np.zeros_like(missing)

    def column_scores(self, data: Array, estimate: str, left_out: Target | None = None) -> Array:
        scores = self.cached(self._curve, estimate).at(data[:, :, None])
        if left_out is not None and estimate == "mle":
            # The floor and the fallback for an empty class move too, so all classes change.
            own = left_out.by_class()[:, None, :] * ~np.isnan(data)[:, :, None]
            rest = self.sample.without(np.nan_to_num(data)[:, :, None], own)
            curve = self._per_user_unit(Curve.normal(*rest.maximum_likelihood()))
            scores = curve.at(data[:, :, None])
        scores[np.isnan(scores)] = 0.0
        if left_out is not None and estimate != "mle":
            own_scores = self._left_out_scores(data, estimate, left_out)
            replace_own(scores, left_out.codes, np.where(np.isnan(data), 0.0, own_scores))
        return scores

    def _packed_curve(self, estimate: str) -> Array:
        """Stack a curve's arrays, with zeros in the columns that carry no evidence."""
        return np.where(self._silent(estimate), 0.0, self.cached(self._curve, estimate)[:4])

    def _silent(self, estimate: str) -> Array:
        return (~self.active | (self.moments.constant & (estimate == "mle")))[:, None]

    def _packed_left_out(self, estimate: str) -> Array | None:
        """Lay out a point estimate for `left_out_sums`, or decline if other classes could move."""
        count, mean, squares = self.sample
        silent, belief = self._silent(estimate), self.after
        if estimate == "mle":
            # Far above the variance floor, the MLE is the mode under a prior of no weight.
            if not (silent | ((count >= 2) & (squares > 1e-5 * count))).all():
                return None
            belief = Belief(mean, count, count / 2, squares / 2)
        centre, slope, power, height = belief.left_out_normal(MODE_SHIFTS.get(estimate, 0.0))
        # A value that holds nearly all of its class's spread is left to the formula.
        reach = np.where(count >= 1, 0.999 * squares * divide(count - 1, count), -1.0)
        reach[~self.active] = np.inf
        curve = np.where(silent, 0.0, [centre, slope, power, height - np.log(self.units[1])])
        return np.stack([*curve, mean, reach]).transpose(2, 1, 0).copy()

    def kernel_scores(self, table: Table, estimate: str, left_out: Array | None) -> Array | None:
        from bayesnb.kernels.gaussian import curve_sums, left_out_sums

        centre, scale = (unit[:, 0] for unit in self.units)
        if scale.min() < 1e-290:
            return None
        rows = table.unchecked_numbers(self.columns), centre, 1 / scale
        scores = curve_sums(*rows, self.cached(self._packed_curve, estimate), estimate == "bayes")
        if left_out is None:
            return scores
        if estimate == "bayes":
            without = curve_sums(*rows, self.cached(self._packed_curve, "left out"), True)
            return replace_own(scores, left_out, own_class(without, left_out))
        if (curve := self.cached(self._packed_left_out, estimate)) is None:
            return None
        return replace_own(scores, left_out, left_out_sums(*rows, curve, left_out))

    def _left_out_scores(self, data: Array, estimate: str, left_out: Target) -> Array:
        """Score each cell in its row's own class: (rows, columns)."""

        def own(values: Array) -> Array:
            return values.T[left_out.codes]

        if estimate != "bayes" or left_out.weights is not None:
            rest = Sample(*map(own, self.sample)).without(data, left_out.row_weights()[:, None])
            rest = rest._replace(count=np.where(rest.count < -1e-9, np.nan, rest.count))
            curve = Belief(*map(own, self.before)).given(rest).predictive(estimate)
            return curve.at(data) - np.log(self.units[1].T)
        centre, slope, power, height = map(own, self.cached(self._curve, "left out")[:4])
        change = slope * (data - centre) ** 2
        # Without the row, beta is still at least the prior's; rounding must not take it lower.
        least = own(self.before.beta / self.after.beta)
        change[change < -1.001] = np.nan
        with np.errstate(divide="ignore", invalid="ignore"):
            return height + power * np.where(1 + change < least, np.log(least), np.log1p(change))

    def draw(self, data: Array, chosen: Array, rng: np.random.Generator, weights: Array) -> Array:
        present = ~np.isnan(data)
        values = np.where(present, data, 0.0)
        rows, draws = chosen.shape
        apart, joined = np.empty((2, rows, self.n_classes, draws))
        for k in range(self.n_classes):
            belief = Belief(*(parameter[:, k] for parameter in self.after))
            with_row = belief.given(Sample(np.ones(len(self.columns)), values, np.zeros(1)))
            apart[:, k] = _draw_scores(belief, values, present, weights, draws, rng)
            joined[:, k] = _draw_scores(with_row, values, present, weights, draws, rng)
        return where_chosen(chosen, joined, apart)

    @cached_property
    def _extreme_columns(self) -> list[Column]:
        extreme = np.abs(np.log(self.units[1])) > np.log(WIDEST_SPREAD)
        return [self.columns[j] for j in np.flatnonzero(extreme).tolist()]

    def _unit_fault(self, columns: Columns) -> str:
        """Say which of these columns have a variance that cannot be written down, if any."""
        names = [column for column in self._extreme_columns if column in columns]
        if not names:
            return ""
        return (
            f"The spread of column {listed(names)} is outside {1 / WIDEST_SPREAD:g} to "
            f"{WIDEST_SPREAD:g}, so its variance cannot be given. Change its units."
        )

    def _in_user_units(self, belief: Belief, name: Column) -> NormalInverseGamma:
        if fault := self._unit_fault((name,)):
            warn(fault)
        j = self.columns.index(name)
        centre, scale = (float(unit[j, 0]) for unit in self.units)
        mu, kappa, alpha, beta = (parameter[j] for parameter in belief)
        with np.errstate(over="ignore"):
            beta = (beta * scale * scale).clip(SMALLEST, np.finfo(float).max)
        return NormalInverseGamma(centre + scale * mu, kappa, alpha, beta)

    def prior_of(self, name: Column) -> NormalInverseGamma:
        if self.family.prior is not None:
            return self.family.prior
        prior = self._in_user_units(self.before, name)
        return prior if np.ptp(prior.kappa) else prior[0]

    def posterior(self, name: Column) -> NormalInverseGamma:
        return self._in_user_units(self.after, name)

    def marginals(self, name: Column) -> list[Marginal]:
        from scipy import stats

        j = self.columns.index(name)
        centre, scale = (float(unit[j, 0]) for unit in self.units)
        beliefs = [self._in_user_units(belief, name) for belief in (self.before, self.after)]
        spreads = [np.sqrt(b.beta[j] / b.alpha[j] / b.kappa[j]) for b in (self.before, self.after)]

        def point(estimate: str) -> tuple[Array, Array]:
            if estimate == "mle":
                mean, variance = self.sample.maximum_likelihood()
            elif estimate == "bayes":  # The mean of 1/σ² exists even where that of σ² does not.
                mean, variance = self.after.mu, self.after.beta / self.after.alpha
            else:
                mean, variance = self.after.mu, self.after.modal_variance(estimate)
            with np.errstate(over="ignore"):
                return centre + scale * mean[j], variance[j] * scale * scale

        means = [
            stats.t(2 * b.alpha, b.mu, scale * s) for b, s in zip(beliefs, spreads, strict=True)
        ]
        variances = [stats.invgamma(b.alpha, scale=b.beta) for b in beliefs]
        return [
            Marginal("mean", means[0], means[1], lambda estimate: point(estimate)[0]),
            Marginal("variance", variances[0], variances[1], lambda estimate: point(estimate)[1]),
        ]

    def log_evidence(self) -> float:
        jacobian = self.sample.count * np.log(self.units[1])
        return float((self.before.log_evidence(self.sample) - jacobian).sum())

    def axes(self) -> dict[str, tuple[str, list[str]]]:
        return dict.fromkeys(["mean", "variance"], ("column", list(map(str, self.columns))))

    def draw_parameters(self, draws: int, rng: np.random.Generator, source: str) -> Parameters:
        belief = self.before if source == "prior" else self.after
        gammas = np.moveaxis(log_gamma_draws(belief.alpha, draws, rng), -1, 0)
        variance = belief.beta * np.exp(-gammas.clip(min=-400))
        return self._parameters(rng.normal(belief.mu, np.sqrt(variance / belief.kappa)), variance)

    def _parameters(self, mean: Any, variance: Any) -> Parameters:
        if fault := self._unit_fault(self.columns):
            raise ValueError(fault)
        centre, scale = self.units
        return {"mean": centre + scale * mean, "variance": scale**2 * variance}

    def scores_at(self, parameters: Parameters, data: Array, xp: ModuleType) -> Any:
        centre, scale = self.units
        mean, precision = (parameters["mean"] - centre) / scale, scale**2 / parameters["variance"]
        values = np.nan_to_num(data)
        height = xp.log(precision / scale**2) - LOG_TWO_PI - precision * mean**2
        return (
            xp.matmul(~np.isnan(data) * 0.5, height)
            + xp.matmul(values, precision * mean)
            - xp.matmul(values**2 / 2, precision)
        )

    def simulate(
        self, parameters: Parameters, classes: Array, rng: np.random.Generator, learned: float
    ) -> dict[Column, Any]:
        values = rng.normal(
            parameters["mean"][:, classes], parameters["variance"][:, classes] ** 0.5
        )
        total, constant, _ = self.moments.pooled
        values[~self.active] = np.where(total > 0, constant, np.nan)[~self.active, None]
        return dict(zip(self.columns, values, strict=True))

    def _priors_to_pymc(self, prefix: str) -> tuple[Any, Any]:
        """Add the mean and variance in standard units; in the user's, NUTS would diverge."""
        import pymc as pm

        dims = f"{prefix}_column", "class"
        mu, kappa, alpha, beta = map(np.array, self.before)
        variance = pm.InverseGamma(f"{prefix}_standard_variance", alpha, beta, dims=dims)
        spread = pm.math.sqrt(variance / kappa)
        return pm.Normal(f"{prefix}_standard_mean", mu, spread, dims=dims), variance

    def to_pymc(self, prefix: str) -> Parameters:
        import pymc as pm
        import pytensor.tensor as pt

        dims = f"{prefix}_column", "class"
        mean, variance = self._priors_to_pymc(prefix)
        count, sample_mean, squares = self.sample
        misfit = (squares + count * (sample_mean - mean) ** 2) / variance
        normaliser = count * (pt.log(variance) + LOG_TWO_PI + 2 * np.log(self.units[1]))
        pm.Potential(f"{prefix}_likelihood", -0.5 * (misfit + normaliser).sum())
        return {
            name: pm.Deterministic(f"{prefix}_{name}", value, dims=dims)
            for name, value in self._parameters(mean, variance).items()
        }


def _draw_scores(
    belief: Belief,
    values: Array,
    present: Array,
    weights: Array,
    draws: int,
    rng: np.random.Generator,
) -> Array:
    """Draw one class's log likelihoods, (rows, draws), as a single matrix product.

    With 1/σ² = g/β and μ = m + zσ/√κ, the standard score is r√g − z/√κ for r = (x − m)/√β.
    Only r and β depend on the row, so all rows share g and z.
    """
    log_g = log_gamma_draws(belief.alpha, draws, rng)
    root_g = np.exp(log_g / 2)
    z = rng.standard_normal(log_g.shape) / np.sqrt(belief.kappa)[:, None]
    r = (values - belief.mu) / np.sqrt(belief.beta) * present
    of_rows = np.hstack([present, present * np.log(belief.beta), r, r**2])
    of_draws = np.stack([log_g - z**2, -np.ones(z.shape), 2 * root_g * z, -(root_g**2)])
    return of_rows @ (0.5 * of_draws * weights[:, None]).reshape(-1, draws)
