"""What users pass: frames, arrays, texts, labels, and mistakes."""

import datetime
import pickle

import numpy as np
import pandas as pd
import polars as pl
import pytest
from scipy import sparse
from support import FEATURES, close, column, mixed

import bayesnb as bnb

ROWS = 30
Y = np.arange(ROWS) % 2


def test_pandas_polars_and_arrays_agree():
    X, y = mixed()
    expected = bnb.NaiveBayes(FEATURES).fit(X, y).predict_proba(X)
    polars = pl.DataFrame({name: [None if pd.isna(v) else v for v in X[name]] for name in X})
    polars = polars.with_columns(
        pl.col("visits").cast(pl.Int8),
        pl.col("owner").cast(bool),
        pl.col("colour").cast(pl.Categorical),
    )
    for frame in (polars, X.convert_dtypes(), X.astype(object), X.astype({"colour": "category"})):
        model = bnb.NaiveBayes(FEATURES).fit(frame, pl.Series(y))
        for query in (
            frame,
            X[X.columns[::-1]],
            X.to_numpy(),
            X.to_numpy().tolist(),
            X.to_dict("records"),
        ):
            close(model.predict_proba(query), expected)


@pytest.mark.parametrize(
    ("values", "family"),
    [
        (np.arange(ROWS), bnb.Gaussian()),
        (Y, bnb.Categorical()),
        ([*Y[1:], None], bnb.Categorical()),
        (np.zeros(ROWS), bnb.Gaussian()),
        (Y == 1, bnb.Categorical()),
        (pd.Categorical(np.arange(ROWS) % 7), bnb.Categorical()),
        (["New York City", "San Luis Obispo"] * 15, bnb.Categorical()),
        (["北京", "乌鲁木齐", "上海"] * 10, bnb.Categorical()),
        ([1, "a", 2.5] * 10, bnb.Categorical()),
        ([f"the parcel took {i} days" for i in range(ROWS)], bnb.Text()),
        ([f"快递走了{i}天才送到" for i in range(ROWS)], bnb.Text()),
        ([f"{a}不{b}吃" for a in "菜面饭汤鱼肉" for b in "好难想能爱"], bnb.Text()),
        ([["a", "b"], ["c"]] * 15, bnb.Text()),
        ([None] * ROWS, None),
    ],
)
def test_inferred_family(values, family):
    assert bnb.NaiveBayes().fit(pd.DataFrame({"x": values}), Y).families_ == {"x": family}


@pytest.mark.parametrize("frame", [pd.DataFrame, pl.DataFrame])
@pytest.mark.parametrize(
    ("name", "values"),
    [
        ("customer_id", list(range(ROWS))),
        ("CUSTOMERID", [0, *range(ROWS - 1)]),
        ("zoned", ["2024-01-05 10:00:00 UTC", "", "2024-01-06 10:00:00 +0000"] * 10),
        ("code", [f"A{i:04}" for i in range(ROWS)]),
        ("day", [datetime.date(2024, 1, 1 + i % 5) for i in range(ROWS)]),
        ("moment", [datetime.datetime(2024, 1, 1, i % 5) for i in range(ROWS)]),
        ("typed", ["2024-01-05", "2024-02-11"] * 15),
        ("spelled", ["31 Jan 2024", "March 5, 2024", "01-Feb-24 9:30 am"] * 10),
    ],
)
def test_ids_and_dates_are_dropped(frame, name, values):
    with pytest.warns(UserWarning, match=name):
        model = bnb.NaiveBayes().fit(frame({name: values, "x": Y}), Y)
    assert model.summary().set_index("column").loc[name, "family"] == "drop"
    assert model.predict(frame({"x": [1]})).tolist() == [1]


def test_stray_text_among_numbers_is_named():
    with pytest.warns(UserWarning, match="'12 kg'"):
        bnb.NaiveBayes().fit(pd.DataFrame({"mass": [*range(ROWS - 1), "12 kg"]}), Y)


def test_numbers_held_as_text_are_named():
    with pytest.warns(UserWarning, match="numbers as text"):
        bnb.NaiveBayes().fit(pd.DataFrame({"mass": [f"{i // 2},5" for i in range(ROWS)]}), Y)


def test_a_lone_token_stays_a_token():
    model = bnb.NaiveBayes().fit(pd.DataFrame({"t": [["Hi", "x"], ["Bye"], ["Hi"]]}), [0, 1, 0])
    close(model.predict_proba([["Hi"]]), [[0.75, 0.25]])


def test_merge_matches_class_priors_and_columns_by_label():
    X, y = mixed()
    X, shares = X[["a", "b", "c"]], pd.Series({"x": 0.7, "y": 0.2, "z": 0.1})
    first = bnb.NaiveBayes(bnb.Multinomial(), class_prior=shares).fit(X, y)
    second = bnb.NaiveBayes(bnb.Multinomial(), class_prior=shares[::-1]).fit(X[["c", "a", "b"]], y)
    merged = first.merge(second)
    with pytest.raises(ValueError, match="class_prior"):
        first.merge(second.set_params(class_prior=shares.set_axis(list("zyx"))).fit(X, y))
    close(merged.predict_proba(X), first.partial_fit(X, y).predict_proba(X))


def test_the_first_value_settles_a_family():
    X = pd.DataFrame({"a": [1.0, 2, 4, 7], "b": [None, None, 3.0, 9], "c": [None, None, "u", "v"]})
    y = [0, 1, 0, 1]
    first, second = bnb.NaiveBayes().fit(X[:2], y[:2]), bnb.NaiveBayes().fit(X[2:], y[2:])
    expected = bnb.NaiveBayes().fit(X, y).predict_proba(X)
    close(second.merge(first).predict_proba(X), expected)
    close(first.partial_fit(X[2:], y[2:]).predict_proba(X), expected)


@pytest.mark.parametrize(
    "labels",
    [[-1, 7], [True, False], ["是", "否"], [0.5, 1.5], [1, "1"], [2**60, 2**60 + 1],
     [datetime.date(2024, 1, 1), datetime.date(2025, 1, 1)]],
)  # fmt: skip
def test_labels_keep_their_type(labels):
    model = bnb.NaiveBayes().partial_fit([[2.0]], labels[:1]).partial_fit([[9.0]], labels[1:])
    predicted = model.predict([[2.0], [9.0]]).tolist()
    assert [(type(p), p) for p in predicted] == [(type(label), label) for label in labels]
    assert model.score([[2.0], [9.0]], labels) == 1


@pytest.mark.parametrize("dtype", ["U5", object, np.int8, np.float32])
def test_labels_keep_their_dtype(dtype):
    y = np.array(["1", "2"]).astype(dtype)
    assert bnb.NaiveBayes().fit([[2.0], [9.0]], y).classes_.dtype == y.dtype


def test_categories_are_labels_of_any_size():
    X = pl.DataFrame({"x": [-5, 2**62, 2**62 + 1, None]})
    model = bnb.NaiveBayes(bnb.Categorical()).fit(X, [0, 1, 2, 0])
    assert model.posterior("x").levels == (-5, 2**62, 2**62 + 1)


def test_texts_tokens_and_tokenizers_agree():
    texts, y = ["a b", "c d", "a a"], [0, 1, 0]
    expected = bnb.NaiveBayes().fit(texts, y).predict_proba(texts)
    tokens = [text.split() for text in texts]
    for family, X in [
        (bnb.Text(), tokens),
        (bnb.Text(), [[text] for text in texts]),
        (None, pd.Series(texts)),
        (None, pl.DataFrame({"t": tokens})),
        (bnb.Text(tokenizer=lambda text: iter(text[::2])), np.array(texts)),
    ]:
        close(bnb.NaiveBayes(family).fit(X, y).predict_proba(X), expected)


def test_sparse_input_is_left_as_it_was_and_duplicates_add():
    X = sparse.csr_array(([1.0, 0, 1, 1], [1, 0, 1, 0], [0, 3, 4]), shape=(2, 2))
    before = pickle.dumps((X.data, X.indices))
    model = bnb.NaiveBayes().fit(X, [0, 1])
    close(model.predict_proba(X), model.predict_proba(X.toarray()))
    assert pickle.dumps((X.data, X.indices)) == before


@pytest.mark.filterwarnings("ignore:.*impossible in every class")
@pytest.mark.parametrize("estimate", ["bayes", "mle"])
def test_sparse_bernoulli_equals_dense(estimate):
    X = np.random.default_rng(0).choice([0, 0, 0, 0, 0, 1, np.nan], (ROWS, 9))
    model = bnb.NaiveBayes(bnb.Bernoulli(), estimate=estimate).fit(sparse.csr_array(X), Y)
    dense = bnb.NaiveBayes(bnb.Categorical(categories=[0, 1]), estimate=estimate).fit(X, Y)
    close(model.predict_proba(sparse.csr_array(X)), dense.predict_proba(X))
    close(model.loo_proba(sparse.csr_array(X), Y), dense.loo_proba(X, Y))


@pytest.mark.parametrize("call", ["fit", "partial_fit", "forget"])
@pytest.mark.parametrize(
    ("spoil", "message"),
    [
        (lambda X, y: (X.assign(size=np.inf), y), "'size' holds inf"),
        (lambda X, y: (X.assign(size="big"), y), "'size' holds 'big'"),
        (lambda X, y: (X.assign(colour=-np.inf), y), "'colour' holds -inf"),
        (lambda X, y: (X.assign(visits=-2), y), "'visits' holds -2"),
        (lambda X, y: (X.assign(visits=0.5), y), "'visits' holds 0.5"),
        (lambda X, y: (X.assign(b=-1), y), "'b' holds -1"),
        (lambda X, y: (X.assign(owner=2), y), "'owner' holds 2"),
        (lambda X, y: (X.assign(note=3), y), "'note' holds 3"),
        (lambda X, y: (X.drop(columns="size"), y), "'size'"),
        (lambda X, y: (X[:0], y[:0]), "no rows"),
        (lambda X, y: (X, [None, *y[1:]]), "row 0 is None"),
        (lambda X, y: (X, [np.nan, *y[1:]]), "row 0 is nan"),
        (lambda X, y: (X, y[1:]), "40 rows"),
    ],
)
def test_bad_input_is_named_and_changes_nothing(call, spoil, message):
    X, y = mixed()
    model = bnb.NaiveBayes(FEATURES).fit(X, y)
    before = model.predict_proba(X)
    with pytest.raises((ValueError, TypeError), match=message):
        getattr(model, call)(*spoil(X, y))
    assert np.array_equal(model.predict_proba(X), before)


@pytest.mark.parametrize(
    ("attempt", "message"),
    [
        (lambda: bnb.Dirichlet(0), "concentration must be positive.*0"),
        (lambda: bnb.NormalInverseGamma(mu=np.nan), "mu must be finite"),
        (lambda: bnb.Gamma("1"), "shape must be a number"),
        (lambda: bnb.Gaussian(bnb.Beta()), "NormalInverseGamma"),
        (lambda: bnb.Categorical(bnb.Dirichlet([1, 2])), "categories"),
        (lambda: bnb.Categorical(missing="skip"), "'skip'"),
        (lambda: fit(estimate="MLE"), "'MLE'"),
        (lambda: fit(smoothing=-1), "-1"),
        (lambda: fit(class_prior=[0.5, 0.6]), "sum to 1"),
        (lambda: fit(class_prior=[0.5, 0.3, 0.2]), "3 entries"),
        (lambda: fit(features={"colr": "drop"}), "Did you mean 'colour'"),
        (lambda: fit(features={"colour": bnb.Text}), "'colour'"),
        (lambda: fit(features=bnb.Categorical(categories=["r"])), "'colour' holds 'g'"),
        (lambda: fit(estimate="map-constrained", smoothing=0.5), "no constrained mode"),
        (lambda: fit(weights=[1, -3]), "-3.0 at row 1"),
        (lambda: fit().predict("red"), "list of texts"),
        (lambda: bnb.NaiveBayes().fit({"e": [[0.1, 0.2], [0.3, 0.4]]}, [0, 1]), "'e' holds"),
        (lambda: fit().predict({"colour": ["r"], "age": [1]}), "unknown column.*'age'"),
        (lambda: fit().forget([["g"]], [0]), "'g' in column 'colour'.*negative"),
        (lambda: fit().forget([["r"]], [5]), "5, a class"),
        (lambda: fit().loo_proba([["g"]], [0]), "not learned"),
        (lambda: fit().merge(fit(smoothing=2)), "smoothing"),
        (lambda: fit().merge(fit(features=bnb.Text())), "'colour' is Categorical"),
        (lambda: fit().decide([["r"]], [[0, 1]]), r"shape \(1, 2\)"),
        (lambda: fit().decide([["r"]], [[0, 1], [np.inf, 0]]), "inf"),
        (lambda: fit().predict_uncertainty([["r"]], ci_prob=90), "90"),
    ],
)
def test_bad_settings_are_named(attempt, message):
    with pytest.raises((ValueError, TypeError), match=message):
        attempt()


def fit(weights=None, **settings):
    return bnb.NaiveBayes(**settings).fit(pd.DataFrame({"colour": ["r", "g"]}), [0, 1], weights)


@pytest.mark.parametrize("outlier", [1e9, 1e20, 1e200])
@pytest.mark.parametrize("offset", [0, 1e9 + 1e12])
def test_forget_refuses_when_no_precision_is_left(outlier, offset):
    model = bnb.NaiveBayes().fit(column(0, 2, 3, 5, outlier) + offset, [0, 0, 1, 1, 1])
    with pytest.raises(ValueError, match="no precision"):
        model.forget([[outlier + offset]], [1])


@pytest.mark.parametrize("value", [0, 0.1, 7])
def test_forget_back_to_a_constant_column(value):
    model = bnb.NaiveBayes().fit(column(*[value] * 4, 31.7, -2.2), [0, 0, 0, 1, 1, 0])
    model.forget(column(31.7), [1]).forget(column(-2.2), [0])
    close(model.predict_proba([[value], [3]]), [[4 / 6, 2 / 6]] * 2)
    close(model.partial_fit([[value]], [1]).predict_proba([[3]]), [[4 / 7, 3 / 7]])


def test_forget_refuses_numbers_it_never_learned():
    with pytest.raises(ValueError, match="not all learned"):
        bnb.NaiveBayes().fit(column(0, 2, 3, 5), [0, 0, 1, 1]).forget([[40]], [0])


@pytest.mark.parametrize("estimate", ["mle", "map", "map-constrained", "bayes"])
def test_leaving_out_the_only_row_prefers_no_class(estimate):
    model = bnb.NaiveBayes(estimate=estimate).partial_fit([[1.5]], ["a"], classes=["a", "b"])
    close(model.loo_proba([[1.5]], ["a"]), [[0.5, 0.5]])


@pytest.mark.parametrize("unit", [1e-200, 1e200])
@pytest.mark.slow
def test_a_variance_that_no_float_holds_is_named(unit):
    X, y = pd.DataFrame({"mass": [0.0, 2, 3, 5], "age": [1.0, 2, 4, 3]}), [0, 0, 1, 1]
    model = bnb.NaiveBayes().fit(X.assign(mass=X["mass"] * unit), y)
    for call in (model.to_arviz, model.to_pymc, lambda: model.simulate(5)):
        with pytest.raises(ValueError, match="column 'mass' is outside"):
            call()
    with pytest.warns(UserWarning, match="column 'mass' is outside"):
        found = model.summary()
    plain = bnb.NaiveBayes().fit(X, y).summary()
    means = (plain["column"] == "mass") & (plain["parameter"] == "mean")
    assert means.sum() == 2
    close(found.loc[means, ["lower", "upper"]] / unit, plain.loc[means, ["lower", "upper"]])


def test_a_warning_points_to_a_script_whose_path_starts_as_the_package_does():
    script = f"{bnb.__path__[0]}_demo.py"
    with pytest.warns(UserWarning, match="column-vector y") as caught:
        exec(compile("bnb.NaiveBayes().fit([[1.5], [2.5]], [[0], [1]])", script, "exec"))
    assert caught[0].filename == script
