"""How far each group was pulled toward the population."""

from typing import Any

import numpy as np
from matplotlib.axes import Axes

from bayesnb.plots.canvas import GREY, INK, axes_for_lines, colour, finish, handle
from bayesnb.plots.labels import brief
from bayesnb.results.explanation import class_position
from bayesnb.results.summary import CLASS_ROW
from bayesnb.support.checks import check_whole, unknown
from bayesnb.tables.table import Column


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
    frame, names = frame[frame["class"] == label], list(dict.fromkeys(frame["parameter"]))
    wanted = [n for n in names if parameter is None or n in (f"P({parameter})", str(parameter))]
    if not wanted:
        raise unknown("parameter", parameter, names)
    frame = frame[frame["parameter"] == wanted[0]]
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
        quantity = wanted[0]
    elif wanted[0].startswith("P("):
        quantity = f"P({brief(column)} = {brief(wanted[0][2:-1])})"
    else:
        quantity = f"{wanted[0]} {'' if wanted[0].endswith('of log') else 'of '}{brief(column)}"
    return finish(ax, title, quantity, legend=legend, named_lines=True)
