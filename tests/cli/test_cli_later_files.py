"""Later files that differ from the first, and the copy of the input beside the answers."""

from pathlib import Path

import numpy as np
import openpyxl
import pandas as pd
import pytest
from cli_support import (
    assert_agrees,
    fitting,
    in_scratch_folder,  # noqa: F401
    output,
    refused,
    run,
    split,
    write,
)

import bayesnb as bnb
from bayesnb.cli import learning as sample
from bayesnb.cli.reading.numbers import unit_of_format

FORMATS = {"Pay": '"¥"#,##0.00', "Rate": "0.00%"}


def loans(rows=60, seed=0):
    rng, k = np.random.default_rng(seed), np.arange(rows) % 2
    return pd.DataFrame(
        {
            "Home": rng.choice(["own", "rent"], rows),
            "Pay": rng.lognormal(10 + k / 2, 0.6).round(2),
            "Rate": rng.uniform(0.05, 0.15 + k / 10).round(4),
            "kind": np.array(["good", "bad"])[k],
        }
    )


def sheet(table, formats=FORMATS):
    book = openpyxl.Workbook()
    for row in [["Loans"], list(table), *table.to_numpy().tolist()]:
        book.active.append(row)
    for column in book.active.iter_cols(min_row=2):
        for cell in column[1:]:
            cell.number_format = formats.get(column[0].value, "General")
    book.save("data.xlsx")
    return "data.xlsx"


def answers(data, *options):
    run("predict", "model.bnb", data, "--out", "out.xlsx", *options)
    return {top.value: rest for top, *rest in openpyxl.load_workbook("out.xlsx").active.columns}


def said(table, command="predict"):
    return run(command, "model.bnb", write(table)).stderr


@pytest.mark.parametrize(
    "codes",
    [["12E3", "7E2"], ["+8613800138000", "+49"], ["1.1", "1.10"], ["1,200.5", "5"], ["(5)", "5"]],
)
def test_a_column_that_is_not_read_as_numbers_is_copied_exactly(codes):
    run(*fitting(loans()))
    table = loans(2).assign(ref=codes, other=codes, Home=codes, plain=["12", "-0.5"])
    for data, plain in [(write(table), [12, -0.5]), (sheet(table), ["12", "-0.5"])]:
        copied = answers(data, "--id", "ref")
        for name, values in {"ref": codes, "other": codes, "Home": codes, "plain": plain}.items():
            assert [cell.value for cell in copied[name]] == values


def test_a_cell_that_is_read_as_empty_is_still_copied():
    run(*fitting(loans(), "--missing", "NA"))
    data = write(loans(2).assign(ref=["NA", "DE"], Pay=["NA", "30000"]))
    assert [cell.value for cell in answers(data)["Pay"]] == ["NA", 30000]
    assert "\nNA," in run("predict", "model.bnb", data, "--id", "ref").stdout


def test_a_workbook_keeps_its_types_and_formats_and_reasons_use_them():
    run("fit", sheet(loans()), "--target", "kind", "--out", "model.bnb")
    table = loans(2).assign(Pay=90_000.5, Rate=0.2582, ref=[7, "1.10"])
    formats = FORMATS | {"ref": "00000"}
    copied = answers(sheet(table, formats), "--reasons", "2")
    assert {name: copied[name][0].number_format for name in formats} == formats
    assert [cell.value for cell in copied["ref"]] == [7, "1.10"]
    facts = {copied[f"reason_{n}"][0].value.split(" (")[0] for n in (1, 2)}
    assert facts == {"Pay is ¥90,000.50", "Rate is 25.82%"}
    error = refused("predict", "model.bnb", sheet(table, {"Pay": "[$$-409]#,##0"}))
    assert "formatted with '$', but the model learned it in '¥'" in error
    assert "learned it in '%'" in said(table)


@pytest.mark.parametrize(
    ("number_format", "unit"),
    [
        ("#,##0.00\\ [$€-407]", "€"),
        ('_ "￥"* #,##0_ ;_ "￥"* \\-#,##0_ ', "¥"),
        ("#,##0\\ _€", ""),
        ("[$-409]d-mmm", ""),
        ('0.0"%"', ""),
        ("0%;[Red]-0%", "%"),
    ],
)
def test_the_unit_of_a_number_format(number_format, unit):
    assert unit_of_format(number_format) == unit


@pytest.mark.parametrize("name", ["naive", "tan", "calibrated"])
def test_numbers_far_from_those_learned_get_a_note(name):
    run(*fitting(loans(), "--model", name))
    new = loans(4, seed=1)
    assert "Note" not in said(loans(40, seed=2), "update") + said(new)
    # TAN knows only bins, and four rows may share the last by chance.
    for command, factor, new in [
        ("predict", 100, loans(20 if name == "tan" else 4, seed=1)),
        ("explain", 0.01, loans(20, seed=1)),
        ("update", -100, loans(200, seed=1)),
    ]:
        notes = said(new.assign(Rate=new.Rate * factor), command)
        assert notes.count("'Rate'") == notes.count("Note: In 'Rate', ") == 1
        assert "'Pay'" not in notes


@pytest.mark.parametrize("command", ["predict", "update"])
@pytest.mark.parametrize("rows", [1, 200])
def test_a_renamed_level_is_told_once(command, rows):
    run(*fitting(loans(200)))
    notes = said(loans(rows, seed=1).assign(Home="O"), command)
    assert notes.count("'Home'") == notes.count("'O'") == 1


def test_only_a_sample_of_a_long_file_is_checked_for_changes(monkeypatch):
    run(*fitting(loans()))
    sizes, diagnose = [], bnb.NaiveBayes.diagnose
    monkeypatch.setattr(sample, "MOST_ROWS", 300)
    monkeypatch.setattr(
        bnb.NaiveBayes, "diagnose", lambda self, X: sizes.append(len(X)) or diagnose(self, X)
    )
    assert "In 'Pay', 100% of the cells are empty" in said(loans(3000).assign(Pay=None))
    assert 240 < sizes[0] < 360


def test_classes_and_levels_match_in_another_case():
    run(*fitting(table := loans()))
    shouted = table.assign(Home=table.Home.str.upper(), kind=table.kind.str.title())
    assert_agrees(
        run("predict", "model.bnb", write(shouted)), bnb.load("model.bnb"), split(table)[0]
    )
    assert "'Good', 'Bad', read as the model's 'good', 'bad'" in said(shouted, "update")
    twice = bnb.NaiveBayes().fit(*split(pd.concat([table, table])))
    assert_agrees(run("predict", "model.bnb", write(table)), twice, split(table)[0])


def test_a_level_that_could_be_either_of_two_is_new():
    run(*fitting(loans().assign(Home=["ab", "AB", "c"] * 20)))
    assert "never learned, read as empty: 'Ab'" in said(loans(2).assign(Home=["Ab", "AB"]))


def test_a_row_of_means_and_a_footer_are_named():
    run(*fitting(table := loans()))
    text = table.drop(columns="kind").assign(ref="a").to_csv(index=False)
    means = f",{table.Pay.mean():.1f},{table.Rate.mean():.3f},átlag\n"
    footer = ",,,制表人：张三\n"
    assert "line 62 looks like a row of" in refused(
        "predict", "model.bnb", write(text + means + footer)
    )
    assert "all empty in 1 row, the first in line 62" in said(text + footer)
    assert "line 62 may be a row of means" in said(text + "平均,30000,,\n")
    assert "means" not in said(text + "own" + means)


@pytest.mark.parametrize("family", [bnb.Binned, bnb.Gaussian])
def test_dates_are_learned_under_a_family_of_numbers(family):
    table = loans()
    table["Pay"] = (pd.Timestamp("2020") + pd.to_timedelta(table.Pay // 100, "D")).astype(str)
    table.loc[3, "Pay"] = None
    run(*fitting(table, "--family", f"Pay={family.__name__}"))
    X, y = split(table)
    model = bnb.NaiveBayes(features={"Pay": family()}).fit(X, y)
    assert_agrees(run("predict", "model.bnb", "data.csv"), model, X)
    assert f"Pay is {X.Pay[0]}" in run("explain", "model.bnb", "data.csv").stdout
    assert "makes 120" in said(table, "update")
    assert "among numbers" in refused("predict", "model.bnb", write(table.assign(Rate=X.Pay)))


@pytest.mark.parametrize(("cost", "verdict"), [(1, "The model saves"), (1e9, "No model beats")])
def test_compare_sets_the_cheapest_model_against_one_action_for_all(cost, verdict):
    write(f"truth,approve,refuse\ngood,0,0.5\nbad,{cost},0\n", "loss.csv")
    table = loans().assign(Home=[f"h{n % 50}" for n in range(60)])
    options = "--model", "naive", "--loss", "loss.csv", "--family", "Home=categorical"
    if cost > 1:
        table = table[["Home", "kind"]].assign(Home=[f"h{n // 2}" for n in range(60)])
        options += "--report", "page.html"
    result = run("compare", write(table), "--target", "kind", *options)
    assert f'"refuse" for every row costs 0.25 a row. {verdict}' in result.stderr
    assert (output(result)["cost"].min() < 0.25) == (cost == 1)
    assert "unseen" not in result.stderr
    assert cost == 1 or verdict in Path("page.html").read_text(encoding="utf-8")


def test_numbers_that_auto_reads_as_levels_are_not_called_new():
    rows = pd.DataFrame({"month": [0, 1, 2, 3] * 15, "size": range(60), "class": ["a", "b"] * 30})
    rows.sample(frac=1, random_state=0).to_csv(data := "rows.csv", index=False)
    run("fit", data, "--target", "class", "--model", "auto", "--out", model := "m.bnb")
    assert "levels" not in run("predict", model, data).stderr + run("update", model, data).stderr
