"""Decision trees as plain arrays, and the way of a row through them."""

from dataclasses import dataclass, field

import numpy as np

from bayesnb.support.blocks import blocks
from bayesnb.support.numerics import Array


@dataclass(frozen=True, eq=False)
class Trees:
    """Nodes of all trees, the roots first.

    A row goes to node `child` + 1 if `low` < its value in `column` <= `high`, else to `child`.
    A leaf is its own child. A missing value goes right where `gap_goes_right` says.
    """

    n_trees: int
    column: Array
    low: Array
    high: Array
    child: Array
    gap_goes_right: Array | None = field(default=None, kw_only=True)

    def leaves(self, x: Array) -> Array:
        """Return each row's leaf in each tree: (rows, trees)."""
        result = np.empty((len(x), self.n_trees), dtype=np.intp)
        for rows in blocks(len(x), self.n_trees):
            values, nodes = x[rows].ravel(), result[rows].reshape(-1)
            moving = np.arange(len(nodes))
            gaps = self.gap_goes_right if np.isnan(values).any() else None
            starts, here = moving // self.n_trees * x.shape[1], moving % self.n_trees
            while len(moving):
                for _ in range(3):  # A leaf is its own child, so extra steps do no harm.
                    value = values[starts + self.column[here]]
                    right = (self.low[here] < value) & (value <= self.high[here])
                    if gaps is not None:
                        right |= np.isnan(value) & gaps[here]
                    here = self.child[here] + right
                nodes[moving] = here
                inner = np.flatnonzero(self.child[here] != here)
                moving, starts, here = moving[inner], starts[inner], here[inner]
        return result
