"""Rows as points, for the members that look at all the columns at once."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from itertools import compress
from typing import NamedTuple, Protocol, Self, runtime_checkable

import numpy as np
import pandas as pd

from bayesnb.calibration.sources import Shares
from bayesnb.calibration.weights import SourceScores, Weighting
from bayesnb.families import Cells, Term
from bayesnb.families.dirichlet.binned import Binned
from bayesnb.families.dirichlet.categorical import Categorical, CategoricalTerm
from bayesnb.families.normal.gaussian import Gaussian
from bayesnb.networks.search import MOST_LEVELS
from bayesnb.selection.shapes import missingness_evidence
from bayesnb.selection.trials import Trials
from bayesnb.support.blocks import blocks
from bayesnb.support.indexing import as_objects, one_hot
from bayesnb.support.numerics import Array, divide
from bayesnb.support.shapley import coalitions
from bayesnb.tables import Table
from bayesnb.tables.levels import in_order
from bayesnb.tables.target import Target

# A bound on time and memory.
MOST_COLUMNS = 1000
# A budget of time: a row's Shapley values cost a member about this many predictions, in at most
# this many pairs of orders. benchmarks/auto_bayes.py shows how close they come.
PREDICTIONS, MOST_ORDER_PAIRS = 1024, 8
NO_POINTS = f"it needs 1 to {MOST_COLUMNS:,} columns of numbers or categories"


@dataclass(frozen=True, eq=False)
class Encoder:
    """Turns a row into a point: its standardised numbers, then the codes of its levels.

    A missing number is NaN, and a missing or unseen level is −1.
    """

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
        """Mark the coordinates that are numbers, and not codes."""
        return np.arange(len(self.centre) + len(self.sizes)) < len(self.centre)

    def encode(self, table: Table) -> Array:
        numbers = np.hstack(
            [np.zeros((table.n_rows, 0)), *(term.encoded(table) for term in self.numeric)]
        )
        codes = (
            (term.encoded(table) - term.statistics.starts).clip(min=-1) for term in self.categorical
        )
        return np.hstack([(numbers - self.centre) / self.scale, *codes])

    def for_trees(self, rows: Array) -> Array:
        """Squeeze the tails, so that a random cut between two values is seldom wasted on them."""
        values = np.where(self.ordered, np.arcsinh(rows), rows)
        if self.marginalises:
            values[~self.ordered & (rows < 0)] = np.nan
        else:
            values[np.isnan(values)] = self.missing_number
        return np.ascontiguousarray(values, dtype=np.float32)

    def for_distances(self, rows: Array) -> Array:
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
        return self.for_distances(np.zeros((0, len(self.ordered)))).shape[1]


def choose_encoder(terms: Sequence[Term], trials: Trials) -> Encoder | None:
    """Read the numbers, and the categories of few levels, or give None for none or too many.

    Where a column's empty cells say something about the class, they become a level. Columns go by
    their names, so that their order in the table cannot change a member's random choices.
    """
    numbers = in_order(c for term in terms if term.cells is Cells.NUMBERS for c in term.columns)
    labels = [
        term.select(narrow)
        for term in terms
        if isinstance(term, CategoricalTerm)
        and term.cells is Cells.LABELS
        and (narrow := in_order(compress(term.columns, term.sizes <= MOST_LEVELS)))
    ]
    if not 0 < len(numbers) + sum(len(term.columns) for term in labels) <= MOST_COLUMNS:
        return None

    def informative(empty: Array) -> bool:
        return bool(empty.any()) and missingness_evidence(empty, trials.target) > 0

    table = trials.table
    parts = []
    for term in labels:
        tells = np.array([informative(table.labels(column)[0] < 0) for column in term.columns])
        tells &= term.family == Categorical()
        if tells.any():
            parts += trials.fit(Categorical(missing="level"), list(compress(term.columns, tells)))
        if not tells.all():
            parts.append(term.select(list(compress(term.columns, ~tells))))
    flagged = [column for column in numbers if informative(np.isnan(table.numbers([column])[:, 0]))]
    parts += trials.fit(Binned([], missing="level"), flagged)
    parts.sort(key=lambda term: str(term.columns[0]))
    return Encoder.fit(tuple(trials.fit(Gaussian(), numbers)), tuple(parts), table)


class Points(NamedTuple):
    """The training rows as `encoder` reads them, and the order in which members take them."""

    encoder: Encoder
    values: Array
    order: Array


@runtime_checkable
class PointModel(Protocol):
    """What a member has learned from points."""

    def inputs(self, encoder: Encoder, values: Array) -> Array:
        """Put encoded rows into the form that the other two methods take."""
        ...

    def scores(self, x: Array) -> Array:
        """Give (rows, classes)."""
        ...

    def scores_and_variances(self, x: Array) -> Array:
        """Give (2, rows, classes)."""
        ...


@dataclass(frozen=True, eq=False)
class PointScores:
    """A model of points with its encoder, so that it can score a table."""

    encoder: Encoder
    model: PointModel

    def _points(self, table: Table) -> Array:
        return self.model.inputs(self.encoder, self.encoder.encode(table))

    def counting(self, table: Table, target: Target, factor: float) -> Self:
        offered = getattr(self.model, "counting", None)
        return (
            replace(self, model=offered(self._points(table), target, factor)) if offered else self
        )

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

    def shares(self, table: Table, weighting: Weighting) -> Shares:
        """Score every coalition of a row's columns at once, as so many rows with empty cells."""
        encoder = self.encoder
        columns = [c for term in encoder.numeric + encoder.categorical for c in term.columns]
        owner, names = pd.factorize(as_objects(columns))
        pairs = int(np.clip(PREDICTIONS // (2 * len(names)), 2, MOST_ORDER_PAIRS))
        members, weights = coalitions(tuple(names), pairs)
        values, empty = encoder.encode(table), np.where(encoder.ordered, np.nan, -1.0)
        shown, parts = members[:, owner], []
        for rows in blocks(table.n_rows, len(members) * (len(owner) + encoder.sizes.sum()), 2**21):
            points = np.where(shown, values[rows, None], empty).reshape(-1, len(owner))
            scores = self.model.scores(self.model.inputs(encoder, points))
            parts.append(weights @ scores.reshape(-1, len(members), scores.shape[1]))
        shares = weighting.plain_weights * np.concatenate(parts).swapaxes(0, 1)
        yield from zip(names, shares, strict=True)
