"""`bayesnb explore`: one page that holds every answer its controls can ask for."""

import warnings
from itertools import chain
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from bayesnb import Bernoulli, Categorical, Gaussian, NaiveBayes, Text
from bayesnb.cli.console import counted, note, printable, say
from bayesnb.cli.learning import Sample
from bayesnb.cli.output import check_output
from bayesnb.cli.pages import cell_text, write_page
from bayesnb.cli.pages.answers import CI_PROB, COSTS, Answers, clues_of, opening, repeats_of
from bayesnb.cli.pages.lesson import STRENGTHS, Lesson, plan_lesson
from bayesnb.cli.pages.parameters import Parameters
from bayesnb.cli.training import Plan, plan_training
from bayesnb.datasets import load_credit
from bayesnb.estimators.access import state_of
from bayesnb.families import Family
from bayesnb.support.checks import listed, shown
from bayesnb.support.progress import progress

# docs/command-line.md states these limits.
MOST_EXPLORED_ROWS = 2_000
MOST_EXPLORED_COLUMNS = 20
MOST_EXPLORED_CLASSES = 10  # A page has this many colours.
LISTED_TRAINING_ROWS = 20
TAUGHT = {Categorical: "categories", Bernoulli: "categories", Gaussian: "numbers", Text: "text"}


def run_explore(data: Path | None, out: Path, **table: Any) -> None:
    check_output(out, data)
    lesson, captions = _file_lesson(data, **table) if data else _credit_lesson()
    write_page(out, "explore.html", lesson=captions | _contents(lesson), interval=f"{CI_PROB:.0%}")
    say(f"Wrote {out}. Open it in any browser; it needs no network.")


def _contents(lesson: Lesson) -> dict[str, Any]:
    # The page itself explains what the library warns of here, such as a row that MLE rules out.
    with warnings.catch_warnings(action="ignore"), progress("Working out the answers") as advance:
        models = [[lesson.fit(size, s) for s in STRENGTHS] for size in lesson.sizes]
        answers, fits = Answers(lesson.rows), []
        for of_size in models:
            fits.append([{"answers": answers.of(model)} for model in of_size])
            advance(len(fits) / len(models))
        state = state_of(models[-1][STRENGTHS.index(1)])
        table = state.read(lesson.rows, "NaiveBayes")
        parameters = Parameters(lesson, clues_of(state, table), answers.blamed)
        for fit, model in zip(chain(*fits), chain(*models), strict=True):
            fit["parameters"] = parameters.of(model)
    listed = lesson.X.iloc[:LISTED_TRAINING_ROWS]
    return {
        "classes": list(map(cell_text, lesson.classes)),
        "columns": list(map(cell_text, lesson.X.columns)),
        "sizes": lesson.sizes,
        "strengths": STRENGTHS,
        "costs": COSTS,
        "classCounts": [lesson.class_counts(size) for size in lesson.sizes],
        "choices": lesson.choices and [list(map(cell_text, each)) for each in lesson.choices],
        "rows": [list(map(cell_text, row)) for row in lesson.rows.to_numpy(object)],
        "truths": list(map(cell_text, lesson.truths)),
        "training": [
            list(map(cell_text, [label, *row]))
            for label, row in zip(lesson.y, listed.to_numpy(object), strict=False)
        ],
        "clues": list(answers.clues),
        "repeats": repeats_of(state, table),
        "parameters": parameters.described(),
        "parametersOfRow": parameters.of_row,
        "curves": parameters.curves,
        "fits": fits,
        "opening": opening(lesson, fits, answers),
    }


def _credit_lesson() -> tuple[Lesson, dict[str, Any]]:
    X, y = load_credit()
    X = X.assign(**{name: X[name].map({0: "no", 1: "yes"}) for name in ("has_job", "has_house")})
    labels = y.map({0: "refused", 1: "approved"}).to_numpy(object)
    captions = {"source": "15 credit card applications", "target": "the bank's answer", "notes": []}
    return plan_lesson(X, labels, dict.fromkeys(X.columns, Categorical())), captions


def _file_lesson(data: Path, **table: Any) -> tuple[Lesson, dict[str, Any]]:
    plan = plan_training(data, **table)
    chosen = plan.used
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
    captions = {"source": cell_text(data.name), "target": cell_text(plan.target)}
    return plan_lesson(X[varied], y, used), captions | {"notes": list(map(printable, notes))}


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
