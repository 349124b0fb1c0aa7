"""The manual's examples run and print what it says. `mkdocs build` checks its anchors."""

import os
import re
import shlex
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
# A few steps show that a model samples, and take far less time than compiling it would.
BRIEF_SAMPLING = (
    "import functools, pymc; "
    "pymc.sample = functools.partial(pymc.sample, 10, tune=10, chains=1, random_seed=0)"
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


@pytest.mark.parametrize("page", list(filter(script_of, PAGES)), ids=lambda page: page.name)
@pytest.mark.slow
def test_examples_run_from_top_to_bottom(page, tmp_path):
    script, environment = script_of(page), dict(os.environ)
    if "pm.sample()" in script:
        script = BRIEF_SAMPLING + script
        environment["PYTENSOR_FLAGS"] = "mode=FAST_COMPILE,cxx="
    (tmp_path / "examples.py").write_text(script, encoding="utf-8")
    command = [sys.executable, "-X", "utf8", "examples.py"]
    result = subprocess.run(
        command, cwd=tmp_path, env=environment, capture_output=True, encoding="utf-8"
    )
    assert result.returncode == 0, result.stderr
    for _, shown in EXAMPLE.findall(text_of(page)):
        assert shown in result.stdout


@pytest.mark.parametrize("page", list(filter(commands_of, PAGES)), ids=lambda page: page.name)
@pytest.mark.usefixtures("files_of_the_manual")
@pytest.mark.slow
def test_commands_run_from_top_to_bottom(page):
    for arguments in commands_of(page):
        run(*arguments)
        for option in {"--out", "--report"} & set(arguments):
            assert Path(arguments[arguments.index(option) + 1]).stat().st_size > 0


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_links_to_files_lead_somewhere(page):
    prose = EXAMPLE.sub("", text_of(page))
    links = re.findall(r"\]\((?!\w+:)([^)#\s]+)[^)]*\)", prose)
    assert [link for link in links if not (page.parent / link).exists()] == []
