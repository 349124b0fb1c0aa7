"""Which columns matter to a model, and its scorecard, cut to a length that a person would read."""

import re
from typing import Any, NamedTuple

import numpy as np

from bayesnb.cli.terminal import as_a_value
from bayesnb.estimators.access import state_of
from bayesnb.estimators.scorecards import HasScorecard
from bayesnb.results.explanation import PRIOR_LINE

MOST_COLUMNS, MOST_VALUES, MOST_CLASSES = 20, 12, 6
_EDGE = r"(-?inf|-?[\d.]+(?:e[+-]\d+)?)"
_BIN = re.compile(rf"\({_EDGE}, {_EDGE}\]")


class ScoreLine(NamedTuple):
    """`log_odds` has an entry for each target. The interval is the first one's."""

    column: str
    value: str
    log_odds: list[float]
    lower: float
    upper: float


class Scorecard(NamedTuple):
    targets: list[Any]
    against: Any
    lines: list[ScoreLine]
    is_whole: bool


def importances(model: Any) -> list[tuple[Any, float]]:
    """List the columns in use with their shares of the evidence, largest first."""
    pairs = zip(model.families_.items(), model.feature_importances_, strict=True)
    used = [(column, share) for (column, family), share in pairs if family not in (None, "drop")]
    return sorted(used, key=lambda pair: -pair[1])


def scorecard(model: Any) -> Scorecard | None:
    """Set the second class against the first or, among several, others against the commonest."""
    if not isinstance(model, HasScorecard) or len(model.classes_) < 2:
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
    return Scorecard(targets, against, lines, is_whole and len(kept) == len(cards[0]))


def _in_words(value: Any) -> str:
    if value is None:
        return "(empty)"
    if isinstance(value, float):
        return as_a_value(value)
    if not (found := _BIN.fullmatch(str(value))):
        return str(value)
    edges = zip(("over", "up to"), map(float, found.groups()), strict=True)
    return ", ".join(f"{word} {edge:,.15g}" for word, edge in edges if np.isfinite(edge)) or "any"
