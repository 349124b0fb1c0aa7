"""Gaussian process regression on the class indicators: conjugate, so leave-one-out is exact."""

from dataclasses import dataclass
from functools import cached_property
from typing import Self

import numpy as np
from scipy.linalg import blas, lapack

from bayesnb.support.blocks import blocks
from bayesnb.support.indexing import is_own
from bayesnb.support.numerics import Array, divide
from bayesnb.tables.target import Target

MOST_ROWS = 1500
NOISE = 0.1
# The squared inverse length scale, in units of the rows' total variance.
SHARPNESS = 2.1


@dataclass(frozen=True, eq=False)
class GaussianProcess:
    """A Matérn 3/2 kernel. `coefficients` (points, classes) fit the indicators less `mean`."""

    points: Array
    sharpness: float
    mean: Array
    coefficients: Array
    noise: Array | float = NOISE

    @classmethod
    def fit(cls, points: Array, target: Target) -> tuple[Self, Array]:
        """Return the process, and the points' leave-one-out scores."""
        sharpness = float(divide(SHARPNESS, points.var(axis=0).sum()))
        noise = NOISE / target.row_weights()
        root = cls(points, sharpness, np.zeros(0), np.zeros(0), noise).inverse_root
        mean, coefficients, left_out = regress(root, target)
        return cls(points, sharpness, mean, coefficients, noise), left_out

    def _kernel(self, x: Array) -> Array:
        distance = x @ (-2 * self.sharpness * self.points.T)
        distance += self.sharpness * (x**2).sum(axis=1)[:, None]
        distance += self.sharpness * (self.points**2).sum(axis=1)
        np.sqrt(np.abs(distance, out=distance), out=distance)
        kernel = np.exp(-distance)
        distance += 1
        kernel *= distance
        return kernel

    @cached_property
    def inverse_root(self) -> Array:
        return inverse_root(self._kernel(self.points), self.noise)

    def scores(self, x: Array) -> Array:
        parts = blocks(len(x), len(self.points), 2**20)
        return np.vstack([self._kernel(x[rows]) @ self.coefficients for rows in parts]) + self.mean

    @cached_property
    def _signal(self) -> Array:
        """The latent function's variance in each class, as the fit estimates it."""
        fitted = self.scores(self.points) - self.mean + (self.noise * self.coefficients.T).T
        return (fitted * self.coefficients).mean(axis=0)

    def scores_and_variances(self, x: Array) -> Array:
        result = np.empty((2, len(x), len(self.mean)))
        for rows in blocks(len(x), len(self.points), 2**20):
            kernel = self._kernel(x[rows])
            result[0, rows] = kernel @ self.coefficients + self.mean
            whitened = blas.dtrmm(1.0, self.inverse_root, kernel.T, lower=True, overwrite_b=True)
            unexplained = 1 - np.einsum("ij,ij->j", whitened, whitened)
            result[1, rows] = np.outer(unexplained, self._signal).clip(min=0)
        return result


def inverse_root(kernel: Array, noise: Array | float) -> Array:
    """Invert the Cholesky factor of the points' covariance, in the kernel's own memory."""
    kernel.flat[:: len(kernel) + 1] += noise
    root, _ = lapack.dpotrf(kernel.T, lower=True, overwrite_a=True)
    return lapack.dtrtri(root, lower=True, overwrite_c=True)[0]


def regress(root: Array, target: Target) -> tuple[Array, Array, Array]:
    """Give the mean, the points' coefficients and their leave-one-out scores.

    The mean has a Normal(0, 1) prior, so that a row that is left out leaves it too.
    """
    targets = is_own(target.codes, target.n_classes) * 1.0
    of_ones = root.T @ root.sum(axis=1)
    mean = of_ones @ targets / (1 + of_ones.sum())
    coefficients = root.T @ (root @ (targets - mean))
    precision = np.einsum("ij,ij->j", root, root) - of_ones**2 / (1 + of_ones.sum())
    return mean, coefficients, targets - coefficients / precision[:, None]
