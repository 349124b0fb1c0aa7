"""The shortest way to declare a family: one number a cell, whose statistics are sums.

Leaving a row out subtracts its summands, and a prediction is a ratio of two marginal likelihoods.
So batches, leave-one-out, intervals and draws all follow from a few formulas on the sums.
"""

from abc import abstractmethod
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from functools import cached_property, partial, reduce
from types import ModuleType
from typing import Any, Self

import numpy as np

from bayesnb.families.contract import FamilyTerm, Parameters
from bayesnb.families.program import Observed, filled_cells
from bayesnb.families.statistics import Sums
from bayesnb.priors.estimates import Estimate
from bayesnb.support.blocks import blocks
from bayesnb.support.deferred import pm, pt
from bayesnb.support.indexing import where_chosen
from bayesnb.support.numerics import Array
from bayesnb.tables import Column, Columns, Table
from bayesnb.tables.target import Target

# The first three derivatives at 0 of the quartic through five points, one step apart.
_DERIVATIVES = np.linalg.inv(np.vander(np.arange(5.0), increasing=True))[1:4] * [[1], [2], [6]]


@dataclass(frozen=True, eq=False)
class CellSums(Sums):
    """`values` is (columns, sums, classes). The first sum counts the filled cells."""

    def minus(self, other: Self, columns: Columns) -> Self:
        """Only that count must not turn negative."""
        rows = Sums(self.values[:, :1]).minus(Sums(other.values[:, :1]), columns).values
        rest = (self.values - other.values)[:, 1:] * (rows > 0)
        return replace(self, values=np.hstack([rows, rest]))


@dataclass(frozen=True, eq=False)
class SummedTerm(FamilyTerm):
    """A conjugate family of single columns.

    In the methods to write, `sums` unpacks into the number of cells and then each summand's total.
    Those and the parameters end in the axes (columns, classes), and may have more before them.
    """

    statistics: CellSums
    unbounded = True

    @staticmethod
    @abstractmethod
    def summands(x: Array) -> Sequence[Array]:
        """List the functions of a cell that the likelihood adds up."""

    @abstractmethod
    def log_likelihood_of(self, sums: Any, parameters: Parameters, xp: ModuleType) -> Any:
        """Return log p(cells | θ), for cells with these sums. `xp` is NumPy or PyTensor."""

    @abstractmethod
    def log_marginal(self, sums: Array) -> Array:
        """Return log p(cells), with θ integrated out under the prior."""

    @abstractmethod
    def mode(self, sums: Array, estimate: Estimate) -> Parameters:
        """Return the single θ that "mle", "map" or "map-constrained" takes."""

    @abstractmethod
    def draw_given(self, sums: Array, rng: np.random.Generator) -> Parameters:
        """Draw one θ from the posterior, for each entry of the sums."""

    @abstractmethod
    def draw_cells(self, parameters: Parameters, rng: np.random.Generator) -> Array:
        """Draw one cell for each entry of the parameters."""

    # What follows from those.

    @classmethod
    def empty(cls, family: Any, columns: Columns, statistics: type = CellSums) -> Self:
        """Give a term with no classes yet."""
        size = 1 + len(cls.summands(np.ones(0)))
        return cls(family, columns, statistics(np.zeros((len(columns), size, 0))))

    @cached_property
    def sums(self) -> Array:
        return self.statistics.values.swapaxes(0, 1)

    @property
    def filled(self) -> Array:
        return self.sums[0]

    def _sums_of(self, data: Array) -> Array:
        """Give what each cell adds, which is 0 for an empty one: (sums, rows, columns)."""
        present = ~np.isnan(data)
        return np.where(present, [present, *self.summands(data)], 0.0)

    def count(self, table: Table, target: Target) -> CellSums:
        def of_block(rows: slice) -> Array:
            added = self._sums_of(self.encode(table.rows(rows)))
            return np.stack(list(map(target.rows(rows).sums, added)), axis=1)

        parts = blocks(table.n_rows, len(self.columns), 2**18)
        return replace(self.statistics, values=reduce(np.add, map(of_block, parts)))

    def point(self, estimate: Estimate, sums: Array | None = None) -> Parameters:
        """Under "mle", a class with no cells takes those of all the classes."""
        if estimate.averages:
            return super().point(estimate)
        sums = self.sums if sums is None else sums
        if not estimate.uses_prior:
            sums = np.where(sums[0] > 0, sums, sums.sum(axis=-1, keepdims=True))
        with np.errstate(divide="ignore", invalid="ignore"):
            return self.mode(sums, estimate)

    def check(self, estimate: Estimate) -> None:
        super().check(estimate)
        if estimate.constrained:  # `mode` raises if there is none.
            self.point(estimate)

    def log_predictive_given(self, added: Array, sums: Array, estimate: Estimate) -> Array:
        """Score cells that would add these sums."""
        if estimate.averages:
            return self.log_marginal(sums + added) - self.log_marginal(sums)
        with np.errstate(divide="ignore", invalid="ignore"):
            return self.log_likelihood_of(added, self.point(estimate, sums), np)

    def log_predictive(
        self, data: Array, estimate: Estimate, left_out: Target | None = None
    ) -> Array:
        added, sums = self._sums_of(data)[..., None], self.sums[:, None]
        unlearned: Any = False
        if left_out is not None:
            rest = sums - added * left_out.by_class()[:, None]
            # A sum of terms that are not negative shows a row that was never in it.
            positive = (sums >= 0) & (added >= 0) & self.positive_sums[:, None, None, None]
            unlearned = (positive & (rest < -1e-9)).any(axis=0)
            sums = np.where(positive, rest.clip(min=0), rest) * (rest[0] > 1e-9)
        scores = self.log_predictive_given(added, sums, estimate)
        scores = np.where((added[0] > 0) & ~np.isnan(scores), scores, 0.0)
        return np.where(unlearned, np.nan, scores)

    @property
    def positive_sums(self) -> Array:
        """Mark the sums that cannot be negative."""
        return np.arange(len(self.sums)) == 0

    def log_evidence(self) -> float:
        return float(self.log_marginal(self.sums).sum())

    def cumulants(self, data: Array) -> Array:
        """Adding a cell t times multiplies the marginal by E[p(cell | θ)^t].

        So the log marginal generates the cumulants. Finite differences give its derivatives.
        """
        added, sums = self._sums_of(data)[..., None], self.sums[:, None]
        # It curves over about as many rows as there are, and sooner for a surprising cell.
        surprise = np.abs(self.log_marginal(sums + added) - self.log_marginal(sums))
        step = 0.01 * (sums[0] + 1) / (1 + surprise)
        logs = [
            [self.log_marginal(sums + (joined + i * step) * added) for i in range(5)]
            for joined in (0, 1)
        ]
        slopes = np.einsum("di,jirck->rcjdk", _DERIVATIVES, logs)
        slopes /= step[:, :, None, None] ** np.arange(1, 4)[:, None]
        slopes[..., 1, :] = slopes[..., 1, :].clip(min=0)
        return slopes * added[0][:, :, None, None]

    def draw_size(self, data: Array) -> int:
        return data.size

    def draw(self, data: Array, chosen: Array, rng: np.random.Generator) -> Array:
        added = self._sums_of(data)[:, None, ..., None]
        sums = self.sums[:, None, None] + np.zeros((chosen.shape[1], 1, 1, 1))

        def scores(given: Array) -> Array:
            logs = self.log_likelihood_of(added, self.draw_given(given, rng), np)
            return np.einsum("drck->rkd", np.where(added[0] > 0, logs, 0.0))

        return where_chosen(chosen, scores(sums + added), scores(sums))

    def draw_parameters(self, draws: int, rng: np.random.Generator, source: str) -> Parameters:
        sums = self.sums * (source == "posterior")
        return self.draw_given(sums[:, None].repeat(draws, axis=1), rng)

    def log_likelihood(self, parameters: Parameters, data: Array, xp: ModuleType) -> Any:
        by_row = {name: values[..., None, :, :] for name, values in parameters.items()}
        return self.log_likelihood_of(self._sums_of(data)[..., None], by_row, xp).sum(axis=-2)

    def simulate(
        self, parameters: Parameters, classes: Array, rng: np.random.Generator, learned: float
    ) -> dict[Column, Any]:
        of_rows = {name: values[:, classes] for name, values in parameters.items()}
        return dict(zip(self.columns, self.draw_cells(of_rows, rng), strict=True))

    def to_pymc(self, prefix: str) -> Parameters:
        parameters = self.add_priors(prefix)
        logs = self.log_likelihood_of(self.sums, parameters, pt)
        pm.Potential(f"{prefix}_likelihood", logs.sum())
        return parameters

    def observed(self, table: Table) -> Iterator[Observed]:
        """The `law` takes the parameters in the order of `draw_given`."""

        def arguments(j: Any, theta: Parameters, classes: Any, xp: ModuleType) -> tuple[Any, ...]:
            return tuple(theta[name][j, classes] for name in self.axes())

        x = self.encode(table)
        for name, rows, j in filled_cells(self.columns, ~np.isnan(x)):
            yield Observed(name, rows, x[rows, j], self.law, partial(arguments, j))
