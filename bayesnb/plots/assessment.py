"""Figures that judge a model: against other estimates, held-out rows, or its own simulations."""

from collections.abc import Mapping
from typing import Any

import numpy as np
import pandas as pd
from matplotlib.axes import Axes
from scipy.optimize import brentq
from scipy.special import expit, logit
from sklearn.linear_model import LogisticRegression

from bayesnb.estimators import comparison
from bayesnb.estimators.access import read_rows
from bayesnb.explain import class_position
from bayesnb.explain.solution import written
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
    style_of,
)
from bayesnb.plots.parameters import one_column
from bayesnb.state.deciles import DECILES
from bayesnb.support.checks import check_choice, check_whole, shown
from bayesnb.support.numerics import Array, divide
from bayesnb.tables import Column, Table
from bayesnb.tables.target import find_labels, read_target

# More would not be legible.
MOST_LEVELS = 15
# Estimates often coincide, so each has its own dashes, and a smaller marker than the one beneath.
DASHES = (":", "--", "-.", "-")
THRESHOLDS = np.arange(1, 100) / 100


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


def reliability(model: Any, X: Any, y: Any, target: Any = None, *, ax: Axes | None = None) -> Axes:
    """Draw how often a class occurs against the probability that it was given.

    With two classes, or a `target`, the rows fall into tenths by that class's probability. The
    legend gives the calibration slope, which is below 1 if the log odds are too extreme, and the
    intercept with the slope held at 1, which is below 0 if the probabilities are too high.

    Otherwise it is each row's top class, in ten bins of equal width, and points below the diagonal
    mean overconfidence. A marker's area follows its bin's share of the rows.

    Parameters
    ----------
    model : a fitted classifier, or a dict of them by name
        scikit-learn's will do.
    X, y : rows that the models were not fitted on
    target : class label, optional
        With two classes the default is the first model's own `target`, or else `classes_[1]`.
    ax : Axes, optional

    Examples
    --------
    >>> import bayesnb as bnb
    >>> X, y = bnb.datasets.load_penguins()
    >>> bnb.plots.reliability(bnb.NaiveBayes().fit(X[::2], y[::2]), X[1::2], y[1::2])
    <Axes: ...>
    """
    models = _by_name(model)
    target = _chosen_class(models, target)
    found = {name: _forecasts(each, X, y, target) for name, each in models.items()}
    binned = comparison.reliability if target is None else _tenths
    bins = {name: np.array(binned(*each)) for name, each in found.items()}
    bins = {name: each[:, each[0] > 0] for name, each in bins.items()}
    ax = axes(ax, 6.4, 4.4)
    diagonal = ax.axline((0, 0), (1, 1), color=GREY, linestyle="--", linewidth=1)
    legend: list[tuple[Any, Any]] = [(diagonal, "ideal")]
    for k, (name, (rows, claimed, observed)) in enumerate(bins.items()):
        ax.plot(claimed, observed, color=colour(k), linewidth=1, gid="reliability")
        ax.scatter(claimed, observed, 12 + 250 * rows / rows.sum(), alpha=0.6, lw=0, **style_of(k))
        legend.append((handle(**style_of(k)), name))
        if target is not None:
            legend.append((handle(linestyle=""), _calibration_line(*found[name])))
    rates = np.hstack(list(bins.values()))[1:]
    left, bottom = np.floor(10 * rates.min(axis=1)) / 10 - 0.03
    if target is None:
        ax.set(xlim=(left, 1.04), ylim=(min(left, bottom), 1.04))
        labels = "probability given to the top class", "share right"
    else:
        ends = min(left, bottom), rates.max() + 0.04
        ax.set(xlim=ends, ylim=ends)
        labels = f"predicted rate of {brief(target)}", "observed rate"
    return finish(ax, "Reliability", *labels, legend)


def _by_name(model: Any) -> Mapping[Any, Any]:
    models = model if isinstance(model, Mapping) else {type(model).__name__: model}
    if not models:
        raise ValueError("model is an empty dict; give at least one model.")
    return models


def _chosen_class(models: Mapping[Any, Any], target: Any) -> Any:
    """Give the class that a figure is about, or None if there are several and none was named."""
    first = next(iter(models.values()))
    if target is not None or len(first.classes_) != 2:
        return target
    return first.classes_[1] if getattr(first, "target", None) is None else first.target


def _forecasts(model: Any, X: Any, y: Any, target: Any) -> tuple[Array, Array]:
    """Give each row's probability of `target`, or else of its top class, and whether it is that."""
    proba = model.predict_proba(X)
    given = read_target(y, None, len(proba))[0]
    if target is None:
        truth = find_labels(model.classes_, given.labels)[given.codes]
        return proba.max(axis=1), proba.argmax(axis=1) == truth
    place = class_position(model.classes_, target)
    return proba[:, place], given.among(model.classes_).codes == place


def _tenths(proba: Array, happened: Array) -> tuple[Array, Array, Array]:
    """Give each tenth's rows, and its predicted and observed rate. Equal rows stay together."""
    bins = np.quantile(proba, DECILES).searchsorted(proba)
    rows, claimed, observed = (np.bincount(bins, w) for w in (None, proba, happened))
    return rows, divide(claimed, rows), divide(observed, rows)


def _calibration_line(proba: Array, happened: Array) -> str:
    """Regress the outcomes on the predicted log odds, as Cox (1958) did."""
    odds = logit(proba.clip(1e-15, 1 - 1e-15))
    if happened.all() or not happened.any():
        return "no slope: one class only"
    intercept = brentq(lambda shift: np.mean(expit(odds + shift) - happened), -100, 100)
    one, other = odds[happened], odds[~happened]
    # Where a threshold parts the classes, no slope is steep enough.
    if one.min() >= other.max() or other.min() >= one.max():
        return f"no slope, intercept {intercept:z.2f}"
    # Such weights drown the penalty, whose argument differs between versions of scikit-learn.
    fit = LogisticRegression(tol=1e-8).fit(odds[:, None], happened, np.full(len(odds), 1e9))
    return f"slope {fit.coef_.item():z.2f}, intercept {intercept:z.2f}"


def decision_curve(
    model: Any, X: Any, y: Any, target: Any = None, *, ax: Axes | None = None
) -> Axes:
    """Draw the net benefit of acting on each row whose probability of `target` reaches a threshold.

    Someone who acts from a probability of t values a false alarm at t / (1 − t) of a true one. The
    net benefit is the true alarms less that cost, for each row (Vickers and Elkin, 2006). A model
    is of use at the thresholds where it beats both acting on all rows and acting on none.

    Parameters
    ----------
    model, X, y, target, ax
        As for `reliability`. With more than two classes, `target` must be given.

    Examples
    --------
    >>> import bayesnb as bnb
    >>> X, y = bnb.datasets.load_penguins()
    >>> model = bnb.NaiveBayes().fit(X[::2], y[::2])
    >>> bnb.plots.decision_curve(model, X[1::2], y[1::2], "Adelie").get_ylabel()
    'net benefit'
    """
    models = _by_name(model)
    if (target := _chosen_class(models, target)) is None:
        raise ValueError("Unless there are two classes, name the one to act on as target.")
    found = {name: _forecasts(each, X, y, target) for name, each in models.items()}
    ax, costs = axes(ax), THRESHOLDS / (1 - THRESHOLDS)
    legend: list[tuple[Any, Any]] = []
    for k, (name, (proba, happened)) in enumerate(found.items()):
        true, false = (
            len(each) - np.sort(each).searchsorted(THRESHOLDS)
            for each in (proba[happened], proba[~happened])
        )
        benefit = (true - costs * false) / len(proba)
        legend.append((ax.plot(THRESHOLDS, benefit, color=colour(k), gid="model")[0], name))
    rate = happened.mean()
    of_all = rate - costs * (1 - rate)
    for name, dashes, benefit in [("all", "--", of_all), ("none", ":", 0 * costs)]:
        (line,) = ax.plot(THRESHOLDS, benefit, color=GREY, linestyle=dashes, gid=name)
        legend.append((line, f"act on {name}"))
    ax.set(xlim=(0, 1), ylim=np.array([-0.2, 1.05]) * (rate or 1))
    return finish(ax, "Decision curve", f"threshold on P({brief(target)})", "net benefit", legend)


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
    model : a fitted NaiveBayes or MCMCNaiveBayes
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
    check_whole("draws", draws)
    term, name = one_column(model, column)
    observed, rng = read_rows(model, X), np.random.default_rng(random_state)
    tabulated = term.has_levels or term.has_length
    if not tabulated and np.isnan(observed.numbers([name])).all():
        raise ValueError(f"Column {shown(column)} has no value in X.")
    simulated = (model.simulate(observed.n_rows, source, rng)[0] for _ in range(draws))
    tables = [observed, *(read_rows(model, rows) for rows in simulated)]
    title = f"{source.capitalize()} predictive check: {brief(name)}"
    if tabulated:
        return _check_levels(ax, title, term, name, tables)
    return _check_numbers(ax, title, name, tables)


def _check_numbers(ax: Axes | None, title: str, name: Column, tables: list[Table]) -> Axes:
    columns = (table.numbers([name])[:, 0] for table in tables)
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
    ax: Axes | None, title: str, term: Any, name: Column, tables: list[Table]
) -> Axes:
    j = term.names.index(name)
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
