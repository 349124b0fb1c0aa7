"""What calibration learns."""

from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from bayesnb.calibration.members import Member
from bayesnb.models.state import State
from bayesnb.support.numerics import Array
from bayesnb.tables.target import Target

MOST_SCORES = 2**24


@dataclass(frozen=True, eq=False)
class Calibration:
    """`scores` are the log odds that training rows, of classes `truth`, got when left out."""

    state: State
    member: Member
    scores: Array
    truth: Array
    notes: tuple[tuple[str, float, str], ...] = ()
    weights: Array | None = None


class Fitted(NamedTuple):
    """A member, with the leave-one-out log probabilities that it gave the rows of `target`.

    `prior` is the log class prior that its predictions assume.
    """

    member: Member
    left_out: Array
    target: Target
    prior: Array
    notes: tuple[tuple[str, float, str], ...] = ()


def calibration_rows(target: Target, sources: int) -> Array:
    """Take all rows or, where their scores would be too many to hold, a fixed random sample."""
    # The offsets of all pairs of classes cost time too.
    most = max(1000, MOST_SCORES // (target.n_classes * (sources + 1 + target.n_classes // 25)))
    return np.sort(np.random.default_rng(0).permutation(len(target.codes))[:most])
