"""What a calibrated model weighs: sources of log scores, each with exact leave-one-out values."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from functools import partial, reduce
from typing import Protocol, TypeGuard

import numpy as np

from bayesnb.calibration.experts import expert_shares
from bayesnb.calibration.weights import SourceScores, overlap
from bayesnb.families.base import Shares, Term
from bayesnb.families.multinomial import MultinomialTerm
from bayesnb.networks.term import GraphTerm
from bayesnb.priors.estimates import Estimate
from bayesnb.support.blocks import blocks
from bayesnb.support.indexing import one_hot
from bayesnb.support.numerics import Array
from bayesnb.tables.table import Column, Table
from bayesnb.tables.target import Target


class Source(Protocol):
    def scores(self, table: Table) -> SourceScores: ...

    def scores_and_variances(self, table: Table) -> tuple[SourceScores, Array]:
        """Also give the scores' variances, of the same shape."""
        ...

    def shared_weights(self, weights: Array) -> Array:
        """Add to each source's weight those of the sources that err together with it."""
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

    def slices(self) -> Iterator[tuple[Term, slice]]:
        start = 0
        for term in self.terms:
            stop = start + len(self._names(term))
            yield term, slice(start, stop)
            start = stop

    def _relative(self, scores: Array, soft_clip: bool) -> Array:
        """Measure scores from the best class, on axis 1, and make them finite."""
        top = reduce(np.maximum, scores.swapaxes(0, 1))[:, None]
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
        scores = np.empty((table.n_rows, self.n_classes, len(self.names())))
        for term, place in self.slices():
            if self._is_wide(term):
                scores[:, :, place.start] = self._summed(term, table, left_out)
                continue
            data = term.encoded(table)
            score = term.graph_scores if _is_mixture(term) else term.log_predictive
            for rows in blocks(table.n_rows, term.score_width(data, left_out), 2**20):
                part = score(data[rows], self.estimate, left_out and left_out.rows(rows))
                scores[rows, :, place] = self._relative(part.swapaxes(1, 2), term.unbounded)
        return SourceScores(scores, self.log_lengths(table, left_out))

    def log_lengths(self, table: Table, left_out: Target | None = None) -> Array:
        texts = [term for term in self.terms if isinstance(term, MultinomialTerm)]
        lengths = [term.lengths(term.encoded(table), left_out) for term in texts]
        return np.log1p(np.reshape(lengths, (len(texts), table.n_rows)).T)

    def _summed(self, term: Term, table: Table, left_out: Target | None) -> Array:
        if not term.unbounded and not self.estimate.has_zeros:  # Nothing to clip.
            return self._relative(term.scores(table, self.estimate, left_out), False)
        total = np.empty((table.n_rows, self.n_classes))
        for rows in blocks(table.n_rows, len(term.names) * self.n_classes, 2**20):
            own = left_out and left_out.rows(rows)
            part = term.log_predictive(term.encode(table.rows(rows)), self.estimate, own)
            total[rows] = self._relative(part.swapaxes(1, 2), term.unbounded).sum(axis=2)
        return total

    def prior(self, products: Array, typical_lengths: Array) -> tuple[Array, Array, Array]:
        """Give the prior's log weights, each source's copies, and its coupling to the temperature.

        Columns that say the same share one weight.
        """
        copies, redundancy = overlap(products)
        # A typical text starts at the weight that its length earns if its words overlap a little.
        redundancy[len(redundancy) - len(typical_lengths) :] *= np.exp(typical_lengths / 4)
        for term, place in self.slices():
            if _is_mixture(term):
                copies[place], redundancy[place] = 1.0, 1.5 * (place.stop - place.start)
            elif self._is_wide(term):
                redundancy[place] *= len(term.names) ** 0.25
        # What an expert stated is not tempered for the faults of what the rows taught.
        stated = expert_shares(self.terms)
        coupling = np.array([1 - stated.get(name, 0.0) for name in self.names()])
        return -np.log(redundancy) * coupling, copies, coupling

    def scores_and_variances(self, table: Table) -> tuple[SourceScores, Array]:
        scored = self.scores(table)
        variances = np.empty(scored.values.shape)
        for term, place in self.slices():
            data = term.encoded(table)
            for rows in blocks(table.n_rows, term.score_width(data, None), 2**17):
                own, scores = (
                    term.variances(data[rows]).swapaxes(1, 2),
                    scored.values[rows, :, place],
                )
                if own.shape != scores.shape:  # The term's columns share one weight.
                    own = own.sum(axis=2, keepdims=True)
                elif term.unbounded:
                    own = own * self._soft_clip_slopes(scores) ** 2
                variances[rows, :, place] = own
        return scored, np.nan_to_num(variances, copy=False, posinf=1e100)

    def _soft_clip_slopes(self, clipped: Array) -> Array:
        """Give the slope at each clipped score. The best class takes that of the second best."""
        others = np.where(clipped < 0, clipped, -np.inf)
        second = reduce(np.maximum, others.swapaxes(0, 1))[:, None]
        clipped = np.minimum(clipped, np.where(second > -np.inf, second, 0.0))
        return 1 / np.cosh((clipped / self.linear_nats).clip(min=-300))

    def shared_weights(self, weights: Array) -> Array:
        shared = weights.copy()
        for term, place in self.slices():
            if term.n_components > 1:
                shared[:, place] = weights[:, place].sum(axis=1, keepdims=True)
        return shared

    def shares(self, table: Table, weights: Array) -> Iterator[tuple[Term, Array, Shares, Array]]:
        """Yield each term, its lines' sources, the lines, and their variances (lines, classes)."""
        for term, place in self.slices():
            if _is_mixture(term):
                yield self._shares_of_graphs(term, table, weights[0, place], place.start)
                continue
            finish = partial(self._relative, soft_clip=term.unbounded)
            shares, doubtful = (
                term.shares(table, self.estimate, finish),
                term.share_variances(table),
            )
            variances = np.zeros(shares.score.shape)
            variances[: len(doubtful)] = doubtful
            if term.has_length:
                shares, variances = self._with_finite_texts(shares, variances)
            elif term.unbounded:
                whole = term.log_predictive(term.encoded(table), self.estimate)
                scores = finish(whole[shares.row, shares.name % len(term.names)])
                variances *= self._soft_clip_slopes(scores) ** 2
            yield term, place.start + shares.name % (place.stop - place.start), shares, variances

    def _shares_of_graphs(
        self, term: GraphTerm, table: Table, weights: Array, start: int
    ) -> tuple[Term, Array, Shares, Array]:
        """Split the graphs' weighted sum among the columns, in units of the heaviest graph."""
        ratios = weights / weights.max()

        def weighted(codes: Array) -> Array:
            scores = term.graph_scores(codes, self.estimate).swapaxes(1, 2)
            return self._relative(scores, False) @ ratios

        shares = term.shares_of(table, weighted)
        sources = np.full(len(shares.row), start + weights.argmax())
        return term, sources, shares, term.share_variances(table) * ratios.sum() ** 2

    def by_term(self, weights: Array) -> list[tuple[Term, Array]]:
        """Give each term its sources' weights."""
        return [(term, weights[place]) for term, place in self.slices()]

    def _with_finite_texts(self, shares: Shares, variances: Array) -> tuple[Shares, Array]:
        """Give just one line to a text that is impossible in some class."""
        odd = np.unique(shares.row[~np.isfinite(shares.score).all(axis=1)])
        if not len(odd):
            return shares, variances
        kept, adder = (
            ~np.isin(shares.row, odd),
            one_hot(shares.row[:, None], shares.row.max() + 1).T.tocsr()[odd],
        )
        whole = (
            odd,
            np.zeros_like(odd),
            np.full(len(odd), None),
            self._relative(adder @ shares.score, False),
        )
        joined = (
            np.concatenate([part[kept], more]) for part, more in zip(shares, whole, strict=True)
        )
        return Shares(*joined), np.vstack([variances[kept], adder @ variances])
