"""The Poisson family."""

from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from functools import cached_property, partial, reduce
from types import ModuleType
from typing import Any

import numpy as np
from scipy import sparse
from scipy.special import gammaln, xlogy

from bayesnb.families.base import Family, Smoothing
from bayesnb.families.interfaces import HasParameters, HasProgram, Marginal, Parameters
from bayesnb.families.observed import POISSON, Observed, filled_cells
from bayesnb.priors.distributions import Gamma
from bayesnb.priors.estimates import Estimate
from bayesnb.statistics.event_counts import EventCounts
from bayesnb.support.blocks import blocks
from bayesnb.support.checks import shown
from bayesnb.support.indexing import distinct_entries, table_sums, where_chosen
from bayesnb.support.numerics import (
    SMALLEST,
    Array,
    divide,
    log_gamma_cumulants,
    log_gamma_draws,
    log_rising,
)
from bayesnb.tables.table import Column, Columns, Table, refuse_where
from bayesnb.tables.target import Target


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
        return PoissonTerm(self, columns, EventCounts(np.zeros((len(columns), 3, 0))))


@dataclass(frozen=True, eq=False)
class PoissonTerm(HasParameters, HasProgram):
    """Under λ ~ Gamma(shape, rate), the posterior is Gamma(shape + events, rate + rows).

    The statistics hold `rows`, `events` and `log_factorials`: the weighted sums of 1, x and log x!.
    They and the parameters have shape (columns, classes), and encoded rows (rows, columns).
    """

    statistics: EventCounts
    # The shape of the default prior, whose mean follows the column's.
    default_shape: float = 1.0
    unbounded = True

    def count(self, table: Table, target: Target) -> EventCounts:
        parts = blocks(table.n_rows, len(self.columns), 2**18)
        each = (EventCounts.of(self.encode(table.rows(p)), target.rows(p)) for p in parts)
        return reduce(EventCounts.plus, each)

    @cached_property
    def prior(self) -> tuple[Array, Array]:
        rows, events = self.statistics.rows, self.statistics.events
        rate = self.default_shape * (rows.sum(axis=1) + 1) / (events.sum(axis=1) + 1)
        return self.given("shape", np.full(rows.shape, self.default_shape)), self.given(
            "rate", rate[:, None]
        )

    @cached_property
    def posterior(self) -> tuple[Array, Array]:
        return self.prior[0] + self.statistics.events, self.prior[1] + self.statistics.rows

    def check(self, estimate: Estimate) -> None:
        super().check(estimate)
        if estimate.constrained:
            self._rate(self.statistics.rows, self.statistics.events, estimate)

    def _rate(self, rows: Array, events: Array, estimate: Estimate) -> Array:
        if not estimate.uses_prior:
            pooled = divide(events.sum(-1, keepdims=True), rows.sum(-1, keepdims=True), np.nan)
            return divide(events, rows, pooled)
        shape = self.prior[0] + events - estimate.constrained
        if (shape < 0).any():
            column = self.columns[np.argwhere(shape < 0)[0, -2]]
            raise ValueError(
                f"Column {shown(column)} has no constrained mode: its Gamma posterior's shape is "
                f'{shape.min() + 1:g}, below 1. Use estimate="map", or a prior shape of 1 or more.'
            )
        return shape / (self.prior[1] + rows)

    def encode(self, table: Table) -> Array:
        x = table.numbers(self.columns)
        bad = (x < 0) | (x > np.floor(x))
        refuse_where(bad, x, self.columns, "a count must be a whole number and not negative")
        return np.minimum(x, 1e150)

    def log_predictive(
        self, data: Array, estimate: Estimate, left_out: Target | None = None
    ) -> Array:
        present = ~np.isnan(data)[:, :, None]
        x = np.nan_to_num(data)[:, :, None]
        rows, events = self.statistics.rows, self.statistics.events
        unlearned = False
        if left_out is not None:
            own = left_out.by_class()[:, None, :] * present
            rows, events = rows - own, events - own * x
            unlearned = (rows < -1e-9) | (events < -1e-9)
            rows, events = rows.clip(min=0), events.clip(min=0)
        if estimate.averages:
            shape, rate = self.prior[0] + events, self.prior[1] + rows
            scores = log_rising(shape, x) - shape * np.log1p(1 / rate) - x * np.log1p(rate)
        else:
            rate = self._rate(rows, events, estimate)
            scores = xlogy(x, rate) - rate
        scores = np.where(present & ~np.isnan(scores), scores - gammaln(x + 1), 0.0)
        return np.where(unlearned, np.nan, scores)

    def _distinct(self, data: Array) -> tuple[sparse.csr_array, Array, Array]:
        present = ~np.isnan(data)
        starts = np.append(0, present.sum(axis=1).cumsum())
        return distinct_entries(starts, np.nonzero(present)[1], data[present])

    def draw_size(self, data: Array) -> int:
        return len(self.columns) + len(self._distinct(data)[1])

    def draw(self, data: Array, chosen: Array, rng: np.random.Generator, weights: Array) -> Array:
        holds, columns, x = self._distinct(data)
        draws = chosen.shape[1]
        shape, rate = self.posterior
        gammas = log_gamma_draws(shape, draws, rng)[columns]
        with_row = np.logaddexp(gammas, log_gamma_draws(x, draws, rng)[:, None])
        rate = rate[columns, :, None]
        apart, joined = (
            table_sums(
                holds, (x[:, None, None] * logs - np.exp(logs)) * weights[columns, None, None]
            )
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
        from scipy import stats

        j = self.columns.index(name)
        prior, posterior = (
            stats.gamma(a[j], scale=1 / b[j]) for a, b in (self.prior, self.posterior)
        )
        rows, events = self.statistics.rows, self.statistics.events
        return [Marginal("rate", prior, posterior, lambda how: self._rate(rows, events, how)[j])]

    def log_evidence(self) -> float:
        (shape, rate), (new_shape, new_rate) = self.prior, self.posterior
        logs = (
            log_rising(shape, self.statistics.events)
            + shape * np.log(rate)
            - new_shape * np.log(new_rate)
        )
        return float((logs - self.statistics.log_factorials).sum())

    def axes(self) -> dict[str, tuple[str, list[str]]]:
        return {"rate": ("column", list(map(str, self.columns)))}

    def draw_parameters(self, draws: int, rng: np.random.Generator, source: str) -> Parameters:
        shape, rate = self.prior if source == "prior" else self.posterior
        return {"rate": np.exp(np.moveaxis(log_gamma_draws(shape, draws, rng), -1, 0)) / rate}

    def log_likelihood(self, parameters: Parameters, data: Array, xp: ModuleType) -> Any:
        rate, x = parameters["rate"], np.nan_to_num(data)
        linear = xp.matmul(x, xp.log(rate + SMALLEST)) - xp.matmul(~np.isnan(data) * 1.0, rate)
        return linear - gammaln(x + 1).sum(axis=1, keepdims=True)

    def simulate(
        self, parameters: Parameters, classes: Array, rng: np.random.Generator, learned: float
    ) -> dict[Column, Any]:
        return dict(zip(self.columns, rng.poisson(parameters["rate"][:, classes]), strict=True))

    def add_priors(self, prefix: str) -> Parameters:
        import pymc as pm

        return {"rate": pm.Gamma(f"{prefix}_rate", *self.prior, dims=(f"{prefix}_column", "class"))}

    def observed(self, table: Table) -> Iterator[Observed]:
        def arguments(j: Any, theta: Parameters, classes: Any, xp: ModuleType) -> tuple[Any, ...]:
            return (theta["rate"][j, classes],)

        x = self.encode(table)
        for name, rows, j in filled_cells(self.columns, ~np.isnan(x)):
            counts = x[rows, j].clip(max=2**62).astype(np.int64)
            yield Observed(name, rows, counts, POISSON, partial(arguments, j))

    def faults(self, parameters: Parameters) -> Iterator[tuple[str, str]]:
        if (parameters["rate"] < 0).any():
            yield "rate", "not be negative"

    def to_pymc(self, prefix: str) -> Parameters:
        import pymc as pm
        import pytensor.tensor as pt

        rate = self.add_priors(prefix)["rate"]
        rows, events, factorials = self.statistics.values.swapaxes(0, 1)
        pm.Potential(
            f"{prefix}_likelihood", (events * pt.log(rate) - rows * rate - factorials).sum()
        )
        return {"rate": rate}
