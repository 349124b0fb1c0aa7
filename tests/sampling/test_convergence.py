"""The checks of draws, against ArviZ, and on the draws that a user brings."""

import sys

import arviz as az
import numpy as np
import pytest
from scipy.signal import lfilter
from support import close

import bayesnb as bnb
from bayesnb.sampling.containers import read_group, to_container
from bayesnb.sampling.convergence import effective_draws, r_hat


@pytest.mark.parametrize(("memory", "shift", "stretch"), [(0, 0, 1), (0.8, 0, 3), (0.5, 1, 1)])
def test_the_measures_are_arviz_s(memory, shift, stretch):
    x = lfilter([1], [1, -memory], np.random.default_rng(0).normal(size=(4, 501)))
    x[0] = x[0] * stretch + shift
    idata = to_container({"posterior": {"x": (("chain", "draw"), x)}}, {})
    close(r_hat(x[None])[0], float(az.rhat(idata)["x"]), 1e-4)
    close(effective_draws(x[None])[0] / float(az.ess(idata)["x"]), 1, 0.05)


@pytest.fixture(scope="module")
def model():
    rng = np.random.default_rng(0)
    X = {name: rng.normal(size=20) for name in ("age", "mass", "pulse")}
    return bnb.NaiveBayes().fit(X, ["ill", "well"] * 10)


def test_chains_that_disagree_are_named_by_column_and_class(model):
    idata = model.to_arviz(random_state=0)
    idata["posterior"]["gaussian_mean"].values[0, :, 1, 0] += 1
    for draws in idata, az.extract(idata):
        with pytest.warns(UserWarning, match=r"R-hat is .* for gaussian_mean\[mass, ill\]"):
            model.with_posterior(draws)


def test_a_sampler_s_divergences_and_few_draws_are_reported(model):
    idata = model.to_arviz(draws=50, random_state=0)
    groups = {"posterior": read_group(idata, "posterior")}
    groups["sample_stats"] = {"diverging": (("chain", "draw"), np.eye(2, 50, dtype=bool))}
    with pytest.warns(UserWarning, match="Raise") as caught:
        model.with_posterior(to_container(groups, idata["posterior"].indexes))
    said = " ".join(str(warning.message) for warning in caught)
    assert "2 divergences" in said
    assert "effective draws" in said


@pytest.mark.parametrize(("chains", "draws"), [(1, 100), (2, 1), (2, 4), (4, 20), (2, 1000)])
def test_independent_draws_and_fixed_numbers_raise_no_alarm(model, chains, draws, recwarn):
    idata = model.to_arviz(draws=draws, chains=chains, random_state=0)
    idata["posterior"]["gaussian_mean"].values[:, :, 0] = 7.0
    recwarn.clear()
    model.with_posterior(idata)
    assert not recwarn.list


def test_sampling_and_its_checks_need_neither_arviz_nor_pymc(monkeypatch):
    for name in "arviz", "pymc", "xarray":
        monkeypatch.setitem(sys.modules, name, None)
    model = bnb.MCMCNaiveBayes(bnb.StudentT(), draws=9, tune=20, random_state=0)
    with pytest.warns(UserWarning, match="Raise") as caught:
        model.fit({"age": [0.0, 1, 3]}, [0, 0, 1])
    assert all("[age" in str(w.message) for w in caught if "divergences" not in str(w.message))
