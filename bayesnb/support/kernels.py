"""Compiled versions of the families' NumPy formulas, imported only for large input.

A kernel handles the ordinary case and declines the rest: it marks a row with NaN, or returns
False, and NumPy then works out that part or raises the error. Kernels release the GIL and start
no threads of their own, so they are safe in any thread or process.
"""

from collections.abc import Callable
from contextlib import suppress
from typing import Any

import numpy as np
from numba import njit
from numba.core.caching import FunctionCache

from bayesnb.support.numerics import Array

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


@inlined
def log1p(q: float) -> float:
    """Take log(1 + q), for finite q > −1."""
    y = 1.0 + q
    # Write y = m × 2^e with m in [√½, √2); then log m = 2 artanh((m − 1) / (m + 1)).
    bits = np.float64(y).view(np.int64)
    biased = (bits + 0x00095F619980C433) >> 52
    m = np.int64(bits - ((biased - 1023) << 52)).view(np.float64)
    e = np.int64(biased | 0x4330000000000000).view(np.float64) - (2.0**52 + 1023)
    s = (q if e == 0 else m - 1.0) / (m + 1.0)
    t = s * s
    tail = 1 / 11 + t * (1 / 13 + t * (1 / 15 + t * (1 / 17 + t * (1 / 19))))
    series = 1 + t * (1 / 3 + t * (1 / 5 + t * (1 / 7 + t * (1 / 9 + t * tail))))
    return e * 0.6931471805599453 + 2 * s * series


@inlined
def _stirling_tail(r: float) -> float:
    """Return log Γ(1 / r) less Stirling's formula, to 1e-12 for r ≤ 1/6."""
    t = r * r
    rest = 1 / 1260 - t * (1 / 1680 - t * (1 / 1188 - t * (691 / 360360)))
    return r * (1 / 12 - t * (1 / 360 - t * rest))


@inlined
def _six_factors(a: float) -> float:
    """Return a (a + 1) ... (a + 5)."""
    u = a * (a + 5.0)
    return u * (u + 4.0) * (u + 6.0)


@inlined
def log_rising(a: float, x: float) -> float:
    """Return log Γ(a + x) − log Γ(a), or NaN if either is extreme.

    Γ(a + 1) = a Γ(a) moves both up by 6, where Stirling's series holds. The two series are
    subtracted term by term, so nothing cancels at a large a.
    """
    low = a + 6.0
    high = low + x
    inverse = 1.0 / (low * high)
    value = (
        (low - 0.5) * log1p(x * high * inverse)
        + x * (log1p(high - 1.0) - 1.0)
        + (_stirling_tail(low * inverse) - _stirling_tail(high * inverse))
        - log1p(_six_factors(a + x) / _six_factors(a) - 1.0)
    )
    ordinary = (a > 1e-200) & (a < 1e30) & (x >= 0) & (x < 1e12)
    return (value if x != 0 else 0.0) if ordinary else np.nan


@kernel
def softmax(scores: Array) -> Array:
    """Normalise each row, in place."""
    n_rows, n_classes = scores.shape
    for i in range(n_rows):
        top, total = scores[i, 0], 0.0
        for k in range(1, n_classes):
            top = max(top, scores[i, k])
        for k in range(n_classes):
            scores[i, k] = np.exp(scores[i, k] - top)
            total += scores[i, k]
        for k in range(n_classes):
            scores[i, k] /= total
    return scores
