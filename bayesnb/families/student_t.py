"""The Student-t family. It has no sufficient statistics, so its term keeps the rows."""

from collections.abc import Iterator, Mapping
from dataclasses import dataclass, replace
from functools import cached_property
from types import ModuleType
from typing import Any, Self

import numpy as np
from scipy.special import gammaln

from bayesnb.families.base import Family, Smoothing
from bayesnb.families.gaussian import GaussianTerm
from bayesnb.families.interfaces import Parameters
from bayesnb.families.observed import STUDENT_T
from bayesnb.priors.densities import NU_RATE, NU_SHAPE, Sampled, StudentTRows
from bayesnb.priors.distributions import NormalInverseGamma
from bayesnb.statistics.moments import Moments
from bayesnb.support.checks import check_positive
from bayesnb.support.indexing import is_own, take_classes
from bayesnb.support.numerics import Array
from bayesnb.tables.table import Column, Columns, Table
from bayesnb.tables.target import Target

NORMAL_INTERQUARTILE_RANGE = 1.349


@dataclass(frozen=True, repr=False)
class StudentT(Family):
    """Numbers with outliers.

    x | class ~ StudentT(ν, μ, σ²), whose heavy tails resist outliers. Needs `MCMCNaiveBayes`.

    Parameters
    ----------
    nu : float, optional
        The degrees of freedom. By default each column learns its own, from ν ~ Gamma(2, 0.1).
    prior : NormalInverseGamma, or a dict of them by class, optional
        On μ and σ². The default is Gaussian's, but placed by the column's median and quartiles,
        which outliers do not move.

    Examples
    --------
    >>> StudentT(nu=4)
    StudentT(nu=4)
    """

    nu: float | None = None
    prior: NormalInverseGamma | Mapping[Any, NormalInverseGamma] | None = None
    _priors = (NormalInverseGamma,)
    _of_one_number = True

    def __post_init__(self) -> None:
        super().__post_init__()
        if self.nu is not None:
            check_positive("nu", self.nu)

    def _start(
        self, table: Table, columns: Columns, target: Target, smoothing: Smoothing
    ) -> "StudentTTerm":
        width = len(columns)
        values, members = np.zeros((0, width)), np.zeros((0, 0))
        return StudentTTerm(self, columns, Moments.empty(width), values, members)


@dataclass(frozen=True, eq=False)
class StudentTTerm(GaussianTerm):
    """`values` is (rows, columns), and `members` (rows, classes) holds each row's weight."""

    values: Array
    members: Array
    law = STUDENT_T

    @property
    def conjugate(self) -> bool:
        return False

    def observe(self, table: Table, target: Target) -> Self:
        members = is_own(target.codes, target.n_classes) * target.row_weights()[:, None]
        values = np.array(table.numbers(self.columns))
        return replace(super().observe(table, target), values=values, members=members)

    def with_classes(self, positions: Array) -> Self:
        return replace(
            super().with_classes(positions), members=take_classes(self.members, positions)
        )

    @cached_property
    def units(self) -> tuple[Array, Array]:
        centre, scale = (unit.copy() for unit in super().units)
        for j in np.flatnonzero(~self.statistics.constant):
            present = ~np.isnan(self.values[:, j])
            weights = self.members[present].sum(axis=1)
            low, centre[j], high = np.quantile(
                self.values[present, j], [0.25, 0.5, 0.75], weights=weights, method="inverted_cdf"
            )
            if high > low:
                scale[j] = (high - low) / NORMAL_INTERQUARTILE_RANGE
        return centre, scale

    def _default_mu(self) -> Array:
        return np.zeros(1)  # The median, which is the centre.

    def axes(self) -> dict[str, tuple[str, list[str]]]:
        return dict.fromkeys(["location", "scale"], ("column", list(map(str, self.columns))))

    def log_likelihood(self, parameters: Parameters, data: Array, xp: ModuleType) -> Any:
        centre, unit = self.units
        location, scale = (parameters["location"] - centre) / unit, parameters["scale"] / unit
        total = 0.0
        for j, x in enumerate(data.T[:, :, None]):
            nu = self.family.nu or parameters["nu"][:, j, None, None]
            z = (np.nan_to_num(x) - location[:, None, j]) / scale[:, None, j]
            height = gammaln((nu + 1) / 2) - gammaln(nu / 2) - 0.5 * np.log(np.pi * nu)
            height = height - np.log(parameters["scale"][:, None, j])
            total = total + ~np.isnan(x) * (height - (nu + 1) / 2 * np.log1p(z**2 / nu))
        return total

    def simulate(
        self, parameters: Parameters, classes: Array, rng: np.random.Generator, learned: float
    ) -> dict[Column, Any]:
        location, scale = parameters["location"][:, classes], parameters["scale"][:, classes]
        noise = rng.standard_t(self.family.nu or parameters["nu"][:, None], location.shape)
        return dict(zip(self.columns, location + scale * noise, strict=True))

    def add_priors(self, prefix: str) -> Parameters:
        import pymc as pm

        location, variance = self._add_normal_inverse_gamma(prefix, "location")
        dims = f"{prefix}_column", "class"
        scale = pm.Deterministic(f"{prefix}_scale", pm.math.sqrt(variance), dims=dims)
        parameters = {"location": location, "scale": scale}
        if self.family.nu is None:
            parameters["nu"] = pm.Gamma(f"{prefix}_nu", NU_SHAPE, NU_RATE, dims=dims[0])
        return parameters

    def _arguments(
        self, j: Any, theta: Parameters, classes: Any, xp: ModuleType
    ) -> tuple[Any, ...]:
        nu = self.family.nu or theta["nu"][j]
        return nu, theta["location"][j, classes], theta["scale"][j, classes]

    def faults(self, parameters: Parameters) -> Iterator[tuple[str, str]]:
        if (parameters["scale"] <= 0).any():
            yield "scale", "be positive"

    def _filled_cells(self) -> tuple[Array, tuple[Array, Array], Array]:
        """List the cells in standard units, with their columns and classes, and their weights."""
        centre, unit = self.units
        rows, columns = np.nonzero(~np.isnan(self.values) & self.active)
        x = (self.values[rows, columns] - centre[columns, 0]) / unit[columns, 0]
        return x, (columns, self.members.argmax(axis=1)[rows]), self.members.sum(axis=1)[rows]

    def density(self) -> Sampled:
        (centre, unit), (x, (columns, classes), weights) = self.units, self._filled_cells()

        def variables(drawn: Parameters) -> Parameters:
            location, variance = centre + unit * drawn["standard_mean"], drawn["standard_variance"]
            return drawn | {"location": location, "scale": unit * np.sqrt(variance)}

        own = columns * self.n_classes + classes
        return Sampled(StudentTRows(self.prior, x, own, weights, self.family.nu), variables)

    def to_pymc(self, prefix: str) -> Parameters:
        import pymc as pm
        import pytensor.tensor as pt

        dims = f"{prefix}_column", "class"
        mean, variance = self._priors_to_pymc(prefix)
        learned = {}
        if self.family.nu is None:
            learned["nu"] = pm.Gamma(f"{prefix}_nu", NU_SHAPE, NU_RATE, dims=dims[0])
        centre, unit = self.units
        x, own, weights = self._filled_cells()
        nu = learned["nu"][own[0]] if learned else self.family.nu
        logs = pm.logp(pm.StudentT.dist(nu=nu, mu=mean[own], lam=1 / variance[own]), x)
        pm.Potential(f"{prefix}_likelihood", (weights * logs).sum())
        return learned | {
            "location": pm.Deterministic(f"{prefix}_location", centre + unit * mean, dims=dims),
            "scale": pm.Deterministic(f"{prefix}_scale", unit * pt.sqrt(variance), dims=dims),
        }
