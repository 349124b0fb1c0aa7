"""Build the manual: gather its pages in build/docs, which Zensical turns into build/site.

Pages link to paths of the repository, so that one link works in both places.
"""

import html
import posixpath
import re
import shutil
import subprocess
import sys
from pathlib import Path

from latex2mathml.converter import convert
from reference import reference_pages

from notebooks import notebook_pages

ROOT = Path(__file__).parents[2]
GATHERED, SITE = ROOT / "build/docs", ROOT / "build/site"
LINK = re.compile(r"(?<=\]\()(?!\w+:)[^)#\s]+")
FORMULA = re.compile(r'(?<=class="arithmatex">)\\([(\[])(.*?)\\[)\]](?=</(?:span|div)>)', re.DOTALL)


def place(path):
    """Return where a path of the repository is in the site."""
    if path == "notebooks":
        return "notebooks/index.md"
    if path.startswith("docs/") or path.endswith((".ipynb", ".md")):
        return path.removeprefix("docs/").replace("README", "index").replace(".ipynb", ".md")
    return f"source/{path}.txt"


def write(path, content):
    (GATHERED / place(path)).parent.mkdir(parents=True, exist_ok=True)
    (GATHERED / place(path)).write_bytes(content)


def write_page(path, text):
    """Write a page with its links moved, and bring along the other files that they lead to."""

    def moved(link):
        target = posixpath.normpath(posixpath.join(posixpath.dirname(path), link[0]))
        if not place(target).endswith(".md"):
            write(target, (ROOT / target).read_bytes())
        return posixpath.relpath(place(target), posixpath.dirname(place(path)) or ".")

    write(path, LINK.sub(moved, text).encode())


def mathml(formula):
    """Turn LaTeX into MathML, which a browser draws with no script."""
    return convert(html.unescape(formula[2]), display="block" if formula[1] == "[" else "inline")


def build():
    shutil.rmtree(GATHERED, ignore_errors=True)
    paths = [ROOT / "README.md", ROOT / "CONTRIBUTING.md", *ROOT.glob("docs/*.md")]
    pages = {path.relative_to(ROOT).as_posix(): path.read_text("utf-8") for path in paths}
    pages |= reference_pages(pages["docs/reference.md"]) | notebook_pages()
    for path, text in pages.items():
        write_page(path, text)
    write("docs/site/style.css", (ROOT / "docs/site/style.css").read_bytes())
    subprocess.run([sys.executable, "-m", "zensical", "build", "--clean"], cwd=ROOT, check=True)
    for page in SITE.rglob("*.html"):
        page.write_text(FORMULA.sub(mathml, page.read_text("utf-8")), "utf-8")


if __name__ == "__main__":
    build()
