"""What leave-one-out finds wrong with a model.

A finding must be both large and unlikely by chance. Every size is in nats a row.
"""

from collections.abc import Callable, Iterator
from typing import Any, NamedTuple

import numpy as np
import pandas as pd
from scipy.sparse.csgraph import connected_components, minimum_spanning_tree
from scipy.special import chdtrc, ndtri, pdtrc, stdtrit, xlogy
from scipy.stats import rankdata

from bayesnb.families.gaussian import GaussianTerm
from bayesnb.families.hurdle import HurdleTerm
from bayesnb.families.log_normal import LogNormalTerm
from bayesnb.families.multivariate_gaussian import MultivariateGaussianTerm
from bayesnb.families.poisson import PoissonTerm
from bayesnb.models.state import State
from bayesnb.priors.estimates import BAYES
from bayesnb.support.blocks import blocks
from bayesnb.support.checks import listed, shown
from bayesnb.support.indexing import own_class
from bayesnb.support.numerics import Array, divide, log_softmax
from bayesnb.tables.table import Column, Table
from bayesnb.tables.target import Target

# The chance that each of the four checks raises a false alarm.
ALARM = 0.005
MOST_ROWS, FEWEST_ROWS, MOST_CELLS = 5000, 300, 2**22
MOST_PAIRED = 300
LEAST_EXAGGERATION, LEAST_CORRELATION, LEAST_MISFIT = 1.2, 0.4, 0.05
SMALLEST_CLASS = 8
TEMPERATURES = 2 ** -np.arange(0, 8, 0.25)
ERROR_RATES = np.array([1e-9, 1e-3, 3e-3, 0.01, 0.02, 0.04, 0.08, 0.16])
QUANTILES = np.array([0.02, 0.1, 0.25, 0.4, 0.5, 0.6, 0.75, 0.9, 0.98])


class Finding(NamedTuple):
    finding: str
    columns: tuple[Column, ...]
    size: float
    advice: str


def diagnosis(state: State, table: Table, target: Target, logs: Array) -> pd.DataFrame:
    """Tabulate the findings, given the rows' left-out log probabilities."""
    found: list[Finding] = []
    if target.n_classes > 1:
        logs = logs.clip(min=-1e4)
        rows = _sample(table.n_rows, 8 * target.n_classes)
        # Leaving a row out changes a tiny class too much to say anything about the model.
        rows = rows[target.totals()[target.codes[rows]] >= SMALLEST_CLASS]
        temperature, saved = _temperature(logs[rows], target.codes[rows]) if len(rows) else (1, 0)
        found += _overconfidence(temperature, saved, len(rows))
        found += _mislabelled(log_softmax(temperature * logs), target)
    found += column_findings(state, table, target, learned=True)
    found.sort(key=lambda finding: -finding.size)
    return pd.DataFrame(found, columns=list(Finding._fields)).astype({"size": float})


def column_findings(state: State, table: Table, target: Target, learned: bool) -> list[Finding]:
    """Find the redundant and misfitting columns. Rows that were `learned` are left out."""
    width = sum(len(term.names) for term in state.terms)
    rows = _sample(table.n_rows, width * max(2, target.n_classes))
    table, target = table.rows(rows), target.rows(rows)
    return [
        *_redundancy(*_evidence(state, table, target, learned), target),
        *_misfits(state, table, target.codes),
    ]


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


def _overconfidence(temperature: float, saved: float, rows: int) -> Iterator[Finding]:
    if temperature * LEAST_EXAGGERATION < 1 and chdtrc(1, 2 * rows * saved) < ALARM:
        advice = (
            f"The log odds are about {1 / temperature:.1f} times too large, so probabilities are "
            "too extreme and intervals too narrow. Use Calibrated(model), or AutoBayes()."
        )
        yield Finding("overconfident", (), saved, advice)


def _mislabelled(logs: Array, target: Target) -> Iterator[Finding]:
    """Look for far more very unlikely labels than the probabilities themselves expect."""
    judged = np.flatnonzero(target.totals()[target.codes] >= SMALLEST_CLASS)
    proba = np.exp(logs[judged])
    own, limits = own_class(proba, target.codes[judged]), (3e-2, 1e-2, 1e-3, 1e-4, 1e-6)
    for limit in limits:
        # Doubled, since the temperature is only an estimate.
        rows, expected = judged[own < limit], 2 * proba[proba < limit].sum() + limit
        if len(rows) > 1.5 * expected and pdtrc(len(rows) - 1, expected) < ALARM / len(limits):
            surprise = -own_class(logs[rows], target.codes[rows]).clip(min=-35)
            advice = (
                f"{len(rows):,} row(s) look like another class. By position, worst first: "
                f"{listed(rows[np.argsort(own[own < limit], kind='stable')], 20)}. Check them; "
                "loo_proba(X, y) scores every row. If the labels are right, use AutoBayes()."
            )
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


def _redundancy(groups: list[Any], evidence: Array, target: Target) -> Iterator[Finding]:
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
            'than once. Use Calibrated(model) or features="auto", or "drop" the copies.'
        )
        yield Finding("redundant", columns, -minimum_spanning_tree(-shared[block]).sum(), advice)


def _normal_misfit(x: Array, codes: Array) -> tuple[Array, Array]:
    """Return how unevenly left-out residuals fill their quantiles, and the chance of that."""
    counts = np.zeros((len(QUANTILES) + 1, x.shape[1]))
    for k in np.flatnonzero(np.bincount(codes) >= SMALLEST_CLASS):
        own = x[codes == k]
        n = (filled := ~np.isnan(own)).sum(axis=0)
        own = divide(own, np.nan_to_num(np.abs(own)).max(axis=0))
        gaps = np.where(filled, own - divide(np.nansum(own, axis=0), n), 0.0)
        spread = np.sqrt(divide((gaps**2).sum(axis=0), n))
        filled &= (n >= SMALLEST_CLASS) & (spread > 1e-12)
        # A left-out residual is a Student-t, and an increasing function of the plain one.
        sizes, which = np.unique(n.clip(min=3), return_inverse=True)
        t = stdtrit(sizes - 2, QUANTILES[:, None])
        edges = (t * np.sqrt((sizes - 1) / (sizes - 2 + t**2)))[:, which] * spread
        below = [((gaps <= edge) & filled).sum(axis=0) for edge in edges]
        counts += np.diff(below, axis=0, prepend=0, append=filled.sum(axis=0)[None])
    total = counts.sum(axis=0)
    expected = np.diff(QUANTILES, prepend=0, append=1)[:, None] * total
    gain = xlogy(counts, divide(counts, expected, 1.0)).sum(axis=0).clip(min=0)
    return divide(gain - (len(QUANTILES) - 2) / 2, total), chdtrc(len(QUANTILES), 2 * gain)


def _poisson_misfit(x: Array, codes: Array) -> tuple[Array, Array]:
    """Do the same for a variance that differs from the mean."""
    excess, variance, total = np.zeros((3, x.shape[1]))
    for k in np.flatnonzero(np.bincount(codes) >= SMALLEST_CLASS):
        own = x[codes == k]
        n, events = (~np.isnan(own)).sum(axis=0), np.nansum(own, axis=0)
        freedom, mean = (n - 1) * (np.minimum(n, events) >= SMALLEST_CLASS), divide(events, n)
        excess += (freedom > 0) * divide(np.nansum((own - mean) ** 2, axis=0), mean)
        variance += freedom * (2 + divide(1, mean))
        total += freedom
    ratio = divide(excess, total, 1.0).clip(min=1e-3)
    size = (ratio - 1 - np.log(ratio)) / 2
    return size, chdtrc(1, 2 * size * divide(2 * total**2, variance))


def _log_normal_misfit(x: Array, codes: Array) -> tuple[Array, Array]:
    return _normal_misfit(np.log(np.where(x > 0, x, np.nan)), codes)


# The families that assume a shape. Levels, bins and words can take any.
SHAPE_TESTS: dict[type, Callable[[Array, Array], tuple[Array, Array]]] = {
    GaussianTerm: _normal_misfit,
    MultivariateGaussianTerm: _normal_misfit,
    LogNormalTerm: _log_normal_misfit,
    PoissonTerm: _poisson_misfit,
}


def _misfits(state: State, table: Table, codes: Array) -> Iterator[Finding]:
    tested = []
    for part in state.parts():
        term: Any = part
        special = []
        while isinstance(term, HurdleTerm):
            special.append(term.family.at)
            term = term.rest
        columns = [c for c in term.columns if c not in (getattr(term.family, "asinh", None) or ())]
        if columns and part.conjugate and (test := SHAPE_TESTS.get(type(term))):
            x = table.numbers(columns)
            x = np.where(np.isin(x, np.array(special, float)), np.nan, x)
            each = zip(columns, x.T, *test(x, codes), strict=True)
            tested += [(part.family, *figures) for figures in each]
    for family, column, x, size, chance in tested:
        if size > LEAST_MISFIT and chance < ALARM / len(tested):
            better = _better_family(x, codes, size)
            advice = (
                f"{shown(column)} does not follow {type(family).__name__} within a class. Use "
                f'features={{{column!r}: {better}}}, or features="auto".'
            )
            yield Finding("misfit", (column,), size, advice)


def _better_family(x: Array, codes: Array, size: float) -> str:
    positive = x[x > 0]
    if (x < 0).any() or len(np.unique(positive)) < 10:
        return "Binned()"
    if _log_normal_misfit(x[:, None], codes)[0][0] > size / 3:
        return "Binned()"
    return "Hurdle()" if (x == 0).any() else "LogNormal()"
