"""Draws from the closed form, with no sampler: ArviZ's groups, or one simulated data set."""

from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from bayesnb.families.interfaces import Parameters
from bayesnb.models.state import State
from bayesnb.sampling.containers import Group, to_container
from bayesnb.sampling.observed import (
    OBSERVED_CLASS,
    Variable,
    observed_variables,
    predictive_draws,
    row_coordinates,
)
from bayesnb.sampling.program import CLASS_VARIABLE, as_variables, coordinates, named_terms
from bayesnb.support.blocks import blocks
from bayesnb.support.indexing import is_own
from bayesnb.support.numerics import Array, log
from bayesnb.tables.table import Table

MOST_DRAWN_NUMBERS = 2.5e8
# The prior and each predictive get fewer draws than the posterior, if they must, to stay in this.
MOST_CHECK_NUMBERS = 10_000_000
# ArviZ 1 refuses a row whose draws all round to probability 1, so they are kept apart by this much.
LEAST_DOUBT = 1e-12


class Draws(NamedTuple):
    """Class probabilities (draws, classes) and each term's parameters, chain after chain."""

    shares: Array
    parameters: dict[str, Parameters]
    chains: int

    @classmethod
    def of(
        cls, state: State, source: str, chains: int, draws: int, rng: np.random.Generator
    ) -> "Draws":
        total, terms = chains * draws, named_terms(state).items()
        shares = state.classes.draw_probabilities(total, rng, source)
        return cls(
            shares, {n: term.draw_parameters(total, rng, source) for n, term in terms}, chains
        )

    def by_chain(self, values: Array) -> Array:
        return values.reshape(self.chains, len(values) // self.chains, *values.shape[1:])

    def first(self, draws: int) -> "Draws":
        def cut(values: Array) -> Array:
            return np.concatenate(self.by_chain(values)[:, :draws])

        parameters = {
            prefix: {name: cut(values) for name, values in theta.items()}
            for prefix, theta in self.parameters.items()
        }
        return Draws(cut(self.shares), parameters, self.chains)

    def group(self, state: State) -> Group:
        group: Group = {}
        if not state.classes.fixed:
            group[CLASS_VARIABLE] = ("chain", "draw", "class"), self.by_chain(self.shares)
        for prefix, term in named_terms(state).items():
            group |= as_variables(prefix, term, self.parameters[prefix], self.chains)
        return group


def exact_draws(
    state: State,
    rows: tuple[Table, Array] | None,
    chains: int,
    draws: int,
    rng: np.random.Generator,
    conditional: bool = False,
) -> Any:
    """Draw the prior and posterior; given rows and classes, the groups that are about rows too."""
    terms, total, coords = named_terms(state).values(), chains * draws, coordinates(state)
    size = sum(len(names) for term in terms for _, names in term.axes().values())
    size *= len(state.classes)
    numbers = total * (size + (rows[0].n_rows if rows else 0))
    if numbers > MOST_DRAWN_NUMBERS:
        raise ValueError(
            f"{total:,} draws of this model are {numbers:,} numbers, past the limit of "
            f"{MOST_DRAWN_NUMBERS:,.0f}. Ask for fewer draws or rows, or use posterior(column)."
        )

    def affordable(numbers_a_draw: int) -> int:
        return min(draws, max(1, MOST_CHECK_NUMBERS // max(1, chains * numbers_a_draw)))

    sources = {"posterior": Draws.of(state, "posterior", chains, draws, rng)}
    sources["prior"] = Draws.of(state, "prior", chains, affordable(size), rng)
    groups = {source: drawn.group(state) for source, drawn in sources.items()}
    if rows is None:
        return to_container(groups, coords)

    table, classes = rows
    logs = _log_likelihood(state, sources["posterior"], table, classes, conditional)
    if conditional:
        logs = np.minimum(logs, -LEAST_DOUBT * rng.random((total, 1)))
    groups["log_likelihood"] = {"rows": (("chain", "draw", "row"), logs.reshape(chains, draws, -1))}
    variables = {
        name: variable
        for name, variable in observed_variables(state, table).items()
        if variable.cells.drawable and variable.size * chains <= MOST_CHECK_NUMBERS
    }
    groups["observed_data"] = {OBSERVED_CLASS: (("row",), classes)}
    groups["observed_data"] |= {name: (each.dims, each.values) for name, each in variables.items()}
    fewer = affordable(table.n_rows + sum(variable.size for variable in variables.values()))
    for source, drawn in sources.items():
        groups[f"{source}_predictive"] = _predictive(drawn.first(fewer), variables, classes, rng)
    return to_container(groups, coords | row_coordinates(variables, table.n_rows))


def _predictive(
    drawn: Draws, variables: dict[str, Variable], classes: Array, rng: np.random.Generator
) -> Group:
    dims = {OBSERVED_CLASS: ("row",)} | {name: each.dims for name, each in variables.items()}
    data = predictive_draws(variables, classes, drawn.shares, drawn.parameters, rng)
    return {name: (("chain", "draw", *dims[name]), drawn.by_chain(data[name])) for name in dims}


def _log_likelihood(
    state: State, drawn: Draws, table: Table, classes: Array, conditional: bool
) -> Array:
    """Return log p(x, y | θ), or log p(y | x, θ): (draws, rows).

    Leaving a row out reweights the draws by 1 / p(x, y | θ), so the left-out p(y | x) is
    E[p(x, y | θ) / p(x, y | θ)] / E[p(x | θ) / p(x, y | θ)] = 1 / E[1 / p(y | x, θ)]. That is
    what ArviZ estimates from the conditional one, with no other weights.
    """
    logs = np.empty((len(drawn.shares), table.n_rows))
    for part in blocks(table.n_rows, drawn.shares.size, 2**21):
        block, own = table.rows(part), classes[part]
        joint = log(drawn.shares)[:, None].repeat(len(own), axis=1)
        for prefix, term in named_terms(state).items():
            joint += term.log_likelihood(drawn.parameters[prefix], term.encode(block), np)
        logs[:, part] = joint[:, np.arange(len(own)), own]
        if conditional:
            # By the odds against, a probability near 1 keeps its digits.
            others = np.where(is_own(own, len(state.classes)), -np.inf, joint)
            logs[:, part] = -np.logaddexp(0, np.logaddexp.reduce(others, axis=2) - logs[:, part])
    return logs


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
