"""What one model says of each row: probabilities, and the clues' shares."""

import math
from typing import Any

import numpy as np
import pandas as pd

from bayesnb import NaiveBayes
from bayesnb.cli.pages import cell_text
from bayesnb.cli.pages.lesson import STRENGTHS, Lesson
from bayesnb.estimators.access import state_of
from bayesnb.explain import plain_value, rivals
from bayesnb.families.dirichlet.multinomial import LENGTH_LINE
from bayesnb.families.dirichlet.text import TextTerm
from bayesnb.priors.estimates import BAYES, MAP, MLE
from bayesnb.state import State
from bayesnb.support.numerics import Array
from bayesnb.tables import Table

ESTIMATES = (MLE, MAP, BAYES)
CI_PROB = 0.9
COSTS = (0.02, 0.05, 0.1, 0.2, 0.5, 1, 2, 5, 10, 20, 50)
# These keep the page legible and its file small.
MOST_SHARES = 10
DECIMALS = 6
# Of the opening view: a class needs three rows to have a spread worth the name, and a
# probability must change by five points for its bar to be seen to move.
ENOUGH_ROWS, VISIBLE_CHANGE = 3, 0.05

# A column's position, and its cell or word. Each has a log score by (estimate, class).
Clues = dict[tuple[int, Any], Array]


def clues_of(state: State, table: Table) -> list[Clues]:
    """Score each row's filled cells and then its known words, in the order of the columns."""
    rows: list[Clues] = [{} for _ in range(table.n_rows)]
    places = {name: j for j, name in enumerate(state.schema.columns)}
    for term in state.terms:
        for e, estimate in enumerate(ESTIMATES):
            for i, column, value, score in zip(*term.lines(table, estimate), strict=True):
                if (value := plain_value(value)) is not None:
                    key = places[column], value
                    rows[i].setdefault(key, np.zeros((len(ESTIMATES), len(score))))[e] = score
    texts = _text_terms(state)
    return [
        dict(sorted(clues.items(), key=lambda item: (item[0][0] in texts, item[0][0])))
        for clues in rows
    ]


def _text_terms(state: State) -> dict[int, TextTerm]:
    position = state.schema.columns.index
    return {position(term.columns[0]): term for term in state.terms if isinstance(term, TextTerm)}


def repeats_of(state: State, table: Table) -> list[dict[str, int]]:
    """Count the words that each row has more than once, by the name of their clue."""
    rows: list[dict[str, int]] = [{} for _ in range(table.n_rows)]
    for term in _text_terms(state).values():
        lines = term.label_lines(table, term.encoded(table).data)
        for i, column, word, times in zip(*lines, strict=True):
            if times > 1:
                rows[i][clue_name(column, word, True)] = int(times)
    return rows


def clue_name(column: Any, value: Any, is_word: bool) -> str:
    if not is_word:
        return f"{cell_text(column)} = {cell_text(value)}"
    if value == LENGTH_LINE:
        return f"the length of {cell_text(column)}"
    return f"“{cell_text(value)}” in {cell_text(column)}"


class Answers:
    """Answers refer by position to `clues`, which repeat from model to model."""

    def __init__(self, rows: pd.DataFrame) -> None:
        self._rows = rows
        self.clues = {"how common each class is": 0, "all the other clues": 1}
        self.words = set[int]()
        # For each row, the clues that have been blamed for a zero.
        self.blamed = [set[str]() for _ in range(len(rows))]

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
        texts, proba, answers = _text_terms(state), _rounded(logs), []
        for i, clues in enumerate(clues_of(state, table)):
            names = [clue_name(rows.columns[j], v, j in texts) for j, v in clues]
            ids = [0, *(self.clues.setdefault(name, len(self.clues)) for name in names)]
            self.words.update(ids[c] for c, (j, _) in enumerate(clues, 1) if j in texts)
            scores = np.array([priors, *clues.values()])
            # For each class, the first clue to which MLE gives a probability of 0. Or else 0.
            zeros = np.isneginf(scores[:, 0]).argmax(axis=0)
            self.blamed[i].update(names[c - 1] for c in zeros if c)
            answers.append(
                {
                    "proba": proba[i].tolist(),
                    "lower": doubt.lower[i].round(DECIMALS).tolist(),
                    "upper": doubt.upper[i].round(DECIMALS).tolist(),
                    "zeros": [ids[c] or None for c in zeros],
                    "pair": pairs[i].tolist(),
                    **_shares(ids, scores, pairs[i], zeros),
                }
            )
        return answers


def _rounded(logs: Array) -> Array:
    """Round probabilities, but keep 0 and 1 for what is impossible and what is certain."""
    step, impossible = 10.0**-DECIMALS, np.isneginf(logs)
    certain = (~impossible).sum(axis=-1, keepdims=True) == 1
    doubtful = np.exp(logs).clip(step, 1 - step).round(DECIMALS)
    return np.where(impossible | certain, ~impossible, doubtful)


def _shares(ids: list[int], scores: Array, pair: Array, zeros: Array) -> dict[str, Any]:
    """Split the log odds as `explain` does, and gather the weakest clues into one line."""
    with np.errstate(invalid="ignore"):
        odds = scores[..., pair[0]] - scores[..., pair[1]]
        lines = list(zip(ids, odds, strict=True))
        if len(lines) > MOST_SHARES + 2:
            strengths = np.abs(odds[:, -1])
            strengths[zeros] = np.inf  # The headline may name any of these.
            ranked = 1 + np.argsort(-strengths[1:], kind="stable")
            kept, rest = ranked[:MOST_SHARES], ranked[MOST_SHARES:]
            lines = [lines[0], *(lines[j] for j in kept), (1, odds[rest].sum(axis=0))]
        total = odds.sum(axis=0)
    return {"shares": [[j, *_for_json(shares)] for j, shares in lines], "total": _for_json(total)}


def _for_json(values: Array) -> list[float | str]:
    """JSON has no infinity, so those go as the text that JavaScript's Number reads."""
    names = {"inf": "Infinity", "-inf": "-Infinity", "nan": "NaN"}
    return [round(v, 2) if math.isfinite(v) else names[str(v)] for v in values.tolist()]


def opening(lesson: Lesson, fits: list[list[dict[str, Any]]], answers: Answers) -> dict[str, int]:
    """Open where the sliders change something, and MLE is at its most misleading.

    `fits` is by size and strength. The costly class is one of Bayes's first two, and the cost
    starts below that at which Bayes chooses it. `interest` lists what matters most first.
    """
    strength = STRENGTHS.index(1)
    filled = lesson.rows.notna().sum(axis=1).tolist()
    class_counts = np.array([lesson.class_counts(size) for size in lesson.sizes])
    # By size, strength, row, estimate and class.
    proba = np.array([[[a["proba"] for a in fit["answers"]] for fit in each] for each in fits])
    mle, bayes = proba[:, strength, :, 0], proba[:, strength, :, -1]
    pairs = np.argsort(-bayes, kind="stable")[..., :2]
    likeliest = np.take_along_axis(bayes, pairs, axis=-1)
    thresholds = likeliest[..., ::-1] / likeliest

    def interest(place: tuple[int, ...]) -> tuple[float, ...]:
        size, row, rank = place
        k, rival = np.roll(pairs[size, row], rank)
        zeros = fits[size][strength]["answers"][row]["zeros"]
        fewest, ruled_out = class_counts[size, [k, rival]].min(), zeros[k] is not None
        changes = np.ptp(bayes[size:, row, k]), np.ptp(proba[size, :, row, -1, k])
        return (
            COSTS[0] < thresholds[place] < COSTS[-1],
            zeros[rival] is None,
            min(changes) > VISIBLE_CHANGE,
            min(fewest, ENOUGH_ROWS),
            ruled_out,
            ruled_out and zeros[k] not in answers.words,
            thresholds[place] > 1,  # The cost can then start at 1.
            ruled_out and mle[-1, row, k] > 0,  # More rows end the zero.
            filled[row] if lesson.choices else lesson.truths[row] == lesson.classes[k],
            (bayes[size, row, k] - mle[size, row, k]) * math.log(1 + min(fewest, 10)),
        )

    size, row, _ = place = max(np.ndindex(pairs.shape), key=interest)
    cost = int(np.clip(np.searchsorted(COSTS, thresholds[place]) - 1, 0, COSTS.index(1)))
    costly = int(pairs[place])
    return {"size": size, "strength": strength, "row": row, "costly": costly, "cost": cost}
