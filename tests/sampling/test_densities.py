"""The NumPy densities against their PyMC programs, and the NumPy sampler against known laws."""

import numpy as np
import pandas as pd
import pytest
from scipy import stats
from support import close

import bayesnb as bnb
from bayesnb.sampling import program
from bayesnb.sampling.lockstep import sample_chains

pytestmark = pytest.mark.filterwarnings("ignore:.*(R-hat|effective draws|divergences)")
BRIEF = {"draws": 4, "tune": 10, "chains": 1, "random_state": 0}


def rows():
    rng = np.random.default_rng(0)
    X = pd.DataFrame({"x": rng.normal(5, 3, 40), "z": rng.normal(size=40), "n": rng.poisson(3, 40)})
    X = X.assign(level=rng.choice(list("abc"), 40), site=rng.choice(["p", "q", "r", None], 40))
    X.loc[:3, "x"] = np.nan
    return X, np.arange(40) % 2, rng.uniform(0.5, 2, 40)


@pytest.fixture(scope="module")
def densities():
    """Give each density, by a name, with its prefix and the PyMC model that holds its twin."""
    X, y, weights = rows()
    features = {"x": bnb.StudentT(), "z": bnb.StudentT(4), "n": "drop", "site": "drop"}
    features["level"] = bnb.Categorical(bnb.HierarchicalDirichlet())
    plain = bnb.MCMCNaiveBayes(features, **BRIEF).fit(X, y, weights)
    grouped = bnb.MCMCNaiveBayes({"n": bnb.Poisson()}, group="site", **BRIEF).fit(X, y, weights)
    found = {}
    for kind, model, parts in [
        ("plain", plain, program.named_terms(plain._state)),
        ("grouped", grouped, grouped._posterior.hierarchies),
    ]:
        twin = model.to_pymc()
        found |= {f"{kind} {name}": (part.density(), name, twin) for name, part in parts.items()}
    return found


NAMES = ["plain studentt", "plain studentt2", "plain categorical"]
NAMES += ["grouped class", "grouped gaussian", "grouped categorical", "grouped poisson"]


@pytest.mark.slow
@pytest.mark.parametrize("name", NAMES)
def test_a_density_has_its_gradient_and_equals_its_pymc_program(densities, name):
    import pymc as pm
    from pytensor.graph import clone_replace

    (density, variables), prefix, twin = densities[name]
    size = len(density.start)
    points = density.start[:, None] + np.random.default_rng(1).normal(0, 0.5, (size, 3))
    logs, gradient = density(points)
    up, down = (density(points[:, :1] + sign * 1e-5 * np.eye(size))[0] for sign in (1, -1))
    close((up - down) / 2e-5, gradient[:, 0], 1e-5)

    drawn = variables({k: np.moveaxis(v, -1, 0) for k, v in density.parameters(points).items()})
    free = [rv for rv in twin.free_RVs if rv.name.startswith(f"{prefix}_")]
    values = []
    for i in range(3):
        given, jacobian = {}, 0.0
        for rv in free:
            key = rv.name.removeprefix(f"{prefix}_").removesuffix("_of_3")
            value = np.asarray(drawn[key][i])
            value = value.reshape(3, -1).T[None] if rv.name.endswith("_of_3") else value
            given[rv] = rv.type.filter_variable(pm.math.constant(value))
            # The density is of logs and logits, and of a mean in units of σ.
            is_mean = key == "standard_mean"
            jacobian += np.log(drawn["standard_variance"][i] ** 0.5 if is_mean else value).sum()
        total = twin[f"{prefix}_likelihood"] + sum(pm.logp(rv, given[rv]).sum() for rv in free)
        values.append(clone_replace(total, given).eval(mode="FAST_COMPILE") + jacobian)
    if hasattr(density, "pin"):
        logs = logs + ((density.pin * density.split(points)[0]).sum(axis=0) ** 2).sum(axis=0) / 2
    close(np.diff(logs), np.diff(values), 1e-6)


@pytest.mark.slow
def test_the_sampler_draws_skewed_and_correlated_numbers_of_any_scale():
    def density(points):
        log_gamma, small, large = points[0], points[1] * 1e3, points[2] / 1e2
        gap = (large - small) / 0.25
        logs = 2 * log_gamma - np.exp(log_gamma) - small**2 / 2 - gap**2 / 8
        return logs, np.array([2 - np.exp(log_gamma), (gap - small) * 1e3, -gap / 1e2])

    settings = {"draws": 500, "tune": 200, "chains": 16, "target_accept": 0.85}
    points, record = sample_chains(density, np.zeros(3), np.random.default_rng(0), **settings)
    laws = stats.loggamma(2), stats.norm(0, 1e-3), stats.norm(0, 1e2 * 1.25**0.5)
    for values, law in zip(points, laws, strict=True):
        assert stats.kstest(values[:, ::5].ravel(), law.cdf).pvalue > 0.01
        close(values.std() / law.std(), 1, 0.04)
    close(np.corrcoef(points[1].ravel(), points[2].ravel())[0, 1], 1.25**-0.5, 0.02)
    close(record["acceptance_rate"].mean(), 0.85, 0.05)
    assert not record["diverging"].any()


def test_the_sampler_reports_a_wall_as_a_divergence_and_never_passes_it():
    def density(points):
        return np.where(points[0] < 1, -(points[0] ** 2) / 2, np.nan), -points

    settings = {"draws": 100, "tune": 0, "chains": 2, "target_accept": 0.8}
    points, record = sample_chains(density, np.zeros(1), np.random.default_rng(0), **settings)
    assert record["diverging"].any()
    assert points.max() < 1
