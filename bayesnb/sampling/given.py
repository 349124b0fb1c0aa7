"""Read the draws that a user brings: find each variable, and align it by its labels."""

import re
from collections.abc import Mapping, Sequence
from dataclasses import replace
from typing import Any

import numpy as np
import pandas as pd
from scipy import stats

from bayesnb.sampling.containers import Group, read_posterior, read_variables
from bayesnb.sampling.exact import simulate
from bayesnb.sampling.nuts import check_draws
from bayesnb.sampling.observed import OBSERVED_CLASS, observed_variables
from bayesnb.sampling.program import CLASS_VARIABLE, coordinates, draws_of, named_terms
from bayesnb.sampling.sampled import SampledPosterior
from bayesnb.state import State
from bayesnb.support.checks import listed, shown, warn
from bayesnb.support.deferred import pm
from bayesnb.support.numerics import Array

SAMPLE = "chain", "draw"
# A sampler may work in single precision, so log likelihoods this close are the same.
LIKELIHOOD_TOLERANCE = 1e-3
# Draws differ from the closed form's if a parameter's mean moves by this many deviations, or its
# deviation grows by this factor. At 400 effective draws, chance moves them by 0.05 and 4%.
FAR_MEAN, WIDE_DEVIATION = 1.0, 1.25
# A variable is part of a prior if the few others nearest to it explain most of its variance.
NEAREST_VARIABLES, EXPLAINED_SHARE = 5, 0.5


def given_posterior(state: State, idata: Any) -> SampledPosterior:
    """Check draws of all the state's parameters, and keep them to predict from."""
    drawn = read_posterior(idata)
    sizes = next((v.sizes for v in drawn.values() if set(SAMPLE) <= set(v.dims)), None)
    if sizes is None or not sizes["chain"] * sizes["draw"]:
        raise ValueError(
            'idata must have a group "posterior" with draws by chain and draw, as pm.sample '
            "returns, or be that group, or az.extract(idata, keep_dataset=True); "
            f"got {type(idata).__name__} with none."
        )
    shape = sizes["chain"], sizes["draw"]
    # pm.do turns a variable that it sets to a number into constant data.
    found, coords = read_variables(idata, "constant_data") | drawn, coordinates(state)

    def read(name: str, *dims: str) -> tuple[tuple[str, ...], Array]:
        # Where a variable's replacement is made from it, pm.do names the result so.
        key = f"do_{name}" if f"do_{name}" in found else name
        if key not in found:
            raise ValueError(
                f"The posterior lacks the variable {shown(name)}, with dimensions {listed(dims)}. "
                f"It has {listed(drawn)}. If yours has another name, add a pm.Deterministic."
            )
        values = _aligned(found[key], {dim: coords[dim] for dim in dims})
        if not np.isfinite(values).all():
            raise ValueError(f"The draws of {shown(key)} must be finite.")
        return (*SAMPLE, *dims), np.broadcast_to(values, shape + values.shape[2:]).copy()

    posterior: Group = {}
    for prefix, term in named_terms(state).items():
        for name, (axis, _) in term.axes().items():
            posterior[f"{prefix}_{name}"] = read(f"{prefix}_{name}", f"{prefix}_{axis}", "class")
        for name, rule in term.out_of_range(draws_of(posterior, prefix)):
            raise ValueError(f"The draws of '{prefix}_{name}' must {rule}.")

    shares, classes = None, state.classes
    if CLASS_VARIABLE in found or not (classes.fixed or len(classes) == 1):
        posterior[CLASS_VARIABLE] = read(CLASS_VARIABLE, "class")
        shares = posterior[CLASS_VARIABLE][1].reshape(-1, len(classes))
        if (shares < 0).any() or not np.allclose(shares.sum(axis=1), 1, atol=1e-4):
            raise ValueError(f"The draws of '{CLASS_VARIABLE}' must not be negative, and sum to 1.")
        mean = shares.mean(axis=0)
        state = replace(state, classes=classes.with_prior(mean / mean.sum()))
    if not posterior:
        raise ValueError("This model has no parameters to take from the posterior.")

    groups = {"posterior": posterior}
    statistics: Group = {
        name: (SAMPLE, variable.values.copy())
        for name, variable in read_variables(idata, "sample_stats").items()
        if (variable.dims, variable.shape) == (SAMPLE, shape) and variable.dtype.kind in "biuf"
    }
    if statistics:
        groups["sample_stats"] = statistics
    check_draws(groups, coords)
    given = SampledPosterior(state, groups, (), drawn_shares=shares, given=True)
    _check_likelihood(given, idata, drawn)
    return given


def _check_likelihood(given: SampledPosterior, idata: Any, drawn: dict[str, Any]) -> None:
    """Warn of signs that the draws come from a model with another likelihood."""
    agrees = _compare_log_likelihoods(given, idata)
    if differing := [name for name, same in agrees.items() if not same]:
        sign = f"The log likelihood of {listed(differing)} is not this model's at these draws."
    elif agrees and set(read_variables(idata, "observed_data")) <= {OBSERVED_CLASS, *agrees}:
        return
    elif (extra := _extra_parameters(given, drawn)) and _far_from_closed_form(given):
        sign = (
            f"The draws hold {listed(extra)}, by class, which this model has no use for: a sign of "
            "another likelihood. pm.compute_log_likelihood(idata) lets with_posterior make sure."
        )
    else:
        return
    warn(
        f"{sign} Only priors may change, since predictions use each column's own family. For "
        "another likelihood, give MCMCNaiveBayes a Distribution as the column's family."
    )


def _compare_log_likelihoods(given: SampledPosterior, idata: Any) -> dict[str, bool]:
    """Say whether each log likelihood that can be matched to a column is ours at one draw."""
    theirs, data = (read_variables(idata, group) for group in ("log_likelihood", "observed_data"))
    classes = data.get(OBSERVED_CLASS, read_variables(idata, "constant_data").get("data_class"))
    if classes is None or not (theirs.keys() & data.keys()) - {OBSERVED_CLASS}:
        return {}
    # Any rows will do to learn each column's law and its arguments.
    X, _ = simulate(given, 200, "posterior", np.random.default_rng(0))
    agrees, table = {}, given.state.read(X, "NaiveBayes")
    for ours, (cells, prefix, _) in observed_variables(given.state, table).items():
        name = ours if ours in theirs else cells.name
        if name not in theirs or name not in data or cells.axis or len(cells.rows) > len(X):
            continue
        logs, x = theirs[name].values, data[name]
        rows = np.arange(x.size) if x.size == classes.size else x.indexes.get(f"row{ours[8:]}")
        if rows is None or logs.shape != (*given.shape, len(rows)):
            continue
        theta = {key: values[0] for key, values in given.sampled[prefix][1].items()}
        with pm.Model(model=None):
            law = cells.law.add(ours, *cells.arguments(theta, classes.values[rows].astype(int), np))
        expected = pm.logp(law, x.values).eval(mode="FAST_COMPILE")
        agrees[name] = np.allclose(logs[0, 0], expected, LIKELIHOOD_TOLERANCE, LIKELIHOOD_TOLERANCE)
    return agrees


def _extra_parameters(given: SampledPosterior, drawn: dict[str, Any]) -> list[str]:
    """Name the user's variables that vary by class, and are not ours in another form."""
    labels, ours = given.coordinates()["class"], given.groups["posterior"]
    ranks, extra = {}, []
    for name, variable in drawn.items():
        if set(SAMPLE) <= set(variable.dims) and "row" not in variable.dims:
            ranks[name] = variable.transpose(*SAMPLE, ...).values.reshape(given.n_draws, -1)
            by_class = (
                _order(variable, d, labels) is not None for d in variable.dims if d not in SAMPLE
            )
            if name.removeprefix("do_") not in ours and any(by_class):
                extra.append(name)
    if not extra:
        return []
    ranks = {name: stats.rankdata(x, axis=0) - (len(x) + 1) / 2 for name, x in ranks.items()}
    others = np.hstack([np.zeros((given.n_draws, 1)), *(ranks[n] for n in ranks if n not in extra)])

    def follows(x: Array) -> bool:
        nearest = others[:, np.argsort(-np.abs(x @ others))[:NEAREST_VARIABLES]]
        left = x - nearest @ np.linalg.lstsq(nearest, x)[0]
        return left @ left <= (1 - EXPLAINED_SHARE) * (x @ x)

    return [name for name in extra if not any(map(follows, ranks[name].T))]


def _far_from_closed_form(given: SampledPosterior) -> bool:
    """A hyperprior that does not follow our parameters hardly moves them. A likelihood does."""
    rng = np.random.default_rng(0)
    for term, theirs in given.sampled.values():
        for name, ours in term.draw_parameters(max(given.n_draws, 400), rng, "posterior").items():
            shift, spread = theirs[name].mean(axis=0) - ours.mean(axis=0), ours.std(axis=0)
            wider = theirs[name].std(axis=0) > WIDE_DEVIATION * spread
            if (wider | (np.abs(shift) > FAR_MEAN * spread)).any():
                return True
    return False


def _aligned(variable: Any, wanted: Mapping[str, Sequence[Any]]) -> Array:
    """Put a variable's axes, and the labels along them, in the model's order."""
    variable = variable.expand_dims([dim for dim in SAMPLE if dim not in variable.dims])
    spare = [dim for dim in variable.dims if dim not in SAMPLE]
    need = ", ".join(f"{dim} ({len(labels)})" for dim, labels in wanted.items())
    has = ", ".join(f"{dim} ({variable.sizes[dim]})" for dim in spare) or "none"
    misshapen = f"{shown(variable.name)} must have the dimensions {need}, but has {has}."
    if len(spare) != len(wanted):
        raise ValueError(misshapen)
    orders = {}
    for axis, labels in wanted.items():
        fitting = (dim for dim in spare if _order(variable, dim, labels) is not None)
        dim = axis if axis in spare else next((d for d in fitting if d not in wanted), None)
        if dim is None:
            raise ValueError(f"{misshapen} The labels of {axis} are {listed(labels)}.")
        orders[dim] = _order(variable, dim, labels)
        if orders[dim] is None:
            raise ValueError(
                f"Along {axis}, {shown(variable.name)} must have the labels {listed(labels)}, "
                f"but has {listed(variable[dim].values.tolist())}."
            )
        spare.remove(dim)
    return variable.isel(orders).transpose(*SAMPLE, *orders).values.astype(float)


def _order(variable: Any, dim: str, labels: Sequence[Any]) -> Array | None:
    """Find where each label is along a dimension. One with no labels goes by position."""
    if variable.sizes[dim] != len(labels):
        return None
    theirs, ours = (pd.Index(list(each)).map(str) for each in (variable.get_index(dim), labels))
    if theirs.is_unique and set(theirs) == set(ours):
        return theirs.get_indexer(ours)
    # PyMC numbers the entries of a dimension that it had to name itself.
    unlabelled = dim not in variable.indexes or re.search(r"_dim_\d+$", dim)
    return np.arange(len(labels)) if unlabelled or theirs.equals(ours) else None
