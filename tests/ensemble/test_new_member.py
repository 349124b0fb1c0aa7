"""A new member joins AutoBayes by one line of a list, and is saved by one record."""

from dataclasses import dataclass

import numpy as np
import pytest
from support import close

import bayesnb as bnb
from bayesnb import ensemble
from bayesnb.ensemble.points import NO_POINTS, PointScores
from bayesnb.ensemble.training import Candidate, Unsuited
from bayesnb.storage import records
from bayesnb.storage.fields import Record, numbers

MOST_ROWS = 200


@dataclass(frozen=True, eq=False)
class Parity:
    """Counts the classes of rows with an even number of ones, and of rows with an odd number."""

    counts: np.ndarray

    @staticmethod
    def inputs(encoder, values):
        return (values > 0).sum(axis=1) % 2

    def scores(self, x):
        return np.log1p(self.counts[x])

    def scores_and_variances(self, x):
        return np.array([self.scores(x), 1 / (1 + self.counts[x])])


def fit_members(training):
    if training.points is None:
        yield Unsuited("parity", NO_POINTS)
        return
    encoder, values, order = training.points
    used = order[:MOST_ROWS]
    x, target = Parity.inputs(encoder, values[used]), training.target.rows(used)
    groups = target.group_codes()
    by_group = np.zeros((groups.max() + 1, 2, target.n_classes))
    np.add.at(by_group, (groups, x, target.codes), target.row_weights())
    counts = by_group.sum(axis=0)
    left_out = np.log1p(counts[x] - by_group[groups, x])
    yield training.calibrated("parity", PointScores(encoder, Parity(counts)), used, left_out, 1.0)


@pytest.fixture
def _listed(monkeypatch):
    added = Candidate(fit_members, lambda n_classes: MOST_ROWS)
    monkeypatch.setattr(ensemble, "CANDIDATES", [*ensemble.CANDIDATES, added])
    record = Record(Parity, counts=numbers("2 classes", 0))
    monkeypatch.setitem(records.RECORDS, "parity", record)
    monkeypatch.setitem(records.BY_TYPE, Parity, ("parity", record))


@pytest.mark.usefixtures("_listed")
@pytest.mark.parametrize("groups", [None, np.arange(300) // 2], ids=["rows", "groups"])
def test_a_new_member_is_weighed_explained_and_saved(groups, tmp_path):
    X = np.random.default_rng(0).random((400, 14)) < 0.5
    y = X.sum(axis=1) % 2
    model = bnb.AutoBayes().fit(X[:300], y[:300], groups=groups)
    assert model.summary().set_index("member")["weight"].idxmax() == "parity"
    assert (model.predict(X[300:]) == y[300:]).all()
    close(model.explain(X[:1])["log_odds"].sum(), np.ptp(model.predict_log_proba(X[:1])))
    result = model.predict_uncertainty(X[300:])
    assert (result.lower < result.upper).all()
    model.save(tmp_path / "model.bnb")
    close(bnb.load(tmp_path / "model.bnb").predict_proba(X), model.predict_proba(X))


@pytest.mark.usefixtures("_listed")
def test_a_new_member_says_why_it_does_not_suit():
    summary = bnb.AutoBayes().fit(*bnb.datasets.load_messages()).summary().set_index("member")
    assert summary.loc["parity", ["weight", "note"]].tolist() == [0, NO_POINTS]
