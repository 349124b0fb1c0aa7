"""Sum out a graph's only parent with one sparse product. Shapley values need this many times."""

from typing import NamedTuple

import numpy as np
from scipy import sparse

from bayesnb.networks.layout import Layout
from bayesnb.support.blocks import blocks
from bayesnb.support.numerics import Array, log


class SuperParent(NamedTuple):
    """`logs` is (children's levels, parent's levels × classes), and `own` the parent's own table.

    Each child's levels begin at its entry in `starts`.
    """

    node: int
    children: Array
    starts: Array
    logs: Array
    own: Array

    def summed_out(self, codes: Array) -> tuple[Array, Array]:
        """Find the rows that have a child but no parent, and log p(their children | class)."""
        rows = np.flatnonzero(codes[:, self.node] < 0)
        codes = codes[rows][:, self.children]
        held = codes >= 0
        sizes = held.sum(axis=1)
        cells, ends = (codes + self.starts)[held], np.append(0, sizes[sizes > 0].cumsum())
        rows = rows[sizes > 0]
        hot = sparse.csr_array((np.ones(len(cells)), cells, ends), (len(rows), len(self.logs)))
        result = np.empty((len(rows), self.own.shape[1]))
        for part in blocks(len(rows), self.own.size, 2**20):
            product = (hot if part.stop - part.start == len(rows) else hot[part]) @ self.logs
            # NumPy is slow along a short axis, so the parent's levels go first.
            joint = np.add(product.T, self.own.reshape(-1, 1), order="C")
            joint = joint.reshape(*self.own.shape, -1)
            top = joint.max(axis=0).clip(min=-1e300)
            joint -= top
            result[part] = (top + log(np.exp(joint, out=joint).sum(axis=0))).T
        return rows, result


def super_parent(layout: Layout, graph: int, logs: Array) -> SuperParent | None:
    """Lay out a graph's log probabilities for `summed_out`, if it has exactly one parent."""
    parents = {parent for of_node in layout.graphs[graph] for parent in of_node}
    if len(parents) != 1 or not layout.sizes.all():
        return None
    (node,) = parents
    children = np.flatnonzero([bool(of_node) for of_node in layout.graphs[graph]])
    sizes, levels = layout.sizes[children], layout.sizes[node]
    tables = [
        logs[start : start + size * levels].reshape(levels, size, -1).swapaxes(0, 1)
        for start, size in zip(layout.starts[layout.used[graph, children]], sizes, strict=True)
    ]
    stacked = np.concatenate(tables).reshape(sizes.sum(), -1)
    own = logs[layout.starts[node] :][:levels]
    return SuperParent(node, children, sizes.cumsum() - sizes, stacked, own)
