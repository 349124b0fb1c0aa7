"""What `Calibrated` and `AutoBayes` share."""

from abc import abstractmethod
from copy import copy
from dataclasses import replace
from typing import Any, ClassVar, NamedTuple, Self

import numpy as np
import pandas as pd
from scipy.special import ndtri

from bayesnb.calibration import (
    Calibration,
    Fitted,
    finite_log_prior,
    following_prior,
    mean_log_loss,
)
from bayesnb.calibration.conformal import log_odds, thresholds
from bayesnb.calibration.kept_rows import KeptRows
from bayesnb.calibration.members import Member
from bayesnb.calibration.misfit import Misfit
from bayesnb.calibration.ranges import ClippedTable, Ranges
from bayesnb.calibration.sources import TermScores
from bayesnb.calibration.weights import SourceScores
from bayesnb.decide.prevalence import Reference
from bayesnb.decide.questions import PartialRow
from bayesnb.diagnose import Checks, new_row_findings
from bayesnb.diagnose.findings import Finding
from bayesnb.ensemble.residuals import measured_misfit
from bayesnb.estimators.base import Classifier, refused
from bayesnb.estimators.closed_form import ClosedFormClassifier
from bayesnb.groups import (
    Observations,
    RepeatedRowsWarning,
    batch_factors,
    group_labels,
    observations,
    warn_of_learned_labels,
    warn_of_repeats,
)
from bayesnb.groups.index import GroupIndex, read_groups
from bayesnb.selection import first_table, unnamed_columns
from bayesnb.state import Schema, State
from bayesnb.state.classes import Classes
from bayesnb.state.deciles import with_deciles
from bayesnb.support.blocks import serial_blas
from bayesnb.support.checks import check_factor, check_fraction, warn
from bayesnb.support.numerics import Array, stratified_uniforms
from bayesnb.tables import Table
from bayesnb.tables.target import Target, read_target

# Fitting the weights costs the square of the classes.
MOST_CLASSES = 5_000
# A first batch of fewer rows may well hold each class just once.
FEWEST_ROWS_OF_AN_ID = 100


class Batch(NamedTuple):
    """A batch's rows, with copies merged and their effective weights.

    `factor` multiplies the earlier rows, and `counts` are each class's effective rows with these.
    In `updated`, the batch is in the state and the groups, but not yet in the member.
    """

    table: Table
    target: Target
    factor: float
    counts: Array
    updated: Calibration


class CalibratedClassifier(Classifier):
    forget, merge = map(refused, ["forget", "merge"])
    _misfit: ClassVar[Misfit]

    @property
    def _calibration(self) -> Calibration:
        return self._fitted("_learned")

    @property
    def _state(self) -> State:
        return self._calibration.state

    @abstractmethod
    def _plain_model(self) -> ClosedFormClassifier:
        """Return the unfitted model whose terms are calibrated."""

    @abstractmethod
    def _calibrate(self, model: ClosedFormClassifier, table: Table, target: Target) -> Fitted: ...

    @abstractmethod
    def _for_updates(
        self, fitted: Calibration, table: Table, listed: Target, found: Observations
    ) -> Calibration:
        """Add what `_updated` will need of these rows."""

    @abstractmethod
    def _updated(
        self, table: Table, listed: Target, index: GroupIndex | None, classes: Any
    ) -> Calibration:
        """Return what is learned once these rows are too."""

    @property
    def _checks(self) -> Checks:
        return Checks(grouped=self._calibration.index is not None)

    def _drift(self, table: Table) -> list[Finding]:
        index = self._calibration.index
        return new_row_findings(self._state, table, 1.0 if index is None else index.design_effect)

    def _ignored(self, table: Table) -> Array:
        counts = super()._ignored(table)
        if isinstance(table, ClippedTable):
            counts[1] += table.count_clipped()
        return counts

    def _table(self, X: Any) -> Table:
        return ClippedTable.of(super()._table(X), self._calibration.ranges)

    def fit(self, X: Any, y: Any, sample_weight: Any = None, groups: Any = None) -> Self:
        """Learn from these rows, with no held-out split.

        Parameters
        ----------
        X : frame, array, sparse matrix, or sequence of texts; shape (rows, columns)
        y : array-like, shape (rows,)
        sample_weight : array-like, shape (rows,), optional
            A weight of w equals w copies of the row. Copies make a row matter more beside the
            others, but are not taken for more data, unless chance would give that many equal rows.
        groups : array-like, shape (rows,), optional
            A label, such as the patient, for rows that belong together when new rows will come
            from others. Without it, exact copies and plain near copies are found.
        """
        model = self._plain_model()
        table, listed, index = _batch(first_table(X, model.features), y, sample_weight, groups)
        self._check_classes(listed)
        if index is not None and len(index.digests) == 1:
            raise ValueError("groups has one label, so no row can be judged by the other groups.")
        blank = model._blank(table)
        blank = replace(blank, classes=blank.classes.named_like(y))
        fitted = self._learn(blank, table, listed, index, whole=True)
        fitted.state.check_labels()
        self._learned = replace(fitted, state=with_deciles(fitted.state, table, listed))
        return self

    @serial_blas
    def _learn(
        self,
        blank: State,
        table: Table,
        listed: Target,
        index: GroupIndex | None,
        whole: bool = False,
    ) -> Calibration:
        model, table = self._plain_model(), copy(table)
        table.keeps_tokens = True
        schema = model._add(blank, table, listed)._state.schema
        found = observations(model._state.terms, table, listed)
        if whole or len(found.rows) > FEWEST_ROWS_OF_AN_ID:
            self._check_classes(found.target)
        if index is None:
            warn_of_repeats(model._state.terms, table, found)
        else:
            warn_of_learned_labels(model._state.terms, table, listed)
            index = index.counting(found.target, found.likeness)[0]
        merged, target = found.of(table), found.target
        if merged is not table or listed.weights is not None or target.weights is not None:
            model._add(replace(blank, schema=replace(schema, reasons={})), merged, target)
        listed, target = listed.among(model.classes_), target.among(model.classes_)
        result = self._calibrate(model, merged, target)

        # A class's total weight says nothing of its columns. It only moves the class prior.
        counts = listed.totals() * (target.totals().sum() / listed.totals().sum())
        state = replace(model._state, classes=replace(model._state.classes, counts=counts))
        shift = finite_log_prior(state) - result.prior
        fitted = Calibration(
            state,
            replace(result.member, base=result.member.base + shift),
            np.zeros(0),
            np.zeros(0),
            result.notes,
            total_weight=listed.totals().sum(),
            misfit=measured_misfit(self._misfit, state.terms, merged, result),
            index=index,
        )
        fitted = self._for_updates(fitted, table, listed, found._replace(target=target))
        fitted = replace(fitted, ranges=self._ranges(fitted.described, table))
        logs, scored = result.left_out + shift, following_prior(result.target, state)
        return replace(fitted, log_loss=mean_log_loss(logs, scored)).with_left_out(logs, scored)

    def _counted(
        self, before: State, table: Table, listed: Target, index: GroupIndex | None
    ) -> Batch:
        """Add a batch to the statistics in `before`, with the weights that one fit would give."""
        fitted, model = self._calibration, self._plain_model()
        terms = before.observe(table, listed).terms
        found = observations(terms, table, listed)
        if listed.groups is None:
            warn_of_repeats(terms, table, found)
        table, target, share_new = found.of(table), found.target, 1.0
        if index is not None and listed.groups is not None:
            index, share_new = index.counting(target, found.likeness)

        sizes = np.array([before.classes.counts.sum(), target.totals().sum()])
        weights = np.array([fitted.total_weight or 0.0, listed.totals().sum()])
        old, new = batch_factors(sizes, weights, share_new)
        if new != 1:
            target = replace(target, weights=target.row_weights() * new)
        model._add(before.scaled(old), table, target)
        check_class_count(len(model.classes_), type(self).__name__)
        listed, target = listed.among(model.classes_), target.among(model.classes_)
        earlier = fitted.state.classes.on(model.classes_)[0]
        counts = old * earlier.counts + listed.totals() * (new * sizes[1] / weights[1])
        state = replace(model._state, classes=replace(model._state.classes, counts=counts))
        updated = replace(fitted, state=state, total_weight=weights.sum(), index=index)
        return Batch(table, target, old, model._state.classes.counts, updated)

    def _kept_with(
        self, schema: Schema, table: Table, listed: Target, index: GroupIndex | None
    ) -> KeptRows:
        """Join a batch to the rows that the model has kept."""

        def with_groups(rows: KeptRows) -> KeptRows:
            if index is None or rows.groups is not None:
                return rows
            # The fit's search for copies will be off, so do it now where labels lack.
            table = rows.table(schema)
            terms = self._state.observe(table, rows.target).terms
            return replace(rows, groups=-1 - group_labels(terms, table, rows.target))

        assert self._calibration.kept is not None
        batch = KeptRows.of(schema, table, listed)
        return with_groups(self._calibration.kept).plus(with_groups(batch))

    def _refitted(
        self, schema: Schema, rows: KeptRows, index: GroupIndex | None, classes: Any
    ) -> Calibration:
        empty = replace(self._state.classes, labels=np.zeros(0), counts=np.zeros(0))
        blank = declaring(State(replace(schema, reasons={}), empty, ()), classes)
        if not rows.target.totals().all():  # A class stays, though its rows have faded away.
            blank = declaring(blank, rows.labels)
        index = index and replace(index, sizes=0 * index.sizes)
        return self._learn(blank, rows.table(schema), rows.target, index)

    def _check_classes(self, target: Target) -> None:
        classes, rows, model = target.n_classes, len(target.codes), type(self).__name__
        check_class_count(classes, model)
        if classes >= 20 and classes > 0.8 * rows:
            raise ValueError(
                f"y looks like an ID: it has {classes:,} classes in {rows:,} rows. {model} needs "
                "classes that recur. NaiveBayes can learn from one row a class."
            )

    def _ranges(self, state: State, table: Table) -> Ranges:
        inferred = unnamed_columns(self._plain_model().features, state.schema.columns)
        return Ranges.of(state, set(inferred), table)

    def partial_fit(
        self, X: Any, y: Any, classes: Any = None, sample_weight: Any = None, groups: Any = None
    ) -> Self:
        """Learn these rows too, in bounded memory. New classes, levels and words may come.

        `classes` declares classes, as in `NaiveBayes.partial_fit`, even with no rows. `groups` is
        as for `fit`, and a label means the same group in every batch.
        """
        with self._lock():
            model, is_fitted = self._plain_model(), self.__sklearn_is_fitted__()
            if is_fitted:
                self._check_updatable()
            has_rows = is_fitted and self._calibration.total_weight
            if classes is not None and y is not None and not np.size(y):
                if has_rows:
                    raise ValueError("X has no rows. Declare further classes along with some.")
                self._learned = self._of_priors(model.partial_fit(X, y, classes))
            elif has_rows:
                table = copy(self._state.read(X, type(self).__name__))
                table, listed, index = _batch(
                    table, y, sample_weight, groups, self._calibration.index
                )
                table.keeps_tokens = True
                with serial_blas:
                    self._learned = self._updated(table, listed, index, classes)
            else:
                table, listed, index = _batch(
                    first_table(X, model.features), y, sample_weight, groups
                )
                known = self._state.classes.declared if is_fitted else None
                blank = declaring(declaring(model._blank(table), known), classes)
                self._learned = self._learn(blank, table, listed, index)
        return self

    def _of_priors(self, model: ClosedFormClassifier) -> Calibration:
        state, nobody = model._state, Target(model.classes_, np.zeros(0, np.int32))
        source = TermScores.of(state.terms, model._estimate, nobody.n_classes)
        texts = sum(term.has_length for term in state.terms)
        scored = SourceScores(
            np.zeros((0, nobody.n_classes, len(source.names()))), np.zeros((0, texts))
        )
        member, logs = Member.of_terms("priors", source, scored, nobody, nobody.totals())
        member = replace(member, base=finite_log_prior(state))
        return Calibration(
            state, member, np.zeros(0), nobody.codes, log_proba=logs, total_weight=0.0
        )

    def _check_updatable(self) -> None:
        if self._calibration.total_weight is None:
            raise ValueError(
                f"This {type(self).__name__} was saved by an earlier release, which did not keep "
                "what an update needs. Fit it again on all the rows, and it can be updated."
            )

    def fade(self, factor: float) -> Self:
        """Multiply the weight of every row so far by `factor`, which is in (0, 1].

        Only the weights' ratios matter to this model, so its answers change with the next batch.
        """
        with self._lock():
            fitted, factor = self._calibration, check_factor(factor)
            self._check_updatable()
            self._learned = fitted.faded(factor)
        return self

    def _change_class_prior(self, class_prior: Any, classes: Classes) -> None:
        self._learned = self._calibration.with_classes(classes)

    def _left_out_rows(self) -> Reference | None:
        fitted = self._calibration
        return (
            Reference(fitted.left_out(), fitted.truth, fitted.weights)
            if len(fitted.truth)
            else None
        )

    @serial_blas
    def _scores(self, table: Table) -> Array:
        return self._calibration.member.log_proba(table)

    def _scores_and_variances(self, table: Table) -> tuple[Array, Array]:
        member = self._calibration.member
        return table.remember(member, lambda: member.log_proba_and_variance(table), always=True)

    def _normal_scores(self, table: Table) -> tuple[Array, Array]:
        """Give log probabilities, and the variances of the Normal scores behind them.

        With means half a variance below these, and above in the class that the row joins, the
        scores' softmax averages to the probabilities.
        """
        return self._calibration.with_misfit(*self._scores_and_variances(table))

    def _predictive(self, table: Table) -> Array:
        return np.exp(self._scores_and_variances(table)[0])

    def _draw_scores(self, table: Table, chosen: Array, rng: np.random.Generator) -> Array:
        logs, variance = (part[..., None] for part in self._normal_scores(table))
        joins = chosen[:, None] == np.arange(logs.shape[1])[:, None]
        normals = ndtri([stratified_uniforms(chosen.shape[1], rng) for _ in self.classes_])
        return logs + (joins - 0.5) * variance + np.sqrt(variance) * normals

    def _cumulants(self, table: Table) -> tuple[Array, float]:
        logs, variance = self._normal_scores(table)
        cases = [[logs + side * variance, variance, np.zeros(logs.shape)] for side in (-0.5, 0.5)]
        return np.moveaxis(np.array(cases), 2, 0)[:, None], 1.0

    def _examples(self) -> tuple[Table, Target] | None:
        """Return some training rows, if the model keeps any."""
        return None

    def value_of_information(self, row: Any, loss: Any = None) -> pd.Series:
        """Say how much it would help to learn each column that a row lacks. See `NaiveBayes`."""
        partial = PartialRow(self._state, row, self._examples())
        return partial.values(self._supposing, self._estimate, loss, by_bayes_rule=False)

    def predict_set(self, X: Any, coverage: float = 0.9, per_class: bool = False) -> Array:
        """Return a boolean (rows, classes) mask that holds the true class with about `coverage`.

        A class is in the set if its probability is not among the lowest that training rows' true
        classes got when left out. A set can be empty. With `per_class`, the coverage holds within
        each class. With too few rows for the coverage, every class is in, with a warning.
        """
        fitted, table = self._calibration, self._table(X)
        coverage = check_fraction("coverage", coverage)
        least = thresholds(fitted.scores, fitted.target, coverage, bool(per_class))
        return self._normalised(table, log_odds) >= least - 1e-9


def _batch(
    table: Table, y: Any, sample_weight: Any, groups: Any, index: GroupIndex | None = None
) -> tuple[Table, Target, GroupIndex | None]:
    """Pair rows with their classes, weights and groups. `index` holds the groups so far."""
    target, kept = read_target(y, sample_weight, table.n_rows)
    if groups is not None:
        codes, labels = read_groups(groups, table.n_rows)
        codes = codes if kept is None else codes[kept]
        index, target = (index or GroupIndex()).numbering(codes, labels, target)
    elif index is not None:
        warn(
            "The earlier rows had groups and these have none, so each is taken to come from a new "
            "group. Pass groups, unless that is so.",
            RepeatedRowsWarning,
        )
    return table if kept is None else table.rows(kept), target, index


def check_class_count(classes: int, model: str) -> None:
    if classes > MOST_CLASSES:
        raise ValueError(
            f"y has {classes:,} classes, and {model} takes at most {MOST_CLASSES:,}. If y is not "
            "an ID, group the rare classes or use NaiveBayes."
        )


def declaring(state: State, classes: Any) -> State:
    if classes is None or not len(classes):
        return state
    return replace(state, classes=state.classes.declaring(classes))
