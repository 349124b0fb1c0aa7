"""`--encoder`, with a stand-in for the pretrained model."""

import sys

import pandas as pd
import pytest
from cli_support import refused, run

import bayesnb as bnb
from bayesnb.tables import encoders

FIT = "fit", "data.csv", "--target", "kind", "--out", "model.bnb", "--encoder", "some/model"


@pytest.fixture(autouse=True)
def _messages(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    X, y = bnb.datasets.load_messages()
    pd.DataFrame({"note": X["text"], "kind": y}).to_csv("data.csv", index=False)
    encoders._shared.cache_clear()


@pytest.fixture
def encoded(monkeypatch):
    table, seen = pd.read_csv("data.csv"), []
    first = set(table["note"][table["kind"] == table["kind"][0]])

    def vectors(self, texts):
        seen.extend(texts)
        return [[text in first, text not in first, len(text) / 200] for text in texts]

    monkeypatch.setattr(encoders.TextEncoder, "_in_pieces", vectors)
    return seen


def test_fit_uses_it_and_reasons_name_the_meaning(encoded):
    run(*FIT, "--model", "auto")
    assert bnb.load("model.bnb").encoder == "some/model"
    assert (
        "note has this meaning" in run("predict", "model.bnb", "data.csv", "--reasons", "1").stdout
    )


def test_compare_encodes_each_text_once(encoded):
    run("compare", "data.csv", "--target", "kind", "--encoder", "some/model")
    assert set(pd.read_csv("data.csv")["note"]) <= set(encoded)
    assert len(encoded) == len(set(encoded))


def test_another_model_says_that_it_is_not_used():
    assert "--encoder is not used" in run(*FIT).stderr


def test_without_the_extra_it_says_what_to_install(monkeypatch):
    monkeypatch.setitem(sys.modules, "sentence_transformers", None)
    assert "[encoders]" in refused(*FIT, "--model", "auto")
