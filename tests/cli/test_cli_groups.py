"""Rows that belong together: `--group`, and copies that nobody named."""

import re
from importlib import import_module
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from cli_support import fitting, in_scratch_folder, output, refused, run, write  # noqa: F401
from support import close

import bayesnb as bnb
from bayesnb.estimators.access import notes_of

PBCSEQ = Path(__file__).parents[3] / "shared/data/grouped/pbcseq.csv.gz"
GROUPED = ("--model", "calibrated", "--group", "patient")
COLUMNS = list("abcde")


def visits(patients=60, times=5, noise=0.1, seed=0):
    rng = np.random.default_rng(seed)
    x = rng.normal(size=(patients, 5))
    kind = np.where(rng.logistic(size=patients) < x[:, 0], "ill", "well")
    who = np.repeat(np.arange(patients), times)
    table = pd.DataFrame(x[who] + rng.normal(0, noise, (len(who), 5)), columns=COLUMNS).round(4)
    return table.assign(patient=[f"Person {n}" for n in who], kind=kind[who])


def comparing(table, *options):
    return "compare", write(table), "--target", "kind", "--model", "naive", *options


def bayes(result, model="naive"):
    return output(result).set_index(["model", "estimate"]).loc[model, "bayes"]


def test_fit_and_update_give_the_library_the_groups():
    table = visits()
    first, later = table[:148], table[148:]
    assert "dropped: --group says so" in run(*fitting(first, *GROUPED)).stderr
    assert "patient" not in run("update", "model.bnb", write(later)).stderr
    expected = bnb.Calibrated(bnb.NaiveBayes())
    for rows in (first, later):
        expected.partial_fit(rows[COLUMNS], rows.kind, groups=rows.patient)
    model = bnb.load("model.bnb")
    close(model.predict_proba(table[COLUMNS]), expected.predict_proba(table[COLUMNS]), 1e-6)
    assert "Person" not in repr(notes_of(model))
    assert b"Person" not in Path("model.bnb").read_bytes()


def test_predict_neither_needs_the_column_nor_speaks_of_it():
    run(*fitting(table := visits(), *GROUPED))
    results = [run("predict", "model.bnb", write(rows)) for rows in (table, table[COLUMNS])]
    assert results[0].stdout == results[1].stdout
    assert "patient" not in results[0].stderr + results[1].stderr


def test_update_needs_the_column_under_some_name():
    run(*fitting(visits(), *GROUPED))
    update = "update", "model.bnb", write(visits(seed=1).rename(columns={"patient": "who"}))
    assert "lacks column 'patient', which holds the model's groups" in refused(*update)
    assert "learns from column 'a'" in refused(*update, "--group", "a")
    assert "is the target" in refused(*update, "--group", "kind")
    run(*update, "--group", "who")
    run(*update)


def test_other_models_only_leave_the_column_out():
    said = run(*fitting(table := visits(), "--group", "patient")).stderr
    assert "'patient' is only left out" in said
    plain = bnb.NaiveBayes().fit(table[COLUMNS], table.kind)
    close(bnb.load("model.bnb").predict_proba(table[COLUMNS]), plain.predict_proba(table[COLUMNS]))
    run("update", "model.bnb", write(table.drop(columns="patient")))


@pytest.mark.parametrize("gap", ["", " ", "n/a"])
def test_a_row_with_no_group_is_an_error_that_names_its_line(gap):
    run(*fitting(table := visits().assign(patient=np.arange(300) // 5), *GROUPED))
    table = table.assign(patient=table.patient.astype(str).mask(table.index == 10, gap))
    for command in [
        fitting(table, *GROUPED),
        fitting(table, "--group", "patient"),
        comparing(table, "--group", "patient"),
        ("update", "model.bnb", "data.csv"),
    ]:
        assert "'patient' names no group in line 12" in refused(*command)


def test_a_group_is_the_same_however_its_number_is_written():
    who = np.arange(300) // 5
    forms = ["{}", "{}.0", " {} ", "{:03}", "{}.00"] * 60
    spelled = [form.format(n) if n else "pilot" for form, n in zip(forms, who, strict=True)]
    assert "of 60 groups" in run(*comparing(visits().assign(patient=spelled), *GROUPED[2:])).stderr


def test_labels_that_only_look_alike_stay_apart():
    names = np.repeat(["1.1", "1.10", "p1", "P1", str(2**60), str(2**60 + 1)], 50)
    said = run(*comparing(visits().assign(patient=names), *GROUPED[2:])).stderr
    assert "of 6 groups" in said
    assert "'p1', 'P1' are nearly alike, but are kept apart in column 'patient'" in said


@pytest.mark.parametrize("name", ["naive", "calibrated"])
@pytest.mark.parametrize("table", [visits().drop(columns="patient"), visits(noise=1)])
def test_fit_tells_of_repeated_rows_once_and_first(name, table):
    said = run(*fitting(table, "--model", name)).stderr.splitlines()
    (offer,) = [line for line in said if "--group" in line]
    assert offer == next(line for line in said if line.startswith("Check:"))
    assert not any("groups" in line for line in said)


@pytest.mark.parametrize("name", ["naive", "calibrated"])
def test_repeated_rows_are_no_finding_once_they_are_grouped(name):
    said = run(*fitting(visits(), "--model", name, "--group", "patient")).stderr
    assert not re.search("Check:.*--group", said)


def test_a_dropped_id_that_repeats_is_offered_as_the_group():
    table = visits(300, noise=1).drop(columns="patient").assign(id=np.arange(1500) // 5)
    assert "Check: Column 'id' looks like a repeated ID" in run(*fitting(table)).stderr
    assert "add --group id." in run(*comparing(table)).stderr
    assert "--group" not in run(*fitting(table[::5])).stderr


def test_update_offers_the_flag_too():
    run(*fitting(visits(times=1).drop(columns="patient"), "--model", "calibrated"))
    said = run("update", "model.bnb", write(visits(seed=1).drop(columns="patient"))).stderr
    assert said.count("--group") == 1
    assert "groups" not in said


@pytest.mark.slow
@pytest.mark.skipif(not PBCSEQ.exists(), reason="The public tables are not here.")
def test_compare_gives_the_log_loss_on_new_patients():
    result = run("compare", str(PBCSEQ), "--target", "class", "--group", "id", "--model", "auto")
    assert "1,945 rows of 312 groups, in 5 folds by group" in result.stderr
    assert 0.44 < bayes(result, "auto")["log_loss"] < 0.56


@pytest.mark.slow
def test_compare_cannot_predict_coin_flips_from_their_copies():
    table = visits(100, times=1).drop(columns="patient")
    table["kind"] = np.random.default_rng(1).integers(2, size=100)
    result = run(*comparing(pd.concat([table] * 3), "--model", "auto"))
    assert "200 of the 300 rows are exact or near copies" in result.stderr
    assert result.stderr.count("--group") == 1
    # Three standard errors of 100 flips.
    assert (output(result)["accuracy"] - 0.5).abs().max() < 0.15
    close(output(result)["accuracy_se"], [0.05] * 5, 0.05)


def test_an_id_that_repeats_is_offered_as_the_group():
    table = visits(noise=1).rename(columns={"patient": "the patient"})
    named = comparing(table, "--id", "the patient")
    assert "add --group 'the patient'" in run(*named).stderr
    assert "add --group" not in run(*named, "--group", "the patient", "--report", "r.html").stderr
    page = Path("r.html").read_text(encoding="utf-8")
    assert "The parts are by group" in page
    assert "--model naive --group &#39;the patient&#39;" in re.sub("</?span>", "", page)
    assert "--group" not in run(*comparing(visits(times=1), "--id", "patient")).stderr


def test_a_sample_of_a_long_file_keeps_its_groups(monkeypatch):
    monkeypatch.setattr(import_module("bayesnb.cli.commands.compare"), "MOST_COMPARED_ROWS", 300)
    said = run(*comparing(visits(20, times=100), *GROUPED)).stderr
    assert re.search(r"on [23]\d\d rows of 20 groups", said)


def test_few_groups_make_few_folds():
    table = visits().assign(patient=np.arange(300) % 3)
    assert "3 groups, in 3 folds" in run(*comparing(table, *GROUPED)).stderr
    assert "two groups or more each" in refused(*comparing(table.assign(patient=1), *GROUPED))


def test_a_class_in_one_group_is_left_out():
    table = visits()
    table.loc[:4, "kind"] = "odd"
    said = run(*comparing(table, *GROUPED)).stderr
    assert "one group cannot be both learned and tested. Left out: 'odd'." in said
    assert "295 rows of 59 groups" in said


def test_a_class_whose_groups_share_a_fold_is_still_scored():
    # The first and last of six groups are dealt to one fold, and only they hold "b".
    kinds = ["ab", "azz", "azzz", "azzzz", "azzzzz", "bbbbbbzzzz"]
    table = visits(sum(map(len, kinds)), times=1).assign(
        kind=list("".join(kinds)), patient=np.repeat(range(6), list(map(len, kinds)))
    )
    result = run(*comparing(table, *GROUPED, "--model", "tan", "--model", "auto"))
    assert "left out" not in result.stderr
    assert np.isfinite(bayes(result, "calibrated")["log_loss"])
