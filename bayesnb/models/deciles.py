"""The training rows' deciles, at which a scorecard lists each column of numbers."""

from dataclasses import replace

import numpy as np

from bayesnb.families.base import Cells
from bayesnb.families.hurdle import HurdleTerm
from bayesnb.models.state import State
from bayesnb.tables.table import Table
from bayesnb.tables.target import Target

DECILES = np.arange(1, 10) / 10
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
    deciles = {}
    for term in terms:
        x = table.numbers(term.columns)
        while isinstance(term, HurdleTerm):
            x, term = np.where(x == term.family.at, np.nan, x), term.rest
        order = x.argsort(axis=0)
        x = np.take_along_axis(x, order, axis=0)
        mass = (target.row_weights()[order] * ~np.isnan(x)).cumsum(axis=0)
        for j in np.flatnonzero((~np.isnan(x)).sum(axis=0) >= FEWEST_VALUES).tolist():
            places = mass[:, j].searchsorted((DECILES - 1e-9) * mass[-1, j])
            deciles[term.columns[j]] = x[places, j].astype(float)
    return replace(state, schema=replace(state.schema, deciles=deciles))
