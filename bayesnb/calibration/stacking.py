"""Fit each member that suits a table, and stack them."""

from collections.abc import Iterator
from dataclasses import replace
from typing import NamedTuple

import numpy as np

from bayesnb.calibration.fitted import Fitted, calibration_rows
from bayesnb.calibration.learners import gaussian_process
from bayesnb.calibration.learners.forest import Forest
from bayesnb.calibration.learners.points import Encoder, PointScores
from bayesnb.calibration.members import Member, Stack
from bayesnb.calibration.sources import TermScores
from bayesnb.calibration.weights import SourceScores, Spreads
from bayesnb.families.base import Term, empty_terms
from bayesnb.families.binned import Binned
from bayesnb.families.categorical import CategoricalTerm
from bayesnb.families.text import TextTerm
from bayesnb.models.state import State
from bayesnb.networks.information import MOST_LEVELS, super_parent_graphs
from bayesnb.networks.layout import MOST_NUMBERS
from bayesnb.networks.term import GraphTerm
from bayesnb.priors.estimates import BAYES
from bayesnb.support.indexing import own_class
from bayesnb.support.numerics import Array
from bayesnb.tables.table import Table
from bayesnb.tables.target import Target

MOST_COLUMNS = 1000
MOST_AODE_LOOKUPS = 1e9
MOST_FOREST_CELLS = 2e7
# Tempering makes up for noisy tables, so they shrink less than a plain AODE's.
AODE_SHRINKAGE = 3.0
# The prior's weights on a forest's log probabilities, and on a process's fitted indicators.
FOREST_WEIGHT, PROCESS_WEIGHT = 1.6, 5.4


class LeftOut(NamedTuple):
    name: str
    reason: str


Outcome = tuple[Member, Array] | LeftOut


def fit_stack(state: State, table: Table, target: Target, rng: np.random.Generator) -> Fitted:
    candidates = Candidates(state.terms, table, target, rng)
    outcomes, truth = list(candidates.fit()), candidates.truth
    members, left_out = zip(*(o for o in outcomes if not isinstance(o, LeftOut)), strict=True)
    even = np.ones(len(members))
    prior = np.log(even / len(members)), even, Spreads(temperature=0.2, weight=1.2, offset=0.4)
    scored, flat = SourceScores.plain(np.stack(left_out, axis=2)), np.zeros(target.n_classes)
    stack, logs = Member.fit("stack", Stack(members), scored, truth, flat, *prior)

    def log_loss(logs: Array) -> float:
        return float(-np.average(own_class(logs, truth.codes), weights=truth.weights))

    notes = tuple(
        (o.name, np.nan, o.reason) if isinstance(o, LeftOut) else (o[0].name, log_loss(o[1]), "")
        for o in outcomes
    )
    return Fitted(stack, logs, truth, state.log_prior(BAYES), notes)


class Candidates:
    """Fits each member that suits the table, and scores all on the same calibration rows."""

    def __init__(
        self, terms: tuple[Term, ...], table: Table, target: Target, rng: np.random.Generator
    ) -> None:
        self.terms, self.table, self.target, self.rng = terms, table, target, rng
        self.numeric = tuple(term for term in terms if term.unbounded)
        self.categorical = tuple(
            term if len(narrow) == len(term.columns) else term.select(narrow)
            for term in terms
            if isinstance(term, CategoricalTerm)
            and (
                narrow := [
                    c for c, n in zip(term.columns, term.sizes, strict=True) if n <= MOST_LEVELS
                ]
            )
        )
        self.width = sum(len(term.columns) for term in (*self.numeric, *self.categorical))
        sources = 2 * len(TermScores.of(terms, BAYES, target.n_classes).names())
        self.rows = calibration_rows(target, sources)
        self.truth = target.rows(self.rows)

    def fit(self) -> Iterator[Outcome]:
        binned = self._binned() if self.width <= MOST_COLUMNS else []
        texts = [t for t in self.terms if isinstance(t, TextTerm) and not t.family.binary]
        sets = [
            replace(t, family=replace(t.family, binary=True)).observe(self.table, self.target)
            for t in texts
        ]
        yield self._of_terms("naive Bayes", [*self.terms, *binned, *sets])
        if not 0 < self.width <= MOST_COLUMNS:
            reason = f"it needs 1 to {MOST_COLUMNS:,} columns of numbers or categories"
            yield from (LeftOut(name, reason) for name in ("AODE", "forest", "Gaussian process"))
            return
        yield self._aode([*self.categorical, *binned])
        encoder = Encoder.fit(self.numeric, self.categorical, self.table)
        points = encoder.encode(self.table)
        # A shuffle of the sorted rows, so that their order in the table changes nothing.
        order = self.rng.permutation(np.lexsort([*encoder.for_forest(points).T, self.target.codes]))
        if (weights := self.target.weights) is not None:  # Heavier rows tend to come first.
            order = order[np.argsort(self.rng.standard_exponential(len(order)) / weights[order])]
        yield self._forest(encoder, points, order)
        yield self._process(encoder, points, order)

    def _binned(self) -> list[CategoricalTerm]:
        columns = [column for term in self.numeric for column in term.columns]
        empty = empty_terms(Binned(), self.table, columns, self.target, 1.0)
        return [term.observe(self.table, self.target) for term in empty]

    def _of_terms(self, name: str, terms: list[Term]) -> Outcome:
        source = TermScores.of(terms, BAYES, self.target.n_classes)
        scored = source.scores(self.table.rows(self.rows), self.truth)
        return Member.of_terms(name, source, scored, self.truth, self.target.totals())

    def _aode(self, margins: list[CategoricalTerm]) -> Outcome:
        sizes = np.array([size for margin in margins for size in margin.sizes])
        linkable, classes = np.flatnonzero(sizes > 1).tolist(), self.target.n_classes
        if len(linkable) < 2:
            return LeftOut("AODE", "it needs two columns that vary")
        lookups = len(sizes) ** 2 * (self.table.n_rows + classes * len(self.rows) + 2000)
        if int(sizes.sum()) ** 2 * classes > MOST_NUMBERS / 2 or lookups > MOST_AODE_LOOKUPS:
            return LeftOut("AODE", "it would cost too much")
        term = GraphTerm.over(
            margins, super_parent_graphs(len(sizes), linkable, linkable), AODE_SHRINKAGE
        )
        return self._of_terms("AODE", [term.observe(self.table, self.target)])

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
        self, name: str, source: PointScores, used: Array, left_out: Array, weight: float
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
