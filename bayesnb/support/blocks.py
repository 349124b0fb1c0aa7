"""Work on rows in blocks, to bound memory and to use every core."""

import os
from collections import deque
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import Future, ThreadPoolExecutor
from contextlib import ContextDecorator
from threading import Lock
from typing import Any, TypeVar

from joblib import cpu_count
from threadpoolctl import ThreadpoolController

Item = TypeVar("Item")
Result = TypeVar("Result")

# Half a megabyte of float64: NumPy's temporaries then stay in the processor's cache.
CACHED_CELLS = 2**16


def blocks(length: int, width: int = 1, cells: int = CACHED_CELLS) -> list[slice]:
    """Cut `length` rows of `width` cells into slices of about `cells` cells."""
    step = max(1, cells // max(1, width))
    return [slice(start, min(start + step, length)) for start in range(0, length, step)]


def thread_count() -> int:
    """Honour NUMBA_NUM_THREADS, which joblib also sets in its workers."""
    return max(1, int(os.environ.get("NUMBA_NUM_THREADS") or cpu_count()))


def in_threads(
    work: Callable[[Item], Result], items: Sequence[Item], most: int = 16
) -> Iterator[Result]:
    """Map `work` over `items`, in order, with few results pending at a time.

    Each call has its own pool, so callers in other threads or forked processes share nothing.
    """
    threads = 1 if len(items) < 2 else min(thread_count(), len(items), most)
    if threads == 1:
        yield from map(work, items)
        return
    with ThreadPoolExecutor(threads) as pool:
        pending: deque[Future[Result]] = deque()
        for item in items:
            pending.append(pool.submit(work, item))
            if len(pending) > 2 * threads:
                yield pending.popleft().result()
        while pending:
            yield pending.popleft().result()


class _SerialBlas(ContextDecorator):
    """Keep BLAS to one thread while any caller is inside.

    For small matrix products its threads gain little, and on a busy machine they wait on each
    other for many times as long as the work takes.
    """

    def __init__(self) -> None:
        self._lock, self._callers = Lock(), 0
        self._controller: Any = None

    def __enter__(self) -> None:
        with self._lock:
            if not self._callers:
                self._controller = self._controller or ThreadpoolController()
                self._limit = self._controller.limit(limits=1, user_api="blas")
            self._callers += 1

    def __exit__(self, *error: object) -> None:
        with self._lock:
            self._callers -= 1
            if not self._callers:
                self._limit.restore_original_limits()


serial_blas = _SerialBlas()
