"""Awkward tables for scorecards, and a card added up with no help from the library."""

import re

import numpy as np
import pandas as pd

import bayesnb as bnb

INCOME, HOME = 'in"come; --', "住房's"
HOMES = ["o'wn", "租", "x' OR '1'='1", " with family", "%_\\"]


def lending(rows, seed):
    """Codes, gaps, rare levels, and numbers that are whole, decimal, tiny or only 0 and 1."""
    rng = np.random.default_rng(seed)
    z = rng.normal(size=(4, rows))
    X = pd.DataFrame(
        {
            INCOME: np.exp(10 + z[0] / 2).round(),
            "late": rng.poisson(np.exp(z[1] / 2)),
            "ratio": (z[2] / 3 + z[0] / 5).round(1),
            "points": z[3] * 1e-9,
            HOME: rng.choice(HOMES, rows),
            "phone": rng.integers(2, size=rows),
            "insured": rng.random(rows) < 0.5,
        }
    )
    odds = z[0] - 0.7 * X["late"] + 2 * np.sin(3 * X["ratio"]) + z[3] + (X[HOME] == "租")
    odds += X["phone"] - X["insured"]
    for code, rate in [(-9999, 0.85), (-8888, 0.05)]:
        coded = rng.random(rows) < 0.08
        X.loc[coded, INCOME], odds[coded] = code, np.log(rate / (1 - rate))
    X.loc[:5, HOME], odds[:6] = [f"rare {k}" for k in range(6)], 3
    for column in INCOME, HOME, "phone":
        gaps = rng.random(rows) < 0.06
        X[column], odds = X[column].mask(gaps), odds - gaps
    return X, np.where(rng.logistic(size=rows) < odds, "good", "bad")


def lenders_card(rows=1500, seed=0, **settings):
    settings = {"special": {INCOME: [-9999, -8888, 77]}} | settings
    return bnb.Scorecard(**settings).fit(*lending(rows, seed))


def edges(value):
    found = re.fullmatch(r"\((.+), (.+)\]", value) if isinstance(value, str) else None
    return found and tuple(map(float, found.groups()))


def probes(model):
    """New rows that hold every cut and its two neighbours, codes, gaps and unseen levels."""
    card, X, rng = model.scorecard(), lending(400, 99)[0], np.random.default_rng(0)
    for column, lines in card.groupby("column")["value"]:
        cuts = np.array([ends[1] for ends in map(edges, lines) if ends][:-1])
        if len(cuts):
            near = [*cuts, *np.nextafter(cuts, np.inf), *np.nextafter(cuts, -np.inf)]
            X[column] = rng.permutation(np.resize([*near, -9999, -8888, 77, 1e300, np.nan], 400))
    X.loc[10:19, HOME], X.loc[20:29, "phone"] = "never seen", 7
    return X


def by_hand(card, X):
    def points(lines, cell):
        for value, own in lines:
            listed = value if isinstance(value, tuple) else [value]
            if value is None if pd.isna(cell) else cell in listed:
                return own
        bins = ((edges(value), own) for value, own in lines)
        return sum(own for ends, own in bins if ends and ends[0] < cell <= ends[1])

    total = np.full(len(X), card["points"][0])
    for column, lines in card[1:].groupby("column"):
        lines = list(zip(lines["value"], lines["points"], strict=True))
        total += [points(lines, cell) for cell in X[column]]
    return total
