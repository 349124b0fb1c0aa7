"""Gaussian process regression on the class indicators: conjugate, so leave-one-out is exact."""

from collections.abc import Iterator
from dataclasses import dataclass
from functools import cached_property
from typing import Self

import numpy as np
from scipy.linalg import blas, lapack

from bayesnb.ensemble import boosting
from bayesnb.ensemble.points import NO_POINTS, Encoder, PointScores
from bayesnb.ensemble.training import Candidate, Outcome, Training, Unsuited
from bayesnb.networks.layout import MOST_NUMBERS
from bayesnb.support.blocks import blocks
from bayesnb.support.indexing import is_own
from bayesnb.support.numerics import Array, divide
from bayesnb.tables.target import Target

# A bound on time, which grows as the cube of the rows.
MOST_ROWS = 1500
# From here on, its weight beside boosting was 0.02 or less in benchmarks/long_tables.py.
LONG_TABLE_ROWS = 20_000
# Tuned defaults, with no derivation. benchmarks/quality.py judges them.
NOISE = 0.1  # Its variance, as a share of the function's.
SHARPNESS = 2.1  # The squared inverse length scale, in units of the rows' total variance.
WEIGHT = 5.4  # The prior's weight on the fitted indicators, which turns them into logits.


def fit_members(training: Training) -> Iterator[Outcome]:
    name = "Gaussian process"
    if training.points is None:
        yield Unsuited(name, NO_POINTS)
        return
    encoder, values, order = training.points
    if len(order) >= LONG_TABLE_ROWS and training.target.n_classes <= boosting.MOST_CLASSES:
        yield Unsuited(name, "on so long a table it adds nothing to boosting")
        return
    used = order[:MOST_ROWS]
    if len(used) * encoder.sizes.sum() > MOST_NUMBERS:
        yield Unsuited(name)
        return
    x = GaussianProcess.inputs(encoder, values[used])
    process, left_out = GaussianProcess.fit(x, training.target.rows(used))
    yield training.calibrated(name, PointScores(encoder, process), used, left_out, WEIGHT)


@dataclass(frozen=True, eq=False)
class GaussianProcess:
    """A Matérn 3/2 kernel. `coefficients` (points, classes) fit the indicators less `mean`."""

    points: Array
    sharpness: float
    mean: Array
    coefficients: Array
    noise: Array | float = NOISE

    @classmethod
    def fit(
        cls,
        points: Array,
        target: Target,
        sharpness: float = SHARPNESS,
        noise: float = NOISE,
        prior_mean: Array | float = 0.0,
    ) -> tuple[Self, Array]:
        """Return the process, which leaves out any `prior_mean`, and the left-out scores."""
        sharpness = float(divide(sharpness, points.var(axis=0).sum()))
        noises = noise / target.row_weights()
        root = cls(points, sharpness, np.zeros(0), np.zeros(0), noises).inverse_root
        mean, coefficients, left_out = regress(root, target, prior_mean)
        return cls(points, sharpness, mean, coefficients, noises), left_out

    @staticmethod
    def inputs(encoder: Encoder, values: Array) -> Array:
        return encoder.for_distances(values)

    @cached_property
    def _squared_lengths(self) -> Array:
        return self.sharpness * (self.points**2).sum(axis=1)

    def _kernel(self, x: Array) -> Array:
        distance = -2 * self.sharpness * x @ self.points.T
        distance += self.sharpness * (x**2).sum(axis=1)[:, None]
        distance += self._squared_lengths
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


def regress(
    root: Array, target: Target, prior_mean: Array | float = 0.0
) -> tuple[Array, Array, Array]:
    """Give the mean, the points' coefficients, and their scores with their groups left out.

    The mean has a Normal(0, 1) prior, so that a row that is left out leaves it too.
    """
    targets = is_own(target.codes, target.n_classes) - prior_mean
    of_ones = root.T @ root.sum(axis=1)
    mean = of_ones @ targets / (1 + of_ones.sum())
    coefficients = root.T @ (root @ (targets - mean))
    precision = np.einsum("ij,ij->j", root, root) - of_ones**2 / (1 + of_ones.sum())
    residuals = coefficients / precision[:, None]
    groups = target.group_codes()
    # A group's residuals come from its block of the precision, as a row's do from its entry.
    for group in np.flatnonzero(np.bincount(groups) > 1):
        rows = np.flatnonzero(groups == group)
        block = root[:, rows].T @ root[:, rows]
        block -= np.outer(of_ones[rows], of_ones[rows]) / (1 + of_ones.sum())
        residuals[rows] = np.linalg.solve(block, coefficients[rows])
    return mean, coefficients, targets + prior_mean - residuals


CANDIDATE = Candidate(fit_members, lambda n_classes: MOST_ROWS)
