"""What only some families do. A term declares each by inheriting from it."""

from abc import abstractmethod
from collections.abc import Callable
from types import ModuleType
from typing import Any, NamedTuple, TypeAlias

import numpy as np

from bayesnb.families.base import FamilyTerm
from bayesnb.priors.distributions import Prior
from bayesnb.priors.estimates import Estimate
from bayesnb.support.numerics import Array
from bayesnb.tables.table import Column, Table
from bayesnb.tables.target import Target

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

    def complete(self, sampled: Parameters, rng: np.random.Generator) -> Parameters:
        """Add draws of any parameters that `to_pymc` integrated out."""
        return sampled
