"""Merge bins and leave out columns, wherever that hardly changes the predictions.

The cost of a change is the divergence of the new predictions from the old, summed over the training
rows, once the other lines have made up for it as well as they can. To second order that is the
arithmetic of conditioning a Normal on some gaps between lines being 0.
"""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
from scipy import sparse

from bayesnb.scorecard.regression import Posterior, inverse
from bayesnb.support.numerics import Array

# What merging two bins, and leaving out a column, may cost in nats: so much a row, within limits.
# The rate and the least were chosen as benchmarks/scorecard.py says. The most are the costs of
# differences of 1.4 and of 2 standard errors.
COSTS_A_ROW = np.array([0.0004, 0.0015])
LEAST_COSTS, MOST_COSTS = (0.1, 0.1), (1.0, 2.0)
# Where the classes are nearly separate, the rows hold no line in place. This much information does.
DAMPING = 2.0


class Gaps(NamedTuple):
    """The differences between each column's neighbouring lines: `of_lines` is (gaps, lines).

    `signs` is 1 or −1 for a step between bins that must have that sign, 0 for any other step, and
    NaN for a gap that closes only with its whole column. `optional` lists the gaps of each column
    that may be left out.
    """

    of_lines: sparse.csr_array
    signs: Array
    optional: Sequence[Array]


def close_gaps(posterior: Posterior, gaps: Gaps, rows: float) -> tuple[Array, Array]:
    """Set the cheapest gaps to exactly 0, one step or one column at a time.

    Return every gap's size, and how it follows from the posterior's lines: (gaps, lines).
    """
    for_a_step, for_a_column = np.clip(COSTS_A_ROW * rows, LEAST_COSTS, MOST_COSTS)
    freedom = inverse(posterior.information + DAMPING * np.eye(len(posterior.mode)))
    freedom, sizes = gaps.of_lines @ (gaps.of_lines @ freedom).T, gaps.of_lines @ posterior.mode
    # The freedom that is left is `freedom` less usedᵀ used, which gains a row as each gap closes.
    used, left = np.empty(freedom.shape), freedom.diagonal().copy()
    is_open, n_closed = np.ones(len(sizes), bool), 0

    def cost_of(column: Array) -> float:
        if not len(column := column[is_open[column]]):
            return np.inf
        lost = used[:n_closed, column]
        block = freedom[np.ix_(column, column)] - lost.T @ lost
        return sizes[column] @ np.linalg.solve(block, sizes[column]) / 2

    while is_open.any():
        steps = np.flatnonzero(is_open & ~np.isnan(gaps.signs))
        costs = sizes[steps] ** 2 / left[steps] / 2
        # Making up for one merge can turn another step the wrong way. Then that goes next.
        costs[sizes[steps] * gaps.signs[steps] < 0] = -1
        if costs.min(initial=np.inf) < for_a_step:
            chosen = steps[[costs.round(9).argmin()]]
        elif (costs := np.array([*map(cost_of, gaps.optional), np.inf])).min() < for_a_column:
            chosen = gaps.optional[int(costs.round(9).argmin())]
        else:
            break
        for j in chosen[is_open[chosen]]:
            pull = (freedom[j] - used[:n_closed, j] @ used[:n_closed]) / np.sqrt(left[j])
            sizes -= pull * sizes[j] / np.sqrt(left[j])
            left -= pull**2
            used[n_closed], is_open[j] = pull, False
            n_closed += 1

    slopes, closed = gaps.of_lines.toarray(), freedom[~is_open]
    slopes -= closed.T @ np.linalg.solve(closed[:, ~is_open], slopes[~is_open])
    return sizes * is_open, slopes * is_open[:, None]
