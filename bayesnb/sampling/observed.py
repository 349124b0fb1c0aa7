"""Labelled rows as observed variables, in a PyMC model or in predictive draws.

Cells are drawn for their row's real class, and not for a drawn one. Which cells are filled, or past
a hurdle, can depend on the class, and only so are the draws comparable with the real cells.
"""

import re
from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np
from scipy import sparse

from bayesnb.families.interfaces import Parameters
from bayesnb.families.observed import CATEGORICAL, Observed
from bayesnb.models.state import State
from bayesnb.sampling.program import CLASS_VARIABLE, coordinates, named_terms
from bayesnb.support.blocks import blocks
from bayesnb.support.checks import shown
from bayesnb.support.numerics import Array
from bayesnb.tables.table import Table

OBSERVED_CLASS = "observed_class"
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
        coords[dims[0]] = (
            cells.rows.tolist() if np.diff(cells.rows).all() else range(len(cells.rows))
        )
    return coords


def build_observed(state: State, table: Table, classes: Array) -> Any:
    """Write the priors, and then the rows: each has a class, and its cells depend on that."""
    import pymc as pm
    import pytensor.tensor as pt

    def data(name: str, values: Array, dims: Any) -> dict[str, Any]:
        # PyMC would store whole numbers in 32 bits.
        values = values.astype(float) if np.abs(values).max() >= 2**31 else values
        held = pm.Data(name.replace("observed", "data", 1), values, dims=dims)
        return {"observed": held, "dims": dims}

    variables = observed_variables(state, table)
    _check_observable(variables)
    prior = np.array(state.classes.dirichlet.prior[:, 0])
    with pm.Model(coords=coordinates(state) | row_coordinates(variables, table.n_rows)) as model:
        if state.classes.fixed or len(prior) == 1:
            shares = pm.Data(CLASS_VARIABLE, prior / prior.sum(), dims="class")
        else:
            shares = pm.Dirichlet(CLASS_VARIABLE, prior, dims="class")
        parameters = {name: term.add_priors(name) for name, term in named_terms(state).items()}
        y = pm.Data("data_class", classes, dims="row")
        pm.Categorical(OBSERVED_CLASS, p=shares, observed=y, dims="row")
        for name, variable in variables.items():
            cells, prefix, dims = variable
            own = y if dims[0] == "row" else y[cells.rows]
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
    shares: Array,
    parameters: dict[str, Parameters],
    rng: np.random.Generator,
) -> dict[str, Array]:
    """Draw a data set for each draw of `shares` (draws, classes) and of the parameters."""
    draws, n_classes = shares.shape
    drawn = {OBSERVED_CLASS: np.empty((draws, len(classes)), np.int64)}
    for part in blocks(draws, len(classes) * n_classes, 2**20):
        of_rows = shares[part, None].repeat(len(classes), axis=1)
        drawn[OBSERVED_CLASS][part] = CATEGORICAL.draw(rng, of_rows)
    for name, variable in variables.items():
        cells, theta, parts = variable.cells, parameters[variable.prefix], []
        levels = max(values.shape[1] for values in theta.values())
        for part in blocks(draws, len(cells.rows) * levels, 2**22):
            # Each draw's classes are laid after the last one's, as if they were more classes.
            own = classes[cells.rows] + n_classes * np.arange(len(shares[part]))[:, None]
            joined = {key: np.concatenate(values[part], axis=1) for key, values in theta.items()}
            parts.append(cells.law.draw(rng, *cells.arguments(joined, own, np)))
        drawn[name] = np.concatenate(parts)
    return drawn
