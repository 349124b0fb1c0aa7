"""Each column's share of the log odds between two classes, from one row's shares."""

from collections.abc import Iterable, Iterator, Sequence
from typing import Any

import numpy as np
import pandas as pd

from bayesnb.families.base import Share
from bayesnb.results.uncertainty import interval
from bayesnb.support.checks import unknown
from bayesnb.support.numerics import Array
from bayesnb.tables.table import is_missing
from bayesnb.tables.target import find_labels

HEADINGS = ["row", "target", "against", "column", "value", "log_odds", "lower", "upper"]


def class_position(classes: Array, label: Any) -> int:
    position = find_labels(classes, [label])[0] if pd.api.types.is_scalar(label) else -1
    if position < 0:
        raise unknown("class", label, classes.tolist())
    return int(position)


def rivals(log_proba: Array, target: int | None, against: int | None) -> tuple[int, int]:
    """Fill each side that was not given with the most probable class that is left."""
    ranked = np.argsort(-log_proba, kind="stable").tolist()
    left = (k for k in ranked if k not in (target, against))
    return next(left) if target is None else target, next(left) if against is None else against


def plain_value(value: Any) -> Any:
    """Unwrap a NumPy scalar, and give None for every kind of missing cell."""
    if is_missing(value):
        return None
    return value.item() if isinstance(value, np.number | np.bool_ | np.str_) else value


def log_odds_lines(
    shares: Sequence[Share], target: int, against: int, ci_prob: float
) -> Iterator[tuple[Any, ...]]:
    """Yield (column, value, log odds, lower, upper). A ratio of two zeros is NaN."""
    with np.errstate(invalid="ignore"):
        points = [share.score[target] - share.score[against] for share in shares]
        draws = np.array([share.draws[target] - share.draws[against] for share in shares])
        # A class with a fixed probability of 0 makes every draw infinite.
        lower, upper = np.where(np.isinf(draws).all(axis=1), points, interval(draws, ci_prob))
    for share, *figures in zip(shares, points, lower, upper, strict=True):
        yield share.column, plain_value(share.value), *figures


def explanation_frame(lines: Iterable[tuple[Any, ...]], classes: Array) -> pd.DataFrame:
    """Tabulate lines that follow HEADINGS, with the two classes given by position."""
    frame = pd.DataFrame(lines, columns=HEADINGS, dtype=object)
    labels = {side: classes[frame[side].to_numpy(int)] for side in ("target", "against")}
    return frame.assign(**labels).astype({"row": int} | dict.fromkeys(HEADINGS[-3:], float))
