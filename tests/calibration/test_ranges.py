"""Numbers beyond those of training."""

import numpy as np
import pandas as pd
import pytest
from real_rows import applicants
from sklearn.base import clone
from support import close

import bayesnb as bnb

MODELS = [bnb.Calibrated(bnb.NaiveBayes("auto")), bnb.AutoBayes()]
X, Y = applicants()
pytestmark = pytest.mark.filterwarnings("error")


@pytest.fixture(scope="module", params=MODELS, ids=repr)
def model(request):
    return clone(request.param).fit(X, Y)


def applicant(**cells):
    return pd.DataFrame([{"income": 36_000.0, "late": 1, "owner": "no"} | cells])


def assert_same_answer(model, one, other):
    one, other = model.predict_uncertainty(one), model.predict_uncertainty(other)
    close([one.proba, one.lower, one.upper], [other.proba, other.lower, other.upper])


@pytest.mark.parametrize(
    ("column", "value", "edge"),
    [
        ("income", 0, X["income"].min()),
        ("income", -5, X["income"].min()),
        ("income", 1e7, X["income"].max()),
        ("late", 6, 5),
        ("late", 12, 5),
        ("late", "12", 5),
        ("late", 1e300, 5),
        ("late", -1, 0),
    ],
)
def test_a_number_beyond_the_range_is_answered_as_at_its_edge(model, column, value, edge):
    assert_same_answer(model, applicant(**{column: value}), applicant(**{column: edge}))
    unseen = [model.predict_uncertainty(applicant(**{column: x})).unseen[0] for x in (value, edge)]
    assert unseen == [1, 0]


def test_reasons_show_the_value_as_it_was_given(model):
    lines = model.explain(applicant(income=0, late=12), 1, 0)
    assert lines["value"].tolist()[1:3] == [0, 12]
    close(lines["log_odds"].sum(), np.diff(model.predict_log_proba(applicant(income=0, late=12))))


def test_questions_are_valued_as_at_the_edge(model):
    close(*(model.value_of_information({"late": late}) for late in (12, 5)), 1e-4)


def test_gaps_stay_gaps_and_infinity_is_refused(model):
    assert model.predict_uncertainty(applicant(income=None, late=None)).missing == [2]
    with pytest.raises(ValueError, match="'income' holds inf"):
        model.predict(applicant(income=np.inf))


def test_the_range_is_saved_and_grows(model, tmp_path):
    model.save(tmp_path / "m.bnb")
    opened = bnb.load(tmp_path / "m.bnb")
    assert_same_answer(opened, applicant(income=0, late=9), applicant(income=1, late=5))
    opened.partial_fit(X[:50].assign(income=X["income"][:50] * 20), Y[:50])
    rich, richer = (opened.predict_proba(applicant(income=x)) for x in (X["income"].max(), 1e6))
    assert np.abs(rich - richer).max() > 1e-4
    assert_same_answer(opened, applicant(income=0), applicant(income=1))


def test_a_special_value_is_kept_apart_from_the_range_of_the_others():
    coded = X.assign(income=X["income"].where(X.index % 4 > 0, -9999))
    model = bnb.Calibrated(bnb.NaiveBayes({"income": bnb.Hurdle(at=-9999)})).fit(coded, Y)
    assert_same_answer(model, applicant(income=0), applicant(income=coded["income"].abs().min()))
    assert_same_answer(model, applicant(income=-1e6), applicant(income=-9999))
    assert model.predict_proba(applicant(income=-9999))[0, 1] > 0.5


def test_codes_that_the_user_called_levels_are_not_numbers():
    model = bnb.Calibrated(bnb.NaiveBayes({"late": bnb.Categorical()})).fit(X, Y)
    with pytest.warns(UserWarning, match="'late' are unseen"):
        assert_same_answer(model, applicant(late=12), applicant(late=None))


@pytest.mark.parametrize(("column", "value"), [("income", 0), ("late", 12)])
def test_naive_bayes_says_when_a_family_of_its_choice_cannot_hold_a_number(column, value):
    model, new = bnb.NaiveBayes("auto").fit(X, Y), X.copy()
    model.predict(new)
    new.loc[1234, column] = value
    with pytest.warns(UserWarning, match=f"'{column}' hold numbers.*count as missing"):
        model.predict(new)


def test_named_families_stay_the_textbooks():
    model = bnb.NaiveBayes({"income": bnb.Gaussian()}).fit(X, Y)
    far, edge = (model.predict_proba(applicant(income=x))[0, 0] for x in (1e6, X["income"].max()))
    assert far < edge / 100


def test_families_are_those_of_the_naive_bayes_member():
    model = bnb.AutoBayes().fit(X, Y)
    assert model.families_["income"] == bnb.LogNormal()
    terms = model._calibration.member.source.members[0].source.terms
    assert model.families_ == {c: family for term in terms for c, family in term.by_column()}
