"""Thresholds against the exact coverage of exchangeable scores."""

import numpy as np
import pytest

from bayesnb.calibration.conformal import thresholds
from bayesnb.tables.target import Target


@pytest.mark.parametrize(("rows", "coverage", "held"), [(10, 0.9, 9), (20, 0.8, 16), (25, 0.9, 23)])
def test_the_fewest_rows_that_reach_the_coverage_are_held(rows, coverage, held):
    """Each row in turn is the new one, and the others set its threshold."""
    scores = np.random.default_rng(0).normal(size=rows)
    others = Target(np.arange(1), np.zeros(rows - 1, int))
    least = [thresholds(np.delete(scores, i), others, coverage, False)[0] for i in range(rows)]
    assert np.sum(scores >= least) == held
