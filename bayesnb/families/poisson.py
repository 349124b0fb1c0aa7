"""The Poisson family."""

from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from functools import cached_property
from types import ModuleType
from typing import Any, Self

import numpy as np
from scipy import sparse, stats
from scipy.special import chdtrc, gammaln

from bayesnb.families import Family, Smoothing
from bayesnb.families.contract import SMALLEST_CLASS, Marginal, Parameters, Spread
from bayesnb.families.hierarchy import (
    ConditionalPosterior,
    Hierarchy,
    at_draws,
    draw_log_gamma,
    pooling_figures,
)
from bayesnb.families.outcomes import Outcomes, Setting, of_counts
from bayesnb.families.program import POISSON, Observed
from bayesnb.families.statistics import NEGATIVE, Sums, refuse_to_forget
from bayesnb.families.summed import CellSums, SummedTerm
from bayesnb.priors import Gamma
from bayesnb.priors.estimates import MAP, Estimate
from bayesnb.support.checks import shown
from bayesnb.support.deferred import pm, pt
from bayesnb.support.indexing import distinct_entries, table_sums, where_chosen
from bayesnb.support.numerics import (
    SMALLEST,
    Array,
    divide,
    log_gamma_cumulants,
    log_gamma_draws,
    log_rising,
)
from bayesnb.tables import Column, Columns, Table, refuse_where
from bayesnb.tables.target import Target


@dataclass(frozen=True, eq=False)
class EventCounts(CellSums):
    """`values` is (columns, 3, classes): the sums of 1, of x and of log x!."""

    def minus(self, other: Self, columns: Columns) -> Self:
        left = Sums(self.values[:, :2]).minus(Sums(other.values[:, :2]), columns).values
        without_rows = (left[:, 1] > 0) & (left[:, 0] == 0)
        refuse_to_forget(without_rows, lambda j: self.describe(j, columns), NEGATIVE)
        return type(self)(np.hstack([left, self.values[:, 2:] - other.values[:, 2:]]))


@dataclass(frozen=True, repr=False)
class Poisson(Family):
    """A count, such as visits in a month.

    x | class ~ Poisson(λ). The exact predictive is a negative binomial.

    Parameters
    ----------
    prior : Gamma, or a dict of them by class, optional
        The default is weak and follows the column's mean over all classes:
        shape = 1, rate = (rows + 1) / (sum + 1).

    Examples
    --------
    >>> import bayesnb as bnb
    >>> model = bnb.NaiveBayes(bnb.Poisson(bnb.Gamma(1, 1))).fit([[0], [1], [6]], ["a", "a", "b"])
    >>> model.posterior(0)
    Gamma(shape=[2, 7], rate=[3, 2])
    """

    prior: Gamma | Mapping[Any, Gamma] | None = None
    _priors = (Gamma,)
    _of_one_number = True

    def _start(
        self, table: Table, columns: Columns, target: Target, smoothing: Smoothing
    ) -> "PoissonTerm":
        return PoissonTerm.empty(self, columns, EventCounts)


def _log_negative_binomial(x: Array, log_factorial: Array, shape: Array, rate: Array) -> Array:
    return log_rising(shape, x) - shape * np.log1p(1 / rate) - x * np.log1p(rate) - log_factorial


@dataclass(frozen=True, eq=False)
class GammaPosterior(ConditionalPosterior):
    """The Gamma of a Poisson's rate."""

    shape: Array
    rate: Array

    def log_predictive(self, x: Array) -> Array:
        distinct, place = np.unique(x, return_inverse=True)
        x = distinct[:, None, None]
        return _log_negative_binomial(x, gammaln(x + 1), self.shape, self.rate)[place]

    def draw_scores(self, x: Array, picks: Array, joins: Array, rng: np.random.Generator) -> Array:
        x = x[:, None, None]
        logs = draw_log_gamma(at_draws(self.shape, picks) + joins * x, rng)
        logs -= np.log(at_draws(self.rate, picks) + joins)
        return x * logs - np.exp(logs)

    def draw_parameters(self, rng: np.random.Generator) -> Array:
        return np.exp(draw_log_gamma(self.shape, rng))[None] / self.rate


class GammaHierarchy(Hierarchy):
    """A group's rate ~ Gamma(strength, strength / the population's rate)."""

    variables = "rate", "strength"

    @staticmethod
    def statistics_of(term: Any, split: Any) -> Array:
        return split.values[:, :2].swapaxes(0, 1)

    def evidence(self, population: Parameters) -> Any:
        mean, shape = population["rate"][:, None], population["strength"][:, None, None]
        rows, events = self.statistics
        evidence = pt.gammaln(shape + events) - pt.gammaln(shape) + events * pt.log(mean / shape)
        return (evidence - (shape + events) * pt.log1p(rows * mean / shape)).sum()

    def add_groups(self, prefix: str, population: Parameters, n_groups: int) -> Parameters:
        mean, shape = population["rate"][:, None], population["strength"][:, None, None]
        dims = f"{prefix}_column", "group_name", "class"
        return {"rate": pm.Gamma(f"group_{prefix}_rate", shape, shape / mean, dims=dims)}

    def conditional(self, population: Parameters, j: int, own: Array) -> ConditionalPosterior:
        mean, shape = (population[name][j] for name in self.variables)
        rows, events = own[:, j, :, None]
        return GammaPosterior(shape + events, shape / mean + rows)

    def parameters(self, population: Parameters, j: int, own: Array) -> dict[str, Array]:
        mean, shape = (population[name][j] for name in self.variables)
        rows, events = own[:, j]
        return {"rate": pooling_figures(mean, divide(events, rows, np.nan), shape / mean, rows)}


@dataclass(frozen=True, eq=False)
class PoissonTerm(SummedTerm):
    """Under λ ~ Gamma(shape, rate), the posterior is Gamma(shape + events, rate + rows)."""

    # The shape of the default prior, whose mean follows the column's.
    default_shape: float = 1.0
    is_continuous = False
    law = POISSON
    hierarchy = GammaHierarchy

    def encode(self, table: Table) -> Array:
        x = table.numbers(self.columns)
        bad = (x < 0) | (x > np.floor(x))
        refuse_where(bad, x, self.columns, "a count must be a whole number and not negative")
        return np.minimum(x, 1e150)

    @staticmethod
    def summands(x: Array) -> list[Array]:
        return [x, gammaln(x + 1)]

    @property
    def positive_sums(self) -> Array:
        return np.array([True, True, False])

    @cached_property
    def prior(self) -> tuple[Array, Array]:
        rows, events, _ = self.sums
        rate = self.default_shape * (rows.sum(axis=1) + 1) / (events.sum(axis=1) + 1)
        shape = np.full(rows.shape, self.default_shape)
        return self.given("shape", shape), self.given("rate", rate[:, None])

    def _updated(self, sums: Array) -> tuple[Array, Array]:
        return self.prior[0] + sums[1], self.prior[1] + sums[0]

    @cached_property
    def posterior(self) -> tuple[Array, Array]:
        return self._updated(self.sums)

    def log_likelihood_of(self, sums: Any, parameters: Parameters, xp: ModuleType) -> Any:
        (rows, events, log_factorials), rate = sums, parameters["rate"]
        return events * xp.log(rate + (events == 0)) - rows * rate - log_factorials

    def log_marginal(self, sums: Array) -> Array:
        (shape, rate), (new_shape, new_rate) = self.prior, self._updated(sums)
        normalisers = shape * np.log(rate) - new_shape * np.log(new_rate)
        return log_rising(shape, sums[1]) + normalisers - sums[2]

    def mode(self, sums: Array, estimate: Estimate) -> Parameters:
        shape, rate = self._updated(sums) if estimate.uses_prior else (sums[1], sums[0])
        if estimate.constrained and (shape < 1).any():
            column = self.columns[np.argwhere(shape < 1)[0, -2]]
            raise ValueError(
                f"Column {shown(column)} has no constrained mode: its Gamma posterior's shape is "
                f'{shape.min():g}, below 1. Use estimate="map", or a prior shape of 1 or more.'
            )
        return {"rate": (shape - estimate.constrained) / rate}

    def draw_given(self, sums: Array, rng: np.random.Generator) -> Parameters:
        shape, rate = self._updated(sums)
        return {"rate": np.exp(log_gamma_draws(shape, 1, rng)[..., 0]) / rate}

    def draw_cells(self, parameters: Parameters, rng: np.random.Generator) -> Array:
        return np.asarray(rng.poisson(parameters["rate"]))

    def add_priors(self, prefix: str) -> Parameters:
        return {"rate": pm.Gamma(f"{prefix}_rate", *self.prior, dims=(f"{prefix}_column", "class"))}

    def observed(self, table: Table) -> Iterator[Observed]:
        for each in super().observed(table):
            yield each._replace(values=each.values.clip(max=2**62).astype(np.int64))

    def out_of_range(self, parameters: Parameters) -> Iterator[tuple[str, str]]:
        if (parameters["rate"] < 0).any():
            yield "rate", "not be negative"

    # The rest is exact, or faster, where the defaults would approximate.

    def log_predictive_given(self, added: Array, sums: Array, estimate: Estimate) -> Array:
        if not estimate.averages:
            return super().log_predictive_given(added, sums, estimate)
        return _log_negative_binomial(added[1], added[2], *self._updated(sums))

    def log_likelihood(self, parameters: Parameters, data: Array, xp: ModuleType) -> Any:
        rate, x = parameters["rate"], np.nan_to_num(data)
        linear = xp.matmul(x, xp.log(rate + SMALLEST)) - xp.matmul(~np.isnan(data) * 1.0, rate)
        return linear - gammaln(x + 1).sum(axis=1, keepdims=True)

    def _distinct(self, data: Array) -> tuple[sparse.csr_array, Array, Array]:
        present = ~np.isnan(data)
        starts = np.append(0, present.sum(axis=1).cumsum())
        return distinct_entries(starts, np.nonzero(present)[1], data[present])

    def draw_size(self, data: Array) -> int:
        return len(self.columns) + len(self._distinct(data)[1])

    def draw(self, data: Array, chosen: Array, rng: np.random.Generator) -> Array:
        holds, columns, x = self._distinct(data)
        draws = chosen.shape[1]
        shape, rate = self.posterior
        gammas = log_gamma_draws(shape, draws, rng)[columns]
        with_row = np.logaddexp(gammas, log_gamma_draws(x, draws, rng)[:, None])
        x, rate = x[:, None, None], rate[columns, :, None]
        apart, joined = (
            table_sums(holds, x * logs - np.exp(logs))
            for logs in (gammas - np.log(rate), with_row - np.log1p(rate))
        )
        return where_chosen(chosen, joined, apart)

    def cumulants(self, data: Array) -> Array:
        """They are the derivatives at 0 of lnΓ(shape + xt) − (shape + xt) ln(rate + t)."""
        x, joined = data[:, :, None, None], np.array([[0.0], [1.0]])
        shape, rate = self.posterior[0][:, None] + joined * x, self.posterior[1][:, None] + joined
        psi, psi1, psi2 = np.moveaxis(log_gamma_cumulants(shape), -2, 0)
        with np.errstate(over="ignore", invalid="ignore"):
            mean = x * (psi - np.log(rate)) - shape / rate
            variance = x**2 * psi1 - 2 * x / rate + shape / rate**2
            third = x**3 * psi2 + 3 * x / rate**2 - 2 * shape / rate**3
        return np.where(np.isnan(x[..., None]), 0.0, np.stack([mean, variance, third], axis=3))

    def prior_of(self, name: Column) -> Gamma:
        return self.family.prior or Gamma(*(v[self.columns.index(name), 0] for v in self.prior))

    def posterior_of(self, name: Column) -> Gamma:
        return Gamma(*(values[self.columns.index(name)] for values in self.posterior))

    def marginals(self, name: Column) -> list[Marginal]:
        j = self.columns.index(name)
        prior, posterior = (
            stats.gamma(a[j], scale=1 / b[j]) for a, b in (self.prior, self.posterior)
        )

        def estimated(how: Estimate) -> Array:
            return self.point(MAP if how.averages else how)["rate"][j]  # The mean is that mode.

        return [Marginal("rate", prior, posterior, estimated)]

    def predictive_text(self, name: Column, k: int, value: str) -> str:
        law: Any = self.posterior_of(name)[k]
        return f"NegativeBinomial(n {law.shape:.6g}, p {law.rate / (law.rate + 1):.8g})"

    def outcomes(self, j: int, setting: Setting) -> Outcomes:
        if setting.estimate.averages:
            shape, rate = (parameter[j] for parameter in self.posterior)
            return of_counts(stats.nbinom, (shape, rate / (rate + 1)), setting.points)
        # log P(0) is minus the rate.
        rate = -self.log_predictive(np.zeros((1, len(self.columns))), setting.estimate)[0, j]
        return of_counts(stats.poisson, (rate.clip(min=0),), setting.points)

    def spread(self, table: Table) -> Spread:
        """Real counts often vary more than a Poisson's, so the variance is a geometric's."""
        rows, rate = self.filled, divide(self.sums[1], self.filled)
        variance = (rate + rate**2).clip(min=divide(1, rows.sum(axis=1, keepdims=True), 1.0))
        x = table.numbers(self.columns).clip(-1e100, 1e100)
        return Spread(self.columns, x, rows, rate, variance)

    def misfit(self, x: Array, classes: Array) -> tuple[Array, Array]:
        """Test whether the variance differs from the mean."""
        excess, variance, total = np.zeros((3, x.shape[1]))
        for k in np.flatnonzero(np.bincount(classes) >= SMALLEST_CLASS):
            own = x[classes == k]
            n, events = (~np.isnan(own)).sum(axis=0), np.nansum(own, axis=0)
            freedom, mean = (n - 1) * (np.minimum(n, events) >= SMALLEST_CLASS), divide(events, n)
            excess += (freedom > 0) * divide(np.nansum((own - mean) ** 2, axis=0), mean)
            variance += freedom * (2 + divide(1, mean))
            total += freedom
        ratio = divide(excess, total, 1.0).clip(min=1e-3)
        size = (ratio - 1 - np.log(ratio)) / 2
        return size, chdtrc(1, 2 * size * divide(2 * total**2, variance))
