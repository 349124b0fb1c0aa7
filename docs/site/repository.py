"""Bring files from outside docs/ into the site, so that one link works in both places."""

import posixpath
import re
from pathlib import Path

from mkdocs.plugins import event_priority
from mkdocs.structure.files import File

ROOT = Path(__file__).parents[2]
PAGES = {"README.md": "index.md", "CONTRIBUTING.md": "CONTRIBUTING.md"}
LINK = re.compile(r"(?<=\]\()(?!\w+:)[^)#\s]+")


def place(path):
    """Return where a path of the repository is in the site."""
    if path.startswith("docs/"):
        return path.removeprefix("docs/")
    if path in ("notebooks", "notebooks/README.md"):
        return "notebooks/index.md"
    if path.endswith((".ipynb", ".md")):
        return PAGES.get(path, posixpath.splitext(path)[0] + ".md")
    return f"source/{path}.txt"


def folder_of(file):
    """Return the folder of the repository that a page's links start from."""
    outside = file.src_uri in PAGES.values() or file.src_uri.startswith("notebooks/")
    return posixpath.dirname(file.src_uri if outside else f"docs/{file.src_uri}")


def target(file, link):
    return posixpath.normpath(posixpath.join(folder_of(file), link))


@event_priority(-50)  # After the other hooks have added their pages.
def on_files(files, config):
    for path, name in PAGES.items():
        files.append(File.generated(config, name, abs_src_path=str(ROOT / path)))
    linked = {
        target(file, link)
        for file in files.documentation_pages()
        for link in LINK.findall(file.content_string)
    }
    for path in linked:
        if place(path).startswith("source/") and (ROOT / path).is_file():
            files.append(File.generated(config, place(path), abs_src_path=str(ROOT / path)))


def on_page_markdown(markdown, page, **_):
    here = posixpath.dirname(page.file.src_uri) or "."

    def moved(link):
        return posixpath.relpath(place(target(page.file, link[0])), here)

    return LINK.sub(moved, markdown)
