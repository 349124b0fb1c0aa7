"""Cells as observed variables: described once, for PyMC and for predictive draws in NumPy."""

from collections.abc import Callable, Iterator
from types import ModuleType
from typing import Any, NamedTuple

import numpy as np

from bayesnb.support.deferred import pm
from bayesnb.support.numerics import Array
from bayesnb.tables import Columns

# Compiling grows with the variables, so a family with more columns than this gets one for all.
MOST_SEPARATE_COLUMNS = 12
LARGEST_RATE = 1e18


class Law(NamedTuple):
    """A distribution, as `add(name, *arguments, observed=, dims=)` and `draw(rng, *arguments)`."""

    add: Callable[..., Any]
    draw: Callable[..., Array]


class Observed(NamedTuple):
    """Filled cells, with `values[i]` from row `rows[i]`. `axis` names any second axis of values.

    `arguments(parameters, classes, xp)` gives the law's, for the classes (..., cells) of those
    rows. `drawable` is false for fractional counts, which the law could not have produced.
    """

    name: str
    rows: Array
    values: Any
    law: Law
    arguments: Callable[[dict[str, Any], Any, ModuleType], tuple[Any, ...]]
    axis: str | None = None
    drawable: bool = True


def filled_cells(columns: Columns, filled: Array) -> Iterator[tuple[str, Array, Any]]:
    """Split a mask (rows, columns) into variables: a name, rows, and the column or columns."""
    if len(columns) <= MOST_SEPARATE_COLUMNS:
        for j in np.flatnonzero(filled.any(axis=0)).tolist():
            yield str(columns[j]), np.flatnonzero(filled[:, j]), j
    elif filled.any():
        rows, positions = np.nonzero(filled)
        yield f"{columns[0]} to {columns[-1]}", rows, positions


def from_pymc(distribution: str, *keywords: str) -> Callable[..., Any]:
    """Give a law's `add`, which passes its arguments to a PyMC distribution by these keywords."""

    def add(name: str, *arguments: Any, **options: Any) -> Any:
        given = dict(zip(keywords, arguments, strict=True))
        return getattr(pm, distribution)(name, **given, **options)

    return add


def _draw_level(rng: np.random.Generator, p: Array) -> Array:
    cumulative = p.cumsum(axis=-1)
    return (cumulative < rng.random((*p.shape[:-1], 1)) * cumulative[..., -1:]).sum(axis=-1)


NORMAL = Law(from_pymc("Normal", "mu", "sigma"), lambda rng, mu, sigma: rng.normal(mu, sigma))
LOG_NORMAL = Law(
    from_pymc("LogNormal", "mu", "sigma"),
    lambda rng, mu, sigma: np.exp(rng.normal(mu, sigma).clip(-690, 690)),
)
STUDENT_T = Law(
    from_pymc("StudentT", "nu", "mu", "sigma"),
    lambda rng, nu, mu, sigma: mu + sigma * rng.standard_t(nu, mu.shape),
)
POISSON = Law(from_pymc("Poisson", "mu"), lambda rng, mu: rng.poisson(mu.clip(max=LARGEST_RATE)))
BERNOULLI = Law(from_pymc("Bernoulli", "p"), lambda rng, p: rng.binomial(1, p))
CATEGORICAL = Law(from_pymc("Categorical", "p"), _draw_level)
MULTINOMIAL = Law(from_pymc("Multinomial", "n", "p"), lambda rng, n, p: rng.multinomial(n, p))
