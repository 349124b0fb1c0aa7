"""The MultivariateGaussian family. Like Gaussian, it works in standard units."""

from collections.abc import Iterator, Mapping
from dataclasses import KW_ONLY, dataclass, field, replace
from functools import cached_property, reduce
from itertools import repeat
from types import ModuleType
from typing import Any

import numpy as np

from bayesnb.families.base import Family, Smoothing, group_name
from bayesnb.families.gaussian import DEFAULT_PRIOR, Gaussian, GaussianTerm, normal_marginals
from bayesnb.families.interfaces import (
    HasParameters,
    HasProgram,
    Marginal,
    Parameters,
    SharesByShapley,
)
from bayesnb.families.observed import Law, Observed
from bayesnb.priors.by_class import each_prior, map_priors
from bayesnb.priors.distributions import NormalInverseGamma
from bayesnb.priors.estimates import Estimate
from bayesnb.priors.inverse_wishart import NormalInverseWishart, check_freedom
from bayesnb.priors.normal_model import NormalParameters
from bayesnb.priors.pooled import PooledPrior, PoolingRules
from bayesnb.priors.wishart_left_out import JointLeftOut
from bayesnb.priors.wishart_model import JointSample, WishartParameters
from bayesnb.priors.wishart_program import (
    NormalRows,
    add_likelihood,
    add_prior,
    draw_mean_and_covariance,
    joint_log_density,
)
from bayesnb.statistics.limits import check_counts
from bayesnb.statistics.scatter import Scatter
from bayesnb.support.blocks import blocks, in_threads, serial_blas
from bayesnb.support.checks import check_positive, listed, shown, unknown
from bayesnb.support.labelled import FrozenDict, positions_of
from bayesnb.support.numerics import Array
from bayesnb.tables.table import Column, Columns, Table
from bayesnb.tables.target import Target

MOST_COLUMNS = 1000
FARTHEST_VALUE = 1e60


@dataclass(frozen=True, repr=False)
class MultivariateGaussian(Family):
    """Several correlated columns of numbers: x | class ~ Normal(μ, Σ).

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
    _: KW_ONLY
    pooling: PoolingRules = field(default_factory=PoolingRules)
    # As in `GaussianTerm`, whose default prior tells which classes are narrow.
    default_prior: NormalInverseGamma = DEFAULT_PRIOR
    most_variances: float = GaussianTerm.most_variances
    variance_floor: float = GaussianTerm.variance_floor
    unbounded = True

    @property
    def names(self) -> Columns:
        return [group_name(self.columns)]

    def passed_on(self, order: Columns) -> Iterator[tuple[Column, Any]]:
        """In another order of columns, the prior needs their labels."""
        if tuple(filter(self._positions.__contains__, order)) == tuple(self.columns):
            return self.by_column()
        prior = map_priors(
            self.family.prior, lambda p: replace(p, columns=p.columns or self.columns)
        )
        return zip(self.columns, repeat(replace(self.family, prior=prior)))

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
        return GaussianTerm(
            Gaussian(),
            self.columns,
            self.statistics.moments,
            default_prior=self.default_prior,
            most_variances=self.most_variances,
        )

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
        beta, family = self._margins.prior.beta[self.active].T, self.family
        narrowed = np.where(beta < self.default_prior.beta, beta, np.inf)
        return PooledPrior.of(self.sample, narrowed, family.strength, family.ridge, self.pooling)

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
        data[:, -1] = ~np.isnan(values.min(axis=1)) if np.isnan(values.min(initial=0)) else 1
        if len(self.active) < len(self.columns):
            values = values[:, self.active]
        with np.errstate(over="ignore"):
            np.divide(values - centre, scale, out=data[:, :-1])
        return data.clip(-FARTHEST_VALUE, FARTHEST_VALUE, out=data)

    def hidden(self, data: Array, shown: Array) -> Array:
        return np.where(np.append(shown[self.active], True), data, np.nan)

    def score_width(self, data: Array, left_out: Target | None) -> int:
        # A wide group still needs many rows at a time, to keep the matrix products efficient.
        return min(max(data.shape[1], self.n_classes), 128)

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
            own = left_out.rows(learned)
            scores[learned] = self._left_out(estimate).scores(x[learned], own.codes, own.by_class())
        return (scores + self._log_jacobian(x))[:, None]

    def _left_out(self, estimate: Estimate) -> JointLeftOut:
        slopes = self.default.slopes * np.isnan(self.given("nu"))[:, None] * estimate.uses_prior
        law = self.cached(self._law, estimate)
        return JointLeftOut(law, self.prior, self.sample, slopes, estimate, self.variance_floor)

    def _learned_jacobian(self) -> float:
        per_row = np.log(self.units[1]).sum()
        return float((self.statistics.log_jacobian - self.sample.count * per_row).sum())

    def log_evidence(self) -> float:
        return float(self.prior.log_evidence(self.sample).sum()) + self._learned_jacobian()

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
        law = self.prior if source == "prior" else self.posterior
        return self._parameters(*draw_mean_and_covariance(law, draws, rng))

    def log_likelihood(self, parameters: Parameters, data: Array, xp: ModuleType) -> Any:
        x = data[:, :-1]
        return joint_log_density(x, *self._standard(parameters), xp) + self._log_jacobian(x)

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

    def add_priors(self, prefix: str) -> Parameters:
        import pytensor.tensor as pt

        if not len(self.active):
            return self._named(prefix, *map(pt.as_tensor, (self.prior.mu, self.prior.psi)))
        return self._named(prefix, *add_prior(prefix, self.prior))

    def observed(self, table: Table) -> Iterator[Observed]:
        x, (centre, scale) = table.numbers(self.columns), self.units
        rows = np.flatnonzero(~np.isnan(x).any(axis=1))

        def arguments(theta: Parameters, classes: Any, xp: ModuleType) -> tuple[Any, ...]:
            mean, covariance = self._standard(theta)
            root = xp.linalg.cholesky(covariance)
            by_class = centre + scale * mean, root * scale[:, None], xp.linalg.inv(root) / scale
            return tuple(values[classes] for values in by_class)

        if len(rows) and len(self.active):
            names = [self.columns[j] for j in self.active]
            law = NormalRows(np.array([(self.family.asinh or {}).get(c, 0.0) for c in names]))
            name, values = f"{names[0]} to {names[-1]}", x[np.ix_(rows, self.active)]
            yield Observed(name, rows, values, Law(law.add, law.draw), arguments, "column")

    def faults(self, parameters: Parameters) -> Iterator[tuple[str, str]]:
        _, covariance = self._standard(parameters)
        symmetric = np.allclose(covariance, covariance.swapaxes(-1, -2), atol=1e-6)
        if not symmetric or (np.linalg.eigvalsh(covariance) <= 0).any():
            yield "covariance", "be symmetric and positive definite"

    def to_pymc(self, prefix: str) -> Parameters:
        parameters = self.add_priors(prefix)
        if len(self.active):
            mean, covariance = self._standard(parameters)
            add_likelihood(prefix, mean, covariance, self.sample, self._learned_jacobian())
        return parameters

    def _named(self, prefix: str, *standard: Any) -> Parameters:
        import pymc as pm

        return {
            name: pm.Deterministic(
                f"{prefix}_{name}", value, dims=(f"{prefix}_{self.axes()[name][0]}", "class")
            )
            for name, value in self._parameters(*standard).items()
        }
