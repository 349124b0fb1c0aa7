"""What only some families do. A term declares each by inheriting from it."""

from abc import abstractmethod
from collections.abc import Callable, Iterator
from types import ModuleType
from typing import Any, NamedTuple, TypeAlias

import numpy as np

from bayesnb.families.base import FamilyTerm, Shares, Term
from bayesnb.families.observed import Observed
from bayesnb.priors.densities import Sampled
from bayesnb.priors.distributions import Prior
from bayesnb.priors.estimates import BAYES, Estimate
from bayesnb.support.numerics import Array
from bayesnb.support.shapley import shapley_values
from bayesnb.tables.table import Column, Columns, Table
from bayesnb.tables.target import Target

SHAPLEY_STEPS = 100
Parameters: TypeAlias = dict[str, Any]


class Marginal(NamedTuple):
    """One scalar parameter in every class. The distributions are SciPy's."""

    name: str
    prior: Any
    posterior: Any
    estimate: Callable[[Estimate], Array]


class HasKernel(FamilyTerm):
    """It has a compiled twin of `scores` for large input."""

    @abstractmethod
    def kernel_scores(
        self, table: Table, estimate: Estimate, left_out: Array | None
    ) -> Array | None:
        """Return the scores, with NaN in any row left to the formula; or None to leave all."""

    def kernel_cumulants(self, table: Table) -> Array | None:
        """Do `summed_cumulants` in the same way."""
        return None

    def summed_cumulants(self, table: Table) -> Array:
        total = self.kernel_cumulants(table) if self.repays_kernel(table) else None
        if total is None:
            return super().summed_cumulants(table)
        if np.isnan(total.min()):
            declined = np.flatnonzero(np.isnan(total).any(axis=(1, 2, 3, 4)))
            total[declined] = super().summed_cumulants(table.rows(declined))
        return total

    def repays_kernel(self, table: Table) -> bool:
        return table.large

    def scores(self, table: Table, estimate: Estimate, left_out: Target | None = None) -> Array:
        scores = None
        if self.repays_kernel(table) and (left_out is None or left_out.weights is None):
            scores = self.kernel_scores(
                table, estimate, None if left_out is None else left_out.codes
            )
        if scores is None:
            return super().scores(table, estimate, left_out)
        if np.isnan(scores.min()):
            declined = np.flatnonzero(np.isnan(scores).any(axis=1))
            own = left_out and left_out.rows(declined)
            scores[declined] = super().scores(table.rows(declined), estimate, own)
        return scores


class HasParameters(FamilyTerm):
    """It can list its parameters, for `summary`, `posterior` and the plots."""

    @abstractmethod
    def prior_of(self, name: Column) -> Prior | None:
        """Return the prior in force, with defaults worked out."""

    @abstractmethod
    def posterior_of(self, name: Column) -> Prior: ...

    @abstractmethod
    def marginals(self, name: Column) -> list[Marginal]: ...


class HasProgram(FamilyTerm):
    """Its parameters can be drawn whole, for `simulate`, ArviZ and PyMC."""

    @abstractmethod
    def axes(self) -> dict[str, tuple[str, list[str]]]:
        """Give each parameter its first axis: a name and labels. The second axis is the class."""

    @abstractmethod
    def draw_parameters(self, draws: int, rng: np.random.Generator, source: str) -> Parameters:
        """Draw from the "prior" or "posterior": arrays (draws, axis, classes), in users' units."""

    @abstractmethod
    def log_likelihood(self, parameters: Parameters, data: Any, xp: ModuleType) -> Any:
        """Return log p(row | class, θ), shape (..., rows, classes); `xp` is NumPy or PyTensor."""

    @abstractmethod
    def simulate(
        self, parameters: Parameters, classes: Array, rng: np.random.Generator, learned: float
    ) -> dict[Column, Any]:
        """Draw a row for each of `classes` at one θ. `learned` is the training rows' weight."""

    @abstractmethod
    def to_pymc(self, prefix: str) -> Parameters:
        """Add priors and likelihood to the open PyMC model, and return the parameters.

        The axes exist already, each named `prefix` + "_" + its name.
        """

    @abstractmethod
    def add_priors(self, prefix: str) -> Parameters:
        """Do `to_pymc` with no likelihood, and with no parameter integrated out."""

    @abstractmethod
    def observed(self, table: Table) -> Iterator[Observed]:
        """Describe the cells that training would count, in the user's units."""

    @abstractmethod
    def faults(self, parameters: Parameters) -> Iterator[tuple[str, str]]:
        """Name each parameter whose finite draws are out of range, with what they must do."""

    def density(self) -> Sampled | None:
        """Give a twin of `to_pymc` that needs no compiling, if the term is not conjugate."""
        return None

    def complete(self, sampled: Parameters, rng: np.random.Generator) -> Parameters:
        """Add draws of any parameters that `to_pymc` integrated out."""
        return sampled


class SharesByShapley(Term):
    """Its columns' scores do not add, so an explanation gives each column its Shapley value."""

    @property
    def line_names(self) -> Columns:
        return self.columns

    def split_among_columns(self, table: Table, value: Callable[[Array], Array]) -> Array:
        data = self.encoded(table)
        pairs = max(2, SHAPLEY_STEPS // len(self.columns))
        shares = shapley_values(
            lambda shown: value(self.hidden(data, shown)), len(self.columns), pairs
        )
        return shares.reshape(-1, *shares.shape[2:])

    def shares(
        self, table: Table, estimate: Estimate, finish: Callable[[Array], Array] = np.asarray
    ) -> Shares:
        scores = self.split_among_columns(
            table, lambda data: finish(self.log_predictive(data, estimate)[:, 0])
        )
        return self.label_lines(table, scores)

    def share_variances(self, table: Table) -> Array:
        return np.abs(
            self.split_among_columns(table, lambda data: self.variances(data).mean(axis=1))
        )

    def share_cumulants(self, table: Table) -> Array:
        """Approximate each share as Normal, with its Shapley part of the whole variance."""
        cumulants = np.zeros((table.n_rows * len(self.columns), 2, 3, self.n_classes))
        cumulants[:, :, 1] = variances = self.share_variances(table)[:, None]
        cumulants[:, :, 0] = self.shares(table, BAYES).score[:, None] + variances * [[-0.5], [0.5]]
        return cumulants

    def draw_shares(self, table: Table, chosen: Array, rng: np.random.Generator) -> Iterator[Array]:
        joins = chosen[:, None] == np.arange(self.n_classes)[:, None]
        for part in np.split(self.share_cumulants(table)[..., None], len(self.columns)):
            yield rng.normal(np.where(joins, part[:, 1, 0], part[:, 0, 0]), np.sqrt(part[:, 0, 1]))
