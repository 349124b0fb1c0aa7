"""Leave-one-out for the multivariate Normal model, with no new factorisation for most rows."""

from dataclasses import dataclass, replace

import numpy as np

from bayesnb.priors.estimates import Estimate
from bayesnb.priors.wishart_model import Distances, JointSample, WishartParameters
from bayesnb.support.numerics import Array, divide

# Where leaving a row out would keep less than this share of a variance, the class is refitted.
LEAST_KEPT = 1e-4


@dataclass(frozen=True, eq=False)
class JointLeftOut:
    """Takes each row out of its class, and out of a pooled prior, which has seen it too.

    `law` follows from `prior` and `sample`. `slopes` are those of `PooledPrior`, and 0 in a class
    whose prior is fixed.
    """

    law: WishartParameters
    prior: WishartParameters
    sample: JointSample
    slopes: Array
    estimate: Estimate
    variance_floor: float

    def scores(self, x: Array, codes: Array, removed: Array) -> Array:
        """Score complete rows, given the weight `removed` from each class: (rows, classes)."""
        sample = self.sample
        own, weights = sample.count[codes], removed.sum(axis=1)
        leverage = weights * divide(own, own - weights - 1e-12)
        residuals = (x - sample.mean[codes]) * np.sqrt(leverage)[:, None]
        scores, kept = self._downdated(x, residuals, removed)
        # An empty class borrows its MLE from all the rows, which no downdate follows.
        borrows = not self.estimate.uses_prior and sample.count.min() <= 0
        for i in np.flatnonzero(~(kept > LEAST_KEPT).all(axis=1) | borrows):
            scores[i] = self._refitted(x[i], residuals[i], removed[i])
        scores[own < weights - 1e-9] = np.nan
        return scores

    def _downdated(self, x: Array, residuals: Array, removed: Array) -> tuple[Array, Array]:
        """Take two rank-one parts from psi, by Sherman and Morrison's formula."""
        law = self.law
        stretch = divide(law.kappa, law.kappa - removed, np.inf)
        squared, kept = np.empty((2, *removed.shape))
        for k, (mu, whitener) in enumerate(zip(law.mu, law.whitener, strict=True)):
            e, u = (x - mu) @ whitener.T, residuals @ (whitener * self.slopes[k]).T
            kept[:, k] = (1 - np.einsum("ij,ij->i", u, u)).clip(min=1e-12)
            along = np.einsum("ij,ij->i", e, u) ** 2 / kept[:, k]
            squared[:, k] = np.einsum("ij,ij->i", e, e) + along
        with np.errstate(invalid="ignore", divide="ignore"):
            rest = 1 - removed * stretch * squared
            filled = np.full((len(x), 1), x.shape[1])
            found = Distances(
                stretch**2 * squared / rest, law.log_det + np.log(kept * rest), filled
            )
            return law.log_density(found, self.estimate, removed), np.minimum(kept, rest)

    def _refitted(self, x: Array, residual: Array, removed: Array) -> Array | float:
        others, shift = self.sample.without(x, removed), self.slopes * residual
        after, before = (s.scatter.diagonal(axis1=1, axis2=2) for s in (others, self.sample))
        if (after < -1e-6 * (1 + before)).any():
            return np.nan
        if self.estimate.uses_prior:
            psi = self.prior.psi - shift[:, None] * shift[..., None]
            law = replace(self.prior, psi=psi).posterior(others)
        else:
            law = others.maximum_likelihood(self.variance_floor)
        return law.log_density(law.distances(x[None]), self.estimate)[0]
