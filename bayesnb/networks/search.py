"""The choice of a graph: by mutual information, or by hill climbing on the exact evidence."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import cache, cached_property
from itertools import combinations
from math import prod

import numpy as np
from scipy.special import gammaln, xlogy

from bayesnb.networks.layout import MOST_NUMBERS, Graph, count_pairs, too_large
from bayesnb.support.numerics import Array, divide
from bayesnb.tables import Columns
from bayesnb.tables.target import Target

# A bound on memory: a column with more levels gets no edges.
MOST_LEVELS = 256
# Ties must break the same way whatever the order of the rows.
DIGITS = 10
# The prior's weight in rows, spread evenly over a table (BDeu), so equivalent graphs score alike.
# BDeu leaves the number free. This one is a rule of thumb.
PRIOR_ROWS = 4.0
# Bounds on time. A search ends after PATIENCE moves with no gain.
PATIENCE = 25
MOST_NODES_FOR_RESTARTS = 20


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


def super_parent_graph(data: TrainingData, centre: int) -> Graph:
    """Make one node the parent of every other linkable one."""
    children = set(data.linkable) - {centre}
    return tuple((centre,) if node in children else () for node in range(len(data.sizes)))


def super_parent_graphs(data: TrainingData) -> list[Graph]:
    data.check_pairs()
    return [super_parent_graph(data, centre) for centre in data.linkable] or [data.graph({})]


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


class Scorer:
    """Log Bayes factors for a node's parents against none, on the rows where all are present."""

    def __init__(self, data: TrainingData, most_parents: int) -> None:
        self.codes = np.ascontiguousarray(data.codes[:, data.linkable].T)
        self.has_missing = self.codes.min(axis=1) < 0
        self.sizes, self.target = data.sizes[data.linkable].tolist(), data.target
        self.most_parents = most_parents
        self.most_cells = MOST_NUMBERS // (most_parents * len(self.sizes))
        self.score = cache(self._score)

    def _score(self, node: int, parents: frozenset[int]) -> float:
        members = [*parents, node]
        size = prod(self.sizes[j] for j in members) * self.target.n_classes
        if len(parents) > self.most_parents or (parents and size > self.most_cells):
            return -np.inf
        cells, weights = self.target.codes.astype(np.intp), self.target.weights
        for j in members:
            cells = cells * self.sizes[j] + self.codes[j]
        if self.has_missing[members].any():
            complete = (self.codes[members] >= 0).all(axis=0)
            cells, weights = cells[complete], None if weights is None else weights[complete]
        shape = self.target.n_classes, -1, self.sizes[node]
        counts = np.bincount(cells, weights, size).reshape(shape)
        return _log_evidence(counts) - _log_evidence(counts.sum(axis=1))

    def ranked(self, node: int, parents: frozenset[int]) -> list[int]:
        """Order parents by what each gains alone, the most first."""
        return sorted(parents, key=lambda p: (-round(self.score(node, frozenset([p])), 6), p))

    def toggles(self, node: int, parents: frozenset[int]) -> list[float]:
        """Give the gain from adding or removing each other node as a parent."""
        now = self.score(node, parents)
        others = range(len(self.sizes))
        return [-np.inf if j == node else self.score(node, parents ^ {j}) - now for j in others]


def _log_evidence(counts: Array) -> float:
    def part(n: Array) -> float:
        a = PRIOR_ROWS / n.size
        seen = n[n > 0]
        return gammaln(seen + a).sum() - len(seen) * gammaln(a)

    return part(counts) - part(counts.sum(axis=-1))


def hill_climb(data: TrainingData, most_parents: int) -> Graph:
    if len(data.linkable) < 2 or most_parents == 0:
        return data.graph({})
    data.check_pairs()
    scorer = Scorer(data, most_parents)
    parents = _tabu_search(scorer, [frozenset()] * len(data.linkable))
    while len(parents) <= MOST_NODES_FOR_RESTARTS and (better := _restart(scorer, parents)):
        parents = better
    return data.graph({node: scorer.ranked(node, chosen) for node, chosen in enumerate(parents)})


def _adjacency(parents: list[frozenset[int]]) -> tuple[Array, Array]:
    """Return edges[parent, child], and where a directed path leads."""
    edges = np.zeros((len(parents), len(parents)), dtype=np.float32)
    for node, chosen in enumerate(parents):
        edges[list(chosen), node] = 1
    paths = edges
    while ((longer := np.minimum(paths + paths @ paths, 1)) != paths).any():
        paths = longer
    return edges, paths


def _tabu_search(scorer: Scorer, start: list[frozenset[int]]) -> list[frozenset[int]]:
    """Take the best addition, removal or reversal that leads somewhere new, even downhill."""
    parents, best, gain, stalled = start, start, 0.0, 0
    visited = {tuple(start)}
    toggles = np.array([scorer.toggles(node, chosen) for node, chosen in enumerate(start)]).T
    while stalled < PATIENCE:
        edges, paths = _adjacency(parents)
        can_toggle, can_reverse = paths.T == 0, (edges > 0) & (edges @ paths == 0)
        moves = np.where([can_toggle, can_reverse], [toggles, toggles + toggles.T], -np.inf)
        for move in np.argsort(-moves.round(6), axis=None, kind="stable"):
            reverse, source, node = map(int, np.unravel_index(move, moves.shape))
            moved = list(parents)
            moved[node] ^= {source}
            moved[source] |= {node} if reverse else set()
            if moves.flat[move] == -np.inf:
                return best
            if tuple(moved) not in visited:
                break
        parents = moved
        gain += moves.flat[move]
        stalled += 1
        visited.add(tuple(parents))
        for changed in (node, source):
            toggles[:, changed] = scorer.toggles(changed, parents[changed])
        if gain > 1e-6:
            best, gain, stalled = parents, 0.0, 0
    return best


def _restart(scorer: Scorer, parents: list[frozenset[int]]) -> list[frozenset[int]] | None:
    """Look for a better peak from starts that single edges cannot reach."""

    def total(graph: list[frozenset[int]]) -> float:
        return sum(scorer.score(node, chosen) for node, chosen in enumerate(graph))

    paired = _add_a_pair(scorer, parents)
    starts = [paired] if paired else []
    for node in range(len(parents)):
        # Cut the node's edges, and make it a child of its best former neighbours.
        near = parents[node] | {j for j, chosen in enumerate(parents) if node in chosen}
        sizes = range(scorer.most_parents + 1)
        options = [frozenset(chosen) for n in sizes for chosen in combinations(sorted(near), n)]
        start = [chosen - {node} for chosen in parents]
        start[node] = max(options, key=lambda option: round(scorer.score(node, option), 6))
        starts += [start] if start != parents else []
    peaks = (_tabu_search(scorer, start) for start in starts)
    return next((peak for peak in peaks if total(peak) > total(parents) + 1e-6), None)


def _add_a_pair(scorer: Scorer, parents: list[frozenset[int]]) -> list[frozenset[int]] | None:
    """Find two parents that help together though neither does alone, as in an XOR."""
    paths = _adjacency(parents)[1]
    best, most = None, 1e-6
    for node, chosen in enumerate(parents):
        free = [j for j, below in enumerate(paths[node]) if not below and j not in {node, *chosen}]
        for pair in combinations(free, 2) if len(chosen) + 2 <= scorer.most_parents else ():
            gain = scorer.score(node, chosen | {*pair}) - scorer.score(node, chosen)
            if gain > most + 1e-6:
                best, most = [*parents[:node], chosen | {*pair}, *parents[node + 1 :]], gain
    return best
