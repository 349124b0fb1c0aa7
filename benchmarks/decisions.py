"""Asking by value of information, prevalence under label shift, and false alarms from diagnose."""

import warnings

import numpy as np
import pandas as pd
from protocol import CLIP, arguments, data_sets, geometric_mean, split

import bayesnb as bnb

QUESTIONS = 3


def log_loss(model, X, y, asked):
    proba = model.predict_proba(X.where(np.broadcast_to(asked, X.shape)))
    return -np.log(proba[np.arange(len(y)), model.classes_.searchsorted(y)].clip(CLIP)).mean()


def asking(folder):
    """Compare with the fixed order that greedily gives the least log loss on the training rows."""
    ratios = {}
    for name, X, y in data_sets(folder, "tabular"):
        if X.shape[1] > 25:
            continue
        X, y, X_test, y_test = split(X, y, 1000, 0, most_tested=100)
        model, single = bnb.NaiveBayes(binned(X)).fit(X, y), np.eye(X.shape[1], dtype=bool)
        fixed, chosen, seen = np.zeros(X.shape[1], bool), np.zeros(X_test.shape, bool), {}
        for _ in range(QUESTIONS):
            fixed = min(
                (fixed | one for one in single[~fixed]), key=lambda a: log_loss(model, X, y, a)
            )
            for asked, (_, row) in zip(chosen, X_test.iterrows(), strict=True):
                known = tuple(row[asked].dropna().items())
                if known not in seen:
                    seen[known] = model.value_of_information(dict(known))
                best = seen[known].drop(X.columns[asked], errors="ignore").index[0]
                asked[X.columns.get_loc(best)] = True
        losses = [log_loss(model, X_test, y_test, asked) + 0.01 for asked in (chosen, fixed)]
        ratios[name] = losses[0] / losses[1]
    ratios = pd.Series(ratios)
    print(f"Log loss after {QUESTIONS} questions ÷ the fixed order's: {geometric_mean(ratios):.3f}")
    print(f"Lower on {sum(ratios < 1)} of {len(ratios)} tables, higher on {sum(ratios > 1)}")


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
                            "coverage": (
                                (found["lower"] <= shares) & (shares <= found["upper"])
                            ).mean(),
                            "warned": bool(caught),
                            "width": (found["upper"] - found["lower"]).mean(),
                            "error": (found["share"] - shares).abs().mean(),
                            "error of the mean probability": np.abs(counted - shares).mean(),
                        }
                    )
    print(pd.DataFrame(records).groupby(["model", "rows"]).mean().round(3).to_string())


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
    parts = {part.__name__: part for part in (asking, prevalence, false_alarms)}
    parser = arguments(__doc__)
    parser.add_argument("--only", choices=parts)
    options = parser.parse_args()
    for name in [options.only] if options.only else parts:
        parts[name](options.data)
