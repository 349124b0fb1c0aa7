"""Rows as points, for the members that look at all the columns at once."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import cached_property
from typing import Self

import numpy as np

from bayesnb.calibration.learners.forest import Forest
from bayesnb.calibration.learners.gaussian_process import GaussianProcess
from bayesnb.calibration.weights import SourceScores
from bayesnb.families.base import Term
from bayesnb.families.categorical import CategoricalTerm
from bayesnb.support.blocks import blocks
from bayesnb.support.indexing import one_hot
from bayesnb.support.numerics import Array, divide
from bayesnb.tables.table import Table


@dataclass(frozen=True, eq=False)
class Encoder:
    """Reads numeric terms, standardised about their medians, and then categorical terms' codes."""

    numeric: tuple[Term, ...]
    categorical: tuple[CategoricalTerm, ...]
    centre: Array
    scale: Array
    farthest_deviations: float = 5.0
    # Below anything that arcsinh makes of a standardised value in training.
    missing_number: float = -20.0
    # Otherwise a missing cell is a value of its own, as in early model files.
    marginalises: bool = True

    @classmethod
    def fit(
        cls, numeric: tuple[Term, ...], categorical: tuple[CategoricalTerm, ...], table: Table
    ) -> Self:
        values = cls(numeric, (), np.zeros(1), np.ones(1)).encode(table)
        values[:, np.isnan(values).all(axis=0)] = 0.0
        scale = np.nanstd(values, axis=0)
        return cls(
            numeric, categorical, np.nanmedian(values, axis=0), np.where(scale > 0, scale, np.inf)
        )

    @cached_property
    def sizes(self) -> Array:
        return np.array([size for term in self.categorical for size in term.sizes], dtype=np.intp)

    @property
    def ordered(self) -> Array:
        return np.arange(len(self.centre) + len(self.sizes)) < len(self.centre)

    def encode(self, table: Table) -> Array:
        numbers = np.hstack(
            [np.zeros((table.n_rows, 0)), *(term.encoded(table) for term in self.numeric)]
        )
        codes = (
            (term.encoded(table) - term.statistics.starts).clip(min=-1) for term in self.categorical
        )
        return np.hstack([(numbers - self.centre) / self.scale, *codes])

    def for_forest(self, rows: Array) -> Array:
        """Squeeze the tails, so that a random cut between two values is seldom wasted on them."""
        values = np.where(self.ordered, np.arcsinh(rows), rows)
        if self.marginalises:
            values[~self.ordered & (rows < 0)] = np.nan
        else:
            values[np.isnan(values)] = self.missing_number
        return np.ascontiguousarray(values, dtype=np.float32)

    def for_process(self, rows: Array) -> Array:
        """Give numbers, and levels one-hot. A missing cell takes its column's typical value."""
        numbers, codes = np.hsplit(rows, [len(self.centre)])
        bounded = np.nan_to_num(numbers).clip(-self.farthest_deviations, self.farthest_deviations)
        sizes = self.sizes + (not self.marginalises)
        cells = codes.astype(np.intp) + np.cumsum(sizes) - self.sizes
        if not self.marginalises:
            return np.hstack([bounded, np.isnan(numbers), one_hot(cells, sizes.sum()).toarray()])
        hot = one_hot(np.where(codes < 0, -1, cells), sizes.sum()).toarray()
        return np.hstack([bounded, hot + (codes < 0).repeat(sizes, axis=1) * self._level_shares])

    @cached_property
    def _level_shares(self) -> Array:
        counts = [
            part.sum(axis=1) for term in self.categorical for part in term.statistics.by_column()
        ]
        return np.concatenate([[], *(divide(each, each.sum()) for each in counts)])

    @property
    def n_coordinates(self) -> int:
        return self.for_process(np.zeros((0, len(self.ordered)))).shape[1]


@dataclass(frozen=True, eq=False)
class PointScores:
    """A forest or a Gaussian process, as one source."""

    encoder: Encoder
    model: Forest | GaussianProcess

    def _points(self, table: Table) -> Array:
        encode = (
            self.encoder.for_forest if isinstance(self.model, Forest) else self.encoder.for_process
        )
        return encode(self.encoder.encode(table))

    def _by_blocks(self, table: Table, work: Callable[[Array], Array]) -> Array:
        parts = blocks(table.n_rows, len(self.encoder.ordered) + self.encoder.sizes.sum(), 2**21)
        each = [work(self._points(table.rows(rows))) for rows in parts]
        return np.concatenate(each, axis=-2)[..., None]

    def scores(self, table: Table) -> SourceScores:
        return SourceScores.plain(self._by_blocks(table, self.model.scores))

    def scores_and_variances(self, table: Table) -> tuple[SourceScores, Array]:
        scores, variances = self._by_blocks(table, self.model.scores_and_variances)
        return SourceScores.plain(scores), variances

    def shared_weights(self, weights: Array) -> Array:
        return weights
