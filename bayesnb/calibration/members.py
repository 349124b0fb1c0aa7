"""A source with its fitted weights, and a stack of such members."""

from dataclasses import dataclass
from typing import Any, Self

import numpy as np
from scipy.special import ndtri

from bayesnb.calibration.sources import Source, TermScores
from bayesnb.calibration.weights import SourceScores, Spreads, Weighting
from bayesnb.results.explanation import Lines, contrast, prior_lines
from bayesnb.support.indexing import as_objects, own_class
from bayesnb.support.numerics import Array, log_softmax
from bayesnb.tables.table import Table
from bayesnb.tables.target import Target

MOST_WEIGHT_SPREAD = 1.5
MOST_VARIANCE = 1e4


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

    def log_proba_and_variance(self, table: Table) -> tuple[Array, Array]:
        """Also give the logits' variances, from doubt about the sources and about the weights."""
        scored, variances = self.source.scores_and_variances(table)
        logs = log_softmax(self.weighting.logits(scored, self.base))
        weights = self.weighting.weights(scored.log_lengths)
        of_sources = (variances @ (weights * self.source.shared_weights(weights))[..., None])[
            ..., 0
        ]
        return logs, (of_sources + self.weighting.variances(scored, logs)).clip(max=MOST_VARIANCE)

    def lines(self, table: Table, pair: Array, ci_prob: float) -> list[Lines]:
        """Split the log odds among the columns, for a source that is a sum of terms."""
        assert isinstance(self.source, TermScores)
        weighting, classes = self.weighting, len(self.base)
        z = ndtri((1 + ci_prob) / 2) * np.array([[0], [-1], [1]])
        offsets, c = (
            self.base + weighting.mode[-classes:],
            weighting.covariance[-classes:, -classes:],
        )
        a, b = pair
        lines = [
            prior_lines(offsets[a] - offsets[b] + z * np.sqrt(c[a, a] + c[b, b] - 2 * c[a, b]))
        ]
        lengths = self.source.log_lengths(table)
        weights, doubt = weighting.weights(lengths), weighting.log_weight_variances(lengths)
        for term, source, (row, name, value, score), variances in self.source.shares(
            table, weights
        ):
            odds, sides = (
                contrast(score, pair[:, row]),
                [own_class(variances, k[row]) for k in pair],
            )
            deviation = np.sqrt(sum(sides) + odds**2 * doubt[row, source])
            figures = weights[row, source] * (odds + z * deviation)
            lines.append(Lines(row, as_objects(term.line_names)[name], value, figures))
        return lines


@dataclass(frozen=True, eq=False)
class Stack:
    """Members as the sources of one more weighting."""

    members: tuple[Member, ...]

    def scores(self, table: Table) -> SourceScores:
        return SourceScores.plain(np.stack([m.log_proba(table) for m in self.members], axis=2))

    def scores_and_variances(self, table: Table) -> tuple[SourceScores, Array]:
        logs, variances = np.stack([m.log_proba_and_variance(table) for m in self.members], axis=3)
        return SourceScores.plain(logs), variances

    def shared_weights(self, weights: Array) -> Array:
        """Members learn from the same rows, and so err together."""
        return weights.sum(axis=1, keepdims=True)
