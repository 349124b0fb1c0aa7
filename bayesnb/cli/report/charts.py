"""Where the marks of each chart go. The page draws them as SVG, in the reader's own fonts."""

import math
from typing import NamedTuple

import numpy as np
import pandas as pd

from bayesnb.cli.cross_validation import Evaluation
from bayesnb.estimators.comparison import reliability

CURVE_WIDTH, CURVE_HEIGHT = 340, 190
SQUARE = 140


class Dot(NamedTuple):
    x: float
    y: float
    radius: float
    caption: str


class Curves(NamedTuple):
    """Ticks are (position, label), and each estimate's line is a list of points."""

    x_ticks: list[tuple[float, str]]
    y_ticks: list[tuple[float, str]]
    lines: dict[str, list[tuple[float, float]]]


def reliability_dots(result: Evaluation) -> list[Dot]:
    counts, claimed, observed = reliability(result.confidence, result.right)
    return [
        Dot(
            round(SQUARE * said, 1),
            round(SQUARE * (1 - seen), 1),
            round(2 + 7 * math.sqrt(rows / counts.sum()), 1),
            f"{rows:,} rows: claimed {said:.0%}, right {seen:.0%}",
        )
        for rows, said, seen in zip(counts, claimed, observed, strict=True)
        if rows
    ]


def learning_curves(table: pd.DataFrame, measure: str, style: str) -> Curves:
    """Lay out what `compare_estimates` gave, with training rows on a log scale."""
    table = table.dropna(subset=[measure])
    sizes = np.unique(table["train_size"])
    least, most = table[measure].min(), table[measure].max()
    step = next(s for s in (0.01, 0.02, 0.05, 0.1, 0.2, 0.5) if most - least <= 5 * s)
    high = max(1, math.ceil(most / step - 1e-9))
    low = min(high - 1, math.floor(least / step))

    def across(size: float) -> float:
        span = math.log(sizes[-1] / sizes[0])
        return round(CURVE_WIDTH * (math.log(size / sizes[0]) / span if span else 0.5), 1)

    def up(value: float) -> float:
        return round(CURVE_HEIGHT * (high - value / step) / (high - low), 1)

    return Curves(
        [(across(size), f"{size:,}") for size in sizes],
        [(up(tick * step), format(tick * step, style)) for tick in range(low, high + 1)],
        {
            str(estimate): [(across(n), up(v)) for n, v in line[["train_size", measure]].values]
            for estimate, line in table.groupby(level=0, sort=False)
        },
    )
