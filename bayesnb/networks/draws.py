"""Posterior draws of a graph's log likelihood, with each row added to its chosen class."""

from collections.abc import Iterator
from dataclasses import replace

import numpy as np

from bayesnb.networks.conditionals import Conditionals
from bayesnb.networks.elimination import Elimination, plan_eliminations, sum_out
from bayesnb.support.blocks import blocks
from bayesnb.support.indexing import is_own
from bayesnb.support.numerics import Array, choose, log_gamma_draws, log_sum_exp, softmax

# Bounds on time and memory, for the draws that a row with a missing parent is resampled from.
MOST_PROPOSALS = 500
PROPOSAL_CELLS = 2**22


def draw_one_graph(
    tables: Conditionals, codes: Array, chosen: Array, rng: np.random.Generator, nodes: Array
) -> Array:
    """Add up the nodes that a mask picks."""
    layout = tables.layout
    cells = np.where(nodes, layout.cells(codes, layout.used[0]), -1)
    result = np.empty((len(codes), tables.n_classes, chosen.shape[1]))
    for part in blocks(chosen.shape[1], len(np.unique(cells)) * tables.n_classes, 2**20):
        result[:, :, part] = tables.dirichlet.draw_rows(cells, chosen[:, part], rng)
    for plan in plan_eliminations(layout, 0, codes, tables.n_classes):
        if (weight := plan.split(codes) @ nodes).any():
            summed = _draw_summed_out(tables, plan, codes, chosen, rng)
            result[plan.rows] += weight[:, None, None] * summed
    return result


def draw_mixture(
    tables: Conditionals, codes: Array, chosen: Array, rng: np.random.Generator, by_graph: Array
) -> Array:
    """Draw a graph in proportion to exp(`by_graph`), (rows, graphs, classes); then its tables."""
    layout, dirichlet = tables.layout, tables.dirichlet
    draws = chosen.shape[1]
    uniforms = rng.random(draws)
    result = np.empty((len(codes), tables.n_classes, draws))
    picked = np.empty(chosen.shape, dtype=np.intp)
    wholes = dirichlet.posterior_totals
    for row, classes in enumerate(chosen):
        picked[row] = choose(softmax(by_graph[row].T), uniforms)[classes, np.arange(draws)]
        cells = layout.cells(codes[row : row + 1], layout.used.ravel()).reshape(layout.used.shape)
        shapes = dirichlet.posterior[cells]
        rest = np.where(cells[..., None] >= 0, wholes[dirichlet.owner[cells]] - shapes, 0.0)
        # A cell's probability is a Beta, and each of a row's cells is in a table of its own.
        joined = shapes[picked[row]] + is_own(classes, tables.n_classes)[:, None]
        hit = log_gamma_draws(joined, 1, rng)[..., 0]
        miss = log_gamma_draws(rest.clip(min=0)[picked[row]], 1, rng)[..., 0]
        result[row] = (hit - np.logaddexp(hit, miss)).sum(axis=1).T
    for number in range(len(layout.graphs)):
        for plan in plan_eliminations(layout, number, codes, tables.n_classes):
            if (here := picked[plan.rows, None] == number).any():
                result[plan.rows] += _draw_summed_out(tables, plan, codes, chosen, rng) * here
    return result


def _proposals(
    tables: Conditionals, plan: Elimination, codes: Array, rng: np.random.Generator
) -> Array:
    """Score the summed-out part under draws of its tables: (rows, classes, proposals)."""
    layout, classes = tables.layout, tables.n_classes
    held = np.flatnonzero(np.isin(layout.table_of, plan.tables))
    affordable = PROPOSAL_CELLS // (max(len(held), plan.cells) * classes)
    proposals = int(np.clip(affordable, 1, MOST_PROPOSALS))
    gammas, totals, group = tables.dirichlet.draw_gammas(held, proposals, rng)
    logs = (gammas - totals[group]).reshape(len(held), -1)

    def lookup(table: int, cells: Array, rows: Array) -> Array:
        return logs[held.searchsorted(cells).clip(max=len(held) - 1)]

    return sum_out(layout, plan, codes, lookup, classes * proposals).reshape(-1, classes, proposals)


def _draw_summed_out(
    tables: Conditionals, plan: Elimination, codes: Array, chosen: Array, rng: np.random.Generator
) -> Array:
    """A row with a missing parent cannot simply be counted, so draws are resampled by weight."""
    scores = _proposals(tables, plan, codes, rng)
    uniforms, each = rng.random(chosen.shape[1]), np.arange(chosen.shape[1])
    result = scores[:, :, each % scores.shape[2]]
    for of_row, own, drawn in zip(scores, chosen[plan.rows], result, strict=True):
        drawn[own, each] = of_row[own, choose(softmax(of_row), uniforms)[own, each]]
    return result


def summed_out_cumulants(
    tables: Conditionals, graph: int, codes: Array
) -> Iterator[tuple[Elimination, Array]]:
    """Estimate each summed-out part's cumulants, (rows, 2, 3, classes), from fixed draws.

    The means are anchored to the exact predictive, so that the draws give only the shape.
    """
    layout, classes = tables.layout, tables.n_classes
    for whole in plan_eliminations(layout, graph, codes, classes):
        for part in blocks(len(whole.rows), classes * MOST_PROPOSALS, 2**21):
            plan = replace(whole, rows=whole.rows[part])
            scores = _proposals(tables, plan, codes, np.random.default_rng(0))
            error = log_sum_exp(scores, axis=2) - np.log(scores.shape[2])
            error -= sum_out(layout, plan, codes, tables.lookup, classes)
            cases = []
            for weights in (1 / scores.shape[2], softmax(scores, axis=2)):
                mean = (weights * scores).sum(axis=2)
                gaps = scores - mean[..., None]
                squares = weights * gaps * gaps
                cases.append([mean - error, squares.sum(axis=2), (squares * gaps).sum(axis=2)])
            yield plan, np.moveaxis(np.array(cases), 2, 0)
