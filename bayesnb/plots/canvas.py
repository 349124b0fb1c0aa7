"""What the figures share: colours, a new Axes, and the labels that finish it."""

from collections.abc import Sequence
from typing import Any

import matplotlib.pyplot as plt
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.lines import Line2D

from bayesnb.plots.labels import as_written, brief, widest

# Okabe and Ito's colours, then Paul Tol's, both made for colour-blind readers. Markers differ too.
COLOURS = (
    *("#0072B2", "#D55E00", "#009E73", "#CC79A7", "#E69F00", "#56B4E9"),
    *("#332288", "#882255", "#999933", "#44AA99"),
)
MARKERS = ("o", "s", "^", "D", "v", "P", "X", "*")
INK, GREY, FAINT = "#222222", "#777777", "#DDDDDD"
# Marks a figure made here, which may grow to hold its labels. A user's own keeps its size.
OURS = "bayesnb"
LEAST_PLOT_INCHES = 4.2


def colour(k: int) -> str:
    return COLOURS[k % len(COLOURS)]


def style_of(k: int) -> dict[str, Any]:
    """Give the k-th class or contender its colour and marker."""
    return {"color": colour(k), "marker": MARKERS[k % len(MARKERS)]}


def handle(**style: Any) -> Line2D:
    """Make a legend's handle."""
    return Line2D([], [], **style)


def axes(ax: Axes | None, width: float = 7.0, height: float = 3.8) -> Axes:
    if ax is None:
        ax = plt.subplots(figsize=(width, height), layout="constrained", gid=OURS)[1]
    ax.spines[["top", "right"]].set_visible(False)
    return ax


def axes_for_lines(ax: Axes | None, names: Sequence[Any]) -> Axes:
    """Make Axes with a named line for each of 0, 1, 2 and so on, from the top down."""
    ax = axes(ax, height=1.3 + 0.3 * len(names))
    ax.set_yticks(range(len(names)), [brief(name) for name in names])
    ax.set_ylim(len(names) - 0.4, -0.6)
    ax.tick_params(axis="y", length=0)
    return ax


def finish(
    ax: Axes,
    title: str,
    x: str = "",
    y: str = "",
    legend: Sequence[tuple[Any, Any]] = (),
    *,
    named_lines: bool = False,
) -> Axes:
    """Label the Axes. `legend` pairs handles with names, and stands outside, clear of the data."""
    texts = [ax.set_title(title, loc="left", fontsize=11), ax.set_xlabel(x), ax.set_ylabel(y)]
    if legend:
        handles, names = zip(*legend, strict=True)
        # The names go in afterwards, as Matplotlib drops any that begins with an underscore.
        box = ax.legend(
            handles, ["name"] * len(names), loc="upper left", bbox_to_anchor=(1, 1), frameon=False
        )
        for text, name in zip(box.get_texts(), names, strict=True):
            text.set_text(brief(name))
        texts += box.get_texts()
    ticks = ax.get_yticklabels() if named_lines else []
    as_written([*texts, *ax.texts, *ticks])
    if ticks:  # Each drawing writes them afresh, which would undo any change to their text.
        ax.set_yticklabels([tick.get_text() for tick in ticks])
    _make_room(ax, title, [tick.get_text() for tick in ticks], [brief(name) for _, name in legend])
    return ax


def _make_room(ax: Axes, title: str, ticks: list[str], legend: list[str]) -> None:
    if isinstance(ax.figure, Figure) and ax.figure.get_gid() == OURS:
        beside = max(LEAST_PLOT_INCHES + widest(legend) + 0.6 * bool(legend), widest([title]))
        needed = 0.5 + widest(ticks) + beside, 1 + 0.22 * len(legend)
        width, height = map(max, ax.figure.get_size_inches(), needed)
        ax.figure.set_size_inches(width, height)


def require(model: Any, attribute: str, figure: str, needs: str) -> None:
    if not hasattr(type(model), attribute):
        raise TypeError(f"{figure} needs {needs}; got a {type(model).__name__}.")
