"""What the figures share: colours, a new Axes, and labels that print as users wrote them."""

from collections.abc import Iterable, Iterator, Sequence
from contextlib import suppress
from functools import cache
from typing import Any
from unicodedata import east_asian_width

import matplotlib.pyplot as plt
from matplotlib import font_manager
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.lines import Line2D
from matplotlib.text import Text

from bayesnb.support.checks import shown, warn

LONGEST_LABEL = 40
# The rough width of a letter, for leaving room before a label is drawn.
LETTER_INCHES = 0.085
# Fonts for simplified Chinese on Linux, macOS and Windows. Others draw some characters otherwise.
PREFERRED_FONTS = (
    "Noto Sans CJK SC",
    "Source Han Sans SC",
    "PingFang SC",
    "Hiragino Sans GB",
    "Microsoft YaHei",
    "WenQuanYi Micro Hei",
    "Noto Sans CJK JP",
)
# Matplotlib 3.11 and later bring this font, which has a placeholder for every character.
PLACEHOLDERS = "Last Resort High-Efficiency"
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


def brief(value: Any, longest: int = LONGEST_LABEL) -> str:
    """Fit a user's value on one short line."""
    text = " ".join(str(value).split())
    return text if len(text) <= longest else f"{text[: longest - 1]}…"


def widest(labels: Iterable[str]) -> float:
    """Estimate the inches that the widest label takes. A Chinese character is twice as wide."""
    widths = (len(text) + sum(east_asian_width(c) in "WF" for c in text) for text in labels)
    return LETTER_INCHES * max(widths, default=0)


def as_written(texts: Iterable[Text]) -> None:
    """Turn off mathtext, and add fallback fonts for characters that the usual font lacks."""
    needy: dict[Text, set[str]] = {}
    for text in texts:
        text.set_parse_math(False)
        text.set_usetex(False)
        font = font_manager.findfont(text.get_fontproperties())
        if lacking := set(text.get_text()) - {"\n"} - _characters(font):
            needy[text] = lacking
    if not needy:
        return
    families, absent = _fonts_for(set().union(*needy.values()))
    if absent:
        warn(
            f"No installed font has the characters {shown(''.join(sorted(absent)))}, so they show "
            "as boxes. Install one, such as Noto Sans CJK for Chinese, and restart Python."
        )
    # Left to itself, Matplotlib would warn again for each character.
    has_placeholders = PLACEHOLDERS in font_manager.get_font_names()
    for text in needy:
        text.set_fontfamily([*text.get_fontfamily(), *families, *[PLACEHOLDERS] * has_placeholders])
        if not has_placeholders:
            text.set_text("".join("□" if c in absent else c for c in text.get_text()))


@cache
def _characters(path: str) -> frozenset[str]:
    try:
        return frozenset(map(chr, font_manager.get_font(path).get_charmap()))
    except (OSError, RuntimeError):
        return frozenset()


def _fonts_for(characters: set[str]) -> tuple[list[str], set[str]]:
    """Return font families that cover the characters, and the characters that none has."""
    families = []
    for family, path in _installed_fonts():
        if covered := characters & _characters(path):
            families.append(family)
            characters = characters - covered
        if not characters:
            break
    return families, characters


def _installed_fonts() -> Iterator[tuple[str, str]]:
    """Yield (family, file), best first."""
    manager = font_manager.fontManager
    # Matplotlib's list is cached on disk, so it lacks any font that was installed later.
    for path in set(font_manager.findSystemFonts()) - {font.fname for font in manager.ttflist}:
        with suppress(OSError, RuntimeError, ValueError):
            manager.addfont(path)
    regular = {
        font.name: font.fname
        for font in manager.ttflist
        if font.style == "normal" and font.weight in (400, "normal", "regular")
    }
    for family in [*PREFERRED_FONTS, *sorted(regular, key=lambda name: ("Sans" not in name, name))]:
        if family in regular and not family.replace(" ", "").lstrip(".").startswith("LastResort"):
            yield family, regular[family]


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
