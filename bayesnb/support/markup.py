"""HTML for notebooks. Every value is escaped here, so callers pass plain text."""

from collections.abc import Iterable, Sequence
from html import escape
from typing import Any

# Jupyter reads text between dollar signs as TeX, except inside these classes.
_NOT_TEX = "tex2jax_ignore mathjax_ignore"


def _element(tag: str, text: Any) -> str:
    return f'<{tag} style="text-align: left">{escape(str(text))}</{tag}>'


def heading(text: Any) -> str:
    return f"<p><b>{escape(str(text))}</b></p>"


def paragraph(text: Any) -> str:
    return _element("p", text)


def table(rows: Iterable[Sequence[Any]], headings: Sequence[Any] = ()) -> str:
    def line(tag: str, cells: Sequence[Any]) -> str:
        return f"<tr>{''.join(_element(tag, cell) for cell in cells)}</tr>"

    head = f"<thead>{line('th', headings)}</thead>" if headings else ""
    body = "".join(line("td", cells) for cells in rows)
    return f'<table style="margin-left: 0">{head}<tbody>{body}</tbody></table>'


def panel(*parts: str) -> str:
    """Join what the functions above returned."""
    return f'<div class="{_NOT_TEX}">{"".join(parts)}</div>'
