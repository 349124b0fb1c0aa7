"""The Poisson family."""

from dataclasses import dataclass, replace
from functools import cached_property
from types import ModuleType
from typing import Any, Self

import numpy as np
from scipy import sparse
from scipy.special import gammaln, xlogy

from bayesnb.blocks import blocks
from bayesnb.checks import shown
from bayesnb.families.base import (
    Family,
    Marginal,
    Parameters,
    ParametricTerm,
    Smoothing,
    subtract_counts,
    take_classes,
    where_chosen,
)
from bayesnb.families.lookup import distinct_entries, draw_sums
from bayesnb.inputs.table import Column, Columns, Table, refuse_where
from bayesnb.inputs.target import Target
from bayesnb.numerics import SMALLEST, Array, divide, log_gamma_draws, log_rising
from bayesnb.priors import Gamma


@dataclass(frozen=True, repr=False)
class Poisson(Family):
    """x | class ~ Poisson(λ). The exact predictive is a negative binomial.

    Parameters
    ----------
    prior : Gamma, optional
        The default is weak and follows the column's mean over all classes:
        shape = 1, rate = (rows + 1) / (sum + 1).

    Examples
    --------
    >>> import bayesnb as bnb
    >>> model = bnb.NaiveBayes(bnb.Poisson(bnb.Gamma(1, 1))).fit([[0], [1], [6]], ["a", "a", "b"])
    >>> model.posterior(0)
    Gamma(shape=[2, 7], rate=[3, 2])
    """

    prior: Gamma | None = None
    _priors = (Gamma,)

    def _start(
        self, table: Table, columns: Columns, target: Target, smoothing: Smoothing
    ) -> "PoissonTerm":
        return PoissonTerm(self, columns, np.zeros((3, len(columns), 0)))


@dataclass(frozen=True, eq=False)
class PoissonTerm(ParametricTerm):
    """`sums` stacks three (columns, classes) arrays: of 1, of x and of log x!."""

    sums: Array
    unbounded = True

    @property
    def n_classes(self) -> int:
        return self.sums.shape[2]

    def summarise(self, table: Table, target: Target) -> Self:
        sums = np.zeros((3, len(self.columns), target.n_classes))
        for rows in blocks(table.n_rows, len(self.columns), 2**18):
            data = self.read(table.rows(rows))
            x = np.nan_to_num(data)
            sums += [target.rows(rows).sums(v) for v in (~np.isnan(data) * 1.0, x, gammaln(x + 1))]
        return replace(self, sums=sums)

    def plus(self, other: Self) -> Self:
        return replace(self, sums=self.sums + other.sums)

    def minus(self, other: Self) -> Self:
        count, total = (
            subtract_counts(mine, theirs, lambda j: f"column {shown(self.columns[j])}")
            for mine, theirs in zip(self.sums[:2], other.sums[:2], strict=True)
        )
        # A sum cannot outlive its rows.
        subtract_counts(
            total * 0, total * (count == 0), lambda j: f"column {shown(self.columns[j])}"
        )
        return replace(self, sums=np.stack([count, total, self.sums[2] - other.sums[2]]))

    def with_classes(self, positions: Array) -> Self:
        return replace(self, sums=take_classes(self.sums, positions))

    def select(self, columns: Columns) -> Self:
        positions = [self.columns.index(column) for column in columns]
        return replace(self, columns=tuple(columns), sums=self.sums[:, positions])

    @cached_property
    def before(self) -> tuple[Array, Array]:
        count, total, _ = self.sums
        if (prior := self.prior) is not None:
            shape, rate = prior.shape, prior.rate
        else:
            shape, rate = 1.0, ((count.sum(axis=1) + 1) / (total.sum(axis=1) + 1))[:, None]
        return np.full(count.shape, shape), np.full(count.shape, rate)

    @cached_property
    def after(self) -> tuple[Array, Array]:
        return self.before[0] + self.sums[1], self.before[1] + self.sums[0]

    def check(self, estimate: str) -> None:
        super().check(estimate)
        if estimate == "map-constrained":
            self._rate(self.sums[0], self.sums[1], estimate)

    def _rate(self, count: Array, total: Array, estimate: str) -> Array:
        if estimate == "mle":
            pooled = divide(total.sum(-1, keepdims=True), count.sum(-1, keepdims=True), np.nan)
            return divide(total, count, pooled)
        shape = self.before[0] + total - (estimate == "map-constrained")
        if (shape < 0).any():
            column = self.columns[np.argwhere(shape < 0)[0, -2]]
            raise ValueError(
                f"Column {shown(column)} has no constrained mode: its Gamma posterior's shape is "
                f'{shape.min() + 1:g}, below 1. Use estimate="map", or a prior shape of 1 or more.'
            )
        return shape / (self.before[1] + count)

    def read(self, table: Table) -> Array:
        x = table.numbers(self.columns)
        bad = (x < 0) | (x > np.floor(x))
        refuse_where(bad, x, self.columns, "a count must be a whole number and not negative")
        return np.minimum(x, 1e150)

    def ignored(self, table: Table) -> tuple[Array, Array]:
        missing = np.isnan(self.read(table)).sum(axis=1)
        return missing, np.zeros_like(missing)

    def column_scores(self, data: Array, estimate: str, left_out: Target | None = None) -> Array:
        present = ~np.isnan(data)[:, :, None]
        x = np.nan_to_num(data)[:, :, None]
        count, total, _ = self.sums
        unlearned = False
        if left_out is not None:
            own = left_out.by_class()[:, None, :] * present
            count, total = count - own, total - own * x
            unlearned = (count < -1e-9) | (total < -1e-9)
            count, total = count.clip(min=0), total.clip(min=0)
        if estimate == "bayes":
            shape, rate = self.before[0] + total, self.before[1] + count
            scores = log_rising(shape, x) - shape * np.log1p(1 / rate) - x * np.log1p(rate)
        else:
            rate = self._rate(count, total, estimate)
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
        shape, rate = self.after
        gammas = log_gamma_draws(shape, draws, rng)[columns]
        with_row = np.logaddexp(gammas, log_gamma_draws(x, draws, rng)[:, None])
        rate = rate[columns, :, None]
        apart, joined = (
            draw_sums(
                holds, (x[:, None, None] * logs - np.exp(logs)) * weights[columns, None, None]
            )
            for logs in (gammas - np.log(rate), with_row - np.log1p(rate))
        )
        return where_chosen(chosen, joined, apart)

    def prior_of(self, name: Column) -> Gamma:
        return self.family.prior or Gamma(*(v[self.columns.index(name), 0] for v in self.before))

    def posterior(self, name: Column) -> Gamma:
        return Gamma(*(values[self.columns.index(name)] for values in self.after))

    def marginals(self, name: Column) -> list[Marginal]:
        from scipy import stats

        j = self.columns.index(name)
        prior, posterior = (stats.gamma(a[j], scale=1 / b[j]) for a, b in (self.before, self.after))
        count, total, _ = self.sums
        return [Marginal("rate", prior, posterior, lambda how: self._rate(count, total, how)[j])]

    def log_evidence(self) -> float:
        (shape, rate), (new_shape, new_rate) = self.before, self.after
        logs = log_rising(shape, self.sums[1]) + shape * np.log(rate) - new_shape * np.log(new_rate)
        return float((logs - self.sums[2]).sum())

    def axes(self) -> dict[str, tuple[str, list[str]]]:
        return {"rate": ("column", list(map(str, self.columns)))}

    def draw_parameters(self, draws: int, rng: np.random.Generator, source: str) -> Parameters:
        shape, rate = self.before if source == "prior" else self.after
        return {"rate": np.exp(np.moveaxis(log_gamma_draws(shape, draws, rng), -1, 0)) / rate}

    def scores_at(self, parameters: Parameters, data: Array, xp: ModuleType) -> Any:
        rate, x = parameters["rate"], np.nan_to_num(data)
        linear = xp.matmul(x, xp.log(rate + SMALLEST)) - xp.matmul(~np.isnan(data) * 1.0, rate)
        return linear - gammaln(x + 1).sum(axis=1, keepdims=True)

    def simulate(
        self, parameters: Parameters, classes: Array, rng: np.random.Generator, learned: float
    ) -> dict[Column, Any]:
        return dict(zip(self.columns, rng.poisson(parameters["rate"][:, classes]), strict=True))

    def to_pymc(self, prefix: str) -> Parameters:
        import pymc as pm
        import pytensor.tensor as pt

        rate = pm.Gamma(f"{prefix}_rate", *self.before, dims=(f"{prefix}_column", "class"))
        count, total, factorials = self.sums
        pm.Potential(
            f"{prefix}_likelihood", (total * pt.log(rate) - count * rate - factorials).sum()
        )
        return {"rate": rate}
