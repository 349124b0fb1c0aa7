"""The calls that show why a prediction came out as it did."""

from typing import TYPE_CHECKING, Any

import numpy as np
import pandas as pd

from bayesnb.families.base import Share
from bayesnb.models.state import State
from bayesnb.priors.estimates import estimate_named
from bayesnb.results.explanation import class_position, explanation_frame, log_odds_lines, rivals
from bayesnb.results.solution import solve
from bayesnb.support.checks import check_fraction, check_whole, shown, warn
from bayesnb.support.numerics import Array
from bayesnb.tables.table import Column, Table


class Explains:
    """Mixed into every estimator."""

    if TYPE_CHECKING:  # `Classifier` supplies these.

        @property
        def _state(self) -> State: ...
        def _table(self, X: Any) -> Table: ...
        def _shares(self, row: Table, draws: int, rng: np.random.Generator) -> list[Share]: ...
        def predict(self, X: Any) -> Array: ...
        def predict_log_proba(self, X: Any) -> Array: ...

    def explain(
        self,
        X: Any,
        target: Any = None,
        against: Any = None,
        *,
        ci_prob: float = 0.9,
        draws: int = 1000,
        random_state: Any = None,
    ) -> pd.DataFrame:
        """Split log P(target | row) − log P(against | row) among the columns and words.

        A mixture of models has no such split, and raises TypeError saying what to use instead.

        Parameters
        ----------
        X : rows, as for `predict`
        target, against : class labels, optional
            Each defaults to the row's most probable class other than the other one.
        ci_prob, draws, random_state
            For the intervals, as in `predict_uncertainty`.

        Returns
        -------
        DataFrame
            With `row` (its position in X), `target`, `against`, `column`, `value`, `log_odds`,
            `lower` and `upper`. A row's lines sum to its log odds: first the column "(prior)",
            then a line for each column or known word, and under "bayes" the value "(length)" for
            a text. A zero probability gives an infinite share, and a zero in both classes NaN.

        Examples
        --------
        >>> import bayesnb as bnb
        >>> model = bnb.NaiveBayes().fit(*bnb.datasets.load_credit())
        >>> model.explain([[0, 1, "D"]])[["target", "column", "value", "log_odds"]].round(2)
           target     column value  log_odds
        0       1    (prior)  None      0.61
        1       1    has_job     0     -0.76
        2       1  has_house     1      0.71
        3       1  education     D     -0.08
        """
        ci_prob, draws = check_fraction("ci_prob", ci_prob), check_whole("draws", draws)
        table, classes = self._table(X), self._state.classes.labels
        if len(classes) < 2:
            raise ValueError(f"Log odds need two classes, but there is only {shown(classes[0])}.")
        sides = [None if c is None else class_position(classes, c) for c in (target, against)]
        if target is not None and sides[0] == sides[1]:
            raise ValueError(f"target and against must differ; both are {shown(target)}.")
        rng = np.random.default_rng(random_state)
        lines, undefined = [], []
        for number, log_proba in enumerate(self.predict_log_proba(table)):
            shares = self._ordered_shares(table.rows(slice(number, number + 1)), draws, rng)
            pair = rivals(log_proba, *sides)
            lines += [(number, *pair, *line) for line in log_odds_lines(shares, *pair, ci_prob)]
            if all(any(share.score[k] == -np.inf for share in shares) for k in pair):
                undefined.append(number)
        if undefined:
            warn(
                f"In {len(undefined)} row(s), the first being row {undefined[0]}, both classes "
                "have probability 0, so the shares show the zeros but have no sum."
            )
        return explanation_frame(lines, classes)

    def worked_solution(self, row: Any) -> str:
        """Set out one row's prediction as a textbook would, in fractions where counts allow.

        Parameters
        ----------
        row : sequence, dict, Series, string, or a table with one row

        Returns
        -------
        str
            The class priors, the conditionals, their products, the normalisation and the decision.
            A notebook shows it as tables.

        Examples
        --------
        >>> import bayesnb as bnb
        >>> model = bnb.NaiveBayes(estimate="mle").fit(*bnb.datasets.load_credit())
        >>> print(model.worked_solution([0, 1, "D"]))
        1. Class priors (estimate "mle")
           P(class = 0) = 5/15 = 1/3
        ...
        3. Products
           P(class = 0) P(row | class = 0) = 1/3 × 4/5 × 1/5 × 1/5 = 4/375 ≈ 0.01067
           P(class = 1) P(row | class = 1) = 2/3 × 3/10 × 3/5 × 1/5 = 3/125 = 0.024
        ...
           The most probable class is 1.
        """
        table = self._state.read_row(row)
        shares = self._ordered_shares(table, 1, np.random.default_rng(0))
        estimate = getattr(self, "estimate", None)
        if estimate is None:
            raise TypeError(
                f"{type(self).__name__}'s scores are not a product of probabilities, so it has no "
                "worked solution. Use explain, or the worked solution of a NaiveBayes."
            )
        return solve(self._state, table, shares, estimate_named(estimate), self.predict(table)[0])

    def _ordered_shares(self, row: Table, draws: int, rng: np.random.Generator) -> list[Share]:
        """Put `_shares`, which come family by family, in the order of the user's columns."""
        prior, *rest = self._shares(row, draws, rng)
        schema = self._state.schema
        first: dict[Column, Column] = {}
        for term in self._state.terms:
            first |= zip(term.names, term.columns, strict=False)
        wanted = set(first.values())
        places = {column: j for j, column in enumerate(schema.columns) if column in wanted}
        return [prior, *sorted(rest, key=lambda share: places.get(first.get(share.column), -1))]
