"""Files as other programs write them. Those in exports/ hold made-up loans, as clean.csv does."""

import datetime as dt
import io
import re
import zipfile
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
from bayesnb.cli.reading import records

PREDICT, UPDATE = ("predict", "model.bnb", "data.csv"), ("update", "model.bnb", "data.csv")


def export(name):
    return (Path(__file__).parent / "exports" / name).read_bytes()


def table(name, **options):
    return pd.read_csv(io.BytesIO(export(name)), **options)


CLEAN = table("clean.csv")


def fit(content, *options):
    return run(*fitting(content, *options, target="Repaid")).stderr


def refusal(content, *options):
    return refused(*fitting(content, *options, target="Repaid"))


def families():
    return bnb.load("model.bnb").families_


def check_commands(content, like=CLEAN):
    """Fit, predict and update agree with Python on the table `like`. Return what `fit` said."""
    said, (X, y) = fit(content), split(like)
    model = bnb.NaiveBayes().fit(X, y)
    assert families() == model.families_
    assert_agrees(run(*PREDICT), model, X)
    run(*UPDATE)
    assert_agrees(run(*PREDICT), model.partial_fit(X, y), X)
    return said


def zipped(members):
    with zipfile.ZipFile(buffer := io.BytesIO(), "w", zipfile.ZIP_DEFLATED) as archive:
        for name, content in members.items():
            archive.writestr(name, content)
    return buffer.getvalue()


def xlsx(rows, **formats):
    book, buffer = openpyxl.Workbook(), io.BytesIO()
    for row in [list(rows), *rows.to_numpy().tolist()]:
        book.active.append(row)
    for top, *cells in book.active.columns:
        for cell in cells if top.value in formats else ():
            cell.number_format = formats[top.value]
    book.save(buffer)
    return buffer.getvalue()


def with_lines(rows, *lines):
    return pd.concat([pd.DataFrame(lines, columns=rows.columns), rows])


@pytest.mark.parametrize(
    ("name", "told"),
    [
        ("survey-two-headers.csv", "Skipped 1 line below the header"),
        ("survey-three-headers.csv", "Skipped 2 lines below the header"),
        ("typed-headers.tab", "Skipped 2 lines below the header"),
        ("row-names.txt", "one cell short"),
        ("comments.arff", None),
        ("hidden-sheet.xlsx", None),
        ("loans.sav", None),
        ("loans.dta", None),
        ("loans.zip", None),
    ],
)
def test_an_export_gives_the_clean_model(name, told):
    said = check_commands(export(name))
    assert said.count("Note:") == bool(told)
    assert not told or told in said


@pytest.mark.parametrize("save", [lambda rows: rows, xlsx])
@pytest.mark.parametrize("name", ["survey-two-headers.csv", "survey-three-headers.csv"])
def test_lines_below_the_header_are_found_with_no_column_of_numbers(name, save):
    labels = ["Region", "Housing", "Repaid"]
    assert "Skipped" in check_commands(save(table(name)[labels]), CLEAN[labels])


def test_a_survey_may_name_its_tick_boxes_and_break_its_questions_over_lines():
    rows = CLEAN.assign(Housing=CLEAN.Housing.where(CLEAN.Housing == "own"))
    content = with_lines(rows, ["Where\nfrom?", "1. Your income", "", "own", "Response"])
    assert "from 48 rows" in fit(content)


def test_a_short_survey_is_read_like_a_long_one():
    fit(CLEAN)
    write(table("survey-three-headers.csv")[:7])
    assert_agrees(run(*PREDICT), bnb.load("model.bnb"), split(CLEAN)[0][:5])


def test_a_first_row_that_may_be_data_is_kept():
    notes = pd.DataFrame({"Said": [f"paid on day {n}" for n in range(48)], "Repaid": CLEAN.Repaid})
    said = fit(with_lines(notes, ["paid in part", "partly"]))
    assert "Kept 1 line below the header" in said
    assert "from 49 rows" in said
    assert "from 6 rows" in fit("a,b,c,d,Repaid\n" + "p,p,p,p,no\n" + "q,q,q,q,yes\n" * 5)
    assert "'lots' in line 2" in refusal(with_lines(CLEAN, ["East", "lots", 0.05, "boat", "soon"]))


@pytest.mark.parametrize("separator", ["\t", ",", " "])
def test_row_names_may_be_any_labels(separator):
    named = CLEAN.set_axis([f"the loan of {n * n}" for n in range(48)])
    check_commands(named.to_csv(sep=separator, index_label=False))
    assert output(run(*PREDICT, "--id", "Unnamed: 0")).iloc[3, 0] == "the loan of 9"
    write(CLEAN.to_csv(index=False, header=False))
    assert len(output(run(*PREDICT, "--no-header"))) == 48


@pytest.mark.parametrize(
    "rows", ["1,5,no\n1,7,yes\n", "1.5,a,no\n2.5,b,yes\n", "1,no,\n2,yes,\n3,no,late\n"]
)
def test_other_long_rows_are_not_shifted(rows):
    assert "3 cells" in refusal("x,Repaid\n" + rows)


ARFF = "@relation r\n@attribute Rate {'5%',low} % {a}\n@attribute Repaid {no,yes}\n@data % Rows\n"


def test_a_percent_sign_in_quotes_starts_no_arff_comment():
    fit(ARFF + "'5%',no % it's late\n{0 low, 1 yes} % 'sparse'\n")
    assert bnb.load("model.bnb").posterior("Rate").levels == ("5%", "low")
    assert bnb.load("model.bnb").classes_.tolist() == ["no", "yes"]


@pytest.mark.parametrize("row", ["low,no,{5}", "low,no {0.5}", "{0 low}, {5} % twice"])
def test_an_arff_weight_is_refused(row):
    assert "Line 5 of data.csv ends in a weight" in refusal(ARFF + row)


def test_formulas_that_were_never_worked_out_are_named():
    content = export("formulas-as-zero.xlsx")
    assert "'Income' holds a formula saved as 0 in row 2" in fit(content)
    worked = with_sheet_xml(content, lambda xml: xml.replace("</f><v>0</v>", "</f><v>7</v>", 1))
    assert "formula" not in fit(worked)


def with_sheet_xml(content, change):
    archive = zipfile.ZipFile(io.BytesIO(content))
    members = {name: archive.read(name) for name in archive.namelist()}
    sheet = "xl/worksheets/sheet1.xml"
    return zipped(members | {sheet: change(members[sheet].decode())})


SPELLINGS = {
    "prefixed": lambda xml: re.sub(r"<(/?)(?=\w)", r"<\1x:", xml).replace("xmlns=", "xmlns:x="),
    "reordered": lambda xml: re.sub(r'<c (r="\w+")([^>/]*)', r"<c\2 \1", xml),
    "unaddressed": lambda xml: re.sub(r' r="\w+"', "", xml),
}


@pytest.mark.parametrize("spelling", SPELLINGS)
def test_faulty_cells_are_found_however_the_xml_is_spelled(spelling):
    rows = CLEAN.astype(object)
    rows.loc[3, "Income"], rows.loc[5, "Rate"] = "=1+1", "#DIV/0!"
    said = fit(with_sheet_xml(xlsx(rows), SPELLINGS[spelling]))
    assert "'Income' holds a formula with no saved value in row 5" in said
    assert "'Rate' holds '#DIV/0!' in row 7" in said


def test_a_hidden_sheet_is_read_by_name():
    content = export("hidden-sheet.xlsx")
    X, y = split(pd.read_excel(io.BytesIO(content), "Old", engine="openpyxl"))
    fit(content, "--sheet", "Old")
    assert_agrees(run(*PREDICT, "--sheet", "Old"), bnb.NaiveBayes().fit(X, y), X)


@pytest.mark.parametrize(
    ("name", "encoding", "options"),
    [("cyrillic.csv", "cp1251", {"sep": ";", "decimal": ","}), ("shift-jis.csv", "cp932", {})],
)
def test_an_encoding_is_found_and_later_files_are_read_alike(name, encoding, options):
    rows = table(name, encoding=encoding, **options)
    check_commands(export(name), rows)
    model, X = bnb.load("model.bnb"), split(rows)[0][:1]
    assert set(model.posterior("Region").levels) == set(rows.Region)
    for later in (encoding, "utf-8", "utf-16"):
        write(X.to_csv(index=False).encode(later))
        assert_agrees(run(*PREDICT), model, X)


def test_a_stated_encoding_is_remembered_through_updates():
    rows = CLEAN.assign(Housing=CLEAN.Housing.replace({"own": "Eigentümer"}))
    content = rows.to_csv(index=False).encode("cp850")  # No guess ever gives it.
    fit(content, "--encoding", "cp850")
    run("update", "model.bnb", write(rows))
    result = run("predict", "model.bnb", write(content))
    assert "read as cp850" in result.stderr
    assert_agrees(result, bnb.load("model.bnb"), split(rows)[0])


def test_a_zip_archive_holds_one_text_file():
    content = CLEAN.to_csv(index=False, sep=";", decimal=",").encode("utf-16")
    check_commands(zipped({"a/": "", "a/loans.csv": content, "__MACOSX/a/._loans.csv": "x"}))
    for members in ({"a.csv": content, "b.csv": content}, {"a.xlsx": xlsx(CLEAN)}):
        assert "a zip archive, and not of one text file" in refusal(zipped(members))


@pytest.mark.parametrize(
    ("name", "kind"),
    [("loans.sav", "SPSS file"), ("loans.dta", "Stata file"), ("loans.zip", "zip")],
)
def test_a_damaged_export_gets_one_line(name, kind):
    assert re.search(f"data.csv is not a readable .*{kind}", refusal(export(name)[:200]))


def test_spss_names_its_extra(monkeypatch):
    monkeypatch.setattr(records, "find_spec", lambda name: None)
    assert "bayesnb[spss]" in refusal(export("loans.sav"))


def test_numbers_with_a_labelled_code_stay_numbers():
    rows, buffer = CLEAN.assign(Age=[99, *range(20, 67)[::-1]]), io.BytesIO()
    rows["Age"] += rows.Age % 2 * (rows.Age < 99)
    rows.to_stata(buffer, write_index=False, version=118, value_labels={"Age": {99: "refused"}})
    assert "'Age' holds 'refused' in row 1" in refusal(buffer.getvalue())
    fit(buffer.getvalue(), "--missing", "refused")
    assert families()["Age"] == bnb.Gaussian()


@pytest.mark.parametrize("tick", ["x", "1", "TRUE"])
def test_a_tick_and_a_blank_are_two_levels(tick):
    rows = table("tick-or-blank.csv")
    content = export("tick-or-blank.csv").replace(b"x", tick.encode())
    said = check_commands(content, rows.fillna("blank"))
    assert "an empty one is the level (blank)" in said
    assert "Note" not in run(*PREDICT).stderr


def test_one_amount_among_empty_cells_is_no_tick():
    assert "blank" not in fit(CLEAN.assign(Fee=[25, None] * 24))


def test_telephone_numbers_are_dropped_and_large_amounts_are_not():
    rows = table("phone.csv")
    rows = rows.assign(Price=rows.Phone // 1000 * 1000, Sales=rows.Phone // 4)
    assert re.search("Phone +dropped: it looks like an ID", fit(rows))
    assert families()["Price"] == families()["Sales"] == bnb.Gaussian()
    assert "dropped" not in fit(rows, "--family", "Phone=gaussian")


def test_a_number_that_its_format_pads_with_zeros_is_a_label():
    rows = CLEAN.assign(Post=[2134, 90210, 60614] * 16, Staff=np.arange(48) ** 2)
    fit(xlsx(rows, Post="00000", Staff="00000"))
    assert bnb.load("model.bnb").posterior("Post").levels == ("02134", "60614", "90210")
    assert families()["Staff"] == "drop"
    fit(xlsx(rows.assign(Post=np.arange(48) // 2 + 90_000), Post="00000"))
    assert families()["Post"] == bnb.Categorical()


def test_strings_of_a_few_recurring_words_are_offered_as_text():
    statement = export("statement.csv")
    assert "--family Description=text" in refused(*fitting(statement, target="Kind"))
    run(*fitting(statement, "--family", "Description=text", target="Kind"))
    assert output(run(*PREDICT)).prediction.tolist() == table("statement.csv").Kind.tolist()
    assert "--family Uses=text" in fit(export("several-answers.csv"))
    assert "=text" not in fit(export("several-answers.csv"), "--family", "Uses=categorical")
    assert "=text" not in fit(CLEAN.assign(Invoice=[f"INV-{n}" for n in range(48)]))


@pytest.mark.parametrize("model", ["naive", "auto"])
def test_a_duration_is_a_number_of_days(model):
    days = CLEAN.assign(Income=(CLEAN.Income / 1000).round().where(CLEAN.index != 3) + 0.5)
    rows = days.assign(Income=pd.to_timedelta(days.Income, "D"))
    fit(rows.to_parquet(), "--model", model)
    result = run(*PREDICT)
    for learned in (days, rows):
        fitted = {"naive": bnb.NaiveBayes, "auto": bnb.AutoBayes}[model]().fit(*split(learned))
        assert_agrees(result, fitted, split(days)[0])


def test_a_period_is_the_date_of_its_start():
    months = pd.Series(pd.period_range("2020-01", periods=48, freq="M")).where(CLEAN.index != 3)
    content = CLEAN.assign(Income=months).to_parquet()
    assert re.search("Income +dropped: it holds dates", fit(content))
    fit(content, "--family", "Income=gaussian")
    X, y = split(CLEAN.assign(Income=months.dt.start_time))
    model = bnb.NaiveBayes(features={"Income": bnb.Gaussian()}).fit(X, y)
    assert_agrees(run(*PREDICT), model, X)
    assert_agrees(run("predict", "model.bnb", write(X)), model, X)


def test_the_first_days_of_1900_are_copied_to_a_workbook():
    fit(CLEAN)
    days = [dt.datetime(1900, *day) for day in [(1, 1), (1, 1, 12), (1, 2), (2, 28), (3, 1)]]
    run("predict", "model.bnb", write(CLEAN[:5].assign(Born=days)), "--out", "out.xlsx")
    columns = {top.value: rest for top, *rest in openpyxl.load_workbook("out.xlsx").active.columns}
    assert [cell.value for cell in columns["Born"]] == days


def test_a_line_of_types_may_list_a_columns_levels():
    rows = "".join(f"{40 + i}\t{i % 2}\t{'ab'[i % 3 > 0]}\n" for i in range(60))
    Path("typed.tab").write_text(f"age\tangina\tkind\nc\t0 1\td\n\t\tclass\n{rows}")
    said = run("fit", "typed.tab", "--target", "kind", "--out", "model.bnb").stderr
    assert "Skipped 2 lines below the header" in said
