"""A fitted model at a glance, as HTML."""

from collections.abc import Iterator, Sequence
from itertools import islice

from bayesnb.models.state import State
from bayesnb.support import markup
from bayesnb.tables.table import Column

MOST_LINES = 20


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
        for term in state.listed_parts()
        for column, name in zip(term.columns, term.line_names, strict=False)
    }
    undecided = set(state.undecided())
    for column in state.schema.columns:
        if column in terms:
            term, name = terms[column]
            yield name, type(term.family).__name__, term.prior_of(name) or ""
        elif column in state.schema.dropped:
            yield column, f"dropped: {state.schema.dropped[column]}", ""
        elif column in undecided:
            yield column, "undecided: it has had no value", ""
