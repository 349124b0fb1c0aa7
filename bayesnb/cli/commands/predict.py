"""`bayesnb predict`."""

from collections.abc import Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from bayesnb import Scorecard, load
from bayesnb.cli.costs import read_losses, with_shares
from bayesnb.cli.matching import Cases, Part, check_answers_file
from bayesnb.cli.output import Figure, percent, print_aligned
from bayesnb.cli.reasons import deciding_classes, explanations, top_reasons
from bayesnb.cli.workbook import Column, InputColumns, check_size, workbook
from bayesnb.decide import least_risk
from bayesnb.estimators.blockwise import rows_drawn_together
from bayesnb.support.indexing import own_class

SEED = 0
# Bounds on memory.
BLOCKS_AT_A_TIME = 4
MOST_PROBABILITIES_AT_A_TIME = 2**17
# About one screen.
TERMINAL_ROWS = 20
NUMBER_FORMATS = {"p": "0.0%", "lower": "0.0%", "upper": "0.0%", "risk": "#,##0.000"}


@dataclass
class Answers:
    """What is asked about each row."""

    model: Any
    cases: Cases
    reasons: int
    ci_prob: float = 0.9
    draws: int | None = None
    loss: pd.DataFrame | None = None
    rng: np.random.Generator = field(default_factory=lambda: np.random.default_rng(SEED))

    def of(self, part: Part, lines: pd.DataFrame | None = None) -> pd.DataFrame:
        """Answer for some rows. `lines` is their explanation, if the caller has it already."""
        result = self.model.predict_uncertainty(part.X, self.ci_prob, self.draws, self.rng)
        tables, pairs = [result.to_frame().iloc[:, : 1 + 3 * len(result.classes)]], None
        if isinstance(self.model, Scorecard):
            tables.append(pd.DataFrame({"points": self.model.predict_points(part.X)}))
        if self.loss is not None:
            costs = self.loss.to_numpy()
            tables.append(least_risk(result.proba, costs, self.loss.columns.to_numpy()).to_frame())
            if self.reasons and min(costs.shape) > 1:
                pairs = deciding_classes(result.proba, costs)
        if self.reasons:
            explained = explanations(self.model, part, pairs) if lines is None else [lines]
            tables.append(top_reasons(self.model, self.cases, part, self.reasons, explained))
        return pd.concat(tables, axis=1)

    def columns(self, part: Part, lines: pd.DataFrame | None = None) -> list[Column]:
        return [
            Column(name, values.tolist(), NUMBER_FORMATS.get(name.split("_")[0], "General"))
            for name, values in self.of(part, lines).items()
        ]

    @property
    def step(self) -> int:
        """Count the rows of a few of the library's own blocks, which each take one seed.

        The intervals are then those of one call on the whole table, whatever the file's form.
        """
        n_classes = len(self.model.classes_)
        block = rows_drawn_together(self.model.n_features_in_, n_classes, self.draws or 1)
        # With very few draws a block is too large to hold, and memory matters more.
        blocks = BLOCKS_AT_A_TIME if self.draws else 1
        step = min(blocks * block, max(1, MOST_PROBABILITIES_AT_A_TIME // n_classes))
        return step - (step % block if step > block else 0)


def run_predict(
    model_path: Path,
    data: Path,
    out: Path | None,
    ci_prob: float,
    loss: Path | None,
    reasons: int,
    class_shares: Sequence[str],
    draws: int | None,
    **table: Any,
) -> None:
    check_answers_file(out, model_path, data, loss)
    model = with_shares(load(model_path), class_shares)
    losses = read_losses(loss, model.classes_, table["decimal"]) if loss else None
    cases = Cases(model, data, out, **table)
    answers = Answers(model, cases, reasons, ci_prob, draws, losses)
    with cases.answering(TERMINAL_ROWS):
        if cases.to_terminal:
            print_aligned(_in_brief(answers, next(cases.parts(TERMINAL_ROWS))))
        elif out and cases.to_workbook:
            check_size(cases.survey.rows)
            inputs = InputColumns(cases)
            with workbook(out, "Answers") as (sheet,):
                for part in cases.parts(answers.step):
                    sheet.append(inputs.of(part) + answers.columns(part))
        else:
            cases.write_csv(
                pd.concat([cases.row_names(part), answers.of(part)], axis=1)
                if cases.id_position is not None
                else answers.of(part)
                for part in cases.parts(answers.step)
            )


def _in_brief(answers: Answers, part: Part) -> pd.DataFrame:
    """Keep the likeliest class's figures, and give each further reason a line of its own."""
    table, n_classes = answers.of(part), len(answers.model.classes_)
    figures = table.iloc[:, 1 : 1 + 3 * n_classes].to_numpy().reshape(len(table), n_classes, 3)
    top = figures[..., 0].argmax(axis=1)
    proba, lower, upper = (map(percent, own_class(figures[..., j], top)) for j in range(3))
    names = answers.cases.row_names(part)
    columns = {
        "prediction": map(str, table["prediction"]),
        "probability": proba,
        f"{100 * answers.ci_prob:g}% interval": map(Figure, map("{} to {}".format, lower, upper)),
    }
    if "points" in table:
        columns["points"] = map(Figure, table["points"])
    if answers.loss is not None:
        columns["action"] = map(str, table["action"])
    headings, rows = [names.name, *columns], list(zip(names, *columns.values(), strict=True))
    if not answers.reasons:
        return pd.DataFrame(rows, columns=headings, dtype=object)
    lines = [
        [*([None] * len(row) if n else row), reason]
        for row, reasons in zip(rows, table.iloc[:, -answers.reasons :].values, strict=True)
        for n, reason in enumerate(reasons)
        if reason or not n
    ]
    return pd.DataFrame(lines, columns=[*headings, "reasons"], dtype=object)
