"""`bayesnb update`. The file is replaced in one step, after every row is learned."""

import os
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import Any

from filelock import FileLock

from bayesnb.cli.console import counted, note, say
from bayesnb.cli.matching import frames_for, locate_columns, open_for
from bayesnb.cli.reading.choosing import choose_family
from bayesnb.cli.reading.files import ReadingOptions
from bayesnb.cli.reading.frames import Frames
from bayesnb.cli.reading.survey import Survey
from bayesnb.estimators.access import attach_notes, notes_of, state_of
from bayesnb.estimators.closed_form import ClosedFormClassifier
from bayesnb.estimators.loading import load
from bayesnb.estimators.naive import NaiveBayes
from bayesnb.families.gaussian import Gaussian
from bayesnb.families.inference import Dropped
from bayesnb.support.checks import listed, shown


def run_update(model_path: Path, data: Path, target: str | None, **reading: Any) -> None:
    # The mode counts too, since the superuser has access to any file.
    if not (os.access(model_path, os.W_OK) and model_path.stat().st_mode & 0o222):
        raise ValueError(f"{model_path} is read-only. Make it writable, or update a copy.")
    with _locked(model_path.resolve()):
        _update(model_path, data, target, ReadingOptions(**reading))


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


def _update(model_path: Path, data: Path, target: str | None, options: ReadingOptions) -> None:
    version = _version(model_path)
    model = load(model_path)
    if not isinstance(model, ClosedFormClassifier):
        raise ValueError(
            f"{type(model).__name__} cannot learn in steps. Fit it again on all the rows."
        )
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
    rows = 0
    for X, y, _ in frames.labelled("Learning"):
        model.partial_fit(X, y)
        rows += len(y)
    notes = notes | {"dropped": notes.get("dropped", {}) | dropped}
    attach_notes(model, {"target": target, **notes, "missing": file.options.missing})
    if _version(model_path) != version:  # `fit` and `save` take no lock.
        raise ValueError(f"{model_path} changed while this update ran. Run the update again.")
    model.save(model_path)
    if frames.classes.new:
        note(f"New classes: {listed(frames.classes.new)}.")
    for column, levels in frames.new_levels():
        note(f"New levels of column {shown(column)}: {listed(levels)}.")
    total = state_of(model).classes.counts.sum()
    say(f"Learned {counted(rows, 'row')}, which makes {total:,.0f}. Saved {model_path}.")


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
        if isinstance(model, NaiveBayes) or not isinstance(choice, Gaussian):
            model.set_params(features={**(model.features or {}), column: choice})
    return dropped
