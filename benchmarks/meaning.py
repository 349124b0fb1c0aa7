"""What an encoder adds to AutoBayes on text with few labels."""

import time

import numpy as np
import pandas as pd
import protocol
from timing import heading, line

import bayesnb as bnb

ENGLISH = "sentence-transformers/all-MiniLM-L6-v2"
MULTILINGUAL = "sentence-transformers/paraphrase-multilingual-MiniLM-L12-v2"


def scores(model, X, y):
    """Give the accuracy, the log loss and the coverage of 90% sets."""
    proba, truth = model.predict_proba(X), (np.arange(len(y)), model.classes_.searchsorted(y))
    covered = model.predict_set(X)[truth].mean()
    return np.mean(proba.argmax(axis=1) == truth[1]), -np.log(proba[truth]).mean(), covered


def compare(name, X, y, n, encoder):
    found = []
    for seed in protocol.SEEDS:
        train, labels, *test = protocol.split(X, y, n or 1000, seed)
        models = bnb.AutoBayes(bnb.Text()), bnb.AutoBayes(bnb.Text(), encoder=encoder)
        rows = (train, labels) if n else ([], [], np.unique(y))
        found.append([scores(model.partial_fit(*rows), *test) for model in models])
    words, both = np.mean(found, axis=0)
    cells = (f"{accuracy:.2f} / {loss:.3f}" for accuracy, loss, _ in (words, both))
    line(name, n, *cells, f"{both[1] / words[1]:.2f}", f"{both[2]:.2f}")


def banking(folder):
    table = pd.read_csv(folder / "intents" / "banking77.csv.gz").drop_duplicates("text")
    return table["text"], table["class"].to_numpy(object)


def quality(folder):
    heading("Accuracy / log loss", "Labels", "Words", "With the encoder", "Ratio", "Sets cover")
    for n in (0, 230, 800):
        compare("banking77", *banking(folder), n, ENGLISH)
    for name, X, y in protocol.data_sets(folder, "text"):
        is_chinese = X["text"].str.contains("[一-鿿]").mean() > 0.5
        for n in (100, 300):
            compare(name, X["text"], y, n, MULTILINGUAL if is_chinese else ENGLISH)


def speed(folder):
    from sentence_transformers import SentenceTransformer

    X, y, new, labels = protocol.split(*banking(folder), 800, 3)
    peer = SentenceTransformer(ENGLISH)
    bnb.AutoBayes(encoder=ENGLISH).fit(new[:100], labels[:100])  # This loads the model.
    times = [time.process_time()]
    for work in (bnb.AutoBayes(encoder=ENGLISH).fit, bnb.AutoBayes().fit, None):
        work(X, y) if work else peer.encode(X.tolist())
        times.append(time.process_time())
    both, words, encoding = np.diff(times)
    print(f"\nA fit of 800 texts ÷ (encoding + a fit with none): {both / (words + encoding):.2f}")


if __name__ == "__main__":
    protocol.run_parts(__doc__, speed, quality)
