"""Small numerical tools that stay accurate where the obvious formula does not."""

from collections.abc import Sequence
from typing import Any, TypeAlias

import numpy as np
from scipy.special import digamma, gammaln, zeta

Array: TypeAlias = np.ndarray[Any, Any]

LOG_TWO_PI = float(np.log(2 * np.pi))
# Added before a logarithm or a division, to keep it finite.
SMALLEST = 1e-300


def log(values: Any) -> Array:
    """Take logs, with log(0) = -inf and the log of a negative NaN, silently."""
    with np.errstate(divide="ignore", invalid="ignore"):
        return np.log(values)


def divide(numerator: Any, denominator: Any, otherwise: Any = 0.0) -> Array:
    """Divide where the denominator is positive, and give `otherwise` elsewhere."""
    positive = denominator > 0
    return np.where(positive, numerator / np.where(positive, denominator, 1.0), otherwise)


def is_among(x: Array, values: Sequence[float]) -> Array:
    """Mark the numbers that equal one of `values`, or did before they went through float32."""
    return np.isin(x, [*values, *np.clip(values, -1e38, 1e38).astype(np.float32)])


def log_rising(start: Any, steps: Any) -> Array:
    """Return log Γ(start + steps) − log Γ(start), without cancellation at a large start."""
    start, steps = np.broadcast_arrays(np.asarray(start, float), np.asarray(steps, float))
    result = np.array(log(start))
    exact = (steps != 1) & (steps != 0) & (start < 1000)
    result[exact] = gammaln(start[exact] + steps[exact]) - gammaln(start[exact])
    stirling = (steps != 1) & (start >= 1000)
    a, x = start[stirling], steps[stirling]
    result[stirling] = (a - 0.5) * np.log1p(x / a) + x * (np.log(a + x) - 1) - x / (a + x) / a / 12
    result[steps == 0] = 0.0
    return result


def log_sum_exp(values: Array, axis: int, keepdims: bool = False) -> Array:
    """Return log Σ exp, several times quicker than SciPy's on small arrays."""
    top = values.max(axis=axis, keepdims=True)
    top = np.where(np.isfinite(top), top, 0.0)
    shifted = values - top
    total = log(np.exp(shifted, out=shifted).sum(axis=axis, keepdims=True)) + top
    return total if keepdims else total.squeeze(axis)


def softmax(scores: Array, axis: int = 1) -> Array:
    """Turn log scores into probabilities."""
    weights = scores - scores.max(axis=axis, keepdims=True)
    np.exp(weights, out=weights)
    weights /= weights.sum(axis=axis, keepdims=True)
    return weights


def log_softmax(scores: Array, axis: int = 1) -> Array:
    """Turn log scores into log probabilities."""
    shifted = scores - scores.max(axis=axis, keepdims=True)
    return shifted - np.log(np.exp(shifted).sum(axis=axis, keepdims=True))


def log_gamma_draws(shape: Array, draws: int, rng: np.random.Generator) -> Array:
    """Draw log Gamma(shape, 1) along a new last axis. A shape of 0 gives -inf.

    A small shape underflows to zero, so it goes through Gamma(a) = Gamma(a + 1) · U^(1/a).
    """
    small = shape < 1
    logs = log(rng.standard_gamma((shape + small)[..., None], size=(*shape.shape, draws)))
    with np.errstate(divide="ignore", over="ignore"):
        logs[small] -= rng.standard_exponential((int(small.sum()), draws)) / shape[small, None]
    return logs


def choose(probabilities: Array, uniforms: Array) -> Array:
    """Invert each row's distribution at the same uniforms: (rows, options) to (rows, draws)."""
    cumulative = np.cumsum(probabilities, axis=1)
    cumulative /= cumulative[:, -1:]
    return np.array([row.searchsorted(uniforms, side="right") for row in cumulative])


def log_gamma_cumulants(shape: Array) -> Array:
    """Give the first three cumulants of log Gamma(shape, 1), on a new axis before the last."""
    return np.stack([digamma(shape), zeta(2, shape), -2 * zeta(3, shape)], axis=-2)


def stratified_uniforms(draws: int, rng: np.random.Generator) -> Array:
    """Draw one uniform from each of `draws` equal slices, which cuts Monte Carlo error."""
    return (rng.permutation(draws) + rng.random(draws)) / draws


def choose_classes(predictive: Array, draws: int, rng: np.random.Generator) -> Array:
    return choose(predictive, stratified_uniforms(draws, rng))
