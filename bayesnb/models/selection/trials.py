"""Try families on the training rows, and judge them by leave-one-out."""

from dataclasses import dataclass
from functools import cached_property
from typing import Any, NamedTuple

import numpy as np

from bayesnb.families.base import Family, Smoothing, Term, empty_terms
from bayesnb.priors.estimates import BAYES
from bayesnb.support.indexing import own_class
from bayesnb.support.numerics import Array, log_softmax
from bayesnb.tables.table import Column, Columns, Table
from bayesnb.tables.target import Target

# One wild row must not decide everything.
MOST_LOSS = 30.0


class Choice(NamedTuple):
    family: Any
    reason: str


@dataclass(frozen=True, eq=False)
class Trials:
    table: Table
    target: Target
    smoothing: Smoothing

    def fit(self, family: Family, columns: Columns) -> list[Any]:
        empty = empty_terms(family, self.table, tuple(columns), self.target, self.smoothing)
        return [term.observe(self.table, self.target) for term in empty]

    def left_out(self, term: Term) -> Array:
        """Score each of a term's names with each row left out: (rows, names, classes)."""
        return np.nan_to_num(term.log_predictive(term.encoded(self.table), BAYES, self.target))

    def scores(self, family: Family, columns: Columns) -> dict[Column, Array]:
        """Do `left_out` for a family of single columns: (rows, classes) for each."""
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
