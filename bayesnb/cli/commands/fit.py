"""`bayesnb fit`."""

from collections.abc import Sequence
from pathlib import Path
from typing import Any

from bayesnb import Binned
from bayesnb.cli.catalogue import CALIBRATED, new_model
from bayesnb.cli.commands.show import describe
from bayesnb.cli.console import held_warnings, note, say
from bayesnb.cli.costs import in_any_case
from bayesnb.cli.findings import findings
from bayesnb.cli.learning import Checksum, Sample, gathered, note_unused_groups
from bayesnb.cli.output import check_output
from bayesnb.cli.training import Plan, plan_training
from bayesnb.estimators.access import adopt, attach_notes, read_rows, state_of
from bayesnb.groups import RepeatedRowsWarning
from bayesnb.state.deciles import with_deciles
from bayesnb.support.checks import shown
from bayesnb.support.progress import progress
from bayesnb.tables.spelling import as_number
from bayesnb.tables.target import labelled_rows


def run_fit(
    data: Path,
    out: Path,
    model_name: str,
    estimate: str,
    favoured: str | None,
    rising: Sequence[str],
    falling: Sequence[str],
    special: Sequence[str],
    encoder: str | None,
    families: Sequence[str],
    **table: Any,
) -> None:
    if estimate != "bayes" and model_name in CALIBRATED:
        raise ValueError(f"--model {model_name} is always fully Bayesian. Leave out --estimate.")
    if model_name != "scorecard" and (favoured is not None or rising or falling or special):
        raise ValueError("--for, --rising, --falling and --special need --model scorecard.")
    check_output(out, data)
    codes = list(map(_read_code, special))
    # Even a column of 0 and 1 is then read as numbers.
    numeric = [*rising, *falling, *(column for column, _ in codes)]
    families = [*families, *(f"{column}=gaussian" for column in numeric)]
    plan = plan_training(data, families=families, **table)
    groups = plan.groups if model_name in CALIBRATED else None
    if plan.groups and not groups:
        note_unused_groups(plan.groups.name)
    if encoder and model_name != "auto":
        note("--encoder is not used, since only --model auto takes one.")
    model = new_model(model_name, plan.features(model_name), estimate, encoder)
    sample, checksum = Sample(plan.frames.survey.rows), Checksum()
    batches = checksum.reading(sample.reading(plan.frames.labelled("Learning")))
    repeats: list[str] = []
    # Whatever is chosen from the first batch, such as cuts or a graph, needs every row in it.
    binned = any(isinstance(choice, Binned) for choice in plan.choices.values())
    if model_name == "naive" and not binned and not plan.automatic:
        for X, y, _ in gathered(batches, plan.groups, cells=0):
            model.partial_fit(X, y)
        # Batches leave no deciles, at which the scorecard lists numbers.
        X, y, _ = sample.rows()
        adopt(model, with_deciles(state_of(model), *labelled_rows(read_rows(model, X), y, None)))
    else:
        X, y, arguments = next(gathered(batches, plan.groups))
        if model_name == "scorecard":
            model.set_params(**_card_settings(plan, rising, falling, codes))
            model.set_params(target=in_any_case(favoured, list(plan.frames.classes.new)))
        with progress("Learning"), held_warnings(RepeatedRowsWarning) as repeats:
            model.fit(X, y, **(arguments if groups else {}))
    notes = plan.notes | ({"group": groups.name} if groups else {})
    attach_notes(model, notes | {"learned": (checksum.text,)})
    model.save(out)
    describe(model)
    if model_name == "scorecard":
        say(f"More points make {shown(model.scorecard().attrs['target'])} likelier.")
    if len(model.classes_) == 1:
        note(f"{shown(plan.target)} has one class, so the model will predict nothing else.")
    say(f"Saved {out}.")
    for line in findings(model, sample, plan, repeats):
        say(f"Check: {line}")


def _read_code(text: str) -> tuple[str, float]:
    column, equals, value = text.rpartition("=")
    if not equals or (code := as_number(value)) is None:
        raise ValueError(f"--special takes COLUMN=NUMBER, such as income=-9999; got {shown(text)}.")
    return column, code


def _card_settings(
    plan: Plan, rising: Sequence[str], falling: Sequence[str], codes: list[tuple[str, float]]
) -> dict[str, Any]:
    names = plan.frames.survey.file.names
    monotone: dict[str, int] = {}
    special: dict[str, list[float]] = {}
    for column, sign in [*((c, 1) for c in rising), *((c, -1) for c in falling)]:
        if monotone.setdefault(names.all[names.position(column)], sign) != sign:
            raise ValueError(f"Column {shown(column)} cannot be both --rising and --falling.")
    for column, code in codes:
        special.setdefault(names.all[names.position(column)], []).append(code)
    return {"monotone": monotone or None, "special": special or None}
