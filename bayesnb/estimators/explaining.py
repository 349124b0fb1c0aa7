"""The calls that show why a prediction came out as it did."""

from abc import abstractmethod
from typing import Any
from weakref import WeakKeyDictionary

import numpy as np
import pandas as pd

from bayesnb.estimators.base import Classifier
from bayesnb.estimators.blockwise import ImpossibleRows, for_blocks
from bayesnb.results.decision import least_risk, read_loss
from bayesnb.results.explanation import (
    Lines,
    class_position,
    column_places,
    explanation_frame,
    in_column_order,
    rivals,
    shares_of_row,
)
from bayesnb.results.importance import UsedTerm, from_lines, from_terms, normalised
from bayesnb.results.solution import Costs, WorkedSolution, solve
from bayesnb.results.uncertainty import check_interval
from bayesnb.support.checks import shown, warn
from bayesnb.support.numerics import Array
from bayesnb.tables.table import Table

# By what a model has learned, which is never changed in place. So no entry goes stale.
_IMPORTANCES: WeakKeyDictionary[Any, Array] = WeakKeyDictionary()


class Explains(Classifier):
    """A classifier that gives its reasons."""

    @abstractmethod
    def _lines(
        self,
        table: Table,
        scores: Array,
        pair: Array,
        ci_prob: float,
        draws: int | None,
        rng: np.random.Generator,
    ) -> list[Lines]:
        """Split each row's log odds between a `pair` of classes, shape (2, rows)."""

    def explain(
        self,
        X: Any,
        target: Any = None,
        against: Any = None,
        *,
        ci_prob: float = 0.9,
        draws: int | None = None,
        random_state: Any = None,
    ) -> pd.DataFrame:
        """Split log P(target | row) − log P(against | row) among the columns and words.

        Where the log odds are not a sum over the columns, a column's share is its Shapley value:
        what filling its cell adds, averaged over the orders in which the cells could be filled.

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
        ci_prob, draws = check_interval(ci_prob, draws)
        table, classes = self._table(X), self._state.classes.labels
        if len(classes) < 2:
            raise ValueError(f"Log odds need two classes, but there is only {shown(classes[0])}.")
        sides = [None if c is None else class_position(classes, c) for c in (target, against)]
        if target is not None and sides[0] == sides[1]:
            raise ValueError(f"target and against must differ; both are {shown(target)}.")
        state, pair = self._state, np.empty((2, table.n_rows), np.intp)
        places = column_places(state)
        parts: dict[int, Lines] = {}

        def work(rows: slice, rng: np.random.Generator) -> None:
            block = table.rows(rows)
            scores = impossible.mend(self._scores(block), rows)
            pair[:, rows] = rivals(scores, *sides)
            lines = in_column_order(
                self._lines(block, scores, pair[:, rows], ci_prob, draws, rng), places
            )
            parts[rows.start] = lines._replace(row=lines.row + rows.start)

        with ImpossibleRows(lambda rows: self._prior_scores()) as impossible:
            for_blocks(state, table, draws, random_state, work, by_column=True)
        frame = explanation_frame([parts[start] for start in sorted(parts)], pair, classes)
        _warn_of_undefined(frame)
        return frame

    def _typical_rows(self) -> Table | None:
        """Return rows like the training ones, if the model keeps any."""
        return None

    def _used_terms(self) -> list[UsedTerm]:
        return [UsedTerm(term) for term in self._state.terms]

    @property
    def feature_importances_(self) -> Array:
        """Each column's mean size of share in the log odds, scaled to sum to 1: (columns,).

        It is worked out when first read, over the rows that the model expects. A column keeps
        only the part of its association with the class that chance would not give.
        """
        learned, state = self._fitted("_learned"), self._state
        if learned not in _IMPORTANCES:
            if len(state.classes) < 2:
                sizes = {}
            elif (rows := self._typical_rows()) is None:
                sizes = from_terms(state, self._used_terms())
            else:
                sizes = from_lines(state, self.explain(rows))
            _IMPORTANCES[learned] = normalised(state, sizes)
        return _IMPORTANCES[learned].copy()

    def worked_solution(self, row: Any, loss: Any = None) -> WorkedSolution:
        """Set out one row's prediction as a textbook would, in fractions where counts allow.

        This is for `NaiveBayes`, and for models such as `TAN` whose answer is also one product.
        Those that average several, such as `AODE`, refuse it.

        Parameters
        ----------
        row : sequence, dict, Series, string, or a table with one row
            Give None for a cell that is empty.
        loss : array or DataFrame, optional
            As for `decide`. It adds a last step: each action's risk, and the least of them.

        Returns
        -------
        str
            The class priors, the conditionals, their products, the normalisation and the decision.
            A notebook shows it as tables, and its `to_latex()` gives it as LaTeX.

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
        if not hasattr(self, "estimate"):
            raise TypeError(
                f"{type(self).__name__}'s scores are not a product of probabilities, so it has no "
                "worked solution. Use explain, or the worked solution of a NaiveBayes."
            )
        if any(term.n_components > 1 for term in self._state.terms):
            raise TypeError(
                "An average of graphs is not a product of probabilities, so it has no worked "
                "solution. Use explain, or the worked solution of a SPODE or a TAN."
            )
        costs = None
        if loss is not None:
            losses, actions = read_loss(loss, self.classes_, n_rows=1)
            chosen = least_risk(self.predict_proba(table), losses, actions).action[0]
            costs = Costs(losses.reshape(losses.shape[-2:]), actions, chosen)
        shares = shares_of_row(self._state, table, self._estimate)
        return solve(self._state, table, shares, self._estimate, self.predict(table)[0], costs)


def _warn_of_undefined(frame: pd.DataFrame) -> None:
    odd = frame[~np.isfinite(frame["log_odds"])]
    with np.errstate(invalid="ignore"):
        sums = np.bincount(odd["row"], odd["log_odds"])
    if len(undefined := np.flatnonzero(np.isnan(sums))):
        warn(
            f"In {len(undefined)} row(s), the first being row {undefined[0]}, both classes have "
            "probability 0, so the shares show the zeros but have no sum."
        )
