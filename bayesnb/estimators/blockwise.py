"""Predict a block of rows at a time, so that memory stays bounded and every core is used."""

from collections.abc import Callable
from typing import Any, Self

import numpy as np

from bayesnb.state import State
from bayesnb.state.input_warnings import warn_of_unseen
from bayesnb.support.blocks import blocks, in_threads, serial_blas
from bayesnb.support.checks import warn
from bayesnb.support.numerics import Array, softmax
from bayesnb.tables import Table

# The numbers in one block of rows, which bound the memory of each thread.
PREDICTION_CELLS = 2**19
DRAWN_CELLS = 3 * 2**20
CUMULANT_CELLS = 2**20
DRAWING_THREADS = 2


def prediction_blocks(state: State, table: Table) -> list[slice]:
    widths = () if table.is_sparse else (term.encoded_width(table) for term in state.terms)
    return blocks(table.n_rows, max(table.width, len(state.classes), *widths), PREDICTION_CELLS)


def stack_blocks(state: State, table: Table, work: Callable[[slice], Array]) -> Array:
    """Stack what `work` gives for each block of rows."""
    parts = prediction_blocks(state, table)
    first = work(parts[0])
    warn_of_unseen(state, table)
    if len(parts) == 1:
        return first
    result = np.empty((table.n_rows, *first.shape[1:]), first.dtype)
    result[parts[0]] = first
    for _ in in_threads(lambda rows: result.__setitem__(rows, work(rows)), parts[1:]):
        pass
    return result


def rows_drawn_together(width: int, n_classes: int, draws: int) -> int:
    """Count the rows of one block of draws, which takes one seed from the generator."""
    return max(1, DRAWN_CELLS // max(width, n_classes * draws))


@serial_blas
def for_blocks(
    state: State,
    table: Table,
    draws: int | None,
    random_state: Any,
    work: Callable[[slice, np.random.Generator], None],
    by_column: bool = False,
) -> None:
    """Call `work` on blocks whose draws, or else cumulants, fit in memory."""
    # Most families make a sparse row dense.
    width = max([table.width, *(term.encoded_width(table) for term in state.terms)])
    if draws is not None:
        size = rows_drawn_together(width, len(state.classes), draws)
    else:
        parts = width if by_column else max([1, *(term.n_components for term in state.terms)])
        size = max(
            1, min(PREDICTION_CELLS // width, CUMULANT_CELLS // (6 * len(state.classes) * parts))
        )
    slices = blocks(table.n_rows, cells=size)
    seeds = np.random.default_rng(random_state).integers(2**63, size=len(slices))

    def run(number: int) -> None:
        work(slices[number], np.random.default_rng(seeds[number]))

    run(0)  # Whatever the blocks share is then built once.
    for _ in in_threads(run, range(1, len(slices)), DRAWING_THREADS if draws else 16):
        pass
    warn_of_unseen(state, table)


class ImpossibleRows:
    """Gives the class prior to rows that no class can have, and warns of them all at once."""

    def __init__(self, prior: Callable[[Array], Array]) -> None:
        self.prior = prior
        self.found: list[int] = []

    def __enter__(self) -> Self:
        return self

    def mend(self, scores: Array, rows: slice) -> Array:
        if scores.min() == -np.inf:
            lost = np.flatnonzero(np.isneginf(scores).all(axis=1))
            scores[lost] = self.prior(lost + rows.start)
            self.found.extend(lost + rows.start)
        return scores

    def __exit__(self, *error: object) -> None:
        if self.found:
            warn(
                f"{len(self.found)} row(s), the first being row {min(self.found)}, are impossible "
                'in every class, and get the class prior. estimate="bayes" has no zeros.'
            )


def softmax_for(table: Table) -> Callable[[Array], Array]:
    if not table.large:
        return softmax
    from bayesnb.support import kernels

    return kernels.softmax
