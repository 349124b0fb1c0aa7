"""The table that `summary` returns."""

from collections.abc import Iterator
from typing import Any

import numpy as np
import pandas as pd
from scipy import stats

from bayesnb.families.base import group_name
from bayesnb.families.interfaces import HasParameters
from bayesnb.models.classes import Classes
from bayesnb.models.state import State
from bayesnb.priors.distributions import Dirichlet
from bayesnb.priors.estimates import Estimate
from bayesnb.tables.table import Column

HEADINGS = ["column", "family", "prior", "parameter", "class", "estimate", "lower", "upper"]
CLASS_ROW = "(class)"


def summary_frame(state: State, estimate: Estimate, ci_prob: float) -> pd.DataFrame:
    labels = state.classes.labels.tolist()
    by_column: dict[Column, list[tuple[Any, ...]]] = {}
    for term in state.listed_parts():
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
    term: HasParameters, name: Column, labels: list[Any], estimate: Estimate, ci_prob: float
) -> Iterator[tuple[Any, ...]]:
    head = name, type(term.family).__name__, str(term.prior_of(name) or "")
    marginals = term.marginals(name)
    if not marginals:
        yield *head, "it has had no value"
    for marginal in marginals:
        lower, upper = marginal.posterior.interval(ci_prob)
        for values in zip(labels, marginal.estimate(estimate), lower, upper, strict=True):
            yield *head, marginal.name, *values
