"""A model's graph."""

from graphlib import TopologicalSorter
from typing import Any

from matplotlib.axes import Axes
from matplotlib.patches import FancyArrowPatch, FancyBboxPatch
from matplotlib.path import Path

from bayesnb.estimators.access import state_of
from bayesnb.plots.canvas import GREY, axes, brief, colour, finish, widest

# More would not be legible.
MOST_NODES = 60
ARROW: dict[str, Any] = {"arrowstyle": "-|>", "mutation_scale": 12}
# In inches from the left: the class, the columns' names, and the room for arcs beyond them.
CLASS_SPAN, NAMES_AT, ARC_ROOM = (0.05, 0.7), 1.7, 2.0
# A column's line, and the share of it that its box fills.
LINE_INCHES, BOX_HEIGHT = 0.42, 0.64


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
    names = [name for term in state_of(model).terms for name in term.names]
    if not (hasattr(model, "edges_") or hasattr(model, "to_pymc")):
        raise TypeError(f"graph needs a model with one graph; got a {type(model).__name__}.")
    edges = getattr(model, "edges_", [])
    if len(names) > MOST_NODES:
        raise ValueError(
            f"The model has {len(names):,} columns, but at most {MOST_NODES} can be drawn."
        )
    parents = {name: [parent for parent, child in edges if child == name] for name in names}
    places = {name: place for place, name in enumerate(TopologicalSorter(parents).static_order())}
    # The boxes share one width, so that no arrow has to cross a box to reach its own.
    right = NAMES_AT + widest(map(brief, names)) + 0.3
    width = max(right + ARC_ROOM, 5.5)
    ax = axes(ax, width + 0.1, 0.8 + LINE_INCHES * max(len(names), 2))
    ax.set(xlim=(0, width), ylim=(max(len(names), 1) - 0.4, -0.6))
    ax.set_axis_off()
    middle = (len(names) - 1) / 2
    _node(ax, *CLASS_SPAN, middle, "class", colour(1))
    for name, place in places.items():
        _node(ax, NAMES_AT, right, place, brief(name), colour(0))
        line = Path([(CLASS_SPAN[1], middle), (NAMES_AT, place)])
        ax.add_patch(FancyArrowPatch(path=line, color=GREY, linewidth=0.8, **ARROW))
    for parent, child in edges:
        _arc(ax, places[parent], places[child], len(names), right)
    return finish(ax, f"{type(model).__name__}: arrows run from parent to child")


def _node(ax: Axes, left: float, right: float, y: float, name: str, edge: str) -> None:
    shape: dict[str, Any] = {
        "boxstyle": "round,pad=0,rounding_size=0.05",
        "mutation_aspect": 1 / LINE_INCHES,
    }
    corner, size = (left, y - BOX_HEIGHT / 2), (right - left, BOX_HEIGHT)
    ax.add_patch(FancyBboxPatch(corner, *size, fill=False, edgecolor=edge, gid="node", **shape))
    ax.text((left + right) / 2, y, name, ha="center", va="center", fontsize=10)


def _arc(ax: Axes, start: int, end: int, nodes: int, right: float) -> None:
    """Join two boxes. A longer arc swings wider, and arcs leave a box below where they arrive."""
    reach = right + 0.4 + ARC_ROOM * (end - start) / nodes
    leaves, arrives = start + BOX_HEIGHT / 4, end - BOX_HEIGHT / 4
    corners = [(right, leaves), (reach, leaves), (reach, arrives), (right, arrives)]
    path = Path(corners, [Path.MOVETO, *[Path.CURVE4] * 3])
    ax.add_patch(FancyArrowPatch(path=path, color=colour(0), gid="edge", **ARROW))
