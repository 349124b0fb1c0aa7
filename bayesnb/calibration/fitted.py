"""What calibration learns."""

from dataclasses import dataclass, replace
from functools import cached_property
from typing import NamedTuple, Self

import numpy as np

from bayesnb.calibration.conformal import log_odds
from bayesnb.calibration.kept_rows import KeptRows, thinned
from bayesnb.calibration.members import Member
from bayesnb.calibration.misfit import Misfit, explained_share
from bayesnb.models.classes import Classes
from bayesnb.models.state import State
from bayesnb.priors.estimates import BAYES
from bayesnb.support.indexing import is_own, own_class, take_classes
from bayesnb.support.numerics import SMALLEST, Array, divide, log_softmax
from bayesnb.tables.target import Target

MOST_SCORES = 2**24
MOST_KEPT_SCORES = 5000


@dataclass(frozen=True, eq=False)
class Calibration:
    """`scores` are the log odds that training rows, of classes `truth`, got when left out.

    Early model files lack the rest: `log_proba`, those rows' left-out log probabilities;
    `total_weight`, that of all the rows learned; `kept`, the rows that AutoBayes refits on; and
    `misfit`, which widens the intervals.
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

    @property
    def target(self) -> Target:
        return Target(self.state.classes.labels, self.truth, self.weights)

    @cached_property
    def _explained(self) -> float:
        return explained_share(self.left_out(), self.target.row_weights())

    def with_misfit(self, logs: Array, variances: Array) -> tuple[Array, Array]:
        """Turn the member's log probabilities and variances into those behind an interval."""
        if self.misfit is None:
            return logs, variances
        counts = self.state.classes.counts
        return (
            self.misfit.floored(logs, finite_log_prior(self.state), counts),
            self.misfit.variances(variances, counts, self._explained),
        )

    def left_out(self) -> Array:
        """Return `log_proba`, or share what the true classes lack among the others evenly."""
        if self.log_proba is not None:
            return self.log_proba
        n_classes, odds = len(self.state.classes), self.scores.clip(-700, 700)[:, None]
        others = -np.logaddexp(0, odds) - np.log(max(n_classes - 1, 1))
        return np.where(is_own(self.truth, n_classes), -np.logaddexp(0, -odds), others)

    def with_left_out(self, logs: Array, target: Target) -> Self:
        """Hold these rows' scores, or a sample of them, for prediction sets."""
        rows, target = thinned(target, max(1000, min(MOST_KEPT_SCORES, 2**21 // target.n_classes)))
        logs = log_softmax(logs[rows])
        scores = own_class(log_odds(logs), target.codes)
        return replace(
            self, scores=scores, truth=target.codes, weights=target.weights, log_proba=logs
        )

    def left_out_with(
        self, logs: Array, target: Target, state: State, factor: float
    ) -> tuple[Array, Target]:
        """Join a batch's left-out scores to the earlier ones, whose weight `factor` multiplies."""
        # Sets must cover unweighted rows too, so faded rows go, the oldest first.
        recent = slice(len(self.truth) - round(min(factor, 1.0) * len(self.truth)), None)
        before, places = (
            self.target.rows(recent).among(target.labels),
            self.state.classes.on(target.labels)[1],
        )
        ratios = take_classes(self.left_out()[recent] - finite_log_prior(self.state), places)
        earlier = np.where(places < 0, -100.0, ratios) + finite_log_prior(state)
        weights = np.append(before.row_weights() * max(factor, 1.0), target.row_weights())
        return np.vstack([earlier, logs]), Target(
            target.labels, np.append(before.codes, target.codes), weights
        )

    def with_classes(self, classes: Classes) -> Self:
        """Move every prediction from one class prior to another."""
        state = replace(self.state, classes=classes)
        shift = finite_log_prior(state) - finite_log_prior(self.state)
        moved = replace(
            self, state=state, member=replace(self.member, base=self.member.base + shift)
        )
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
