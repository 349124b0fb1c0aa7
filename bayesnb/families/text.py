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
from bayesnb.families.limits import check_counts
from bayesnb.families.multinomial import MultinomialTerm
from bayesnb.inputs import first_tokens
from bayesnb.inputs.convert import TOKEN_LISTS
from bayesnb.inputs.levels import Levels, in_order
from bayesnb.inputs.table import Column, Columns, Table, is_missing
from bayesnb.inputs.target import Target
from bayesnb.inputs.tokens import tokenize
from bayesnb.numerics import Array
from bayesnb.priors import Dirichlet, HierarchicalDirichlet

TYPICAL_LENGTH = 100
TOKENIZERS = {1: first_tokens.tokenize, 2: tokenize}
WAITING_TOKENS = 2**22
GLANCED_TEXTS = 25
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
        return TextTerm(self, columns, smoothing, np.zeros((0, 0)), {}, max(TOKENIZERS))


@dataclass(frozen=True, eq=False)
class TextTerm(MultinomialTerm):
    """`vocabulary` maps each word to its row of counts, in order of arrival.

    `token_rules` is the version of the default tokenizer. A file that names none has the first.
    """

    vocabulary: dict[Any, int]
    token_rules: int = 1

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
        default = TOKENIZERS[self.token_rules]
        split = default if self.family.tokenizer is None else self._users_tokens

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
        # Tokens wait to be counted, so that too many words are refused before memory is taken.
        waiting: list[tuple[Array, Array | None]] = []
        for rows in blocks(table.n_rows, TYPICAL_LENGTH, 2**19):
            words, starts = self._positions(
                table.rows(rows), lambda tokens: map(growing.__getitem__, tokens)
            )
            check_counts(self.columns, len(growing), n_classes)
            part = target.rows(rows).rows(np.repeat(np.arange(len(starts) - 1), np.diff(starts)))
            waiting.append((words * n_classes + part.codes, part.weights))
            if rows.stop == table.n_rows or sum(len(c) for c, _ in waiting) > WAITING_TOKENS:
                counts = _lengthened(counts, len(growing) * n_classes)
                for cells, weights in waiting:
                    np.add.at(counts, cells, 1.0 if weights is None else weights)
                waiting.clear()
        return replace(self, vocabulary=dict(growing), counts=counts.reshape(-1, n_classes))

    def _united(self, other: Self) -> tuple[Self, list[int]]:
        """Copy this term with the other's new words last. Also return the rows of all its words."""
        if self.family.tokenizer is None and self.token_rules != other.token_rules:
            raise ValueError(
                f"Cannot merge: column {shown(self.columns[0])} was split into words by version "
                f"{self.token_rules} of the default tokenizer in one model, and by version "
                f"{other.token_rules} in the other. Fit the older model again, or give it the "
                "other's rows with partial_fit."
            )
        vocabulary = self.vocabulary
        if new := [word for word in other.vocabulary if word not in vocabulary]:
            vocabulary = vocabulary | dict(zip(new, count(len(vocabulary))))
        united = replace(
            self, vocabulary=vocabulary, counts=_lengthened(self.counts, len(vocabulary))
        )
        return united, [vocabulary[word] for word in other.vocabulary]

    def plus(self, other: Self) -> Self:
        united, rows = self._united(other)
        for part in blocks(len(rows), self.n_classes):
            united.counts[rows[part]] += other.counts[part]
        return united

    def minus(self, other: Self) -> Self:
        united, rows = self._united(other)
        removed = np.zeros(united.counts.shape)
        removed[rows] = other.counts
        left = MultinomialTerm.minus(united, replace(united, counts=removed))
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

    def mostly_unseen(self, table: Table) -> Columns:
        """New words are usual, so a text is unseen only if under a tenth of its words are known."""
        texts = self._tokens(table.rows(slice(0, None, -(-table.n_rows // GLANCED_TEXTS))))
        known = self.vocabulary.__contains__
        unseen = [10 * sum(map(known, tokens)) < len(tokens) for tokens in texts if len(tokens)]
        return self.columns if 2 * sum(unseen) > len(unseen) else ()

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


def _lengthened(counts: Array, length: int) -> Array:
    longer = np.zeros((length, *counts.shape[1:]))
    longer[: len(counts)] = counts
    return longer
