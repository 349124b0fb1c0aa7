"""The Binned family: a number, read as the interval it falls in."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from itertools import compress
from typing import Any, Self, cast

import numpy as np

from bayesnb.families import Cells, Family, Smoothing
from bayesnb.families.dirichlet import DirichletTables
from bayesnb.families.dirichlet.categorical import CategoricalTerm
from bayesnb.families.dirichlet.counts import Counts
from bayesnb.families.normal.moments import TOLERANCES, precision_of
from bayesnb.priors import Dirichlet, HierarchicalDirichlet, each_prior, for_all_levels
from bayesnb.support.checks import check_choice, check_whole, listed, shown, warn
from bayesnb.support.numerics import Array
from bayesnb.tables import Column, Columns, MappedTable, Table, as_floats
from bayesnb.tables.levels import Bins
from bayesnb.tables.spelling import holds_dates
from bayesnb.tables.target import Target

MOST_DEFAULT_BINS = 16
# As a share of an even bin: the least that a default bin aims for, and that a prior gives one.
THINNEST_BIN, THINNEST_PRIOR = 0.25, 0.1


@dataclass(frozen=True, repr=False)
class Binned(Family):
    """Numbers of any shape, cut into ranges called bins.

    A number as a Categorical over the intervals (−∞, c₁], (c₁, c₂], ..., (cₙ, ∞).

    Parameters
    ----------
    cuts : increasing sequence of numbers or dates, optional
        By default the first batch with a value fixes them, at its quantiles.
    bins : int, optional
        How many quantile bins to aim for. The default is the cube root of the number of values,
        from 2 to 16; fewer where most rows share a value.
    prior : Dirichlet or HierarchicalDirichlet, or a dict of them by class, optional
        The default gives the bins the model's `smoothing` on average, shared out as the rows of
        all classes are. A thin bin then favours no class.
    missing : {"ignore", "level"}
        Whether a missing cell is left out, or is a bin of its own.

    Examples
    --------
    >>> import bayesnb as bnb
    >>> bnb.NaiveBayes(bnb.Binned(bins=2)).fit([[1], [2], [4], [8]], [0, 0, 1, 1]).families_
    {0: Binned(cuts=(3.0,))}
    """

    cuts: Sequence[float] | None = None
    bins: int | None = None
    prior: Dirichlet | HierarchicalDirichlet | Mapping[Any, Dirichlet] | None = None
    missing: str = "ignore"
    _priors = (Dirichlet, HierarchicalDirichlet)
    _of_one_number = True

    def __post_init__(self) -> None:
        super().__post_init__()
        check_choice("missing", self.missing, ("ignore", "level"))
        if self.bins is not None:
            check_whole("bins", self.bins)
        if self.cuts is not None:
            cuts = np.asarray(self.cuts)
            if cuts.ndim == 1 and holds_dates(cuts):
                cuts = as_floats(cuts, "cuts")
            numbers = cuts.ndim == 1 and cuts.dtype.kind in "iuf" and np.isfinite(cuts).all()
            if not numbers or (cuts[1:] <= cuts[:-1]).any():
                raise ValueError(f"cuts must be finite and increasing; got {shown(self.cuts)}.")
            if self.bins is not None:
                raise ValueError("Give Binned cuts or bins, not both.")
            object.__setattr__(self, "cuts", tuple(cuts.astype(float).tolist()))
        for prior in each_prior(self.prior):
            shape = np.shape(prior.concentration)
            if shape and (self.cuts is None or shape[-1] != len(self._bins(self.cuts))):
                raise ValueError(f"{prior!r} has a concentration a bin, so it needs cuts to match.")

    def _bins(self, cuts: Sequence[float], dates: bool = False) -> Bins:
        return Bins.at(cuts, dates, self.missing == "level")

    def _can_start(self, table: Table, columns: Columns) -> Columns:
        if self.cuts is not None:
            return columns
        return tuple(c for c in columns if not np.isnan(table.numbers([c])).all())

    def _start(
        self, table: Table, columns: Columns, target: Target, smoothing: Smoothing
    ) -> "BinnedTerm":
        source = table
        while isinstance(source, MappedTable):
            source = source.data

        def bins_of(column: Column) -> Bins:
            cuts = self.cuts
            if cuts is None:
                cuts = quantile_cuts(table.numbers([column])[:, 0], target.weights, self.bins)
            bins = self._bins(cuts, holds_dates(source.cells(column)))
            subject = f"To match the bins of column {shown(column)}, the prior's levels"
            for_all_levels(self.prior, bins.values, subject)
            return bins

        return BinnedTerm(self, columns, Counts.empty(tuple(map(bins_of, columns))), smoothing)


def quantile_cuts(x: Array, weights: Array | None, bins: int | None) -> list[float]:
    """Cut midway between values, into bins of about equal weight."""
    present = ~np.isnan(x)
    if weights is None:
        values, mass = np.unique(x[present], return_counts=True)
    else:
        values, which = np.unique(x[present], return_inverse=True)
        mass = np.bincount(which, weights[present])
    # The range of a column's rounding is about four of its deviations.
    rounding = 4 * TOLERANCES[precision_of(values)]
    if len(values) < 2 or values[-1] - values[0] <= rounding * abs(values[-1]):
        return []
    bins = bins or _default_bins(mass)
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


def _default_bins(mass: Array) -> int:
    """Give each very common value a bin, and the other rows only as many as they can fill."""
    bins = int(np.clip(round(np.cbrt(mass.sum())), 2, MOST_DEFAULT_BINS))
    even = mass.sum() / bins
    rest = mass[mass <= even].sum()
    for_rest = np.clip(min(round(np.cbrt(rest)), rest // (THINNEST_BIN * even)), rest > 0, None)
    return int(np.clip(np.sum(mass > even) + for_rest, 2, bins))


@dataclass(frozen=True, eq=False)
class BinnedTerm(CategoricalTerm):
    """With `even_prior`, as in early model files, every bin gets the same `smoothing`."""

    even_prior: bool = False
    cells = Cells.NUMBERS

    def _relative_concentration(self) -> Array:
        if self.even_prior:
            return super()._relative_concentration()
        rows = self.counts.sum(axis=1)
        even = np.add.reduceat(rows, self.statistics.starts) / self.sizes
        return ((rows + 1) / (even.repeat(self.sizes) + 1)).clip(min=THINNEST_PRIOR)

    @cached_property
    def dirichlet(self) -> DirichletTables:
        return replace(super().dirichlet, clips_mode=not (self.even_prior or self.family.prior))

    def plus(self, other: Self) -> Self:
        return replace(super().plus(other), even_prior=self.even_prior or other.even_prior)

    def warn_of_update(self) -> None:
        single = list(compress(self.columns, self.sizes == 1 + self.keeps_missing))
        if single and self.family.cuts is None:
            warn(
                f"The first batch fixed {listed(single)} at one bin, which carries no evidence. "
                "Start with more rows, or give Binned(cuts)."
            )

    def by_column(self) -> Iterator[tuple[Column, Any]]:
        for column, bins in zip(self.columns, cast(Sequence[Bins], self.levels), strict=True):
            yield column, replace(self.family, cuts=bins.cuts, bins=None)
