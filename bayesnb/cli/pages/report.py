"""The page that `compare --report` writes: one file, with no script and nothing to fetch."""

import math
import shlex
from pathlib import Path
from typing import Any, NamedTuple

import click
import numpy as np
import pandas as pd

from bayesnb.cli import fit
from bayesnb.cli.catalogue import ESTIMATES, MODELS, new_model
from bayesnb.cli.commands.predict import Answers
from bayesnb.cli.commands.show import MOST_COLUMNS, MOST_LISTED_CLASSES, importances, scorecard
from bayesnb.cli.console import printable
from bayesnb.cli.cross_validation import FOLDS, SEED, Evaluation, Examples
from bayesnb.cli.matching import Cases, Part
from bayesnb.cli.pages import write_page
from bayesnb.cli.training import Plan
from bayesnb.estimators.comparison import reliability, score_estimates
from bayesnb.support.progress import progress

CURVE_WIDTH, CURVE_HEIGHT = 340, 190
CURVE_POINTS = 6
CI_PROB = 0.9
LISTED_ROWS, LISTED_REASONS, SHOWN_COLUMNS = 10, 3, 8
TREATMENTS = {
    "Bernoulli": "yes or no",
    "Binned": "numbers, in bands",
    "Categorical": "labels",
    "Gaussian": "numbers",
    "Hurdle": "numbers, with one special value",
    "LogNormal": "amounts, on a log scale",
    "MultivariateGaussian": "numbers, taken together",
    "Poisson": "counts",
    "Text": "free text",
}


class Curves(NamedTuple):
    """Ticks are (position, label), and each estimate's line is a list of points."""

    x_ticks: list[tuple[float, str]]
    y_ticks: list[tuple[float, str]]
    lines: dict[str, list[tuple[float, float]]]


class TrainingCases(Cases):
    """The compared file, whose columns are the models' own and need no matching."""

    def __init__(self, plan: Plan) -> None:
        self.frames, self.survey = plan.frames, plan.frames.survey
        self.positions = {name: self.survey.file.names.position(name) for name in plan.used}


def learning_curves(table: pd.DataFrame, measure: str, style: str) -> Curves:
    """Lay out what `compare_estimates` gave, with training rows on a log scale."""
    table = table.dropna(subset=[measure])
    sizes = np.unique(table["train_size"])
    least, most = table[measure].min(), table[measure].max()
    step = next(s for s in (0.01, 0.02, 0.05, 0.1, 0.2, 0.5) if most - least <= 5 * s)
    high = max(1, math.ceil(most / step - 1e-9))
    low = min(high - 1, math.floor(least / step))

    def across(size: float) -> float:
        span = math.log(sizes[-1] / sizes[0])
        return round(CURVE_WIDTH * (math.log(size / sizes[0]) / span if span else 0.5), 1)

    def up(value: float) -> float:
        return round(CURVE_HEIGHT * (high - value / step) / (high - low), 1)

    return Curves(
        [(across(size), f"{size:,}") for size in sizes],
        [(up(tick * step), format(tick * step, style)) for tick in range(low, high + 1)],
        {
            str(estimate): [(across(n), up(v)) for n, v in line[["train_size", measure]].values]
            for estimate, line in table.groupby(level=0, sort=False)
        },
    )


def write_report(
    path: Path, data: Path, plan: Plan, examples: Examples, results: list[Evaluation]
) -> None:
    best, *_ = ranked = sorted(results, key=lambda e: e.rank)
    bayesian = (e for e in ranked if e.estimate == "bayes")
    scored = next(e for e in bayesian if hasattr(new_model(e.model_name, {}), "scorecard"))
    with progress("Weighing the columns"):
        fitted = {e: examples.fitted(plan, e.model_name, e.estimate) for e in {best, scored}}
        shares, card = importances(fitted[best]), scorecard(fitted[scored])
        least_certain = _least_certain(plan, examples, best)
    curve = _learning_curve(plan, examples)
    # All costs get the decimals that give the best one three digits.
    decimals = max(0, 2 - int(np.floor(np.log10(abs(best.scores.get("cost", 0)) or 1))))
    write_page(
        path,
        "report.html",
        source=data.name,
        plan=plan,
        examples=examples,
        results=results,
        best=best,
        notes=click.get_current_context().meta.get("notes", []),
        command=_fit_command(data, best),
        cost=f"{{:,.{decimals}f}}".format,
        most_classes=MOST_LISTED_CLASSES,
        shares=shares[:MOST_COLUMNS],
        more_shares=len(shares[MOST_COLUMNS:]),
        scored=scored,
        card=card,
        models=MODELS,
        estimates=ESTIMATES,
        reliability=lambda result: zip(*reliability(result.confidence, result.right), strict=True),
        curve_size=(CURVE_WIDTH, CURVE_HEIGHT),
        accuracy_curves=learning_curves(curve, "accuracy", ".0%"),
        brier_curves=learning_curves(curve, "brier", ".2f"),
        ci_prob=CI_PROB,
        least_certain=least_certain,
        shown_columns=[name for name, _ in shares[:SHOWN_COLUMNS]],
        treatments=_treatments(plan),
    )


def _fit_command(data: Path, best: Evaluation) -> list[str]:
    """Spell the `fit` of the best model, with each option that it shares with this command."""
    context = click.get_current_context()
    source = click.core.ParameterSource.COMMANDLINE
    given = {k: v for k, v in context.params.items() if context.get_parameter_source(k) is source}
    given["model_name"] = best.model_name
    if best.estimate != "bayes":
        given["estimate"] = best.estimate
    if "id_column" in given:  # No model learned from it.
        given["drop"] = (*given.get("drop", ()), given["id_column"])
    # The copy of a pipe is formatted as a name that is not its path.
    words = ["bayesnb", "fit", str(data) if f"{data}" == str(data) else "-"]
    for option in fit.params:
        if isinstance(option, click.Option) and option.name in given:
            for value in given[option.name] if option.multiple else [given[option.name]]:
                words += option.opts[:1] if option.is_flag else [option.opts[0], str(value)]
    return [printable(shlex.quote(word)) for word in [*words, "--out", "model.bnb"]]


def _least_certain(plan: Plan, examples: Examples, best: Evaluation) -> list[dict[str, Any]]:
    """Answer as `predict` does, each time with the model that did not learn the row."""
    cases, listed = TrainingCases(plan), []
    for row in np.argsort(best.confidence, kind="stable")[:LISTED_ROWS]:
        model = best.models[[row in test for _, test in examples.folds].index(True)]
        part = Part(examples.X, examples.texts, 0).rows(row, row + 1)
        answer = Answers(model, cases, LISTED_REASONS, CI_PROB, loss=examples.loss).of(part)
        cells = {name: part.cells(j)[0].as_py() for name, j in cases.positions.items()}
        reasons = answer.filter(regex="^reason_").iloc[0].dropna().tolist()
        listed.append({**answer.iloc[0], "row": row, "cells": cells, "reasons": reasons})
    return listed


def _learning_curve(plan: Plan, examples: Examples) -> pd.DataFrame:
    most = min(len(train) for train, _ in examples.folds)
    fewest = min(10, max(2, most // 3), most)
    sizes = np.unique(np.geomspace(fewest, most, CURVE_POINTS).round().astype(int)).tolist()
    with progress("Tracing the learning curve"):
        model = new_model("naive", plan.features("naive"))
        return score_estimates(model, examples.X, examples.y, examples.groups, FOLDS, sizes, SEED)


def _treatments(plan: Plan) -> dict[str, list[str]]:
    """Group the columns by how they are read."""
    groups: dict[str, list[str]] = {}
    dropped = plan.dropped
    for name, choice in plan.choices.items():
        if choice is not None and name not in dropped:
            kind = type(choice).__name__
            groups.setdefault(f"Read as {TREATMENTS.get(kind, kind)}", []).append(name)
        else:
            groups.setdefault(f"Left out, as {dropped.get(name, 'it is empty')}", []).append(name)
    return groups
