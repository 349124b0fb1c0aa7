"""HTML for notebooks, and LaTeX that needs no package.

Every value is escaped here, so callers pass plain text.
"""

import re
from collections.abc import Iterable, Sequence
from html import escape
from typing import Any

# Jupyter reads text between dollar signs as TeX, except inside these classes.
_NOT_TEX = "tex2jax_ignore mathjax_ignore"
_ESCAPES = str.maketrans(
    {
        **{chr(code): " " for code in (*range(32), *range(127, 160))},
        **{sign: "\\" + sign for sign in "#$%&_{}"},
        "\\": r"\textbackslash{}",
        "^": r"\textasciicircum{}",
        "~": r"\textasciitilde{}",
        "`": r"\textasciigrave{}",
        "|": r"\textbar{}",
        "<": r"\textless{}",
        ">": r"\textgreater{}",
        '"': r"\texttt{\char34}",
    }
)
_NUMBER = r"\d+(?:\.\d+)?(?:e[-+]\d+)?"
_OPERAND = rf"(?:{_NUMBER}|\([^()]*\))(?:\^{_NUMBER})?"
_ARITHMETIC = re.compile(r"[-+×/^()\d.e ]+")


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


def latex_text(plain: str) -> str:
    # Two hyphens would join into a dash.
    return re.sub("-(?=-)", "-{}", plain.translate(_ESCAPES))


def _bare(operand: str) -> str:
    return operand[1:-1] if operand.endswith(")") else operand


def _arithmetic(plain: str) -> str:
    """Stack the fractions and raise the powers. A slash between spaces stays a slash."""
    # A divisor such as 2e-05 becomes a product, so it needs brackets.
    plain = re.sub(r"(?<= / )[\d.]+e[-+]\d+", r"(\g<0>)", plain)
    stacked = re.sub(
        f"({_OPERAND})/({_OPERAND})",
        lambda match: rf"\frac{{{_bare(match[1])}}}{{{_bare(match[2])}}}",
        plain,
    )
    raised = re.sub(rf"\^({_NUMBER})", r"^{\1}", stacked)
    raised = re.sub(r"(?<=\d)e([-+]\d+)", lambda match: rf" \cdot 10^{{{int(match[1])}}}", raised)
    raised = raised.replace("×", r"\times").replace("...", r"\cdots")
    return raised.replace("(", r"\left(").replace(")", r"\right)")


def latex_equation(left: str, right: str) -> str:
    """Set a name, then a chain such as "= 2/4 = 1/2". Parts that are not arithmetic stay text."""
    pieces = re.split("(?:^| )([=≈]) ", right)[1:]
    parts = [latex_text(left)]
    for sign, side in zip(pieces[::2], pieces[1::2], strict=True):
        relation = "=" if sign == "=" else r"\approx"
        if _ARITHMETIC.fullmatch(side):
            parts.append(rf"$\displaystyle {relation} {_arithmetic(side)}$")
        else:
            parts.append(f"${relation}$ {latex_text(side)}")
    return " ".join(parts)


def latex_item(title: str, paragraphs: Iterable[str]) -> str:
    """Put what `latex_text` and `latex_equation` returned under a title."""
    return "\n\n".join([rf"\item \textbf{{{latex_text(title)}}} \nopagebreak", *paragraphs])


def latex_numbered(items: Iterable[str]) -> str:
    spacing = r"\raggedright \setlength{\parskip}{1ex} \setlength{\lineskip}{1ex}"
    return "\n".join([r"\begin{enumerate}", spacing, "\n\n".join(items), r"\end{enumerate}", ""])
