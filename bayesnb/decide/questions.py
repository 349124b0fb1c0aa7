"""A row with gaps, and how each possible answer would change its class probabilities."""

from collections.abc import Callable, Iterator, Mapping
from typing import Any

import numpy as np
import pandas as pd

from bayesnb.decide import expected_gain, read_loss
from bayesnb.families.contract import FamilyTerm
from bayesnb.families.outcomes import Outcomes, Setting
from bayesnb.priors.estimates import Estimate
from bayesnb.state import State
from bayesnb.support.checks import unknown
from bayesnb.support.numerics import Array, divide, softmax
from bayesnb.tables import Column, Columns, FrameTable, Table
from bayesnb.tables.spelling import means_missing
from bayesnb.tables.target import Target

# Two numbers are alike if about this share of the column lies between them.
BANDWIDTH = 0.07
# A column's distribution, whatever the other cells, counts as this many rows of each class.
PRIOR_ROWS = 3.0
# How many values to try, over all columns: by Bayes' rule, and where the model must score each.
POINTS_BY_RULE, POINTS_SCORED = 2**15, 2**11
FEWEST_POINTS, MOST_POINTS = 32, 1024
CELLS = 2**20


class SimilarRows:
    """Training rows, weighted by how well they match the cells that `row` has filled."""

    def __init__(
        self, table: Table, target: Target, row: Table, homes: Mapping[Column, FamilyTerm]
    ) -> None:
        self.homes, self.classes = homes, target.codes
        self.weights = target.row_weights() / target.row_weights().mean()
        self.cells: dict[Column, Array] = {}
        for term in dict.fromkeys(term for term in homes.values() if not term.has_length):
            theirs, own = _as_numbers(term, table), _as_numbers(term, row)[0]
            self.cells |= zip(term.columns, theirs.T, strict=True)
            for j in np.flatnonzero(~np.isnan(own)):
                if term.has_levels:
                    self.weights *= theirs[:, j] == own[j]
                else:
                    self.weights *= _nearness(theirs[:, j], own[j])

    def adjusted(self, column: Column, found: Outcomes) -> Outcomes:
        """Add these rows' answers to the outcomes' probabilities, as counts to a prior."""
        if column not in self.cells or len(found.values) < 2:
            return found
        filled = ~np.isnan(self.cells[column])
        answers = self.cells[column][filled]
        if not self.homes[column].has_levels:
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
    if term.has_levels:
        codes = term.encoded(table)
        return np.where(codes < 0, np.nan, codes - term.statistics.starts)
    return table.numbers(term.columns)


def _nearness(values: Array, value: float) -> Array:
    known = np.sort(values[~np.isnan(values)])
    both = np.append(values, value)
    ranks = (known.searchsorted(both) + known.searchsorted(both, "right")) / max(1, 2 * len(known))
    return np.exp(-0.5 * ((ranks[:-1] - ranks[-1]) / BANDWIDTH) ** 2) * ~np.isnan(values)


class PartialRow:
    """One row, whose absent and empty cells have not been asked for yet.

    Training rows, as `examples`, show how the answers depend on the cells that are filled.
    """

    def __init__(self, state: State, row: Any, examples: tuple[Table, Target] | None) -> None:
        self.state, columns = state, state.schema.columns
        if isinstance(row, pd.DataFrame) and len(row) == 1 and state.schema.named:
            if any(column in columns for column in row):
                row = {column: cells.iloc[0] for column, cells in row.items()}
        elif isinstance(row, pd.Series) and any(isinstance(key, str) for key in row.index):
            row = row.to_dict() if state.schema.named else row
        if isinstance(row, Mapping):
            known = set(columns)
            for key in (key for key in row if key not in known):
                raise unknown("column", key, columns)
            cells = [np.fromiter([row.get(column)], dtype=object) for column in columns]
            table: Table = FrameTable(cells, columns, 1)
        else:
            table = state.read_row(row)
        given = set(table.columns)
        self.cells = {c: table.objects(c)[0] if c in given else None for c in columns}
        self.homes: dict[Column, Any] = {
            column: (term, part, j)
            for term in state.terms
            for part in term.parts()
            for j, column in enumerate(part.columns)
        }
        self.lacking = [column for column in columns if self._lacks(column)]
        self.cells |= dict.fromkeys(self.lacking)
        self.table = self._filled({}).hiding(self.lacking)
        parts = {column: part for column, (_, part, _) in self.homes.items()}
        self.similar = examples and SimilarRows(*examples, self.table, parts)

    def _lacks(self, column: Column) -> bool:
        cell, (_, part, j) = self.cells[column], self.homes.get(column, (None, None, 0))
        if not isinstance(cell, str) or not means_missing(cell):
            return cell is None
        is_level = part is not None and part.has_levels and part.levels[j].find([cell])[0] >= 0
        return not is_level

    def _filled(self, answers: Mapping[Column, Outcomes]) -> Table:
        """Repeat the row once for each value of each column, with that value filled in."""
        n_rows, start, arrays = max(1, sum(len(a.values) for a in answers.values())), 0, {}
        for column, cell in self.cells.items():
            values = answers[column].values if column in answers else np.zeros(0)
            if values.dtype.kind == "f" and isinstance(cell, float | None):
                arrays[column] = np.full(n_rows, np.nan if cell is None else cell)
            else:
                arrays[column] = np.fromiter([cell], dtype=object).repeat(n_rows)
        for column, (values, _) in answers.items():
            arrays[column][start : start + len(values)] = values
            start += len(values)
        return FrameTable(list(arrays.values()), self.state.schema.columns, n_rows)

    def _outcomes(self, column: Column, estimate: Estimate, points: int) -> Outcomes:
        term, part, j = self.homes[column]
        points = int(np.clip(points // len(self.lacking), FEWEST_POINTS, MOST_POINTS))
        learned = self.state.classes.counts.sum()
        found = part.outcomes(j, Setting(self.table, estimate, points, learned))
        if term is part:
            return self.similar.adjusted(column, found) if self.similar else found
        # In a graph, a level's probability depends on the row's other cells.
        table = self._filled({column: found}).hiding(set(self.lacking) - {column})
        return found._replace(mass=np.nan_to_num(softmax(term.scores(table, estimate), axis=0)))

    def values(
        self, predict: Callable[[Table], Array], estimate: Estimate, loss: Any, by_bayes_rule: bool
    ) -> pd.Series:
        """Give each column that the row lacks its expected fall in entropy, or else in risk."""
        losses, classes = None, self.state.classes.labels
        if loss is not None:
            losses = read_loss(loss, classes, 1)[0].reshape(len(classes), -1)
        values = dict.fromkeys(self.lacking, 0.0)
        for column, chances, proba in self._answers(predict, estimate, by_bayes_rule):
            values[column] = expected_gain(chances, proba, losses)
        index = pd.Index(list(values), name="column", tupleize_cols=False)
        series = pd.Series(np.fromiter(values.values(), float), index, name="value")
        return series.sort_values(ascending=False, kind="stable")

    def _answers(
        self, predict: Callable[[Table], Array], estimate: Estimate, by_bayes_rule: bool
    ) -> Iterator[tuple[Column, Array, Array]]:
        """Give each column, its outcomes' probabilities, and the classes' after each outcome.

        `predict` gives class probabilities. With `by_bayes_rule`, they are the terms' own.
        """
        now, scored = predict(self.table)[0], {}
        for column in filter(self.homes.__contains__, self.lacking):
            if by_bayes_rule and not self.homes[column][0].has_length:
                joint = self._outcomes(column, estimate, POINTS_BY_RULE).mass * now
                chances = joint.sum(axis=1)
                yield column, chances, divide(joint, chances[:, None])
            else:
                scored[column] = self._outcomes(column, estimate, POINTS_SCORED)
        for group in self._groups(scored, predict, now):
            table = self._filled({column: scored[column] for column in group})
            after = predict(table.hiding(set(self.lacking) - set(group)))
            ends = np.cumsum([len(scored[column].values) for column in group])
            for column, proba in zip(group, np.split(after, ends[:-1]), strict=True):
                yield column, scored[column].mass @ now, proba

    def _groups(
        self, scored: dict[Column, Outcomes], predict: Callable[[Table], Array], now: Array
    ) -> Iterator[Columns]:
        """Score columns in one table, but for those whose empty cells would be evidence there."""
        plain = [c for c, found in scored.items() if all(v is not None for v in found.values)]
        if plain:
            empty = predict(self._filled({}).hiding(set(self.lacking) - set(plain)))[0]
            plain = plain if np.allclose(empty, now, rtol=1e-9, atol=0) else []
        yield from ([column] for column in scored if column not in plain)
        cells = np.cumsum([len(scored[column].values) * len(self.cells) for column in plain])
        for number in np.unique(cells // CELLS):
            yield [plain[i] for i in np.flatnonzero(cells // CELLS == number)]
