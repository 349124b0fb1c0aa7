"""The lines of an explanation as sentences, such as: Housing is rent, which points to "no"."""

import re
import unicodedata
import warnings
from collections.abc import Iterable, Iterator
from typing import Any

import numpy as np
import pandas as pd

from bayesnb import Scorecard, Text
from bayesnb.cli.console import counted
from bayesnb.cli.matching import Cases, Part
from bayesnb.cli.output import as_a_value, clipped
from bayesnb.cli.reading.frames import DATES
from bayesnb.cli.reading.numbers import EXPONENTS
from bayesnb.estimators.access import state_of
from bayesnb.estimators.scorecard import scale_of
from bayesnb.explain import PRIOR_LINE
from bayesnb.explain.shapley import MEANING_LINE, REST_LINE
from bayesnb.families.dirichlet.multinomial import LENGTH_LINE
from bayesnb.state.input_warnings import UnseenValuesWarning
from bayesnb.support.blocks import blocks
from bayesnb.support.numerics import Array

# In log odds. The first prints as 0.00, and the others multiply the odds by 1.5 and by 5.
NEGLIGIBLE, SLIGHT, STRONG = 0.005, np.log(1.5), np.log(5)
# A bound on memory.
LINES_AT_A_TIME = 2**18
# In characters: one line of a terminal.
LONGEST_VALUE = 80


def rows_explained_together(model: Any) -> int:
    """Count the rows whose lines fit in memory at once. A text is taken to have 50 words."""
    lines = sum(50 if isinstance(family, Text) else 1 for family in model.families_.values())
    return max(1, LINES_AT_A_TIME // lines)


def strongest_first(model: Any, X: pd.DataFrame, *pair: Any) -> pd.DataFrame:
    """Explain the rows, and order each one's lines by their size."""
    lines = model.explain(X, *pair)
    order = np.lexsort([-lines["log_odds"].abs().fillna(0), lines["row"]])
    return lines.iloc[order].reset_index(drop=True)


def top_reasons(
    model: Any, cases: Cases, part: Part, count: int, explained: Iterable[pd.DataFrame]
) -> pd.DataFrame:
    """Give each row's strongest reasons for its target, from frames like `strongest_first`'s."""
    reasons = np.full((len(part.X), count), None)
    for every in explained:
        if isinstance(model, Scorecard):
            lines = _costliest_first(model, every).groupby("row").head(count)
        else:
            lines = every[every["log_odds"] >= NEGLIGIBLE]
            # How common a class is says nothing about this row, so it is a last resort.
            is_alone = ~lines["row"].duplicated(keep=False)
            lines = lines[(lines["column"] != PRIOR_LINE) | is_alone].groupby("row").head(count)
        rank = lines.groupby("row").cumcount()
        reasons[lines["row"], rank] = sentences(model, cases, part, lines)
    return pd.DataFrame(reasons, columns=[f"reason_{n + 1}" for n in range(count)], dtype=object)


def _costliest_first(model: Scorecard, lines: pd.DataFrame) -> pd.DataFrame:
    """Keep the lines that have fewer points than their column's best, and add how many: `lost`."""
    card, lines = model.scorecard(), lines[lines["column"] != PRIOR_LINE]
    # A line that no training row had is no standard to fall short of.
    best = card[card["rows"] > 0].groupby("column", sort=False)["points"].max()
    odds = lines["log_odds"].where(lines["target"] == card.attrs["target"], -lines["log_odds"])
    lost = np.rint(lines["column"].map(best).astype(float) - odds / abs(scale_of(model).unit))
    lines = lines.assign(lost=lost)[lost > 0]
    return lines.sort_values(["row", "lost"], ascending=[True, False], kind="stable")


def explanations(model: Any, part: Part, pairs: Array | None) -> Iterator[pd.DataFrame]:
    """Explain a few rows at a time, each for its likeliest class or for its pair of classes."""
    pairs = np.zeros((len(part.X), 0), int) if pairs is None else pairs
    for pair in np.unique(pairs, axis=0) if pairs.size else pairs[:1]:
        alike = np.flatnonzero((pairs == pair).all(axis=1))
        for block in blocks(len(alike), cells=rows_explained_together(model)):
            rows = alike[block]
            # The prediction has given this warning already.
            with warnings.catch_warnings(action="ignore", category=UnseenValuesWarning):
                lines = strongest_first(model, part.X.iloc[rows], *model.classes_[pair])
            yield lines.assign(row=rows[lines["row"]])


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
    # A scorecard's special values are not low or high.
    deciles, said = {} if isinstance(model, Scorecard) else state_of(model).schema.deciles, []
    fields = (lines[name].tolist() for name in ("row", "target", "against", "column", "value"))
    figures = lines["log_odds"], lines.get("lost", [0] * len(lines))
    for row, target, against, column, value, odds, lost in zip(*fields, *figures, strict=True):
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
        verdict = f"loses {counted(lost, 'point')}" if lost else _verdict(odds, favoured)
        said.append(f"{fact}, which {verdict}.")
    return said


def _of_words(name: str, word: Any) -> str:
    if word is None:
        return f"{name} has no known word"
    wholes = {LENGTH_LINE: "length", REST_LINE: "wording overall", MEANING_LINE: "meaning"}
    if word in wholes:
        return f"{name} has this {wholes[word]}"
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
