"""The classes, their counts and their prior."""

from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any, Self

import numpy as np
import pandas as pd

from bayesnb.families.dirichlet import DirichletTables, cleared, gamma_cumulants
from bayesnb.families.statistics import subtract_counts
from bayesnb.priors import Dirichlet
from bayesnb.priors.estimates import BAYES, Estimate
from bayesnb.support.checks import listed, shown, unknown
from bayesnb.support.indexing import take_classes
from bayesnb.support.labelled import as_series
from bayesnb.support.numerics import Array, log, log_gamma_draws
from bayesnb.tables.target import as_labels, find_labels, join_labels, read_target


@dataclass(frozen=True, eq=False)
class Classes:
    """Sorted labels with their weighted counts.

    `prior` holds Dirichlet concentrations or, if `fixed`, probabilities: one for all classes, or
    one each, in the order of `prior_labels` if those are given. Declared classes stay when empty.
    """

    labels: Array
    counts: Array
    declared: Array
    prior: Array
    prior_labels: Array | None
    fixed: bool
    name: str | None = None

    @classmethod
    def start(cls, class_prior: Any) -> Self:
        if class_prior is None:
            class_prior = Dirichlet(1.0)
        if fixed := not isinstance(class_prior, Dirichlet):
            prior, levels = _read_probabilities(class_prior)
        else:
            prior, levels = np.array(class_prior.concentration), class_prior.levels
            if prior.ndim == 2 and 1 in prior.shape:  # A frame of one row, or of one column.
                levels = class_prior.classes if prior.shape[1] == 1 else levels
                prior = prior.ravel()
        if prior.ndim > 1:
            raise ValueError(f"class_prior needs one number a class; got {shown(class_prior)}.")
        labels = None
        if levels is not None:
            given = as_labels(list(levels))
            labels = join_labels(given, given)
            if len(labels) < len(given):
                raise ValueError(f"class_prior must name each class once; got {listed(given)}.")
            prior = prior[find_labels(given, labels)]
        return cls(np.zeros(0), np.zeros(0), np.zeros(0), prior, labels, fixed)

    def __len__(self) -> int:
        return len(self.labels)

    def named_like(self, y: Any) -> Self:
        """Take the name of a Series. An array's `name`, in Dask, is only a key."""
        name = None if hasattr(y, "chunks") else getattr(y, "name", None)
        return replace(self, name=name) if isinstance(name, str) and name else self

    def declaring(self, labels: Any) -> Self:
        labels = as_labels(labels)
        declared = read_target(labels, None, len(labels))[0].labels
        return replace(self, declared=join_labels(self.declared, declared))

    def with_prior(self, class_prior: Any) -> Self:
        new = self.start(class_prior)
        for label in () if new.prior_labels is None else new.prior_labels:
            if find_labels(self.labels, [label])[0] < 0:
                raise unknown("class", label, self.labels.tolist())
        changed = replace(self, prior=new.prior, prior_labels=new.prior_labels, fixed=new.fixed)
        changed.check(BAYES)
        return changed

    def on(self, labels: Array) -> tuple[Self, Array]:
        """Move to other labels. Also return where each was before, negative for a new one."""
        positions = find_labels(self.labels, labels)
        return replace(self, labels=labels, counts=take_classes(self.counts, positions)), positions

    def minus(self, other: Self) -> Self:
        left = subtract_counts(
            self.counts, other.counts, lambda k: f"class {shown(self.labels[k])}"
        )
        return replace(self, counts=left)

    @cached_property
    def dirichlet(self) -> DirichletTables:
        prior = self.prior
        if self.prior_labels is not None:
            positions = find_labels(self.prior_labels, self.labels)
            if (positions < 0).any():
                raise ValueError(
                    f"class_prior lacks the class {listed(self.labels[positions < 0])}."
                )
            prior = prior[positions]
        if prior.ndim and prior.shape != self.labels.shape:
            raise ValueError(
                f"class_prior has {prior.size} entries, but there are {len(self)} classes: "
                f"{listed(self.labels)}. If more are to come, pass classes= to partial_fit."
            )
        prior = np.broadcast_to(prior, len(self))[:, None]
        return DirichletTables(self.counts[:, None], prior, np.array([len(self)]))

    def check(self, estimate: Estimate) -> None:
        posterior = self.dirichlet.posterior[:, 0]
        if estimate.constrained and not self.fixed and posterior.min() < 1:
            raise ValueError(
                f"There is no constrained mode: class {shown(self.labels[posterior.argmin()])} has "
                f'count plus concentration {posterior.min():g}, below 1. Use estimate="map".'
            )

    def log_prior(self, estimate: Estimate, left_out: Array | None = None) -> Array:
        """Return log P(class): (classes,), or with rows left out (rows, classes)."""
        if self.fixed:
            return log(self.dirichlet.prior[:, 0])
        counts = self.counts if left_out is None else cleared(self.counts - np.eye(len(self)))
        counts = counts + estimate.pseudo_counts(self.dirichlet.prior[:, 0])
        # With its only row left out, a model with no prior counts has no class to prefer.
        counts = np.where(counts.sum(axis=-1, keepdims=True) == 0, 1.0, counts)
        logs = log(counts / counts.sum(axis=-1, keepdims=True))
        return logs if left_out is None else logs[left_out]

    def draw(self, chosen: Array, rng: np.random.Generator) -> Array:
        """Draw log P(class), up to a constant, with one more row in each chosen class."""
        rows, draws = chosen.shape
        if self.fixed:
            return np.tile(self.log_prior(BAYES)[:, None], (rows, 1, draws))
        apart = log_gamma_draws(self.dirichlet.posterior[:, 0], draws, rng)
        joined = log(np.exp(apart) + rng.standard_exponential(draws))
        return np.where(chosen[:, None] == np.arange(len(self))[:, None], joined, apart)

    @cached_property
    def cumulants(self) -> Array:
        """Those of `draw`, apart and joined: (2, 3, classes)."""
        if not self.fixed:
            return gamma_cumulants(self.dirichlet.posterior.T, 1.0, 1.0)[0]
        return np.tile(np.vstack([self.log_prior(BAYES), np.zeros((2, len(self)))]), (2, 1, 1))

    def draw_probabilities(self, draws: int, rng: np.random.Generator, source: str) -> Array:
        if self.fixed:
            return np.tile(self.dirichlet.prior.T, (draws, 1))
        shapes = self.dirichlet.posterior if source == "posterior" else self.dirichlet.prior
        return self.dirichlet.draw_probabilities(shapes, draws, rng)[:, 0].T

    def log_evidence(self) -> float:
        if not self.fixed:
            return self.dirichlet.log_evidence()
        return float(self.counts[self.counts > 0] @ self.log_prior(BAYES)[self.counts > 0])


def _read_probabilities(given: Any) -> tuple[Array, Any]:
    series = as_series(given)
    labels = series.index if isinstance(series, pd.Series) else None
    values = np.array(given if labels is None else series.tolist())
    numbers = values.dtype.kind in "iuf" and values.ndim == 1
    if not (numbers and (values >= 0).all() and abs(values.sum() - 1) < 1e-6):
        raise ValueError(
            "class_prior must be a Dirichlet, or probabilities that are not negative and sum to 1; "
            f"got {shown(given)}."
        )
    return values / values.sum(), labels
