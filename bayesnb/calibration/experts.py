"""How much of what a model believes about a column came from an expert, and not from rows."""

from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np

from bayesnb.families.base import Term
from bayesnb.families.interfaces import HasParameters, Marginal
from bayesnb.priors.distributions import class_axis
from bayesnb.support.numerics import Array, divide
from bayesnb.tables.table import Column


def expert_shares(terms: Sequence[Term]) -> dict[Column, float]:
    """For each column with priors that differ by class: 1 with no rows, falling toward 0.

    It is the share of the prior's variance that the posterior still has.
    """
    return {
        name: _remaining(part.marginals(name))
        for term in terms
        for part in term.parts()
        if isinstance(part, HasParameters) and _differs_by_class(part.family)
        for name in part.names
    }


def _differs_by_class(family: Any) -> bool:
    prior, inner = family.prior, getattr(family, "family", None)
    own = isinstance(prior, Mapping) or (prior is not None and class_axis(prior) is not None)
    return own or (inner is not None and _differs_by_class(inner))


def _remaining(marginals: list[Marginal]) -> float:
    def width(law: Any) -> Array:
        return np.subtract(*law.interval(0.9)[::-1])

    ratios = [
        divide(width(each.posterior), width(each.prior), 1.0).clip(max=1) for each in marginals
    ]
    return float(np.mean(np.square(ratios))) if ratios else 0.0
