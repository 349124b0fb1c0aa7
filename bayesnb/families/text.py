"""The Text family: a Multinomial whose vocabulary grows with the documents."""

from collections import defaultdict
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass, replace
from itertools import chain, compress, count, repeat
from threading import RLock
from typing import Any, Self

import numpy as np
import pandas as pd
from scipy import sparse

from bayesnb.blocks import blocks
from bayesnb.checks import shown
from bayesnb.families.base import Family, Parameters, Smoothing
from bayesnb.families.multinomial import MultinomialTerm
from bayesnb.inputs.convert import TOKEN_LISTS
from bayesnb.inputs.levels import Levels, in_order
from bayesnb.inputs.table import Column, Columns, Table, is_missing
from bayesnb.inputs.target import Target
from bayesnb.inputs.tokens import tokenize
from bayesnb.numerics import Array
from bayesnb.priors import Dirichlet, HierarchicalDirichlet

TYPICAL_LENGTH = 100
# Rows are worked on in threads, and a user's function may not expect that.
_ONE_TOKENIZER_AT_A_TIME = RLock()


@dataclass(frozen=True, repr=False)
class Text(Family):
    """A bag of words: each token is a draw from the class's word probabilities θ.

    A cell is a string, or a list of tokens that is used as it is.

    Parameters
    ----------
    prior : Dirichlet or HierarchicalDirichlet, optional
        One concentration for all words. The default is Dirichlet(the model's `smoothing`).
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

    prior: Dirichlet | HierarchicalDirichlet | None = None
    binary: bool = False
    tokenizer: Callable[[str], Iterable[Any]] | None = None
    _priors = (Dirichlet, HierarchicalDirichlet)
    _one_term_a_column = True

    def __post_init__(self) -> None:
        super().__post_init__()
        if self.prior is not None and np.ndim(self.prior.concentration):
            raise ValueError(f"Text takes one concentration for all words; got {self.prior!r}.")
        if self.tokenizer is not None and not callable(self.tokenizer):
            raise TypeError(f"tokenizer must be a function; got {shown(self.tokenizer)}.")
        if self.binary not in (True, False):
            raise TypeError(f"binary must be True or False; got {shown(self.binary)}.")

    def _start(
        self, table: Table, columns: Columns, target: Target, smoothing: Smoothing
    ) -> "TextTerm":
        return TextTerm(self, columns, smoothing, np.zeros((0, 0)), {})


@dataclass(frozen=True, eq=False)
class TextTerm(MultinomialTerm):
    """`vocabulary` maps each word to its row of counts, in order of arrival."""

    vocabulary: dict[Any, int]

    @property
    def names(self) -> Columns:
        return self.columns

    @property
    def words_can_go(self) -> bool:
        return True

    def labels(self) -> list[Sequence[Any]]:
        return [self.cached(self._words)]

    def _words(self) -> tuple[Any, ...]:
        return tuple(self.vocabulary)

    @property
    def sizes(self) -> Array:  # type: ignore[override]
        return np.array([len(self.vocabulary)])

    def _users_tokens(self, text: str) -> list[Any]:
        with _ONE_TOKENIZER_AT_A_TIME:
            tokens = self.family.tokenizer(text)
            if isinstance(tokens, str) or not isinstance(tokens, Iterable):
                raise TypeError(
                    f"The tokenizer of column {shown(self.columns[0])} returned {shown(tokens)}, "
                    "not a list of tokens."
                )
            return list(tokens)

    def _tokens(self, table: Table) -> list[Any]:
        split = tokenize if self.family.tokenizer is None else self._users_tokens

        def of_other(cell: Any) -> Any:
            if isinstance(cell, TOKEN_LISTS):
                return cell.tolist() if isinstance(cell, np.ndarray) else cell
            if is_missing(cell):
                return ()
            raise TypeError(
                f"Column {shown(self.columns[0])} holds {shown(cell)}, but Text needs a string "
                "or a list of tokens."
            )

        cells = np.asarray(table.cells(self.columns[0]), dtype=object)
        documents = [split(cell) if isinstance(cell, str) else of_other(cell) for cell in cells]
        return [dict.fromkeys(tokens) for tokens in documents] if self.family.binary else documents

    def _positions(self, table: Table, find: Callable[..., Iterable[int]]) -> tuple[Array, Array]:
        """Look up every token. Returns their positions, and where each document starts."""
        documents = self._tokens(table)
        starts = np.cumsum([0, *map(len, documents)])
        return np.fromiter(find(chain.from_iterable(documents)), np.intp, starts[-1]), starts

    def _known_positions(self, table: Table) -> tuple[Array, Array]:
        return self._positions(table, lambda tokens: map(self.vocabulary.get, tokens, repeat(-1)))

    def summarise(self, table: Table, target: Target) -> Self:
        growing: dict[Any, int] = defaultdict(count().__next__)
        n_classes, counts = target.n_classes, np.zeros(0)
        for rows in blocks(table.n_rows, TYPICAL_LENGTH, 2**19):
            words, starts = self._positions(
                table.rows(rows), lambda tokens: map(growing.__getitem__, tokens)
            )
            part = target.rows(rows).rows(np.repeat(np.arange(len(starts) - 1), np.diff(starts)))
            counts = np.pad(counts, (0, len(growing) * n_classes - len(counts)))
            counts += np.bincount(words * n_classes + part.codes, part.weights, len(counts))
        return replace(self, vocabulary=dict(growing), counts=counts.reshape(-1, n_classes))

    def _aligned(self, other: Self) -> tuple[Self, Self]:
        """Put both terms on this vocabulary, followed by the words that only the other has."""
        vocabulary = self.vocabulary
        if new := [word for word in other.vocabulary if word not in vocabulary]:
            vocabulary = vocabulary | dict(zip(new, count(len(vocabulary))))
        mine, theirs = np.zeros((2, len(vocabulary), self.n_classes))
        mine[: len(self.counts)] = self.counts
        theirs[[vocabulary[word] for word in other.vocabulary]] = other.counts
        united = replace(self, vocabulary=vocabulary, counts=mine)
        return united, replace(united, counts=theirs)

    def plus(self, other: Self) -> Self:
        return MultinomialTerm.plus(*self._aligned(other))

    def minus(self, other: Self) -> Self:
        left = MultinomialTerm.minus(*self._aligned(other))
        counted = left.counts.sum(axis=1) > 0
        if counted.all():
            return left
        vocabulary = dict(zip(compress(left.vocabulary, counted), count()))
        return replace(left, vocabulary=vocabulary, counts=left.counts[counted])

    def read_width(self, table: Table) -> int:
        return TYPICAL_LENGTH

    def read(self, table: Table) -> sparse.csr_array:
        words, starts = self._known_positions(table)
        known = words >= 0
        starts = np.append(0, known.cumsum())[starts]
        shape = table.n_rows, len(self.vocabulary)
        counts = sparse.csr_array((np.ones(starts[-1]), words[known], starts), shape)
        counts.sum_duplicates()
        return counts

    def ignored(self, table: Table) -> tuple[Array, Array]:
        words, starts = self._known_positions(table)
        missing = np.asarray(pd.isna(table.cells(self.columns[0]))).astype(int)
        return missing, np.diff(np.append(0, (words < 0).cumsum())[starts])

    def posterior(self, name: Column) -> Dirichlet:
        words = in_order(self.vocabulary)
        return Dirichlet(self.tables.posterior[Levels(self._words()).find(words)].T, words)

    def axes(self) -> dict[str, tuple[str, list[str]]]:
        return {"probability": ("level", [f"{self.columns[0]}={word}" for word in self.vocabulary])}

    def simulate(
        self, parameters: Parameters, classes: Array, rng: np.random.Generator, learned: float
    ) -> dict[Column, Any]:
        words = self._words()
        documents = self._documents(parameters, classes, rng, learned)
        cells = ([words[position] for position in document] for document in documents)
        return {self.columns[0]: np.fromiter(cells, dtype=object)}
