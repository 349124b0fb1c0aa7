"""What a column that a row lacks might turn out to hold, and how likely that is in each class."""

from functools import singledispatch
from typing import Any, NamedTuple

import numpy as np
from scipy import stats
from scipy.special import ndtr, stdtr, stdtrit

from bayesnb.families.categorical import CategoricalTerm
from bayesnb.families.gaussian import GaussianTerm
from bayesnb.families.hurdle import HurdleTerm
from bayesnb.families.log_normal import LogNormalTerm
from bayesnb.families.multinomial import MultinomialTerm
from bayesnb.families.multivariate_gaussian import MultivariateGaussianTerm
from bayesnb.families.poisson import PoissonTerm
from bayesnb.families.text import TextTerm
from bayesnb.priors.estimates import Estimate
from bayesnb.priors.normal_model import LogDensity
from bayesnb.support.indexing import as_objects
from bayesnb.support.numerics import Array, divide
from bayesnb.tables.table import Table

# Quantiles reach this many Normal deviations into each tail.
REACH = 4.5
# A Student-t with this many degrees of freedom stands for a Normal.
NORMAL = 1e9
LONGEST_TEXT = 500


class Outcomes(NamedTuple):
    """Values, and P(value | class, the rest of the row) as (values, classes).

    A number stands for a narrow interval, and None for an empty cell that is evidence.
    """

    values: Array
    mass: Array


class Setting(NamedTuple):
    """The row so far, how many values to aim for, and the training rows' weight."""

    row: Table
    estimate: Estimate
    points: int
    learned: float


@singledispatch
def outcomes(term: Any, j: int, setting: Setting) -> Outcomes:
    """List the outcomes of a term's column number j."""
    raise TypeError(f"The values of {term.family!r} cannot be listed.")


def _certain(n_classes: int) -> Outcomes:
    return Outcomes(np.array([np.nan]), np.ones((1, n_classes)))


@outcomes.register
def _levels(term: CategoricalTerm, j: int, setting: Setting) -> Outcomes:
    if not len(levels := term.levels[j]):
        return _certain(term.n_classes)
    table = term.cached(term.dirichlet.probabilities, setting.estimate)
    return Outcomes(levels.decode(np.arange(len(levels))), table[term.dirichlet.cells_of(j)])


def _shares(points: int, n_classes: int) -> Array:
    """Choose each class's quantiles, as a column."""
    return ndtr(np.linspace(-REACH, REACH, max(8, points // n_classes)))[:, None]


def _student(freedom: Array, centre: Array, scale: Array, points: int) -> Outcomes:
    """Cut the line at every class's quantiles. The intervals' probabilities are exact."""
    edges = np.unique(centre + scale * stdtrit(freedom, _shares(points, len(centre))))
    edges = edges[:: max(1, len(edges) // points)]
    below = stdtr(freedom, (edges[:, None] - centre) / scale)
    values = np.concatenate([edges[:1], (edges[1:] + edges[:-1]) / 2, edges[-1:]])
    return Outcomes(values, np.diff(below, axis=0, prepend=0, append=1).clip(min=0))


def _predictive(term: GaussianTerm, estimate: Estimate) -> LogDensity:
    if estimate.uses_prior:
        return term.cached(term.posterior.predictive, estimate)
    return LogDensity.normal(*term.sample.maximum_likelihood(term.variance_floor))


@outcomes.register
def _numbers(term: GaussianTerm, j: int, setting: Setting) -> Outcomes:
    if not term.active[j]:
        return _certain(term.n_classes)
    law = _predictive(term, setting.estimate)
    freedom = -2 * law.power[j] - 1 if law.heavy_tailed else np.full(term.n_classes, NORMAL)
    precision = law.slope[j] * (freedom if law.heavy_tailed else 1)
    values, mass = _student(freedom, law.centre[j], precision**-0.5, setting.points)
    values = term.units[0][j] + term.units[1][j] * values
    return Outcomes(
        np.exp(values.clip(-690, 690)) if isinstance(term, LogNormalTerm) else values, mass
    )


@outcomes.register
def _in_a_block(term: MultivariateGaussianTerm, j: int, setting: Setting) -> Outcomes:
    if j not in term.active:
        return _certain(term.n_classes)
    estimate, i = setting.estimate, term.active.searchsorted(j)
    law = (
        term.posterior
        if estimate.uses_prior
        else term.sample.maximum_likelihood(term.variance_floor)
    )
    x = term.encoded(setting.row)[0, :-1]
    known = np.flatnonzero(~np.isnan(x))
    gap, link = x[known] - law.mu[:, known], law.psi[:, known, i]
    solved = np.linalg.solve(law.psi[:, known][:, :, known], np.stack([gap, link], axis=2))
    centre = law.mu[:, i] + (link * solved[..., 0]).sum(axis=1)
    spread = (law.psi[:, i, i] - (link * solved[..., 1]).sum(axis=1)).clip(1e-12 * law.psi[:, i, i])
    if estimate.averages:
        freedom = law.freedom + len(known)
        spread *= (1 + 1 / law.kappa + (gap * solved[..., 0]).sum(axis=1)) / freedom
    else:
        freedom, spread = np.full(len(centre), NORMAL), spread / law.mode_divisor(estimate, len(x))
    values, mass = _student(freedom, centre, np.sqrt(spread), setting.points)
    values = term.units[0][i] + term.units[1][i] * values
    if scale := (term.family.asinh or {}).get(term.columns[j]):
        values = scale * np.sinh(values.clip(-600, 600))
    return Outcomes(values, mass)


def _whole_numbers(law: Any, arguments: tuple[Array, ...], points: int) -> Outcomes:
    """List every likely count or, where they are too many, runs of them."""
    edges = np.unique(law.ppf(_shares(points, len(arguments[0])), *arguments))
    if edges[-1] < points:
        edges = np.arange(edges[-1] + 1)
    below = law.cdf(edges[:, None], *arguments)
    values = np.concatenate([edges[:1], np.ceil((edges[1:] + edges[:-1]) / 2), edges[-1:] + 1])
    return Outcomes(values, np.diff(below, axis=0, prepend=0, append=1).clip(min=0))


@outcomes.register
def _events(term: PoissonTerm, j: int, setting: Setting) -> Outcomes:
    if setting.estimate.averages:
        shape, rate = (parameter[j] for parameter in term.posterior)
        return _whole_numbers(stats.nbinom, (shape, rate / (rate + 1)), setting.points)
    # log P(0) is minus the rate.
    rate = -term.log_predictive(np.zeros((1, len(term.columns))), setting.estimate)[0, j]
    return _whole_numbers(stats.poisson, (rate.clip(min=0),), setting.points)


@outcomes.register
def _hurdle(term: HurdleTerm, j: int, setting: Setting) -> Outcomes:
    (other, at), rest = outcomes(term.gate, j, setting).mass, outcomes(term.rest, j, setting)
    values = as_objects([term.family.at, *rest.values.tolist()])
    return Outcomes(values, np.vstack([at, other * rest.mass]))


def _length(term: MultinomialTerm, setting: Setting) -> float:
    """The model has no law for a row's length, so it is taken as Poisson about the usual one."""
    return float(divide(term.dirichlet.totals.sum(), setting.learned))


@outcomes.register
def _one_count(term: MultinomialTerm, j: int, setting: Setting) -> Outcomes:
    share = term.cached(term.dirichlet.probabilities, setting.estimate)[j]
    return _whole_numbers(stats.poisson, (share * _length(term, setting),), setting.points)


@outcomes.register
def _texts(term: TextTerm, j: int, setting: Setting) -> Outcomes:
    """Texts are too many to list, so each class writes some, from a fixed seed."""
    if not len(term.counts):
        return _certain(term.n_classes)
    words, rng = as_objects(term.statistics.words), np.random.default_rng(0)
    each = max(8, setting.points // term.n_classes)
    lengths = rng.poisson(min(_length(term, setting), LONGEST_TEXT), each)
    texts = [
        text.tolist()
        for shares in term.cached(term.dirichlet.probabilities, setting.estimate).T
        for text in np.split(rng.choice(words, lengths.sum(), p=shares), lengths.cumsum()[:-1])
    ]
    mass = np.eye(term.n_classes).repeat(each, axis=0) / each
    return Outcomes(np.fromiter(texts, dtype=object), mass)
