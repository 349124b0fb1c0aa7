"""What a page's controls range over: the training rows, the priors and the rows to ask about."""

import itertools
import math
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np
import pandas as pd

from bayesnb import Categorical, Dirichlet, Gaussian, NaiveBayes, NormalInverseGamma, Text
from bayesnb.families import Family
from bayesnb.families.normal.gaussian import WIDEST_SPREAD
from bayesnb.support.checks import shown
from bayesnb.support.numerics import Array
from bayesnb.tables.levels import in_order

STRENGTHS = (0.1, 0.3, 1, 3, 10, 30)
MOST_SIZES = 14
MOST_COMBINATIONS = 150
MOST_HELD_OUT = 20
OFFERED_QUANTILES = (0.1, 0.35, 0.65, 0.9)


@dataclass(frozen=True, eq=False)
class Lesson:
    """`X` and `y` are the training rows, in the order in which they are learned.

    `rows` are those that a reader can ask about. They are every combination of `choices`, which
    lists each column's values; or else rows held out of training, whose classes are `truths`.
    """

    X: pd.DataFrame
    y: Array
    families: dict[str, Family]
    rows: pd.DataFrame
    choices: list[list[Any]] | None
    truths: list[Any]

    @cached_property
    def classes(self) -> list[Any]:
        return self.fit(len(set(self.y)), 1).classes_.tolist()

    @cached_property
    def sizes(self) -> list[int]:
        """Step by one row at first, where one row matters, and then by a constant factor."""
        sizes, most = [len(self.classes)], len(self.y)
        for left in range(MOST_SIZES - 1, 0, -1):
            if (last := sizes[-1]) < most:
                sizes.append(max(last + 1, round(last * (most / last) ** (1 / left))))
        return sizes

    def class_counts(self, size: int) -> list[int]:
        return [int(np.sum(self.y[:size] == label)) for label in self.classes]

    def fit(self, size: int, strength: float) -> NaiveBayes:
        features = {name: _strengthened(f, strength) for name, f in self.families.items()}
        model = NaiveBayes(features, class_prior=Dirichlet(strength), smoothing=strength)
        return model.fit(self.X.iloc[:size], self.y[:size])


def _strengthened(family: Family, strength: float) -> Family:
    """Keep a number's prior guesses, and multiply the rows that they are worth."""
    if not isinstance(prior := family.prior, NormalInverseGamma):
        return family
    worth = (strength * value for value in (prior.kappa, prior.alpha, prior.beta))
    return Gaussian(NormalInverseGamma(prior.mu, *worth))


def plan_lesson(X: pd.DataFrame, y: Array, families: dict[str, Any]) -> Lesson:
    order = np.random.default_rng(0).permutation(len(y))
    # One row of each class comes first, so that every model knows all the classes.
    order = order[np.argsort(pd.Series(y[order]).duplicated().to_numpy(), kind="stable")]
    X, y = X.iloc[order].reset_index(drop=True), y[order]
    fixed = {name: _fixed(family, X[name]) for name, family in families.items()}
    choices = [_choices(family, X[name]) for name, family in fixed.items()]
    if 0 < math.prod(map(len, choices)) <= MOST_COMBINATIONS:
        rows = pd.DataFrame(itertools.product(*choices), columns=X.columns, dtype=object)
        return Lesson(X, y, fixed, rows, choices, [])
    cut = len(y) - int(np.clip((len(y) - len(set(y))) // 4, 1, MOST_HELD_OUT))
    return Lesson(X[:cut], y[:cut], fixed, X[cut:], None, y[cut:].tolist())


def _fixed(family: Family, cells: pd.Series) -> Family:
    """Settle the levels or the prior from the whole column, so that only the counts move."""
    if isinstance(family, Text):
        return family
    if not isinstance(family, Gaussian):
        return Categorical(categories=in_order(cells.dropna().unique().tolist()))
    if not 1 / WIDEST_SPREAD < cells.max() - cells.min() < WIDEST_SPREAD:
        raise ValueError(f"The spread of column {shown(cells.name)} is too extreme to draw.")
    # Two made-up values, a standard deviation either side of the mean. The library's default
    # guesses a narrower curve, so strengthening that one would make a number tell more.
    return Gaussian(NormalInverseGamma(cells.mean(), kappa=2, alpha=1, beta=cells.var(ddof=0)))


def _choices(family: Family, cells: pd.Series) -> list[Any]:
    """List what a reader may put in a cell, ending with an empty one. Free text has no list."""
    if isinstance(family, Categorical):
        return [*(family.categories or ()), None]
    if isinstance(family, Gaussian):
        return [*cells.quantile(OFFERED_QUANTILES, "nearest").unique().tolist(), None]
    return []
