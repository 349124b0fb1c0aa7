"""Columns of new rows that no mix of the classes explains.

A family's shape may be wrong on the training rows too, so only what its statistics pin down is
compared: shares of cells, means, and how many values a variance lets lie far out. In any mix of
the classes such a figure lies between the classes' own, so it has drifted only once it is beyond
them all.
"""

from collections.abc import Callable, Iterator
from typing import Any, NamedTuple

import numpy as np
from scipy.special import kl_div, rel_entr

from bayesnb.diagnose.findings import ALARM, Finding, empty_cells
from bayesnb.families import Cells
from bayesnb.families.contract import FamilyTerm
from bayesnb.families.outcomes import Setting
from bayesnb.priors.estimates import BAYES
from bayesnb.state import State
from bayesnb.support.checks import listed, shown
from bayesnb.support.numerics import Array, divide, is_among
from bayesnb.tables import Column, Columns, MappedTable, Table
from bayesnb.tables.levels import MISSING, UNSEEN

# In nats a value: a mean that moves by 0.45 deviations, or a share that goes from 50% to 72%.
# benchmarks/diagnosis.py counts the false alarms that this leaves.
LEAST_DRIFT = 0.1
# A special code is rare, and if it changes its rows are read as extreme amounts.
CODE_FACTOR = 10
# A smaller class is trusted as if it had this many rows, or its doubt would hide any change.
FEWEST_TRUSTED = 30
# By Chebyshev's inequality, at most 1 / k² of a class lies k deviations from its mean.
DEVIATIONS = (3, 10, 100)
# A level with a smaller count was seen once, and so was new when it came (Good and Turing).
ONCE = 1.5
MOST_WORDS = 1000


class Changes(NamedTuple):
    """Some figures, each of the column in `columns` that `owner` gives.

    `size` is in nats a value and `surprise` is minus the log of its chance, both against the
    nearest class. `tell` words one figure, and a row has `length` values. Those of a text come in
    bursts, so they count for the root of their number.
    """

    columns: Columns
    owner: Array
    size: Array
    surprise: Array
    tell: Callable[[int], str]
    length: float = 1.0


def drift_findings(state: State, table: Table, design_effect: float) -> list[Finding]:
    """Give each column that has drifted one finding, which tells its largest change.

    It takes `design_effect` rows to say as much as one independent row.
    """
    rows = _class_rows(state)
    found: dict[Columns, Finding] = {}
    checks = [(term, each) for term in state.parts() for each in _changes(term, table, rows)]
    least = np.log(max(1, sum(len(changes.size) for _, changes in checks)) / ALARM)
    for term, changes in checks:
        sizes = np.where(changes.surprise > least * design_effect, changes.size, 0.0)
        totals = np.bincount(changes.owner, sizes)
        for j in np.flatnonzero(totals * np.sqrt(changes.length) > LEAST_DRIFT).tolist():
            name, size = changes.columns[j], totals[j] * changes.length
            columns = tuple(term.columns) if term.cells is Cells.COUNTS else (name,)
            if columns not in found or size > found[columns].size:
                told = changes.tell(int(np.argmax(sizes * (changes.owner == j))))
                found[columns] = Finding("drift", columns, size, f"In {shown(name)}, {told}")
    return list(found.values())


def _changes(term: Any, table: Table, rows: Array) -> list[Changes]:
    if term.has_length:
        return list(_words(term, table, rows))
    return [*_gaps(term, table, rows), *_values(term, table)]


def _class_rows(state: State) -> Array:
    """Give the rows that the terms learned of each class.

    A calibrated model's class counts have the same total, but may share it out otherwise.
    """
    counts = state.classes.counts
    known = [term.filled for term in state.parts() if term.filled is not None]
    fullest = np.vstack([0 * counts, *known]).max(axis=0)
    if (fullest <= counts * (1 + 1e-9)).all():
        return counts
    return fullest * max(1.0, counts.sum() / fullest.sum())


def _trusted(rows: Array) -> Array:
    return np.maximum(rows, np.minimum(rows.sum(axis=1, keepdims=True), FEWEST_TRUSTED))


def _nearest(gaps: Array, rows: Array, *measures: Array) -> list[Array]:
    """Take each measure's least over the classes, or 0 for a figure that lies among theirs."""
    beyond = ((gaps > 0) | (rows <= 0)).all(axis=1) ^ ((gaps < 0) | (rows <= 0)).all(axis=1)
    return [np.where(beyond, np.where(rows > 0, m, np.inf).min(axis=1), 0.0) for m in measures]


def _binary_divergence(p: Array, q: Array) -> Array:
    return rel_entr(p, q) + rel_entr(1 - p, 1 - q)


def _shares(
    now: Array, n: Any, before: Array, rows: Array, divergence: Any = _binary_divergence
) -> list[Array]:
    """Compare shares of n new values with the classes' shares of `rows`: (figures, classes)."""
    now, n, trusted = now[:, None], np.reshape(n, (-1, 1)), _trusted(rows)
    before = before.clip(0, 1)
    pooled = divide(n * now + trusted * before, n + trusted).clip(1e-15, 1 - 1e-15)
    surprise = n * _binary_divergence(now, pooled) + trusted * _binary_divergence(before, pooled)
    half_a_row = 0.5 / (trusted + 1)
    size = divergence(now, before.clip(half_a_row, 1 - half_a_row))
    return _nearest(now - before, rows, size, surprise)


def _events(
    columns: Columns, hits: Array, n: Any, before: Array, rows: Array, what: str, check: Any
) -> Changes:
    """Compare how often something happens in each column.

    `check` says what to check, or is a function from a column's position to that.
    """
    now, rows = divide(hits, n), np.broadcast_to(rows, before.shape)

    def tell(j: int) -> str:
        usual = before[j].sum() / rows[j].sum()
        return _with_shares(what, now[j], usual, check(j) if callable(check) else check)

    size, surprise = _shares(now, n, divide(before, rows), rows)
    return Changes(columns, np.arange(len(columns)), size, surprise, tell)


def _with_shares(what: str, now: float, before: float, check: str) -> str:
    return f"{now:.0%} of the {what}, against {before:.0%} in training. Check {check}."


def _means(x: Array, rows: Array, mean: Array, variance: Array) -> list[Array]:
    """Compare the means of (rows, columns) with the classes', which are (columns, classes)."""
    n = (~np.isnan(x)).sum(axis=0)[:, None]
    centre = divide(np.nansum(x, axis=0)[:, None], n)
    spread = divide(np.nansum((x - centre.T) ** 2, axis=0)[:, None], n)
    squares = (centre - mean) ** 2
    # The training rows may have missed a long tail, and a few new ones may all lie in it.
    doubt = divide(np.maximum(variance, spread), _trusted(rows)) + divide(spread + squares, n)
    surprise = divide(squares, 2 * np.maximum(doubt, divide(variance, n))) * (n > 0)
    return _nearest(centre - mean, rows, squares / (2 * variance), surprise)


def _rounded(value: float, digits: int) -> str:
    return format(float(f"{value:.{digits}g}"), ",.12g")


def _moved(subject: str, now: float, before: float, positive: bool) -> str:
    told = f"{subject} is now {_rounded(now, 4)}, against {_rounded(before, 4)} in training"
    if positive and min(now, before) > 0 and (ratio := max(now / before, before / now)) > 1.5:
        size = _rounded(ratio, 2)
        told += f": about {size} times as large" if now > before else f": about 1/{size} of it"
    return f"{told}. Check the units, and where the rows come from."


def _gaps(term: Any, table: Table, rows: Array) -> Iterator[Changes]:
    """Compare the empty cells, unless they are a level and are compared as one."""
    if (learned := term.filled) is None or term.keeps_missing:
        return
    as_read = term.cells is Cells.LABELS
    empty = term.encoded(table) == MISSING if as_read else empty_cells(term, table)
    before = (rows - learned).clip(min=0)
    words = "cells are empty", "how the column is filled"
    changes = _events(term.columns, empty.sum(axis=0), table.n_rows, before, rows, *words)
    if len(term.names) < len(term.columns):
        # A group counts only its complete rows, so a column may always have been fuller.
        changes.size[empty.mean(axis=0) * rows.sum() < before.sum(axis=1)] = 0
    yield changes


def _values(term: Any, table: Table) -> Iterator[Changes]:
    if term.inner is None:
        yield from (_levels if term.has_levels else _numbers)(term, table)
        return
    at, counts, x = term.family.at, term.statistics.values, table.numbers(term.columns)

    def special(x: Array) -> Array:
        return np.isnan(x) if at is None else is_among(x, [at])

    n = len(x) if at is None else (~np.isnan(x)).sum(axis=0)
    words = f"cells are {'empty' if at is None else f'{at:g}'}", "how the column is filled"
    rows = counts[::2] + counts[1::2]
    yield _events(term.columns, special(x).sum(axis=0), n, counts[1::2], rows, *words)
    yield from _values(term.inner, MappedTable(table, lambda x: np.where(special(x), np.nan, x)))


def _levels(term: Any, table: Table) -> Iterator[Changes]:
    statistics, data, counts = term.statistics, term.encoded(table), term.counts
    owner = np.arange(len(term.columns)).repeat(statistics.sizes)
    rows, n = term.filled, (data >= 0).sum(axis=0)
    new, once = (data == UNSEEN).sum(axis=0), np.zeros(rows.shape)
    np.add.at(once, owner, counts * (counts.sum(axis=1, keepdims=True) < ONCE))

    def new_levels(j: int) -> str:
        values = dict.fromkeys(table.objects(term.columns[j])[data[:, j] == UNSEEN])
        return f"the spelling of {listed(values, 3)}"

    changes = _events(term.columns, new, n + new, once, rows, "values are new levels", new_levels)
    changes.size[new * rows.sum(axis=1) < once.sum(axis=1) * (n + new)] = 0
    yield changes

    now = divide(np.bincount(data[data >= 0], minlength=len(counts)), n[owner])
    size, surprise = _shares(now, n[owner], divide(counts, rows[owner]), rows[owner], kl_div)
    # A renamed level leaves the others a larger share, but its new name is the thing to tell.
    size[(changes.size > LEAST_DRIFT)[owner]] = 0
    for start, levels in zip(statistics.starts, statistics.levels, strict=True):
        size[start + levels.find(getattr(levels, "special", ()))] *= CODE_FACTOR

    usual = divide(counts.sum(axis=1), rows[owner].sum(axis=1))

    def level(i: int) -> Any:
        return statistics.levels[owner[i]].values[i - statistics.starts[owner[i]]]

    def is_range(i: int) -> bool:
        return term.cells is Cells.NUMBERS and isinstance(level(i), str)

    def tell(i: int) -> str:
        if is_range(i):  # Where the numbers went says more than where they were.
            i = int(np.argmax((now - usual) * (owner == owner[i])))
        name = f"in {level(i)}" if is_range(i) else "empty" if level(i) is None else shown(level(i))
        return _with_shares(f"cells are {name}", now[i], usual[i], "how it is recorded")

    yield Changes(term.columns, owner, size, surprise, tell)


def _numbers(term: FamilyTerm, table: Table) -> Iterator[Changes]:
    """Compare numbers on the family's own scale."""
    columns, x, rows, mean, variance = term.spread(table)
    yield from _unreadable(term, table)
    within = divide((variance * rows).sum(axis=1), rows.sum(axis=1))[:, None]
    variance = np.maximum(variance, within).clip(min=1e-12)

    def tell(j: int) -> str:
        filled = ~np.isnan(x[:, j])
        raw = np.sort(table.numbers([columns[j]])[filled, 0])
        now = np.interp(x[filled, j].mean(), np.sort(x[filled, j]), raw)
        before = _typical(term, columns[j], table, rows[j])
        return _moved("a typical value", now, before, raw[0] >= 0)

    owner, n = np.arange(len(columns)), (~np.isnan(x)).sum(axis=0)
    size, surprise = _means(x, rows, mean, variance)
    moved = Changes(columns, owner, size, surprise, tell)
    yield moved
    for k in DEVIATIONS:
        reach = np.where(rows > 0, k * np.sqrt(variance), -np.inf)
        far = ((x < (mean - reach).min(axis=1)) | (x > (mean + reach).max(axis=1))).sum(axis=0)
        now = divide(far, n)
        size, surprise = _shares(now, n, np.full(rows.shape, 1 / k**2), rows)

        def tell_far(j: int, now: Array = now, k: int = k) -> str:
            if now[j] > 0.5 and moved.size[j] > LEAST_DRIFT:
                return tell(j)
            return (
                f"{now[j]:.0%} of the values are over {k} standard deviations from every class's "
                "mean. Check for mixed units, and for codes such as -999."
            )

        yield Changes(columns, owner, size * (now > 1 / k**2), surprise, tell_far)


def _typical(term: Any, column: Column, table: Table, rows: Array) -> float:
    """Average the classes' predictive medians, in the user's units."""
    setting = Setting(table.rows(slice(0, 1)).hiding(term.columns), BAYES, 2000, rows.sum())
    values, mass = term.outcomes(term.columns.index(column), setting)
    return float(np.average(values[(mass.cumsum(axis=0) < 0.5).sum(axis=0)], weights=rows))


def _unreadable(term: FamilyTerm, table: Table) -> Iterator[Changes]:
    """Compare the filled cells that count for nothing, of which training had none."""
    if (odd := term.unreadable(table)) is None or term.filled is None:
        return
    words = "values are ones that it cannot use", "for codes, and for a column that had one value"
    hits, n = odd.sum(axis=0), (~empty_cells(term, table)).sum(axis=0)
    yield _events(term.columns, hits, n, 0 * term.filled, term.filled, *words)


def _words(term: Any, table: Table, rows: Array) -> Iterator[Changes]:
    """Compare a text's, or a group of counts', length, new words and shares of words."""
    data, counts, first = term.encoded(table), term.counts, np.zeros(1, int)
    known, new, words = data.sum(axis=1), term.ignored(table)[1], counts.sum(axis=0)
    if not words.any():
        return
    lengths, usual = known + new, words.sum() / rows.sum()

    def tell_length(_: int) -> str:
        if not lengths.any():
            return "every row is empty. Check how the column is filled."
        return _moved("a row's count of words", lengths.mean(), usual, True)

    # No variance was kept. It is taken as an exponential's, which is wide for lengths.
    length = divide(words, rows)[None]
    x = lengths[:, None].clip(max=1e100)
    size, surprise = _means(x, rows[None], length, length.clip(min=usual / 10) ** 2)
    yield Changes(term.names, first, size, surprise, tell_length)

    n, draws = np.sqrt(known).sum(), np.sqrt(words * rows)[None]
    totals = counts.sum(axis=1)
    if term.cells is Cells.TEXTS:
        # Some word was seen in one row only, so the least count is a row's weight.
        once = counts[totals < ONCE * max(1, totals[totals > 0].min())].sum(axis=0)
        n_all, before = np.sqrt(lengths).sum(), divide(once, words) * draws
        hits = divide(new.sum(keepdims=True), lengths.sum()) * n_all
        told = "words are new", "the language, the encoding and the source"
        changes = _events(term.names, hits, n_all, before, draws, *told)
        changes.size[hits * draws.sum() < before.sum() * n_all] = 0
        yield changes._replace(length=lengths.mean())

    now = divide(data.sum(axis=0), known.sum())
    common = np.argsort(-np.maximum(now, totals / totals.sum()))[:MOST_WORDS]
    size, surprise = _shares(now[common], n, divide(counts[common], words), draws, kl_div)

    def tell(i: int) -> str:
        what = f"words are {shown(term.labels()[0][common[i]])}"
        return _with_shares(what, now[common[i]], totals[common[i]] / totals.sum(), "the source")

    yield Changes(term.names, 0 * common, size, surprise, tell, known.mean())
