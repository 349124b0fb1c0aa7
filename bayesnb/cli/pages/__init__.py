"""The report and the explorer: each is one file, with nothing to fetch."""

from pathlib import Path
from typing import Any

import jinja2
import pandas as pd

from bayesnb import __version__
from bayesnb.cli.console import printable
from bayesnb.support.atomic import replacing


def cell_text(value: object) -> str:
    """Write a cell in full, on one line."""
    if pd.isna(value):
        return "(empty)"
    return printable(f"{value:.10g}" if isinstance(value, float) else " ".join(str(value).split()))


def write_page(path: Path, template: str, **values: Any) -> None:
    environment = jinja2.Environment(
        loader=jinja2.PackageLoader(__name__, "."),
        autoescape=True,
        undefined=jinja2.StrictUndefined,
        trim_blocks=True,
    )
    environment.filters |= {
        "cell": cell_text,
        "percent": "{:.0%}".format,
        "signed": "{:+z.2f}".format,
        "whole": "{:,.0f}".format,
    }
    environment.policies["json.dumps_kwargs"] = {"separators": (",", ":"), "allow_nan": False}
    page = environment.get_template(template).render(version=__version__, **values)
    with replacing(path) as file:
        file.write(page.encode("utf-8", "replace"))
