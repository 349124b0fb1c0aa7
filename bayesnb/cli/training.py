"""Plan a new model's columns from a file and the options, for `fit` and `compare`."""

import re
from collections.abc import Sequence
from dataclasses import dataclass
from functools import cache
from pathlib import Path
from typing import Any

import bayesnb
from bayesnb.cli.catalogue import FAMILIES
from bayesnb.cli.reading.choosing import choose_family
from bayesnb.cli.reading.files import ReadingOptions, open_data
from bayesnb.cli.reading.frames import Frames
from bayesnb.cli.reading.names import Names
from bayesnb.cli.reading.survey import Survey
from bayesnb.families.base import Family
from bayesnb.families.categorical import Categorical
from bayesnb.families.gaussian import Gaussian
from bayesnb.families.inference import Dropped
from bayesnb.support.checks import shown, unknown

FEWEST_ROWS_TO_JUDGE_A_TARGET = 10
# In a sorted file it would give the class away.
A_RUNNING_NUMBER = Dropped("it looks like a running number")


@dataclass(frozen=True)
class Plan:
    """`choices` gives each column a family, a reason to drop it, or None if it has no value."""

    frames: Frames
    target: str
    choices: dict[str, Any]
    named: tuple[str, ...]
    id_position: int | None
    automatic: bool = False
    # Columns that the file declares to be categories, which their cells alone may not show.
    categories: frozenset[str] = frozenset()

    @property
    def dropped(self) -> dict[str, str]:
        return {name: c.reason for name, c in self.choices.items() if isinstance(c, Dropped)}

    @property
    def layout(self) -> dict[str, Any]:
        """What a model must remember of this file, to read later ones alike."""
        file = self.frames.survey.file
        place = {"target_position": self.frames.survey.target, "no_header": file.numbered}
        return {"units": self.frames.units, **place}

    def features(self, model_name: str) -> dict[str, Any]:
        """Spell out the families, but leave a model the columns that it treats in its own way."""
        own = {"naive": (), "auto": (Gaussian, Categorical)}.get(model_name, (Gaussian,))
        spelled = {
            name: "drop" if isinstance(choice, Dropped) else choice
            for name, choice in self.choices.items()
            if choice is not None
            and (name in self.named or name in self.categories or not isinstance(choice, own))
        }
        if not self.automatic or model_name not in ("naive", "calibrated"):
            return spelled
        free = (name for name, choice in self.choices.items() if isinstance(choice, Family))
        return spelled | {name: "auto" for name in free if name not in self.named}


def plan_training(
    data: Path,
    target: str,
    families: Sequence[str],
    drop: Sequence[str],
    options: ReadingOptions,
    id_column: str | None = None,
) -> Plan:
    automatic = [text for text in families if text.strip().lower() == "auto"]
    asked = [_read_family(text) for text in families if text not in automatic]
    asked += [(name, Dropped("--drop says so")) for name in drop]
    asked += [(id_column, Dropped("--id says so"))] if id_column else []
    file = open_data(data, options, [target, *(name for name, _ in asked)])
    names = file.names
    target_position = names.position(target)
    given = _by_position(asked, names, target_position)
    id_position = names.position(id_column) if id_column else None
    others = [j for j in range(len(names.all)) if j != target_position]
    read = [j for j in others if j == id_position or not isinstance(given.get(j), Dropped)]
    survey = Survey(file, read, target_position)
    _check_target(survey, target_position)
    # A separator at the end of each line makes a column with no name and no value.
    others = [j for j in others if j in given or j not in names.blank or survey.profiles[j].filled]
    choices = {names.all[j]: given.get(j) or choose_family(survey, j) for j in others}
    free = [j for j in others if j not in given and isinstance(choices[names.all[j]], Gaussian)]
    running = [j for j in free if survey.profiles[j].is_running_number()]
    if len(running) < sum(isinstance(choice, Family) for choice in choices.values()):
        choices |= {names.all[j]: A_RUNNING_NUMBER for j in running}
    frames = Frames(survey, list(choices))
    usable = [
        (name, j, choice)
        for j, (name, choice) in zip(others, choices.items(), strict=True)
        if choice is not None and not isinstance(choice, Dropped)
    ]
    if not usable:
        why = [
            f" {shown(name)}: {c.reason if c else 'it is empty'}." for name, c in choices.items()
        ]
        raise ValueError(
            f"{data} has no column to learn from, beside the target.{''.join(why[:5])}"
        )
    for name, j, family in usable:
        frames.add(name, j, family, any_label=j in given)
    named = tuple(names.all[j] for j, choice in given.items() if not isinstance(choice, Dropped))
    categories = frozenset(names.all[j] for j in others if j in file.source.categories)
    target = names.all[target_position]
    return Plan(frames, target, choices, named, id_position, bool(automatic), categories)


def _read_family(text: str) -> tuple[str, Any]:
    column, equals, family = text.rpartition("=")
    if not equals:
        raise ValueError(
            f"--family takes COLUMN=FAMILY, such as zip=categorical, or auto; got {shown(text)}."
        )
    if (key := re.sub(r"[-_\s]", "", family.lower())) not in FAMILIES:
        raise unknown("family", family, list(FAMILIES))
    return column, _default_family(key)


@cache
def _default_family(key: str) -> Family:
    """One object a family, so that the columns of a joint one form one group."""
    return getattr(bayesnb, FAMILIES[key])()


def _by_position(asked: list[tuple[str, Any]], names: Names, target: int) -> dict[int, Any]:
    given: dict[int, Any] = {}
    for name, choice in asked:
        position = names.position(name)
        if position == target:
            raise ValueError(f"{shown(name)} is the target, so no other option can name it.")
        if type(given.setdefault(position, choice)) is not type(choice):
            raise ValueError(f"The options treat column {shown(name)} in two different ways.")
    return given


def _check_target(survey: Survey, position: int) -> None:
    distinct = len(survey.profiles[position].values)
    if survey.rows >= FEWEST_ROWS_TO_JUDGE_A_TARGET and distinct > 0.8 * survey.rows:
        survey.refuse_target(
            f"a different value in nearly every row ({distinct:,} in {survey.rows:,})"
        )
