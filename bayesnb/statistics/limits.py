"""The bound on a table of counts, which grows as words or levels × classes."""

from bayesnb.support.checks import listed
from bayesnb.tables.table import Columns

MOST_COUNTS = 100_000_000


def check_counts(columns: Columns, levels: int, classes: int) -> None:
    if levels * classes > MOST_COUNTS:
        raise ValueError(
            f"Column(s) {listed(columns)} would need a count for at least {levels:,} words or "
            f"levels in each of {classes:,} classes, and the limit is {MOST_COUNTS:,} counts. "
            "Group the classes, leave out rare words or levels, or drop the column."
        )
