"""An expert's priors: by class, with no rows, and tuned by a search."""

import numpy as np
import pandas as pd
import pytest
from sklearn.model_selection import GridSearchCV
from support import NIG, amounts, close, mixed, only, refit_without_each_row

import bayesnb as bnb

NIW = bnb.NormalInverseWishart([1, 2], 2, 5, 3)
# The key, the family for a prior, and a prior.
CASES = {
    "gaussian": ("size", bnb.Gaussian, NIG),
    "log-normal": ("u", bnb.LogNormal, NIG),
    "poisson": ("visits", bnb.Poisson, bnb.Gamma(9, 2)),
    "bernoulli": ("owner", bnb.Bernoulli, bnb.Beta(95, 5)),
    "hurdle": ("debt", lambda p: bnb.Hurdle(bnb.LogNormal(NIG), prior=p), bnb.Beta(9, 1)),
    "inside a hurdle": ("debt", lambda p: bnb.Hurdle(bnb.LogNormal(p)), NIG),
    "binned": ("size", lambda p: bnb.Binned([0, 1], prior=p), bnb.Dirichlet([9, 1, 2])),
    "categorical": (
        "colour",
        lambda p: bnb.Categorical(p, categories=[*"rgbk", "once"]),
        bnb.Dirichlet([9, 1, 2, 1, 1]),
    ),
    "multinomial": (("a", "b"), bnb.Multinomial, bnb.Dirichlet({"b": 7, "a": 1})),
    "group": (("v", "w"), bnb.MultivariateGaussian, NIW),
}
every_case = pytest.mark.parametrize(("key", "family", "prior"), CASES.values(), ids=CASES)


def rows_for(key):
    X, y = mixed(30)
    return only(key, X.join(amounts(y))), y


@every_case
def test_a_named_class_gets_its_prior_and_the_rest_the_default(key, family, prior, tmp_path):
    X, y = rows_for(key)
    named, everyone, default = (
        bnb.NaiveBayes({key: family(p)}).fit(X, y) for p in ({"y": prior}, prior, None)
    )
    scores = named.predict_joint_log_proba(X)
    close(scores[:, 1], everyone.predict_joint_log_proba(X)[:, 1])
    close(scores[:, ::2], default.predict_joint_log_proba(X)[:, ::2])
    streamed = bnb.NaiveBayes(named.features)
    for label in "zxy":
        streamed.partial_fit(X[y == label], y[y == label])
    streamed.save(tmp_path / "model.bnb")
    close(bnb.load(tmp_path / "model.bnb").predict_joint_log_proba(X), scores)
    with pytest.raises(ValueError, match="names 'q'"):
        bnb.NaiveBayes({key: family({"q": prior})}).fit(X, y)


@every_case
@pytest.mark.parametrize("classes", ["xyz", "y"])
def test_a_model_of_priors_alone_answers_and_then_learns(key, family, prior, classes, tmp_path):
    (X, y), features = rows_for(key), {key: family(dict.fromkeys(classes, prior))}
    bnb.NaiveBayes(features).partial_fit(X[:0], [], classes=[*"xyz"]).save(tmp_path / "model.bnb")
    model = bnb.load(tmp_path / "model.bnb")
    result, logs = model.predict_uncertainty(X), model.predict_log_proba(X)
    if classes == "xyz":
        close(result.proba, 1 / 3)
    assert (result.lower <= result.upper).all()
    close(model.explain(X, "x", "y").groupby("row")["log_odds"].sum(), logs @ [1, -1, 0])
    assert model.simulate(5, random_state=0)[0].shape == (5, X.shape[1])
    assert set(model.summary()["class"].dropna()) == set("xyz")
    assert model.log_evidence() == pytest.approx(0)
    expected = bnb.NaiveBayes(features).fit(X, y).predict_proba(X)
    close(model.partial_fit(X, y).predict_proba(X), expected)


def test_a_test_of_known_accuracy_gives_bayes_rule():
    test = bnb.Bernoulli({"ill": bnb.Beta(95, 5), "well": bnb.Beta(5, 95)})
    model = bnb.NaiveBayes({"test": test}, class_prior={"ill": 0.01, "well": 0.99})
    model.partial_fit([], [], classes=["ill", "well"])
    close(model.predict_proba(pd.DataFrame({"test": [1]}))[0, 0], 0.0095 / (0.0095 + 0.0495))


@pytest.mark.parametrize(("bad", "good"), [("Prize", "lunch"), ("中奖", "午饭")])
def test_seed_words_work_before_any_row_and_outlast_forgetting(bad, good):
    seeds = {"spam": bnb.Dirichlet({bad: 20}), "ham": bnb.Dirichlet({good: 20})}

    def make():
        return bnb.NaiveBayes({"note": bnb.Text(seeds)})

    X = pd.DataFrame({"note": [f"{bad} now", "see you", f"{good} now", "win it", "you win", "it"]})
    y = np.array(["spam", "ham", "ham", "spam", "spam", "ham"])
    blank = make().partial_fit(X[:0], [], classes=y)
    assert blank.predict(X.iloc[[0, 2]]).tolist() == ["spam", "ham"]
    model = make().fit(X, y)
    close(model.loo_proba(X, y), refit_without_each_row(make, X, y))
    close(model.forget(X[:3], y[:3]).predict_proba(X), make().fit(X[3:], y[3:]).predict_proba(X))


@pytest.mark.parametrize(
    ("features", "name"),
    [
        (bnb.Binned(), "features__bins"),
        ({"age": bnb.Binned()}, "features__age__bins"),
        ({"age": bnb.Hurdle(bnb.Binned())}, "features__age__family__bins"),
    ],
)
def test_a_search_tunes_a_familys_argument(features, name):
    X = pd.DataFrame({"age": np.random.default_rng(0).uniform(0, 80, 300)})
    model = bnb.NaiveBayes(features)
    search = GridSearchCV(model, {name: [2, 8]}, cv=2).fit(X, X["age"] // 10 % 2)
    assert search.best_params_ == {name: 8}
    assert model.get_params()[name] is None
    with pytest.raises(ValueError, match="bnis"):
        model.set_params(**{name.replace("bins", "bnis"): 3})


def test_a_log_normal_prior_in_the_columns_own_units_is_refused():
    with pytest.raises(ValueError, match="give mu=11.3"):
        bnb.LogNormal({"good": bnb.NormalInverseGamma(mu=80_000)})


def test_priors_alone_refuse_a_class_that_was_not_declared():
    model = bnb.NaiveBayes({"test": bnb.Bernoulli({"Ill": bnb.Beta(9, 1)})})
    with pytest.raises(ValueError, match="Ill"):
        model.partial_fit([], [], classes=["ill", "well"])
