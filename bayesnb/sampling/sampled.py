"""Predictions from MCMC draws. A draw counts for a row in proportion to p(row | θ)."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any, Self

import numpy as np
import pandas as pd

from bayesnb.explain import Query
from bayesnb.explain.importance import UsedTerm
from bayesnb.explain.shapley import sampled_lines
from bayesnb.explain.summary import HEADINGS, summary_frame
from bayesnb.families import Lines, Term, title_of
from bayesnb.families.contract import FamilyTerm, Parameters
from bayesnb.priors.estimates import BAYES
from bayesnb.sampling import Posterior, nuts
from bayesnb.sampling.containers import Group
from bayesnb.sampling.program import (
    CLASS_VARIABLE,
    as_variables,
    build_pymc,
    coordinates,
    draws_of,
    named_terms,
    too_large_to_sample,
)
from bayesnb.state import State
from bayesnb.state.classes import Classes
from bayesnb.support.blocks import blocks
from bayesnb.support.checks import warn
from bayesnb.support.numerics import SMALLEST, Array, choose, log_sum_exp, softmax
from bayesnb.tables import Table

# With fewer, the Monte Carlo error of a row's mean passes a seventh of its deviation: 1 / √50.
FEWEST_DRAWS_A_ROW = 50


@dataclass(frozen=True, eq=False)
class SampledPosterior(Posterior):
    """`closed` names the terms that stay in closed form.

    So do the class probabilities, unless `drawn_shares` holds draws of them, (draws, classes). The
    state's are then fixed at the mean of those. `given` draws come from a user's own model.
    """

    closed: tuple[str, ...]
    drawn_shares: Array | None = None
    given: bool = False

    @cached_property
    def sampled(self) -> dict[str, tuple[FamilyTerm, Parameters]]:
        """The terms that predict from draws, with those draws, by prefix."""
        return {
            prefix: (term, draws_of(self.groups["posterior"], prefix))
            for prefix, term in named_terms(self.state).items()
            if prefix not in self.closed
        }

    @cached_property
    def exact(self) -> State:
        """The state of the terms in closed form."""
        terms = named_terms(self.state)
        return replace(self.state, terms=tuple(terms[prefix] for prefix in self.closed))

    @cached_property
    def described(self) -> State:
        drawn: dict[Term, Term] = {t: t.with_draws(draws) for t, draws in self.sampled.values()}
        return replace(self.state, terms=tuple(drawn.get(t, t) for t in self.state.terms))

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

    @property
    def share_draws(self) -> Array | None:
        return super().share_draws if self.drawn_shares is None else self.drawn_shares

    def coordinates(self) -> dict[str, Sequence[Any]]:
        return coordinates(self.state)

    def to_pymc(self, table: Table | None = None) -> Any:
        # With no rows to score, a huge vocabulary is left out, as it is of the draws.
        huge = too_large_to_sample(self.state) if table is None else ()
        return build_pymc(self.state, table, huge)

    def with_classes(self, classes: Classes) -> Self:
        redrawn = _class_variable(classes, self.shape, np.random.default_rng(0))
        groups = self.groups | {"posterior": self.groups["posterior"] | redrawn}
        state = replace(self.state, classes=classes)
        return replace(self, state=state, groups=groups, drawn_shares=None)

    def _blocks(self, table: Table) -> list[slice]:
        width = self.n_draws * len(self.state.classes)
        return [] if self.all_exact else blocks(table.n_rows, width, 2**20)

    def _by_draw(self, table: Table) -> Array:
        """Return the sampled part of log p(row, class | θ): (draws, rows, classes)."""
        total = self.class_offsets[:, None].repeat(table.n_rows, axis=1)
        for term, parameters in self.sampled.values():
            total += term.log_likelihood(parameters, term.encoded(table), np)
        return total

    def joint(self, table: Table) -> Array:
        joint, effective = self.exact.joint(table, BAYES), np.full(table.n_rows, np.inf)
        for rows in self._blocks(table):
            by_draw = self._by_draw(table.rows(rows)) + joint[rows]
            joint[rows] = log_sum_exp(by_draw, axis=0) - np.log(self.n_draws)
            effective[rows] = 1 / (softmax(log_sum_exp(by_draw, axis=2), axis=0) ** 2).sum(axis=0)
        if (effective < FEWEST_DRAWS_A_ROW).any():
            warn(
                f"The weight of {np.sum(effective < FEWEST_DRAWS_A_ROW)} row(s) rests on few draws "
                f"(as few as {effective.min():.0f} of {self.n_draws}), so their "
                "probabilities and intervals are rough. Raise draws, look at those rows with "
                "score_samples, or use NaiveBayes, which is exact."
            )
        return joint

    def draw_joint(self, table: Table, chosen: Array, rng: np.random.Generator) -> Array:
        total = self.exact.draw_joint(table, chosen, rng)
        uniforms = rng.random(chosen.shape[1])
        for rows in self._blocks(table):
            by_row = np.moveaxis(self._by_draw(table.rows(rows)), 0, 2)
            for logs, classes, result in zip(by_row, chosen[rows], total[rows], strict=True):
                picks = choose(softmax(logs), uniforms)[classes, np.arange(len(classes))]
                result += logs[:, picks]
        return total

    def cumulants(self, table: Table) -> tuple[Array, Array | float] | None:
        return self.state.cumulants(table) if self.all_exact else None

    def lines(self, query: Query) -> list[Lines]:
        return sampled_lines(query, self.exact, dict(self.sampled.values()), self.class_offsets)

    def used_terms(self) -> list[UsedTerm]:
        draws: dict[Any, Any] = dict(self.sampled.values())
        return [UsedTerm(t, None, None if t.conjugate else draws[t]) for t in self.state.parts()]

    def summary(self, ci_prob: float) -> pd.DataFrame:
        classes, tails = self.state.classes.labels, [(1 - ci_prob) / 2, (1 + ci_prob) / 2]
        rows = []
        for term, parameters in self.sampled.values():
            family = title_of(term.family)
            for name, (_, labels) in term.axes().items():
                prior = "sampled" if self.given else str(term.stated_prior(name) or "default")
                values = parameters[name]
                figures = np.stack([values.mean(axis=0), *np.quantile(values, tails, axis=0)], -1)
                rows += [
                    (label, family, prior, name, classes[k], *figures[j, k])
                    for j, label in enumerate(labels)
                    for k in range(len(classes))
                ]
        exact = summary_frame(self.exact, BAYES, ci_prob)
        if (shares := self.drawn_shares) is not None:
            of_classes = exact.index[: shares.shape[1]]
            exact.loc[of_classes, "prior"] = "sampled"
            exact.loc[of_classes, ["lower", "upper"]] = np.quantile(shares, tails, axis=0).T
        sampled = pd.DataFrame(rows, columns=HEADINGS).reindex(columns=exact.columns, fill_value="")
        sampled = sampled.astype(exact.dtypes)
        return pd.concat([exact[exact["family"] != "undecided"], sampled], ignore_index=True)


def _class_variable(classes: Classes, shape: tuple[int, int], rng: np.random.Generator) -> Group:
    """Draw the class probabilities exactly, unless they are fixed."""
    if classes.fixed:
        return {}
    shares = classes.draw_probabilities(shape[0] * shape[1], rng, "posterior")
    return {CLASS_VARIABLE: (("chain", "draw", "class"), shares.reshape(*shape, -1))}


def sample_posterior(
    state: State, arguments: dict[str, Any], rng: np.random.Generator
) -> SampledPosterior:
    """Sample the terms that have no closed form, with these arguments of `pymc.sample`.

    The others predict exactly. All but huge ones get exact draws too, for ArviZ.
    """
    terms, huge = named_terms(state), too_large_to_sample(state)
    closed = tuple(prefix for prefix, term in terms.items() if term.conjugate)
    chains, draws = arguments["chains"], arguments["draws"]
    groups: dict[str, Group]
    if len(closed) < len(terms):
        groups = nuts.sample(build_pymc(state, leave_out=(*closed, CLASS_VARIABLE)), arguments, rng)
    else:  # No sampler runs, so no draw diverges.
        diverging = ("chain", "draw"), np.zeros((chains, draws), bool)
        groups = {"posterior": {}, "sample_stats": {"diverging": diverging}}
    posterior = groups["posterior"]
    posterior |= _class_variable(state.classes, (chains, draws), rng)
    for prefix, term in terms.items():
        if not term.conjugate:
            drawn = term.complete(draws_of(posterior, prefix), rng)
        elif prefix in huge:
            continue
        else:
            drawn = term.draw_parameters(chains * draws, rng, "posterior")
        posterior |= as_variables(prefix, term, drawn, chains)
    if not posterior:
        raise ValueError("This model has nothing to sample. Use NaiveBayes.")
    return SampledPosterior(state, groups, closed)
