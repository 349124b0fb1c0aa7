"""`bayesnb show`, and the description that `fit` gives too."""

import re
import sys
from pathlib import Path
from typing import Any

import pandas as pd

from bayesnb.cli.console import counted, say
from bayesnb.cli.evidence import MOST_COLUMNS, Scorecard, importances, scorecard
from bayesnb.cli.output import write_csv
from bayesnb.cli.terminal import Figure, print_aligned, readable, say_aligned
from bayesnb.estimators.access import notes_of, rows_learned, state_of
from bayesnb.estimators.loading import load
from bayesnb.support.checks import shown

MOST_LISTED_CLASSES = 20
_WITH_EXPONENT = re.compile(r"\d(\.\d+)?e\+\d+")


def run_show(model_path: Path) -> None:
    model = load(model_path)
    describe(model)
    summary = model.summary()
    if {"column", "family", "parameter"} <= set(summary.columns):
        dropped = summary["family"] == "drop"
        summary.loc[dropped, "parameter"] = summary.loc[dropped, "column"].map(_reasons(model))
    summary = summary.reset_index(drop=summary.index.name is None)
    if sys.stdout.isatty():
        _print_summary(summary)
    else:
        write_csv([summary], None)
    if len(model.classes_) > 1:
        _say_importances(importances(model))
    if card := scorecard(model):
        _say_scorecard(card)


def _print_summary(summary: pd.DataFrame) -> None:
    """Give a column's prior, and the reason for its family, once and apart: they are long."""
    print()
    if "prior" in summary:
        long = [name for name in ("prior", "why") if name in summary]
        for name in long:
            texts = summary[["column", name]].drop_duplicates()
            texts[name] = texts[name].str.replace(
                _WITH_EXPONENT, lambda found: readable(float(found[0])), regex=True
            )
            print_aligned(texts[texts[name] != ""])
            print()
        summary = summary.drop(columns=[*long, "family"])
    print_aligned(summary)


def _say_importances(shares: list[tuple[Any, float]]) -> None:
    say("")
    say("The columns that matter, by their share of the evidence:")
    say_aligned(
        [
            [str(column), Figure(f"{share:6.1%}"), "#" * round(30 * share)]
            for column, share in shares[:MOST_COLUMNS]
        ]
    )
    if rest := shares[MOST_COLUMNS:]:
        say(f"  and {len(rest):,} more, with {sum(share for _, share in rest):.1%} in all")


def _say_scorecard(card: Scorecard) -> None:
    say("")
    say(f"Scorecard: what each value adds to the log odds against {shown(card.against)}.")
    rows = [["column", "value", *(f"for {shown(target)}" for target in card.targets)]]
    for line in card.lines:
        rows.append([line.column, line.value, *(Figure(f"{x:+z.2f}") for x in line.log_odds)])
    if len(card.targets) == 1:
        ends = (Figure(f"{line.lower:+z.2f} to {line.upper:+z.2f}") for line in card.lines)
        rows = [[*row, end] for row, end in zip(rows, ["90% interval", *ends], strict=True)]
    say_aligned(rows)
    if not card.is_whole:
        say("  These are the most telling lines. In Python, scorecard() gives them all.")


def _reasons(model: Any) -> dict[Any, str]:
    return state_of(model).schema.dropped | notes_of(model).get("dropped", {})


def describe(model: Any) -> None:
    classes, target = state_of(model).classes, notes_of(model).get("target")
    estimate = f", estimate {model.estimate}" if hasattr(model, "estimate") else ""
    # A calibrated model's own counts leave out the rows that are copies.
    rows = rows_learned(model) or classes.counts.sum()
    counts = classes.counts * (rows / (classes.counts.sum() or 1))
    say(f"{type(model).__name__}{estimate}, learned from {counted(rows, 'row')}.")
    pairs = list(zip(classes.labels.tolist(), counts, strict=True))
    sizes = [f"{label} ({count:,.0f})" for label, count in pairs[:MOST_LISTED_CLASSES]]
    sizes += ["..."] * (len(pairs) > MOST_LISTED_CLASSES)
    of_target = f" of {shown(target)}" if target else ""
    say(f"{counted(len(pairs), 'class', 'classes')}{of_target}: {', '.join(sizes)}")
    reasons = _reasons(model)
    say_aligned([[str(c), _treatment(f, reasons.get(c))] for c, f in model.families_.items()])


def _treatment(family: Any, reason: str | None) -> str:
    if family is None:
        return "not used yet: it has had no value"
    return f"dropped: {reason}" if family == "drop" else type(family).__name__
