"""Compiled twins of the families' NumPy formulas, imported only for large input.

A kernel handles the ordinary case and declines the rest: it marks a row with NaN, or returns
False, and NumPy then works out that part or raises the error. Kernels release the GIL and start
no threads of their own, so they are safe in any thread or process.
"""

from collections.abc import Callable
from typing import Any

from numba import njit

# Of the fast-math flags only fused multiply-add: the others assume that NaN does not occur.
_OPTIONS = {"nogil": True, "error_model": "numpy", "fastmath": {"contract"}}


def kernel(function: Callable[..., Any]) -> Any:
    try:
        return njit(cache=True, **_OPTIONS)(function)
    except RuntimeError:  # No folder can be written, so compile in each process.
        return njit(**_OPTIONS)(function)


inlined = njit(inline="always", **_OPTIONS)
