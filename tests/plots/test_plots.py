"""Each figure draws the model's own numbers, and prints users' words as written."""

import io
import warnings

import matplotlib.pyplot as plt
import numpy as np
import pandas as pd
import pytest
from matplotlib.text import Text
from real_rows import applicants
from scipy import stats
from scipy.optimize import minimize
from scipy.special import logit
from sklearn.calibration import calibration_curve
from sklearn.exceptions import NotFittedError
from sklearn.naive_bayes import GaussianNB
from support import FEATURES, close, mixed

import bayesnb as bnb
from bayesnb import plots
from bayesnb.plots import canvas as plot_labels

BILL = ["bill_length_mm", "bill_depth_mm"]
X, y = bnb.datasets.load_penguins()
MODEL = bnb.NaiveBayes().fit(X[::12], y[::12])
CREDIT = bnb.NaiveBayes().fit(*bnb.datasets.load_credit())
ONE_LEVEL = bnb.NaiveBayes().fit([["a"], ["a"]], [0, 1])


@pytest.fixture(autouse=True)
def close_figures():
    yield
    plt.close("all")


def drawn(ax, gid):
    return [artist for artist in ax.get_children() if artist.get_gid() == gid]


def names(ax):
    return [label.get_text() for label in ax.get_yticklabels()]


def render(ax):
    ax.figure.savefig(io.BytesIO(), dpi=40)


def every_figure(name, other, label):
    """Draw all figures that carry users' words, for a model with these names."""
    rows = pd.DataFrame({name: [0.5, 1, 2, 4], other: [3.0, 1, 2, 0], "c": [label, "b"] * 2})
    classes = [label, label, "k", "k"]
    model = bnb.NaiveBayes({"c": bnb.Categorical()}).fit(rows, classes)
    yield plots.prior_posterior(model, name)
    yield plots.intervals(model, rows, labels=[name] * 4, draws=9)
    yield plots.explanation(model, rows[:1], draws=9)
    yield plots.decision_regions(model, rows, classes, [name, other], resolution=5, draws=9)
    yield plots.reliability({name: model}, rows, classes)
    yield plots.decision_curve({name: model}, rows, classes, label)
    yield plots.predictive_check(model, rows, "c", draws=2)
    yield plots.graph(model)


def test_prior_posterior_draws_the_betas_and_marks_the_estimates():
    ax = plots.prior_posterior(CREDIT, "education", "S")
    (prior,) = drawn(ax, "prior")
    close(prior.get_ydata(), stats.beta.pdf(prior.get_xdata(), 1, 2))
    for curve, counts in zip(drawn(ax, "posterior"), [(2, 6), (4, 9)], strict=True):
        close(curve.get_ydata(), stats.beta.pdf(curve.get_xdata(), *counts))
    marks = {"mle": [1 / 5, 3 / 10], "map": [2 / 8, 4 / 13], "map-constrained": [1 / 5, 3 / 10]}
    for estimate, expected in marks.items():
        close([mark.get_xdata()[0] for mark in drawn(ax, estimate)], expected)


def test_prior_posterior_is_in_the_users_units():
    ax = plots.prior_posterior(MODEL, "body_mass_g", "variance", classes=["Gentoo"])
    (curve,), belief = drawn(ax, "posterior"), MODEL.posterior("body_mass_g")[2]
    expected = stats.invgamma.pdf(curve.get_xdata(), belief.alpha, scale=belief.beta)
    close(curve.get_ydata() / expected, 1)
    masses = X["body_mass_g"][::12][y[::12] == "Gentoo"]
    close(drawn(ax, "mle")[0].get_xdata(), masses.var(ddof=0))


def test_an_unbounded_density_keeps_a_useful_height_and_no_constrained_mode():
    model = bnb.NaiveBayes(smoothing=0.3).fit(X[::12], y[::12])
    ax = plots.prior_posterior(model, "island", "Dream")
    assert not drawn(ax, "map-constrained")
    assert ax.get_ylim()[1] < 30


@pytest.mark.parametrize("key", FEATURES, ids=str)
def test_every_family_has_a_posterior_and_a_check(key):
    rows, classes = mixed()
    model = bnb.NaiveBayes(FEATURES).fit(rows, classes)
    for curve in drawn(plots.prior_posterior(model, key), "posterior"):
        assert 0.95 < np.trapezoid(curve.get_ydata(), curve.get_xdata()) < 1.01
    ax = plots.predictive_check(model, rows, key, source="prior", draws=3, random_state=0)
    assert (len(drawn(ax, "observed")), len(drawn(ax, "simulated"))) == (1, 3)


def test_intervals_are_predict_uncertaintys():
    rows = X[5::60]
    result = MODEL.predict_uncertainty(rows, 0.8, random_state=0)
    ax = plots.intervals(MODEL, rows, "Chinstrap", ci_prob=0.8, random_state=0)
    ends = np.array(drawn(ax, "interval")[0].get_segments())[:, :, 0]
    close(ends.T, [result.lower[:, 1], result.upper[:, 1]])
    close(drawn(ax, "proba")[0].get_xdata(), result.proba[:, 1])
    assert names(ax) == list(map(str, rows.index))
    points = np.vstack([dots.get_xydata() for dots in drawn(plots.intervals(MODEL, rows), "proba")])
    close(points[points[:, 1].argsort(), 0], result.proba.max(axis=1))


def test_explanation_bars_are_the_shares_and_sum_to_the_log_odds():
    lines = MODEL.explain(X[7:8], random_state=0).sort_values("log_odds", key=abs, ascending=False)
    ax = plots.explanation(MODEL, X.iloc[7], top=3, random_state=0)
    widths = [bar.get_width() for bar in ax.patches]
    close(widths[:3], lines["log_odds"][:3])
    close(sum(widths), np.diff(np.sort(MODEL.predict_log_proba(X[7:8])[0]))[-1])
    ends = np.array(drawn(ax, "interval")[0].get_segments()[:3])[:, :, 0]
    close(ends, lines[["lower", "upper"]][:3])
    assert names(ax)[-1] == "(4 others)"


def test_an_infinite_share_is_labelled():
    model = bnb.NaiveBayes(estimate="mle").fit(X, y)
    ax = plots.explanation(model, X.iloc[0])
    assert [text.get_text().strip() for text in ax.texts] == ["+∞"]
    assert np.isfinite(ax.get_xlim()).all()


def test_decision_regions_are_the_predictions_on_the_grid():
    ax = plots.decision_regions(MODEL, X, y, BILL, resolution=12, draws=4000, random_state=0)
    (classes,), (shade,) = drawn(ax, "class"), drawn(ax, "epistemic")
    corners = np.asarray(classes.get_coordinates())
    centres = ((corners[1:, 1:] + corners[:-1, :-1]) / 2).reshape(-1, 2)
    grid = pd.DataFrame(centres, columns=BILL).reindex(columns=X.columns)
    assert (MODEL.classes_[classes.get_array().ravel()] == MODEL.predict(grid)).all()
    doubt = MODEL.predict_uncertainty(grid, draws=4000, random_state=0).epistemic
    # Each side has a Monte Carlo error of up to 0.005.
    close(shade.get_array().ravel(), doubt, 0.025)
    assert [ax.get_xlabel(), ax.get_ylabel()] == BILL


def test_decision_regions_take_a_plain_array():
    rows = X[BILL].to_numpy()
    ax = plots.decision_regions(bnb.NaiveBayes().fit(rows, y), rows, resolution=8, draws=9)
    assert set(drawn(ax, "class")[0].get_array().ravel()) == {0, 1, 2}


def test_learning_curve_draws_the_table_and_marks_infinite_losses():
    table = bnb.compare_estimates(X, y, train_sizes=[100, 10])
    ax = plots.learning_curve(table)
    close(drawn(ax, "bayes")[0].get_xydata(), table.loc["bayes", ["train_size", "log_loss"]][::-1])
    assert len(ax.texts) == np.isinf(table["log_loss"]).sum() > 0


def test_reliability_agrees_with_scikit_learn():
    rows = X[BILL].fillna(0)
    models = {"ours": bnb.NaiveBayes().fit(rows, y), "theirs": GaussianNB().fit(rows, y)}
    ax = plots.reliability(models, rows, y)
    for line, model in zip(drawn(ax, "reliability"), models.values(), strict=True):
        right, confidence = model.predict(rows) == y, model.predict_proba(rows).max(axis=1)
        close(
            line.get_xydata().T[::-1],
            calibration_curve(right, confidence, n_bins=10, strategy="uniform"),
        )


def test_reliability_of_two_classes_follows_one_class():
    rows, labels = applicants(600)
    rows, labels = rows[["income", "late"]], np.where(labels, "good", "bad")
    model = GaussianNB().fit(rows[:30], labels[:30])
    for target, place in [(None, 1), ("bad", 0)]:
        ax = plots.reliability(model, rows, labels, target)
        proba, happened = model.predict_proba(rows)[:, place], labels == model.classes_[place]
        expected = calibration_curve(happened, proba, n_bins=10, strategy="quantile")
        close(drawn(ax, "reliability")[0].get_xydata().T[::-1], expected)
        assert model.classes_[place] in ax.get_xlabel()

        def loss(shift, slope=1, odds=logit(proba), signs=1 - 2 * happened):  # noqa: B008
            return np.logaddexp(0, signs * (shift + slope * odds)).sum()

        slope, intercept = minimize(lambda x: loss(*x), [0, 1]).x[1], minimize(loss, [0]).x[0]
        told = ax.get_legend().get_texts()[-1].get_text()
        assert told == f"slope {slope:.2f}, intercept {intercept:.2f}"


def test_no_slope_is_given_where_none_exists():
    model = GaussianNB().fit([[0], [1], [3], [4]], [0, 0, 1, 1])
    for labels in [0, 1], [1, 1]:
        ax = plots.reliability(model, [[1.9], [2.1]], labels)
        assert ax.get_legend().get_texts()[-1].get_text().startswith("no slope")


def test_the_decision_curve_is_the_net_benefit_of_the_cards_own_class():
    rows, labels = applicants(300)
    model = bnb.Scorecard(0).fit(rows, labels)
    ax, risk = plots.decision_curve(model, rows, labels), model.predict_proba(rows)[:, 0]
    for name, proba in [("model", risk), ("all", 1), ("none", 0)]:
        for threshold, benefit in drawn(ax, name)[0].get_xydata()[::7]:
            gains = np.where(labels == 0, 1, -threshold / (1 - threshold))
            close(benefit, np.mean(gains * (proba >= threshold)))
    render(ax)
    render(plots.scorecard(model))
    render(plots.explanation(model, rows[:1]))


def test_predictive_check_draws_the_data_and_the_models_simulations():
    masses = MODEL.simulate(len(X), random_state=np.random.default_rng(0))[0]["body_mass_g"]
    ax = plots.predictive_check(MODEL, X, "body_mass_g", draws=2, random_state=0)
    close(drawn(ax, "simulated")[0].get_xdata()[1:], np.sort(masses))
    close(drawn(ax, "observed")[0].get_xdata()[1:], np.sort(X["body_mass_g"].dropna()))
    ax = plots.predictive_check(MODEL, X, "island", draws=2)
    shares = X["island"].value_counts(normalize=True)
    close(drawn(ax, "observed")[0].get_xdata(), shares)
    assert names(ax) == shares.index.tolist()


def test_a_given_axes_is_used_and_no_figure_is_added():
    ax = plt.subplots()[1]
    assert plots.graph(CREDIT, ax=ax) is ax
    assert len(plt.get_fignums()) == 1


def test_long_names_leave_room_for_the_data():
    long = "a name that goes on for far longer than any label could"
    for ax in every_figure(long, f"also {long}", long):
        render(ax)
        assert ax.get_position().width * ax.figure.get_figwidth() > 3.5


def test_dollars_and_underscores_stay_text():
    odd = r"_$\nosuchcommand$"
    for ax in every_figure(odd, "$x^$", odd):
        render(ax)
        assert any(odd in text.get_text() for text in ax.findobj(Text))


def test_chinese_is_drawn_in_a_font_that_has_it():
    if plot_labels._fonts_for(set("体重身高企鹅"))[1]:
        pytest.skip("no Chinese font is installed")
    with warnings.catch_warnings():
        warnings.simplefilter("error", UserWarning)
        for ax in every_figure("体重", "身高", "企鹅"):
            render(ax)
            assert any({"体", "企"} & set(text.get_text()) for text in ax.findobj(Text))


@pytest.mark.parametrize("placeholders", [plot_labels.PLACEHOLDERS, "not installed"])
def test_chinese_without_a_font_warns_once(monkeypatch, placeholders):
    monkeypatch.setattr(plot_labels, "_installed_fonts", lambda: iter(()))
    monkeypatch.setattr(plot_labels, "PLACEHOLDERS", placeholders)
    model = bnb.NaiveBayes().fit(*bnb.datasets.load_messages("zh"))
    with pytest.warns(UserWarning, match="Noto Sans CJK") as caught:
        render(plots.explanation(model, "谢谢你", draws=9))
    assert len(caught) == 1


@pytest.mark.parametrize(
    ("draw", "error", "message"),
    [
        (lambda: plots.prior_posterior(MODEL, "iland"), ValueError, "Did you mean 'island'"),
        (lambda: plots.prior_posterior(MODEL, "sex", "rate"), ValueError, "no parameter 'rate'"),
        (lambda: plots.prior_posterior(MODEL, "sex", classes=[]), ValueError, "at least one"),
        (lambda: plots.prior_posterior(bnb.MCMCNaiveBayes(), "sex"), TypeError, "closed-form"),
        (lambda: plots.intervals(MODEL, X), ValueError, "at most 100"),
        (lambda: plots.intervals(MODEL, X[:2], "Emperor"), ValueError, "no class 'Emperor'"),
        (lambda: plots.intervals(MODEL, X[:2], labels=["a"]), ValueError, "1 names"),
        (lambda: plots.explanation(MODEL, X[:2]), ValueError, "one row"),
        (lambda: plots.decision_regions(MODEL, X), ValueError, "must name two"),
        (lambda: plots.decision_regions(MODEL, X, y, ["sex", BILL[0]]), ValueError, "continuous"),
        (lambda: plots.prior_posterior(ONE_LEVEL, 0), ValueError, "only one level"),
        (lambda: plots.decision_regions(MODEL, X[3:4], None, BILL), ValueError, "no value"),
        (lambda: plots.learning_curve(X), TypeError, "compare_estimates"),
        (lambda: plots.reliability(MODEL, X, y[:3]), ValueError, "344 rows"),
        (lambda: plots.decision_curve(MODEL, X, y), ValueError, "two classes"),
        (lambda: plots.decision_curve(MODEL, X, y, "Adele"), ValueError, "Adelie"),
        (lambda: plots.predictive_check(MODEL, X, "sex", source="x"), ValueError, "source"),
        (lambda: plots.graph(bnb.NaiveBayes()), NotFittedError, "not fitted"),
    ],
)
def test_bad_input_is_refused_before_a_figure_opens(draw, error, message):
    with pytest.raises(error, match=message):
        draw()
    assert not plt.get_fignums()


@pytest.mark.parametrize("estimate", ["mle", "map", "bayes"])
def test_only_the_bars_of_an_mle_have_no_intervals(estimate):
    model = bnb.NaiveBayes(estimate=estimate).fit(*bnb.datasets.load_credit())
    for ax in plots.explanation(model, [0, 1, "D"]), plots.scorecard(model):
        in_legend = "90% interval" in [text.get_text() for text in ax.get_legend().get_texts()]
        assert bool(drawn(ax, "interval")) == in_legend == (estimate != "mle")


def test_an_arrow_runs_from_its_parents_box_to_its_childs():
    edges = [("has_job", "education"), ("education", "has_house")]
    ax = plots.graph(bnb.BayesNet(edges).fit(*bnb.datasets.load_credit()))
    render(ax)
    boxes = {text.get_text(): box for text, box in zip(ax.texts, drawn(ax, "node"), strict=True)}
    found = []
    for arrow in drawn(ax, "edge"):
        points = arrow.get_path().vertices
        # The shaft's start, and the tip of the triangle that follows it.
        for x, y in points[0], points[-3]:
            found += [n for n, box in boxes.items() if box.get_bbox().padded(0.03).contains(x, y)]
    assert sorted(zip(found[::2], found[1::2], strict=True)) == sorted(edges)
