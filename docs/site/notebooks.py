"""Make a page of each notebook from its stored outputs. Nothing is run."""

from pathlib import Path

import nbformat

FOLDER = Path(__file__).parents[2] / "notebooks"


def fenced(text, language):
    return f"````{language}\n{text.rstrip()}\n````"


def output_markdown(output):
    data = output.get("data", {"text/plain": output.get("text", "")})
    if "image/png" in data:
        image = "".join(data["image/png"].split())
        return f'<p><img alt="The plot of the code above" src="data:image/png;base64,{image}"></p>'
    if "text/html" in data:
        return f'<div class="output">{data["text/html"]}</div>'
    return data.get("text/markdown") or fenced(data["text/plain"], "text")


def cell_markdown(cell):
    if cell.cell_type != "code":
        return cell.source
    return "\n\n".join([fenced(cell.source, "python"), *map(output_markdown, cell.outputs)])


def notebook_pages():
    """Return each page by the path of its source."""
    pages = {"notebooks/README.md": (FOLDER / "README.md").read_text(encoding="utf-8")}
    for path in FOLDER.glob("*.ipynb"):
        cells = nbformat.read(path, as_version=4).cells
        pages[f"notebooks/{path.name}"] = "\n\n".join(map(cell_markdown, cells))
    return pages
