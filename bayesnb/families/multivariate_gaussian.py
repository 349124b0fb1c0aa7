"""The MultivariateGaussian family. Like Gaussian, it works in standard units."""

from collections.abc import Mapping
from dataclasses import dataclass, field, replace
from functools import cached_property, reduce
from types import ModuleType
from typing import Any

import numpy as np

from bayesnb.families.base import Family, Smoothing, group_name
from bayesnb.families.gaussian import Gaussian, GaussianTerm, normal_marginals
from bayesnb.families.interfaces import (
    HasParameters,
    HasProgram,
    Marginal,
    Parameters,
    SharesByShapley,
)
from bayesnb.priors.by_class import each_prior
from bayesnb.priors.estimates import Estimate
from bayesnb.priors.inverse_wishart import NormalInverseWishart, check_freedom
from bayesnb.priors.normal_model import NormalParameters
from bayesnb.priors.pooled import PooledPrior
from bayesnb.priors.wishart_model import Distances, JointSample, WishartParameters
from bayesnb.statistics.limits import check_counts
from bayesnb.statistics.scatter import Scatter
from bayesnb.support.blocks import blocks, in_threads, serial_blas
from bayesnb.support.checks import check_positive, listed, shown, unknown
from bayesnb.support.labelled import FrozenDict, positions_of
from bayesnb.support.numerics import LOG_TWO_PI, Array, divide
from bayesnb.tables.table import Column, Columns, Table
from bayesnb.tables.target import Target

MOST_COLUMNS = 1000
FARTHEST_VALUE = 1e60
# Where leaving a row out would keep less than this share of a variance, the class is refitted.
LEAST_KEPT = 1e-4


@dataclass(frozen=True, repr=False)
class MultivariateGaussian(Family):
    """Several columns x | class ~ Normal(μ, Σ), for numbers that are correlated.

    The exact predictive is a multivariate Student-t. In prediction, missing cells are marginalised
    out exactly. A training row that lacks any of these columns is left out of all of them.

    Parameters
    ----------
    prior : NormalInverseWishart, or a dict of them by class, optional
        The default centres every class's Σ on the covariance within all classes.
    strength : float, optional
        How many rows that default is worth. With few, each class has its own covariance, and with
        many they share one. By default it follows how much the classes' covariances differ.
    ridge : float, optional
        The share of each column's variance that is added to the default's diagonal. By default it
        is large when rows are few for the number of columns.
    asinh : dict of column to scale, optional
        Model asinh(x / scale) in these columns: like a logarithm beyond the scale, but defined for
        zero and negative values too.

    Examples
    --------
    >>> import bayesnb as bnb
    >>> X, y = bnb.datasets.load_penguins()
    >>> bill = "bill_length_mm", "bill_depth_mm"
    >>> bnb.NaiveBayes({bill: bnb.MultivariateGaussian()}).fit(X, y).posterior(bill).psi.shape
    (3, 2, 2)
    """

    prior: NormalInverseWishart | Mapping[Any, NormalInverseWishart] | None = None
    strength: float | None = field(default=None, kw_only=True)
    ridge: float | None = field(default=None, kw_only=True)
    asinh: Any = field(default=None, kw_only=True)
    _priors = (NormalInverseWishart,)
    _joint = True

    def __post_init__(self) -> None:
        super().__post_init__()
        for name in ("strength", "ridge"):
            if getattr(self, name) is not None:
                check_positive(name, getattr(self, name))
        if not isinstance(self.asinh, Mapping | None):
            raise TypeError(f"asinh must map columns to scales; got {shown(self.asinh)}.")
        scales = {c: check_positive("A scale in asinh", s) for c, s in (self.asinh or {}).items()}
        object.__setattr__(self, "asinh", FrozenDict(scales) or None)

    def _start(
        self, table: Table, columns: Columns, target: Target, smoothing: Smoothing
    ) -> "MultivariateGaussianTerm":
        if len(columns) > MOST_COLUMNS:
            raise ValueError(
                f"MultivariateGaussian takes at most {MOST_COLUMNS:,} columns; got "
                f"{len(columns):,}. Split them into groups, or use Gaussian."
            )
        for column in set(self.asinh or ()) - set(columns):
            raise unknown("column in this group named", column, columns)
        for prior in each_prior(self.prior):
            widths = {*np.shape(prior.mu)[-1:], *np.shape(prior.psi)[-1:], len(columns)}
            if len(widths) > 1 or set(prior.columns or columns) != set(columns):
                raise ValueError(f"{prior!r} does not match the columns {listed(columns)}.")
            check_freedom(prior, len(columns))
        return MultivariateGaussianTerm(self, columns, Scatter.empty(len(columns)))


@dataclass(frozen=True, eq=False)
class MultivariateGaussianTerm(SharesByShapley, HasParameters, HasProgram):
    """The parameters are of the `active` columns alone, and so are encoded rows.

    An encoded row has one more cell: 1 if the row is complete, and so counts in training.
    """

    statistics: Scatter
    variance_floor: float = field(default=1e-9, kw_only=True)
    unbounded = True

    @property
    def names(self) -> Columns:
        return [group_name(self.columns)]

    @cached_property
    def _asinh(self) -> tuple[Array, Array]:
        """The positions of the transformed columns, and their scales."""
        scales = np.array([(self.family.asinh or {}).get(c, 0.0) for c in self.columns])
        return np.flatnonzero(scales), scales[scales > 0]

    def _values(self, table: Table) -> Array:
        values, (which, scales) = table.numbers(self.columns), self._asinh
        if len(which):
            values = values.copy()
            with np.errstate(over="ignore"):
                values[:, which] = np.arcsinh((values[:, which] / scales).clip(-1e300, 1e300))
        return values

    def _log_slopes(self, values: Array) -> Array:
        """Sum, over each row's filled cells, the log slope of the transformation."""
        which, scales = self._asinh
        size = np.abs(values[:, which])
        return -np.nansum(size + np.log1p(np.exp(-2 * size)) + np.log(scales / 2), axis=1)

    @serial_blas
    def count(self, table: Table, target: Target) -> Scatter:
        check_counts(self.columns, 10 * len(self.columns) ** 2, target.n_classes)

        def of_block(rows: slice) -> Scatter:
            values = self._values(table.rows(rows))
            return Scatter.of(values, self._log_slopes(values), target.rows(rows), table.large)

        parts = blocks(table.n_rows, len(self.columns), 2**20)
        return reduce(Scatter.plus, in_threads(of_block, parts))

    @cached_property
    def _margins(self) -> GaussianTerm:
        return GaussianTerm(Gaussian(), self.columns, self.statistics.moments)

    @cached_property
    def active(self) -> Array:
        return np.flatnonzero(self._margins.active | bool(self.given_priors))

    @cached_property
    def units(self) -> tuple[Array, Array]:
        centre, scale = self._margins.units
        return centre[self.active, 0], scale[self.active, 0]

    @cached_property
    def sample(self) -> JointSample:
        (centre, scale), (moments, active) = self.units, (self.statistics.moments, self.active)
        count = self.statistics.count
        mean = moments.select(active.tolist()).mean_from(centre[:, None]).T / scale
        deviation = (moments.deviation * self._margins.active[:, None])[active].T / scale
        correlation = self.statistics.correlation.T[:, active][:, :, active]
        scatter = count[:, None, None] * deviation[:, None] * deviation[..., None] * correlation
        return JointSample(count, mean * (count > 0)[:, None], scatter)

    @cached_property
    def default(self) -> PooledPrior:
        narrowed = self._margins.prior.beta[self.active].T
        return PooledPrior.of(self.sample, narrowed, self.family.strength, self.family.ridge)

    @cached_property
    def prior(self) -> WishartParameters:
        law, (centre, scale), width = self.default.law, self.units, len(self.active)
        mu, psi = law.mu.copy(), law.psi.copy()
        for prior, classes in self.given_priors:
            order = positions_of(self.columns, prior.columns or self.columns, "The prior's columns")
            given = prior.psi if np.ndim(prior.psi) else prior.psi * np.eye(width)
            mu[classes] = ((prior.mu + np.zeros(width))[..., order] - centre) / scale
            psi[classes] = given[..., order, :][..., order] / scale / scale[:, None]
        freedom = self.given("nu", law.freedom + width - 1) - (width - 1)
        return WishartParameters(mu, self.given("kappa", law.kappa), freedom, psi)

    @cached_property
    def posterior(self) -> WishartParameters:
        return self.prior.posterior(self.sample)

    def _law(self, estimate: Estimate) -> WishartParameters:
        return (
            self.posterior
            if estimate.uses_prior
            else self.sample.maximum_likelihood(self.variance_floor)
        )

    def encode(self, table: Table) -> Array:
        values, (centre, scale) = self._values(table), self.units
        data = np.empty((table.n_rows, len(self.active) + 1))
        data[:, -1] = ~np.isnan(values.min(axis=1))
        with np.errstate(over="ignore"):
            np.divide(values[:, self.active] - centre, scale, out=data[:, :-1])
        return data.clip(-FARTHEST_VALUE, FARTHEST_VALUE, out=data)

    def hidden(self, data: Array, shown: Array) -> Array:
        return np.where(np.append(shown[self.active], True), data, np.nan)

    def score_width(self, data: Array, left_out: Target | None) -> int:
        # Blocks of many rows keep the matrix products efficient.
        return max(data.shape[1], self.n_classes) // 4 + 1

    def _log_jacobian(self, x: Array) -> Array:
        """Turn densities in standard units into those in the user's: (rows, 1)."""
        centre, scale = self.units
        total = -(~np.isnan(x) @ np.log(scale))
        if self.family.asinh:
            values = np.full((len(x), len(self.columns)), np.nan)
            values[:, self.active] = centre + scale * x
            total += self._log_slopes(values)
        return total[:, None]

    @serial_blas
    def log_predictive(
        self, data: Array, estimate: Estimate, left_out: Target | None = None
    ) -> Array:
        x, law = data[:, :-1], self.cached(self._law, estimate)
        learned = np.flatnonzero(data[:, -1] * (left_out is not None and bool(x.shape[1])))
        if not (estimate.uses_prior or self._margins.active.any()):
            return np.zeros((len(x), 1, self.n_classes))
        scores = np.empty((len(x), self.n_classes))
        if len(learned) < len(x):
            scores = law.log_density(law.distances(x), estimate)
        if left_out is not None and len(learned):
            scores[learned] = self._left_out_scores(x[learned], estimate, left_out.rows(learned))
        return (scores + self._log_jacobian(x))[:, None]

    def _left_out_scores(self, x: Array, estimate: Estimate, left_out: Target) -> Array:
        """Take each row out of its class, and out of the default prior, which has seen it too."""
        law, sample, removed = self.cached(self._law, estimate), self.sample, left_out.by_class()
        own, weights = sample.count[left_out.codes], left_out.row_weights()
        residuals = (x - sample.mean[left_out.codes]) * np.sqrt(
            weights * divide(own, own - weights - 1e-12)
        )[:, None]
        pooled = self.default.slopes * np.isnan(self.given("nu"))[:, None] * estimate.uses_prior
        stretch = divide(law.kappa, law.kappa - removed, np.inf)
        squared, kept = np.empty((2, *removed.shape))
        for k, (mu, whitener) in enumerate(zip(law.mu, law.whitener, strict=True)):
            # Two rank-one downdates of psi, by Sherman and Morrison's formula.
            e, u = (x - mu) @ whitener.T, residuals @ (whitener * pooled[k]).T
            kept[:, k] = (1 - np.einsum("ij,ij->i", u, u)).clip(min=1e-12)
            squared[:, k] = (
                np.einsum("ij,ij->i", e, e) + np.einsum("ij,ij->i", e, u) ** 2 / kept[:, k]
            )
        with np.errstate(invalid="ignore", divide="ignore"):
            rest = 1 - removed * stretch * squared
            found = Distances(
                stretch**2 * squared / rest,
                law.log_det + np.log(kept * rest),
                np.full((len(x), 1), x.shape[1]),
            )
            scores = law.log_density(found, estimate, removed)
        doubtful = ~(np.minimum(kept, rest) > LEAST_KEPT).all(axis=1)
        for i in np.flatnonzero(doubtful | (not estimate.uses_prior and sample.count.min() <= 0)):
            others = sample.without(x[i], removed[i])
            shift = pooled * residuals[i]
            prior = replace(self.prior, psi=self.prior.psi - shift[:, None] * shift[..., None])
            law = (
                prior.posterior(others)
                if estimate.uses_prior
                else others.maximum_likelihood(self.variance_floor)
            )
            scores[i] = law.log_density(law.distances(x[i : i + 1]), estimate)
            variances = others.scatter.diagonal(axis1=1, axis2=2)
            if (variances < -1e-6 * (1 + sample.scatter.diagonal(axis1=1, axis2=2))).any():
                scores[i] = np.nan
        scores[own < weights - 1e-9] = np.nan
        return scores

    def log_evidence(self) -> float:
        jacobian = self.statistics.log_jacobian - self.sample.count * np.log(self.units[1]).sum()
        return float((self.prior.log_evidence(self.sample) + jacobian).sum())

    def cumulants(self, data: Array) -> Array:
        return self.posterior.cumulants(self.posterior.distances(data[:, :-1]))[:, None]

    def draw(self, data: Array, chosen: Array, rng: np.random.Generator, weights: Array) -> Array:
        return self.posterior.draw(self.posterior.distances(data[:, :-1]), chosen, rng) * weights[0]

    def _in_user_units(self, law: WishartParameters) -> NormalInverseWishart:
        if not len(self.active):
            raise ValueError(
                f"The columns {listed(self.columns)} have not varied in any complete row."
            )
        centre, scale = self._checked_units()
        columns = tuple(self.columns[j] for j in self.active)
        psi, nu = law.psi * scale * scale[:, None], law.freedom + len(columns) - 1
        return NormalInverseWishart(centre + scale * law.mu, law.kappa, nu, psi, columns)

    def _checked_units(self) -> tuple[Array, Array]:
        if fault := self._margins._unit_fault(self.columns):
            raise ValueError(fault)
        return self.units

    def prior_of(self, name: Column) -> Any:
        return (
            self.family.prior
            or f"pooled: strength {self.default.strength:.3g}, ridge {self.default.ridge:.2g}"
        )

    def posterior_of(self, name: Column) -> NormalInverseWishart:
        return self._in_user_units(self.posterior)

    def marginals(self, name: Column) -> list[Marginal]:
        """On its own, a column's mean and variance are Normal-InverseGamma."""
        position = self._positions.get(name, 0)
        if position not in self.active:
            return []
        j, (centre, scale) = self.active.searchsorted(position), self._checked_units()

        def point(estimate: Estimate) -> tuple[Array, Array]:
            law = self.cached(self._law, estimate)
            divisor = law.freedom if estimate.averages else law.mode_divisor(estimate, len(centre))
            return law.mu[:, j], law.psi[:, j, j] / divisor

        prior, posterior = (
            NormalParameters(law.mu[:, j], law.kappa, law.freedom / 2, law.psi[:, j, j] / 2)
            for law in (self.prior, self.posterior)
        )
        suffix = " of asinh" * (position in self._asinh[0])
        found = normal_marginals(prior, posterior, point, centre[j], scale[j])
        return [each._replace(name=each.name + suffix) for each in found]

    def axes(self) -> dict[str, tuple[str, list[str]]]:
        names = [str(self.columns[j]) for j in self.active]
        return {
            "mean": ("column", names),
            "covariance": ("pair", [f"{a}, {b}" for a in names for b in names]),
        }

    def _parameters(self, mean: Any, covariance: Any) -> Parameters:
        """Put (..., classes, columns) and (..., classes, columns, columns) in the user's units."""
        centre, scale = self._checked_units()
        covariance = covariance * np.outer(scale, scale)
        flat = covariance.reshape((*tuple(mean.shape)[:-1], len(scale) ** 2))
        return {
            "mean": (centre + scale * mean).swapaxes(-1, -2),
            "covariance": flat.swapaxes(-1, -2),
        }

    def _standard(self, parameters: Parameters) -> tuple[Any, Any]:
        centre, scale = self.units
        mean = (parameters["mean"].swapaxes(-1, -2) - centre) / scale
        covariance = (
            parameters["covariance"].swapaxes(-1, -2).reshape((*tuple(mean.shape), len(scale)))
        )
        return mean, covariance / np.outer(scale, scale)

    def draw_parameters(self, draws: int, rng: np.random.Generator, source: str) -> Parameters:
        law, width = self.prior if source == "prior" else self.posterior, len(self.active)
        # Bartlett's decomposition: the precision is F Fᵀ, with F = whitenerᵀ × a random triangle.
        triangle = np.tril(rng.standard_normal((draws, *law.psi.shape)), -1)
        squares = rng.chisquare(
            law.freedom[:, None] + np.arange(width)[::-1], (draws, *law.mu.shape)
        )
        triangle += np.sqrt(squares.clip(min=1e-12))[..., None] * np.eye(width)
        root = np.linalg.inv(law.whitener.swapaxes(1, 2) @ triangle).swapaxes(-1, -2)
        noise = rng.standard_normal((*squares.shape, 1)) / np.sqrt(law.kappa)[:, None, None]
        return self._parameters(law.mu + (root @ noise)[..., 0], root @ root.swapaxes(-1, -2))

    def log_likelihood(self, parameters: Parameters, data: Array, xp: ModuleType) -> Any:
        x, (mean, covariance) = data[:, :-1], self._standard(parameters)
        patterns, pattern = np.unique(~np.isnan(x), axis=0, return_inverse=True)
        parts = []
        for number, filled in enumerate(patterns):
            # A missing cell is given a unit variance of its own, and no distance.
            own = covariance * np.outer(filled, filled) + np.diag(~filled * 1.0)
            root = xp.linalg.cholesky(own)
            gaps = (np.nan_to_num(x[pattern == number]).T - mean[..., None]) * filled[:, None]
            log_det = xp.log((root * np.eye(len(filled))).sum(axis=-1)).sum(axis=-1, keepdims=True)
            squared = (xp.linalg.solve(root, gaps) ** 2).sum(axis=-2)
            parts.append(-log_det - (squared + filled.sum() * LOG_TWO_PI) / 2)
        places = np.argsort(np.argsort(pattern, kind="stable"))
        return xp.concatenate(parts, axis=-1)[..., places].swapaxes(-1, -2) + self._log_jacobian(x)

    def simulate(
        self, parameters: Parameters, classes: Array, rng: np.random.Generator, learned: float
    ) -> dict[Column, Any]:
        (mean, covariance), (centre, scale) = self._standard(parameters), self.units
        total, constant, _ = self.statistics.moments.pooled
        values = np.tile(np.where(total > 0, constant, np.nan), (len(classes), 1))
        for k in np.unique(classes) if len(self.active) else ():
            own = np.flatnonzero(classes == k)
            z = rng.multivariate_normal(mean[k], covariance[k], len(own), check_valid="ignore")
            values[np.ix_(own, self.active)] = centre + scale * z
        which, scales = self._asinh
        values[:, which] = scales * np.sinh(values[:, which].clip(-600, 600))
        return dict(zip(self.columns, values.T, strict=True))

    def to_pymc(self, prefix: str) -> Parameters:
        """PyMC has no inverse Wishart, so the precision is built by Bartlett's decomposition."""
        import pymc as pm
        import pytensor.tensor as pt

        law, (count, sample_mean, scatter), width = self.prior, self.sample, len(self.active)
        squares = pm.ChiSquared(f"{prefix}_diagonal", law.freedom[:, None] + np.arange(width)[::-1])
        triangle = pt.sqrt(squares)[..., None] * np.eye(width)
        if width > 1:
            rows, columns = np.tril_indices(width, -1)
            below = pm.Normal(f"{prefix}_below", shape=(self.n_classes, len(rows)))
            triangle = pt.set_subtensor(triangle[:, rows, columns], below)
        factor = (law.whitener[..., None] * triangle[:, :, None]).sum(axis=1)
        precision = (factor[:, :, None] * factor[:, None]).sum(axis=-1)
        mean = pm.MvNormal(
            f"{prefix}_standard_mean", law.mu, tau=precision * law.kappa[:, None, None]
        )
        gap = sample_mean - mean
        misfit = precision * (scatter + count[:, None, None] * gap[:, None] * gap[..., None])
        log_det = law.log_det - pt.log(squares).sum(axis=1)
        normaliser = count * (log_det + width * LOG_TWO_PI + 2 * np.log(self.units[1]).sum())
        jacobian = self.statistics.log_jacobian.sum()
        pm.Potential(f"{prefix}_likelihood", jacobian - (misfit.sum() + normaliser.sum()) / 2)
        return {
            name: pm.Deterministic(
                f"{prefix}_{name}", value, dims=(f"{prefix}_{self.axes()[name][0]}", "class")
            )
            for name, value in self._parameters(mean, pt.linalg.inv(precision)).items()
        }
