"""What a calibrated model weighs: sources of log scores, each with exact leave-one-out values."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from functools import partial, reduce
from typing import Any, Protocol, TypeAlias, TypeGuard, runtime_checkable

import numpy as np

from bayesnb.calibration.weights import SourceScores, Weighting, overlap
from bayesnb.families import Lines, Term
from bayesnb.families.contract import Marginal
from bayesnb.networks import GraphTerm
from bayesnb.priors.estimates import BAYES, Estimate
from bayesnb.support.blocks import blocks
from bayesnb.support.indexing import one_hot
from bayesnb.support.numerics import Array, divide
from bayesnb.tables import Column, Columns, Table
from bayesnb.tables.target import Target

# Columns with what each adds to the logits: (rows, classes). A column may come more than once.
Shares: TypeAlias = Iterator[tuple[Column, Array]]


@runtime_checkable
class Source(Protocol):
    """Anything that scores rows by class.

    One in a stack also has `shares`. It may have `word_scores`, which tell what each word of a text
    adds, and `counting`, which adds rows to its statistics. `TermScores` has all three.
    """

    def scores(self, table: Table) -> SourceScores: ...

    def scores_and_variances(self, table: Table) -> tuple[SourceScores, Array]:
        """Also give the scores' variances, of the same shape."""
        ...

    def shared_weights(self, weights: Array) -> Array:
        """Add to each source's weight those of the sources that err together with it."""
        ...


def _is_mixture(term: Term) -> TypeGuard[GraphTerm]:
    return isinstance(term, GraphTerm) and term.is_mixture


def recounted(terms: Sequence[Term], table: Table, target: Target, rows: Array) -> tuple[Term, ...]:
    """Give the terms with the statistics of some rows alone, which may be none."""
    if not len(rows):
        return tuple(term.with_classes(np.full(target.n_classes, -1)) for term in terms)
    table, target = table.rows(rows), target.rows(rows)
    return tuple(term.observe(table, target) for term in terms)


@dataclass(frozen=True, eq=False)
class TermScores:
    """A source for each column, text, or graph of a mixture. The texts come last."""

    terms: tuple[Term, ...]
    estimate: Estimate
    n_classes: int
    # An unbounded column counts in full up to about this many nats, and logarithmically beyond.
    # Five nats are odds of 150 to 1, which is more than one column's tails can be trusted for.
    linear_nats: float = 5.0
    # What a probability of 0 counts for: odds of 10¹³ to 1, decisive but finite.
    impossible_nats: float = 30.0
    # Fitting costs the square of the number of weights, so a term any wider shares one.
    most_weights_a_term: int = 500

    @classmethod
    def of(cls, terms: Sequence[Term], estimate: Estimate, n_classes: int) -> "TermScores":
        ordered = sorted(terms, key=lambda term: term.has_length)
        return cls(tuple(ordered), estimate, n_classes)

    def counting(self, table: Table, target: Target, factor: float) -> "TermScores":
        """Multiply the statistics by `factor`, and add these rows of the same classes."""
        terms = (term.scaled(factor).plus(term.observe(table, target)) for term in self.terms)
        return replace(self, terms=tuple(terms))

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

    def left_out_scores(self, table: Table, target: Target, rows: Array) -> SourceScores:
        """Score some of the rows that the terms have counted, each without its group."""
        if not target.is_grouped:
            return self.scores(table.rows(rows), target.rows(rows))
        folds = [recounted(self.terms, table, target, rest) for _, rest in target.folds()]
        return self.scores_by_fold(folds, table.rows(rows), target.rows(rows))

    def scores_by_fold(
        self, folds: Sequence[Sequence[Term]], table: Table, target: Target, counted: bool = False
    ) -> SourceScores:
        """Score each fold's rows under its own terms. If those have `counted` a row, it leaves."""
        held, parts = [rows for rows, _ in target.folds()], []
        for terms, rows in zip(folds, held, strict=True):
            if len(rows):
                source = self.of(terms, self.estimate, self.n_classes)
                parts.append(
                    source.scores(table.rows(rows), target.rows(rows) if counted else None)
                )
        stacked = SourceScores(*map(np.concatenate, zip(*parts, strict=True)))
        return stacked.rows(np.argsort(np.concatenate(held)))

    def log_lengths(self, table: Table, left_out: Target | None = None) -> Array:
        texts: list[Any] = [term for term in self.terms if term.has_length]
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

    def shares(self, table: Table, weighting: Weighting) -> Shares:
        """Split the weighted scores among the columns, by Shapley values."""
        weights = weighting.weights(self.log_lengths(table))
        for term, place in self.slices():
            finish = partial(self._relative, soft_clip=term.unbounded)
            if term.has_length:
                scores = finish(term.scores(table, self.estimate))
            else:
                scores = term.line_scores(table, self.estimate, finish)
            scores = scores.reshape(-1, table.n_rows, self.n_classes)
            yield from zip(term.line_names, scores * weights.T[place, :, None], strict=True)

    def lines(self, table: Table, weights: Array) -> Iterator[tuple[Lines, Array, Array]]:
        """Yield each term's lines before weighting, their variances, and each line's source."""
        for term, place in self.slices():
            if _is_mixture(term):
                yield self._lines_of_graphs(term, table, weights[0, place], place.start)
                continue
            finish = partial(self._relative, soft_clip=term.unbounded)
            lines, doubtful = term.lines(table, self.estimate, finish), term.line_variances(table)
            variances = np.zeros(lines.figures.shape)
            variances[: len(doubtful)] = doubtful
            if term.has_length:
                lines, variances = self._with_finite_texts(term, lines, variances)
            column = np.arange(len(lines.row)) // table.n_rows
            if term.unbounded and not term.has_length:
                whole = term.log_predictive(term.encoded(table), self.estimate)
                scores = finish(whole[lines.row, column % len(term.names)])
                variances *= self._soft_clip_slopes(scores) ** 2
            yield lines, variances, place.start + column % (place.stop - place.start)

    def _lines_of_graphs(
        self, term: GraphTerm, table: Table, weights: Array, start: int
    ) -> tuple[Lines, Array, Array]:
        """Split the graphs' weighted sum among the columns, in units of the heaviest graph."""
        ratios = weights / weights.max()

        def weighted(codes: Array) -> Array:
            scores = term.graph_scores(codes, self.estimate).swapaxes(1, 2)
            return self._relative(scores, False) @ ratios

        lines = term.label_lines(table, term.split_score(table, weighted))
        sources = np.full(len(lines.row), start + weights.argmax())
        return lines, term.line_variances(table) * ratios.sum() ** 2, sources

    def _with_finite_texts(self, term: Term, lines: Lines, variances: Array) -> tuple[Lines, Array]:
        """Give just one line to a text that is impossible in some class."""
        odd = np.unique(lines.row[~np.isfinite(lines.figures).all(axis=1)])
        if not len(odd):
            return lines, variances
        kept = np.flatnonzero(~np.isin(lines.row, odd))
        adder = one_hot(lines.row[:, None], lines.row.max() + 1).T.tocsr()[odd]
        totals = self._relative(adder @ lines.figures, False)
        whole = Lines.of_rows(term.names[0], np.full(len(odd), None), totals)._replace(row=odd)
        variances = np.vstack([variances[kept], adder @ variances])
        return Lines.joined([lines.take(kept), whole]), variances

    def word_scores(self, table: Table, text: Columns, words: Lines, weighting: Weighting) -> Any:
        """Weigh the lines that the text's own term gives its words: (words, classes)."""
        weights = weighting.weights(self.log_lengths(table))
        return sum(
            weights[words.row, place] * term.lines(table, BAYES).figures[: len(words.row)]
            for term, place in self.slices()
            if term.columns == text
        )


def expert_shares(terms: Sequence[Term]) -> dict[Column, float]:
    """For each column with priors that differ by class: 1 with no rows, falling toward 0.

    It is the share of the prior's variance that the posterior still has.
    """
    return {
        name: _remaining(part.marginals(name))
        for term in terms
        for part in term.parts()
        if part.prior_differs_by_class
        for name in part.names
    }


def expert_columns(terms: Sequence[Term]) -> set[Column]:
    """Name the columns that still rest mostly on an expert's prior."""
    return {column for column, share in expert_shares(terms).items() if share > 0.5}


def _remaining(marginals: list[Marginal]) -> float:
    def width(law: Any) -> Array:
        return np.subtract(*law.interval(0.9)[::-1])

    ratios = [
        divide(width(each.posterior), width(each.prior), 1.0).clip(max=1) for each in marginals
    ]
    return float(np.mean(np.square(ratios))) if ratios else 0.0
