"""Columns that give the label away. They are judged by the rows alone, whatever their family."""

from collections.abc import Iterator

import numpy as np
from scipy.special import bdtrc, entr, rel_entr

from bayesnb.diagnose.findings import ALARM, Finding, empty_cells
from bayesnb.families import Cells, Term
from bayesnb.state import State
from bayesnb.support.checks import shown
from bayesnb.support.numerics import Array, divide
from bayesnb.tables import Table
from bayesnb.tables.target import Target

# Sorted by a leak, the label changes at most this often, as a share of what chance gives. Iris's
# petals and mushroom's odour are near 0.06. A column with just one value a class is allowed more.
MOST_CHANGES, MOST_CHANGES_OF_A_COPY = 0.03, 0.12
# Levels with fewer rows on average may be patients or customers, and pure for that reason.
FEWEST_ROWS_A_LEVEL = 20
# The share of a class's rows that a column must fill, and the most that it may of the others'.
LEAST_FILLED, MOST_STRAYS = 0.2, 0.01
ADVICE = (
    "Check that it is known at the time of prediction, and not written down with the label or "
    'after it. If it is not, "drop" it.'
)


def leak_findings(state: State, table: Table, target: Target) -> list[Finding]:
    """Give at most one finding a column. The rows must be in random order."""
    terms = [term for term in state.parts() if term.cells is not Cells.COUNTS]
    alarm = ALARM / max(1, target.n_classes * sum(len(term.columns) for term in terms))
    found: dict[object, Finding] = {}
    for term in terms:
        empty = empty_cells(term, table)
        found |= {f.columns: f for f in _filled_for_one_class(term, empty, target, alarm)}
        if not term.has_length:
            found |= {f.columns: f for f in _restatements(term, table, empty, target)}
    return list(found.values())


def _filled_for_one_class(
    term: Term, empty: Array, target: Target, alarm: float
) -> Iterator[Finding]:
    filled, totals = target.sums(~empty * 1.0), target.totals()
    for j in np.flatnonzero(empty.any(axis=0) & ~empty.all(axis=0)).tolist():
        k, cells = filled[j].argmax(), filled[j].sum()
        own = filled[j, k] / totals[k]
        others = divide(cells - filled[j, k], len(empty) - totals[k])
        chance = bdtrc(filled[j, k] - 1, int(cells), totals[k] / len(empty))
        if own >= LEAST_FILLED and others <= MOST_STRAYS * own and chance < alarm:
            joint = np.array([filled[j], totals - filled[j]]) / len(empty)
            size = rel_entr(joint, np.outer(joint.sum(axis=1), joint.sum(axis=0))).sum()
            advice = (
                f"{shown(term.columns[j])} is filled in {own:.0%} of the rows of class "
                f"{shown(target.labels[k])}, and in {others:.0%} of the others. {ADVICE}"
            )
            yield Finding("leak", (term.columns[j],), size, advice)


def _restatements(term: Term, table: Table, empty: Array, target: Target) -> Iterator[Finding]:
    """Sort the filled rows by each column, and count how often the label changes."""
    ordered = term.cells is Cells.NUMBERS
    x = np.where(empty, np.nan, table.numbers(term.columns) if ordered else term.encoded(table))
    order = x.argsort(axis=0, kind="stable")
    x, codes = np.take_along_axis(x, order, axis=0), target.codes[order]
    steps, changed = x[1:] > x[:-1], (codes[1:] != codes[:-1]) & ~np.isnan(x[1:])
    filled = target.sums(~empty * 1.0)
    rows, classes, values = filled.sum(axis=1), (filled > 0).sum(axis=1), steps.sum(axis=0) + 1
    shares = divide(filled, rows[:, None])
    # Even a perfect column changes the label between classes, or between levels.
    changes = changed.sum(axis=0) - (classes - 1 if ordered else (changed & steps).sum(axis=0))
    # One change is added, so that a few rows cannot look perfect.
    ratio = divide(changes + 1, rows * (1 - (shares**2).sum(axis=1)) - (classes - 1), np.inf)
    judged = (ratio > 0) & (ordered | (values <= np.maximum(classes, rows / FEWEST_ROWS_A_LEVEL)))
    most = np.where(values <= classes, MOST_CHANGES_OF_A_COPY, MOST_CHANGES)
    for j in np.flatnonzero(judged & (ratio <= most)).tolist():
        size = entr(shares[j]).sum() * (1 - ratio[j]) * rows[j] / len(x)
        advice = f"{shown(term.columns[j])} alone gives the label of nearly every row. {ADVICE}"
        yield Finding("leak", (term.columns[j],), size, advice)
