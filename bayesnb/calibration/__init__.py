"""What calibration learns: weights that were fitted on the scores of rows left out."""

from dataclasses import dataclass, replace
from functools import cached_property
from typing import NamedTuple, Self

import numpy as np

from bayesnb.calibration.conformal import log_odds
from bayesnb.calibration.kept_rows import KeptRows, thinned
from bayesnb.calibration.members import Member, Stack
from bayesnb.calibration.misfit import Misfit, explained_share
from bayesnb.calibration.ranges import Ranges
from bayesnb.calibration.sources import TermScores
from bayesnb.groups.index import GroupIndex, joined_groups
from bayesnb.priors.estimates import BAYES
from bayesnb.state import State
from bayesnb.state.classes import Classes
from bayesnb.support.indexing import is_own, own_class, take_classes
from bayesnb.support.numerics import SMALLEST, Array, divide, log_softmax
from bayesnb.tables.target import Target

MOST_SCORES = 2**24
MOST_KEPT_SCORES = 5000


@dataclass(frozen=True, eq=False)
class Calibration:
    """`scores` are the log odds that training rows, of classes `truth`, got when left out.

    Early model files lack the rest: those rows' `log_proba` and `groups`; `total_weight`, that of
    all the rows learned; `kept`, the rows that AutoBayes refits on; `misfit`, which widens the
    intervals; and `ranges`, within which numbers are read. A model that was given groups has their
    `index`, and Calibrated then has `folds`: what it would have learned without each fold.

    AutoBayes decides when to refit by `fitted_weight`, the part of `total_weight` that was there at
    its last full fit, and by `log_loss`, over all the rows' left-out scores.
    """

    state: State
    member: Member
    scores: Array
    truth: Array
    notes: tuple[tuple[str, float, str], ...] = ()
    weights: Array | None = None
    log_proba: Array | None = None
    total_weight: float | None = None
    kept: KeptRows | None = None
    misfit: Misfit | None = None
    ranges: Ranges | None = None
    groups: Array | None = None
    index: GroupIndex | None = None
    folds: tuple[State, ...] = ()
    fitted_weight: float | None = None
    log_loss: float | None = None

    @property
    def target(self) -> Target:
        return Target(self.state.classes.labels, self.truth, self.weights, self.groups)

    @cached_property
    def described(self) -> State:
        """The state with the terms that predict. In a stack, the first for a column comes last."""
        source = self.member.source
        if not isinstance(source, Stack):
            return self.state
        sources = [m.source for m in source.members if isinstance(m.source, TermScores)]
        return replace(self.state, terms=tuple(t for s in sources for t in s.terms)[::-1])

    @cached_property
    def _independent_counts(self) -> Array:
        counts = self.state.classes.counts
        return counts if self.groups is None else np.minimum(counts, self.target.groups_by_class())

    @cached_property
    def _explained(self) -> float:
        return explained_share(self.left_out(), self.target.row_weights()) if len(self.truth) else 0

    def with_misfit(self, logs: Array, variances: Array) -> tuple[Array, Array]:
        """Turn the member's log probabilities and variances into those behind an interval."""
        if self.misfit is None:
            return logs, variances
        counts = self._independent_counts
        logs = self.misfit.floored(logs, finite_log_prior(self.state), counts)
        return logs, self.misfit.variances(logs, variances, counts, self._explained)

    def left_out(self) -> Array:
        """Return `log_proba`, or share what the true classes lack among the others evenly."""
        if self.log_proba is not None:
            return self.log_proba
        n_classes, odds = len(self.state.classes), self.scores.clip(-700, 700)[:, None]
        others = -np.logaddexp(0, odds) - np.log(max(n_classes - 1, 1))
        return np.where(is_own(self.truth, n_classes), -np.logaddexp(0, -odds), others)

    @property
    def left_out_loss(self) -> float:
        return self.log_loss or mean_log_loss(self.left_out(), self.target)

    def with_left_out(self, logs: Array, target: Target) -> Self:
        """Hold these rows' scores, or a sample of them, for prediction sets."""
        rows, target = thinned(target, max(1000, min(MOST_KEPT_SCORES, 2**21 // target.n_classes)))
        logs = log_softmax(logs[rows])
        scores = own_class(log_odds(logs), target.codes)
        return replace(
            self,
            scores=scores,
            log_proba=logs,
            truth=target.codes,
            weights=target.weights,
            groups=target.groups,
        )

    def left_out_with(
        self, logs: Array, target: Target, state: State, factor: float
    ) -> tuple[Array, Target]:
        """Join a batch's left-out scores to the earlier ones, whose weight `factor` multiplies."""
        # Sets must cover unweighted rows too. So only as many earlier rows stay as their weight is
        # worth in new ones, and the oldest go first.
        total = factor * self.target.totals().sum()
        worth = round(min(total / target.row_weights().mean(), len(self.truth)))
        recent = slice(len(self.truth) - worth, None)
        before, places = (
            self.target.rows(recent).among(target.labels),
            self.state.classes.on(target.labels)[1],
        )
        ratios = take_classes(self.left_out()[recent] - finite_log_prior(self.state), places)
        earlier = np.where(places < 0, -100.0, ratios) + finite_log_prior(state)
        shares = before.row_weights() / before.row_weights().sum()
        weights = np.append(total * shares, target.row_weights())
        codes, groups = np.append(before.codes, target.codes), joined_groups(before, target)
        return np.vstack([earlier, logs]), Target(target.labels, codes, weights, groups)

    def faded(self, factor: float) -> Self:
        assert self.total_weight is not None
        return replace(
            self,
            total_weight=self.total_weight * factor,
            fitted_weight=self.fitted_weight and self.fitted_weight * factor,
            kept=self.kept and replace(self.kept, weights=self.kept.weights * factor),
        )

    def with_classes(self, classes: Classes) -> Self:
        """Move every prediction from one class prior to another."""
        state = replace(self.state, classes=classes)
        shift = finite_log_prior(state) - finite_log_prior(self.state)
        member = replace(self.member, base=self.member.base + shift)
        moved = replace(self, state=state, member=member, log_loss=None)
        return moved.with_left_out(self.left_out() + shift, following_prior(self.target, state))


def finite_log_prior(state: State) -> Array:
    """A class with no chance is given a tiny one, so that another prior can bring it back."""
    return state.log_prior(BAYES).clip(min=-1000)


def following_prior(target: Target, state: State) -> Target:
    """Weigh rows so that their classes' shares are those of the rows to come."""
    expected = np.exp(finite_log_prior(state)) if state.classes.fixed else state.classes.counts
    factors = (
        divide(expected / max(expected.sum(), SMALLEST), target.totals()) * target.totals().sum()
    )
    return replace(target, weights=target.row_weights() * factors.clip(min=1e-12)[target.codes])


def mean_log_loss(logs: Array, target: Target) -> float:
    return float(-np.average(own_class(log_softmax(logs), target.codes), weights=target.weights))


class Fitted(NamedTuple):
    """A member, with the leave-one-out log probabilities that it gave the rows of `target`.

    `prior` is the log class prior that its predictions assume, and `rows` are the positions of
    those rows in the table.
    """

    member: Member
    left_out: Array
    target: Target
    prior: Array
    notes: tuple[tuple[str, float, str], ...] = ()
    rows: Array | None = None


def calibration_rows(target: Target, sources: int, limit: int = MOST_SCORES) -> Array:
    """Take all rows or, where their scores would be too many to hold, a fixed random sample."""
    # The offsets of all pairs of classes cost time too.
    most = max(1000, MOST_SCORES // (target.n_classes * (sources + 1 + target.n_classes // 25)))
    return np.sort(np.random.default_rng(0).permutation(len(target.codes))[: min(most, limit)])
