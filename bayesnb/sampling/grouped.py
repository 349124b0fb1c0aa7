"""A posterior whose parameters vary by group, around those of a population.

The columns' populations are independent in the posterior. So each column averages its own exact
predictive over the draws, and the log odds stay a sum over the columns.
"""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any, NamedTuple, Self

import numpy as np
import pandas as pd

from bayesnb.explain import Query, summed_lines
from bayesnb.explain.summary import CLASS_ROW, HEADINGS, summary_frame
from bayesnb.families import Lines, empty_terms
from bayesnb.families.contract import Parameters
from bayesnb.families.dirichlet.categorical import Categorical, CategoricalTerm
from bayesnb.families.dirichlet.hierarchy import ClassHierarchy
from bayesnb.families.hierarchy import ConditionalPosterior, Hierarchy
from bayesnb.priors.estimates import BAYES
from bayesnb.sampling import Draws, Membership, Posterior, nuts, program
from bayesnb.sampling.containers import Group, at_draws
from bayesnb.sampling.program import CLASS_PREFIX
from bayesnb.state import State
from bayesnb.state.classes import Classes
from bayesnb.support.blocks import blocks
from bayesnb.support.checks import listed, shown, unknown, warn
from bayesnb.support.deferred import pm
from bayesnb.support.numerics import SMALLEST, Array, choose_classes, log_sum_exp, softmax
from bayesnb.tables import Column, Table
from bayesnb.tables.target import Target
from bayesnb.uncertainty import FALLBACK_DRAWS, interval

GROUP_HEADINGS = [*HEADINGS, "group", "alone", "pull"]
# A guard on time: each step of the sampler reads every statistic, and a fit takes about 100,000.
MOST_GROUP_STATISTICS = 500_000


class Cells(NamedTuple):
    """Some filled cells of one column in one group. `logs` is (rows, classes, draws)."""

    column: Column
    rows: Array
    x: Array
    conditional: ConditionalPosterior
    logs: Array
    jacobian: Array

    def scores(self) -> Array:
        """Average over the population's draws: log p(cell | class), shape (rows, classes)."""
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
        """Draw log p(cell | class, θ) at the population's draws that `pick` chose."""
        joins = chosen[self.rows, None] == np.arange(self.logs.shape[1])[:, None]
        return self.conditional.draw_scores(self.x, picks, joins, rng)


@dataclass(frozen=True, eq=False)
class GroupedPosterior(Posterior):
    """The last term of `state` counts the groups.

    `statistics` has an array for each term that varies, by prefix. Its axis of groups ends with one
    for the training rows that named none. Any other term is shared, and stays in closed form.
    """

    statistics: dict[str, Array]

    @property
    def grouping(self) -> CategoricalTerm:
        """The term of the column of groups."""
        term = self.state.terms[-1]
        assert isinstance(term, CategoricalTerm)
        return term

    @cached_property
    def within(self) -> State:
        return replace(self.state, terms=self.state.terms[:-1])

    @cached_property
    def hierarchies(self) -> dict[str, Hierarchy]:
        found: dict[str, Hierarchy] = {}
        if not self.state.classes.fixed:
            found[CLASS_PREFIX] = ClassHierarchy.of(self.grouping, self.state.classes)
        for prefix, term in program.named_terms(self.within).items():
            if prefix in self.statistics and term.hierarchy:
                found[prefix] = term.hierarchy(term, self.statistics[prefix])
        return found

    @cached_property
    def populations(self) -> dict[str, Parameters]:
        """Each hierarchy's draws, which lie along the last axis."""
        return {p: _along_last_axis(self.groups["posterior"], p) for p in self.hierarchies}

    @cached_property
    def exact(self) -> State:
        """The shared terms, with the population's class shares."""
        named, classes = program.named_terms(self.within), self.state.classes
        if not classes.fixed:
            classes = classes.with_prior(self.populations[CLASS_PREFIX]["probability"].mean(axis=1))
        terms = tuple(term for prefix, term in named.items() if prefix not in self.statistics)
        return replace(self.state, classes=classes, terms=terms)

    @property
    def compared(self) -> State:
        """New groups are expected, so their column is not compared."""
        return self.within

    def with_classes(self, classes: Classes) -> Self:
        if not classes.fixed:
            raise ValueError(
                "With group, with_class_prior takes probabilities, which then hold in every "
                "group. For another Dirichlet on the population's shares, fit again."
            )
        return replace(self, state=replace(self.state, classes=classes))

    def coordinates(self) -> dict[str, Sequence[Any]]:
        terms = program.named_terms(self.within)
        columns = {f"{name}_column": list(map(str, terms[name].names)) for name in self.statistics}
        return program.coordinates(self.within) | columns

    def to_pymc(self, table: Table | None = None) -> Any:
        if table is not None:
            raise ValueError(
                "With group, to_pymc takes both X and y, or neither: without y, the groups' own "
                "parameters are integrated out."
            )
        with pm.Model(coords=self.coordinates()) as model:
            for prefix, hierarchy in self.hierarchies.items():
                population = hierarchy.add_priors(prefix)
                pm.Potential(f"{prefix}_likelihood", hierarchy.evidence(population))
        return model

    def members(self, table: Table | None) -> Membership:
        """List the training groups, then any others in the table. None is that of the unnamed."""
        (column,), labels = self.grouping.columns, list(self.grouping.labels()[0])
        if table is None:
            return Membership(np.zeros(0, int), labels, column)
        codes = self.grouping.codes(table)[:, 0]
        others, new = pd.factorize(table.objects(column)[codes < 0], use_na_sentinel=False)
        codes[codes < 0] = len(labels) + others
        return Membership(codes, labels + [None if pd.isna(x) else x for x in new], column)

    def draw_members(self, rows: int, rng: np.random.Generator) -> Membership:
        """The groups' sizes are not modelled, so they are in proportion to the training rows'."""
        sizes = self.grouping.counts.sum(axis=1)
        codes = rng.choice(len(sizes), rows, p=sizes / sizes.sum())
        return self.members(None)._replace(codes=codes)

    def draw(
        self, source: str, picks: Array, members: Membership, rng: np.random.Generator
    ) -> Draws:
        """Draw each group's own parameters, given each draw of the population's."""
        known, drawn = len(self.grouping.counts), super().draw(source, picks, members, rng)
        fitted = self.groups["posterior"]
        above = self._prior(picks, rng) if source == "prior" else at_draws(fitted, picks)
        positions = [
            -1 if source == "prior" or (g >= known and label is not None) else min(g, known)
            for g, label in enumerate(members.labels)
        ]
        own = {}
        for prefix, hierarchy in self.hierarchies.items():
            population = _along_last_axis(above, prefix)
            each = np.hstack([hierarchy.draw_group(population, g, rng) for g in positions])
            theta = hierarchy.as_parameters(each)
            own[prefix] = {name: np.moveaxis(values, -1, 0) for name, values in theta.items()}
        shares = drawn.shares.repeat(len(positions), axis=1)
        if CLASS_PREFIX in own:
            shares = own.pop(CLASS_PREFIX)["probability"].reshape(shares.shape)
        return Draws(shares, drawn.parameters | own, len(picks), tuple(self.hierarchies), above)

    def _prior(self, picks: Array, rng: np.random.Generator) -> Group:
        """Draw the population from its prior."""
        model = self.to_pymc()
        fitted = {k: v for k, v in self.groups["posterior"].items() if k in model.named_vars}
        seed = int(rng.integers(2**31))
        drawn = pm.draw([model[name] for name in fitted], picks.size, seed, mode="FAST_COMPILE")
        return {
            name: (dims, np.reshape(prior, picks.shape + values.shape[2:]))
            for (name, (dims, values)), prior in zip(fitted.items(), drawn, strict=True)
        }

    def cells(self, table: Table) -> Iterator[Cells]:
        """Go through all that varies. The cells of the groups' column score the class shares."""
        codes = self.grouping.encoded(table)[:, 0].clip(min=-1)
        for prefix, hierarchy in self.hierarchies.items():
            data = hierarchy.cells(table)
            for group in np.unique(codes).tolist():
                members, own = np.flatnonzero(codes == group), hierarchy.of_group(group)
                for j, column in enumerate(hierarchy.term.columns):
                    given = hierarchy.conditional(self.populations[prefix], j, own)
                    filled = members[hierarchy.filled(data[members, j])]
                    width = self.n_draws * len(self.state.classes)
                    for part in blocks(len(filled), width, 2**19) if len(filled) else ():
                        x = data[filled[part], j]
                        logs, jacobian = given.log_predictive(x), hierarchy.log_jacobian(j, x)
                        yield Cells(column, filled[part], x, given, logs, jacobian)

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

    def lines(self, query: Query) -> list[Lines]:
        """The prior's line is the population's, and the group's is how far its shares differ."""
        lines, table = summed_lines(query, self.exact, BAYES), query.table
        prior, rows, (grouping,) = lines[0].figures, np.arange(table.n_rows), self.grouping.columns
        varying = (column for each in self.hierarchies.values() for column in each.term.columns)
        figures: dict[Column, Array] = {c: np.zeros((len(rows), 3)) for c in (grouping, *varying)}
        for part in rows[:, None] if query.draws is None else [rows]:
            own = query.drawn_alone(part[0]) if query.draws is None else query
            chosen = choose_classes(own.predictive, own.draws or FALLBACK_DRAWS, own.rng)
            for cells in self.cells(own.table):
                place, picks = part[cells.rows], cells.pick(chosen, own.rng)
                points = query.contrast(cells.scores(), place)
                odds = query.contrast(cells.draw(chosen, picks, own.rng).swapaxes(1, 2), place)
                if cells.column == grouping:
                    shares = self.populations[CLASS_PREFIX]["probability"]
                    sides = shares[query.pair[:, place, None], picks]
                    usual = np.subtract(*np.log(sides + SMALLEST))
                    points, odds = points - prior[place, 0], odds - usual
                    prior[place, 1:] = np.transpose(interval(usual, query.ci_prob))
                lower, upper = interval(odds, query.ci_prob)
                figures[cells.column][place] = np.transpose([points, lower, upper])
        return lines + [Lines.of_rows(c, table.objects(c), found) for c, found in figures.items()]

    def summary(self, ci_prob: float) -> pd.DataFrame:
        """List the population's parameters and each group's, then those that all groups share."""
        varying = pd.DataFrame(list(self._varying(ci_prob)), columns=GROUP_HEADINGS, dtype=object)
        shared = summary_frame(self.exact, BAYES, ci_prob)
        done = {*self.grouping.columns, *varying["column"]}
        shared = shared[[column not in done for column in shared["column"]]].assign(group=None)
        frame = pd.concat([varying, shared.astype(object)], ignore_index=True)
        return frame.astype(dict.fromkeys([*HEADINGS[-3:], "alone", "pull"], float))

    def _varying(self, ci_prob: float) -> Iterator[tuple[Any, ...]]:
        """Give the lines of the summary for all that varies by group."""
        rng, labels = np.random.default_rng(0), self.state.classes.labels.tolist()

        def described(draws: Array) -> Iterator[tuple[Any, ...]]:
            return zip(labels, draws.mean(axis=1), *interval(draws.copy(), ci_prob), strict=True)

        for prefix, hierarchy in self.hierarchies.items():
            population, family = self.populations[prefix], hierarchy.term.family
            for j, column in enumerate(hierarchy.term.columns):
                name = CLASS_ROW if prefix == CLASS_PREFIX else column
                head = name, type(family).__name__, str(hierarchy.prior_of(column))
                nobody = hierarchy.of_group(-1)
                for parameter, (draws, _, _) in hierarchy.parameters(population, j, nobody).items():
                    for row in described(draws):
                        yield *head, parameter, *row, None, np.nan, np.nan
                for position, group in enumerate(self.grouping.labels()[0]):
                    own = hierarchy.of_group(position)
                    if not (named := hierarchy.parameters(population, j, own)):
                        continue
                    drawn = hierarchy.conditional(population, j, own).draw_parameters(rng)
                    for parameter, draws in zip(named, drawn, strict=True):
                        _, alone, pull = named[parameter]
                        more = alone[:, 0], pull.mean(axis=1)
                        for row, *rest in zip(described(draws), *more, strict=True):
                            yield *head, parameter, *row, group, *rest


def _along_last_axis(variables: Group, prefix: str) -> Parameters:
    draws = program.draws_of(variables, prefix).items()
    return {name: np.ascontiguousarray(np.moveaxis(values, 0, -1)) for name, values in draws}


def start_with_group(
    start: Callable[[State, Table, Target], State],
    blank: State,
    table: Table,
    target: Target,
    group: Any,
) -> State:
    """Give the columns their terms by calling `start`, and put one for the groups last."""
    if not pd.api.types.is_hashable(group) or group not in table.columns:
        raise unknown("column for group", group, table.columns)
    (grouping,) = empty_terms(Categorical(), table, (group,), target, 1.0)
    grouping = grouping.with_classes(np.full(len(blank.classes), -1))
    blank = replace(blank, terms=(grouping,))
    state = start(blank, table, target)
    if columns := _group_level_columns(state, table, target, group):
        reason = f"it has one value in each group of {shown(group)}"
        warn(
            f"Dropped {listed(columns)}: a column with one value in each group of "
            f"{shown(group)} says nothing that the group does not."
        )
        schema = replace(blank.schema, dropped=dict.fromkeys(columns, reason))
        state = start(replace(blank, schema=schema), table, target)
    return replace(state, terms=(*state.terms[1:], grouping))


def sample_by_group(
    state: State, table: Table, target: Target, arguments: dict[str, Any], rng: np.random.Generator
) -> GroupedPosterior:
    """Sample the population. `state` is from `start_with_group`, and has learned these rows."""
    blank = GroupedPosterior(state, {}, {})
    for term in state.parts():
        if not term.conjugate:
            raise ValueError(
                f"group cannot be combined with {term.family!r}, for {listed(term.columns)}. Use "
                "Gaussian, LogNormal or Binned for numbers, and a Dirichlet prior for levels."
            )
    huge = program.too_large_to_sample(blank.within)
    terms: dict[str, Any] = program.named_terms(blank.within)
    varying = {p: term for p, term in terms.items() if term.hierarchy and p not in huge}
    cells = sum(max(len(labels) for _, labels in t.axes().values()) for t in varying.values())
    target = target.among(state.classes.labels)
    split, shape = _by_group_and_class(blank.grouping, table, target, 1 + cells)
    statistics = {}
    for prefix, term in varying.items():
        values = term.hierarchy.statistics_of(term, term.count(table, split))
        statistics[prefix] = values.reshape(*values.shape[:-1], *shape)
    posterior = replace(blank, statistics=statistics)
    if not posterior.hierarchies:
        raise ValueError("Nothing in this model can vary by group. Use NaiveBayes.")
    return replace(posterior, groups=nuts.sample(posterior.to_pymc(), arguments, rng))


def _group_level_columns(state: State, table: Table, target: Target, group: Column) -> list[Column]:
    """List the columns that would vary by group, but have one value in each, as its size has.

    Their spread within groups would collapse, and they would count the group's evidence again.
    """
    found, groups, weights = [], table.labels(group)[0], target.row_weights()
    varying = (c for term in state.parts() if term.hierarchy for c in term.columns)
    for column in (column for column in varying if column != group):
        codes = table.labels(column)[0]
        filled = (groups >= 0) & (codes >= 0)
        _, first, own = np.unique(groups[filled], return_index=True, return_inverse=True)
        values = codes[filled][first]
        # Groups of one row have one value whatever the column is.
        repeated = weights[filled].sum() >= 2 * len(first)
        if repeated and len(set(values)) > 1 and (values[own] == codes[filled]).all():
            found.append(column)
    return found


def _by_group_and_class(
    grouping: CategoricalTerm, table: Table, target: Target, width: int
) -> tuple[Target, tuple[int, int]]:
    """Make each (group, class) a class. The rows that name no group form a last one."""
    n_groups, column = len(grouping.counts), shown(grouping.columns[0])
    if not n_groups:
        raise ValueError(f"The group column {column} has no value.")
    shape = n_groups + 1, target.n_classes
    if (size := width * n_groups * target.n_classes) > MOST_GROUP_STATISTICS:
        raise ValueError(
            f"Column {column} has {n_groups:,} groups, which makes {size:,} statistics, past the "
            f"limit of {MOST_GROUP_STATISTICS:,}. Use fewer groups, columns or levels."
        )
    codes = grouping.codes(table)[:, 0]
    codes = np.where(codes < 0, n_groups, codes) * target.n_classes + target.codes
    return Target(np.arange(np.prod(shape)), codes.astype(np.int32), target.weights), shape
