"""The fast paths of the Gaussian family."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np

from bayesnb.families.normal import (
    LogDensity,
    NormalCumulants,
    NormalParameters,
    Sample,
    mode_shift,
)
from bayesnb.priors.estimates import Estimate
from bayesnb.support.indexing import own_class, replace_own
from bayesnb.support.numerics import Array, divide


@dataclass(frozen=True, eq=False)
class PackedGaussian:
    """`silent` marks the columns that carry no evidence under this estimate."""

    units: tuple[Array, Array]
    sample: Sample
    posterior: NormalParameters
    estimate: Estimate
    predictive: LogDensity
    active: Array
    silent: Array

    def _packed(self, centre: Array, slope: Array, power: Array, height: Array) -> Array:
        arrays = [centre, slope, power, height - np.log(self.units[1])]
        return np.where(self.silent[:, None], 0.0, arrays)

    @cached_property
    def density(self) -> Array:
        return self._packed(*self.predictive[:4])

    @cached_property
    def order(self) -> Array:
        """Each class's columns, with equal powers side by side."""
        return np.argsort(self.density[2].T, kind="stable")

    @cached_property
    def left_out(self) -> Array | None:
        """Lay out the density without a row, or decline if other classes could move."""
        count, mean, squares = self.sample
        law = self.posterior
        if self.estimate.averages:
            return self._packed(*law.left_out_predictive(count)[:4])
        if not self.estimate.uses_prior:
            # Far above the variance floor, the MLE is the mode under a prior of no weight.
            if not (self.silent[:, None] | ((count >= 2) & (squares > 1e-5 * count))).all():
                return None
            law = NormalParameters(mean, count, count / 2, squares / 2)
        density = self._packed(*law.left_out_normal(mode_shift(self.estimate)))
        # A value that holds nearly all of its class's spread is left to the formula.
        reach = np.where(count >= 1, 0.999 * squares * divide(count - 1, count), -1.0)
        reach[~self.active] = np.inf
        return np.stack([*density, mean, reach]).transpose(2, 1, 0).copy()

    def scores(self, values: Array, own: Array | None) -> Array | None:
        from bayesnb.families.normal.kernels import left_out_sums, log_density_sums

        centre, scale = (unit[:, 0] for unit in self.units)
        if scale.min() < 1e-290 or (own is not None and self.left_out is None):
            return None
        rows, heavy_tailed = (values, centre, 1 / scale), self.estimate.averages
        scores = log_density_sums(*rows, self.density, self.order, heavy_tailed)
        if own is None:
            return scores
        if heavy_tailed:
            without = own_class(log_density_sums(*rows, self.left_out, self.order, True), own)
        else:
            without = left_out_sums(*rows, self.left_out, own)
        return replace_own(scores, own, without)

    def cumulants(self, values: Array, parts: NormalCumulants) -> Array | None:
        from bayesnb.families.normal.kernels import cumulant_sums

        centre, scale = (unit[:, 0] for unit in self.units)
        if scale.min() < 1e-290:
            return None
        packed = np.array([*parts[:3], *parts.polynomials.reshape(18, *parts.mu.shape)]).T.copy()
        sums = cumulant_sums(values, centre, np.where(self.active, 1 / scale, np.nan), packed)
        return sums.transpose(3, 0, 1, 2)[:, None]
