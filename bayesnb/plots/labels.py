"""Make Matplotlib print users' words as written: never as mathtext, and in a font that has them."""

from collections.abc import Iterable, Iterator
from contextlib import suppress
from functools import cache
from typing import Any
from unicodedata import east_asian_width

from matplotlib import font_manager
from matplotlib.text import Text

from bayesnb.support.checks import shown, warn

LONGEST_LABEL = 40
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
