"""`bayesnb compare`."""

from collections.abc import Sequence
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from bayesnb.cli.console import counted, note, say
from bayesnb.cli.cross_validation import FOLDS, Examples, cross_validate
from bayesnb.cli.limits import MOST_COMPARED_ROWS
from bayesnb.cli.output import check_output, print_table
from bayesnb.cli.reading.columns import read_texts
from bayesnb.cli.reading.files import ReadingOptions
from bayesnb.cli.training import Plan, plan_training
from bayesnb.support.atomic import replacing
from bayesnb.support.checks import listed, shown

MEASURES = ["log_loss", "brier", "accuracy", "calibration_error"]


def run_compare(
    data: Path,
    target: str,
    report: Path | None,
    model_names: Sequence[str],
    id_column: str | None,
    families: Sequence[str],
    drop: Sequence[str],
    **reading: Any,
) -> None:
    check_output(report, data)
    plan = plan_training(data, target, families, drop, ReadingOptions(**reading), id_column)
    examples = _read_examples(plan)
    for column, reason in plan.dropped.items():
        note(f"Column {shown(column)} is dropped: {reason}.")
    say(f"Comparing on {counted(len(examples.y), 'row')}, in {FOLDS} folds.")
    results = cross_validate(examples, plan, model_names, with_intervals=report is not None)
    print_table(
        pd.DataFrame(
            {"model": result.model_name, "estimate": result.estimate}
            | {name: result.scores[name] for m in MEASURES for name in (m, f"{m}_se")}
            for result in results
        )
    )
    if report:
        from bayesnb.cli.report import render_report

        page = render_report(data.name, plan, examples, results)
        with replacing(report) as file:
            file.write(page.encode("utf-8", "replace"))
        say(f"Wrote {report}.")


def _read_examples(plan: Plan) -> Examples:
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
    return Examples(X[~lone], y[~lone])
