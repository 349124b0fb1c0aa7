"""One table gives one answer, whichever library holds it and however its cells are spelled."""

import datetime as dt
from itertools import product

import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest
from click.testing import CliRunner
from support import close

import bayesnb as bnb
from bayesnb.cli import main

ROWS = 60
Y = np.arange(ROWS) % 2
KINDS = {
    "pandas": lambda table: table.to_pandas(),
    "nullable": lambda table: table.to_pandas().convert_dtypes(),
    "arrow-backed": lambda table: table.to_pandas(types_mapper=pd.ArrowDtype),
    "polars": pl.from_arrow,
    "arrow": lambda table: pa.concat_tables([table[:7], table[7:]]),
}
LABELS = dict.fromkeys(["grade", "when", "day", "dose", "serial"], bnb.Categorical())
ESTIMATORS = {
    "naive": lambda: bnb.NaiveBayes(LABELS),
    "TAN": lambda: bnb.TAN(features=LABELS),
    "KDB": lambda: bnb.KDB(features=LABELS),
    "AODE": lambda: bnb.AODE(features=LABELS),
    "SPODE": lambda: bnb.SPODE("flag", features=LABELS),
    "net": lambda: bnb.BayesNet([("grade", "when")], features=LABELS),
    "calibrated": lambda: bnb.Calibrated(bnb.NaiveBayes(LABELS)),
    "auto": lambda: bnb.AutoBayes(features=LABELS, random_state=0),
}


def random_table(seed):
    rng = np.random.default_rng(seed)

    def column(values, kind=None):
        picks = (Y + (rng.random(ROWS) < 0.3) * rng.integers(3, size=ROWS)) % len(values)
        return pa.array([None if rng.random() < 0.1 else values[k] for k in picks], kind)

    moments = [dt.datetime(2024, 1, 1, hour, tzinfo=dt.UTC) for hour in (1, 9, 20)]
    return pa.table(
        {
            "grade": column([2, 10, 7]).dictionary_encode(),
            "when": column(moments, pa.timestamp("us", "Asia/Tokyo")),
            "day": column([moment.date().replace(day=moment.hour) for moment in moments]),
            "flag": column([True, False]),
            "dose": column([0.1, 0.7, 2.0], pa.float32()),
            "serial": column([5, 6, 7]),
            "colour": column(["red", "green", "blue"]),
            "size": pa.array(rng.normal(Y), mask=rng.random(ROWS) < 0.1),
            "amount": column(["1.5", "20.25", " "]),
        }
    )


@pytest.mark.filterwarnings("error")
@pytest.mark.parametrize(("seed", "name"), enumerate(ESTIMATORS))
def test_the_kind_of_frame_changes_nothing(seed, name):
    table = random_table(seed)
    frames = {kind: convert(table) for kind, convert in KINDS.items()}
    expected = ESTIMATORS[name]().fit(frames["pandas"], Y).predict_proba(frames["pandas"])
    for fitted, frame in frames.items():
        model = ESTIMATORS[name]().fit(frame, Y)
        for asked, query in frames.items():
            assert np.allclose(model.predict_proba(query), expected, atol=1e-7), (fitted, asked)


@pytest.mark.parametrize("kind", ["nullable", "arrow-backed", "arrow"])
def test_integer_categories_need_no_family(kind):
    table = pa.table({"grade": pa.array(Y * 8 + 2).dictionary_encode()})
    model = bnb.NaiveBayes().fit(KINDS[kind](table), Y)
    assert model.posterior("grade").levels == (2, 10)
    assert model.score(table.to_pandas(), Y) == 1


@pytest.mark.parametrize(
    "labels",
    [
        pa.array([0.1, 0.7], pa.float32()),
        pa.array([3, 10]).dictionary_encode(),
        pa.array([True, False]),
        pa.array([dt.date(2024, 1, 1), dt.date(2025, 1, 1)]),
        pa.array([0, 10**6], pa.timestamp("ms", "Asia/Tokyo")),
    ],
    ids=lambda labels: str(labels.type),
)
def test_the_kind_of_target_changes_nothing(labels):
    table, X = pa.table({"y": labels.take(Y)}), Y[:, None] * 1.0
    targets = [convert(table)["y"] for convert in KINDS.values()]
    for fitted, other in product(targets, repeat=2):
        model = bnb.NaiveBayes().fit(X, fitted)
        assert model.score(X, other) == 1
        assert len(model.partial_fit(X, other).classes_) == 2


def frame(values):
    return pd.DataFrame({"x": values, "other": Y[: len(values)] == 1})


SPELLINGS = [
    (["0", "1", "3+"], [0, 1]),
    (["0", "1", "3+"], [0.0, 1.0]),
    (["0", "1", "3+"], [" 0", " 1"]),
    ([0, 1, 3], ["0", "1.0"]),
    ([True, False, "maybe"], ["True", "false"]),
    (["True", "False", "maybe"], [True, False]),
    ([0.1, 0.7, 0.3], np.float32([0.1, 0.7])),
    (["a", "b", "c"], ["a ", " b"]),
    (["2024-01-05", "2024-01-06", "soon"], [dt.date(2024, 1, 5), dt.date(2024, 1, 6)]),
]


@pytest.mark.parametrize("estimator", [bnb.NaiveBayes, bnb.AODE])
@pytest.mark.parametrize(("levels", "respelled"), SPELLINGS)
def test_levels_match_whatever_their_type(estimator, levels, respelled):
    def fit(X, y):
        return estimator(features=bnb.Categorical()).fit(X, y)

    X, y, same, other = frame(levels * 2), [0, 1, 1] * 2, frame(levels[:2]), frame(respelled)
    before = fit(X, y).predict_proba(X)
    close(fit(X, y).predict_proba(other), before[:2])
    after = fit(X, y).partial_fit(same, [1, 0]).predict_proba(X)
    close(fit(X, y).partial_fit(other, [1, 0]).predict_proba(X), after)
    close(fit(other, [1, 0]).merge(fit(X, y)).predict_proba(X), after)
    close(fit(X, y).partial_fit(same, [1, 0]).forget(other, [1, 0]).predict_proba(X), before)


def test_codes_and_versions_stay_apart():
    levels = ("01", "1", "1.1", "1.10")
    model = bnb.NaiveBayes(bnb.Categorical()).fit(frame(levels), Y[:4])
    assert model.posterior("x").levels == levels


@pytest.mark.filterwarnings("error")
@pytest.mark.parametrize("gap", [" ", "", "?", "N/A"])
@pytest.mark.parametrize("numbers", [np.arange(ROWS) * 7.25 + Y, np.arange(ROWS) % 4, Y])
def test_a_gap_among_numbers_is_a_missing_cell(numbers, gap):
    texts, clean = frame([gap, *map(str, numbers[1:])]), frame([np.nan, *numbers[1:]])
    model, expected = bnb.NaiveBayes().fit(texts, Y), bnb.NaiveBayes().fit(clean, Y)
    assert model.families_ == expected.families_
    for fitted, query in product([model, expected], [texts, clean]):
        close(fitted.predict_proba(query), expected.predict_proba(clean))
        close(fitted.loo_proba(query, Y), expected.loo_proba(clean, Y))


@pytest.mark.filterwarnings("ignore:.*is dropped")
def test_python_and_the_command_line_infer_the_same_families(tmp_path):
    columns = {
        "amount": [" ", *np.arange(1, ROWS) * 1.5],
        "grouped": [f"{1000.5 * (i + 1):,.2f}" for i in range(ROWS)],
        "score": ["?", 1, 2, 3] * 15,
        "flag": ["?", 1, 0] * 20,
        "rooms": [0, 1, "3+"] * 20,
        "day": ["04-01-09", "25-12-10", "?"] * 20,
        "unknown": ["?"] * ROWS,
        "user_id": ["?", *range(1, ROWS)],
    }
    data, saved = tmp_path / "data.csv", tmp_path / "model.bnb"
    pd.DataFrame(columns).assign(y=Y).to_csv(data, index=False)
    result = CliRunner().invoke(main, ["fit", str(data), "--target", "y", "--out", str(saved)])
    assert result.exit_code == 0, result.output
    X = pd.read_csv(data).drop(columns="y")
    model = bnb.NaiveBayes().fit(X, Y)
    assert model.families_ == bnb.load(saved).families_
    close(model.predict_proba(X), bnb.load(saved).predict_proba(X))


@pytest.mark.parametrize("form", ["%d-%m-%y", "%m-%d-%y", "%y-%m-%d", "%d.%m.%y"])
def test_short_dates_are_dates(form):
    days = pd.date_range("2009-01-04", periods=ROWS // 2, freq="11D").strftime(form).repeat(2)
    with pytest.warns(UserWarning, match="'x' is dropped: it holds dates.*derive a number"):
        assert bnb.NaiveBayes().fit(frame(days), Y).families_["x"] == "drop"


def test_a_row_alone_is_read_as_it_is_among_others():
    frame = pd.DataFrame(
        {
            "code": [2**60 + 1, 2**60 + 2, 3],
            "size": np.float32([0.1, np.nan, 2]),
            "flag": [True, False, True],
            "name": pd.array(["a", None, "b"], "string"),
            "tags": [["x", "y"], ["y"], None],
        }
    )
    features = {"code": bnb.Categorical(), "tags": bnb.Text()}
    model = bnb.NaiveBayes(features).fit(frame, [0, 1, 1])
    alone = [model.predict_proba(frame[i : i + 1])[0] for i in range(3)]
    close(alone, model.predict_proba(frame), 1e-12)
