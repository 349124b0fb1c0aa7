"""A model's graph."""

from collections.abc import Sequence
from graphlib import TopologicalSorter
from typing import Any

from matplotlib.axes import Axes
from matplotlib.patches import FancyArrowPatch
from matplotlib.path import Path
from matplotlib.text import Text

from bayesnb.estimators.access import state_of
from bayesnb.plots.canvas import GREY, axes, colour, finish
from bayesnb.plots.labels import brief, widest
from bayesnb.tables.table import Column

MOST_NODES = 60
NODE: dict[str, Any] = {"va": "center", "fontsize": 10}
# In inches from the left: the class, the columns' names, and the room for arcs beyond them.
CLASS_AT, NAMES_AT, ARC_ROOM = 0.4, 1.6, 2.0


def graph(model: Any, *, ax: Axes | None = None) -> Axes:
    """Draw which columns depend on which. Every column depends on the class.

    Parameters
    ----------
    model : a fitted model with one graph, of up to 60 columns
    ax : Axes, optional

    Examples
    --------
    >>> import bayesnb as bnb
    >>> ax = bnb.plots.graph(bnb.NaiveBayes().fit(*bnb.datasets.load_credit()))
    >>> [text.get_text() for text in ax.texts if text.get_text()]
    ['class', 'has_job', 'has_house', 'education']
    """
    edges = _edges(model)
    names = [name for term in state_of(model).terms for name in term.names]
    if len(names) > MOST_NODES:
        raise ValueError(
            f"The model has {len(names):,} columns, but at most {MOST_NODES} can be drawn."
        )
    places = {name: place for place, name in enumerate(_parents_first(names, edges))}
    dots_at = NAMES_AT + widest(map(brief, names)) + 0.4
    width = max(dots_at + ARC_ROOM, 5.5)
    ax = axes(ax, width + 0.1, 0.8 + 0.42 * max(len(names), 2))
    ax.set(xlim=(0, width), ylim=(max(len(names), 1) - 0.4, -0.6))
    ax.set_axis_off()
    root = _node(ax, CLASS_AT, (len(names) - 1) / 2, "class", "center", colour(1))
    for name, place in places.items():
        node = _node(ax, NAMES_AT, place, brief(name), "left", colour(0))
        arrow = {"arrowstyle": "-|>", "color": GREY, "linewidth": 0.8, "shrinkA": 5, "shrinkB": 5}
        ax.annotate("", (0, 0.5), (1, 0.5), xycoords=node, textcoords=root, arrowprops=arrow)
        if any(name in edge for edge in edges):
            ax.plot([NAMES_AT, dots_at], [place] * 2, color=colour(0), linewidth=0.6, linestyle=":")
            ax.plot(dots_at, place, "o", color=colour(0), markersize=5)
    for parent, child in edges:
        _arc(ax, places[parent], places[child], len(names), dots_at)
    return finish(ax, f"{type(model).__name__}: arrows run from parent to child")


def _edges(model: Any) -> Sequence[tuple[Column, Column]]:
    state_of(model)  # An unfitted model says so here.
    if hasattr(model, "edges_"):
        return model.edges_
    if hasattr(model, "to_pymc"):
        return []
    raise TypeError(f"graph needs a model with one graph; got a {type(model).__name__}.")


def _parents_first(names: Sequence[Column], edges: Sequence[tuple[Column, Column]]) -> list[Column]:
    parents: dict[Column, list[Column]] = {name: [] for name in names}
    for parent, child in edges:
        parents[child].append(parent)
    return list(TopologicalSorter(parents).static_order())


def _node(ax: Axes, x: float, y: float, name: str, align: str, edge: str) -> Text:
    box = {"boxstyle": "round,pad=0.35", "facecolor": "white", "edgecolor": edge}
    return ax.text(x, y, name, ha=align, bbox=box, **NODE)


def _arc(ax: Axes, start: int, end: int, nodes: int, dots_at: float) -> None:
    """Join two dots by an arc. A longer one swings wider, so that arcs stay apart."""
    reach = dots_at + 0.4 + ARC_ROOM * (end - start) / nodes
    corners = [(dots_at, start), (reach, start), (reach, end), (dots_at + 0.06, end)]
    path = Path(corners, [Path.MOVETO, *[Path.CURVE4] * 3])
    ax.add_patch(
        FancyArrowPatch(path=path, arrowstyle="-|>", mutation_scale=14, color=colour(0), gid="edge")
    )
