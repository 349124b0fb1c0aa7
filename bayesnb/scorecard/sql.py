"""A card as one standard SELECT."""

from collections.abc import Iterator
from numbers import Number
from typing import Any

from bayesnb.scorecard.binning import Characteristic, CodedBins
from bayesnb.scorecard.card import Card
from bayesnb.support.numerics import Array


def select(card: Card, base: int, table: str) -> str:
    lines = [str(base)]
    for column, place in zip(card.columns, card.places, strict=True):
        lines += [
            "+ CASE",
            *(f"    {case}" for case in _cases(column, card.points[place])),
            "  END",
        ]
    # The sum is written twice. By name, it could be mistaken for a column of the table's own.
    total, scale = "".join(f"\n    {line}" for line in lines), card.scale
    return (
        f"SELECT t.*,\n  ({total}\n  ) AS points,\n"
        f"  1 / (1 + EXP(({scale.even:.16e} - ({total}\n  )) * {abs(scale.unit):.16e}))"
        f" AS probability\nFROM {_name(table)} t"
    )


def _cases(column: Characteristic, points: Array) -> Iterator[str]:
    # Without the table's name, SQLite would read a column that is absent as a string.
    cell, levels = f"t.{_name(column.column)}", column.levels
    yield f"WHEN {cell} IS NULL THEN {points[-1]}"
    if isinstance(levels, CodedBins):
        for code, own in zip(levels.special, points[column.n_bins :], strict=False):
            yield f"WHEN {cell} = {_number(code)} THEN {own}"
        for cut, own in zip(levels.cuts, points, strict=False):
            yield f"WHEN {cell} <= {_number(cut)} THEN {own}"
        yield f"ELSE {points[column.n_bins - 1]}"
        return
    are_numbers = all(isinstance(level, Number) for level in levels.values)
    own = len(levels) - column.pooled
    for line, value in enumerate(column.values[:-1]):
        members = value if line == own else [value]
        listed = ", ".join(map(_number if are_numbers else _text, members))
        yield f"WHEN {cell if are_numbers else f'TRIM({cell})'} IN ({listed}) THEN {points[line]}"
    yield "ELSE 0"


def _name(name: Any) -> str:
    return '"' + str(name).replace('"', '""') + '"'


def _number(value: Any) -> str:
    """Write a number, True or False. Many digits are read exactly only with an exponent."""
    if isinstance(value, float) and len(repr(value)) > 15:
        return f"{value:.16e}"
    return str(value).upper().removesuffix(".0")


def _text(level: Any) -> str:
    """Like the model, ignore the spaces around a level."""
    return "'" + str(level).strip(" ").replace("'", "''") + "'"
