"""What every member is given, and what it hands back."""

from collections.abc import Callable, Iterable, Sequence
from functools import cached_property
from itertools import compress
from typing import Any, NamedTuple

import numpy as np

from bayesnb.calibration import calibration_rows
from bayesnb.calibration.members import Member
from bayesnb.calibration.sources import Source, TermScores, expert_columns
from bayesnb.calibration.weights import SourceScores, Spreads
from bayesnb.ensemble.points import Points, choose_encoder
from bayesnb.families import Term
from bayesnb.priors.estimates import BAYES
from bayesnb.selection.trials import Trials
from bayesnb.support.numerics import Array
from bayesnb.tables import Columns, Table
from bayesnb.tables.encoders import TextEncoder
from bayesnb.tables.target import Target

# Calibration makes up for noisy counts, so they need less smoothing than a plain model's.
SMOOTHING = 0.5
# A bound on time. Every member must score these rows, and few weights rest on them.
MOST_CALIBRATION_ROWS = 50_000
# A lone source needs no weight of its own beside the temperature.
ONE_WEIGHT = Spreads(weight=0.01)


class Scored(NamedTuple):
    """A member, and its left-out log probabilities for the calibration rows.

    `learned` is false where the member's knowledge comes from an expert, and not from the rows.
    Those that learned share the prior's weight by their `votes`.
    """

    member: Member
    left_out: Array
    learned: bool = True
    votes: float = 1.0


class Unsuited(NamedTuple):
    """A member that was not fitted, with the reason that the summary shows."""

    name: str
    reason: str = "it would cost too much"


Outcome = Scored | Unsuited


class Candidate(NamedTuple):
    """One kind of member. `fit` may yield several, such as one for each text column, or none.

    A member that learns only the first rows of `Training.shuffled` must say how many in
    `most_rows`, which is given the number of classes.
    """

    fit: Callable[["Training"], Iterable[Outcome]]
    most_rows: Callable[[int], int] | None = None


class Training:
    """The rows to learn from, and among them the calibration rows, on which all are scored.

    `rows` are the positions of the calibration rows, and `truth` is their part of `target`.
    `experts` are the terms that rest mostly on an expert's prior, and `terms` are the others.
    `encoder` and the classes' `descriptions` are the user's, if any.
    """

    def __init__(
        self,
        terms: Sequence[Term],
        inferred: Columns,
        table: Table,
        target: Target,
        rng: np.random.Generator,
        row_limits: Sequence[int],
        encoder: TextEncoder | None = None,
        descriptions: Any = None,
    ) -> None:
        self.encoder, self.descriptions = encoder, descriptions
        self.inferred = set(inferred)
        self.table = table
        self.target = target
        self.rng = rng
        self.terms, self.experts = _split_experts(terms)
        self.trials = Trials(table, target, SMOOTHING)
        # Leave room for a second source a column, such as the presence of a text's words.
        sources = 2 * len(TermScores.of(terms, BAYES, target.n_classes).names())
        self.rows = calibration_rows(target, sources, MOST_CALIBRATION_ROWS)
        self._order: Array | None = None
        if target.is_grouped:
            # All members take their rows in one order, so that the same rows are fair to all.
            self._order = self.shuffled(target.group_codes()[None])
            fair = _fair_rows(target.group_codes()[self._order], row_limits)
            self.rows = np.sort(self._order[fair][: len(self.rows)])
        self.truth = target.rows(self.rows)

    def shuffled(self, keys: Array) -> Array:
        """Give the rows' positions in a random order, in which heavier rows tend to come first.

        The rows are first sorted by `keys` (keys, rows), so their order in the table is irrelevant.
        """
        if self._order is not None:
            return self._order
        order = self.rng.permutation(np.lexsort([*keys, self.target.codes]))
        if (weights := self.target.weights) is not None:
            order = order[np.argsort(self.rng.standard_exponential(len(order)) / weights[order])]
        return order

    @cached_property
    def points(self) -> Points | None:
        """The rows as points, shuffled once for all members; None if no columns can be read so."""
        if (encoder := choose_encoder(self.terms, self.trials)) is None:
            return None
        values = encoder.encode(self.table)
        return Points(encoder, values, self.shuffled(encoder.for_trees(values).T))

    def calibrated(
        self,
        name: str,
        source: Source,
        used: Array,
        left_out: Array,
        weight: Any,
        spreads: Spreads = ONE_WEIGHT,
    ) -> Scored:
        """Turn a source's scores into log probabilities, by one weight and an offset a class.

        The source learned the rows `used`, whose scores without their groups are `left_out`
        (used, classes). It predicts the other calibration rows. `weight` is the prior's median.
        A source of several scores has a last axis in both.
        """
        place = np.full(self.table.n_rows, -1)
        place[used] = np.arange(len(used))
        scores = np.atleast_3d(left_out)[place[self.rows]]
        if (unseen := place[self.rows] < 0).any():
            scores[unseen] = source.scores(self.table.rows(self.rows[unseen])).values
        centre = np.log(np.atleast_1d(weight))
        prior = centre, np.ones(len(centre)), spreads
        flat = np.zeros(self.target.n_classes)
        return Scored(
            *Member.fit(name, source, SourceScores.plain(scores), self.truth, flat, *prior)
        )


def _fair_rows(groups: Array, row_limits: Sequence[int]) -> Array:
    """Mark the rows that every member can score without having learned their group.

    A member leaves out whole groups among the rows that it learns. A row beyond its limit is just
    predicted, which would flatter the member if the row's group came up before the limit.
    """
    fair = np.ones(len(groups), bool)
    for limit in row_limits:
        fair[limit:] &= ~np.isin(groups[limit:], groups[:limit])
    return fair


def _split_experts(terms: Sequence[Term]) -> tuple[list[Term], list[Term]]:
    """Give the terms that the rows taught, and those that rest mostly on an expert's prior."""
    columns = expert_columns(terms)
    learned, experts = [], []
    for term in terms:
        stated = np.array([name in columns for name in term.names])
        if not stated.any():
            learned.append(term)
        elif stated.all():
            experts.append(term)
        else:
            learned.append(term.select(list(compress(term.columns, ~stated))))
            experts.append(term.select(list(compress(term.columns, stated))))
    return learned, experts
