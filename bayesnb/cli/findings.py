"""What `diagnose` finds in a new model or in a later file, told with the flags that mend it."""

import re
import shlex
import warnings
from typing import Any

import pandas as pd

from bayesnb import NaiveBayes
from bayesnb.cli.console import note
from bayesnb.cli.learning import Sample
from bayesnb.cli.reading.frames import Frames
from bayesnb.cli.training import Plan
from bayesnb.diagnose import SMALLEST_CLASS
from bayesnb.support.checks import listed, shown
from bayesnb.support.indexing import own_class
from bayesnb.support.numerics import Array
from bayesnb.tables.target import find_labels

MOST_SCORES = 2**26
MOST_NOTES = 5
MOST_LINES, MOST_NAMED = 2, 3
_MISLABELLED = (
    "some rows look mislabelled, such as {}. If their classes are right, use --model auto."
)


def note_changes(model: Any, sample: Sample, frames: Frames, of_new_levels: str) -> set[Any]:
    """Note what `diagnose(X)` finds, and other new levels. Return the columns spoken of."""
    advice = _advice(model, sample)
    told = dict(list(advice.items())[:MOST_NOTES])
    for finding in told.values():
        note(finding)
    if rest := [columns[0] for columns in advice if columns not in told]:
        note(f"These columns have changed too: {listed(rest)}.")
    new_levels = dict(frames.new_levels())
    for column, levels in new_levels.items():
        if "new levels" not in told.get((column,), ""):
            note(of_new_levels.format(shown(column), listed(levels)))
    return set(new_levels).union(*advice)


def _advice(model: Any, sample: Sample) -> dict[tuple[Any, ...], str]:
    X = sample.rows()[0]
    X = X.iloc[:: 1 + X.size * len(model.classes_) // MOST_SCORES]
    if not len(X):
        return {}
    with warnings.catch_warnings(action="ignore", category=UserWarning):
        found = model.diagnose(X)
    return dict(zip(found["columns"], found["advice"], strict=True))


def findings(model: Any, sample: Sample, plan: Plan, repeats: list[str]) -> list[str]:
    """Tell of leaks, of repeated rows, and of the worst other kinds of fault, in a line each.

    `repeats` is what the fit said of repeated rows. It met them all, so it is preferred.
    """
    # The library never meets the cells of a dropped column.
    ids = [] if plan.groups else plan.repeated_ids
    repeats = [f"Column {shown(name)} looks like a repeated ID" for name in ids] + repeats
    if len(model.classes_) < 2:
        return offer_group(repeats)
    X, y, lines = sample.rows()
    leaves_out = hasattr(model, "loo_proba")
    with warnings.catch_warnings(action="ignore", category=UserWarning):
        try:
            found = _diagnose(model, X, y)
        except ValueError as error:  # The model is saved, and sound.
            return [*offer_group(repeats), f"skipped. {error}"]
        leaks = [column for group in _columns(found, "leak") for column in group]
        told = [leak_advice(leaks)] if leaks else []
        if not plan.groups:
            told += offer_group([*repeats, *found.loc[found["finding"] == "repeated", "advice"]])
        others = [kind for kind in found["finding"].unique() if kind not in ("leak", "repeated")]
        for kind in others[:MOST_LINES]:
            groups = _columns(found, kind)
            if kind == "mislabelled":
                proba = model.loo_proba(X, y) if leaves_out else model.predict_proba(X)
                worst = own_class(proba, find_labels(model.classes_, y)).argmin()
                told.append(_MISLABELLED.format(plan.frames.survey.file.place(lines[worst])))
            elif kind == "misfit":
                told.append(_misfit(model, [column for (column,) in groups], plan))
            elif kind in ("overconfident", "redundant"):
                told.append(_overconfident(groups[0]))
            else:
                told.append(found.loc[found["finding"] == kind, "advice"].iloc[0])
    sound = "leaving out each row in turn shows no fault." if leaves_out else "no fault found."
    return told or [sound]


def offer_group(repeats: list[str]) -> list[str]:
    """Retell the first word of repeated rows, if any: what the library saw, and then the flag."""
    seen = [re.split(r"(?<=[a-zA-Z]{2})\. ", advice)[0] for advice in repeats[:1]]
    return [
        f"{sentence}. If new rows will come from other patients, customers or the like, name "
        "their column with --group, which --model calibrated, auto and scorecard use."
        for sentence in seen
    ]


def _diagnose(model: Any, X: pd.DataFrame, y: Array) -> pd.DataFrame:
    if X.size * len(model.classes_) > MOST_SCORES:
        raise ValueError("There are too many columns and classes to do it quickly.")
    if not len(y) or pd.Series(y).value_counts().max() < SMALLEST_CLASS:
        raise ValueError("Each class has too few rows to show a fault.")
    return model.diagnose(X, y)


def _columns(found: pd.DataFrame, kind: str) -> list[tuple[Any, ...]]:
    return found.loc[found["finding"] == kind, "columns"].tolist()


def leak_advice(columns: list[Any]) -> str:
    flags = " ".join(f"--drop {shlex.quote(str(column))}" for column in columns[:MOST_NAMED])
    return (
        f"the class can nearly be read off {listed(columns, MOST_NAMED)}. If that is known only "
        f"once the class is, use {flags}."
    )


def _misfit(model: Any, columns: list[Any], plan: Plan) -> str:
    flag = "--family auto"
    if plan.automatic or columns[0] in plan.named or not isinstance(model, NaiveBayes):
        flag = f"--family {shlex.quote(f'{columns[0]}=binned')}"
    names = listed(columns, MOST_NAMED)
    return f"the numbers in {names} do not have the shape that the model assumes. Use {flag}."


def _overconfident(redundant: tuple[Any, ...]) -> str:
    if not redundant:
        return "the model is overconfident: its probabilities are too extreme. Use --model auto."
    return (
        f"columns {listed(redundant, MOST_NAMED)} are redundant, so their evidence counts "
        "more than once. Use --model auto, or --drop the copies."
    )
