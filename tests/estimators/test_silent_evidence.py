"""Evidence is used, or its loss is named: unseen values, huge numbers, tokens and table sizes."""

import tracemalloc
import unicodedata
import warnings
from dataclasses import replace

import numpy as np
import pandas as pd
import pytest
import regex
from support import MODEL_FILES

import bayesnb as bnb
from bayesnb.tables.tokens import tokenize

Y = np.arange(40) % 2
X = pd.DataFrame({"colour": ["red", "blue"] * 20, "note": ["it was very good", "far too bad"] * 20})
FEATURES = {"note": bnb.Text()}


@pytest.mark.parametrize("rows", [1, 40])
@pytest.mark.parametrize("call", ["predict", "predict_proba", "predict_uncertainty"])
@pytest.mark.parametrize(("column", "value"), [("colour", "ROT"), ("note", "das war sehr gut")])
@pytest.mark.parametrize(
    "model", [bnb.NaiveBayes(FEATURES), bnb.TAN(features=FEATURES), bnb.AutoBayes(FEATURES)]
)
def test_mostly_unseen_values_are_named_once(model, column, value, call, rows):
    fitted = model if hasattr(model, "classes_") else model.fit(X, Y)
    with pytest.warns(UserWarning, match=f"column.s. '{column}' are unseen") as caught:
        getattr(fitted, call)(X[:rows].assign(**{column: value}))
    assert len(caught) == 1


def test_unseen_values_are_found_in_a_long_table():
    model = bnb.NaiveBayes().fit(X[["colour"]], Y)
    with pytest.warns(UserWarning, match="'colour' are unseen") as caught:
        model.predict(pd.DataFrame({"colour": ["red", "x", "y", "z"] * 100_000}))
    assert len(caught) == 1


def test_a_column_that_was_empty_in_training_is_named():
    model = bnb.NaiveBayes(FEATURES).fit(X.assign(age=np.nan), Y)
    with pytest.warns(UserWarning, match="'age' are unseen"):
        model.predict(X.assign(age=3))


def test_ordinary_novelty_and_cross_validation_are_quiet():
    with warnings.catch_warnings(record=True, action="always") as caught:
        model = bnb.NaiveBayes(FEATURES).fit(X, Y)
        model.predict(X[:4].assign(colour=["red", "blue", "pink", None], note="good but not cheap"))
        model.predict(X[:1].assign(colour=None, note=""))
        names = pd.DataFrame({"name": [f"n{i}" for i in range(40)]})
        bnb.compare_estimates(names, Y, features=bnb.Categorical())
        bnb.Calibrated(bnb.NaiveBayes(bnb.Categorical())).fit(names, Y)
        bnb.NaiveBayes().partial_fit(X[:1], Y[:1])
    assert [str(warning.message) for warning in caught] == []


@pytest.mark.parametrize(
    "estimator", [bnb.NaiveBayes, bnb.AODE, bnb.Calibrated, bnb.AutoBayes, bnb.Scorecard]
)
def test_a_table_with_no_evidence_is_named(estimator):
    rows = [{"good": True, "fine": True}, {"bad": True}] * 20
    with pytest.warns(UserWarning, match="No column carries evidence") as caught:
        estimator().fit(rows, Y)
    assert len(caught) == 1
    with warnings.catch_warnings(action="error"):
        assert bnb.NaiveBayes(bnb.Categorical(missing="level")).fit(rows, Y).score(rows, Y) == 1


@pytest.mark.parametrize("estimator", [bnb.NaiveBayes, bnb.AODE])
@pytest.mark.parametrize("dtype", ["int64", "uint64", "Int64", object, str])
def test_huge_whole_numbers_are_named(estimator, dtype):
    close_together = pd.Series(2**60 + np.arange(40) // 2 + 30 * Y).astype(dtype)
    with pytest.warns(UserWarning, match="'stamp' holds whole numbers"):
        estimator().fit(X[["colour"]].assign(stamp=close_together), Y)
    with warnings.catch_warnings(action="error"):
        estimator().fit(X[["colour"]].assign(stamp=2**60 + np.arange(40) * 10**9), Y)


@pytest.mark.parametrize(
    ("text", "tokens"),
    [
        ("İyi iyi IYI", ["iyi"] * 3),
        ("Straße STRASSE", ["strasse"] * 2),
        ("cafe\u0301 ｃａｆé ca\u00adfé", ["café"] * 3),
        ("⭐⭐\ufe0f‼a™", ["⭐", "⭐", "‼", "a", "™"]),
        ("👍🏽👍", ["👍", "👍"]),
        ("👩🏽\u200d💻🇫🇷🇩🇪", ["👩\u200d💻", "🇫🇷", "🇩🇪"]),
        ("#\ufe0f\u20e3 ★", ["#\u20e3", "★"]),
        ("Don’t 3个WiFi，很好", ["don't", "3", "个", "wifi", "很", "好", "很好"]),
        ("ดีมาก", ["ดี", "ม", "า", "ก", "ดีม", "มา", "าก"]),
    ],
)
def test_tokens(text, tokens):
    assert tokenize(text) == tokens


@pytest.mark.parametrize("word", ["مَرْحَبًا", "שָׁלוֹם", "हिन्दी", "தமிழ்", "می\u200cروم", "ދިވެހި", "한국어"])
def test_words_keep_their_marks(word):
    assert tokenize(f"{word}, {word}.") == [unicodedata.normalize("NFC", word)] * 2


def test_every_emoji_is_a_token():
    emoji = regex.findall(r"\p{Emoji}", "".join(map(chr, range(128, 0x20000))))
    assert len(emoji) > 1000
    assert [e for e in emoji if tokenize(f"a{e}b") != ["a", e, "b"]] == []


def test_saved_models_keep_their_tokenizer(tmp_path):
    saved = bnb.load(MODEL_FILES / "version-1/NaiveBayes.bnb")
    assert {getattr(term, "token_rules", 1) for term in saved._state.terms} == {1}
    old, new = (bnb.NaiveBayes(bnb.Text()).fit(["good", "bad"], [0, 1]) for _ in range(2))
    old._learned = replace(old._state, terms=(replace(old._state.terms[0], token_rules=1),))
    for model, words in [(old, {"i\u0307yi"}), (new, {"iyi", "⭐"})]:
        model.save(tmp_path / "model.bnb")
        updated = bnb.load(tmp_path / "model.bnb").partial_fit(["İyi ⭐"], [0])
        assert set(updated.posterior(0).levels) == {"good", "bad", *words}
    with pytest.raises(ValueError, match="version 1 of the default tokenizer"):
        old.merge(new)


def documents(words, classes):
    return [" ".join(f"w{i}" for i in range(k, words, classes)) for k in range(classes)]


def peak_bytes(work):
    tracemalloc.start()
    try:
        work()
        return tracemalloc.get_traced_memory()[1]
    finally:
        tracemalloc.stop()


@pytest.mark.parametrize("call", ["fit", "partial_fit", "merge", "levels"])
@pytest.mark.slow
def test_too_many_counts_are_refused_before_the_memory_is_taken(call):
    wordy = bnb.NaiveBayes(bnb.Text()).fit(documents(110_000, 2), [0, 1])
    few_words, y = documents(1000, 1000), np.arange(1000)
    attempt = {
        "fit": lambda: wordy.fit(documents(110_000, 1000), y),
        "partial_fit": lambda: wordy.partial_fit(few_words, y),
        "merge": lambda: wordy.merge(bnb.NaiveBayes(bnb.Text()).fit(few_words, y)),
        "levels": lambda: bnb.NaiveBayes(bnb.Categorical()).fit(
            np.arange(110_000)[:, None], np.tile(y, 110)
        ),
    }[call]

    def refused():
        with pytest.raises(ValueError, match="the limit is 100,000,000 counts"):
            attempt()

    assert peak_bytes(refused) < 100e6
    assert len(wordy.classes_) == 2


def test_fitting_text_holds_its_counts_once():
    texts, size = documents(10_000, 1000), 10_000 * 1000 * 8
    assert peak_bytes(lambda: bnb.NaiveBayes(bnb.Text()).fit(texts, np.arange(1000))) < 1.2 * size
