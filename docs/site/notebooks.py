"""Make a page of each notebook from its stored outputs. Nothing is run."""

import html
import re
from pathlib import Path

import nbformat
from latex2mathml.converter import convert
from mkdocs.structure.files import File

FOLDER = Path(__file__).parents[2] / "notebooks"
FORMULA = re.compile(r'(?<=class="arithmatex">)\\([(\[])(.*?)\\[)\]](?=</(?:span|div)>)', re.DOTALL)


def notebooks():
    """Return each notebook by the name of its page."""
    paths = sorted(FOLDER.glob("*.ipynb"))
    return {f"{path.stem}.md": nbformat.read(path, as_version=4) for path in paths}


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


def index_of(pages):
    """Return the folder's README, or else a list of the notebooks."""
    if (FOLDER / "README.md").exists():
        return (FOLDER / "README.md").read_text(encoding="utf-8")
    titles = {name: re.search("^# (.*)", text, re.MULTILINE)[1] for name, text in pages.items()}
    return "# Notebooks\n\n" + "\n".join(f"- [{title}]({name})" for name, title in titles.items())


def on_files(files, config):
    pages = {
        name: "\n\n".join(map(cell_markdown, notebook.cells))
        for name, notebook in notebooks().items()
    }
    pages = {"index.md": index_of(pages), **pages}
    for name, text in pages.items():
        files.append(File.generated(config, f"notebooks/{name}", content=text))
    teaching = next(part["Teaching"] for part in config.nav if "Teaching" in part)
    teaching[-1]["Notebooks"] = [f"notebooks/{name}" for name in pages]


def on_page_content(content, **_):
    """Turn LaTeX into MathML, which a browser draws with no script."""

    def mathml(formula):
        display = "block" if formula[1] == "[" else "inline"
        return convert(html.unescape(formula[2]), display=display)

    return FORMULA.sub(mathml, content)
