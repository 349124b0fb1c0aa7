"""A source with its fitted weights, and a stack of such members."""

from dataclasses import dataclass
from typing import Any, Self

import numpy as np

from bayesnb.calibration.sources import Source, TermScores
from bayesnb.calibration.weights import SourceScores, Spreads, Weighting
from bayesnb.support.numerics import Array, log_softmax
from bayesnb.tables.table import Table
from bayesnb.tables.target import Target

MOST_WEIGHT_SPREAD = 1.5


@dataclass(frozen=True, eq=False)
class Member:
    """`base` is the log class prior that the source's scores lack, or zeros."""

    name: str
    source: Source
    weighting: Weighting
    base: Array

    @classmethod
    def fit(
        cls,
        name: str,
        source: Source,
        scored: SourceScores,
        target: Target,
        base: Array,
        *prior: Any,
    ) -> tuple[Self, Array]:
        """Return the member, and log probabilities that have not seen their own row's label."""
        weighting = Weighting.fit(scored, target, base, *prior)
        logits = weighting.left_out_logits(scored, target, base)
        return cls(name, source, weighting, base), log_softmax(logits)

    @classmethod
    def of_terms(
        cls, name: str, source: TermScores, scored: SourceScores, target: Target, totals: Array
    ) -> tuple[Self, Array]:
        """`totals` are the class counts of all the rows, of which `target` may be a sample."""
        # With few rows the columns' own weights would fit noise, so they stay near the temperature.
        spreads = Spreads(weight=min(MOST_WEIGHT_SPREAD, target.totals().sum() ** 0.5 / 18))
        base = log_softmax(np.log1p(totals), axis=0)
        return cls.fit(name, source, scored, target, base, *source.prior(scored), spreads)

    def log_proba(self, table: Table) -> Array:
        return log_softmax(self.weighting.logits(self.source.scores(table), self.base))

    def draw_logits(self, table: Table, chosen: Array, rng: np.random.Generator) -> Array:
        """Draw (rows, classes, draws), with doubt about the weights and about the source."""
        scored = self.source.scores(table)
        draw_scores = self.source.draw_scores(
            table, chosen, rng, self.weighting.weights(scored.log_lengths)
        )
        logits = self.weighting.draw_logits(scored, chosen.shape[1], rng) + self.base[:, None]
        return logits + draw_scores - draw_scores.mean(axis=2, keepdims=True)


@dataclass(frozen=True, eq=False)
class Stack:
    """Members as the sources of one more weighting."""

    members: tuple[Member, ...]

    def scores(self, table: Table) -> SourceScores:
        return SourceScores.plain(np.stack([m.log_proba(table) for m in self.members], axis=2))

    def draw_scores(
        self, table: Table, chosen: Array, rng: np.random.Generator, weights: Array
    ) -> Array:
        # Members learn from the same rows, and so err together. Their draws are independent, and
        # with the plain weights most of that error would average away.
        scales = np.sqrt(weights[0] * weights[0].sum())
        drawn = (
            s * m.draw_logits(table, chosen, rng) for s, m in zip(scales, self.members, strict=True)
        )
        return np.asarray(sum(drawn))
