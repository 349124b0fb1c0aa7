"""How alike rows are: near copies, the likeness within groups, and columns that name groups."""

import re
from collections.abc import Iterator, Sequence
from dataclasses import replace

import numpy as np
import pandas as pd
from scipy import sparse
from scipy.sparse.csgraph import connected_components

from bayesnb.families import Cells, Term
from bayesnb.priors.estimates import BAYES
from bayesnb.support.blocks import blocks
from bayesnb.support.indexing import is_own, one_hot
from bayesnb.support.numerics import Array, divide, softmax
from bayesnb.tables import Column, Table
from bayesnb.tables.spelling import named_like_id
from bayesnb.tables.target import Target

# These bound the time. The search for neighbours costs the square of the rows.
MOST_ROWS = 30_000
MOST_COLUMNS = 100
SCREENED_ROWS = 100
MOST_COORDINATES = 16
MOST_SEARCHED_COLUMNS = 1000
# A row is measured against its NEAR-th neighbour, and the FAR-th gives the rows' dimension.
NEAR, FAR = 10, 40
# The limits below were set on jittered copies, and are checked by benchmarks/groups.py.
# A neighbour is a near copy if one so close would have less than this chance.
MOST_CHANCE = 0.003
# Shares of the distance to the twentieth neighbour.
CLUMP_RADIUS, LIKELY_RADIUS = 0.25, 0.6
# Near copies count only if enough rows have one, they share their errors, and they form groups.
FEWEST_LINKED, LEAST_LINKED_SHARE = 20, 0.1
LEAST_RESIDUAL_CORRELATION, LEAST_Z_SCORE = 0.5, 4.0
FEWEST_GROUPS, FEWEST_GROUPS_A_CLASS = 12, 4
# Rules of thumb: an ID has many levels, none of them common, and the rows of a level are alike.
FEWEST_IDS, LARGEST_ID_SHARE, LEAST_ID_AGREEMENT = 15, 0.1, 0.6
_NAMES_A_PERSON = re.compile("(?i)patient|subject|participant|customer|client|speaker|user")


def _coordinates(terms: Sequence[Term], table: Table, without: Column) -> Iterator[Array]:
    """Standardise numbers. Levels are one-hot; many levels, or words, are projected at random."""
    rng = np.random.default_rng(0)
    for term in (part for whole in terms for part in whole.parts()):
        step = 1 + len(term.columns) // MOST_COLUMNS
        if not (columns := [column for column in term.columns[::step] if column != without]):
            continue
        if term.has_length:
            counts = term.encoded(table)
            x = counts @ rng.standard_normal((counts.shape[1], MOST_COORDINATES))
            yield divide(x, np.linalg.norm(x, axis=1, keepdims=True))
        elif term.cells is Cells.NUMBERS:
            x = table.numbers(columns)
            filled = ~np.isnan(x)
            x = np.where(filled, x, 0.0)
            x = divide(x, np.abs(x).max(axis=0))
            x = filled * (x - divide(x.sum(axis=0), filled.sum(axis=0)))
            yield divide(x, x.std(axis=0))
        else:
            for codes, levels in map(table.labels, columns):
                if len(levels) < MOST_COORDINATES:
                    yield np.eye(len(levels) + 1)[codes]
                else:
                    shape = len(levels) + 1, MOST_COORDINATES
                    yield rng.normal(0, MOST_COORDINATES**-0.5, shape)[codes]


def as_points(terms: Sequence[Term], table: Table, without: Column = None) -> Array:
    return np.hstack([np.zeros((table.n_rows, 0)), *_coordinates(terms, table, without)])


def _neighbours(points: Array, rows: Array, count: int) -> tuple[Array, Array]:
    """Give the nearest other points to these rows, and their distances: (rows, count) each."""
    squares, found = (points**2).sum(axis=1), []
    for block in blocks(len(rows), len(points), 2**21):
        own = rows[block]
        distances = -2 * points[own] @ points.T
        distances += squares
        distances[np.arange(len(own)), own] = np.inf
        nearest = distances.argpartition(count - 1, axis=1)[:, :count]
        distances = np.take_along_axis(distances, nearest, axis=1) + squares[own, None]
        order = distances.argsort(axis=1)
        found.append([np.take_along_axis(x, order, axis=1) for x in (nearest, distances)])
    nearest, distances = map(np.vstack, zip(*found, strict=True))
    return nearest, np.sqrt(distances.clip(min=1e-12))


def _too_close(distances: Array) -> Array:
    """Mark the neighbours that are far closer than the row's other neighbours would suggest."""
    near = distances.shape[1] * NEAR // FAR - 1
    # Levina and Bickel's estimate, from the neighbours that are too far to be copies.
    # In d dimensions, the mean of log(distance 40 / distance k) for k = 10..39 is about 0.55 / d.
    dimension = 0.55 / max(np.log(distances[:, -1:] / distances[:, near:-1]).mean(), 1e-3)
    sparse_copies = distances < distances[:, near, None] * min(0.5, MOST_CHANCE ** (1 / dimension))
    # More than NEAR copies lie well inside the other neighbours. Twice as many are rather a mode.
    in_a_clump = distances < distances[:, 2 * near + 1, None] * CLUMP_RADIUS
    return sparse_copies | (in_a_clump & in_a_clump[:, near, None])


def near_copies(terms: Sequence[Term], table: Table, target: Target) -> Array | None:
    """Label the distinct rows so that near copies share a label, if plainly there are many."""
    if not FEWEST_LINKED <= (n_rows := table.n_rows) <= MOST_ROWS:
        return None
    points = as_points(terms, table)
    count = min(FAR, n_rows - 1)
    least = max(FEWEST_LINKED / n_rows, LEAST_LINKED_SHARE)
    screened = np.random.default_rng(0).permutation(n_rows)[:SCREENED_ROWS]
    if _too_close(_neighbours(points, screened, count)[1])[:, 0].mean() < least * 0.7:
        return None
    nearest, distances = _neighbours(points, np.arange(n_rows), count)
    close = _too_close(distances)
    if (linked := close[:, 0]).mean() < least:
        return None
    residuals = _residuals(terms, table, target)
    one, other = residuals[linked], residuals[nearest[linked, 0]]
    products = (one * other).sum(axis=1)
    if products.sum() <= LEAST_RESIDUAL_CORRELATION * (one**2 + other**2).sum() / 2:
        return None
    # Unless most rows are linked, a handful of shared errors must not decide it.
    if linked.mean() < 0.5 and products.sum() < LEAST_Z_SCORE * np.linalg.norm(products):
        return None

    def graph(marked: Array) -> sparse.csr_array:
        ends = marked.nonzero()[0], nearest[marked]
        return sparse.csr_array((np.ones(marked.sum()), ends), (n_rows, n_rows))

    links = graph(close)
    middle = count // 2
    if linked.mean() >= 0.5:  # Copies are the rule, so weaker signs will do if both rows show them.
        jump = (distances[:, 1 : middle + 1] / distances[:, :middle]).argmax(axis=1)
        before_jump = np.arange(count) <= jump[:, None]
        likely = graph(before_jump & (distances < LIKELY_RADIUS * distances[:, [middle]]))
        links += likely.multiply(likely.T)
    groups = connected_components(links, directed=False)[1]
    # A few modes, or small classes that lie far apart, are clumps too. New rows will join those.
    if np.count_nonzero(np.bincount(groups) > 1) < FEWEST_GROUPS:
        return None
    in_class = replace(target, groups=groups).groups_by_class()[target.codes]
    return groups if np.median(in_class) >= FEWEST_GROUPS_A_CLASS else None


def _residuals(terms: Sequence[Term], table: Table, target: Target) -> Array:
    """Give each row's class indicators less its leave-one-out probabilities."""
    alone = Target(target.labels, target.codes)
    scores = np.tile(np.log1p(alone.totals()), (table.n_rows, 1))
    for term in terms:
        scores = scores + np.nan_to_num(term.observe(table, alone).scores(table, BAYES, alone))
    return is_own(target.codes, target.n_classes) - softmax(scores)


def intraclass_correlation(values: Array, groups: Array, strata: Array) -> float | None:
    """Give the share of the variance within strata that lies between the groups in them.

    It is None if no two rows share a group and a stratum.
    """

    def variance_within(labels: Array) -> float:
        codes, distinct = pd.factorize(labels)
        members = one_hot(codes[:, None], len(distinct)).T
        means = members @ values / np.bincount(codes)[:, None]
        squares = ((values - means[codes]) ** 2).sum()
        return float(divide(squares, len(codes) - len(distinct), np.nan))

    if np.isnan(within := variance_within(groups * (strata.max() + 1) + strata)):
        return None
    return max(0.0, 1 - float(divide(within, variance_within(strata))))


def group_likeness(
    terms: Sequence[Term], table: Table, rows: Array, target: Target
) -> float | None:
    """Give the intraclass correlation of the cells of these rows, within their classes."""
    if target.groups is None:
        return None
    some = np.argsort(target.groups, kind="stable")
    if len(some) > MOST_ROWS:  # Runs of neighbours, so that small groups stay whole.
        some = some[np.arange(len(some)) // 50 % (1 + len(some) // MOST_ROWS) == 0]
    points = as_points(terms, table.rows(rows[some]))
    return intraclass_correlation(points, target.groups[some], target.codes[some])


def repeated_ids(terms: Sequence[Term], table: Table, rows: Array, target: Target) -> list[Column]:
    """Name any column, even a dropped one, of many small levels that is named like an ID or
    whose rows are much alike."""
    if table.is_sparse or len(table.columns) > MOST_SEARCHED_COLUMNS:
        return []
    found = []
    for column in table.columns:
        if table.holds_numbers(column) and not _may_name_a_group(column):
            continue
        try:
            codes, levels = table.labels(column)
        except (TypeError, ValueError):  # Such as lists of words, which name nobody.
            continue
        if len(levels) >= FEWEST_IDS and _is_an_id(terms, table, rows, target, column, codes[rows]):
            found.append(column)
    return found


def columns_of_labels(terms: Sequence[Term], table: Table, groups: Array) -> list[Column]:
    """Name the columns in use that seem to be the groups' own labels."""

    def is_labels(column: Column) -> bool:
        codes, levels = table.labels(column)
        return len(levels) == len(np.unique(groups)) == len(np.unique(groups * len(codes) + codes))

    used = (c for term in terms if not term.has_length for c in term.columns)
    named = (c for c in used if _may_name_a_group(c) or not table.holds_numbers(c))
    return [] if table.is_sparse else list(filter(is_labels, named))


def _may_name_a_group(column: Column) -> bool:
    return named_like_id(column) or bool(_NAMES_A_PERSON.search(str(column)))


def _is_an_id(
    terms: Sequence[Term], table: Table, rows: Array, target: Target, column: Column, codes: Array
) -> bool:
    sizes = np.bincount(codes + 1)
    repeated = np.flatnonzero((codes >= 0) & (sizes[codes + 1] > 1))
    if len(repeated) < len(codes) / 2 or sizes[1:].max() > LARGEST_ID_SHARE * len(codes):
        return False
    if named_like_id(column):
        return True
    some = repeated[np.argsort(codes[repeated], kind="stable")[:MOST_ROWS]]
    classes = is_own(target.codes[some], target.n_classes) * 1.0
    return any(
        (intraclass_correlation(values, codes[some], 0 * some) or 0) > LEAST_ID_AGREEMENT
        for values in (classes, as_points(terms, table.rows(rows[some]), without=column))
    )
