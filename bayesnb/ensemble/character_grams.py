"""A Gaussian process on a text's character n-grams, which see spelling, digits and punctuation.

Its kernel is the cosine of TF-IDF vectors. That is linear, so each n-gram has a coefficient.
"""

import unicodedata
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import Any, Self

import numpy as np
import pandas as pd
from scipy import sparse

from bayesnb.calibration.sources import Shares
from bayesnb.calibration.weights import SourceScores, Weighting
from bayesnb.ensemble.gaussian_process import WEIGHT, inverse_root, regress
from bayesnb.ensemble.training import Candidate, Outcome, Training, Unsuited
from bayesnb.families import Cells, Lines
from bayesnb.networks.layout import MOST_NUMBERS
from bayesnb.support.indexing import is_own, row_sums
from bayesnb.support.numerics import Array, divide
from bayesnb.tables import Column, Columns, Table
from bayesnb.tables.target import Target

# Bounds on time and memory. A row is taken to bring 40 new n-grams, with a coefficient a class.
MOST_ROWS = 2500
MOST_CHARACTERS = 2000
MOST_TEXTS = 5
MOST_ROWS_TIMES_CLASSES = MOST_NUMBERS / 40
# Tuned defaults, with no derivation. benchmarks/auto_bayes.py judges them.
NOISE = 0.12
LONGEST = 4
LONGEST_UNSPACED = 2
# Chinese, Japanese and Korean begin here.
FIRST_UNSPACED = 0x2E80
# An n-gram in more rows than this share is quicker to multiply as a dense column.
DENSE_SHARE = 0.03
# The golden ratio's fraction in 64 bits, as in Fibonacci hashing.
_MIXER = np.uint64(0x9E3779B97F4A7C15)


def fit_members(training: Training) -> Iterator[Outcome]:
    table, target = training.table, training.target
    columns = [term.columns[0] for term in training.terms if term.cells is Cells.TEXTS]
    for column in columns[:MOST_TEXTS]:
        name = "character n-grams" if len(columns) == 1 else f"character n-grams of {column}"
        ranks = pd.factorize(np.array(as_texts(table.objects(column)), object), sort=True)[0]
        used = training.shuffled(ranks[None])[:MOST_ROWS]
        if len(used) * target.n_classes > MOST_ROWS_TIMES_CLASSES:
            yield Unsuited(name)
            continue
        source, left_out = GramScores.fit(table.rows(used), column, target.rows(used))
        yield training.calibrated(name, source, used, left_out, WEIGHT)


def count_grams(texts: Sequence[str]) -> tuple[Array, sparse.csr_array]:
    """Return the sorted hashes of the distinct n-grams, and each text's counts of them."""
    joined = "".join(texts).encode("utf-32-le", "surrogatepass")
    codes = np.frombuffer(joined, "<u4").astype(np.uint64)
    row = np.arange(len(texts)).repeat(list(map(len, texts)))
    hashes, unspaced, found = np.zeros(len(codes), np.uint64), np.zeros(len(codes), bool), []
    for extra in range(min(LONGEST, len(codes))):
        size = len(codes) - extra
        hashes = (hashes[:size] + codes[extra:] + np.uint64(1)) * _MIXER
        hashes ^= hashes >> np.uint64(29)
        unspaced = unspaced[:size] | (codes[extra:] >= FIRST_UNSPACED)
        kept = (row[:size] == row[extra:]) & ~(unspaced & (extra >= LONGEST_UNSPACED))
        found.append((row[:size][kept], hashes[kept]))
    rows, every = map(np.concatenate, zip((row[:0], hashes[:0]), *found, strict=True))
    column, grams = pd.factorize(every, sort=True)
    return grams, sparse.csr_array((np.ones(len(rows)), (rows, column)), (len(texts), len(grams)))


def as_texts(cells: Array) -> list[str]:
    def text(cell: Any) -> str:
        words = cell if isinstance(cell, str) else " ".join(map(str, () if cell is None else cell))
        plain = " ".join(unicodedata.normalize("NFKC", words[:MOST_CHARACTERS]).lower().split())
        return plain and f" {plain} "

    return list(map(text, cells))


def _vectors(
    counts: sparse.csr_array, frequency: Array, rows: float
) -> tuple[sparse.csr_array, Array]:
    """Give TF-IDF vectors scaled to length 1, and their lengths before that.

    For each stored entry of `counts`, `frequency` says how many of the `rows` hold its n-gram.
    """
    values = (1 + np.log(counts.data)) * np.sqrt(1 + np.log((rows + 1) / (frequency + 1)))
    lengths = np.sqrt(row_sums(counts, values**2))
    values /= lengths.repeat(np.diff(counts.indptr))
    return sparse.csr_array((values, counts.indices, counts.indptr), counts.shape), lengths


@dataclass(frozen=True, eq=False)
class GramScores:
    """One text column as a source. `frequency` counts the training rows that hold each n-gram."""

    column: Column
    grams: Array
    frequency: Array
    rows: int
    mean: Array
    coefficients: Array
    variance: float

    @classmethod
    def fit(cls, table: Table, column: Column, target: Target) -> tuple[Self, Array]:
        """Return the source, and the rows' leave-one-out scores."""
        grams, counts = count_grams(as_texts(table.objects(column)))
        frequency = np.bincount(counts.indices, minlength=len(grams))
        # A new row does not count toward its own n-grams' frequency, so these rows must not.
        vectors, _ = _vectors(counts, frequency[counts.indices] - 1, table.n_rows)
        common = frequency > max(DENSE_SHARE * table.n_rows, 10)
        dense, rare = vectors[:, common].toarray(), vectors[:, ~common]
        kernel = dense @ dense.T + (rare @ rare.T).toarray()
        mean, dual, left_out = regress(inverse_root(kernel, NOISE / target.row_weights()), target)
        variance = float(np.mean((is_own(target.codes, target.n_classes) - left_out) ** 2))
        source = cls(column, grams, frequency, table.n_rows, mean, vectors.T @ dual, variance)
        return source, left_out

    def _centred(self, texts: Sequence[str]) -> tuple[Array, Array]:
        """Give the scores less the mean, and the lengths that they were divided by."""
        grams, counts = count_grams(texts)
        place = self.grams.searchsorted(grams)
        known = place < len(self.grams)
        known[known] = self.grams[place[known]] == grams[known]
        frequency, coefficients = np.zeros(len(grams)), np.zeros((len(grams), len(self.mean)))
        frequency[known] = self.frequency[place[known]]
        coefficients[known] = self.coefficients[place[known]]
        vectors, lengths = _vectors(counts, frequency[counts.indices], self.rows)
        return vectors @ coefficients, lengths

    def _of_rows(self, table: Table) -> tuple[Array, Array]:
        if self.column in table.hidden:
            return np.zeros((table.n_rows, len(self.mean))), np.zeros(table.n_rows)
        if table.hidden:
            return self._of_rows(table.unhidden)
        return table.remember(self, lambda: self._centred(as_texts(table.objects(self.column))))

    def scores(self, table: Table) -> SourceScores:
        return SourceScores.plain((self._of_rows(table)[0] + self.mean)[..., None])

    def scores_and_variances(self, table: Table) -> tuple[SourceScores, Array]:
        """Give every text the same variance: by rule of thumb, an eighth of the left-out error."""
        scored = self.scores(table)
        filled = self._of_rows(table)[1] > 0
        return scored, np.ones(scored.values.shape) * filled[:, None, None] * self.variance / 8

    def shared_weights(self, weights: Array) -> Array:
        return weights

    def shares(self, table: Table, weighting: Weighting) -> Shares:
        yield self.column, weighting.plain_weights * self._of_rows(table)[0]

    def word_scores(self, table: Table, text: Columns, words: Lines, weighting: Weighting) -> Any:
        """Give the part of each row's logits that the n-grams within one of its words make."""
        if list(text) != [self.column]:
            return 0.0
        which, distinct = pd.factorize(words.value)
        texts = [
            str(word) if max(str(word), default=" ") >= chr(FIRST_UNSPACED) else f" {word} "
            for word in distinct
        ]
        scores, lengths = self._centred(texts)
        # Each pair of unspaced characters comes with lines for the two on their own.
        pairs = [text if len(text) == 2 else "" for text in texts]
        for side in (0, 1):
            part, size = self._centred([text[side : side + 1] for text in pairs])
            scores = scores - part * divide(size, lengths)[:, None]
        parts = divide(lengths[which], self._of_rows(table)[1][words.row])[:, None]
        return weighting.plain_weights * scores[which] * parts


CANDIDATE = Candidate(fit_members, lambda n_classes: MOST_ROWS)
