"""Peak memory and time of `bayesnb fit` and `predict` on a large CSV file, and of `--help`.

The peer of `predict` is a script of pandas.read_csv, a scikit-learn pipeline and to_csv. It gives
no intervals, and holds the whole file in memory, so it runs only on a small one.
"""

import argparse
import os
import statistics
import subprocess
import sys
import tempfile
import time
from pathlib import Path

COMMAND = [sys.executable, "-m", "bayesnb"]
BLOCK_ROWS = 100_000
MOST_BYTES = 10**9
MOST_PEER_GIGABYTES = 0.5


def write_table(path, size):
    """Write an ID, 12 numbers, 4 labels, a short text and one of 3 classes in each row."""
    import numpy as np
    import pyarrow as pa
    from pyarrow import csv

    rng = np.random.default_rng(0)
    texts = np.array([" ".join(f"w{w}" for w in rng.zipf(1.3, 8) % 50_000) for _ in range(30_000)])
    rows = 0
    with open(path, "wb") as file:
        while file.tell() < size:
            y = rng.integers(3, size=BLOCK_ROWS)
            columns = {"id": rows + np.arange(BLOCK_ROWS)}
            columns |= {f"number{j}": rng.normal(y * j / 12) for j in range(12)}
            for j in range(4):
                levels = np.array([f"level{n}" for n in range(5**j + 2)])
                columns[f"label{j}"] = levels[y + rng.integers(5**j, size=BLOCK_ROWS)]
            columns["text"] = texts[y * 10_000 + rng.integers(10_000, size=BLOCK_ROWS)]
            columns["class"] = np.array(["low", "middle", "high"])[y]
            csv.write_csv(pa.table(columns), file, csv.WriteOptions(include_header=not rows))
            rows += BLOCK_ROWS
    print(f"{rows:,} rows, {os.path.getsize(path) / 1e9:.2f} GB")


def fit_peer(data, model):
    import joblib
    import pandas as pd
    from sklearn.compose import make_column_transformer
    from sklearn.feature_extraction.text import CountVectorizer
    from sklearn.naive_bayes import MultinomialNB
    from sklearn.pipeline import make_pipeline
    from sklearn.preprocessing import MinMaxScaler, OneHotEncoder

    table = pd.read_csv(data)
    columns = make_column_transformer(
        (MinMaxScaler(clip=True), list(table.filter(like="number"))),
        (OneHotEncoder(handle_unknown="ignore"), list(table.filter(like="label"))),
        (CountVectorizer(), "text"),
    )
    joblib.dump(make_pipeline(columns, MultinomialNB()).fit(table, table["class"]), model)


def predict_peer(data, model):
    import joblib
    import pandas as pd

    table, pipeline = pd.read_csv(data), joblib.load(model)
    proba = pd.DataFrame(pipeline.predict_proba(table), table["id"], pipeline.classes_)
    proba.assign(prediction=proba.idxmax(axis=1)).to_csv(sys.stdout)


def measure(*command):
    """Return a command's seconds on the clock and of CPU, and its peak resident bytes."""
    start = time.perf_counter()
    process = subprocess.Popen(command, stdout=subprocess.DEVNULL)
    _, status, usage = os.wait4(process.pid, 0)
    if status:
        sys.exit(f"{command} failed")
    peak = usage.ru_maxrss * (1 if sys.platform == "darwin" else 1024)
    return time.perf_counter() - start, usage.ru_utime + usage.ru_stime, peak


def report(name, seconds, cpu, peak):
    print(f"{name}: {seconds:.1f} s, {cpu:.1f} s of CPU, peak {peak / 1e6:.0f} MB", flush=True)


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--gigabytes", type=float, default=2.0)
    parser.add_argument("--draws", help="for predict, in place of its default intervals")
    parser.add_argument("--repeats", type=int, default=1, help="of predict; the fastest counts")
    parser.add_argument("--peer", nargs=3, help="only run the peer: fit or predict, DATA, MODEL")
    parser.add_argument("--write", help="only write the table, to this path")
    arguments = parser.parse_args()
    if arguments.write:
        return write_table(arguments.write, arguments.gigabytes * 1e9)
    if arguments.peer:
        step, *paths = arguments.peer
        return {"fit": fit_peer, "predict": predict_peer}[step](*paths)
    for name, command in [
        ("import click", [sys.executable, "-c", "import click"]),
        ("--help", [*COMMAND, "--help"]),
    ]:
        print(f"{name}: {statistics.median(measure(*command)[0] for _ in range(9)):.3f} s")
    with tempfile.TemporaryDirectory() as folder:
        data, model = Path(folder, "table.csv"), Path(folder, "model.bnb")
        # In a process of its own, since a child's peak starts from its parent's size.
        subprocess.run([sys.executable, __file__, *sys.argv[1:], "--write", data], check=True)
        fitting = measure(*COMMAND, "fit", data, "--target", "class", "--out", model)
        report("fit", *fitting)
        draws = ["--draws", arguments.draws] if arguments.draws else []
        commands = {"predict": [*COMMAND, "predict", model, data, "--id", "id", *draws]}
        if arguments.gigabytes <= MOST_PEER_GIGABYTES:
            peer, paths = [sys.executable, __file__, "--peer"], [data, Path(folder, "peer.joblib")]
            measure(*peer, "fit", *paths)
            commands["peer"] = [*peer, "predict", *paths]
        runs = [[measure(*c) for c in commands.values()] for _ in range(arguments.repeats)]
    best = dict(zip(commands, map(min, zip(*runs, strict=True)), strict=True))
    for name, figures in best.items():
        report(name, *figures)
    if "peer" in best:
        clock, cpu, _ = (a / b for a, b in zip(best["predict"], best["peer"], strict=True))
        print(f"predict / peer: {clock:.2f} on the clock, {cpu:.2f} of CPU")
    if max(fitting[2], best["predict"][2]) > MOST_BYTES:
        sys.exit("That is over 1 GB.")


if __name__ == "__main__":
    main()
