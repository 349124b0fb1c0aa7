"""Figures that judge a model: against other estimates, held-out rows, or its own simulations."""

from collections.abc import Mapping
from typing import Any

import numpy as np
import pandas as pd
from matplotlib.axes import Axes

from bayesnb.estimators import comparison
from bayesnb.estimators.access import read_rows
from bayesnb.families.counted import CountedTerm
from bayesnb.plots.canvas import (
    GREY,
    INK,
    axes,
    axes_for_lines,
    colour,
    finish,
    handle,
    require,
    style_of,
)
from bayesnb.plots.labels import brief
from bayesnb.plots.parameters import one_column
from bayesnb.results.factors import written
from bayesnb.support.checks import check_choice, check_whole, shown
from bayesnb.support.numerics import Array, divide
from bayesnb.tables.table import Column, Table
from bayesnb.tables.target import find_labels, read_target

MOST_LEVELS = 15
# Estimates often coincide, so each has its own dashes, and a smaller marker than the one beneath.
DASHES = (":", "--", "-.", "-")


def learning_curve(
    table: pd.DataFrame, measure: str = "log_loss", *, ax: Axes | None = None
) -> Axes:
    """Draw each estimate's held-out score against the number of training rows.

    Bands are one standard error either way. An infinite score is marked ∞ along the top.

    Parameters
    ----------
    table : DataFrame
        What `compare_estimates` returned, given `train_sizes`.
    measure : {"log_loss", "brier", "accuracy", "calibration_error", "zero_probability", ...}
        One of the table's measures.
    ax : Axes, optional

    Examples
    --------
    >>> import bayesnb as bnb
    >>> table = bnb.compare_estimates(*bnb.datasets.load_penguins(), train_sizes=[10, 100])
    >>> bnb.plots.learning_curve(table, "brier").get_ylabel()
    'brier'
    """
    if not isinstance(table, pd.DataFrame) or "train_size" not in table:
        raise TypeError(f"table must be what compare_estimates returns; got {shown(table)}.")
    measures = [name for name in table if name != "train_size" and not name.endswith("_se")]
    check_choice("measure", measure, measures)
    ax, legend, marked = axes(ax), [], 0
    for k, estimate in enumerate(table.index.unique()):
        lines = table.loc[[estimate]].sort_values("train_size")
        sizes, scores = lines["train_size"].to_numpy(), lines[measure].to_numpy()
        finite = np.where(np.isinf(scores), np.nan, scores)
        style: dict[str, Any] = style_of(k) | {"linestyle": DASHES[k % 4], "markersize": 8 - k % 4}
        legend.append((ax.plot(sizes, finite, gid=estimate, **style)[0], estimate))
        if f"{measure}_se" in lines:
            error = lines[f"{measure}_se"].to_numpy()
            band = finite - error, finite + error
            ax.fill_between(sizes, *band, color=colour(k), alpha=0.12, lw=0)
        for size in sizes[np.isinf(scores)]:
            place: dict[str, Any] = {"transform": ax.get_xaxis_transform(), "ha": "center"}
            ax.text(size, 0.94 - 0.06 * marked, "∞", color=colour(k), fontsize=15, **place)
        marked += bool(np.isinf(scores).any())
    bottom, top = ax.get_ylim()
    ax.set_ylim(bottom, top + 0.08 * marked * (top - bottom))
    sizes = np.unique(table["train_size"])
    ax.set_xscale("log")
    ax.set_xlim(sizes[0] / 1.2, sizes[-1] * 1.2)
    ticks = sizes[:: 1 + (len(sizes) - 1) // 8]
    ax.set_xticks(ticks, [f"{size:,}" for size in ticks])
    ax.minorticks_off()
    return finish(ax, "Held-out score", "training rows", measure.replace("_", " "), legend)


def reliability(model: Any, X: Any, y: Any, *, ax: Axes | None = None) -> Axes:
    """Draw how often the top class is right against the probability that it was given.

    Rows fall into ten bins, and a marker's area follows its bin's share of the rows. Points below
    the diagonal mean overconfidence.

    Parameters
    ----------
    model : a fitted classifier, or a dict of them by name
        scikit-learn's will do.
    X, y : rows that the models were not fitted on
    ax : Axes, optional

    Examples
    --------
    >>> import bayesnb as bnb
    >>> X, y = bnb.datasets.load_penguins()
    >>> bnb.plots.reliability(bnb.NaiveBayes().fit(X[::2], y[::2]), X[1::2], y[1::2])
    <Axes: ...>
    """
    models = model if isinstance(model, Mapping) else {type(model).__name__: model}
    if not models:
        raise ValueError("model is an empty dict; give at least one model.")
    bins = {name: _bins(each, X, y) for name, each in models.items()}
    ax = axes(ax, 6.4, 4.4)
    diagonal = ax.axline((0, 0), (1, 1), color=GREY, linestyle="--", linewidth=1)
    legend: list[tuple[Any, Any]] = [(diagonal, "ideal")]
    for k, (name, (rows, claimed, observed)) in enumerate(bins.items()):
        ax.plot(claimed, observed, color=colour(k), linewidth=1, gid="reliability")
        ax.scatter(claimed, observed, 12 + 250 * rows / rows.sum(), alpha=0.6, lw=0, **style_of(k))
        legend.append((handle(**style_of(k)), name))
    left, bottom = np.floor(10 * np.hstack(list(bins.values()))[1:].min(axis=1)) / 10 - 0.03
    ax.set(xlim=(left, 1.04), ylim=(min(left, bottom), 1.04))
    return finish(ax, "Reliability", "probability given to the top class", "share right", legend)


def _bins(model: Any, X: Any, y: Any) -> Array:
    """Return the rows, mean confidence and accuracy of each bin that has rows."""
    proba = model.predict_proba(X)
    target = read_target(y, None, len(proba))[0]
    right = proba.argmax(axis=1) == find_labels(model.classes_, target.labels)[target.codes]
    bins = np.array(comparison.reliability(proba.max(axis=1), right))
    return bins[:, bins[0] > 0]


def predictive_check(
    model: Any,
    X: Any,
    column: Column,
    *,
    source: str = "posterior",
    draws: int = 40,
    random_state: Any = None,
    ax: Axes | None = None,
) -> Axes:
    """Draw a column of X over the same column of data sets that the model simulates.

    Numbers show as cumulative distributions, and the commonest levels or words as shares. Where
    the data leave the simulations, the column's family or prior does not fit.

    Parameters
    ----------
    model : a fitted NaiveBayes
    X : the observed rows; each simulated data set has as many
    column : column name
    source : {"posterior", "prior"}
    draws : int
        How many data sets to simulate.
    random_state : int or Generator, optional
    ax : Axes, optional

    Examples
    --------
    >>> import bayesnb as bnb
    >>> X, y = bnb.datasets.load_penguins()
    >>> bnb.plots.predictive_check(bnb.NaiveBayes().fit(X, y), X, "body_mass_g", draws=5)
    <Axes: ...>
    """
    require(model, "simulate", "predictive_check", "a model that can simulate, such as NaiveBayes")
    term, name = one_column(model, column)
    observed, rng = read_rows(model, X), np.random.default_rng(random_state)
    if not isinstance(term, CountedTerm) and np.isnan(observed.numbers([name])).all():
        raise ValueError(f"Column {shown(column)} has no value in X.")
    simulated = [
        read_rows(model, model.simulate(observed.n_rows, source, rng)[0])
        for _ in range(check_whole("draws", draws))
    ]
    title = f"{source.capitalize()} predictive check: {brief(name)}"
    if isinstance(term, CountedTerm):
        return _check_levels(ax, title, term, name, observed, simulated)
    return _check_numbers(ax, title, name, observed, simulated)


def _check_numbers(
    ax: Axes | None, title: str, name: Column, observed: Table, simulated: list[Table]
) -> Axes:
    columns = (table.numbers([name])[:, 0] for table in (observed, *simulated))
    real, *fake = (x[~np.isnan(x)] for x in columns if not np.isnan(x).all())
    ax = axes(ax)
    for values in fake:
        ax.ecdf(values, color=colour(0), alpha=0.25, linewidth=0.8, gid="simulated")
    line = ax.ecdf(real, color=INK, linewidth=1.8, gid="observed")
    # A few wild simulations, as a weak prior gives, must not hide the data.
    low = min(real.min(), np.median([values.min() for values in fake or [real]]))
    high = max(real.max(), np.median([values.max() for values in fake or [real]]))
    margin = 0.05 * (high - low) or 1.0
    ax.set(xlim=(low - margin, high + margin), ylim=(-0.02, 1.02))
    legend = [(line, "observed"), (handle(color=colour(0), alpha=0.6), "simulated")]
    return finish(ax, title, brief(name), "share of rows at or below", legend)


def _check_levels(
    ax: Axes | None,
    title: str,
    term: CountedTerm,
    name: Column,
    observed: Table,
    simulated: list[Table],
) -> Axes:
    j = term.names.index(name)
    tables = (observed, *simulated)
    counts = np.array([term.as_counts(term.encoded(table)).sum(axis=0) for table in tables])
    counts = counts[:, term.dirichlet.cells_of(j)]
    commonest = np.argsort(-counts[0], kind="stable")[:MOST_LEVELS]
    real, *fake = divide(counts, counts.sum(axis=1, keepdims=True))[:, commonest]
    ax = axes_for_lines(ax, [written(term.labels()[j][level]) for level in commonest])
    places = np.arange(len(commonest))
    for shares, shift in zip(fake, np.linspace(-0.2, 0.2, len(fake)), strict=True):
        ax.plot(shares, places + shift, ".", color=colour(0), alpha=0.35, gid="simulated")
    (marks,) = ax.plot(real, places, "|", color=INK, markersize=16, mew=2.5, gid="observed")
    ax.set_xlim(left=-0.01 * ax.get_xlim()[1])
    dots = handle(color=colour(0), marker=".", linestyle="")
    legend = [(marks, "observed"), (dots, "simulated")]
    return finish(ax, title, "share", "", legend, named_lines=True)
