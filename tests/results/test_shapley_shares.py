"""Models that are not a sum over columns, against Shapley values found by brute force."""

from itertools import permutations

import numpy as np
import pytest
from explain_support import log_odds, sums
from sklearn.base import clone
from support import close, mixed

import bayesnb as bnb

X, y = bnb.datasets.load_penguins()
X = X[["island", "bill_length_mm", "body_mass_g", "sex"]]
ROWS = X[::50].mask(np.eye(7, 4, dtype=bool))


def brute_force(model, rows, target, against):
    """Fill the cells in every order, through predict_log_proba alone: (rows, columns)."""
    sides, width = model.classes_.searchsorted([target, against]), rows.shape[1]
    orders, values = list(permutations(range(width))), []
    for mask in range(2**width):
        shown = np.broadcast_to(mask >> np.arange(width) & 1, rows.shape) == 1
        values.append(np.subtract(*model.predict_log_proba(rows.where(shown))[:, sides].T))
    total = np.zeros(rows.shape)
    for order in orders:
        mask = 0
        for j in order:
            total[:, j] += values[mask | 1 << j] - values[mask]
            mask |= 1 << j
    return total / len(orders)


@pytest.mark.parametrize(
    "model",
    [
        bnb.AODE(),
        bnb.AODE("learned", features={"body_mass_g": bnb.Gaussian()}, estimate="map"),
        bnb.Calibrated(bnb.AODE()),
    ],
    ids=["equal", "learned", "calibrated"],
)
@pytest.mark.parametrize("draws", [None, 200])
def test_a_mixtures_shares_are_shapley_values(model, draws):
    model = clone(model).fit(X, y)
    lines = model.explain(ROWS, "Gentoo", "Adelie", draws=draws, random_state=0)
    close(sums(lines), log_odds(model, ROWS, lines))
    shares, lower, upper = (
        lines[name].to_numpy().reshape(len(ROWS), -1)[:, 1:]
        for name in ("log_odds", "lower", "upper")
    )
    close(shares, brute_force(model, ROWS, "Gentoo", "Adelie"))
    empty = ROWS.isna().to_numpy()
    assert not np.any([shares[empty], lower[empty], upper[empty]])
    assert ((lower < shares) & (shares < upper))[~empty].all()


def test_many_columns_and_words_still_sum_to_the_log_odds():
    frame, labels = mixed(80)
    frame = frame.assign(**{f"more {j}": np.roll(frame["colour"], j) for j in range(4)})
    texts = {"note": bnb.Text(), "tags": bnb.Text()}
    for model in (bnb.AODE(features=texts), bnb.Calibrated(bnb.AODE(features=texts))):
        lines = model.fit(frame, labels).explain(frame[:9])
        close(sums(lines), log_odds(model, frame[:9], lines))
        assert "w1" in set(lines["value"][lines["column"] == "note"])


def test_the_column_that_rules_a_class_out_has_an_infinite_share():
    model = bnb.AODE(estimate="mle").fit(X[["island", "sex"]], y)
    lines = model.explain([["Dream", "male"]], "Adelie", "Gentoo")
    assert np.isposinf(lines["log_odds"]).tolist() == [False, True, False]


def test_sampled_shares_are_shapley_values_and_match_the_closed_form():
    frame, labels = mixed(60)
    frame = frame[["size", "colour", "visits", "note"]]
    features = {"note": bnb.Text(), "visits": bnb.Poisson()}
    model = bnb.MCMCNaiveBayes(features, draws=400, tune=300, chains=2, random_state=0)
    lines, rows = model.fit(frame, labels).explain(frame[:6], "x", "z"), frame[:6]
    close(sums(lines), log_odds(model, rows, lines))
    by_column = lines.pivot_table("log_odds", "row", "column", "sum")[list(frame)]
    close(by_column, brute_force(model, rows, "x", "z"))
    exact = bnb.NaiveBayes(features).fit(frame, labels).explain(rows, "x", "z")
    assert lines["value"].tolist() == exact["value"].tolist()
    for name in ("log_odds", "lower", "upper"):
        assert (lines[name] - exact[name]).abs().mean() < 0.1
