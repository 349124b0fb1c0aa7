"""The table that `summary` returns, and a fitted model at a glance as HTML."""

from collections.abc import Iterator, Sequence
from itertools import islice
from typing import Any

import numpy as np
import pandas as pd
from scipy import stats

from bayesnb.families import group_name, title_of
from bayesnb.families.contract import FamilyTerm
from bayesnb.priors import Dirichlet
from bayesnb.priors.estimates import Estimate
from bayesnb.state import State
from bayesnb.state.classes import Classes
from bayesnb.support import markup
from bayesnb.tables import Column

HEADINGS = ["column", "family", "prior", "parameter", "class", "estimate", "lower", "upper"]
CLASS_ROW = "(class)"
# About one screen of a notebook.
MOST_LINES = 20


def summary_frame(state: State, estimate: Estimate, ci_prob: float) -> pd.DataFrame:
    labels = state.classes.labels.tolist()
    by_column: dict[Column, list[tuple[Any, ...]]] = {}
    for term in state.parts():
        for column, name in zip(term.columns, term.line_names, strict=False):
            by_column[column] = list(_of_column(term, name, labels, estimate, ci_prob))
    for column, reason in state.schema.dropped.items():
        by_column[column] = [(column, "drop", "", reason)]
    for column in state.undecided():
        by_column[column] = [(column, "undecided", "", "it has had no value")]
    rows = list(_of_classes(state.classes, estimate, ci_prob))
    rows += [row for column in state.schema.columns for row in by_column.get(column, [])]
    frame = pd.DataFrame([dict(zip(HEADINGS, row, strict=False)) for row in rows], dtype=object)
    if reasons := state.schema.reasons:
        places = {group_name(t.columns): t.columns[0] for t in state.terms if t.has_length}
        frame["why"] = [reasons.get(places.get(name, name), "") for name in frame["column"]]
    return frame.astype(dict.fromkeys(HEADINGS[-3:], float))


def _of_classes(classes: Classes, estimate: Estimate, ci_prob: float) -> Iterator[tuple[Any, ...]]:
    point = np.exp(classes.log_prior(estimate))
    prior, lower, upper = "fixed", point, point
    if not classes.fixed:
        prior, after = repr(Dirichlet(classes.prior)), classes.dirichlet.posterior[:, 0]
        lower, upper = stats.beta(after, np.maximum(after.sum() - after, 1e-12)).interval(ci_prob)
    for values in zip(classes.labels.tolist(), point, lower, upper, strict=True):
        yield CLASS_ROW, "Categorical", prior, "P(class)", *values


def _of_column(
    term: FamilyTerm, name: Column, labels: list[Any], estimate: Estimate, ci_prob: float
) -> Iterator[tuple[Any, ...]]:
    head = name, type(term.family).__name__, str(term.prior_of(name) or "")
    marginals = term.marginals(name)
    if not marginals:
        yield *head, "it has had no value"
    for marginal in marginals:
        lower, upper = marginal.posterior.interval(ci_prob)
        for values in zip(labels, marginal.estimate(estimate), lower, upper, strict=True):
            yield *head, marginal.name, *values


def overview(title: str, state: State, edges: Sequence[tuple[Column, Column]]) -> str:
    counts = zip(state.classes.labels, state.classes.counts, strict=True)
    parts = [
        markup.heading(title),
        _first_lines(((label, f"{count:,.10g}") for label, count in counts), "class", "rows"),
        _first_lines(_columns(state), "column", "family", "prior"),
    ]
    if edges:
        parts.append(_first_lines(iter(edges), "parent", "child"))
    return markup.panel(*parts)


def _first_lines(lines: Iterator[Sequence[object]], *headings: str) -> str:
    first = list(islice(lines, MOST_LINES + 1))
    if len(first) > MOST_LINES:
        first[-1] = ["..."] * len(headings)
    return markup.table(first, headings)


def _columns(state: State) -> Iterator[tuple[object, ...]]:
    terms = {
        column: (term, name)
        for term in state.parts()
        for column, name in zip(term.columns, term.line_names, strict=False)
    }
    undecided = set(state.undecided())
    for column in state.schema.columns:
        if column in terms:
            term, name = terms[column]
            yield name, title_of(term.family), term.prior_of(name) or ""
        elif column in state.schema.dropped:
            yield column, f"dropped: {state.schema.dropped[column]}", ""
        elif column in undecided:
            yield column, "undecided: it has had no value", ""
