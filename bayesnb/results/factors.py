"""The factors of p(row, class), each with the arithmetic that a reader would do by hand."""

import math
from collections import defaultdict, deque
from collections.abc import Iterator, Sequence
from fractions import Fraction
from typing import Any, NamedTuple, cast

import numpy as np

from bayesnb.families.counted import CountedTerm
from bayesnb.families.gaussian import GaussianTerm
from bayesnb.families.interfaces import HasParameters
from bayesnb.families.log_normal import LogNormalTerm
from bayesnb.families.poisson import PoissonTerm
from bayesnb.models.classes import Classes
from bayesnb.models.state import State
from bayesnb.networks.term import GraphTerm
from bayesnb.priors.dirichlet_tables import DirichletTables
from bayesnb.priors.estimates import Estimate
from bayesnb.results.explanation import Share, plain_value
from bayesnb.results.quantities import Quantity, as_fraction
from bayesnb.support.numerics import Array
from bayesnb.tables.table import Column, Table

MOST_EXACT_REPEATS = 50
LENGTH_SYMBOL, PART_SYMBOL = "length", "part"
# What the factors that are not probabilities mean.
NOTES = {
    LENGTH_SYMBOL: "Each word read adds 1 to the next word's denominator; length() allows for it.",
    PART_SYMBOL: "A missing parent is summed out; part() splits the result among its children.",
}


class Working(NamedTuple):
    text: str = ""
    exact: Fraction | None = None


class Factor(NamedTuple):
    """One share, as a probability or a density. The lists follow the classes."""

    symbol: str
    event: str
    given: str
    workings: list[str]
    values: list[Quantity]


def written(value: Any) -> str:
    value = plain_value(value)
    if isinstance(value, float):
        return f"{value:.6g}"
    return "missing" if value is None else str(value)


def _factor(
    symbol: str, event: str, share: Share, workings: Sequence[Working], given: str = ""
) -> Factor:
    """Keep a fraction only where it is the model's own number: an empty class borrows counts."""
    texts, values = [], []
    for score, (text, exact) in zip(share.score.tolist(), workings, strict=True):
        if exact is not None and not math.isclose(exact, math.exp(score), rel_tol=1e-9):
            text, exact = "", None
        texts.append(text)
        values.append(Quantity(score, exact))
    return Factor(symbol, event, given, texts, values)


def _sum(count: float, added: float) -> str:
    sign = "+" if added > 0 else "-"
    return f"({count:.10g} {sign} {abs(added):.6g})" if added else f"{count:.10g}"


def _rising(start: Fraction, steps: int) -> Fraction:
    return math.prod((start + step for step in range(steps)), start=Fraction(1))


def _ratio(
    tables: DirichletTables, cell: int, k: int, estimate: Estimate, times: float = 1
) -> Working:
    """Write (count + pseudo-count) / (total + pseudo-total), for a value that occurs `times`."""
    owner, shape = tables.owner[cell], tables.totals.shape[1]
    count, whole = tables.counts[cell, k], tables.totals[owner, k]
    added = np.broadcast_to(tables.pseudo_counts(estimate, cell), shape)[k]
    all_added = np.broadcast_to(tables.pseudo_totals(estimate)[owner], shape)[k]
    if whole + all_added <= 0 or (estimate.averages and times % 1):
        return Working()
    above, below = _sum(count, added), _sum(whole, all_added)
    if times == 1:
        text = f"{above}/{below}"
    elif estimate.averages:
        # Each repeat finds the earlier ones already counted.
        last = f"({count + added:.10g} + {times - 1:g})"
        text = f"{above} × {'... × ' * (times > 2)}{last}/{below}^{times:g}"
    else:
        text = f"({above}/{below})^{times:g}"
    top, bottom = as_fraction(count + added), as_fraction(whole + all_added)
    if top is None or not bottom or times % 1 or times > MOST_EXACT_REPEATS:
        return Working(text)
    repeats = int(times)
    numerator = _rising(top, repeats) if estimate.averages else top**repeats
    return Working(text, numerator / bottom**repeats)


def _length(tables: DirichletTables, k: int, length: float) -> Working:
    """Write what turns the words' equal denominators into ones that grow by 1 a word."""
    whole = as_fraction((tables.totals + tables.prior_totals)[0, k])
    if whole is None or length % 1 or length > MOST_EXACT_REPEATS:
        return Working()
    first, words = float(whole), int(length)
    growing = f"{first:.10g} × {'... × ' * (words > 2)}{first + words - 1:.10g}"
    text = f"{first:.10g}^{words}/({growing})" if words > 1 else ""
    return Working(text, whole**words / _rising(whole, words))


def class_factor(classes: Classes, share: Share, estimate: Estimate) -> Factor:
    if classes.fixed:
        workings = [Working("", as_fraction(p)) for p in classes.dirichlet.prior[:, 0]]
    else:
        workings = [_ratio(classes.dirichlet, k, 0, estimate) for k in range(len(classes))]
    return _factor("P", "", share, workings)


def _counted(
    term: CountedTerm, row: Table, shares: list[Share], estimate: Estimate
) -> Iterator[Factor]:
    """Pair a term's shares with the row's cells, which come in the same order."""
    entries, tables = term.as_counts(term.encoded(row)), term.dirichlet
    cells: dict[Column, deque[tuple[int, float]]] = defaultdict(deque)
    for cell, times in zip(entries.indices.tolist(), entries.data.tolist(), strict=True):
        cells[term.names[tables.owner[cell]]].append((cell, times))
    classes = range(term.n_classes)
    for share in shares:
        if not cells[share.column]:
            workings = [_length(tables, k, entries.data.sum()) for k in classes]
            yield _factor(LENGTH_SYMBOL, str(share.column), share, workings)
            continue
        cell, times = cells[share.column].popleft()
        if term.has_length:
            event = f'"{share.value}"' + (f" {times:g} times" if times != 1 else "")
        else:
            owner = tables.owner[cell]
            event = f"{share.column} = {written(term.labels()[owner][cell - tables.starts[owner]])}"
        workings = [_ratio(tables, cell, k, estimate, times) for k in classes]
        yield _factor("P", event, share, workings)


def _given_parents(
    term: GraphTerm, row: Table, shares: list[Share], estimate: Estimate
) -> Iterator[Factor]:
    """Look each column up in its table for the row's values of its parents."""
    codes, tables = term.encoded(row), term.conditionals(estimate).dirichlet
    cells, classes = term.layout.cells(codes, term.layout.used[0])[0], range(term.n_classes)

    def event(node: int) -> str:
        return f"{term.columns[node]} = {written(term.levels[node].values[codes[0, node]])}"

    for share in shares:
        node = term.columns.index(share.column)
        if cells[node] < 0:
            yield _factor(PART_SYMBOL, event(node), share, [Working() for _ in classes])
            continue
        workings = [_ratio(tables, cells[node], k, estimate) for k in classes]
        given = "".join(f"{event(parent)}, " for parent in term.graphs[0][node])
        yield _factor("P", event(node), share, workings, given)


def _predictive(term: HasParameters, law: Any, value: Any) -> str:
    """Name the distribution that averaging over the posterior `law` comes to."""
    if isinstance(term, PoissonTerm):
        return f"NegativeBinomial(n {law.shape:.6g}, p {law.rate / (law.rate + 1):.8g})"
    if not isinstance(term, GaussianTerm) or not term.conjugate:
        return f"{type(term.family).__name__} averaged over {law!r}"
    scale = math.sqrt(law.beta / law.alpha) * math.sqrt(1 + 1 / law.kappa)
    text = f"Student-t(df {2 * law.alpha:.6g}, centre {law.mu:.6g}, scale {scale:.4g})"
    if isinstance(term, LogNormalTerm):
        return f"{text} at ln {written(value)}, divided by {written(value)}"
    return text


def _filled_rows(term: HasParameters, column: Column, totals: Array) -> list[str]:
    """Say how many rows an estimate rests on, in the classes that have empty cells."""
    if isinstance(term, GaussianTerm):
        counts = term.statistics.count[term.columns.index(column)]
    elif isinstance(term, PoissonTerm):
        counts = term.statistics.rows[term.columns.index(column)]
    else:
        counts = totals
    return [
        ""
        if math.isclose(count, whole)
        else f" from {count:.10g} of the class's {whole:.10g} rows"
        if count
        else " from the other classes' rows"
        for count, whole in zip(counts, totals, strict=True)
    ]


def _parametric(term: HasParameters, share: Share, estimate: Estimate, totals: Array) -> Factor:
    """Name the distribution that the value is looked up in."""
    family, classes = type(term.family).__name__, range(term.n_classes)
    if estimate.averages:
        posterior = term.posterior_of(share.column)
        texts = [_predictive(term, posterior[k], share.value) for k in classes]
    else:
        points = {each.name: each.estimate(estimate) for each in term.marginals(share.column)}
        texts = [
            f"{family}({', '.join(f'{name} {point[k]:.4g}' for name, point in points.items())})"
            for k in classes
        ]
    if not estimate.uses_prior:
        texts = list(map(str.__add__, texts, _filled_rows(term, share.column, totals)))
    event = f"{share.column} = {written(share.value)}"
    return _factor("p", event, share, [Working(text) for text in texts])


def column_factors(
    state: State, row: Table, shares: list[Share], estimate: Estimate
) -> list[Factor]:
    """Turn the columns' shares into factors, in the same order."""
    made: dict[int, Factor] = {}
    for term in state.terms:
        names = set(term.names)
        own = [share for share in shares if share.column in names]
        if isinstance(term, CountedTerm):
            factors = list(_counted(term, row, own, estimate))
        elif isinstance(term, HasParameters):
            totals = state.classes.dirichlet.counts[:, 0]
            factors = [_parametric(term, share, estimate, totals) for share in own]
        else:
            factors = list(_given_parents(cast(GraphTerm, term), row, own, estimate))
        made |= zip(map(id, own), factors, strict=True)
    return [made[id(share)] for share in shares]
