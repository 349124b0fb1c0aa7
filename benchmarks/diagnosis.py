"""What diagnose finds on tidy tables, and how often it sees a change that was made in them."""

import numpy as np
import pandas as pd
import protocol

import bayesnb as bnb

MODELS = {
    "NaiveBayes": bnb.NaiveBayes,
    "auto": lambda: bnb.NaiveBayes("auto"),
    "Calibrated": lambda: bnb.Calibrated(bnb.NaiveBayes("auto")),
    "AutoBayes": bnb.AutoBayes,
}


def named(found, kind):
    return {column for columns in found["columns"][found["finding"] == kind] for column in columns}


def check(model, X, y, X_test, y_test, rng):
    """Diagnose the rows as they are, then only the commonest class, then with a column changed."""
    used = [c for c, family in model.fit(X, y).families_.items() if family not in (None, "drop")]
    column = rng.choice(used)
    cells = X_test[column]
    changed = cells * 12 if pd.api.types.is_numeric_dtype(cells) else cells + "*"

    def seen(values):
        return column in named(model.diagnose(X_test.assign(**{column: values})), "drift")

    return {
        "leak": bool(named(model.diagnose(X, y), "leak")),
        "drift": not model.diagnose(X_test).empty,
        "drift, one class": not model.diagnose(X_test[y_test == pd.Series(y).mode()[0]]).empty,
        "change seen": seen(changed),
        "emptying seen": seen(np.nan),
    }


def main():
    parser = protocol.arguments(__doc__)
    parser.add_argument("--models", nargs="+", choices=MODELS, default=list(MODELS))
    options = parser.parse_args()
    results = pd.DataFrame(
        {"model": label, "n": n, "table": name}
        | check(MODELS[label](), *protocol.split(X, y, n, seed), np.random.default_rng(seed))
        for name, X, y in protocol.data_sets(options.data, "tabular")
        for label in options.models
        for n in (50, 1000)
        for seed in protocol.SEEDS
    ).set_index(["model", "n", "table"])
    tables = results[["leak", "drift", "drift, one class"]].groupby(level=[0, 1, 2]).any()
    names = tables.index.get_level_values("table")
    print("Tables with a finding for any seed:", tables.groupby(level=[0, 1]).sum(), sep="\n")
    print("Those not used to choose constants:")
    print(tables[~names.isin(protocol.for_choosing(set(names)))].groupby(level=[0, 1]).sum())
    for finding, found in tables.items():
        print(f"{finding}: {', '.join(sorted(set(names[found])))}")
    print("Share of splits in which the changed column is named:")
    print(results[["change seen", "emptying seen"]].groupby(level=[0, 1]).mean().round(2))


if __name__ == "__main__":
    main()
