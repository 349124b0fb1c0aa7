import dask
import dask.array as da
import dask.dataframe as dd
import numpy as np
import pandas as pd
import pytest
from dask.distributed import Client, LocalCluster
from support import FEATURES, close, mixed

import bayesnb as bnb

CLUSTER = {
    "n_workers": 2,
    "threads_per_worker": 1,
    "dashboard_address": "127.0.0.1:0",
    "host": "127.0.0.1",
}


@pytest.mark.slow
def test_a_cluster_reading_sorted_parquet_equals_one_machine(tmp_path):
    X, y = mixed(300)
    # In the first files this column is all 0, and the next has no value at all.
    X = X.assign(flag=(y == "z") * 1, late=np.where(y == "z", X["size"] * 2, np.nan), label=y)
    X = X.sort_values("label", ignore_index=True)
    for number, rows in enumerate(np.split(np.arange(300), [0, 1, *range(20, 300, 25)])):
        X.iloc[rows].astype({"colour": "string", "note": "string", "tags": "string"}).to_parquet(
            tmp_path / f"{number:02}.parquet", index=False
        )
    y = X.pop("label")
    alone = bnb.NaiveBayes(FEATURES).fit(X, y)
    with LocalCluster(**CLUSTER) as cluster, Client(cluster):
        frame = dd.read_parquet(tmp_path)
        model = bnb.distributed.fit(bnb.NaiveBayes(FEATURES), frame[list(X)], frame["label"])
        lazy = bnb.distributed.predict_proba(model, frame[list(X)])
        assert isinstance(lazy, da.Array)
        close(lazy.compute(), alone.predict_proba(X))
    assert model.families_ == alone.families_


def test_arrays_with_weights_and_uneven_chunks():
    rng = np.random.default_rng(0)
    X, y, weights = rng.normal(size=(90, 4)), rng.integers(3, size=90), np.arange(90) // 30
    parts = da.from_array(X, ((0, 30, 60), 2)), da.from_array(y, 7), da.from_array(weights, 11)
    model = bnb.distributed.fit(bnb.NaiveBayes(), *parts)
    expected = bnb.NaiveBayes().fit(X, y, weights).predict_proba(X)
    close(bnb.distributed.predict_proba(model, parts[0]).compute(), expected)


def test_no_rows():
    with pytest.raises(ValueError, match="no rows"):
        bnb.distributed.fit(bnb.NaiveBayes(), da.zeros((0, 2)), da.zeros(0))


def test_categories_and_the_name_of_y_survive_partitioning():
    frame = pd.DataFrame({"code": np.arange(60) // 10, "label": np.arange(60) % 2})
    frame = dd.from_pandas(frame, npartitions=3).astype({"code": "category"})
    model = bnb.distributed.fit(bnb.BayesNet(), frame[["code"]], frame["label"])
    assert model.families_ == {"code": bnb.Categorical()}
    close(model.query("label"), 0.5)


@pytest.fixture
def stored(tmp_path):
    """A table whose first column gives the class away, and the same read from eight files."""
    rng = np.random.default_rng(0)
    label = rng.integers(3, size=400)
    table = pd.DataFrame(
        {"a": rng.normal(label * 20), "b": rng.normal(size=400), "label": label}
    ).assign(key=rng.integers(37, size=400), weight=rng.integers(1, 4, size=400))
    dd.from_pandas(table, npartitions=8).to_parquet(tmp_path)
    return table, dd.read_parquet(tmp_path)


def keys(partitions):
    return dd.from_pandas(pd.DataFrame({"key": range(37), "other": 1}), npartitions=partitions)


REORDERINGS = {
    "set_index": lambda frame: frame.set_index("key"),
    "sort_values": lambda frame: frame.sort_values("key"),
    "shuffle": lambda frame: frame.shuffle("key"),
    "shuffle by tasks": lambda frame: frame.shuffle("key", shuffle_method="tasks"),
    "merge": lambda frame: frame.merge(keys(5), on="key"),
    "broadcast merge": lambda frame: frame.merge(keys(2), on="key", broadcast=True),
    "merge into one partition": lambda frame: keys(1).merge(frame, on="key"),
}


def assert_refused_until_persisted(table, frame):
    columns = ["a", "b"]
    expected = bnb.NaiveBayes().fit(table[columns], table["label"]).predict_proba(table[columns])
    model = bnb.distributed.fit(bnb.NaiveBayes(), frame[columns], frame["label"])
    close(model.predict_proba(table[columns]), expected)
    with pytest.raises(ValueError, match="persist"):
        bnb.distributed.predict_proba(model, frame[columns])
    with pytest.raises(ValueError, match="rows of y .*persist"):
        bnb.distributed.fit(bnb.NaiveBayes(), frame[columns], frame["label"].values)

    frame = frame.persist()
    model = bnb.distributed.fit(bnb.NaiveBayes(), frame[columns], frame["label"].values)
    close(model.predict_proba(table[columns]), expected)
    lazy = bnb.distributed.predict_proba(model, frame[columns])
    proba, y = dask.compute(lazy, frame["label"].values)
    assert np.array_equal(proba.argmax(axis=1), y)


@pytest.mark.parametrize("step", REORDERINGS)
def test_rows_in_no_fixed_order_stay_aligned_or_are_refused(stored, step):
    table, frame = stored
    assert_refused_until_persisted(table, REORDERINGS[step](frame))


@pytest.mark.slow
def test_a_cluster_s_own_shuffles_are_recognised(stored):
    table, frame = stored
    with LocalCluster(**CLUSTER) as cluster, Client(cluster):
        for step in "shuffle", "merge":
            assert_refused_until_persisted(table, REORDERINGS[step](frame))


@pytest.mark.parametrize("step", ["set_index", "sort_values", "shuffle", "merge"])
def test_arrays_of_a_shuffled_frame_are_refused(stored, step):
    frame = REORDERINGS[step](stored[1])
    with pytest.raises(ValueError, match="persist"):
        bnb.distributed.fit(bnb.NaiveBayes(), frame[["a", "b"]].values, frame["label"].values)


def test_a_lookup_in_a_small_table_keeps_the_order(stored):
    frame = stored[1].merge(keys(1), on="key", how="left")
    model = bnb.distributed.fit(bnb.NaiveBayes(), frame[["a"]], frame["label"].values)
    proba = bnb.distributed.predict_proba(model, frame[["a"]]).compute()
    assert np.array_equal(proba.argmax(axis=1), frame["label"].compute())


def test_values_of_one_parquet_table(stored):
    table, frame = stored
    X, y, weights = frame[["a", "b", "key"]], frame["label"], frame["weight"]
    rows = table[["a", "b", "key"]].to_numpy()
    expected = bnb.NaiveBayes().fit(rows, table["label"], table["weight"]).predict_proba(rows)
    for given in (
        (X.values, y.values, weights.values),
        (X.values, y, weights),
        (X, y.values, weights),
    ):
        close(bnb.distributed.fit(bnb.NaiveBayes(), *given).predict_proba(rows), expected)
    with pytest.raises(ValueError, match="y has 399 rows, but X has 400"):
        bnb.distributed.fit(bnb.NaiveBayes(), X.values, da.zeros(399))


@pytest.mark.parametrize("features", [None, bnb.Text()])
def test_a_series_of_texts(features):
    texts = pd.Series(["win a big prize now", "see you at lunch then", None] * 8, name="text")
    texts += pd.Series(range(24)).map(" number {}".format)
    y = pd.Series(["spam", "ham", "ham"] * 8)
    parts = [dd.from_pandas(part, npartitions=3) for part in (texts, y)]
    model = bnb.distributed.fit(bnb.NaiveBayes(features), *parts)
    expected = bnb.NaiveBayes(features).fit(texts, y).predict_proba(texts)
    close(bnb.distributed.predict_proba(model, parts[0]).compute(), expected)


COLUMNS = {
    "integer categories": lambda y: y.astype("category"),
    "time zone": lambda y: pd.to_datetime(y, unit="D", utc=True).dt.tz_convert("Asia/Tokyo"),
    "nullable booleans": lambda y: (y > 0).astype("boolean").mask(y.index % 7 == 0),
    "booleans with blanks": lambda y: (y > 0).astype(object).mask(y.index % 7 == 0, None),
    "float32": lambda y: (y / 10).astype("float32"),
}


@pytest.mark.parametrize("kind", COLUMNS)
def test_dask_and_pandas_give_one_model(kind):
    codes = pd.Series(np.arange(60) // 20)
    X, y = COLUMNS[kind](codes).to_frame("x"), (codes / 10).astype("float32")
    lazy_X, lazy_y = (dd.from_pandas(part, npartitions=4) for part in (X, y))
    features = bnb.Categorical() if kind in ("time zone", "float32") else None
    alone = bnb.NaiveBayes(features).fit(X, y)
    spread = bnb.distributed.fit(bnb.NaiveBayes(features), lazy_X, lazy_y)
    assert spread.classes_.tolist() == alone.classes_.tolist()
    for model in alone, spread:
        close(model.predict_proba(X), alone.predict_proba(X))
        close(bnb.distributed.predict_proba(model, lazy_X).compute(), alone.predict_proba(X))
