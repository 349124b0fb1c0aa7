"""A points card: a sum of one line a column, with all the lines fitted together.

`binning` gives each column more lines than it needs, and `regression` finds their posterior.
`merging` then removes the differences that hardly matter, and the rest are rounded to points.
A merged line is a weighted sum of the first ones, and takes its doubt from theirs.
"""

from collections.abc import Iterator, Mapping, Sequence
from typing import NamedTuple

import numpy as np
from scipy import sparse
from scipy.optimize import brentq
from scipy.special import expit

from bayesnb.families import Cells
from bayesnb.scorecard.binning import Characteristic, spelled
from bayesnb.scorecard.card import Card, Scale, design_matrix, places
from bayesnb.scorecard.merging import Gaps, close_gaps
from bayesnb.scorecard.regression import (
    Posterior,
    Prior,
    fit_lines,
    is_learned,
    left_out_shifts,
    normal_scores,
)
from bayesnb.state import State
from bayesnb.support.checks import shown, warn
from bayesnb.support.numerics import Array
from bayesnb.tables import Column, Table
from bayesnb.tables.spelling import holds_dates
from bayesnb.tables.target import Target

MOST_BINS = 12
# A smaller class is weighed as if it had this many rows, or each would draw a bin to itself.
FEWEST_TO_BALANCE = 40
# The time grows with the cube of all the lines, so a wide table's columns get fewer each.
MOST_LEVELS, MOST_LINES, MOST_COLUMNS = 100, 2000, 500
# In standard deviations. Chance alone contradicts a useless column's constraint once in 40 fits.
CONTRADICTION = 2.0


class Rules(NamedTuple):
    """What the user asked for. `monotone` is 1 where points must rise, and −1 where fall."""

    scale: Scale
    monotone: Mapping[Column, int]
    special: Mapping[Column, tuple[float, ...]]

    def sign(self, column: Column) -> float:
        """Give the way that the second class's log odds must go with a column, or 0."""
        return self.monotone.get(column, 0) * np.sign(self.scale.unit)


def fit_card(state: State, table: Table, target: Target, rules: Rules) -> tuple[Card, float, Array]:
    """Give the card, its base in log odds, and each row's log odds had it been left out."""
    columns = _first_lines(state, table, target, rules)
    design, counts = design_matrix(columns, table), target.row_weights()
    rows = design.T @ counts
    # For each column, those of its lines that the rows speak of.
    learned = [
        place.start + np.flatnonzero(is_learned(column.n_bins, rows[place]))
        for column, place in zip(columns, places(columns), strict=True)
    ]
    gaps, of_columns = _gaps(columns, learned, len(rows), rules)

    prior = Prior(columns, [rows[place] for place in places(columns)])
    posterior = fit_lines(design, target, prior)
    contradicted = list(_contradicted(columns, rows, posterior, rules))
    if len(bound := np.flatnonzero(np.abs(gaps.signs) == 1)):
        bounds = gaps.of_lines[bound].toarray() * gaps.signs[bound, None]
        posterior = fit_lines(design, target, prior, bounds)

    logs, slopes = np.zeros(len(rows)), np.eye(len(rows))
    for whole, of_gaps in zip((logs, slopes), close_gaps(posterior, gaps, rows[0]), strict=True):
        for lines, own in zip(learned, of_columns, strict=True):
            whole[lines[0]], whole[lines[1:]] = 0, of_gaps[own].cumsum(axis=0)
            whole[lines] -= np.average(whole[lines], axis=0, weights=rows[lines])
    points = np.rint(logs / rules.scale.unit).astype(np.int64)

    # The base makes up for whatever merging and rounding did to the mean probability.
    sums, expected = design @ points * rules.scale.unit, counts @ expit(design @ posterior.mode)
    reach = np.abs(sums).max() + 50
    base = brentq(lambda base: counts @ expit(base + sums) - expected, -reach, reach)
    left_out = base + sums + left_out_shifts(design, target, posterior)
    kept, lines = _merged(columns, points, rules)
    covariance = slopes[lines] @ posterior.covariance @ slopes[lines].T
    # The card's mean squared distance from the truth that all the first lines could express.
    lost, spread = np.eye(len(rows)) - slopes, posterior.information / posterior.information[0, 0]
    errors = posterior.covariance + np.outer(posterior.mode, posterior.mode)
    remainder = max(0.0, float(np.vdot(lost @ errors, spread @ lost)))
    rows = design_matrix(kept, table).T @ counts
    _warn_of_idle_rules(kept, rows, rules, contradicted)
    return Card(rules.scale, kept, points[lines], rows, covariance, remainder), base, left_out


def _first_lines(state: State, table: Table, target: Target, rules: Rules) -> list[Characteristic]:
    terms = {column: term for term in state.parts() for column in term.columns}
    if len(terms) > MOST_COLUMNS:
        raise ValueError(f"Scorecard takes at most {MOST_COLUMNS} columns; got {len(terms):,}.")
    most, found = MOST_LINES // max(1, len(terms)), []
    # Quantiles with the classes weighed alike put more cuts where the rarer class lies.
    balanced = target.row_weights() / target.totals().clip(min=FEWEST_TO_BALANCE)[target.codes]
    for column in filter(terms.__contains__, state.schema.columns):
        if terms[column].cells is Cells.LABELS:
            counts = terms[column].select([column]).statistics
            levels = counts.levels[0], counts.values.sum(axis=1), min(most, MOST_LEVELS)
            found.append(Characteristic.of_labels(column, *levels))
        elif terms[column].has_length:
            raise ValueError(
                f"Column {shown(column)} holds text, and a scorecard has no lines for words. Drop "
                "it, make it categorical if its values are labels, or use AutoBayes."
            )
        elif holds_dates(table.cells(column)):
            raise ValueError(
                f"Column {shown(column)} holds dates. Make it a number, such as an age."
            )
        else:
            numbers = balanced, rules.special.get(column, ()), min(most, MOST_BINS)
            found.append(Characteristic.of_numbers(table, column, *numbers))
    return found


def _gaps(
    columns: Sequence[Characteristic], learned: Sequence[Array], n_lines: int, rules: Rules
) -> tuple[Gaps, list[Array]]:
    """Set each learned line against the one before it. Also list each column's gaps."""
    signs: list[float] = []
    of_columns, optional = [], []
    for column, lines in zip(columns, learned, strict=True):
        of_columns.append(len(signs) + np.arange(len(lines) - 1))
        optional += [] if column.column in rules.special else of_columns[-1:]
        sign = rules.sign(column.column)
        signs += [sign if k < column.n_bins else np.nan for k in range(1, len(lines))]
    each = sparse.eye_array(n_lines, format="csr")
    after, before = ([i for lines in learned for i in lines[part]] for part in np.s_[1:, :-1])
    return Gaps(each[after] - each[before], np.array(signs), optional), of_columns


def _contradicted(
    columns: Sequence[Characteristic], rows: Array, free: Posterior, rules: Rules
) -> Iterator[Column]:
    """Test the trend of each constrained column, in the posterior that has no constraints."""
    for column, place in zip(columns, places(columns), strict=True):
        if column.column in rules.monotone and column.n_bins > 1:
            bins = slice(place.start, place.start + column.n_bins)
            scores = normal_scores(rows[bins])
            trend = rows[bins] * (scores - np.average(scores, weights=rows[bins]))
            agreement = trend @ free.mode[bins] * rules.sign(column.column)
            if agreement < -CONTRADICTION * np.sqrt(trend @ free.covariance[bins, bins] @ trend):
                yield column.column


def _warn_of_idle_rules(
    columns: Sequence[Characteristic], rows: Array, rules: Rules, contradicted: list[Column]
) -> None:
    for column, place in zip(columns, places(columns), strict=True):
        name = shown(column.column)
        if column.column in contradicted:
            way = "fall" if rules.monotone[column.column] > 0 else "rise"
            warn(
                f"The data contradict the constraint on column {name}: its points would {way}, and "
                "are kept flat instead. Check the direction, and which class the points favour."
            )
        elif column.column in rules.monotone and column.n_bins == 1:
            warn(f"Column {name} is flat: beside the others, these rows show no trend in it.")
        codes = zip(
            rules.special.get(column.column, ()), rows[place][column.n_bins :], strict=False
        )
        if absent := [spelled(code) for code, count in codes if not count]:
            warn(f"No row has the special value {', '.join(absent)} in column {name}. Check it.")


def _merged(
    columns: Sequence[Characteristic], points: Array, rules: Rules
) -> tuple[tuple[Characteristic, ...], list[int]]:
    """Keep the columns that have points or that the user named, and join their equal bins.

    Also list the lines that stay.
    """
    kept, lines = [], [0]
    for column, place in zip(columns, places(columns), strict=True):
        if points[place].any() or column.column in {*rules.monotone, *rules.special}:
            merged, staying = column.merged(points[place])
            kept.append(merged)
            lines.extend(place.start + staying)
    return tuple(kept), lines
