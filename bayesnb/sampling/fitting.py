"""From statistics to a posterior: NUTS draws only what has no closed form."""

from dataclasses import replace
from typing import Any

import numpy as np

from bayesnb.families.categorical import CategoricalTerm
from bayesnb.families.counted import CountedTerm
from bayesnb.families.hierarchies import HIERARCHIES
from bayesnb.models.state import State
from bayesnb.priors.densities import ClassShares, Sampled
from bayesnb.sampling import program
from bayesnb.sampling.containers import Group
from bayesnb.sampling.convergence import check_draws
from bayesnb.sampling.grouped import CLASS_PREFIX, GroupedPosterior
from bayesnb.sampling.nuts import run_nuts, sample_densities
from bayesnb.sampling.posterior import SampledPosterior, draws_of
from bayesnb.support.checks import listed, shown
from bayesnb.tables.table import Column, Table
from bayesnb.tables.target import Target

MOST_SAMPLED_COUNTS = 2000
MOST_GROUP_STATISTICS = 500_000


def too_large_to_sample(state: State) -> tuple[str, ...]:
    closed = []
    for prefix, term in program.named_terms(state).items():
        if not isinstance(term, CountedTerm):
            continue
        if term.conjugate and term.counts.size > MOST_SAMPLED_COUNTS:
            closed.append(prefix)
        elif len(term.counts) > MOST_SAMPLED_COUNTS:
            raise ValueError(
                f"{listed(term.names)} has {len(term.counts):,} levels or words, and "
                f"HierarchicalDirichlet can sample at most {MOST_SAMPLED_COUNTS:,}. Give it a "
                'Dirichlet prior, or smoothing="evidence", and it stays in closed form.'
            )
    return tuple(closed)


def sample_posterior(state: State, rng: np.random.Generator, **settings: Any) -> SampledPosterior:
    """Conjugate terms predict in closed form. All but huge ones get exact draws for ArviZ."""
    terms, huge = program.named_terms(state), too_large_to_sample(state)
    closed = tuple(prefix for prefix, term in terms.items() if term.conjugate)
    groups = _run(state, closed, huge, rng, settings)
    check_draws(groups, program.coordinates(state))
    posterior, chains, draws = groups["posterior"], settings["chains"], settings["draws"]
    if not state.classes.fixed and program.CLASS_VARIABLE not in posterior:
        shares = state.classes.draw_probabilities(chains * draws, rng, "posterior")
        dims = "chain", "draw", "class"
        posterior[program.CLASS_VARIABLE] = dims, shares.reshape(chains, draws, -1)
    for prefix, term in terms.items():
        if not term.conjugate:
            drawn = term.complete(draws_of(posterior, prefix), rng)
        elif prefix in huge or draws_of(posterior, prefix):
            continue
        else:
            drawn = term.draw_parameters(chains * draws, rng, "posterior")
        posterior |= program.as_variables(prefix, term, drawn, chains)
    return SampledPosterior(state, groups, closed)


def _run(
    state: State,
    closed: tuple[str, ...],
    huge: tuple[str, ...],
    rng: np.random.Generator,
    settings: dict[str, Any],
) -> dict[str, Group]:
    sampled: dict[str, Any] = {
        prefix: term.density()
        for prefix, term in program.named_terms(state).items()
        if prefix not in closed
    }
    if not sampled and not state.classes.fixed:
        # Programs read `sample_stats`, which only a real run can fill. This is the cheapest one.
        sampled[CLASS_PREFIX] = Sampled(ClassShares(state.classes.dirichlet.posterior[:, 0]))
    if sampled and None not in sampled.values():
        return sample_densities(sampled, rng, **settings)
    model = program.build_pymc(state, leave_out=closed if sampled else huge)
    if not model.free_RVs:
        raise ValueError("This model has nothing to sample. Use NaiveBayes.")
    return run_nuts(model, random_seed=int(rng.integers(2**31)), **settings)


def sample_by_group(
    state: State, table: Table, target: Target, rng: np.random.Generator, **settings: Any
) -> GroupedPosterior:
    """`state` has learned these rows, and its last term is that of their groups."""
    blank = GroupedPosterior(state, {}, {})
    for term in state.parts():
        if not term.conjugate:
            raise ValueError(
                f"group cannot be combined with {term.family!r}, for {listed(term.columns)}. Use "
                "Gaussian, LogNormal or Binned for numbers, and a Dirichlet prior for levels."
            )
    huge = too_large_to_sample(blank.within)
    terms = program.named_terms(blank.within)
    varying = {p: term for p, term in terms.items() if type(term) in HIERARCHIES and p not in huge}
    cells = sum(
        len(t.counts if isinstance(t, CountedTerm) else t.columns) for t in varying.values()
    )
    split, shape = _by_group_and_class(blank.grouping, table, target, 1 + cells)
    statistics = {}
    for prefix, term in varying.items():
        values = HIERARCHIES[type(term)].statistics_of(term, term.count(table, split))
        statistics[prefix] = values.reshape(*values.shape[:-1], *shape)
    posterior = replace(blank, statistics=statistics)
    densities = {prefix: each.density() for prefix, each in posterior.hierarchies.items()}
    if not densities:
        raise ValueError("Nothing in this model can vary by group. Use NaiveBayes.")
    groups = sample_densities(densities, rng, **settings)
    check_draws(groups, posterior.coordinates())
    return replace(posterior, groups=groups)


def group_level_columns(state: State, table: Table, target: Target, group: Column) -> list[Column]:
    """List the columns that would vary by group, but have one value in each, as its size has.

    Their spread within groups would collapse, and they would count the group's evidence again.
    """
    found, groups, weights = [], table.labels(group)[0], target.row_weights()
    varying = (c for term in state.terms if type(term) in HIERARCHIES for c in term.columns)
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
