"""What a person who signs off a card relies on."""

import re
import warnings

import numpy as np
import pandas as pd
import pytest
from card_support import HOME, INCOME, by_hand, edges, lenders_card, lending, probes
from real_rows import applicants, patients, visits
from scipy import sparse
from scipy.special import expit
from sklearn.metrics import log_loss
from support import close

import bayesnb as bnb

MODEL = lenders_card()
CARD = MODEL.scorecard()


def lines_of(card, column):
    lines = card[card["column"] == column]
    return dict(zip(lines["value"], lines["points"], strict=True))


def bins_of(card, column):
    return {edges(value): own for value, own in lines_of(card, column).items() if edges(value)}


@pytest.mark.parametrize("seed", range(20))
@pytest.mark.filterwarnings("ignore:The data contradict")
def test_every_constraint_holds_at_all_values_and_the_card_adds_up(seed):
    rng, numeric = np.random.default_rng(seed), [INCOME, "late", "ratio", "points", "phone"]
    monotone = dict(zip(numeric, rng.choice([-1, 1], 5), strict=True))
    scale = {"doubling": rng.choice([2, 20, 1000]), "target": ["bad", "good"][seed % 2]}
    model = lenders_card(rng.choice([30, 200, 1000]), seed, monotone=monotone, **scale)
    card, X = model.scorecard(), probes(model)
    assert model.predict_points(X).tolist() == by_hand(card, X).tolist()
    for column, sign in monotone.items():
        # Points change only at the cuts, so both sides of each are all the values that there are.
        cuts = [high for _, high in bins_of(card, column)][:-1]
        values = np.sort([-1e300, *cuts, *np.nextafter(cuts, np.inf), 1e300])
        rows = X.iloc[[0] * len(values)].assign(**{column: values})
        assert (np.diff(model.predict_points(rows)) * sign >= 0).all()
        assert (np.diff(model.predict_proba(rows)[:, seed % 2]) * sign >= 0).all()


def test_a_year_is_printed_without_a_comma():
    years = pd.DataFrame({"built": np.repeat([1995, 1996], 50)})
    assert "up to 1995 " in str(bnb.Scorecard().fit(years, years["built"] > 1995))
    assert "up to 19,950 " in str(bnb.Scorecard().fit(10 * years, years["built"] > 1995))


def test_the_printed_card_adds_up():
    X, y = applicants(1000)
    text = str(model := bnb.Scorecard().fit(X, y))
    assert text.startswith("More points make 1 likelier, and 0 less likely.")
    total, column = np.zeros(len(X), int), None
    for name, value, own in re.findall(r"(?m)^(\S*)  +(.*?) +(-?\d+)  +-?\d+ to", text):
        column, ends = name or column, dict(re.findall(r"(over|up to) ([\d,]*\d)", value))
        if column in ("income", "late"):
            low = float(ends.get("over", "-inf").replace(",", ""))
            high = float(ends.get("up to", "inf").replace(",", ""))
            total += int(own) * X[column].between(low, high, "right")
        else:
            total += int(own) * (1 if column == "(base)" else X[column] == value)
    assert model.predict_points(X).tolist() == total.tolist()


def test_users_text_stays_text_in_a_terminal_and_a_notebook():
    levels = ["<b>x</b>", "a\x1b[2J\nb", "青色"]
    model = bnb.Scorecard().fit(
        pd.DataFrame({"c": np.repeat(levels, 30), "n": range(90)}), np.arange(90) // 30 == 1
    )
    assert "\x1b" not in str(model)
    assert "&lt;b&gt;x" in model._repr_html_()
    assert "More points make True likelier" in model._repr_html_()
    assert str(bnb.Scorecard(points=1)) == "Scorecard(points=1)"


@pytest.mark.parametrize("target", ["good", "bad"])
def test_the_scale_gives_the_odds_and_survives_saving(target, tmp_path):
    lenders_card(300, target=target, points=250.5, odds=3, doubling=7).save(tmp_path / "m.bnb")
    model, X = bnb.load(tmp_path / "m.bnb"), lending(50, 1)[0]
    proba = model.predict_proba(X)[:, model.classes_.tolist().index(target)]
    close(proba / (1 - proba), 3 * 2 ** ((model.predict_points(X) - 250.5) / 7))
    fresh = lenders_card(300, **model.get_params())
    assert (str(model), model.to_sql("t")) == (str(fresh), fresh.to_sql("t"))
    assert model.scorecard().attrs["target"] == target


def test_codes_and_gaps_have_lines_of_their_own():
    X, y = lending(1500, 0)
    lines, proba = lines_of(CARD, INCOME), MODEL.predict_proba(X)[:, 1]
    for rows in X[INCOME] == -9999, X[INCOME] == -8888, X[INCOME].isna():
        assert proba[rows].mean() == pytest.approx(np.mean(y[rows] == "good"), abs=0.04)
    assert lines[77] == 0 > lines[None]
    rows = X.iloc[[0] * 4].assign(**{INCOME: [77, -9999, -8888, None]})
    points = MODEL.predict_points(rows)
    assert (points - points[0]).tolist() == [lines[x] for x in (77, -9999, -8888, None)]
    assert min(high for _, high in bins_of(CARD, INCOME)) > 0


def test_a_new_level_counts_for_nothing_and_rare_ones_share_a_line():
    lines, X = lines_of(CARD, HOME), lending(1500, 0)[0]
    (pooled,) = (value for value in lines if isinstance(value, tuple))
    assert set(pooled) == {x for x in X[HOME].dropna() if x.startswith("rare")}
    assert all(level in str(MODEL) for level in pooled)
    points = MODEL.predict_points(X.iloc[[0] * 3].assign(**{HOME: ["new", "租", pooled[0]]}))
    assert (points - points[0]).tolist() == [0, lines["租"], lines[pooled]]


@pytest.mark.parametrize("dtype", [float, np.float32, "Float32", str])
def test_a_value_on_a_cut_is_in_the_bin_below(dtype):
    x = np.tile([0.1, 0.11, 0.3, 0.31], 50)
    X = pd.DataFrame({"x": x, "n": range(200)}).astype({"x": dtype})
    model = bnb.Scorecard().fit(X.astype({"x": float}).round(2), np.isin(x, [0.11, 0.3]))
    bins = bins_of(model.scorecard(), "x")
    assert list(bins) == [(-np.inf, 0.1), (0.1, 0.3), (0.3, np.inf)]
    assert model.predict(X[:4]).tolist() == [False, True, True, False]


def test_a_contradicted_constraint_gives_a_flat_column_and_a_warning():
    X, y = applicants()
    with pytest.warns(UserWarning, match="contradict.*'late'") as caught:
        model = bnb.Scorecard(monotone={"late": 1, "income": 1}).fit(X, y)
    assert len(caught) == 1
    assert bins_of(model.scorecard(), "late") == {(-np.inf, np.inf): 0}
    without = bnb.Scorecard().fit(X.drop(columns="late"), y)
    assert (
        np.abs(model.predict_points(X) - without.predict_points(X[["income", "owner"]])).mean() < 2
    )
    with warnings.catch_warnings(action="error"):
        bnb.Scorecard(0, monotone={"late": 1, "income": -1}).fit(X, y)


def test_cuts_are_round_alike_bins_merge_and_useless_columns_go():
    rng = np.random.default_rng(0)
    X = pd.DataFrame(rng.normal(size=(3000, 10))).add_prefix("noise")
    X = X.assign(age=rng.integers(18, 80, 3000), pay=rng.lognormal(10, 0.5, 3000), one=1, no=None)
    y = rng.logistic(size=3000) < 2 * (X["age"] > 40) + np.log(X["pay"]) - 11
    model = bnb.Scorecard().fit(X, y)
    card, kept = model.scorecard(), [c for c in X if model.families_[c] != "drop"]
    assert {"age", "pay"} <= set(kept) == set(card["column"][1:])
    assert len(kept) <= 3
    ages = [high for _, high in bins_of(card, "age")][:-1]
    assert 40 in ages
    assert len(ages) <= 4
    assert not np.any(np.mod(ages, 1))
    assert not np.any(np.mod([high for _, high in bins_of(card, "pay")][:-1], 1000))
    assert model.predict_points(X[kept]).tolist() == model.predict_points(X).tolist()
    assert (model.feature_importances_ > 0).tolist() == [c in kept for c in X]


def test_a_copied_column_does_not_count_twice():
    (X, y), new = applicants(), applicants(500, 1)[0]
    once = bnb.Scorecard().fit(X, y).predict_proba(new)
    thrice = [each.assign(b=each["late"], c=each["late"]) for each in (X, new)]
    assert np.abs(bnb.Scorecard().fit(thrice[0], y).predict_proba(thrice[1]) - once).mean() < 0.015


def test_the_frame_counts_the_rows_and_agrees_with_explain():
    X = lending(1500, 0)[0]
    assert CARD.columns.tolist() == [
        *bnb.NaiveBayes().fit(X, X["insured"]).scorecard(),
        "points",
        "rows",
    ]
    assert CARD["points"].dtype.kind == CARD["rows"].dtype.kind == "i"
    assert set(CARD.groupby("column")["rows"].sum()) == {1500}
    assert CARD.loc[CARD["value"] == -9999, "rows"].item() == (X[INCOME] == -9999).sum()
    rows = probes(MODEL)
    logs, lines = MODEL.predict_log_proba(rows), MODEL.explain(rows, "bad")
    close(lines.groupby("row")["log_odds"].sum(), logs[:, 0] - logs[:, 1])
    figures, turned = ["log_odds", "lower", "upper"], MODEL.scorecard(against="good")
    known = lines[figures].round(9).merge(turned[figures].round(9).drop_duplicates())
    assert len(known) == np.sum(lines["upper"] > lines["lower"]) > 0.95 * len(lines)
    assert turned["points"].equals(CARD["points"])


def test_a_new_class_prior_moves_only_the_base():
    X, y = applicants(1000)
    model = bnb.Scorecard().fit(X, y)
    moved = model.with_class_prior([0.5, 0.5])
    shift, *rest = moved.scorecard()["points"] - model.scorecard()["points"]
    assert not any(rest)
    assert shift == round(-20 * np.log2((y.sum() + 1) / (len(y) - y.sum() + 1)))
    assert moved.predict_points(X).tolist() == by_hand(moved.scorecard(), X).tolist()
    close(moved.predict_proba(X)[:, 1], 1 / (1 + 2 ** ((600 - moved.predict_points(X)) / 20) / 50))
    shares = [each.estimate_prevalence(X)["share"][1] for each in (model, moved)]
    assert shares == pytest.approx([y.mean()] * 2, abs=0.03)


def test_weights_are_copies_and_a_class_weight_moves_the_base():
    X, y = applicants(300)
    weights = np.arange(300) % 3 + 1
    copies = bnb.Scorecard().fit(X.loc[X.index.repeat(weights)], y.repeat(weights))
    assert str(bnb.Scorecard().fit(X, y, weights)) == str(copies)
    plain, heavy = (bnb.Scorecard().fit(X, y, w).scorecard() for w in (None, np.where(y, 1, 4)))
    assert (heavy["points"] - plain["points"]).tolist() == [pytest.approx(-40, abs=1)] + [0] * (
        len(plain) - 1
    )


@pytest.mark.parametrize("noise", [0.1, 0.4])
def test_visits_count_as_their_patients(noise):
    new, truth = patients(1500, 99)
    losses, covered = [], []
    for seed in range(6):
        X, y, who = visits(seed, noise)
        models = bnb.Scorecard().fit(X, y, groups=who), bnb.Scorecard().fit(X[:60], y[:60])
        losses.append([log_loss(truth, model.predict_proba(new)) for model in models])
        covered.append(models[0].predict_set(new)[np.arange(1500), truth].mean())
    assert np.divide(*np.mean(losses, axis=0)) < 1.08
    assert np.mean(covered) > 0.85


def test_intervals_hold_the_true_lines_and_probabilities():
    lines, rows = [], []
    for seed in range(30):
        rng = np.random.default_rng(seed)
        effects, cells = rng.normal(0, 0.7, (3, 4)), rng.integers(4, size=(600, 3))
        odds = effects[range(3), cells].sum(axis=1)
        X = pd.DataFrame(cells).astype({2: "category"})
        model = bnb.Scorecard().fit(X, rng.logistic(size=600) < odds)
        for line in model.scorecard()[1:].query("rows > 0").itertuples():
            own, x = effects[line.column, cells[:, line.column]], cells[:, line.column]
            low, high = edges(line.value) or (line.value - 1, line.value)
            lines.append(
                line.lower <= own[(low < x) & (x <= high)].mean() - own.mean() <= line.upper
            )
        doubt = model.predict_uncertainty(X[:50])
        rows += list(
            (doubt.lower[:, 1] < expit(odds[:50])) & (expit(odds[:50]) < doubt.upper[:, 1])
        )
    assert 0.83 < np.mean(lines) < 0.96
    assert np.mean(rows) > 0.88


def test_it_decides_and_asks_like_the_others():
    X = lending(20, 1)[0]
    assert MODEL.decide(X, 1 - np.eye(2)).action.tolist() == MODEL.predict(X).tolist()
    values = MODEL.value_of_information({"late": 1})
    assert values[INCOME] > values["insured"] > 0


@pytest.mark.parametrize(
    ("settings", "change", "message"),
    [
        ({}, lambda X, y: (X, X["late"]), "Only binary.*classes"),
        ({}, lambda X, y: (X, 0 * y), "one class"),
        ({}, lambda X, y: (X.assign(why=[f"a b c {i}" for i in X.index]), y), "'why' holds text"),
        ({}, lambda X, y: (sparse.eye_array(len(y)), y), "sparse"),
        ({"target": 2}, None, "no class 2"),
        ({"monotone": {"incme": 1}}, None, "Did you mean 'income'"),
        ({"monotone": {"income": "up"}}, None, "'income' 1 or -1"),
        ({"monotone": [1, 0, 0]}, None, "dict by column"),
        ({"monotone": {"owner": 1}}, None, "'owner' holds.*needs numbers"),
        ({"monotone": {"day": 1}}, lambda X, y: (X.assign(day=pd.Timestamp(0)), y), "dates"),
        ({"special": {"income": [np.nan]}}, None, "'income' finite numbers"),
        ({"special": {"owner": "no"}}, None, "'owner' finite numbers"),
        ({"odds": 0}, None, "odds"),
        ({"doubling": -20}, None, "doubling"),
        ({"points": np.nan}, None, "points"),
    ],
)
def test_bad_input_is_refused_and_leaves_the_card(settings, change, message):
    X, y = applicants(100)
    model = bnb.Scorecard().fit(X, y)
    before = str(model)
    with pytest.raises((ValueError, TypeError), match=message):
        model.set_params(**settings).fit(*(change(X, y) if change else (X, y)))
    assert str(model) == before


@pytest.mark.parametrize("grouped", [False, True])
def test_batches_give_the_card_of_one_fit(grouped, tmp_path):
    rng = np.random.default_rng(0)
    X = pd.DataFrame(rng.normal(size=(900, 2)), columns=["strong", "weak"])
    y, groups = rng.random(900) < expit(X @ [2, 0.4]), np.arange(900) // 3 if grouped else None
    X.loc[:29, "weak"] = 0.0
    model = bnb.Scorecard().fit(X[:30], y[:30], groups=groups[:30] if grouped else None)
    assert "weak" not in set(model.scorecard()["column"])
    for rows in np.split(np.arange(30, 900), 2):
        model.partial_fit(X.iloc[rows], y[rows], groups=groups[rows] if grouped else None)
        model.save(tmp_path / "card.bnb")
        model = bnb.load(tmp_path / "card.bnb")
    assert "weak" in set(model.scorecard()["column"])
    whole = bnb.Scorecard().fit(X, y, groups=groups)
    close(model.predict_proba(X), whole.predict_proba(X), 0.05 if grouped else 1e-9)


def test_a_card_saved_after_fit_holds_no_rows_and_says_so(tmp_path):
    X = np.random.default_rng(0).normal(size=(100, 1))
    bnb.Scorecard().fit(X, X[:, 0] > 0).save(tmp_path / "card.bnb")
    assert X[50].tobytes() not in (tmp_path / "card.bnb").read_bytes()
    with pytest.raises(ValueError, match="saved without its rows"):
        bnb.load(tmp_path / "card.bnb").partial_fit(X, X[:, 0] > 0)


def coded(rows, seed):
    rng = np.random.default_rng(seed)
    X = pd.DataFrame(rng.normal(size=(rows, 2)), columns=["income", "noise"])
    y = rng.random(rows) < expit(2 * X["income"])
    X.loc[rng.random(rows) < 0.06, "income"] = 9999
    return X, y


def test_a_code_that_changes_is_drift():
    model, new = bnb.Scorecard(special={"income": [9999]}).fit(*coded(2000, 0)), coded(800, 1)[0]
    assert model.diagnose(new).empty
    assert "0% of the cells are 9999" in model.diagnose(new.replace(9999, 99999))["advice"].item()


def test_a_rule_that_does_nothing_gets_a_warning():
    X, y = coded(500, 0)
    with pytest.warns(UserWarning, match="No row has the special value 999 in column 'income'"):
        bnb.Scorecard(special={"income": [999, 9999]}).fit(X, y)
    with pytest.warns(UserWarning, match="'noise' is flat"):
        model = bnb.Scorecard(monotone={"noise": 1}).fit(X.assign(noise=1.5), y)
    assert "0 to 0" not in str(model)
