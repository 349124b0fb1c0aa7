"""A model holds no rows, so values like those it learned are simulated from it, always alike."""

import numpy as np

from bayesnb.families.interfaces import HasProgram, Parameters
from bayesnb.support.numerics import Array

FEWEST_ROWS, MOST_CELLS, MOST_DRAWS = 64, 2**22, 32


def typical_classes(shares: Array, width: int, most: int) -> Array:
    """Give each class its share of as many rows of `width` cells as are affordable."""
    rows = int(np.clip(MOST_CELLS // (width * len(shares)), FEWEST_ROWS, most))
    return shares.cumsum()[:-1].searchsorted((np.arange(rows) + 0.5) / rows)


def thinned(draws: Parameters) -> Parameters:
    return {name: values[:: 1 + len(values) // MOST_DRAWS] for name, values in draws.items()}


def typical_numbers(term: HasProgram, classes: Array, draws: Parameters | None = None) -> Array:
    """Draw (rows, columns) from a term of numbers, under `draws` or else its own posterior."""
    rng = np.random.default_rng(0)
    if draws is None:
        count = int(np.clip(2**17 // len(term.columns), 2, MOST_DRAWS))
        draws = term.draw_parameters(count, rng, "posterior")
    count = len(next(iter(draws.values())))
    result = np.empty((len(classes), len(term.columns)))
    for i in range(count):
        theta = {name: values[i] for name, values in draws.items()}
        cells = term.simulate(theta, classes[i::count], rng, 0.0)
        result[i::count] = np.array([cells[column] for column in term.columns], float).T
    return result
