"""What a column that a row lacks might turn out to hold, and how likely that is in each class."""

from typing import Any, NamedTuple

import numpy as np
from scipy.special import ndtr, stdtr, stdtrit

from bayesnb.priors.estimates import Estimate
from bayesnb.support.numerics import Array
from bayesnb.tables import Table

# Quantiles reach this many Normal deviations into each tail.
REACH = 4.5
# A Student-t with this many degrees of freedom stands for a Normal.
NORMAL_FREEDOM = 1e9


class Outcomes(NamedTuple):
    """Values, and P(value | class, the rest of the row) as (values, classes).

    A number stands for a narrow interval, and None for an empty cell that is evidence.
    """

    values: Array
    mass: Array


class Setting(NamedTuple):
    """The row so far, how many values to aim for, and the training rows' weight."""

    row: Table
    estimate: Estimate
    points: int
    learned: float


def of_nothing(n_classes: int) -> Outcomes:
    return Outcomes(np.array([np.nan]), np.ones((1, n_classes)))


def _shares(points: int, n_classes: int) -> Array:
    """Choose each class's quantiles, as a column."""
    return ndtr(np.linspace(-REACH, REACH, max(8, points // n_classes)))[:, None]


def of_student_t(freedom: Array, centre: Array, scale: Array, points: int) -> Outcomes:
    """Cut the line at every class's quantiles. The intervals' probabilities are exact."""
    edges = np.unique(centre + scale * stdtrit(freedom, _shares(points, len(centre))))
    edges = edges[:: max(1, len(edges) // points)]
    below = stdtr(freedom, (edges[:, None] - centre) / scale)
    values = np.concatenate([edges[:1], (edges[1:] + edges[:-1]) / 2, edges[-1:]])
    return Outcomes(values, np.diff(below, axis=0, prepend=0, append=1).clip(min=0))


def of_counts(law: Any, arguments: tuple[Array, ...], points: int) -> Outcomes:
    """List every likely count or, where they are too many, runs of them."""
    edges = np.unique(law.ppf(_shares(points, len(arguments[0])), *arguments))
    if edges[-1] < points:
        edges = np.arange(edges[-1] + 1)
    below = law.cdf(edges[:, None], *arguments)
    values = np.concatenate([edges[:1], np.ceil((edges[1:] + edges[:-1]) / 2), edges[-1:] + 1])
    return Outcomes(values, np.diff(below, axis=0, prepend=0, append=1).clip(min=0))


def of_sample(cells: Array, points: int) -> Outcomes:
    """Gather simulated cells (rows, classes) at some of their own values."""
    # Noise in the counts passes for information: up to 1 / (2 × the cells at a value) nats.
    points = min(points, len(cells) // 64)
    values = np.unique(np.quantile(cells, (np.arange(points) + 0.5) / points, method="lower"))
    places = (values[1:] / 2 + values[:-1] / 2).searchsorted(cells)
    counts = [np.bincount(own, minlength=len(values)) for own in places.T]
    return Outcomes(values, np.transpose(counts) / len(cells))
