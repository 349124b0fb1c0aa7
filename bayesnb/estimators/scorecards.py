"""The call that lists what every value counts for."""

from functools import partial
from typing import Any

import pandas as pd

from bayesnb.estimators.explaining import Explains
from bayesnb.results.explanation import class_position
from bayesnb.results.scorecard import scorecard_frame


class HasScorecard(Explains):
    """A classifier in which a value has a share of its own."""

    def scorecard(
        self, target: Any = None, against: Any = None, *, ci_prob: float = 0.9
    ) -> pd.DataFrame:
        """Tabulate what each value adds to log P(target | row) − log P(against | row).

        Each line is the one that `explain` gives to a row which holds that value alone.

        Parameters
        ----------
        target, against : class labels, optional
            By default the last of `classes_` against the first. The frame's `attrs` name them.
        ci_prob : float
            The probability that an interval holds.

        Returns
        -------
        DataFrame
            With `column`, `value`, `log_odds`, `lower` and `upper`: a line for the prior, and for
            each level, bin and word, the most telling words first. A column of numbers has lines
            at the deciles of the rows given to `fit`, or failing those of its fitted distribution.

        Examples
        --------
        >>> import bayesnb as bnb
        >>> model = bnb.NaiveBayes().fit(*bnb.datasets.load_credit())
        >>> model.scorecard()[["column", "value", "log_odds"]].head(3).round(2)
            column value  log_odds
        0  (prior)  None      0.61
        1  has_job     0     -0.76
        2  has_job     1      0.85
        """
        classes = self.classes_
        given = [None if c is None else class_position(classes, c) for c in (target, against)]
        left = [label for k, label in enumerate(classes.tolist()) if k not in given] or [None]
        sides = {
            "target": left[-1] if target is None else target,
            "against": left[0] if against is None else against,
        }
        card = scorecard_frame(self._state, partial(self.explain, **sides, ci_prob=ci_prob))
        card.attrs = sides
        return card
