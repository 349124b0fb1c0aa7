"""Shapley values: each player's average gain over the orders in which all could join."""

from collections.abc import Callable
from functools import cache
from math import comb

import numpy as np

from bayesnb.support.numerics import Array

MOST_EXACT_PLAYERS = 8


@cache
def coalitions(players: int, pairs: int) -> tuple[Array, Array]:
    """Return coalitions (n, players), and weights (players, n) that turn their values into shares.

    The first coalition is empty, and the last is everyone. With many players, a few `pairs` of
    opposite orders stand for all. That is exact unless three or more players interact.
    """
    if players <= MOST_EXACT_PLAYERS:
        members = (np.arange(2**players)[:, None] >> np.arange(players)) % 2 == 1
        size = members.sum(axis=1)
        chance = np.array([1 / (players * comb(players - 1, n)) for n in range(players)] + [0.0])
        return members, np.where(members.T, chance[size - 1], -chance[size])
    rng = np.random.default_rng(0)
    orders = [
        order[::step]
        for order in rng.permuted(np.tile(np.arange(players), (pairs, 1)), axis=1)
        for step in (1, -1)
    ]
    prefixes = np.argsort(orders)[:, None] < np.arange(players + 1)[:, None]
    members, number = np.unique(prefixes.reshape(-1, players), axis=0, return_inverse=True)
    weights = np.zeros((players, len(members)))
    for order, steps in zip(orders, number.reshape(len(orders), -1), strict=True):
        weights[order, steps[1:]] += 1 / len(orders)
        weights[order, steps[:-1]] -= 1 / len(orders)
    return members, weights


def shapley_values(value: Callable[[Array], Array], players: int, pairs: int) -> Array:
    """Split value(everyone) − value(no one) among the players, on a new first axis."""
    members, weights = coalitions(players, pairs)
    start = value(members[0])
    total = np.zeros((players, *start.shape))
    for coalition, weight in zip(members[1:], weights.T[1:], strict=True):
        gain = value(coalition) - start
        for player in np.flatnonzero(weight):
            total[player] += weight[player] * gain
    return total
