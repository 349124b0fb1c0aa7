"""The call of `pm.sample`, and the checks of its draws and of those that a user brings."""

import sys
from copy import deepcopy

import arviz as az
import numpy as np
import pymc as pm
import pytest
from sklearn.base import clone
from support import close

import bayesnb as bnb
from bayesnb.sampling.containers import read_group, to_container

pytestmark = [
    pytest.mark.usefixtures("uncompiled"),
    pytest.mark.filterwarnings("ignore:.*Raise"),
]
X, Y = {"age": [0.0, 1, 3, 5], "mass": [2.0, 1, 4, 3]}, [0, 0, 1, 1]


def robust(**settings):
    brief = {"draws": 5, "tune": 5, "chains": 1, "random_state": 0}
    return bnb.MCMCNaiveBayes({"age": bnb.StudentT()}, **brief | settings)


@pytest.fixture
def calls(monkeypatch):
    """Record the arguments of each call of `pm.sample`."""
    found, sample = [], pm.sample

    def record(**arguments):
        found.append(arguments)
        return sample(**arguments)

    monkeypatch.setattr(pm, "sample", record)
    return found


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


@pytest.mark.parametrize("shares", [None, [0.5, 0.5]])
def test_a_model_of_conjugate_columns_needs_no_pymc(monkeypatch, shares):
    monkeypatch.setitem(sys.modules, "pymc", None)
    model = bnb.MCMCNaiveBayes(class_prior=shares).fit(X, Y)
    close(model.predict_proba(X), bnb.NaiveBayes(class_prior=shares).fit(X, Y).predict_proba(X))


@pytest.mark.slow
def test_pymc_samples_the_exported_model_without_its_conjugate_parts(calls, capsys):
    model = robust().fit(X, Y)
    sampled, exported = calls[0]["model"], model.to_pymc()
    assert set(sampled.named_vars) == {name for name in exported.named_vars if "studentt" in name}
    point = {name: x + 0.3 for name, x in exported.initial_point().items()}
    own = [exported[each.name] for each in sampled.free_RVs + sampled.potentials]
    close(
        sampled.compile_logp()({each.name: point[each.name] for each in sampled.value_vars}),
        exported.compile_logp(own)(point),
    )
    names = {"class_probability", "gaussian_mean", "studentt_location", "studentt_nu"}
    assert names <= set(model.idata_["posterior"].data_vars)
    assert {"diverging", "energy", "lp", "step_size"} <= set(model.idata_["sample_stats"].data_vars)
    assert capsys.readouterr() == ("", "")


@pytest.mark.slow
def test_a_terminal_is_told_of_the_compiling(monkeypatch, capsys):
    monkeypatch.setattr(sys.stderr, "isatty", lambda: True)
    bnb.MCMCNaiveBayes().fit(X, Y)
    assert not capsys.readouterr().err
    robust().fit(X, Y)
    assert "first run compiles" in capsys.readouterr().err


@pytest.mark.slow
def test_sampler_overrides_our_arguments_and_is_kept_as_given(tmp_path):
    given = {"draws": 6, "chains": 2, "nuts": {"max_treedepth": 1, "early_max_treedepth": 1}}
    model = clone(robust(sampler=deepcopy(given))).fit(X, Y)
    assert model.idata_["posterior"]["gaussian_mean"].shape[:2] == (2, 6)
    assert (model.idata_["sample_stats"]["tree_depth"] == 1).all()
    model.save(tmp_path / "model.bnb")
    assert model.sampler == bnb.load(tmp_path / "model.bnb").sampler == given


@pytest.mark.slow
def test_a_users_callback_and_target_reach_pymc(calls):
    seen = []
    sampler = {"callback": lambda trace, draw: seen.append(draw), "nuts": {"target_accept": 0.7}}
    robust(sampler=sampler).fit(X, Y)
    assert len(seen) == 10
    assert calls[0]["nuts"] == {"target_accept": 0.7}


@pytest.mark.parametrize(
    ("sampler", "error", "message"),
    [
        ("nutpie", TypeError, "sampler must be a dict.*got 'nutpie'"),
        ({"corse": 2}, ValueError, "'corse'. Did you mean 'cores'"),
        ({"cores": 0}, ValueError, "cores must be a whole number"),
        ({"target_accept": 2}, ValueError, "target_accept must lie"),
        ({"nuts_sampler": "nutpy"}, ValueError, "nuts_sampler must be one of.*'nutpie'"),
        ({"var_names": ["studentt_nu"]}, ValueError, "cannot set 'var_names'"),
    ],
)
def test_a_bad_sampler_is_refused_before_any_compiling(calls, sampler, error, message):
    with pytest.raises(error, match=message):
        robust(sampler=sampler).fit(X, Y)
    assert not calls


@pytest.mark.slow
def test_poor_sampling_is_reported():
    # So low a target makes the steps far wider than this posterior.
    model = robust(draws=20, tune=30, chains=2, target_accept=0.01)
    with pytest.warns(UserWarning, match="Raise") as caught:
        model.fit(X, Y, sample_weight=1e4)
    said = " ".join(str(warning.message) for warning in caught)
    assert all(phrase in said for phrase in ("divergences", "R-hat", "effective draws", "[age"))
