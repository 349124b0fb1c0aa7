"""Updating, fading, class priors, experts, reasons and intervals in the calibrated models."""

from dataclasses import replace
from itertools import permutations
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from scipy.special import comb, expit, softmax
from sklearn.datasets import load_wine
from sklearn.metrics import log_loss

import bayesnb as bnb
from bayesnb.calibration import kept_rows
from bayesnb.calibration.weights import SourceScores, Spreads, Weighting
from bayesnb.tables.target import Target

SHARED = Path(__file__).parents[3] / "shared" / "data"
both = pytest.mark.parametrize("kind", [bnb.Calibrated, bnb.AutoBayes])


def draw(rows, seed, sign=1):
    rng = np.random.default_rng(seed)
    a, b, noise = rng.normal(size=(3, rows))
    level = rng.choice(["p", "q", "r"], rows)
    truth = expit(sign * (1.5 * a + (level == "p")) - b)
    X = pd.DataFrame({"a": a, "copy": a + 0.3 * noise, "b": b, "level": level})
    return X, np.where(rng.random(rows) < truth, "yes", "no"), truth


@both
def test_ten_batches_come_close_to_one_fit_and_their_sets_cover(kind):
    (X, y, _), (new, labels, _) = draw(400, 0), draw(1500, 1)
    model = kind()
    for rows in np.split(np.arange(400), 10):
        model.partial_fit(X.iloc[rows], y[rows])
    losses = [log_loss(labels, m.predict_proba(new)) for m in (model, kind().fit(X, y))]
    assert losses[0] < 1.05 * losses[1]
    assert model.predict_set(new)[np.arange(1500), (labels == "yes") * 1].mean() > 0.86


@both
def test_fading_recovers_from_a_change(kind):
    (X, y, _), (after, z, _), (new, labels, _) = draw(400, 0), draw(400, 1, -1), draw(1500, 2, -1)
    faded = kind().fit(X, y).fade(0.02).partial_fit(after, z)
    kept = kind().fit(X, y).partial_fit(after, z)
    losses = [log_loss(labels, m.predict_proba(new)) for m in (faded, kind().fit(after, z), kept)]
    assert losses[0] < 1.08 * losses[1] < losses[2]


def shared_table(name):
    if not (path := SHARED / "tabular" / f"{name}.csv.gz").exists():
        pytest.skip("The public tables are not here.")
    table = pd.read_csv(path, dtype={"class": str}).sample(frac=1, random_state=0)
    return table, table.pop("class").to_numpy()


def stream(name):
    """Give 480 rows to learn, and others to test on."""
    if name == "drawn":
        return *draw(480, 0)[:2], *draw(1500, 1)[:2]
    X, y = shared_table(name)
    return X[:480], y[:480], X[480:], y[480:]


@pytest.mark.slow
@pytest.mark.parametrize("name", ["drawn", "credit-a"])
def test_small_batches_that_are_sorted_by_class_come_close_to_one_fit(name):
    X, y, new, labels = stream(name)
    model = bnb.Calibrated().fit(X[:20], y[:20])
    for rows in np.split(20 + np.argsort(y[20:], kind="stable"), 92):
        model.partial_fit(X.iloc[rows], y[rows])
    losses = [log_loss(labels, m.predict_proba(new)) for m in (model, bnb.Calibrated().fit(X, y))]
    assert losses[0] < 1.15 * losses[1]


@pytest.mark.slow
@pytest.mark.parametrize("name", ["drawn", "credit-a"])
def test_sets_stay_small_and_cover_when_each_row_follows_a_fade(name):
    X, y, new, labels = stream(name)
    model = bnb.Calibrated().fit(X[:100], y[:100])
    for row in range(100, 480):
        model.fade(0.99).partial_fit(X[row : row + 1], y[row : row + 1])
    sets = model.predict_set(new)
    assert sets.sum(axis=1).mean() < 1.5
    assert sets[np.arange(len(new)), model.classes_.searchsorted(labels)].mean() > 0.85


@pytest.mark.slow
def test_wine_goes_on_when_one_of_its_classes_stops_coming():
    X, y = load_wine(return_X_y=True)
    model, rng = bnb.AutoBayes().fit(X, y), np.random.default_rng(0)
    for _ in range(60):
        rows = rng.choice(np.flatnonzero(y < 2), 10)
        model.fade(0.5).partial_fit(X[rows], y[rows])
    assert model.classes_.tolist() == [0, 1, 2]
    assert model.score(X[y < 2], y[y < 2]) > 0.85


def shops(rows, n_shops, seed):
    """The shop decides 95% of the labels."""
    rng = np.random.default_rng(seed)
    shop = rng.integers(n_shops, size=rows)
    X = pd.DataFrame({"shop": shop, "noise": rng.normal(size=rows)})
    return X, (shop % 2 == 0) ^ (rng.random(rows) < 0.05)


@pytest.mark.slow
def test_one_more_row_keeps_what_80_000_rows_taught():
    (X, y), (new, labels) = shops(80_001, 10_000, 0), shops(5000, 10_000, 1)
    model = bnb.AutoBayes({"shop": bnb.Categorical()}).fit(X[1:], y[1:])
    before = log_loss(labels, model.predict_proba(new))
    assert log_loss(labels, model.partial_fit(X[:1], y[:1]).predict_proba(new)) < 1.02 * before


@pytest.fixture
def _keeping_300_rows(monkeypatch):
    monkeypatch.setattr(kept_rows, "MOST_ROWS", 300)
    monkeypatch.setattr(kept_rows, "FEWEST_ROWS", 300)


@pytest.mark.usefixtures("_keeping_300_rows")
def test_a_stream_longer_than_the_kept_rows_keeps_improving(tmp_path):
    (X, y), (new, labels) = shops(2400, 400, 0), shops(3000, 400, 1)
    model, losses = bnb.AutoBayes({"shop": bnb.Categorical()}).fit(X[:800], y[:800]), []
    for rows in np.split(np.arange(800, 2400), 8):
        losses.append(log_loss(labels, model.predict_proba(new)))
        model.save(tmp_path / "model.bnb")
        model = bnb.load(tmp_path / "model.bnb").partial_fit(X.iloc[rows], y[rows])
    assert (np.diff(np.log(losses)) < 0.02).all()
    assert losses[-1] < 0.8 * losses[0]
    assert model.predict_set(new)[np.arange(3000), labels * 1].mean() > 0.87
    counted = next(t for t in model._calibration.described.terms if t.columns == ("shop",))
    np.testing.assert_allclose(counted.counts, pd.crosstab(X["shop"], y))


@pytest.mark.usefixtures("_keeping_300_rows")
def test_a_long_stream_is_fitted_afresh_once_it_has_changed():
    model, (new, labels, _) = bnb.AutoBayes().fit(*draw(900, 0)[:2]), draw(1500, 9, -1)
    for seed in range(1, 7):
        model.fade(0.5).partial_fit(*draw(200, seed, -1)[:2])
    fresh = bnb.AutoBayes().fit(*draw(300, 8, -1)[:2])
    losses = [log_loss(labels, m.predict_proba(new)) for m in (model, fresh)]
    assert losses[0] < 1.08 * losses[1]


@pytest.mark.usefixtures("_keeping_300_rows")
def test_a_new_class_says_that_only_the_kept_rows_are_used():
    X, y, _ = draw(600, 0)
    with pytest.warns(UserWarning, match="new class makes AutoBayes fit afresh"):
        model = bnb.AutoBayes().fit(X, y).partial_fit(X[:5], ["late"] * 5)
    assert "late" in model.classes_


def test_a_small_batch_is_counted_and_a_larger_one_brings_a_full_fit():
    X, y, _ = draw(1300, 0)
    model = bnb.AutoBayes().fit(X[:1100], y[:1100])
    weights, before = model.summary()["weight"], model.predict_proba(X)
    model.partial_fit(X[1100:1150], y[1100:1150])
    np.testing.assert_array_equal(model.summary()["weight"], weights)
    assert 0 < np.abs(model.predict_proba(X) - before).mean() < 0.01
    model.partial_fit(X[1150:], y[1150:])
    np.testing.assert_allclose(model.predict_proba(X), bnb.AutoBayes().fit(X, y).predict_proba(X))


@pytest.mark.parametrize("features", [None, "auto"])
def test_a_small_batch_may_hold_what_the_chosen_families_cannot(features):
    rng = np.random.default_rng(0)
    y = rng.integers(2, size=1200)
    X = pd.DataFrame({"pay": np.exp(rng.normal(y)), "calls": rng.poisson(20 + 5 * y), "kids": y})
    X["kids"] += rng.integers(3, size=1200)
    odd = pd.DataFrame({"pay": [0, -1, None], "calls": [-1, 20.5, 99], "kids": [9, 0.5, -1]})
    model = bnb.AutoBayes(features).fit(X, y)
    before = model.predict_proba(X)
    assert np.abs(model.partial_fit(odd, [0, 1, 0]).predict_proba(X) - before).mean() < 0.02
    with pytest.raises(ValueError, match="LogNormal needs positive"):
        bnb.AutoBayes({"pay": bnb.LogNormal()}).fit(X, y).partial_fit(odd, [0, 1, 0])


def test_a_few_rows_of_a_new_level_bring_a_full_fit():
    X, y, _ = draw(1540, 0)
    X.loc[1500:, "level"], y[1500:] = "new", "no"
    model = bnb.AutoBayes().fit(X[:1500], y[:1500]).partial_fit(X[1500:], y[1500:])
    np.testing.assert_allclose(model.predict_proba(X), bnb.AutoBayes().fit(X, y).predict_proba(X))


def test_a_full_sample_takes_in_single_rows_at_their_fair_rate():
    codes = np.arange(1100) % 2
    target, ages = Target(np.arange(2), codes[:100], np.full(100, 4.0)), np.arange(100)
    for row in range(100, 500):
        joined = np.append(target.codes, codes[row]), np.append(target.weights, 1.0)
        stay, target = kept_rows.thinned(Target(np.arange(2), *joined), 100)
        ages = np.append(ages, row)[stay]
    assert 35 < (ages >= 100).sum() < 65


@both
def test_a_class_stays_when_its_rows_have_faded_away(kind):
    X, y, _ = draw(120, 0)
    model = kind().fit(X[:60], np.where(X["b"][:60] > 0.5, "gone", y[:60]))
    for rows in np.split(np.arange(60, 120), 3):
        model.fade(1e-7).partial_fit(X.iloc[rows], y[rows])
    assert model.classes_.tolist() == ["gone", "no", "yes"]
    assert model.predict_proba(X)[:, 0].mean() < 0.15


@both
def test_a_loaded_model_learns_late_classes_levels_and_columns(kind, tmp_path):
    X, y, _ = draw(160, 0)
    X.loc[:79, "b"], X.loc[120:, "level"], y[120:] = np.nan, "s", "new"
    model = kind().partial_fit(X[:80], y[:80])
    model.save(tmp_path / "model.bnb")
    loaded = bnb.load(tmp_path / "model.bnb").partial_fit(X[80:], y[80:])
    model.partial_fit(X[80:], y[80:])
    np.testing.assert_allclose(loaded.predict_proba(X), model.predict_proba(X), atol=1e-9)
    assert model.score(X[120:], y[120:]) > 0.9


@both
def test_a_bad_batch_changes_nothing(kind):
    X, y, _ = draw(60, 0)
    before = (model := kind().fit(X, y)).predict_proba(X)
    with pytest.raises(ValueError, match="'a'"):
        model.partial_fit(X.assign(a="high"), y)
    np.testing.assert_array_equal(model.predict_proba(X), before)


def test_the_kept_rows_are_bounded_and_keep_the_class_shares(monkeypatch):
    monkeypatch.setattr(kept_rows, "MOST_ROWS", 100)
    monkeypatch.setattr(kept_rows, "FEWEST_ROWS", 100)
    model, batches = bnb.AutoBayes(), [draw(80, seed)[:2] for seed in range(4)]
    for batch in batches:
        model.partial_fit(*batch)
    kept = model._calibration.kept
    assert len(kept.classes) <= 100
    assert kept.target.totals()[1] == pytest.approx(sum((y == "yes").sum() for _, y in batches))


@both
def test_another_class_prior_multiplies_the_odds(kind):
    X, y, _ = draw(100, 0)
    model, prior = kind().fit(X, y), {"yes": 0.01, "no": 0.99}
    odds = [np.diff(m.predict_log_proba(X)) for m in (model.with_class_prior(prior), model)]
    shift = np.log(0.01 / 0.99 * ((y == "no").sum() + 1) / ((y == "yes").sum() + 1))
    np.testing.assert_allclose(odds[0] - odds[1], shift)


@pytest.mark.parametrize("rows", [0, 200])
@pytest.mark.parametrize("wrap", [lambda f: bnb.Calibrated(bnb.NaiveBayes(f)), bnb.AutoBayes])
def test_an_expert_is_not_overruled_by_no_data(wrap, rows):
    X, y, _ = draw(rows, 0)
    test = bnb.Bernoulli({"yes": bnb.Beta(95, 5), "no": bnb.Beta(5, 95)})
    model = wrap({"test": test}).partial_fit(X.assign(test=np.nan), y, classes=["no", "yes"])
    new = draw(1, 1)[0].iloc[[0, 0]].assign(test=[1, np.nan])
    odds = np.diff(model.predict_log_proba(new))[:, 0]
    assert np.exp(odds[0] - odds[1]) == pytest.approx(19, rel=0.02)


def test_auto_bayes_gives_shapley_values():
    X, y, _ = draw(150, 0)
    model, row = bnb.AutoBayes().fit(X, y), X[:1]

    def odds(shown):
        return np.diff(model.predict_log_proba(row.where([X.columns.isin(shown)]))).item()

    shares = dict.fromkeys(X, 0.0)
    for order in permutations(X):
        for i, column in enumerate(order):
            shares[column] += (odds(order[: i + 1]) - odds(order[:i])) / 24
    lines = model.explain(row, "yes", "no")
    np.testing.assert_allclose(lines["log_odds"], [odds([]), *shares.values()], atol=1e-9)


def correlated(rows, columns):
    rng = np.random.default_rng(0)
    y = rng.integers(2, size=rows)
    x = rng.normal(size=(rows, 3)) @ rng.normal(size=(3, columns)) + rng.normal(
        size=(rows, columns)
    )
    return pd.DataFrame(x + np.outer(y, rng.normal(size=columns))).add_prefix("x"), y


@pytest.mark.parametrize(
    "model", [bnb.AutoBayes(), bnb.NaiveBayes(bnb.MultivariateGaussian())], ids=["stack", "group"]
)
def test_the_shares_of_many_correlated_columns_are_close_to_exact_ones(model):
    X, y = correlated(300, 11)
    model.fit(X, y)
    shown = (np.arange(2**11)[:, None] >> np.arange(11)) % 2 == 1
    size = shown.sum(axis=1)
    weights = np.where(shown.T, 1 / comb(10, (size - 1).clip(0)), -1 / comb(10, size.clip(0, 10)))
    rows = X[:4].mask(np.eye(4, 11, 8, bool))
    shares = model.explain(rows, 1, 0)["log_odds"].to_numpy().reshape(4, -1)[:, 1:]
    for row, found in zip(rows.to_numpy(), shares, strict=True):
        exact = weights @ np.diff(model.predict_log_proba(np.where(shown, row, np.nan)))[:, 0] / 11
        np.testing.assert_allclose(found, exact, atol=0.04 * np.abs(exact).max())


def test_reasons_do_not_depend_on_the_order_of_the_columns():
    X, y = correlated(200, 12)
    X = X.assign(sign=np.where(X["x0"] > 0, "up", "down"), far=np.where(X["x1"] > 1, "y", "n"))
    first, second = (
        bnb.AutoBayes().fit(rows, y).explain(rows[:5]).set_index(["row", "column"])["log_odds"]
        for rows in (X, X.iloc[:, ::-1])
    )
    np.testing.assert_allclose(first, second[first.index], atol=1e-6)


@pytest.mark.parametrize("language", ["en", "zh"])
def test_auto_bayes_words_sum_to_the_log_odds(language):
    X, y = bnb.datasets.load_messages(language)
    model = bnb.AutoBayes(bnb.Text()).fit(X, y)
    sums = model.explain(X, *model.classes_[::-1]).groupby("row")["log_odds"].sum()
    np.testing.assert_allclose(sums, np.diff(model.predict_log_proba(X))[:, 0], atol=1e-9)


def test_single_rows_do_not_bias_a_rare_class():
    X, y, _ = draw(1500, 0)
    rows = np.flatnonzero((y == "no") | (np.arange(1500) % 8 == 0))
    X, y = X.iloc[rows], y[rows]
    model = bnb.Calibrated().fit(X[:150], y[:150])
    for i in range(150, 250):
        model.partial_fit(X[i : i + 1], y[i : i + 1])
    means = [
        m.predict_proba(X)[:, 1].mean() for m in (model, bnb.Calibrated().fit(X[:250], y[:250]))
    ]
    assert means[0] == pytest.approx(means[1], rel=0.08)


def test_only_answers_that_rows_have_given_are_valued():
    X, y, _ = draw(400, 0)
    X["count"] = np.random.default_rng(0).poisson(0.04, 400) * np.arange(1, 401)
    value = bnb.AutoBayes().fit(X, y).value_of_information({"level": "p"})
    assert value["count"] < 0.1 * value["b"]


def test_earlier_rows_hold_a_weight_as_firmly_as_the_rows_themselves_would():
    rng = np.random.default_rng(0)
    scores = rng.normal(size=(400, 2, 2)) * [1.0, 0.3]
    labels = (rng.logistic(size=400) < np.diff(scores.sum(axis=2))[:, 0]).astype(np.int32)
    scored, target = SourceScores.plain(scores), Target(np.arange(2), labels)
    zeros, ones, same = np.zeros(2), np.ones(2), np.arange(2)
    fitted = Weighting.fit(scored, target, zeros, zeros, ones, Spreads(), ones)
    earlier = fitted.as_earlier(same, same[:0], same, zeros, 1.0)
    moved = replace(fitted, mode=fitted.mode + np.array([0, 0, 1.2, 0, 0]))
    exact = [log_loss(labels, softmax(w.logits(scored, zeros), 1)) * 400 for w in (fitted, moved)]
    assert earlier.loss(moved.mode, ones)[0] == pytest.approx(exact[1] - exact[0], rel=0.3)
