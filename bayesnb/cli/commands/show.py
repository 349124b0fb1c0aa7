"""`bayesnb show`, and the description that `fit` gives too."""

import re
import sys
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from bayesnb import Scorecard, load
from bayesnb.cli.console import counted, printable, say
from bayesnb.cli.output import Figure, as_a_value, print_aligned, readable, say_aligned, write_csv
from bayesnb.estimators.access import notes_of, rows_learned, state_of
from bayesnb.explain import PRIOR_LINE
from bayesnb.scorecard.printing import in_words
from bayesnb.support.checks import shown

# These keep each list to about one screen.
MOST_LISTED_CLASSES = 20
MOST_COLUMNS, MOST_VALUES, MOST_CLASSES = 20, 12, 6
_WITH_EXPONENT = re.compile(r"\d(\.\d+)?e\+\d+")


def run_show(model_path: Path, sql: bool) -> None:
    model = load(model_path)
    if sql:
        _print_sql(model, model_path)
        return
    describe(model)
    if isinstance(model, Scorecard):
        print(f"\n{model}")
        return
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


def _print_sql(model: Any, path: Path) -> None:
    if not isinstance(model, Scorecard):
        raise ValueError(f"--sql needs a model from --model scorecard, and {path} is not one.")
    query = model.to_sql(path.stem)
    if sys.stdout.isatty():
        query = "\n".join(map(printable, query.split("\n")))
    sys.stdout.buffer.write(f"{query}\n".encode())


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
    top = shares[:MOST_COLUMNS]
    say_aligned([[str(name), Figure(f"{x:6.1%}"), "#" * round(30 * x)] for name, x in top])
    if rest := shares[MOST_COLUMNS:]:
        say(f"  and {len(rest):,} more, with {sum(share for _, share in rest):.1%} in all")


def _say_scorecard(card: "CardExtract") -> None:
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


class ScoreLine(NamedTuple):
    """`log_odds` has an entry for each target. The interval is the first one's."""

    column: str
    value: str
    log_odds: list[float]
    lower: float
    upper: float


class CardExtract(NamedTuple):
    targets: list[Any]
    against: Any
    lines: list[ScoreLine]
    is_whole: bool


def importances(model: Any) -> list[tuple[Any, float]]:
    """List the columns in use with their shares of the evidence, largest first."""
    pairs = zip(model.families_.items(), model.feature_importances_, strict=True)
    used = [(column, share) for (column, family), share in pairs if family not in (None, "drop")]
    return sorted(used, key=lambda pair: -pair[1])


def scorecard(model: Any) -> CardExtract | None:
    """Set the second class against the first or, among several, others against the commonest."""
    if not hasattr(model, "scorecard") or len(model.classes_) < 2:
        return None
    order = np.argsort(-state_of(model).classes.counts, kind="stable")[:MOST_CLASSES]
    against, *targets = model.classes_[order if len(order) > 2 else [0, 1]].tolist()
    ranks = {column: n for n, (column, _) in enumerate(importances(model)[:MOST_COLUMNS])}
    ranks[PRIOR_LINE] = -1
    cards = [model.scorecard(target, against) for target in targets]
    is_whole, shares = len(order) == len(model.classes_), []
    for card in cards:
        # A Multinomial's lines name its columns as values.
        card["rank"] = [ranks.get(c, ranks.get(v)) for c, v in card[["column", "value"]].values]
        card = card.dropna(subset="rank")
        shares.append({(c, v): x for c, v, x in card[["column", "value", "log_odds"]].values})
    card = cards[0].dropna(subset="rank")
    size = card["log_odds"].abs().fillna(0)
    kept = card[size.groupby(card["rank"]).rank(method="first", ascending=False) <= MOST_VALUES]
    lines = [
        ScoreLine(
            str(line.column),
            "" if line.column == PRIOR_LINE else _in_words(line.value),
            [share[line.column, line.value] for share in shares],
            line.lower,
            line.upper,
        )
        for line in kept.sort_values("rank", kind="stable").itertuples()
    ]
    return CardExtract(targets, against, lines, is_whole and len(kept) == len(cards[0]))


def _in_words(value: Any) -> str:
    return as_a_value(value) if isinstance(value, float) else in_words(value)
