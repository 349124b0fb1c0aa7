"""Class shares among unlabelled rows."""

import numpy as np
import pandas as pd
import pytest
from scipy.optimize import minimize_scalar
from support import close

import bayesnb as bnb


def shifted(rows, share, seed, copies=1):
    rng = np.random.default_rng(seed)
    y = (rng.random(rows) < share).astype(int)
    return pd.DataFrame(rng.normal(1.2 * y[:, None], 1, (rows, 2)).repeat(copies, axis=1)), y


def holds(found, share):
    return found.loc[1, "lower"] <= share <= found.loc[1, "upper"]


def test_the_share_maximises_the_likelihood_of_the_rows():
    model, new = bnb.NaiveBayes().fit(*shifted(300, 0.5, 0)), shifted(2000, 0.15, 1)[0]
    densities = model.with_class_prior([0.5, 0.5]).predict_proba(new)
    best = minimize_scalar(lambda p: -np.log(densities @ [1 - p, p]).sum(), bounds=(0, 1)).x
    assert model.estimate_prevalence(new).loc[1, "share"] == pytest.approx(best, abs=1e-3)


@pytest.mark.parametrize("make", [bnb.NaiveBayes, bnb.AODE, bnb.Calibrated, bnb.AutoBayes])
def test_the_share_is_found_whatever_the_class_prior(make):
    model, new = make().fit(*shifted(300, 0.5, 0)), shifted(600, 0.15, 1)[0]
    found = model.estimate_prevalence(new)
    assert holds(found, 0.15)
    assert found.loc[1, "upper"] < 0.35
    close(model.with_class_prior([0.9, 0.1]).estimate_prevalence(new)["share"], found["share"])
    with pytest.raises(ValueError, match="prior probability of 0"):
        model.with_class_prior([1, 0]).estimate_prevalence(new)


@pytest.mark.slow
@pytest.mark.parametrize("make", [bnb.NaiveBayes, bnb.Calibrated])
def test_intervals_cover(make):
    fits = (make().fit(*shifted(100, 0.5, seed)) for seed in range(30))
    found = [m.estimate_prevalence(shifted(200, 0.2, 99 + i)[0]) for i, m in enumerate(fits)]
    assert sum(holds(each, 0.2) for each in found) >= 24


def test_repeated_columns_bring_a_warning_and_a_wider_interval():
    model = bnb.NaiveBayes().fit(*shifted(2000, 0.5, 0, copies=5))
    with pytest.warns(UserWarning, match="break the model's assumptions"):
        found = model.estimate_prevalence(shifted(2000, 0.1, 1, copies=5)[0])
    assert found.loc[1, "share"] > 0.15
    assert holds(found, 0.1)
