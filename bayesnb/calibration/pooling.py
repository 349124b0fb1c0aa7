"""Weigh several sources of log scores so that their sum predicts well.

    logit = base + offset + Σ weight × score
    log weight = temperature + the source's own part − decay × log(length / typical length)

Every parameter has a Normal prior. The fit is the posterior mode, and the doubt about it is the
Laplace approximation.
"""

from dataclasses import dataclass
from typing import NamedTuple, Self

import numpy as np
from scipy.linalg import cho_factor, cho_solve, solve_triangular

from bayesnb.blocks import blocks
from bayesnb.families.base import own_class
from bayesnb.numerics import Array, divide, log_softmax, softmax

MOST_STEPS = 50
# Stop when a step promises to gain less than half of this, in nats.
TOLERANCE = 0.02


class Evidence(NamedTuple):
    """Scores (rows, classes, sources), with log lengths (rows, texts) for the last sources."""

    scores: Array
    log_lengths: Array

    @classmethod
    def plain(cls, scores: Array) -> "Evidence":
        return cls(scores, np.zeros((len(scores), 0)))

    def rows(self, which: slice | Array) -> "Evidence":
        return Evidence(self.scores[which], self.log_lengths[which])


class Spreads(NamedTuple):
    """The priors' standard deviations."""

    temperature: float = 0.7
    weight: float = 1.0
    decay: float = 0.5
    offset: float = 0.5


@dataclass(frozen=True, eq=False)
class Pool:
    """`mode` holds the temperature, then the sources' own parts, the decays and the offsets.

    `centre` is added to the log weights, and `root` is the Cholesky factor of the precision.
    """

    centre: Array
    typical_lengths: Array
    mode: Array
    root: Array

    @classmethod
    def fit(
        cls,
        evidence: Evidence,
        truth: Array,
        base: Array,
        centre: Array,
        copies: Array,
        spreads: Spreads,
    ) -> Self:
        """Climb to the mode by Fisher scoring, halving any step that does not help."""
        _, classes, sources = evidence.scores.shape
        precision = np.repeat(
            np.array(spreads) ** -2.0, [1, sources, evidence.log_lengths.shape[1], classes]
        )
        precision[1 : 1 + sources] /= copies

        typical = evidence.log_lengths.mean(axis=0)

        def at(mode: Array) -> tuple[Pool, Array, float]:
            pool = cls(centre, typical, mode, np.zeros(0))
            logs = log_softmax(pool.logits(evidence, base))
            return pool, logs, precision @ mode**2 / 2 - own_class(logs, truth).sum()

        pool, logs, loss = at(np.zeros(len(precision)))
        for _ in range(MOST_STEPS):
            slope, curvature = precision * pool.mode, np.diag(precision)
            for rows in blocks(len(truth), classes * len(precision), 2**20):
                proba = np.exp(logs[rows])
                jacobian = pool._jacobian(evidence.rows(rows), proba)
                slope -= jacobian[np.arange(len(proba)), truth[rows]].sum(axis=0)
                jacobian *= np.sqrt(proba)[..., None]
                flat = jacobian.reshape(-1, len(precision))
                curvature += flat.T @ flat
            factor = cho_factor(curvature, lower=True, check_finite=False)
            step = cho_solve(factor, slope, check_finite=False)
            if slope @ step < TOLERANCE:
                break
            step /= max(1.0, np.abs(step).max() / 1.5)
            while (trial := at(pool.mode - step))[2] > loss and np.abs(step).max() > 1e-9:
                step /= 2
            pool, logs, loss = trial
        return cls(centre, typical, pool.mode, np.tril(factor[0]))

    def draw(self, draws: int, rng: np.random.Generator) -> Array:
        """Draw the parameters: (draws, parameters)."""
        noise = rng.standard_normal((len(self.mode), draws))
        return self.mode + solve_triangular(self.root.T, noise).T

    def weights(self, log_lengths: Array, parameters: Array | None = None) -> Array:
        """Return the sources' weights, (..., sources), for many rows or for many draws."""
        parameters = self.mode if parameters is None else parameters
        sources, texts = len(self.centre), len(self.typical_lengths)
        logs = self.centre + parameters[..., :1] + parameters[..., 1 : 1 + sources]
        decay = (log_lengths - self.typical_lengths) * parameters[
            ..., 1 + sources : 1 + sources + texts
        ]
        logs = logs + np.zeros((*decay.shape[:-1], 1))
        logs[..., sources - texts :] -= decay
        return np.exp(logs)

    def logits(self, evidence: Evidence, base: Array) -> Array:
        weighted = evidence.scores @ self.weights(evidence.log_lengths)[..., None]
        return weighted[..., 0] + base + self.mode[-len(base) :]

    def draw_logits(self, evidence: Evidence, draws: int, rng: np.random.Generator) -> Array:
        """Draw the logits without their base, to first order: (rows, classes, draws)."""
        logits = self.logits(evidence, np.zeros(evidence.scores.shape[1]))
        slopes = self._jacobian(evidence, softmax(logits))
        return logits[..., None] + slopes @ (self.draw(draws, rng) - self.mode).T

    def _jacobian(self, evidence: Evidence, proba: Array) -> Array:
        """Return d log P(class) / d parameters: (rows, classes, parameters)."""
        rows, classes, sources = evidence.scores.shape
        texts = evidence.log_lengths.shape[1]
        result = np.empty((rows, classes, len(self.mode)))
        weighted = result[..., 1 : 1 + sources]
        np.multiply(evidence.scores, self.weights(evidence.log_lengths)[:, None], out=weighted)
        result[..., 0] = weighted @ np.ones(sources)
        result[..., 1 + sources : -classes] = (
            -weighted[..., sources - texts :]
            * (evidence.log_lengths - self.typical_lengths)[:, None]
        )
        result[..., -classes:] = np.eye(classes)
        result -= proba[:, None] @ result
        return result

    def left_out_logits(self, evidence: Evidence, truth: Array, base: Array) -> Array:
        """Give each row's logits had it not helped to fit the weights, by one Newton step."""
        logits = self.logits(evidence, base)
        classes, inverse_root = logits.shape[1], np.linalg.inv(self.root)
        for rows in blocks(len(truth), classes * len(self.mode), 2**20):
            proba = softmax(logits[rows])
            jacobian = self._jacobian(evidence.rows(rows), proba)
            whitened = (jacobian.reshape(-1, len(self.mode)) @ inverse_root.T).reshape(
                jacobian.shape
            )
            pull = whitened[np.arange(len(proba)), truth[rows]]
            shift = (whitened @ pull[..., None])[..., 0]
            # The row's own curvature leaves too, which lengthens the step along its pull.
            leverage = divide((proba * shift**2).sum(axis=1), (pull**2).sum(axis=1))
            logits[rows] -= shift / (1 - leverage.clip(max=0.9))[:, None]
        return logits


def overlap(scores: Array) -> tuple[Array, Array]:
    """Count, for each source, its near copies and all the sources that say what it says."""
    flat = (scores - scores.mean(axis=1, keepdims=True)).reshape(np.prod(scores.shape[:2]), -1)
    products = flat.T @ flat
    shared = divide(products**2, np.outer(products.diagonal(), products.diagonal()))
    copies = (shared**16).sum(axis=1).clip(min=1)
    return copies, (copies * (shared @ (1 / copies))).clip(min=1)
