"""What the tests of the command line share."""

import io
import shutil
import subprocess
import sysconfig
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from click.testing import CliRunner
from support import close

from bayesnb.cli import main

COMMAND = shutil.which("bayesnb", path=sysconfig.get_path("scripts"))


@pytest.fixture(autouse=True)
def in_scratch_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


def run(*arguments):
    result = CliRunner().invoke(main, arguments, catch_exceptions=False)
    assert result.exit_code == 0, result.stderr
    return result


def installed(*arguments):
    result = subprocess.run([COMMAND, *arguments], capture_output=True, encoding="utf-8")
    assert result.returncode == 0, result.stderr
    return result


def refused(*arguments):
    """Return the one line of a command that must fail."""
    result = CliRunner().invoke(main, arguments, catch_exceptions=False)
    *notes, error = result.stderr.splitlines()
    assert result.exit_code != 0
    assert result.stdout == ""
    assert error.startswith("Error: ")
    assert all(line.startswith("Note: ") for line in notes)
    return error


def write(content, name="data.csv"):
    if isinstance(content, pd.DataFrame):
        content = content.to_csv(index=False, lineterminator="\n")
    Path(name).write_bytes(content if isinstance(content, bytes) else content.encode())
    return name


def fitting(content, *options, target="kind"):
    return "fit", write(content), "--target", target, "--out", "model.bnb", *options


def output(result, **options):
    return pd.read_csv(io.StringIO(result.stdout), **options)


def assert_agrees(result, model, X, **arguments):
    """The command wrote what the Python call gives, intervals included."""
    expected = model.predict_uncertainty(X, random_state=0, **arguments).to_frame().iloc[:, :-4]
    written = output(result, converters={"prediction": str})
    assert list(written.columns) == list(expected.columns)
    assert written["prediction"].tolist() == [str(label) for label in expected["prediction"]]
    close(written.iloc[:, 1:], expected.iloc[:, 1:], 1e-8)


def cafes(rows=40, seed=0):
    rng = np.random.default_rng(seed)
    k = np.arange(rows) % 2
    table = pd.DataFrame(
        {
            "town": np.array(["Orléans", "Köln", "São Paulo"])[k + rng.binomial(1, 0.4, rows)],
            "price": rng.normal(3 + k, 1).round(2),
            "guests": rng.integers(800, 3000, rows),
            "terrace": rng.binomial(1, 0.3 + 0.4 * k),
            "review": [
                f"{' '.join(rng.choice(['good', 'slow', 'warm', 'loud', 'dear'][j:], 4))}; so, so"
                for j in k
            ],
            "kind": np.array(["café", "bar"])[k],
        }
    )
    table.loc[3, "price"] = table.loc[4, "town"] = None
    return table


def teas(rows=30):
    rng = np.random.default_rng(1)
    k = np.arange(rows) % 2
    return pd.DataFrame(
        {
            "产地": np.array(["云南", "福建", "浙江"])[k + rng.binomial(1, 0.4, rows)],
            "香气": np.array(["清香", "浓郁", "平淡"])[k + rng.binomial(1, 0.5, rows)],
            "含水率": rng.normal(0.5 + k / 10, 0.1).round(3),
            "等级": np.array(["优等", "普通"])[k],
        }
    )


def split(table):
    return table.iloc[:, :-1], table.iloc[:, -1]
