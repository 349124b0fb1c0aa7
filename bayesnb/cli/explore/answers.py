"""What one model says of each row: probabilities, the clues' shares, and decisions."""

import math
from typing import Any

import numpy as np
import pandas as pd

from bayesnb.cli.console import cell_text
from bayesnb.cli.explore.lesson import STRENGTHS, Lesson
from bayesnb.estimators.access import state_of
from bayesnb.estimators.naive import NaiveBayes
from bayesnb.families.gaussian import GaussianTerm
from bayesnb.families.multinomial import LENGTH_LINE
from bayesnb.families.text import TextTerm
from bayesnb.models.state import State
from bayesnb.priors.estimates import BAYES, MAP, MLE
from bayesnb.results.decision import least_risk
from bayesnb.results.explanation import plain_value, rivals
from bayesnb.support.numerics import Array
from bayesnb.tables.table import Table

ESTIMATES = (MLE, MAP, BAYES)
CI_PROB = 0.9
COSTS = (0.02, 0.05, 0.1, 0.2, 0.5, 1, 2, 5, 10, 20, 50)
MOST_SHARES = 10
DECIMALS = 5
# In log odds: a number that pulls harder than this distracts from a zero count.
MILD_SHARE = 1

# A column's position, and its cell or word. Each has a log score by (estimate, class).
Clues = dict[tuple[int, Any], Array]


def clues_of(state: State, table: Table) -> list[Clues]:
    """Score each row's filled cells and then its known words, in the order of the columns."""
    rows: list[Clues] = [{} for _ in range(table.n_rows)]
    places = {name: j for j, name in enumerate(state.schema.columns)}
    for term in state.terms:
        for e, estimate in enumerate(ESTIMATES):
            for i, name, value, score in zip(*term.shares(table, estimate), strict=True):
                if (value := plain_value(value)) is not None:
                    key = places[term.line_names[name]], value
                    rows[i].setdefault(key, np.zeros((len(ESTIMATES), len(score))))[e] = score
    texts = _positions(state, TextTerm)
    return [
        dict(sorted(clues.items(), key=lambda item: (item[0][0] in texts, item[0][0])))
        for clues in rows
    ]


def _positions(state: State, kind: type) -> set[int]:
    names = {name for term in state.terms for name in term.columns if isinstance(term, kind)}
    return {j for j, name in enumerate(state.schema.columns) if name in names}


def clue_name(column: Any, value: Any, is_word: bool) -> str:
    if not is_word:
        return f"{cell_text(column)} = {cell_text(value)}"
    if value == LENGTH_LINE:
        return f"the length of {cell_text(column)}"
    return f"“{cell_text(value)}” in {cell_text(column)}"


class Answers:
    """Answers refer by position to `clues` and `decisions`, which repeat from model to model."""

    def __init__(self, rows: pd.DataFrame) -> None:
        self._rows = rows
        self.clues = {"how common each class is": 0, "all the other clues": 1}
        self.decisions: dict[str, int] = {}
        self.words, self.numbers = set[int](), set[int]()

    def of(self, model: NaiveBayes) -> list[dict[str, Any]]:
        state, rows = state_of(model), self._rows
        table = state.read(rows, type(model).__name__)
        logs = np.stack(
            [model.set_params(estimate=e.name).predict_log_proba(rows) for e in ESTIMATES], axis=1
        )
        doubt = model.predict_uncertainty(rows, CI_PROB)
        two = len(model.classes_) == 2
        pairs = rivals(logs[:, -1], 1 if two else None, None).T
        priors = np.array([state.log_prior(estimate) for estimate in ESTIMATES])
        texts, numbers = _positions(state, TextTerm), _positions(state, GaussianTerm)
        proba, decisions, answers = _rounded(logs), _decisions(np.exp(logs)), []
        for i, clues in enumerate(clues_of(state, table)):
            names = [clue_name(rows.columns[j], v, j in texts) for j, v in clues]
            ids = [0, *(self.clues.setdefault(name, len(self.clues)) for name in names)]
            for kept, columns in (self.words, texts), (self.numbers, numbers):
                kept.update(ids[c] for c, (j, _) in enumerate(clues, 1) if j in columns)
            scores = np.array([priors, *clues.values()])
            zeros = np.isneginf(scores[:, 0]).T
            answers.append(
                {
                    "proba": proba[i].tolist(),
                    "lower": doubt.lower[i].round(DECIMALS).tolist(),
                    "upper": doubt.upper[i].round(DECIMALS).tolist(),
                    # For each class, the first clue to which MLE gives a probability of 0.
                    "zeros": [ids[each.argmax()] if each.any() else None for each in zeros],
                    "pair": pairs[i].tolist(),
                    **_shares(ids, scores, pairs[i]),
                    "decisions": self.decisions.setdefault(decisions[i], len(self.decisions)),
                }
            )
        return answers


def _rounded(logs: Array) -> Array:
    """Round probabilities, but keep 0 and 1 for what is impossible and what is certain."""
    step, impossible = 10.0**-DECIMALS, np.isneginf(logs)
    certain = (~impossible).sum(axis=-1, keepdims=True) == 1
    return np.where(impossible | certain, ~impossible, np.exp(logs).clip(step, 1 - step)).round(
        DECIMALS
    )


def _shares(ids: list[int], scores: Array, pair: Array) -> dict[str, Any]:
    """Split the log odds as `explain` does, and gather the weakest clues into one line."""
    with np.errstate(invalid="ignore"):
        odds = scores[..., pair[0]] - scores[..., pair[1]]
        lines = list(zip(ids, odds, strict=True))
        if len(lines) > MOST_SHARES + 2:
            strengths = np.abs(odds[:, -1])
            # The first zero of each class is what the page's headline names.
            for zeros in np.isneginf(scores[:, 0, pair]).T:
                strengths[np.flatnonzero(zeros)[:1]] = np.inf
            ranked = 1 + np.argsort(-strengths[1:], kind="stable")
            kept, rest = ranked[:MOST_SHARES], ranked[MOST_SHARES:]
            lines = [lines[0], *(lines[j] for j in kept), (1, odds[rest].sum(axis=0))]
        total = odds.sum(axis=0)
    return {"shares": [[j, *_for_json(shares)] for j, shares in lines], "total": _for_json(total)}


def _for_json(values: Array) -> list[float | str]:
    """JSON has no infinity, so those go as the text that JavaScript's Number reads."""
    names = {"inf": "Infinity", "-inf": "-Infinity", "nan": "NaN"}
    return [round(v, 2) if math.isfinite(v) else names[str(v)] for v in values.tolist()]


def _decisions(proba: Array) -> list[str]:
    """Spell each row's decisions as digits, by (costly class, estimate, cost)."""
    n_rows, _, n_classes = proba.shape
    classes = np.arange(n_classes)
    chosen = np.empty((n_rows, n_classes, len(ESTIMATES), len(COSTS)), int)
    for k in classes:
        for c, cost in enumerate(COSTS):
            loss = (1 - np.eye(n_classes)) * np.where(classes == k, cost, 1)[:, None]
            action = least_risk(proba.reshape(-1, n_classes), loss, classes).action
            chosen[:, k, :, c] = action.reshape(n_rows, -1)
    return ["".join(map(str, row.ravel().tolist())) for row in chosen]


def opening(lesson: Lesson, fits: list[list[dict[str, Any]]], answers: Answers) -> dict[str, int]:
    """Open where MLE rules out a class that Bayes finds likely, or else where they differ most.

    `fits` is by size and strength. The example tells more if the zero is a cell's and not a word's,
    and nothing else is extreme; then if that class is the true one, the row is full, and every
    class has several rows.
    """
    strength = STRENGTHS.index(1)
    filled = lesson.rows.notna().sum(axis=1).tolist()
    class_counts = [lesson.class_counts(size) for size in lesson.sizes]

    def interest(place: tuple[int, ...]) -> tuple[float, ...]:
        size, row, k = place
        answer = fits[size][strength]["answers"][row]
        mle, mode, bayes = (proba[k] for proba in answer["proba"])
        zero = answer["zeros"][k]
        ruled_out = mle == 0 and zero is not None and bayes > 0.05
        pulls = [shares for clue, *shares in answer["shares"] if clue in answers.numbers]
        return (
            ruled_out,
            ruled_out and zero not in answers.words,
            all(0.1 < p < 0.9 for p in (mode, bayes)),
            all(abs(float(share)) < MILD_SHARE for shares in pulls for share in shares),
            not lesson.truths or lesson.truths[row] == lesson.classes[k],
            filled[row] if lesson.choices else 0,
            (bayes - mle) * math.log(1 + min(*class_counts[size], 10)),
        )

    size, row, k = max(np.ndindex(len(fits), len(filled), len(lesson.classes)), key=interest)
    return {
        "size": size,
        "strength": strength,
        "row": row,
        "costly": k,
        "cost": COSTS.index(1),
    }
