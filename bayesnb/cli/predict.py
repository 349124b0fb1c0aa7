"""`bayesnb predict`."""

import sys
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from bayesnb.cli.console import counted, note, say
from bayesnb.cli.matching import frames_for, locate_columns, open_for
from bayesnb.cli.output import check_output, csv_writer
from bayesnb.cli.reading.columns import LabelReader, number_reader, read_texts
from bayesnb.cli.reading.files import ReadingOptions, open_data
from bayesnb.cli.reading.frames import Frames
from bayesnb.cli.reading.survey import Survey
from bayesnb.estimators.access import notes_of
from bayesnb.estimators.blockwise import rows_drawn_together
from bayesnb.estimators.loading import load
from bayesnb.results.decision import least_risk, read_loss
from bayesnb.support.checks import listed, shown
from bayesnb.support.numerics import Array

SEED = 0
OTHER_FORMATS = (".gz", ".parquet", ".tsv", ".xls", ".xlsx", ".zip")
BLOCKS_AT_A_TIME = 4
MOST_PROBABILITIES_AT_A_TIME = 2**17


def run_predict(
    model_path: Path,
    data: Path,
    out: Path | None,
    id_column: str | None,
    ci_prob: float,
    loss: Path | None,
    draws: int | None,
    **reading: Any,
) -> None:
    check_output(out, model_path, data, loss)
    if out and out.suffix.lower() in OTHER_FORMATS:
        raise ValueError(f"predict writes CSV, so name the file {out.with_suffix('.csv')}.")
    model, options = load(model_path), ReadingOptions(**reading)
    losses = _read_losses(loss, model.classes_, options) if loss else None
    target = notes_of(model).get("target")
    file = open_for(model, data, options, target, id_column)
    id_position = file.names.position(id_column) if id_column else None
    spare = {id_position, file.names.find(target) if target else None}
    positions = locate_columns(model, file, spare)
    wanted = [*positions.values(), *([] if id_position is None else [id_position])]
    survey = Survey(file, wanted, sample=False)
    frames = frames_for(model, survey, positions)
    rng = np.random.default_rng(SEED)
    bar = out is not None or not sys.stdout.isatty()
    with csv_writer(out) as write:
        parts = _frames(frames, id_position, bar)
        for X in _in_steps(parts, model, draws):
            result = model.predict_uncertainty(X, ci_prob, draws, rng)
            table = result.to_frame().iloc[:, : 1 + 3 * len(model.classes_)]
            if losses:
                table = pd.concat([table, least_risk(result.proba, *losses).to_frame()], axis=1)
            if id_position is not None:
                table.insert(0, survey.name(id_position), X.index, allow_duplicates=True)
            write(table)
    for column, levels in frames.new_levels():
        note(f"Column {shown(column)} has levels never learned, read as empty: {listed(levels)}.")
    if out:
        say(f"Wrote {counted(survey.rows, 'row')} to {out}.")


def _frames(frames: Frames, id_position: int | None, bar: bool) -> Iterator[pd.DataFrame]:
    for batch in frames.survey.batches("Predicting", bar):
        X = frames.frame(batch)
        if id_position is not None:
            X.index = pd.Index(read_texts(batch.cells[id_position]), dtype=object)
        yield X


def _in_steps(
    frames: Iterator[pd.DataFrame], model: Any, draws: int | None
) -> Iterator[pd.DataFrame]:
    """Recut rows into the library's own blocks, which each take one seed.

    The intervals are then those of one call on the whole table, whatever the file's form.
    """
    n_classes = len(model.classes_)
    block = rows_drawn_together(model.n_features_in_, n_classes, draws or 1)
    # With very few draws a block is too large to hold, and memory matters more.
    step = min(BLOCKS_AT_A_TIME * block, max(1, MOST_PROBABILITIES_AT_A_TIME // n_classes))
    step -= step % block if step > block else 0
    pending = None
    for frame in frames:
        pending = frame if pending is None else pd.concat([pending, frame])
        while len(pending) >= step:
            yield pending.iloc[:step]
            pending = pending.iloc[step:]
    if pending is not None and len(pending):
        yield pending


def _read_losses(path: Path, classes: Array, options: ReadingOptions) -> tuple[Array, Array]:
    """Read a table whose first column names the true class, and whose others are actions."""
    file = open_data(path, ReadingOptions(decimal=options.decimal), [])
    survey = Survey(file, range(len(file.names.all)), sample=False)
    filled = [j for j, profile in survey.profiles.items() if profile.filled]
    first, *actions = (j for j in survey.positions if j in filled or j not in file.names.blank)
    if not actions or survey.rows != len(classes):
        raise ValueError(
            f"{path} needs a row for each class ({listed(classes)}), named in its first column, "
            "and then a column of costs for each action."
        )
    read_classes = LabelReader(survey, first, classes.tolist(), learning=False)
    readers = {j: number_reader(survey, j) for j in actions}
    parts = [
        pd.DataFrame(
            {survey.name(j): read(batch.cells[j]) for j, read in readers.items()},
            index=pd.Index(read_classes(batch.cells[first]), dtype=object),
        )
        for batch in survey.batches("Reading", bar=False)
    ]
    try:
        return read_loss(pd.concat(parts), classes)
    except ValueError as error:
        raise ValueError(f"{path}: {error}") from None
