"""A column of texts as counts of its distinct words. Each text is split once."""

from array import array
from collections import defaultdict
from collections.abc import Callable, Iterable, Iterator
from itertools import count
from threading import RLock
from typing import Any, NamedTuple, TypeAlias

import numpy as np
import pandas as pd
from scipy import sparse

from bayesnb.support.checks import shown
from bayesnb.support.numerics import Array
from bayesnb.tables import Column, Table, is_missing, tokens
from bayesnb.tables.convert import TOKEN_LISTS

Tokenizer: TypeAlias = Callable[[str], Iterable[Any]]
# The default tokenizer, by the version of its rules.
TOKENIZERS = {1: tokens.tokenize_v1, 2: tokens.tokenize}
# Rows are worked on in threads, and a user's function may not expect that.
_ONE_TOKENIZER_AT_A_TIME = RLock()


class Documents(NamedTuple):
    """`counts` is (rows, words), unsorted within a row. `words` are in order of arrival."""

    counts: sparse.csr_array
    words: Array

    def rows(self, which: slice | Array) -> "Documents":
        part = self.counts[which]
        indices, used = pd.factorize(part.indices, sort=True)
        counts = sparse.csr_array((part.data, indices, part.indptr), (part.shape[0], len(used)))
        return Documents(counts, self.words[used])


def read_documents(table: Table, column: Column, tokenizer: Tokenizer) -> Documents:
    def read() -> Documents:
        if table.whole is None:
            return _split(table, column, tokenizer)
        whole, rows = table.whole
        return read_documents(whole, column, tokenizer).rows(rows)

    return table.remember(("documents", column, id(tokenizer)), read, always=True)


def is_scanned(table: Table, column: Column, tokenizer: Tokenizer) -> bool:
    """Whether the tokenizer has a kernel, and the whole input repays it."""
    return tokenizer is tokens.tokenize and table.has_much_text(column)


def _split(table: Table, column: Column, tokenizer: Tokenizer) -> Documents:
    cells = np.asarray(table.cells(column), dtype=object)
    if is_scanned(table, column, tokenizer) and pd.api.types.infer_dtype(cells) == "string":
        from bayesnb.tables.scanning import count_tokens

        return Documents(*count_tokens(np.where(pd.isna(cells), "", cells).tolist()))
    return _count(_token_lists(cells, column, tokenizer))


def _count(documents: Iterable[Any]) -> Documents:
    numbers: dict[Any, int] = defaultdict(count().__next__)
    codes, starts = array("q"), [0]
    for document in documents:
        codes.extend(map(numbers.__getitem__, document))
        starts.append(len(codes))
    shape = len(starts) - 1, len(numbers)
    counts = sparse.csr_array((np.ones(len(codes)), np.asarray(codes), starts), shape)
    counts.sum_duplicates()
    return Documents(counts, np.fromiter(numbers, object, len(numbers)))


def _token_lists(cells: Array, column: Column, tokenizer: Tokenizer) -> Iterator[Any]:
    is_default = any(tokenizer is default for default in TOKENIZERS.values())
    for cell in cells:
        if isinstance(cell, str):
            yield tokenizer(cell) if is_default else _users_tokens(tokenizer, cell, column)
        elif isinstance(cell, TOKEN_LISTS):
            yield cell.tolist() if isinstance(cell, np.ndarray) else cell
        elif is_missing(cell):
            yield ()
        else:
            raise TypeError(
                f"Column {shown(column)} holds {shown(cell)}, but Text needs a string or a list "
                "of tokens."
            )


def _users_tokens(tokenizer: Tokenizer, text: str, column: Column) -> list[Any]:
    with _ONE_TOKENIZER_AT_A_TIME:
        found = tokenizer(text)
        if isinstance(found, str) or not isinstance(found, Iterable):
            raise TypeError(
                f"The tokenizer of column {shown(column)} returned {shown(found)}, not a list of "
                "tokens."
            )
        return list(found)
