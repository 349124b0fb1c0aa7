"""PyMC programs, their sampling, and predictions from the draws.

`Posterior` is what `MCMCNaiveBayes` has learned. `sampled.py` has the plain one, and `grouped.py`
the one whose parameters vary by group.
"""

from abc import ABC, abstractmethod
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple, Self

import numpy as np
import pandas as pd

from bayesnb.explain import Query
from bayesnb.explain.importance import UsedTerm
from bayesnb.families import Lines
from bayesnb.families.contract import Parameters
from bayesnb.families.hierarchy import Hierarchy
from bayesnb.sampling.containers import Group, at_draws
from bayesnb.sampling.program import (
    CLASS_PREFIX,
    CLASS_VARIABLE,
    as_variables,
    draws_of,
    named_terms,
)
from bayesnb.state import State
from bayesnb.state.classes import Classes
from bayesnb.support.numerics import Array
from bayesnb.tables import Table


class Membership(NamedTuple):
    """Each row's group, as a position in `labels`. Without a `column`, all are in one group."""

    codes: Array
    labels: Sequence[Any] = (None,)
    column: Any = None

    def coordinates(self) -> dict[str, Sequence[Any]]:
        # Some of ArviZ's plots add a dimension called "group".
        return {} if self.column is None else {"group_name": list(map(str, self.labels))}


class Draws(NamedTuple):
    """Class probabilities (draws, groups, classes) and each term's parameters, chain after chain.

    In the terms that `varying` names, each (group, class) is a class. `above` holds the variables
    that the parameters scatter around, such as the population's.
    """

    shares: Array
    parameters: dict[str, Parameters]
    chains: int
    varying: tuple[str, ...]
    above: Group

    def by_chain(self, values: Array) -> Array:
        return values.reshape(self.chains, len(values) // self.chains, *values.shape[1:])

    def first(self, draws: int) -> "Draws":
        """Keep the shares and parameters of each chain's first draws."""

        def cut(values: Array) -> Array:
            return np.concatenate(self.by_chain(values)[:, :draws])

        parameters = {
            prefix: {name: cut(values) for name, values in theta.items()}
            for prefix, theta in self.parameters.items()
        }
        return self._replace(shares=cut(self.shares), parameters=parameters)

    def of_group(self, group: int) -> tuple[Array, dict[str, Parameters]]:
        """Give one group's shares and parameters."""
        own = group * self.shares.shape[2] + np.arange(self.shares.shape[2])
        return self.shares[:, group], {
            prefix: {n: x[..., own] for n, x in theta.items()} if prefix in self.varying else theta
            for prefix, theta in self.parameters.items()
        }

    def variables(self, state: State) -> Group:
        """Name and label the draws for ArviZ."""
        found, shares = dict(self.above), self.by_chain(self.shares)
        if CLASS_PREFIX in self.varying:
            found[f"group_{CLASS_VARIABLE}"] = ("chain", "draw", "group_name", "class"), shares
        elif not state.classes.fixed:
            found[CLASS_VARIABLE] = ("chain", "draw", "class"), shares[:, :, 0]
        for prefix, term in named_terms(state).items():
            named = as_variables(prefix, term, self.parameters[prefix], self.chains)
            if prefix in self.varying:  # Only its first parameter does.
                name, (dims, values) = next(iter(named.items()))
                values = values.reshape(*values.shape[:3], *shares.shape[2:])
                named = {f"group_{name}": ((*dims[:3], "group_name", "class"), values)}
            found |= named
        return found


@dataclass(frozen=True, eq=False)
class Posterior(ABC):
    """A state, with draws of its parameters. `groups` are ArviZ's, such as "posterior"."""

    state: State
    groups: dict[str, Group]

    @property
    def shape(self) -> tuple[int, int]:
        """Count the chains, and the draws in each."""
        _, values = next(iter(self.groups["posterior"].values()))
        return values.shape[0], values.shape[1]

    @property
    def n_draws(self) -> int:
        """Count the draws of all chains."""
        return self.shape[0] * self.shape[1]

    @property
    def within(self) -> State:
        """The model without any column of groups."""
        return self.state

    @property
    def hierarchies(self) -> dict[str, Hierarchy]:
        """All that varies by group, by prefix."""
        return {}

    @property
    def described(self) -> State:
        """The state as the estimator's own calls should see it."""
        return self.state

    @property
    def compared(self) -> State:
        """The part of the state that new rows should resemble, for `diagnose`."""
        return self.described

    @property
    def share_draws(self) -> Array | None:
        """The fit's draws of the class probabilities, (draws, classes), unless they are fixed."""
        drawn = draws_of(self.groups["posterior"], CLASS_PREFIX)
        return None if self.state.classes.fixed else drawn.get("probability")

    def members(self, table: Table | None) -> Membership:
        """Find each row's group."""
        return Membership(np.zeros(0 if table is None else table.n_rows, int))

    def draw_members(self, rows: int, rng: np.random.Generator) -> Membership:
        """Draw groups for simulated rows."""
        return Membership(np.zeros(rows, int))

    def draw(
        self, source: str, picks: Array, members: Membership, rng: np.random.Generator
    ) -> Draws:
        """Draw from the "prior" or "posterior", once for each of `picks` (chains, draws).

        They are positions among the fit's draws. What those lack is drawn from its closed form.
        """
        fitted, classes = self.groups["posterior"], self.state.classes
        kept = at_draws(fitted, picks) if source == "posterior" else {}
        if source == "posterior" and self.share_draws is not None:
            shares = self.share_draws[picks.ravel()]
        else:
            shares = classes.draw_probabilities(picks.size, rng, source)
        parameters, above = {}, {}
        for prefix, term in named_terms(self.within).items():
            if theta := draws_of(kept, prefix):
                parameters[prefix] = theta
            elif term.conjugate:
                parameters[prefix] = term.draw_parameters(picks.size, rng, source)
            else:
                parameters[prefix] = term.draw_from_program(picks.size, rng)
                for key, values in parameters[prefix].items():
                    if (name := f"{prefix}_{key}") in fitted:
                        by_chain = values.reshape(picks.shape + values.shape[1:])
                        above[name] = fitted[name][0], by_chain
        return Draws(shares[:, None], parameters, len(picks), (), above)

    @abstractmethod
    def coordinates(self) -> dict[str, Sequence[Any]]:
        """Give the labels along each dimension of the draws."""

    @abstractmethod
    def to_pymc(self, table: Table | None = None) -> Any:
        """Return the PyMC model of what was learned, with the probabilities of any `table`."""

    @abstractmethod
    def with_classes(self, classes: Classes) -> Self:
        """Keep the columns' draws, and take another prior of the classes."""

    @abstractmethod
    def joint(self, table: Table) -> Array:
        """Return log p(row, class), averaged over the draws: (rows, classes)."""

    @abstractmethod
    def draw_joint(self, table: Table, chosen: Array, rng: np.random.Generator) -> Array:
        """Draw log p(row, class | θ), as `State.draw_joint` does: (rows, classes, draws)."""

    def cumulants(self, table: Table) -> tuple[Array, Array | float] | None:
        """Return the cumulants of `draw_joint`, if a formula gives them."""
        return None

    @abstractmethod
    def lines(self, query: Query) -> list[Lines]:
        """Split the log odds of each row in the query among its columns."""

    def used_terms(self) -> list[UsedTerm]:
        """List the terms, with any draws, from which the columns' importances follow."""
        return [UsedTerm(term) for term in self.state.terms]

    @abstractmethod
    def summary(self, ci_prob: float) -> pd.DataFrame:
        """Tabulate each parameter's mean and interval."""
