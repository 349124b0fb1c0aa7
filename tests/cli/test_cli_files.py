"""Files as people save them."""

import csv
import gzip
import io
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from cli_support import (
    assert_agrees,
    cafes,
    fitting,
    in_scratch_folder,  # noqa: F401
    installed,
    output,
    refused,
    run,
    split,
    teas,
    write,
)

import bayesnb as bnb
from bayesnb.cli.reading import columns, files, survey
from bayesnb.cli.reading import source as decoding


def text(table, **options):
    return table.to_csv(index=False, lineterminator="\n", **options)


def workbook(*sheets, **options):
    buffer = io.BytesIO()
    with pd.ExcelWriter(buffer, engine="openpyxl") as book:
        for number, table in enumerate(sheets):
            table.to_excel(book, sheet_name=f"s{number}", index=False, **options)
    return buffer.getvalue()


def with_gaps(table):
    lines = text(table).splitlines()
    return "\n".join(["", *lines[:5], "", "   ", ",,,,,", *lines[5:], ",,,,,", "", ""])


def with_spaces(table):
    quoted = text(table, quoting=csv.QUOTE_ALL).replace('","', ' " , " ')
    return quoted.replace("\n", " \n")


FORMS = {
    "csv": (cafes, text),
    "tsv": (cafes, lambda t: text(t, sep="\t")),
    "gzip": (cafes, lambda t: gzip.compress(text(t).encode())),
    "xlsx": (teas, workbook),
    "parquet": (cafes, lambda t: t.to_parquet()),
    "utf-8 with a mark": (teas, lambda t: text(t).encode("utf-8-sig")),
    "utf-16": (teas, lambda t: text(t, sep="\t").encode("utf-16")),
    "gbk": (teas, lambda t: text(t).encode("gbk")),
    "windows-1252": (cafes, lambda t: text(t).encode("cp1252")),
    "semicolons": (cafes, lambda t: text(t, sep=";")),
    "decimal commas": (cafes, lambda t: text(t, sep=";", decimal=",")),
    "crlf": (cafes, lambda t: text(t).replace("\n", "\r\n")),
    "cr": (cafes, lambda t: text(t).replace("\n", "\r")),
    "empty rows": (cafes, with_gaps),
    "title": (cafes, lambda t: "Survey, spring\n,,,,,\n" + text(t)),
    "stray spaces": (cafes, with_spaces),
    "header case": (cafes, lambda t: text(t.rename(columns=str.upper))),
}
NOTES = pd.DataFrame({"Read me": ["Collected in spring"]})
MORE_FORMS = {
    "utf-16 with no mark": (cafes, lambda t: text(t).encode("utf-16-le")),
    "gbk in gzip": (teas, lambda t: gzip.compress(text(t).encode("gbk"))),
    "quoted decimal commas": (cafes, lambda t: text(t, decimal=",")),
    "separator hint": (teas, lambda t: "sep=;\n" + text(t, sep=";", decimal=",")),
    "title like the target": (cafes, lambda t: "kind\n" + text(t)),
    "title of full width": (teas, lambda t: "茶叶,二月,第三批,初稿\n" + text(t)),
    "trailing separator": (cafes, lambda t: text(t).replace("\n", ",\n")),
    "repeated header": (cafes, lambda t: text(t[:9]) + text(t[9:])),
    "thousands commas": (cafes, lambda t: text(t.assign(guests=t.guests.map("{:,}".format)))),
    "thousands points": (
        cafes,
        lambda t: text(
            t.assign(guests=[f"{n:,}".replace(",", ".") for n in t.guests]), sep=";", decimal=","
        ),
    ),
    "full-width digits": (cafes, lambda t: text(t).replace("7", "７")),
    "decomposed accents": (cafes, lambda t: text(t).replace("é", "e\u0301", 3)),
    "offset sheet after notes": (cafes, lambda t: workbook(NOTES, t, startrow=2, startcol=1)),
    "parquet with an index": (cafes, lambda t: t.set_axis(t.index[::-1].tolist()).to_parquet()),
}


def check_form(command, make, save):
    table = make()
    command(*fitting(save(table), target=table.columns[-1]))
    X, y = split(table)
    assert_agrees(command("predict", "model.bnb", "data.csv"), bnb.NaiveBayes().fit(X, y), X)


@pytest.mark.parametrize("form", FORMS)
def test_every_form_agrees_with_python(form):
    check_form(run, *FORMS[form])


# A process of its own adds only the imports and the real streams, so one form for each reader.
@pytest.mark.parametrize("form", ["gbk", "xlsx", "parquet"])
@pytest.mark.slow
def test_the_installed_command_agrees_with_python(form):
    check_form(installed, *FORMS[form])


@pytest.mark.parametrize("form", FORMS | MORE_FORMS)
def test_every_form_in_small_batches_agrees_with_python(form, monkeypatch):
    monkeypatch.setattr(files, "BATCH_CHARACTERS", 300)
    monkeypatch.setattr(files, "REMEMBERED_BYTES", 0)
    check_form(run, *(FORMS | MORE_FORMS)[form])


@pytest.mark.parametrize(
    ("make", "encoding", "name"),
    [(teas, "gbk", "GBK"), (teas, "utf-16", "UTF-16"), (cafes, "cp1252", "Windows-1252")],
)
def test_an_encoding_that_is_not_utf_8_is_named(make, encoding, name):
    table = make()
    result = run(*fitting(text(table).encode(encoding), target=table.columns[-1]))
    assert f"read as {name}" in result.stderr


@pytest.mark.parametrize("encoding", ["utf-8", "utf-16", "gbk"])
def test_a_file_longer_than_the_sample_is_not_cut_inside_a_character(monkeypatch, encoding):
    for size in (400, 402, 404):
        monkeypatch.setattr(decoding, "SAMPLED_BYTES", size)
        run(*fitting(text(teas(200)).encode(encoding), target="等级"))
        assert bnb.load("model.bnb").classes_.tolist() == ["优等", "普通"]


@pytest.mark.parametrize("level", ["€5", "???", "😀😀😀", "\x1b[0m"])
def test_utf_8_is_never_taken_for_another_encoding(level):
    said = run(*fitting("x,kind\n" + f"0.5,{level}\n1.5,Rome\n" * 15)).stderr
    assert "read as" not in said
    assert set(bnb.load("model.bnb").classes_) == {level, "Rome"}


def test_a_leading_zero_among_fractions_is_a_number():
    run(*fitting("x,code,kind\n1.5,15,a\n05,05,b\n"))
    assert bnb.load("model.bnb").families_ == {"x": bnb.Gaussian(), "code": bnb.Categorical()}


def test_encoding_overrides_the_guess():
    content = "x,kind\n1.5,да\n2.5,нет\n".encode("koi8-r")
    run(*fitting(content, "--encoding", "koi8-r"))
    assert bnb.load("model.bnb").classes_.tolist() == ["да", "нет"]
    assert "--encoding" in refused(*fitting(content, "--encoding", "utf-8"))
    assert "no encoding 'rot13'" in refused(*fitting(content, "--encoding", "rot13"))


@pytest.mark.parametrize(
    ("content", "as_point", "as_comma"),
    [('x,kind\n"1,250",a\n', 1250, 1.25), ("x;kind\n1.250;a\n", 1.25, 1250)],
)
def test_a_mark_that_could_be_either_needs_the_option(content, as_point, as_comma):
    assert "line 2, which could be a decimal or thousands" in refused(*fitting(content))
    for mark, value in [("point", as_point), ("comma", as_comma)]:
        run(*fitting(content, "--decimal", mark))
        assert bnb.load("model.bnb")._state.terms[0].statistics.mean.item() == value


def test_two_sheets_that_fit_need_the_option():
    content = workbook(cafes(), cafes(10))
    assert "'s0', 's1'" in refused(*fitting(content))
    assert "10 rows" in run(*fitting(content, "--sheet", "s1")).stderr


def with_price(value):
    table = cafes().astype({"price": object})
    table.loc[30, "price"] = value
    return table


@pytest.mark.parametrize("gap", ["n/a", "NA", "?", "#DIV/0!", "NaN"])
def test_a_word_for_missing_among_numbers_is_named_and_read_as_empty(gap):
    assert f"'price' holds '{gap}' in line 32" in run(*fitting(with_price(gap))).stderr
    X, y = split(with_price(np.nan))
    assert_agrees(run("predict", "model.bnb", "data.csv"), bnb.NaiveBayes().fit(X, y), X)


@pytest.mark.parametrize("stray", ["12 kg", "about 3", "3,5", "inf"])
def test_other_text_among_numbers_is_refused_until_it_is_declared_missing(stray):
    assert f"'price' holds '{stray}' in line 32" in refused(*fitting(with_price(stray)))
    run(*fitting(with_price(stray), "--missing", stray))
    X, y = split(with_price(np.nan))
    assert_agrees(run("predict", "model.bnb", "data.csv"), bnb.NaiveBayes().fit(X, y), X)
    error = refused("predict", "model.bnb", write(with_price("lots")))
    assert "'price' holds 'lots' in line 32" in error


def test_labels_that_look_like_numbers_or_gaps_stay_labels():
    X = pd.DataFrame({"code": ["01", "1", "02"] * 4, "aid": ["None", "NA", "some", "NA"] * 3})
    X["doors"] = ["2", "4", "5more"] * 4
    y = ["01", "1"] * 6
    run(*fitting(X.assign(kind=y)))
    model = bnb.NaiveBayes().fit(X, y)
    assert bnb.load("model.bnb").posterior("aid").levels == ("NA", "None", "some")
    for row in (X[:1], X[1:2]):
        assert_agrees(run("predict", "model.bnb", write(row)), model, row)
    run("update", "model.bnb", write(X[1:2].assign(kind="1")))
    assert_agrees(run("predict", "model.bnb", write(X)), model.partial_fit(X[1:2], ["1"]), X)


@pytest.mark.parametrize(
    ("written", "classes"),
    [
        (["10", "-1", "2.0"], [-1, 2, 10]),
        (["TRUE", "false"], [False, True]),
        (["1.1", "1.10"], ["1.1", "1.10"]),
        (["9007199254740993", "9007199254740992"], [2**53, 2**53 + 1]),
    ],
)
def test_classes_get_their_natural_type(written, classes):
    run(*fitting("x,kind\n" + "".join(f"0.5,{label}\n" for label in written)))
    assert repr(bnb.load("model.bnb").classes_.tolist()) == repr(classes)


def test_families_rest_on_the_whole_file_and_not_on_its_start(monkeypatch):
    monkeypatch.setattr(files, "BATCH_CHARACTERS", 20_000)
    monkeypatch.setattr(survey, "SAMPLED_CELLS", 0)
    n, rng = 9000, np.random.default_rng(0)
    row = np.arange(n)
    table = pd.DataFrame(
        {
            "customer_id": row,
            "shop_id": row // 2,
            "day": pd.date_range("2001-01-01", periods=n).astype(str),
            "children": np.where(row == n - 3, 2, row % 2),
            "owner": (row > n - 3) * 1,
            "late": np.where(row > 8000, rng.random(n), np.nan),
            "never": np.nan,
            "note": [f"see {i % 7} and then {i}" if i > 2000 else "ok" for i in row],
            "kind": np.sort(rng.choice(list("abc"), n)),
        }
    )
    said = run(*fitting(table)).stderr
    X, y = split(table)
    with pytest.warns(UserWarning, match="is dropped"):
        model = bnb.NaiveBayes().fit(X, y)
    assert bnb.load("model.bnb").families_ == model.families_
    assert said.count("dropped: it looks like an ID") == 2
    assert "dropped: it holds dates" in said
    assert_agrees(run("predict", "model.bnb", "data.csv", "--draws", "400"), model, X, draws=400)


def test_parquet_keeps_its_own_types():
    table = cafes().assign(terrace=lambda t: t.terrace > 0)
    table.insert(0, "zone", pd.Categorical(np.arange(40) % 3).rename_categories(str))
    table.insert(0, "code", (np.arange(40) % 4).astype(str))
    table["price"] = table["price"].astype("float32")
    check_form(run, lambda: table, lambda t: t.to_parquet())


def test_one_column_of_text_keeps_its_empty_cell():
    X, y = split(cafes()[["review", "kind"]])
    run(*fitting(X.assign(kind=y)))
    rows = pd.DataFrame({"review": ["good, good", None, "slow; dear"]})
    assert_agrees(run("predict", "model.bnb", write(rows)), bnb.NaiveBayes().fit(X, y), rows)


def test_rows_with_no_class_are_skipped_by_fit_and_still_predicted():
    table = cafes()
    table.loc[[7, 9], "kind"] = None
    assert "Skipped 2 rows with no class, the first in line 9" in run(*fitting(table)).stderr
    assert len(output(run("predict", "model.bnb", "data.csv"))) == 40


BAD_FILES = {
    "is empty": b"",
    "no row with a class": "x,kind\n",
    "has 'x' 2 times": "x,x,kind\n1,2,a\n",
    "Line 3 of data.csv has 3 cells": "x,kind\n1,a\n2,5,b\n3,a\n",
    "Line 3 of data.csv has 1 cell,": "x,kind\n1,a\n2\n3,a\n",
    "Line 3 of data.csv opens a quote": 'x,kind\n1,a\n2,"b\n3,a\n4,"b"\n',
    "a row of totals": "kind,x\na,1\nb,2\nTotal,3\n",
    "no column to learn from": "kind\na\nb\n",
    "damaged gzip": gzip.compress(b"x,kind\n" * 999)[:-20],
    "not a readable xlsx": b"PK\x03\x04 and no more",
    "not a readable Parquet": teas().to_parquet()[:-20],
    "old xls": b"\xd0\xcf\x11\xe0\xa1\xb1\x1a\xe1",
    "nearly every row": "x,kind\n" + "".join(f"1,c{i}\n" for i in range(30)),
    "more than 1,000 values": "x,kind\n" + "".join(f"1,c{i % 1001}\n" for i in range(5000)),
    "limit is 20,000": ",".join(f"c{i}" for i in range(20_000)) + ",kind\n",
    "more than 1,000,000 characters": "x,kind\n" + "a" * 1_000_001 + ",b\n",
    "more than 10,000,000 characters": "x,kind\n" + "a" * 10_000_001,
}


@pytest.mark.parametrize("message", BAD_FILES)
def test_a_bad_file_gets_one_line_and_no_model(message):
    assert message in refused(*fitting(BAD_FILES[message]))
    assert not Path("model.bnb").exists()


def test_too_many_levels_are_refused(monkeypatch):
    monkeypatch.setattr(columns, "MOST_LEVELS", 2)
    assert "'town' has more than 2 levels" in refused(*fitting(cafes()))


@pytest.mark.parametrize(
    ("line", "cells"),
    [
        ('a,1,"x; y",no', ["a", "1", "x; y", "no"]),
        ('1,2,"x;y;z",3', ["1", "2", "x;y;z", "3"]),
        ('a,"5"" x\ty",no', ["a", '5" x\ty', "no"]),
        ('a;"x\ty";no', ["a", "x\ty", "no"]),
        ('a|"x, y"|no', ["a", "x, y", "no"]),
        ('a 1 "x;y" no', ["a", "1", "x;y", "no"]),
        ("a,1,x;y,no", ["a", "1", "x;y", "no"]),
        ('a;"x,y,z,w";no', ["a", "x,y,z,w", "no"]),
        ("1,5;2,5", ["1,5", "2,5"]),
        ("x, y, z;no", ["x, y, z", "no"]),
        ("a;x,y;no", ["a", "x,y", "no"]),
        ('5";6";x,y', ['5"', '6"', "x,y"]),
        ('5 " nail,no', ['5 " nail', "no"]),
        ("x,y,z\tno", ["x,y,z", "no"]),
    ],
)
def test_with_no_header_a_cell_may_hold_another_separator(line, cells):
    file = files.DataFile(Path(write(f"{line}\n" * 6)), files.ReadingOptions(no_header=True), [])
    (batch,) = file.batches(range(len(file.names.all)), "Reading")
    assert [column.to_pylist() for column in batch.cells.values()] == [[c] * 6 for c in cells]
