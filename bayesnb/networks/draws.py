"""Posterior draws of a graph's log likelihood, with each row added to its chosen class."""

from typing import TYPE_CHECKING

import numpy as np

from bayesnb.networks.elimination import Elimination, plan_eliminations, sum_out
from bayesnb.priors.estimates import BAYES
from bayesnb.support.blocks import blocks
from bayesnb.support.indexing import is_own
from bayesnb.support.numerics import Array, choose, log_gamma_draws, softmax

if TYPE_CHECKING:
    from bayesnb.networks.term import GraphTerm

POOL = 500
POOL_CELLS = 2**22


def draw_one_graph(
    term: "GraphTerm", codes: Array, chosen: Array, rng: np.random.Generator, weights: Array
) -> Array:
    layout, tables = term.layout, term.conditionals(BAYES).dirichlet
    cells = np.where(weights > 0, layout.cells(codes, layout.used[0]), -1)
    result = np.empty((len(codes), term.n_classes, chosen.shape[1]))
    for part in blocks(chosen.shape[1], len(np.unique(cells)) * term.n_classes, 2**20):
        result[:, :, part] = tables.draw_rows(cells, chosen[:, part], rng, weights)
    for gap in plan_eliminations(layout, 0, codes, term.n_classes):
        if (weight := gap.split(codes) @ weights).any():
            result[gap.rows] += weight[:, None, None] * _draw_summed_out(
                term, gap, codes, chosen, rng
            )
    return result


def draw_mixture(term: "GraphTerm", codes: Array, chosen: Array, rng: np.random.Generator) -> Array:
    """Draw the true graph, given the row and its class, and then that graph's tables."""
    layout, tables = term.layout, term.conditionals(BAYES).dirichlet
    by_graph = term.graph_scores(codes, BAYES) + term.log_weights[:, None]
    draws, uniforms = chosen.shape[1], rng.random(chosen.shape[1])
    result = np.empty((len(codes), term.n_classes, draws))
    picked = np.empty(chosen.shape, dtype=np.intp)
    wholes = tables.totals + tables.prior_totals
    for row, classes in enumerate(chosen):
        picked[row] = choose(softmax(by_graph[row].T), uniforms)[classes, np.arange(draws)]
        cells = layout.cells(codes[row : row + 1], layout.used.ravel()).reshape(layout.used.shape)
        shapes = tables.posterior[cells]
        rest = np.where(cells[..., None] >= 0, wholes[tables.owner[cells]] - shapes, 0.0)
        # A cell's probability is a Beta, and each of a row's cells is in a table of its own.
        joined = shapes[picked[row]] + is_own(classes, term.n_classes)[:, None]
        hit, miss = (
            log_gamma_draws(a, 1, rng)[..., 0] for a in (joined, rest.clip(min=0)[picked[row]])
        )
        result[row] = (hit - np.logaddexp(hit, miss)).sum(axis=1).T
    for number in range(len(layout.graphs)):
        for gap in plan_eliminations(layout, number, codes, term.n_classes):
            if (here := picked[gap.rows, None] == number).any():
                result[gap.rows] += _draw_summed_out(term, gap, codes, chosen, rng) * here
    return result


def _draw_summed_out(
    term: "GraphTerm", gap: Elimination, codes: Array, chosen: Array, rng: np.random.Generator
) -> Array:
    """A row with a missing parent cannot simply be counted, so a pool of draws is reweighted."""
    layout, classes, draws = term.layout, term.n_classes, chosen.shape[1]
    held = np.flatnonzero(np.isin(layout.table_of, gap.tables))
    pool = int(np.clip(POOL_CELLS // (max(len(held), gap.cells) * classes), 1, POOL))
    gammas, totals, group = term.conditionals(BAYES).dirichlet.draw_gammas(held, pool, rng)
    logs = (gammas - totals[group]).reshape(len(held), -1)

    def lookup(table: int, cells: Array, rows: Array) -> Array:
        return logs[held.searchsorted(cells).clip(max=len(held) - 1)]

    pooled = sum_out(layout, gap, codes, lookup, classes * pool)
    pooled = pooled.reshape(-1, classes, pool)
    result, uniforms, each = (
        pooled[:, :, np.arange(draws) % pool],
        rng.random(draws),
        np.arange(draws),
    )
    for of_row, own, drawn in zip(pooled, chosen[gap.rows], result, strict=True):
        drawn[own, each] = of_row[own, choose(softmax(of_row), uniforms)[own, each]]
    return result
