"""Try families on the training rows, and judge them by leave-one-out."""

from dataclasses import dataclass
from functools import cached_property
from typing import Any, NamedTuple

import numpy as np

from bayesnb.families import Family, Smoothing, Term, empty_terms
from bayesnb.priors.estimates import BAYES
from bayesnb.support.indexing import own_class
from bayesnb.support.numerics import Array, log_softmax
from bayesnb.tables import Column, Columns, Table
from bayesnb.tables.target import Target

# In nats. A cap on one row's loss, so that one outlier cannot decide everything.
MOST_LOSS = 30.0


class Choice(NamedTuple):
    family: Any
    reason: str


@dataclass(frozen=True, eq=False)
class Trials:
    """The rows on which families are tried, and the smoothing that they get."""

    table: Table
    target: Target
    smoothing: Smoothing

    def fit(self, family: Family, columns: Columns) -> list[Any]:
        empty = empty_terms(family, self.table, tuple(columns), self.target, self.smoothing)
        return [term.observe(self.table, self.target) for term in empty]

    def left_out(self, term: Term) -> Array:
        """Score each of a term's names with each row or group left out: (rows, names, classes)."""
        if not self.target.is_grouped:
            return np.nan_to_num(term.log_predictive(term.encoded(self.table), BAYES, self.target))
        scores = np.zeros((self.table.n_rows, len(term.names), self.target.n_classes))
        for held, table, others in self._folds:
            without = term.observe(*others)
            scores[held] = without.log_predictive(without.encode(table), BAYES)
        return np.nan_to_num(scores)

    @cached_property
    def _folds(self) -> list[tuple[Array, Table, tuple[Table, Target]]]:
        return [
            (held, self.table.rows(held), (self.table.rows(rest), self.target.rows(rest)))
            for held, rest in self.target.folds()
            if len(held) and len(rest)
        ]

    def scores(self, family: Family, columns: Columns) -> dict[Column, Array]:
        """Fit a family to each column, and give each one's left-out scores: (rows, classes)."""
        return {
            column: scores
            for term in (self.fit(family, columns) if columns else ())
            for column, scores in zip(term.columns, self.left_out(term).swapaxes(0, 1), strict=True)
        }

    @cached_property
    def _log_prior(self) -> Array:
        return np.log((self.target.totals() - self.target.by_class()).clip(min=0) + 1)

    def loss(self, scores: Array | float) -> float:
        """Return the total leave-one-out log loss, in nats."""
        logs = own_class(log_softmax(self._log_prior + scores), self.target.codes)
        return float(-self.target.row_weights() @ logs.clip(min=-MOST_LOSS))
