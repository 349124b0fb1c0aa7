"""Asking by value of information, prevalence under label shift, and false alarms from diagnose."""

import warnings

import numpy as np
import pandas as pd
from protocol import CLIP, data_sets, geometric_mean, run_parts, split

import bayesnb as bnb

QUESTIONS = 3


def log_loss(model, X, y, asked):
    proba = model.predict_proba(X.where(np.broadcast_to(asked, X.shape)))
    return -np.log(proba[np.arange(len(y)), model.classes_.searchsorted(y)].clip(CLIP)).mean()


def in_fifths(X, X_test):
    """Make numbers into levels, so that rows with equal answers share their next question."""
    for column in X.select_dtypes("number"):
        cuts = np.unique(X[column].quantile([0.2, 0.4, 0.6, 0.8]).dropna())
        for part in (X, X_test):
            levels = pd.Series(cuts.searchsorted(part[column]).astype(str), part.index)
            part[column] = levels.where(part[column].notna())


def asked_by_value(model, X):
    chosen, orders = np.zeros(X.shape, bool), {}
    for asked, row in zip(chosen, X.to_dict("records"), strict=True):
        for _ in range(QUESTIONS):
            known = tuple((c, row[c]) for c in X.columns[asked] if pd.notna(row[c]))
            if known not in orders:
                orders[known] = X.columns.get_indexer(model.value_of_information(dict(known)).index)
            asked[next(j for j in orders[known] if not asked[j])] = True
    return chosen


def asked_greedily(model, X, y):
    """Add, each time, the column that gives the least log loss on the training rows."""
    asked, single = np.zeros(X.shape[1], bool), np.eye(X.shape[1], dtype=bool)
    for _ in range(QUESTIONS):
        asked = min((asked | one for one in single[~asked]), key=lambda a: log_loss(model, X, y, a))
    return asked


def asking(folder):
    """Divide the log loss after a few questions by that of two fixed orders."""
    records = []
    for _, X, y in data_sets(folder, "tabular"):
        if X.shape[1] > 25:
            continue
        X, y, X_test, y_test = split(X, y, 1000, 1, most_tested=300)
        in_fifths(X := X.copy(), X_test := X_test.copy())
        for make in (bnb.NaiveBayes, bnb.Calibrated, bnb.AutoBayes):
            model = make().fit(X, y)
            ours = log_loss(model, X_test, y_test, asked_by_value(model, X_test)) + 0.01
            best_alone = X.columns.isin(model.value_of_information({}).index[:QUESTIONS])
            for order, asked in ("ranked", best_alone), ("greedy", asked_greedily(model, X, y)):
                ratio = ours / (log_loss(model, X_test, y_test, asked) + 0.01)
                records.append({"model": make.__name__, "order": order, "ratio": ratio})
    ratios = pd.DataFrame(records).groupby(["model", "order"])["ratio"]
    counts = {"lower": lambda r: sum(r < 0.999), "higher": lambda r: sum(r > 1.001)}
    print(ratios.agg(ratio=geometric_mean, **counts, tables=len).round(3).to_string())


def binned(X):
    return dict.fromkeys(X.select_dtypes("number"), bnb.Binned())


def prevalence(folder):
    """Draw 500 held-out rows at shares from Dirichlet(1), and count how often those are covered."""
    records, rng = [], np.random.default_rng(0)
    for seed, (_, X, y) in enumerate(data_sets(folder, "tabular")):
        for n in (50, 500):
            X_train, y_train, X_test, y_test = split(X, y, n, seed, most_tested=3000)
            for make in (bnb.NaiveBayes, bnb.Calibrated, bnb.AutoBayes):
                model = make().fit(X_train, y_train)
                members = y_test == model.classes_[:, None]
                sizes = members.sum(axis=1)
                for _ in range(3):
                    shares = rng.dirichlet(np.ones(len(sizes))) * (sizes > 0)
                    shares /= shares.sum()
                    rows = rng.choice(len(y_test), 500, p=shares / sizes.clip(1) @ members)
                    with warnings.catch_warnings(record=True) as caught:
                        warnings.filterwarnings("always", "These rows break")
                        found = model.estimate_prevalence(X_test.iloc[rows])
                    counted = model.predict_proba(X_test.iloc[rows]).mean(axis=0)
                    records.append(
                        {
                            "model": make.__name__,
                            "rows": n,
                            "many held out": len(y_test) >= 1000,
                            "coverage": (
                                (found["lower"] <= shares) & (shares <= found["upper"])
                            ).mean(),
                            "warned": bool(caught),
                            "width": (found["upper"] - found["lower"]).mean(),
                            "error": (found["share"] - shares).abs().mean(),
                            "error of the mean probability": np.abs(counted - shares).mean(),
                        }
                    )
    records = pd.DataFrame(records)
    print(records.groupby(["model", "rows"]).mean().round(3).to_string())
    # Rows drawn again and again from a few say less than as many independent ones.
    print(records.pivot_table("coverage", ["model", "rows"], "many held out").round(3))


def false_alarms(folder):
    """Fit each table, draw rows from that model, and diagnose a fit on those."""
    records = []
    for seed, (_, X, y) in enumerate(data_sets(folder, "tabular")):
        X, y, _, _ = split(X, y, 500, seed)
        numbers = X.select_dtypes("number")
        choices = {"default": None}
        if len(positive := numbers.columns[numbers.min() >= 0]):
            whole = [c for c in positive if (X[c].dropna() % 1 == 0).all()]
            choices["Hurdle"] = dict.fromkeys(positive, bnb.Hurdle())
            choices["Binned"] = binned(X)
            choices["block"] = {tuple(numbers): bnb.MultivariateGaussian()}
            choices |= {"Poisson": dict.fromkeys(whole, bnb.Poisson())} if whole else {}
        for name, features in choices.items():
            source = bnb.NaiveBayes(features).fit(X, y)
            for n in (30, 300, 3000):
                drawn = source.simulate(n, random_state=seed)
                found = bnb.NaiveBayes(source.families_).fit(*drawn).diagnose(*drawn)
                records.append(
                    {
                        "families": name,
                        "rows": n,
                        "alarm": len(found) > 0,
                        "found": set(found["finding"]),
                    }
                )
    records = pd.DataFrame(records)
    print(records.pivot_table("alarm", "families", "rows", margins=True).round(3))
    print(len(records), "fits;", records["found"].explode().value_counts().to_dict())


if __name__ == "__main__":
    run_parts(__doc__, asking, prevalence, false_alarms)
