"""The Binned family: a number, read as the interval it falls in."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from typing import Any, cast

import numpy as np

from bayesnb.families.base import Cells, Family, Smoothing
from bayesnb.families.categorical import CategoricalTerm
from bayesnb.priors.distributions import Dirichlet, HierarchicalDirichlet, for_levels
from bayesnb.statistics.counts import Counts
from bayesnb.statistics.moments import TOLERANCES, precision_of
from bayesnb.support.checks import check_whole, shown
from bayesnb.support.numerics import Array
from bayesnb.tables.levels import Bins
from bayesnb.tables.table import Column, Columns, Table
from bayesnb.tables.target import Target

MOST_DEFAULT_BINS = 16


@dataclass(frozen=True, repr=False)
class Binned(Family):
    """A number as a Categorical over the intervals (−∞, c₁], (c₁, c₂], ..., (cₙ, ∞).

    Parameters
    ----------
    cuts : increasing sequence of float, optional
        By default the first batch with a value fixes them, at its quantiles.
    bins : int, optional
        How many quantile bins to aim for. The default is the cube root of the number of values,
        from 2 to 16.
    prior : Dirichlet or HierarchicalDirichlet, optional
        The default is Dirichlet(the model's `smoothing`).

    Examples
    --------
    >>> import bayesnb as bnb
    >>> bnb.NaiveBayes(bnb.Binned(bins=2)).fit([[1], [2], [4], [8]], [0, 0, 1, 1]).families_
    {0: Binned(cuts=(3.0,))}
    """

    cuts: Sequence[float] | None = None
    bins: int | None = None
    prior: Dirichlet | HierarchicalDirichlet | None = None
    _priors = (Dirichlet, HierarchicalDirichlet)

    def __post_init__(self) -> None:
        super().__post_init__()
        if self.bins is not None:
            check_whole("bins", self.bins)
        if self.cuts is not None:
            cuts = np.asarray(self.cuts)
            numbers = cuts.ndim == 1 and cuts.dtype.kind in "iuf" and np.isfinite(cuts).all()
            if not numbers or (cuts[1:] <= cuts[:-1]).any():
                raise ValueError(f"cuts must be finite and increasing; got {shown(self.cuts)}.")
            if self.bins is not None:
                raise ValueError("Give Binned cuts or bins, not both.")
            object.__setattr__(self, "cuts", tuple(cuts.astype(float).tolist()))
        shape = np.shape(self.prior.concentration) if self.prior else ()
        if shape and (self.cuts is None or shape[-1] != len(self.cuts) + 1):
            raise ValueError(
                f"{self.prior!r} has a concentration a bin, so it needs cuts to match."
            )

    def _can_start(self, table: Table, columns: Columns) -> Columns:
        if self.cuts is not None:
            return columns
        return tuple(c for c in columns if not np.isnan(table.numbers([c])).all())

    def _start(
        self, table: Table, columns: Columns, target: Target, smoothing: Smoothing
    ) -> "BinnedTerm":
        if isinstance(self.prior, Dirichlet) and self.cuts is not None:
            subject = f"To match the bins of column {shown(columns[0])}, the prior's levels"
            for_levels(self.prior, Bins.at(self.cuts).values, subject)

        def cuts_of(column: Column) -> Sequence[float]:
            if self.cuts is not None:
                return self.cuts
            return quantile_cuts(table.numbers([column])[:, 0], target.weights, self.bins)

        bins = tuple(Bins.at(cuts_of(column)) for column in columns)
        return BinnedTerm(self, columns, Counts.empty(bins), smoothing)


def quantile_cuts(x: Array, weights: Array | None, bins: int | None) -> list[float]:
    """Cut midway between values, into bins of about equal weight."""
    present = ~np.isnan(x)
    if weights is None:
        values, mass = np.unique(x[present], return_counts=True)
    else:
        values, which = np.unique(x[present], return_inverse=True)
        mass = np.bincount(which, weights[present])
    # The range of a column's rounding is about four of its deviations.
    if values[-1] - values[0] <= 4 * TOLERANCES[precision_of(values)] * abs(values[-1]):
        return []
    bins = bins or int(np.clip(round(np.cbrt(mass.sum())), 2, MOST_DEFAULT_BINS))
    after = np.arange(len(values) - 1)
    if len(values) > bins:
        # A value with more than a bin's share, such as a common 0, counts as just one bin.
        heaviest = np.sort(mass)[::-1][: bins - 1]
        share = ((mass.sum() - np.append(0, heaviest.cumsum())) / np.arange(bins, 0, -1)).min()
        mass = np.minimum(mass, share)
        middles = (mass.cumsum() - mass / 2) / share
        after = np.flatnonzero(np.diff(np.floor(middles + 1e-9)))
    low, high = values[after], values[after + 1]
    middle = low / 2 + high / 2
    return np.where(middle < high, middle, low).tolist()


@dataclass(frozen=True, eq=False)
class BinnedTerm(CategoricalTerm):
    cells = Cells.NUMBERS

    @property
    def keeps_missing(self) -> bool:
        return False

    def by_column(self) -> Iterator[tuple[Column, Any]]:
        for column, bins in zip(self.columns, cast(Sequence[Bins], self.levels), strict=True):
            yield column, replace(self.family, cuts=bins.cuts, bins=None)
