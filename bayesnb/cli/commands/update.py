"""`bayesnb update`. The file is replaced in one step, after every row is learned."""

import copy
import os
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import Any

from filelock import FileLock

from bayesnb import Calibrated, Gaussian, NaiveBayes, load
from bayesnb.cli.console import counted, held_warnings, note, say
from bayesnb.cli.findings import note_changes, offer_group
from bayesnb.cli.learning import Checksum, Sample, gathered, note_unused_groups
from bayesnb.cli.matching import frames_for, locate_columns, open_for
from bayesnb.cli.reading.files import DataFile, ReadingOptions
from bayesnb.cli.reading.frames import Frames, GroupReader, choose_family
from bayesnb.cli.reading.survey import Survey
from bayesnb.estimators.access import attach_notes, notes_of, rows_learned, state_of
from bayesnb.estimators.calibrated_base import CalibratedClassifier
from bayesnb.groups import RepeatedRowsWarning
from bayesnb.selection.inference import Dropped
from bayesnb.support.checks import listed, shown

CALIBRATED_CELLS = 2**22
MOST_CHECKSUMS = 1000


def run_update(model_path: Path, data: Path, **options: Any) -> None:
    # The mode counts too, since the superuser has access to any file.
    if not (os.access(model_path, os.W_OK) and model_path.stat().st_mode & 0o222):
        raise ValueError(f"{model_path} is read-only. Make it writable, or update a copy.")
    with _locked(model_path.resolve()):
        _update(model_path, data, **options)


@contextmanager
def _locked(path: Path) -> Iterator[None]:
    """Wait for any other update of this file. A killed process gives up its lock."""
    lock_path = path.with_name(f".{path.name[:40]}.lock")
    # Any account that shares the model must be able to open it, whatever this one's umask.
    with FileLock(lock_path, mode=0o666):
        try:
            yield
        finally:
            # Safe only while it is held: filelock starts again if it wins a deleted file.
            with suppress(OSError):
                lock_path.unlink()


def _update(
    model_path: Path,
    data: Path,
    target: str | None = None,
    fade: float | None = None,
    group: str | None = None,
    **reading: Any,
) -> None:
    version, options = _version(model_path), ReadingOptions(**reading)
    model = load(model_path)
    if not hasattr(model, "partial_fit"):
        raise ValueError(
            f"{type(model).__name__} cannot learn in steps. Fit it again on all the rows."
        )
    if rows_learned(model) is None:
        raise ValueError(
            f"{model_path} was saved by an earlier release, which did not keep what an update of "
            f"{type(model).__name__} needs. Fit it again on all the rows, and it can be updated."
        )
    before = copy.deepcopy(model)
    if fade is not None:
        model.fade(fade)
    notes = notes_of(model)
    if not (target := target or notes.get("target")):
        raise ValueError(
            f"{model_path} was fitted in Python, so name the column of classes with --target."
        )
    group = group or notes.get("group")
    file = open_for(model, data, options, target, group)
    target_position = file.names.position(target)
    group_position = _locate_group(model, file, group, target_position) if group else None
    positions = locate_columns(model, file, {target_position, group_position})
    if target_position in positions.values():
        raise ValueError(f"The model learns from column {shown(target)}, so it is not the target.")
    groups = None
    if group_position is not None and isinstance(model, CalibratedClassifier):
        survey = Survey(file, [*positions.values(), group_position], target_position)
        groups = GroupReader(survey, group_position)
        notes = notes | {"group": groups.name}
    else:
        survey = Survey(file, list(positions.values()), target_position)
        if group:
            note_unused_groups(group)
    frames = frames_for(model, survey, positions)
    dropped = _choose_new_families(model, frames, positions)
    rows, checksum, sample = 0, Checksum(), Sample(survey.rows)
    batches = checksum.reading(sample.reading(frames.labelled("Learning")))
    # These models fit their weights again at every step, so they take few and large ones.
    cells = CALIBRATED_CELLS if isinstance(model, CalibratedClassifier) else 0
    with held_warnings(RepeatedRowsWarning) as repeats:
        for X, y, arguments in gathered(batches, groups, cells):
            model.partial_fit(X, y, **arguments)
            rows += len(y)
    earlier = notes.get("learned", ())
    learned = (*earlier, checksum.text)[-MOST_CHECKSUMS:]
    notes = notes | {"dropped": notes.get("dropped", {}) | dropped, "learned": learned}
    notes |= {"units": frames.units, "encoding": options.encoding or notes.get("encoding")}
    attach_notes(model, {"target": target, **notes, "missing": file.options.missing})
    if _version(model_path) != version:  # `fit` and `save` take no lock.
        raise ValueError(f"{model_path} changed while this update ran. Run the update again.")
    model.save(model_path)
    frames.note_doubts()
    if frames.classes.new:
        note(f"New classes: {listed(frames.classes.new)}.")
    note_changes(before, sample, frames, "New levels of column {}: {}.")
    for offer in offer_group(repeats):
        note(offer)
    if checksum.text in earlier:
        note(f"The model had already learned the rows of {data}, so they now count again.")
    total = f"{rows_learned(model):,.0f}" + (" once the earlier ones are faded" if fade else "")
    say(f"Learned {counted(rows, 'row')}, which makes {total}. Saved {model_path}.")


def _locate_group(model: Any, file: DataFile, group: str, target_position: int) -> int:
    if group == notes_of(model).get("group") and file.names.find(group) is None:
        raise ValueError(
            f"{file.path} lacks column {shown(group)}, which holds the model's groups. Add it, or "
            "give its new name with --group."
        )
    position = file.names.position(group)
    if position == target_position:
        raise ValueError(f"{shown(group)} is the target, so no other option can name it.")
    if any(file.names.find(c) == position for c, f in model.families_.items() if f != "drop"):
        raise ValueError(
            f"The model learns from column {shown(group)}. To group by it, fit again with --group."
        )
    return position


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
