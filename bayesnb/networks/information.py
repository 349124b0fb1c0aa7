"""Structures that need no search: SPODE's super-parents, TAN's tree and KDB's ranking."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import cached_property

import numpy as np
from scipy.special import xlogy

from bayesnb.networks.counting import count_pairs
from bayesnb.networks.layout import MOST_NUMBERS, Graph, too_large
from bayesnb.support.numerics import Array, divide
from bayesnb.tables.table import Columns
from bayesnb.tables.target import Target

MOST_LEVELS = 256
# Ties must break the same way whatever the order of the rows.
DIGITS = 10


@dataclass(frozen=True, eq=False)
class TrainingData:
    """The training rows as codes (rows, nodes), from which a structure is learned."""

    read: Callable[[], Array]
    sizes: Array
    target: Target
    columns: Columns

    @cached_property
    def codes(self) -> Array:
        return self.read()

    @cached_property
    def linkable(self) -> list[int]:
        """The nodes that may have edges: those that vary, but have not too many levels."""
        return np.flatnonzero((self.sizes > 1) & (self.sizes <= MOST_LEVELS)).tolist()

    def check_pairs(self) -> None:
        numbers = int(self.sizes[self.linkable].sum()) ** 2 * self.target.n_classes
        if numbers > MOST_NUMBERS:
            largest = sorted(self.linkable, key=lambda node: -self.sizes[node])
            advice = "Drop some, use fewer bins, or give BayesNet the edges."
            raise too_large(numbers, (self.columns[node] for node in largest), advice)

    @cached_property
    def information(self) -> tuple[Array, Array]:
        """I(node; class), and I(node; node | class) where both are present, for linkable nodes."""
        self.check_pairs()
        sizes, codes = self.sizes[self.linkable], self.codes[:, self.linkable]
        starts, levels = np.cumsum(sizes) - sizes, int(sizes.sum())

        def by_node(values: Array, *axes: int) -> Array:
            for axis in axes:
                values = np.add.reduceat(values, starts, axis=axis)
            return values

        joint, present = np.zeros((2, len(sizes), len(sizes)))
        singles = np.zeros((self.target.n_classes, levels))
        for k, pairs in enumerate(count_pairs(codes, sizes, self.target)):
            margins, totals = by_node(pairs, 1), by_node(pairs, 0, 1)
            of_margins = by_node(_n_log_n(margins), 0)
            joint += by_node(_n_log_n(pairs), 0, 1) - of_margins - of_margins.T + _n_log_n(totals)
            present += totals
            singles[k] = pairs.diagonal()
        totals = by_node(singles, 1)
        with_class = by_node(_n_log_n(singles).sum(axis=0) - _n_log_n(singles.sum(axis=0)), 0)
        with_class += _n_log_n(totals.sum(axis=0)) - _n_log_n(totals).sum(axis=0)
        with_class, between = divide(with_class, totals.sum(axis=0)), divide(joint, present)
        return with_class.round(DIGITS), between.round(DIGITS)

    def graph(self, parents: dict[int, list[int]]) -> Graph:
        """Turn parents among the linkable nodes into a graph over all of them."""
        named = {self.linkable[j]: tuple(self.linkable[p] for p in ps) for j, ps in parents.items()}
        return tuple(named.get(node, ()) for node in range(len(self.sizes)))


def _n_log_n(counts: Array) -> Array:
    return xlogy(counts, counts)


def super_parent_graphs(
    n_nodes: int, linkable: Sequence[int], centres: Sequence[int]
) -> list[Graph]:
    """Give one graph for each centre, in which it is the parent of every linkable node."""
    nodes, children = range(n_nodes), set(linkable)
    graphs: list[Graph] = [
        tuple((c,) if j != c and j in children else () for j in nodes) for c in centres
    ]
    return graphs or [((),) * n_nodes]


def spanning_tree(data: TrainingData) -> Graph:
    """Grow the maximum spanning tree (Prim), from the node that says most about the class."""
    if len(data.linkable) < 2:
        return data.graph({})
    with_class, between = data.information
    # SciPy's minimum_spanning_tree is slower on a complete graph, and breaks ties otherwise.
    root = int(with_class.argmax())
    parents: dict[int, list[int]] = {root: []}
    nearest = np.full(len(between), root)
    for _ in range(len(between) - 1):
        strength = between[nearest, np.arange(len(between))]
        outside = strength.copy()
        outside[list(parents)] = -np.inf
        node = int(outside.argmax())
        parents[node] = [int(nearest[node])]
        nearest[between[node] > strength] = node
    return data.graph(parents)


def ranked_parents(data: TrainingData, most: int) -> Graph:
    """Rank nodes by what they say about the class; each takes its closest from those above it."""
    if len(data.linkable) < 2 or most == 0:
        return data.graph({})
    with_class, between = data.information
    ranked = np.argsort(-with_class, kind="stable")
    parents = {}
    for place, node in enumerate(ranked.tolist()):
        closest = np.argsort(-between[node, ranked[:place]], kind="stable")[:most]
        parents[node] = ranked[closest].tolist()
    return data.graph(parents)
