"""What `compare` adds for two classes and for costs, and its report in two browsers."""

import html
import re
import shlex
from pathlib import Path

import browsers
import numpy as np
import pandas as pd
import pytest
from browsers import Page
from cli_support import cafes, in_scratch_folder, output, run, split, write  # noqa: F401
from click.testing import CliRunner
from sklearn.metrics import roc_auc_score
from support import close

import bayesnb as bnb
from bayesnb.cli import compare, fit, main
from bayesnb.cli.cross_validation import FOLDS, SEED, _auc
from bayesnb.estimators.comparison import stratified_folds
from bayesnb.tables.target import read_target

browser = browsers.browser
NAIVE = "--target", "kind", "--model", "naive"
REPORT = "--report", "page.html"
LOSS = pd.DataFrame(
    [[0, 1_200_000, 350_000], [6_000_000, 0, 950_000]],
    ["repaid", "defaulted"],
    ["approve", "refuse", "investigate_further"],
)


def folds_of(y):
    target = read_target(y, None, len(y))[0]
    return stratified_folds(target, FOLDS, np.random.default_rng(SEED))


def text_of(tag):
    found = re.search(f"<{tag}.*?</{tag.split()[0]}>", Path("page.html").read_text("utf-8"), re.S)
    return html.unescape(re.sub("<.*?>", "", found[0]))


def loans(rows=60):
    rng, k = np.random.default_rng(0), np.arange(rows) % 2
    words = ["please", "urgently", "holiday", "repairs", "savings", "thanks"]
    return pd.DataFrame(
        {
            "reference": [f"APP-2026-{n:05}" for n in range(rows)],
            "installment_commitment": rng.normal(30 + 6 * k, 8).round(1),
            "housing": np.array(["own", "rent", "lodging"])[k + rng.binomial(1, 0.5, rows)],
            "letter": [" ".join(rng.choice(words, 45)) for _ in k],
            "kind": LOSS.index[k],
        }
    )


@pytest.fixture(scope="module")
def loans_report(tmp_path_factory):
    folder = tmp_path_factory.mktemp("loans")
    loans().to_csv(folder / "loans.csv", index=False)
    LOSS.to_csv(folder / "loss.csv", index_label="truth")
    files = "--loss", folder / "loss.csv", "--report", folder / "page.html"
    result = run("compare", *map(str, [folder / "loans.csv", *NAIVE, "--id", "reference", *files]))
    return folder / "page.html", output(result)


def test_two_classes_get_scikit_learns_auc():
    X, y = split(cafes().drop(columns="review"))
    table = output(run("compare", write(X.assign(kind=y)), *NAIVE)).set_index("estimate")
    for estimate in "bayes", "mle":
        proba = np.empty(len(y))
        for train, test in folds_of(y):
            model = bnb.NaiveBayes(estimate=estimate).fit(X.iloc[train], y.iloc[train])
            proba[test] = model.predict_proba(X.iloc[test])[:, 1]
        close(table.loc[estimate, "auc"], roc_auc_score(y, proba))
    three = cafes().assign(kind=np.arange(40) % 3)
    assert "auc" not in output(run("compare", write(three), *NAIVE, *REPORT))
    assert "AUC" not in text_of("body")


@pytest.mark.parametrize("copies", [1, 4])
def test_the_error_of_the_auc_is_its_spread_over_samples(copies):
    rng, found = np.random.default_rng(0), []
    truth, groups = (np.arange(200) % 4 == 0).astype(int).repeat(copies), np.arange(200)
    for _ in range(300):
        odds = (truth + rng.normal(size=200).repeat(copies)).round()
        found.append(_auc(odds, truth, groups.repeat(copies)))
    close(found[-1]["auc"], roc_auc_score(truth, odds))
    found = pd.DataFrame(found)
    # Three standard errors of a deviation over 300 samples.
    assert found["auc_se"].mean() == pytest.approx(found["auc"].std(), rel=3 / 600**0.5)


@pytest.mark.parametrize("error", [ValueError, TypeError])
def test_a_model_that_refuses_the_table_is_left_out(monkeypatch, error):
    def refuse(*_):
        raise error("It takes no text.")

    monkeypatch.setattr(bnb.TAN, "fit", refuse)
    result = run("compare", write(cafes()), *NAIVE, "--model", "tan", *REPORT)
    assert "Note: TAN (bayes) is left out: It takes no text." in result.stderr
    assert set(output(result)["model"]) == {"naive"}


def test_the_terminal_and_the_report_name_one_model_as_the_cheapest():
    # Only the counts alone are sure enough of "a" to risk approving it.
    write("truth,approve,refuse\nyes,0,1\nno,1000,0\n", "loss.csv")
    table = pd.DataFrame({"x": list("aab" * 10), "kind": ["yes", "yes", "no"] * 10})
    said = run("compare", write(table), *NAIVE, "--loss", "loss.csv", *REPORT).stderr
    (estimate,) = re.findall(r"--model naive \((\S+)\) costs least, 0 a row", said)
    assert estimate in ("mle", "map-constrained")
    assert text_of('p class="verdict"').startswith(f"Naive Bayes ({estimate}) cost least, 0.00")
    run(*shlex.split(text_of("pre"))[1:])
    assert bnb.load("model.bnb").estimate == estimate
    assert not re.search(r"\b(nan|inf)\b", text_of("body"))


def test_the_command_to_use_it_fits_the_model_that_was_compared():
    table = cafes().rename(columns={"guests": "it's  <full>"}).assign(ref=np.arange(40) % 7)
    table["price"] = table["price"].fillna(-999)
    name = write(table.to_csv(index=False).encode("cp1252"), "my cafés.csv")
    shared = ["--family", "terrace=categorical", "--drop", "it's  <full>", "--drop", "review"]
    shared += ["--missing", "-999", "--encoding", "cp1252", "--decimal", "point"]
    run("compare", name, *NAIVE, *shared, "--id", "ref", *REPORT)
    program, *arguments = shlex.split(text_of("pre"))
    assert program == "bayesnb"
    run(*arguments)
    run("fit", name, *NAIVE, *shared, "--drop", "ref", "--out", "expected.bnb")
    model, expected = bnb.load("model.bnb"), bnb.load("expected.bnb")
    assert model.families_ == expected.families_
    X = table.drop(columns="kind")
    close(model.predict_proba(X), expected.predict_proba(X))


def test_the_command_has_a_bare_flag_and_reads_standard_input_again():
    rows = cafes().drop(columns="review").to_csv(index=False, header=False)
    arguments = ["compare", "-", "--target", "5", "--no-header", "--model", "naive", *REPORT]
    assert CliRunner().invoke(main, arguments, input=rows).exit_code == 0
    assert text_of("pre") == "bayesnb fit - --target 5 --model naive --no-header --out model.bnb"


def test_a_flag_of_both_commands_has_one_name():
    """The command to use a model finds the shared options by those names."""
    of_fit = {option.opts[0]: option.name for option in fit.params}
    differ = [o.opts[0] for o in compare.params if of_fit.get(o.opts[0], o.name) != o.name]
    assert differ == ["--model"]


@pytest.mark.slow
def test_each_listed_row_has_the_action_and_reasons_of_predict(browser, loans_report):
    path, scores = loans_report
    page, table = Page(browser, path), loans()
    assert page.numbers("#scores .best [data-heading=AUC]") == pytest.approx(
        scores.loc[0, ["auc", "auc_se"]].tolist(), abs=0.00051
    )
    names = page.texts("#rows tbody th")
    assert len(names) == 10
    options = "--estimate", scores["estimate"][0], "--drop", "reference", "--out", "model.bnb"
    for train, test in folds_of(table["kind"]):
        run("fit", write(table.iloc[train]), *NAIVE, *options)
        asked = "--id", "reference", "--loss", str(path.with_name("loss.csv")), "--reasons", "3"
        answers = output(run("predict", "model.bnb", write(table.iloc[test]), *asked))
        for _, answer in answers[answers["reference"].isin(names)].iterrows():
            row = f"#rows tbody:nth-of-type({names.index(answer['reference']) + 1})"
            assert page.seen(f"{row} [data-heading=Action]") == answer["action"]
            risks = [f"{action}: {answer[f'risk_{action}']:,.0f}" for action in LOSS]
            assert page.texts(f"{row} [data-heading='Expected cost'] small") == risks
            reasons = answer.filter(like="reason").dropna().tolist()
            assert page.texts(f"{row} li") == reasons != []


@pytest.mark.slow
def test_a_long_text_opens_by_keyboard(browser, loans_report):
    page = Page(browser, loans_report[0])
    letter = loans().set_index("reference")["letter"][page.texts("#rows tbody th")[0]]
    assert page.seen("details") == f"letter: {letter[:160]}… Read on"
    assert any(page.type("TAB").tag_name == "summary" for _ in range(6))
    page.type("ENTER")
    assert page.seen("details") == f"letter: {letter}"
    page.assert_sound()
    assert Page(browser, loans_report[0]).tab_stops().count("summary") == 10


@pytest.mark.slow
@pytest.mark.parametrize("width", [390, 1100])
def test_no_word_is_split_and_no_score_overlaps(browser, loans_report, width):
    Page(browser, loans_report[0], width).assert_sound()
    kinds = np.array(["unacceptable", "acceptable", "satisfactory", "outstanding", "exceptional"])
    run("compare", write(cafes().assign(kind=kinds[np.arange(40) % 5])), *NAIVE, *REPORT)
    Page(browser, Path("page.html"), width).assert_sound()


def test_the_report_has_every_note_of_the_terminal():
    table = cafes().assign(terrace=["<b>", "<B>"] * 20)
    table.loc[39, "kind"] = "once"
    name = write(pd.concat([table, table[:9]]).to_csv(index=False).encode("cp1252"))
    said = run("compare", name, *NAIVE, "--drop", "guests", *REPORT).stderr
    notes = re.findall("^Note: (.*)", said, re.M)
    assert len(notes) >= 4
    assert text_of('ul class="notes"').strip().splitlines() == list(dict.fromkeys(notes))
    run("compare", write(cafes()), *NAIVE, *REPORT)
    assert 'class="notes"' not in Path("page.html").read_text("utf-8")
