"""The compiled scan finds exactly the tokens of `tokenize`."""

import subprocess
import sys
import unicodedata
from collections import Counter

import numpy as np
import pandas as pd
import polars as pl
import pytest
from support import close

import bayesnb as bnb
from bayesnb import tables as table
from bayesnb.tables import scanning
from bayesnb.tables.scanning import factorise
from bayesnb.tables.tokens import normalise, normalised_alone, tokenize

ALPHABETS = [
    "abIi Z_09'#*.\0\n",
    "'’ ＇ａＢ１，…ßẞİıǅﬁ½™Åéſ\u212b",
    "e\u0301\u0307\u0323\u0345\u0338\u0344=Σςΐᾳ",
    "很好吃々〇\uf900\U00020000\u2f00㈱，",
    "かカｶﾞﾟー\u3099゛ゟ",
    "한하\u1112\u1161\u11abㄱㅏ",
    "กน\u0e49\u0e33\u0e31ເຳកា\u1025\u102e",
    "कि\u094d\u093c\u0958\u09c7\u09be\u0b92\u0bd7\u0f73\u0f40",
    "سلاﻻ\u0653\u064e\u200cש\u05bc\ufdfa",
    "👍🏽👩❤\ufe0f\u200d⭐★‼ℹ㊗🏴\U000e0067\U000e007f",
    "🇫🇷🇩#1\u20e3\ufe0f",
    "\u200d\u200b\u00ad\ufeff\u3164\u034f\ud83d\ude00\udfff\U0010ffff",
]


def assert_same_tokens(texts):
    counts, words = scanning.count_tokens(texts)
    expected = [tokenize(text) for text in texts]
    assert words.tolist() == list(dict.fromkeys(word for text in expected for word in text))
    found = list(zip(words[counts.indices], counts.data.tolist(), strict=True))
    for row, text in enumerate(texts):
        entries = found[counts.indptr[row] : counts.indptr[row + 1]]
        assert entries == list(Counter(expected[row]).items()), ascii(text)


def random_texts(rng, rows):
    texts = []
    for _ in range(rows):
        alphabet = "".join(ALPHABETS[k] for k in rng.integers(len(ALPHABETS), size=2))
        # A few characters at a time, so that rare sequences occur, and texts with no mark.
        few = rng.integers(len(alphabet), size=rng.integers(1, 7))
        texts.append("".join(alphabet[k] for k in rng.choice(few, rng.integers(12))))
    return texts


@pytest.mark.parametrize("seed", range(3))
def test_mixed_scripts(seed):
    assert_same_tokens(random_texts(np.random.default_rng(seed), 5000))


def test_characters_from_all_of_unicode():
    rng = np.random.default_rng(0)
    points = np.hstack([rng.integers(top, size=(2000, 2)) for top in (0x3400, 0x20000)])
    points[::10, 0] = rng.integers(0x110000, size=200)
    assert_same_tokens(["".join(map(chr, row)) for row in rng.permuted(points, axis=1)])


def test_whatever_composes_is_left_to_normalise():
    for character in map(chr, range(0x20000)):
        parts = unicodedata.normalize("NFD", character)
        if len(parts) > 1 and None not in (alone := list(map(normalised_alone, parts))):
            assert "".join(alone) == normalise(parts)


@pytest.mark.parametrize("texts", [[""], ["", "!", ""], ["a"], ["a'"], ["\0"], ["好" * 5000, "a"]])
def test_edges(texts):
    assert_same_tokens(texts)


def test_words_with_one_hash_stay_apart():
    points = np.array(["ab ba a ab abc ba"]).view(np.uint32)
    spans = np.array([[0, 2], [3, 5], [6, 7], [8, 10], [11, 14], [15, 17]])
    codes, spelling = factorise(points, spans, np.uint64(0))
    assert codes.tolist() == [0, 1, 2, 0, 3, 1]
    assert "".join(map(chr, spelling)) == "ab ba a abc "


@pytest.mark.parametrize("binary", [False, True])
@pytest.mark.parametrize("form", ["list", "pandas", "polars", "token lists"])
def test_models_agree(monkeypatch, form, binary):
    rng = np.random.default_rng(0)
    texts = [text.encode(errors="ignore").decode() for text in random_texts(rng, 300)]
    texts[3], y = None, rng.integers(3, size=300)
    X = {
        "list": texts,
        "pandas": pd.DataFrame({"note": texts}),
        "polars": pl.DataFrame({"note": texts}),
        "token lists": [["As", "is"], *texts[1:]],
    }[form]
    answers = []
    for characters in (np.inf, 0):
        monkeypatch.setattr(table, "KERNEL_CHARACTERS", characters)
        model = bnb.NaiveBayes(bnb.Text(binary=binary)).fit(X[:250], y[:250])
        answers.append(np.vstack([model.predict_proba(X), model.loo_proba(X[:250], y[:250])]))
    close(*answers, 1e-10)


def test_polars_texts_that_seldom_repeat():
    texts, y = [None, *(f"w{row} w{row % 3} é" for row in range(600))], np.arange(601) % 2
    frames = [library.DataFrame({"note": texts}) for library in (pd, pl)]
    close(*(bnb.NaiveBayes().fit(X, y).predict_proba(X) for X in frames), 1e-12)


def test_the_whole_input_decides_for_its_blocks():
    whole = table.ArrayTable(np.full((40_000, 1), "word " * 6, dtype=object))
    assert whole.rows(slice(0, 100)).rows(slice(0, 2)).has_much_text(0)
    assert not table.ArrayTable(whole.data[:100]).has_much_text(0)


def test_little_text_does_not_load_numba():
    program = """
import sys, bayesnb as bnb
texts = ["很好 good food", "bad and cold"] * 3000
bnb.NaiveBayes().fit(texts, [0, 1] * 3000).predict_proba(texts)
print("numba" in sys.modules)
"""
    assert subprocess.check_output([sys.executable, "-c", program], text=True).strip() == "False"
