"""Figures. Each function draws on `ax`, or on a new figure, and returns the Axes."""

from bayesnb.plots.assessment import learning_curve, predictive_check, reliability
from bayesnb.plots.columns import importances, scorecard
from bayesnb.plots.groups import pooling
from bayesnb.plots.parameters import prior_posterior
from bayesnb.plots.regions import decision_regions
from bayesnb.plots.rows import explanation, intervals
from bayesnb.plots.structure import graph

__all__ = [
    "decision_regions",
    "explanation",
    "graph",
    "importances",
    "intervals",
    "learning_curve",
    "pooling",
    "predictive_check",
    "prior_posterior",
    "reliability",
    "scorecard",
]
