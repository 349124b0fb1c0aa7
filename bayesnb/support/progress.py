"""A bar for long work, on a terminal only."""

import sys
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from threading import Lock

# A terminal has room for one bar, which goes to the outermost work.
_SHOWING = Lock()


@contextmanager
def progress(activity: str, wanted: bool = True) -> Iterator[Callable[[float], None]]:
    """Yield a function that takes the share done."""
    if not (wanted and sys.stderr and sys.stderr.isatty() and _SHOWING.acquire(blocking=False)):
        yield lambda share: None
        return
    try:
        from rich.console import Console
        from rich.progress import Progress

        with Progress(console=Console(stderr=True), transient=True, redirect_stdout=False) as bar:
            task = bar.add_task(activity, total=None)
            yield lambda share: bar.update(task, total=1, completed=share)
    finally:
        _SHOWING.release()
