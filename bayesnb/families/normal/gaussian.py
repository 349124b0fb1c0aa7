"""The Gaussian family. Its arithmetic is done in standard units, so scale cannot matter."""

from collections.abc import Callable, Iterator, Mapping
from dataclasses import KW_ONLY, dataclass, replace
from functools import cached_property, partial
from itertools import compress
from types import ModuleType
from typing import Any, ClassVar, Self

import numpy as np
from scipy import stats

from bayesnb.families import Family, Smoothing
from bayesnb.families.contract import FamilyTerm, Marginal, Parameters, Spread
from bayesnb.families.hierarchy import Hierarchy
from bayesnb.families.normal import (
    LogDensity,
    NormalCumulants,
    NormalParameters,
    Sample,
    draw_log_likelihood,
    normal_misfit,
)
from bayesnb.families.normal.hierarchy import NormalHierarchy
from bayesnb.families.normal.moments import Moments
from bayesnb.families.normal.packed import PackedGaussian
from bayesnb.families.outcomes import NORMAL_FREEDOM, Outcomes, Setting, of_nothing, of_student_t
from bayesnb.families.program import NORMAL, Observed, filled_cells
from bayesnb.priors import NormalInverseGamma
from bayesnb.priors.estimates import BAYES, Estimate
from bayesnb.support.checks import listed, warn
from bayesnb.support.deferred import pm, pt
from bayesnb.support.indexing import replace_own, where_chosen
from bayesnb.support.numerics import LOG_TWO_PI, SMALLEST, Array, divide, log_gamma_draws
from bayesnb.tables import Column, Columns, Table
from bayesnb.tables.target import Target

# For a column with mean 0 and variance 1 over all classes.
DEFAULT_PRIOR = NormalInverseGamma(mu=0.0, kappa=0.1, alpha=1.0, beta=0.25)
# With a smaller beta, a far value's square would overflow.
LEAST_BETA = 1e-80
# Standardised values stop here, so that their squares stay finite.
FARTHEST = 1e100
# Past this spread, or its inverse, a variance in the user's units is too much for a float.
WIDEST_SPREAD = 1e140
# Fewer rows may well share a value by chance.
FEWEST_ROWS_OF_A_SPIKE = 50


@dataclass(frozen=True, repr=False)
class Gaussian(Family):
    """Numbers that follow a bell curve in each class.

    x | class ~ Normal(μ, σ²). The exact predictive is a Student-t.

    Parameters
    ----------
    prior : NormalInverseGamma, or a dict of them by class, optional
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

    prior: NormalInverseGamma | Mapping[Any, NormalInverseGamma] | None = None
    _priors = (NormalInverseGamma,)
    _of_one_number = True

    def _start(
        self, table: Table, columns: Columns, target: Target, smoothing: Smoothing
    ) -> "GaussianTerm":
        return GaussianTerm(self, columns, Moments.empty(len(columns)))


@dataclass(frozen=True, eq=False)
class GaussianTerm(FamilyTerm):
    """Without `narrows_prior`, as in early model files, all classes share one default prior."""

    statistics: Moments
    _: KW_ONLY
    narrows_prior: bool = True
    default_prior: NormalInverseGamma = DEFAULT_PRIOR
    # A class's default beta is at most this many times its own variance, or the classes' median.
    most_variances: float = 10.0
    # The least variance that the MLE gives a class, as a share of the column's.
    variance_floor: float = 1e-9
    unbounded = True
    law = NORMAL
    hierarchy: ClassVar[type[Hierarchy] | None] = NormalHierarchy

    def count(self, table: Table, target: Target) -> Moments:
        return Moments.of(self.on_its_scale(table), target, self.columns)

    def on_its_scale(self, table: Table) -> Table:
        """Give the values that are Normal."""
        return table

    def from_its_scale(self, values: Array) -> Array:
        return values

    @property
    def filled(self) -> Array:
        return self.statistics.count

    def plus(self, other: Self) -> Self:
        narrows = self.narrows_prior and other.narrows_prior
        return replace(super().plus(other), narrows_prior=narrows)

    @cached_property
    def active(self) -> Array:
        """Mark the columns that carry evidence: the default prior needs a spread to scale by."""
        return ~self.statistics.constant | bool(self.given_priors)

    @cached_property
    def units(self) -> tuple[Array, Array]:
        """The centre and scale of standard units, each (columns, 1)."""
        total, centre, deviation = self.statistics.pooled
        scale = np.where(self.statistics.constant, 0.0, deviation)
        if self.narrows_prior:
            # An outlier drags the mean to where the other classes' values would round together.
            centre = self.statistics.middle_mean
        if self.given_priors:
            mu, beta = np.nanmean(self.given("mu")), np.nanmax(self.given("beta"))
            centre = np.where(total > 0, centre, mu)
            # A prior far wider than the data, or far from them, must not overflow either.
            reach = np.sqrt(beta) + np.abs(centre - mu)
            # Rounding must stay below the least spread that the MLE counts.
            rounding = 1e8 * (deviation - scale)
            scale = np.where(scale > 0, np.maximum(scale, 1e-50 * reach), reach + rounding)
        return centre[:, None], np.where(scale > 0, scale, 1.0)[:, None]

    @cached_property
    def sample(self) -> Sample:
        return self.standardised(self.statistics)

    def standardised(self, moments: Moments) -> Sample:
        centre, scale = self.units
        count = moments.count * self.active[:, None]
        mean = np.where(count > 0, moments.mean_from(centre), 0.0) / scale
        deviation = np.where(count > 0, moments.deviation, 0.0) / scale
        return Sample(count, mean, count * deviation**2)

    @cached_property
    def prior(self) -> NormalParameters:
        (centre, scale), default = self.units, self.default_prior
        mu, beta = default.mu + 0 * centre, default.beta + 0 * centre
        if self.narrows_prior:
            mu, beta = self._default_mu(), self._narrowed_beta()
        kappa = self.given("kappa", default.kappa * beta / default.beta)
        named = ~np.isnan(self.given("mu"))
        mu = np.where(named, (self.given("mu") - centre) / scale, mu)
        beta = np.where(named, np.maximum(self.given("beta") / scale / scale, LEAST_BETA), beta)
        return NormalParameters(mu, kappa, self.given("alpha", default.alpha + 0 * centre), beta)

    def _default_mu(self) -> Array:
        count, mean, _ = self.sample
        return divide((count * mean).sum(axis=1), count.sum(axis=1))[:, None]

    def _narrowed_beta(self) -> Array:
        """Keep a far class or an outlier, which widens the column, from blurring the others."""
        count, _, squares = self.sample
        measured = (count >= 3 - 1e-9) & ~self.statistics.constant_in_class
        own = np.where(measured, divide(squares, count), self.default_prior.beta)
        variance = np.maximum(own, np.median(own, axis=1, keepdims=True))
        return (self.most_variances * variance).clip(LEAST_BETA, self.default_prior.beta)

    @cached_property
    def posterior(self) -> NormalParameters:
        return self.prior.posterior(self.sample)

    def _predictive(self, estimate: Estimate) -> LogDensity:
        if estimate.uses_prior:
            return self.posterior.predictive(estimate)
        return LogDensity.normal(*self.sample.maximum_likelihood(self.variance_floor))

    def _density(self, estimate: Estimate) -> LogDensity:
        return self._per_user_unit(self._predictive(estimate))

    @cached_property
    def _left_out_density(self) -> LogDensity:
        return self._per_user_unit(self.posterior.left_out_predictive(self.sample.count))

    def _per_user_unit(self, density: LogDensity) -> LogDensity:
        return density._replace(height=density.height - np.log(self.units[1]))

    @cached_property
    def _standardiser(self) -> tuple[Array, Array]:
        centre, scale = self.units
        return centre[:, 0], np.where(self.active, scale[:, 0], np.nan)

    def encode(self, table: Table) -> Array:
        centre, scale = self._standardiser
        with np.errstate(over="ignore"):
            values = (self.on_its_scale(table).numbers(self.columns) - centre) / scale
        return np.maximum(np.minimum(values, FARTHEST, out=values), -FARTHEST, out=values)

    def log_predictive(
        self, data: Array, estimate: Estimate, left_out: Target | None = None
    ) -> Array:
        scores = self.cached(self._density, estimate).at(data[:, :, None])
        if left_out is not None and not estimate.uses_prior:
            # The floor and the fallback for an empty class move too, so all classes change.
            own = left_out.by_class()[:, None, :] * ~np.isnan(data)[:, :, None]
            rest = self.sample.without(np.nan_to_num(data)[:, :, None], own)
            density = self._per_user_unit(
                LogDensity.normal(*rest.maximum_likelihood(self.variance_floor))
            )
            scores = density.at(data[:, :, None])
        scores[np.isnan(scores)] = 0.0
        if left_out is not None and estimate.uses_prior:
            own_scores = self._left_out_scores(data, estimate, left_out)
            replace_own(scores, left_out.codes, np.where(np.isnan(data), 0.0, own_scores))
        return scores

    def _packed(self, estimate: Estimate) -> PackedGaussian:
        silent = ~self.active | (self.statistics.constant & (not estimate.uses_prior))
        predictive = self._predictive(estimate)
        return PackedGaussian(
            self.units, self.sample, self.posterior, estimate, predictive, self.active, silent
        )

    def kernel_scores(
        self, table: Table, estimate: Estimate, left_out: Array | None
    ) -> Array | None:
        return self.cached(self._packed, estimate).scores(
            self.on_its_scale(table).unchecked_numbers(self.columns), left_out
        )

    def _left_out_scores(self, data: Array, estimate: Estimate, left_out: Target) -> Array:
        """Score each cell in its row's own class: (rows, columns)."""

        def own(values: Array) -> Array:
            return values.T[left_out.codes]

        if not estimate.averages or left_out.weights is not None:
            rest = Sample(*map(own, self.sample)).without(data, left_out.row_weights()[:, None])
            rest = rest._replace(count=np.where(rest.count < -1e-9, np.nan, rest.count))
            density = NormalParameters(*map(own, self.prior)).posterior(rest).predictive(estimate)
            return density.at(data) - np.log(self.units[1].T)
        centre, slope, power, height = map(own, self._left_out_density[:4])
        change = slope * (data - centre) ** 2
        # Without the row, beta is still at least the prior's; rounding must not take it lower.
        least = own(self.prior.beta / self.posterior.beta)
        change[change < -1.001] = np.nan
        with np.errstate(divide="ignore", invalid="ignore"):
            return height + power * np.where(1 + change < least, np.log(least), np.log1p(change))

    def draw(self, data: Array, chosen: Array, rng: np.random.Generator) -> Array:
        present = ~np.isnan(data)
        values = np.where(present, data, 0.0)
        rows, draws = chosen.shape
        apart, joined = np.empty((2, rows, self.n_classes, draws))
        for k in range(self.n_classes):
            law = NormalParameters(*(parameter[:, k] for parameter in self.posterior))
            with_row = law.posterior(Sample(np.ones(len(self.columns)), values, np.zeros(1)))
            apart[:, k] = draw_log_likelihood(law, values, present, draws, rng)
            joined[:, k] = draw_log_likelihood(with_row, values, present, draws, rng)
        return where_chosen(chosen, joined, apart)

    @cached_property
    def _cumulants(self) -> NormalCumulants:
        return NormalCumulants.of(self.posterior)

    def cumulants(self, data: Array) -> Array:
        return self._cumulants.at(data)

    def kernel_cumulants(self, table: Table) -> Array | None:
        values = self.on_its_scale(table).unchecked_numbers(self.columns)
        return self.cached(self._packed, BAYES).cumulants(values, self._cumulants)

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

    def _in_user_units(self, law: NormalParameters, name: Column) -> NormalInverseGamma:
        if fault := self._unit_fault((name,)):
            warn(fault)
        j = self.columns.index(name)
        centre, scale = (float(unit[j, 0]) for unit in self.units)
        mu, kappa, alpha, beta = (parameter[j] for parameter in law)
        with np.errstate(over="ignore"):
            beta = (beta * scale * scale).clip(SMALLEST, np.finfo(float).max)
        return NormalInverseGamma(centre + scale * mu, kappa, alpha, beta)

    def prior_of(self, name: Column) -> NormalInverseGamma:
        if self.family.prior is not None:
            return self.family.prior
        prior = self._in_user_units(self.prior, name)
        return prior if np.ptp(prior.kappa) else prior[0]

    def posterior_of(self, name: Column) -> NormalInverseGamma:
        return self._in_user_units(self.posterior, name)

    def marginals(self, name: Column) -> list[Marginal]:
        if fault := self._unit_fault((name,)):
            warn(fault)
        j = self.columns.index(name)

        def point(estimate: Estimate) -> tuple[Array, Array]:
            law = self.posterior
            if not estimate.uses_prior:
                mean, variance = self.sample.maximum_likelihood(self.variance_floor)
            elif estimate.averages:  # The mean of 1/σ² exists even where that of σ² does not.
                mean, variance = law.mu, law.beta / law.alpha
            else:
                mean, variance = law.mu, law.modal_variance(estimate)
            return mean[j], variance[j]

        prior, posterior = (
            NormalParameters(*(v[j] for v in law)) for law in (self.prior, self.posterior)
        )
        return normal_marginals(prior, posterior, point, self.units[0][j, 0], self.units[1][j, 0])

    def predictive_text(self, name: Column, k: int, value: str) -> str:
        law: Any = self.cached(self.posterior_of, name)[k]
        scale = np.sqrt(law.beta / law.alpha) * np.sqrt(1 + 1 / law.kappa)
        return f"Student-t(df {2 * law.alpha:.6g}, centre {law.mu:.6g}, scale {scale:.4g})"

    def outcomes(self, j: int, setting: Setting) -> Outcomes:
        if not self.active[j]:
            return of_nothing(self.n_classes)
        law = self.cached(self._predictive, setting.estimate)
        freedom = (
            -2 * law.power[j] - 1 if law.heavy_tailed else np.full(self.n_classes, NORMAL_FREEDOM)
        )
        precision = law.slope[j] * (freedom if law.heavy_tailed else 1)
        values, mass = of_student_t(freedom, law.centre[j], precision**-0.5, setting.points)
        return Outcomes(self.from_its_scale(self.units[0][j] + self.units[1][j] * values), mass)

    def spread(self, table: Table) -> Spread:
        count, mean, squares = self.sample
        return Spread(self.columns, self.encoded(table), count, mean, divide(squares, count))

    def unreadable(self, table: Table) -> Array:
        """A column that was constant ignores any other value."""
        x, moments = self.on_its_scale(table).numbers(self.columns), self.statistics
        odd = np.isnan(x) | (moments.constant & ~np.isclose(x, moments.pooled[1]))
        return odd & ~np.isnan(table.numbers(self.columns))

    def misfit(self, x: Array, classes: Array) -> tuple[Array, Array]:
        return normal_misfit(x, classes)

    def warn_of_fit(self) -> None:
        """A bell curve on one value is so narrow that the column outvotes all the others."""
        if self.law is not NORMAL or self.family.prior is not None:
            return
        moments, (_, mean, deviation) = self.statistics, self.statistics.pooled
        flat = moments.constant_in_class & (moments.count >= FEWEST_ROWS_OF_A_SPIKE)
        # Where a class differs from them all, the column rightly decides.
        overlaps = np.abs(moments.mean - mean[:, None]) < deviation[:, None] / 4
        if columns := list(compress(self.columns, (flat & overlaps).any(axis=1) & self.active)):
            warn(
                f"Column(s) {listed(columns)} hold one value in nearly all rows, and in every row "
                "of some class. Gaussian makes far too much of that: use Hurdle, or "
                'features="auto".'
            )

    def log_evidence(self) -> float:
        jacobian = self.sample.count * np.log(self.units[1])
        return float((self.prior.log_evidence(self.sample) - jacobian).sum())

    def axes(self) -> dict[str, tuple[str, list[str]]]:
        return dict.fromkeys(["mean", "variance"], ("column", list(map(str, self.columns))))

    def draw_parameters(self, draws: int, rng: np.random.Generator, source: str) -> Parameters:
        law = self.prior if source == "prior" else self.posterior
        gammas = np.moveaxis(log_gamma_draws(law.alpha, draws, rng), -1, 0)
        variance = law.beta * np.exp(-gammas.clip(min=-400))
        return self._parameters(rng.normal(law.mu, np.sqrt(variance / law.kappa)), variance)

    def _parameters(self, mean: Any, variance: Any) -> Parameters:
        if fault := self._unit_fault(self.columns):
            raise ValueError(fault)
        centre, scale = self.units
        return {"mean": centre + scale * mean, "variance": scale**2 * variance}

    def log_likelihood(self, parameters: Parameters, data: Array, xp: ModuleType) -> Any:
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
        total, constant, _ = self.statistics.pooled
        values[~self.active] = np.where(total > 0, constant, np.nan)[~self.active, None]
        return dict(zip(self.columns, self.from_its_scale(values), strict=True))

    def _priors_to_pymc(self, prefix: str) -> tuple[Any, Any]:
        """Add the mean and variance in standard units; in the user's, NUTS would diverge."""
        dims = f"{prefix}_column", "class"
        mu, kappa, alpha, beta = map(np.array, self.prior)
        variance = pm.InverseGamma(f"{prefix}_standard_variance", alpha, beta, dims=dims)
        spread = pm.math.sqrt(variance / kappa)
        return pm.Normal(f"{prefix}_standard_mean", mu, spread, dims=dims), variance

    def to_pymc(self, prefix: str) -> Parameters:
        dims = f"{prefix}_column", "class"
        mean, variance = self._priors_to_pymc(prefix)
        named = {
            name: pm.Deterministic(f"{prefix}_{name}", value, dims=dims)
            for name, value in self._parameters(mean, variance).items()
        }
        # The likelihood reads the named variables, so that it follows `pm.do` on one of them.
        centre, scale = self.units
        mean, variance = (named["mean"] - centre) / scale, named["variance"] / scale**2
        count, sample_mean, squares = self.sample
        misfit = (squares + count * (sample_mean - mean) ** 2) / variance
        normaliser = count * (pt.log(variance) + LOG_TWO_PI + 2 * np.log(self.units[1]))
        pm.Potential(f"{prefix}_likelihood", -0.5 * (misfit + normaliser).sum())
        return named

    def _add_normal_inverse_gamma(self, prefix: str, mean_name: str) -> tuple[Any, Any]:
        """Add the mean and variance in the user's units."""
        from bayesnb.families.normal.standard_units import StandardUnits

        dims, (mu, kappa, alpha, beta) = (f"{prefix}_column", "class"), map(np.array, self.prior)
        mu, beta = self._parameters(mu, beta).values()
        variance = pm.InverseGamma(f"{prefix}_variance", alpha, beta, dims=dims)
        spread, units = pm.math.sqrt(variance / kappa), StandardUnits(*self.units)
        mean = pm.Normal(f"{prefix}_{mean_name}", mu, spread, dims=dims, default_transform=units)
        return mean, variance

    def add_priors(self, prefix: str) -> Parameters:
        mean, variance = self._add_normal_inverse_gamma(prefix, "mean")
        return {"mean": mean, "variance": variance}

    def _arguments(
        self, j: Any, theta: Parameters, classes: Any, xp: ModuleType
    ) -> tuple[Any, ...]:
        return theta["mean"][j, classes], xp.sqrt(theta["variance"])[j, classes]

    def observed(self, table: Table) -> Iterator[Observed]:
        x = table.numbers(self.columns)
        for name, rows, j in filled_cells(self.columns, ~np.isnan(self.encode(table))):
            yield Observed(name, rows, x[rows, j], self.law, partial(self._arguments, j))

    def out_of_range(self, parameters: Parameters) -> Iterator[tuple[str, str]]:
        if (parameters["variance"] <= 0).any():
            yield "variance", "be positive"


def normal_marginals(
    prior: NormalParameters,
    posterior: NormalParameters,
    point: Callable[[Estimate], tuple[Array, Array]],
    centre: float,
    scale: float,
) -> list[Marginal]:
    """Describe one column's mean and variance. All that is given is in standard units."""

    def variance(standard: Array) -> Array:
        with np.errstate(over="ignore"):
            return (standard * scale * scale).clip(SMALLEST, np.finfo(float).max)

    def of(law: NormalParameters) -> tuple[Any, Any]:
        spread = np.sqrt(law.beta / law.alpha / law.kappa)
        of_mean = stats.t(2 * law.alpha, centre + scale * law.mu, scale * spread)
        return of_mean, stats.invgamma(law.alpha, scale=variance(law.beta))

    means, variances = zip(of(prior), of(posterior), strict=True)
    return [
        Marginal("mean", means[0], means[1], lambda estimate: centre + scale * point(estimate)[0]),
        Marginal(
            "variance", variances[0], variances[1], lambda estimate: variance(point(estimate)[1])
        ),
    ]
