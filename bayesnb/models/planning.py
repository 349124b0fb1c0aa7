"""From the `features` argument and a batch of rows to the terms of a model."""

from collections.abc import Mapping
from dataclasses import replace
from typing import Any

import numpy as np

from bayesnb.families.base import Family, Smoothing, empty_terms, is_joint
from bayesnb.families.inference import Dropped, infer_families
from bayesnb.families.multinomial import Multinomial
from bayesnb.families.text import Text
from bayesnb.models.input_warnings import warn_of_huge_integers, warn_of_no_evidence
from bayesnb.models.state import State
from bayesnb.support.checks import listed, shown, unknown, warn
from bayesnb.tables.convert import as_table
from bayesnb.tables.table import Column, Columns, Table
from bayesnb.tables.target import Target

ON_REQUEST = "features says so"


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
    groups, dropped = _assign(table, undecided, features, for_numbers)
    all_new = np.full(len(state.classes), -1)
    new = [
        term.with_classes(all_new)
        for family, columns in groups
        for term in empty_terms(family, table, columns, target, smoothing)
    ]
    warn_of_huge_integers(new, table)
    if not state.terms and target.n_classes > 1:
        warn_of_no_evidence(new, table)
    schema = replace(state.schema, dropped=state.schema.dropped | dropped)
    return replace(state, schema=schema, terms=(*state.terms, *new))


def _assign(
    table: Table, undecided: Columns, features: Any, for_numbers: Family
) -> tuple[list[tuple[Family, Columns]], dict[Column, str]]:
    if features is None and table.is_sparse:
        features = Multinomial()
    if isinstance(features, Family):
        return [(features, undecided)], {}
    choices, groups = _named(features, table.columns)
    open_columns = set(undecided)
    groups = [(family, columns) for family, columns in groups if columns[0] in open_columns]
    unnamed = [column for column in undecided if column not in choices]
    if table.is_sparse:
        choices |= dict.fromkeys(unnamed, Multinomial())
    else:
        choices |= infer_families(table, unnamed, for_numbers)
    dropped = {}
    together: list[tuple[Family, list[Column]]] = []
    for column in undecided:
        choice = choices.get(column)
        if isinstance(choice, Dropped):
            dropped[column] = choice.reason
            if choice.reason != ON_REQUEST:
                warn(f"Column {shown(column)} is dropped: {choice.reason}. {choice.advice}")
        elif choice is not None:
            # By equality, not by hash: a user's tokenizer need not be hashable.
            same = next(
                (cs for family, cs in together if family is choice or family == choice), None
            )
            if same is None:
                together.append((choice, same := []))
            same.append(column)
    for family, columns in together:
        groups.append((family, undecided if len(columns) == len(undecided) else tuple(columns)))
    return groups, dropped


def _named(features: Any, known: Columns) -> tuple[dict[Column, Any], list[tuple[Family, Columns]]]:
    """Read the mapping. Columns that form one joint group are listed apart, and map to None."""
    if features is not None and not isinstance(features, Mapping):
        raise TypeError(
            "features must be a family such as Gaussian(), or a dict from columns to families; "
            f"got {shown(features)}."
        )
    choices: dict[Column, Any] = {}
    groups: list[tuple[Family, Columns]] = []
    exists = set(known)
    for key, choice in (features or {}).items():
        several = isinstance(key, tuple | range) and key not in exists and len(key) > 0
        columns = tuple(key) if several else (key,)
        if isinstance(choice, str) and choice == "drop":
            choice = Dropped(ON_REQUEST)
        elif not isinstance(choice, Family):
            raise TypeError(
                f"features maps {listed(columns)} to {shown(choice)}, but needs a family such as "
                'Gaussian(), or "drop".'
            )
        elif several and is_joint(choice):
            groups.append((choice, columns))
            choice = None
        for column in columns:
            if column not in exists:
                raise unknown("column", column, known)
            if column in choices:
                raise ValueError(f"features names column {shown(column)} twice.")
            choices[column] = choice
    return choices, groups


def first_table(X: Any, features: Any) -> Table:
    """Wrap training input, when only `features` can tell token lists from a table."""
    return as_table(X, text_only=isinstance(features, Text))
