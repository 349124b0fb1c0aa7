"""Fit each member that suits a table, and stack them."""

from collections.abc import Iterator, Sequence
from dataclasses import replace
from itertools import compress
from typing import NamedTuple

import numpy as np
import pandas as pd

from bayesnb.calibration.experts import expert_shares
from bayesnb.calibration.fitted import Fitted, calibration_rows
from bayesnb.calibration.learners import character_grams, gaussian_process
from bayesnb.calibration.learners.character_grams import GramScores, as_texts
from bayesnb.calibration.learners.forest import Forest
from bayesnb.calibration.learners.points import Encoder, PointScores
from bayesnb.calibration.members import Member, Stack
from bayesnb.calibration.sources import Source, TermScores
from bayesnb.calibration.weights import SourceScores, Spreads
from bayesnb.families.base import Cells, Term, by_family
from bayesnb.families.binned import Binned
from bayesnb.families.categorical import Categorical, CategoricalTerm
from bayesnb.families.gaussian import Gaussian
from bayesnb.models.selection.search import choose_families
from bayesnb.models.selection.shapes import missingness_evidence
from bayesnb.models.selection.trials import Trials
from bayesnb.models.state import State
from bayesnb.networks.information import MOST_LEVELS
from bayesnb.networks.layout import MOST_NUMBERS
from bayesnb.priors.estimates import BAYES
from bayesnb.support.indexing import own_class
from bayesnb.support.numerics import Array, log_softmax
from bayesnb.tables.table import Column, Columns, Table
from bayesnb.tables.target import Target

MOST_COLUMNS = 1000
MOST_TEXTS = 5
MOST_FOREST_CELLS = 2e7
# Tempering makes up for noisy counts, so they need less smoothing than a plain model's.
SMOOTHING = 0.5
# The prior's weights on a forest's log probabilities, and on a process's fitted indicators.
FOREST_WEIGHT, PROCESS_WEIGHT = 1.6, 5.4
EXPERT = "expert's priors"


class LeftOut(NamedTuple):
    name: str
    reason: str


Outcome = tuple[Member, Array] | LeftOut


def fit_stack(
    state: State, inferred: Columns, table: Table, target: Target, rng: np.random.Generator
) -> Fitted:
    """The families of the `inferred` columns may be chosen afresh."""
    candidates = Candidates(state.terms, table, target, rng)
    outcomes, truth = list(candidates.fit(inferred)), candidates.truth
    members, left_out = zip(*(o for o in outcomes if not isinstance(o, LeftOut)), strict=True)
    # The learned members share one vote, and the expert's evidence comes on top in full.
    learned = np.array([member.name != EXPERT for member in members]) * 1.0
    spread = min(1.2, 0.3 + truth.totals().sum() ** 0.5 / 24)
    spreads = Spreads(temperature=0.15, weight=spread, offset=0.5)
    prior = -np.log(learned.sum() * 1.04) * learned, np.ones(len(members)), spreads, learned
    scored, flat = SourceScores.plain(np.stack(left_out, axis=2)), np.zeros(target.n_classes)
    stack, logs = Member.fit("stack", Stack(members), scored, truth, flat, *prior)

    def log_loss(logs: Array) -> float:
        return float(-np.average(own_class(logs, truth.codes), weights=truth.weights))

    notes = tuple(
        (o.name, np.nan, o.reason) if isinstance(o, LeftOut) else (o[0].name, log_loss(o[1]), "")
        for o in outcomes
    )
    return Fitted(stack, logs, truth, log_softmax(np.log1p(target.totals()), axis=0), notes)


def _split_experts(terms: Sequence[Term]) -> tuple[list[Term], list[Term]]:
    """Part the columns whose posterior is mostly an expert's prior from the others."""
    shares = expert_shares(terms)
    sides: tuple[list[Term], list[Term]] = [], []
    for term in terms:
        stated = [shares.get(name, 0.0) > 0.5 for name in term.names]
        if len(set(stated)) == 1:
            sides[stated[0]].append(term)
            continue
        for side in (False, True):
            sides[side].append(
                term.select([c for c, s in zip(term.columns, stated, strict=True) if s == side])
            )
    return sides


class Candidates:
    """Fits each member that suits the table, and scores all on the same calibration rows."""

    def __init__(
        self, terms: tuple[Term, ...], table: Table, target: Target, rng: np.random.Generator
    ) -> None:
        self.table, self.target, self.rng = table, target, rng
        self.terms, self.experts = _split_experts(terms)
        self.trials = Trials(table, target, SMOOTHING)
        self.rows = calibration_rows(
            target, 2 * len(TermScores.of(terms, BAYES, target.n_classes).names())
        )
        self.truth = target.rows(self.rows)

    def fit(self, inferred: Columns) -> Iterator[Outcome]:
        yield self._naive_bayes(set(inferred))
        if self.experts:
            yield self._expert()
        yield from self._learners()
        texts = [term.columns[0] for term in self.terms if term.cells is Cells.TEXTS]
        for column in texts[:MOST_TEXTS]:
            yield self._character_grams(column, f" of {column}" * (len(texts) > 1))

    def _scores(self, terms: list[Term]) -> tuple[TermScores, SourceScores]:
        source = TermScores.of(terms, BAYES, self.target.n_classes)
        return source, source.scores(self.table.rows(self.rows), self.truth)

    def _naive_bayes(self, inferred: set[Column]) -> Outcome:
        free = [t for t in self.terms if not t.has_length and inferred.issuperset(t.columns)]
        families = {column: term.family for term in free for column in term.columns}
        if len(families) > MOST_COLUMNS:
            free, families = [], {}
        chosen = choose_families(self.table, self.target, families, SMOOTHING)
        families |= {column: choice.family for column, choice in chosen.items()}
        terms = [term for term in self.terms if term not in free]
        terms += [term for group in by_family(families) for term in self.trials.fit(*group)]
        terms += [
            replace(t, family=replace(t.family, binary=True)).observe(self.table, self.target)
            for t in self.terms
            if t.cells is Cells.TEXTS and not t.family.binary
        ]
        return Member.of_terms(
            "naive Bayes", *self._scores(terms), self.truth, self.target.totals()
        )

    def _expert(self) -> Outcome:
        """Add the columns' evidence up as it is. The stack may then weigh it by what rows show."""
        source, scored = self._scores(self.experts)
        ones, fixed = np.ones(scored.values.shape[2]), Spreads(*[1e-6] * 4)
        flat = np.zeros(self.target.n_classes)
        return Member.fit(EXPERT, source, scored, self.truth, flat, 0 * ones, ones, fixed)

    def _encoder(self) -> Encoder | None:
        numbers = [c for term in self.terms if term.cells is Cells.NUMBERS for c in term.columns]
        labels = [
            term.select(narrow)
            for term in self.terms
            if isinstance(term, CategoricalTerm)
            and term.cells is Cells.LABELS
            and (narrow := list(compress(term.columns, term.sizes <= MOST_LEVELS)))
        ]
        if not 0 < len(numbers) + sum(len(term.columns) for term in labels) <= MOST_COLUMNS:
            return None

        def telling(empty: Array) -> bool:
            return bool(empty.any()) and missingness_evidence(empty, self.target) > 0

        table, parts = self.table, []
        for term in labels:
            tells = np.array([telling(table.labels(column)[0] < 0) for column in term.columns])
            if (tells := tells & (term.family == Categorical())).any():
                parts += self.trials.fit(
                    Categorical(missing="level"), list(compress(term.columns, tells))
                )
            parts += [term.select(list(compress(term.columns, ~tells)))] if not tells.all() else []
        flagged = [column for column in numbers if telling(np.isnan(table.numbers([column])[:, 0]))]
        parts += self.trials.fit(Binned([], missing="level"), flagged)
        return Encoder.fit(tuple(self.trials.fit(Gaussian(), numbers)), tuple(parts), table)

    def _shuffled(self, keys: Array) -> Array:
        """Shuffle the rows from a sorted order, so that theirs in the table changes nothing."""
        order = self.rng.permutation(np.lexsort([*keys, self.target.codes]))
        if (weights := self.target.weights) is not None:  # Heavier rows tend to come first.
            order = order[np.argsort(self.rng.standard_exponential(len(order)) / weights[order])]
        return order

    def _learners(self) -> Iterator[Outcome]:
        if (encoder := self._encoder()) is None:
            reason = f"it needs 1 to {MOST_COLUMNS:,} columns of numbers or categories"
            yield from (LeftOut(name, reason) for name in ("forest", "Gaussian process"))
            return
        points = encoder.encode(self.table)
        order = self._shuffled(encoder.for_forest(points).T)
        yield self._forest(encoder, points, order)
        yield self._process(encoder, points, order)

    def _character_grams(self, column: Column, suffix: str) -> Outcome:
        texts = pd.factorize(np.array(as_texts(self.table.objects(column)), object), sort=True)[0]
        used = self._shuffled(texts[None])[: character_grams.MOST_ROWS]
        name = f"character n-grams{suffix}"
        if len(used) * self.target.n_classes > MOST_NUMBERS / 40:
            return LeftOut(name, "it would cost too much")
        source, left_out = GramScores.fit(self.table.rows(used), column, self.target.rows(used))
        return self._of_points(name, source, used, left_out, PROCESS_WEIGHT)

    def _forest(self, encoder: Encoder, points: Array, order: Array) -> Outcome:
        classes = self.target.n_classes
        used = order[: min(50_000, int(MOST_FOREST_CELLS / 40 / classes))]
        if len(used) < min(len(order), 10 * classes):
            return LeftOut("forest", "it would cost too much")
        x = encoder.for_forest(points[used])
        forest, left_out = Forest.fit(x, encoder.ordered, self.target.rows(used), self.rng)
        return self._of_points(
            "forest", PointScores(encoder, forest), used, left_out, FOREST_WEIGHT
        )

    def _process(self, encoder: Encoder, points: Array, order: Array) -> Outcome:
        used = order[: gaussian_process.MOST_ROWS]
        if len(used) * encoder.sizes.sum() > MOST_NUMBERS:
            return LeftOut("Gaussian process", "it would cost too much")
        x = encoder.for_process(points[used])
        model, left_out = gaussian_process.GaussianProcess.fit(x, self.target.rows(used))
        return self._of_points(
            "Gaussian process", PointScores(encoder, model), used, left_out, PROCESS_WEIGHT
        )

    def _of_points(
        self, name: str, source: Source, used: Array, left_out: Array, weight: float
    ) -> Outcome:
        """Calibrate a member that learned from the rows `used`; the others it simply predicts."""
        place = np.full(self.table.n_rows, -1)
        place[used] = np.arange(len(used))
        scores, others = left_out[place[self.rows], :, None], place[self.rows] < 0
        if others.any():
            scores[others] = source.scores(self.table.rows(self.rows[others])).values
        prior = np.log([weight]), np.ones(1), Spreads(weight=0.01)
        return Member.fit(
            name,
            source,
            SourceScores.plain(scores),
            self.truth,
            np.zeros(self.target.n_classes),
            *prior,
        )
