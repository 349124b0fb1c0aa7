"""Weigh several sources of log scores so that their sum predicts well.

    logit = base + offset + Σ weight × score
    log weight = centre + temperature + the source's own part − decay × log(length / typical)

Every parameter has a Normal prior. The fit is the posterior mode, and the doubt about it is the
Laplace approximation.
"""

from dataclasses import dataclass
from functools import cached_property, lru_cache
from typing import Any, NamedTuple, Self

import numpy as np
from scipy.linalg import cho_factor, cho_solve, solve_triangular

from bayesnb.support.blocks import blocks
from bayesnb.support.indexing import is_own, one_hot, own_class, take_classes
from bayesnb.support.numerics import Array, divide, log_softmax, softmax
from bayesnb.tables.target import Target

# Only a bound on time.
MOST_STEPS = 50
# Stop when a step promises to gain less than half of this, in nats.
TOLERANCE = 0.02


class SourceScores(NamedTuple):
    """Scores (rows, classes, sources), with log lengths (rows, texts) for the last sources."""

    values: Array
    log_lengths: Array

    @classmethod
    def plain(cls, scores: Array) -> "SourceScores":
        return cls(scores, np.zeros((len(scores), 0)))

    def rows(self, which: slice | Array) -> "SourceScores":
        return SourceScores(self.values[which], self.log_lengths[which])


class Spreads(NamedTuple):
    """The standard deviations of the Normal priors on the parameters in the formula above.

    They are tuned defaults, with no derivation. benchmarks/quality.py judges them.
    """

    temperature: float = 0.7
    weight: float = 1.0
    decay: float = 0.5
    offset: float = 0.5


# So narrow that no rows can move a weight from the prior's centre.
HELD = Spreads(*[1e-6] * 4)


class Earlier(NamedTuple):
    """What earlier rows said: their log likelihood's slope and information at `origin`."""

    origin: Array
    slope: Array
    information: Array
    typical_lengths: Array

    def loss(self, parameters: Array, coupling: Array) -> tuple[float, Array, Array]:
        """Give those rows' loss, with its slope and curvature.

        It is nearly quadratic in the weights themselves. In their logarithms, a quadratic would
        let one odd row multiply a weight several times over.
        """
        moved = parameters - self.origin
        own = np.arange(1, 1 + len(coupling))
        shared = coupling * moved[0]
        growth = np.exp((moved[own] + shared).clip(max=30))
        moved[own] = growth - 1 - shared
        jacobian = np.eye(len(moved))
        jacobian[own, own], jacobian[own, 0] = growth, coupling * (growth - 1)
        pull = self.information @ moved
        return (
            (pull / 2 - self.slope) @ moved,
            (pull - self.slope) @ jacobian,
            jacobian.T @ self.information @ jacobian,
        )


class Jacobian(NamedTuple):
    """d log P(class) / d parameters.

    The offsets' part is the identity less `proba`. Written out, it would cost the cube of the
    number of classes, so only the weights' part (rows, classes, parameters) is held.
    """

    of_weights: Array
    proba: Array

    def of_class(self, truth: Array) -> Array:
        """Return each row's gradient in its own class: (rows, parameters)."""
        of_offsets = is_own(truth, self.proba.shape[1]) - self.proba
        return np.hstack([self.of_weights[np.arange(len(truth)), truth], of_offsets])

    def times(self, steps: Array) -> Array:
        """Multiply by (parameters, n), or by such a matrix for each row: (rows, classes, n)."""
        weights, offsets = np.split(steps, [self.of_weights.shape[2]], axis=-2)
        return self.of_weights @ weights + offsets - self.proba[:, None] @ offsets

    def information(self, counts: Array) -> Array:
        """Return the Fisher information of rows with these weights."""
        # Products of tinier numbers would be subnormal, which is many times slower.
        proba = np.where(self.proba > 1e-30, self.proba, 0.0)
        mass = counts[:, None] * proba
        root = np.sqrt(counts)[:, None] * proba
        flat = (self.of_weights * np.sqrt(mass)[..., None]).reshape(mass.size, -1)
        cross = np.einsum("ik,ikp->kp", mass, self.of_weights)
        offsets = np.diag(mass.sum(axis=0)) - root.T @ root
        return np.block([[flat.T @ flat, cross.T], [cross, offsets]])


@dataclass(frozen=True, eq=False)
class Weighting:
    """The fitted weights: a Normal approximation to the posterior of their parameters.

    `mode` holds the temperature, then the sources' own parts, the decays and the offsets.
    `root` is the Cholesky factor of the precision, of which `prior_precision` is the prior's part.
    `coupling` is how far each source follows the temperature, if not fully.
    """

    centre: Array
    typical_lengths: Array
    mode: Array
    root: Array
    coupling: Array | None = None
    prior_precision: Array | None = None

    @classmethod
    def fit(
        cls,
        scored: SourceScores,
        target: Target,
        base: Array,
        centre: Array,
        copies: Array,
        spreads: Spreads,
        coupling: Array | None = None,
        earlier: Earlier | None = None,
    ) -> Self:
        """Climb to the mode by Fisher scoring, halving any step that does not help.

        `base` (classes,) is added to the logits as it is. `centre` is the prior mean of each
        source's log weight, and `copies` multiplies the prior variance of its own part.
        """
        _, classes, sources = scored.values.shape
        precision = np.repeat(
            np.array(spreads) ** -2.0, [1, sources, scored.log_lengths.shape[1], classes]
        )
        precision[1 : 1 + sources] /= copies

        truth, counts = target.codes, target.row_weights()
        typical = divide(counts @ scored.log_lengths, counts.sum())
        start, tolerance = np.zeros(len(precision)), TOLERANCE
        if earlier is not None:
            # What is left undone would add up over many small batches.
            start, tolerance = earlier.origin, TOLERANCE / 2000
            typical = np.where(np.isnan(earlier.typical_lengths), typical, earlier.typical_lengths)

        def penalty(mode: Array) -> list[Any]:
            parts = [precision @ mode**2 / 2, precision * mode, np.diag(precision)]
            if earlier is None:
                return parts
            assert coupling is not None
            return [a + b for a, b in zip(parts, earlier.loss(mode, coupling), strict=True)]

        def at(mode: Array) -> tuple[Weighting, Array, float]:
            weighting = cls(centre, typical, mode, np.zeros(0), coupling)
            logs = log_softmax(weighting.logits(scored, base))
            return weighting, logs, penalty(mode)[0] - counts @ own_class(logs, truth)

        weighting, logs, loss = at(start)
        for _ in range(MOST_STEPS):
            _, slope, curvature = penalty(weighting.mode)
            for rows in blocks(len(truth), classes * (len(precision) - classes), 2**20):
                jacobian = weighting._jacobian(scored.rows(rows), np.exp(logs[rows]))
                slope -= counts[rows] @ jacobian.of_class(truth[rows])
                curvature += jacobian.information(counts[rows])
            factor = cho_factor(curvature, lower=True, check_finite=False)
            step = cho_solve(factor, slope, check_finite=False)
            if slope @ step < tolerance:
                break
            # Most parameters are logarithms, in which a long step would overshoot.
            step /= max(1.0, np.abs(step).max() / 1.5)
            while (trial := at(weighting.mode - step))[2] > loss and np.abs(step).max() > 1e-9:
                step /= 2
            weighting, logs, loss = trial
        return cls(centre, typical, weighting.mode, np.tril(factor[0]), coupling, precision)

    @cached_property
    def _coupling(self) -> Array:
        return np.ones(len(self.centre)) if self.coupling is None else self.coupling

    def as_earlier(
        self, sources: Array, texts: Array, classes: Array, centre: Array, factor: float
    ) -> Earlier:
        """Sum up the rows so far, times `factor`, for a new fit whose prior has a new `centre`.

        `sources`, `texts` and `classes` give the position here of each of the new fit's, or a
        negative number for one that is new.
        """
        assert self.prior_precision is not None
        starts = np.cumsum([1, len(self.centre), len(self.typical_lengths)])
        parts = (
            np.where(p < 0, -1, p + start)
            for p, start in zip([sources, texts, classes], starts, strict=True)
        )
        places = np.concatenate([[0], *parts])
        of_rows = self.root @ self.root.T - np.diag(self.prior_precision)
        information = take_classes(take_classes(of_rows, places).T, places)
        origin = take_classes(self.mode, places)
        shift = take_classes(self.centre, sources) - centre
        origin[1 : 1 + len(sources)] += shift * (sources >= 0)
        return Earlier(
            origin,
            factor * take_classes(self.prior_precision * self.mode, places),
            factor * information,
            np.append(self.typical_lengths, np.nan)[texts.clip(-1)],
        )

    def draw(self, draws: int, rng: np.random.Generator) -> Array:
        """Draw the parameters: (draws, parameters)."""
        noise = rng.standard_normal((len(self.mode), draws))
        return self.mode + solve_triangular(self.root.T, noise).T

    def weights(self, log_lengths: Array, parameters: Array | None = None) -> Array:
        """Return the sources' weights, (..., sources), for many rows or for many draws."""
        parameters = self.mode if parameters is None else parameters
        sources, texts = len(self.centre), len(self.typical_lengths)
        logs = self.centre + self._coupling * parameters[..., :1] + parameters[..., 1 : 1 + sources]
        rates = parameters[..., 1 + sources : 1 + sources + texts]
        decay = (log_lengths - self.typical_lengths) * rates
        logs = logs + np.zeros((*decay.shape[:-1], 1))
        logs[..., sources - texts :] -= decay
        return np.exp(logs)

    @property
    def plain_weights(self) -> Array:
        """The sources' weights, where none is a text whose weight falls with its length."""
        return self.weights(np.zeros(0))

    def logits(self, scored: SourceScores, base: Array) -> Array:
        weighted = scored.values @ self.weights(scored.log_lengths)[..., None]
        return weighted[..., 0] + base + self.mode[-len(base) :]

    @cached_property
    def covariance(self) -> Array:
        return cho_solve((self.root, True), np.eye(len(self.mode)), check_finite=False)

    def variances(self, scored: SourceScores, logs: Array) -> Array:
        """Give independent variances (rows, classes) that stand for the doubt about the weights.

        To first order, they get each class's log odds against the top class right.
        """
        top, classes = logs.argmax(axis=1), logs.shape[1]
        slopes = self._jacobian(scored, is_own(top, classes) * 1.0).of_weights
        n_weights, flat = slopes.shape[2], slopes.reshape(logs.size, -1)
        cross, offsets = np.split(self.covariance[:, n_weights:], [n_weights])
        of_weights = np.einsum("ip,ip->i", flat @ self.covariance[:n_weights, :n_weights], flat)
        of_both = np.einsum("ikp,pk->ik", slopes, cross)
        of_both -= np.einsum("ikp,pi->ik", slopes, cross[:, top])
        of_offsets = offsets.diagonal() + offsets[top, top, None] - 2 * offsets[top]
        against_top = (of_weights.reshape(logs.shape) + 2 * of_both + of_offsets).clip(min=0)
        second = np.where(is_own(top, classes), -np.inf, logs).argmax(axis=1)
        of_top = own_class(against_top, second)[:, None] / 2
        return np.where(
            is_own(top, classes), of_top, np.maximum(against_top - of_top, against_top / 2)
        )

    def log_weight_variances(self, log_lengths: Array) -> Array:
        """Give the variance of each source's log weight: (rows, sources)."""
        sources, texts = len(self.centre), len(self.typical_lengths)
        own, decay = 1 + np.arange(sources), 1 + sources + np.arange(texts)
        c = self.covariance
        longer = log_lengths - self.typical_lengths
        result = np.tile(
            self._coupling * (self._coupling * c[0, 0] + 2 * c[0, own]) + c[own, own],
            (len(longer), 1),
        )
        cross = self._coupling[sources - texts :] * c[0, decay] + c[own[sources - texts :], decay]
        result[:, sources - texts :] += longer * (longer * c[decay, decay] - 2 * cross)
        return result

    def _jacobian(self, scored: SourceScores, proba: Array) -> Jacobian:
        rows, classes, sources = scored.values.shape
        texts = scored.log_lengths.shape[1]
        result = np.empty((rows, classes, 1 + sources + texts))
        weighted = result[..., 1 : 1 + sources]
        np.multiply(scored.values, self.weights(scored.log_lengths)[:, None], out=weighted)
        result[..., 0] = weighted @ self._coupling
        result[..., 1 + sources :] = (
            -weighted[..., sources - texts :] * (scored.log_lengths - self.typical_lengths)[:, None]
        )
        result -= proba[:, None] @ result
        return Jacobian(result, proba)

    def left_out_logits(self, scored: SourceScores, target: Target, base: Array) -> Array:
        """Give each row's logits had its group not helped to fit the weights, by a Newton step."""
        logits = self.logits(scored, base)
        proba = softmax(logits)
        counts, groups = target.row_weights(), target.group_codes()
        parts = blocks(len(logits), len(base) * (len(self.mode) - len(base)), 2**20)

        @lru_cache(1)
        def jacobian(part: int) -> Jacobian:
            return self._jacobian(scored.rows(parts[part]), proba[parts[part]])

        pulls, shifts = np.empty((len(logits), len(self.mode))), np.empty(logits.shape)
        for part, rows in enumerate(parts):
            pulls[rows] = counts[rows, None] * jacobian(part).of_class(target.codes[rows])
        pulls = one_hot(groups[:, None], groups.max(initial=-1) + 1).T @ pulls
        steps = pulls @ self.covariance
        for part, rows in enumerate(parts):
            shifts[rows] = jacobian(part).times(steps[groups[rows], :, None])[..., 0]
        # The group's own curvature leaves too, which lengthens the step along its pull.
        curvature = np.bincount(groups, counts * (proba * shifts**2).sum(axis=1))
        leverage = divide(curvature, (pulls * steps).sum(axis=1))
        return logits - shifts / (1 - leverage.clip(max=0.9))[groups, None]


def score_products(scores: Array) -> Array:
    """Sum the products of each two sources' scores, which show how far they overlap."""
    rows, classes, sources = scores.shape
    flat = (scores - scores.mean(axis=1, keepdims=True)).reshape(rows * classes, sources)
    return flat.T @ flat


def overlap(products: Array) -> tuple[Array, Array]:
    """Count, for each source, its near copies and all the sources that say what it says."""
    shared = divide(products**2, np.outer(products.diagonal(), products.diagonal()))
    # A high power of the squared correlation keeps only near copies: 0.99 counts 0.85, 0.9 0.19.
    copies = (shared**16).sum(axis=1).clip(min=1)
    return copies, (copies * (shared @ (1 / copies))).clip(min=1)
