"""`--model scorecard`, from a file to points, reasons and SQL."""

import re
import sqlite3
from contextlib import closing
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from cli_support import fitting, in_scratch_folder, output, refused, run, write  # noqa: F401
from real_rows import applicants, visits
from support import close

import bayesnb as bnb

X, y = applicants(600)
X["income"] = X["income"].round().mask(X.index % 10 == 0, -9999)
LOANS = X.assign(kind=np.where(y, "good", "bad"))
CARD = "--model", "scorecard"
RULES = *CARD, "--rising", "Income", "--falling", "late", "--special", "income=-9999"


def test_the_flags_give_pythons_card():
    told = run(*fitting(LOANS, *RULES, "--for", "GOOD")).stderr
    rules = {"monotone": {"income": 1, "late": -1}, "special": {"income": [-9999]}}
    expected = bnb.Scorecard("good", **rules).fit(X, LOANS["kind"])
    assert "More points make 'good' likelier." in told
    assert bnb.load("model.bnb").get_params() == expected.get_params()
    assert run("show", "model.bnb").stdout.strip() == str(expected)


def test_a_contradicted_flag_gets_a_note():
    told = run(*fitting(X.assign(kind=y), *CARD, "--for", "0", "--rising", "income")).stderr
    assert "Note: The data contradict the constraint on column 'income'" in told


@pytest.mark.parametrize("favoured", ["good", "bad"])
def test_predict_gives_the_points_and_the_lines_that_lost_most(favoured):
    run(*fitting(LOANS, *CARD, "--for", favoured))
    answers = output(run("predict", "model.bnb", write(X[:40], "new.csv"), "--reasons", "2"))
    model = bnb.load("model.bnb")
    points = model.predict_points(X[:40])
    assert answers["points"].tolist() == points.tolist()
    close(answers[["lower_bad", "lower_good"]], model.predict_uncertainty(X[:40]).lower)
    for i, reasons in enumerate(answers[["reason_1", "reason_2"]].to_numpy()):
        rows = X.iloc[[i] * len(X)]
        best = {c: model.predict_points(rows.assign(**{c: X[c].to_numpy()})).max() for c in X}
        lost = {column: most - points[i] for column, most in best.items() if most > points[i]}
        told = [
            re.fullmatch(r"(\w+) is .*, which loses (\d+) points?\.", x)
            for x in reasons[: len(lost)]
        ]
        assert pd.notna(reasons).sum() == len(told)
        assert (
            [int(x[2]) for x in told]
            == [lost[x[1]] for x in told]
            == sorted(lost.values())[::-1][:2]
        )


def test_workbooks_costs_and_explanations():
    run(*fitting(LOANS, *RULES))
    new, costs = write(X[:5], "new.csv"), write("truth,lend,refuse\ngood,0,1\nbad,5,0\n", "c.csv")
    points = bnb.load("model.bnb").predict_points(X[:5]).tolist()
    run("explain", "model.bnb", new, "--out", "why.xlsx")
    answers = pd.read_excel("why.xlsx", engine="openpyxl")
    decided = output(run("predict", "model.bnb", new, "--loss", costs, "--reasons", "1"))
    assert answers["points"].tolist() == decided["points"].tolist() == points
    assert answers["reason_1"].equals(decided["reason_1"])


def test_show_prints_sql_for_a_table_named_like_the_file():
    run(*fitting(LOANS, *RULES))
    with closing(sqlite3.connect(":memory:")) as database:
        X.to_sql("model", database, index=False)
        scored = pd.read_sql(run("show", "model.bnb", "--sql").stdout, database)
    assert scored["points"].tolist() == bnb.load("model.bnb").predict_points(X).tolist()
    run(*fitting(LOANS))
    assert "--model scorecard" in refused("show", "model.bnb", "--sql")


def test_families_drops_and_groups_reach_the_card():
    rows, labels, who = visits(0)
    rows = rows.assign(zone=np.where(labels, 10, 20) + who % 2, who=who, kind=labels)
    options = "--family", "zone=categorical", "--drop", "a", "--group", "who"
    run(*fitting(rows, *CARD, *options))
    model = bnb.load("model.bnb")
    assert (model.families_["zone"], model.families_["a"]) == (bnb.Categorical(), "drop")
    assert output(run("predict", "model.bnb", "data.csv"))["prediction"].tolist() == labels.tolist()


def test_a_card_with_no_column_still_answers():
    run(*fitting(pd.DataFrame({"x": [*"aabb"] * 5, "kind": [0, 1] * 10}), *CARD))
    answers = output(run("predict", "model.bnb", "data.csv", "--reasons", "1"))
    assert answers["points"].tolist() == [487] * 20


def test_compare_includes_it_or_says_why_not():
    options = "--target", "kind", *CARD
    scores = output(run("compare", write(LOANS), *options, "--report", "report.html"))
    assert scores.set_index("model").loc["scorecard", "log_loss"] < scores["log_loss"][0]
    assert "up to" in Path("report.html").read_text(encoding="utf-8")
    told = run("compare", write(X.assign(kind=X.index % 3)), *options).stderr
    assert "Scorecard (bayes) is left out: Only binary" in told


def test_update_is_refused_and_keeps_the_file():
    run(*fitting(LOANS, *CARD))
    before = Path("model.bnb").read_bytes()
    assert "cannot learn in steps. Fit it again" in refused("update", "model.bnb", "data.csv")
    assert Path("model.bnb").read_bytes() == before


@pytest.mark.parametrize(
    ("options", "message"),
    [
        (["--rising", "income"], "need --model scorecard"),
        ([*CARD, "--rising", "late", "--falling", "late"], "both --rising and --falling"),
        ([*CARD, "--rising", "incme"], "Did you mean 'income'"),
        ([*CARD, "--rising", "owner"], "where numbers are needed"),
        ([*CARD, "--family", "owner=gaussian"], "where numbers are needed"),
        ([*CARD, "--rising", "late", "--drop", "late"], "two different ways"),
        ([*CARD, "--special", "income=none"], "COLUMN=NUMBER"),
        ([*CARD, "--for", "god"], "Did you mean 'good'"),
        ([*CARD, "--family", "owner=text"], "holds text"),
    ],
)
def test_mistakes_get_one_line(options, message):
    assert message in refused(*fitting(LOANS, *options))
    assert not Path("model.bnb").exists()


@pytest.mark.parametrize("form", ["stata", "parquet"])
def test_a_value_on_a_cut_in_single_precision_gets_the_points_of_the_csv(form):
    x = np.tile([0.4, 0.5, 0.6, 0.7, 0.8, 0.9], 100)
    rows = pd.DataFrame({"x": x, "kind": np.where((x > 0.6) ^ (np.arange(600) % 7 == 0), "b", "a")})
    run(*fitting(rows, *CARD))
    getattr(rows.astype({"x": "float32"}), f"to_{form}")("single")
    points = [
        output(run("predict", "model.bnb", file))["points"] for file in ("data.csv", "single")
    ]
    assert points[0].nunique() > 1
    assert points[0].equals(points[1])
