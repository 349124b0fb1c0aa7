"""Predictions from MCMC draws. A draw counts for a row in proportion to p(row | θ)."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any

import numpy as np

from bayesnb.families.interfaces import HasProgram, Parameters
from bayesnb.models.state import State
from bayesnb.priors.estimates import BAYES
from bayesnb.sampling.containers import Group
from bayesnb.sampling.program import coordinates, named_terms
from bayesnb.support.blocks import blocks
from bayesnb.support.numerics import SMALLEST, Array, choose, log_sum_exp, softmax
from bayesnb.tables.table import Table


@dataclass(frozen=True, eq=False)
class SampledPosterior:
    """`closed` names the terms that stay in closed form.

    So do the class probabilities, unless `drawn_shares` holds draws of them, (draws, classes). The
    state's are then fixed at the mean of those. `given` draws come from a user's own model.
    """

    state: State
    groups: dict[str, Group]
    closed: tuple[str, ...]
    drawn_shares: Array | None = None
    given: bool = False

    @cached_property
    def sampled(self) -> dict[str, tuple[HasProgram, Parameters]]:
        return {
            prefix: (term, draws_of(self.groups["posterior"], prefix))
            for prefix, term in named_terms(self.state).items()
            if prefix not in self.closed
        }

    @cached_property
    def exact(self) -> State:
        terms = named_terms(self.state)
        return replace(self.state, terms=tuple(terms[prefix] for prefix in self.closed))

    @property
    def n_draws(self) -> int:
        _, values = next(iter(self.groups["posterior"].values()))
        return values.shape[0] * values.shape[1]

    @cached_property
    def class_offsets(self) -> Array:
        """How far each draw's log P(class) is from the state's: (draws, classes)."""
        if self.drawn_shares is None:
            return np.zeros((self.n_draws, len(self.state.classes)))
        shares = self.drawn_shares + SMALLEST
        return np.log(shares / shares.mean(axis=0))

    @property
    def all_exact(self) -> bool:
        return not self.sampled and self.drawn_shares is None

    def coordinates(self) -> dict[str, Sequence[Any]]:
        return coordinates(self.state)

    def _blocks(self, table: Table) -> list[slice]:
        width = self.n_draws * len(self.state.classes)
        return [] if self.all_exact else blocks(table.n_rows, width, 2**20)

    def _by_draw(self, table: Table) -> Array:
        """Return the sampled part of log p(row, class | θ): (draws, rows, classes)."""
        total = self.class_offsets[:, None].repeat(table.n_rows, axis=1)
        for term, parameters in self.sampled.values():
            total += term.log_likelihood(parameters, term.encoded(table), np)
        return total

    def joint(self, table: Table) -> tuple[Array, Array]:
        """Return log p(row, class), and how many draws in effect carry each row's weight."""
        joint, effective = self.exact.joint(table, BAYES), np.full(table.n_rows, np.inf)
        for rows in self._blocks(table):
            by_draw = self._by_draw(table.rows(rows)) + joint[rows]
            joint[rows] = log_sum_exp(by_draw, axis=0) - np.log(self.n_draws)
            effective[rows] = 1 / (softmax(log_sum_exp(by_draw, axis=2), axis=0) ** 2).sum(axis=0)
        return joint, effective

    def draw_joint(self, table: Table, chosen: Array, rng: np.random.Generator) -> Array:
        total = self.exact.draw_joint(table, chosen, rng)
        uniforms = rng.random(chosen.shape[1])
        for rows in self._blocks(table):
            by_row = np.moveaxis(self._by_draw(table.rows(rows)), 0, 2)
            for logs, classes, result in zip(by_row, chosen[rows], total[rows], strict=True):
                picks = choose(softmax(logs), uniforms)[classes, np.arange(len(classes))]
                result += logs[:, picks]
        return total


def draws_of(posterior: Group, prefix: str) -> Parameters:
    """Collect one term's variables, with chains laid end to end."""
    return {
        name.removeprefix(f"{prefix}_"): values.reshape(
            values.shape[0] * values.shape[1], *values.shape[2:]
        )
        for name, (_, values) in posterior.items()
        if name.startswith(f"{prefix}_")
    }
