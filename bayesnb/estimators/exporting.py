"""`to_pymc`, for the naive Bayes models."""

from typing import Any

from bayesnb.estimators.base import Classifier
from bayesnb.sampling.observed import build_observed
from bayesnb.sampling.program import build_pymc
from bayesnb.support.numerics import Array
from bayesnb.tables.table import Table
from bayesnb.tables.target import labelled_rows


class ExportsToPyMC(Classifier):
    def _labelled(self, X: Any, y: Any) -> tuple[Table, Array]:
        table, target = labelled_rows(self._table(X), y, None)
        return table, target.among(self.classes_).codes

    def _on_statistics(self, table: Table | None) -> Any:
        return build_pymc(self._state, table)

    def to_pymc(self, X: Any = None, y: Any = None) -> Any:
        """Return this model as a `pymc.Model`.

        Given X and y, it has this model's priors, and those rows as observed variables. PyMC's
        predictive checks and `compute_log_likelihood` need that form.

        Without y, the likelihood is a Potential on the training statistics, so sampling costs the
        same for any number of rows. Given X alone, "proba" (row, class) holds P(class | row, θ).
        """
        if y is None:
            return self._on_statistics(None if X is None else self._table(X))
        if X is None:
            raise ValueError("y was given without X. Give both, X alone, or neither.")
        return build_observed(self._state, *self._labelled(X, y))
