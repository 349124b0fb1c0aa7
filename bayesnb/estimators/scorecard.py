"""A points card for two classes."""

import warnings
from collections.abc import Mapping
from copy import copy
from dataclasses import replace
from numbers import Real
from typing import Any

import numpy as np
import pandas as pd
from scipy.special import ndtri
from sklearn import get_config

from bayesnb.calibration import Calibration, Fitted, finite_log_prior
from bayesnb.calibration.kept_rows import KeptRows
from bayesnb.calibration.members import Member
from bayesnb.calibration.misfit import OF_A_SUM
from bayesnb.calibration.weights import Weighting
from bayesnb.diagnose import as_frame, training_findings
from bayesnb.estimators.blockwise import stack_blocks
from bayesnb.estimators.calibrated_base import CalibratedClassifier
from bayesnb.estimators.closed_form import ClosedFormClassifier
from bayesnb.estimators.naive import NaiveBayes
from bayesnb.explain import PRIOR_LINE, Query, class_position, named_sides, prior_lines
from bayesnb.families import Lines
from bayesnb.families.dirichlet.binned import Binned, BinnedTerm
from bayesnb.families.dirichlet.categorical import Categorical, CategoricalTerm
from bayesnb.families.dirichlet.counts import Counts
from bayesnb.families.normal.gaussian import Gaussian
from bayesnb.groups import Observations
from bayesnb.groups.index import GroupIndex
from bayesnb.scorecard import Rules, fit_card, printing, sql
from bayesnb.scorecard.card import Card, Scale, design_matrix, find_lines
from bayesnb.state import Schema, State
from bayesnb.state.classes import Classes
from bayesnb.support.checks import check_fraction, check_positive, listed, shown, warn
from bayesnb.support.indexing import as_objects
from bayesnb.support.numerics import Array, divide, log_softmax
from bayesnb.tables import Column, Table
from bayesnb.tables.target import Target, labelled_rows

# Points count just as they are printed, so the card's weight is 1, with no doubt.
AS_PRINTED = Weighting(np.zeros(1), np.zeros(0), np.zeros(4), 1e9 * np.eye(4))
# Larger scales would lose whole points to the rounding of floats.
MOST_POINTS = 1e9
USELESS = "it adds nothing to the card"


class Scorecard(CalibratedClassifier):
    """A points card for two classes, which a person can read, add up and sign off.

    Each bin or level has a line of whole points, and a row's probability follows from their sum.
    The lines are fitted together, so nothing counts twice. Cuts are round, bins that the data
    cannot tell apart are merged, rare levels are pooled, and useless columns are left out.
    Print the fitted model to see its card.

    `partial_fit` makes a new card from the batch and up to 20,000 earlier rows. Only then does the
    model's file hold those rows, so a card that was saved after `fit` cannot learn on.

    Parameters
    ----------
    target : class label, optional
        The class that more points make likelier. The default is `classes_[1]`.
    monotone : dict of column to 1 or -1, optional
        With 1 a larger number never loses points, and with -1 it never gains any.
    special : dict of column to a list of numbers, optional
        Codes such as -9999 that are no amounts. Each has a line of its own, as an empty cell has.
    points, odds, doubling : float
        A row has `points` at odds of `odds` to 1 on the target, and `doubling` more double them.

    Examples
    --------
    >>> import bayesnb as bnb
    >>> X, y = bnb.datasets.load_penguins()
    >>> model = bnb.Scorecard(monotone={"body_mass_g": 1}).fit(X[["body_mass_g"]], y == "Gentoo")
    >>> (model.predict_points([[3000], [6000]]) > 500).tolist()
    [False, True]
    """

    _misfit = OF_A_SUM
    _features: Mapping[Column, Any] = {}

    def __init__(
        self,
        target: Any = None,
        *,
        monotone: Mapping[Column, int] | None = None,
        special: Mapping[Column, Any] | None = None,
        points: float = 600,
        odds: float = 50,
        doubling: float = 20,
    ) -> None:
        self.target = target
        self.monotone = monotone
        self.special = special
        self.points = points
        self.odds = odds
        self.doubling = doubling

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.classifier_tags.multi_class = tags.input_tags.sparse = False
        return tags

    def _rules(self, classes: Array) -> Rules:
        if len(classes) != 2:
            found = "one class" if len(classes) == 1 else f"{len(classes):,} classes"
            raise ValueError(
                f"Only binary classification is supported by a scorecard, but y has {found}: "
                f"{listed(classes)}. Make it two, or use another model."
            )
        if not isinstance(self.points, Real) or not abs(float(self.points)) <= MOST_POINTS:
            raise ValueError(f"points must be a number within ±1e9; got {shown(self.points)}.")
        if not 1 <= check_positive("doubling", self.doubling) <= MOST_POINTS:
            raise ValueError(f"doubling must be from 1 to 1e9; got {shown(self.doubling)}.")
        target = 1 if self.target is None else class_position(classes, self.target)
        odds = check_positive("odds", self.odds)
        scale = Scale(target, float(self.points), odds, float(self.doubling))
        return Rules(scale, _monotone(self.monotone), _special(self.special))

    def _plain_model(self) -> NaiveBayes:
        """It tells numbers from labels and finds the copies. A code must not pass for an amount."""
        named: dict[Column, Any] = dict.fromkeys(_monotone(self.monotone), Gaussian())
        return NaiveBayes(
            {**self._features, **named} | dict.fromkeys(_special(self.special), Binned())
        )

    def _learn(
        self,
        blank: State,
        table: Table,
        listed: Target,
        index: GroupIndex | None,
        whole: bool = False,
    ) -> Calibration:
        if table.is_sparse:
            raise TypeError("Scorecard does not take sparse input. Pass a frame or a dense array.")
        self._rules(listed.labels)
        fitted = super()._learn(blank, table, listed, index, whole)
        # The fit counted copies once, but the card reports the rows as they were given.
        card = _card_in(fitted)
        card = replace(card, rows=design_matrix(card.columns, table).T @ listed.row_weights())
        fitted = replace(fitted, fitted_weight=None if whole else fitted.total_weight)
        return _with_whole_base(replace(fitted, member=replace(fitted.member, source=card)))

    def _calibrate(self, model: ClosedFormClassifier, table: Table, target: Target) -> Fitted:
        card, base, left_out = fit_card(model._state, table, target, self._rules(target.labels))
        model._adopt(_counted_by_line(model._state, card, table, target))
        member = Member("scorecard", card, AS_PRINTED, np.array([0, base]))
        logs = log_softmax(np.outer(left_out, [0, 1]))
        return Fitted(
            member, logs, target, finite_log_prior(model._state), rows=np.arange(len(logs))
        )

    def _for_updates(
        self, fitted: Calibration, table: Table, listed: Target, found: Observations
    ) -> Calibration:
        return replace(fitted, kept=KeptRows.sample_of(_of_training(fitted.state), table, listed))

    def _check_updatable(self) -> None:
        if self._calibration.kept is None:
            raise ValueError(
                "This Scorecard was saved without its rows, so it cannot learn in steps. Fit it "
                "again on all the rows."
            )

    def _updated(
        self, table: Table, listed: Target, index: GroupIndex | None, classes: Any
    ) -> Calibration:
        schema, kept = _of_training(self._state), self._calibration.kept
        for term in self._state.terms:  # A stray word must not turn numbers into labels.
            term.encoded(table)
        if kept is not None and kept.is_full:
            warn("A Scorecard keeps only a sample of so many rows. Call fit on all if you can.")
        rows = self._kept_with(schema, schema.match(table, "Scorecard"), listed, index)
        return self._refitted(schema, rows, index, classes)

    def _of_priors(self, model: ClosedFormClassifier) -> Calibration:
        raise ValueError("X has no rows, and a scorecard needs some.")

    def save(self, path: Any) -> None:
        """Write the card to one file, with no training rows unless `partial_fit` made it."""
        model = copy(self)
        if self._calibration.fitted_weight is None:
            model._learned = replace(self._calibration, kept=None)
        CalibratedClassifier.save(model, path)

    def _ranges(self, state: State, table: Table) -> Any:
        """None are needed, since the outer bins have no end."""

    def _change_class_prior(self, class_prior: Any, classes: Classes) -> None:
        self._learned = _with_whole_base(self._calibration.with_classes(classes))

    @property
    def _card(self) -> Card:
        return _card_in(self._calibration)

    @property
    def _base(self) -> int:
        return _base_points(self._calibration)

    @property
    def _log_odds(self) -> Array:
        """What each line adds to the log odds of the second class."""
        card = self._card
        return np.append(card.scale.log_odds(self._base), card.points[1:] * card.scale.unit)

    def _lines(self, query: Query) -> list[Lines]:
        card, table = self._card, query.table
        odds, variances = (np.append(x, 0) for x in (self._log_odds, card.covariance.diagonal()))
        sign = query.pair[0] - query.pair[1]
        base, *others = (
            query.normal(sign * odds[lines], variances[lines])
            for lines in find_lines(card.columns, table).T
        )
        pairs = zip((column.column for column in card.columns), others, strict=True)
        return [prior_lines(base), *(Lines.of_rows(c, table.objects(c), x) for c, x in pairs)]

    def diagnose(self, X: Any, y: Any = None) -> pd.DataFrame:
        """Report what is wrong with the rows, as `NaiveBayes.diagnose` does.

        New rows are checked in the columns of the card. Training rows are checked in all, since
        one leak can hide another.
        """
        if y is None:
            return super().diagnose(X)
        table, target = labelled_rows(self._table(X), y, None)
        target = target.among(self.classes_)
        with warnings.catch_warnings(action="ignore", category=UserWarning):  # The fit gave them.
            state = self._plain_model().fit(table, y)._state
        logs = self.predict_log_proba(table)
        return as_frame(training_findings(state, table, target, logs, self._checks))

    def predict_points(self, X: Any) -> Array:
        """Return each row's total, the base plus one line of each column: integers, (rows,)."""
        card, table = self._card, self._table(X)

        def add_up(rows: slice) -> Array:
            lines = find_lines(card.columns, table.rows(rows))
            return self._base + np.append(card.points, 0)[lines].sum(axis=1)

        return stack_blocks(self._state, table, add_up)

    def scorecard(
        self, target: Any = None, against: Any = None, *, ci_prob: float = 0.9
    ) -> pd.DataFrame:
        """Tabulate the card, as `NaiveBayes.scorecard` does, with `points` and training `rows`.

        The line "(prior)" holds the base. A `value` is a bin such as "(2, 5]", which holds 5 and
        not 2; a special value; a level; a tuple of pooled levels; or None for an empty cell.
        `target` and `against` turn the log odds round, but never the points.
        """
        card, odds = self._card, self._log_odds
        first, second = named_sides(self.classes_, target, against)
        side = first if first is not None else card.scale.target if second is None else 1 - second
        odds = odds * (1 if side else -1) + 0.0
        reach = ndtri((1 + check_fraction("ci_prob", ci_prob)) / 2)
        reach *= np.sqrt(card.covariance.diagonal())
        lines = [(PRIOR_LINE, None), *((c.column, x) for c in card.columns for x in c.values)]
        names, values = (pd.Series(as_objects(x), dtype=object) for x in zip(*lines, strict=True))
        frame = pd.DataFrame({"column": names, "value": values, "log_odds": odds}).assign(
            lower=odds - reach,
            upper=odds + reach,
            points=np.append(self._base, card.points[1:]),
            rows=pd.to_numeric(card.rows, downcast=None if (card.rows % 1).any() else "integer"),
        )
        labels = self.classes_.tolist()
        frame.attrs = {"target": labels[side], "against": labels[1 - side]}
        return frame

    def summary(self, ci_prob: float = 0.9) -> pd.DataFrame:
        """Tabulate the card, as `scorecard` does."""
        return self.scorecard(ci_prob=ci_prob)

    @property
    def feature_importances_(self) -> Array:
        """Each column's mean size of points in training, scaled to sum to 1: (columns,)."""
        card = self._card
        pairs = zip(card.columns, card.places, strict=True)
        sizes = {c.column: card.rows[place] @ np.abs(card.points[place]) for c, place in pairs}
        found = np.array([sizes.get(column, 0.0) for column in self._state.schema.columns])
        return divide(found, found.sum(), 1 / len(found))

    def to_sql(self, table: str) -> str:
        """Write one standard SELECT of a table's columns, `points` and the target's `probability`.

        `table` is quoted as one name. An empty cell must be NULL there.
        """
        if not isinstance(table, str) or not table:
            raise ValueError(f"table must be the name of a table; got {shown(table)}.")
        return sql.select(self._card, self._base, table)

    def __str__(self) -> str:
        if not self.__sklearn_is_fitted__():
            return repr(self)
        return printing.as_text(self.scorecard(), self._card.scale)

    def _repr_html_(self) -> str | None:
        if self.__sklearn_is_fitted__() and get_config()["display"] == "diagram":
            return printing.as_html(self.scorecard(), self._card.scale)
        return super()._repr_html_()


def reading_as(model: Scorecard, features: Mapping[Column, Any]) -> Scorecard:
    """Let the command line say which columns are labels, which numbers, and which dropped."""
    model._features = features
    return model


def scale_of(model: Scorecard) -> Scale:
    return model._card.scale


def _of_training(state: State) -> Schema:
    """Give back the columns that are not on the card, since more rows may put them there."""
    dropped = {column: why for column, why in state.schema.dropped.items() if why != USELESS}
    return replace(state.schema, dropped=dropped)


def _card_in(fitted: Calibration) -> Card:
    assert isinstance(fitted.member.source, Card)
    return fitted.member.source


def _base_points(fitted: Calibration) -> int:
    return _card_in(fitted).scale.total(fitted.member.base[1] - fitted.member.base[0])


def _with_whole_base(fitted: Calibration) -> Calibration:
    base = np.array([0, _card_in(fitted).scale.log_odds(_base_points(fitted))])
    return replace(fitted, member=replace(fitted.member, base=base))


def _counted_by_line(state: State, card: Card, table: Table, target: Target) -> State:
    """Count the rows by the card's own bins and levels, against which drift is then judged."""
    terms = []
    for c in card.columns:
        kind, family = (BinnedTerm, Binned()) if c.n_bins else (CategoricalTerm, Categorical())
        terms.append(
            kind(family, (c.column,), Counts.empty((c.levels,)), 1.0).observe(table, target)
        )
    kept = {column.column for column in card.columns}
    useless = {c: USELESS for c in state.schema.columns if c not in kept}
    schema = replace(state.schema, dropped=useless | state.schema.dropped)
    return State(schema, state.classes, tuple(terms))


def _by_column(name: str, given: Any) -> dict[Column, Any]:
    if not isinstance(given, Mapping | None):
        raise TypeError(f"{name} must be a dict by column; got {shown(given)}.")
    return dict(given or {})


def _monotone(given: Any) -> dict[Column, int]:
    signs = _by_column("monotone", given)
    for column, sign in signs.items():
        if not isinstance(sign, Real) or sign not in (1, 0, -1):
            raise ValueError(
                f"monotone must give column {shown(column)} 1 or -1; got {shown(sign)}."
            )
    return {column: int(sign) for column, sign in signs.items() if sign}


def _special(given: Any) -> dict[Column, tuple[float, ...]]:
    found = {}
    for column, values in _by_column("special", given).items():
        codes = list(values) if pd.api.types.is_list_like(values) else [values]
        if not all(isinstance(code, Real) and np.isfinite(float(code)) for code in codes):
            raise ValueError(
                f"special must give column {shown(column)} finite numbers; got {shown(values)}. "
                "A level and an empty cell have lines of their own already."
            )
        found[column] = tuple(dict.fromkeys(map(float, codes)))
    return {column: codes for column, codes in found.items() if codes}
