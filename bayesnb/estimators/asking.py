"""Which column to ask for next."""

from typing import Any, ClassVar

import numpy as np
import pandas as pd

from bayesnb.estimators.base import Classifier
from bayesnb.estimators.blockwise import ImpossibleRows
from bayesnb.models.questions import PartialRow
from bayesnb.results.decision import expected_gain, read_loss
from bayesnb.support.numerics import Array, softmax
from bayesnb.tables.table import Table
from bayesnb.tables.target import Target


class ValuesInformation(Classifier):
    # Whether the probabilities are Bayes' rule on the terms, with no weights.
    _follows_bayes_rule: ClassVar[bool] = False

    def _examples(self) -> tuple[Table, Target] | None:
        """Return some training rows, if the model keeps any."""
        return None

    def value_of_information(self, row: Any, loss: Any = None) -> pd.Series:
        """Say how much it would help to learn each column that a row lacks.

        Parameters
        ----------
        row : dict, Series, list, or table of one row
            A column that is absent or empty has not been asked for yet.
        loss : array or DataFrame, shape (classes, actions), optional
            As for `decide`.

        Returns
        -------
        Series by column, largest first
            The expected fall in entropy, in nats, or given `loss` in the best action's risk.
        """
        losses = None
        if loss is not None:
            losses = read_loss(loss, self.classes_, 1)[0].reshape(len(self.classes_), -1)
        partial = PartialRow(self._state, row, self._examples())

        def predict(table: Table) -> Array:
            # Not a context: answers that are only supposed deserve no warning.
            impossible = ImpossibleRows(lambda rows: self._prior_scores())
            return softmax(impossible.mend(self._scores(table), slice(0, None)))

        values = dict.fromkeys(partial.lacking, 0.0)
        for column, *answer in partial.answers(predict, self._estimate, self._follows_bayes_rule):
            values[column] = expected_gain(answer[0], answer[1], losses)
        index = pd.Index(list(values), name="column", tupleize_cols=False)
        series = pd.Series(np.fromiter(values.values(), float), index, name="value")
        return series.sort_values(ascending=False, kind="stable")
