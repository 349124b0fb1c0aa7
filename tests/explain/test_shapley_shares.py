"""Models that are not a sum over columns, against Shapley values found by brute force."""

from itertools import permutations

import numpy as np
import pytest
from explain_support import log_odds, sums
from sklearn.base import clone
from support import MODEL_FILES, close, mixed

import bayesnb as bnb
from bayesnb.sampling.program import as_variables, named_terms
from bayesnb.sampling.sampled import SampledPosterior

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


def with_exact_draws(model, draws):
    """The sampled model that a perfect sampler would give, without the wait for one."""
    rng, variables = np.random.default_rng(0), {}
    for prefix, term in named_terms(model._state).items():
        variables |= as_variables(prefix, term, term.draw_parameters(draws, rng, "posterior"), 1)
    stats = {"diverging": (("chain", "draw"), np.zeros((1, draws), bool))}
    sampled = bnb.MCMCNaiveBayes()
    sampled._learned = SampledPosterior(
        model._state, {"posterior": variables, "sample_stats": stats}, closed=("poisson",)
    )
    return sampled


@pytest.mark.filterwarnings("ignore:The weight of")
def test_sampled_shares_are_shapley_values_and_match_the_closed_form():
    frame, labels = mixed(90)
    frame = frame[["size", "a", "colour", "visits", "note"]]
    features = {
        ("size", "a"): bnb.MultivariateGaussian(),
        "visits": bnb.Poisson(),
        "note": bnb.Text(),
    }
    closed_form = bnb.NaiveBayes(features).fit(frame, labels)
    model, rows = with_exact_draws(closed_form, 2000), frame[:6]
    lines = model.explain(rows, "x", "z")
    close(sums(lines), log_odds(model, rows, lines))
    by_column = lines.pivot_table("log_odds", "row", "column", "sum")[list(frame)]
    close(by_column, brute_force(model, rows, "x", "z"))
    exact = closed_form.explain(rows, "x", "z")
    assert lines["value"].tolist() == exact["value"].tolist()
    for name in ("log_odds", "lower", "upper"):
        assert (lines[name] - exact[name]).abs().mean() < 0.1


def test_families_with_no_closed_form_are_explained_from_their_draws():
    model = bnb.load(MODEL_FILES / "version-2" / "MCMCNaiveBayes.bnb")
    rows = mixed(8)[0][model.feature_names_in_].assign(colour=["red", "green"] * 4)
    lines = model.explain(rows, "x", "z")
    used = ["size", "colour", "owner", "visits"]
    shares = lines.pivot_table("log_odds", "row", "column")[used]
    close(shares, brute_force(model, rows[used], "x", "z"))
    assert (model.feature_importances_ > 0).tolist() == [column in used for column in rows]


def test_an_empty_cell_or_text_counts_for_exactly_nothing_in_a_stack():
    frame, labels = mixed(80)
    frame = frame[["size", "colour", "visits", "note"]]
    model = bnb.AutoBayes({"note": bnb.Text()}).fit(frame, labels)
    lines = model.explain(frame[:20].assign(size=np.nan, note=None))
    empty = lines[lines["column"].isin(["size", "note"])]
    assert len(empty) == 40
    assert empty["value"].isna().all()
    assert not empty[["log_odds", "lower", "upper"]].to_numpy().any()
