"""`--family` gives the model that Python does."""

import numpy as np
import pytest
from cli_support import fitting, in_scratch_folder, refused, run  # noqa: F401
from support import amounts, close

import bayesnb as bnb

Y = np.array(["x", "y", "z"] * 40)
X = amounts(Y).round(6)
NAMED = "u=log-normal", "debt=hurdle", "v=multivariate-gaussian", "w=MultivariateGaussian"
FEATURES = {"u": bnb.LogNormal(), "debt": bnb.Hurdle(), ("v", "w"): bnb.MultivariateGaussian()}


@pytest.mark.parametrize(
    ("families", "features"),
    [
        (NAMED, FEATURES),
        (["auto"], "auto"),
        (["auto", "u=gaussian"], {"u": bnb.Gaussian(), ("v", "w", "debt"): "auto"}),
    ],
)
def test_families_by_name_or_by_the_data(families, features):
    run(*fitting(X.assign(kind=Y), *(f"--family={each}" for each in families)))
    expected = bnb.NaiveBayes(features).fit(X, Y)
    close(bnb.load("model.bnb").predict_proba(X), expected.predict_proba(X))
    assert "debt" in run("show", "model.bnb").stdout
    assert len(run("predict", "model.bnb", "data.csv").stdout.splitlines()) == 121
    run("update", "model.bnb", "data.csv")
    close(bnb.load("model.bnb").predict_proba(X), expected.partial_fit(X, Y).predict_proba(X))


def test_a_zero_under_log_normal_is_refused():
    assert "Hurdle" in refused(*fitting(X.assign(kind=Y), "--family", "debt=lognormal"))
