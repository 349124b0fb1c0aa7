"""Warnings for input that a model accepts, but from which it can learn or use next to nothing."""

from collections.abc import Sequence
from itertools import compress

import numpy as np
import pandas as pd

from bayesnb.families.base import Cells, Term
from bayesnb.families.binned import BinnedTerm
from bayesnb.families.gaussian import GaussianTerm
from bayesnb.families.hurdle import HurdleTerm
from bayesnb.families.inference import warn_of_rounding
from bayesnb.families.multivariate_gaussian import MultivariateGaussianTerm
from bayesnb.models.state import State
from bayesnb.support.checks import listed, shown, warn
from bayesnb.tables.table import Column, Table

SAMPLED_ROWS = 500
FEWEST_ROWS_OF_A_SPIKE = 50


class UnseenValuesWarning(UserWarning):
    """Most of a column's values in a prediction were not seen in training."""


def _sample(table: Table) -> Table:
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
    sample = _sample(table)
    columns = [column for term in terms for column in term.mostly_unseen(sample)]
    columns += [column for column in undecided if _has_values(sample, column)]
    if columns:
        warn(
            f"Most values of column(s) {listed(columns)} are unseen: training had no such levels, "
            "words or signs, so they count as missing. Check that they are written as in training.",
            UnseenValuesWarning,
        )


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
    for rows in (_sample(table), table):
        if any(_varies(term, rows, column) for term in terms for column in term.columns):
            return
    warn(
        "No column carries evidence: each is dropped, empty or has one value, so every row gets "
        "the class prior. If an empty cell means something, as in rows of {word: True}, use "
        'Categorical(missing="level"), or pass lists of words with Text().'
    )


def warn_of_huge_integers(terms: Sequence[Term], table: Table) -> None:
    numeric = [term for term in terms if term.cells in (Cells.NUMBERS, Cells.COUNTS)]
    for term in () if table.is_sparse else numeric:
        sample = _sample(table)
        huge = (np.abs(sample.unchecked_numbers(term.columns)) >= 2.0**53).any(axis=0)
        for column in compress(term.columns, np.ravel(huge)):
            warn_of_rounding(sample.cells(column).tolist(), column)


def warn_of_incomplete_rows(terms: Sequence[Term], table: Table) -> None:
    for term in terms:
        if isinstance(term, MultivariateGaussianTerm):
            missing = np.isnan(_sample(table).numbers(term.columns))
            filled = missing[~missing.all(axis=1)]
            if (lost := filled.any(axis=1).sum()) > len(filled) / 2:
                emptiest = term.columns[filled.sum(axis=0).argmax()]
                warn(
                    f"MultivariateGaussian learns only from rows that have all of its columns, and "
                    f"{lost / len(filled):.0%} do not. Take {shown(emptiest)}, which is most often "
                    "empty, out of the group."
                )


def warn_of_single_bins(state: State) -> None:
    for term in state.parts():
        while isinstance(term, HurdleTerm):
            term = term.rest
        if (
            isinstance(term, BinnedTerm)
            and term.family.cuts is None
            and 1 + term.keeps_missing in term.sizes
        ):
            single = [
                column
                for column, size in zip(term.columns, term.sizes, strict=True)
                if size == 1 + term.keeps_missing
            ]
            warn(
                f"The first batch fixed {listed(single)} at one bin, which carries no evidence. "
                "Start with more rows, or give Binned(cuts)."
            )


def warn_of_spikes(state: State) -> None:
    """A bell curve on one value is so narrow that the column outvotes all the others."""
    for term in state.terms:
        if type(term) is GaussianTerm and term.family.prior is None:
            moments = term.statistics
            flat = moments.constant_in_class & (moments.count >= FEWEST_ROWS_OF_A_SPIKE)
            # Where a class differs from them all, the column rightly decides.
            overlaps = (
                np.abs(moments.mean - moments.pooled[1][:, None]) < moments.pooled[2][:, None] / 4
            )
            if columns := list(compress(term.columns, (flat & overlaps).any(axis=1) & term.active)):
                warn(
                    f"Column(s) {listed(columns)} hold one value in nearly all rows, and in every "
                    "row of some class. Gaussian makes far too much of that: use Hurdle, or "
                    'features="auto".'
                )
