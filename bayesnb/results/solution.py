"""One row's prediction, set out in a textbook's steps."""

from collections.abc import Sequence
from itertools import starmap
from typing import Any, NamedTuple, Self

import numpy as np

from bayesnb.models.state import State
from bayesnb.priors.estimates import Estimate
from bayesnb.results.explanation import Share
from bayesnb.results.factors import NOTES, Factor, class_factor, column_factors, written
from bayesnb.results.quantities import Quantity, product, total, weighted_sum
from bayesnb.support import latex, markup
from bayesnb.support.numerics import Array
from bayesnb.tables.table import Table

MOST_WRITTEN_FACTORS = 12
WIDEST_ALIGNED = 48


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

    _html: str
    _steps: Sequence[Step]

    @classmethod
    def of(cls, steps: Sequence[Step]) -> Self:
        paragraphs, parts = [], []
        for number, (title, equations, notes) in enumerate(steps, start=1):
            width = min(max((len(left) for left, _ in equations), default=0), WIDEST_ALIGNED)
            lines = [f"{left:<{width}} {right}" for left, right in equations]
            paragraphs.append("\n   ".join([f"{number}. {title}", *lines, *notes]))
            parts.append(markup.heading(f"{number}. {title}"))
            parts += [markup.table(equations)] if equations else []
            parts += map(markup.paragraph, notes)
        solution = cls("\n\n".join(paragraphs))
        solution._html, solution._steps = markup.panel(*parts), steps
        return solution

    def to_latex(self) -> str:
        """Give the steps as a numbered list, to put inside a LaTeX document."""
        return latex.numbered(
            latex.item(title, [*starmap(latex.equation, equations), *map(latex.text, notes)])
            for title, equations, notes in self._steps
        )

    def __repr__(self) -> str:
        return str(self)

    def _repr_html_(self) -> str:
        return self._html


def solve(
    state: State,
    row: Table,
    shares: list[Share],
    estimate: Estimate,
    best: Any,
    costs: Costs | None,
) -> WorkedSolution:
    """Set out `shares`, the class prior's first. `best` is the class that the model predicts."""
    classes = [f"class = {label}" for label in state.classes.labels]
    prior = class_factor(state.classes, shares[0], estimate)
    informative = {share.column for share in shares[1:] if share.score.any()}
    used = [share for share in shares[1:] if share.column in informative]
    unused = [share for share in shares[1:] if share.column not in informative]
    factors = column_factors(state, row, used, estimate)
    by_class = [[factor.values[k] for factor in (prior, *factors)] for k in range(len(classes))]
    products = [product(values) for values in by_class]
    notes = _left_out(state, row, unused)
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


def _left_out(state: State, row: Table, unused: Sequence[Share]) -> list[str]:
    names = ", ".join(f"{share.column} ({written(share.value)})" for share in unused)
    notes = [f"Left out, as they carry no evidence: {names}."] if unused else []
    if unseen := state.ignored(row)[1, 0]:
        notes.append(f"Levels or words never seen in training, and so ignored: {unseen}.")
    return notes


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
