"""Recognise what was passed as X, and wrap it as a Table."""

from collections import Counter
from collections.abc import Mapping
from typing import Any

import narwhals.stable.v2 as nw
import numpy as np
import pandas as pd
import pyarrow as pa
from scipy import sparse

from bayesnb.support.checks import shown
from bayesnb.support.indexing import as_objects
from bayesnb.support.numerics import Array
from bayesnb.tables import ArrayTable, FrameTable, SparseTable, Table, is_missing

TOKEN_LISTS = (list, tuple, set, frozenset, np.ndarray)


def as_table(
    X: Any, *, text_only: bool = False, token_rows: bool = False, may_be_empty: bool = False
) -> Table:
    """Wrap X without copying it.

    A list of equally long lists of strings may be a table or tokenised documents. It is the
    second under `token_rows`, and under `text_only` unless its cells look like whole texts.
    """
    if isinstance(X, Table):
        return X
    table = _wrap(X, text_only, token_rows)
    if not (table.n_rows or may_be_empty):
        raise ValueError("X has no rows.")
    if table.n_rows and not table.columns:
        raise ValueError(
            f"X has 0 feature(s) (shape=({table.n_rows}, 0)) while a minimum of 1 is required."
        )
    return table


def _wrap(X: Any, text_only: bool, token_rows: bool) -> Table:
    if isinstance(X, np.ndarray):
        return _from_array(X)
    if sparse.issparse(X):
        _check_matrix(X)
        return SparseTable(X)
    if isinstance(X, list | tuple):
        return _from_rows(X, text_only, token_rows)
    if isinstance(X, str):
        raise TypeError(f"X is the one string {shown(X)}. Pass a list of texts, or a table.")
    if isinstance(X, Mapping):
        X = pd.DataFrame(X, index=[0] if all(map(pd.api.types.is_scalar, X.values())) else None)
    if isinstance(X, pd.DataFrame):
        dtypes = X.dtypes.tolist()
        declared = list(map(_is_categorical, dtypes))
        return _from_columns(_pandas_columns(X, dtypes), X.columns.tolist(), declared, len(X))
    if isinstance(X, pa.RecordBatch):
        X = pa.Table.from_batches([X])
    frame = nw.from_native(X, pass_through=True, allow_series=True)
    if isinstance(frame, nw.LazyFrame):
        raise TypeError("X is a lazy frame. Collect it first, or use bayesnb.distributed.")
    if isinstance(frame, nw.DataFrame):
        arrays = [_from_narwhals(series) for series in frame.iter_columns()]
        declared = [dtype in (nw.Categorical, nw.Enum) for dtype in frame.schema.dtypes()]
        return _from_columns(arrays, frame.columns, declared, len(frame))
    if isinstance(frame, nw.Series):
        cells = _from_pandas(X) if isinstance(X, pd.Series) else _from_narwhals(frame)
        table = _from_array(np.asarray(cells, dtype=object))
        return table.renamed((frame.name,)) if frame.name else table
    return _from_array(np.asarray(X))


def _check_matrix(matrix: Any) -> None:
    if matrix.dtype.kind == "c":
        raise ValueError("Complex data not supported.")
    if matrix.ndim != 2:
        raise ValueError(
            f"X must be rows by columns, or a sequence of texts; got shape {matrix.shape}. "
            "Reshape your data: X.reshape(-1, 1) for one column, X.reshape(1, -1) for one row."
        )


def _from_array(array: Array) -> Table:
    if isinstance(array, np.ma.MaskedArray):
        array = np.where(array.mask, np.nan if array.dtype.kind == "f" else None, array.data)  # type: ignore
    array = np.asarray(array)
    if array.ndim == 1 and (not len(array) or array.dtype.kind in "OUT"):
        array = array.astype(object, copy=False)
        if pd.api.types.infer_dtype(array, skipna=False) == "string" or all(
            isinstance(cell, (str, *TOKEN_LISTS)) or is_missing(cell) for cell in array
        ):
            table = ArrayTable(array[:, None])
            table.documents = True
            return table
    _check_matrix(array)
    if array.dtype.char in "eg" or not array.dtype.isnative:
        array = array.astype(float if array.dtype.kind == "f" else array.dtype.newbyteorder("="))
    return ArrayTable(array)


def _from_rows(rows: Any, text_only: bool, token_rows: bool) -> Table:
    if rows and all(isinstance(row, Mapping) for row in rows):
        return _wrap(pd.DataFrame(list(rows)), False, False)
    nested = bool(rows) and all(isinstance(row, TOKEN_LISTS) for row in rows)
    if not nested or _are_token_lists(rows, text_only, token_rows):
        return _from_array(as_objects(rows))
    for number, row in enumerate(rows):
        if len(row) != len(rows[0]):
            raise ValueError(f"Row {number} has {len(row)} values, but row 0 has {len(rows[0])}.")
    # As objects, so that one column of strings does not turn the numbers into strings.
    array = np.empty((len(rows), len(rows[0])), dtype=object)
    for number, row in enumerate(rows):
        array[number] = as_objects(row)
    return _from_array(array)


def _are_token_lists(rows: Any, text_only: bool, token_rows: bool) -> bool:
    if token_rows:
        return True
    lengths = {len(row) for row in rows}
    strings = all(isinstance(cell, str) for row in rows for cell in row)
    if len(lengths) > 1:
        return text_only or strings
    if not text_only or lengths == {1}:
        return False
    return not strings or not any(" " in cell for row in rows for cell in row)


def _from_columns(arrays: list[Any], names: list[Any], declared: list[bool], rows: int) -> Table:
    for name, times in Counter(names).items():
        if times > 1:
            raise ValueError(f"Column {shown(name)} appears {times} times.")
    for name, array in zip(names, arrays, strict=True):
        if array.dtype.kind == "c":
            raise ValueError(f"Complex data not supported, as in column {shown(name)}.")
    table = FrameTable(arrays, tuple(names), rows)
    table.named = True
    table.categorical = frozenset(np.flatnonzero(declared).tolist())
    return table


def _is_categorical(dtype: Any) -> bool:
    if isinstance(dtype, pd.ArrowDtype):
        return pa.types.is_dictionary(dtype.pyarrow_dtype)
    return isinstance(dtype, pd.CategoricalDtype)


def as_cells(column: Any) -> Any:
    """Give any library's series as a NumPy or pandas array, and anything else as it is."""
    if isinstance(column, np.ndarray | list | tuple):
        return column
    if isinstance(column, pd.Series):
        return _from_pandas(column)
    series = nw.from_native(column, pass_through=True, series_only=True)
    return _from_narwhals(series) if isinstance(series, nw.Series) else column


def _pandas_columns(frame: pd.DataFrame, dtypes: list[Any]) -> list[Any]:
    """Making a Series of each column takes longer than copying a small frame, or one row."""
    kinds = set(dtypes)
    if frame.size < 2**20 and len(kinds) == 1 and isinstance(kinds.pop(), np.dtype):
        return list(frame.to_numpy().T)
    plain = [np.dtype(object) if isinstance(each, pd.StringDtype) else each for each in dtypes]
    are_plain = all(isinstance(each, np.dtype) and each.kind in "iufbO" for each in plain)
    if len(frame) == 1 and are_plain and object in plain:  # Only objects hold every value exactly.
        cells = frame.iloc[0].tolist()
        return [np.fromiter([cell], dtype) for cell, dtype in zip(cells, plain, strict=True)]
    return [_from_pandas(series) for _, series in frame.items()]


def _from_pandas(series: pd.Series) -> Any:
    if isinstance(series.dtype, np.dtype | pd.SparseDtype):
        return series.to_numpy()
    if isinstance(series.dtype, pd.ArrowDtype):
        return as_cells(pa.chunked_array(series.array.__arrow_array__()))
    return series.array


def _from_narwhals(series: Any) -> Any:
    dtype = series.dtype
    if dtype == nw.Categorical and series.implementation.is_pyarrow():
        # Arrow's categories, unlike those of Polars, need not be strings.
        return series.to_native().to_pandas().array
    if dtype == nw.Datetime and dtype.time_zone:
        return pd.DatetimeIndex(series.to_numpy(), tz="UTC").tz_convert(dtype.time_zone).array
    if dtype == nw.String and series.head(1000).n_unique() > 500:
        # With so few repeats, codes spare nothing. `to_numpy` would pad all to the longest.
        return as_objects(series.to_list())
    if dtype in (nw.String, nw.Categorical, nw.Enum):
        # Codes made by the frame's own library spare a Python string for every cell.
        strings = series.cast(nw.String)
        values = strings.drop_nulls().unique(maintain_order=True).to_list()
        if not values:
            return np.full(len(series), None)
        codes = strings.replace_strict(
            values, list(range(len(values))), default=-1, return_dtype=nw.Int32
        )
        return pd.Categorical.from_codes(codes.to_numpy(), pd.Index(values, dtype=object))
    if dtype.is_integer() and series.null_count():
        return pd.arrays.IntegerArray(series.fill_null(0).to_numpy(), series.is_null().to_numpy())
    blank_booleans = dtype == nw.Boolean and series.null_count()
    if blank_booleans or dtype.is_nested() or dtype in (nw.Date, nw.Unknown):
        return as_objects(series.to_list())
    return series.to_numpy()
