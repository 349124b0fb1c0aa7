"""Where in a plane each class wins, and how sure the model is of its parameters there."""

from collections.abc import Sequence
from typing import Any

import numpy as np
import pandas as pd
from matplotlib.axes import Axes
from matplotlib.colors import LinearSegmentedColormap, ListedColormap, to_rgba_array

from bayesnb.estimators.access import read_rows, state_of
from bayesnb.plots.canvas import INK, axes, brief, colour, finish, handle, style_of
from bayesnb.state import State
from bayesnb.support.checks import check_whole, listed, shown, unknown
from bayesnb.support.numerics import Array
from bayesnb.tables import Column, Table
from bayesnb.tables.target import labelled_rows

# The share of a class's colour in its region. The rest is white.
TINT = 0.22
SHADE = LinearSegmentedColormap.from_list("epistemic", [(0, 0, 0, 0), (0, 0, 0, 0.6)])
# A floor on the scale, in nats, so that a trace of uncertainty is not drawn as a dark one.
LEAST_DARKEST = 0.1


def decision_regions(
    model: Any,
    X: Any,
    y: Any = None,
    columns: Sequence[Column] | None = None,
    *,
    resolution: int = 80,
    draws: int | None = None,
    random_state: Any = None,
    ax: Axes | None = None,
) -> Axes:
    """Tint a plane by the predicted class, and darken it by the epistemic uncertainty.

    Parameters
    ----------
    model : a fitted model
    X, y : rows to draw as points, and optionally their classes
        The rows set the plane's extent.
    columns : pair of continuous columns, optional
        Needed unless the model has just two. All other columns count as missing.
    resolution : int
        Grid points along each side.
    draws, random_state
        As for `predict_uncertainty`.
    ax : Axes, optional

    Examples
    --------
    >>> import bayesnb as bnb
    >>> X, y = bnb.datasets.load_penguins()
    >>> pair = ["bill_length_mm", "bill_depth_mm"]
    >>> bnb.plots.decision_regions(bnb.NaiveBayes().fit(X, y), X, y, pair, resolution=20)
    <Axes: ...>
    """
    check_whole("resolution", resolution, least=2)
    table, state, classes = read_rows(model, X), state_of(model), model.classes_
    pair = _pair(columns, state)
    values = table.numbers(pair)
    across, up = (
        _span(v, c, state.term_of(c)[0].has_unseen, resolution)
        for v, c in zip(values.T, pair, strict=True)
    )
    grid = pd.DataFrame(
        np.nan, range(resolution**2), pd.Index(state.schema.columns, tupleize_cols=False)
    )
    grid[pair[0]], grid[pair[1]] = (side.ravel() for side in np.meshgrid(across, up))
    result = model.predict_uncertainty(grid, draws=draws, random_state=random_state)
    proba = result.proba.reshape(resolution, resolution, -1)
    epistemic = result.epistemic.reshape(resolution, resolution)

    ax = axes(ax, height=5.2)
    colours = to_rgba_array([colour(k) for k in range(len(classes))])
    tints = ListedColormap(1 - TINT * (1 - colours))
    scale: dict[str, Any] = {"cmap": tints, "vmin": -0.5, "vmax": len(classes) - 0.5}
    ax.pcolormesh(across, up, proba.argmax(axis=2), gid="class", **scale)
    darkest = max(epistemic.max(), LEAST_DARKEST)
    shade = ax.pcolormesh(across, up, epistemic, cmap=SHADE, vmin=0, vmax=darkest, gid="epistemic")
    for k in range(len(classes)):
        lead = proba[..., k] - np.delete(proba, k, axis=2).max(axis=2, initial=0)
        if lead.min() < 0 < lead.max():
            ax.contour(across, up, lead, [0], colors=INK, linewidths=0.9)
    _scatter(ax, table, values, y, classes)
    ax.figure.colorbar(
        shade, ax=ax, location="bottom", shrink=0.6, aspect=30, label="epistemic uncertainty (nats)"
    )
    legend = [(handle(linestyle="", **style_of(k)), label) for k, label in enumerate(classes)]
    return finish(ax, "Decision regions", brief(pair[0]), brief(pair[1]), legend)


def _pair(columns: Sequence[Column] | None, state: State) -> list[Column]:
    families, known = state.families(), list(state.schema.columns)
    pair = list(known if columns is None else columns)
    if isinstance(columns, str) or len(pair) != 2 or pair[0] == pair[1]:
        raise ValueError(f"columns must name two of {listed(known)}; got {shown(columns)}.")
    for column in pair:
        if column not in known:
            raise unknown("column", column, known)
        if not any(term.is_continuous for term in state.parts() if column in term.columns):
            raise ValueError(
                f"Column {shown(column)} is {families[column] or 'empty'}, but an axis must be "
                "continuous, as under Gaussian, LogNormal or Binned."
            )
    return pair


def _span(values: Array, column: Column, logarithmic: bool, points: int) -> Array:
    if np.isnan(values).all():
        raise ValueError(f"Column {shown(column)} has no value in X.")
    low, high = np.nanmin(values), np.nanmax(values)
    margin = 0.25 * (high - low) or 1.0
    # A log scale has nothing to say at or below 0.
    least = high / points / 10 if logarithmic and high > 0 else -np.inf
    return np.linspace(max(low - margin, least), high + margin, points)


def _scatter(ax: Axes, table: Table, values: Array, y: Any, classes: Array) -> None:
    outline: dict[str, Any] = {"s": 28, "edgecolors": "white", "linewidths": 0.6, "zorder": 3}
    if y is None:
        ax.scatter(values[:, 0], values[:, 1], color=INK, **outline)
        return
    codes = labelled_rows(table, y, None)[1].among(classes).codes
    for k in np.unique(codes):
        ax.scatter(values[codes == k, 0], values[codes == k, 1], **style_of(k), **outline)
