"""The table of a lesson: the credit applications, or a file cut down to what a page can hold."""

import warnings
from collections.abc import Sequence
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from bayesnb.cli.console import counted, note, printable
from bayesnb.cli.explore.lesson import Lesson, plan_lesson
from bayesnb.cli.limits import MOST_EXPLORED_CLASSES, MOST_EXPLORED_COLUMNS, MOST_EXPLORED_ROWS
from bayesnb.cli.reading.files import ReadingOptions
from bayesnb.cli.sample import Sample
from bayesnb.cli.training import Plan, plan_training
from bayesnb.datasets import load_credit
from bayesnb.estimators.naive import NaiveBayes
from bayesnb.families.base import Family
from bayesnb.families.bernoulli import Bernoulli
from bayesnb.families.categorical import Categorical
from bayesnb.families.gaussian import Gaussian
from bayesnb.families.text import Text
from bayesnb.support.checks import listed, shown

TAUGHT = {Categorical: "categories", Bernoulli: "categories", Gaussian: "numbers", Text: "text"}


def credit_lesson() -> Lesson:
    X, y = load_credit()
    X = X.assign(**{name: X[name].map({0: "no", 1: "yes"}) for name in ("has_job", "has_house")})
    labels = y.map({0: "refused", 1: "approved"}).to_numpy(object)
    families = dict.fromkeys(X.columns, Categorical())
    return plan_lesson("15 credit card applications", "the bank's answer", X, labels, families, [])


def file_lesson(
    data: Path, target: str, families: Sequence[str], drop: Sequence[str], **reading: Any
) -> Lesson:
    plan = plan_training(data, target, families, drop, ReadingOptions(**reading))
    chosen = {name: family for name, family in plan.choices.items() if isinstance(family, Family)}
    if plan.automatic or any(type(family) not in TAUGHT for family in chosen.values()):
        raise ValueError("For explore, --family takes categorical, bernoulli, gaussian or text.")
    for column, reason in plan.dropped.items():
        note(f"Column {shown(column)} is dropped: {reason}.")
    X, y, notes = _read_rows(plan)
    varied = [name for name in chosen if X[name].nunique() > 1]
    if not varied:
        raise ValueError(f"{data} has no column whose values differ, beside the target.")
    if constant := [name for name in chosen if name not in varied]:
        notes.append(f"Left out, as they have one value at most: {listed(constant)}.")
    if len(varied) > MOST_EXPLORED_COLUMNS:
        notes.append(
            f"The page uses the {MOST_EXPLORED_COLUMNS} of {len(varied):,} columns that say most "
            "about the class."
        )
        varied = _most_telling(X[varied], y, {name: chosen[name] for name in varied})
    used = {name: chosen[name] for name in varied}
    notes += _how_read(used)
    for text in notes:
        note(text)
    return plan_lesson(data.name, plan.target, X[varied], y, used, list(map(printable, notes)))


def _how_read(families: dict[str, Family]) -> list[str]:
    names: dict[str, list[str]] = {}
    for name, family in families.items():
        names.setdefault(TAUGHT[type(family)], []).append(shown(name))
    notes = [f"Read as {kind}: {', '.join(each)}." for kind, each in names.items()]
    if "text" in names:
        notes.append("Each word of a text is a clue, so leave a column of names out with --drop.")
    return notes


def _read_rows(plan: Plan) -> tuple[pd.DataFrame, Any, list[str]]:
    frames, notes = plan.frames, []
    sample, total = Sample(frames.survey.rows), 0
    for _, labels, _ in sample.reading(frames.labelled("Reading")):
        total += len(labels)
        if len(frames.classes.new) > MOST_EXPLORED_CLASSES:
            raise ValueError(
                f"Column {shown(plan.target)} has more than {MOST_EXPLORED_CLASSES} classes, which "
                "is the most that a page can show."
            )
    X, y, _ = sample.rows()
    kept = np.sort(np.random.default_rng(0).permutation(len(y))[:MOST_EXPLORED_ROWS])
    X, y = X.iloc[kept], y[kept]
    if len(y) < total:
        notes.append(f"The page uses {len(y):,} of the {total:,} rows, drawn at random.")
    present = set(y)
    if not 2 <= len(present) < len(y):
        raise ValueError(
            f"A page needs two classes of {shown(plan.target)} or more, and more rows than "
            f"classes; got {counted(len(present), 'class', 'classes')} in {counted(len(y), 'row')}."
        )
    if lost := [label for label in frames.classes.new if label not in present]:
        notes.append(f"Too rare to be among those rows: {listed(lost)}.")
    return X, y, notes


def _most_telling(X: pd.DataFrame, y: Any, families: dict[str, Family]) -> list[str]:
    with warnings.catch_warnings(action="ignore"):
        importances = NaiveBayes(families).fit(X, y).feature_importances_
    best = np.argsort(-importances, kind="stable")[:MOST_EXPLORED_COLUMNS]
    return X.columns[np.sort(best)].tolist()
