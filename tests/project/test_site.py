"""The manual builds as a site that needs no network."""

import re
import subprocess
import sys
from pathlib import Path

import browsers
import pytest
from browsers import Page

import bayesnb as bnb

ROOT = Path(__file__).parents[2]
browser = browsers.browser


@pytest.fixture(scope="module")
def site():
    pytest.importorskip("zensical")
    subprocess.run([sys.executable, ROOT / "docs/site/build.py"], check=True)
    return ROOT / "build/site"


def test_every_page_is_in_the_navigation():
    listed = re.findall(r"[\w-]+\.md", (ROOT / "mkdocs.yml").read_text("utf-8"))
    assert {path.name for path in ROOT.glob("docs/*.md")} - set(listed) <= {"reference.md"}


def test_the_front_page_prints_whole_frames(capsys):
    exec(re.search("```python\n(.*?)```", (ROOT / "README.md").read_text("utf-8"), re.S)[1], {})
    printed = capsys.readouterr().out
    assert "log_odds" in printed
    assert "..." not in printed


@pytest.mark.slow
def test_the_site_has_the_reference_and_the_notebooks_and_draws_formulas(site, browser):
    pages = [f"reference/{name}" for name in bnb.__all__]
    pages += [f"notebooks/{path.stem}" for path in ROOT.glob("notebooks/*.ipynb")]
    front = (site / "index.html").read_text("utf-8")
    assert [name for name in pages if f"{name}.html" not in front] == []
    assert "predict_uncertainty" in (site / "reference/TAN.html").read_text("utf-8")

    page = Page(browser, site / "notebooks/2-zero-counts.html")
    assert len(page.texts(".arithmatex > math")) == len(page.texts(".arithmatex")) > 0
    above, below = (e.rect["y"] for e in browser.find_elements("css selector", "mfrac > *")[:2])
    assert above < below
    fetched = "return performance.getEntriesByType('resource').map(each => each.name)"
    assert all(name.startswith("file:") for name in browser.execute_script(fetched))

    Page(browser, site / "index.html")
    code = "document.querySelectorAll('.language-python code, .language-sh code')"
    assert browser.execute_script(f"return [...{code}].every(e => e.scrollWidth <= e.clientWidth)")
