"""Figures of what a model makes of its columns: their importance, and each value's share."""

from typing import Any

import numpy as np
from matplotlib.axes import Axes

from bayesnb.estimators.access import state_of
from bayesnb.plots.canvas import FAINT, axes_for_lines, colour, finish, require
from bayesnb.plots.labels import brief
from bayesnb.plots.rows import draw_shares, line_names
from bayesnb.support.checks import check_whole


def importances(model: Any, *, top: int = 20, ax: Axes | None = None) -> Axes:
    """Draw `feature_importances_` as bars, the largest first.

    Parameters
    ----------
    model : a fitted model
    top : int
        How many columns get a bar of their own. The others are added up in a last bar.
    ax : Axes, optional

    Examples
    --------
    >>> import bayesnb as bnb
    >>> model = bnb.NaiveBayes().fit(*bnb.datasets.load_penguins())
    >>> len(bnb.plots.importances(model).patches)
    6
    """
    check_whole("top", top)
    sizes, columns = model.feature_importances_, state_of(model).schema.columns
    order = np.argsort(-sizes, kind="stable")
    shown, rest = np.split(order, [top if len(order) > top + 1 else top + 1])
    names, widths = [columns[j] for j in shown], sizes[shown]
    if len(rest):
        names, widths = [*names, f"({len(rest):,} others)"], np.append(widths, sizes[rest].sum())
    ax = axes_for_lines(ax, names)
    ax.barh(np.arange(len(names)), widths, 0.7, color=colour(0), alpha=0.75)
    ax.grid(axis="x", color=FAINT)
    ax.set_axisbelow(True)
    return finish(ax, "How much each column moves the log odds", "importance", named_lines=True)


def scorecard(
    model: Any,
    target: Any = None,
    against: Any = None,
    *,
    top: int = 30,
    ci_prob: float = 0.9,
    ax: Axes | None = None,
) -> Axes:
    """Draw the lines of `scorecard` as bars, with their intervals.

    Parameters
    ----------
    model : a fitted NaiveBayes or Calibrated
    target, against, ci_prob
        As for `scorecard`.
    top : int
        How many lines to draw beside the prior's. The largest are kept, in the scorecard's order.
    ax : Axes, optional

    Examples
    --------
    >>> import bayesnb as bnb
    >>> model = bnb.NaiveBayes().fit(*bnb.datasets.load_credit())
    >>> bnb.plots.scorecard(model).get_title("left")
    'Scorecard: class 1 against 0'
    """
    require(model, "scorecard", "scorecard", "a NaiveBayes or a Calibrated")
    check_whole("top", top)
    card = model.scorecard(target, against, ci_prob=ci_prob)
    sides = card.attrs["target"], card.attrs["against"]
    title = f"Scorecard: class {brief(sides[0])} against {brief(sides[1])}"
    if len(card) > top + 1:
        title += f", the largest {top} of {len(card) - 1:,} lines"
        card = card.loc[[0, *sorted(card["log_odds"][1:].abs().nlargest(top).index)]]
    ax = draw_shares(ax, card.assign(name=line_names(card)), model, sides, ci_prob, title)
    for place in np.flatnonzero(np.diff(card["column"].factorize()[0])):
        ax.axhline(place + 0.5, color=FAINT, linewidth=0.8)
    return ax
