"""The MultivariateGaussian family. Like Gaussian, it works in standard units."""

from collections.abc import Callable, Iterator, Mapping
from dataclasses import KW_ONLY, dataclass, field, replace
from functools import cached_property, reduce
from itertools import compress, repeat
from types import ModuleType
from typing import Any

import numpy as np
import pandas as pd

from bayesnb.families import Family, JointTerm, Smoothing, group_name
from bayesnb.families.contract import FamilyTerm, Marginal, Parameters, Spread
from bayesnb.families.normal import NormalParameters, normal_misfit
from bayesnb.families.normal.gaussian import DEFAULT_PRIOR, Gaussian, GaussianTerm, normal_marginals
from bayesnb.families.outcomes import NORMAL_FREEDOM, Outcomes, Setting, of_nothing, of_student_t
from bayesnb.families.program import Law, Observed
from bayesnb.families.statistics import check_counts
from bayesnb.families.wishart import (
    JointLeftOut,
    JointSample,
    PooledPrior,
    PoolingRules,
    WishartParameters,
)
from bayesnb.families.wishart.program import (
    NormalRows,
    add_prior,
    draw_mean_and_covariance,
    joint_log_density,
    sample_log_likelihood,
)
from bayesnb.families.wishart.scatter import Scatter
from bayesnb.priors import (
    NormalInverseGamma,
    NormalInverseWishart,
    check_freedom,
    each_prior,
    map_priors,
)
from bayesnb.priors.estimates import Estimate
from bayesnb.support.blocks import blocks, in_threads, serial_blas
from bayesnb.support.checks import check_positive, listed, shown, unknown, warn
from bayesnb.support.deferred import pm, pt
from bayesnb.support.labelled import FrozenDict, positions_of
from bayesnb.support.numerics import Array, divide
from bayesnb.support.shapley import MOST_EXACT_PLAYERS, orders
from bayesnb.tables import Column, Columns, Table
from bayesnb.tables.target import Target

MOST_COLUMNS = 1000
FARTHEST_VALUE = 1e60
MOST_CHECKED_ROWS = 5000
# Bounds on the time of an explanation. benchmarks/auto_bayes.py shows how close its shares come.
MOST_ORDER_PAIRS, SHAPLEY_OPERATIONS = 128, 2**27
# In standard deviations: Cohen's "small" effect, and one that chance all but never gives.
LEAST_BIAS, LEAST_Z_SCORE = 0.2, 4.0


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
class MultivariateGaussianTerm(JointTerm, FamilyTerm):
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

    def reusable_families(self, order: Columns) -> Iterator[tuple[Column, Any]]:
        """If the columns come in another order, the prior needs their labels."""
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
        if estimate.uses_prior:
            return self.posterior
        return self.sample.maximum_likelihood(self.variance_floor)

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

    @serial_blas
    def line_scores(
        self, table: Table, estimate: Estimate, finish: Callable[[Array], Array] = np.asarray
    ) -> Array:
        """Correlated columns need many orders, and one Cholesky factor serves a whole order.

        The units' Jacobian is left out, since it is the same in every class.
        """
        if (width := len(self.active)) <= MOST_EXACT_PLAYERS:
            return super().line_scores(table, estimate, finish)
        x, law = self.encoded(table)[:, :-1], self.cached(self._law, estimate)
        names = tuple(self.columns[j] for j in self.active)
        every = orders(names, int(np.clip(SHAPLEY_OPERATIONS // width**3, 2, MOST_ORDER_PAIRS)))
        shares = np.zeros((len(self.columns), len(x), self.n_classes))
        patterns, pattern = np.unique(~np.isnan(x), axis=0, return_inverse=True)
        for number in np.flatnonzero(patterns.any(axis=1)):
            rows, filled = np.flatnonzero(pattern.ravel() == number), patterns[number]
            gains = np.zeros((width, len(rows), self.n_classes))
            for order in every[filled[every]].reshape(len(every), -1):
                found = law.marginal(order).leading_distances(x[rows][:, order])
                scores = finish(law.log_density(found, estimate)).reshape(-1, *gains.shape[1:])
                gains[order] += np.diff(scores, axis=0, prepend=0)
            shares[np.ix_(self.active, rows)] = gains / len(every)
        return shares.reshape(-1, self.n_classes)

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

    def draw(self, data: Array, chosen: Array, rng: np.random.Generator) -> Array:
        return self.posterior.draw(self.posterior.distances(data[:, :-1]), chosen, rng)

    def posterior_of(self, name: Column) -> NormalInverseWishart:
        if not len(self.active):
            raise ValueError(
                f"The columns {listed(self.columns)} have not varied in any complete row."
            )
        law, (centre, scale) = self.posterior, self._checked_units()
        columns = tuple(self.columns[j] for j in self.active)
        psi, nu = law.psi * scale * scale[:, None], law.freedom + len(columns) - 1
        return NormalInverseWishart(centre + scale * law.mu, law.kappa, nu, psi, columns)

    def _checked_units(self) -> tuple[Array, Array]:
        if fault := self._margins._unit_fault(self.columns):
            raise ValueError(fault)
        return self.units

    def prior_of(self, name: Column) -> Any:
        if self.family.prior:
            return self.family.prior
        return f"pooled: strength {self.default.strength:.3g}, ridge {self.default.ridge:.2g}"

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

    def predictive_text(self, name: Column, k: int, value: str) -> str:
        return f"MultivariateGaussian averaged over {self.posterior_of(name)[k]!r}"

    def outcomes(self, j: int, setting: Setting) -> Outcomes:
        if j not in self.active:
            return of_nothing(self.n_classes)
        estimate, i = setting.estimate, self.active.searchsorted(j)
        law = self.cached(self._law, estimate)
        x = self.encoded(setting.row)[0, :-1]
        known = np.flatnonzero(~np.isnan(x))
        gap, link = x[known] - law.mu[:, known], law.psi[:, known, i]
        solved = np.linalg.solve(law.psi[:, known][:, :, known], np.stack([gap, link], axis=2))
        centre = law.mu[:, i] + (link * solved[..., 0]).sum(axis=1)
        alone = law.psi[:, i, i]
        spread = (alone - (link * solved[..., 1]).sum(axis=1)).clip(1e-12 * alone)
        if estimate.averages:
            freedom = law.freedom + len(known)
            spread *= (1 + 1 / law.kappa + (gap * solved[..., 0]).sum(axis=1)) / freedom
        else:
            freedom = np.full(len(centre), NORMAL_FREEDOM)
            spread /= law.mode_divisor(estimate, len(x))
        values, mass = of_student_t(freedom, centre, np.sqrt(spread), setting.points)
        values = self.units[0][i] + self.units[1][i] * values
        if scale := (self.family.asinh or {}).get(self.columns[j]):
            values = scale * np.sinh(values.clip(-600, 600))
        return Outcomes(values, mass)

    @property
    def filled(self) -> Array:
        return self.statistics.moments.count

    def spread(self, table: Table) -> Spread:
        x, (count, mean, scatter) = self.encoded(table)[:, :-1], self.sample
        # Only complete rows were learned. But a column that is now empty must not hide the others.
        present = ~np.isnan(x).all(axis=0)
        x = np.where(np.isnan(x[:, present]).any(axis=1, keepdims=True), np.nan, x)
        columns, variance = [self.columns[j] for j in self.active], np.einsum("kjj->jk", scatter)
        return Spread(columns, x, count + 0 * variance, mean.T, divide(variance, count))

    def misfit(self, x: Array, classes: Array) -> tuple[Array, Array]:
        size, chance = normal_misfit(x, classes)
        size[self._asinh[0]] = np.nan
        return size, chance

    def warn_of_first_rows(self, table: Table, target: Target) -> None:
        size = min(table.n_rows, MOST_CHECKED_ROWS)
        rows = np.random.default_rng(0).choice(table.n_rows, size, replace=False)
        x = table.rows(rows).numbers(self.columns)
        some = ~np.isnan(x).all(axis=1)
        x, classes = x[some], target.codes[rows][some]
        if not (lost := np.isnan(x).sum(axis=1) > 0).any():
            return
        biased = np.zeros(len(self.columns), bool)
        for own in (classes == k for k in np.unique(classes)):
            biased |= _biased(x[own], lost[own])
        if lost.mean() > 0.5 or biased.any():
            unlike = f" They differ in {listed(compress(self.columns, biased))}, which biases it."
            warn(
                "MultivariateGaussian learns only from rows that have all of its columns, and "
                f"{lost.mean():.0%} do not.{unlike * bool(biased.any())} Take "
                f"{shown(self.columns[np.isnan(x).sum(axis=0).argmax()])}, which is most often "
                "empty, out of the group."
            )

    def axes(self) -> dict[str, tuple[str, list[str]]]:
        names = [str(self.columns[j]) for j in self.active]
        pairs = [f"{a}, {b}" for a in names for b in names]
        return {"mean": ("column", names), "covariance": ("pair", pairs)}

    def _parameters(self, mean: Any, covariance: Any) -> Parameters:
        """Put (..., classes, columns) and (..., classes, columns, columns) in the user's units."""
        centre, scale = self._checked_units()
        mean, covariance = centre + scale * mean, covariance * np.outer(scale, scale)
        flat = covariance.reshape((*tuple(mean.shape)[:-1], len(scale) ** 2))
        return {"mean": mean.swapaxes(-1, -2), "covariance": flat.swapaxes(-1, -2)}

    def _standard(self, parameters: Parameters) -> tuple[Any, Any]:
        centre, scale = self.units
        mean = (parameters["mean"].swapaxes(-1, -2) - centre) / scale
        flat = parameters["covariance"].swapaxes(-1, -2)
        return mean, flat.reshape((*tuple(mean.shape), len(scale))) / np.outer(scale, scale)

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
        empty = map(pt.as_tensor, (self.prior.mu, self.prior.psi))
        own = self._parameters(*(add_prior(prefix, self.prior) if len(self.active) else empty))
        return {
            key: pm.Deterministic(f"{prefix}_{key}", own[key], dims=(f"{prefix}_{axis}", "class"))
            for key, (axis, _) in self.axes().items()
        }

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

    def out_of_range(self, parameters: Parameters) -> Iterator[tuple[str, str]]:
        _, covariance = self._standard(parameters)
        symmetric = np.allclose(covariance, covariance.swapaxes(-1, -2), atol=1e-6)
        if not symmetric or (np.linalg.eigvalsh(covariance) <= 0).any():
            yield "covariance", "be symmetric and positive definite"

    def to_pymc(self, prefix: str) -> Parameters:
        parameters = self.add_priors(prefix)
        if len(self.active):
            logs = sample_log_likelihood(self.sample, *self._standard(parameters))
            pm.Potential(f"{prefix}_likelihood", logs + self._learned_jacobian())
        return parameters


def _biased(x: Array, lost: Array) -> Array:
    """Mark the columns whose mean rank moves clearly, and far, when some rows are left out."""
    ranks = pd.DataFrame(x).rank()
    filled, kept = ranks.count().to_numpy(), max(1, int((~lost).sum()))
    shift = ((ranks[~lost].mean() - ranks.mean()) / ranks.std()).abs().to_numpy()
    return (shift > LEAST_BIAS) & (shift**2 > LEAST_Z_SCORE**2 * (1 / kept - 1 / filled.clip(1)))
