"""Messages and progress, on standard error."""

import re
import sys
from collections.abc import Callable, Iterator
from contextlib import contextmanager

SHOWN_CHARACTERS = 80
# Control codes, and the marks that reorder text.
_UNPRINTABLE = re.compile("[\x00-\x1f\x7f-\x9f\u2028-\u202e\u2066-\u2069\ud800-\udfff]")


def printable(value: object) -> str:
    """Spell out the characters that a terminal would obey."""
    return _UNPRINTABLE.sub(lambda found: ascii(found[0])[1:-1], str(value))


def cell_text(value: object) -> str:
    """Write a cell on one short line, for a page."""
    import pandas as pd

    if pd.isna(value):
        return "(empty)"
    text = printable(f"{value:.10g}" if isinstance(value, float) else " ".join(str(value).split()))
    return text if len(text) <= SHOWN_CHARACTERS else f"{text[: SHOWN_CHARACTERS - 1]}…"


def say(message: object) -> None:
    print(printable(message), file=sys.stderr)


def note(message: object) -> None:
    say(f"Note: {message}")


def counted(count: float, noun: str, plural: str = "") -> str:
    return f"{count:,.0f} {noun if count == 1 else plural or noun + 's'}"


@contextmanager
def progress(activity: str, wanted: bool = True) -> Iterator[Callable[[float], None]]:
    """Show a bar on a terminal. Yields a function that takes the share done."""
    if not (wanted and sys.stderr.isatty()):
        yield lambda share: None
        return
    from rich.console import Console
    from rich.progress import Progress

    with Progress(console=Console(stderr=True), transient=True, redirect_stdout=False) as bar:
        task = bar.add_task(activity, total=None)
        yield lambda share: bar.update(task, total=1, completed=share)
