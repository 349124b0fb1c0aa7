"""Messages and progress, on standard error."""

import re
import sys
import warnings
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

import click

# Control codes, and the marks that reorder text.
_UNPRINTABLE = re.compile("[\x00-\x1f\x7f-\x9f\u2028-\u202e\u2066-\u2069\ud800-\udfff]")


def printable(value: object) -> str:
    """Spell out the characters that a terminal would obey."""
    return _UNPRINTABLE.sub(lambda found: ascii(found[0])[1:-1], str(value))


def say(message: object) -> None:
    print(printable(message), file=sys.stderr)


def note(message: object) -> None:
    """Say it, and keep it for any report that the command writes."""
    say(f"Note: {message}")
    if context := click.get_current_context(silent=True):
        context.meta.setdefault("notes", []).append(str(message))


@contextmanager
def held_warnings(kind: type[Warning]) -> Iterator[list[str]]:
    """Collect the warnings of one kind, so that the caller can tell them once. Others pass."""
    held: list[str] = []
    show = warnings.showwarning

    def hold(message: Any, category: type[Warning], *place: Any) -> None:
        if issubclass(category, kind):
            held.append(str(message))
        else:
            show(message, category, *place)

    with warnings.catch_warnings(action="default", category=kind):
        warnings.showwarning = hold  # type: ignore[assignment]
        yield held


def counted(count: float, noun: str, plural: str = "") -> str:
    return f"{count:,.0f} {noun if count == 1 else plural or noun + 's'}"
