"""Find a saved model's columns in a file, and read each as the model knows it."""

import difflib
from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any

from bayesnb.cli.console import counted, note
from bayesnb.cli.reading.files import DataFile, ReadingOptions, open_data
from bayesnb.cli.reading.frames import Frames
from bayesnb.cli.reading.names import Names, tidy
from bayesnb.cli.reading.ranges import UsualRange
from bayesnb.cli.reading.survey import Survey
from bayesnb.estimators.access import notes_of, state_of
from bayesnb.families.categorical import CategoricalTerm
from bayesnb.support.checks import listed, shown
from bayesnb.tables.table import is_number


def open_for(model: Any, data: Path, options: ReadingOptions, *also: str | None) -> DataFile:
    """Open a file, reading as empty whatever the training file did."""
    notes, schema = notes_of(model), state_of(model).schema
    missing = tuple(dict.fromkeys((*notes.get("missing", ()), *options.missing)))
    no_header = options.no_header or notes.get("no_header", False)
    expected = [*(schema.columns if schema.named else ()), *filter(None, also)]
    file = open_data(data, replace(options, missing=missing, no_header=no_header), expected)
    if file.numbered and not options.no_header:
        note(f"{data} is read with no header, as the model's first file was.")
    if file.numbered and schema.named:
        _name_in_order(model, file, also)
    return file


def _name_in_order(model: Any, file: DataFile, also: Sequence[str | None]) -> None:
    """Give a file with no header the model's names. It may lack the target, or add an ID."""
    notes, names = notes_of(model), list(file.names.all)
    columns = [str(column) for column in model.families_]
    own = {*columns, notes.get("target")}
    free = [j for j, name in enumerate(names) if name in own or name not in also]
    if len(free) == len(columns) + 1:
        place = notes.get("target_position")
        target = _column_of_classes(model, file, free) if place is None else free[place]
        if target is not None:
            free.remove(target)
            names[target] = notes.get("target", names[target])
    if len(free) != len(columns):
        raise ValueError(
            f"{file.path} has no header, so it must hold the model's "
            f"{counted(len(columns), 'column')} in order, with or without the target; it has "
            f"{len(names):,}."
        )
    for j, column in zip(free, columns, strict=True):
        names[j] = column
    file.names = Names(names)


def _column_of_classes(model: Any, file: DataFile, positions: list[int]) -> int | None:
    classes = {tidy(str(label)) for label in model.classes_.tolist()} | {None}
    first = next(file.batches(positions, "Reading", bar=False), None)
    found = [j for j in positions if first and set(first.cells[j].to_pylist()) <= classes]
    return found[0] if len(found) == 1 else None


def locate_columns(model: Any, file: DataFile, spare: set[int | None]) -> dict[Any, int]:
    """Give the position of each column that the model uses. `spare` ones have other uses."""
    families, names = model.families_, file.names
    found = {column: names.find(column) for column in families}
    needed = [column for column, family in families.items() if family not in (None, "drop")]
    if not state_of(model).schema.named and (file.numbered or None in map(found.get, needed)):
        return _by_order(model, file, spare)
    taken = {*found.values(), *spare, *names.blank}
    extra = [name for j, name in enumerate(names.all) if j not in taken]
    if absent := [column for column in needed if found[column] is None]:
        noun = "column" if len(absent) == 1 else "columns"
        nearest = difflib.get_close_matches(str(absent[0]), extra, n=1)
        hint = f" Did you mean {shown(nearest[0])}?" if nearest else names.hint
        raise ValueError(f"{file.path} lacks the model's {noun} {listed(absent)}.{hint}")
    if extra:
        note(f"Ignored {counted(len(extra), 'column')} that the model lacks: {listed(extra)}.")
    used = {c: j for c, j in found.items() if j is not None and families[c] != "drop"}
    if len(set(used.values())) < len(used):
        raise ValueError(f"Two of the model's columns match one name in {file.path}.")
    return used


def _by_order(model: Any, file: DataFile, spare: set[int | None]) -> dict[Any, int]:
    """Match a model that was fitted on an array, or on a list of texts."""
    names, families = file.names, model.families_
    if all(map(is_number, names.all)) and not file.numbered:
        raise ValueError(f"{file.path} starts with numbers. Add a header, or use --no-header.")
    positions = [j for j in range(len(names.all)) if j not in spare and j not in names.blank]
    if len(positions) == len(families) + 1:
        target = _column_of_classes(model, file, positions)
        if target is not None:
            note(f"Ignored column {shown(names.all[target])}, which holds the classes.")
            positions.remove(target)
    if len(positions) != len(families):
        raise ValueError(
            f"The model's columns have no names, so {file.path} must hold just its "
            f"{counted(len(families), 'column')}, in order; it has {len(positions):,}."
        )
    pairs = zip(families, positions, strict=True)
    return {column: j for column, j in pairs if families[column] != "drop"}


def frames_for(model: Any, survey: Survey, positions: dict[Any, int]) -> Frames:
    families, any_label = model.families_, notes_of(model).get("named", ())
    levels = {
        column: known
        for part in state_of(model).parts()
        if isinstance(part, CategoricalTerm)
        for column, known in zip(part.columns, part.labels(), strict=True)
    }
    frames = Frames(survey, list(families), model.classes_.tolist(), notes_of(model).get("units"))
    for column, j in positions.items():
        if families[column] is not None:
            frames.add(column, j, families[column], levels.get(column, ()), column in any_label)
    for column, deciles in state_of(model).schema.deciles.items():
        if positions.get(column) in frames.numeric and deciles[0] < deciles[-1]:
            frames.ranges[column] = UsualRange(deciles[0], deciles[-1])
    return frames
