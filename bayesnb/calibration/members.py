"""A source with its fitted weights, and a stack of such members."""

from dataclasses import dataclass
from typing import Any, Self

import numpy as np

from bayesnb.calibration.pooling import Evidence, Pool, Spreads
from bayesnb.calibration.sources import Source, TermScores
from bayesnb.inputs.table import Table
from bayesnb.inputs.target import Target
from bayesnb.numerics import Array, log_softmax

MOST_WEIGHT_SPREAD = 1.5


@dataclass(frozen=True, eq=False)
class Member:
    """`base` is the log class prior that the source's scores lack, or zeros."""

    name: str
    source: Source
    pool: Pool
    base: Array

    @classmethod
    def fit(
        cls, name: str, source: Source, evidence: Evidence, target: Target, base: Array, *prior: Any
    ) -> tuple[Self, Array]:
        """Return the member, and log probabilities that have not seen their own row's label."""
        pool = Pool.fit(evidence, target, base, *prior)
        logits = pool.left_out_logits(evidence, target, base)
        return cls(name, source, pool, base), log_softmax(logits)

    @classmethod
    def of_terms(
        cls, name: str, source: TermScores, evidence: Evidence, target: Target, totals: Array
    ) -> tuple[Self, Array]:
        """`totals` are the class counts of all the rows, of which `target` may be a sample."""
        # With few rows the columns' own weights would fit noise, so they stay near the temperature.
        spreads = Spreads(weight=min(MOST_WEIGHT_SPREAD, target.totals().sum() ** 0.5 / 18))
        base = log_softmax(np.log1p(totals), axis=0)
        return cls.fit(name, source, evidence, target, base, *source.prior(evidence), spreads)

    def log_proba(self, table: Table) -> Array:
        return log_softmax(self.pool.logits(self.source.evidence(table), self.base))

    def draw_logits(self, table: Table, chosen: Array, rng: np.random.Generator) -> Array:
        """Draw (rows, classes, draws), with doubt about the weights and about the source."""
        evidence = self.source.evidence(table)
        wobble = self.source.wobble(table, chosen, rng, self.pool.weights(evidence.log_lengths))
        logits = self.pool.draw_logits(evidence, chosen.shape[1], rng) + self.base[:, None]
        return logits + wobble - wobble.mean(axis=2, keepdims=True)


@dataclass(frozen=True, eq=False)
class Stack:
    """Members as the sources of one more pool."""

    members: tuple[Member, ...]

    def evidence(self, table: Table) -> Evidence:
        return Evidence.plain(np.stack([m.log_proba(table) for m in self.members], axis=2))

    def wobble(
        self, table: Table, chosen: Array, rng: np.random.Generator, weights: Array
    ) -> Array:
        # Members learn from the same rows, and so err together. Their draws are independent, and
        # with the plain weights most of that error would average away.
        scales = np.sqrt(weights[0] * weights[0].sum())
        drawn = (
            s * m.draw_logits(table, chosen, rng) for s, m in zip(scales, self.members, strict=True)
        )
        return np.asarray(sum(drawn))
