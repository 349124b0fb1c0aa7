"""Worked solutions, and how priors and models show in a notebook."""

import copy
import re
from fractions import Fraction

import numpy as np
import pandas as pd
import pytest
import sklearn
from explain_support import Page, results
from scipy import stats
from support import ESTIMATES, FEATURES, NIG, close, column, mixed

import bayesnb as bnb

MARKUP = '<b onclick="x()">&amp;'


def credit(**settings):
    return bnb.NaiveBayes(**settings).fit(*bnb.datasets.load_credit())


@pytest.mark.parametrize(
    ("estimate", "expected"),
    [
        ("mle", ["= 4/375", "= 3/125", "= 9/13", "1/3 × 4/5 × 1/5 × 1/5"]),
        ("map-constrained", ["= 4/375", "= 3/125"]),
        ("map", ["= 15/833", "= 77/2652", "(4 + 1)/(5 + 2) = 5/7"]),
        ("bayes", ["= 15/833", "= 77/2652"]),
    ],
)
def test_credit_example_in_exact_fractions(estimate, expected):
    solution = credit(estimate=estimate).worked_solution([0, 1, "D"])
    for text in [*expected, "most probable class is 1"]:
        assert text in solution
        assert text in repr(solution)
        assert text in "".join(Page(copy.deepcopy(solution)).texts)


@pytest.mark.parametrize("smoothing", [1.0, 2.5, "evidence"])
@pytest.mark.parametrize("estimate", ["map", "bayes"])
def test_steps_end_at_the_models_numbers_in_every_family(estimate, smoothing):
    X, y = mixed()
    weights = np.resize([1, 0.5, 2, 1 / 3 if smoothing == 2.5 else 1], len(y))
    model = bnb.NaiveBayes(FEATURES, estimate=estimate, smoothing=smoothing).fit(X, y, weights)
    for i in range(6):
        solution, row = model.worked_solution(X.iloc[i]), X[i : i + 1]
        joint = np.exp(model.predict_joint_log_proba(row)[0])
        close(results(solution, r"P\(class = .\) P\(row \| class = .\)") / joint, 1, 1e-3)
        close(results(solution, r"P\(class = . \| row\)") / model.predict_proba(row)[0], 1, 1e-3)
        assert solution.endswith(f"class is {model.predict(row)[0]}.")


@pytest.mark.parametrize("estimate", ESTIMATES)
def test_the_arithmetic_shown_for_words_is_true(estimate):
    model = bnb.NaiveBayes(bnb.Text(), estimate=estimate, smoothing=1.5)
    solution = model.fit(["a a b c", "a b c c c"], [0, 1]).worked_solution("a a")
    equations = re.findall(r"class = .\) += ([^=≈\n]+) = (\S+)", solution)
    assert len(equations) >= 4
    for working, result in equations:
        python = re.sub(r"[\d.]+", r'F("\g<0>")', working).replace("×", "*").replace("^", "**")
        assert eval(python, {"F": Fraction}) == Fraction(result)


def test_a_text_under_bayes_is_drawn_from_an_urn():
    solution = bnb.NaiveBayes(bnb.Text()).fit(["a a b", "c"], [0, 1]).worked_solution("a a a c new")
    urn = Fraction(1, 2) * Fraction(3, 6) * Fraction(4, 7) * Fraction(5, 8) * Fraction(1, 9)
    assert f"= {urn} ≈" in solution
    assert "never seen in training, and so ignored: 1." in solution


def test_a_density_names_its_parameters():
    model = bnb.NaiveBayes(bnb.Gaussian(NIG), estimate="mle").fit(column(0, 2, 3, 5), [0, 0, 1, 1])
    solution = model.worked_solution(2)
    assert f"Gaussian(mean 4, variance 1) ≈ {stats.norm.pdf(2, 4, 1):.4g}" in solution


@pytest.mark.parametrize(
    ("family", "density"),
    [
        (bnb.Gaussian(), lambda *t: stats.t.pdf(4, *t)),
        (
            bnb.LogNormal(),
            lambda df, centre, scale, x, by: stats.t.pdf(np.log(x), df, centre, scale) / by,
        ),
        (bnb.Poisson(), lambda n, p: stats.nbinom.pmf(4, n, p)),
    ],
)
def test_an_averaged_density_can_be_checked_from_its_line(family, density):
    model = bnb.NaiveBayes(family).fit(column(1, 2, 4, 3, 8), [0, 0, 0, 1, 1])
    lines = re.findall(r"\) += (?:Student-t|NegativeBinomial)(.*)", model.worked_solution(4))
    assert len(lines) == 2
    for line in lines:
        *figures, result = map(float, re.findall(r"-?\d[\d.]*", line))
        assert density(*figures) == pytest.approx(result, rel=0.003)


@pytest.mark.parametrize("family", [bnb.Gaussian(), bnb.Poisson()])
@pytest.mark.parametrize("class_prior", [None, [0.5, 0.5]])
def test_mle_says_when_empty_cells_leave_fewer_rows(family, class_prior):
    model = bnb.NaiveBayes(family, estimate="mle", class_prior=class_prior)
    solution = model.fit(column(1, 3, np.nan, 3, 8), [0, 0, 0, 1, 1]).worked_solution(4)
    assert re.findall("from .* rows", solution) == ["from 2 of the class's 3 rows"]


def test_a_row_that_lacks_a_column_is_told_how_to_leave_it_empty():
    model = bnb.NaiveBayes().fit(*bnb.datasets.load_credit())
    with pytest.raises(ValueError, match="Give None for a cell that is empty"):
        model.worked_solution({"has_job": 0})
    assert "Left out" in model.worked_solution({"has_job": 0, "has_house": None, "education": None})


def test_a_long_text_does_not_underflow():
    model = bnb.NaiveBayes(bnb.Text(), estimate="map").fit(["a b", "a a b"], [0, 1])
    assert f"≈ {10 ** (5001 * np.log10(0.5) % 1):.4g}e-1506" in model.worked_solution("b " * 5000)


def test_zeros_gaps_and_fixed_priors():
    model = bnb.NaiveBayes(bnb.Categorical(), estimate="mle", class_prior=[0.25, 0.75])
    model.fit([[0, 0], [1, 1]], [0, 1])
    with pytest.warns(UserWarning, match="impossible"):
        solution = model.worked_solution([0, 1])
    assert "keeps its prior" in solution
    close(results(solution, r"P\(class = . \| row\)"), [0.25, 0.75])
    assert "no evidence: 1 (missing)" in model.worked_solution([0, None])
    borrowing = model.fit([[0], [0], [1], [None]], [0, 0, 0, 1]).worked_solution([0])
    close(results(borrowing, r"P\(0 = 0 \| class = .\)"), 2 / 3, 1e-3)


def test_a_row_may_come_in_any_form():
    model, named = credit(), {"education": "D", "has_job": 0, "has_house": 1}
    cells = [0, 1, "D"]
    forms = [named, [named], pd.Series(named), pd.DataFrame([named]), pd.Series(cells), [cells]]
    for row in [*forms, tuple(cells), np.array(cells, dtype=object)]:
        assert model.worked_solution(row) == model.worked_solution(cells)
    with pytest.raises(ValueError, match="one row; got 15"):
        model.worked_solution(bnb.datasets.load_credit()[0])


def test_users_text_stays_text_in_html():
    X = pd.DataFrame({MARKUP: [MARKUP, "b"]})
    model = bnb.NaiveBayes(bnb.Categorical(categories=[MARKUP, "b"])).fit(X, [MARKUP, "c"])
    for value in (model, model.posterior(MARKUP), model.worked_solution([MARKUP])):
        page = Page(value)
        assert ("b", "onclick") not in page.tags
        assert MARKUP in "".join(page.texts)


def test_priors_show_their_parameters():
    assert Page(bnb.Gamma(2, 0.5)).texts[-4:] == ["shape", "rate", "2", "0.5"]
    assert Page(bnb.Dirichlet(3)).texts[-2:] == ["concentration", "3"]
    assert Page(bnb.Dirichlet([3, 4])).texts[-4:] == ["0", "1", "3", "4"]
    assert Page(bnb.HierarchicalDirichlet()).texts[-2:] == ["concentration", "1"]
    assert Page(bnb.Beta([1, 2], 5)).texts[-3:] == ["classes_[1]", "2", "5"]
    table = ["D", "S", "T", "classes_[0]", "2", "2", "4", "classes_[1]", "3", "4", "6"]
    assert Page(credit().posterior("education")).texts[2:] == table
    assert Page(bnb.Dirichlet(np.ones(5000))).texts[-1].startswith("4,988 more")


def test_a_fitted_model_shows_its_classes_families_and_priors():
    X, y = bnb.datasets.load_penguins()
    model = bnb.NaiveBayes({"sex": "drop"}).fit(X.assign(empty=np.nan), y)
    text = "|".join(Page(model).texts)
    assert "Gentoo|124" in text
    assert "island|Categorical|Dirichlet(concentration=1)" in text
    assert f"body_mass_g|Gaussian|NormalInverseGamma(mu={X['body_mass_g'].mean():.6g}" in text
    assert "sex|dropped" in text
    assert "empty|undecided" in text
    assert model._repr_mimebundle_()["text/html"] == model._repr_html_()
    assert "NaiveBayes" in bnb.NaiveBayes()._repr_html_()
    with sklearn.config_context(display="text"):
        assert model._repr_mimebundle_() == {"text/plain": repr(model)}
