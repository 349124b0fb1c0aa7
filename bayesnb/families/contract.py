"""What a family must write, and the defaults for everything else.

A family of single numbers whose statistics are sums can write less: see `summed.py`.
"""

from abc import abstractmethod
from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property
from types import ModuleType
from typing import TYPE_CHECKING, Any, ClassVar, NamedTuple, Self, TypeAlias

import numpy as np
from scipy import stats
from scipy.special import chdtrc, rel_entr

from bayesnb.families import Cells, Term, is_joint
from bayesnb.families.outcomes import Outcomes, Setting, of_sample
from bayesnb.families.program import Law, Observed
from bayesnb.families.statistics import Statistics
from bayesnb.priors import class_axis, for_classes
from bayesnb.priors.estimates import Estimate
from bayesnb.support.checks import listed, shown
from bayesnb.support.deferred import pm
from bayesnb.support.indexing import take_classes
from bayesnb.support.labelled import plain_labels
from bayesnb.support.numerics import Array, divide
from bayesnb.tables import Column, Columns, Table
from bayesnb.tables.target import Target

if TYPE_CHECKING:
    from bayesnb.families.hierarchy import Hierarchy

Parameters: TypeAlias = dict[str, Any]
# These trade the time of the defaults that simulate against their noise, which is about 2%.
SIMULATED_ROWS, SIMULATED_PARAMETERS = 4000, 32
# A smaller class says too little about its shape to be tested.
SMALLEST_CLASS = 8
# A test of shape counts the values between these quantiles, which look closely at the tails.
QUANTILES = np.array([0.02, 0.1, 0.25, 0.4, 0.5, 0.6, 0.75, 0.9, 0.98])


class Marginal(NamedTuple):
    """One scalar parameter in every class. The distributions are SciPy's."""

    name: str
    prior: Any
    posterior: Any
    estimate: Callable[[Estimate], Array]


class Spread(NamedTuple):
    """Some rows' cells `x` (rows, columns), beside what was learned on the same scale.

    `rows`, `mean` and `variance` are (columns, classes).
    """

    columns: Columns
    x: Array
    rows: Array
    mean: Array
    variance: Array


@dataclass(frozen=True, eq=False)
class FamilyTerm(Term):
    """The term of one family. All its learning is done by its statistics.

    It must write the four methods below, and `encode`, `log_predictive`, `log_evidence`, `draw`
    and `cumulants` from `Term`. It overrides any other only to be faster or exact.
    """

    statistics: Any
    # The classes' labels, which only a term with a labelled prior is told.
    classes: tuple[Any, ...] = field(default=(), kw_only=True)
    # The distribution of an observed cell in a PyMC model.
    law: ClassVar[Law]
    # How the parameters vary under `MCMCNaiveBayes(group=...)`. With None, all groups share them.
    hierarchy: ClassVar["type[Hierarchy] | None"] = None

    @abstractmethod
    def count(self, table: Table, target: Target) -> Statistics:
        """Return the statistics of these rows alone."""

    @abstractmethod
    def draw_parameters(self, draws: int, rng: np.random.Generator, source: str) -> Parameters:
        """Draw from the "prior" or "posterior": arrays (draws, axis, classes), in users' units."""

    @abstractmethod
    def log_likelihood(self, parameters: Parameters, data: Any, xp: ModuleType) -> Any:
        """Return log p(row | class, θ), shape (..., rows, classes); `xp` is NumPy or PyTensor."""

    @abstractmethod
    def simulate(
        self, parameters: Parameters, classes: Array, rng: np.random.Generator, learned: float
    ) -> dict[Column, Any]:
        """Draw a row for each of `classes` at one θ. `learned` is the training rows' weight."""

    # Learning.

    @property
    def n_classes(self) -> int:
        return self.statistics.n_classes

    def parts(self) -> Sequence["FamilyTerm"]:
        return [self]

    def observe(self, table: Table, target: Target) -> Self:
        return replace(self, statistics=self.count(table, target))

    def plus(self, other: Self) -> Self:
        return replace(self, statistics=self.statistics.plus(other.statistics))

    def minus(self, other: Self) -> Self:
        return replace(self, statistics=self.statistics.minus(other.statistics, self.columns))

    def scaled(self, factor: float) -> Self:
        return replace(self, statistics=self.statistics.scaled(factor))

    def with_classes(self, positions: Array) -> Self:
        return replace(self, statistics=self.statistics.with_classes(positions))

    @cached_property
    def _positions(self) -> dict[Column, int]:
        return {column: position for position, column in enumerate(self.columns)}

    def select(self, columns: Columns) -> Self:
        if is_joint(self.family) and set(columns) != set(self.columns):
            return super().select(columns)
        selected = self.statistics.select([self._positions[column] for column in columns])
        return replace(self, columns=tuple(columns), statistics=selected)

    # The user's priors.

    @cached_property
    def given_priors(self) -> list[tuple[Any, Any]]:
        """Pair each prior that the user gave with the classes that it is for, as an index."""
        given = self.family.prior
        if isinstance(given, Mapping):
            return [(given[y], slice(k, k + 1)) for k, y in enumerate(self.classes) if y in given]
        subject = f"The prior of column {shown(self.columns[0])}"
        return [(for_classes(given, self.classes, subject), slice(None))] if given else []

    def given(self, parameter: str, default: Any = np.nan) -> Array:
        """Lay out a parameter of the prior by class, with `default` where the user gave none."""
        values = np.array(np.zeros(self.n_classes) + default)
        for prior, classes in self.given_priors:
            values[..., classes] = getattr(prior, parameter)
        return values

    def labelled(self, labels: Array) -> Self:
        if getattr(self.family.prior, "classes", None) is None:
            return self
        classes = plain_labels(labels)
        return self if classes == self.classes else replace(self, classes=classes)

    @property
    def prior_differs_by_class(self) -> bool:
        prior = self.family.prior
        own = isinstance(prior, Mapping) or (prior is not None and class_axis(prior) is not None)
        return own or (self.inner is not None and self.inner.prior_differs_by_class)

    def stated_prior(self, parameter: str) -> Any:
        """Give the user's prior on a parameter, if any."""
        return self.family.prior

    def check_labels(self) -> None:
        """Raise ValueError if the prior names a class that the model does not have."""
        named = getattr(self.family.prior, "classes", None) or ()
        if strangers := [label for label in named if label not in self.classes]:
            raise ValueError(
                f"The prior of column {shown(self.columns[0])} names {listed(strangers)}, but the "
                f"classes are {listed(self.classes)}. If more are to come, use partial_fit."
            )

    def check(self, estimate: Estimate) -> None:
        for prior, _ in self.given_priors:
            if (size := class_axis(prior)) not in (None, self.n_classes):
                raise ValueError(
                    f"The prior of column {shown(self.columns[0])} is for {size} classes, but "
                    f"there are {self.n_classes}."
                )

    # How cells are read.

    @property
    def filled(self) -> Array | None:
        """Count the cells that were learned, (columns, classes), if the statistics tell."""
        return None

    @property
    def is_continuous(self) -> bool:
        """Whether any number in a range is a possible cell."""
        return self.cells is Cells.NUMBERS and (self.inner is None or self.inner.is_continuous)

    @property
    def keeps_missing(self) -> bool:
        """Whether an empty cell is evidence."""
        return False

    @property
    def special_values(self) -> tuple[float, ...]:
        """List the numbers that have a probability of their own, apart from the others' density."""
        return ()

    @property
    def inner(self) -> "FamilyTerm | None":
        """The term for the values that are not special, if this one wraps another."""
        return None

    @property
    def has_unseen(self) -> bool:
        """Whether a filled cell can be one that the family has no probability for."""
        return self.cells in (Cells.LABELS, Cells.TEXTS)

    def mostly_unseen(self, table: Table) -> Columns:
        """Name the columns in which most values were never seen in training."""
        return ()

    def unreadable(self, table: Table) -> Array | None:
        """Mark the numbers that count as missing, (rows, columns), if any can."""
        return None

    def warn_of_first_rows(self, table: Table, target: Target) -> None:
        """Warn if the family does not suit the first rows that it is given."""

    def warn_of_fit(self) -> None:
        """Warn if what was learned will mislead."""

    def warn_of_update(self) -> None:
        """Warn if the term cannot learn from further rows."""

    # Describing the parameters.

    def axes(self) -> dict[str, tuple[str, list[str]]]:
        """Give each parameter its first axis: a name and labels. The second axis is the class."""
        names = self.draw_parameters(1, np.random.default_rng(0), "posterior")
        return dict.fromkeys(names, ("column", list(map(str, self.columns))))

    def _parameter_draws(self, source: str) -> Parameters:
        return self.draw_parameters(SIMULATED_ROWS, np.random.default_rng(0), source)

    def point(self, estimate: Estimate) -> Parameters:
        """Give the parameters' estimates. The default is the posterior mean."""
        drawn = self.cached(self._parameter_draws, "posterior")
        return {name: values.mean(axis=0) for name, values in drawn.items()}

    def prior_of(self, name: Column) -> Any:
        """Return the prior in force, with defaults worked out."""
        return self.family.prior

    def posterior_of(self, name: Column) -> Any:
        """Return the posterior, as a value of the prior's type with a first axis of classes."""
        raise ValueError(f"{self.family!r} has no formula for its posterior. Use summary.")

    def marginals(self, name: Column) -> list[Marginal]:
        """Describe each of a column's parameters."""
        j = self.columns.index(name)
        drawn = [self.cached(self._parameter_draws, source) for source in ("prior", "posterior")]

        def marginal(key: str) -> Marginal:
            prior, posterior = (_matching(draws[key][:, j]) for draws in drawn)
            return Marginal(key, prior, posterior, lambda how: self.point(how)[key][j])

        return list(map(marginal, drawn[1]))

    def predictive_text(self, name: Column, k: int, value: str) -> str:
        """Name, for a worked solution, the distribution in which class k looks a value up."""
        return f"{type(self.family).__name__} averaged over its posterior"

    # Describing the cells. The defaults suit numbers, and simulate them.

    def typical_numbers(self, classes: Array, draws: Parameters | None = None) -> Array:
        """Draw (rows, columns), always alike, under `draws` or else the term's own posterior."""
        rng = np.random.default_rng(0)
        if draws is None:
            count = int(np.clip(2**17 // len(self.columns), 2, SIMULATED_PARAMETERS))
            draws = self.draw_parameters(count, rng, "posterior")
        count = len(next(iter(draws.values())))
        result = np.empty((len(classes), len(self.columns)))
        for i in range(count):
            theta = {name: values[i] for name, values in draws.items()}
            cells = self.simulate(theta, classes[i::count], rng, 0.0)
            result[i::count] = np.array([cells[column] for column in self.columns], float).T
        return result

    @cached_property
    def _simulated(self) -> Array:
        """Cells from the predictive: (rows, columns, classes)."""
        each = (np.full(SIMULATED_ROWS, k) for k in range(self.n_classes))
        return np.stack(list(map(self.typical_numbers, each)), axis=2)

    def outcomes(self, j: int, setting: Setting) -> Outcomes:
        """List what column number j may hold, and how likely that is in each class."""
        return of_sample(self._simulated[:, j], setting.points)

    def spread(self, table: Table) -> Spread:
        """Set new rows beside the classes' means and variances, to look for drift."""
        # A small class's predictive can have tails too long for a mean.
        ends = np.quantile(self._simulated, [0.002, 0.998], axis=0)
        cells = self._simulated.clip(*ends)
        rows = np.ones(cells.shape[1:]) if self.filled is None else self.filled
        x = table.numbers(self.columns).clip(-1e100, 1e100)
        return Spread(self.columns, x, rows, cells.mean(axis=0), cells.var(axis=0))

    def misfit(self, x: Array, classes: Array) -> tuple[Array, Array]:
        """Test the shape of each column of training rows, (rows, columns), within their classes.

        Give the nats a row that it loses, and the chance of as much; or NaN for no test.
        """
        gain, freedom, total = np.zeros((3, len(self.columns)))
        for j, k in np.ndindex(self._simulated.shape[1:]):
            own, expected = x[(classes == k) & ~np.isnan(x[:, j]), j], self._simulated[:, j, k]
            if len(own) >= SMALLEST_CLASS:
                edges = np.unique(np.quantile(expected, QUANTILES, method="lower"))
                seen, due = (
                    np.bincount(edges.searchsorted(v), minlength=len(edges) + 1)
                    for v in (own, expected)
                )
                gain[j] += rel_entr(seen, len(own) * (due + 1) / (due + 1).sum()).sum()
                freedom[j] += len(edges)
                total[j] += len(own)
        return divide(gain - freedom / 2, total), chdtrc(freedom.clip(min=1), 2 * gain)

    # The program. Without one, only the export to PyMC is refused.

    def coordinates(self, prefix: str) -> dict[str, Sequence[Any]]:
        """Label the axes of the program's variables."""
        coords: dict[str, Sequence[Any]] = {}
        for axis, labels in self.axes().values():
            coords[f"{prefix}_{axis}"] = labels
            if not self.conjugate:  # A prior on levels has a hyperparameter for each column.
                coords[f"{prefix}_{axis.replace('level', 'column')}"] = list(map(str, self.names))
        return coords

    def add_priors(self, prefix: str) -> Parameters:
        """Add the parameters to the open PyMC model, with their priors, and return them.

        The axes exist already, each named `prefix` + "_" + its name.
        """
        raise TypeError(f"{self.family!r}, for {listed(self.columns)}, has no PyMC program.")

    def to_pymc(self, prefix: str) -> Parameters:
        """Add the priors and the likelihood of the statistics. It may integrate parameters out."""
        raise TypeError(f"{self.family!r}, for {listed(self.columns)}, has no PyMC program.")

    def draw_from_program(self, draws: int, rng: np.random.Generator) -> Parameters:
        """Draw the parameters from their priors, with PyMC."""
        with pm.Model(coords=self.coordinates("term") | {"class": range(self.n_classes)}):
            variables = self.add_priors("term")
        seed = int(rng.integers(2**31))
        drawn = pm.draw(list(variables.values()), max(2, draws), seed, mode="FAST_COMPILE")
        return {name: values[:draws] for name, values in zip(variables, drawn, strict=True)}

    def with_draws(self, draws: Parameters) -> Self:
        """Take the sampled posterior, if the term cannot describe itself without it."""
        return self

    def complete(self, sampled: Parameters, rng: np.random.Generator) -> Parameters:
        """Add draws of any parameters that `to_pymc` integrated out."""
        return sampled

    def complete_program(self, prefix: str, parameters: Parameters) -> Parameters:
        """Add those same parameters to the open PyMC model, given the ones that it has."""
        return parameters

    def observed(self, table: Table) -> Iterator[Observed]:
        """Describe the cells that training would count, in the user's units."""
        raise TypeError(f"{self.family!r}, for {listed(self.columns)}, has no PyMC program.")

    def out_of_range(self, parameters: Parameters) -> Iterator[tuple[str, str]]:
        """Name each parameter that a user's draws give an impossible value, with the rule."""
        return iter(())

    # Kernels: compiled twins of the formulas, for large input.

    def kernel_scores(
        self, table: Table, estimate: Estimate, left_out: Array | None
    ) -> Array | None:
        """Return `scores`, with NaN in any row left to the formula; or None to leave all."""
        return None

    def kernel_cumulants(self, table: Table) -> Array | None:
        """Return `summed_cumulants` likewise."""
        return None

    def summed_cumulants(self, table: Table) -> Array:
        total = self.kernel_cumulants(table) if self.repays_kernel(table) else None
        if total is None:
            return super().summed_cumulants(table)
        if np.isnan(total.min()):
            declined = np.flatnonzero(np.isnan(total).any(axis=(1, 2, 3, 4)))
            total[declined] = super().summed_cumulants(table.rows(declined))
        return total

    def repays_kernel(self, table: Table) -> bool:
        return table.large

    def scores(self, table: Table, estimate: Estimate, left_out: Target | None = None) -> Array:
        scores = None
        if self.repays_kernel(table) and (left_out is None or left_out.weights is None):
            classes = None if left_out is None else left_out.codes
            scores = self.kernel_scores(table, estimate, classes)
        if scores is None:
            return super().scores(table, estimate, left_out)
        if np.isnan(scores.min()):
            declined = np.flatnonzero(np.isnan(scores).any(axis=1))
            own = left_out and left_out.rows(declined)
            scores[declined] = super().scores(table.rows(declined), estimate, own)
        return scores


class RowsTerm(FamilyTerm):
    """A term with no sufficient statistics. It keeps its rows, and predicts from sampled draws.

    `values` is (rows, columns), and `members` (rows, classes) holds each row's weight.
    """

    values: Array
    members: Array

    @property
    def conjugate(self) -> bool:
        return False

    def observe(self, table: Table, target: Target) -> Self:
        rows: Any = {"values": np.array(table.numbers(self.columns)), "members": target.by_class()}
        return replace(super().observe(table, target), **rows)

    def with_classes(self, positions: Array) -> Self:
        rows: Any = {"members": take_classes(self.members, positions)}
        return replace(super().with_classes(positions), **rows)

    def _no_formula(self, *arguments: Any, **options: Any) -> Any:
        raise TypeError(f"{self.family!r} has no closed form.")

    log_evidence = draw = cumulants = _no_formula


def _matching(draws: Array) -> Any:
    """Give the shifted gammas with the first three moments of (draws, classes)."""
    return stats.pearson3(stats.skew(draws), draws.mean(axis=0), draws.std(axis=0))
