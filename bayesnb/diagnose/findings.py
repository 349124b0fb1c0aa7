"""What the checks behind `diagnose` share.

A finding must be both large and unlikely by chance. Every size is in nats a row.
"""

from typing import NamedTuple

import numpy as np
import pandas as pd

from bayesnb.families import Cells, Term
from bayesnb.support.numerics import Array
from bayesnb.tables import Column, Table

# The chance that each check raises a false alarm.
ALARM = 0.005


class Finding(NamedTuple):
    finding: str
    columns: tuple[Column, ...]
    size: float
    advice: str


def empty_cells(term: Term, table: Table) -> Array:
    """Mark a term's empty cells: (rows, columns)."""
    if term.cells is Cells.NUMBERS or table.is_sparse:
        return np.isnan(table.numbers(term.columns))
    return np.column_stack([pd.isna(table.cells(column)) for column in term.columns])
