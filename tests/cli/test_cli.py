"""The commands and their options."""

import os
import subprocess
import sys
from html.parser import HTMLParser
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from cli_support import (
    COMMAND,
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
from model_files.write import training_rows
from support import MODEL_FILES, close

import bayesnb as bnb
from bayesnb.cli.catalogue import ESTIMATES, FAMILIES, MODELS
from bayesnb.cli.reading import files
from bayesnb.priors import estimates

PREDICT = "predict", "model.bnb", "data.csv"
MARKUP = '<script>alert(1)</script><img src="x">[red]'


@pytest.mark.slow
def test_help_imports_no_heavy_library():
    code = "from bayesnb.cli import main; import sys; main(['--help'], standalone_mode=False)"
    code += "; print(sorted({'numpy', 'pandas', 'rich', 'sklearn'} & set(sys.modules)))"
    printed = subprocess.check_output([sys.executable, "-c", code], text=True)
    assert "predict" in printed
    assert printed.endswith("[]\n")


def test_fit_says_what_it_read_on_standard_error():
    result = run(*fitting(cafes(), "--drop", "GUESTS"))
    assert result.stdout == ""
    assert [" ".join(line.split()) for line in result.stderr.splitlines()] == [
        "NaiveBayes, estimate bayes, learned from 40 rows.",
        "2 classes of 'kind': bar (20), café (20)",
        "town Categorical",
        "price Gaussian",
        "guests dropped: --drop says so",
        "terrace Categorical",
        "review Text",
        "Saved model.bnb.",
        "Check: leaving out each row in turn shows no fault.",
    ]


def test_the_estimates_are_the_librarys():
    assert set(ESTIMATES) == set(estimates.ESTIMATES)


# A scorecard takes no text, and has tests of its own.
@pytest.mark.parametrize("name", [name for name in MODELS if name != "scorecard"])
def test_each_model_agrees_with_python(name, monkeypatch):
    monkeypatch.setattr(files, "BATCH_CHARACTERS", 500)
    run(*fitting(cafes(), "--model", name))
    kind, (X, y) = getattr(bnb, MODELS[name].public_name), split(cafes())
    model = kind(bnb.NaiveBayes()) if name == "calibrated" else kind()
    assert_agrees(run(*PREDICT), model.fit(X, y), X)
    assert len(output(run("show", "model.bnb")))


def test_auto_bayes_keeps_a_files_categories_of_numbers():
    table = cafes().assign(floor=pd.Categorical(["1.5", "2.5", "3.5", "4.5", "5.5"] * 8))
    run(*fitting(table.to_parquet(), "--model", "auto"))
    assert bnb.load("model.bnb").features["floor"] == bnb.Categorical()


@pytest.mark.parametrize("family", FAMILIES)
def test_each_family_agrees_with_python(family, monkeypatch):
    monkeypatch.setattr(files, "BATCH_CHARACTERS", 500)
    column = {"bernoulli": "terrace", "text": "town"}.get(family, "guests")
    run(*fitting(cafes(), "--family", f"{column}={family}", "--estimate", "map"))
    X, y = split(cafes())
    model = bnb.NaiveBayes({column: getattr(bnb, FAMILIES[family])()}, estimate="map").fit(X, y)
    assert_agrees(run(*PREDICT, "--ci-prob", "0.5"), model, X, ci_prob=0.5)


def test_predict_carries_the_id_and_matches_columns_by_name():
    run(*fitting(cafes()))
    plain = output(run(*PREDICT))
    names = [f"{n:03}" for n in range(40)]
    other = cafes().iloc[:, 4::-1].rename(columns=str.title).assign(Ref=names, extra=1)
    result = run("predict", "model.bnb", write(other), "--id", "ref", "--out", "out.csv")
    assert "Ignored 1 column that the model lacks: 'extra'" in result.stderr
    assert result.stdout == ""
    written = pd.read_csv("out.csv", dtype={"Ref": str})
    assert written.pop("Ref").tolist() == names
    pd.testing.assert_frame_equal(written, plain)


def test_an_unseen_level_is_named():
    run(*fitting(cafes()))
    result = run("predict", "model.bnb", write(cafes().replace({"town": {None: "Oslo"}})))
    assert "'town' has levels never learned, read as empty: 'Oslo'" in result.stderr


def test_a_loss_table_adds_the_best_action():
    table = cafes().assign(kind=[-1, 1] * 20)
    run(*fitting(table))
    write("truth;accept;refuse;refer\n1;0;1;0,2\n-1;5;0;0,2\n", "loss.csv")
    loss = pd.DataFrame({"accept": [5, 0], "refuse": [0, 1], "refer": 0.2}, index=[-1, 1])
    expected = bnb.NaiveBayes().fit(*split(table)).decide(split(table)[0], loss)
    written = output(run(*PREDICT, "--loss", "loss.csv"))
    assert written["action"].tolist() == expected.action.tolist()
    close(written[["risk_accept", "risk_refuse", "risk_refer"]], expected.risk)
    write("truth,accept\n1,0\n2,5\n", "loss.csv")
    assert "the classes, must be -1, 1" in refused(*PREDICT, "--loss", "loss.csv")


@pytest.mark.parametrize("gap", [np.nan, "n/a"])
def test_fit_then_update_equals_one_fit(gap):
    first, second = cafes().assign(spare=gap), cafes(30, seed=1).assign(spare=range(30))
    second.loc[:4, ["town", "review", "kind"]] = "Oslo", "fresh words here", "inn"
    both = pd.concat([first, second])
    run(*fitting(both))
    expected = output(run(*PREDICT)).filter(like="p_")
    run(*fitting(first))
    bnb.load("model.bnb").save("model.bnb")
    said = run("update", "model.bnb", write(second.iloc[:, ::-1])).stderr
    assert "New classes: 'inn'" in said
    assert "Learned 30 rows, which makes 70" in said
    close(output(run("predict", "model.bnb", write(both))).filter(like="p_"), expected)


@pytest.mark.parametrize(
    ("column", "value", "message"),
    [("guests", -1, "holds -1"), ("price", "12 kg", "line 41"), ("terrace", "yes", "line 41")],
)
def test_an_update_that_fails_in_its_last_row_changes_nothing(monkeypatch, column, value, message):
    monkeypatch.setattr(files, "BATCH_CHARACTERS", 300)
    run(*fitting(cafes(), "--family", "guests=poisson"))
    before, table = Path("model.bnb").read_bytes(), cafes().astype(object)
    table.loc[39, column] = value
    assert message in refused("update", "model.bnb", write(table))
    assert Path("model.bnb").read_bytes() == before


@pytest.mark.skipif(os.name != "posix", reason="needs SIGKILL")
@pytest.mark.slow
def test_an_update_killed_while_it_writes_changes_nothing():
    run(*fitting(cafes()))
    before = Path("model.bnb").read_bytes()
    code = (
        "import os; os.fsync = lambda _: os.kill(os.getpid(), 9); import bayesnb.cli as c; c.main()"
    )
    killed = subprocess.run([sys.executable, "-c", code, "update", "model.bnb", "data.csv"])
    assert killed.returncode == -9
    assert Path("model.bnb").read_bytes() == before
    assert "makes 80" in run("update", "model.bnb", "data.csv").stderr


def test_an_update_does_not_overwrite_another_made_meanwhile(monkeypatch):
    run(*fitting(cafes()))
    other = bnb.NaiveBayes().fit(*split(teas()))
    monkeypatch.setattr(bnb.NaiveBayes, "partial_fit", lambda *_: other.save("model.bnb"))
    assert "changed while this update ran" in refused("update", "model.bnb", "data.csv")
    assert bnb.load("model.bnb").classes_.tolist() == ["优等", "普通"]


def test_a_model_from_python_predicts_shows_and_updates():
    table = cafes().assign(terrace=lambda t: t.terrace > 0, town=lambda t: " " + t.town)
    table["kind"] = pd.to_datetime(["2020-01-01", "2021-01-01"] * 20).date
    X, y = split(table)
    model = bnb.NaiveBayes({"guests": bnb.Categorical()}).fit(X, y)
    model.save("model.bnb")
    assert_agrees(run("predict", "model.bnb", write(table)), model, X)
    close(output(run("show", "model.bnb"))["estimate"], model.summary()["estimate"])
    assert "--target" in refused("update", "model.bnb", "data.csv")
    run("update", "model.bnb", "data.csv", "--target", "kind")
    run("update", "model.bnb", "data.csv")
    assert_agrees(run(*PREDICT), model.partial_fit(X, y).partial_fit(X, y), X)


@pytest.mark.filterwarnings("ignore:.*few draws")
def test_a_sampled_model_predicts_and_shows_but_cannot_update():
    model = bnb.load(MODEL_FILES / "version-1/MCMCNaiveBayes.bnb")
    model.save("model.bnb")
    X, y = training_rows()
    assert_agrees(run("predict", "model.bnb", write(X.assign(kind=y))), model, X)
    assert "StudentT" in run("show", "model.bnb").stdout
    assert "cannot learn in steps" in refused("update", "model.bnb", "data.csv", "--target", "kind")


@pytest.mark.parametrize("columns", [["price", "guests"], "review"])
def test_a_model_with_unnamed_columns_takes_them_in_order(columns):
    table = cafes()
    X = table[columns].to_numpy()
    model = bnb.NaiveBayes().fit(X, table["kind"])
    model.save("model.bnb")
    write(pd.concat([table["kind"], table[columns]], axis=1))
    assert_agrees(run(*PREDICT), model, X)
    assert "have no names" in refused("predict", "model.bnb", write(table))


@pytest.mark.parametrize(
    ("options", "message"),
    [
        (["--target", "kidn"], "Did you mean 'kind'?"),
        (["--target", "bar"], "There is no column 'bar'"),
        (["--drop", "prise"], "Did you mean 'price'?"),
        (["--drop", "kind"], "is the target"),
        (["--family", "price"], "COLUMN=FAMILY"),
        (["--family", "price=gausian"], "Did you mean 'gaussian'?"),
        (["--family", "town=gaussian"], "'town' holds"),
        (["--family", "town=text", "--drop", "town"], "two different ways"),
        (["--estimate", "best"], "'best' is not one of"),
        (["--model", "auto", "--estimate", "mle"], "Leave out --estimate"),
        (["--out", "data.csv"], "also an input"),
        (["--out", "nowhere/model.bnb"], "no folder nowhere"),
        (["--sheet", "a"], "not a workbook"),
        (["--tagret"], "No such option"),
    ],
)
def test_a_mistake_in_fit_gets_one_line(options, message):
    assert message in refused(*fitting(cafes(), *options))


def test_a_mistake_in_predict_gets_one_line():
    run(*fitting(cafes()))
    assert "not a bayesnb model file" in refused("predict", "data.csv", "model.bnb")
    assert "does not exist" in refused("predict", "model.bnb", "absent.csv")
    assert "not in the range" in refused(*PREDICT, "--ci-prob", "90")
    assert "also an input" in refused(*PREDICT, "--out", "model.bnb")
    assert "writes CSV or xlsx" in refused(*PREDICT, "--out", "out.xls")
    write(cafes().rename(columns={"price": "prize"}))
    assert "lacks the model's column 'price'. Did you mean 'prize'?" in refused(*PREDICT)


def test_output_holds_no_formula_and_leaves_numbers_alone():
    labels = ["=1+1", "-1", "@SUM(A1)", "+cmd", "-"]
    table = pd.DataFrame({"=id": labels * 3, "kind": labels * 3})
    run(*fitting(table))
    written = output(run(*PREDICT, "--id", "=id"), dtype=str)
    assert written["'=id"].tolist() == ["'=1+1", "-1", "'@SUM(A1)", "'+cmd", "-"] * 3
    assert written["prediction"].tolist() == written["'=id"].tolist()
    assert "'=1+1" in output(run("show", "model.bnb"))["class"].tolist()


def on_a_terminal(*arguments):
    import pty

    reader, writer = pty.openpty()
    environment = os.environ | {"TERM": "xterm"}
    with subprocess.Popen([COMMAND, *arguments], stdout=writer, stderr=writer, env=environment):
        os.close(writer)
        printed = b""
        try:
            while more := os.read(reader, 4096):
                printed += more
        except OSError:  # How Linux says that the command has ended.
            pass
    os.close(reader)
    return printed.decode()


@pytest.mark.skipif(os.name != "posix", reason="needs a pseudo-terminal")
@pytest.mark.slow
def test_a_terminal_gets_progress_and_no_control_code_from_the_table():
    table = cafes().assign(kind=["\x1b]0;title\x07", "[red]b"] * 20)
    printed = [on_a_terminal(*c) for c in (fitting(table), PREDICT, ("show", "model.bnb"))]
    assert "Learning" in printed[0]
    for text in printed:
        assert "\x1b]" not in text
        assert r"\x1b]0;title\x07" in text
        assert "[red]b" in text


def test_compare_agrees_with_python():
    result = run("compare", write(cafes()), "--target", "kind", "--model", "naive")
    written = output(result).set_index("estimate")
    expected = bnb.compare_estimates(*split(cafes())).loc[written.index]
    for measure in ("log_loss", "brier", "accuracy", "calibration_error"):
        close(written[measure], expected[measure])


class Page(HTMLParser):
    def __init__(self, path):
        super().__init__()
        self.tags, self.attributes, self.text = set(), set(), ""
        self.feed(Path(path).read_text(encoding="utf-8"))

    def handle_starttag(self, tag, attributes):
        self.tags.add(tag)
        self.attributes |= {name for name, _ in attributes}

    def handle_data(self, data):
        self.text += data


def test_the_report_is_self_contained_and_keeps_markup_as_text():
    table = teas().assign(**{MARKUP: MARKUP, "ref": [f"<b>{n}" for n in range(30)]})
    table["等级"] = table["等级"].replace("普通", f"</td>{MARKUP}")
    table.loc[29, "等级"] = "once"
    options = ["--id", "ref", "--report", "page.html", *(f"--model={name}" for name in MODELS)]
    result = run("compare", write(table), "--target", "等级", *options)
    assert "Left out: 'once'" in result.stderr
    assert set(output(result)["model"]) == set(MODELS)
    page = Page("page.html")
    assert not page.tags & {"script", "img", "link", "b"}
    assert not page.attributes & {"src", "href"}
    assert {"svg", "circle", "polyline"} <= page.tags
    for text in (f"</td>{MARKUP}", "产地", "<b>", "reliability", "learning curve", "least certain"):
        assert text in page.text


def test_a_report_on_the_smallest_table():
    write("x,kind\n1.5,a\n2,a\n3,b\n4,b\n")
    run("compare", "data.csv", "--target", "kind", "--model", "naive", "--report", "page.html")
    assert "4 rows of data.csv" in Page("page.html").text
    assert "two classes" in refused("compare", write("x,kind\n2,a\n3,b\n"), "--target", "kind")
