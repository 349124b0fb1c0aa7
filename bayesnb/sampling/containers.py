"""ArviZ's container, which is InferenceData before version 1 and a DataTree since."""

from collections.abc import Mapping
from typing import Any, TypeAlias

import numpy as np

from bayesnb.support.numerics import Array

# For each variable, its dimensions and its values.
Group: TypeAlias = dict[str, tuple[tuple[str, ...], Array]]


def to_container(groups: Mapping[str, Group], coords: Mapping[str, Any]) -> Any:
    """Wrap the groups. A dimension that `coords` does not label is numbered."""
    import arviz as az
    import xarray as xr

    datasets = {}
    for name, variables in groups.items():
        dataset = xr.Dataset(variables)
        labels = {dim: list(coords.get(dim, range(size))) for dim, size in dataset.sizes.items()}
        datasets[name] = dataset.assign_coords(labels)
    if az.__version__.startswith("0."):
        return az.InferenceData(**datasets)
    return xr.DataTree.from_dict(datasets)


def at_draws(group: Group, picks: Array) -> Group:
    """Keep some draws. `picks` (chains, draws) counts along the chains laid end to end."""
    return {
        name: (dims, values[np.unravel_index(picks, values.shape[:2])])
        for name, (dims, values) in group.items()
    }


def read_group(container: Any, name: str) -> Group:
    return {key: (values.dims, values.values) for key, values in container[name].data_vars.items()}


def read_variables(container: Any, name: str) -> dict[str, Any]:
    """Give a group's labelled arrays, and none if the container has no such group."""
    group = getattr(container, name, None)
    return dict(getattr(group, "data_vars", {}))


def read_posterior(draws: Any) -> dict[str, Any]:
    """Give the arrays of a container's posterior, of that group alone or of `az.extract`."""
    found = read_variables(draws, "posterior") or dict(getattr(draws, "data_vars", {}))
    return {name: _by_chain(x) if "sample" in x.dims else x for name, x in found.items()}


def _by_chain(variable: Any) -> Any:
    """Undo the stacking of chains. A random subset of the draws becomes one chain."""
    index = variable.indexes.get("sample")
    if index is not None and set(index.names) == {"chain", "draw"} and index.is_unique:
        chains, draws = (index.unique(name) for name in index.names)
        if len(chains) * len(draws) == len(index):
            return variable.unstack("sample").sortby(["chain", "draw"])
    variable = variable.drop_vars(["sample", "chain", "draw"], errors="ignore")
    return variable.rename(sample="draw").expand_dims("chain")
