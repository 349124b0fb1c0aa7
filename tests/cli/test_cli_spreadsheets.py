"""Amounts, totals, merged cells and the less usual formats, in fit, predict and update."""

import io
import json
import zipfile
from pathlib import Path

import numpy as np
import openpyxl
import pandas as pd
import pyarrow as pa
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
from click.testing import CliRunner

import bayesnb as bnb
from bayesnb.cli import main
from bayesnb.cli.reading import files, numbers

PREDICT, UPDATE = ("predict", "model.bnb", "data.csv"), ("update", "model.bnb", "data.csv")


def loans():
    rng = np.random.default_rng(0)
    return pd.DataFrame(
        {
            "Region": np.repeat(["North", "South", "Far West"], 8),
            "Income": rng.uniform(-9_000, 60_000, 24).round(2),
            "Rate": rng.uniform(0.04, 0.11, 24).round(4),
            "Housing": rng.choice(["own", "rent"], 24),
            "kind": ["no", "yes"] * 12,
        }
    )


LOANS = loans()
NAMES, ROWS = list(LOANS), LOANS.to_numpy().tolist()


def csv(table=LOANS, **options):
    return table.to_csv(index=False, lineterminator="\n", **options)


def written(income, rate="{:.2%}", **options):
    return csv(
        LOANS.assign(Income=LOANS.Income.map(income), Rate=LOANS.Rate.map(rate.format)), **options
    )


def german(x):
    return f"{x:,.2f} €".translate(str.maketrans(",.", ".,"))


def xlsx(rows, *merged):
    book, buffer = openpyxl.Workbook(), io.BytesIO()
    for row in rows:
        book.active.append(row)
    for cells in merged:
        book.active.merge_cells(cells)
    book.save(buffer)
    return buffer.getvalue()


def ods_merged_down():
    def cell(value, extra=""):
        if isinstance(value, float):
            return f'<table:table-cell office:value-type="float" office:value="{value}"/>'
        text = f'office:value-type="string"><text:p>{value}</text:p>'
        return f"<table:table-cell {extra} {text}</table:table-cell>"

    rows = ["".join(map(cell, NAMES))]
    for i, (region, *rest) in enumerate(ROWS):
        top = cell(region, 'table:number-rows-spanned="8"')
        rows.append(("<table:covered-table-cell/>" if i % 8 else top) + "".join(map(cell, rest)))
    spaces = " ".join(
        f'xmlns:{name}="urn:oasis:names:tc:opendocument:xmlns:{name}:1.0"'
        for name in ("office", "table", "text")
    )
    body = "".join(f"<table:table-row>{row}</table:table-row>" for row in rows)
    with zipfile.ZipFile(buffer := io.BytesIO(), "w") as archive:
        archive.writestr("mimetype", "application/vnd.oasis.opendocument.spreadsheet")
        archive.writestr("META-INF/manifest.xml", "<manifest/>")
        archive.writestr(
            "content.xml",
            f'<office:document-content {spaces}><table:table table:name="s">{body}</table:table>'
            "</office:document-content>",
        )
    return buffer.getvalue()


def arff(line):
    kinds = ["{North,South,'Far West'}", "numeric", "REAL", "{own, rent}", "{no,yes}"]
    head = "".join(f"@ATTRIBUTE '{name}' {kind}\n" for name, kind in zip(NAMES, kinds, strict=True))
    return f"% Loans\n@relation loans\n{head}@data\n% Rows\n" + "\n".join(map(line, ROWS))


def sparse(row):
    pairs = (f"{j} {value!r}" for j, value in enumerate(row) if value not in ("North", "own", "no"))
    return "{" + ", ".join(pairs) + "}"


TWO_ROWS = [["Region", "Loan", None, "Housing", "kind"], [None, "Income", "Rate", None, None]]
FORMS = {
    "dollars and percent": lambda: written("${:,.2f}".format),
    "brackets": lambda: written(lambda x: f"${x:,.2f}" if x > 0 else f"(${-x:,.2f})"),
    "euros after": lambda: csv(LOANS.assign(Income=LOANS.Income.map(german)), sep=";", decimal=","),
    "yuan after": lambda: written("{}元".format),
    "a word before": lambda: written("руб. {:.2f}".format),
    "a unit with a power": lambda: written("{}\xa0m²".format),
    "merged down": lambda: xlsx([NAMES, *ROWS], "A2:A9", "A10:A17", "A18:A25"),
    "merged down in ods": ods_merged_down,
    "two-row header": lambda: xlsx([*TWO_ROWS, *ROWS], "A1:A2", "B1:C1", "D1:D2", "E1:E2"),
    "two-row header as text": lambda: csv(pd.DataFrame([*TWO_ROWS, *ROWS]), header=False),
    "merged title": lambda: xlsx([["Loans"], NAMES, *ROWS], "A1:E1"),
    "typed beside text": lambda: xlsx(
        [NAMES, *([*r[:2], str(r[2]).replace(".", ","), *r[3:]] for r in ROWS[:9]), *ROWS[9:]]
    ),
    "arff": lambda: arff(lambda row: ", ".join(map(repr, row))),
    "sparse arff": lambda: arff(sparse),
    "json lines": lambda: "\n".join(map(json.dumps, LOANS.to_dict("records"))),
    "aligned": lambda: "\n".join("".join(f"{c!s:<12}" for c in row) for row in [NAMES, *ROWS]),
    "single spaces": lambda: csv(sep=" "),
    "bars": lambda: csv(sep="|"),
    "running number": lambda: csv(LOANS.assign(**{"Loan no": range(7001, 7025)})),
}


def check_commands(content, *options, target="kind"):
    X, y = split(LOANS)
    run(*fitting(content, *options, target=target))
    assert_agrees(run(*PREDICT), model := bnb.NaiveBayes().fit(X, y), X)
    run(*UPDATE)
    assert_agrees(run(*PREDICT), model.partial_fit(X, y), X)


@pytest.mark.parametrize("form", FORMS)
def test_each_form_gives_the_clean_model(form):
    check_commands(FORMS[form]())
    X, y = split(LOANS)
    model = bnb.NaiveBayes().fit(X, y).partial_fit(X, y)
    assert_agrees(run("predict", "model.bnb", write(LOANS)), model, X)


def test_an_xls_workbook_is_read():
    # Saved by LibreOffice from FORMS["merged down"].
    check_commands((Path(__file__).parent / "merged-down.xls").read_bytes())


@pytest.mark.parametrize(
    ("text", "value", "unit"),
    [
        ("8.08%", 0.0808, "%"),
        ("%8.08", 0.0808, "%"),
        ("-$5", -5, "$"),
        ("$-5", -5, "$"),
        ("$ (1,200.50)", -1200.5, "$"),
        ("(7.5)", -7.5, ""),
        ("7.5-", -7.5, ""),
        ("−3 °C", -3, "°C"),
        ("₹12,34,567.50", 1234567.5, "₹"),
        ("$.50", 0.5, "$"),
        ("≥5", None, ""),
        ("Rs.500", 500, "Rs."),
        ("١٢٫٥ ر.س", 12.5, "ر.س"),
        ("10⁵", 1e5, ""),
        ("2.5×10⁻³", 0.0025, ""),
        ("2³", None, ""),
        ("5½", None, ""),
        ("(-5)", None, ""),
        ("(5", None, ""),
    ],
)
def test_an_amount_keeps_its_digits_and_its_sign(text, value, unit):
    cells = pa.array([text])
    found = numbers.split_amounts(cells)[1][0].as_py() or numbers.NO_UNIT
    assert numbers.unit_name(found) == unit
    np.testing.assert_equal(numbers.as_floats(cells, ".", found), [value or np.nan])


def test_a_shared_sign_makes_numbers_of_a_few_values_and_a_shared_letter_does_not():
    table = pd.DataFrame({"fee": ["$5", "$1,000"], "room": ["A1", "A2"], "n": ["10⁵", "500"]})
    run(*fitting(pd.concat([table.assign(kind="a")] * 3)))
    kinds = [bnb.Gaussian(), bnb.Categorical(), bnb.Gaussian()]
    assert list(bnb.load("model.bnb").families_.values()) == kinds


def test_mixed_units_are_refused():
    content = "fee,kind\n" + "$5,a\n€5,b\n" * 9
    assert "'€5' in line 3 (and 8 more like it) among numbers such as '$5'" in refused(
        *fitting(content)
    )


def test_a_model_remembers_its_units():
    run(*fitting(written("${}".format)))
    assert "with no unit. The model learned it in '$'" in run(*PREDICT[:2], write(LOANS)).stderr
    write(written("{} €".format))
    for command in (PREDICT, UPDATE):
        assert "in line 2, but the model learned it in '$'" in refused(*command)


def with_total(label, first, last, at, kind="8"):
    total = [label, round(LOANS.Income[first:last].sum(), 2), None, None, kind]
    return pd.DataFrame([*ROWS[:at], total, *ROWS[at:]], columns=NAMES)


@pytest.mark.parametrize("size", [100, 10_000])
@pytest.mark.parametrize(
    ("table", "line"),
    [
        (with_total("North total", 0, 8, 8), 10),
        (with_total("Yhteensä", 0, 24, 24), 26),
        (with_total(None, 0, 24, 0), 2),
    ],
)
def test_a_row_of_totals_is_refused_in_any_language(table, line, size, monkeypatch):
    monkeypatch.setattr(files, "BATCH_CHARACTERS", size)
    run(*fitting(LOANS))
    for command in (fitting(table), PREDICT, UPDATE):
        assert f"line {line} looks like a row of totals" in refused(*command)


def test_a_subtotal_above_its_group_is_refused():
    assert "line 2 looks like a row of totals" in refused(*fitting(with_total("North", 0, 8, 0)))


def test_small_counts_that_add_up_by_chance_are_no_totals():
    assert "5 rows" in run(*fitting("x,z,kind\n1,a,a\n2,b,b\n3,,a\n6,,b\n4,a,a\n")).stderr


def test_a_running_number_is_dropped_with_its_reason_unless_it_is_named():
    content = FORMS["running number"]()
    assert "dropped: it looks like a running number" in run(*fitting(content)).stderr
    assert "dropped" not in run(*fitting(content, "--family", "Loan no=gaussian")).stderr


def test_stray_quotes_swallow_no_row():
    content = 'kind\tnote\na\tfine\nb\t"paid early\na\tlate twice\nb\ta screen of 55"\na\tmoved\n'
    said = run(*fitting(content, "--family", "note=text")).stderr
    assert "Line 3 of data.csv opens a quote" in said
    assert "from 5 rows" in said
    assert len(output(run(*PREDICT))) == 5
    assert "Line 3 of data.csv opens a quote" in refused(*fitting(content.replace("\t", ",")))


def test_a_cell_of_several_lines_is_one_cell_and_lines_are_still_counted(monkeypatch):
    monkeypatch.setattr(files, "BATCH_CHARACTERS", 10)
    content = "kind,note\n" + 'a,"so far\nwell, good"\nb,bad\n' * 3
    assert "from 6 rows" in run(*fitting(content)).stderr
    assert "Line 11 of data.csv has 3 cells" in refused(*fitting(content + "a,b,c\n"))


def test_unsaved_formulas_and_errors_are_named():
    run(*fitting(LOANS))
    write(xlsx([NAMES, ROWS[0], ["North", "=1+1", "#DIV/0!", "own", "no"]]))
    for command in (PREDICT, UPDATE):
        said = run(*command).stderr
        assert "'Income' holds a formula with no saved value in row 3" in said
        assert "'Rate' holds '#DIV/0!' in row 3" in said


def test_a_file_with_no_header_needs_the_option_once():
    content = csv(header=False)
    assert "seems to have no header" in refused(*fitting(content))
    check_commands(content, "--no-header", target="5")


def test_columns_with_no_header_are_matched_in_order_with_or_without_the_target():
    X, y = split(LOANS)
    model = bnb.NaiveBayes().fit(X, y)
    run(*fitting(csv(LOANS[["kind", *X]], header=False), "--no-header", target="1"))
    assert_agrees(run(*PREDICT[:2], write(csv(X, header=False))), model, X)
    run(*fitting(LOANS))
    for table in (X, LOANS):
        write(csv(table, header=False))
        assert "seems to have no header" in refused(*PREDICT)
        assert_agrees(run(*PREDICT, "--no-header"), model, X)
    assert "makes 48" in run(*UPDATE, "--no-header").stderr
    write(csv(X.iloc[:, :2], header=False))
    assert "the model's 4 columns in order" in refused(*PREDICT, "--no-header")


def test_standard_input_is_read_and_named():
    X, y = split(LOANS)
    run(*fitting(LOANS))
    command = ["predict", "model.bnb", "-"]
    assert_agrees(CliRunner().invoke(main, command, csv()), bnb.NaiveBayes().fit(X, y), X)
    assert "Error: standard input is empty" in CliRunner().invoke(main, command, "").stderr


def test_parquet_keeps_categories_of_numbers():
    run(*fitting(LOANS.assign(floor=pd.Categorical([1, 5, 9] * 8)).to_parquet()))
    assert bnb.load("model.bnb").posterior("floor").levels == (1, 5, 9)


@pytest.mark.parametrize(
    ("content", "kind"),
    [
        (b"%PDF-1.7\n", "a PDF document"),
        (b"SQLite format 3\0", "an SQLite database"),
        (b"<html><table>", "a web page"),
        (b'[{"x": 1, "kind": "a"}]', "a JSON array"),
        (b'{\n"x": [1]}', "looks like JSON, but line 1"),
    ],
)
def test_an_unreadable_file_is_named_for_what_it_is(content, kind):
    assert kind in refused(*fitting(content))


@pytest.mark.parametrize("separator", [",", "\t"])
def test_a_quotation_that_opens_a_cell_keeps_its_marks(separator):
    lines = ["said,kind", '"Fine" she said,a', '"plain",b', '"Fine" she said,a', '12" disc,b']
    Path("said.txt").write_text("\n".join(lines).replace(",", separator))
    run("fit", "said.txt", "--target", "kind", "--family", "said=categorical", "--out", "m.bnb")
    levels = bnb.load("m.bnb").posterior("said").levels
    assert set(levels) == {'"Fine" she said', "plain", '12" disc'}


def test_a_stray_cell_in_a_far_corner_is_refused_but_a_far_format_is_not():
    book = openpyxl.Workbook()
    for row in [NAMES, *ROWS]:
        book.active.append(row)
    book.active["XFD900000"].number_format = "0.0"
    book.save("far.xlsx")
    run("fit", "far.xlsx", "--target", "kind", "--out", "m.bnb")
    assert bnb.load("m.bnb").n_features_in_ == 4
    book.active["XFD900000"] = "note"
    book.save("far.xlsx")
    result = CliRunner().invoke(main, ["fit", "far.xlsx", "--target", "kind", "--out", "m.bnb"])
    assert "reaches row 900,000 and column 16,384" in result.stderr
