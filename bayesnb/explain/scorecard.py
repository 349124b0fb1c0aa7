"""A scorecard: the explanations of rows that each hold one value and nothing else."""

from collections.abc import Callable, Iterator
from functools import partial
from typing import Any, NamedTuple

import numpy as np
import pandas as pd
from scipy import sparse

from bayesnb.explain import FIGURES, PRIOR_LINE, column_places, named_sides
from bayesnb.explain.importance import typical_classes
from bayesnb.families import Cells, Term
from bayesnb.families.contract import FamilyTerm
from bayesnb.priors.estimates import BAYES
from bayesnb.state import State
from bayesnb.state.deciles import DECILES, rounded
from bayesnb.support.indexing import as_objects
from bayesnb.support.numerics import Array, softmax
from bayesnb.tables import Column, Columns, FrameTable, Table, as_floats

# With this many rows, a simulated decile is within about 0.01 of a standard deviation.
SIMULATED_ROWS = 20_000
# A budget of time. Past this many cells, columns that do not affect each other's shares are put in
# the same rows, which changes no figure.
MOST_CELLS_APART = 200_000


class Entry(NamedTuple):
    """The lines of one name. Each shows a value, for a row that has a cell in some column."""

    name: Column
    values: Array
    columns: Columns
    cells: Array
    are_words: bool = False


class FewCells(Table):
    """Rows that are nearly all missing. `data` holds positions in `filled`, where 0 is None."""

    def __init__(self, data: sparse.csr_array, filled: Array, columns: Columns) -> None:
        super().__init__(data, data.shape[0], columns, data.nnz)
        self.filled = filled

    def cells(self, column: Column) -> Array:
        by_column, j = self.remember("by column", self.data.tocsc, True), self.position(column)
        entries, cells = slice(*by_column.indptr[j : j + 2]), np.full(self.n_rows, None)
        cells[by_column.indices[entries]] = self.filled[by_column.data[entries]]
        return cells

    def _numbers(self, positions: Array) -> Array:
        return as_floats(self.filled[positions], None)

    def unchecked_numbers(self, columns: Columns) -> Array:
        held, values = self.matrix_of(columns).tocoo(), np.full((self.n_rows, len(columns)), np.nan)
        values[held.coords] = self._numbers(held.data)
        return values

    def unchecked_counts(self, columns: Columns) -> sparse.csr_array:
        held = self.matrix_of(columns)
        return sparse.csr_array((self._numbers(held.data), held.indices, held.indptr), held.shape)


def scorecard_frame(
    state: State, explain: Callable[..., pd.DataFrame], target: Any, against: Any
) -> pd.DataFrame:
    """Tabulate by calling a model's `explain`. By default the last class is against the first."""
    given = named_sides(state.classes.labels, target, against)
    left = [label for k, label in enumerate(state.classes.labels.tolist()) if k not in given]
    sides = {
        "target": left[-1] if target is None else target,
        "against": left[0] if against is None else against,
    }
    explain = partial(explain, **sides)
    places = column_places(state)
    pairs = [
        (term, e) for term in state.terms for part in term.parts() for e in _entries(part, state)
    ]
    pairs.sort(key=lambda pair: places[pair[1].name])
    entries = [entry for _, entry in pairs]
    rows = _rows(pairs, len(state.schema.columns))
    lines = explain(_table(entries, rows, state.schema.columns))

    sizes = [1, *(len(entry.values) for entry in entries)]
    names = as_objects([PRIOR_LINE, *(entry.name for entry in entries)])
    owner = np.arange(len(names)).repeat(sizes)
    # A word's line comes before its text's length.
    codes, _ = pd.factorize(np.append(names, lines["column"].to_numpy()))
    keys = lines["row"].to_numpy() * len(codes) + codes[len(names) :]
    keys, first = np.unique(keys, return_index=True)
    found = first[keys.searchsorted(np.append(0, rows) * len(codes) + codes[owner])]
    card = lines.iloc[found][["column", "value", *FIGURES]].reset_index(drop=True)
    values = np.concatenate([as_objects([None]), *(entry.values for entry in entries)])
    card = card.assign(value=pd.Series(values, card.index, object))
    for term in state.parts():
        if not term.is_additive:
            held = np.array([False, *(home is term for home, _ in pairs)])[owner]
            group = [entry for home, entry in pairs if home is term]
            card.loc[held, FIGURES] = _beside_medians(group, state.schema.columns, explain)
    are_words = np.array([False, *(entry.are_words for entry in entries)])[owner]
    order = np.lexsort([np.where(are_words, -card["log_odds"].abs(), 0), owner])
    card = card.iloc[order].reset_index(drop=True)
    card.attrs = sides
    return card


def _beside_medians(
    entries: list[Entry], columns: Columns, explain: Callable[[Table], pd.DataFrame]
) -> Array:
    """Give the figures of correlated numbers: each value with the others at their medians.

    Alone, a number can point one way, and the other way once its companions are known.
    """
    sizes, names = np.array([len(entry.cells) for entry in entries]), [e.name for e in entries]
    owner, medians = np.arange(len(entries)).repeat(sizes), sizes.cumsum() - (sizes + 1) // 2
    values = np.concatenate([entry.cells for entry in entries]).astype(float)
    cells = dict.fromkeys(columns, np.full(len(values), np.nan))
    cells |= {c: np.where(owner == j, values, values[medians[j]]) for j, c in enumerate(names)}
    lines = explain(FrameTable(list(cells.values()), columns, len(values)))
    lines = lines[lines["column"].isin(names)]
    totals = np.bincount(lines["row"], lines["log_odds"])
    own = lines.loc[lines["column"].to_numpy() == as_objects(names)[owner][lines["row"]], FIGURES]
    # What the medians count for together is shared equally, so that a row's lines add up.
    shares = totals - totals[medians[0]] * (1 - 1 / len(entries))
    return own.to_numpy() + (shares - own["log_odds"].to_numpy())[:, None]


def _rows(pairs: list[tuple[Term, Entry]], width: int) -> Array:
    """Give each line its row. Row 0 stays empty, for the prior."""
    wide = width * sum(len(entry.values) for _, entry in pairs) > MOST_CELLS_APART
    shared = [wide and term.is_additive and not entry.are_words for term, entry in pairs]
    sizes = np.array([len(entry.values) for _, entry in pairs], int)
    apart = np.where(shared, 0, sizes).astype(int)
    starts = np.where(shared, apart.sum(), apart.cumsum() - apart)
    return 1 + np.arange(sizes.sum()) + (starts - sizes.cumsum() + sizes).repeat(sizes)


def _table(entries: list[Entry], rows: Array, columns: Columns) -> Table:
    position = {column: j for j, column in enumerate(columns)}
    places = np.array([position[column] for entry in entries for column in entry.columns], int)
    shape = rows.max(initial=0) + 1, len(columns)
    data = sparse.csr_array((np.arange(len(rows)) + 1, (rows, places)), shape)
    filled = np.concatenate([as_objects([None]), *(entry.cells for entry in entries)])
    return FewCells(data, filled, columns)


def _entries(term: Any, state: State) -> Iterator[Entry]:
    if term.has_length:
        # Among words that tell as much, the commoner come first.
        words = as_objects(term.labels()[0])[np.argsort(-term.counts.sum(axis=1), kind="stable")]
        if term.cells is Cells.TEXTS:
            texts = np.fromiter(([word] for word in words), object, len(words))
            yield Entry(term.names[0], words, [term.columns[0]] * len(words), texts, True)
        else:
            yield Entry(term.names[0], words, words.tolist(), np.ones(len(words), object), True)
        return
    for column, (values, cells) in zip(term.columns, _values(term, state), strict=True):
        yield Entry(column, as_objects(values), [column] * len(values), as_objects(cells))


def _values(term: Any, state: State) -> Iterator[tuple[list[Any], list[Any]]]:
    """List each column's values as they are shown, and as a cell holds them."""
    if term.has_levels:
        for levels in term.levels:
            yield list(levels.values), levels.decode(np.arange(len(levels))).tolist()
    elif term.inner is not None:
        at = None if term.keeps_missing else term.special_values[-1]
        for values, cells in _values(term.inner, state):
            # A bin whose middle is the special value must be probed beside it.
            beside = None if at is None else at + 1e-6 * (abs(at) or 1e-6)
            rest = [
                (v, beside if x == at else x) for v, x in zip(values, cells, strict=True) if v != at
            ]
            yield [at, *(v for v, _ in rest)], [at, *(x for _, x in rest)]
    else:
        for deciles in _deciles(term, state):
            numbers = np.unique(deciles[np.isfinite(deciles)]).tolist()
            yield numbers, numbers


def _deciles(term: FamilyTerm, state: State) -> list[Array]:
    """Take the training rows' where the model has them, and otherwise its own."""
    kept = state.schema.deciles
    if all(column in kept for column in term.columns):
        return [kept[column] for column in term.columns]
    shares = softmax(state.log_prior(BAYES), axis=0)
    drawn = term.typical_numbers(typical_classes(shares, len(term.columns), SIMULATED_ROWS))
    own = np.quantile(drawn, DECILES, axis=0, method="inverted_cdf")
    return list(map(kept.get, term.columns, rounded(own).T))
