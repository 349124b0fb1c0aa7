"""The manual's examples run, and its reference lists every public name."""

import re
import subprocess
import sys
from pathlib import Path

import pytest

import bayesnb as bnb

ROOT = Path(__file__).parents[2]
EXAMPLE = re.compile(r"^```python\n(.*?)^```", re.MULTILINE | re.DOTALL)
PAGES = [ROOT / "README.md", ROOT / "CONTRIBUTING.md", *sorted((ROOT / "docs").glob("*.md"))]


def script_of(page):
    """Blank all but the examples, so that a traceback's line numbers are the page's."""
    text, script = page.read_text(encoding="utf-8"), ""
    for example in EXAMPLE.finditer(text):
        script += "\n" * (text.count("\n", 0, example.start(1)) - script.count("\n")) + example[1]
    return script


@pytest.mark.parametrize("page", list(filter(script_of, PAGES)), ids=lambda page: page.name)
@pytest.mark.slow
def test_examples_run_from_top_to_bottom(page, tmp_path):
    script = tmp_path / "examples.py"
    script.write_text(script_of(page), encoding="utf-8")
    command = [sys.executable, "-X", "utf8", script.name]
    run = subprocess.run(command, cwd=tmp_path, capture_output=True, encoding="utf-8")
    assert run.returncode == 0, run.stderr


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_links_to_files_lead_somewhere(page):
    prose = EXAMPLE.sub("", page.read_text(encoding="utf-8"))
    links = re.findall(r"\]\((?!\w+:)([^)#\s]+)[^)]*\)", prose)
    assert [link for link in links if not (page.parent / link).exists()] == []


def test_the_reference_lists_every_public_name():
    words = set(re.findall(r"\w+", (ROOT / "docs" / "reference.md").read_text(encoding="utf-8")))
    assert {*bnb.__all__, *bnb.plots.__all__, *bnb.datasets.__all__} - words == set()
