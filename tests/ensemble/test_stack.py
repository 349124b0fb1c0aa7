"""Which members are fitted, on which rows they are scored, and what their stack learns."""

import numpy as np
from sklearn.base import clone
from sklearn.metrics import log_loss
from support import close

import bayesnb as bnb
from bayesnb.ensemble.training import Training
from bayesnb.estimators.access import read_rows, state_of
from bayesnb.tables.target import Target


def test_auto_bayes_learns_what_naive_bayes_cannot():
    X = np.random.default_rng(0).normal(size=(900, 3))
    y = X[:, 0] * X[:, 1] > 0.1
    model = bnb.AutoBayes().fit(X[:400], y[:400])
    assert log_loss(y[400:], model.predict_proba(X[400:])) < 0.2
    assert model.summary().set_index("member")["log_loss"].idxmax() == "naive Bayes"
    close(clone(model).fit(X[399::-1], y[399::-1]).predict_proba(X), model.predict_proba(X), 1e-6)


def test_members_that_do_not_suit_are_left_out_with_a_reason():
    summary = bnb.AutoBayes().fit(*bnb.datasets.load_messages()).summary()
    assert summary["member"][summary["weight"] > 0].tolist() == ["naive Bayes", "character n-grams"]
    assert "numbers or categories" in summary["note"][1]


def test_no_calibration_row_is_predicted_by_a_member_that_learned_its_group():
    rng = np.random.default_rng(0)
    X, y, groups = rng.normal(size=(120, 2)), np.arange(120) % 2, np.arange(120) // 2
    plain, target = bnb.NaiveBayes().fit(X, y), Target(np.arange(2), y, None, groups)
    training = Training(state_of(plain).terms, (), read_rows(plain, X), target, rng, [20, 50])
    for limit in (20, 50):
        learned = training.points.order[:limit]
        predicted = np.setdiff1d(training.rows, learned)
        assert len(predicted) > 10
        assert not set(groups[predicted]) & set(groups[learned])
