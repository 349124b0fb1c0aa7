"""The explanation and the summary of a model whose parameters vary by group."""

from collections.abc import Iterator
from typing import Any

import numpy as np
import pandas as pd

from bayesnb.priors.estimates import BAYES
from bayesnb.results.explanation import Lines, contrast, lines_of
from bayesnb.results.summary import CLASS_ROW, HEADINGS, summary_frame
from bayesnb.results.uncertainty import FALLBACK_DRAWS, interval
from bayesnb.sampling.grouped import CLASS_PREFIX, GroupedPosterior
from bayesnb.support.indexing import as_objects
from bayesnb.support.numerics import SMALLEST, Array, choose_classes
from bayesnb.tables.table import Column, Table

GROUP_HEADINGS = [*HEADINGS, "group", "alone", "pull"]


def grouped_lines(
    posterior: GroupedPosterior,
    table: Table,
    predictive: Array,
    pair: Array,
    ci_prob: float,
    draws: int | None,
    rng: np.random.Generator,
) -> list[Lines]:
    """The prior's line is the population's, and the group's line is how far its shares differ."""
    lines = lines_of(posterior.exact, table, BAYES, predictive, pair, ci_prob, draws, rng)
    prior, rows, (grouping,) = lines[0].figures, np.arange(table.n_rows), posterior.grouping.columns
    varying = (column for each in posterior.hierarchies.values() for column in each.term.columns)
    figures: dict[Column, Array] = {c: np.zeros((3, len(rows))) for c in (grouping, *varying)}
    # With no `draws`, each row is drawn alone from one seed, so that no batch can matter.
    for part in rows[:, None] if draws is None else [rows]:
        rng = np.random.default_rng(0) if draws is None else rng
        chosen = choose_classes(predictive[part], draws or FALLBACK_DRAWS, rng)
        for cells in posterior.cells(table.rows(part)):
            place, picks = part[cells.rows], cells.pick(chosen, rng)
            sides = pair[:, place]
            points = contrast(cells.scores(), sides)
            odds = contrast(cells.draw(chosen, picks, rng).swapaxes(1, 2), sides)
            if cells.column == grouping:
                shares = posterior.populations[CLASS_PREFIX]["probability"]
                usual = np.subtract(*np.log(shares[sides[..., None], picks] + SMALLEST))
                points, odds = points - prior[0, place], odds - usual
                prior[1:, place] = interval(usual, ci_prob)
            figures[cells.column][:, place] = points, *interval(odds, ci_prob)
    return lines + [
        Lines(rows, as_objects([column]).repeat(len(rows)), table.objects(column), found)
        for column, found in figures.items()
    ]


def grouped_summary(posterior: GroupedPosterior, ci_prob: float) -> pd.DataFrame:
    """List the population's parameters and each group's, then those that all groups share."""
    varying = pd.DataFrame(list(_varying(posterior, ci_prob)), columns=GROUP_HEADINGS, dtype=object)
    shared = summary_frame(posterior.exact, BAYES, ci_prob)
    listed = {*posterior.grouping.columns, *varying["column"]}
    shared = shared[[column not in listed for column in shared["column"]]].assign(group=None)
    frame = pd.concat([varying, shared.astype(object)], ignore_index=True)
    return frame.astype(dict.fromkeys([*HEADINGS[-3:], "alone", "pull"], float))


def _varying(posterior: GroupedPosterior, ci_prob: float) -> Iterator[tuple[Any, ...]]:
    rng, labels = np.random.default_rng(0), posterior.state.classes.labels.tolist()

    def described(draws: Array) -> Iterator[tuple[Any, ...]]:
        return zip(labels, draws.mean(axis=1), *interval(draws.copy(), ci_prob), strict=True)

    for prefix, hierarchy in posterior.hierarchies.items():
        population, family = posterior.populations[prefix], hierarchy.term.family
        for j, column in enumerate(hierarchy.term.columns):
            name = CLASS_ROW if prefix == CLASS_PREFIX else column
            head = name, type(family).__name__, str(hierarchy.prior_of(column))
            for parameter, each in hierarchy.parameters(
                population, j, hierarchy.of_group(-1)
            ).items():
                yield from (
                    (*head, parameter, *row, None, np.nan, np.nan) for row in described(each[0])
                )
            for position, group in enumerate(posterior.grouping.labels()[0]):
                own = hierarchy.of_group(position)
                named = hierarchy.parameters(population, j, own)
                drawn = hierarchy.law(population, j, own).draw_parameters(rng) if named else ()
                for (parameter, (_, alone, pull)), draws in zip(named.items(), drawn, strict=True):
                    for row, *more in zip(
                        described(draws), alone[:, 0], pull.mean(axis=1), strict=True
                    ):
                        yield *head, parameter, *row, group, *more
