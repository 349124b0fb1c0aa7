"""NUTS in NumPy, for densities that bring their own gradient.

These models are so small that a step costs Python's overhead and little else. All chains therefore
take their steps together, on the last axis of each array, and share what they tune. The
transition is multinomial NUTS (Betancourt 2017), with dual averaging (Hoffman and Gelman 2014).
"""

import time
from collections.abc import Callable, Iterable
from typing import NamedTuple, TypeAlias

import numpy as np

from bayesnb.support.numerics import Array

LogDensity: TypeAlias = Callable[[Array], tuple[Array, Array]]

MOST_DEPTH = 10
# A step that gains more energy has diverged. One that loses it is only on its way to the bulk.
MOST_ENERGY_ERROR = 1000.0
# The scales are learned in windows that double, and the end of tuning is left to the step size.
FIRST_WINDOW, SCALING_SHARE = 10, 0.8


class Point(NamedTuple):
    position: Array
    momentum: Array
    gradient: Array
    log_density: Array
    energy: Array
    place: Array  # How many steps along its trajectory it lies.

    def where(self, mask: Array, other: "Point") -> "Point":
        """Take this point in the chains that `mask` marks, and `other` in the rest."""
        return Point(*(np.where(mask, a, b) for a, b in zip(self, other, strict=True)))


class Tree(NamedTuple):
    """A stretch of trajectory. `going` marks the chains in which it neither turned nor diverged."""

    first: Point
    last: Point
    momentum: Array
    log_weight: Array
    choice: Array  # The position, among all the transition's points, of the one that it offers.
    going: Array


def _goes_on(left: Tree, right: Tree) -> Array:
    """Mark the chains with no U-turn over two adjacent trees, or over one and the next point."""
    spans = [(left.first, right.last, left.momentum + right.momentum)]
    if left.first is not left.last:
        spans.append((left.first, right.first, left.momentum + right.first.momentum))
        spans.append((left.last, right.last, left.last.momentum + right.momentum))
    products = [end.momentum * total for *ends, total in spans for end in ends]
    return np.array(products).sum(axis=1).min(axis=0) > 0


class Transition:
    """One draw in every chain. `stride` is the step size times each number's scale."""

    def __init__(
        self, density: LogDensity, start: Point, stride: Array, rng: np.random.Generator
    ) -> None:
        self.density, self.stride, self.rng = density, stride, rng
        chains = len(start.energy)
        momentum = rng.standard_normal((len(stride), chains))
        energy = (momentum**2).sum(axis=0) / 2 - start.log_density
        self.points = [start._replace(momentum=momentum, energy=energy, place=np.zeros(chains))]
        self.live: list[Array] = []
        self.depth = np.zeros(chains, int)

    def _leapfrog(self, edge: Point, sign: Array, live: Array) -> Tree:
        stride = self.stride * sign
        momentum = edge.momentum + stride / 2 * edge.gradient
        position = edge.position + stride * momentum
        log_density, gradient = self.density(position)
        momentum += stride / 2 * gradient
        energy = (momentum * momentum).sum(axis=0) / 2 - log_density
        point = Point(position, momentum, gradient, log_density, energy, edge.place + sign)
        self.points.append(point)
        self.live.append(live)
        log_weight = self.points[0].energy - energy
        going = live & (log_weight > -MOST_ENERGY_ERROR) & (log_weight < np.inf)
        return Tree(point, point, momentum, log_weight, np.array(len(self.live)), going)

    def _grow(self, edge: Point, sign: Array, depth: int, live: Array) -> Tree:
        if not depth:
            return self._leapfrog(edge, sign, live)
        left = self._grow(edge, sign, depth - 1, live)
        if not left.going.any():
            return left
        return self._join(left, self._grow(left.last, sign, depth - 1, left.going), False)

    def _join(self, left: Tree, right: Tree, favours_right: bool) -> Tree:
        log_weight = np.logaddexp(left.log_weight, right.log_weight)
        chance = np.exp(right.log_weight - (left.log_weight if favours_right else log_weight))
        moves = right.going & (self.rng.random(len(chance)) < chance)
        choice, going = np.where(moves, right.choice, left.choice), _goes_on(left, right)
        momentum = left.momentum + right.momentum
        return Tree(left.first, right.last, momentum, log_weight, choice, right.going & going)

    def run(self) -> tuple[Point, dict[str, Array]]:
        """Return the next point, and the statistics that ArviZ knows by these names."""
        start, chains = self.points[0], len(self.depth)
        sign, everyone = np.ones(chains), np.ones(chains, bool)
        tree = Tree(start, start, start.momentum, np.zeros(chains), np.array(0), everyone)
        for depth in range(MOST_DEPTH):
            # The tree always grows at `last`, so a chain that changes direction swaps its ends.
            turns = self.rng.random(chains) < 0.5
            sign = np.where(turns, -sign, sign)
            if depth:
                ends = tree.last.where(turns, tree.first), tree.first.where(turns, tree.last)
                tree = Tree(*ends, *tree[2:])
            self.depth += tree.going
            tree = self._join(tree, self._grow(tree.last, sign, depth, tree.going), True)
            if not tree.going.any():
                break
        fields, each = list(map(np.array, zip(*self.points, strict=True))), np.arange(chains)
        point, live = Point(*(x[tree.choice, ..., each].T for x in fields)), np.array(self.live)
        errors = Point(*fields).energy[1:] - start.energy
        errors = np.where(live, np.where(np.isfinite(errors), errors, np.inf), 0.0)
        worst, steps = errors[np.abs(errors).argmax(axis=0), each], live.sum(axis=0)
        return point, {
            "diverging": errors.max(axis=0) >= MOST_ENERGY_ERROR,
            "acceptance_rate": (np.exp(-errors.clip(min=0)) * live).sum(axis=0) / steps,
            "n_steps": steps,
            "tree_depth": self.depth,
            "reached_max_treedepth": tree.going,
            "lp": point.log_density,
            "energy": point.energy,
            "energy_error": point.energy - start.energy,
            "max_energy_error": worst,
            "index_in_trajectory": point.place.astype(int),
        }


class StepSize:
    """Dual averaging of the log step size, toward a mean acceptance rate."""

    def __init__(self, size: Array, target: float) -> None:
        self.current = self.average = size
        self.centre, self.target, self.shortfall, self.count = np.log(2 * size), target, 0 * size, 0

    def update(self, acceptance: Array) -> None:
        self.count += 1
        self.shortfall += (self.target - acceptance - self.shortfall) / (self.count + 10)
        self.current = np.exp(self.centre - 20 * self.count**0.5 * self.shortfall)
        self.average = self.average * (self.current / self.average) ** (self.count**-0.75)


def _scales(window: list[Point], before: Array) -> Array:
    """For a Normal, the spread of positions over that of gradients is its variance at once."""
    positions, gradients = (np.std([point[i] for point in window], axis=(0, 2)) for i in (0, 2))
    scales = np.sqrt(positions / gradients)[:, None]
    return np.where(np.isfinite(scales) & (scales > 0), scales, before)


@np.errstate(all="ignore")  # A step may overflow, and then counts as a divergence.
def sample_chains(
    density: LogDensity,
    start: Array,
    rng: np.random.Generator,
    *,
    draws: int,
    tune: int,
    chains: int,
    target_accept: float,
    progress: Callable[[range], Iterable[int]] = iter,
) -> tuple[Array, dict[str, Array]]:
    """Return the draws (numbers, chains, draws), and the sampler's statistics (chains, draws)."""
    position, zeros = start[:, None] + rng.uniform(-1, 1, (len(start), chains)), np.zeros(chains)
    log_density, gradient = density(position)
    point = Point(position, position, gradient, log_density, zeros, zeros)
    scales = (1 + np.abs(gradient).mean(axis=1, keepdims=True)) ** -0.5
    step = StepSize(zeros + 0.25 / len(start) ** 0.25, target_accept)
    last = int(SCALING_SHARE * tune)
    window_ends = {end for k in range(last.bit_length()) if (end := last >> k) >= FIRST_WINDOW}
    window, positions, records = [], [], []
    for turn in progress(range(tune + draws)):
        size = step.current if turn < tune else step.average
        clock, processor = time.perf_counter(), time.process_time()
        point, record = Transition(density, point, size * scales, rng).run()
        if turn < tune:
            # At first each chain has its own step size, or one that lags could be left stuck.
            acceptance = record["acceptance_rate"]
            step.update(acceptance if turn < last else acceptance.mean())
            window.append(point)
            if turn + 1 in window_ends:
                scales, window = _scales(window, scales), []
                sizes = step.average if turn + 1 < last else zeros + np.median(step.average)
                step = StepSize(sizes, target_accept)
            continue
        shared: dict[str, Array | float] = {
            "step_size": size,
            "step_size_bar": size,
            "perf_counter_start": clock,
            "perf_counter_diff": (time.perf_counter() - clock) / chains,
            "process_time_diff": (time.process_time() - processor) / chains,
        }
        positions.append(point.position)
        records.append(record | {name: zeros + value for name, value in shared.items()})
    statistics = {name: np.array([record[name] for record in records]).T for name in records[0]}
    statistics["divergences"] = statistics["diverging"].cumsum(axis=1)
    return np.stack(positions, axis=-1), statistics
