"""A stack of calibrated members, with no settings to choose."""

from dataclasses import replace
from typing import Any

import numpy as np
import pandas as pd
from sklearn.base import clone

from bayesnb.calibration import (
    Calibration,
    Fitted,
    calibration_rows,
    finite_log_prior,
    following_prior,
    mean_log_loss,
)
from bayesnb.calibration.kept_rows import KeptRows, thinned
from bayesnb.calibration.members import Member, Stack
from bayesnb.calibration.misfit import OF_A_STACK
from bayesnb.calibration.ranges import ClippedTable
from bayesnb.calibration.weights import HELD, SourceScores
from bayesnb.ensemble import fit_stack
from bayesnb.ensemble.meaning import MeaningScores, of_descriptions
from bayesnb.ensemble.points import PointScores
from bayesnb.ensemble.training import MOST_CALIBRATION_ROWS
from bayesnb.estimators.calibrated_base import CalibratedClassifier, check_class_count, declaring
from bayesnb.estimators.closed_form import ClosedFormClassifier
from bayesnb.estimators.naive import NaiveBayes
from bayesnb.explain import Query
from bayesnb.explain.shapley import stack_lines
from bayesnb.families import Cells, Lines
from bayesnb.families.dirichlet.text import Text
from bayesnb.groups import Observations
from bayesnb.groups.index import GroupIndex
from bayesnb.selection import AUTO, unnamed_columns
from bayesnb.state.classes import Classes
from bayesnb.support.checks import warn
from bayesnb.support.numerics import Array
from bayesnb.tables import Column, Table
from bayesnb.tables.convert import as_table
from bayesnb.tables.encoders import text_encoder
from bayesnb.tables.target import Target, find_labels, join_labels

# These bound the time: the kept rows behind the importances, and behind the value of a question.
TYPICAL_ROWS, EXAMPLE_ROWS = 300, 3000
# A batch is followed by a full fit if the rows are this few, or this share of them is new.
FEW_ROWS, REFIT_SHARE = 1000, 0.1
# A row with a new level counts as this many more, since only a full fit makes much of it.
NEW_LEVEL_ROWS = 20
# If only a sample was kept, a full fit is tried less often, and must lower the left-out log loss
# by this share ÷ √rows. That is about two standard errors.
TRIAL_SHARE, LEAST_GAIN = 0.25, 3.0


class AutoBayes(CalibratedClassifier):
    """The best probabilities that this library can give, with nothing to tune.

    It combines naive Bayes, with families that the data choose, a forest of random trees, a
    Gaussian process, which predicts from similar rows or texts, and on a long table gradient
    boosting. Each is weighted by how well it predicts a training row from the others, and `summary`
    shows the weights. The model keeps up to 20,000 training rows, so that it can go on learning.

    Parameters
    ----------
    features, class_prior : optional
        As for `NaiveBayes`.
    random_state : int or Generator
        Seeds the trees.
    encoder : str, path or callable, optional
        Adds a member that reads texts by their meaning. It is the name or folder of a
        sentence-transformers model, or a function from a list of texts to their vectors.
    descriptions : dict of class to str, optional
        What each class's texts are about, for the `encoder`. The default is the class's name.

    Examples
    --------
    >>> import bayesnb as bnb
    >>> bnb.AutoBayes().fit(*bnb.datasets.load_penguins()).summary()["member"].tolist()
    ['naive Bayes', 'forest', 'Gaussian process']
    """

    _misfit = OF_A_STACK

    def __init__(
        self,
        features: Any = None,
        *,
        random_state: Any = 0,
        class_prior: Any = None,
        encoder: Any = None,
        descriptions: Any = None,
    ) -> None:
        self.features = features
        self.random_state = random_state
        self.class_prior = class_prior
        self.encoder = encoder
        self.descriptions = descriptions

    def _plain_model(self) -> NaiveBayes:
        if self.descriptions is not None and self.encoder is None:
            raise ValueError("descriptions are read by an encoder, so give encoder too.")
        return NaiveBayes(self.features, class_prior=self.class_prior)

    def _calibrate(self, model: ClosedFormClassifier, table: Table, target: Target) -> Fitted:
        rng = np.random.default_rng(self.random_state)
        columns = model._state.schema.columns
        inferred = () if self.features == AUTO else unnamed_columns(self.features, columns)
        encoder = None if self.encoder is None else text_encoder(self.encoder)
        if self.__sklearn_is_fitted__() and columns is self._state.schema.columns:
            # This is an update, so the encoder must be the same, and knows the earlier texts.
            encoder = next((each.checked_encoder for each in self._sources(MeaningScores)), encoder)
        return fit_stack(model._state, inferred, table, target, rng, encoder, self.descriptions)

    def _sources(self, kind: type) -> list[Any]:
        stack: Any = self._calibration.member.source
        return [each.source for each in stack.members if isinstance(each.source, kind)]

    def _table(self, X: Any) -> Table:
        table = super()._table(X)
        table.encoded_texts = frozenset(each.column for each in self._sources(MeaningScores))
        return table

    def _check_classes(self, target: Target) -> None:
        if self.encoder is None:  # With one, a single text can teach a class.
            super()._check_classes(target)
        check_class_count(target.n_classes, "AutoBayes")

    def _for_updates(
        self, fitted: Calibration, table: Table, listed: Target, found: Observations
    ) -> Calibration:
        kept = KeptRows.sample_of(fitted.state.schema, table, listed)
        return replace(fitted, kept=kept, fitted_weight=fitted.total_weight)

    def _updated(
        self, table: Table, listed: Target, index: GroupIndex | None, classes: Any
    ) -> Calibration:
        """Count a small batch. Fit afresh once enough is new, unless that would be worse."""
        fitted, state = self._calibration, self._state
        assert fitted.kept is not None
        assert fitted.total_weight is not None
        inferred = set(unnamed_columns(self.features, state.schema.columns))
        for term in state.terms:
            term.encoded(table)  # A stray word must not turn numbers into labels.
            if not inferred.issuperset(term.columns):  # Nor may a kept row spoil every later fit.
                term.observe(table, listed)
        rows = self._kept_with(state.schema, table, listed, index)
        total = fitted.total_weight + listed.totals().sum()
        earlier = fitted.total_weight if fitted.fitted_weight is None else fitted.fitted_weight
        earlier = max(
            0.0, earlier - NEW_LEVEL_ROWS * listed.row_weights() @ self._has_new_level(table)
        )
        share_new = 1 - earlier / total

        labels = join_labels(rows.labels, declaring(state, classes).classes.declared)
        must_refit = (find_labels(self.classes_, labels) < 0).any()
        is_whole = not fitted.kept.is_full
        if must_refit and not is_whole:
            warn(
                f"A new class makes AutoBayes fit afresh, on the {len(rows.classes):,} rows that "
                "it has. If there were more, call fit on all of them, which is more accurate."
            )
        if must_refit or (is_whole and (share_new > REFIT_SHARE or len(rows.classes) <= FEW_ROWS)):
            return self._refitted(state.schema, rows, index, classes)

        counted = self._counting(table, listed, index, classes)
        kept = KeptRows.sample_of(state.schema, rows.table(state.schema), rows.target)
        counted = replace(counted, kept=kept, fitted_weight=earlier)
        if share_new <= TRIAL_SHARE:
            return counted
        refitted = self._refitted(state.schema, rows, index, classes)
        margin = LEAST_GAIN / len(rows.classes) ** 0.5
        if refitted.left_out_loss < (1 - margin) * counted.left_out_loss:
            return refitted
        return replace(counted, fitted_weight=total)

    def _has_new_level(self, table: Table) -> Array:
        """Mark the rows with a level that the trees cannot use until the next full fit."""
        found = np.zeros(table.n_rows, bool)
        for source in self._sources(PointScores)[:1]:
            for term in source.encoder.categorical:
                found |= term.ignored(table)[1] > 0
        return found

    def _counting(
        self, table: Table, listed: Target, index: GroupIndex | None, classes: Any
    ) -> Calibration:
        """Add a batch to the members that have statistics. Its scores before that are left out."""
        fitted, before = self._calibration, declaring(self._state, classes)
        ranges = fitted.ranges and fitted.ranges.stretched(self._ranges(fitted.described, table))
        table = ClippedTable.of(table, ranges)
        table, target, factor, _, updated = self._counted(before, table, listed, index)
        state = updated.state
        member = fitted.member.counting(table, target, factor)
        shift = finite_log_prior(state) - finite_log_prior(before)
        member, loss = replace(member, base=member.base + shift), fitted.left_out_loss
        updated = replace(updated, member=member, ranges=ranges, log_loss=loss)

        # The model would be flattered on a group that it has met.
        rows = calibration_rows(target, 1, MOST_CALIBRATION_ROWS)
        if fitted.index is not None and target.groups is not None:
            rows = rows[~np.isin(target.groups[rows], np.flatnonzero(fitted.index.sizes))]
        if not len(rows):
            return updated
        logs, scored = fitted.member.log_proba(table.rows(rows)) + shift, target.rows(rows)
        share = listed.totals().sum() / updated.total_weight
        updated = replace(updated, log_loss=loss + share * (mean_log_loss(logs, scored) - loss))
        logs, scored = fitted.left_out_with(logs, scored, state, factor)
        return updated.with_left_out(logs, following_prior(scored, state))

    @property
    def families_(self) -> dict[Column, Any]:
        """Each column's family in the naive Bayes member, or "drop", or None if it had no value."""
        return self._calibration.described.families()

    def _of_priors(self, model: ClosedFormClassifier) -> Calibration:
        state = model._state
        if self.encoder is not None and not state.terms and len(state.schema.columns) == 1:
            empty = as_table([], may_be_empty=True).renamed(state.schema.columns)
            empty.named = state.schema.named
            model = (
                clone(model)
                .set_params(features=Text())
                .partial_fit(empty, [], state.classes.declared)
            )
        fitted = super()._of_priors(model)
        members, nobody = [fitted.member], fitted.target
        if self.encoder is not None:
            texts = [term.columns[0] for term in model._state.terms if term.cells is Cells.TEXTS]
            if not texts:
                raise ValueError("With no rows, features must say which column is the Text.")
            encoder = text_encoder(self.encoder)
            members.append(of_descriptions(texts[0], encoder, nobody, self.descriptions))
            # No row has tested the names, so the intervals trust them for odds of only 3 to 1.
            fitted = replace(fitted, misfit=replace(self._misfit, least_ratio=3.0))
        ones, flat = np.ones(len(members)), np.zeros(nobody.n_classes)
        scored = SourceScores.plain(np.zeros((0, len(flat), len(members))))
        prior = 0 * ones, ones, HELD
        stack, _ = Member.fit("stack", Stack(tuple(members)), scored, nobody, flat, *prior)
        return replace(fitted, member=stack, notes=tuple((m.name, np.nan, "") for m in members))

    def _change_class_prior(self, class_prior: Any, classes: Classes) -> None:
        super()._change_class_prior(class_prior, classes)
        self.class_prior = class_prior

    def _kept_sample(self, most: int) -> tuple[Table, Target] | None:
        if (kept := self._calibration.kept) is None:
            return None
        rows, target = thinned(kept.target, most)
        return kept.table(self._state.schema).rows(rows), target.among(self.classes_)

    def _typical_rows(self) -> Table | None:
        sample = self._kept_sample(TYPICAL_ROWS)
        return None if sample is None else sample[0]

    def _examples(self) -> tuple[Table, Target] | None:
        return self._kept_sample(EXAMPLE_ROWS)

    def _lines(self, query: Query) -> list[Lines]:
        return stack_lines(query, self._calibration, self._normal_scores(query.table)[1])

    def summary(self) -> pd.DataFrame:
        """Tabulate each member's weight and leave-one-out log loss, or why it was left out.

        Weights multiply log probabilities, so they need not sum to 1.
        """
        frame = pd.DataFrame(self._calibration.notes, columns=["member", "log_loss", "note"])
        frame.insert(1, "weight", 0.0)
        frame.loc[frame["note"] == "", "weight"] = self._calibration.member.weighting.plain_weights
        return frame
