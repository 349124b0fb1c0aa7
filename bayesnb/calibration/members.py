"""A source with its fitted weights, and a stack of such members."""

from dataclasses import dataclass, replace
from typing import Any, NamedTuple, Self

import numpy as np

from bayesnb.calibration.sources import Shares, Source, TermScores
from bayesnb.calibration.weights import SourceScores, Spreads, Weighting, score_products
from bayesnb.families import Lines
from bayesnb.support.indexing import take_classes
from bayesnb.support.numerics import Array, divide, log_softmax
from bayesnb.tables import Columns, Table
from bayesnb.tables.levels import Levels
from bayesnb.tables.target import Target

# The prior deviation of a column's log weight is √rows / 18, up to 1.5 at 729 rows. Both numbers
# are empirical. `benchmarks/quality.py` measures the effect of changing them.
MOST_WEIGHT_SPREAD, ROOT_ROWS_A_SPREAD = 1.5, 18
# A guard against overflow: at a deviation of 100 in the logits, an interval is already 0 to 1.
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
        spreads = Spreads(weight=min(MOST_WEIGHT_SPREAD, max(rows, 1) ** 0.5 / ROOT_ROWS_A_SPREAD))
        base = log_softmax(np.log1p(totals), axis=0)
        member, logs = cls.fit(
            name, source, scored, target, base, centre, copies, spreads, coupling, known
        )
        return replace(member, products=products), logs

    def counting(self, table: Table, target: Target, factor: float) -> Self:
        """Add rows to the source's statistics, if it has any. The weights stay as they are."""
        offered = getattr(self.source, "counting", None)
        return replace(self, source=offered(table, target, factor)) if offered else self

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

    def shares(self, table: Table) -> Shares:
        source: Any = self.source
        return source.shares(table, self.weighting)

    def word_scores(self, table: Table, text: Columns, words: Lines) -> Array | float:
        """Give what each of the `words` of a text adds to the logits: (words, classes).

        `text` is the columns that they are from. The result is 0 unless the source reads that text
        and has a `word_scores` of its own.
        """
        offered = getattr(self.source, "word_scores", None)
        return offered(table, text, words, self.weighting) if offered else 0.0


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

    def counting(self, table: Table, target: Target, factor: float) -> "Stack":
        return Stack(tuple(member.counting(table, target, factor) for member in self.members))

    def scores(self, table: Table) -> SourceScores:
        return SourceScores.plain(np.stack([m.log_proba(table) for m in self.members], axis=2))

    def scores_and_variances(self, table: Table) -> tuple[SourceScores, Array]:
        logs, variances = np.stack([m.log_proba_and_variance(table) for m in self.members], axis=3)
        return SourceScores.plain(logs), variances

    def shared_weights(self, weights: Array) -> Array:
        """Members learn from the same rows, and so err together."""
        return weights.sum(axis=1, keepdims=True)

    def shares(self, table: Table, weighting: Weighting) -> Shares:
        """Log odds add up over the members, and so do their Shapley values."""
        for weight, member in zip(weighting.plain_weights, self.members, strict=True):
            for column, share in member.shares(table):
                yield column, weight * share

    def word_scores(self, table: Table, text: Columns, words: Lines, weighting: Weighting) -> Any:
        """Add up what the members make of each word: (words, classes)."""
        pairs = zip(weighting.plain_weights, self.members, strict=True)
        return sum(weight * member.word_scores(table, text, words) for weight, member in pairs)
