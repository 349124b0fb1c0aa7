import copy
import datetime as dt
import enum
import errno
import json
import os
import pickle
import warnings
from decimal import Decimal
from fractions import Fraction
from pathlib import Path
from uuid import UUID
from zoneinfo import ZoneInfo

import joblib
import numpy as np
import pandas as pd
import pytest
from model_files.write import behaviour, estimator_names, opened, rows_for, training_rows, unfitted
from scipy import sparse
from sklearn.base import clone
from sklearn.exceptions import NotFittedError
from support import ESTIMATES, FEATURES, close, mixed

import bayesnb as bnb
from bayesnb import storage
from bayesnb.estimators.access import attach_notes, notes_of
from bayesnb.storage import FORMAT_VERSION

FILES = Path(__file__).parents[1] / "model_files"
STORED = pytest.mark.parametrize(
    "file", sorted(FILES.glob("*/*.bnb")), ids=lambda file: f"{file.parent.name}-{file.stem}"
)


@pytest.fixture
def path(tmp_path):
    return tmp_path / "model.bnb"


@pytest.fixture
def saved(path):
    model = bnb.NaiveBayes(FEATURES).fit(*mixed())
    model.save(path)
    return model


def reopened(model, path, **arguments):
    model.save(path)
    return bnb.load(path, **arguments)


def assert_identical(first, second, X):
    assert type(first) is type(second)
    assert first.predict_log_proba(X).tobytes() == second.predict_log_proba(X).tobytes()
    drawn = [model.sample_proba(X, draws=10, random_state=0) for model in (first, second)]
    assert drawn[0].tobytes() == drawn[1].tobytes()


def rewrite(path, change):
    """Change the header, and give the file a true checksum."""
    header, arrays = storage.read_container(path)
    change(header)
    storage.write_container(path, header, [bytes(arrays)])


@pytest.mark.parametrize("estimate", ESTIMATES)
@pytest.mark.filterwarnings("ignore:.*impossible")
def test_a_loaded_model_predicts_and_learns_bit_for_bit(path, estimate):
    model = bnb.NaiveBayes(FEATURES, estimate=estimate).fit(*mixed())
    loaded = reopened(model, path)
    X, y = mixed(seed=1)
    assert loaded.get_params() == model.get_params()
    assert_identical(model, loaded, X)
    assert_identical(model.partial_fit(X, y), loaded.partial_fit(X, y), X)
    assert_identical(model.merge(model), loaded.merge(model), X)
    assert_identical(model.forget(X, y), loaded.forget(X, y), X)


@pytest.mark.parametrize("name", [name for name in estimator_names() if name != "MCMCNaiveBayes"])
def test_every_estimator_survives_a_round_trip(path, name):
    X, y = rows_for(name)
    model = unfitted(name).fit(X, y)
    loaded, more = reopened(model, path), training_rows(30, 8)
    assert_identical(model, loaded, X)
    if name != "Scorecard":
        assert_identical(*(each.fade(0.5).partial_fit(*more) for each in (model, loaded)), X)


@pytest.mark.filterwarnings("ignore:.*few draws")
def test_a_sampled_model_keeps_its_draws(path):
    model = bnb.load(FILES / "version-1" / "MCMCNaiveBayes.bnb")
    loaded = reopened(model, path)
    assert_identical(model, loaded, training_rows()[0])
    assert loaded.idata_["posterior"].sizes["draw"] == 100


@pytest.mark.parametrize("name", estimator_names())
def test_every_estimator_has_a_file_that_stays_for_good(name):
    assert list(FILES.glob(f"version-{FORMAT_VERSION}/{name}.bnb")), (
        "Run python tests/model_files/write.py"
    )


@STORED
@pytest.mark.filterwarnings("ignore:.*few draws", "error:.*changed after the fit")
def test_files_from_every_release_predict_summarise_and_learn_as_they_did(file, tmp_path):
    expected = json.loads(file.with_suffix(".json").read_text())
    rows, again = expected.pop("rows"), tmp_path / file.name
    assert type(opened(file)).__name__ == file.stem.partition("-")[0]
    opened(file).save(again)
    assert storage.read_container(again)[0]["format_version"] == FORMAT_VERSION
    for found in behaviour(file, rows), behaviour(again, rows):
        for name, value in expected.items():
            if name in ("classes", "summary_labels"):
                assert found[name] == value
            else:
                np.testing.assert_allclose(found[name], value, rtol=0, atol=1e-9, err_msg=name)


@pytest.mark.parametrize(
    ("name", "tolerance"),
    [
        ("AutoBayes", 1e-9),
        ("AutoBayes-text", 1e-9),
        ("Calibrated", 0.03),
        ("Calibrated-graph", 0.03),
    ],
)
def test_a_stored_calibrated_model_learns_on_as_if_fitted_on_all_the_rows(name, tolerance):
    model = bnb.load(FILES / "version-2" / f"{name}.bnb")
    (X, y), (more, later) = rows_for(name), rows_for(name, 30, 8)
    whole = clone(model).fit(pd.concat([X, more]), np.append(y, later)).predict_proba(more)
    before = np.abs(model.predict_proba(more) - whole).mean()
    after = np.abs(model.partial_fit(more, later).predict_proba(more) - whole).mean()
    assert after < min(tolerance, before / 2)


@pytest.mark.parametrize("name", ["AutoBayes", "Calibrated", "Calibrated-graph"])
def test_a_calibrated_model_of_format_1_says_why_it_cannot_learn_on(path, name):
    original, (X, y) = bnb.load(FILES / "version-1" / f"{name}.bnb"), training_rows()
    model = reopened(original, path)
    with pytest.raises(ValueError, match="earlier release.*Fit it again"):
        model.partial_fit(X, y)
    with pytest.raises(ValueError, match="earlier release.*Fit it again"):
        model.fade(0.5)
    assert_identical(original, model, X)


@pytest.mark.parametrize("wrap", [np.asarray, sparse.csr_array])
def test_only_auto_bayes_stores_rows_and_it_stores_no_dropped_column(path, wrap):
    X, y = np.random.default_rng(0).random((30, 2)), np.arange(30) % 2
    features = {0: bnb.Gaussian(), 1: "drop"}

    def stored(model):
        model.fit(wrap(X), y).partial_fit(wrap(X[:5]), y[:5]).save(path)
        data = path.read_bytes()
        return [sum(cell.tobytes() in data for cell in column) for column in X.T]

    assert stored(bnb.AutoBayes(features)) == [30, 0]
    assert stored(bnb.Calibrated(bnb.NaiveBayes(features))) == [0, 0]


@pytest.mark.parametrize("name", estimator_names())
@pytest.mark.filterwarnings("ignore:.*few draws")
def test_pickle_joblib_and_deepcopy_keep_a_fitted_model(path, name):
    model, X = bnb.load(FILES / "version-2" / f"{name}.bnb"), rows_for(name)[0].head(3)
    model.predict(X)
    joblib.dump(model, path)
    for other in pickle.loads(pickle.dumps(model)), joblib.load(path), copy.deepcopy(model):
        close(other.predict_proba(X), model.predict_proba(X))


def test_mostly_zero_counts_take_little_room(path):
    X, y = [f"a{k} b{k} c{k} all" for k in range(300)], np.arange(300)
    model = bnb.NaiveBayes(bnb.Text()).fit(X * 2, np.tile(y, 2))
    assert_identical(model, reopened(model, path), X[:3])
    assert path.stat().st_size < 40_000  # In full, the counts take 2 MB.


@pytest.mark.parametrize("wrap", [np.ascontiguousarray, np.asfortranarray, sparse.csr_array])
def test_arrays_of_any_layout(path, wrap):
    rng = np.random.default_rng(0)
    X, y = wrap(rng.poisson(2, (300, 40)) * rng.random(40)), rng.integers(11, size=300)
    model = bnb.NaiveBayes().fit(X, y)
    assert_identical(model, reopened(model, path), X)


PARIS = ZoneInfo("Europe/Paris")
LABELS = [
    [False, True],
    [-1, 2**70],
    [0.1, 0.7],
    ["01", "是\x00\ud800"],
    [1, "1"],
    [b"a", b"\xff"],
    [(1, "a"), (2, None)],
    [frozenset("a"), frozenset("b")],
    [Decimal("1.10"), Decimal("2")],
    [Fraction(1, 3), Fraction(1, 2)],
    [UUID(int=1), UUID(int=2)],
    [dt.date(2020, 1, 1), dt.date(2021, 1, 1)],
    [dt.time(1, 2), dt.time(3, 4, 5, 6)],
    [dt.timedelta(1), dt.timedelta(microseconds=-1)],
    [dt.datetime(2020, 1, 1, tzinfo=PARIS), dt.datetime(2020, 6, 1, tzinfo=dt.UTC)],
    [pd.Timestamp("2020-01-01 00:00:00.000000001", tz=PARIS), pd.Timestamp("2021", tz=PARIS)],
    [pd.Timedelta(1), pd.Timedelta(days=2)],
    [pd.Period("2020Q1"), pd.Period("2020Q2")],
    [pd.Interval(-np.inf, 0.5), pd.Interval(0.5, np.inf)],
]


@pytest.mark.parametrize("labels", LABELS, ids=lambda labels: type(labels[1]).__name__)
def test_classes_and_levels_keep_their_types(path, labels):
    y = np.fromiter(labels * 2, dtype=object)
    X = y[:, None]
    model = bnb.NaiveBayes(bnb.Categorical()).fit(X, y)
    loaded = reopened(model, path)
    assert loaded.classes_.dtype == model.classes_.dtype
    assert repr(loaded.classes_.tolist()) == repr(model.classes_.tolist())
    assert repr(loaded.posterior(0).levels) == repr(model.posterior(0).levels)
    assert_identical(model, loaded, X)


@pytest.mark.parametrize("dtype", ["u1", "f4", "U5", "S2", "M8[D]", "m8[s]"])
def test_an_array_of_classes_keeps_its_dtype(path, dtype):
    y = np.array([1, 2]).astype(dtype)
    model = bnb.NaiveBayes().fit([[0.5], [2.5]], y)
    np.testing.assert_array_equal(reopened(model, path).classes_, model.classes_, strict=True)


def test_parameters_keep_their_values(path):
    prior = pd.Series({"z": 0.5, "x": 0.2, "y": 0.3}, name="share")
    model = bnb.NaiveBayes(FEATURES, class_prior=prior, smoothing=np.float32(0.5)).fit(*mixed())
    loaded = reopened(model, path)
    pd.testing.assert_series_equal(loaded.class_prior, prior)
    assert repr(loaded.smoothing) == "np.float32(0.5)"


@pytest.mark.parametrize("make", [np.random.default_rng, np.random.RandomState])
def test_a_generator_goes_on_from_where_it_was(path, make):
    model = bnb.load(FILES / "version-1" / "MCMCNaiveBayes.bnb").set_params(random_state=make(1))
    model.random_state.normal()
    assert reopened(model, path).random_state.normal() == model.random_state.normal()


def test_a_tokenizer_is_passed_again(path):
    X, y = pd.DataFrame({"a": ["x-y z", "z"], "b": ["pq", "q"]}), [0, 1]
    model = bnb.NaiveBayes(bnb.Text(tokenizer=str.split)).fit(X, y)
    assert_identical(model, reopened(model, path, tokenizer=str.split), X)
    with pytest.raises(ValueError, match="'a', 'b' was split by your own tokenizer"):
        bnb.load(path)
    model.set_params(features={"a": bnb.Text(tokenizer=str.split), "b": bnb.Text(tokenizer=list)})
    assert_identical(
        model.fit(X, y), reopened(model, path, tokenizer={"a": str.split, "b": list}), X
    )
    with pytest.raises(ValueError, match="different tokenizers"):
        bnb.load(path, tokenizer=list)


def test_a_stack_keeps_the_tokenizer_in_every_member(path):
    X, y = training_rows()
    model = bnb.AutoBayes({"note": bnb.Text(tokenizer=list)}).fit(X, y)
    assert_identical(model, reopened(model, path, tokenizer=list), X)


def test_notes_last_through_learning_but_not_through_a_new_fit(path, saved):
    attach_notes(saved, {"target": "kind"})
    loaded = reopened(reopened(saved, path).partial_fit(*mixed(seed=1)), path)
    assert notes_of(loaded) == {"target": "kind"}
    assert notes_of(reopened(loaded.fit(*mixed()), path)) == {}


def test_the_first_release_s_notes_are_kept(path):
    notes = notes_of(reopened(bnb.load(FILES / "version-1" / "NaiveBayes-notes.bnb"), path))
    assert (notes["target"], notes["missing"]) == ("kind", ("none",))


def test_what_cannot_be_saved_leaves_the_old_file(path, saved):
    before = path.read_bytes()
    with pytest.raises(NotFittedError):
        bnb.NaiveBayes().save(path)
    colours = list(enum.Enum("Colour", "RED BLUE"))
    with pytest.raises(TypeError, match="cannot hold the type Colour"):
        bnb.NaiveBayes().fit([[0.5], [2.5]], colours).save(path)
    assert path.read_bytes() == before


def test_a_full_disk_leaves_the_old_file_and_no_draft(path, saved, monkeypatch):
    def full(_):
        raise OSError(errno.ENOSPC, "No space left on device")

    before = path.read_bytes()
    monkeypatch.setattr(os, "fsync", full)
    with pytest.raises(OSError, match="No space.*model.bnb"):
        saved.partial_fit(*mixed(seed=1)).save(path)
    assert path.read_bytes() == before
    assert list(path.parent.iterdir()) == [path]


@pytest.mark.skipif(os.name != "posix", reason="needs links and modes")
def test_saving_follows_a_link_and_keeps_the_mode(path, saved):
    link = path.with_name("link.bnb")
    link.symlink_to(path)
    path.chmod(0o640)
    saved.set_params(estimate="map").save(link)
    assert link.is_symlink()
    assert path.stat().st_mode & 0o777 == 0o640
    assert bnb.load(path).estimate == "map"


@pytest.mark.parametrize(
    ("damage", "message"),
    [
        (lambda data: b"", "truncated"),
        (lambda data: data[:5], "truncated"),
        (lambda data: data[:-1], "truncated"),
        (lambda data: data + b"\n", "altered"),
        (lambda data: data.replace(b'"bayes"', b'"mle"  '), "altered"),
        (lambda data: data[:-40] + bytes([data[-40] ^ 1]) + data[-39:], "altered"),
        (lambda data: pickle.dumps({"a": 1}), "not a bayesnb model file"),
        (lambda data: b"a,b\n1,2\n", "not a bayesnb model file"),
        (lambda data: data[:16] + (2**40).to_bytes(8, "little") + data[24:], "too large"),
    ],
)
def test_a_bad_file_says_what_is_wrong(path, saved, damage, message):
    path.write_bytes(damage(path.read_bytes()))
    with pytest.raises(ValueError, match=message):
        bnb.load(path)


def array(dtype, length):
    return {"type": "array", "dtype": dtype, "shape": [length], "axes": [0], "offset": 0}


@pytest.mark.parametrize(
    ("entries", "message"),
    [
        ({"format_version": 3}, "newer bayesnb.*version 3"),
        ({"format_version": 0}, "malformed"),
        ({"model": {"type": "beta", "gamma": 1}}, "newer bayesnb.*gamma"),
        ({"model": {"type": "levels"}}, "malformed.*lacks"),
        ({"model": array("<f8", 10**9) | {"nonzero": 0}}, "malformed.*do not fit"),
        ({"model": {"type": "pathlib.Path", "fields": {}}}, "newer bayesnb.*pathlib.Path"),
        ({"model": 3}, "holds no model"),
        ({"model": array("|O8", 1)}, "malformed.*type"),
        ({"model": array("<f8", 10**12)}, "malformed.*do not fit"),
        ({"model": {"type": "range", "parts": [0, 10**15, 1]}}, "malformed.*too long"),
    ],
)
def test_a_true_checksum_does_not_vouch_for_the_contents(path, saved, entries, message):
    rewrite(path, lambda header: header.update(entries))
    with pytest.raises(ValueError, match=message):
        bnb.load(path)


@pytest.mark.parametrize("limit", ["MOST_FILE_BYTES", "MOST_ARRAY_BYTES"])
def test_a_model_too_large_to_open_is_not_written(path, saved, monkeypatch, limit):
    monkeypatch.setattr(storage, limit, 100)
    with pytest.raises(ValueError, match="The model is too large"):
        saved.save(path.with_name("other.bnb"))
    assert list(path.parent.iterdir()) == [path]


def damaged(data, rng):
    start = int(rng.integers(len(data) if rng.random() < 0.8 else 40))
    stop = start + int(rng.geometric(0.2))
    noise = rng.bytes(stop - start)
    return [
        data[:start],
        data[:start] + data[stop:],
        data[:start] + noise + data[start:],
        data[:start] + noise + data[stop:],
        data[:start] + bytes(len(noise)) + data[stop:],
        data[:start] + bytes([data[start] ^ 1 << rng.integers(8)]) + data[start + 1 :],
        data + noise,
    ][rng.integers(7)]


def test_random_damage_gives_the_same_model_or_a_value_error(path):
    file = FILES / "version-2" / "NaiveBayes.bnb"
    rng, data = np.random.default_rng(0), file.read_bytes()
    original, X = bnb.load(file), training_rows()[0].head(3)
    refused = 0
    for _ in range(500):
        path.write_bytes(damaged(data, rng))
        try:
            loaded = bnb.load(path)
        except ValueError:
            refused += 1
        else:
            assert_identical(original, loaded, X)
    assert refused > 450


def test_a_random_change_under_a_true_checksum_raises_nothing_but_value_error(path, saved):
    rng = np.random.default_rng(0)
    header, arrays = storage.read_container(path)
    values = [None, -1, 10**30, "x", [], [[]], {}, {"type": "joint-model"}, 0.5]
    refused = 0
    for _ in range(300):
        node = changed = copy.deepcopy(header)
        while True:
            keys = list(node) if isinstance(node, dict) else range(len(node))
            key = "model" if node is changed else keys[rng.integers(len(keys))]
            if not isinstance(node[key], dict | list) or not node[key] or rng.random() < 0.1:
                break
            node = node[key]
        node[key] = values[rng.integers(len(values))]
        storage.write_container(path, changed, [bytes(arrays)])
        try:
            with warnings.catch_warnings(action="ignore"):
                assert isinstance(bnb.load(path), bnb.NaiveBayes)
        except ValueError:
            refused += 1
    assert refused > 150
