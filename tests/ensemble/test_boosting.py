"""The boosted member, against scikit-learn's own predictions."""

import numpy as np
import pandas as pd
import pytest
from real_rows import visits
from sklearn.metrics import log_loss
from support import close

import bayesnb as bnb
from bayesnb.ensemble import boosting
from bayesnb.tables.target import Target


@pytest.fixture
def _short_tables(monkeypatch):
    monkeypatch.setattr(boosting, "FEWEST_ROWS", 100)


def points(rows, n_classes, seed):
    """Two numbers, an empty column and the codes of six levels. All but the first have gaps."""
    rng = np.random.default_rng(seed)
    x = np.column_stack([rng.normal(size=(rows, 3)), rng.integers(6, size=rows)])
    codes = (x[:, 0] * x[:, 1] > 0) + x[:, 3].astype(int) % 3 + (rng.random(rows) < 0.1)
    x[:, 1:][rng.random((rows, 3)) < 0.1] = x[:, 2] = np.nan
    return x.astype(np.float32), Target(np.arange(n_classes), codes % n_classes)


@pytest.mark.parametrize(("n_classes", "present"), [(2, [0, 1]), (3, [0, 1, 2]), (4, [1, 3])])
def test_the_arrays_predict_as_scikit_learn_does(n_classes, present):
    (x, target), rng = points(900, len(present), 0), np.random.default_rng(0)
    target = Target(np.arange(n_classes), np.take(present, target.codes), rng.uniform(1, 2, 900))
    held = np.arange(900) < 300
    grown = boosting._Grown(x, np.array([6]), target, held, rng)
    for rounds, expected in enumerate(grown.staged_proba(), 1):
        if rounds in (1, 40, 100):
            close(grown.as_arrays(rounds, rng).proba(x[held]), expected, 1e-9)


def test_levels_are_ranked_by_their_class_shares():
    rng, shares = np.random.default_rng(0), np.array([0.5, 0.1, 0.9, 0.3])
    codes = rng.integers(4, size=2000)
    target = Target(np.arange(2), (rng.random(2000) < shares[codes]) * 1)
    assert boosting._level_ranks(codes * 1.0, 4, target).tolist() in ([2, 0, 3, 1], [1, 3, 0, 2])


def frame(rows, seed):
    x, target = points(rows, 3, seed)
    return pd.DataFrame(x, columns=list("abcd")).astype({"d": "category"}), target.codes


@pytest.mark.slow
def test_a_long_table_gets_a_member_with_intervals_reasons_and_a_file(tmp_path):
    (X, y), (new, labels) = frame(3000, 0), frame(1000, 1)
    model = bnb.AutoBayes().fit(X, y)
    member = model.summary().set_index("member").loc["boosting"]
    assert member["weight"] > 0.2
    assert member["log_loss"] == pytest.approx(log_loss(labels, model.predict_proba(new)), 0.2)
    doubt = model.predict_uncertainty(new[:50])
    assert (doubt.lower < doubt.upper).all()
    logs = model.predict_log_proba(new[:3])
    close(model.explain(new[:3], 1, 0).groupby("row")["log_odds"].sum(), logs[:, 1] - logs[:, 0])
    model.save(tmp_path / "model.bnb")
    assert np.array_equal(bnb.load(tmp_path / "model.bnb").predict_log_proba(new[:3]), logs)
    assert "boosting" not in bnb.AutoBayes().fit(X[:200], y[:200]).summary()["member"].tolist()


@pytest.mark.usefixtures("_short_tables")
def test_left_out_scores_respect_groups():
    X, _, who = visits(0, people=100, times=10)
    labels = np.random.default_rng(0).integers(2, size=100)[who]
    losses = bnb.AutoBayes().fit(X, labels, groups=who).summary().set_index("member")["log_loss"]
    assert losses["boosting"] > 0.65


@pytest.mark.usefixtures("_short_tables")
@pytest.mark.parametrize(("others", "note"), [(0, "too few rows"), (40, "")])
def test_a_class_of_one_row(others, note):
    X, _ = frame(200, 0)
    y = np.where(np.arange(200) == 0, "lone", np.where(np.arange(200) <= others, "some", "most"))
    model = bnb.AutoBayes().fit(X, y)
    assert model.summary().set_index("member").loc["boosting", "note"][:12] == note
    assert np.isfinite(model.predict_log_proba(X)).all()


@pytest.mark.slow
@pytest.mark.parametrize("terminal", [True, False])
def test_a_long_fit_shows_progress_on_a_terminal_only(terminal, capsys, monkeypatch):
    monkeypatch.setenv("TERM", "xterm")
    monkeypatch.setattr("sys.stderr.isatty", lambda: terminal)
    X = np.random.default_rng(0).normal(size=(3000, 2))
    bnb.AutoBayes().fit(X, X[:, 0] > 0)
    assert ("Fitting AutoBayes" in capsys.readouterr().err) == terminal
