"""Tolerances that follow from the Monte Carlo error."""

import arviz as az
import numpy as np

# The error of a Normal's 5% quantile, in errors of its mean: √(0.05 × 0.95) / φ(1.645).
QUANTILE_ERROR = 2.11


def monte_carlo_error(sampled, exact, X):
    """Give the mean standard error of a probability, at the fewest effective draws."""
    effective = min(float(each.min()) for each in az.ess(sampled.idata_).data_vars.values())
    return exact.sample_proba(X, 2000, random_state=0).std(axis=0).mean() / np.sqrt(effective)


def assert_predicts_alike(sampled, exact, X):
    """A gap averages 0.8 errors. Rows share their draws, so the mean gap may reach 3."""
    gap = np.abs(sampled.predict_proba(X) - exact.predict_proba(X)).mean()
    assert gap < 3 * monte_carlo_error(sampled, exact, X)


def assert_intervals_alike(sampled, exact, X):
    ours = sampled.predict_uncertainty(X)
    theirs = exact.predict_uncertainty(X, draws=10_000, random_state=0)
    gap = np.abs(ours.lower - theirs.lower).mean()
    assert gap < 3 * QUANTILE_ERROR * monte_carlo_error(sampled, exact, X)
