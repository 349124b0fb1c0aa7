"""The cells of kept rows, laid out compactly for a file."""

from typing import Any

import numpy as np
import pandas as pd
from scipy import sparse

from bayesnb.support.indexing import as_objects
from bayesnb.support.numerics import Array


def packed_cells(cells: Any) -> Any:
    if not isinstance(cells, tuple):
        return {
            "values": cells.data,
            "columns": cells.indices,
            "starts": cells.indptr,
            "shape": cells.shape,
        }
    return tuple(map(_packed, cells))


def _packed(column: Array) -> Any:
    """Write each distinct string once."""
    if column.dtype != object or pd.api.types.infer_dtype(column) != "string":
        return column
    numbers: dict[Any, int] = {}
    codes = [numbers.setdefault(cell, len(numbers)) for cell in column]
    return tuple(numbers), np.array(codes, np.min_scalar_type(len(numbers)))


def unpacked_cells(stored: Any) -> Any:
    if isinstance(stored, tuple):
        return tuple(
            as_objects(part[0])[part[1]] if isinstance(part, tuple) else part for part in stored
        )
    matrix = sparse.csr_array(
        (stored["values"], stored["columns"], stored["starts"]), stored["shape"]
    )
    matrix.check_format()
    return matrix
