"""`bayesnb show`, and the description that `fit` gives too."""

from pathlib import Path
from typing import Any

from bayesnb.cli.console import counted, say
from bayesnb.cli.output import aligned, print_table
from bayesnb.estimators.access import notes_of, state_of
from bayesnb.estimators.loading import load
from bayesnb.support.checks import shown

MOST_LISTED_CLASSES = 20


def run_show(model_path: Path) -> None:
    model = load(model_path)
    describe(model)
    summary = model.summary()
    if {"column", "family", "parameter"} <= set(summary.columns):
        dropped = summary["family"] == "drop"
        summary.loc[dropped, "parameter"] = summary.loc[dropped, "column"].map(_reasons(model))
    print_table(summary.reset_index(drop=summary.index.name is None))


def _reasons(model: Any) -> dict[Any, str]:
    return state_of(model).schema.dropped | notes_of(model).get("dropped", {})


def describe(model: Any) -> None:
    classes, target = state_of(model).classes, notes_of(model).get("target")
    estimate = f", estimate {model.estimate}" if hasattr(model, "estimate") else ""
    say(f"{type(model).__name__}{estimate}, learned from {counted(classes.counts.sum(), 'row')}.")
    pairs = list(zip(classes.labels.tolist(), classes.counts, strict=True))
    sizes = [f"{label} ({count:,.0f})" for label, count in pairs[:MOST_LISTED_CLASSES]]
    sizes += ["..."] * (len(pairs) > MOST_LISTED_CLASSES)
    of_target = f" of {shown(target)}" if target else ""
    say(f"{counted(len(pairs), 'class', 'classes')}{of_target}: {', '.join(sizes)}")
    reasons = _reasons(model)
    columns = [[str(c), _treatment(f, reasons.get(c))] for c, f in model.families_.items()]
    for line in aligned(columns):
        say(f"  {line}")


def _treatment(family: Any, reason: str | None) -> str:
    if family is None:
        return "not used yet: it has had no value"
    return f"dropped: {reason}" if family == "drop" else type(family).__name__
