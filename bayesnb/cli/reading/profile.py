"""What one column holds, gathered batch by batch in bounded memory."""

import re
from collections import Counter
from contextlib import suppress
from dataclasses import dataclass

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from bayesnb.cli.reading import MOST_CLASSES, numbers
from bayesnb.support.numerics import Array
from bayesnb.tables.spelling import CODE

SAMPLED_CHARACTERS = 200
MOST_UNITS = 8
# So many cells with no number among them settle that a known column holds words.
WORDS = 1000
# Once one of the first cells shows a decimal point, Arrow's own parser can take the batch.
FIRST_CELLS = 8
_SHOWS_POINT = re.compile(r"-?(0\.\d+|\d+\.(\d\d?|\d{4,}))", re.ASCII).fullmatch


@dataclass
class Tally:
    """How many cells are of some kind, and the first of them."""

    count: int = 0
    text: str = ""
    line: int = 0

    def add(self, marked: Array, cells: pa.Array, lines: Array) -> None:
        count = int(np.count_nonzero(marked))
        if count and not self.count:
            first = marked.argmax()
            self.text, self.line = cells[first].as_py(), int(lines[first])
        self.count += count


class Profile:
    """Counts over the whole column, and a sample spread evenly through it.

    Attributes
    ----------
    strays : dict of Tally
        For each decimal mark, the cells that are then neither numbers nor gaps.
    units : dict of Tally
        The numbers in each unit. Those of any unit past the first few count as strays.
    dressed, marked : bool
        Whether any number has a unit or brackets, and whether any has a point or a comma.
    doubtful : Tally
        Numbers such as 1,234, which the two marks read differently.
    values : Counter
        Every value's count, until there are too many for classes. Then `complete` is false.
    """

    def __init__(self, sample_size: int) -> None:
        self.filled = 0
        self.strays = {".": Tally(), ",": Tally()}
        self.gaps, self.codes, self.doubtful = Tally(), Tally(), Tally()
        self.units: dict[str, Tally] = {}
        self.dressed, self.marked = False, False
        self.least, self.greatest = np.inf, -np.inf
        self.values: Counter[str] = Counter()
        self.complete, self.repeats = True, False
        self.sample = pa.array([], pa.string())
        self._sample_size, self._stride = sample_size, 1

    def add(self, cells: pa.Array, lines: Array, counted: bool = True) -> Array | None:
        """Return the numbers as they now seem, if there are any. Only `counted` fills `values`."""
        values, filled = np.full(len(cells), np.nan), np.asarray(cells.is_valid())
        if cells.null_count:
            lines, cells = lines[filled], cells.drop_null()
        if not len(cells):
            return None
        if not counted and self.strays["."].count == self.strays[","].count == self.filled > WORDS:
            for tally in self.strays.values():
                tally.count += len(cells)
        else:
            values[filled] = self._count_numbers(cells, lines)
        if counted and (self.complete or not self.repeats):
            self._count_values(cells)
        if self._sample_size:
            self._add_to_sample(cells)
        self.filled += len(cells)
        if np.isnan(values).all():
            return None
        self.least = min(self.least, np.fmin.reduce(values))
        self.greatest = max(self.greatest, np.fmax.reduce(values))
        return values

    def _count_numbers(self, cells: pa.Array, lines: Array) -> Array:
        if not self.gaps.count and any(map(_SHOWS_POINT, cells[:FIRST_CELLS].to_pylist())):
            with suppress(pa.ArrowInvalid):
                if np.isfinite(values := cells.cast(pa.float64()).to_numpy()).all():
                    self.strays[","].count += max(1, int((values != np.rint(values)).sum()))
                    plain = self.units.setdefault(numbers.NO_UNIT, Tally())
                    plain.add(np.isfinite(values), cells, lines)
                    self.marked = True
                    return values
        encoded = pc.dictionary_encode(cells)
        distinct, codes = encoded.dictionary, encoded.indices.to_numpy()
        digits, units = numbers.split_amounts(distinct)
        point, comma = (np.asarray(numbers.are_numbers(digits, mark)) for mark in ".,")
        self.dressed |= units.null_count < len(units)
        units, known = units.fill_null(numbers.NO_UNIT), np.zeros(len(distinct), bool)
        for unit in pc.value_counts(units.filter(point | comma)).field(0)[: 4 * MOST_UNITS]:
            name = unit.as_py()
            if name in self.units or name == numbers.NO_UNIT or len(self.units) < MOST_UNITS:
                these = np.asarray(pc.equal(units, unit)) & (point | comma)
                self.units.setdefault(name, Tally()).add(these[codes], cells, lines)
                known |= these
        gaps = np.asarray(numbers.are_gaps(distinct))
        self.gaps.add(gaps[codes], cells, lines)
        for mark, valid in [(".", point), (",", comma)]:
            self.strays[mark].add(~(valid & known | gaps)[codes], cells, lines)
        if not known.any():
            return np.full(len(cells), np.nan)
        marked = np.asarray(pc.match_substring_regex(digits, "[.,]")) & known
        self.marked |= bool(marked.any())
        self.doubtful.add((point & comma & marked)[codes], cells, lines)
        self.codes.add(np.asarray(pc.match_substring_regex(digits, CODE))[codes], cells, lines)
        texts = numbers.number_texts(digits, self.own_mark() or ".")
        return texts.cast(pa.float64()).to_numpy(zero_copy_only=False)[codes]

    def _count_values(self, cells: pa.Array) -> None:
        texts, counts = pc.value_counts(cells).flatten()
        self.repeats |= len(texts) < len(cells)
        if self.complete:
            some = slice(MOST_CLASSES + 1)
            texts = pc.utf8_slice_codeunits(texts[some], 0, SAMPLED_CHARACTERS)
            self.values.update(dict(zip(texts.to_pylist(), counts[some].to_pylist(), strict=True)))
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

    def unit(self) -> str:
        """Return the unit of most of the numbers."""
        return max(self.units, key=lambda unit: self.units[unit].count, default=numbers.NO_UNIT)

    def has_labels_for_units(self) -> bool:
        """Whether the cells are like "A12" or "Room 12", and not like "12 kg" or "Ksh 12.50"."""
        word = self.unit().partition(numbers.NO_UNIT)[0]
        return bool(word) and not numbers.is_sign(word) and not (self.marked and len(word) > 1)

    def misfits(self, mark: str) -> Tally:
        """Tally the cells that are neither gaps nor numbers in the column's unit."""
        own = numbers.unit_name(self.unit())
        others = [tally for unit, tally in self.units.items() if numbers.unit_name(unit) != own]
        tallies = [tally for tally in [self.strays[mark], *others] if tally.count]
        first = min(tallies, key=lambda tally: tally.line, default=Tally())
        count = min(sum(tally.count for tally in tallies), self.filled - self.gaps.count)
        return Tally(count, first.text, first.line)

    def numbers(self, mark: str) -> int:
        return self.filled - self.gaps.count - self.misfits(mark).count
