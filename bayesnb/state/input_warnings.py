"""Warnings for input that a model accepts, but from which it can learn or use next to nothing."""

from collections.abc import Sequence

import numpy as np
import pandas as pd

from bayesnb.families import Cells, Term
from bayesnb.state import State
from bayesnb.support.blocks import blocks
from bayesnb.support.checks import listed, warn
from bayesnb.tables import Column, Table

SAMPLED_ROWS = 500


class UnseenValuesWarning(UserWarning):
    """Values in a prediction count as missing, since training had none like them."""


def sample_rows(table: Table) -> Table:
    """Take rows from all through the table, at steps that no period in it can follow."""
    if table.n_rows <= SAMPLED_ROWS:
        return table
    shares = np.arange(SAMPLED_ROWS) * (np.sqrt(5) - 1) / 2 % 1
    return table.rows((shares * table.n_rows).astype(np.intp))


def _has_values(table: Table, column: Column) -> bool:
    return not pd.isna(table.cells(column)).all()


def warn_of_unseen(state: State, table: Table) -> None:
    terms = [term for term in state.parts() if term.has_unseen]
    undecided = state.undecided()
    if table.is_sparse or not (terms or undecided):
        return
    sample = sample_rows(table)
    columns = [column for term in terms for column in term.mostly_unseen(sample)]
    columns += [column for column in undecided if _has_values(sample, column)]
    if columns := [column for column in columns if column not in table.encoded_texts]:
        warn(
            f"Most values of column(s) {listed(columns)} are unseen: training had no such levels, "
            "words or signs, so they count as missing. Check that they are written as in training.",
            UnseenValuesWarning,
        )
    # Nobody chose these families, so even one number that they cannot hold would be a surprise.
    chosen = (state.schema.reasons.keys() - columns) if state.schema.reasons else set()
    if beyond := [c for term in terms for c in _with_unseen_numbers(term, table, chosen)]:
        warn(
            f'Column(s) {listed(beyond)} hold numbers that the family chosen by "auto" cannot, so '
            "those count as missing. Calibrated and AutoBayes answer as at the nearest value seen.",
            UnseenValuesWarning,
        )


def _with_unseen_numbers(term: Term, table: Table, among: set[Column]) -> list[Column]:
    def has_unseen(columns: list[Column]) -> bool:
        selected = term.cached(term.select, tuple(columns))
        parts = blocks(table.n_rows, len(columns), 2**19)
        return any(selected.ignored(table.rows(rows))[1].any() for rows in parts)

    columns = [column for column in term.columns if column in among and not term.has_length]
    if term.cells is Cells.LABELS:
        columns = [column for column in columns if table.holds_numbers(column)]
    return [c for c in columns if has_unseen([c])] if columns and has_unseen(columns) else []


def _varies(term: Term, table: Table, column: Column) -> bool:
    if term.cells is Cells.TEXTS:
        return _has_values(table, column)
    if term.cells is not Cells.LABELS:
        x = table.numbers([column])
        return bool(np.fmin.reduce(x, axis=None) < np.fmax.reduce(x, axis=None))
    codes, values = table.labels(column)
    return len(values) + (getattr(term, "keeps_missing", False) and codes.min() < 0) > 1


def warn_of_no_evidence(terms: Sequence[Term], table: Table) -> None:
    if table.is_sparse and table.data.nnz:
        return
    for rows in (sample_rows(table), table):
        if any(_varies(term, rows, column) for term in terms for column in term.columns):
            return
    warn(
        "No column carries evidence: each is dropped, empty or has one value, so every row gets "
        "the class prior. If an empty cell means something, as in rows of {word: True}, use "
        'Categorical(missing="level"), or pass lists of words with Text().'
    )
