"""What `Calibrated` and `AutoBayes` share."""

from abc import abstractmethod
from dataclasses import dataclass
from typing import Any, Self

import numpy as np

from bayesnb.blocks import serial_blas
from bayesnb.calibration.conformal import log_odds, thresholds
from bayesnb.calibration.members import Member
from bayesnb.checks import check_fraction, shown
from bayesnb.families.base import own_class
from bayesnb.inputs.table import Table
from bayesnb.inputs.target import read_weights
from bayesnb.models.classifier import FittedAtOnce, first_table, labelled_rows
from bayesnb.models.state import State
from bayesnb.numerics import SMALLEST, Array, softmax

MOST_COPIES = 10_000_000
MOST_SCORES = 2**24
CENTRING_STEPS = 12


@dataclass(frozen=True, eq=False)
class Calibration:
    """`scores` are the log odds that training rows, of classes `truth`, got when left out."""

    state: State
    member: Member
    scores: Array
    truth: Array
    notes: tuple[tuple[str, float, str], ...] = ()

    @classmethod
    def of(
        cls, state: State, member: Member, left_out: Array, truth: Array, notes: Any = ()
    ) -> Self:
        return cls(state, member, own_class(log_odds(left_out), truth), truth, tuple(notes))


class CalibratedClassifier(FittedAtOnce):
    @property
    def _calibration(self) -> Calibration:
        return self._fitted("_learned")

    @property
    def _state(self) -> State:
        return self._calibration.state

    @abstractmethod
    def _features(self) -> Any: ...

    @abstractmethod
    def _calibrate(self, table: Table, labels: Array) -> Calibration: ...

    def fit(self, X: Any, y: Any, sample_weight: Any = None) -> Self:
        """Learn from these rows, with no held-out split.

        A weight must be a whole number of copies, since rows are left out one at a time.
        """
        table = first_table(X, self._features())
        _, target = labelled_rows(table, y, None)
        labels = target.labels[target.codes]
        if sample_weight is not None:
            copies = read_weights(sample_weight, table.n_rows)
            if (copies % 1).any() or copies.sum() > MOST_COPIES:
                worst = copies[np.lexsort([copies, copies % 1])[-1]]
                raise ValueError(
                    f"sample_weight holds {shown(worst)}, but {type(self).__name__} needs whole "
                    f"numbers of copies, {MOST_COPIES:,} in all at most."
                )
            rows = np.repeat(np.arange(table.n_rows), copies.astype(np.intp))
            table, labels = table.rows(rows), labels[rows]
        with serial_blas:
            self._learned = self._calibrate(table, labels)
        return self

    @serial_blas
    def _scores(self, table: Table) -> Array:
        return self._calibration.member.log_proba(table)

    def _draw_proba(
        self, table: Table, draws: int, rng: np.random.Generator
    ) -> tuple[Array, Array]:
        predictive = softmax(self._scores(table))
        chosen = self._state.choose_classes(predictive, draws, rng)
        drawn = softmax(self._calibration.member.draw_logits(table, chosen, rng)) + SMALLEST
        # The draws give the spread. Their mean is moved onto the calibrated probability.
        for _ in range(CENTRING_STEPS):
            drawn *= (predictive / drawn.mean(axis=2))[..., None]
            drawn /= drawn.sum(axis=1, keepdims=True)
            drawn += SMALLEST
        return drawn, predictive

    def predict_set(self, X: Any, coverage: float = 0.9, per_class: bool = False) -> Array:
        """Return a boolean (rows, classes) mask that holds the true class with about `coverage`.

        A class is in the set if its probability is not among the lowest that training rows' true
        classes got when left out. A set can be empty. With `per_class`, the coverage holds within
        each class. With too few rows for the coverage, every class is in, with a warning.
        """
        fitted, table = self._calibration, self._table(X)
        coverage = check_fraction("coverage", coverage)
        least = thresholds(fitted.scores, fitted.truth, self.classes_, coverage, bool(per_class))
        return self._normalised(table, log_odds) >= least - 1e-9


def calibration_rows(truth: Array, width: int) -> Array:
    """Take all rows or, where their scores would be too many to hold, a fixed random sample."""
    most = max(1000, MOST_SCORES // width)
    return np.sort(np.random.default_rng(0).permutation(len(truth))[:most])
