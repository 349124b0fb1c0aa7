"""`bayesnb compare`."""

import shlex
import sys
import warnings
from collections.abc import Sequence
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
import pyarrow as pa

from bayesnb.cli.catalogue import new_model
from bayesnb.cli.commands.show import MOST_LISTED_CLASSES
from bayesnb.cli.console import counted, note, say
from bayesnb.cli.costs import read_losses
from bayesnb.cli.cross_validation import Evaluation, Examples, cross_validate
from bayesnb.cli.findings import leak_advice
from bayesnb.cli.output import Figure, check_output, print_aligned, readable, say_aligned, write_csv
from bayesnb.cli.pages.report import write_report
from bayesnb.cli.reading.columns import read_texts
from bayesnb.cli.training import Plan, plan_training
from bayesnb.diagnose import find_leaks
from bayesnb.estimators.access import read_rows, state_of
from bayesnb.estimators.comparison import find_copies
from bayesnb.groups import RepeatedRowsWarning
from bayesnb.groups.similarity import repeated_ids
from bayesnb.state.input_warnings import UnseenValuesWarning
from bayesnb.support.checks import listed, shown
from bayesnb.support.indexing import as_objects
from bayesnb.support.numerics import Array
from bayesnb.tables import Table
from bayesnb.tables.target import Target, labelled_rows

MEASURES = ["cost", "log_loss", "brier", "accuracy", "calibration_error", "auc"]
# Copies that are a smaller share of the rows can move accuracy by no more than this.
NOTED_SHARE_OF_COPIES = 0.02
MOST_COMPARED_ROWS = 100_000


def run_compare(
    data: Path,
    report: Path | None,
    model_names: Sequence[str],
    loss: Path | None,
    encoder: str | None,
    **table: Any,
) -> None:
    check_output(report, data, loss)
    plan = plan_training(data, **table)
    examples = _read_examples(plan, loss)
    examples.encoder = encoder
    if encoder and "auto" not in model_names:
        note("--encoder is not used, since only --model auto takes one.")
    for column, reason in plan.dropped.items():
        note(f"Column {shown(column)} is dropped: {reason}.")
    rows = counted(len(examples.y), "row")
    if plan.groups:
        rows += f" of {examples.n_groups:,} groups"
    say(f"Comparing on {rows}, in {len(examples.folds)} folds{' by group' * bool(plan.groups)}.")
    # Held-out rows come from the same file, so they cannot be written in another way.
    with warnings.catch_warnings(action="ignore", category=UnseenValuesWarning):
        warnings.simplefilter("ignore", RepeatedRowsWarning)  # The whole table had its note.
        results, best = cross_validate(examples, plan, model_names)
        _print_scores(results)
        if loss:
            _say_confusion(best)
            say(examples.baseline(best.scores["cost"]))
        if report:
            write_report(report, data, plan, examples, results)
            say(f"Wrote {report}.")


def _print_scores(results: list[Evaluation]) -> None:
    names = [name for m in MEASURES if m in results[0].scores for name in (m, f"{m}_se")]
    table = pd.DataFrame(
        {"model": result.model_name, "estimate": result.estimate}
        | {name: result.scores[name] for name in names}
        for result in results
    )
    if sys.stdout.isatty():
        print_aligned(table.rename(columns=lambda name: "±" if name.endswith("_se") else name))
        return
    if "cost" in names:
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


def _read_rows(plan: Plan) -> tuple[pd.DataFrame, Array, Any, Array | None]:
    """Return X, y, their texts and any groups, for a bounded number of rows."""
    survey, rng = plan.frames.survey, np.random.default_rng(0)
    share = MOST_COMPARED_ROWS / survey.rows
    if share < 1:
        note(f"About {MOST_COMPARED_ROWS:,} of the {survey.rows:,} rows are drawn at random.")
    frames, labels, texts, groups = [], [], [], []
    for X, y, batch in plan.frames.labelled("Reading"):
        names = (
            batch.lines if plan.id_position is None else read_texts(batch.cells[plan.id_position])
        )
        kept = rng.random(len(y)) < share
        frames.append(X.set_axis(pd.Index(names, dtype=object))[kept])
        labels.append(y[kept])
        texts.append(pa.table({str(j): cells for j, cells in batch.cells.items()}).filter(kept))
        if plan.groups:
            groups.append(plan.groups(batch)[kept])
    given = np.concatenate(groups) if groups else None
    return pd.concat(frames), np.concatenate(labels), pa.concat_tables(texts), given


def _find_groups(plan: Plan, model: Any, table: Table, target: Target, names: pd.Index) -> Array:
    """Label the copies, for want of `--group`, and say if the rows seem to need it."""
    groups = find_copies(model, table, target)
    if (copies := pd.Series(groups).duplicated()).mean() > NOTED_SHARE_OF_COPIES:
        note(
            f"{copies.sum():,} of the {len(groups):,} rows are exact or near copies of others, and "
            "share their folds. If a column says whose each row is, name it with --group."
        )
    rows = np.arange(table.n_rows)
    ids = plan.repeated_ids or repeated_ids(state_of(model).terms, table, rows, target)
    if plan.id_position is not None and names.dropna().has_duplicates:
        ids = [plan.frames.survey.name(plan.id_position)]
    for name in ids[:1]:
        note(
            f"Column {shown(name)} looks like an ID that repeats. To test on IDs that the models "
            f"have not met, add --group {shlex.quote(str(name))}."
        )
    return groups


def _read_examples(plan: Plan, loss: Path | None) -> Examples:
    X, y, texts, given = _read_rows(plan)
    model = new_model("naive", plan.features("naive")).fit(X, y)
    table, target = labelled_rows(read_rows(model, X), y, None)
    if given is None:
        groups = _find_groups(plan, model, table, target, X.index)
    else:
        groups = pd.factorize(given)[0]
    lone = pd.Series(groups).groupby(pd.factorize(y)[0]).transform("nunique").to_numpy() < 2
    unit, aside = ("group", "") if plan.groups else ("row", ", copies aside")
    if len(set(y[~lone])) < 2:
        raise ValueError(
            f"A comparison needs two classes of {shown(plan.target)} with two {unit}s or more "
            f"each{aside}."
        )
    if lone.any():
        aside = f"{aside}," if aside and len(set(y[lone])) < lone.sum() else ""
        note(
            f"A class with one {unit}{aside} cannot be both learned and tested. Left out: "
            f"{listed(pd.unique(y[lone]))}."
        )
    if leaks := find_leaks(state_of(model), table, target):
        columns = [finding.columns[0] for finding in leaks]
        note(f"These scores may be too good, since {leak_advice(columns)}")
    classes = as_objects(list(plan.frames.classes.new))
    losses = read_losses(loss, classes, plan.frames.survey.file.options.decimal) if loss else None
    return Examples(X[~lone], y[~lone], texts.filter(~lone), groups[~lone], losses)
