"""What the rest of the library asks of a column's model.

A `Family` is the user's choice for a column. A `Term` is that choice with the statistics of one or
more columns. It is immutable, so whatever follows from it is cached and never goes stale.
`contract.py` says what a new family must write.
"""

from abc import ABC, abstractmethod
from collections import Counter
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from copy import copy
from dataclasses import MISSING, dataclass, fields
from enum import Enum
from functools import cached_property
from itertools import repeat
from typing import TYPE_CHECKING, Any, ClassVar, Literal, NamedTuple, Self, TypeAlias, TypeVar

import numpy as np
from scipy import sparse

from bayesnb.priors import Prior, PriorsByClass, each_prior
from bayesnb.priors.estimates import BAYES, Estimate
from bayesnb.support.blocks import blocks
from bayesnb.support.checks import shown
from bayesnb.support.indexing import as_objects
from bayesnb.support.numerics import Array
from bayesnb.support.shapley import shapley_values
from bayesnb.tables import Column, Columns, Table
from bayesnb.tables.target import Target

if TYPE_CHECKING:
    from bayesnb.families.contract import FamilyTerm

Smoothing: TypeAlias = float | Literal["evidence"]
Built = TypeVar("Built")
# A budget of time: a joint term is scored about twice this often to split its score.
SHAPLEY_STEPS = 100


class Cells(Enum):
    """What a term takes its columns to hold."""

    NUMBERS = "numbers"
    LABELS = "labels"
    COUNTS = "the counts of one draw"
    TEXTS = "texts"


class Lines(NamedTuple):
    """Lines of an explanation. Each tells what one cell or word of one row counts for.

    Every field has an entry a line. In a term's lines, the `figures` are the log likelihood in
    each class: (lines, classes). Once two classes are compared, they are the line's share of the
    log odds and the two ends of its interval: (lines, 3).
    """

    row: Array
    column: Array
    value: Array
    figures: Array

    @classmethod
    def of_rows(cls, column: Column, values: Array, figures: Array) -> "Lines":
        """Give each row one line, under the same name."""
        rows = np.arange(len(values))
        return cls(rows, as_objects([column]).repeat(len(rows)), values, figures)

    @classmethod
    def joined(cls, parts: Iterable["Lines"]) -> "Lines":
        return cls(*map(np.concatenate, zip(*parts, strict=True)))

    def take(self, which: Array) -> "Lines":
        """Pick lines by their positions."""
        return Lines(*(field.take(which, axis=0) for field in self))


@dataclass(frozen=True, repr=False)
class Family(ABC):
    """How a column is distributed within a class."""

    if TYPE_CHECKING:  # Each family declares the field, in the position that suits it.

        @property
        def prior(self) -> Any: ...

    # Columns with equal families share one vectorised term, unless each needs its own.
    _one_term_a_column: ClassVar[bool] = False
    # The columns have one distribution between them, and cannot be split.
    _joint: ClassVar[bool] = False
    # A column is one number, so the family can stand inside a Hurdle.
    _of_one_number: ClassVar[bool] = False
    _priors: ClassVar[tuple[type[Prior], ...]]

    @property
    def _title(self) -> str:
        """What summaries and findings call it."""
        return type(self).__name__

    def __post_init__(self) -> None:
        for prior in each_prior(self.prior):
            if not isinstance(prior, self._priors):
                allowed = " or ".join(kind.__name__ for kind in self._priors)
                raise TypeError(
                    f"The prior of {type(self).__name__} must be a {allowed}, or a dict of them by "
                    f"class; got {shown(prior)}."
                )
        if isinstance(self.prior, Mapping):
            object.__setattr__(self, "prior", PriorsByClass(self.prior) or None)

    @abstractmethod
    def _start(
        self, table: Table, columns: Columns, target: Target, smoothing: Smoothing
    ) -> "Term":
        """Return a term with no classes yet, having fixed whatever the first batch fixes."""

    def _can_start(self, table: Table, columns: Columns) -> Columns:
        """Leave out the columns that must wait for a value."""
        return columns

    def __sklearn_clone__(self) -> Self:
        """It is frozen, and `by_family` tells two equal groups apart by their objects."""
        return self

    def __repr__(self) -> str:
        changed = [
            f"{each.name}={getattr(self, each.name)!r}"
            for each in fields(self)
            if each.default is MISSING or getattr(self, each.name) != each.default
        ]
        return f"{type(self).__name__}({', '.join(changed)})"


def title_of(family: Family) -> str:
    return family._title


def is_joint(family: Family) -> bool:
    return family._joint


def empty_terms(
    family: Family, table: Table, columns: Columns, target: Target, smoothing: Smoothing
) -> list[Any]:
    """Give terms with no classes yet to those of the columns that are ready for one."""
    ready = family._can_start(table, columns)
    groups = [(column,) for column in ready] if family._one_term_a_column else [ready]
    return [family._start(table, group, target, smoothing) for group in groups if group]


@dataclass(frozen=True, eq=False)
class Term(ABC):
    """Some columns' additive share of log p(row | class)."""

    family: Any
    columns: Columns

    # Whether one odd cell can score a class arbitrarily low, as a number can and a level cannot.
    unbounded: ClassVar[bool] = False
    cells: ClassVar[Cells] = Cells.NUMBERS
    # Whether a cell is read as one of a list of levels or bins.
    has_levels: ClassVar[bool] = False
    # Whether a cell's probability depends on other cells, by the edges of a graph.
    has_parents: ClassVar[bool] = False
    # Whether the parts that an explanation lists have scores that add up.
    is_additive: ClassVar[bool] = True

    @property
    @abstractmethod
    def n_classes(self) -> int: ...

    @property
    def names(self) -> Columns:
        """Label the parts that `log_predictive` tells apart."""
        return self.columns

    @property
    def line_names(self) -> Columns:
        """Label the parts that an explanation or a summary lists."""
        return self.names

    @property
    def conjugate(self) -> bool:
        return True

    @property
    def has_length(self) -> bool:
        """Whether a row holds any number of draws, as a text does of words."""
        return self.cells in (Cells.COUNTS, Cells.TEXTS)

    @property
    def n_components(self) -> int:
        """Count the models that the term averages over."""
        return 1

    @cached_property
    def _cache(self) -> dict[Any, Any]:
        return {}

    def cached(self, build: Callable[..., Built], *arguments: Any) -> Built:
        """Call a method of this term once for given arguments."""
        key = (build.__name__, *arguments)
        if key not in self._cache:
            self._cache[key] = build(*arguments)
        return self._cache[key]

    def __getstate__(self) -> dict[str, Any]:
        return {each.name: getattr(self, each.name) for each in fields(self)}

    def by_column(self) -> Iterator[tuple[Column, Any]]:
        """Pair each column with its settled family."""
        family = copy(self.family) if is_joint(self.family) else self.family
        return zip(self.columns, repeat(family))

    def reusable_families(self, order: Columns) -> Iterator[tuple[Column, Any]]:
        """Pair each column with a family for a new model, whose columns come in this order."""
        return self.by_column()

    @abstractmethod
    def parts(self) -> Sequence["FamilyTerm"]:
        """List the terms that describe these columns one at a time."""

    # Learning. These mirror the methods of `Statistics`.

    @abstractmethod
    def observe(self, table: Table, target: Target) -> Self:
        """Return a term like this one, with the statistics of these rows alone."""

    @abstractmethod
    def plus(self, other: Self) -> Self: ...

    @abstractmethod
    def minus(self, other: Self) -> Self: ...

    @abstractmethod
    def scaled(self, factor: float) -> Self: ...

    @abstractmethod
    def with_classes(self, positions: Array) -> Self: ...

    def select(self, columns: Columns) -> Self:
        """Keep only some columns."""
        if tuple(columns) != tuple(self.columns):
            raise ValueError(
                f"Cannot merge: column {shown(columns[0])} is in a graph or group that the other "
                "model has in another order, or with other columns. Fit both on the same columns, "
                "in the same order, with a value in each."
            )
        return self

    @abstractmethod
    def labelled(self, labels: Array) -> Self:
        """Take the classes' labels, if the prior needs them."""

    @abstractmethod
    def check(self, estimate: Estimate) -> None:
        """Raise ValueError if the prior does not fit the classes, or the estimate is undefined."""

    # The mathematics, which each family writes.

    @abstractmethod
    def encode(self, table: Table) -> Any:
        """Check and encode the columns, as an array or sparse matrix with a row for each row."""

    @abstractmethod
    def log_predictive(
        self, data: Any, estimate: Estimate, left_out: Target | None = None
    ) -> Array:
        """Return log p(cell | class), shape (rows, names, classes); 0 for a missing cell.

        `left_out` gives each row's class and weight, and the row is then scored as if it had not
        been learned. NaN marks a row that cannot have been learned.
        """

    @abstractmethod
    def log_evidence(self) -> float:
        """Return the log marginal likelihood of the learned cells, given their classes."""

    @abstractmethod
    def draw(self, data: Any, chosen: Array, rng: np.random.Generator) -> Array:
        """Return Σ log p(cell | class, θ), shape (rows, classes, draws).

        θ comes from the posterior with the row added to class `chosen[row, draw]`. A summand equal
        in all classes may be left out.
        """

    @abstractmethod
    def cumulants(self, data: Any) -> Array:
        """Return the cumulants of log p(cell | class, θ), shape (rows, names, 2, 3, classes).

        The first three are given with the row apart from the class, and then added to it. A
        missing cell has zeros.
        """

    # What follows from it.

    def encoded(self, table: Table) -> Any:
        """Do `encode` once for a block of rows. The result is shared, and must not be changed."""
        if not table.hidden:
            return table.remember(self, lambda: self.encode(table))
        shown = np.array([column not in table.hidden for column in self.columns])
        return table.remember(self, lambda: self.hidden(self.encoded(table.unhidden), shown))

    def hidden(self, data: Any, shown: Array) -> Any:
        """Make the encoded columns missing, but for those that a mask shows."""
        if sparse.issparse(data):
            data = data @ sparse.diags_array(np.broadcast_to(shown * 1.0, data.shape[1]))
            return sparse.csr_array(data).sorted_indices()
        return np.where(shown, data, np.nan if data.dtype.kind == "f" else -1)

    def ignored(self, table: Table) -> tuple[Array, Array]:
        """Count each row's missing cells, and its unseen levels or words."""
        missing = np.isnan(table.unchecked_numbers(self.columns)).sum(axis=1)
        return missing, np.zeros_like(missing)

    def scores(self, table: Table, estimate: Estimate, left_out: Target | None = None) -> Array:
        """Return the sum of `log_predictive`, shape (rows, classes)."""
        total = np.empty((table.n_rows, self.n_classes))
        for outer in blocks(table.n_rows, self.encoded_width(table), 2**19):
            data = self.encoded(table.rows(outer))
            for rows in blocks(data.shape[0], self.score_width(data, left_out)):
                own = left_out and left_out.rows(outer).rows(rows)
                total[outer][rows] = self.log_predictive(data[rows], estimate, own).sum(axis=1)
        return total

    def summed_cumulants(self, table: Table) -> Array:
        """Add `cumulants` up over the names: (rows, components, 2, 3, classes)."""
        data, total = self.encoded(table), np.empty((table.n_rows, 1, 2, 3, self.n_classes))
        for rows in blocks(table.n_rows, self.score_width(data, None)):
            total[rows, 0] = self.cumulants(data[rows]).sum(axis=1)
        return total

    def component_shares(self, table: Table) -> Array | float:
        """Return P(component | row, class), shape (rows, components, classes)."""
        return 1.0

    def variances(self, data: Any) -> Array:
        """Give the variance of each cell's score, with the row joined: (rows, names, classes)."""
        return self.cumulants(data)[:, :, 1, 1]

    def score_width(self, data: Any, left_out: Target | None) -> int:
        """Estimate the cells a row takes while it is scored."""
        return data.size // data.shape[0] * self.n_classes

    def encoded_width(self, table: Table) -> int:
        """Estimate the cells a row takes once it is read."""
        return len(self.columns)

    def draw_size(self, data: Any) -> int:
        """Count the parameters that `draw` holds for each class and draw."""
        return len(self.columns)

    # The lines of an explanation.

    def lines(
        self, table: Table, estimate: Estimate, finish: Callable[[Array], Array] = np.asarray
    ) -> Lines:
        """Split the rows' log likelihoods into lines. `finish` changes a score before any split."""
        return self.label_lines(table, self.line_scores(table, estimate, finish))

    def line_scores(
        self, table: Table, estimate: Estimate, finish: Callable[[Array], Array] = np.asarray
    ) -> Array:
        """Give the figures of `lines` without their labels: (lines, classes)."""
        scores = self.log_predictive(self.encoded(table), estimate).swapaxes(0, 1)
        return finish(scores.reshape(-1, self.n_classes))

    def label_lines(self, table: Table, figures: Array) -> Lines:
        """Label one line a cell. All of a column's lines come before those of the next."""
        row = np.tile(np.arange(table.n_rows), len(self.columns))
        values = np.concatenate([table.objects(column) for column in self.columns])
        return Lines(row, as_objects(self.columns).repeat(table.n_rows), values, figures)

    def line_variances(self, table: Table) -> Array:
        """Give the variance of each line, with the row joined: (lines, classes)."""
        return self.variances(self.encoded(table)).swapaxes(0, 1).reshape(-1, self.n_classes)

    def line_cumulants(self, table: Table) -> Array:
        """Give the cumulants of the lines, (lines, 2, 3, classes). Any left over are certain."""
        return self.cumulants(self.encoded(table)).swapaxes(0, 1).reshape(-1, 2, 3, self.n_classes)

    def draw_lines(self, table: Table, chosen: Array, rng: np.random.Generator) -> Iterator[Array]:
        """Draw the lines in order, a few at a time: (lines, classes, draws)."""
        for column in self.columns:
            term = self.select([column])
            yield term.draw(term.encode(table), chosen, rng)


class JointTerm(Term):
    """A term whose columns have one score between them. Each one's line is its Shapley value."""

    is_additive = False

    @property
    def line_names(self) -> Columns:
        return self.columns

    def split_among_columns(self, table: Table, value: Callable[[Array], Array]) -> Array:
        """Give the Shapley values of any function of the encoded rows, one for each line."""
        data = self.encoded(table)
        pairs = max(2, SHAPLEY_STEPS // len(self.columns))
        shares = shapley_values(lambda shown: value(self.hidden(data, shown)), self.columns, pairs)
        return shares.reshape(-1, *shares.shape[2:])

    def line_scores(
        self, table: Table, estimate: Estimate, finish: Callable[[Array], Array] = np.asarray
    ) -> Array:
        return self.split_among_columns(
            table, lambda data: finish(self.log_predictive(data, estimate)[:, 0])
        )

    def line_variances(self, table: Table) -> Array:
        shares = self.split_among_columns(table, lambda data: self.variances(data).mean(axis=1))
        return np.abs(shares)

    def line_cumulants(self, table: Table) -> Array:
        """Approximate each share as Normal, with its Shapley part of the whole variance."""
        cumulants = np.zeros((table.n_rows * len(self.columns), 2, 3, self.n_classes))
        cumulants[:, :, 1] = variances = self.line_variances(table)[:, None]
        cumulants[:, :, 0] = self.line_scores(table, BAYES)[:, None] + variances * [[-0.5], [0.5]]
        return cumulants

    def draw_lines(self, table: Table, chosen: Array, rng: np.random.Generator) -> Iterator[Array]:
        joins = chosen[:, None] == np.arange(self.n_classes)[:, None]
        for part in np.split(self.line_cumulants(table)[..., None], len(self.columns)):
            yield rng.normal(np.where(joins, part[:, 1, 0], part[:, 0, 0]), np.sqrt(part[:, 0, 1]))


def group_name(columns: Columns) -> Column:
    return tuple(columns) if len(columns) <= 4 else f"{columns[0]} ... {columns[-1]}"


def by_family(families: Mapping[Column, Any]) -> list[tuple[Any, Columns]]:
    """Gather the columns of equal families. Not by hash: a user's tokenizer need not have one."""
    groups: list[tuple[Any, list[Column]]] = []
    shared = Counter(map(id, families.values()))
    for column, family in families.items():
        for other, columns in groups:
            # Two objects that each stand for several columns, as in `families_`, are two groups.
            apart = is_joint(family) and min(shared[id(family)], shared[id(other)]) > 1
            if other is family or (other == family and not apart):
                columns.append(column)
                break
        else:
            groups.append((family, [column]))
    return [(family, tuple(columns)) for family, columns in groups]
