"""No row's label reaches its own left-out score."""

import numpy as np
import pytest
from real_rows import visits

from bayesnb.ensemble.forest import Forest
from bayesnb.tables.target import Target


def test_no_label_leaks_through_the_forest():
    rng = np.random.default_rng(0)
    x, y = rng.random((2000, 5), np.float32), rng.integers(2, size=2000)
    forest, left_out = Forest.fit(x, np.ones(5, bool), Target(np.arange(2), y), rng)
    assert np.mean(forest.scores(x).argmax(axis=1) == y) > 0.9
    assert np.mean(left_out.argmax(axis=1) == y) == pytest.approx(0.5, abs=0.045)


def test_a_groups_labels_do_not_reach_its_scores_in_the_forest():
    X, _, who = visits(0, noise=0.01, people=150, times=4)
    coins = np.random.default_rng(0).integers(2, size=150)[who]

    def accuracy(groups):
        target, rng = Target(np.arange(2), coins, None, groups), np.random.default_rng(0)
        left_out = Forest.fit(X.to_numpy("float32"), np.ones(5, bool), target, rng)[1]
        return np.mean(left_out.argmax(axis=1) == coins)

    assert accuracy(who) < 0.5 + 3 * (0.25 / 150) ** 0.5 < 0.95 < accuracy(None)
