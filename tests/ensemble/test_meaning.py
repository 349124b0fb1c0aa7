"""The member that reads texts by their meaning, on a toy encoder and on a real one."""

import pickle
import sys
import warnings
from collections import Counter

import numpy as np
import pandas as pd
import pytest
from sklearn.base import clone
from sklearn.metrics import log_loss
from support import close

import bayesnb as bnb
from bayesnb.ensemble.meaning import MeaningScores
from bayesnb.tables import encoders
from bayesnb.tables.target import Target

TOPICS = ["fruit", "sport", "weather"]
REAL = "sentence-transformers/all-MiniLM-L6-v2"


def toy(texts):
    """Every word, such as fruit17, lies near the axis of the topic that it starts with."""

    def vector(word):
        near = [word.startswith(topic) for topic in TOPICS] + [0] * 13
        return near + np.random.default_rng(list(word.encode())).normal(0, 0.4, 16) * (
            word not in TOPICS
        )

    return [sum(map(vector, text.split())) for text in texts]


def draw(rows, seed):
    """No word comes twice, so counting words teaches nothing."""
    rng = np.random.default_rng(seed)
    y = np.resize(TOPICS, rows)
    return [" ".join(f"{t}{n}" for n in rng.integers(10**9, size=3)) for t in y], y


NEW, TRUTH = draw(90, 99)
pytestmark = pytest.mark.filterwarnings("error::UserWarning")


def test_it_goes_from_names_alone_to_rows_with_narrowing_intervals():
    model = bnb.AutoBayes(encoder=toy).partial_fit([], [], classes=TOPICS)
    assert model.score(NEW, TRUTH) > 0.9
    first = model.predict_uncertainty(NEW)
    later = model.partial_fit(*draw(90, 0)).predict_uncertainty(NEW)
    assert log_loss(TRUTH, later.proba) < log_loss(TRUTH, first.proba)
    assert np.mean(later.upper - later.lower) < np.mean(first.upper - first.lower)
    assert np.ptp([first.lower, first.upper], axis=0).max(axis=1).min() > 0.1


def test_descriptions_stand_for_names_that_say_nothing():
    frame = pd.DataFrame({"note": NEW})
    model = bnb.AutoBayes(encoder=toy, descriptions=dict(enumerate(TOPICS)))
    assert model.partial_fit(frame[:0], [], [0, 1, 2]).score(frame, np.arange(90) % 3) > 0.9
    with pytest.raises(ValueError, match="Give descriptions"):
        bnb.AutoBayes(encoder=toy).partial_fit([], [], [0, 1, 2])


@pytest.mark.parametrize("names", [[0, 1, 2], ["sport", "weather", "fruit"]], ids=["0", "wrong"])
def test_rows_overrule_names_that_are_useless_or_wrong(names):
    model = bnb.AutoBayes(encoder=toy).fit(draw(60, 0)[0], np.resize(names, 60))
    assert model.score(NEW, np.resize(names, 90)) > 0.9


def test_a_class_with_a_name_and_no_rows_is_predicted():
    X, y = draw(30, 0)
    seen = y != "weather"
    model = bnb.AutoBayes(encoder=toy).partial_fit(np.array(X)[seen], y[seen], classes=TOPICS)
    assert np.mean(model.predict(NEW)[TRUTH == "weather"] == "weather") > 0.5


@pytest.mark.parametrize("rows", [1, 3])
def test_the_first_labels_of_one_class_do_not_undo_the_names(rows):
    model = bnb.AutoBayes(encoder=toy).partial_fit(
        draw(9, 0)[0][::3][:rows], ["fruit"] * rows, TOPICS
    )
    assert model.score(NEW, TRUTH) > 0.9


def test_one_text_a_class_is_not_taken_for_an_id():
    X, _ = draw(30, 0)
    assert bnb.AutoBayes(encoder=toy).fit(X, np.arange(30)).score(X, np.arange(30)) > 0.9


def test_left_out_scores_are_those_of_a_refit():
    X, y = draw(12, 0)
    texts, target = np.array(X, object), Target(np.array(TOPICS), np.arange(12) % 3)
    source, left_out = MeaningScores.fit(0, encoders.text_encoder(toy), texts, target, None)
    points = source.encoder.vectors(X)
    distances = np.linalg.norm(points[:, None] - points, axis=2) * source.process.sharpness**0.5
    kernel = (1 + distances) * np.exp(-distances) + 1
    names = source.encoder.vectors(TOPICS)
    prior = points @ (names - names.mean(axis=0)).T
    residuals = (y[:, None] == TOPICS) - prior
    for row in range(12):
        rest = np.arange(12) != row
        covariance = kernel[rest][:, rest] + np.diag(source.process.noise[rest])
        expected = prior[row] + kernel[row, rest] @ np.linalg.solve(covariance, residuals[rest])
        close(left_out[row, :, 0], expected, 1e-6)  # The classes are even, so nothing is shrunk.
        sums = 2 * names + (y[rest, None] == TOPICS).T @ points[rest]
        close(left_out[row, :, 1], sums @ points[row] / np.linalg.norm(sums, axis=1), 1e-6)


def test_each_distinct_text_is_encoded_once_and_in_batches():
    calls = []

    def counting(texts):
        calls.append(texts)
        return toy(texts)

    (X, y), more = draw(300, 0), draw(9, 1)
    model = bnb.AutoBayes(encoder=counting).fit(X * 2, np.tile(y, 2)).partial_fit(*more)
    model.predict_uncertainty(NEW * 2)
    model.explain(NEW[:3])
    assert set(Counter(text for call in calls for text in call).values()) == {1}
    assert len(calls) == 4


def test_reasons_have_words_and_one_line_for_the_meaning():
    X, y = draw(45, 0)
    frame = pd.DataFrame({"note": [f"{x} {t[0]}code" for x, t in zip(X, y, strict=True)]})
    model = bnb.AutoBayes(encoder=toy).fit(frame.assign(n=np.arange(45.0)), y)
    new = pd.DataFrame({"note": [f"{NEW[0]} fcode", None, " "], "n": 3})
    lines = model.explain(new, "fruit", "sport")
    close(lines.groupby("row")["log_odds"].sum(), -np.diff(model.predict_log_proba(new))[:, 0])
    meaning = lines[lines["value"] == "(meaning)"]
    assert meaning[["row", "column"]].to_numpy().tolist() == [[0, "note"]]
    assert meaning["log_odds"].item() > 0 < lines["log_odds"][lines["value"] == "fcode"].item()
    assert model.feature_importances_.argmax() == 0


@pytest.mark.parametrize("rows", [0, 30])
def test_a_function_is_passed_again_and_a_changed_one_is_refused(rows, tmp_path):
    model = bnb.AutoBayes(encoder=toy).partial_fit(*draw(rows, 0), classes=TOPICS)
    model.save(path := tmp_path / "model.bnb")
    with pytest.raises(ValueError, match=r"^This model's.*load\(path, encoder="):
        bnb.load(path)
    for same in (bnb.load(path, encoder=toy), pickle.loads(pickle.dumps(model))):
        close(same.predict_proba(NEW), model.predict_proba(NEW))
    for changed in (
        lambda texts: np.flip(toy(texts), 1),
        lambda texts: np.array(toy(texts))[:, 1:],
    ):
        with pytest.raises(ValueError, match="encoder has changed"):
            bnb.load(path, encoder=changed).predict(NEW)


def test_a_named_encoder_is_not_touched_by_load_and_says_what_to_install(tmp_path, monkeypatch):
    with monkeypatch.context() as patch:
        patch.setattr(encoders.TextEncoder, "_in_pieces", lambda self, texts: toy(texts))
        bnb.AutoBayes(encoder="some/model").fit(*draw(30, 0)).save(tmp_path / "model.bnb")
    encoders._shared.cache_clear()
    monkeypatch.setitem(sys.modules, "sentence_transformers", None)
    model = bnb.load(tmp_path / "model.bnb")
    assert clone(model).encoder == "some/model"
    with pytest.raises(ImportError, match=r"pip install .*\[encoders\]"):
        model.predict(NEW)


@pytest.mark.parametrize(
    ("settings", "error", "message"),
    [
        ({"encoder": 3}, TypeError, "encoder must be the name"),
        ({"encoder": lambda texts: np.ones(len(texts))}, ValueError, "a row of numbers for each"),
        ({"encoder": lambda texts: np.full((len(texts), 2), np.nan)}, ValueError, "NaN"),
        ({"descriptions": {"fruit": "apples"}}, ValueError, "give encoder too"),
        ({"encoder": toy, "descriptions": ["apples"]}, TypeError, "must be a dict"),
        ({"encoder": toy, "descriptions": {"fruit": 1}}, TypeError, "must be a text"),
        ({"encoder": toy, "descriptions": {"frut": "apples"}}, UserWarning, "frut"),
        ({"encoder": toy, "features": bnb.Categorical()}, UserWarning, "encoder is not used"),
    ],
)
def test_mistakes_are_named(settings, error, message):
    with pytest.raises(error, match=message):
        bnb.AutoBayes(**settings).fit(*draw(9, 0))


@pytest.mark.slow
def test_a_real_encoder(tmp_path):
    library = pytest.importorskip("sentence_transformers", reason="needs bayesnb[encoders]")
    warnings.simplefilter("default")
    library.SentenceTransformer(REAL).save(str(folder := tmp_path / "encoder"))
    model = bnb.AutoBayes(encoder=folder).partial_fit([], [], ["card_delivery", "exchange_rate"])
    texts = ["My card hasn't come", "How many euros do I get for a pound?"]
    assert model.predict(texts).tolist() == ["card_delivery", "exchange_rate"]

    # What follows the model's last token still counts.
    long = [f"{'The sky was grey. ' * 60}{text * 40}" for text in texts]
    assert model.predict(long).tolist() == ["card_delivery", "exchange_rate"]

    model.save(tmp_path / "model.bnb")
    close(bnb.load(tmp_path / "model.bnb").predict_proba(texts), model.predict_proba(texts), 1e-4)
    changed = library.SentenceTransformer(REAL)
    next(changed.parameters()).data.mul_(-1)
    changed.save(str(folder))
    with pytest.raises(ValueError, match="encoder has changed"):
        bnb.load(tmp_path / "model.bnb").predict(texts)

    modules = folder / "modules.json"
    modules.write_text(modules.read_text().replace('"sentence_transformers.', '"own_code.'))
    with pytest.raises(ValueError, match="need no code of its own"):
        bnb.AutoBayes(encoder=folder).fit(texts, [0, 1])
