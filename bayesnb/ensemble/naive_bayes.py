"""Naive Bayes with the families that the data choose, and beside it the columns of an expert."""

from collections.abc import Iterator
from dataclasses import replace

import numpy as np

from bayesnb.calibration.members import Member
from bayesnb.calibration.sources import TermScores
from bayesnb.calibration.weights import HELD, SourceScores
from bayesnb.ensemble.training import SMOOTHING, Candidate, Outcome, Scored, Training
from bayesnb.families import Cells, Term, by_family
from bayesnb.priors.estimates import BAYES
from bayesnb.selection.search import choose_families

# A bound on time: with more columns than this, each keeps the family that it came with.
MOST_SEARCHED_COLUMNS = 1000


def fit_members(training: Training) -> Iterator[Outcome]:
    source, scores = _left_out(_chosen_terms(training), training)
    totals = training.target.totals()
    yield Scored(*Member.of_terms("naive Bayes", source, scores, training.truth, totals))
    if training.experts:
        yield _expert(training)


def _chosen_terms(training: Training) -> list[Term]:
    """Choose the inferred columns' families afresh, and count each text's words by presence too."""
    table, target = training.table, training.target
    free = [t for t in training.terms if not t.has_length and training.inferred >= set(t.columns)]
    if sum(len(term.columns) for term in free) > MOST_SEARCHED_COLUMNS:
        free = []
    families = {column: term.family for term in free for column in term.columns}
    chosen = choose_families(table, target, families, SMOOTHING)
    families |= {column: choice.family for column, choice in chosen.items()}
    terms = [term for term in training.terms if term not in free]
    terms += [term for group in by_family(families) for term in training.trials.fit(*group)]
    return terms + [
        replace(term, family=replace(term.family, binary=True)).observe(table, target)
        for term in training.terms
        if term.cells is Cells.TEXTS and not term.family.binary
    ]


def _expert(training: Training) -> Scored:
    """Add up the expert's evidence with every weight held at 1. The stack may weigh the sum."""
    source, scores = _left_out(training.experts, training)
    ones = np.ones(scores.values.shape[2])
    prior = np.log(ones), ones, HELD
    flat = np.zeros(training.target.n_classes)
    member, logs = Member.fit("expert's priors", source, scores, training.truth, flat, *prior)
    return Scored(member, logs, learned=False)


def _left_out(terms: list[Term], training: Training) -> tuple[TermScores, SourceScores]:
    source = TermScores.of(terms, BAYES, training.target.n_classes)
    return source, source.left_out_scores(training.table, training.target, training.rows)


CANDIDATE = Candidate(fit_members)
