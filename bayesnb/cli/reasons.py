"""The lines of an explanation as sentences, such as: Housing is rent, which points to "no"."""

import re
import unicodedata
import warnings
from collections.abc import Iterator
from typing import Any

import numpy as np
import pandas as pd

from bayesnb.calibration.stack_shares import REST_LINE
from bayesnb.cli.cases import Cases, Part
from bayesnb.cli.reading.frames import DATES
from bayesnb.cli.reading.numbers import EXPONENTS
from bayesnb.cli.terminal import as_a_value, clipped
from bayesnb.estimators.access import state_of
from bayesnb.families.multinomial import LENGTH_LINE
from bayesnb.families.text import Text
from bayesnb.models.input_warnings import UnseenValuesWarning
from bayesnb.results.explanation import PRIOR_LINE
from bayesnb.support.numerics import Array

# In log odds. The last two multiply the odds by 1.5 and by 5.
NEGLIGIBLE, SLIGHT, STRONG = 0.005, np.log(1.5), np.log(5)
LINES_AT_A_TIME = 2**18
LONGEST_VALUE = 80


def rows_explained_together(model: Any) -> int:
    """A text is taken to have 50 words."""
    lines = sum(50 if isinstance(family, Text) else 1 for family in model.families_.values())
    return max(1, LINES_AT_A_TIME // lines)


def strongest_first(model: Any, X: pd.DataFrame, *pair: Any) -> pd.DataFrame:
    """Explain the rows, and order each one's lines by their size."""
    lines = model.explain(X, *pair)
    order = np.lexsort([-lines["log_odds"].abs().fillna(0), lines["row"]])
    return lines.iloc[order].reset_index(drop=True)


def top_reasons(
    model: Any, cases: Cases, part: Part, count: int, pairs: Array | None
) -> pd.DataFrame:
    """Give each row's strongest reasons for its likeliest class, or for the first of its pair."""
    reasons = np.full((len(part.X), count), None)
    for rows, pair in _groups(len(part.X), pairs, rows_explained_together(model)):
        with warnings.catch_warnings():
            warnings.simplefilter("ignore", UnseenValuesWarning)  # The prediction gave it.
            lines = strongest_first(model, part.X.iloc[rows], *model.classes_[pair])
        lines["row"] = rows[lines["row"]]
        lines = lines[lines["log_odds"] >= NEGLIGIBLE]
        # How common a class is says nothing about this row, so it is a last resort.
        is_alone = ~lines["row"].duplicated(keep=False)
        lines = lines[(lines["column"] != PRIOR_LINE) | is_alone].groupby("row").head(count)
        rank = lines.groupby("row").cumcount()
        reasons[lines["row"], rank] = sentences(model, cases, part, lines)
    return pd.DataFrame(reasons, columns=[f"reason_{n + 1}" for n in range(count)], dtype=object)


def _groups(n_rows: int, pairs: Array | None, step: int) -> Iterator[tuple[Array, Array]]:
    pairs = np.zeros((n_rows, 0), int) if pairs is None else pairs
    for pair in np.unique(pairs, axis=0) if pairs.size else pairs[:1]:
        rows = np.flatnonzero((pairs == pair).all(axis=1))
        for start in range(0, len(rows), step):
            yield rows[start : start + step], pair


def deciding_classes(proba: Array, loss: Array) -> Array:
    """Find the classes that speak most for and against each row's action: (rows, 2).

    The action is set against the next cheapest. A refusal then has reasons for refusing, even
    where repayment is the likelier outcome.
    """
    order = np.argsort(proba @ loss, axis=1, kind="stable")
    saving = (loss[:, order[:, 1]] - loss[:, order[:, 0]]).T
    ranked = np.argsort(-saving * proba.clip(min=1e-300), axis=1, kind="stable")
    return ranked[:, [0, -1]]


def sentences(model: Any, cases: Cases, part: Part, lines: pd.DataFrame) -> list[str]:
    families, named = model.families_, hasattr(model, "feature_names_in_")
    cells = {column: part.cells(j).to_pylist() for column, j in cases.positions.items()}
    for column, unit in cases.frames.units.items():
        j = cases.positions.get(column)
        if j in cases.frames.numeric and not cases.survey.profiles[j].dressed and unit != DATES:
            cells[column] = [_in_unit(x, unit) for x in part.X[column].tolist()]
    deciles, said = state_of(model).schema.deciles, []
    fields = (lines[name].tolist() for name in ("row", "target", "against", "column", "value"))
    for row, target, against, column, value, odds in zip(*fields, lines["log_odds"], strict=True):
        favoured, other = (target, against) if odds > 0 else (against, target)
        if column == PRIOR_LINE:
            start = "is more likely than" if abs(odds) >= NEGLIGIBLE else "is as likely as"
            said.append(f'Before any detail is known, "{favoured}" {start} "{other}".')
            continue
        if column not in cells and value in cells:  # A Multinomial names its columns as values.
            column, value = value, None
        known = column in cells
        name = str(column) if named or not known else cases.survey.name(cases.positions[column])
        if not known and value is None:
            fact = f"{name} is not given"
        elif not known or isinstance(families[column], Text):
            fact = _of_words(name, value)
        else:
            fact = f"{name} is {_as_written(cells[column][row], value)}"
            fact += _among_others(value, deciles.get(column))
        said.append(f"{fact}, which {_verdict(odds, favoured)}.")
    return said


def _of_words(name: str, word: Any) -> str:
    if word is None:
        return f"{name} has no known word"
    if word in (LENGTH_LINE, REST_LINE):
        return f"{name} has {'this length' if word == LENGTH_LINE else 'this wording overall'}"
    return f'{name} contains "{clipped(str(word), LONGEST_VALUE)}"'


def _in_unit(x: float, unit: str) -> str | None:
    if x != x:
        return None
    if unit in EXPONENTS:
        return as_a_value(x / float(f"1{EXPONENTS[unit]}")) + unit
    digits = f"{abs(x):,.15g}" if x.is_integer() or round(x, 2) != x else f"{abs(x):,.2f}"
    is_symbol = unicodedata.category(unit[-1]) == "Sc"
    return "-" * (x < 0) + (unit + digits if is_symbol else f"{digits} {unit}")


def _as_written(text: str | None, value: Any) -> str:
    """Keep the file's own spelling, with any unit, but for a bare number's excess of digits."""
    if text is None:
        return "not given"
    if isinstance(value, float) and re.fullmatch(r"-?\d{5,}|-?\d+\.(\d{1,2}|\d{4,})", text):
        return as_a_value(value)
    return clipped(" ".join(text.removesuffix(" 00:00:00").split()), LONGEST_VALUE)


def _among_others(value: Any, deciles: Array | None) -> str:
    """Remark on a number outside the middle 60% of the training rows'."""
    if deciles is None or not isinstance(value, float):
        return ""
    if value < deciles[1]:
        return " (lower than most)"
    return " (higher than most)" if value > deciles[-2] else ""


def _verdict(odds: float, favoured: Any) -> str:
    if not abs(odds) >= NEGLIGIBLE:
        return "makes no difference"
    strength = "slightly " if abs(odds) < SLIGHT else "strongly " if abs(odds) >= STRONG else ""
    return f'points {strength}to "{favoured}"'
