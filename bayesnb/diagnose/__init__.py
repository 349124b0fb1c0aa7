"""What is wrong with a model, or with the rows that it is given."""

from collections.abc import Iterator
from typing import Any, NamedTuple

import numpy as np
import pandas as pd
from scipy.sparse.csgraph import connected_components, minimum_spanning_tree
from scipy.special import chdtrc, ndtri, pdtrc
from scipy.stats import rankdata

from bayesnb.diagnose.drift import drift_findings
from bayesnb.diagnose.findings import ALARM, Finding
from bayesnb.diagnose.leaks import leak_findings
from bayesnb.families import Cells, title_of
from bayesnb.families.contract import SMALLEST_CLASS
from bayesnb.families.normal import normal_misfit
from bayesnb.groups import observations, signs_of_groups
from bayesnb.priors.estimates import BAYES
from bayesnb.state import State
from bayesnb.support.blocks import blocks
from bayesnb.support.checks import listed, shown
from bayesnb.support.indexing import own_class
from bayesnb.support.numerics import Array, divide, is_among, log_softmax
from bayesnb.tables import Table
from bayesnb.tables.target import Target

# These bound the time, by sampling the rows and by pairing only the strongest columns.
MOST_ROWS, FEWEST_ROWS, MOST_CELLS = 5000, 300, 2**22
MOST_PAIRED = 300
# Smaller faults are not worth telling. benchmarks/decisions.py counts the false alarms.
LEAST_EXAGGERATION, LEAST_CORRELATION, LEAST_MISFIT = 1.2, 0.4, 0.05
# Fewer copies narrow an interval by under an eighth.
LEAST_COPIED_SHARE = 0.25
# No one row may cost more than this, which is about a probability of 1e-15.
LEAST_LOG = -35
# The grid that is searched: factors for the log odds, and shares of wrong labels.
TEMPERATURES = 2 ** -np.arange(0, 8, 0.25)
ERROR_RATES = np.array([1e-9, 1e-3, 3e-3, 0.01, 0.02, 0.04, 0.08, 0.16])


class Checks(NamedTuple):
    """What a model is checked for, besides leaks and wrong labels.

    `remedy` is the model that would correct its overconfidence, or None if it does so itself.
    `columns` says that it takes its columns to be independent, and of their families' shapes.
    `left_out` says that its terms can leave a training row out, and `grouped` that it was told
    which rows belong together.
    """

    remedy: str | None = None
    columns: bool = False
    left_out: bool = False
    grouped: bool = False


def as_frame(found: list[Finding]) -> pd.DataFrame:
    found = sorted(found, key=lambda finding: -finding.size)
    return pd.DataFrame(found, columns=list(Finding._fields)).astype({"size": float})


def training_findings(
    state: State, table: Table, target: Target, logs: Array, checks: Checks
) -> list[Finding]:
    """Find the faults that show in training rows, given their log probabilities."""
    found: list[Finding] = []
    if target.n_classes > 1:
        logs = logs.clip(min=-1e4)
        rows = _sample(table.n_rows, 8 * target.n_classes)
        # Leaving a row out changes a tiny class too much to say anything about the model.
        rows = rows[target.totals()[target.codes[rows]] >= SMALLEST_CLASS]
        judged = logs[rows], target.codes[rows]
        temperature, saved = _temperature(*judged) if len(rows) else (1, 0)
        if checks.remedy:
            found += _overconfidence(*judged, temperature, saved, checks.remedy)
        leaking = find_leaks(state, table, target)
        # A leak would have shown any wrong label.
        found += leaking or _mislabelled(log_softmax(temperature * logs), target, checks)
    if checks.columns:
        # A leak has an odd shape, and repeats any other leak. That needs no second finding.
        leaks = {column for finding in found for column in finding.columns}
        of_columns = column_findings(state, table, target, checks)
        found += [finding for finding in of_columns if not leaks.issuperset(finding.columns)]
    return found if checks.grouped else [*found, *_repeats(state, table, target)]


def find_leaks(state: State, table: Table, target: Target) -> list[Finding]:
    rows = np.random.default_rng(0).permutation(_sample(table.n_rows, _width(state)))
    return leak_findings(state, table.rows(rows), target.rows(rows))


def _repeats(state: State, table: Table, target: Target) -> Iterator[Finding]:
    """The size is the log of the number of rows for each independent one."""
    found = observations(state.terms, table, target)
    for columns, advice in signs_of_groups(state.terms, table, found):
        groups = table.labels(columns[0])[1] if columns else np.unique(found.target.group_codes())
        yield Finding("repeated", columns, np.log(table.n_rows / len(groups)), advice)
    if (copies := table.n_rows - len(found.rows)) > LEAST_COPIED_SHARE * table.n_rows:
        advice = (
            f"{copies:,} of {table.n_rows:,} rows are exact copies of others, beyond what chance "
            "would give. Calibrated and AutoBayes allow for that, while other models take them for "
            "more data. Drop them if they are a mistake, and otherwise pass groups."
        )
        yield Finding("repeated", (), np.log(table.n_rows / len(found.rows)), advice)


def new_row_findings(state: State, table: Table, design_effect: float = 1.0) -> list[Finding]:
    """Find the columns that have drifted, in a sample of unlabelled rows."""
    return drift_findings(state, table.rows(_sample(table.n_rows, _width(state))), design_effect)


def column_findings(state: State, table: Table, target: Target, checks: Checks) -> list[Finding]:
    """Find the redundant and misfitting columns."""
    rows = _sample(table.n_rows, _width(state) * max(2, target.n_classes))
    table, target = table.rows(rows), target.rows(rows)
    return [
        *_redundancy(*_evidence(state, table, target, checks.left_out), target, checks.remedy),
        *_misfits(state, table, target.codes),
    ]


def _width(state: State) -> int:
    return sum(len(term.names) for term in state.terms)


def _sample(n_rows: int, width: int) -> Array:
    most = np.clip(MOST_CELLS // max(1, width), FEWEST_ROWS, MOST_ROWS)
    return np.sort(np.random.default_rng(0).permutation(n_rows)[:most])


def _temperature(logs: Array, codes: Array) -> tuple[float, float]:
    """Find the best factor for the log odds, and the log loss that it saves.

    Some labels are allowed to be wrong, or a few of those would pass for overconfidence.
    """
    rates, losses = ERROR_RATES[:, None], []
    for temperature in TEMPERATURES:
        own = np.exp(own_class(log_softmax(temperature * logs), codes))
        losses.append(-np.log((1 - rates) * own + rates / logs.shape[1]).mean(axis=1).max())
    return TEMPERATURES[np.argmin(losses)], losses[0] - min(losses)


def _overconfidence(
    logs: Array, codes: Array, temperature: float, saved: float, remedy: str
) -> Iterator[Finding]:
    """`saved` forgives wrong labels, so it makes the test. The size is of the whole log loss."""
    if temperature * LEAST_EXAGGERATION < 1 and chdtrc(1, 2 * len(codes) * saved) < ALARM:
        toned = log_softmax(temperature * logs).clip(min=LEAST_LOG)
        size = own_class(toned - logs.clip(min=LEAST_LOG), codes).mean()
        advice = (
            f"The log odds are about {1 / temperature:.1f} times too large, so probabilities are "
            f"too extreme and intervals too narrow. Use {remedy}, or AutoBayes()."
        )
        yield Finding("overconfident", (), max(size, saved), advice)


def _mislabelled(logs: Array, target: Target, checks: Checks) -> Iterator[Finding]:
    """Look for far more very unlikely labels than the probabilities themselves expect."""
    judged = np.flatnonzero(target.totals()[target.codes] >= SMALLEST_CLASS)
    proba = np.exp(logs[judged])
    own, limits = own_class(proba, target.codes[judged]), (3e-2, 1e-2, 1e-3, 1e-4, 1e-6)
    for limit in limits:
        # Doubled, since the temperature is only an estimate.
        rows, expected = judged[own < limit], 2 * proba[proba < limit].sum() + limit
        if len(rows) > 1.5 * expected and pdtrc(len(rows) - 1, expected) < ALARM / len(limits):
            surprise = -own_class(logs[rows], target.codes[rows]).clip(min=LEAST_LOG)
            advice = (
                f"{len(rows):,} row(s) look like another class. By position, worst first: "
                f"{listed(rows[np.argsort(own[own < limit], kind='stable')], 20)}. Check them."
            )
            if checks.left_out:
                advice += " loo_proba(X, y) scores every row."
            if checks.remedy:
                advice += " If the labels are right, use AutoBayes()."
            yield Finding("mislabelled", (), surprise.sum() / len(logs), advice)
            return


def _evidence(state: State, table: Table, target: Target, learned: bool) -> tuple[list[Any], Array]:
    """Give each column's or group's evidence for its row's class: (rows, groups)."""
    groups: list[Any] = []
    parts = [np.zeros((table.n_rows, 0))]
    # A graph already allows for what its columns share.
    for term in (term for term in state.terms if term.parts()[0] is term):
        each = len(term.names) == len(term.columns)
        groups += [(column,) for column in term.columns] if each else [tuple(term.columns)]
        parts.append(np.empty((table.n_rows, len(term.names))))
        data = term.encoded(table)
        for rows in blocks(table.n_rows, len(term.names) * target.n_classes, 2**20):
            scores = term.log_predictive(data[rows], BAYES, target.rows(rows) if learned else None)
            own = scores[np.arange(len(scores)), :, target.codes[rows]]
            parts[-1][rows] = own - np.einsum("ijk->ij", scores) / target.n_classes
    return groups, np.nan_to_num(np.hstack(parts))


def _redundancy(
    groups: list[Any], evidence: Array, target: Target, remedy: str | None
) -> Iterator[Finding]:
    """Join the columns whose evidence rises and falls together within the classes."""
    if len(groups) < 2:
        return
    kept = np.sort(np.argsort(-np.abs(evidence).mean(axis=0), kind="stable")[:MOST_PAIRED])
    evidence = evidence[:, kept]
    ranks = np.zeros(evidence.shape)
    for k in np.flatnonzero(target.totals() >= SMALLEST_CLASS):
        own = evidence[target.codes == k]
        # Cells that are missing together say nothing, and so repeat nothing.
        filled = np.abs(own) > 1e-12
        order = rankdata(np.where(filled, own.round(9), np.inf), axis=0)
        ranks[target.codes == k] = filled * (order / (filled.sum(axis=0) + 1) - 0.5)
    products, squares = ranks.T @ ranks, ranks**2
    correlation = divide(products, np.sqrt(np.outer(*[products.diagonal()] * 2)))
    # Scaled by its own terms, so that one row cannot link two rare levels.
    z = divide(products, np.sqrt(squares.T @ squares))
    least = -ndtri(ALARM / (len(kept) * (len(kept) - 1) / 2))
    linked = np.triu((correlation > LEAST_CORRELATION) & (z > least), 1)
    shared = -0.5 * np.log1p(-(correlation.clip(0, 0.99) ** 2)) * linked
    component = connected_components(linked, directed=False)[1]
    for number in np.flatnonzero(np.bincount(component) > 1):
        members = np.flatnonzero(component == number)
        block = np.ix_(members, members)
        columns = tuple(column for j in kept[members] for column in groups[j])
        advice = (
            f"{listed(columns)} repeat each other's evidence (correlation up to "
            f"{correlation[block][linked[block]].max():.2f} within a class), so it counts more "
            f'than once. Use {remedy} or features="auto", or "drop" the copies.'
        )
        yield Finding("redundant", columns, -minimum_spanning_tree(-shared[block]).sum(), advice)


def _misfits(state: State, table: Table, codes: Array) -> Iterator[Finding]:
    tested = []
    for term in state.parts():
        if term.cells is Cells.NUMBERS:
            x = table.numbers(term.columns)
            others = np.where(is_among(x, term.special_values), np.nan, x)
            each = zip(term.columns, others.T, *term.misfit(x, codes), strict=True)
            tested += [(term, *figures) for figures in each if not np.isnan(figures[2])]
    for term, column, x, size, chance in tested:
        if size > LEAST_MISFIT and chance < ALARM / len(tested):
            better = _better_family(term, x, codes, size)
            advice = (
                f"{shown(column)} does not follow {title_of(term.family)} within a class. Use "
                f'features={{{column!r}: {better}}}, or features="auto".'
            )
            yield Finding("misfit", (column,), size, advice)


def _better_family(term: Any, x: Array, codes: Array, size: float) -> str:
    if term.inner is not None:
        return f"Hurdle({_better_family(term.inner, x, codes, size)}, at={term.family.at!r})"
    positive = x[x > 0]
    if (x < 0).any() or len(np.unique(positive)) < 10:
        return "Binned()"
    if normal_misfit(np.log(np.where(x > 0, x, np.nan))[:, None], codes)[0][0] > size / 3:
        return "Binned()"
    return "Hurdle()" if (x == 0).any() else "LogNormal()"
