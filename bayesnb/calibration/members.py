"""A source with its fitted weights, and a stack of such members."""

from dataclasses import dataclass, replace
from typing import Any, NamedTuple, Self

import numpy as np
from scipy.special import ndtri

from bayesnb.calibration.sources import Source, TermScores
from bayesnb.calibration.weights import SourceScores, Spreads, Weighting, score_products
from bayesnb.results.explanation import Lines, contrast, prior_lines
from bayesnb.support.indexing import as_objects, own_class, take_classes
from bayesnb.support.numerics import Array, divide, log_softmax
from bayesnb.tables.levels import Levels
from bayesnb.tables.table import Table
from bayesnb.tables.target import Target

MOST_WEIGHT_SPREAD = 1.5
MOST_VARIANCE = 1e4


@dataclass(frozen=True, eq=False)
class Member:
    """`base` is the log class prior that the source's scores lack, or zeros.

    `products` are the `score_products` so far, in a member that can go on learning.
    """

    name: str
    source: Source
    weighting: Weighting
    base: Array
    products: Array | None = None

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
        cls,
        name: str,
        source: TermScores,
        scored: SourceScores,
        target: Target,
        totals: Array,
        earlier: "EarlierMember | None" = None,
    ) -> tuple[Self, Array]:
        """`totals` are the class counts of all these rows, of which `target` may be a sample."""
        products, rows, known = score_products(scored.values), target.totals().sum(), None
        typical = divide(scored.log_lengths.sum(axis=0), len(target.codes))
        if earlier is None:
            centre, copies, coupling = source.prior(products, typical)
        else:
            old, classes, factor, earlier_rows = earlier
            assert isinstance(old.source, TermScores)
            assert old.products is not None
            names, texts = old.source.names(), len(old.weighting.typical_lengths)
            places = Levels(tuple(names)).find(source.names())
            products += factor * take_classes(take_classes(old.products, places).T, places)
            centre, copies, coupling = source.prior(products, typical)
            of_texts = places[len(places) - len(typical) :] - (len(names) - texts)
            known = old.weighting.as_earlier(places, of_texts, classes, centre, factor)
            rows += factor * earlier_rows
        # With few rows the columns' own weights would fit noise, so they stay near the temperature.
        spreads = Spreads(weight=min(MOST_WEIGHT_SPREAD, max(rows, 1) ** 0.5 / 18))
        base = log_softmax(np.log1p(totals), axis=0)
        member, logs = cls.fit(
            name, source, scored, target, base, centre, copies, spreads, coupling, known
        )
        return replace(member, products=products), logs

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


class EarlierMember(NamedTuple):
    """`classes` gives each class's place in the member, and `factor` multiplies its rows."""

    member: Member
    classes: Array
    factor: float
    rows: float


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
