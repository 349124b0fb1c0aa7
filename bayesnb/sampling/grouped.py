"""Predictions of a model whose parameters vary by group.

The columns' populations are independent in the posterior. So each column averages its own exact
predictive over the draws, and the log odds stay a sum over the columns.
"""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any, NamedTuple

import numpy as np

from bayesnb.families.categorical import CategoricalTerm
from bayesnb.families.hierarchies import HIERARCHIES, Hierarchy, SharesHierarchy
from bayesnb.families.interfaces import Parameters
from bayesnb.models.state import State
from bayesnb.priors.estimates import BAYES
from bayesnb.priors.group_laws import GroupLaw
from bayesnb.sampling import program
from bayesnb.sampling.containers import Group
from bayesnb.sampling.posterior import draws_of
from bayesnb.support.blocks import blocks
from bayesnb.support.numerics import Array, log_sum_exp, softmax
from bayesnb.tables.table import Column, Table

CLASS_PREFIX = "class"


class Cells(NamedTuple):
    """Some filled cells of one column in one group. `logs` is (rows, classes, draws)."""

    column: Column
    rows: Array
    x: Array
    law: GroupLaw
    logs: Array
    jacobian: Array

    def scores(self) -> Array:
        mean = log_sum_exp(self.logs, axis=2) - np.log(self.logs.shape[2])
        return mean + self.jacobian[:, None]

    def pick(self, chosen: Array, rng: np.random.Generator) -> Array:
        """Choose draws of the population in proportion to p(cell | its chosen class)."""
        rows, n_classes, draws = self.logs.shape
        # Each (row, class) has a stretch of its own in one running total.
        mass = softmax(self.logs, axis=2).cumsum()
        stretch = np.arange(rows)[:, None] * n_classes + chosen[self.rows]
        found = mass.searchsorted(stretch + rng.random(stretch.shape))
        return (found - stretch * draws).clip(0, draws - 1)

    def draw(self, chosen: Array, picks: Array, rng: np.random.Generator) -> Array:
        joins = chosen[self.rows, None] == np.arange(self.logs.shape[1])[:, None]
        return self.law.draw_scores(self.x, picks, joins, rng)


@dataclass(frozen=True, eq=False)
class GroupedPosterior:
    """The last term of `state` counts the groups, and `groups` are ArviZ's.

    `statistics` has an array for each term that varies, by prefix. Its axis of groups ends with one
    for the training rows that named none. Any other term is shared, and stays in closed form.
    """

    state: State
    statistics: dict[str, Array]
    groups: dict[str, Group]

    @property
    def grouping(self) -> CategoricalTerm:
        term = self.state.terms[-1]
        assert isinstance(term, CategoricalTerm)
        return term

    @cached_property
    def within(self) -> State:
        """The model without the column of groups."""
        return replace(self.state, terms=self.state.terms[:-1])

    @cached_property
    def hierarchies(self) -> dict[str, Hierarchy]:
        found: dict[str, Hierarchy] = {}
        if not self.state.classes.fixed:
            found[CLASS_PREFIX] = SharesHierarchy.of(self.grouping, self.state.classes)
        for prefix, term in program.named_terms(self.within).items():
            if prefix in self.statistics:
                found[prefix] = HIERARCHIES[type(term)](term, self.statistics[prefix])
        return found

    @cached_property
    def populations(self) -> dict[str, Parameters]:
        """Each hierarchy's draws, which lie along the last axis."""
        return {
            prefix: {
                name: np.ascontiguousarray(np.moveaxis(values, 0, -1))
                for name, values in draws_of(self.groups["posterior"], prefix).items()
            }
            for prefix in self.hierarchies
        }

    @cached_property
    def exact(self) -> State:
        """The shared terms, with the population's class shares."""
        named, classes = program.named_terms(self.within), self.state.classes
        if not classes.fixed:
            classes = classes.with_prior(self.populations[CLASS_PREFIX]["probability"].mean(axis=1))
        terms = tuple(term for prefix, term in named.items() if prefix not in self.statistics)
        return replace(self.state, classes=classes, terms=terms)

    @property
    def n_draws(self) -> int:
        return self.groups["sample_stats"]["diverging"][1].size

    def coordinates(self) -> dict[str, Sequence[Any]]:
        terms = program.named_terms(self.within)
        columns = {f"{name}_column": list(map(str, terms[name].names)) for name in self.statistics}
        return program.coordinates(self.within) | columns

    def to_pymc(self) -> Any:
        import pymc as pm

        with pm.Model(coords=self.coordinates()) as model:
            for prefix, hierarchy in self.hierarchies.items():
                hierarchy.to_pymc(prefix)
        return model

    def cells(self, table: Table) -> Iterator[Cells]:
        """Go through all that varies. The cells of the groups' column score the class shares."""
        codes = self.grouping.encoded(table)[:, 0].clip(min=-1)
        for prefix, hierarchy in self.hierarchies.items():
            data = hierarchy.cells(table)
            for group in np.unique(codes).tolist():
                members, own = np.flatnonzero(codes == group), hierarchy.of_group(group)
                for j, column in enumerate(hierarchy.term.columns):
                    law = hierarchy.law(self.populations[prefix], j, own)
                    filled = members[hierarchy.filled(data[members, j])]
                    width = self.n_draws * len(self.state.classes)
                    for part in blocks(len(filled), width, 2**19) if len(filled) else ():
                        x = data[filled[part], j]
                        logs, jacobian = law.log_predictive(x), hierarchy.log_jacobian(j, x)
                        yield Cells(column, filled[part], x, law, logs, jacobian)

    def _counted_twice(self) -> Array | float:
        """A group's class shares take the place of the population's, which `exact` adds."""
        return 0.0 if self.state.classes.fixed else self.exact.log_prior(BAYES)

    def joint(self, table: Table) -> Array:
        """Return log p(row, class | the row's group)."""
        total = self.exact.joint(table, BAYES) - self._counted_twice()
        for cells in self.cells(table):
            total[cells.rows] += cells.scores()
        return total

    def draw_joint(self, table: Table, chosen: Array, rng: np.random.Generator) -> Array:
        total = self.exact.draw_joint(table, chosen, rng)
        total -= np.reshape(self._counted_twice(), (-1, 1))
        for cells in self.cells(table):
            total[cells.rows] += cells.draw(chosen, cells.pick(chosen, rng), rng)
        return total
