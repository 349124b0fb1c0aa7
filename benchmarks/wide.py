"""What reading costs: `fit` as the columns grow, and `predict`'s reading beside pandas'."""

import contextlib
import io
import tempfile
import time
from pathlib import Path

import numpy as np
import pandas as pd
from streaming import write_table

import bayesnb as bnb
from bayesnb.cli import main as command
from bayesnb.cli.matching import frames_for, locate_columns, open_for
from bayesnb.cli.reading.files import ReadingOptions
from bayesnb.cli.reading.survey import Survey

ROWS = 500


def seconds(function, *arguments):
    start = time.process_time()
    with contextlib.redirect_stderr(io.StringIO()):
        function(*arguments)
    return time.process_time() - start


def fit(data, model):
    command(["fit", str(data), "--target", "class", "--out", str(model)], standalone_mode=False)


def time_fit(data, model, columns):
    y = np.arange(ROWS) % 2
    X = np.random.default_rng(0).normal(y[:, None], size=(ROWS, columns)).round(4)
    pd.DataFrame(X).add_prefix("x").assign(**{"class": y}).to_csv(data, index=False)
    return seconds(fit, data, model)


def read_for_predict(data, model):
    file = open_for(model, data, ReadingOptions())
    positions = locate_columns(model, file, set())
    survey = Survey(file, list(positions.values()), sample=False)
    frames = frames_for(model, survey, positions)
    for batch in survey.batches("Reading"):
        frames.frame(batch)


def main():
    with tempfile.TemporaryDirectory() as folder:
        data, model = Path(folder, "table.csv"), Path(folder, "model.bnb")
        time_fit(data, model, 10)  # Pays for the imports.
        narrow, wide = (time_fit(data, model, columns) for columns in (1_000, 10_000))
        print(f"fit: 1,000 columns {narrow:.1f} s, 10,000 {wide:.1f} s, ratio {wide / narrow:.1f}")
        write_table(data, 40e6)
        X = pd.read_csv(data, nrows=5000)
        fitted = bnb.NaiveBayes({"id": "drop"}).fit(X.drop(columns="class"), X["class"])
        ours = min(seconds(read_for_predict, data, fitted) for _ in range(3))
        peer = min(seconds(pd.read_csv, data) for _ in range(3))
        print(f"reading: {ours:.2f} s, pandas.read_csv {peer:.2f} s, ratio {ours / peer:.2f}")


if __name__ == "__main__":
    main()
