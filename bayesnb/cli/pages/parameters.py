"""The counts behind each clue, and its parameter's prior and posterior as curves to draw."""

from collections.abc import Callable
from functools import partial
from typing import Any

import numpy as np
from scipy.special import betainc, betaincinv

from bayesnb import Categorical, Gaussian, NaiveBayes, Text
from bayesnb.cli.pages import cell_text
from bayesnb.cli.pages.answers import CI_PROB, Clues, clue_name
from bayesnb.cli.pages.lesson import Lesson
from bayesnb.estimators.access import state_of
from bayesnb.families.dirichlet.multinomial import LENGTH_LINE
from bayesnb.priors.estimates import MAP, MLE
from bayesnb.support.numerics import Array

KINDS = {Categorical: "level", Gaussian: "mean", Text: "word"}
MOST_WORDS = 6
STEPS = 40
QUANTILES = np.array([0.001, 0.999, (1 - CI_PROB) / 2, (1 + CI_PROB) / 2])
Function = Callable[[Array], Array]


class Parameters:
    """A parameter is the probability of a level or a word, or the mean of a column of numbers.

    `of_row` lists each row's parameters by position, and `of` refers to `curves` in the same way.
    """

    def __init__(self, lesson: Lesson, of_rows: list[Clues], blamed: list[set[str]]) -> None:
        self._lesson, self.curves = lesson, list[dict[str, Any]]()
        self._kinds = {name: KINDS[type(family)] for name, family in lesson.families.items()}
        self._betas: dict[tuple[float, float], int] = {}
        self._places: dict[tuple[str, Any], int] = {}
        self.of_row = list(map(self._listed, of_rows, blamed))

    def _listed(self, clues: Clues, blamed: set[str]) -> list[int]:
        """List every cell, but of the words only the most telling and those blamed for a zero."""
        names = self._lesson.X.columns
        of_texts = {clue for clue in clues if self._kinds[names[clue[0]]] == "word"}
        words = [clue for clue in clues if clue in of_texts and clue[1] != LENGTH_LINE]
        words.sort(key=lambda clue: -np.ptp(clues[clue][-1]))
        needed = {(j, word) for j, word in words if clue_name(names[j], word, True) in blamed}
        left_out = of_texts - needed - set(words[:MOST_WORDS])
        return [self._place(names[j], value) for j, value in clues if (j, value) not in left_out]

    def _place(self, column: str, value: Any) -> int:
        key = column, None if self._kinds[column] == "mean" else value
        return self._places.setdefault(key, len(self._places))

    def _range(self, column: str) -> tuple[float, float]:
        if self._kinds[column] != "mean":
            return 0, 1
        cells = np.append(self._lesson.X[column], self._lesson.rows[column]).astype(float)
        low, high = np.nanmin(cells), np.nanmax(cells)
        return low - (high - low) / 10, high + (high - low) / 10

    def described(self) -> list[dict[str, Any]]:
        return [
            {
                "kind": (kind := self._kinds[column]),
                "column": self._lesson.X.columns.get_loc(column),
                "name": cell_text(column)
                if kind == "mean"
                else clue_name(column, value, kind == "word"),
                "range": self._range(column),
            }
            for column, value in self._places
        ]

    def of(self, model: NaiveBayes) -> list[Any]:
        """Give (count, total, MLE, MAP, prior, posterior) by parameter and class, or None.

        A mean's figures end with the class's standard deviation, by MLE and by MAP.
        """
        state, figures = state_of(model), dict.fromkeys(self._places)
        for column in dict.fromkeys(column for column, _ in self._places):
            term, _ = state.term_of(column)
            if self._kinds[column] == "mean":
                figures[column, None] = self._of_mean(term, column)
            else:
                figures |= self._of_levels(term, column)
        return list(figures.values())

    def _of_levels(self, term: Any, column: str) -> dict[tuple[str, Any], Any]:
        tables, j, figures = term.dirichlet, term.names.index(column), {}
        points = [tables.probabilities(estimate) for estimate in (MLE, MAP)]
        for cell, level in enumerate(term.labels()[j], tables.starts[j]):
            if (column, level) in self._places:
                before, whole = tables.prior[cell, 0], tables.prior_totals[j, 0]
                figures[column, level] = [
                    [
                        int(term.counts[cell, k]),
                        int(total),
                        *(_short(point[cell, k]) for point in points),
                        self._beta(before, whole),
                        self._beta(tables.posterior[cell, k], whole + total),
                    ]
                    for k, total in enumerate(tables.totals[j])
                ]
        return figures

    def _of_mean(self, term: Any, column: str) -> list[list[Any]]:
        (mean, variance), ends = term.marginals(column), self._range(column)
        moments, j = term.statistics, term.columns.index(column)
        counts = moments.count[j].astype(int).tolist()
        seen = np.where(moments.constant_in_class, 0, moments.deviation)
        spreads = np.nan_to_num([seen[j], np.sqrt(variance.estimate(MAP))]).T
        # The prior is the same in every class.
        prior = self._add(mean.prior.ppf, mean.prior.cdf, ends)[0]
        curves = self._add(mean.posterior.ppf, mean.posterior.cdf, ends)
        lines = zip(counts, mean.estimate(MLE), mean.estimate(MAP), curves, spreads, strict=True)
        return [
            [n, n, _short(mle) if n else None, _short(mode), prior, curve, *map(_short, both)]
            for n, mle, mode, curve, both in lines
        ]

    def _beta(self, part: float, whole: float) -> int:
        """One level of a Dirichlet has a Beta distribution."""
        shapes = part, max(whole - part, 1e-12)
        if shapes not in self._betas:
            functions = partial(betaincinv, *shapes), partial(betainc, *shapes)
            (self._betas[shapes],) = self._add(*functions, (0, 1))
        return self._betas[shapes]

    def _add(self, ppf: Function, cdf: Function, ends: tuple[float, float]) -> range:
        """Trace densities by the mass in each step, which is finite even beside a pole."""
        quantiles, start = ppf(QUANTILES[:, None]), len(self.curves)
        first, last = quantiles[:2].clip(*ends)
        edges = np.linspace(first, last, STEPS + 1)
        masses = np.diff(cdf(edges), axis=0)
        for (low, high), x, mass in zip(quantiles[2:].T, edges.T, masses.T, strict=True):
            most = max(mass.max(), 1e-12)
            self.curves.append(
                {
                    "span": [_short(x[0]), _short(x[-1])],
                    "peak": _short(most / max(x[1] - x[0], 1e-12 * (ends[1] - ends[0]))),
                    "thousandths": np.rint(1000 * mass / most).astype(int).tolist(),
                    "interval": [_short(low), _short(high)],
                }
            )
        return range(start, len(self.curves))


def _short(value: float) -> float:
    return float(f"{value:.13g}")
