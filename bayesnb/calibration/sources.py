"""What a calibrated model weighs: sources of log scores, each with exact leave-one-out values."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import Protocol

import numpy as np

from bayesnb.blocks import blocks
from bayesnb.calibration.pooling import Evidence, overlap
from bayesnb.families.base import Share, Term
from bayesnb.families.multinomial import MultinomialTerm
from bayesnb.graphs.term import GraphTerm
from bayesnb.inputs.table import Column, Table
from bayesnb.models.state import draw_term
from bayesnb.numerics import Array

# An unbounded column speaks freely up to about this many nats, and logarithmically beyond.
TAME_NATS = 5.0
IMPOSSIBLE_NATS = 30.0


class Source(Protocol):
    def evidence(self, table: Table) -> Evidence: ...

    def wobble(
        self, table: Table, chosen: Array, rng: np.random.Generator, weights: Array
    ) -> Array:
        """Draw how the weighted score varies, about any mean: (rows, classes, draws)."""
        ...


def relative(scores: Array, tame: bool) -> Array:
    """Measure scores from the best class, on axis 1, and make them finite."""
    top = scores.max(axis=1, keepdims=True)
    scores = scores - np.where(np.isfinite(top), top, 0.0)
    scores[np.isneginf(scores)] = -IMPOSSIBLE_NATS
    return TAME_NATS * np.arcsinh(scores / TAME_NATS) if tame else scores


def _is_mixture(term: Term) -> bool:
    return isinstance(term, GraphTerm) and term.is_mixture


@dataclass(frozen=True, eq=False)
class TermScores:
    """A source for each column, text, or graph of a mixture. The texts come last."""

    terms: tuple[Term, ...]
    estimate: str
    n_classes: int

    @classmethod
    def of(cls, terms: Sequence[Term], estimate: str, n_classes: int) -> "TermScores":
        ordered = sorted(terms, key=lambda term: isinstance(term, MultinomialTerm))
        return cls(tuple(ordered), estimate, n_classes)

    def _slices(self) -> Iterator[tuple[Term, slice]]:
        start = 0
        for term in self.terms:
            stop = start + len(self._names(term))
            yield term, slice(start, stop)
            start = stop

    @staticmethod
    def _names(term: Term) -> Sequence[Column]:
        if isinstance(term, GraphTerm) and term.is_mixture:
            return [term.columns[max(graph)[0]] for graph in term.graphs]
        return term.names

    def names(self) -> list[Column]:
        return [name for term in self.terms for name in self._names(term)]

    def evidence(self, table: Table, left_out: Array | None = None) -> Evidence:
        scores, lengths = np.empty((table.n_rows, self.n_classes, len(self.names()))), []
        for term, place in self._slices():
            data = term.read(table)
            score = (
                term.graph_scores
                if isinstance(term, GraphTerm) and term.is_mixture
                else term.column_scores
            )
            for rows in blocks(table.n_rows, term.score_width(data, left_out), 2**20):
                part = score(
                    data[rows], self.estimate, None if left_out is None else left_out[rows]
                )
                scores[rows, :, place] = relative(part.swapaxes(1, 2), term.unbounded)
            if isinstance(term, MultinomialTerm):
                lengths.append(np.log1p(term.lengths(data, left_out)))
        return Evidence(scores, np.reshape(lengths, (len(lengths), table.n_rows)).T)

    def prior(self, evidence: Evidence) -> tuple[Array, Array]:
        """Give the prior's log weights, under which columns that say the same share one voice."""
        copies, voices = overlap(evidence.scores)
        # A typical text starts at the weight that its length earns if its words overlap a little.
        voices[len(voices) - evidence.log_lengths.shape[1] :] *= np.exp(
            evidence.log_lengths.mean(axis=0) / 4
        )
        for term, place in self._slices():
            if _is_mixture(term):
                copies[place], voices[place] = 1.0, 1.5 * (place.stop - place.start)
        return -np.log(voices), copies

    def wobble(
        self, table: Table, chosen: Array, rng: np.random.Generator, weights: Array
    ) -> Array:
        total = np.zeros((table.n_rows, self.n_classes, chosen.shape[1]))
        for term, place in self._slices():
            own = weights[:, place]
            if term.unbounded:
                for column, weight in zip(term.columns, own[0], strict=True):
                    total += weight * relative(
                        draw_term(term.select([column]), table, chosen, rng), True
                    )
            elif len(term.names) == 1:
                total += own.sum(axis=1)[:, None, None] * draw_term(term, table, chosen, rng)
            else:
                total += draw_term(term, table, chosen, rng, own[0])
        return total

    def shares(
        self, row: Table, chosen: Array, rng: np.random.Generator
    ) -> Iterator[tuple[int, Share]]:
        """Yield each part of one row's evidence, with the number of its source."""
        whole = self.evidence(row).scores[0]
        for term, place in self._slices():
            parts = list(term.shares(row, self.estimate, chosen, rng))
            for number, name in enumerate(term.names, place.start):
                own = [part for part in parts if part.column == name]
                if term.unbounded or not np.isfinite([part.score for part in own]).all():
                    draws = relative(
                        np.sum([part.draws for part in own], axis=0)[None], term.unbounded
                    )[0]
                    own = [
                        Share(
                            name, own[0].value if len(own) == 1 else None, whole[:, number], draws
                        )
                    ]
                yield from ((number, part) for part in own)
