"""One row's prediction in a textbook's steps, with the arithmetic that a reader would do."""

import math
from collections import defaultdict, deque
from collections.abc import Iterator, Sequence
from fractions import Fraction
from itertools import starmap
from typing import Any, NamedTuple, Self

import numpy as np
from scipy.special import logsumexp

from bayesnb.explain import PRIOR_LINE, column_places, plain_value
from bayesnb.families import Lines, Term
from bayesnb.families.contract import FamilyTerm
from bayesnb.families.dirichlet import DirichletTables
from bayesnb.families.dirichlet.counted import CountedTerm
from bayesnb.networks import GraphTerm
from bayesnb.priors.estimates import Estimate
from bayesnb.state import State
from bayesnb.state.classes import Classes
from bayesnb.support import markup
from bayesnb.support.indexing import as_objects
from bayesnb.support.numerics import Array, log_sum_exp
from bayesnb.tables import Column, Table

# These only keep a solution readable: longer fractions become decimals, and longer products "...".
LONGEST_SHOWN, MOST_WRITTEN_FACTORS, WIDEST_ALIGNED = 10**12, 12, 48
# Exact arithmetic slows as its numbers grow, so past these it is given up for logs.
LONGEST_KEPT, MOST_EXACT_REPEATS = 10**200, 50
LENGTH_SYMBOL, PART_SYMBOL = "length", "part"
# What the factors that are not probabilities mean.
NOTES = {
    LENGTH_SYMBOL: "Each word read adds 1 to the next word's denominator; length() allows for it.",
    PART_SYMBOL: "A missing parent is summed out; part() splits the result among its children.",
}


def as_fraction(value: float) -> Fraction | None:
    """Read a count or a concentration as the short decimal that it was typed as, if it is one."""
    fraction = Fraction(f"{value:.15g}")
    return fraction if fraction.denominator <= 10**6 and abs(value) < 10**15 else None


class Quantity(NamedTuple):
    """A number that is not negative. The log is the model's own, and survives underflow."""

    log: float
    exact: Fraction | None = None

    @property
    def is_short(self) -> bool:
        return self.exact is not None and self.exact.denominator < LONGEST_SHOWN

    def decimal(self) -> str:
        if abs(self.log) < 700 or math.isinf(self.log):
            return f"{math.exp(self.log):.4g}"
        if abs(self.log) > 1e9:
            return f"exp({self.log:.6g})"
        exponent, rest = divmod(self.log / math.log(10), 1)
        return f"{10**rest:.4g}e{exponent:+.0f}"

    def __str__(self) -> str:
        return str(self.exact) if self.is_short else self.decimal()

    def after(
        self, working: str = "", *, with_decimal: bool = False, negative: bool = False
    ) -> str:
        """Write the right side of an equation: the working, then what it comes to."""
        parts, minus = [f"= {working}"] if working else [], "-" * negative
        if self.is_short and working != str(self):
            parts.append(f"= {minus}{self}")
        if not self.is_short or (with_decimal and "/" in str(self)):
            is_equal = self.log == -math.inf or (
                self.is_short and Fraction(self.decimal()) == self.exact
            )
            parts.append(f"{'=' if is_equal else '≈'} {minus}{self.decimal()}")
        return " ".join(parts)

    def over(self, other: "Quantity") -> "Quantity":
        exact = self.exact / other.exact if self.exact is not None and other.exact else None
        return Quantity(self.log - other.log, exact)


def product(factors: Sequence[Quantity]) -> Quantity:
    log, exact = sum(factor.log for factor in factors), Fraction(1)
    if log == -math.inf:
        return Quantity(log, Fraction(0))
    for factor in factors:
        if factor.exact is None or exact.denominator > LONGEST_KEPT:
            return Quantity(log)
        exact *= factor.exact
    return Quantity(log, exact)


def total(terms: Sequence[Quantity]) -> Quantity:
    log = float(log_sum_exp(np.array([term.log for term in terms]), axis=0))
    exact = [term.exact for term in terms if term.exact is not None]
    return Quantity(log, sum(exact, Fraction(0)) if len(exact) == len(terms) else None)


def weighted_sum(weights: Sequence[float], terms: Sequence[Quantity]) -> tuple[int, Quantity]:
    """Return the sum's sign and its size, since a weight may be negative."""
    used = [(weight, term) for weight, term in zip(weights, terms, strict=True) if weight]
    pairs = [(as_fraction(weight), term.exact) for weight, term in used]
    parts = [weight * term for weight, term in pairs if weight is not None and term is not None]
    if len(parts) == len(used):
        exact = sum(parts, Fraction(0))
        if not exact:
            return 0, Quantity(-math.inf, exact)
        log = math.log(abs(exact.numerator)) - math.log(exact.denominator)
        return (1 if exact > 0 else -1), Quantity(log, abs(exact))
    log, sign = logsumexp([t.log for _, t in used], b=[w for w, _ in used], return_sign=True)
    return (int(sign), Quantity(float(log))) if log > -math.inf else (0, Quantity(-math.inf))


class Working(NamedTuple):
    text: str = ""
    exact: Fraction | None = None


class Factor(NamedTuple):
    """One line, as a probability or a density. The lists follow the classes."""

    column: Column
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
    column: Column, scores: Array, symbol: str, event: str, workings: list[Working], given: str = ""
) -> Factor:
    """Keep a fraction only where it is the model's own number: an empty class borrows counts."""
    texts, values = [], []
    for score, (text, exact) in zip(scores.tolist(), workings, strict=True):
        if exact is not None and not math.isclose(exact, math.exp(score), rel_tol=1e-9):
            text, exact = "", None
        texts.append(text)
        values.append(Quantity(score, exact))
    return Factor(column, symbol, event, given, texts, values)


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
    whole = as_fraction(tables.posterior_totals[0, k])
    if whole is None or length % 1 or length > MOST_EXACT_REPEATS:
        return Working()
    first, words = float(whole), int(length)
    growing = f"{first:.10g} × {'... × ' * (words > 2)}{first + words - 1:.10g}"
    text = f"{first:.10g}^{words}/({growing})" if words > 1 else ""
    return Working(text, whole**words / _rising(whole, words))


def _class_factor(classes: Classes, estimate: Estimate) -> Factor:
    if classes.fixed:
        workings = [Working("", as_fraction(p)) for p in classes.dirichlet.prior[:, 0]]
    else:
        workings = [_ratio(classes.dirichlet, k, 0, estimate) for k in range(len(classes))]
    return _factor(PRIOR_LINE, classes.log_prior(estimate), "P", "", workings)


def _counted(term: CountedTerm, row: Table, lines: Lines, estimate: Estimate) -> Iterator[Factor]:
    """Pair a term's lines with the row's cells, which come in the same order."""
    entries, tables = term.as_counts(term.encoded(row)), term.dirichlet
    cells: dict[Column, deque[tuple[int, float]]] = defaultdict(deque)
    for cell, times in zip(entries.indices.tolist(), entries.data.tolist(), strict=True):
        cells[term.names[tables.owner[cell]]].append((cell, times))
    classes = range(term.n_classes)
    for _, column, value, scores in zip(*lines, strict=True):
        if not cells[column]:
            workings = [_length(tables, k, entries.data.sum()) for k in classes]
            yield _factor(column, scores, LENGTH_SYMBOL, str(column), workings)
            continue
        cell, times = cells[column].popleft()
        if term.has_length:
            event = f'"{value}"' + (f" {times:g} times" if times != 1 else "")
        else:
            owner = tables.owner[cell]
            event = f"{column} = {written(term.labels()[owner][cell - tables.starts[owner]])}"
        workings = [_ratio(tables, cell, k, estimate, times) for k in classes]
        yield _factor(column, scores, "P", event, workings)


def _given_parents(
    term: GraphTerm, row: Table, lines: Lines, estimate: Estimate
) -> Iterator[Factor]:
    """Look each column up in its table for the row's values of its parents."""
    codes, tables = term.encoded(row), term.conditionals(estimate).dirichlet
    cells, classes = term.layout.cells(codes, term.layout.used[0])[0], range(term.n_classes)

    def event(node: int) -> str:
        return f"{term.columns[node]} = {written(term.levels[node].values[codes[0, node]])}"

    for column, scores in zip(lines.column, lines.figures, strict=True):
        node = term.columns.index(column)
        if cells[node] < 0:
            yield _factor(column, scores, PART_SYMBOL, event(node), [Working() for _ in classes])
            continue
        workings = [_ratio(tables, cells[node], k, estimate) for k in classes]
        given = "".join(f"{event(parent)}, " for parent in term.graphs[0][node])
        yield _factor(column, scores, "P", event(node), workings, given)


def _filled_rows(count: float, whole: float) -> str:
    """Say how many rows an estimate rests on, if the class has empty cells."""
    if math.isclose(count, whole):
        return ""
    if not count:
        return " from the other classes' rows"
    return f" from {count:.10g} of the class's {whole:.10g} rows"


def _parametric(
    term: FamilyTerm, lines: Lines, estimate: Estimate, totals: Array
) -> Iterator[Factor]:
    """Name the distribution that each value is looked up in."""
    family, classes = type(term.family).__name__, range(term.n_classes)
    for _, column, value, scores in zip(*lines, strict=True):
        if estimate.averages:
            texts = [term.predictive_text(column, k, written(value)) for k in classes]
        else:
            points = {each.name: each.estimate(estimate) for each in term.marginals(column)}
            texts = [
                f"{family}({', '.join(f'{name} {at[k]:.4g}' for name, at in points.items())})"
                for k in classes
            ]
        if not estimate.uses_prior and term.filled is not None and column in term.columns:
            counts = term.filled[term.columns.index(column)]
            texts = [texts[k] + _filled_rows(counts[k], totals[k]) for k in classes]
        event = f"{column} = {written(value)}"
        yield _factor(column, scores, "p", event, [Working(text) for text in texts])


def _whole_lines(term: Term, row: Table, estimate: Estimate) -> Lines:
    """Give a term's lines. Columns with one density between them stay together, as one line."""
    if term.line_names == term.names:
        return term.lines(row, estimate)
    values = as_objects([tuple(row.objects(column)[0] for column in term.columns)])
    return Lines.of_rows(term.names[0], values, term.scores(row, estimate))


def _column_factors(state: State, row: Table, estimate: Estimate) -> tuple[list[Factor], list[str]]:
    """Give the factors in the order of the columns, and name the cells that carry no evidence."""
    factors: list[Factor] = []
    unused: list[tuple[Column, Any]] = []
    term: Any
    for term in state.terms:
        lines = _whole_lines(term, row, estimate)
        informative = set(lines.column[lines.figures.any(axis=1)])
        is_used = np.array([column in informative for column in lines.column])
        unused += zip(lines.column[~is_used], lines.value[~is_used], strict=True)
        lines = lines.take(np.flatnonzero(is_used))
        if term.has_parents:
            factors += _given_parents(term, row, lines, estimate)
        elif term.has_levels or term.has_length:
            factors += _counted(term, row, lines, estimate)
        else:
            factors += _parametric(term, lines, estimate, state.classes.dirichlet.counts[:, 0])
    places = column_places(state)
    factors.sort(key=lambda factor: places[factor.column])
    unused.sort(key=lambda cell: places[cell[0]])
    return factors, [f"{column} ({written(value)})" for column, value in unused]


class Step(NamedTuple):
    title: str
    equations: Sequence[tuple[str, str]] = ()
    notes: Sequence[str] = ()


class Costs(NamedTuple):
    """A loss of shape (classes, actions), the actions' labels, and the one that the model takes."""

    loss: Array
    actions: Array
    chosen: Any


class WorkedSolution(str):
    """Plain text that a notebook shows as tables."""

    _steps: Sequence[Step]

    @classmethod
    def of(cls, steps: Sequence[Step]) -> Self:
        paragraphs = []
        for number, (title, equations, notes) in enumerate(steps, start=1):
            width = min(max((len(left) for left, _ in equations), default=0), WIDEST_ALIGNED)
            lines = [f"{left:<{width}} {right}" for left, right in equations]
            paragraphs.append("\n   ".join([f"{number}. {title}", *lines, *notes]))
        solution = cls("\n\n".join(paragraphs))
        solution._steps = steps
        return solution

    def to_latex(self) -> str:
        """Give the steps as a numbered list, to put inside a LaTeX document."""
        return markup.latex_numbered(
            markup.latex_item(
                title, [*starmap(markup.latex_equation, equations), *map(markup.latex_text, notes)]
            )
            for title, equations, notes in self._steps
        )

    def __repr__(self) -> str:
        return str(self)

    def _repr_html_(self) -> str:
        parts = []
        for number, (title, equations, notes) in enumerate(self._steps, start=1):
            parts.append(markup.heading(f"{number}. {title}"))
            parts += [markup.table(equations)] if equations else []
            parts += map(markup.paragraph, notes)
        return markup.panel(*parts)


def solve(
    state: State, row: Table, estimate: Estimate, best: Any, costs: Costs | None
) -> WorkedSolution:
    """Set out one row's prediction. `best` is the class that the model predicts."""
    classes = [f"class = {label}" for label in state.classes.labels]
    prior = _class_factor(state.classes, estimate)
    factors, unused = _column_factors(state, row, estimate)
    by_class = [[factor.values[k] for factor in (prior, *factors)] for k in range(len(classes))]
    products = [product(values) for values in by_class]
    notes = [f"Left out, as they carry no evidence: {', '.join(unused)}."] if unused else []
    if unseen := state.ignored(row)[1, 0]:
        notes.append(f"Levels or words never seen in training, and so ignored: {unseen}.")
    notes += [note for symbol, note in NOTES.items() if any(f.symbol == symbol for f in factors)]
    source = "fixed" if state.classes.fixed else f'estimate "{estimate.name}"'
    priors = [(f"P({y})", prior.values[k].after(prior.workings[k])) for k, y in enumerate(classes)]
    conditionals = [_conditional(f, k, y) for k, y in enumerate(classes) for f in factors]
    joints = [
        (f"P({y}) P(row | {y})", result.after(_chain(values, "×"), with_decimal=True))
        for y, values, result in zip(classes, by_class, products, strict=True)
    ]
    normalisation, posteriors = _normalisation(classes, products, prior.values)
    steps = [
        Step(f"Class priors ({source})", priors),
        Step(f'Conditionals (estimate "{estimate.name}")', conditionals, notes),
        Step("Products", joints),
        normalisation,
        Step("Decision", notes=[f"The most probable class is {best}."]),
    ]
    if costs is not None:
        steps.append(_least_risk(posteriors, costs))
    return WorkedSolution.of(steps)


def _conditional(factor: Factor, k: int, y: str) -> tuple[str, str]:
    left = f"{factor.symbol}({factor.event} | {factor.given}{y})"
    return left, factor.values[k].after(factor.workings[k])


def _chain(values: Sequence[Quantity | str], sign: str) -> str:
    if len(values) > MOST_WRITTEN_FACTORS:
        return f"{values[0]} {sign} {values[1]} {sign} ... {sign} {values[-1]}"
    return f" {sign} ".join(map(str, values)) if len(values) > 1 else ""


def _normalisation(
    classes: list[str], products: list[Quantity], priors: list[Quantity]
) -> tuple[Step, list[Quantity]]:
    """Return the step, and the probabilities of the classes that it arrives at."""
    marginal = total(products)
    equations = [("P(row)", marginal.after(_chain(products, "+")))]
    if marginal.log == -np.inf:
        equations += [
            (f"P({y} | row)", prior.after(with_decimal=True))
            for y, prior in zip(classes, priors, strict=True)
        ]
        note = "The row is impossible in every class, so each class keeps its prior."
        return Step("Normalisation", equations, [note]), priors
    for y, part in zip(classes, products, strict=True):
        working = " / ".join(f"({q})" if "/" in str(q) else str(q) for q in (part, marginal))
        equations.append((f"P({y} | row)", part.over(marginal).after(working, with_decimal=True)))
    return Step("Normalisation", equations), [part.over(marginal) for part in products]


def _least_risk(posteriors: list[Quantity], costs: Costs) -> Step:
    equations, risks = [], {}
    for action, losses in zip(costs.actions.tolist(), costs.loss.T.tolist(), strict=True):
        terms = [
            f"({loss:.10g}) × {p}" if loss < 0 else f"{abs(loss):.10g} × {p}"
            for loss, p in zip(losses, posteriors, strict=True)
        ]
        sign, size = weighted_sum(losses, posteriors)
        right = size.after(_chain(terms, "+") or terms[0], with_decimal=True, negative=sign < 0)
        equations.append((f"risk({action})", right))
        risks[action] = None if size.exact is None else sign * size.exact
    notes = [
        "An action's risk is its loss in each class times that class's probability, added up.",
        f"The action of least risk is {costs.chosen}.",
    ]
    least = risks[costs.chosen]
    tied = [str(a) for a, risk in risks.items() if risk == least and a != costs.chosen]
    if least is not None and tied:
        notes.append(f"It ties with {', '.join(tied)}.")
    return Step("Least risk", equations, notes)
