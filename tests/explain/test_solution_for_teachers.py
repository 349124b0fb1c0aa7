"""A worked solution's step of least risk, its LaTeX, and a textbook's variance."""

import pickle
import re
import shutil
import subprocess
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from scipy import stats
from support import close

import bayesnb as bnb

ROOT = Path(__file__).parents[2]
CREDIT = bnb.NaiveBayes(estimate="mle").fit(*bnb.datasets.load_credit())
ROW = [0, 1, "D"]
LOSS = pd.DataFrame({"refuse": [0, 1], "approve": [5, 0]}, index=[0, 1])
ODD = '50% & $x_1$ #{~^\\nosuch} <|> -- "q" ?` a/b = [1]\n\nend'


def odd_solution():
    model = bnb.NaiveBayes(bnb.Categorical()).fit(pd.DataFrame({ODD: [ODD, "b"]}), [ODD, "k"])
    return model.worked_solution([ODD], pd.DataFrame({ODD: [0, 1]}, index=[ODD, "k"]))


def test_the_risks_are_exact_and_come_after_the_other_steps():
    text = CREDIT.worked_solution(ROW, LOSS)
    assert text.startswith(CREDIT.worked_solution(ROW))
    assert "risk(refuse)  = 0 × 4/13 + 1 × 9/13 = 9/13 ≈ 0.6923" in text
    assert "risk(approve) = 5 × 4/13 + 0 × 9/13 = 20/13 ≈ 1.538" in text
    assert text.endswith("The action of least risk is refuse.")
    assert "risk(approve)" in text._repr_html_()


def test_a_loss_is_read_as_decide_reads_it():
    assert CREDIT.worked_solution(ROW, LOSS[::-1]) == CREDIT.worked_solution(ROW, LOSS)
    array = LOSS.to_numpy()
    assert CREDIT.worked_solution(ROW, array[None]) == CREDIT.worked_solution(ROW, array)
    with pytest.raises(ValueError, match="a row for each of the 2 classes"):
        CREDIT.worked_solution(ROW, [[0, 1]])


def test_gains_and_ties():
    text = CREDIT.worked_solution(ROW, {"lend": {0: 2, 1: -1.5}, "wait": {0: 0, 1: 0}})
    assert "= 2 × 4/13 + (-1.5) × 9/13 = -11/26 ≈ -0.4231" in text
    assert "= 0 × 4/13 + 0 × 9/13 = 0\n" in text
    assert "It ties with" in CREDIT.worked_solution(ROW, [[0, 9], [4, 0]])


@pytest.mark.parametrize("scale", [1, 1e-30, 1e300])
def test_decimal_risks_are_those_of_decide(scale):
    X, y = bnb.datasets.load_penguins()
    model = bnb.NaiveBayes().fit(X[::30], y[::30])
    loss = scale * np.random.default_rng(0).normal(size=(3, 4))
    text, decision = model.worked_solution(X[3:4], loss), model.decide(X[3:4], loss)
    risks = [float(line.split()[-1]) for line in text.splitlines() if "risk(" in line]
    close(risks / decision.risk[0], 1, 1e-3)
    assert text.endswith(f"is {decision.action[0]}.")


def test_an_impossible_row_takes_its_risks_from_the_prior():
    model = bnb.NaiveBayes(estimate="mle").fit([["a", "x"], ["a", "x"], ["b", "y"]], [0, 0, 1])
    with pytest.warns(UserWarning, match="probability 0|impossible"):
        assert "= 5 × 2/3 + 0 × 1/3 = 10/3" in model.worked_solution(["a", "y"], LOSS)


def test_latex_stacks_fractions_and_survives_pickling():
    latex = pickle.loads(pickle.dumps(CREDIT.worked_solution(ROW, LOSS))).to_latex()
    assert latex.count(r"\item") == 6
    assert r"= 5 \times \frac{4}{13} + 0 \times \frac{9}{13}$" in latex
    smoothed = bnb.NaiveBayes(bnb.Text(), estimate="map").fit(["a a b", "b c"], [0, 1])
    assert r"\left(\frac{2 + 1}{3 + 3}\right)^{2}" in smoothed.worked_solution("a a").to_latex()


def test_latex_divides_by_the_whole_of_a_small_number():
    model = bnb.NaiveBayes().fit([[0.0], [2e6], [3e6], [5e6]], [0, 0, 1, 1])
    assert re.search(
        r" / \\left\([\d.]+ \\cdot 10\^\{-7\}\\right\)", model.worked_solution([2e6]).to_latex()
    )


def test_users_text_stays_text_in_latex():
    latex = odd_solution().to_latex()
    assert r"50\% \& \$x\_1\$ \#\{\textasciitilde{}\textasciicircum{}\textbackslash{}nos" in latex
    assert "a/b = [1]  end" in latex
    assert not re.search(r'(?<!\\)[%&#_~<>|"`]|--', latex)


@pytest.mark.skipif(not shutil.which("pdflatex"), reason="needs pdflatex")
@pytest.mark.slow
def test_latex_compiles(tmp_path):
    X, y = bnb.datasets.load_penguins()
    text = bnb.NaiveBayes(bnb.Text()).fit(*bnb.datasets.load_messages())
    solutions = [
        CREDIT.worked_solution(ROW, LOSS - 2),
        odd_solution(),
        bnb.NaiveBayes().fit(X, y).worked_solution(X[:1], 1 - np.eye(3)),
        text.worked_solution("stupid stupid stupid question"),
        text.worked_solution("you " * 400),
    ]
    body = "".join(solution.to_latex() for solution in solutions)
    document = rf"\documentclass{{article}}\begin{{document}}{body}\end{{document}}"
    (tmp_path / "sheet.tex").write_text(document, encoding="utf-8")
    command = ["pdflatex", "-interaction=nonstopmode", "-halt-on-error", "sheet.tex"]
    run = subprocess.run(command, cwd=tmp_path, capture_output=True, text=True)
    assert run.returncode == 0, run.stdout


def test_the_manuals_recipe_gives_the_watermelons_figures_with_n_minus_1():
    page = (ROOT / "docs" / "first-lesson.md").read_text(encoding="utf-8")
    names = {"bnb": bnb}
    exec(re.search(r"^def textbook_model.*?^    return .*?$", page, re.M | re.S)[0], names)
    X = pd.read_csv(ROOT / "tests" / "families" / "textbook" / "watermelon3.csv")
    y, numbers, row = X.pop("class"), ["密度", "含糖率"], X.iloc[0]
    model = names["textbook_model"](X, y, numbers)

    expected = []
    for _, own in X.groupby(y):
        shares = (own == row).mean().drop(numbers)
        densities = [stats.norm.pdf(row[c], own[c].mean(), own[c].std(ddof=1)) for c in numbers]
        expected.append(len(own) / len(X) * shares.prod() * np.prod(densities))
    close(np.exp(model.predict_joint_log_proba(X[:1])[0]) / expected, 1)
    text = model.worked_solution(row)
    for figure in ["1.959", "1.203", "0.7881", "0.06622", "0.05238", "6.858e-05"]:
        assert f"≈ {figure}" in text
        assert figure in page
