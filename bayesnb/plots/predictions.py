"""Figures of predictions: their intervals, and the columns and values behind them."""

from collections.abc import Sequence
from typing import Any

import numpy as np
import pandas as pd
from matplotlib.axes import Axes
from matplotlib.patches import Patch

from bayesnb.estimators.access import read_rows, state_of
from bayesnb.explain import PRIOR_LINE, class_position
from bayesnb.explain.solution import written
from bayesnb.plots.canvas import (
    FAINT,
    GREY,
    INK,
    axes_for_lines,
    brief,
    colour,
    finish,
    handle,
    require,
    style_of,
)
from bayesnb.priors.estimates import MLE
from bayesnb.support.checks import check_whole

# More would not be legible.
MOST_ROWS = 100


def intervals(
    model: Any,
    X: Any,
    target: Any = None,
    *,
    labels: Sequence[Any] | None = None,
    ci_prob: float = 0.9,
    draws: int | None = None,
    random_state: Any = None,
    ax: Axes | None = None,
) -> Axes:
    """Draw each row's probability as a point, and its credible interval as a segment.

    Parameters
    ----------
    model : a fitted model
    X : up to 100 rows
    target : class label, optional
        The default is each row's most probable class.
    labels : sequence, optional
        A name for each row. The default is the texts, a frame's index, or the positions.
    ci_prob, draws, random_state
        As for `predict_uncertainty`.
    ax : Axes, optional

    Examples
    --------
    >>> import bayesnb as bnb
    >>> X, y = bnb.datasets.load_penguins()
    >>> bnb.plots.intervals(bnb.NaiveBayes().fit(X, y), X[:5], "Gentoo").get_xlabel()
    'P(Gentoo)'
    """
    table, classes = read_rows(model, X), model.classes_
    if table.n_rows > MOST_ROWS:
        raise ValueError(f"X has {table.n_rows:,} rows, but at most {MOST_ROWS} can be drawn.")
    if labels is None and table.documents:
        labels = table.cells(table.columns[0])
    elif labels is None:
        labels = X.index if isinstance(X, pd.DataFrame) else range(table.n_rows)
    if len(labels) != table.n_rows:
        raise ValueError(f"labels has {len(labels)} names, but X has {table.n_rows} rows.")
    result = model.predict_uncertainty(table, ci_prob, draws, random_state)
    rows, picked = np.arange(table.n_rows), result.proba.argmax(axis=1)
    if target is not None:
        picked[:] = class_position(classes, target)

    ax = axes_for_lines(ax, list(labels))
    ends = result.lower[rows, picked], result.upper[rows, picked]
    colours = [colour(k) for k in picked]
    ax.hlines(rows, *ends, colors=colours, linewidth=4, alpha=0.45, gid="interval")
    legend = []
    for k in np.unique(picked):
        own = rows[picked == k]
        (dots,) = ax.plot(result.proba[own, k], own, linestyle="", gid="proba", **style_of(k))
        legend.append((dots, classes[k]))
    ax.set_xlim(-0.02, 1.02)
    ax.grid(axis="x", color=FAINT)
    ax.set_axisbelow(True)
    title = f"Predictions with {100 * ci_prob:g}% credible intervals"
    if target is None:
        return finish(ax, title, "P(most probable class)", "row", legend, named_lines=True)
    return finish(ax, title, f"P({brief(target)})", "row", named_lines=True)


def explanation(
    model: Any,
    row: Any,
    target: Any = None,
    against: Any = None,
    *,
    top: int = 12,
    ci_prob: float = 0.9,
    draws: int | None = None,
    random_state: Any = None,
    ax: Axes | None = None,
) -> Axes:
    """Draw one row's `explain` as bars, the largest first. The bars sum to the log odds.

    Each has its credible interval, except under "mle", which has no posterior.

    Parameters
    ----------
    model : a fitted model
    row : one row, as for `worked_solution`
    target, against, ci_prob, draws, random_state
        As for `explain`.
    top : int
        How many shares get a bar of their own. The others are added up in a last bar.
    ax : Axes, optional

    Examples
    --------
    >>> import bayesnb as bnb
    >>> model = bnb.NaiveBayes().fit(*bnb.datasets.load_credit())
    >>> bnb.plots.explanation(model, [0, 1, "D"]).get_title("left")
    'Class 1 against 0: log odds +0.48'
    """
    check_whole("top", top)
    table = state_of(model).read_row(row)
    lines = model.explain(
        table, target, against, ci_prob=ci_prob, draws=draws, random_state=random_state
    )
    sides = lines["target"].iloc[0], lines["against"].iloc[0]
    total = lines["log_odds"].sum(skipna=False)
    lines = lines.assign(name=_line_names(lines), size=lines["log_odds"].abs().fillna(np.inf))
    lines = lines.sort_values("size", ascending=False, kind="stable")
    if len(lines) > top + 1:
        rest = {"name": f"({len(lines) - top} others)", "log_odds": lines["log_odds"][top:].sum()}
        lines = pd.concat([lines[:top], pd.DataFrame([rest])])
    title = f"Class {brief(sides[0])} against {brief(sides[1])}: log odds {_signed(total)}"
    return _draw_shares(ax, lines, model, sides, ci_prob, title)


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
    model : a fitted NaiveBayes, Calibrated or Scorecard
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
    require(model, "scorecard", "scorecard", "a NaiveBayes, a Calibrated or a Scorecard")
    check_whole("top", top)
    card = model.scorecard(target, against, ci_prob=ci_prob)
    sides = card.attrs["target"], card.attrs["against"]
    title = f"Scorecard: class {brief(sides[0])} against {brief(sides[1])}"
    if len(card) > top + 1:
        title += f", the largest {top} of {len(card) - 1:,} lines"
        card = card.loc[[0, *sorted(card["log_odds"][1:].abs().nlargest(top).index)]]
    ax = _draw_shares(ax, card.assign(name=_line_names(card)), model, sides, ci_prob, title)
    for place in np.flatnonzero(np.diff(card["column"].factorize()[0])):
        ax.axhline(place + 0.5, color=FAINT, linewidth=0.8)
    return ax


def _draw_shares(
    ax: Axes | None,
    lines: pd.DataFrame,
    model: Any,
    sides: tuple[Any, Any],
    ci_prob: float,
    title: str,
) -> Axes:
    """Draw named lines as bars, each in the colour of the class that it favours."""
    shares, lower, upper = lines[["log_odds", "lower", "upper"]].to_numpy().T
    # The intervals are the posterior's. An MLE uses no prior, so they would not be about its bars.
    has_intervals = getattr(model, "estimate", None) != MLE.name
    figures = np.abs([shares, lower, upper] if has_intervals else [shares])
    edge = 1.3 * (figures[np.isfinite(figures)].max(initial=0) or 1.0)

    ax = axes_for_lines(ax, list(lines["name"]))
    places, widths = np.arange(len(lines)), np.nan_to_num(shares, posinf=edge, neginf=-edge)
    fills = [colour(class_position(model.classes_, side)) for side in sides]
    ax.barh(places, widths, 0.7, color=np.where(widths >= 0, *fills), alpha=0.75)
    ax.axvline(0, color=GREY, linewidth=0.8)
    for place in np.flatnonzero(~np.isfinite(shares)).tolist():
        side = "right" if shares[place] > 0 else "left"
        ax.text(widths[place], place, f" {_signed(shares[place])} ", ha=side, va="center")
    ax.use_sticky_edges = False
    legend: list[tuple[Any, str]] = [
        (Patch(color=fill, alpha=0.75), f"for {side}")
        for fill, side in zip(fills, sides, strict=True)
    ]
    if has_intervals:
        ax.hlines(places, lower, upper, color=INK, linewidth=1.2, gid="interval")
        legend.append((handle(color=INK, linewidth=1.2), f"{100 * ci_prob:g}% interval"))
    return finish(ax, title, "share of the log odds", legend=legend, named_lines=True)


def _signed(value: float) -> str:
    return "undefined" if np.isnan(value) else f"{value:+.2f}".replace("inf", "∞").replace("-", "−")


def _line_names(lines: pd.DataFrame) -> list[str]:
    """Name each line. Where a model has only one column, such as a text, its words are enough."""
    alone = len(set(lines["column"]) - {PRIOR_LINE}) == 1 and len(lines) > 2
    names = []
    for column, value in zip(lines["column"], lines["value"], strict=True):
        if column == PRIOR_LINE:
            names.append(PRIOR_LINE)
        else:
            cell = written(value)
            names.append(cell if alone else f"{brief(column, 26)} = {cell}")
    return names
