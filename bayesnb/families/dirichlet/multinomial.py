"""The Multinomial family. Its columns are called words here, and its rows documents.

A document's multinomial coefficient is the same in every class, and is left out.
"""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property
from types import ModuleType
from typing import Any, ClassVar

import numpy as np
from scipy import sparse, stats

from bayesnb.families import Cells, Family, Lines, Smoothing, group_name
from bayesnb.families.contract import Parameters
from bayesnb.families.dirichlet import DirichletTables, cleared, gamma_cumulants, proportions
from bayesnb.families.dirichlet.counted import CountedTerm
from bayesnb.families.outcomes import Outcomes, Setting, of_counts
from bayesnb.families.program import MULTINOMIAL, Observed
from bayesnb.families.statistics import Sums
from bayesnb.priors import Dirichlet, HierarchicalDirichlet, each_prior
from bayesnb.priors.estimates import Estimate
from bayesnb.support.blocks import blocks, in_threads
from bayesnb.support.checks import shown
from bayesnb.support.indexing import (
    as_objects,
    distinct_entries,
    replace_own,
    row_sums,
    table_sums,
    where_chosen,
)
from bayesnb.support.numerics import SMALLEST, Array, log, log_gamma_draws, log_rising
from bayesnb.tables import Column, Columns, Table, bad_value
from bayesnb.tables.target import Target

SUMMARY_WORDS = 10
LENGTH_WITHOUT_ROWS = 10
LENGTH_LINE = "(length)"


@dataclass(frozen=True, repr=False)
class Multinomial(Family):
    """Several columns of counts, as one draw from a multinomial with probabilities θ.

    The exact predictive is a Dirichlet-multinomial. Counts may be fractional, as TF-IDF's are.

    Parameters
    ----------
    prior : Dirichlet or HierarchicalDirichlet, or a dict of them by class, optional
        The default is Dirichlet(the model's `smoothing`).

    Examples
    --------
    >>> import bayesnb as bnb
    >>> model = bnb.NaiveBayes(bnb.Multinomial()).fit([[3, 1], [1, 0]], [0, 1])
    >>> model.predict_proba([[1, 1]]).round(3)
    array([[0.533, 0.467]])
    """

    prior: Dirichlet | HierarchicalDirichlet | Mapping[Any, Dirichlet] | None = None
    _priors = (Dirichlet, HierarchicalDirichlet)
    _joint = True

    def _start(
        self, table: Table, columns: Columns, target: Target, smoothing: Smoothing
    ) -> "MultinomialTerm":
        for prior in each_prior(self.prior):
            shape, levels = np.shape(prior.concentration), getattr(prior, "levels", None)
            if (shape and shape[-1] != len(columns)) or (levels and set(levels) != set(columns)):
                raise ValueError(f"{prior!r} does not match the columns {shown(columns)}.")
        return MultinomialTerm(self, columns, Sums(np.zeros((len(columns), 0))), smoothing)


@dataclass(frozen=True, eq=False)
class MultinomialTerm(CountedTerm):
    """Rows are read as a canonical sparse matrix of positive counts."""

    cells = Cells.COUNTS
    # Whether a word with no count leaves the vocabulary.
    learns_vocabulary: ClassVar[bool] = False

    @property
    def names(self) -> Columns:
        return [group_name(self.columns)]

    @cached_property
    def _stays(self) -> Array:
        """Mark the words that remain in the vocabulary even with no count."""
        return np.zeros(len(self.counts))

    def labels(self) -> list[Sequence[Any]]:
        return [self.columns]

    def count(self, table: Table, target: Target) -> Sums:
        counts = None
        if table.large and table.is_sparse:
            counts = count_by_class(table.unchecked_counts(self.columns), target)
        if counts is None:
            counts = np.zeros((len(self.columns), target.n_classes))
            for rows in blocks(table.n_rows, table.width, 2**20):
                counts += target.rows(rows).sums(self.encode(table.rows(rows)))
        return Sums(counts)

    def encoded_width(self, table: Table) -> int:
        return table.width

    def encode(self, table: Table) -> sparse.csr_array:
        counts = table.unchecked_counts(self.columns).astype(float)
        for entry in np.flatnonzero((counts.data < 0) | np.isinf(counts.data))[:1]:
            column, value = self.columns[counts.indices[entry]], counts.data[entry]
            raise bad_value(column, value, "a count must be finite and not negative")
        counts.data = np.nan_to_num(counts.data).clip(max=1e150)
        counts.sum_duplicates()
        counts.eliminate_zeros()
        return counts

    def as_counts(self, data: sparse.csr_array) -> sparse.csr_array:
        return data

    def ignored(self, table: Table) -> tuple[Array, Array]:
        counts = table.unchecked_counts(self.columns)
        missing = row_sums(counts, np.isnan(counts.data)).astype(int)
        return missing, np.zeros_like(missing)

    def _log_table(self, estimate: Estimate) -> Array:
        return np.ascontiguousarray(log(self.dirichlet.probabilities(estimate)))

    def log_predictive(
        self, data: sparse.csr_array, estimate: Estimate, left_out: Target | None = None
    ) -> Array:
        if left_out is None:
            return self._document_scores(data, estimate)[:, None]
        if left_out.weights is None and self._only_own_class_moves(data, estimate, left_out.codes):
            own = self._own_scores(data, estimate, left_out.codes)
            return replace_own(self._document_scores(data, estimate), left_out.codes, own)[:, None]
        of_words, of_length = self._word_scores(data, estimate, left_out)
        return (row_sums(data, of_words) + of_length)[:, None]

    def lengths(self, data: sparse.csr_array, left_out: Target | None) -> Array:
        """Count the words that are scored, which a left-out document's own words are not."""
        if left_out is None or not self.learns_vocabulary:
            return data.sum(axis=1)
        removed = data.data * left_out.row_weights().repeat(np.diff(data.indptr))
        remains = (self.counts.sum(axis=1) + self._stays)[data.indices] > removed + 1e-9
        return row_sums(data, data.data * remains)

    @cached_property
    def _log_shapes(self) -> Array:
        return np.ascontiguousarray(np.log(self.dirichlet.posterior))

    def _document_scores(self, data: sparse.csr_array, estimate: Estimate) -> Array:
        if not estimate.averages:
            return data @ self.cached(self._log_table, estimate)
        # Most words come once, and then log Γ(a + 1) − log Γ(a) is the tabulated log a.
        once, repeated = data.copy(), data.copy()
        once.data, repeated.data = (data.data == 1) * 1.0, data.data * (data.data != 1)
        repeated.eliminate_zeros()
        holds, words, x = distinct_entries(repeated.indptr, repeated.indices, repeated.data)
        of_repeats = holds @ log_rising(self.dirichlet.posterior[words], x[:, None])
        of_length = log_rising(self.dirichlet.posterior_totals, data.sum(axis=1)[:, None])
        return once @ self._log_shapes + of_repeats - of_length

    def _only_own_class_moves(
        self, data: sparse.csr_array, estimate: Estimate, left_out: Array
    ) -> bool:
        """It does unless a word can go, or a class has nothing and borrows from the others."""
        if self.learns_vocabulary:
            return False
        if not estimate.has_zeros:
            return True
        totals = (self.dirichlet.totals + self.dirichlet.pseudo_totals(estimate))[0]
        return bool(totals.min() > 0 and (totals[left_out] - data.sum(axis=1) > 1e-6).all())

    def _own_scores(self, data: sparse.csr_array, estimate: Estimate, left_out: Array) -> Array:
        """Score each document, taken out, in its own class: the only one that changes."""
        cell, x = (data.indices, np.repeat(left_out, np.diff(data.indptr))), data.data
        tables, lengths = self.dirichlet, data.sum(axis=1)
        prior = np.broadcast_to(tables.prior, self.counts.shape)[cell]
        shapes = cleared(self.counts[cell] - x) + estimate.pseudo_counts(prior)
        totals = (tables.totals + tables.pseudo_totals(estimate))[0, left_out] - lengths
        if estimate.averages:
            return row_sums(data, log_rising(shapes, x)) - log_rising(totals, lengths)
        return row_sums(data, x * log(shapes)) - lengths * log(totals)

    def score_width(self, data: sparse.csr_array, left_out: Target | None) -> int:
        by_word = left_out is not None and (self.learns_vocabulary or left_out.weights is not None)
        return super().score_width(data, left_out) if by_word else 4 * self.n_classes

    @cached_property
    def _rising_table(self) -> "RisingTable":
        return RisingTable(self.dirichlet)

    def kernel_scores(
        self, table: Table, estimate: Estimate, left_out: Array | None
    ) -> Array | None:
        from bayesnb.families.dirichlet.kernels import weighted_sums

        if not self.learns_vocabulary:
            counts = table.unchecked_counts(self.columns)
        elif left_out is None:
            counts = self.encoded(table)
        else:
            return None
        if estimate.averages:
            return self._rising_table.scores(counts, left_out)
        scores = weighted_sums(_arrays(counts), self.cached(self._log_table, estimate))
        if left_out is None:
            return scores
        data = self.encoded(table)
        if not self._only_own_class_moves(data, estimate, left_out):
            return None
        return replace_own(scores, left_out, self._own_scores(data, estimate, left_out))

    def _word_scores(
        self, data: sparse.csr_array, estimate: Estimate, left_out: Target | None = None
    ) -> tuple[Array, Array]:
        """Score each entry (entries, classes), and each document's length (rows, classes)."""
        tables, n_rows = self.dirichlet, data.shape[0]
        rows = np.repeat(np.arange(n_rows), np.diff(data.indptr))
        x = data.data[:, None]
        counts, pseudo = self.counts[data.indices], tables.pseudo_counts(estimate, data.indices)
        totals = np.repeat(tables.totals, n_rows, axis=0)
        pseudo_totals = np.repeat(tables.pseudo_totals(estimate), n_rows, axis=0)
        if left_out is not None:
            own = left_out.by_class()
            counts = cleared(counts - own[rows] * x)
            totals = cleared(totals - own * row_sums(data, x))
            if self.learns_vocabulary:
                gone = (counts.sum(axis=1) + self._stays[data.indices] == 0)[:, None]
                x = x * ~gone
                pseudo_totals = pseudo_totals - row_sums(data, pseudo * gone)
        if estimate.averages:
            of_length = -log_rising(totals + pseudo_totals, row_sums(data, x))
            return log_rising(counts + pseudo, x), of_length
        shares = proportions(counts, totals[rows], pseudo, pseudo_totals[rows])
        return x * log(np.where(x > 0, shares, 1.0)), np.zeros(totals.shape)

    def draw_size(self, data: sparse.csr_array) -> int:
        return len(np.unique(data.indices + 1j * data.data))

    def draw(self, data: sparse.csr_array, chosen: Array, rng: np.random.Generator) -> Array:
        """Draw log θ as log Gamma − log total, without and then with each document added."""
        draws = chosen.shape[1]
        if not data.nnz:
            return np.zeros((len(chosen), self.n_classes, draws))
        holds, words, x = distinct_entries(data.indptr, data.indices, data.data)
        held, word = np.unique(words, return_inverse=True)
        gammas, total, _ = self.dirichlet.draw_gammas(held, draws, rng)
        gammas = gammas[word]
        # Gamma(a + x) = Gamma(a) + Gamma(x).
        extra = log_gamma_draws(x, draws, rng)[:, None]
        new_total = np.logaddexp(total, log(table_sums(holds, np.exp(extra))))
        x, length = x[:, None, None], (holds @ x)[:, None, None]
        apart = table_sums(holds, x * gammas) - length * total
        joined = table_sums(holds, x * np.logaddexp(gammas, extra)) - length * new_total
        return where_chosen(chosen, joined, apart)

    def cumulants(self, data: sparse.csr_array) -> Array:
        """θ is Gammas over their total, and is independent of it: so the total's subtract."""
        holds, words, x = distinct_entries(data.indptr, data.indices, data.data)
        lengths, row = np.unique(data.sum(axis=1), return_inverse=True)
        whole = self.dirichlet.posterior_totals.clip(SMALLEST)
        of_words = gamma_cumulants(self.dirichlet.posterior[words], x, x)
        sums = holds @ of_words.reshape(len(words), 6 * self.n_classes)
        of_total = gamma_cumulants(whole.repeat(len(lengths), axis=0), lengths, lengths)[row]
        with np.errstate(invalid="ignore"):
            total = sums.reshape(of_total.shape) - of_total
        return np.where(data.sum(axis=1).reshape(-1, 1, 1, 1) > 0, total, 0.0)[:, None]

    def lines(self, table: Table, estimate: Estimate, finish: Any = None) -> Lines:
        """Give a line for each word, and then one a row for the length or for an empty text.

        Each word takes its part of the normaliser, so that a word as common in one class as in
        another has no share, however much text each class has. The length keeps the rest.
        """
        data = self.encoded(table)
        of_words, of_length = self._word_scores(data, estimate)
        if estimate.averages and data.nnz:
            normaliser = data.data[:, None] * np.log(self.dirichlet.posterior_totals)
            of_words, of_length = of_words - normaliser, of_length + row_sums(data, normaliser)
        sizes = np.diff(data.indptr)
        last = np.flatnonzero((sizes == 0) | estimate.averages)
        values = np.where(sizes > 0, as_objects([LENGTH_LINE]), as_objects([None]))
        lengths = Lines.of_rows(self.names[0], values, of_length).take(last)
        return Lines.joined([self.label_lines(table, of_words), lengths])

    def label_lines(self, table: Table, figures: Array) -> Lines:
        """Label one line for each known word of each row."""
        data = self.encoded(table)
        row = np.arange(table.n_rows).repeat(np.diff(data.indptr))
        words = self._words[data.indices]
        return Lines(row, as_objects(self.names).repeat(len(row)), words, figures)

    @cached_property
    def _words(self) -> Array:
        return as_objects(self.labels()[0])

    def line_cumulants(self, table: Table) -> Array:
        data = self.encoded(table)
        lengths = data.sum(axis=1).repeat(np.diff(data.indptr))
        return self.dirichlet.cumulants(data.indices, data.data, lengths)

    def line_variances(self, table: Table) -> Array:
        return self.line_cumulants(table)[:, 1, 1]

    def draw_lines(self, table: Table, chosen: Array, rng: np.random.Generator) -> Iterator[Array]:
        """On its own, a word's probability is a Beta."""
        data, (whole,) = self.encoded(table), self.dirichlet.posterior_totals
        row, lengths = np.arange(table.n_rows).repeat(np.diff(data.indptr)), data.sum(axis=1)
        for part in blocks(data.nnz, self.n_classes * chosen.shape[1], 2**20):
            shapes = self.dirichlet.posterior[data.indices[part], :, None]
            x = data.data[part, None, None]
            joins = chosen[row[part], None] == np.arange(self.n_classes)[:, None]
            rest = (whole[:, None] - shapes + joins * (lengths[row[part], None, None] - x)).clip(0)
            hit, miss = (log_gamma_draws(a, 1, rng)[..., 0] for a in (shapes + joins * x, rest))
            yield x * (hit - np.logaddexp(hit, miss))

    def listed_levels(self, distribution: int) -> Sequence[int]:
        return np.argsort(-self.counts.sum(axis=1), kind="stable")[:SUMMARY_WORDS].tolist()

    def axes(self) -> dict[str, tuple[str, list[str]]]:
        return {"probability": ("level", list(map(str, self.columns)))}

    def observed(self, table: Table) -> Iterator[Observed]:
        """A document's length is not modelled, so it is given."""
        counts = self.encode(table)
        rows = np.flatnonzero(np.diff(counts.indptr))
        lengths = counts.sum(axis=1)[rows].clip(max=2**62).astype(np.int64)

        def arguments(theta: Parameters, classes: Any, xp: ModuleType) -> tuple[Any, ...]:
            return lengths, theta["probability"].T[classes]

        if len(rows):
            name = " to ".join(map(str, dict.fromkeys([self.columns[0], self.columns[-1]])))
            whole = not (counts.data % 1).any() and lengths.max() < 2**62
            values = counts[rows].astype(np.int64) if whole else counts[rows]
            yield Observed(name, rows, values, MULTINOMIAL, arguments, "level", whole)

    def _usual_length(self, learned: float) -> float:
        """A row's length is not modelled, so it is taken as Poisson about the training mean."""
        return float(self.counts.sum() / learned) if learned else LENGTH_WITHOUT_ROWS

    def outcomes(self, j: int, setting: Setting) -> Outcomes:
        share = self.cached(self.dirichlet.probabilities, setting.estimate)[j]
        rate = share * self._usual_length(setting.learned)
        return of_counts(stats.poisson, (rate,), setting.points)

    def _documents(
        self, parameters: Parameters, classes: Array, rng: np.random.Generator, learned: float
    ) -> list[Array]:
        """Draw each document's words."""
        lengths = rng.poisson(self._usual_length(learned) * bool(len(self.counts)), len(classes))
        cumulative = np.cumsum(parameters["probability"].T, axis=1)[:, :-1]
        pairs = zip(classes, lengths, strict=True)
        return [cumulative[k].searchsorted(rng.random(length), "right") for k, length in pairs]

    def simulate(
        self, parameters: Parameters, classes: Array, rng: np.random.Generator, learned: float
    ) -> dict[Column, Any]:
        documents = self._documents(parameters, classes, rng, learned)
        counts = [np.bincount(words, minlength=len(self.columns)) for words in documents]
        return dict(zip(self.columns, np.transpose(counts), strict=True))


def _arrays(matrix: sparse.csr_array) -> tuple[Array, Array, Array]:
    # Unsigned, the compiled code need not test every index for being negative.
    words = matrix.indices.view(f"u{matrix.indices.itemsize}")
    return matrix.indptr, words, matrix.data


def count_by_class(matrix: sparse.csr_array, target: Target) -> Array | None:
    """Count words, a class at a time: threads then share no table, and each stays in cache."""
    from bayesnb.families.dirichlet.kernels import count_words

    counts = np.zeros((target.n_classes, matrix.shape[1]))

    def of_class(k: int) -> bool:
        rows = np.flatnonzero(target.codes == k)
        return count_words(_arrays(matrix), rows, target.weights, counts[k])

    return counts.T if all(list(in_threads(of_class, range(target.n_classes)))) else None


class RisingTable:
    """The Dirichlet-multinomial's log-gamma terms, tabulated deeper for commoner words."""

    def __init__(self, tables: DirichletTables) -> None:
        self.counts, self.shapes = map(np.ascontiguousarray, (tables.counts, tables.posterior))
        self.totals = tables.posterior_totals[0]
        share = self.shapes.sum(axis=1) / self.totals.sum()
        depth = np.minimum(200 * np.sqrt(share), 256).astype(np.intp)
        self.deeper = len(share) + np.append(0, depth.cumsum())
        words = np.repeat(np.arange(len(share)), depth)
        x = 2 + len(share) + np.arange(len(words)) - self.deeper[words]
        repeats = log_rising(self.shapes[words], x[:, None])
        self.table = np.vstack([np.log(self.shapes), repeats, np.zeros(len(self.totals))])

    def scores(self, matrix: sparse.csr_array, left_out: Array | None) -> Array:
        from bayesnb.families.dirichlet.kernels import left_out_rising, log_risings, rising_sums

        scores, lengths = rising_sums(_arrays(matrix), self.table, self.deeper, self.shapes)
        distinct, which = np.unique(lengths, return_inverse=True)
        of_length = np.tile(self.totals, len(distinct))
        log_risings(of_length, distinct.repeat(len(self.totals)), len(of_length))
        scores -= of_length.reshape(len(distinct), -1)[which]
        if left_out is None:
            return scores
        own = left_out_rising(_arrays(matrix), left_out, self.counts, self.shapes)
        own -= log_rising(self.totals[left_out] - lengths, lengths)
        return replace_own(scores, left_out, own)
