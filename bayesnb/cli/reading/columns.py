"""Turn a column's text cells into numbers, labels or texts."""

from collections.abc import Callable, Sequence
from numbers import Number
from typing import Any, TypeAlias

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from bayesnb.cli.reading import MOST_LEVELS, numbers
from bayesnb.cli.reading.names import tidy
from bayesnb.cli.reading.survey import Survey
from bayesnb.support.checks import shown
from bayesnb.support.numerics import Array
from bayesnb.tables.spelling import BOOLEANS

Reader: TypeAlias = Callable[[Any], Array]
# The level of an empty cell, in a column that is either ticked or left blank.
BLANK = "(blank)"


def read_texts(cells: Any) -> Array:
    return cells.to_numpy(zero_copy_only=False)


def number_reader(survey: Survey, position: int) -> Reader:
    survey.check_numbers(position)
    mark, unit = survey.mark(position), survey.profiles[position].unit()
    return lambda cells: numbers.as_floats(cells, mark, unit)


def _type_of(levels: Sequence[Any]) -> str:
    if all(isinstance(level, bool) for level in levels):
        return "boolean"
    return "number" if all(isinstance(level, Number) for level in levels) else "string"


class LabelReader:
    """Reads a cell as the known level that it spells, or else as a new one of the same type.

    Attributes
    ----------
    new : dict
        The levels met that were not known, in order. Past the limit, `learning` refuses them.
    recased : dict
        The texts met that differ from just one known level only in case, each with that level.
    """

    def __init__(
        self, survey: Survey, position: int, known: Sequence[Any] = (), learning: bool = True
    ) -> None:
        self.name, self._learning = survey.name(position), learning
        known = [level for level in known if level is not None]
        self.cell_type = _type_of(known) if known else survey.cell_type(position)
        self._mark = survey.mark(position) if self.cell_type == "number" else "."
        if not known and self.cell_type == "number" and self._merges(survey, position):
            self.cell_type = "string"
        if self.cell_type != "string":
            survey.note_gaps(position)
        self._known, self.reads_blanks = {level: level for level in known}, BLANK in known
        texts = {tidy(str(level)): level for level in known if self.cell_type == "string"}
        # A workbook gives a date with a time, and a CSV file without.
        self._spelled = {text.removesuffix(" 00:00:00"): x for text, x in texts.items()} | texts
        self._folded: dict[str, set[Any]] = {}
        for text, level in self._spelled.items():
            self._folded.setdefault(text.casefold(), set()).add(level)
        self.new: dict[Any, None] = {}
        self.recased: dict[str, Any] = {}

    def _numbers(self, cells: Any) -> Any:
        return numbers.number_texts(numbers.plain_digits(cells), self._mark)

    def _merges(self, survey: Survey, position: int) -> bool:
        """Whether two labels, such as 1.1 and 1.10, would become one number."""
        texts = self._numbers(pa.array(survey.profiles[position].values, pa.string()))
        labels = map(numbers.as_label, texts.drop_null().to_pylist())
        fractions = [label for label in labels if isinstance(label, float)]
        return len(set(fractions)) < len(fractions)

    def __call__(self, cells: Any) -> Array:
        encoded = pc.dictionary_encode(cells.fill_null(BLANK) if self.reads_blanks else cells)
        labels = [self._known.get(label, label) for label in self._labels(encoded.dictionary)]
        if self._learning or len(self.new) < MOST_LEVELS:
            self.new |= {x: None for x in labels if x is not None and x not in self._known}
        if self._learning and self.new and len(self.new) + len(self._known) > MOST_LEVELS:
            raise ValueError(
                f"Column {shown(self.name)} has more than {MOST_LEVELS:,} levels, which is the "
                "limit. Fit with --drop to leave it out, or with --family to read it as text."
            )
        return np.fromiter([*labels, None], dtype=object)[encoded.indices.fill_null(-1).to_numpy()]

    def _level(self, text: str) -> Any:
        for spelling in (text, text.removesuffix(" 00:00:00")):
            if spelling in self._spelled:
                return self._spelled[spelling]
        if len(alike := self._folded.get(text.casefold(), ())) == 1:
            return self.recased.setdefault(text, *alike)
        return text

    def _labels(self, distinct: Any) -> list[Any]:
        texts = [tidy(text) for text in distinct.to_pylist()]
        if self.cell_type == "string":
            return list(map(self._level, texts)) if self._spelled else texts
        digits = self._numbers(distinct).to_pylist()
        gaps = numbers.are_gaps(distinct).to_pylist()
        words = [BOOLEANS.get(text.lower(), text) for text in texts]
        return [
            numbers.as_label(number) if number else None if gap else word
            for word, number, gap in zip(words, digits, gaps, strict=True)
        ]
