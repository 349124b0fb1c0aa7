"""What one column holds, gathered batch by batch in bounded memory."""

from collections import Counter
from dataclasses import dataclass

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from bayesnb.cli.limits import MOST_CLASSES
from bayesnb.cli.reading import numbers
from bayesnb.support.numerics import Array

SAMPLED_CHARACTERS = 200


@dataclass
class Tally:
    """How many cells are of some kind, and the first of them."""

    count: int = 0
    text: str = ""
    line: int = 0

    def add(self, marked: pa.Array, cells: pa.Array, lines: Array) -> None:
        if marked.true_count and not self.count:
            first = pc.index(marked, True).as_py()
            self.text, self.line = cells[first].as_py(), int(lines[first])
        self.count += marked.true_count


class Profile:
    """Counts over the whole column, and a sample spread evenly through it.

    Attributes
    ----------
    strays : dict of Tally
        For each decimal mark, the cells that are then neither numbers nor gaps.
    doubtful : Tally
        Numbers such as 1,234, which the two marks read differently.
    values : Counter
        Every value's count, until there are too many for classes. Then `complete` is false.
    """

    def __init__(self, sample_size: int) -> None:
        self.filled = 0
        self.strays = {".": Tally(), ",": Tally()}
        self.gaps, self.codes, self.doubtful = Tally(), Tally(), Tally()
        self.values: Counter[str] = Counter()
        self.complete, self.repeats = True, False
        self.sample = pa.array([], pa.string())
        self._sample_size, self._stride = sample_size, 1

    def add(self, cells: pa.Array, lines: Array) -> None:
        if cells.null_count:
            lines, cells = lines[np.asarray(cells.is_valid())], cells.drop_null()
        if not len(cells):
            return
        self._count_numbers(cells, lines)
        if self.complete or not self.repeats:
            self._count_values(cells)
        if self._sample_size:
            self._add_to_sample(cells)
        self.filled += len(cells)

    def _count_numbers(self, cells: pa.Array, lines: Array) -> None:
        digits = numbers.plain_digits(cells)
        point, comma = numbers.are_numbers(digits, "."), numbers.are_numbers(digits, ",")
        gaps = pc.invert(pc.or_(point, comma))
        if gaps.true_count:
            gaps = pc.and_(gaps, numbers.are_gaps(cells))
            self.gaps.add(gaps, cells, lines)
        for mark, valid in [(".", point), (",", comma)]:
            self.strays[mark].add(pc.invert(pc.or_(valid, gaps)), cells, lines)
        if (both := pc.and_(point, comma)).true_count:
            marked = pc.or_(pc.match_substring(digits, "."), pc.match_substring(digits, ","))
            self.doubtful.add(pc.and_(both, marked), cells, lines)
            self.codes.add(numbers.are_codes(digits), cells, lines)

    def _count_values(self, cells: pa.Array) -> None:
        texts, counts = pc.value_counts(cells).flatten()
        self.repeats |= len(texts) < len(cells)
        if self.complete:
            some = slice(MOST_CLASSES + 1)
            texts = pc.utf8_slice_codeunits(texts[some], 0, SAMPLED_CHARACTERS)
            for text, count in zip(texts.to_pylist(), counts[some].to_pylist(), strict=True):
                self.values[text] += count
            self.complete = len(self.values) <= MOST_CLASSES

    def _add_to_sample(self, cells: pa.Array) -> None:
        taken = cells[-self.filled % self._stride :: self._stride]
        taken = pc.utf8_slice_codeunits(taken, 0, SAMPLED_CHARACTERS)
        self.sample = pa.concat_arrays([self.sample, taken])
        while len(self.sample) > self._sample_size:
            self.sample, self._stride = self.sample[::2], 2 * self._stride

    def representative(self) -> pa.Array:
        """Return the sample, with any rare value or repeat that would change the family."""
        texts = self.sample.to_pylist()
        if self._stride > 1:
            if self.complete:
                texts += sorted(self.values.keys() - set(texts))
            texts += texts[:1] * self.repeats
        return pa.array(texts, pa.string())

    def own_mark(self) -> str | None:
        """Return the decimal mark under which more of the cells are numbers, if there is one."""
        point, comma = self.strays["."].count, self.strays[","].count
        return None if point == comma else "." if point < comma else ","

    def is_coded(self) -> bool:
        """Whether the cells are codes such as 01, and not measurements with a stray zero."""
        return self.codes.count > 0 and self.own_mark() is None

    def numbers(self, mark: str) -> int:
        return self.filled - self.gaps.count - self.strays[mark].count
