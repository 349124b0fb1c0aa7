"""The names in a fitted state's probabilistic program, and its PyMC model on the statistics."""

from collections import Counter
from collections.abc import Sequence
from typing import Any

import numpy as np

from bayesnb.families.interfaces import HasProgram, Parameters
from bayesnb.models.state import State
from bayesnb.sampling.containers import Group
from bayesnb.support.checks import listed
from bayesnb.support.numerics import log
from bayesnb.tables.table import Table

CLASS_VARIABLE = "class_probability"


def named_terms(state: State) -> dict[str, HasProgram]:
    """Name each term by its family. Column names go in coordinates, where any text is allowed."""
    named, times = {}, Counter[str]()
    for term in state.parts():
        if not isinstance(term, HasProgram):
            raise TypeError(f"{term.family!r}, for {listed(term.columns)}, has no program.")
        name = type(term.family).__name__.lower()
        times[name] += 1
        named[name if times[name] == 1 else f"{name}{times[name]}"] = term
    return named


def coordinates(state: State) -> dict[str, Sequence[Any]]:
    labels = state.classes.labels.tolist()
    coords = {"class": labels if len(set(map(type, labels))) == 1 else list(map(repr, labels))}
    for prefix, term in named_terms(state).items():
        coords |= {f"{prefix}_{axis}": names for axis, names in term.axes().values()}
        if not term.conjugate:
            coords[f"{prefix}_column"] = list(map(str, term.names))
    return dict(coords)


def build_pymc(state: State, table: Table | None = None, leave_out: Sequence[str] = ()) -> Any:
    import pymc as pm
    import pytensor.tensor as pt

    classes = state.classes
    prior = np.array(classes.dirichlet.prior[:, 0])
    with pm.Model(coords=coordinates(state)) as model:
        if classes.fixed or len(classes) == 1:
            logs = pt.as_tensor(log(prior / prior.sum()))
        else:
            logs = pt.log(pm.Dirichlet(CLASS_VARIABLE, prior, dims="class"))
            pm.Potential("class_likelihood", (classes.counts * logs).sum())
        terms = {name: term for name, term in named_terms(state).items() if name not in leave_out}
        parameters = {prefix: term.to_pymc(prefix) for prefix, term in terms.items()}
        if table is not None:
            joint = logs + np.zeros((table.n_rows, 1))
            for prefix, term in terms.items():
                joint = joint + term.log_likelihood(parameters[prefix], term.encoded(table), pt)
            model.add_coord("row", range(table.n_rows))
            pm.Deterministic("proba", pt.special.softmax(joint, axis=1), dims=("row", "class"))
    return model


def as_variables(prefix: str, term: HasProgram, parameters: Parameters, chains: int) -> Group:
    """Label a term's draws (draws, axis, classes) as ArviZ's (chain, draw, axis, class)."""
    variables: Group = {}
    for name, (axis, _) in term.axes().items():
        values = parameters[name]
        shape = chains, len(values) // chains, *values.shape[1:]
        variables[f"{prefix}_{name}"] = (
            ("chain", "draw", f"{prefix}_{axis}", "class"),
            values.reshape(shape),
        )
    return variables
