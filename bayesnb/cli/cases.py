"""The rows that `predict` and `explain` answer for, each with the cells that it came from."""

import sys
from collections.abc import Iterable, Iterator
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
import pandas as pd
import pyarrow as pa

from bayesnb.cli.console import counted, note, say
from bayesnb.cli.matching import frames_for, locate_columns, open_for
from bayesnb.cli.output import check_output, write_csv
from bayesnb.cli.reading.columns import read_texts
from bayesnb.cli.reading.files import ReadingOptions
from bayesnb.cli.reading.survey import Survey
from bayesnb.estimators.access import notes_of
from bayesnb.support.checks import listed, shown

OTHER_FORMATS = (".gz", ".ods", ".parquet", ".tsv", ".xls", ".xlsm", ".zip")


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
        self,
        model: Any,
        data: Path,
        out: Path | None,
        id_column: str | None,
        options: ReadingOptions,
    ) -> None:
        self.out, self.to_terminal = out, out is None and sys.stdout.isatty()
        self.to_workbook = out is not None and out.suffix.lower() == ".xlsx"
        target = notes_of(model).get("target")
        file = open_for(model, data, options, target, id_column)
        self.id_position = file.names.position(id_column) if id_column else None
        spare = {self.id_position, file.names.find(target) if target else None}
        self.positions = locate_columns(model, file, spare)
        wanted = [j for j in (*self.positions.values(), self.id_position) if j is not None]
        if self.to_workbook:
            wanted = list(range(len(file.names.all)))
        self.survey = Survey(file, wanted, sample=False)
        self.frames = frames_for(model, self.survey, self.positions)

    def parts(self, step: int) -> Iterator[Part]:
        """Cut the rows into equal parts, whatever the batches that the file's form gives."""
        pending = None
        for batch in self.survey.batches("Predicting", not self.to_terminal):
            X, start = self.frames.frame(batch), 0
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

    def finish(self, shown_rows: int) -> None:
        """Say what was met and written. A terminal was given only so many rows."""
        self.frames.note_doubts()
        for column, levels in self.frames.new_levels():
            note(
                f"Column {shown(column)} has levels never learned, read as empty: {listed(levels)}."
            )
        rows = counted(self.survey.rows, "row")
        if self.out:
            say(f"Wrote {rows} to {self.out}.")
        elif self.to_terminal and self.survey.rows > shown_rows:
            say(f"These are the first {shown_rows} of {rows}. For all, use --out FILE.xlsx.")
