"""Columns that give the label away, and columns of new rows that have changed."""

import re
import warnings
from functools import cache

import numpy as np
import pytest
from model_files.write import opened, rows_for
from real_rows import applicants, patients, visits
from sklearn.datasets import load_iris
from support import FEATURES, MODEL_FILES, amounts, mixed

import bayesnb as bnb

MODELS = {
    "plain": bnb.NaiveBayes,
    "auto": lambda: bnb.NaiveBayes("auto"),
    "graph": bnb.TAN,
    "calibrated": lambda: bnb.Calibrated(bnb.NaiveBayes("auto")),
    "stack": bnb.AutoBayes,
    "card": bnb.Scorecard,
}
every_model = pytest.mark.parametrize("name", MODELS)


@cache
def lender(name):
    return MODELS[name]().fit(*applicants(2000, 0))


def advice(found, kind):
    found = found[found["finding"] == kind]
    assert (found["size"] > 0).all()
    return {
        columns[0]: text for columns, text in zip(found["columns"], found["advice"], strict=True)
    }


def drift(model, X):
    found = model.diagnose(X)
    assert found.columns.tolist() == ["finding", "columns", "size", "advice"]
    assert set(found["finding"]) <= {"drift"}
    return advice(found, "drift")


def with_leaks(rows):
    (X, y), rng = applicants(rows, 0), np.random.default_rng(1)
    return X.assign(
        collected=np.where((y == 0) & (rng.random(rows) < 0.7), rng.lognormal(7, 1, rows), np.nan),
        status=np.where(y ^ (rng.random(rows) < 0.01), "closed", "written off"),
        rating=y + rng.normal(0, 0.1, rows),
    ), y


@every_model
def test_leaks_are_found_and_income_is_none(name):
    X, y = with_leaks(600)
    found = MODELS[name]().fit(X, y).diagnose(X, y)
    assert set(leaks := advice(found, "leak")) == {"collected", "status", "rating"}
    assert "of the rows of class 0, and in 0% of the others" in leaks["collected"]


def test_a_copy_of_the_label_has_all_its_information_unless_it_is_dropped():
    X, y = applicants(2000, 0)
    X, shares = X.assign(copy=y), np.bincount(y) / len(y)
    found = bnb.NaiveBayes().fit(X, y).diagnose(X, y).set_index("finding")
    assert found.loc["leak", "size"] == pytest.approx(-shares @ np.log(shares), rel=0.01)
    assert not advice(bnb.NaiveBayes({"copy": "drop"}).fit(X, y).diagnose(X, y), "leak")


def test_strong_columns_and_repeated_names_are_no_leaks():
    X, y = applicants(100, 0)
    repeated = X.assign(name=[f"p{i}" for i in X.index]).loc[X.index.repeat(5)], y.repeat(5)
    for X, y in [load_iris(return_X_y=True), bnb.datasets.load_penguins(), repeated]:
        assert not advice(bnb.NaiveBayes().fit(X, y).diagnose(X, y), "leak")


@pytest.mark.parametrize("make", [bnb.Calibrated, bnb.AutoBayes, bnb.Scorecard])
def test_a_model_does_not_report_what_it_corrects(make):
    X, y = applicants(600, 0)
    X = X.assign(monthly=X["income"] / 12, weekly=X["income"] / 52)
    assert "redundant" in set(bnb.NaiveBayes().fit(X, y).diagnose(X, y)["finding"])
    assert make().fit(X, y).diagnose(X, y).empty


def test_a_calibrated_model_names_wrong_labels():
    y = np.arange(600) % 2
    X = np.random.default_rng(0).normal(3 * y[:, None], 1, (600, 4))
    y[[5, 50, 500]] ^= 1
    found = bnb.Calibrated().fit(X, y).diagnose(X, y)
    assert found["finding"].tolist() == ["mislabelled"]
    assert "Calibrated" not in found["advice"][0]


@pytest.mark.slow
@pytest.mark.usefixtures("uncompiled")
@pytest.mark.parametrize("group", [None, "branch"])
def test_a_sampled_model_is_diagnosed(group):
    (X, y), new = with_leaks(300), with_leaks(200)[0]
    X["branch"], new["branch"] = np.array(list("abc"))[X.index % 3], "d" if group else "a"
    features = {} if group else {"income": bnb.StudentT(), "branch": "drop"}
    brief = {"draws": 20, "tune": 30, "chains": 1, "sampler": {"early_max_treedepth": 3}}
    model = bnb.MCMCNaiveBayes(features, random_state=0, group=group, **brief)
    with warnings.catch_warnings(action="ignore", category=UserWarning):
        found = model.fit(X, y).diagnose(X, y)
    assert set(advice(found, "leak")) == {"collected", "status", "rating"}
    assert set(drift(model, new.assign(income=12 * new["income"]))) == {"income"}


@every_model
def test_each_change_names_its_column(name):
    model, X = lender(name), applicants(400, 1)[0]
    for column, values, words in [
        (
            "income",
            12 * X["income"],
            "are in" if name in ("graph", "card") else "about 1[123] times as large",
        ),
        (
            "income",
            X["income"] / 12,
            "are in" if name in ("graph", "card") else "about 1/1[123] of it",
        ),
        ("income", X["income"].mask(X.index % 3 == 0, -9e6), "Check"),
        ("income", np.nan, "100% of the cells are empty"),
        ("owner", X["owner"].replace("yes", "Y"), "'Y'"),
        ("owner", "no", "in training"),
        ("late", X["late"] + 3, "in training"),
    ]:
        told = drift(model, X.assign(**{column: values}))
        assert list(told) == [column]
        assert re.search(words, told[column])


@every_model
def test_sound_batches_and_other_base_rates_are_no_drift(name):
    model, (X, y) = lender(name), applicants(3000, 99)
    assert sum(bool(drift(model, applicants(400, seed)[0])) for seed in range(1, 21)) <= 2
    assert not drift(model, X[y == 0])
    assert not drift(model, X[y == 1])
    assert sum(bool(drift(model, X[i : i + 1])) for i in range(50)) == 0


def test_the_size_is_the_divergence_from_the_nearest_class():
    y, rng = np.arange(20_000) % 2, np.random.default_rng(0)
    model = bnb.NaiveBayes().fit(rng.normal(y, 1)[:, None], y)
    found = model.diagnose(rng.normal(3, 1, (200_000, 1)))
    assert found["size"].tolist() == pytest.approx([(3 - 1) ** 2 / 2], rel=0.05)


def test_a_few_rows_far_off_are_enough():
    X = applicants(5, 1)[0]
    assert list(drift(lender("plain"), X.assign(income=1000 * X["income"]))) == ["income"]


def test_a_constant_that_changes_is_drift():
    (X, y), new = applicants(200, 0), applicants(50, 1)[0]
    model = bnb.NaiveBayes({"region": bnb.Gaussian()}).fit(X.assign(region=1.5), y)
    assert not drift(model, new.assign(region=1.5))
    assert list(drift(model, new.assign(region=2.5))) == ["region"]


@pytest.mark.filterwarnings("ignore:.*few draws")
@pytest.mark.parametrize("file", sorted(MODEL_FILES.glob("version-*/*.bnb")), ids=lambda f: f.stem)
def test_a_stored_model_is_diagnosed(file):
    model, (X, y) = opened(file), rows_for(file.stem)
    assert not advice(model.diagnose(X, y), "leak")
    assert not drift(model, X)
    used = [column for column, family in model.families_.items() if family != "drop"]
    assert used[0] in drift(model, X.assign(**{used[0]: None}))


def test_a_long_tail_is_no_drift():
    rng, y = np.random.default_rng(0), np.arange(100) % 2
    model = bnb.NaiveBayes().fit(rng.lognormal(0, 2, (100, 50)), y)
    assert not drift(model, rng.lognormal(0, 2, (2000, 50)))


@pytest.mark.parametrize("name", ["plain", "calibrated", "stack"])
@pytest.mark.parametrize("gaps", [0, 0.3])
def test_weights_and_copies_are_no_drift(name, gaps):
    (X, y), new = applicants(300, 0), applicants(1000, 1)[0]
    X, new = (x.mask(np.random.default_rng(0).random(x.shape) < gaps) for x in (X, new))
    weights = np.where(y == 0, 10, 1)
    assert not drift(MODELS[name]().fit(X, y, sample_weight=weights), new)
    assert not drift(MODELS[name]().fit(X.loc[X.index.repeat(weights)], y.repeat(weights)), new)


@pytest.mark.parametrize("make", [bnb.Calibrated, bnb.AutoBayes, bnb.Scorecard])
def test_new_patients_are_no_drift(make):
    X, y, who = visits(0)
    assert not drift(make().fit(X, y, groups=who), patients(500, 1)[0])


def test_every_family_shows_drift():
    def rows(seed):
        X, y = mixed(600, seed)
        return X.join(amounts(y, seed)), y

    features = FEATURES | {
        "u": bnb.LogNormal(),
        ("v", "w"): bnb.MultivariateGaussian(),
        "debt": bnb.Hurdle(),
    }
    model, (X, y) = bnb.NaiveBayes(features).fit(*rows(0)), rows(1)
    assert not drift(model, X)
    assert not drift(model, X[y == "z"])
    for column, values in [
        ("visits", 12 * X["visits"]),
        ("owner", 0),
        ("a", 12 * X["a"]),
        ("note", X["note"].str.replace("w", "v")),
        ("note", None),
        ("u", -X["u"]),
        ("w", X["w"] + 5),
        ("w", np.nan),
        ("debt", 0.0),
        ("debt", 100 * X["debt"]),
    ]:
        assert list(drift(model, X.assign(**{column: values}))) == [column]


@every_model
def test_shares_from_drifted_rows_bring_a_warning(name):
    model, X = lender(name), applicants(400, 1)[0]
    with pytest.warns(UserWarning, match="No mix of the classes explains these rows in 'income'"):
        model.estimate_prevalence(X.assign(income=12 * X["income"]))
    with warnings.catch_warnings(record=True, action="always") as caught:
        model.estimate_prevalence(X)
    assert not [warning for warning in caught if "No mix" in str(warning.message)]


def test_braces_in_a_level_are_only_text():
    model = bnb.NaiveBayes().fit([["{}"]] * 20 + [["full"]] * 180, [0, 1] * 100)
    (advice,) = model.diagnose([["{}"]] * 200)["advice"]
    assert "100% of the cells are '{}', against 10% in training. Check how" in advice
