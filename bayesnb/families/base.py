"""What a family must provide.

A `Family` is the user's choice for a column. A `Term` is that choice together with the statistics
of one or more columns; it is immutable, so its tables are cached on first use and never go stale.
Classes are the last axis of every statistic.
"""

from abc import ABC, abstractmethod
from collections.abc import Callable, Iterator, Sequence
from dataclasses import MISSING, dataclass, field, fields, replace
from functools import cached_property
from types import ModuleType
from typing import TYPE_CHECKING, Any, ClassVar, Literal, NamedTuple, Self, TypeAlias, TypeVar

import numpy as np

from bayesnb.blocks import blocks
from bayesnb.checks import listed, shown
from bayesnb.inputs.table import Column, Columns, Table
from bayesnb.inputs.target import Target
from bayesnb.labelled import plain_labels
from bayesnb.numerics import Array
from bayesnb.priors import Prior

ESTIMATES = ("mle", "map", "map-constrained", "bayes")
Smoothing: TypeAlias = float | Literal["evidence"]
Parameters: TypeAlias = dict[str, Any]
Built = TypeVar("Built")


class Marginal(NamedTuple):
    """One scalar parameter in every class. The distributions are SciPy's."""

    name: str
    prior: Any
    posterior: Any
    estimate: Callable[[str], Array]


class Share(NamedTuple):
    """One part of one row's log likelihood: (classes,), and its draws (classes, draws)."""

    column: Column
    value: Any
    score: Array
    draws: Array


@dataclass(frozen=True, repr=False)
class Family(ABC):
    """How a column is distributed within a class."""

    if TYPE_CHECKING:  # Each family declares the field, in the position that suits it.

        @property
        def prior(self) -> Any: ...

    # Columns with equal families share one vectorised term, unless each needs its own.
    _one_term_a_column: ClassVar[bool] = False
    # The columns are the counts of one draw, and cannot be split.
    _joint: ClassVar[bool] = False
    _priors: ClassVar[tuple[type[Prior], ...]]

    def __post_init__(self) -> None:
        if self.prior is not None and not isinstance(self.prior, self._priors):
            allowed = " or ".join(kind.__name__ for kind in self._priors)
            raise TypeError(
                f"The prior of {type(self).__name__} must be a {allowed}; got {shown(self.prior)}."
            )

    @abstractmethod
    def _start(
        self, table: Table, columns: Columns, target: Target, smoothing: Smoothing
    ) -> "Term":
        """Return a term with no classes yet, having fixed whatever the first batch fixes."""

    def _can_start(self, table: Table, columns: Columns) -> Columns:
        """Leave out the columns that must wait for a value."""
        return columns

    def __repr__(self) -> str:
        changed = [
            f"{each.name}={getattr(self, each.name)!r}"
            for each in fields(self)
            if each.default is MISSING or getattr(self, each.name) != each.default
        ]
        return f"{type(self).__name__}({', '.join(changed)})"


@dataclass(frozen=True, eq=False)
class Term(ABC):
    """Some columns' additive share of log p(x | class)."""

    family: Any
    columns: Columns
    # The classes' labels, which only a term with a labelled prior is told.
    classes: tuple[Any, ...] = field(default=(), kw_only=True)

    # Whether one odd cell can score a class arbitrarily low, as a number can and a level cannot.
    unbounded: ClassVar[bool] = False

    @property
    @abstractmethod
    def n_classes(self) -> int: ...

    @property
    def names(self) -> Columns:
        """Label the parts that `column_scores` tells apart."""
        return self.columns

    @property
    def conjugate(self) -> bool:
        return True

    @cached_property
    def prior(self) -> Any:
        """The family's prior, if it has one, laid out for this term's classes."""
        given = self.family.prior
        subject = f"The prior of column {shown(self.columns[0])}"
        return given and given._for_classes(self.classes, subject)

    def labelled(self, labels: Array) -> Self:
        """Take the classes' labels, if the prior needs them."""
        if getattr(self.family.prior, "classes", None) is None:
            return self
        classes = plain_labels(labels)
        return self if classes == self.classes else replace(self, classes=classes)

    def check_labels(self) -> None:
        """Raise ValueError if the prior names a class that the model does not have."""
        named = getattr(self.family.prior, "classes", None) or ()
        if strangers := [label for label in named if label not in self.classes]:
            raise ValueError(
                f"The prior of column {shown(self.columns[0])} names {listed(strangers)}, but the "
                f"classes are {listed(self.classes)}. If more are to come, use partial_fit."
            )

    @cached_property
    def _tables(self) -> dict[Any, Any]:
        return {}

    def cached(self, build: Callable[..., Built], *arguments: Any) -> Built:
        """Call a method of this term once for given arguments."""
        key = (build.__name__, *arguments)
        if key not in self._tables:
            self._tables[key] = build(*arguments)
        return self._tables[key]

    def __getstate__(self) -> dict[str, Any]:
        return {each.name: getattr(self, each.name) for each in fields(self)}

    # Statistics

    @abstractmethod
    def summarise(self, table: Table, target: Target) -> Self:
        """Return a term like this one, with the statistics of these rows alone."""

    @abstractmethod
    def plus(self, other: Self) -> Self:
        """Add the statistics of a term with the same columns and classes."""

    @abstractmethod
    def minus(self, other: Self) -> Self:
        """Subtract them, or raise ValueError if they cannot be part of these."""

    @abstractmethod
    def with_classes(self, positions: Array) -> Self:
        """Rearrange the classes; a negative position is a new, empty class."""

    def select(self, columns: Columns) -> Self:
        """Keep only some columns."""
        if tuple(columns) != tuple(self.columns):
            raise ValueError(
                f"Cannot merge: column {shown(columns[0])} is in a graph or group that the other "
                "model has in another order, or with other columns. Fit both on the same columns, "
                "in the same order, with a value in each."
            )
        return self

    def by_column(self) -> Iterator[tuple[Column, Any]]:
        """Pair each column with its settled family."""
        return ((column, self.family) for column in self.columns)

    def check(self, estimate: str) -> None:
        """Raise ValueError if the prior does not fit the classes, or the estimate is undefined."""
        for value in self.prior._by_class().values() if self.prior is not None else ():
            if len(value) != self.n_classes:
                raise ValueError(
                    f"The prior of column {shown(self.columns[0])} is for {len(value)} classes, "
                    f"but there are {self.n_classes}."
                )

    @abstractmethod
    def log_evidence(self) -> float:
        """Return the log marginal likelihood of the learned cells, given their classes."""

    @abstractmethod
    def parts(self) -> Sequence["ParametricTerm"]:
        """List the terms that describe these columns one at a time."""

    # Prediction

    @abstractmethod
    def read(self, table: Table) -> Any:
        """Check and encode the columns, as an array or sparse matrix with a row for each row."""

    @abstractmethod
    def ignored(self, table: Table) -> tuple[Array, Array]:
        """Count each row's missing cells, and its unseen levels or words."""

    @abstractmethod
    def column_scores(self, data: Any, estimate: str, left_out: Target | None = None) -> Array:
        """Return log p(cell | class), shape (rows, names, classes); 0 for a missing cell.

        `left_out` gives each row's class and weight, and the row is then scored as if it had not
        been learned. NaN marks a row that cannot have been learned.
        """

    def scores(self, table: Table, estimate: str, left_out: Target | None = None) -> Array:
        """Return the sum of `column_scores`, shape (rows, classes)."""
        scores = None
        if table.large and (left_out is None or left_out.weights is None):
            scores = self.kernel_scores(
                table, estimate, None if left_out is None else left_out.codes
            )
        if scores is None:
            return self.formula_scores(table, estimate, left_out)
        if np.isnan(scores.min()):
            declined = np.flatnonzero(np.isnan(scores).any(axis=1))
            own = left_out and left_out.rows(declined)
            scores[declined] = self.formula_scores(table.rows(declined), estimate, own)
        return scores

    def kernel_scores(self, table: Table, estimate: str, left_out: Array | None) -> Array | None:
        """Do `formula_scores` faster, with NaN in any row left undone; or return None."""
        return None

    def formula_scores(self, table: Table, estimate: str, left_out: Target | None) -> Array:
        total = np.empty((table.n_rows, self.n_classes))
        for outer in blocks(table.n_rows, self.read_width(table), 2**18):
            data = self.read(table.rows(outer))
            for rows in blocks(data.shape[0], self.score_width(data, left_out)):
                own = left_out and left_out.rows(outer).rows(rows)
                total[outer][rows] = self.column_scores(data[rows], estimate, own).sum(axis=1)
        return total

    def score_width(self, data: Any, left_out: Target | None) -> int:
        """Estimate the cells a row takes while it is scored."""
        return data.size // data.shape[0] * self.n_classes

    def read_width(self, table: Table) -> int:
        """Estimate the cells a row takes once it is read."""
        return len(self.columns)

    # Doubt

    def draw_size(self, data: Any) -> int:
        """Count the parameters that `draw` holds for each class and draw."""
        return len(self.columns)

    @abstractmethod
    def draw(self, data: Any, chosen: Array, rng: np.random.Generator, weights: Array) -> Array:
        """Return Σ weight × log p(cell | class, θ), shape (rows, classes, draws).

        θ comes from the posterior with the row added to class `chosen[row, draw]`. `weights`
        has one for each name. A summand equal in all classes may be left out.
        """

    def shares(
        self, row: Table, estimate: str, chosen: Array, rng: np.random.Generator
    ) -> Iterator[Share]:
        """Split one row's log likelihood into the parts that an explanation lists."""
        for column in self.columns:
            term = self.select([column])
            data = term.read(row)
            draws = term.draw(data, chosen, rng, np.ones(1))[0]
            score = term.column_scores(data, estimate)[0, 0]
            yield Share(column, row.cells(column)[0], score, draws)


class ParametricTerm(Term):
    """A term whose parameters can be listed, drawn whole, and handed to PyMC."""

    def parts(self) -> Sequence["ParametricTerm"]:
        return [self]

    @abstractmethod
    def prior_of(self, name: Column) -> Prior | None:
        """Return the prior in force, with defaults worked out."""

    @abstractmethod
    def posterior(self, name: Column) -> Prior: ...

    @abstractmethod
    def marginals(self, name: Column) -> list[Marginal]: ...

    @abstractmethod
    def axes(self) -> dict[str, tuple[str, list[str]]]:
        """Give each parameter its first axis: a name and labels. The second axis is the class."""

    @abstractmethod
    def draw_parameters(self, draws: int, rng: np.random.Generator, source: str) -> Parameters:
        """Draw from the "prior" or "posterior": arrays (draws, axis, classes), in users' units."""

    @abstractmethod
    def scores_at(self, parameters: Parameters, data: Any, xp: ModuleType) -> Any:
        """Return log p(row | class, θ), shape (..., rows, classes); `xp` is NumPy or PyTensor."""

    @abstractmethod
    def simulate(
        self, parameters: Parameters, classes: Array, rng: np.random.Generator, learned: float
    ) -> dict[Column, Any]:
        """Draw a row for each of `classes` at one θ. `learned` is the training rows' weight."""

    @abstractmethod
    def to_pymc(self, prefix: str) -> Parameters:
        """Add priors and likelihood to the open PyMC model, and return the parameters.

        The axes exist already, each named `prefix` + "_" + its name.
        """

    def complete(self, sampled: Parameters, rng: np.random.Generator) -> Parameters:
        """Add draws of any parameters that `to_pymc` integrated out."""
        return sampled


def take_classes(values: Array, positions: Array) -> Array:
    """Rearrange the last axis; a negative position gives zeros."""
    taken = np.zeros((*values.shape[:-1], len(positions)))
    taken[..., positions >= 0] = values[..., positions[positions >= 0]]
    return taken


def where_chosen(chosen: Array, joined: Array, apart: Array) -> Array:
    """Overwrite `apart` (rows, classes, draws) with `joined` in each draw's chosen class."""
    where = chosen[:, None, :]
    np.put_along_axis(apart, where, np.take_along_axis(joined, where, axis=1), axis=1)
    return apart


def replace_own(scores: Array, left_out: Array, own_scores: Array) -> Array:
    """Overwrite each row's score in its own class, the last axis of `scores`."""
    scores[np.arange(len(scores)), ..., left_out] = own_scores
    return scores


def own_class(values: Array, left_out: Array) -> Array:
    """Pick each row's entry in its own class, the last axis."""
    return values[np.arange(len(values)), ..., left_out]


def is_own(left_out: Array, n_classes: int) -> Array:
    """Mark each row's own class: (rows, classes)."""
    return left_out[:, None] == np.arange(n_classes)


def subtract_counts(counts: Array, removed: Array, subject: Callable[[int], str]) -> Array:
    """Subtract, clearing what is only rounding. `subject` names a position on the first axis."""
    left = counts - removed
    exact = (counts < 2**53) & (counts % 1 == 0) & (removed % 1 == 0)
    rounding = ~exact & (np.abs(left) <= 1e-11 * counts)
    for fault, reason in [
        ((left < 0) & ~rounding, "would have a negative count, so they were not all learned"),
        (rounding & (counts > 1e9), "would be left with no precision; fit again without them"),
    ]:
        if fault.any():
            position = int(np.argwhere(fault)[0, 0])
            raise ValueError(f"Cannot forget these rows: {subject(position)} {reason}.")
    return np.where(rounding, 0.0, left)
