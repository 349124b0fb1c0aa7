"""Choose a new column's family from its profile, as the library would from all its cells."""

import shlex
import unicodedata
import warnings
from typing import Any

import numpy as np
import pandas as pd
import pyarrow as pa

from bayesnb.cli.console import note
from bayesnb.cli.reading import numbers
from bayesnb.cli.reading.survey import Survey
from bayesnb.families.categorical import Categorical
from bayesnb.families.gaussian import Gaussian
from bayesnb.families.inference import (
    A_DATE,
    FEWEST_MEASUREMENTS,
    USUAL_LEVELS,
    infer_families,
    warn_of_rounding,
)
from bayesnb.support.checks import listed, shown
from bayesnb.tables.convert import as_table


def family_option(survey: Survey, position: int, family: str = "categorical") -> str:
    return f"--family {shlex.quote(f'{survey.name(position)}={family}')}"


def choose_family(survey: Survey, position: int) -> Any:
    """Return a family, a reason to drop the column, or None if it has no value."""
    profile, name = survey.profiles[position], survey.name(position)
    declared = survey.file.source.types.get(position)
    if profile.filled and position in survey.file.source.categories:
        return Categorical()
    if declared == "date":
        return A_DATE
    if not profile.filled:
        return None
    only_gaps = declared is None and profile.gaps.count == profile.filled
    if only_gaps and profile.gaps.text.lower() not in USUAL_LEVELS:
        survey.note_gaps(position)
        return None
    sample = profile.representative()
    if survey.holds_amounts(position):
        values = numbers.as_floats(sample, survey.mark(position), profile.unit())
        if (values % 1 > 0).any():
            return Gaussian()
        if max(-profile.least, profile.greatest) >= 2**53:
            warn_of_rounding(sample.to_pylist(), name)
    else:
        if declared is None and survey.cell_type(position) == "string":
            _refuse_spoilt_numbers(survey, position)
        # One cell that the sample missed can decide whether the column is numbers.
        texts, odd = sample.to_pylist(), [profile.misfits("."), profile.codes, profile.gaps]
        texts += sorted({tally.text for tally in odd if tally.count} - set(texts))
        values = np.array(texts, dtype=object)
    # The library's own warning of stray text knows nothing of lines or options.
    with warnings.catch_warnings(action="ignore"):
        table = as_table(pd.DataFrame({name: values}, dtype=values.dtype))
        return infer_families(table, [name], Gaussian()).get(name)


def _refuse_spoilt_numbers(survey: Survey, position: int) -> None:
    """Stop where a few cells, or mixed units, would turn measurements into labels."""
    profile, mark = survey.profiles[position], survey.likely_mark(position)
    good, strays = profile.numbers(mark), profile.misfits(mark)
    varied = len(profile.values) >= FEWEST_MEASUREMENTS
    remedy = f"; for labels, use {family_option(survey, position)}"
    if profile.has_labels_for_units():
        return
    few = good > strays.count and strays.count <= max(2, good * (0.25 if varied else 0.01))
    amounts = profile.dressed and profile.strays[mark].count <= 0.1 * profile.filled
    # Longer words after a number may well be a street or a title.
    measured = varied and all(len(numbers.unit_name(unit)) <= 4 for unit in profile.units)
    if profile.is_coded():
        if good > strays.count:
            note(
                f"{survey.cite(position, profile.codes)}, so it is read as labels. For numbers, "
                f"use {family_option(survey, position, 'gaussian')}."
            )
    elif few or (amounts and (measured or any(map(numbers.is_sign, profile.units)))):
        survey.check_numbers(position, remedy)
    elif amounts or good > strays.count:
        note(f"{survey.cite(position, strays)} and often elsewhere, so it is not read as numbers.")


def note_odd_levels(name: Any, levels: list[Any]) -> None:
    """Name new levels that are kept as they are, but may be slips."""
    texts = [level for level in levels if isinstance(level, str)]
    column = pa.array([text for text in texts if text.lower() not in USUAL_LEVELS], pa.string())
    for gap in column.filter(numbers.are_gaps(column)).to_pylist()[:1]:
        note(
            f"{shown(gap)} is kept as a value of column {shown(name)}. If it means empty, use "
            f"--missing {shown(gap)}."
        )
    spellings: dict[str, list[str]] = {}
    for text in texts:
        spellings.setdefault(unicodedata.normalize("NFKC", text).casefold().rstrip("."), []).append(
            text
        )
    for alike in [group for group in spellings.values() if len(group) > 1][:1]:
        note(f"{listed(alike)} are nearly alike, but are kept apart in column {shown(name)}.")
