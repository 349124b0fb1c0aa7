"""The manual's examples run and print what it says. The site's build checks its anchors."""

import os
import re
import shlex
import shutil
import subprocess
import sys
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from cli_support import run

ROOT = Path(__file__).parents[2]
EXAMPLE = re.compile(r"^```python\n(.*?)^```(?:\n\n```text\n(.*?)^```)?", re.MULTILINE | re.DOTALL)
SHELL = re.compile(r"^```sh\n(.*?)^```", re.MULTILINE | re.DOTALL)
PAGES = [ROOT / "README.md", ROOT / "CONTRIBUTING.md", *sorted((ROOT / "docs").glob("*.md"))]
TUTORIALS = [page for page in PAGES if page.read_text("utf-8").startswith("# Tutorial")]
GUIDES = [page for page in PAGES if page not in TUTORIALS]
# A few steps show that a model samples, and take far less time than compiling it would.
BRIEF_SAMPLING = (
    "import pymc; brief = {'draws': 20, 'tune': 10, 'chains': 2}; "
    "pymc.sample = lambda sample=pymc.sample, **given: sample(**brief | given); "
    "import bayesnb; bayesnb.MCMCNaiveBayes.__init__.__kwdefaults__.update(brief)"
)


def text_of(page):
    return page.read_text(encoding="utf-8")


def script_of(page):
    """Blank all but the examples, so that a traceback's line numbers are the page's."""
    text, script = text_of(page), ""
    for example in EXAMPLE.finditer(text):
        script += "\n" * (text.count("\n", 0, example.start(1)) - script.count("\n")) + example[1]
    return script


def commands_of(page):
    lines = "".join(SHELL.findall(text_of(page))).replace("\\\n", "").splitlines()
    return [shlex.split(line, comments=True)[1:] for line in lines if line.startswith("bayesnb ")]


def loans(count, seed):
    rng = np.random.default_rng(seed)
    income = rng.lognormal(10, 0.5, count).round()
    return pd.DataFrame(
        {
            "applicant": [f"A{seed}-{number}" for number in range(count)],
            "income": income,
            "housing": rng.choice(["own", "rent"], count),
            "repaid": np.where(income > rng.lognormal(10, 0.5, count), "yes", "no"),
        }
    )


@pytest.fixture
def files_of_the_manual(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    loans(40, 0).to_excel("loans.xlsx", index=False)
    loans(10, 1).to_csv("march.csv", index=False)
    loans(3, 2).drop(columns="repaid").to_csv("applicants.csv", index=False)
    loans(20, 3).rename(columns={"repaid": "diagnosis"}).to_csv("patients.csv", index=False)
    costs = re.search(r"```csv\n(.*?)```", text_of(ROOT / "docs" / "command-line.md"), re.DOTALL)
    Path("costs.csv").write_text(costs[1], encoding="utf-8")


def run_examples(page, folder):
    script, environment = script_of(page), dict(os.environ)
    if "encoder=" in script:
        pytest.importorskip("sentence_transformers", reason="needs bayesnb[encoders]")
    shutil.copytree(ROOT / "docs" / "data", folder, dirs_exist_ok=True)
    if "pm.sample()" in script:
        script = BRIEF_SAMPLING + script
        environment["PYTENSOR_FLAGS"] = "mode=FAST_COMPILE,cxx="
    (folder / "examples.py").write_text(script, encoding="utf-8")
    command = [sys.executable, "-X", "utf8", "examples.py"]
    result = subprocess.run(
        command, cwd=folder, env=environment, capture_output=True, encoding="utf-8"
    )
    assert result.returncode == 0, result.stderr
    return result


def run_commands(page):
    for arguments in commands_of(page):
        run(*arguments)
        for option in {"--out", "--report"} & set(arguments):
            assert Path(arguments[arguments.index(option) + 1]).stat().st_size > 0


def unquoted_warnings(page, errors):
    prose = " ".join(text_of(page).replace("\n>", "\n").split())
    raised = re.findall(r"^.+:\d+: \w*Warning: (.*)", errors, re.MULTILINE)
    return [message for message in raised if " ".join(message.split()) not in prose]


def each(pages):
    return pytest.mark.parametrize("page", list(pages), ids=lambda page: page.name)


@each(TUTORIALS)
@pytest.mark.slow
def test_a_tutorial_shows_all_its_output_and_quotes_its_warnings(page, tmp_path, monkeypatch):
    result = run_examples(page, tmp_path)
    assert result.stdout == "".join(shown for _, shown in EXAMPLE.findall(text_of(page)))
    assert unquoted_warnings(page, result.stderr) == []
    monkeypatch.chdir(tmp_path)  # Its commands get only the files that its examples wrote.
    run_commands(page)


def test_a_warning_is_found_unless_the_page_quotes_it(tmp_path):
    page = tmp_path / "page.md"
    example = '```python\nimport warnings\nwarnings.warn("Too few " + "rows.")\n```\n'
    page.write_text(example, encoding="utf-8")
    errors = run_examples(page, tmp_path).stderr
    assert unquoted_warnings(page, errors) == ["Too few rows."]
    page.write_text(example + "\n> Too few\n> rows.\n", encoding="utf-8")
    assert unquoted_warnings(page, errors) == []


def test_the_tutorials_are_those_of_the_navigation():
    section = re.search(r"- Tutorials:\n((?: {6}.*\n)+)", text_of(ROOT / "mkdocs.yml"))[1]
    assert set(re.findall(r"[\w-]+\.md", section)) == {page.name for page in TUTORIALS}


@each(filter(script_of, GUIDES))
@pytest.mark.slow
def test_examples_run_from_top_to_bottom(page, tmp_path):
    printed = run_examples(page, tmp_path).stdout
    for _, shown in EXAMPLE.findall(text_of(page)):
        assert shown in printed


@each(filter(commands_of, GUIDES))
@pytest.mark.usefixtures("files_of_the_manual")
@pytest.mark.slow
def test_commands_run_from_top_to_bottom(page):
    run_commands(page)


@each(PAGES)
def test_links_to_files_lead_somewhere(page):
    prose = EXAMPLE.sub("", text_of(page))
    links = re.findall(r"\]\((?!\w+:)([^)#\s]+)[^)]*\)", prose)
    assert [link for link in links if not (page.parent / link).exists()] == []
