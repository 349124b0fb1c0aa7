"""Reasons, workbooks, costs, and what `fit`, `update` and `show` say."""

import re
import shutil
import sys
from datetime import datetime
from pathlib import Path

import numpy as np
import openpyxl
import pandas as pd
import pytest
from cli_support import (
    assert_agrees,
    cafes,
    fitting,
    in_scratch_folder,  # noqa: F401
    output,
    refused,
    run,
    split,
    teas,
    write,
)
from click.testing import _NamedTextIOWrapper
from model_files.write import training_rows
from rich.cells import cell_len
from support import MODEL_FILES, close

import bayesnb as bnb
from bayesnb.cli import learning as sample
from bayesnb.cli import reasons, workbook
from bayesnb.cli.catalogue import MODELS
from bayesnb.cli.output import readable, write_csv

PREDICT = "predict", "model.bnb", "data.csv"
EXPLAIN = "explain", "model.bnb", "data.csv"
SENTENCE = re.compile(r'\w+ (is|contains|has) .+, which points (slightly |strongly )?to "(.+)"\.')


def loans():
    """Of 40 who own, 38 repay. Of 40 who rent, 24 do."""
    repaid = ["yes"] * 38 + ["no"] * 2 + ["yes"] * 24 + ["no"] * 16
    return pd.DataFrame({"Housing": ["own"] * 40 + ["rent"] * 40, "kind": repaid})


def cells(name="Answers"):
    return list(openpyxl.load_workbook("out.xlsx")[name].iter_rows())


@pytest.fixture
def terminal(monkeypatch):
    monkeypatch.setattr(_NamedTextIOWrapper, "isatty", lambda self: self is sys.stdout)


@pytest.mark.parametrize("name", MODELS)
def test_every_model_gives_reasons_that_sum_to_its_log_odds(name, monkeypatch):
    monkeypatch.setattr(reasons, "LINES_AT_A_TIME", 1200)
    run(*fitting(cafes(), "--model", name, *["--drop", "review"] * (name == "scorecard")))
    lines, answers = output(run(*EXPLAIN)), output(run(*PREDICT, "--reasons", "2"))
    odds = np.abs(np.log(answers["p_bar"] / answers["p_café"]))
    close(lines.groupby("row")["log_odds"].sum(), odds, 1e-6)
    assert (lines["log_odds"].abs().groupby(lines["row"]).diff().dropna() <= 0).all()
    if name == "scorecard":  # Its reasons are the points lost.
        return
    in_favour = lines[(lines["log_odds"] > 0.005) & (lines["column"] != "(prior)")]
    for row, said in in_favour.groupby("row")["reason"]:
        given = answers.loc[row - 1, ["reason_1", "reason_2"]].dropna().tolist()
        assert given == said.tolist()[:2]
        assert SENTENCE.fullmatch(given[0])[3] == answers["prediction"][row - 1]


def test_a_workbook_explains_each_row_once_for_both_sheets(monkeypatch):
    table, explained, explain = cafes(), [], bnb.NaiveBayes.explain
    run(*fitting(table, "--model", "naive"))
    expected = output(run(*PREDICT, "--reasons", "3")).iloc[:, -3:].fillna("")

    def counting(model, X, *pair):
        explained.append(len(X))
        return explain(model, X, *pair)

    monkeypatch.setattr(bnb.NaiveBayes, "explain", counting)
    monkeypatch.setattr(reasons, "LINES_AT_A_TIME", 1200)
    run(*EXPLAIN, "--out", "out.xlsx")
    assert len(explained) > 1
    assert sum(explained) == len(table)
    assert [[c.value or "" for c in row[-3:]] for row in cells()[1:]] == expected.values.tolist()


def test_reasons_speak_for_the_action_where_there_is_a_loss():
    run(*fitting(loans()))
    plain = output(run(*PREDICT, "--reasons", "1"))
    assert plain["reason_1"][0] == 'Housing is own, which points to "yes".'
    assert plain["reason_1"][79] == 'Before any detail is known, "yes" is more likely than "no".'
    write("truth,approve,refuse\nYES,0,1\nNo,5,0\n", "loss.csv")
    last = output(run(*PREDICT, "--reasons", "1", "--loss", "loss.csv")).iloc[79]
    assert (last["prediction"], last["action"]) == ("yes", "refuse")
    assert last["reason_1"] == 'Housing is rent, which points to "no".'


def test_a_reason_spells_a_number_for_a_reader():
    run(*fitting(cafes()))
    write(cafes()[:3].assign(guests=[35020.0, 2019.0, np.nan], price=0.1 + 0.2, ref=list("abc")))
    lines = output(run(*EXPLAIN, "--id", "ref")).set_index(["column", "ref"])["reason"]
    facts = [text.split(", which")[0] for text in lines["guests"]]
    assert facts == ["guests is 35,020 (higher than most)", "guests is 2019", "guests is not given"]
    assert lines["price"]["a"].startswith("price is 0.3 (lower than most),")


def test_a_reason_names_one_of_a_group_of_counts():
    X = pd.DataFrame({"a": [5, 1, 4, 1], "b": [1, 6, 1, 3]})
    bnb.NaiveBayes(bnb.Multinomial()).fit(X, list("xyxy")).save("model.bnb")
    write(X)
    said = output(run(*PREDICT, "--reasons", "1"))["reason_1"]
    assert [text.split(",")[0] for text in said] == ["a is 5", "b is 6", "a is 4", "b is 3"]


def test_csv_is_what_pandas_writes():
    table = pd.DataFrame(
        {
            'a,"b"': ["x,y", 'say "no"', "two\nlines", None, "云南"],
            "p": [1.0, 0.0, 1 / 3, np.nan, -2.5],
            "flag": [True, False, True, True, False],
            "n": [1, -2, 3, 4, 5],
        }
    )
    write_csv([table[:2], table[2:]], Path("out.csv"))
    assert Path("out.csv").read_bytes() == table.to_csv(index=False, lineterminator="\n").encode()


def test_a_workbook_holds_the_input_beside_the_answers():
    run(*fitting(teas(), target="等级"))
    table = teas().assign(code="007", card="1234567890123456789", day="2024-03-01", count=12)
    said = run("predict", "model.bnb", write(table), "--out", "out.csv").stderr
    assert "--out out.xlsx" in said
    run(*PREDICT, "--out", "out.xlsx")
    expected, (header, *rows) = pd.read_csv("out.csv"), cells()
    assert [cell.value for cell in header] == [*table, *expected]
    assert [cell.value for cell in rows[0][:8]] == [
        *table.iloc[0, :6],
        datetime(2024, 3, 1),
        12,
    ]
    close([[cell.value for cell in row[9:]] for row in rows], expected.iloc[:, 1:])
    assert rows[0][9].number_format == "0.0%"
    assert openpyxl.load_workbook("out.xlsx").active.freeze_panes == "A2"


def test_amounts_keep_their_units_in_a_workbook_and_in_a_reason():
    n = np.arange(40)
    columns = {
        "pay": [f"${1000.5 + 100 * x:,.2f}" for x in n],
        "rate": [f"{8.08 + x / 10:.2f}%" for x in n],
        "load": [f"{12 + x * x} kg" for x in n],
    }
    run(*fitting(pd.DataFrame(columns | {"kind": n > 20})))
    run(*EXPLAIN, "--out", "out.xlsx")
    first = cells()[1]
    assert [(cell.value, cell.number_format) for cell in first[1:4]] == [
        (1000.5, '"$"#,##0.00'),
        (0.0808, "0.00%"),
        (12, '#,##0" kg"'),
    ]
    facts = {cell.value.split(" (lower than most)")[0] for cell in first[-3:]}
    assert facts == {"pay is $1,000.50", "rate is 8.08%", "load is 12 kg"}


def test_text_stays_text_in_a_workbook():
    texts = [
        "=1+1",
        "{=A1}",
        "#REF!",
        "http://a.example",
        "<r><t>x</t></r>",
        "a\x07b",
        "y" * 40_000,
    ]
    run(*fitting(pd.DataFrame({"=x": ["=a", "@b"] * 4, "kind": ["=yes", "-no"] * 4})))
    write(pd.DataFrame({"=x": "=a", "remark": texts}))
    assert "1 cell had more than" in run(*EXPLAIN, "--out", "out.xlsx").stderr
    remarks = [openpyxl.utils.escape.unescape(row[2].value) for row in cells()[1:]]
    assert remarks[:-1] == texts[:-1]
    assert 32_000 < len(remarks[-1]) <= 32_767
    assert {cell.data_type for row in cells() + cells("Reasons") for cell in row} == {"s", "n"}
    assert cells("Reasons")[1][-1].value == '=x is =a, which points strongly to "=yes".'


@pytest.mark.parametrize("command", [PREDICT, EXPLAIN])
def test_more_rows_than_a_sheet_holds_are_refused(command, monkeypatch):
    monkeypatch.setattr(workbook, "MOST_ROWS", 39)
    run(*fitting(cafes()))
    assert "a sheet holds 39" in refused(*command, "--out", "out.xlsx")
    assert sorted(path.name for path in Path().iterdir()) == ["data.csv", "model.bnb"]


def test_a_terminal_gets_a_short_table_in_which_chinese_aligns(terminal):
    run(*fitting(teas(), target="等级"))
    result = run(*PREDICT)
    lines = result.stdout.splitlines()
    assert len(lines) == 21
    assert len(set(map(cell_len, lines))) == 1
    assert "first 20 of 30 rows" in result.stderr
    for command in (EXPLAIN, (*PREDICT, "--reasons", "2")):
        assert "产地 is 云南" in run(*command).stdout


def test_show_writes_large_numbers_out(terminal):
    run(*fitting(cafes().assign(guests=lambda table: table.guests * 20)))
    result = run("show", "model.bnb")
    assert "e+" not in result.output
    assert re.search(r"guests +mean +bar +[34]\d,\d{3} ", result.stdout)
    assert [readable(x) for x in (35020.4, 999.99, 0.08081, -0.0)] == [
        "35,020",
        "1,000",
        "0.08081",
        "0",
    ]


def test_show_gives_the_columns_that_matter_and_the_scorecard():
    run(*fitting(loans().assign(Noise=["a", "b"] * 40)))
    said = " ".join(run("show", "model.bnb").stderr.split())
    assert "evidence: Housing 100.0%" in said
    assert f"Housing rent {np.log((25 / 64) / (17 / 20)):+.2f}" in said


def test_the_scorecard_lists_a_skewed_amount_at_values_that_occur():
    table = cafes().assign(price=np.geomspace(1, 1e4, 40))
    run(*fitting(table))
    expected = bnb.NaiveBayes().fit(*split(table)).scorecard()["value"].tolist()
    assert bnb.load("model.bnb").scorecard()["value"].tolist() == expected


@pytest.mark.parametrize("shares", [["BAR=10%"], ["bar=0.1", "café=0.9"]])
def test_class_prior_changes_the_shares(shares):
    run(*fitting(cafes()))
    X, y = split(cafes())
    model = bnb.NaiveBayes(class_prior={"bar": 0.1, "café": 0.9}).fit(X, y)
    assert_agrees(run(*PREDICT, *(f"--class-prior={share}" for share in shares)), model, X)


@pytest.mark.parametrize(
    ("shares", "message"),
    [
        (["bar"], "CLASS=SHARE"),
        (["bar=10"], "between 0 and 1"),
        (["barr=0.1"], "Did you mean 'bar'?"),
        (["bar=0.1", "Bar=0.2"], "twice"),
        (["bar=0.1", "café=0.2"], "add up to 0.3"),
    ],
)
def test_a_mistaken_class_prior_is_refused(shares, message):
    run(*fitting(cafes()))
    assert message in refused(*PREDICT, *(f"--class-prior={share}" for share in shares))


def test_compare_ranks_by_cost_and_counts_the_actions():
    write("truth,approve,refuse\nYes,0,1\nNO,5,0\n", "loss.csv")
    options = "--model", "calibrated", "--loss", "loss.csv", "--report", "page.html"
    result = run("compare", write(loans()), "--target", "kind", *options)
    table = output(result)
    assert table["cost"].is_monotonic_increasing
    # Owners are approved and renters refused, in every fold.
    naive = table.query("model == 'naive' and estimate == 'bayes'").iloc[0]
    close(naive[["cost", "recall_no", "recall_yes"]].tolist(), [34 / 80, 16 / 18, 38 / 62])
    assert "no 2 16 88.9% yes 38 24 61.3%" in " ".join(result.stderr.split())
    page = Path("page.html").read_text(encoding="utf-8")
    for text in ("<strong>0.425</strong> a row", "Which columns matter", "The scorecard", "89%"):
        assert text in page


def test_update_fades_the_earlier_rows():
    run(*fitting(cafes()))
    said = run("update", "model.bnb", write(cafes(30, seed=1)), "--fade", "0.5").stderr
    assert "makes 50 once" in said
    X, y = split(pd.concat([cafes(), cafes(30, seed=1)]))
    expected = bnb.NaiveBayes().fit(X, y, sample_weight=[0.5] * 40 + [1] * 30)
    close(bnb.load("model.bnb").predict_proba(X), expected.predict_proba(X))


@pytest.mark.parametrize("name", ["naive", "calibrated", "auto"])
def test_update_counts_every_row_and_remarks_on_a_repeat(name):
    run(*fitting(cafes().assign(spare=np.nan), "--model", name))
    said = run("update", "model.bnb", write(cafes().assign(spare=np.nan)[::-1])).stderr
    assert "already learned" in said
    assert "makes 80" in said
    write(cafes(30, seed=1).assign(spare=["a", "b"] * 15))
    assert "already learned" not in run("update", "model.bnb", "data.csv").stderr
    assert "already learned" in run("update", "model.bnb", "data.csv").stderr
    assert "learned from 140 rows" in run("show", "model.bnb").stderr
    assert bnb.load("model.bnb").families_["spare"] == bnb.Categorical()


@pytest.mark.filterwarnings("ignore:.*few draws")
@pytest.mark.parametrize("name", ["AutoBayes", "Calibrated", "MCMCNaiveBayes"])
def test_a_file_of_the_first_release_explains_but_says_why_it_cannot_update(name):
    shutil.copy(MODEL_FILES / f"version-1/{name}.bnb", "model.bnb")
    X, y = training_rows()
    write(X.assign(kind=y)[:3])
    assert set(output(run(*EXPLAIN))["row"]) == {1, 2, 3}
    assert "columns that matter" in run("show", "model.bnb").stderr
    assert "Fit it again" in refused("update", "model.bnb", "data.csv", "--target", "kind")


def test_fit_names_a_fault_and_the_flag_that_mends_it():
    rng, kind = np.random.default_rng(0), np.arange(400) % 2
    x = rng.normal(kind)
    said = run(*fitting(pd.DataFrame({"a": x, "b": 2 * x, "kind": kind}))).stderr
    assert "'a', 'b' are redundant, so their evidence counts more than once. Use --model" in said
    skewed = pd.DataFrame({"pay": np.exp(2 * x), "kind": kind})
    assert re.search("Check: .*'pay'.* Use --family auto", run(*fitting(skewed)).stderr)
    assert "no fault" in run(*fitting(skewed, "--family", "auto")).stderr
    wrong = pd.DataFrame({f"x{j}": rng.normal(2.0 * kind) for j in range(8)}).assign(kind=kind)
    wrong.loc[100:115, "kind"] = 1 - kind[100:116]
    assert re.search(r"mislabelled, such as line 1[01]\d", run(*fitting(wrong)).stderr)


@pytest.mark.parametrize("name", ["naive", "tan", "calibrated", "auto"])
def test_fit_names_a_leak_first_whatever_the_model(name):
    table = pd.DataFrame({"pay": np.random.default_rng(0).normal(size=200), "kind": [0, 1] * 100})
    table["sent to court"] = np.where(table.kind, "yes", "no")
    said = run(*fitting(table, "--model", name)).stderr
    assert "use --drop 'sent to court'." in re.search("Check: .*", said)[0]
    assert said.count("--drop 'sent") == 1


@pytest.mark.parametrize("options", [[], ["--group", "branch"]])
def test_compare_and_its_report_name_a_leak(options):
    table = pd.DataFrame({"branch": np.arange(200) // 5, "kind": [0, 1] * 100})
    table["pay"], table["court"] = np.random.default_rng(0).normal(size=200), ["no", "yes"] * 100
    command = "compare", write(table), "--target", "kind", "--model", "naive", *options
    assert "use --drop court." in run(*command, "--report", "r.html").stderr
    assert "use --drop court." in Path("r.html").read_text()
    assert "read off" not in run(*command, "--drop", "court").stderr


def test_fit_checks_only_a_sample_of_a_long_file(monkeypatch):
    sizes, diagnose = [], bnb.NaiveBayes.diagnose
    monkeypatch.setattr(sample, "MOST_ROWS", 300)
    monkeypatch.setattr(
        bnb.NaiveBayes, "diagnose", lambda self, X, y: sizes.append(len(y)) or diagnose(self, X, y)
    )
    run(*fitting(pd.concat([loans()] * 40)))
    assert 240 < sizes[0] < 360
