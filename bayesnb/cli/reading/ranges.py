"""Notice numbers so far from those that a model learned that their unit may differ."""

import numpy as np

from bayesnb.cli.console import note
from bayesnb.cli.terminal import as_a_value
from bayesnb.support.checks import shown
from bayesnb.support.numerics import Array

# Far is so many widths beyond the range, or so many times nearer to 0 than all of it.
WIDTHS, TIMES = 5, 20


class UsualRange:
    """The middle 80% of a column's training values, and a count of new values far from it."""

    def __init__(self, low: float, high: float) -> None:
        self._low, self._high = low, high
        self._filled, self._far, self._example = 0, 0, 0.0

    def add(self, x: Array) -> None:
        low, high = self._low, self._high
        far = (x < low - WIDTHS * (high - low)) | (x > high + WIDTHS * (high - low))
        far |= np.abs(x) < max(low, -high) / TIMES
        far &= x != 0  # It is the same in any unit.
        if not self._far and far.any():
            self._example = x[far.argmax()]
        self._far += int(np.count_nonzero(far))
        self._filled += int(np.count_nonzero(x == x))

    def note(self, name: str) -> None:
        if 2 * self._far > self._filled:
            note(
                f"Column {shown(name)} is far from what the model learned in {self._far:,} of "
                f"{self._filled:,} cells: it holds {as_a_value(self._example)}, where most were "
                f"{as_a_value(self._low)} to {as_a_value(self._high)}. Its unit may differ."
            )
