"""Whatever has labels, in a prior, a class prior or a loss, is matched by them."""

import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest
from numpy.testing import assert_allclose

import bayesnb as bnb

RNG = np.random.default_rng(0)
Y = np.repeat(["a", "b", "c"], 8)
X = pd.DataFrame(
    {
        "flag": RNG.integers(2, size=24),
        "count": RNG.poisson(3, 24),
        "size": RNG.normal(size=24),
        "colour": RNG.choice(["red", "blue"], 24),
        "u": RNG.poisson(2, 24),
        "v": RNG.poisson(2, 24),
    }
)
TABLE = pd.DataFrame([[1, 9], [20, 3], [5, 60]], index=list("abc"), columns=["blue", "red"])
LABELLED = {
    "flag": bnb.Bernoulli(bnb.Beta(pd.Series({"c": 30, "a": 1, "b": 5}), {"b": 2, "c": 3, "a": 9})),
    "count": bnb.Poisson(bnb.Gamma({"b": 50, "a": 1, "c": 7}, 2)),
    "size": bnb.Gaussian(bnb.NormalInverseGamma(mu={"c": 3, "b": -2, "a": 0})),
    "colour": bnb.Categorical(bnb.Dirichlet(TABLE.iloc[[2, 0, 1], ::-1]), ["blue", "red"]),
    ("u", "v"): bnb.Multinomial(bnb.Dirichlet(pd.Series({"v": 40, "u": 1}))),
}


def positional(keep=slice(None)):
    def of(*values):
        return np.array(values)[keep]

    return {
        "flag": bnb.Bernoulli(bnb.Beta(of(1, 5, 30), of(9, 2, 3))),
        "count": bnb.Poisson(bnb.Gamma(of(1, 50, 7), 2)),
        "size": bnb.Gaussian(bnb.NormalInverseGamma(mu=of(0, -2, 3))),
        "colour": bnb.Categorical(bnb.Dirichlet(TABLE.to_numpy()[keep]), ["blue", "red"]),
        ("u", "v"): bnb.Multinomial(bnb.Dirichlet([1, 40])),
    }


def same(model, other):
    assert_allclose(model.predict_joint_log_proba(X), other.predict_joint_log_proba(X))


@pytest.mark.parametrize("make", [bnb.NaiveBayes, bnb.TAN, bnb.AODE, bnb.KDB, bnb.Calibrated])
def test_priors_are_matched_by_label(make):
    def fit(features):
        model = (
            make(bnb.NaiveBayes(features)) if make is bnb.Calibrated else make(features=features)
        )
        return model.fit(X, Y).predict_proba(X)

    assert_allclose(fit(LABELLED), fit(positional()))


def test_labels_hold_as_classes_come_and_go(tmp_path):
    whole = bnb.NaiveBayes(positional()).fit(X, Y)
    late = bnb.NaiveBayes(LABELLED).partial_fit(X[8:], Y[8:])
    same(late, bnb.NaiveBayes(positional([1, 2])).fit(X[8:], Y[8:]))
    same(late.merge(bnb.NaiveBayes(LABELLED).partial_fit(X[:8], Y[:8])), whole)
    late.save(tmp_path / "model.bnb")
    model = bnb.load(tmp_path / "model.bnb").partial_fit(X[:8], Y[:8])
    same(model, whole)
    assert_allclose(model.summary().estimate, whole.summary().estimate)
    refit = bnb.NaiveBayes(positional([0, 2])).fit(X[Y != "b"], Y[Y != "b"])
    same(model.forget(X[8:16], Y[8:16]), refit)
    with pytest.raises(ValueError, match="lacks the class 'd'"):
        model.partial_fit(X[:1], ["d"])
    same(model, refit)


def test_the_order_of_classes_does_not_tell_priors_apart():
    first, second = bnb.Beta({"a": 1, "b": 2}), bnb.Beta({"b": 2, "a": 1})
    assert len({first, second}) == 1
    assert first not in (bnb.Beta({"a": 2, "b": 1}), bnb.Beta([1, 2]))


@pytest.mark.parametrize("make", [bnb.NaiveBayes, bnb.TAN, bnb.MCMCNaiveBayes])
def test_fit_refuses_an_unknown_class(make):
    with pytest.raises(ValueError, match="names 'c', but"):
        make(features=LABELLED).fit(X[:16], Y[:16])


@pytest.mark.parametrize(
    "build",
    [
        lambda: bnb.Beta({"a": 1, "b": 2}, {"a": 1, "z": 2}),
        lambda: bnb.Beta({"a": 1, "b": 2}, [1, 2]),
        lambda: bnb.Gamma(pd.Series([1, 2], ["a", "a"])),
        lambda: bnb.Categorical(bnb.Dirichlet(pd.Series({"x": 1, "z": 2})), ["x", "y"]),
        lambda: bnb.NaiveBayes(bnb.Binned([0], prior=bnb.Dirichlet({"hi": 1, "lo": 2}))).fit(
            X[["size"]], Y
        ),
    ],
)
def test_labels_that_disagree_are_refused(build):
    with pytest.raises(ValueError, match=r"once each|no labels"):
        build()


SHARES = {"Gentoo": 0.7, "Adelie": 0.1, "Chinstrap": 0.2}
COLUMNS = {"class": list(SHARES), "share": list(SHARES.values())}


def test_a_series_in_the_class_prior():
    X, y = bnb.datasets.load_penguins()
    given = pd.Series({"Gentoo": 1e5, "Adelie": 1, "Chinstrap": 1})
    model = bnb.NaiveBayes(class_prior=bnb.Dirichlet(given)).fit(X, y)
    assert_allclose(model.posterior().concentration, (y.value_counts() + given).sort_index())
    with pytest.raises(ValueError, match="lacks the class 'Gentoo'"):
        model.set_params(class_prior=bnb.Dirichlet(given.rename({"Gentoo": "Emperor"}))).fit(X, y)


@pytest.mark.parametrize("wrap", [bnb.Dirichlet, lambda shares: shares])
@pytest.mark.parametrize(
    "given", [pd.Series(SHARES), pd.DataFrame([SHARES]), pl.DataFrame(COLUMNS), pa.table(COLUMNS)]
)
def test_a_class_prior_in_any_container(given, wrap):
    X, y = bnb.datasets.load_penguins()
    model, plain = (bnb.NaiveBayes(class_prior=wrap(p)).fit(X, y) for p in (given, [0.1, 0.2, 0.7]))
    assert_allclose(model.predict_proba(X), plain.predict_proba(X))


LOSS = TABLE.iloc[[2, 0, 1]]


@pytest.mark.parametrize(
    "loss",
    [
        LOSS.to_dict(),
        LOSS.stack(),
        LOSS.reset_index(),
        pl.DataFrame(LOSS.reset_index().to_dict("list")),
        pa.table(LOSS.reset_index().to_dict("list")),
        pa.table(TABLE.to_dict("list")),
    ],
)
def test_a_loss_in_any_container(loss):
    model = bnb.NaiveBayes(LABELLED).fit(X, Y)
    decision = model.decide(X, loss)
    assert decision.actions.tolist() == ["blue", "red"]
    assert_allclose(decision.risk, model.predict_proba(X) @ TABLE.to_numpy())


def test_a_loss_with_an_integer_index():
    model = bnb.NaiveBayes().fit(X, np.repeat([1, 2, 3], 8))
    risk = model.decide(X, LOSS.set_axis([3, 1, 2])).risk
    assert_allclose(risk, model.predict_proba(X) @ TABLE.to_numpy())
    for index in [0, 1, 2], pd.RangeIndex(3), [1, 2, 2], [1, 2, 3, 4]:
        with pytest.raises(ValueError, match="rows of loss"):
            model.decide(X, pd.DataFrame({"wait": 1.0}, index=index))
