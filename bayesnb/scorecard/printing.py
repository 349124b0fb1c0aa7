"""A card in words, for a terminal or a notebook."""

import re
from typing import Any

import numpy as np
import pandas as pd
from rich.cells import cell_len

from bayesnb.scorecard.card import Scale
from bayesnb.support import markup
from bayesnb.support.checks import listed, shown

HEADINGS = ["column", "value", "points", "90% interval", "rows"]
# How many pooled levels are named in their line, and below the card. `scorecard()` has them all.
MOST_IN_A_LINE, MOST_BELOW = 4, 200
_EDGE = r"(-?inf|-?[\d.]+(?:e[+-]\d+)?)"
_BIN = re.compile(rf"\({_EDGE}, {_EDGE}\]")


def in_words(value: Any) -> str:
    """Say which cells a line is for."""
    if value is None:
        return "(empty)"
    if isinstance(value, tuple):
        return f"{len(value):,} rare levels" if _is_long(value) else ", ".join(map(str, value))
    if not (found := _BIN.fullmatch(str(value))):
        return str(value)
    edges = zip(("over", "up to"), map(float, found.groups()), strict=True)
    return ", ".join(f"{word} {_edge(edge)}" for word, edge in edges if np.isfinite(edge)) or "any"


def _edge(number: float) -> str:
    """Four digits take no comma, since they may be a year."""
    return f"{number:.15g}" if abs(number) < 10_000 else f"{number:,.15g}"


def _is_long(value: Any) -> bool:
    return isinstance(value, tuple) and len(value) > MOST_IN_A_LINE


def _footnotes(card: pd.DataFrame) -> list[str]:
    lines = card.loc[card["value"].map(_is_long), ["column", "value"]].to_numpy()
    return [f"The rare levels of {shown(c)} are {listed(x, MOST_BELOW)}." for c, x in lines]


def _legend(card: pd.DataFrame, scale: Scale) -> list[str]:
    return [
        f"More points make {shown(card.attrs['target'])} likelier, and "
        f"{shown(card.attrs['against'])} less likely.",
        f"{scale.points:g} points mean odds of {scale.odds:g} to 1, and {scale.doubling:g} more "
        "double the odds.",
        "Add one line of each column to the base. A value with no line gets 0.",
    ]


def _rows(card: pd.DataFrame, scale: Scale) -> list[list[str]]:
    reach = (card["upper"] - card["log_odds"]) / abs(scale.unit)
    rows = []
    for line, first, half in zip(
        card.itertuples(), ~card["column"].duplicated(), reach, strict=True
    ):
        if line.rows or line.value is not None:
            names = (
                [str(line.column) * first, in_words(line.value)] if line.Index else ["(base)", ""]
            )
            ends = f"{line.points - half:z.0f} to {line.points + half:z.0f}"
            # A line that stands alone is 0 by definition, which is no measurement.
            rows.append([*names, str(line.points), ends * (half > 1e-9), f"{line.rows:,.0f}"])
    return rows


def as_text(card: pd.DataFrame, scale: Scale) -> str:
    """`card` is the frame of `scorecard()`. A Chinese character takes two places."""
    rows = [[x if x.isprintable() else repr(x) for x in row] for row in _rows(card, scale)]
    columns = []
    for j, texts in enumerate(zip(HEADINGS, *rows, strict=True)):
        width = max(map(cell_len, texts))
        pairs = ((text, " " * (width - cell_len(text))) for text in texts)
        columns.append([text + gap if j < 2 else gap + text for text, gap in pairs])
    table = "\n".join(map("  ".join, zip(*columns, strict=True)))
    return "\n\n".join(["\n".join(_legend(card, scale)), table, *_footnotes(card)])


def as_html(card: pd.DataFrame, scale: Scale) -> str:
    legend = markup.paragraph(" ".join(_legend(card, scale)))
    table = markup.table(_rows(card, scale), HEADINGS)
    return markup.panel(legend, table, *map(markup.paragraph, _footnotes(card)))
