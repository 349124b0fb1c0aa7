"""Rows that leave together: the user's groups, and near copies."""

import warnings
from dataclasses import replace
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
import sklearn
from real_rows import patients, visits
from scipy.special import expit
from sklearn.base import clone
from sklearn.metrics import log_loss
from sklearn.model_selection import GroupKFold, cross_validate
from sklearn.neighbors import NearestNeighbors
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler
from support import FEATURES, close, mixed

import bayesnb as bnb
from bayesnb.calibration.sources import TermScores
from bayesnb.calibration.weights import SourceScores, Spreads, Weighting
from bayesnb.groups import RepeatedRowsWarning
from bayesnb.priors.estimates import BAYES
from bayesnb.tables.target import Target, labelled_rows

both = pytest.mark.parametrize("model", [bnb.Calibrated(), bnb.AutoBayes()], ids=repr)
pytestmark = pytest.mark.filterwarnings("error::bayesnb.groups.RepeatedRowsWarning")
NEW = patients(1500, 99)
CAR = Path(__file__).parents[3] / "shared/data/tabular/car.csv.gz"


def judged(model):
    X, y = NEW
    return log_loss(y, model.predict_proba(X)), model.predict_set(X)[range(len(y)), y].mean()


def width(model, X):
    result = model.predict_uncertainty(X)
    return (result.upper - result.lower).mean()


def assert_as_good_as_first_visits(model, fit, make):
    tables = [make(seed) for seed in range(6)]
    loss, coverage = np.mean([judged(fit(clone(model), *table)) for table in tables], axis=0)
    first = np.mean([judged(clone(model).fit(X[:60], y[:60]))[0] for X, y, _ in tables])
    assert loss < 1.08 * first
    assert coverage > 0.85


def with_groups(model, X, y, who):
    return model.fit(X, y, groups=who)


def a_visit_a_batch(model, X, y, who):
    for rows in np.split(np.arange(len(y)), 5):
        model.partial_fit(X.iloc[rows], y[rows], groups=who[rows])
    return model


def unaided(model, X, y, who):
    with pytest.warns(RepeatedRowsWarning, match="near copies.*groups"):
        return model.fit(X, y)


def stacked(change):
    def make(seed):
        X, y = patients(60, seed)
        return pd.concat([X, change(X)]), np.tile(y, 2), None

    return make


@both
@pytest.mark.parametrize("fit", [with_groups, a_visit_a_batch])
@pytest.mark.parametrize("noise", [0.1, 0.4])
@pytest.mark.slow
def test_visits_with_groups(model, fit, noise):
    assert_as_good_as_first_visits(model, fit, lambda seed: visits(seed, noise))


@both
@pytest.mark.parametrize(
    "make",
    [
        visits,
        lambda seed: visits(seed, 0.05, times=15),
        stacked(lambda X: X.astype("float32")),
        stacked(lambda X: X.assign(b=X["b"] + 1 / 12)),  # An age, whose deviation is 12 years.
    ],
    ids=["visits", "many visits", "float32", "a year older"],
)
@pytest.mark.slow
def test_near_copies_leave_together_with_a_warning(model, make):
    assert_as_good_as_first_visits(model, unaided, make)


@both
@pytest.mark.parametrize("name", ["Ann Lee{}", "Mary Ann Lee{}", None])
@pytest.mark.filterwarnings("ignore:.*is dropped")
def test_a_column_of_repeated_ids_is_named(model, name):
    X, y, who = visits(0, noise=1, people=60 if name else 120)
    X["patient_id"] = [name.format(i) for i in who] if name else who
    with pytest.warns(RepeatedRowsWarning, match="'patient_id'.*groups"):
        clone(model).fit(X, y)


@both
def test_labels_that_are_left_among_the_columns_are_named(model):
    X, y, who = visits(0)
    with pytest.warns(RepeatedRowsWarning, match="'subject' names the groups"):
        clone(model).fit(X.assign(subject=who), y, groups=who)


@both
def test_a_few_new_patients_are_no_drift(model):
    X, y, who = visits(0, people=200, times=8)
    fitted = clone(model).fit(X, y, groups=who)
    assert sum(len(fitted.diagnose(visits(s, people=5, times=8)[0])) for s in range(1, 21)) <= 2
    assert len(fitted.diagnose(X[:400].assign(b=X["b"] + 2))) == 1


@pytest.mark.parametrize("model", [bnb.NaiveBayes(), bnb.TAN(), bnb.AutoBayes()], ids=repr)
def test_diagnose_finds_rows_that_repeat(model):
    def repeats(X, y, **groups):
        with warnings.catch_warnings(action="ignore", category=RepeatedRowsWarning):
            found = clone(model).fit(X, y, **groups).diagnose(X, y)
        return found[found["finding"] == "repeated"]

    assert repeats(*patients(300, 0)).empty
    for noise in (0, 0.01):
        X, y, who = visits(0, noise)
        close(repeats(X, y)["size"], [np.log(5)])
    if hasattr(model, "predict_set"):
        assert repeats(X, y, groups=who).empty
    X, y, who = visits(0, noise=1)
    assert repeats(X.assign(name=who.astype(str) + "x"), y)["columns"].tolist() == [("name",)]


@both
def test_smote_is_told_to_use_weights(model):
    rng = np.random.default_rng(0)
    X = rng.normal(size=(400, 6))
    y = rng.random(400) < expit(X[:, 0] - 2)
    neighbours = NearestNeighbors(n_neighbors=5).fit(X[y]).kneighbors()[1]
    i = rng.integers(y.sum(), size=400 - 2 * y.sum())
    one, other = X[y][i], X[y][neighbours[i, rng.integers(5, size=len(i))]]
    made = one + rng.random((len(i), 1)) * (other - one)
    with pytest.warns(RepeatedRowsWarning, match="groups.*SMOTE, weights do that job"):
        clone(model).fit(np.vstack([X, made]), np.append(y, [True] * len(i)))


@both
@pytest.mark.parametrize(("classes", "rows"), [(2, 10), (20, 3), (12, 15)])
def test_small_classes_far_apart_are_not_near_copies(model, classes, rows):
    rng, y = np.random.default_rng(0), np.arange(classes).repeat(rows)
    X = rng.normal(rng.normal(0, 50, (classes, 4))[y])
    assert clone(model).fit(X, y).score(X, y) == 1


@pytest.mark.parametrize(("columns", "modes", "rows"), [(1, 6, 600), (2, 8, 300), (4, 20, 600)])
def test_modes_are_not_near_copies(columns, modes, rows):
    rng, mode = np.random.default_rng(0), np.arange(rows) % modes
    X = rng.normal(rng.normal(0, 3, (modes, columns))[mode], 0.05)
    assert bnb.Calibrated().fit(X, mode % 2)._calibration.groups is None


@both
@pytest.mark.parametrize("fit", [with_groups, a_visit_a_batch])
def test_intervals_follow_the_number_of_groups(model, fit):
    X, y, who = visits(0)
    few, many = (width(clone(model).fit(*patients(n, 0)), NEW[0][:200]) for n in (60, 300))
    assert many < 0.7 * few
    assert width(fit(clone(model), X, y, who), NEW[0][:200]) == pytest.approx(few, rel=0.15)


@both
@pytest.mark.slow
def test_a_few_large_groups_teach_as_much_as_their_rows(model):
    X, y = patients(2000, 0)
    by_site = clone(model).fit(X, y, groups=np.arange(2000) % 6)
    with pytest.warns(UserWarning, match="at least 9 groups"):
        loss, _ = judged(by_site)
    assert loss < 1.02 * judged(clone(model).fit(X, y))[0]


@pytest.mark.slow
def test_groups_stay_apart_beyond_the_rows_that_a_member_learns():
    X, _, who = visits(0, people=500, times=6)
    coins = np.random.default_rng(0).integers(2, size=500)
    members = bnb.AutoBayes().fit(X, coins[who], groups=who).summary()
    assert members["log_loss"].min() > 0.68


@both
def test_labels_survive_saving_and_are_not_in_the_file(model, tmp_path):
    X, y, who = visits(0)
    names = np.char.add("Patient-", who.astype(str))
    fitted = clone(model).fit(X[:120], y[:120], groups=names[:120])
    fitted.save(tmp_path / "m.bnb")
    for encoding in ("utf-8", "utf-32-le"):
        assert "Patient".encode(encoding) not in (tmp_path / "m.bnb").read_bytes()
    later = X[:119:-1], y[:119:-1]
    opened = bnb.load(tmp_path / "m.bnb").partial_fit(*later, groups=names[:119:-1])
    fitted.partial_fit(*later, groups=names[:119:-1])
    close(opened.predict_proba(X), fitted.predict_proba(X))
    assert len(opened._calibration.index.digests) == 60


@both
def test_a_label_may_be_spelled_in_any_way(model):
    X, y, who = visits(0)
    for spelled in (who * 1.0, who.astype(str), pd.Series(who, dtype="category"), who.tolist()):
        fitted = clone(model).fit(X, y, groups=who).partial_fit(X, y, groups=spelled)
        assert len(fitted._calibration.index.digests) == 60


@both
def test_batches_with_and_without_groups_mix(model):
    X, y, who = visits(0)
    fitted = clone(model).fit(*patients(40, 5)).partial_fit(X, y, groups=who)
    with pytest.warns(RepeatedRowsWarning, match="earlier rows had groups"):
        fitted.partial_fit(*patients(40, 6))
    fitted.partial_fit(X[:1], y[:1], groups=who[:1])
    loss, coverage = judged(fitted)
    assert loss < 0.67
    assert coverage > 0.85


@both
@pytest.mark.parametrize(
    ("groups", "message"),
    [
        ([1, 2], "each of X's 30 rows"),
        ("patient", "got 'patient'"),
        ([None, *range(29)], "no label for row 0"),
        (["a", " ", *range(28)], "no label for row 1"),
        (["a"] * 30, "one label"),
    ],
)
def test_bad_groups_are_refused(model, groups, message):
    with pytest.raises(ValueError, match=message):
        clone(model).fit(*patients(30, 0), groups=groups)


@both
def test_rows_of_no_weight_keep_the_others_in_their_groups(model):
    X, y, who = visits(0)
    kept = np.arange(300) % 7 > 0
    weighted, dropped = clone(model).fit(X, y, kept, who), clone(model)
    close(
        weighted.predict_proba(X), dropped.fit(X[kept], y[kept], None, who[kept]).predict_proba(X)
    )


@both
def test_metadata_routing(model):
    X, y, who = visits(0)
    with sklearn.config_context(enable_metadata_routing=True):
        pipeline = make_pipeline(StandardScaler(), clone(model).set_fit_request(groups=True))
        result = cross_validate(
            pipeline, X, y, cv=GroupKFold(2), params={"groups": who}, return_estimator=True
        )
    assert [len(p[-1]._calibration.index.digests) for p in result["estimator"]] == [30, 30]


@both
@pytest.mark.parametrize("source", ["made up", "car"])
def test_equal_weights_of_any_size_give_the_same_intervals(model, source):
    rng = np.random.default_rng(0)
    X = pd.DataFrame(rng.integers(3, size=(300, 3))).astype(str)
    y = rng.random(300) < (1 + X[0].astype(int)) / 4
    if source == "car":
        if not CAR.exists():
            pytest.skip("The public tables are not beside the project.")
        X = pd.read_csv(CAR, dtype=str).sample(300, random_state=0).iloc[:, -4:]
        y = X.pop("class")
    widths = [width(clone(model).fit(X, y, np.full(300, w)), X) for w in (1, 100, 0.3)]
    close(widths, widths[0], 1e-6)


def test_terms_score_a_group_as_a_refit_without_its_fold():
    X, y = mixed(45)
    model, groups = bnb.NaiveBayes(FEATURES).fit(X, y), np.arange(45) // 3
    table, target = labelled_rows(model._table(X), y, None)
    source = TermScores.of(model._state.terms, BAYES, 3)
    scores = source.left_out_scores(table, replace(target, groups=groups), np.arange(45)).values
    held = groups % 5 == 2
    refit = bnb.NaiveBayes(FEATURES).fit(X[~held], y[~held])
    close(
        scores[held],
        TermScores.of(refit._state.terms, BAYES, 3).scores(refit._table(X[held])).values,
    )


def grouped_points():
    X, y, who = visits(0, people=12, times=3)
    return X.to_numpy(), Target(np.arange(2), y, np.linspace(0.5, 1, 36), who)


def test_the_weights_leave_a_group_out_nearly_as_a_refit_does():
    x, target = grouped_points()
    scored, base = SourceScores.plain(np.stack([0 * x, x], axis=1)), np.zeros(2)
    prior = np.full(5, -1.0), np.ones(5), Spreads(0.3, 0.3)
    weighting = Weighting.fit(scored, target, base, *prior)
    refits = np.empty((36, 2))
    for held in (target.groups == g for g in range(12)):
        refit = Weighting.fit(scored.rows(~held), target.rows(~held), base, *prior)
        refits[held] = refit.logits(scored.rows(held), base)

    def error(groups):
        logits = weighting.left_out_logits(scored, replace(target, groups=groups), base)
        return np.abs(np.diff(logits - refits)).mean()

    assert error(target.groups) < error(None) / 2


@pytest.mark.parametrize("plain", [bnb.NaiveBayes("auto"), bnb.TAN(), bnb.AODE()], ids=repr)
def test_choices_of_families_and_graphs_respect_groups(plain):
    def confidence(seed, rows):
        X, _, who = visits(seed, noise=0.01, times=8)
        coins = np.random.default_rng(seed).integers(2, size=60)[who]
        model = bnb.Calibrated(plain).fit(X[:rows], coins[:rows], groups=who[:rows])
        return np.abs(model.predict_proba(NEW[0]) - 0.5).mean()

    first, every = np.mean([[confidence(seed, n) for n in (60, 480)] for seed in range(4)], axis=0)
    assert every < first + 0.03
