"""Plan a new model's columns from a file and the options, for `fit` and `compare`."""

import re
from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass
from functools import cache
from itertools import chain
from pathlib import Path
from typing import Any

import bayesnb
from bayesnb import Categorical, Gaussian
from bayesnb.cli.catalogue import FAMILIES
from bayesnb.cli.console import note
from bayesnb.cli.reading.columns import BLANK
from bayesnb.cli.reading.files import DataFile, ReadingOptions
from bayesnb.cli.reading.frames import Frames, GroupReader, choose_family, family_option
from bayesnb.cli.reading.names import Names
from bayesnb.cli.reading.profile import Profile
from bayesnb.cli.reading.survey import Survey
from bayesnb.families import Family
from bayesnb.selection.inference import AN_ID, Dropped
from bayesnb.support.checks import listed, shown, unknown

FEWEST_ROWS_TO_JUDGE_A_TARGET = 10
# A few rows entered twice do not make a column of groups.
LEAST_ROWS_AN_ID = 1.2
# So many different values can show a pattern.
FEWEST_VALUES = 10
# Ten digits. With nine, the takings of films among R's data sets passed for IDs.
LEAST_LONG_ID = 10**9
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
    automatic: bool
    # Columns that the file declares to be categories, which their cells alone may not show.
    categories: frozenset[str]
    groups: GroupReader | None

    @property
    def dropped(self) -> dict[str, str]:
        return {name: c.reason for name, c in self.choices.items() if isinstance(c, Dropped)}

    @property
    def used(self) -> dict[str, Family]:
        return {name: c for name, c in self.choices.items() if isinstance(c, Family)}

    @property
    def repeated_ids(self) -> list[str]:
        """The columns that were dropped as IDs, though many of their values repeat."""
        survey, found = self.frames.survey, []
        for name, reason in self.dropped.items():
            if reason == AN_ID.reason:
                cells = survey.profiles[survey.file.names.position(name)].sample
                found += [name] * (len(cells) >= LEAST_ROWS_AN_ID * len(cells.unique()))
        return found

    @property
    def notes(self) -> dict[str, Any]:
        """What a model must remember of this file, to read later ones alike."""
        file = self.frames.survey.file
        kept = [name for name in file.names.all if name in self.choices or name == self.target]
        place = {"target_position": kept.index(self.target), "no_header": file.numbered}
        spelling = {"units": self.frames.units, "encoding": file.source.encoding}
        options = {"named": self.named, "dropped": self.dropped, "missing": file.options.missing}
        return {"target": self.target, **spelling, **place, **options}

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
        return spelled | {name: "auto" for name in self.used if name not in self.named}


def plan_training(
    data: Path,
    target: str,
    families: Sequence[str],
    drop: Sequence[str],
    id_column: str | None = None,
    group: str | None = None,
    **reading: Any,
) -> Plan:
    automatic = [text for text in families if text.strip().lower() == "auto"]
    asked = [_read_family(text) for text in families if text not in automatic]
    asked += [(group, Dropped("--group says so"))] if group else []
    asked += [(name, Dropped("--drop says so")) for name in drop]
    asked += [(id_column, Dropped("--id says so"))] if id_column else []
    file = DataFile(data, ReadingOptions(**reading), [target, *(name for name, _ in asked)])
    names = file.names
    target_position = names.position(target)
    given = _by_position(asked, names, target_position)
    id_position = names.position(id_column) if id_column else None
    group_position = names.position(group) if group else None
    first = int(file.has_row_names and 0 not in given)
    others = [j for j in range(first, len(names.all)) if j != target_position]
    naming = (id_position, group_position)
    read = [j for j in others if j in naming or not isinstance(given.get(j), Dropped)]
    survey = Survey(file, read, target_position)
    distinct, rows = len(survey.profiles[target_position].values), survey.rows
    if rows >= FEWEST_ROWS_TO_JUDGE_A_TARGET and distinct > 0.8 * rows:
        survey.refuse_target(f"a different value in nearly every row ({distinct:,} in {rows:,})")
    # A separator at the end of each line makes a column with no name and no value.
    others = [j for j in others if j in given or j not in names.blank or survey.profiles[j].filled]
    free = {j: choose_family(survey, j) for j in others if j not in given}
    numeric = [j for j, choice in free.items() if isinstance(choice, Gaussian)]
    serial = {j: found for j in numeric if (found := _no_measurement(survey.profiles[j]))}
    if len(serial) < sum(isinstance(choice, Family) for choice in (given | free).values()):
        free |= serial
    ticks = [j for j in free if isinstance(free[j], Family) and _is_ticked(survey, j)]
    free |= dict.fromkeys(ticks, Categorical())
    if ticks:
        columns = listed(map(survey.name, ticks))
        note(f"Cells hold one value or none in {columns}, so an empty one is the level {BLANK}.")
    offers = [offer for j in free if (offer := _offer_text(survey, j, free[j]))]
    choices = {names.all[j]: given.get(j) or free[j] for j in others}
    frames = Frames(survey, list(choices))
    if not any(isinstance(choice, Family) for choice in choices.values()):
        why = [
            f" {shown(name)}: {c.reason if c else 'it is empty'}." for name, c in choices.items()
        ]
        raise ValueError(
            f"{data} has no column to learn from, beside the target.{''.join(why[:5])}"
            + "".join(f" {offer}" for offer in offers[:1])
        )
    for offer in offers:
        note(offer)
    for j, (name, choice) in zip(others, choices.items(), strict=True):
        if isinstance(choice, Family):
            frames.add(name, j, choice, [BLANK] * (j in ticks), any_label=j in given)
    named = tuple(names.all[j] for j, choice in given.items() if not isinstance(choice, Dropped))
    categories = frozenset(names.all[j] for j in (*file.source.categories, *ticks))
    target = names.all[target_position]
    groups = None if group_position is None else GroupReader(survey, group_position)
    return Plan(frames, target, choices, named, id_position, bool(automatic), categories, groups)


def _no_measurement(profile: Profile) -> Dropped | None:
    """Tell running numbers, and long ones of one length such as telephones', from amounts."""
    if profile.marked or profile.dressed or profile.numbers(".") < FEWEST_VALUES:
        return None
    n, span = profile.filled, profile.greatest - profile.least + 1
    # Measurements never fill their range once each.
    if not (profile.repeats or profile.gaps.count) and n <= span <= n * (1.25 if n >= 20 else 1):
        return A_RUNNING_NUMBER
    # Large amounts differ in length, or are rounded.
    digits = {len(f"{x:.0f}") for x in (profile.least, profile.greatest)}
    if profile.least < LEAST_LONG_ID or len(digits) > 1:
        return None
    distinct = profile.sample.unique().to_pylist()
    unrounded = sum(text[-1] != "0" for text in distinct)
    return AN_ID if unrounded >= max(FEWEST_VALUES, len(distinct) / 2) else None


def _is_ticked(survey: Survey, position: int) -> bool:
    """Whether cells hold one label, or 1, or nothing. A typed format means missing by nothing."""
    profile = survey.profiles[position]
    if survey.file.source.names or len(profile.values) > 1:
        return False
    return 1 < profile.filled < survey.rows - 1 and (not profile.units or profile.least == 1)


def _offer_text(survey: Survey, position: int, choice: Any) -> str | None:
    is_label = choice == AN_ID or isinstance(choice, Categorical)
    if not (is_label and _has_recurring_words(survey.profiles[position].sample.unique().tolist())):
        return None
    return (
        f"The cells of column {shown(survey.name(position))} are made of a few words. To learn "
        f"from those, use {family_option(survey, position, 'text')}."
    )


def _has_recurring_words(distinct: list[str]) -> bool:
    """Whether many strings are built of fewer words, as "car;boat" and "CAFE*1756" are."""
    words = [set(re.findall(r"\b[^\W\d_]{2,}\b", text.lower())) for text in distinct]
    counts, n = Counter(chain.from_iterable(words)), len(distinct)
    # A word that nearly all of them have, as in "INV-1756", tells none apart.
    recurring = {word for word, count in counts.items() if 1 < count < 0.9 * n}
    built = sum(not recurring.isdisjoint(each) for each in words)
    return n >= FEWEST_VALUES and 2 < len(recurring) <= n / 2 and built >= 0.8 * n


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
