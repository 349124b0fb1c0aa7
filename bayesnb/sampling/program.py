"""A fitted state as a probabilistic program: a PyMC model, exact draws, or simulated rows."""

from collections import Counter
from collections.abc import Sequence
from typing import Any

import numpy as np
import pandas as pd

from bayesnb.families.interfaces import HasProgram, Parameters
from bayesnb.models.state import State
from bayesnb.sampling.containers import Group, to_container
from bayesnb.support.blocks import blocks
from bayesnb.support.checks import listed
from bayesnb.support.numerics import Array, log
from bayesnb.tables.table import Table

CLASS_VARIABLE = "class_probability"
MOST_DRAWN_NUMBERS = 2.5e8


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


def exact_draws(
    state: State,
    rows: tuple[Table, Array] | None,
    chains: int,
    draws: int,
    rng: np.random.Generator,
) -> Any:
    """Draw every parameter from its posterior; given rows and classes, log p(x, y | θ) too."""
    terms, total = named_terms(state), chains * draws
    size = sum(len(names) for term in terms.values() for _, names in term.axes().values())
    numbers = total * (size * len(state.classes) + (rows[0].n_rows if rows else 0))
    if numbers > MOST_DRAWN_NUMBERS:
        raise ValueError(
            f"{total:,} draws of this model are {numbers:,} numbers, past the limit of "
            f"{MOST_DRAWN_NUMBERS:,.0f}. Ask for fewer draws or rows, or use posterior(column)."
        )
    shares = state.classes.draw_probabilities(total, rng, "posterior")
    parameters = {
        name: term.draw_parameters(total, rng, "posterior") for name, term in terms.items()
    }
    posterior: Group = {}
    if not state.classes.fixed:
        posterior[CLASS_VARIABLE] = ("chain", "draw", "class"), shares.reshape(chains, draws, -1)
    for prefix, term in terms.items():
        posterior |= as_variables(prefix, term, parameters[prefix], chains)
    groups = {"posterior": posterior}
    if rows is not None:
        table, own = rows
        logs = log(shares[:, own])
        for part in blocks(table.n_rows, total * len(state.classes), 2**21):
            for prefix, term in terms.items():
                scores = term.log_likelihood(parameters[prefix], term.encode(table.rows(part)), np)
                logs[:, part] += scores[:, np.arange(scores.shape[1]), own[part]]
        groups["log_likelihood"] = {
            "rows": (("chain", "draw", "row"), logs.reshape(chains, draws, -1))
        }
    return to_container(groups, coordinates(state))


def simulate(state: State, rows: int, source: str, rng: np.random.Generator) -> tuple[Any, Array]:
    """Draw the parameters once, then rows from them."""
    shares = state.classes.draw_probabilities(1, rng, source)[0]
    classes = rng.choice(len(shares), rows, p=shares)
    cells: dict[Any, Any] = {}
    for term in named_terms(state).values():
        theta = {name: values[0] for name, values in term.draw_parameters(1, rng, source).items()}
        cells |= term.simulate(theta, classes, rng, state.classes.counts.sum())
    nothing = np.full(rows, np.nan)
    X = pd.DataFrame({column: cells.get(column, nothing) for column in state.schema.columns})
    X = X.infer_objects()
    return (X if state.schema.named else X.to_numpy()), state.classes.labels[classes]
