"""One view of arrays, sparse matrices and frames: named columns, read on demand."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Hashable, Iterable, Sequence
from contextlib import suppress
from copy import copy
from typing import Any, Self, TypeAlias, TypeVar

import numpy as np
import pandas as pd
from scipy import sparse

from bayesnb.support.checks import shown
from bayesnb.support.numerics import Array
from bayesnb.tables.spelling import (
    BOOLEANS,
    as_instant,
    as_number,
    holds_dates,
    in_days,
    means_missing,
)

Column: TypeAlias = Hashable
Columns: TypeAlias = Sequence[Column]
Value = TypeVar("Value")

# Sums of a few values this large still fit a float.
LARGEST = 1e300
# Below these sizes NumPy takes a fraction of the time that the kernels take to load.
KERNEL_ROWS = 5_000
KERNEL_CELLS = 2_000_000
KERNEL_CHARACTERS = 1_000_000
# Bounds on time and memory: how many texts are measured, and how large a table keeps its encodings.
MEASURED_TEXTS = 500
REMEMBERED_CELLS = 2**19
REMEMBERED_ROWS = 2**15


def bad_value(column: Column, value: Any, rule: str) -> ValueError:
    return ValueError(f"Column {shown(column)} holds {shown(value)}, but {rule}.")


def refuse_where(bad: Array, values: Array, columns: Columns, rule: str) -> None:
    """Raise on the first cell of a (rows, columns) array that breaks a rule."""
    if bad.any():
        row, position = np.argwhere(bad)[0]
        raise bad_value(columns[position], values[row, position], rule)


def is_missing(value: Any) -> bool:
    return pd.isna(value) is True or (isinstance(value, np.generic) and bool(pd.isna(value)))


class Table(ABC):
    """Rows and columns, whatever holds them.

    Attributes
    ----------
    named : bool
        Whether the columns have names of their own, or only positions.
    large : bool
        Whether the whole input, of which this may be a block, repays a compiled kernel.
    documents : bool
        Whether the input was a flat sequence of strings or token lists.
    hidden : set of columns
        Those that terms must leave out, even where an empty cell is evidence. See `hiding`.
    encoded_texts : set of columns
        Those that an encoder reads, so that their unseen words are not lost.
    keeps_tokens : bool
        Whether to hold every text's tokens however many rows there are, for a fit in many passes.
    whole : (Table, rows) or None
        The table that these rows came from, if it holds its tokens for them.
    """

    named = False
    keeps_tokens = False
    hidden: frozenset[Column] = frozenset()
    encoded_texts: frozenset[Column] = frozenset()
    unhidden: "Table"
    documents = False
    is_sparse = False
    categorical: frozenset[int] = frozenset()

    def __init__(self, data: Any, n_rows: int, columns: Columns, cells: int) -> None:
        self.data, self.n_rows = data, n_rows
        self.large = n_rows >= KERNEL_ROWS and cells >= KERNEL_CELLS
        self.width = max(1, cells // max(1, n_rows))
        self._name(columns)

    def _name(self, columns: Columns) -> None:
        self.columns = columns
        self._positions: dict[Column, int] | None = None
        self._remembered: dict[Hashable, Any] = {}
        self.whole: tuple[Table, slice | Array] | None = None
        self._input: Table | None = None

    def renamed(self, columns: Columns) -> Self:
        table = copy(self)
        table._name(columns)
        return table

    def position(self, column: Column) -> int:
        if isinstance(self.columns, range):
            return self.columns.index(column)  # type: ignore[arg-type]
        if self._positions is None:
            self._positions = {name: position for position, name in enumerate(self.columns)}
        return self._positions[column]

    def rows(self, which: slice | Array) -> Self:
        if isinstance(which, slice) and which.indices(self.n_rows) == (0, self.n_rows, 1):
            return self
        if self.hidden:
            return self.unhidden.rows(which).hiding(self.hidden)
        table = copy(self)
        table.data, table._remembered = self._take(which), {}
        table._input = self._input or self
        table.whole = (self, which) if self.is_small or self.keeps_tokens else None
        is_slice = isinstance(which, slice)
        table.n_rows = len(range(self.n_rows)[which] if is_slice else which)  # type: ignore
        return table

    def hiding(self, columns: Iterable[Column]) -> Any:
        """Return these rows as if some columns had not been looked at, with no new encoding."""
        unhidden = self.unhidden if self.hidden else self
        table = copy(unhidden)
        table.unhidden = unhidden
        table.hidden = self.hidden | frozenset(columns)
        table.large, table._remembered = False, {}
        return table if table.hidden else self

    def _take(self, which: slice | Array) -> Any:
        return self.data[which]

    def matrix_of(self, columns: Columns) -> Any:
        """Pick columns of a matrix, as a view when they are adjacent."""
        if columns is self.columns or columns == self.columns:
            return self.data
        positions = [self.position(column) for column in columns]
        run = range(positions[0], positions[-1] + 1)
        return self.data[:, slice(run.start, run.stop) if positions == list(run) else positions]

    @abstractmethod
    def cells(self, column: Column) -> Any:
        """Return a column as a NumPy or pandas array."""

    def objects(self, column: Column) -> Array:
        """Return a column as Python's own values, with None for a missing cell."""
        cells = self.cells(column)
        values = np.array(pd.Index(cells) if cells.dtype.kind in "mM" else cells, dtype=object)
        values[np.asarray(pd.isna(cells))] = None
        return values

    def holds_numbers(self, column: Column) -> bool:
        """Whether the column's type, as opposed to its values, is a number."""
        return self.cells(column).dtype.kind in "iuf"

    def unchecked_numbers(self, columns: Columns) -> Array:
        """Return (rows, columns) of any numeric type, without a copy where that is possible."""
        values = np.empty((self.n_rows, len(columns)), order="F")
        for position, column in enumerate(columns):
            values[:, position] = as_floats(self.cells(column), column)
        return values

    def numbers(self, columns: Columns) -> Array:
        """Return read-only, finite float64 (rows, columns), with NaN for a missing cell."""
        values = np.asarray(self.unchecked_numbers(columns), dtype=float)
        if (np.abs(values) > LARGEST).any():
            refuse_where(np.isinf(values), values, columns, "a value must be finite")
            return values.clip(-LARGEST, LARGEST)
        return values

    def unchecked_counts(self, columns: Columns) -> sparse.csr_array:
        return sparse.csr_array(self.unchecked_numbers(columns), dtype=float)

    @property
    def is_small(self) -> bool:
        return self.n_rows <= REMEMBERED_ROWS

    def has_much_text(self, column: Column) -> bool:
        """Whether a column has enough characters, judged by a sample, to repay a kernel."""
        if self._input is not None:
            return self._input.has_much_text(column)

        def characters() -> float:
            sample = self.cells(column)[:: 1 + self.n_rows // MEASURED_TEXTS]
            cells = np.asarray(sample, dtype=object)
            return sum(len(c) for c in cells if isinstance(c, str)) * self.n_rows / len(cells)

        return self.remember(("characters", column), characters, always=True) >= KERNEL_CHARACTERS

    def remember(self, key: Hashable, work: Callable[[], Value], always: bool = False) -> Value:
        """Cache the result of `work` under `key`, if the table is small or `always` is set."""
        if key in self._remembered:
            return self._remembered[key]
        value = work()
        if always or self.n_rows * self.width <= REMEMBERED_CELLS:
            self._remembered[key] = value
        return value

    def labels(self, column: Column) -> tuple[Array, list[Any]]:
        """Return each row's position among the distinct values (-1 if missing), and the values."""
        return self.remember(("labels", column), lambda: self._find_labels(column))

    def _find_labels(self, column: Column) -> tuple[Array, list[Any]]:
        cells = self.cells(column)
        if self.n_rows == 1 and isinstance(value := cells[0], str):  # Nothing to tell apart.
            return np.zeros(1, np.intp), [plain_label(value, column)]
        if (small := _small_integers(cells)) is not None:
            present = np.bincount(small) > 0
            return (present.cumsum() - 1).take(small), np.flatnonzero(present).tolist()
        try:
            codes, distinct = pd.factorize(cells, size_hint=64)
        except TypeError:
            value = next(cell for cell in cells if not pd.api.types.is_hashable(cell))
            raise TypeError(
                f"Column {shown(column)} holds {shown(value)}, which cannot be a category."
            ) from None
        values = list(pd.Index(distinct)) if cells.dtype.kind in "mM" else distinct.tolist()
        return codes, [plain_label(value, column) for value in values]


def _small_integers(cells: Any) -> Array | None:
    """Spot codes that can index a table directly, which is quicker than hashing them."""
    if not isinstance(cells, np.ndarray) or cells.dtype.kind != "i" or len(cells) < 500:
        return None
    cells = np.ascontiguousarray(cells, dtype=np.intp)
    return cells if cells.view(np.uintp).max() < len(cells) else None


def plain_label(value: Any, column: Column) -> Any:
    """Give 2.0 as 2: a missing cell turns a column of integers into floats."""
    if isinstance(value, np.number | np.bool_ | np.str_):
        value = value.item()
    if isinstance(value, float):
        if np.isinf(value):
            raise bad_value(column, value, "a value must be finite")
        return int(value) if value.is_integer() else value
    return value


def as_floats(cells: Any, column: Column) -> Array:
    if cells.dtype.kind in "iufb":
        return cells if isinstance(cells, np.ndarray) else cells.to_numpy(float, na_value=np.nan)
    if cells.dtype.kind in "mM":
        return in_days(cells)
    present = ~np.asarray(pd.isna(cells))
    objects = np.asarray(pd.Series(cells).astype(object))[present]
    values = np.full(len(present), np.nan)
    if holds_dates(objects):
        with suppress(ValueError, TypeError):
            values[present] = in_days(pd.to_datetime(objects, format="ISO8601", utc=True))
            return values
    try:
        values[present] = objects
    except (TypeError, ValueError, OverflowError):
        values[present] = [_as_float(cell, column) for cell in objects]
    return values


def _as_float(cell: Any, column: Column) -> float:
    if is_number(cell):
        return float(cell)
    if means_missing(cell):
        return np.nan
    if isinstance(cell, str):
        number = BOOLEANS.get(cell.strip().lower(), as_number(cell))
        if number is not None:
            return number
    if (instant := as_instant(cell)) is not None:
        return in_days([instant])[0]
    raise bad_value(column, cell, "its family needs numbers, or dates such as 2024-01-31") from None


def is_number(value: Any) -> bool:
    try:
        float(value)
    except (TypeError, ValueError, OverflowError):
        return False
    return True


class ArrayTable(Table):
    def __init__(self, array: Array) -> None:
        super().__init__(array, len(array), range(array.shape[1]), array.size)

    def cells(self, column: Column) -> Array:
        return self.data[:, self.position(column)]

    def unchecked_numbers(self, columns: Columns) -> Array:
        if self.data.dtype.kind in "iufb":
            return self.matrix_of(columns)
        return super().unchecked_numbers(columns)


class SparseTable(Table):
    is_sparse = True

    def __init__(self, matrix: Any) -> None:
        rows, width = matrix.shape
        super().__init__(sparse.csr_array(matrix), rows, range(width), matrix.nnz)

    def _take(self, which: slice | Array) -> sparse.csr_array:
        if not isinstance(which, slice):
            return self.data[which]
        # SciPy's slicing, and its constructor too, would copy the entries.
        starts = self.data.indptr[which.start : which.stop + 1]
        block = sparse.csr_array((len(starts) - 1, self.data.shape[1]), dtype=self.data.dtype)
        entries = slice(starts[0], starts[-1])
        block.data, block.indices = self.data.data[entries], self.data.indices[entries]
        block.indptr = starts - starts[0]
        return block

    def cells(self, column: Column) -> Array:
        return self.unchecked_numbers([column])[:, 0]

    def unchecked_numbers(self, columns: Columns) -> Array:
        return self.matrix_of(columns).toarray()

    def unchecked_counts(self, columns: Columns) -> sparse.csr_array:
        return self.matrix_of(columns)


class FrameTable(Table):
    """A list of one array a column."""

    def __init__(self, arrays: list[Any], columns: Columns, n_rows: int) -> None:
        super().__init__(arrays, n_rows, columns, n_rows * len(arrays))

    def _take(self, which: slice | Array) -> list[Any]:
        return [array[which] for array in self.data]

    def cells(self, column: Column) -> Any:
        return self.data[self.position(column)]


class MappedTable(Table):
    """Another table's numbers, changed cell by cell as they are read."""

    def __init__(self, table: Table, change: Callable[[Array], Array]) -> None:
        super().__init__(table, table.n_rows, table.columns, table.n_rows * len(table.columns))
        self.large, self.named, self.change = table.large, table.named, change

    def _take(self, which: slice | Array) -> Table:
        return self.data.rows(which)

    def cells(self, column: Column) -> Array:
        return self.unchecked_numbers([column])[:, 0]

    def unchecked_numbers(self, columns: Columns) -> Array:
        return self.change(self.data.numbers(columns))
