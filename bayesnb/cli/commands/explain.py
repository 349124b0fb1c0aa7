"""`bayesnb explain`."""

from collections.abc import Sequence
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from bayesnb import load
from bayesnb.cli.commands.predict import Answers
from bayesnb.cli.costs import with_shares
from bayesnb.cli.matching import Cases, Part, check_answers_file
from bayesnb.cli.output import Figure, print_aligned
from bayesnb.cli.reasons import rows_explained_together, sentences, strongest_first
from bayesnb.cli.workbook import Column, InputColumns, check_size, workbook
from bayesnb.explain import FIGURES

# About one screen.
TERMINAL_ROWS = TERMINAL_REASONS = 5
REASONS_BESIDE_A_ROW = 3
HEADINGS = {"target": "prediction"}


def run_explain(
    model_path: Path, data: Path, out: Path | None, class_shares: Sequence[str], **table: Any
) -> None:
    check_answers_file(out, model_path, data)
    model = with_shares(load(model_path), class_shares)
    cases = Cases(model, data, out, **table)
    with cases.answering(TERMINAL_ROWS):
        if cases.to_terminal:
            _print_brief(model, cases, next(cases.parts(TERMINAL_ROWS)))
        elif out and cases.to_workbook:
            _write_workbook(model, cases, out)
        else:
            parts = cases.parts(rows_explained_together(model))
            cases.write_csv(_named(_lines(model, cases, p), cases.row_names(p)) for p in parts)


def _lines(model: Any, cases: Cases, part: Part) -> pd.DataFrame:
    lines = strongest_first(model, part.X)
    lines["reason"] = sentences(model, cases, part, lines)
    return lines


def _named(lines: pd.DataFrame, names: pd.Series) -> pd.DataFrame:
    """Replace each line's position in its part by the name of its row."""
    names = names.iloc[lines["row"]].set_axis(lines.index)
    return pd.concat([names, lines.drop(columns="row").rename(columns=HEADINGS)], axis=1)


def _print_brief(model: Any, cases: Cases, part: Part) -> None:
    lines = _lines(model, cases, part).groupby("row").head(TERMINAL_REASONS)
    brief = lines[["row", "target", "against", "log_odds", "reason"]].astype(object)
    brief[["target", "against"]] = brief[["target", "against"]].map(str)
    brief = _named(brief.astype({"row": int}), cases.row_names(part)).astype(object)
    figures = [Figure(f"{odds:+z.2f}") for odds in lines["log_odds"]]
    brief.isetitem(3, pd.Series(figures, brief.index, object))
    brief.iloc[np.flatnonzero(lines["row"].duplicated()), :3] = None
    print_aligned(brief)


def _write_workbook(model: Any, cases: Cases, out: Path) -> None:
    check_size(cases.survey.rows * (1 + len(cases.positions)))
    inputs, answers = InputColumns(cases), Answers(model, cases, REASONS_BESIDE_A_ROW)
    with workbook(out, "Answers", "Reasons") as (beside, every):
        for part in cases.parts(rows_explained_together(model)):
            if cases.id_position is None:
                names = Column("row", cases.row_names(part).tolist(), "0", is_answer=False)
            else:
                names = inputs.column(part, cases.id_position)
            lines = _lines(model, cases, part)
            first = names._replace(values=[names.values[row] for row in lines["row"]])
            rest = (
                Column(name, values.tolist(), "0.00" if name in FIGURES else "General")
                for name, values in lines.drop(columns="row").rename(columns=HEADINGS).items()
            )
            every.append([first, *rest])
            own = inputs.of(part) if cases.id_position is not None else [names, *inputs.of(part)]
            beside.append(own + answers.columns(part, lines))
