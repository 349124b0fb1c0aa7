"""The multivariate Normal model with its parameters spelled out, for draws and for PyMC.

A mean is (..., classes, columns), and a covariance (..., classes, columns, columns). Both programs
build the precision by Bartlett's decomposition: F Fᵀ, with F = whitenerᵀ × a random triangle.
"""

from dataclasses import dataclass
from types import ModuleType
from typing import Any

import numpy as np

from bayesnb.families.wishart import JointSample, WishartParameters
from bayesnb.support.deferred import pm, pt
from bayesnb.support.numerics import LOG_TWO_PI, Array


def _diagonal_freedom(law: WishartParameters) -> Array:
    return law.freedom[:, None] + np.arange(law.mu.shape[1])[::-1]


def draw_mean_and_covariance(
    law: WishartParameters, draws: int, rng: np.random.Generator
) -> tuple[Array, Array]:
    triangle = np.tril(rng.standard_normal((draws, *law.psi.shape)), -1)
    squares = rng.chisquare(_diagonal_freedom(law), (draws, *law.mu.shape))
    triangle += np.sqrt(squares.clip(min=1e-12))[..., None] * np.eye(law.mu.shape[1])
    root = np.linalg.inv(law.whitener.swapaxes(1, 2) @ triangle).swapaxes(-1, -2)
    noise = rng.standard_normal((*squares.shape, 1)) / np.sqrt(law.kappa)[:, None, None]
    return law.mu + (root @ noise)[..., 0], root @ root.swapaxes(-1, -2)


def joint_log_density(x: Array, mean: Any, covariance: Any, xp: ModuleType) -> Any:
    """Return log Normal(filled cells), (..., rows, classes); `xp` is NumPy or PyTensor."""
    patterns, pattern = np.unique(~np.isnan(x), axis=0, return_inverse=True)
    parts = []
    for number, filled in enumerate(patterns):
        # A missing cell is given a unit variance of its own, and no distance.
        root = xp.linalg.cholesky(covariance * np.outer(filled, filled) + np.diag(~filled * 1.0))
        gaps = (np.nan_to_num(x[pattern == number]).T - mean[..., None]) * filled[:, None]
        log_det = xp.log((root * np.eye(len(filled))).sum(axis=-1)).sum(axis=-1, keepdims=True)
        squared = (xp.linalg.solve(root, gaps) ** 2).sum(axis=-2)
        parts.append(-log_det - (squared + filled.sum() * LOG_TWO_PI) / 2)
    places = np.argsort(np.argsort(pattern, kind="stable"))
    return xp.concatenate(parts, axis=-1)[..., places].swapaxes(-1, -2)


def _log_normal(value: Any, mu: Any, precision: Any, log_det: Any) -> Any:
    gap = value - mu
    squared = (precision * gap[..., None] * gap[..., None, :]).sum(axis=(-1, -2))
    return (log_det - squared - gap.shape[-1] * LOG_TWO_PI) / 2


def _draw_normal(mu: Array, precision: Array, log_det: Array, rng: Any, size: Any) -> Array:
    noise = rng.standard_normal((*(size or precision.shape[:-2]), mu.shape[-1], 1))
    return mu + np.linalg.solve(np.linalg.cholesky(precision).swapaxes(-1, -2), noise)[..., 0]


def add_prior(prefix: str, law: WishartParameters) -> tuple[Any, Any]:
    """Add the mean and the covariance to the open model. PyMC has no inverse Wishart."""
    n_classes, width = law.mu.shape
    squares = pm.ChiSquared(f"{prefix}_diagonal", _diagonal_freedom(law))
    triangle = pt.sqrt(squares)[..., None] * np.eye(width)
    if width > 1:
        rows, columns = np.tril_indices(width, -1)
        below = pm.Normal(f"{prefix}_below", shape=(n_classes, len(rows)))
        triangle = pt.set_subtensor(triangle[:, rows, columns], below)
    factor = (law.whitener[..., None] * triangle[:, :, None]).sum(axis=1)
    precision = (factor[:, :, None] * factor[:, None]).sum(axis=-1)
    log_det = pt.log(squares).sum(axis=1) - law.log_det
    # PyMC's MvNormal would invert and factorise again the precision that was just built.
    mean = pm.CustomDist(
        f"{prefix}_standard_mean",
        law.mu,
        precision * law.kappa[:, None, None],
        log_det + width * np.log(law.kappa),
        logp=_log_normal,
        random=_draw_normal,
        support_point=lambda variable, size, mu, precision, log_det: mu,
        signature="(n),(n,n),()->(n)",
    )
    return mean, pt.linalg.inv(precision)


def sample_log_likelihood(sample: JointSample, mean: Any, covariance: Any) -> Any:
    """Give PyTensor the log likelihood of the statistics."""
    (count, sample_mean, scatter), width = sample, sample.mean.shape[1]
    precision, root = pt.linalg.inv(covariance), pt.linalg.cholesky(covariance)
    log_det = -2 * pt.log((root * np.eye(width)).sum(axis=-1)).sum(axis=-1)
    gap = sample_mean - mean
    misfit = precision * (scatter + count[:, None, None] * gap[:, None] * gap[..., None])
    normaliser = count * (width * LOG_TWO_PI - log_det)
    return -(misfit.sum() + normaliser.sum()) / 2


@dataclass(frozen=True, eq=False)
class NormalRows:
    """Rows that are multivariate Normal, after asinh(x / scale) where `asinh` has a scale above 0.

    The arguments are each row's mean, the covariance's Cholesky factor, and that factor's inverse.
    PyMC's MvNormal would solve a system for every row, where one for each class is enough.
    """

    asinh: Array

    @property
    def _scales(self) -> Array:
        return np.where(self.asinh > 0, self.asinh, 1.0)

    def _log_density(self, value: Any, mean: Any, root: Any, inverse: Any) -> Any:
        logs = pt.log((inverse * np.eye(len(self.asinh))).sum(axis=-1)) - LOG_TWO_PI / 2
        if (bent := self.asinh > 0).any():
            logs = logs - bent * pt.log(value**2 + self._scales**2) / 2
            value = pt.where(bent, pt.arcsinh(value / self._scales), value)
        white = (inverse * (value - mean)[..., None, :]).sum(axis=-1)
        return (logs - white**2 / 2).sum(axis=-1)

    def draw(self, rng: Any, mean: Array, root: Array, inverse: Array, size: Any = None) -> Array:
        noise = rng.standard_normal((*(size or mean.shape[:-1]), len(self.asinh), 1))
        x = mean + (root @ noise)[..., 0]
        return np.where(self.asinh > 0, self._scales * np.sinh(x.clip(-600, 600)), x)

    def add(self, name: str, *arguments: Any, **options: Any) -> Any:
        return pm.CustomDist(
            name,
            *arguments,
            logp=self._log_density,
            random=lambda *values, rng, size: self.draw(rng, *values, size=size),  # type: ignore[misc]
            signature="(n),(n,n),(n,n)->(n)",
            class_name="MvNormal",
            **options,
        )
