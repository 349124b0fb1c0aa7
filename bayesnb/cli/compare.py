"""`bayesnb compare`."""

import sys
import warnings
from collections.abc import Sequence
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from bayesnb.cli.console import counted, note, say
from bayesnb.cli.costs import read_losses
from bayesnb.cli.cross_validation import FOLDS, Evaluation, Examples, cross_validate
from bayesnb.cli.limits import MOST_COMPARED_ROWS
from bayesnb.cli.output import check_output, write_csv
from bayesnb.cli.reading.columns import read_texts
from bayesnb.cli.reading.files import ReadingOptions
from bayesnb.cli.show import MOST_LISTED_CLASSES
from bayesnb.cli.terminal import Figure, print_aligned, readable, say_aligned
from bayesnb.cli.training import Plan, plan_training
from bayesnb.models.input_warnings import UnseenValuesWarning
from bayesnb.support.atomic import replacing
from bayesnb.support.checks import listed, shown
from bayesnb.support.indexing import as_objects

MEASURES = ["log_loss", "brier", "accuracy", "calibration_error"]


def run_compare(
    data: Path,
    target: str,
    report: Path | None,
    model_names: Sequence[str],
    loss: Path | None,
    id_column: str | None,
    families: Sequence[str],
    drop: Sequence[str],
    **reading: Any,
) -> None:
    check_output(report, data, loss)
    options = ReadingOptions(**reading)
    plan = plan_training(data, target, families, drop, options, id_column)
    examples = _read_examples(plan, loss, options)
    for column, reason in plan.dropped.items():
        note(f"Column {shown(column)} is dropped: {reason}.")
    say(f"Comparing on {counted(len(examples.y), 'row')}, in {FOLDS} folds.")
    # Held-out rows come from the same file, so they cannot be written in another way.
    with warnings.catch_warnings(action="ignore", category=UnseenValuesWarning):
        results = cross_validate(examples, plan, model_names, with_intervals=report is not None)
        _print_scores(results, by_cost=loss is not None)
        if loss:
            _say_confusion(results[0])
            say(examples.baseline(results[0].scores["cost"]))
        if not report:
            return
        from bayesnb.cli.report import render_report

        page = render_report(data.name, plan, examples, results)
        with replacing(report) as file:
            file.write(page.encode("utf-8", "replace"))
        say(f"Wrote {report}.")


def _print_scores(results: list[Evaluation], by_cost: bool) -> None:
    names = [name for m in ["cost"] * by_cost + MEASURES for name in (m, f"{m}_se")]
    table = pd.DataFrame(
        {"model": result.model_name, "estimate": result.estimate}
        | {name: result.scores[name] for name in names}
        for result in results
    )
    if sys.stdout.isatty():
        print_aligned(table.rename(columns=lambda name: "±" if name.endswith("_se") else name))
        return
    if by_cost:
        headings = [f"recall_{label}" for label in results[0].confusion.index]
        table = table.join(pd.DataFrame([result.recall for result in results], columns=headings))
    write_csv([table], None)


def _say_confusion(best: Evaluation) -> None:
    say("")
    say(
        f"--model {best.model_name} ({best.estimate}) costs least, {readable(best.scores['cost'])} "
        "a row. Its actions, by true class:"
    )
    counts = best.confusion.iloc[:MOST_LISTED_CLASSES, :MOST_LISTED_CLASSES]
    rows = [
        [str(label), *row, Figure(f"{recall:.1%}")]
        for label, row, recall in zip(counts.index, counts.values, best.recall, strict=False)
    ]
    say_aligned([["class", *map(str, counts.columns), "recall"], *rows])
    if counts.shape != best.confusion.shape:
        say(f"  Only the first {MOST_LISTED_CLASSES} classes and actions are shown.")
    say("Recall is the share of a class's rows that got its cheapest action.")


def _read_examples(plan: Plan, loss: Path | None, options: ReadingOptions) -> Examples:
    survey, rng = plan.frames.survey, np.random.default_rng(0)
    share = MOST_COMPARED_ROWS / survey.rows
    if share < 1:
        note(f"About {MOST_COMPARED_ROWS:,} of the {survey.rows:,} rows are drawn at random.")
    frames, labels = [], []
    for X, y, batch in plan.frames.labelled("Reading"):
        names = (
            batch.lines if plan.id_position is None else read_texts(batch.cells[plan.id_position])
        )
        kept = rng.random(len(y)) < share
        frames.append(X.set_axis(pd.Index(names, dtype=object))[kept])
        labels.append(y[kept])
    X, y = pd.concat(frames), np.concatenate(labels)
    lone = ~pd.Series(y).duplicated(keep=False).to_numpy()
    if len(set(y[~lone])) < 2:
        raise ValueError(
            f"A comparison needs two classes of {shown(plan.target)} with two rows or more each."
        )
    if lone.any():
        note(
            f"A class with one row cannot be both learned and tested. Left out: {listed(y[lone])}."
        )
    classes = as_objects(list(plan.frames.classes.new))
    return Examples(X[~lone], y[~lone], read_losses(loss, classes, options) if loss else None)
