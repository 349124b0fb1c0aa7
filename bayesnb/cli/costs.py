"""What a user says about the classes: the costs of `--loss`, and the shares of `--class-prior`."""

from collections.abc import Sequence
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from bayesnb.cli.reading.columns import LabelReader, number_reader
from bayesnb.cli.reading.files import DataFile, ReadingOptions
from bayesnb.cli.reading.names import tidy
from bayesnb.cli.reading.survey import Survey
from bayesnb.decide import read_loss
from bayesnb.estimators.access import state_of
from bayesnb.priors.estimates import BAYES
from bayesnb.support.checks import listed, shown, unknown
from bayesnb.support.numerics import Array

# So that three classes may each be given 0.33.
ROUNDING = 0.011


def in_any_case(name: Any, classes: list[Any]) -> Any:
    """Return the one class that a name spells, or else the name."""
    if not isinstance(name, str) or name in classes:
        return name
    found = [label for label in classes if tidy(str(label)).casefold() == tidy(name).casefold()]
    if len(found) > 1:
        raise ValueError(f"Class {shown(name)} could be any of {listed(found)}. Spell it exactly.")
    return found[0] if found else name


def read_losses(path: Path, classes: Array, decimal: str | None) -> pd.DataFrame:
    """Read a table whose first column names the true class, and whose others are actions."""
    file = DataFile(path, ReadingOptions(decimal=decimal), [])
    survey = Survey(file, range(len(file.names.all)), sample=False)
    filled = [j for j, profile in survey.profiles.items() if profile.filled]
    first, *actions = (j for j in survey.positions if j in filled or j not in file.names.blank)
    if not actions or survey.rows != len(classes):
        raise ValueError(
            f"{path} needs a row for each class ({listed(classes)}), named in its first column, "
            "and then a column of costs for each action."
        )
    labels = classes.tolist()
    read_classes = LabelReader(survey, first, labels, learning=False)
    readers = {j: number_reader(survey, j) for j in actions}
    parts = [
        pd.DataFrame(
            {survey.name(j): read(batch.cells[j]) for j, read in readers.items()},
            pd.Index([in_any_case(c, labels) for c in read_classes(batch.cells[first])], object),
        )
        for batch in survey.batches("Reading", bar=False)
    ]
    try:
        costs, names = read_loss(pd.concat(parts), classes)
    except ValueError as error:
        raise ValueError(f"{path}: {error}") from None
    return pd.DataFrame(costs, pd.Index(classes, object), names)


def with_shares(model: Any, texts: Sequence[str]) -> Any:
    """Apply `--class-prior`. Classes that are not named divide the rest as they did before."""
    if not texts:
        return model
    labels = model.classes_.tolist()
    shares = np.full(len(labels), np.nan)
    for text in texts:
        name, share = _read_share(text)
        if (label := in_any_case(name, labels)) not in labels:
            raise unknown("class", name, labels)
        if not np.isnan(shares[labels.index(label)]):
            raise ValueError(f"--class-prior names class {shown(label)} twice.")
        shares[labels.index(label)] = share
    rest, total = np.isnan(shares), np.nansum(shares)
    if total >= 1 if rest.any() else abs(total - 1) > ROUNDING:
        fault = f"leave nothing for {listed(model.classes_[rest])}" if rest.any() else "must be 1"
        raise ValueError(f"The shares of --class-prior add up to {total:g}, and {fault}.")
    before = np.exp(state_of(model).log_prior(BAYES).clip(min=-700))[rest]
    shares[rest] = before * (1 - total) / (before.sum() or 1)
    return model.with_class_prior(shares / shares.sum())


def _read_share(text: str) -> tuple[str, float]:
    name, equals, number = (part.strip() for part in text.rpartition("="))
    try:
        share = float(number.removesuffix("%").replace(",", ".")) / (100 if "%" in number else 1)
    except ValueError:
        share = np.nan
    if not (equals and 0 < share < 1):
        raise ValueError(
            "--class-prior takes CLASS=SHARE, with a share between 0 and 1, such as yes=0.05 or "
            f"yes=5%; got {shown(text)}."
        )
    return name, share
