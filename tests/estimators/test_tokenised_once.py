"""Splitting is most of what a text costs, so a call splits each text once."""

from collections import Counter

import numpy as np
import pandas as pd
import pytest

import bayesnb as bnb
from bayesnb.tables.documents import TOKENIZERS

MODELS = {
    "NaiveBayes": bnb.NaiveBayes,
    "map": lambda features: bnb.NaiveBayes(features, estimate="map"),
    "Calibrated": lambda features: bnb.Calibrated(bnb.NaiveBayes(features)),
    "AutoBayes": bnb.AutoBayes,
}
CALLS = {
    "fit": lambda model, X, y: model.fit(X, y),
    "weighted fit": lambda model, X, y: model.fit(X, y, np.arange(len(y)) % 3 + 1),
    "predict": lambda model, X, y: model.predict(X),
    "predict_uncertainty": lambda model, X, y: model.predict_uncertainty(X, draws=5),
    "explain": lambda model, X, y: model.explain(X, draws=5),
}
PAIRS = [(m, call) for m in MODELS for call in CALLS if (m, call) != ("AutoBayes", "explain")]


def distinct_texts(rows):
    rng, y = np.random.default_rng(0), np.arange(rows) % 2
    notes = [f"row{n} w{k} w{rng.integers(5)}" for n, k in enumerate(y)]
    return pd.DataFrame({"note": notes, "size": rng.normal(y)}), y


@pytest.fixture
def splits(monkeypatch):
    """How often the default tokenizer has been given each text."""
    seen = Counter()
    monkeypatch.setitem(TOKENIZERS, max(TOKENIZERS), lambda t: seen.update([t]) or t.split())
    return seen


@pytest.mark.parametrize(("name", "call"), PAIRS)
def test_each_text_is_tokenised_once_a_call(splits, name, call):
    X, y = distinct_texts(40)
    model = MODELS[name]({"note": bnb.Text()}).fit(X, y)
    splits.clear()
    CALLS[call](model, X, y)
    assert splits == Counter(X["note"])


@pytest.mark.parametrize("call", ["fit", "predict", "predict_uncertainty"])
def test_only_a_few_texts_of_a_long_table_are_split_again(splits, call):
    """The warning about unseen words looks at a sample of fixed size, across all the blocks."""
    X, y = distinct_texts(12_000)
    model = bnb.NaiveBayes({"note": bnb.Text()}).fit(X, y)
    splits.clear()
    CALLS[call](model, X, y)
    assert len(splits) == len(y)
    assert splits.total() <= len(y) + 25
