"""Hill climbing on the exact evidence, with the class a parent of every node."""

from functools import cache
from itertools import combinations
from math import prod

import numpy as np
from scipy.special import gammaln

from bayesnb.networks.information import TrainingData
from bayesnb.networks.layout import MOST_NUMBERS, Graph
from bayesnb.support.numerics import Array

# The prior's weight in rows, spread evenly over a table (BDeu), so equivalent graphs score alike.
PRIOR_ROWS = 4.0
PATIENCE = 25
MOST_NODES_FOR_RESTARTS = 20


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
        a, n = PRIOR_ROWS / n.size, n[n > 0]
        return gammaln(n + a).sum() - len(n) * gammaln(a)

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
        parents, gain, stalled = moved, gain + moves.flat[move], stalled + 1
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
        options = [
            frozenset(c)
            for n in range(scorer.most_parents + 1)
            for c in combinations(sorted(near), n)
        ]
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
        free = [
            j for j in range(len(parents)) if j != node and j not in chosen and not paths[node, j]
        ]
        for pair in combinations(free, 2) if len(chosen) + 2 <= scorer.most_parents else ():
            gain = scorer.score(node, chosen | {*pair}) - scorer.score(node, chosen)
            if gain > most + 1e-6:
                best, most = [*parents[:node], chosen | {*pair}, *parents[node + 1 :]], gain
    return best
