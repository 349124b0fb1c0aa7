"""Updating, fading, class priors, experts, reasons and intervals in the calibrated models."""

from dataclasses import replace
from itertools import permutations

import numpy as np
import pandas as pd
import pytest
from scipy.special import expit, softmax
from sklearn.metrics import log_loss

import bayesnb as bnb
from bayesnb.calibration import kept_rows
from bayesnb.calibration.weights import SourceScores, Spreads, Weighting
from bayesnb.tables.target import Target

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


@pytest.mark.parametrize("language", ["en", "zh"])
def test_auto_bayes_words_sum_to_the_log_odds(language):
    X, y = bnb.datasets.load_messages(language)
    model = bnb.AutoBayes(bnb.Text()).fit(X, y)
    sums = model.explain(X, *model.classes_[::-1]).groupby("row")["log_odds"].sum()
    np.testing.assert_allclose(sums, np.diff(model.predict_log_proba(X))[:, 0], atol=1e-9)


@both
def test_intervals_hold_a_truth_that_the_model_cannot_fit_exactly(kind):
    held, widths = [], []
    for seed in range(4):
        (X, y, _), (new, _, truth) = draw(300, seed), draw(200, 10 + seed)
        result = kind().fit(X, y).predict_uncertainty(new)
        held.append((result.lower[:, 1] <= truth) & (truth <= result.upper[:, 1]))
        widths.append(result.upper - result.lower)
    assert np.mean(held) > 0.86
    assert np.mean(widths) < 0.45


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
