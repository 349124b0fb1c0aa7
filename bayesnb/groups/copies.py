"""Tell copies of a row from rows that are equal by chance, so that copies leave together.

Equal rows of one class are modelled as Poisson(λ) independent observations, each listed a
geometric number of times. λ comes from how common the row's values are, and the mean number of
listings from the rows that chance would hardly repeat.
"""

from collections.abc import Iterator, Sequence
from typing import Any

import numpy as np
import pandas as pd

from bayesnb.families import Cells, Term
from bayesnb.support.numerics import Array, is_among, log
from bayesnb.tables import Table
from bayesnb.tables.target import Target

# A factor common to all the counts is no accident once this many rows should have stood alone,
# or once this many unequal counts share it. Both are rules of thumb.
FEWEST_SINGLE_ROWS = 5
FEWEST_COUNTS = 10
# Bounds on the time that a row's probability takes to estimate.
MOST_PARENTS = 16
MOST_ROWS_WITH_PARENTS = 5000


def equal_rows(terms: Sequence[Term], table: Table, target: Target) -> Array:
    """Number the sets of rows that agree in class, in group, and in every column that is used."""
    equal = pd.factorize(target.codes)[0]
    if target.groups is not None:
        equal = _split(equal, target.groups)
    for values, _ in _values(terms, table):
        if (equal := _split(equal, values)).max() == table.n_rows - 1:
            break
    return equal


def independent_counts(terms: Sequence[Term], table: Table, target: Target, equal: Array) -> Array:
    """Give the most probable number of independent observations in each set of equal rows."""
    weights = target.row_weights()
    first = np.unique(equal, return_index=True)[1]
    if (weights % 1).any() or weights.max() >= 2**53:
        weights = np.ones(len(equal))
    elif len(first) < len(equal):  # In a table of counts, no row would be listed twice.
        weights = weights / np.gcd.reduce(weights.astype(np.int64))
    listed = np.bincount(equal, weights)
    if listed.max() == 1:
        return np.ones(len(listed), np.intp)
    distinct = Target(target.labels, target.codes[first], listed)
    return _count_observations(_chance(terms, table.rows(first), distinct), distinct)


def _values(terms: Sequence[Term], table: Table) -> Iterator[tuple[Array, Any]]:
    """Yield each column's values as numbers, and the most chance that a lone value can have."""
    for term in (part for whole in terms for part in whole.parts()):
        if term.has_length:
            counts = term.encoded(table)
            yield counts @ np.random.default_rng(0).random(counts.shape[1]), 0.0
        elif term.cells is Cells.NUMBERS:
            for column in term.columns:
                x = table.numbers([column])[:, 0]
                # But for 0, codes and gaps, numbers recur by chance only by being rounded.
                steps = np.diff(np.unique(x[~np.isnan(x)]))
                most = steps.min() / steps.sum() if len(steps) else 1.0
                yield x, np.where(np.isnan(x) | is_among(x, (0, *term.special_values)), 1.0, most)
        else:
            yield from ((table.labels(column)[0], 1.0) for column in term.columns)


def _split(group: Array, values: Array) -> Array:
    """Number the distinct pairs of a group and a value, from 0."""
    codes, distinct = pd.factorize(values, use_na_sentinel=False)
    return pd.factorize(group.astype(np.int64) * len(distinct) + codes)[0]


def _pairs(first: Array, second: Array) -> Array:
    """Number the distinct pairs of codes. It skips a few numbers where that saves hashing."""
    pairs = first * (second.max() + 1) + second
    return pairs if pairs.max() < 16 * len(pairs) else pd.factorize(pairs)[0]


def _chance(terms: Sequence[Term], table: Table, target: Target) -> Array:
    """Estimate each distinct row's probability in its class, from the other rows.

    Columns that go together make equal rows commoner, so each may depend on one before it.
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
            (others(_pairs(parent, same)) + unit * alone) / (rows + unit)
            for parent, rows in parents
        ]
        chance *= max([alone, *options], key=lambda each: own @ log(each))
        if len(parents) < MOST_PARENTS and table.n_rows <= MOST_ROWS_WITH_PARENTS and np.all(most):
            parents.append((same, others(same)))
    return chance


def _count_observations(chance: Array, target: Target) -> Array:
    """Fit the model above to distinct rows, whose weights say how often each is listed."""
    listed, codes = target.row_weights(), target.codes
    expected = (chance * target.totals()[codes]).clip(1e-12)

    def alone(rate: Array) -> Array:
        """Give the chance that a Poisson count is 1, given that it is not 0."""
        return rate * np.exp(-rate) / -np.expm1(-rate)

    varied = len(listed) >= FEWEST_COUNTS and listed.min() < listed.max()
    if varied or alone(expected).sum() >= FEWEST_SINGLE_ROWS:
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
