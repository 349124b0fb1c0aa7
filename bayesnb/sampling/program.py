"""The names in a fitted state's probabilistic program, and its PyMC model on the statistics."""

from collections import Counter
from collections.abc import Sequence
from typing import Any

import numpy as np

from bayesnb.families.contract import FamilyTerm, Parameters
from bayesnb.sampling.containers import Group
from bayesnb.state import State
from bayesnb.state.classes import Classes
from bayesnb.support.checks import listed
from bayesnb.support.deferred import pm, pt
from bayesnb.support.numerics import log
from bayesnb.tables import Table

CLASS_PREFIX, CLASS_VARIABLE = "class", "class_probability"
# At the default of 4,000 draws, a term with this many probabilities holds 64 MB of them.
MOST_SAMPLED_COUNTS = 2000


def named_terms(state: State) -> dict[str, FamilyTerm]:
    """Name each term by its family. Column names go in coordinates, where any text is allowed."""
    named, times = {}, Counter[str]()
    for term in state.parts():
        name = type(term.family).__name__.lower()
        times[name] += 1
        named[name if times[name] == 1 else f"{name}{times[name]}"] = term
    return named


def coordinates(state: State, table: Table | None = None) -> dict[str, Sequence[Any]]:
    labels: Any = state.classes.labels.tolist()
    coords = {"class": labels if len(set(map(type, labels))) == 1 else list(map(repr, labels))}
    for prefix, term in named_terms(state).items():
        coords |= term.coordinates(prefix)
    return coords | ({} if table is None else {"row": range(table.n_rows)})


def too_large_to_sample(state: State) -> tuple[str, ...]:
    """Name the conjugate terms with too many probabilities to draw. Refuse any other such term."""
    closed = []
    for prefix, term in named_terms(state).items():
        levels = sum(len(labels) for axis, labels in term.axes().values() if axis == "level")
        if term.conjugate and levels * term.n_classes > MOST_SAMPLED_COUNTS:
            closed.append(prefix)
        elif levels > MOST_SAMPLED_COUNTS:
            raise ValueError(
                f"{listed(term.names)} has {levels:,} levels or words, and "
                f"HierarchicalDirichlet can sample at most {MOST_SAMPLED_COUNTS:,}. Give it a "
                'Dirichlet prior, or smoothing="evidence", and it stays in closed form.'
            )
    return tuple(closed)


def build_pymc(state: State, table: Table | None = None, leave_out: Sequence[str] = ()) -> Any:
    """Write the priors, the likelihood of the statistics, and the probabilities of any `table`.

    `leave_out` names terms, or `CLASS_VARIABLE`. The rest have the same posterior without them.
    """
    with pm.Model(coords=coordinates(state, table)) as model:
        logs = add_class_shares(state.classes, fixed=CLASS_VARIABLE in leave_out)
        if CLASS_VARIABLE in model.named_vars:
            pm.Potential("class_likelihood", (state.classes.counts * logs).sum())
        terms = {name: term for name, term in named_terms(state).items() if name not in leave_out}
        parameters = {prefix: term.to_pymc(prefix) for prefix, term in terms.items()}
        if table is not None:
            parameters = {p: term.complete_program(p, parameters[p]) for p, term in terms.items()}
            add_proba(symbolic_joint(logs, terms, parameters, table))
    return model


def add_class_shares(classes: Classes, fixed: bool = False) -> Any:
    """Add the class probabilities to the open model unless they are fixed, and give their logs."""
    prior = np.array(classes.dirichlet.prior[:, 0])
    if fixed or classes.fixed or len(classes) == 1:
        return pt.as_tensor(log(prior / prior.sum()))
    return pt.log(pm.Dirichlet(CLASS_VARIABLE, prior, dims="class"))


def symbolic_joint(
    logs: Any, terms: dict[str, FamilyTerm], parameters: dict[str, Parameters], table: Table
) -> Any:
    """Give log p(row, class | θ) as a tensor (rows, classes), from the log class shares."""
    each = (
        term.log_likelihood(parameters[p], term.encoded(table), pt) for p, term in terms.items()
    )
    return sum(each, logs + np.zeros((table.n_rows, 1)))


def add_proba(joint: Any) -> None:
    pm.Deterministic("proba", pt.special.softmax(joint, axis=1), dims=("row", "class"))


def as_variables(prefix: str, term: FamilyTerm, parameters: Parameters, chains: int) -> Group:
    """Label a term's draws (draws, axis, classes) as ArviZ's (chain, draw, axis, class)."""
    variables: Group = {}
    for name, (axis, _) in term.axes().items():
        values, dims = parameters[name], ("chain", "draw", f"{prefix}_{axis}", "class")
        shape = chains, len(values) // chains, *values.shape[1:]
        variables[f"{prefix}_{name}"] = dims, values.reshape(shape)
    return variables


def draws_of(posterior: Group, prefix: str) -> Parameters:
    """Collect one term's variables, with chains laid end to end."""
    return {
        name.removeprefix(f"{prefix}_"): x.reshape(x.shape[0] * x.shape[1], *x.shape[2:])
        for name, (_, x) in posterior.items()
        if name.startswith(f"{prefix}_")
    }
