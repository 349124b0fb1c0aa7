"""`bayesnb update`. The file is replaced in one step, after every row is learned."""

import os
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
from filelock import FileLock

from bayesnb.cli.checksum import Checksum
from bayesnb.cli.console import counted, note, say
from bayesnb.cli.matching import frames_for, locate_columns, open_for
from bayesnb.cli.reading.choosing import choose_family
from bayesnb.cli.reading.files import ReadingOptions
from bayesnb.cli.reading.frames import Frames
from bayesnb.cli.reading.survey import Survey
from bayesnb.estimators.access import attach_notes, notes_of, rows_learned, state_of
from bayesnb.estimators.calibrated import Calibrated
from bayesnb.estimators.calibrated_base import CalibratedClassifier
from bayesnb.estimators.closed_form import ClosedFormClassifier
from bayesnb.estimators.loading import load
from bayesnb.estimators.naive import NaiveBayes
from bayesnb.families.gaussian import Gaussian
from bayesnb.families.inference import Dropped
from bayesnb.support.checks import listed, shown
from bayesnb.support.numerics import Array

CALIBRATED_CELLS = 2**22
MOST_CHECKSUMS = 1000


def run_update(
    model_path: Path, data: Path, target: str | None, fade: float | None, **reading: Any
) -> None:
    # The mode counts too, since the superuser has access to any file.
    if not (os.access(model_path, os.W_OK) and model_path.stat().st_mode & 0o222):
        raise ValueError(f"{model_path} is read-only. Make it writable, or update a copy.")
    with _locked(model_path.resolve()):
        _update(model_path, data, target, fade, ReadingOptions(**reading))


@contextmanager
def _locked(path: Path) -> Iterator[None]:
    """Wait for any other update of this file. A killed process gives up its lock."""
    lock_path = path.with_name(f".{path.name[:40]}.lock")
    with FileLock(lock_path):
        try:
            yield
        finally:
            # Safe only while it is held: filelock starts again if it wins a deleted file.
            with suppress(OSError):
                lock_path.unlink()


def _update(
    model_path: Path, data: Path, target: str | None, fade: float | None, options: ReadingOptions
) -> None:
    version = _version(model_path)
    model = load(model_path)
    if not isinstance(model, ClosedFormClassifier | CalibratedClassifier):
        raise ValueError(
            f"{type(model).__name__} cannot learn in steps. Fit it again on all the rows."
        )
    if rows_learned(model) is None:
        raise ValueError(
            f"{model_path} was saved by an earlier release, which did not keep what an update of "
            f"{type(model).__name__} needs. Fit it again on all the rows, and it can be updated."
        )
    if fade is not None:
        model.fade(fade)
    notes = notes_of(model)
    if not (target := target or notes.get("target")):
        raise ValueError(
            f"{model_path} was fitted in Python, so name the column of classes with --target."
        )
    file = open_for(model, data, options, target)
    target_position = file.names.position(target)
    positions = locate_columns(model, file, {target_position})
    if target_position in positions.values():
        raise ValueError(f"The model learns from column {shown(target)}, so it is not the target.")
    survey = Survey(file, list(positions.values()), target_position)
    frames = frames_for(model, survey, positions)
    dropped = _choose_new_families(model, frames, positions)
    rows, checksum = 0, Checksum()
    # These models fit their weights again at every step, so they take few and large ones.
    cells = CALIBRATED_CELLS if isinstance(model, CalibratedClassifier) else 0
    for X, y in _gathered(checksum.reading(frames.labelled("Learning")), cells):
        model.partial_fit(X, y)
        rows += len(y)
    earlier = notes.get("learned", ())
    learned = (*earlier, checksum.text)[-MOST_CHECKSUMS:]
    notes = notes | {"dropped": notes.get("dropped", {}) | dropped, "learned": learned}
    notes["units"] = frames.units
    attach_notes(model, {"target": target, **notes, "missing": file.options.missing})
    if _version(model_path) != version:  # `fit` and `save` take no lock.
        raise ValueError(f"{model_path} changed while this update ran. Run the update again.")
    model.save(model_path)
    frames.note_doubts()
    if frames.classes.new:
        note(f"New classes: {listed(frames.classes.new)}.")
    for column, levels in frames.new_levels():
        note(f"New levels of column {shown(column)}: {listed(levels)}.")
    if checksum.text in earlier:
        note(f"The model had already learned the rows of {data}, so they now count again.")
    total = f"{rows_learned(model):,.0f}" + (" once the earlier ones are faded" if fade else "")
    say(f"Learned {counted(rows, 'row')}, which makes {total}. Saved {model_path}.")


def _gathered(batches: Iterator[Any], cells: int) -> Iterator[tuple[pd.DataFrame, Array]]:
    """Join batches until they hold so many cells. A text counts as a cell for every 8 bytes."""
    frames, labels, size = [], [], 0
    for X, y, batch in batches:
        frames.append(X)
        labels.append(y)
        size += max(X.size, sum(column.nbytes for column in batch.cells.values()) // 8)
        if size >= cells:
            yield pd.concat(frames, ignore_index=True), np.concatenate(labels)
            frames, labels, size = [], [], 0
    if frames:
        yield pd.concat(frames, ignore_index=True), np.concatenate(labels)


def _version(path: Path) -> tuple[int, int]:
    status = path.stat()
    return status.st_ino, status.st_mtime_ns


def _choose_new_families(model: Any, frames: Frames, positions: dict[Any, int]) -> dict[Any, str]:
    """Give a family to each column that has its first values here. Return why any is dropped."""
    dropped = {}
    for column in state_of(model).undecided():
        choice = choose_family(frames.survey, positions[column]) if column in positions else None
        if choice is None:
            continue
        if isinstance(choice, Dropped):
            dropped[column], choice = choice.reason, "drop"
            note(f"Column {shown(column)} is dropped: {dropped[column]}.")
        else:
            frames.add(column, positions[column], choice)
            note(f"Column {shown(column)} has its first values, and is now used.")
        if isinstance(model, Calibrated) and model.model is None:
            model.set_params(model=NaiveBayes())
        plain: Any = model.model if isinstance(model, Calibrated) else model
        if isinstance(plain, NaiveBayes) or not isinstance(choice, Gaussian):
            plain.set_params(features={**(plain.features or {}), column: choice})
    return dropped
