"""From the `features` argument and a batch of rows to the terms of a model."""

from collections.abc import Container, Mapping
from dataclasses import replace
from typing import Any

import numpy as np
import pandas as pd

from bayesnb.families import Family, Smoothing, by_family, empty_terms, is_joint
from bayesnb.families.dirichlet.multinomial import Multinomial
from bayesnb.families.dirichlet.text import Text
from bayesnb.selection.inference import Dropped, infer_families, warn_of_huge_integers
from bayesnb.selection.search import choose_families
from bayesnb.state import State
from bayesnb.state.input_warnings import warn_of_no_evidence
from bayesnb.support.checks import listed, shown, unknown, warn
from bayesnb.tables import Column, Columns, Table
from bayesnb.tables.convert import as_table
from bayesnb.tables.target import Target, warn_of_placeholder

ON_REQUEST = "features says so"
AUTO = "auto"


def start_terms(
    state: State,
    table: Table,
    target: Target,
    features: Any,
    smoothing: Smoothing,
    for_numbers: Family,
) -> State:
    """Give an empty term to each undecided column that `features` names, or that has a value."""
    undecided = state.undecided()
    if not undecided:
        return state
    choices, groups = _assign(table, undecided, features, for_numbers)
    reasons = {}
    if automatic := _automatic(features, choices):
        chosen = choose_families(table, target, automatic, smoothing)
        choices |= {column: choice.family for column, choice in chosen.items()}
        reasons = {column: choice.reason for column, choice in chosen.items() if choice.reason}
    dropped = state.schema.dropped | _dropped(choices)
    in_order = undecided if choices else ()  # A sparse table may have millions of columns.
    used = {c: choices[c] for c in in_order if isinstance(choices.get(c), Family)}
    for family, columns in by_family(used):
        groups.append((family, undecided if len(columns) == len(undecided) else columns))
    all_new = np.full(len(state.classes), -1)
    new: list[Any] = [
        state.with_empty_cells(term.with_classes(all_new))
        for family, columns in groups
        for term in empty_terms(family, table, columns, target, smoothing)
    ]
    if table.n_rows:
        warn_of_huge_integers(new, table)
        for term in new:
            term.warn_of_first_rows(table, target)
    if not state.terms and target.n_classes > 1:
        warn_of_no_evidence(new, table)
        warn_of_placeholder(target)
    schema = replace(state.schema, dropped=dropped, reasons=state.schema.reasons | reasons)
    return replace(state, schema=schema, terms=(*state.terms, *new))


def _assign(
    table: Table, undecided: Columns, features: Any, for_numbers: Family
) -> tuple[dict[Column, Any], list[tuple[Family, Columns]]]:
    """Return the choices for single columns, and the groups that `features` spells out."""
    if features is None and table.is_sparse:
        features = Multinomial()
    if isinstance(features, Family):
        return {}, [(features, undecided)]
    named, groups = _named(None if _is_auto(features) else features, table.columns)
    open_columns = set(undecided)
    choices = {column: choice for column, choice in named.items() if column in open_columns}
    unnamed = [column for column in undecided if column not in choices]
    if table.is_sparse:
        choices |= dict.fromkeys(unnamed, Multinomial())
    elif table.n_rows:
        choices |= infer_families(table, unnamed, for_numbers)
    return choices, [group for group in groups if group[1][0] in open_columns]


def columns_named(key: Any, known: Container[Column]) -> Columns:
    """A tuple or range in `features` lists columns, unless it is itself the name of one."""
    return key if isinstance(key, tuple | range) and key not in known else [key]


def _is_auto(value: Any) -> bool:
    return isinstance(value, str) and value == AUTO


def _automatic(features: Any, choices: dict[Column, Any]) -> dict[Column, Family]:
    """Pick the inferred families that the data are to improve on."""
    asked = set(choices) if _is_auto(features) else set()
    for key, choice in features.items() if isinstance(features, Mapping) else ():
        if _is_auto(choice):
            asked.update(columns_named(key, choices))
    return {c: choice for c, choice in choices.items() if c in asked and isinstance(choice, Family)}


def _dropped(choices: dict[Column, Any]) -> dict[Column, str]:
    dropped = {column: choice for column, choice in choices.items() if isinstance(choice, Dropped)}
    for column, (reason, advice) in dropped.items():
        if reason != ON_REQUEST:
            warn(f"Column {shown(column)} is dropped: {reason}. {advice}")
    return {column: choice.reason for column, choice in dropped.items()}


def _named(features: Any, known: Columns) -> tuple[dict[Column, Any], list[tuple[Family, Columns]]]:
    """Read the mapping. Columns that form one joint group are listed apart, and map to None."""
    if features is not None and not isinstance(features, Mapping):
        raise TypeError(
            'features must be "auto", a family such as Gaussian(), or a dict from columns to '
            f"families; got {shown(features)}."
        )
    choices: dict[Column, Any] = {}
    groups: list[tuple[Family, Columns]] = []
    exists = set(known)
    for key, choice in (features or {}).items():
        several = isinstance(key, tuple | range) and key not in exists and len(key) > 0
        columns = tuple(key) if several else (key,)
        inferred = choice is None or _is_auto(choice)
        if isinstance(choice, str) and choice == "drop":
            choice = Dropped(ON_REQUEST)
        elif not inferred and not isinstance(choice, Family):
            raise TypeError(
                f"features maps {listed(columns)} to {shown(choice)}, but needs a family such as "
                'Gaussian(), "auto" or "drop".'
            )
        elif several and not inferred and is_joint(choice):
            groups.append((choice, columns))
            choice = None
        for column in columns:
            if column not in exists:
                raise unknown("column", column, known)
            if column in choices:
                raise ValueError(f"features names column {shown(column)} twice.")
            if not inferred:
                choices[column] = choice
    return choices, groups


def first_table(X: Any, features: Any, may_be_empty: bool = False) -> Table:
    """Wrap training input, when only `features` can tell token lists from a table."""
    table = as_table(X, text_only=isinstance(features, Text), may_be_empty=may_be_empty)
    if table.n_rows or table.named or not isinstance(features, Mapping) or len(table.columns) > 1:
        return table
    # With no rows and no columns, as in [], `features` names the columns.
    columns = [column for key in features for column in columns_named(key, ())]
    return as_table(pd.DataFrame(columns=columns), may_be_empty=True)


def unnamed_columns(features: Any, columns: Columns) -> Columns:
    """List the columns whose family `features` leaves to their types, or to the data."""
    if not isinstance(features, Mapping):
        return columns if features is None or _is_auto(features) else ()
    named = _named(features, columns)[0]
    return [column for column in columns if column not in named]
