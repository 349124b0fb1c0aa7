"""Peak memory and time of `bayesnb fit` and `predict` on a large CSV file, and of `--help`."""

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


def measure(*command):
    """Return a command's seconds, and its peak resident bytes."""
    start = time.perf_counter()
    process = subprocess.Popen(command, stdout=subprocess.DEVNULL)
    _, status, usage = os.wait4(process.pid, 0)
    if status:
        sys.exit(f"{command} failed")
    return time.perf_counter() - start, usage.ru_maxrss * (1 if sys.platform == "darwin" else 1024)


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--gigabytes", type=float, default=2.0)
    parser.add_argument("--draws", default="20", help="for predict; 1000 takes hours on 2 GB")
    parser.add_argument("--write", help="only write the table, to this path")
    arguments = parser.parse_args()
    if arguments.write:
        return write_table(arguments.write, arguments.gigabytes * 1e9)
    for name, command in [
        ("import click", [sys.executable, "-c", "import click"]),
        ("--help", [*COMMAND, "--help"]),
    ]:
        print(f"{name}: {statistics.median(measure(*command)[0] for _ in range(9)):.3f} s")
    with tempfile.TemporaryDirectory() as folder:
        data, model = Path(folder, "table.csv"), Path(folder, "model.bnb")
        # In a process of its own, since a child's peak starts from its parent's size.
        subprocess.run([sys.executable, __file__, *sys.argv[1:], "--write", data], check=True)
        for command in [
            ["fit", data, "--target", "class", "--out", model],
            ["predict", model, data, "--id", "id", "--draws", arguments.draws],
        ]:
            seconds, peak = measure(*COMMAND, *command)
            print(f"{command[0]}: {seconds:.0f} s, peak {peak / 1e6:.0f} MB", flush=True)
            if peak > MOST_BYTES:
                sys.exit("That is over 1 GB.")


if __name__ == "__main__":
    main()
