"""The Text family: a Multinomial whose vocabulary grows with the documents."""

from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any, Self

import numpy as np
import pandas as pd
from scipy import sparse

from bayesnb.families.base import Cells, Family, Smoothing
from bayesnb.families.interfaces import Parameters
from bayesnb.families.multinomial import MultinomialTerm
from bayesnb.priors.by_class import each_prior
from bayesnb.priors.distributions import Dirichlet, HierarchicalDirichlet
from bayesnb.statistics.word_counts import WordCounts
from bayesnb.support.blocks import blocks
from bayesnb.support.checks import shown
from bayesnb.support.indexing import as_objects
from bayesnb.support.numerics import Array
from bayesnb.tables.documents import TOKENIZERS, Documents, Tokenizer, is_scanned, read_documents
from bayesnb.tables.levels import in_order
from bayesnb.tables.table import ArrayTable, Column, Columns, Table
from bayesnb.tables.target import Target

TYPICAL_LENGTH = 100
GLANCED_TEXTS = 25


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
        priors = (
            prior for prior in each_prior(self.family.prior) if getattr(prior, "levels", None)
        )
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

    def simulate(
        self, parameters: Parameters, classes: Array, rng: np.random.Generator, learned: float
    ) -> dict[Column, Any]:
        words = self.statistics.words
        documents = self._documents(parameters, classes, rng, learned)
        cells = ([words[position] for position in document] for document in documents)
        return {self.columns[0]: np.fromiter(cells, dtype=object)}
