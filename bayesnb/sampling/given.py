"""Read the draws that a user brings: find each variable, and align it by its labels."""

import re
from collections.abc import Mapping, Sequence
from dataclasses import replace
from typing import Any

import numpy as np
import pandas as pd

from bayesnb.models.state import State
from bayesnb.sampling.containers import Group, read_posterior, read_variables
from bayesnb.sampling.convergence import check_draws
from bayesnb.sampling.posterior import SampledPosterior, draws_of
from bayesnb.sampling.program import CLASS_VARIABLE, coordinates, named_terms
from bayesnb.support.checks import listed, shown
from bayesnb.support.numerics import Array

SAMPLE = "chain", "draw"


def given_posterior(state: State, idata: Any) -> SampledPosterior:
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
        for name, rule in term.faults(draws_of(posterior, prefix)):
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
    return SampledPosterior(state, groups, (), drawn_shares=shares, given=True)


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
