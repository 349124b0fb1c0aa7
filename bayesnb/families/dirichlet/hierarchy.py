"""Probabilities of levels, and of the classes, that vary by group."""

from dataclasses import dataclass
from functools import cached_property
from typing import Any, Self

import numpy as np

from bayesnb.families.contract import Parameters
from bayesnb.families.dirichlet import DirichletTables
from bayesnb.families.hierarchy import (
    ConditionalPosterior,
    Hierarchy,
    add_strength,
    at_draws,
    draw_log_gamma,
    pooling_figures,
)
from bayesnb.priors import Dirichlet
from bayesnb.support.deferred import pm, pt
from bayesnb.support.numerics import Array, divide, log
from bayesnb.tables import Column, Table


@dataclass(frozen=True, eq=False)
class DirichletPosterior(ConditionalPosterior):
    """A Dirichlet, with `concentration` of shape (levels, classes, draws)."""

    concentration: Array

    @cached_property
    def total(self) -> Array:
        return self.concentration.sum(axis=0)

    def log_predictive(self, x: Array) -> Array:
        return log(self.concentration[x] / self.total)

    def draw_scores(self, x: Array, picks: Array, joins: Array, rng: np.random.Generator) -> Array:
        own = self.concentration[x[:, None], :, picks].swapaxes(1, 2)
        gammas = draw_log_gamma(own + joins, rng)
        return gammas - np.logaddexp(gammas, draw_log_gamma(at_draws(self.total, picks) - own, rng))

    def draw_parameters(self, rng: np.random.Generator) -> Array:
        gammas = draw_log_gamma(self.concentration, rng)
        return np.exp(gammas - np.logaddexp.reduce(gammas))


class ClassPosterior(DirichletPosterior):
    """The Dirichlet of the class shares, whose levels are the classes: (classes, 1, draws)."""

    def log_predictive(self, x: Array) -> Array:
        logs = log(self.concentration[:, 0] / self.total)
        return np.broadcast_to(logs, (len(x), *logs.shape))

    def draw_scores(self, x: Array, picks: Array, joins: Array, rng: np.random.Generator) -> Array:
        gammas = draw_log_gamma(at_draws(self.concentration[:, 0], picks) + joins, rng)
        return gammas - np.logaddexp.reduce(gammas, axis=1, keepdims=True)

    def draw_parameters(self, rng: np.random.Generator) -> Array:
        return super().draw_parameters(rng).swapaxes(0, 1)


class DirichletHierarchy(Hierarchy):
    """A group's probabilities ~ Dirichlet(strength × the population's)."""

    variables = "probability", "strength"

    @staticmethod
    def statistics_of(term: Any, split: Any) -> Array:
        return split.on(term.levels).values

    def evidence(self, population: Parameters) -> Any:
        shares, strength = (population[name] for name in self.variables)
        return dirichlet_multinomial(shares, strength, self.statistics, self.term.dirichlet)

    def add_groups(self, prefix: str, population: Parameters, n_groups: int) -> Parameters:
        name, (levels, n_classes) = f"group_{prefix}_probability", self.term.counts.shape
        prior = population["probability"] * population["strength"][self.term.dirichlet.owner, None]
        prior = pt.specify_shape(pt.tile(prior, (1, n_groups)), (levels, n_groups * n_classes))
        own = self.term._simplexes(name, prior).reshape((levels, n_groups, n_classes))
        dims = f"{prefix}_level", "group_name", "class"
        return {"probability": pm.Deterministic(name, own, dims=dims)}

    def conditional(self, population: Parameters, j: int, own: Array) -> ConditionalPosterior:
        cells = self.term.dirichlet.cells_of(j)
        prior = population["probability"][cells] * population["strength"][j]
        return DirichletPosterior(prior + own[cells, :, None])

    def parameters(self, population: Parameters, j: int, own: Array) -> dict[str, Array]:
        cells = self.term.dirichlet.cells_of(j)
        rows, strength = own[cells].sum(axis=0), population["strength"][j]
        pairs = zip(population["probability"][cells], divide(own[cells], rows, np.nan), strict=True)
        each = (pooling_figures(shares, alone, strength, rows) for shares, alone in pairs)
        names = (f"P({'missing' if x is None else x})" for x in self.term.labels()[j])
        return dict(zip(names, each, strict=True))

    def cells(self, table: Table) -> Array:
        codes = self.term.encoded(table)
        return np.where(codes >= 0, codes - self.term.statistics.starts, -1)

    def filled(self, cells: Array) -> Array:
        return cells >= 0


@dataclass(frozen=True, eq=False)
class ClassHierarchy(Hierarchy):
    """A group's class shares ~ Dirichlet(strength × the population's). `term` counts the groups."""

    tables: DirichletTables
    variables = "probability", "strength"

    @staticmethod
    def statistics_of(term: Any, split: Any) -> Array:
        """Here `split` is the classes, whose counts tell how many rows named no group."""
        return np.vstack([term.counts, (split.counts - term.counts.sum(axis=0)).clip(min=0)])

    @classmethod
    def of(cls, term: Any, classes: Any) -> Self:
        return cls(term, cls.statistics_of(term, classes), classes.dirichlet)

    def add_priors(self, prefix: str) -> Parameters:
        prior = np.array(self.tables.prior[:, 0])
        shares = pm.Dirichlet(f"{prefix}_probability", prior, dims="class")
        return {"probability": shares, "strength": add_strength(f"{prefix}_strength", None)}

    def evidence(self, population: Parameters) -> Any:
        shares, strength = population["probability"][:, None], population["strength"][None]
        return dirichlet_multinomial(shares, strength, self.statistics.T[..., None], self.tables)

    def add_groups(self, prefix: str, population: Parameters, n_groups: int) -> Parameters:
        prior = population["probability"] * population["strength"]
        own = pm.Dirichlet(f"group_{prefix}_probability", prior, dims=("group_name", "class"))
        return {"probability": own[None]}

    def conditional(self, population: Parameters, j: int, own: Array) -> ConditionalPosterior:
        prior = population["probability"] * population["strength"]
        return ClassPosterior((prior + own[:, None])[:, None])

    def parameters(self, population: Parameters, j: int, own: Array) -> dict[str, Array]:
        shares, strength = (population[name] for name in self.variables)
        rows = own.sum(keepdims=True)
        return {"P(class)": pooling_figures(shares, divide(own, rows, np.nan), strength, rows)}

    def prior_of(self, column: Column) -> Any:
        return Dirichlet(self.tables.prior[:, 0])

    def filled(self, cells: Array) -> Array:
        return np.ones(len(cells), bool)


def dirichlet_multinomial(
    shared: Any, strength: Any, counts: Array, tables: DirichletTables
) -> Any:
    """Give PyTensor the evidence of counts whose probabilities ~ Dirichlet(strength × shared).

    `counts` is (cells, members, sets), `shared` is (cells, sets), and `strength` has one for each
    of the distributions that `tables` stacks. The members of a set scatter around its `shared`.
    """
    # Indexed in two steps, since PyTensor 2 has no compiled code for [owner, None].
    prior, whole = (shared * strength[tables.owner][:, None])[:, None], strength[:, None, None]
    cells = pt.gammaln(prior + counts) - pt.gammaln(prior)
    return cells.sum() - (pt.gammaln(whole + tables.sum_within(counts)) - pt.gammaln(whole)).sum()
