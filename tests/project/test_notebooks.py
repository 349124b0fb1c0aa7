"""Every notebook runs, and is committed with clean outputs."""

import os
import re
import sys
from pathlib import Path

import nbformat
import pytest
from nbclient import NotebookClient

FOLDER = Path(__file__).parents[2] / "notebooks"
NOTEBOOKS = sorted(FOLDER.glob("*.ipynb"), key=lambda path: int(path.stem.split("-")[0]))
each_notebook = pytest.mark.parametrize("path", NOTEBOOKS, ids=lambda path: path.stem)


def code_cells(notebook):
    return [cell for cell in notebook.cells if cell.cell_type == "code"]


def figures(notebook):
    outputs = (output for cell in code_cells(notebook) for output in cell.outputs)
    return sum("image/png" in output.get("data", ()) for output in outputs)


@each_notebook
@pytest.mark.slow
def test_notebook_runs(path, tmp_path, monkeypatch):
    # The kernel is whichever "python" comes first, and must draw inline.
    monkeypatch.setenv("PATH", str(Path(sys.executable).parent), prepend=os.pathsep)
    monkeypatch.delenv("MPLBACKEND", raising=False)
    committed, fresh = nbformat.read(path, 4), nbformat.read(path, 4)
    NotebookClient(fresh, timeout=None, resources={"metadata": {"path": tmp_path}}).execute()
    assert figures(fresh) == figures(committed) > 0


@each_notebook
def test_notebook_is_committed_with_clean_outputs(path):
    notebook = nbformat.read(path, 4)
    nbformat.validate(notebook)
    cells = code_cells(notebook)
    assert [cell.execution_count for cell in cells] == list(range(1, len(cells) + 1))
    for output in (output for cell in cells for output in cell.outputs):
        assert output.output_type != "error"
        assert output.get("name") != "stderr"
        text = output.get("text") or output.get("data", {}).get("text/plain", "")
        assert not re.search(r"site-packages|/(tmp|home|Users)/|Warning", text)


@each_notebook
def test_the_answers_and_nothing_else_are_tagged(path):
    cells = nbformat.read(path, 4).cells
    (first,) = [n for n, cell in enumerate(cells) if cell.source.startswith("## Answers")]
    tagged = [n for n, cell in enumerate(cells) if "answer" in cell.metadata.get("tags", ())]
    assert tagged == list(range(first, len(cells)))
    exercises = re.findall(r"^(\d+)\. ", cells[first - 1].source.split("## Exercises")[1], re.M)
    answers = re.findall(r"\*\*(\d+)\.\*\*", "".join(cell.source for cell in cells[first:]))
    assert exercises == answers != []


def test_the_course_lists_every_notebook():
    course = (NOTEBOOKS[0].parent / "README.md").read_text(encoding="utf-8")
    assert re.findall(r"\]\((.+?\.ipynb)\)", course) == [path.name for path in NOTEBOOKS]
