"""What the models of p(row, class) share."""

from typing import Any, ClassVar

from bayesnb.estimators.base import Classifier
from bayesnb.estimators.blockwise import stack_blocks
from bayesnb.families import Family, Smoothing
from bayesnb.families.normal.gaussian import Gaussian
from bayesnb.selection import start_terms
from bayesnb.state import Schema, State
from bayesnb.state.classes import Classes
from bayesnb.support.checks import check_positive
from bayesnb.support.numerics import Array, log_sum_exp
from bayesnb.tables import Table
from bayesnb.tables.convert import TOKEN_LISTS
from bayesnb.tables.target import Target


class GenerativeClassifier(Classifier):
    """A class prior, and a term for the columns of each family."""

    features: Any
    class_prior: Any
    smoothing: Any
    _for_numbers: ClassVar[Family] = Gaussian()

    def _smoothing(self) -> Smoothing:
        if isinstance(self.smoothing, str) and self.smoothing == "evidence":
            return "evidence"
        return check_positive('smoothing, unless it is "evidence",', self.smoothing)

    def _blank(self, table: Table) -> State:
        """Return the state before any row."""
        first = table.cells(table.columns[0])[:9] if len(table.columns) == 1 else ()
        token_rows = any(isinstance(cell, TOKEN_LISTS) for cell in first)
        classes = Classes.start(self.class_prior)
        if classes.prior_labels is not None:
            classes = classes.declaring(classes.prior_labels)
        return State(Schema(table.columns, table.named, token_rows), classes, ())

    def _start_terms(self, state: State, table: Table, target: Target) -> State:
        return start_terms(
            state, table, target, self.features, self._smoothing(), self._for_numbers
        )

    def predict_joint_log_proba(self, X: Any) -> Array:
        """Return log p(row, class), shape (rows, classes)."""
        table = self._table(X)
        return stack_blocks(self._state, table, lambda rows: self._scores(table.rows(rows)))

    def score_samples(self, X: Any) -> Array:
        """Return log p(row), shape (rows,): low for a row unlike the training data.

        Rows are comparable only at equal missingness and text length.
        """
        return log_sum_exp(self.predict_joint_log_proba(X), axis=1)
