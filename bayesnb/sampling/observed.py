"""Labelled rows as observed variables, in a PyMC model or in predictive draws.

Cells are drawn for their row's real class, and not for a drawn one. Which cells are filled, or past
a hurdle, can depend on the class, and only so are the draws comparable with the real cells. Only a
row with no label takes the class that was drawn for it.
"""

import re
from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np
from scipy import sparse

from bayesnb.families.program import CATEGORICAL, Observed
from bayesnb.sampling import Draws, Membership, Posterior
from bayesnb.sampling.program import CLASS_PREFIX, CLASS_VARIABLE, named_terms
from bayesnb.state import State
from bayesnb.support.blocks import blocks
from bayesnb.support.checks import shown
from bayesnb.support.deferred import pm, pt
from bayesnb.support.numerics import Array
from bayesnb.tables import Table
from bayesnb.tables.target import find_labels, read_partial_labels

OBSERVED_CLASS = "observed_class"
# An observed variable is dense, and this many floats take 800 MB.
MOST_OBSERVED_NUMBERS = 1e8


class Variable(NamedTuple):
    """Observed cells, the prefix of their term, and their dimensions."""

    cells: Observed
    prefix: str
    dims: tuple[str, ...]

    @property
    def size(self) -> int:
        return int(np.prod(self.cells.values.shape))

    @property
    def values(self) -> Array:
        values = self.cells.values
        return values.toarray() if sparse.issparse(values) else values


def observed_variables(state: State, table: Table) -> dict[str, Variable]:
    """Name the variables. One that is not a value a row has a dimension of its own."""
    variables: dict[str, Variable] = {}
    for prefix, term in named_terms(state).items():
        for cells in term.observed(table):
            name = stem = "observed_" + re.sub(r"[\W_]+", "_", cells.name).strip("_")
            times = 1
            while name in variables or name == OBSERVED_CLASS:
                name = f"{stem}_{(times := times + 1)}"
            whole = np.array_equal(cells.rows, np.arange(table.n_rows))
            first = "row" if whole else name.replace("observed", "row", 1)
            dims = (first, f"{prefix}_{cells.axis}") if cells.axis else (first,)
            variables[name] = Variable(cells, prefix, dims)
    return variables


def row_coordinates(variables: dict[str, Variable], n_rows: int) -> dict[str, Sequence[Any]]:
    """Label cells by their rows' positions. Where a row has several, they are just counted."""
    coords: dict[str, Sequence[Any]] = {"row": range(n_rows)}
    for cells, _, dims in variables.values():
        rows = cells.rows
        coords[dims[0]] = rows.tolist() if np.diff(rows).all() else range(len(rows))
    return coords


def read_classes(state: State, table: Table, y: Any) -> Array:
    """Give each row's position among the classes, which is negative if it has no label."""
    labels = state.classes.labels
    _, target, found = read_partial_labels(table, y, None, labels)
    positions = find_labels(labels, found)
    if (positions < 0).any():
        label = found[positions < 0][0]
        raise ValueError(f"y holds {shown(label)}, a class that the model has not learned.")
    return np.append(positions, -1).astype(np.int32)[target.codes]


def build_observed(posterior: Posterior, table: Table | None, y: Any) -> Any:
    """Write the priors, and then the rows: each has a class, and its cells depend on that."""

    def data(name: str, values: Array, dims: Any) -> dict[str, Any]:
        # PyMC would store whole numbers in 32 bits.
        values = values.astype(float) if np.abs(values).max() >= 2**31 else values
        held = pm.Data(name.replace("observed", "data", 1), values, dims=dims)
        return {"observed": held, "dims": dims}

    if table is None:
        raise ValueError("y was given without X. Give both, X alone, or neither.")
    state, hierarchies, members = posterior.within, posterior.hierarchies, posterior.members(table)
    if ((classes := read_classes(state, table, y)) < 0).any():
        raise ValueError(
            f"Row {classes.argmin()} has no label, so its cells cannot be observed variables. Give "
            "the labelled rows alone, or use to_pymc() of an MCMCNaiveBayes fitted on all of them."
        )
    variables = observed_variables(state, table)
    _check_observable(variables)
    prior = np.array(state.classes.dirichlet.prior[:, 0])
    coords = posterior.coordinates() | members.coordinates()
    with pm.Model(coords=coords | row_coordinates(variables, table.n_rows)) as model:
        parameters = {}
        for prefix, hierarchy in hierarchies.items():
            own = hierarchy.add_groups(prefix, hierarchy.add_priors(prefix), len(members.labels))
            parameters[prefix] = {name: values.flatten(2) for name, values in own.items()}
        if hierarchies:
            group = pm.Data("data_group", members.codes, dims="row")
        if CLASS_PREFIX in hierarchies:
            shares = model[f"group_{CLASS_VARIABLE}"][group]
        elif state.classes.fixed or len(prior) == 1:
            shares = pm.Data(CLASS_VARIABLE, prior / prior.sum(), dims="class")
        else:
            shares = pm.Dirichlet(CLASS_VARIABLE, prior, dims="class")
        for prefix, term in named_terms(state).items():
            if prefix not in hierarchies:
                parameters[prefix] = term.add_priors(prefix)
        y = pm.Data("data_class", classes, dims="row")
        pm.Categorical(OBSERVED_CLASS, p=shares, observed=y, dims="row")
        for name, variable in variables.items():
            cells, prefix, dims = variable
            own = y + len(prior) * group if prefix in hierarchies else y
            own = own if dims[0] == "row" else own[cells.rows]
            arguments = cells.arguments(parameters[prefix], own, pt)
            cells.law.add(name, *arguments, **data(name, variable.values, dims))
    return model


def _check_observable(variables: dict[str, Variable]) -> None:
    for variable in variables.values():
        if not variable.cells.drawable:
            fault = "has counts that are not whole numbers"
        elif variable.size > MOST_OBSERVED_NUMBERS:
            fault = f"is {variable.size:,} numbers, past the limit of {MOST_OBSERVED_NUMBERS:,.0f}"
        else:
            continue
        raise ValueError(
            f"{shown(variable.cells.name)} {fault}, so it cannot be an observed variable. Use "
            "to_pymc() with no rows, which works from the statistics."
        )


def predictive_draws(
    variables: dict[str, Variable],
    classes: Array,
    members: Membership,
    drawn: Draws,
    rng: np.random.Generator,
) -> dict[str, Array]:
    """Draw a data set for each draw of the parameters."""
    draws, n_groups, n_classes = drawn.shares.shape
    data = {OBSERVED_CLASS: np.empty((draws, len(classes)), np.int64)}
    for part in blocks(draws, len(classes) * n_classes, 2**20):
        data[OBSERVED_CLASS][part] = CATEGORICAL.draw(rng, drawn.shares[part][:, members.codes])
    for name, variable in variables.items():
        cells, parts, varies = variable.cells, [], variable.prefix in drawn.varying
        width, first = n_classes * n_groups**varies, n_classes * members.codes[cells.rows] * varies
        # A parameter that the classes share, such as ν, is repeated for each.
        theta = {
            key: np.broadcast_to(np.atleast_3d(values), (*values.shape[:2], width))
            for key, values in drawn.parameters[variable.prefix].items()
            if values.ndim <= 3
        }
        levels, real = max(values.shape[1] for values in theta.values()), classes[cells.rows]
        for part in blocks(draws, len(cells.rows) * levels, 2**22):
            own = first + np.where(real < 0, data[OBSERVED_CLASS][part, cells.rows], real)
            # Each draw's classes are laid after the last one's, as if they were more classes.
            own += width * np.arange(len(own))[:, None]
            joined = {key: np.concatenate(values[part], axis=1) for key, values in theta.items()}
            parts.append(cells.law.draw(rng, *cells.arguments(joined, own, np)))
        data[name] = np.concatenate(parts)
    return data
