"""Compiled twins of the families' NumPy formulas, imported only for large input.

A kernel handles the ordinary case and declines the rest: it marks a row with NaN, or returns
False, and NumPy then works out that part or raises the error. Kernels release the GIL and start
no threads of their own, so they are safe in any thread or process.
"""

from collections.abc import Callable
from contextlib import suppress
from typing import Any

from numba import njit
from numba.core.caching import FunctionCache

# Of the fast-math flags only fused multiply-add: the others assume that NaN does not occur.
_OPTIONS = {"nogil": True, "error_model": "numpy", "fastmath": {"contract"}}


class _OptionalCache(FunctionCache):
    """Takes any failure for a miss. Unpickling a damaged file can raise anything."""

    def load_overload(self, sig: Any, target_context: Any) -> Any:
        with suppress(Exception):
            return super().load_overload(sig, target_context)
        with suppress(OSError):
            self.flush()  # An empty index lets the next save mend the cache.
        return None

    def save_overload(self, sig: Any, data: Any) -> None:
        with suppress(Exception):
            super().save_overload(sig, data)


def kernel(function: Callable[..., Any]) -> Any:
    compiled = njit(**_OPTIONS)(function)
    with suppress(RuntimeError, OSError):  # No folder can be written.
        compiled._cache = _OptionalCache(function)
    return compiled


inlined = njit(inline="always", **_OPTIONS)
