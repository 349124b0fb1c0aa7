"""Draws from any posterior and from its prior: ArviZ's groups, or one simulated data set."""

from typing import Any

import numpy as np
import pandas as pd

from bayesnb.families.program import CATEGORICAL
from bayesnb.sampling import Draws, Membership, Posterior
from bayesnb.sampling.containers import Group, at_draws, to_container
from bayesnb.sampling.observed import (
    OBSERVED_CLASS,
    observed_variables,
    predictive_draws,
    read_classes,
    row_coordinates,
)
from bayesnb.sampling.program import named_terms
from bayesnb.state import State
from bayesnb.support.blocks import blocks
from bayesnb.support.checks import check_choice, check_whole
from bayesnb.support.indexing import is_own
from bayesnb.support.numerics import Array, log
from bayesnb.tables import Table

# This many floats take 2 GB.
MOST_DRAWN_NUMBERS = 2.5e8
# The prior and each predictive get fewer draws than the posterior, if need be, to stay in 80 MB.
MOST_CHECK_NUMBERS = 10_000_000
# ArviZ 1 refuses a row whose draws all round to probability 1, so they are kept apart by this much.
LEAST_DOUBT = 1e-12


def to_arviz(
    posterior: Posterior,
    table: Table | None,
    y: Any,
    picks: Array,
    rng: np.random.Generator,
    log_likelihood: str,
) -> Any:
    """Draw the prior, the posterior at `picks` (chains, draws), and the groups about any rows."""
    check_choice("log_likelihood", log_likelihood, ("joint", "conditional"))
    conditional = log_likelihood == "conditional"
    state, members = posterior.within, posterior.members(table)
    if table is None and (conditional or y is not None):
        raise ValueError("Give both X and y for a log likelihood, or neither.")
    classes = np.zeros(0, int) if table is None else read_classes(state, table, y)
    if conditional and (classes < 0).all():
        raise ValueError('The "conditional" log likelihood scores labels, and no row has one.')
    (chains, draws), total = picks.shape, picks.size
    size = len(state.classes) * sum(
        len(names) * len(members.labels) ** (prefix in posterior.hierarchies)
        for prefix, term in named_terms(state).items()
        for _, names in term.axes().values()
    )
    numbers = total * (size + len(classes))
    if numbers > MOST_DRAWN_NUMBERS:
        raise ValueError(
            f"{total:,} draws of this model are {numbers:,} numbers, past the limit of "
            f"{MOST_DRAWN_NUMBERS:,.0f}. Ask for fewer draws or rows, or use posterior(column)."
        )

    def affordable(numbers_a_draw: int) -> int:
        return min(draws, max(1, MOST_CHECK_NUMBERS // max(1, chains * numbers_a_draw)))

    sources = {"posterior": posterior.draw("posterior", picks, members, rng)}
    sources["prior"] = posterior.draw("prior", picks[:, : affordable(size)], members, rng)
    fitted = {name: at_draws(group, picks) for name, group in posterior.groups.items()}
    groups = fitted | {source: drawn.variables(state) for source, drawn in sources.items()}
    groups["posterior"] = fitted["posterior"] | groups["posterior"]
    coords = posterior.coordinates() | members.coordinates()
    if table is None:
        return to_container(groups, coords)

    logs = _log_likelihood(state, sources["posterior"], table, classes, members, conditional)
    if conditional:
        logs = np.minimum(logs, -LEAST_DOUBT * rng.random((total, 1)))
    groups["log_likelihood"] = {"rows": (("chain", "draw", "row"), logs.reshape(chains, draws, -1))}
    variables = {
        name: variable
        for name, variable in observed_variables(state, table).items()
        if variable.cells.drawable and variable.size * chains <= MOST_CHECK_NUMBERS
    }
    observed: Group = {name: (each.dims, each.values) for name, each in variables.items()}
    if len(labelled := np.flatnonzero(classes >= 0)):
        dim = "row" if len(labelled) == len(classes) else "row_class"
        observed = {OBSERVED_CLASS: ((dim,), classes[labelled])} | observed
        coords[dim] = labelled.tolist()
    groups["observed_data"] = observed
    fewer = affordable(table.n_rows + sum(variable.size for variable in variables.values()))
    for source, drawn in sources.items():
        data = predictive_draws(variables, classes, members, drawn.first(fewer), rng)
        data[OBSERVED_CLASS] = data[OBSERVED_CLASS][:, labelled]
        groups[f"{source}_predictive"] = {
            name: (("chain", "draw", *dims), drawn.by_chain(data[name]))
            for name, (dims, _) in observed.items()
        }
    return to_container(groups, coords | row_coordinates(variables, table.n_rows))


def _log_likelihood(
    state: State, drawn: Draws, table: Table, classes: Array, members: Membership, conditional: bool
) -> Array:
    """Return log p(x, y | θ), or log p(y | x, θ): (draws, rows). An unknown y is summed out.

    Leaving a row out reweights the draws by 1 / p(x, y | θ), so the left-out p(y | x) is
    E[p(x, y | θ) / p(x, y | θ)] / E[p(x | θ) / p(x, y | θ)] = 1 / E[1 / p(y | x, θ)]. That is
    what ArviZ estimates from the conditional one, with no other weights.
    """
    logs = np.empty((len(drawn.shares), table.n_rows))
    for group in np.unique(members.codes).tolist():
        rows, (shares, parameters) = np.flatnonzero(members.codes == group), drawn.of_group(group)
        for part in blocks(len(rows), shares.size, 2**21):
            block, own = table.rows(rows[part]), classes[rows[part]]
            joint = log(shares)[:, None].repeat(len(own), axis=1)
            for prefix, term in named_terms(state).items():
                joint += term.log_likelihood(parameters[prefix], term.encode(block), np)
            found = joint[:, np.arange(len(own)), own]
            found[:, own < 0] = np.logaddexp.reduce(joint[:, own < 0], axis=2)
            if conditional:
                # By the odds against, a probability near 1 keeps its digits.
                possible = is_own(own, len(state.classes)) | (own < 0)[:, None]
                others = np.logaddexp.reduce(np.where(possible, -np.inf, joint), axis=2)
                found = -np.logaddexp(0, others - found)
            logs[:, rows[part]] = found
    return logs


def simulate(
    posterior: Posterior, rows: int, source: str, rng: np.random.Generator
) -> tuple[Any, Array]:
    """Draw the parameters once, then rows from them."""
    check_choice("source", source, ("posterior", "prior"))
    state, members = posterior.within, posterior.draw_members(check_whole("rows", rows), rng)
    pick = rng.integers(posterior.n_draws) if posterior.groups["posterior"] else 0
    drawn = posterior.draw(source, np.array([[pick]]), members, rng)
    classes = CATEGORICAL.draw(rng, drawn.shares[0, members.codes])
    cells: dict[Any, Any] = {members.column: pd.Series(members.labels).array[members.codes]}
    for prefix, term in named_terms(state).items():
        theta = {name: values[0] for name, values in drawn.parameters[prefix].items()}
        own = classes + len(state.classes) * members.codes * (prefix in drawn.varying)
        cells |= term.simulate(theta, own, rng, state.classes.counts.sum())
    nothing = np.full(rows, np.nan)
    X = pd.DataFrame({column: cells.get(column, nothing) for column in state.schema.columns})
    X = X.infer_objects()
    return (X if state.schema.named else X.to_numpy()), state.classes.labels[classes]
