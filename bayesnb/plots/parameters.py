"""A parameter's prior against its posterior."""

from collections.abc import Sequence
from typing import Any

import numpy as np
from matplotlib.axes import Axes

from bayesnb.estimators.access import state_of
from bayesnb.families.interfaces import HasParameters, Marginal
from bayesnb.plots.canvas import GREY, INK, axes, colour, finish, handle, require
from bayesnb.plots.labels import brief
from bayesnb.priors.estimates import ESTIMATES
from bayesnb.results.explanation import class_position
from bayesnb.support.checks import listed, shown, unknown
from bayesnb.support.numerics import Array
from bayesnb.tables.table import Column

POINTS = 400
MARKS: dict[str, tuple[str, dict[str, Any]]] = {
    "mle": ("MLE", {"marker": "o", "markersize": 13, "markerfacecolor": "none"}),
    "map": ("MAP", {"marker": "D", "markersize": 5}),
    "map-constrained": ("MAP, constrained", {"marker": "x", "markersize": 9}),
}


def prior_posterior(
    model: Any,
    column: Column,
    parameter: Any = None,
    *,
    classes: Sequence[Any] | None = None,
    ax: Axes | None = None,
) -> Axes:
    """Draw one parameter's prior and each class's posterior, with the MLE and both MAPs marked.

    Parameters
    ----------
    model : a fitted NaiveBayes
    column : column name
    parameter : optional
        "mean", "variance" or "rate"; or a level, or one of the ten commonest words, for its
        probability. The default is the first that `summary` lists.
    classes : sequence of class labels, optional
        The default is all.
    ax : Axes, optional

    Examples
    --------
    >>> import bayesnb as bnb
    >>> model = bnb.NaiveBayes().fit(*bnb.datasets.load_credit())
    >>> bnb.plots.prior_posterior(model, "education", "S").get_xlabel()
    'P(S)'
    """
    require(model, "posterior", "prior_posterior", "a model with a closed-form posterior")
    term, name = one_column(model, column)
    marginal = _marginal(term, name, parameter)
    labels = model.classes_
    chosen = [class_position(labels, c) for c in (labels if classes is None else classes)]
    if not chosen:
        raise ValueError("classes must name at least one class.")
    points = {how: marginal.estimate(ESTIMATES[how]) for how in MARKS if _exists(term, how)}
    grid = _grid(marginal, chosen, list(points.values()))
    if len(grid) < 2:
        raise ValueError(f"Column {shown(name)} has only one level, so there is no density.")
    before, after = (each.pdf(grid[:, None]) for each in (marginal.prior, marginal.posterior))
    # A density can be unbounded at an edge. The MAP is never there, so it caps the height.
    heights = np.minimum(after.max(axis=0), 3 * marginal.posterior.pdf(points["map"]))
    top = 1.05 * max(heights[chosen].max(), np.median(before[:, chosen]))

    ax = axes(ax)
    shared = np.allclose(before[:, chosen], before[:, chosen[:1]])
    legend = [(handle(color=GREY, linestyle="--"), "prior")]
    for k in chosen[:1] if shared else chosen:
        ax.plot(grid, before[:, k], "--", color=GREY if shared else colour(k), gid="prior")
    for k in chosen:
        (curve,) = ax.plot(grid, after[:, k], color=colour(k), gid="posterior")
        ax.fill_between(grid, after[:, k], color=colour(k), alpha=0.12, linewidth=0)
        legend.append((curve, f"posterior, class {labels[k]}"))
        for how, values in points.items():
            height = min(marginal.posterior.pdf(values)[k], top)
            ax.plot(values[k], height, color=colour(k), clip_on=False, gid=how, **MARKS[how][1])
    legend += [(handle(color=INK, linestyle="", **MARKS[how][1]), MARKS[how][0]) for how in points]
    ax.set_ylim(0, 1.03 * top)
    return finish(ax, brief(name), brief(marginal.name), "density", legend)


def one_column(model: Any, column: Column) -> tuple[HasParameters, Column]:
    term, name = state_of(model).term_of(column)
    if name not in term.line_names:
        raise ValueError(f"Name one column of the group: {listed(term.columns)}.")
    return term, name


def _marginal(term: HasParameters, name: Column, parameter: Any) -> Marginal:
    marginals = {marginal.name: marginal for marginal in term.marginals(name)}
    if not marginals:
        raise ValueError(f"Column {shown(name)} has had no value.")
    if parameter is None:
        return next(iter(marginals.values()))
    for spelling in (f"P({parameter})", str(parameter)):
        if spelling in marginals:
            return marginals[spelling]
    raise unknown("parameter", parameter, list(marginals))


def _exists(term: HasParameters, estimate: str) -> bool:
    try:
        term.check(ESTIMATES[estimate])
    except ValueError:
        return False
    return True


def _grid(marginal: Marginal, chosen: list[int], points: list[Array]) -> Array:
    """Span the posteriors and the estimates, with extra points where a posterior is narrow."""
    posterior = marginal.posterior
    quantiles = posterior.ppf(np.linspace(0.002, 0.998, POINTS // 4)[:, None])[:, chosen]
    low, middle, high = posterior.ppf([[0.25], [0.5], [0.75]])[:, chosen]
    # Heavy tails are cut, or they would squeeze the rest into a corner.
    near = quantiles.clip(middle - 4 * (high - low), middle + 4 * (high - low))
    marked = np.append(near, [values[chosen] for values in points])
    first, last = np.nanmin(marked), np.nanmax(marked)
    least, most = (np.ravel(end)[0] for end in posterior.support())
    margin = 0.1 * (last - first)
    even = np.linspace(max(first - margin, least), min(last + margin, most), POINTS)
    grid = np.union1d(even, near)
    return grid[np.isfinite(posterior.pdf(grid[:, None])).all(axis=1)]
