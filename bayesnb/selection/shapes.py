"""Choose a family for each column of numbers on its own."""

from collections.abc import Callable
from dataclasses import replace
from functools import partial
from typing import Any, NamedTuple

import numpy as np
from scipy.special import betaln, xlogy

from bayesnb.families import Family, by_family
from bayesnb.families.dirichlet.binned import Binned
from bayesnb.families.dirichlet.categorical import Categorical
from bayesnb.families.hurdle import Hurdle
from bayesnb.families.normal.gaussian import Gaussian
from bayesnb.families.normal.log_normal import LogNormal
from bayesnb.selection.trials import Choice, Trials
from bayesnb.support.numerics import Array
from bayesnb.tables import Column
from bayesnb.tables.target import Target

# Tuned defaults, with no derivation. benchmarks/quality.py judges them.
# A column of at most this many different numbers is read as levels.
MOST_LEVELS = 6
# Where asinh turns from linear to logarithmic, as a share of a column's median size.
ASINH_SCALE = 0.3
# A value is a spike if it holds this share of the rows, and this many times the next value's.
SPIKE_SHARE, SPIKE_RATIO = 0.2, 3.0
# In nats: what a less plain family must gain. It is a Bayes factor of 20.
MARGIN = 3.0


class Values(NamedTuple):
    """A column's distinct values with their weights, and the value that is a spike, if any."""

    distinct: Array
    mass: Array
    spike: float | None

    @classmethod
    def of(cls, x: Array, weights: Array) -> "Values":
        present = ~np.isnan(x)
        distinct, which = np.unique(x[present], return_inverse=True)
        mass = np.bincount(which, weights[present])
        second, first = np.sort(np.append(mass, [0, 0]))[-2:]
        is_spike = first >= max(SPIKE_SHARE * mass.sum(), SPIKE_RATIO * second, 4)
        return cls(distinct, mass, float(distinct[mass.argmax()]) if is_spike else None)

    @property
    def are_few(self) -> bool:
        return 1 < len(self.distinct) <= min(MOST_LEVELS, self.mass.sum() / 4)

    def without_spike(self) -> "Values":
        kept = self.distinct != self.spike
        return Values(self.distinct[kept], self.mass[kept], None)

    def gain_from(self, changed: Array, log_slopes: Array) -> float:
        """Give the log Bayes factor, to leading order, of a Normal on transformed values."""
        if len(self.distinct) < 3:
            return 0.0
        variances = [self._variance(x / np.abs(x).max()) for x in (self.distinct, changed)]
        if min(variances) < 1e-24:
            return 0.0
        rescaling = np.log(np.abs(self.distinct).max() / np.abs(changed).max())
        ratio = np.log(variances[0] / variances[1]) / 2 + rescaling
        return float(self.mass.sum() * ratio + self.mass @ log_slopes)

    def _variance(self, x: Array) -> float:
        return self.mass @ (x - self.mass @ x / self.mass.sum()) ** 2


def choose_shapes(
    trials: Trials, values: dict[Column, Values], can_log: Callable[[Column, float | None], bool]
) -> tuple[dict[Column, Choice], dict[Column, Array]]:
    """Return each column's choice, and its leave-one-out scores under that."""
    choices = {c: _smooth_shape(each, partial(can_log, c)) for c, each in values.items()}
    scores: dict[Column, Array] = {}
    for group in by_family({column: choice.family for column, choice in choices.items()}):
        scores |= trials.scores(*group)
    varied = [c for c, each in values.items() if len(each.distinct) > 1 and not each.are_few]
    for column, binned in trials.scores(Binned(), varied).items():
        if (gain := trials.loss(scores[column]) - trials.loss(binned)) > MARGIN:
            smooth = choices[column].family
            reason = f"bins predict the class better than {smooth}, by {gain:.1f} nats"
            choices[column], scores[column] = Choice(Binned(), reason), binned
    return choices, scores


def _smooth_shape(values: Values, can_log: Callable[[float | None], bool]) -> Choice:
    if len(values.distinct) == 1:
        # A bell curve would be so narrow that the first other value made the column decide alone.
        return Choice(Categorical(), "it has only one value so far")
    if values.are_few:
        return Choice(Categorical(), f"it has only {len(values.distinct)} values")
    rest = values.without_spike()
    choice = Choice(Gaussian(), "no other shape fits it clearly better")
    if len(rest.distinct) > 2 and rest.distinct[0] > 0:
        gain = rest.gain_from(logs := np.log(rest.distinct), -logs)
        if gain > MARGIN and can_log(values.spike):
            choice = Choice(LogNormal(), f"a log scale fits it better, by {gain:.1f} nats")
    if values.spike is None:
        return choice
    reason = f"{values.mass.max() / values.mass.sum():.0%} of its values are {values.spike:g}"
    return Choice(Hurdle(choice.family, values.spike), reason)


def asinh_scale(values: Values) -> float | None:
    """Give a scale beyond which a column is better read as a logarithm, if there is one."""
    size = np.abs(values.distinct)
    if len(size) < 3:
        return None
    mass = values.mass * (size > 0)
    scale = float(np.quantile(size, 0.5, weights=mass, method="inverted_cdf"))
    scale = float(f"{scale * ASINH_SCALE:.2g}")
    if size.max() >= scale * 1e300:  # The ratio would overflow.
        return None
    changed = np.arcsinh(values.distinct / scale)
    return scale if values.gain_from(changed, -np.log(np.hypot(size, scale))) > MARGIN else None


def missingness_evidence(missing: Array, target: Target) -> float:
    """Give the log Bayes factor for a cell's being empty at a different rate in each class."""
    empty = target.sums(missing[:, None] * 1.0)[0]
    filled = (target.totals() - empty).clip(min=0)
    # The classes' rates are centred on the common one, so that many classes cost little.
    a, b = 4 * np.array([empty.sum(), filled.sum()]).clip(min=0.5) / target.totals().sum()
    together = xlogy(empty.sum(), a / (a + b)) + xlogy(filled.sum(), b / (a + b))
    return float((betaln(a + empty, b + filled) - betaln(a, b)).sum() - together)


def with_missing_as_evidence(family: Any) -> Family:
    return replace(family, missing="level") if hasattr(family, "missing") else Hurdle(family, None)
