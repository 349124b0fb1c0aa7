"""Raw text, fit and then predict_proba, against CountVectorizer with MultinomialNB."""

from functools import partial

import pandas as pd
import polars as pl
from protocol import arguments
from sklearn.feature_extraction.text import CountVectorizer
from sklearn.naive_bayes import MultinomialNB
from sklearn.pipeline import make_pipeline
from timing import best_times, heading, line

import bayesnb as bnb

SETS = [("sms-spam", 10, {}), ("waimai-10k", 4, {"analyzer": "char", "ngram_range": (1, 2)})]
FORMS = {
    "list": list,
    "pandas": lambda texts: pd.DataFrame({"text": texts}),
    "Polars": lambda texts: pl.DataFrame({"text": texts}),
}


def fit_and_predict(model, X, y):
    return model.fit(X, y).predict_proba(X)


def race(name, texts, y, options):
    peer = make_pipeline(CountVectorizer(**options), MultinomialNB())
    theirs, *ours = best_times(
        partial(fit_and_predict, peer, texts, y),
        *(partial(fit_and_predict, bnb.NaiveBayes(), form(texts), y) for form in FORMS.values()),
    )
    line(name, f"{theirs * 1e3:.0f} ms", *(f"{t / theirs:.2f} ({t * 1e3:.0f} ms)" for t in ours))


if __name__ == "__main__":
    folder = arguments(__doc__).parse_args().data
    heading("Time ÷ the pipeline's", "Pipeline", *FORMS)
    for name, copies, options in SETS:
        table = pd.read_csv(folder / "text" / f"{name}.csv.gz", dtype=str, keep_default_na=False)
        texts, y = table["text"].tolist() * copies, table["class"].tolist() * copies
        race(f"{name} × {copies}", texts, y, options)
        # With its row's number, no text is the same as another.
        race("The same, numbered", [f"{t} {row}" for row, t in enumerate(texts)], y, options)
