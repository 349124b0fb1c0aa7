"""Fit more data than the workers may hold, then again while one of them is killed."""

import tempfile
import threading
import time
from pathlib import Path

import dask.dataframe as dd
import numpy as np
import pandas as pd
import psutil
from dask.distributed import Client, LocalCluster

import bayesnb as bnb

FILES, ROWS, COLUMNS, LIMIT = 100, 50_000, 50, 700e6


def timed_fit(folder):
    frame, start = dd.read_parquet(folder), time.perf_counter()
    model = bnb.distributed.fit(bnb.NaiveBayes(), frame.drop(columns="label"), frame["label"])
    return model, time.perf_counter() - start


def main(folder):
    rng, alone = np.random.default_rng(0), bnb.NaiveBayes()
    for number in range(FILES):
        label = number * 10 // FILES
        X = pd.DataFrame(rng.random((ROWS, COLUMNS)) + label / 100).add_prefix("x")
        alone.partial_fit(X, np.full(ROWS, label))
        X.assign(label=label).to_parquet(folder / f"{number:03}.parquet", use_dictionary=False)
    print(f"{FILES * ROWS * COLUMNS * 8 / 1e9:.1f} GB on 2 workers of {LIMIT / 1e9} GB each")
    options = {
        "n_workers": 2,
        "threads_per_worker": 1,
        "dashboard_address": "127.0.0.1:0",
        "host": "127.0.0.1",
    }
    with LocalCluster(memory_limit=LIMIT, **options) as cluster, Client(cluster):
        model, seconds = timed_fit(folder)
        victim = psutil.Process(cluster.workers[0].pid)
        threading.Timer(seconds / 2, victim.kill).start()
        survivor, longer = timed_fit(folder)
        assert not victim.is_running()
    for name, fitted, took in [
        ("undisturbed", model, seconds),
        ("worker killed", survivor, longer),
    ]:
        gap = np.abs(fitted.predict_proba(X) - alone.predict_proba(X)).max()
        print(f"{name}: {took:.0f} s, probabilities within {gap:.0e} of one machine's")


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as name:
        main(Path(name))
