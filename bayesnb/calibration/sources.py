"""What a calibrated model weighs: sources of log scores, each with exact leave-one-out values."""

from collections import defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import Protocol, TypeGuard

import numpy as np

from bayesnb.calibration.weights import SourceScores, overlap
from bayesnb.families.base import Share, Term
from bayesnb.families.multinomial import MultinomialTerm
from bayesnb.models.state import draw_term
from bayesnb.networks.term import GraphTerm
from bayesnb.priors.estimates import Estimate
from bayesnb.support.blocks import blocks
from bayesnb.support.numerics import Array
from bayesnb.tables.table import Column, Table
from bayesnb.tables.target import Target


class Source(Protocol):
    def scores(self, table: Table) -> SourceScores: ...

    def draw_scores(
        self, table: Table, chosen: Array, rng: np.random.Generator, weights: Array
    ) -> Array:
        """Draw how the weighted score varies, about any mean: (rows, classes, draws)."""
        ...


def _is_mixture(term: Term) -> TypeGuard[GraphTerm]:
    return isinstance(term, GraphTerm) and term.is_mixture


@dataclass(frozen=True, eq=False)
class TermScores:
    """A source for each column, text, or graph of a mixture. The texts come last."""

    terms: tuple[Term, ...]
    estimate: Estimate
    n_classes: int
    # An unbounded column counts in full up to about this many nats, and logarithmically beyond.
    linear_nats: float = 5.0
    impossible_nats: float = 30.0
    # Fitting costs the square of the number of weights, so a term any wider shares one.
    most_weights_a_term: int = 500

    @classmethod
    def of(cls, terms: Sequence[Term], estimate: Estimate, n_classes: int) -> "TermScores":
        ordered = sorted(terms, key=lambda term: term.has_length)
        return cls(tuple(ordered), estimate, n_classes)

    def _slices(self) -> Iterator[tuple[Term, slice]]:
        start = 0
        for term in self.terms:
            stop = start + len(self._names(term))
            yield term, slice(start, stop)
            start = stop

    def _relative(self, scores: Array, soft_clip: bool) -> Array:
        """Measure scores from the best class, on axis 1, and make them finite."""
        top = scores.max(axis=1, keepdims=True)
        scores = scores - np.where(np.isfinite(top), top, 0.0)
        scores[np.isneginf(scores)] = -self.impossible_nats
        return self.linear_nats * np.arcsinh(scores / self.linear_nats) if soft_clip else scores

    def _is_wide(self, term: Term) -> bool:
        return len(term.names) > self.most_weights_a_term

    def _names(self, term: Term) -> Sequence[Column]:
        if _is_mixture(term):
            return [term.columns[max(graph)[0]] for graph in term.graphs]
        return [f"({len(term.names):,} columns)"] if self._is_wide(term) else term.names

    def names(self) -> list[Column]:
        return [name for term in self.terms for name in self._names(term)]

    def scores(self, table: Table, left_out: Target | None = None) -> SourceScores:
        scores, lengths = np.empty((table.n_rows, self.n_classes, len(self.names()))), []
        for term, place in self._slices():
            if self._is_wide(term):
                scores[:, :, place.start] = self._summed(term, table, left_out)
                continue
            data = term.encoded(table)
            score = term.graph_scores if _is_mixture(term) else term.log_predictive
            for rows in blocks(table.n_rows, term.score_width(data, left_out), 2**20):
                part = score(data[rows], self.estimate, left_out and left_out.rows(rows))
                scores[rows, :, place] = self._relative(part.swapaxes(1, 2), term.unbounded)
            if isinstance(term, MultinomialTerm):
                lengths.append(np.log1p(term.lengths(data, left_out)))
        return SourceScores(scores, np.reshape(lengths, (len(lengths), table.n_rows)).T)

    def _summed(self, term: Term, table: Table, left_out: Target | None) -> Array:
        if not term.unbounded and not self.estimate.has_zeros:  # Nothing to soft_clip.
            return self._relative(term.scores(table, self.estimate, left_out), False)
        total = np.empty((table.n_rows, self.n_classes))
        for rows in blocks(table.n_rows, len(term.names) * self.n_classes, 2**20):
            own = left_out and left_out.rows(rows)
            part = term.log_predictive(term.encode(table.rows(rows)), self.estimate, own)
            total[rows] = self._relative(part.swapaxes(1, 2), term.unbounded).sum(axis=2)
        return total

    def prior(self, scored: SourceScores) -> tuple[Array, Array]:
        """Give the prior's log weights, under which columns that say the same share one voice."""
        copies, redundancy = overlap(scored.values)
        # A typical text starts at the weight that its length earns if its words overlap a little.
        redundancy[len(redundancy) - scored.log_lengths.shape[1] :] *= np.exp(
            scored.log_lengths.mean(axis=0) / 4
        )
        for term, place in self._slices():
            if _is_mixture(term):
                copies[place], redundancy[place] = 1.0, 1.5 * (place.stop - place.start)
            elif self._is_wide(term):
                redundancy[place] *= len(term.names) ** 0.25
        return -np.log(redundancy), copies

    def draw_scores(
        self, table: Table, chosen: Array, rng: np.random.Generator, weights: Array
    ) -> Array:
        total = np.zeros((table.n_rows, self.n_classes, chosen.shape[1]))
        for term, place in self._slices():
            own = weights[:, place]
            if term.unbounded and not self._is_wide(term):
                for column, weight in zip(term.columns, own[0], strict=True):
                    total += weight * self._relative(
                        draw_term(term.select([column]), table, chosen, rng), True
                    )
            elif len(term.names) == 1 or self._is_wide(term):
                total += own.sum(axis=1)[:, None, None] * draw_term(term, table, chosen, rng)
            else:
                total += draw_term(term, table, chosen, rng, own[0])
        return total

    def shares(
        self, row: Table, chosen: Array, rng: np.random.Generator
    ) -> Iterator[tuple[int, Share]]:
        """Yield each part of one row's scored, with the number of its source."""
        for term, place in self._slices():
            by_name = defaultdict(list)
            for part in term.shares(row, self.estimate, chosen, rng):
                by_name[part.column].append(part)
            for position, (name, own) in enumerate(by_name.items()):
                if term.unbounded or not np.isfinite([part.score for part in own]).all():
                    score, draws = (
                        self._relative(np.sum(values, axis=0)[None], term.unbounded)[0]
                        for values in zip(*((part.score, part.draws) for part in own), strict=True)
                    )
                    own = [Share(name, own[0].value if len(own) == 1 else None, score, draws)]
                number = place.start + (0 if self._is_wide(term) else position)
                yield from ((number, part) for part in own)
