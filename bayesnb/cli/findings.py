"""What `diagnose` finds in a new model, told with the flags that mend it."""

import shlex
import warnings
from typing import Any

import pandas as pd

from bayesnb.cli.sample import Sample
from bayesnb.cli.training import Plan
from bayesnb.estimators.closed_form import ClosedFormClassifier
from bayesnb.estimators.naive import NaiveBayes
from bayesnb.results.diagnosis import SMALLEST_CLASS
from bayesnb.support.checks import listed
from bayesnb.support.indexing import own_class
from bayesnb.tables.target import find_labels

MOST_SCORES = 2**26
MOST_LINES, MOST_NAMED = 2, 3


def findings(model: Any, sample: Sample, plan: Plan) -> list[str]:
    """Tell of the worst kinds of fault, in a line each."""
    if not isinstance(model, ClosedFormClassifier) or len(model.classes_) < 2:
        return []
    X, y, lines = sample.rows()
    if X.size * len(model.classes_) > MOST_SCORES:
        return ["Check: skipped, as there are too many columns and classes to do it quickly."]
    if not len(y) or pd.Series(y).value_counts().max() < SMALLEST_CLASS:
        return ["Check: skipped, as each class has too few rows to show a fault."]
    with warnings.catch_warnings():
        warnings.simplefilter("ignore", UserWarning)
        try:
            found = model.diagnose(X, y)
        except ValueError as error:  # The model is saved, and sound.
            return [f"Check: skipped. {error}"]
        told = []
        for kind in found["finding"].unique()[:MOST_LINES]:
            groups = found.loc[found["finding"] == kind, "columns"].tolist()
            if kind == "mislabelled":
                own = own_class(model.loo_proba(X, y), find_labels(model.classes_, y))
                told.append(_mislabelled(plan.frames.survey.file.place(lines[own.argmin()])))
            elif kind == "misfit":
                told.append(_misfit(model, [column for (column,) in groups], plan))
            else:
                told.append(_overconfident(groups[0]))
    return [f"Check: {line}" for line in told or ["leaving out each row in turn shows no fault."]]


def _mislabelled(place: str) -> str:
    return (
        f"some rows look mislabelled, such as {place}. If their classes are right, use "
        "--model auto."
    )


def _misfit(model: Any, columns: list[Any], plan: Plan) -> str:
    flag = "--family auto"
    if plan.automatic or columns[0] in plan.named or not isinstance(model, NaiveBayes):
        flag = f"--family {shlex.quote(f'{columns[0]}=binned')}"
    names = listed(columns, MOST_NAMED)
    return f"the numbers in {names} do not have the shape that the model assumes. Use {flag}."


def _overconfident(redundant: tuple[Any, ...]) -> str:
    if not redundant:
        return "the model is overconfident: its probabilities are too extreme. Use --model auto."
    return (
        f"columns {listed(redundant, MOST_NAMED)} are redundant, so their evidence counts "
        "more than once. Use --model auto, or --drop the copies."
    )
