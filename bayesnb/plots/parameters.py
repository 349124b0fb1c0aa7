"""A parameter's prior against its posterior, and each group's against the population's."""

from collections.abc import Sequence
from typing import Any

import numpy as np
from matplotlib.axes import Axes

from bayesnb.estimators.access import state_of
from bayesnb.explain import class_position
from bayesnb.explain.summary import CLASS_ROW
from bayesnb.families.contract import FamilyTerm, Marginal
from bayesnb.plots.canvas import (
    GREY,
    INK,
    axes,
    axes_for_lines,
    brief,
    colour,
    finish,
    handle,
    require,
)
from bayesnb.priors.estimates import ESTIMATES
from bayesnb.support.checks import check_whole, listed, shown, unknown
from bayesnb.support.numerics import Array
from bayesnb.tables import Column

# Along a density's curve.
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


def one_column(model: Any, column: Column) -> tuple[FamilyTerm, Column]:
    term, name = state_of(model).term_of(column)
    if name not in term.line_names:
        raise ValueError(f"Name one column of the group: {listed(term.columns)}.")
    return term, name


def _marginal(term: FamilyTerm, name: Column, parameter: Any) -> Marginal:
    marginals = {marginal.name: marginal for marginal in term.marginals(name)}
    if not marginals:
        raise ValueError(f"Column {shown(name)} has had no value.")
    return marginals[_parameter_name(parameter, list(marginals))]


def _parameter_name(parameter: Any, names: list[str]) -> str:
    for name in names if parameter is None else (f"P({parameter})", str(parameter)):
        if name in names:
            return name
    raise unknown("parameter", parameter, names)


def _exists(term: FamilyTerm, estimate: str) -> bool:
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


def pooling(
    model: Any,
    column: Column = CLASS_ROW,
    parameter: Any = None,
    *,
    target: Any = None,
    ci_prob: float = 0.9,
    top: int = 30,
    ax: Axes | None = None,
) -> Axes:
    """Draw one parameter in each group: from the group's rows alone, and as the model has it.

    Parameters
    ----------
    model : an MCMCNaiveBayes fitted with `group`
    column : column name, optional
        The default is the class shares.
    parameter : optional
        "mean", "deviation" or "rate"; or a level, for its probability. The default is the first
        that `summary` lists.
    target : class label, optional
        The class whose parameter is drawn. The default is the last.
    ci_prob : float
    top : int
        The most groups to draw. They are spread evenly from the lowest estimate to the highest.
    ax : Axes, optional

    Examples
    --------
    >>> import bayesnb as bnb
    >>> X, y = bnb.datasets.load_penguins()
    >>> model = bnb.MCMCNaiveBayes(group="island", draws=500, tune=200, random_state=0)
    >>> bnb.plots.pooling(model.fit(X[["island"]], y), target="Adelie").get_xlabel()
    'P(class)'
    """
    check_whole("top", top)
    if getattr(model, "group", None) is None:
        raise TypeError(f"pooling needs an MCMCNaiveBayes with a group; got {model!r}.")
    frame = model.summary(ci_prob)
    varying = list(dict.fromkeys(frame["column"][frame["pull"].notna()]))
    if column not in varying:
        raise unknown("column that varies by group", column, varying)
    label = model.classes_[-1 if target is None else class_position(model.classes_, target)]
    frame = frame[[name == column for name in frame["column"]]]
    wanted = _parameter_name(parameter, list(dict.fromkeys(frame["parameter"])))
    frame = frame[(frame["class"] == label) & (frame["parameter"] == wanted)]
    population, groups = frame.iloc[0], frame.iloc[1:].sort_values("estimate")
    groups = groups.iloc[np.linspace(0, len(groups) - 1, min(top, len(groups))).round().astype(int)]

    ax, places = axes_for_lines(ax, list(groups["group"])), np.arange(len(groups))
    band = ax.axvspan(population["lower"], population["upper"], color=GREY, alpha=0.12, linewidth=0)
    usual = ax.axvline(population["estimate"], color=GREY, linestyle="--")
    ax.hlines(places, groups["lower"], groups["upper"], color=colour(0), alpha=0.3, linewidth=5)
    ax.hlines(places, groups["alone"], groups["estimate"], color=INK, linewidth=0.8)
    (alone,) = ax.plot(groups["alone"], places, "o", color=INK, markerfacecolor="white")
    (pooled,) = ax.plot(groups["estimate"], places, "o", color=colour(0))
    legend = [
        (alone, "its rows alone"),
        (pooled, "partly pooled"),
        (handle(color=colour(0), alpha=0.3, linewidth=5), f"{ci_prob:.0%} interval"),
        (usual, "population"),
        (band, f"population's {ci_prob:.0%} interval"),
    ]
    subject = "Share of" if column == CLASS_ROW else f"{brief(column)} in"
    title = f"{subject} class {brief(label)}, by {brief(model.group)}"
    if column == CLASS_ROW:
        quantity = wanted
    elif wanted.startswith("P("):
        quantity = f"P({brief(column)} = {brief(wanted[2:-1])})"
    else:
        quantity = f"{wanted} {'' if wanted.endswith('of log') else 'of '}{brief(column)}"
    return finish(ax, title, quantity, legend=legend, named_lines=True)
