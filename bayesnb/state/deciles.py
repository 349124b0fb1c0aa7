"""The training rows' deciles, at which a scorecard lists each column of numbers."""

from dataclasses import replace

import numpy as np

from bayesnb.families import Cells
from bayesnb.state import State
from bayesnb.support.numerics import Array, is_among
from bayesnb.tables import Column, Table
from bayesnb.tables.target import Target

DECILES = np.arange(1, 10) / 10
# These bound the time that deciles add to a fit.
MOST_ROWS, MOST_CELLS, MOST_COLUMNS = 5000, 2**16, 300
# The deciles of fewer values would give most of them away.
FEWEST_VALUES = 30


def with_deciles(state: State, table: Table, target: Target) -> State:
    terms = [term for term in state.parts() if term.cells is Cells.NUMBERS]
    width = sum(len(term.columns) for term in terms)
    if table.is_sparse or not 0 < width <= MOST_COLUMNS:
        return state
    if table.n_rows > (most := min(MOST_ROWS, MOST_CELLS // width)):
        rows = np.sort(np.random.default_rng(0).integers(table.n_rows, size=most))
        table, target = table.rows(rows), target.rows(rows)
    deciles: dict[Column, Array] = {}
    for term in terms:
        x = table.numbers(term.columns)
        x = np.where(is_among(x, term.special_values), np.nan, x)
        order = x.argsort(axis=0)
        x = np.take_along_axis(x, order, axis=0)
        mass = (target.row_weights()[order] * ~np.isnan(x)).cumsum(axis=0)
        filled = np.flatnonzero((~np.isnan(x)).sum(axis=0) >= FEWEST_VALUES)
        places = [(mass < (share - 1e-9) * mass[-1]).sum(axis=0) for share in DECILES]
        found = rounded(np.take_along_axis(x, np.array(places), axis=0)[:, filled])
        deciles |= zip([term.columns[j] for j in filled.tolist()], found.T, strict=True)
    return replace(state, schema=replace(state.schema, deciles=deciles))


def rounded(deciles: Array) -> Array:
    """Keep the digits that tell each column's apart, and one more. The rest would identify rows."""
    deciles = deciles.astype(float)
    with np.errstate(all="ignore"):
        gaps = np.abs(deciles[:, None] - deciles)
        sizes = np.minimum(np.where(gaps > 0, gaps, np.inf).min(axis=0), np.abs(deciles))
        digits = 1 - np.floor(np.log10(sizes))
        up, down = 10 ** digits.clip(min=0), 10 ** (-digits).clip(min=0)
        result = np.rint(deciles * up / down) * down / up
    return np.where(np.isfinite(result), result, deciles)
