"""Tell copies of a row from twins that chance made, so that copies can be left out together.

Equal rows of one class are modelled as Poisson(λ) independent observations, each listed a
geometric number of times. λ comes from how common the row's values are, and the mean number of
listings from the rows that chance would hardly repeat.
"""

from collections.abc import Iterator, Sequence
from dataclasses import replace
from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from bayesnb.families.base import Cells, Term
from bayesnb.support.checks import shown, warn
from bayesnb.support.numerics import Array, divide, log
from bayesnb.tables.table import Table
from bayesnb.tables.target import Target

# A factor common to all the counts is no accident once this many rows should have stood alone.
FEWEST_SINGLE_ROWS = 5
NEGLIGIBLE_WEIGHT = 1e-6
MOST_PARENTS, MOST_ROWS_WITH_PARENTS = 16, 5000


class Observations(NamedTuple):
    """The rows that are independent, with weights that add up to each class's effective size."""

    rows: Array
    target: Target


def independent_rows(terms: Sequence[Term], table: Table, target: Target) -> Observations:
    """Keep one row for each independent observation; it takes the weight of its copies."""
    weights = target.row_weights()
    whole = not (weights % 1).any() and weights.max() < 2**53
    group = _equal_rows(terms, table, target.codes)
    listed, sizes = np.bincount(group, weights if whole else None), np.bincount(group)
    order, starts = np.argsort(group, kind="stable"), sizes.cumsum() - sizes
    observed = np.ones(len(listed), np.intp)
    if listed.max() > 1:
        first = order[starts]
        distinct = Target(target.labels, target.codes[first], listed.astype(float))
        observed = _count_observations(_chance(terms, table.rows(first), distinct), distinct)
    owner = np.repeat(np.arange(len(observed)), observed)
    turn = np.arange(len(owner)) - (observed.cumsum() - observed)[owner]
    rows = order[starts[owner] + turn % sizes[owner]]
    each = (np.bincount(group, weights) / observed)[owner]
    in_order = np.argsort(rows, kind="stable")
    return _rescaled(rows[in_order], replace(target.rows(rows), weights=each).rows(in_order))


def _values(terms: Sequence[Term], table: Table) -> Iterator[tuple[Array, Any]]:
    """Yield each column's values as numbers, and the most chance that a lone value can have."""
    for term in (part for whole in terms for part in whole.parts()):
        if term.has_length:
            counts = term.encoded(table)
            yield counts @ np.random.default_rng(0).random(counts.shape[1]), 0.0
        elif term.cells is Cells.NUMBERS:
            for column in term.columns:
                x = table.numbers([column])[:, 0]
                # Numbers recur by chance only as far as they are rounded, but for 0 and gaps.
                steps = np.diff(np.unique(x[~np.isnan(x)]))
                most = steps.min() / steps.sum() if len(steps) else 1.0
                yield x, np.where(np.abs(x) > 0, most, 1.0)
        else:
            yield from ((table.labels(column)[0], 1.0) for column in term.columns)


def _split(group: Array, values: Array) -> Array:
    codes, distinct = pd.factorize(values, use_na_sentinel=False)
    return pd.factorize(group.astype(np.int64) * len(distinct) + codes)[0]


def _equal_rows(terms: Sequence[Term], table: Table, classes: Array) -> Array:
    """Number the groups of rows that agree in class and in every column that the model uses."""
    group = pd.factorize(classes)[0]
    for values, _ in _values(terms, table):
        if (group := _split(group, values)).max() == table.n_rows - 1:
            break
    return group


def _chance(terms: Sequence[Term], table: Table, target: Target) -> Array:
    """Estimate each distinct row's probability in its class, from the other rows.

    Columns that go together make twins commoner, so each may depend on one before it.
    """
    own, totals = target.row_weights(), target.totals()[target.codes]

    def others(group: Array) -> Array:
        return np.bincount(group, own)[group] - own

    chance, unit = np.ones(table.n_rows), own.min()
    parents: list[tuple[Array, Array]] = []
    columns = [(_split(target.codes, values), most) for values, most in _values(terms, table)]
    for same, most in sorted(columns, key=lambda column: -column[0].max()):
        alone = others(same) / totals + np.minimum(own / totals, most)
        options = [
            (others(_split(parent, same)) + unit * alone) / (rows + unit)
            for parent, rows in parents
        ]
        chance *= max([alone, *options], key=lambda each: own @ log(each))
        if len(parents) < MOST_PARENTS and table.n_rows <= MOST_ROWS_WITH_PARENTS and np.all(most):
            parents.append((same, others(same)))
    return chance


def _count_observations(chance: Array, target: Target) -> Array:
    """Give the most probable number of independent observations behind each distinct row."""
    listed, codes = target.row_weights(), target.codes
    expected = (chance * target.totals()[codes]).clip(1e-12)

    def alone(rate: Array) -> Array:
        return rate * np.exp(-rate) / -np.expm1(-rate)

    if alone(expected).sum() >= FEWEST_SINGLE_ROWS:
        factor = np.gcd.reduce(listed.astype(np.int64))
        listed, expected = listed / factor, expected / factor
    listings = np.ones(len(codes))
    for _ in range(10):
        rate = expected / listings
        found, by_chance = (
            1 + np.bincount(codes, alone(rate) * n) for n in (listed, rate / -np.expm1(-rate))
        )
        # An excess within one standard error of chance is no sign of copies.
        found -= np.sqrt(np.bincount(codes, alone(rate) ** 2 * rate))
        listings = (found / by_chance).clip(min=1 + 1e-12)[codes]
    # One more observation than m is the likelier while m (m + 1) < odds × (listed − m).
    odds = expected / listings / (listings - 1)
    root = 2 * odds * listed / (1 + odds + np.sqrt((1 + odds) ** 2 + 4 * odds * listed))
    observed = np.ceil(root - 1e-9).clip(1, listed)
    # Counts of millions would gain nothing from being written out in full.
    return np.ceil(observed * min(1.0, max(1e6, len(codes)) / observed.sum())).astype(np.intp)


def _rescaled(rows: Array, target: Target) -> Observations:
    """Scale each class's weights to add up to the exponential of their entropy."""
    codes = target.codes
    shares = divide(target.row_weights(), target.totals()[codes])
    entropy = -np.bincount(codes, shares * log(shares.clip(1e-300)))
    weights = shares * np.exp(entropy)[codes]
    for row in np.flatnonzero((shares > 0.6) & (np.bincount(codes)[codes] >= 20))[:1]:
        warn(
            f"One row and its copies hold {shares[row]:.0%} of the weight of class "
            f"{shown(target.labels[codes[row]])}, so its other rows count for little. Drop the "
            "copies, or lower the weight, unless that is meant."
        )
    kept = np.flatnonzero(weights > NEGLIGIBLE_WEIGHT)
    even = np.allclose(weights[kept], 1, rtol=0, atol=1e-9)
    return Observations(rows[kept], replace(target, weights=None if even else weights).rows(kept))


def batch_factors(sizes: Array, weights: Array) -> list[float]:
    """Scale batches of these effective sizes and total weights as one fit would have."""
    shares = (weights / weights.sum()).clip(min=1e-100)
    factors = shares * np.exp(shares @ np.log(sizes / shares)) / sizes
    return np.where(np.abs(factors - 1) < 1e-9, 1.0, factors).tolist()
