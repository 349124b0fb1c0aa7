"""How the training rows that resemble a row answered the questions that it has not."""

from collections.abc import Mapping

import numpy as np

from bayesnb.families.base import FamilyTerm
from bayesnb.families.categorical import CategoricalTerm
from bayesnb.models.outcomes import Outcomes
from bayesnb.support.numerics import Array
from bayesnb.tables.table import Column, Table
from bayesnb.tables.target import Target

# Two numbers are alike if about this share of the column lies between them.
BANDWIDTH = 0.07
# A column's distribution, whatever the other cells, counts as this many rows of each class.
PRIOR_ROWS = 3.0


class SimilarRows:
    """Training rows, weighted by how well they match the cells that `row` has filled."""

    def __init__(
        self, table: Table, target: Target, row: Table, homes: Mapping[Column, FamilyTerm]
    ) -> None:
        self.homes, self.classes = homes, target.codes
        self.weights = target.row_weights() / target.row_weights().mean()
        self.cells: dict[Column, Array] = {}
        for term in {id(term): term for term in homes.values() if not term.has_length}.values():
            theirs, own = _as_numbers(term, table), _as_numbers(term, row)[0]
            self.cells |= zip(term.columns, theirs.T, strict=True)
            for j in np.flatnonzero(~np.isnan(own)):
                if isinstance(term, CategoricalTerm):
                    self.weights *= theirs[:, j] == own[j]
                else:
                    self.weights *= _nearness(theirs[:, j], own[j])

    def adjusted(self, column: Column, found: Outcomes) -> Outcomes:
        """Add these rows' answers to the outcomes' probabilities, as counts to a prior."""
        if column not in self.cells or len(found.values) < 2:
            return found
        filled = ~np.isnan(self.cells[column])
        answers = self.cells[column][filled]
        if not isinstance(self.homes[column], CategoricalTerm):
            if not len(answers):
                return found
            found, answers = self._seen(answers, self.classes[filled], found)
        counts = PRIOR_ROWS * found.mass
        np.add.at(counts, (answers.astype(int), self.classes[filled]), self.weights[filled])
        return found._replace(mass=counts / counts.sum(axis=0))

    @staticmethod
    def _seen(answers: Array, classes: Array, found: Outcomes) -> tuple[Outcomes, Array]:
        """Try only values that rows have had: a bell curve would try 0.01 of a count."""
        size, n_classes = found.mass.shape
        values = np.unique(answers)
        if len(values) > size:
            values = np.unique(np.quantile(answers, (np.arange(size) + 0.5) / size, method="lower"))
        places = (values[1:] / 2 + values[:-1] / 2).searchsorted(answers)
        counts = np.zeros((len(values), n_classes))
        np.add.at(counts, (places, classes), 1)
        counts += counts.sum(axis=1, keepdims=True) / len(answers)
        return Outcomes(values, counts / counts.sum(axis=0)), places


def _as_numbers(term: FamilyTerm, table: Table) -> Array:
    """Give numbers, or the positions of levels, with NaN for a gap: (rows, columns)."""
    if isinstance(term, CategoricalTerm):
        codes = term.encoded(table)
        return np.where(codes < 0, np.nan, codes - term.statistics.starts)
    return table.numbers(term.columns)


def _nearness(values: Array, value: float) -> Array:
    known = np.sort(values[~np.isnan(values)])
    both = np.append(values, value)
    ranks = (known.searchsorted(both) + known.searchsorted(both, "right")) / max(1, 2 * len(known))
    return np.exp(-0.5 * ((ranks[:-1] - ranks[-1]) / BANDWIDTH) ** 2) * ~np.isnan(values)
