"""Read a file for a saved model: find its columns, and give its rows as the model knows them."""

import difflib
import sys
from collections.abc import Iterable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import replace
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
import pandas as pd
import pyarrow as pa

from bayesnb.cli.console import counted, held_warnings, note, say
from bayesnb.cli.findings import note_changes
from bayesnb.cli.learning import Sample
from bayesnb.cli.output import check_output, write_csv
from bayesnb.cli.reading.columns import read_texts
from bayesnb.cli.reading.files import DataFile, ReadingOptions
from bayesnb.cli.reading.frames import Frames
from bayesnb.cli.reading.names import Names, tidy
from bayesnb.cli.reading.survey import Survey
from bayesnb.estimators.access import notes_of, state_of
from bayesnb.state.input_warnings import UnseenValuesWarning
from bayesnb.support.checks import listed, shown
from bayesnb.tables import is_number

OTHER_FORMATS = (".gz", ".ods", ".parquet", ".tsv", ".xls", ".xlsm", ".zip")


def open_for(model: Any, data: Path, options: ReadingOptions, *also: str | None) -> DataFile:
    """Open a file, reading as empty whatever the training file did."""
    notes, schema = notes_of(model), state_of(model).schema
    missing = tuple(dict.fromkeys((*notes.get("missing", ()), *options.missing)))
    no_header = options.no_header or notes.get("no_header", False)
    expected = [*(schema.columns if schema.named else ()), *filter(None, also)]
    alike = replace(options, missing=missing, no_header=no_header)
    file = DataFile(data, replace(alike, usual_encoding=notes.get("encoding")), expected)
    if file.numbered and not options.no_header:
        note(f"{data} is read with no header, as the model's first file was.")
    if file.numbered and schema.named:
        _name_in_order(model, file, also)
    return file


def _name_in_order(model: Any, file: DataFile, also: Sequence[str | None]) -> None:
    """Give a file with no header the model's names. It may lack the target, or add an ID."""
    notes, names = notes_of(model), list(file.names.all)
    columns = [str(column) for column in state_of(model).families()]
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
    families, names = state_of(model).families(), file.names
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
    names, families = file.names, state_of(model).families()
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
    families, any_label = state_of(model).families(), notes_of(model).get("named", ())
    parts: list[Any] = state_of(model).parts()
    levels = {
        column: known
        for part in parts
        if part.has_levels
        for column, known in zip(part.columns, part.labels(), strict=True)
    }
    frames = Frames(survey, list(families), model.classes_.tolist(), notes_of(model).get("units"))
    for column, j in positions.items():
        if families[column] is not None:
            frames.add(column, j, families[column], levels.get(column, ()), column in any_label)
    return frames


def check_answers_file(out: Path | None, *inputs: Path | None) -> None:
    check_output(out, *inputs)
    if out and out.suffix.lower() in OTHER_FORMATS:
        raise ValueError(
            f"--out writes CSV or xlsx, so name the file {out.with_suffix('.csv')} or "
            f"{out.with_suffix('.xlsx')}."
        )


class Part(NamedTuple):
    """Some rows, as the model takes them and as text. `start` counts the rows before them."""

    X: pd.DataFrame
    texts: Any
    start: int

    def cells(self, position: int) -> Any:
        return self.texts[str(position)].combine_chunks()

    def written(self, position: int) -> Any:
        return self.texts[f"written {position}"].combine_chunks()

    def rows(self, start: int, stop: int | None = None) -> "Part":
        return Part(self.X.iloc[start:stop], self.texts[start:stop], self.start + start)


class Cases:
    """A file matched to a model, and where its answers go.

    Attributes
    ----------
    positions : dict
        Where each column that the model uses is in the file.
    """

    def __init__(
        self, model: Any, data: Path, out: Path | None, id_column: str | None, **reading: Any
    ) -> None:
        self.out, self.to_terminal = out, out is None and sys.stdout.isatty()
        self.to_workbook = out is not None and out.suffix.lower() == ".xlsx"
        target, group = map(notes_of(model).get, ("target", "group"))
        file = open_for(model, data, ReadingOptions(**reading), target, id_column)
        self.id_position = file.names.position(id_column) if id_column else None
        spare = {self.id_position, *(file.names.find(name) for name in (target, group) if name)}
        self.positions = locate_columns(model, file, spare)
        wanted = [j for j in (*self.positions.values(), self.id_position) if j is not None]
        if self.to_workbook:
            wanted = list(range(len(file.names.all)))
        self.survey = Survey(file, wanted, sample=False)
        self.frames = frames_for(model, self.survey, self.positions)
        self._model, self._sample = model, Sample(self.survey.rows)

    def parts(self, step: int) -> Iterator[Part]:
        """Cut the rows into equal parts, whatever the batches that the file's form gives."""
        pending = None
        for batch in self.survey.batches("Predicting", not self.to_terminal):
            X, start = self.frames.frame(batch), 0
            self._sample.add(X, batch)
            texts = pa.table(
                {"line": batch.lines}
                | {str(j): cells for j, cells in batch.cells.items()}
                | {f"written {j}": cells for j, cells in batch.written.items()}
            )
            if pending is not None:
                X, texts = pd.concat([pending.X, X]), pa.concat_tables([pending.texts, texts])
                start = pending.start
            pending = Part(X, texts, start)
            while len(pending.X) >= step:
                yield pending.rows(0, step)
                pending = pending.rows(step)
        if pending is not None and len(pending.X):
            yield pending

    def row_names(self, part: Part) -> pd.Series:
        """Give each row its `--id`, or else its number from 1."""
        if self.id_position is None:
            return pd.Series(part.start + 1 + np.arange(len(part.X)), name="row")
        names = read_texts(part.written(self.id_position))
        return pd.Series(names, dtype=object, name=self.survey.name(self.id_position))

    def write_csv(self, tables: Iterable[pd.DataFrame]) -> None:
        if not write_csv(tables, self.out) and self.out:
            note(f"Excel may garble this UTF-8. For it, use --out {self.out.with_suffix('.xlsx')}.")

    @contextmanager
    def answering(self, shown_rows: int) -> Iterator[None]:
        """Say at the end what was met and written. A terminal is given only so many rows."""
        with held_warnings(UnseenValuesWarning) as warned:
            yield
        self.frames.note_doubts()
        unseen = "Column {} has levels never learned, read as empty: {}."
        told = note_changes(self._model, self._sample, self.frames, unseen)
        for warning in dict.fromkeys(warned):
            if any(shown(column) in warning for column in self.positions.keys() - told):
                note(warning)
        rows = counted(self.survey.rows, "row")
        if self.out:
            say(f"Wrote {rows} to {self.out}.")
        elif self.to_terminal and self.survey.rows > shown_rows:
            say(f"These are the first {shown_rows} of {rows}. For all, use --out FILE.xlsx.")
