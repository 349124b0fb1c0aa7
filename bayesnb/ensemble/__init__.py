"""Fit each member of AutoBayes that suits a table, and stack them.

To add a member, write a file that ends in a `Candidate`, list it in `CANDIDATES`, and give what it
learns a record in storage/records.py.
"""

from typing import Any

import numpy as np

from bayesnb.calibration import Fitted, mean_log_loss
from bayesnb.calibration.members import Member, Stack
from bayesnb.calibration.weights import SourceScores, Spreads
from bayesnb.ensemble import (
    boosting,
    character_grams,
    forest,
    gaussian_process,
    meaning,
    naive_bayes,
)
from bayesnb.ensemble.training import Outcome, Scored, Training, Unsuited
from bayesnb.state import State
from bayesnb.support.numerics import log_softmax
from bayesnb.support.progress import progress
from bayesnb.tables import Columns, Table
from bayesnb.tables.target import Target

# They draw from one generator in this order, so a new one goes last.
CANDIDATES = [
    naive_bayes.CANDIDATE,
    forest.CANDIDATE,
    gaussian_process.CANDIDATE,
    character_grams.CANDIDATE,
    boosting.CANDIDATE,
    meaning.CANDIDATE,
]
# The prior on the members' weights is tuned, not derived. The figures are changes in the log loss
# on the tables of benchmarks/quality.py.
# The learned members' weights start out adding up to 1 / SHRINKAGE. Using 1 changes under 0.4%.
SHRINKAGE = 1.04
# The deviation of a log weight grows with √rows, since few rows cannot tell the members apart.
# Holding it at the least costs 10% at 1,000 rows, and at the most 1.5% at 50 rows.
LEAST_SPREAD, MOST_SPREAD = 0.3, 1.2
ROOT_ROWS_A_SPREAD = 24


def fit_stack(
    state: State,
    inferred: Columns,
    table: Table,
    target: Target,
    rng: np.random.Generator,
    *of_texts: Any,
) -> Fitted:
    """Weigh the members by their left-out scores. The `inferred` columns may get new families.

    `of_texts` are the encoder and the classes' descriptions.
    """
    limits = [each.most_rows(target.n_classes) for each in CANDIDATES if each.most_rows]
    training = Training(state.terms, inferred, table, target, rng, limits, *of_texts)
    outcomes: list[Outcome] = []
    with progress("Fitting AutoBayes", table.n_rows >= boosting.FEWEST_ROWS) as show:
        for done, candidate in enumerate(CANDIDATES):
            show(done / len(CANDIDATES))
            outcomes += candidate.fit(training)
    suited = [outcome for outcome in outcomes if isinstance(outcome, Scored)]
    truth = training.truth

    # The learned members share one vote, and an expert's evidence comes on top in full.
    learned = np.array([each.learned for each in suited], float)
    votes = np.array([each.votes for each in suited])
    centre = np.log(votes / (votes @ learned * SHRINKAGE)) * learned
    spread = min(MOST_SPREAD, LEAST_SPREAD + truth.totals().sum() ** 0.5 / ROOT_ROWS_A_SPREAD)
    stack, logs = Member.fit(
        "stack",
        Stack(tuple(each.member for each in suited)),
        SourceScores.plain(np.stack([each.left_out for each in suited], axis=2)),
        truth,
        np.zeros(target.n_classes),
        centre,
        np.ones(len(suited)),
        Spreads(temperature=0.15, weight=spread, offset=0.5),
        learned,
    )
    notes = tuple(_note(outcome, truth) for outcome in outcomes)
    prior = log_softmax(np.log1p(target.totals()), axis=0)
    return Fitted(stack, logs, truth, prior, notes, training.rows)


def _note(outcome: Outcome, truth: Target) -> tuple[str, float, str]:
    """Give a line of the summary: a name, with its log loss or the reason why it has none."""
    if isinstance(outcome, Unsuited):
        return outcome.name, np.nan, outcome.reason
    return outcome.member.name, mean_log_loss(outcome.left_out, truth), ""
