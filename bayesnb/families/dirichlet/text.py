"""The Text family: a Multinomial whose vocabulary grows with the documents."""

from collections import defaultdict
from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from itertools import compress, count, repeat
from typing import Any, Self

import numpy as np
import pandas as pd
from scipy import sparse

from bayesnb.families import Cells, Family, Smoothing
from bayesnb.families.contract import Parameters
from bayesnb.families.dirichlet.multinomial import MultinomialTerm
from bayesnb.families.outcomes import Outcomes, Setting, of_nothing
from bayesnb.families.statistics import Sums, check_counts
from bayesnb.priors import Dirichlet, HierarchicalDirichlet, each_prior
from bayesnb.support.blocks import blocks
from bayesnb.support.checks import shown
from bayesnb.support.indexing import as_objects
from bayesnb.support.numerics import Array
from bayesnb.tables import ArrayTable, Column, Columns, Table
from bayesnb.tables.documents import TOKENIZERS, Documents, Tokenizer, is_scanned, read_documents
from bayesnb.tables.levels import in_order
from bayesnb.tables.target import Target

BUFFERED_ENTRIES = 2**22
TYPICAL_LENGTH = 100
# A simulated text is cut here, to bound the time.
LONGEST_TEXT = 500
GLANCED_TEXTS = 25


@dataclass(frozen=True, eq=False)
class WordCounts(Sums):
    """`vocabulary` maps each word to its row of `values`, in order of arrival."""

    vocabulary: dict[Any, int]

    @classmethod
    def of(cls, parts: Iterable[tuple[Documents, Target]], columns: Columns) -> Self:
        vocabulary: dict[Any, int] = defaultdict(count().__next__)
        # Entries are buffered, so that too many words are refused before memory is taken.
        buffer: list[tuple[Array, Array]] = []
        values, n_classes = np.zeros(0), 0

        def flush() -> Array:
            longer = _lengthened(values, len(vocabulary) * n_classes)
            while buffer:
                np.add.at(longer, *buffer.pop(0))
            return longer

        for (counts, words), target in parts:
            n_classes, lengths = target.n_classes, np.diff(counts.indptr)
            rows = np.fromiter(map(vocabulary.__getitem__, words), np.intp, len(words))
            check_counts(columns, len(vocabulary), n_classes)
            cells = rows[counts.indices] * n_classes + target.codes.repeat(lengths)
            buffer.append((cells, counts.data * target.row_weights().repeat(lengths)))
            if sum(len(cells) for cells, _ in buffer) > BUFFERED_ENTRIES:
                values = flush()
        return cls(flush().reshape(-1, n_classes), dict(vocabulary))

    @cached_property
    def words(self) -> tuple[Any, ...]:
        return tuple(self.vocabulary)

    def find(self, words: Array | Sequence[Any]) -> Array:
        """Return each word's row, or -1."""
        return np.fromiter(map(self.vocabulary.get, words, repeat(-1)), np.intp, len(words))

    def describe(self, position: int, columns: Columns) -> str:
        return f"{shown(self.words[position])} in column {shown(columns[0])}"

    def _united(self, other: Self) -> tuple[Self, list[int]]:
        """Copy these counts with the other's new words last. Also give the rows of its words."""
        vocabulary = self.vocabulary
        if new := [word for word in other.vocabulary if word not in vocabulary]:
            vocabulary = vocabulary | dict(zip(new, count(len(vocabulary))))
        united = type(self)(_lengthened(self.values, len(vocabulary)), vocabulary)
        return united, [vocabulary[word] for word in other.vocabulary]

    def plus(self, other: Self) -> Self:
        united, rows = self._united(other)
        for part in blocks(len(rows), self.n_classes):
            united.values[rows[part]] += other.values[part]
        return united

    def minus(self, other: Self, columns: Columns) -> Self:
        united, rows = self._united(other)
        removed = np.zeros(united.values.shape)
        removed[rows] = other.values
        left = Sums.minus(united, replace(united, values=removed), columns)
        if (counted := left.values.sum(axis=1) > 0).all():
            return left
        vocabulary = dict(zip(compress(left.vocabulary, counted), count()))
        return type(self)(left.values[counted], vocabulary)

    def select(self, positions: list[int]) -> Self:
        return self


def _lengthened(counts: Array, length: int) -> Array:
    longer = np.zeros((length, *counts.shape[1:]))
    longer[: len(counts)] = counts
    return longer


@dataclass(frozen=True, repr=False)
class Text(Family):
    """Free text, read as counts of its words.

    Each word, or token, is a draw from the class's word probabilities θ.

    A cell is a string, or a list of tokens that is used as it is.

    Parameters
    ----------
    prior : Dirichlet or HierarchicalDirichlet, or a dict of them by class, optional
        One concentration for all words; the default is the model's `smoothing`. Or seed words,
        as in Dirichlet({"prize": 20}): each starts with that count, and the rest with the default.
    binary : bool
        Count a word once a document: a set of words in place of a bag.
    tokenizer : callable, optional
        From a string to its tokens. The default gives lower-case words, and for Chinese each
        character and each adjacent pair.

    Examples
    --------
    >>> import bayesnb as bnb
    >>> model = bnb.NaiveBayes(bnb.Text()).fit(["很好吃", "太难吃了"], ["good", "bad"])
    >>> model.predict(["好吃"]).tolist()
    ['good']
    """

    prior: Dirichlet | HierarchicalDirichlet | Mapping[Any, Dirichlet] | None = None
    binary: bool = False
    tokenizer: Callable[[str], Iterable[Any]] | None = None
    _priors = (Dirichlet, HierarchicalDirichlet)
    _one_term_a_column = True

    def __post_init__(self) -> None:
        super().__post_init__()
        for prior in each_prior(self.prior):
            if np.ndim(prior.concentration) and not getattr(prior, "levels", None):
                raise ValueError(
                    f"Text takes one concentration for all words, or a dict by word; got {prior!r}."
                )
        if self.tokenizer is not None and not callable(self.tokenizer):
            raise TypeError(f"tokenizer must be a function; got {shown(self.tokenizer)}.")
        if self.binary not in (True, False):
            raise TypeError(f"binary must be True or False; got {shown(self.binary)}.")

    def _start(
        self, table: Table, columns: Columns, target: Target, smoothing: Smoothing
    ) -> "TextTerm":
        term = TextTerm(self, columns, WordCounts(np.zeros((0, 0)), {}), smoothing)
        return replace(term, statistics=term.with_seeds(term.statistics))


@dataclass(frozen=True, eq=False)
class TextTerm(MultinomialTerm):
    """`token_rules` is the version of the default tokenizer that the words were counted with."""

    statistics: WordCounts
    token_rules: int = max(TOKENIZERS)
    cells = Cells.TEXTS
    learns_vocabulary = True

    @property
    def names(self) -> Columns:
        return self.columns

    def labels(self) -> list[Sequence[Any]]:
        return [self.statistics.words]

    @property
    def _tokenizer(self) -> Tokenizer:
        tokenizer = self.family.tokenizer
        return TOKENIZERS[self.token_rules] if tokenizer is None else tokenizer

    def _read(self, table: Table) -> Documents:
        counts, words = read_documents(table, self.columns[0], self._tokenizer)
        if self.family.binary:
            ones = np.ones(counts.nnz), counts.indices, counts.indptr
            counts = sparse.csr_array(ones, counts.shape)
        return Documents(counts, words)

    def repays_kernel(self, table: Table) -> bool:
        return table.large or is_scanned(table, self.columns[0], self._tokenizer)

    def _seed_words(self, prior: Any) -> Documents:
        """Split a prior's seeds as a text would be."""
        return self._read(ArrayTable(as_objects(prior.levels)[:, None]).renamed(self.columns))

    @cached_property
    def _seeds(self) -> dict[Any, int]:
        priors = (p for p in each_prior(self.family.prior) if getattr(p, "levels", None))
        words = dict.fromkeys(word for prior in priors for word in self._seed_words(prior).words)
        return {word: row for row, word in enumerate(words)}

    def with_seeds(self, counts: WordCounts) -> WordCounts:
        seeds = WordCounts(np.zeros((len(self._seeds), counts.n_classes)), self._seeds)
        return counts.plus(seeds) if self._seeds else counts

    @cached_property
    def _stays(self) -> Array:
        return np.bincount(self.statistics.find(list(self._seeds)), minlength=len(self.counts))

    def _concentration_of(self, prior: Any) -> Array:
        if not getattr(prior, "levels", None):
            return super()._concentration_of(prior)
        (counts, words), given = self._seed_words(prior), np.atleast_2d(prior.concentration).T
        result = np.full((len(self.counts), given.shape[1]), np.nan)
        result[self.statistics.find(words)] = counts.sign().T @ given
        return result

    def count(self, table: Table, target: Target) -> WordCounts:
        parts = blocks(table.n_rows, TYPICAL_LENGTH, 2**22)
        documents = ((self._read(table.rows(rows)), target.rows(rows)) for rows in parts)
        return self.with_seeds(WordCounts.of(documents, self.columns))

    def minus(self, other: Self) -> Self:
        return replace(self, statistics=self.with_seeds(super().minus(other).statistics))

    def plus(self, other: Self) -> Self:
        if self.family.tokenizer is None and self.token_rules != other.token_rules:
            raise ValueError(
                f"Cannot merge: column {shown(self.columns[0])} was split into words by version "
                f"{self.token_rules} of the default tokenizer in one model, and by version "
                f"{other.token_rules} in the other. Fit the older model again, or give it the "
                "other's rows with partial_fit."
            )
        return super().plus(other)

    def encoded_width(self, table: Table) -> int:
        return TYPICAL_LENGTH

    def encode(self, table: Table) -> sparse.csr_array:
        counts, words = self._read(table)
        positions = self.statistics.find(words)[counts.indices]
        known = positions >= 0
        starts = np.append(0, known.cumsum())[counts.indptr]
        shape = table.n_rows, len(self.counts)
        encoded = sparse.csr_array((counts.data[known], positions[known], starts), shape)
        encoded.sort_indices()
        return encoded

    def _known_and_unseen(self, table: Table) -> tuple[Array, Array]:
        known = self.encoded(table).sum(axis=1)
        return known, self._read(table).counts.sum(axis=1) - known

    def ignored(self, table: Table) -> tuple[Array, Array]:
        missing = np.asarray(pd.isna(table.cells(self.columns[0])))
        return missing.astype(int), self._known_and_unseen(table)[1].astype(int)

    def mostly_unseen(self, table: Table) -> Columns:
        """New words are usual, so a text is unseen only if under a tenth of its words are known."""
        step = -(-table.n_rows // GLANCED_TEXTS)
        known, unseen = self._known_and_unseen(table.rows(slice(0, table.n_rows, step)))
        return self.columns if 2 * np.sum(unseen > 9 * known) > np.sum(known + unseen > 0) else ()

    def posterior_of(self, name: Column) -> Dirichlet:
        words = in_order(self.statistics.words)
        rows = [self.statistics.vocabulary[word] for word in words]
        return Dirichlet(self.dirichlet.posterior[rows].T, words)

    def axes(self) -> dict[str, tuple[str, list[str]]]:
        return {"probability": ("level", [f"{self.columns[0]}={w}" for w in self.statistics.words])}

    def outcomes(self, j: int, setting: Setting) -> Outcomes:
        """Texts are too many to list, so each class writes some, from a fixed seed."""
        if not len(self.counts):
            return of_nothing(self.n_classes)
        words, rng = as_objects(self.statistics.words), np.random.default_rng(0)
        each = max(8, setting.points // self.n_classes)
        lengths = rng.poisson(min(self._usual_length(setting.learned), LONGEST_TEXT), each)
        texts = [
            text.tolist()
            for shares in self.cached(self.dirichlet.probabilities, setting.estimate).T
            for text in np.split(rng.choice(words, lengths.sum(), p=shares), lengths.cumsum()[:-1])
        ]
        mass = np.eye(self.n_classes).repeat(each, axis=0) / each
        return Outcomes(np.fromiter(texts, dtype=object), mass)

    def simulate(
        self, parameters: Parameters, classes: Array, rng: np.random.Generator, learned: float
    ) -> dict[Column, Any]:
        words = self.statistics.words
        documents = self._documents(parameters, classes, rng, learned)
        cells = ([words[position] for position in document] for document in documents)
        return {self.columns[0]: np.fromiter(cells, dtype=object)}
