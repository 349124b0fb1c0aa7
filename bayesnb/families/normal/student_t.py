"""The Student-t family. It has no sufficient statistics, so its term keeps the rows."""

from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from functools import cached_property
from types import ModuleType
from typing import Any

import numpy as np
from scipy.special import gammaln

from bayesnb.families import Family, Smoothing
from bayesnb.families.contract import Parameters, RowsTerm
from bayesnb.families.normal.gaussian import GaussianTerm
from bayesnb.families.normal.moments import Moments
from bayesnb.families.program import STUDENT_T
from bayesnb.priors import NormalInverseGamma
from bayesnb.support.checks import check_positive
from bayesnb.support.deferred import pm, pt
from bayesnb.support.numerics import Array
from bayesnb.tables import Column, Columns, Table
from bayesnb.tables.target import Target

# The distance between a standard Normal's quartiles.
NORMAL_INTERQUARTILE_RANGE = 1.349
# The Gamma prior on the degrees of freedom that Juárez and Steel (2010) propose.
NU_SHAPE, NU_RATE = 2.0, 0.1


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
class StudentTTerm(GaussianTerm, RowsTerm):
    values: Array
    members: Array
    law = STUDENT_T
    hierarchy = None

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
        total, log_gamma = 0.0, getattr(xp, "gammaln", gammaln)
        for j, x in enumerate(data.T[:, :, None]):
            nu = self.family.nu or parameters["nu"][..., j, None, None]
            z = (np.nan_to_num(x) - location[..., None, j, :]) / scale[..., None, j, :]
            height = log_gamma((nu + 1) / 2) - log_gamma(nu / 2) - 0.5 * xp.log(np.pi * nu)
            height = height - xp.log(parameters["scale"][..., None, j, :])
            total = total + ~np.isnan(x) * (height - (nu + 1) / 2 * xp.log1p(z**2 / nu))
        return total

    def simulate(
        self, parameters: Parameters, classes: Array, rng: np.random.Generator, learned: float
    ) -> dict[Column, Any]:
        location, scale = parameters["location"][:, classes], parameters["scale"][:, classes]
        noise = rng.standard_t(self.family.nu or parameters["nu"][:, None], location.shape)
        return dict(zip(self.columns, location + scale * noise, strict=True))

    def add_priors(self, prefix: str) -> Parameters:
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
        # Predictive draws repeat ν for each class.
        nu = self.family.nu or theta["nu"][(j, classes)[: theta["nu"].ndim]]
        return nu, theta["location"][j, classes], theta["scale"][j, classes]

    def misfit(self, x: Array, classes: Array) -> tuple[Array, Array]:
        """There is no test, since this term does not hold the draws that give it its shape."""
        return np.full(x.shape[1], np.nan), np.full(x.shape[1], np.nan)

    def out_of_range(self, parameters: Parameters) -> Iterator[tuple[str, str]]:
        if (parameters["scale"] <= 0).any():
            yield "scale", "be positive"

    def to_pymc(self, prefix: str) -> Parameters:
        dims = f"{prefix}_column", "class"
        mean, variance = self._priors_to_pymc(prefix)
        learned = {}
        if self.family.nu is None:
            learned["nu"] = pm.Gamma(f"{prefix}_nu", NU_SHAPE, NU_RATE, dims=dims[0])
        centre, unit = self.units
        rows, columns = np.nonzero(~np.isnan(self.values) & self.active)
        x = (self.values[rows, columns] - centre[columns, 0]) / unit[columns, 0]
        # One flat index, since PyTensor 2 has no compiled code for a pair of them.
        own = columns * self.n_classes + self.members.argmax(axis=1)[rows]
        # Measurements are rounded, so many cells are equal. Each distinct one is scored once.
        _, first, same = np.unique([own, x], axis=1, return_index=True, return_inverse=True)
        weights = np.bincount(same.ravel(), self.members.sum(axis=1)[rows])
        x, own, columns = x[first], own[first], columns[first]
        nu = self.family.nu or learned["nu"][columns if len(self.columns) > 1 else 0]
        scale = pt.sqrt(variance).ravel()
        z = (x - mean.ravel()[own]) / scale[own]
        heights = np.bincount(own, weights, len(self.columns) * self.n_classes) * pt.log(scale)
        logs = weights * pm.logp(pm.StudentT.dist(nu), z)
        pm.Potential(f"{prefix}_likelihood", logs.sum() - heights.sum())
        return learned | {
            "location": pm.Deterministic(f"{prefix}_location", centre + unit * mean, dims=dims),
            "scale": pm.Deterministic(f"{prefix}_scale", unit * pt.sqrt(variance), dims=dims),
        }
