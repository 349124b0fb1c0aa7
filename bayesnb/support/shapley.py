"""Shapley values: each player's average gain over the orders in which all could join."""

from collections.abc import Callable, Hashable, Sequence
from functools import lru_cache
from math import comb

import numpy as np
from scipy.stats import qmc

from bayesnb.support.numerics import Array

# A bound on time: exact values take 2^players predictions.
MOST_EXACT_PLAYERS = 8


@lru_cache(64)
def orders(names: tuple[Hashable, ...], pairs: int) -> Array:
    """Give pairs of opposite orders of the players, (2 × pairs, players), by their names alone.

    Sorted Sobol points put each player early and late more evenly than random orders do.
    """
    sobol = qmc.Sobol(min(len(names), qmc.Sobol.MAXDIM), seed=0)
    points = np.resize(
        sobol.random_base2((pairs - 1).bit_length()).T, (len(names), sobol.num_generated)
    )
    forward = np.argsort(list(map(str, names)), kind="stable")[points.T[:pairs].argsort(axis=1)]
    return np.vstack([forward, forward[:, ::-1]])


@lru_cache(16)
def coalitions(names: tuple[Hashable, ...], pairs: int) -> tuple[Array, Array]:
    """Return coalitions (n, players), and weights (players, n) that turn their values into shares.

    The first coalition is empty, and the last is everyone. With many players, a few `pairs` of
    opposite orders stand for all. That is exact unless three or more players interact.
    """
    if (players := len(names)) <= MOST_EXACT_PLAYERS:
        members = (np.arange(2**players)[:, None] >> np.arange(players)) % 2 == 1
        size = members.sum(axis=1)
        chance = np.array([1 / (players * comb(players - 1, n)) for n in range(players)] + [0.0])
        return members, np.where(members.T, chance[size - 1], -chance[size])
    every = orders(names, pairs)
    prefixes = (every.argsort()[:, None] < np.arange(players + 1)[:, None]).reshape(-1, players)
    _, first, number = np.unique(
        np.packbits(prefixes, axis=1), axis=0, return_index=True, return_inverse=True
    )
    weights = np.zeros((players, len(first)))
    for order, steps in zip(every, number.reshape(len(every), -1), strict=True):
        weights[order, steps[1:]] += 1 / len(every)
        weights[order, steps[:-1]] -= 1 / len(every)
    return prefixes[first], weights


def shapley_values(value: Callable[[Array], Array], names: Sequence[Hashable], pairs: int) -> Array:
    """Split value(everyone) − value(no one) among the players, on a new first axis.

    `value` takes a mask of the players. With many players, `pairs` of opposite orders are tried.
    """
    members, weights = coalitions(tuple(names), pairs)
    start = value(members[0])
    total = np.zeros((len(names), *start.shape))
    for coalition, weight in zip(members[1:], weights.T[1:], strict=True):
        gain = value(coalition) - start
        for player in np.flatnonzero(weight):
            total[player] += weight[player] * gain
    return total
