"""Figures. Each function draws on `ax`, or on a new figure, and returns the Axes."""

from bayesnb.plots.assessment import decision_curve, learning_curve, predictive_check, reliability
from bayesnb.plots.parameters import pooling, prior_posterior
from bayesnb.plots.predictions import explanation, importances, intervals, scorecard
from bayesnb.plots.regions import decision_regions
from bayesnb.plots.structure import graph

__all__ = [
    "decision_curve",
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
