import dask.array as da
import dask.dataframe as dd
import numpy as np
import pandas as pd
import pytest
from dask.distributed import Client, LocalCluster
from support import FEATURES, close, mixed

import bayesnb as bnb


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
    options = {
        "n_workers": 2,
        "threads_per_worker": 1,
        "dashboard_address": "127.0.0.1:0",
        "host": "127.0.0.1",
    }
    with LocalCluster(**options) as cluster, Client(cluster):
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
