"""Any scalar distribution of PyMC as a family. PyMC gives its density, draws and support."""

import inspect
from collections.abc import Callable, Iterator, Mapping
from dataclasses import dataclass, field, replace
from functools import cache, cached_property, partial
from itertools import compress
from numbers import Real
from types import ModuleType
from typing import Any, Self

import numpy as np

from bayesnb.families import Family, Smoothing
from bayesnb.families.contract import Parameters, RowsTerm
from bayesnb.families.program import Law, Observed, filled_cells, from_pymc
from bayesnb.families.statistics import Sums
from bayesnb.priors.estimates import Estimate
from bayesnb.support.checks import listed, shown, unknown
from bayesnb.support.deferred import pm, pt
from bayesnb.support.labelled import FrozenDict, plain_labels
from bayesnb.support.numerics import Array, log_sum_exp
from bayesnb.tables import ArrayTable, Column, Columns, Table, refuse_where
from bayesnb.tables.target import Target

# These take vectors or other distributions, or cannot be drawn from.
UNSUITED = {
    "Categorical",
    "Flat",
    "HalfFlat",
    "Interpolated",
    "Mixture",
    "NormalMixture",
    "OrderedLogistic",
    "OrderedProbit",
}
# NumPy runs each step of the graph, so predicting waits for no compiler.
MODE = "FAST_COMPILE"
# A value is in the support if it is possible under one of this many draws from the prior.
SUPPORT_DRAWS = 200
# How far a class that cannot have a value trails the others. Finite, so that sums over draws are.
IMPOSSIBLE = -1e6
# `diagnose` needs only rough scores, so it averages this many draws.
ROUGH_DRAWS = 64


@cache
def _distributions() -> dict[str, Any]:
    """List all that a name may stand for, so that no other attribute of PyMC can be reached."""
    modules = pm.distributions.continuous, pm.distributions.discrete, pm.distributions.mixture
    return {n: getattr(m, n) for m in modules for n in m.__all__ if n not in UNSUITED}


@dataclass(frozen=True, init=False, repr=False)
class Distribution(Family):
    """Any of PyMC's distributions of one number, with PyMC's names. Needs `MCMCNaiveBayes`.

    The outermost is the column's distribution within a class. A value outside its support is
    refused in training, and counts as unseen in prediction.

    Parameters
    ----------
    name : str
        Such as "NegativeBinomial".
    **parameters : number, Distribution, or a dict of those by class
        A number is fixed. With a `Distribution`, each class has its own value, with that prior.
        A `Distribution` inside a prior is shared by the classes, so they borrow from each other.

    Examples
    --------
    >>> import bayesnb as bnb
    >>> bnb.Distribution("Poisson", mu=bnb.Distribution("Gamma", alpha=2, beta=0.5))
    Distribution('Poisson', mu=Distribution('Gamma', alpha=2, beta=0.5))
    """

    name: str
    parameters: Mapping[str, Any]
    prior = None

    def __init__(self, name: str, **parameters: Any) -> None:
        if not isinstance(name, str) or name not in _distributions():
            raise unknown("scalar distribution of PyMC called", name, list(_distributions()))
        signature = inspect.signature(_distributions()[name].dist).parameters.values()
        known = [p.name for p in signature if p.kind not in (p.VAR_POSITIONAL, p.VAR_KEYWORD)]
        for key in parameters:
            if key not in known:
                raise unknown(f"argument of {name} called", key, known)
        checked = {key: _checked(f"{name}'s {key}", value) for key, value in parameters.items()}
        object.__setattr__(self, "name", name)
        object.__setattr__(self, "parameters", FrozenDict(checked))
        try:
            _symbolic(name, tuple(parameters))  # PyMC knows which arguments go together.
        except (TypeError, ValueError) as error:
            raise ValueError(f"{name} takes {listed(known)}, but not like this: {error}") from None

    def __repr__(self) -> str:
        arguments = "".join(f", {key}={value!r}" for key, value in self.parameters.items())
        return f"Distribution({self.name!r}{arguments})"

    @property
    def _title(self) -> str:
        return self.name

    @property
    def _is_discrete(self) -> bool:
        return _symbolic(self.name, tuple(self.parameters))[1].dtype.startswith("int")

    def _start(
        self, table: Table, columns: Columns, target: Target, smoothing: Smoothing
    ) -> "DistributionTerm":
        if all(isinstance(value, Real) for value in self.parameters.values()):
            raise ValueError(
                f"{self!r}, for {listed(columns)}, is the same in every class. Give an argument a "
                "Distribution as its prior, or a dict by class."
            )
        width = len(columns)
        empty = Sums(np.zeros((width, 0))), np.zeros((0, width)), np.zeros((0, 0))
        return DistributionTerm(self, columns, *empty)


def _checked(subject: str, value: Any, by_class: bool = True) -> Any:
    if isinstance(value, Mapping) and by_class and value:
        each = (_checked(subject, x, by_class=False) for x in value.values())
        return FrozenDict(dict(zip(plain_labels(value), each, strict=True)))
    if isinstance(value, Distribution):
        if value._is_discrete:
            raise ValueError(f"The prior of {subject} must be continuous; got {value!r}.")
        if any(isinstance(x, Mapping) for x in value.parameters.values()):
            raise ValueError(f"For priors by class, make {subject} itself a dict of them.")
        return value
    if isinstance(value, bool) or not isinstance(value, Real) or np.isnan(float(value)):
        raise TypeError(
            f"{subject} must be a number, a bayesnb.Distribution or a dict of those by class; got "
            f"{shown(value)}."
        )
    return value.item() if isinstance(value, np.generic) else value


@cache
def _symbolic(name: str, keys: tuple[str, ...]) -> tuple[list[Any], Any]:
    """Give a vector for each argument, and the distribution that takes them."""
    from pytensor.graph import ancestors

    vectors = [pt.dvector(key) for key in keys]
    distribution = _distributions()[name].dist(**dict(zip(keys, vectors, strict=True)))
    if unused := set(vectors) - set(ancestors([distribution])):
        raise ValueError(f"{listed(sorted(str(v.name) for v in unused))} would be ignored.")
    return vectors, distribution


@cache
def _log_density(name: str, keys: tuple[str, ...]) -> Callable[..., Array]:
    (vectors, distribution), x = _symbolic(name, keys), pt.dvector("x")
    return pm.compile([x, *vectors], pm.logp(distribution, x), mode=MODE)


@dataclass(frozen=True, eq=False)
class DistributionTerm(RowsTerm):
    """The statistics count the filled cells. `draws` holds the posterior's, once it is sampled."""

    values: Array
    members: Array
    draws: Parameters = field(default_factory=dict)
    unbounded = True
    has_unseen = True

    @property
    def is_continuous(self) -> bool:
        return not self.family._is_discrete

    @property
    def filled(self) -> Array:
        return self.statistics.values

    @property
    def _free(self) -> list[str]:
        """Name the arguments that differ by class."""
        return [key for key, x in self.family.parameters.items() if not isinstance(x, Real)]

    def labelled(self, labels: Array) -> Self:
        classes = plain_labels(labels)
        return self if classes == self.classes else replace(self, classes=classes)

    def check_labels(self) -> None:
        for key, value in self.family.parameters.items():
            if isinstance(value, Mapping) and set(value) != set(self.classes):
                raise ValueError(
                    f"For column {shown(self.columns[0])}, {key} names {listed(value)}, but must "
                    f"name each of the classes: {listed(self.classes)}."
                )

    @property
    def prior_differs_by_class(self) -> bool:
        given = self.family.parameters.values()
        return any(isinstance(x, Mapping) and len(set(x.values())) > 1 for x in given)

    def with_draws(self, draws: Parameters) -> Self:
        return replace(self, draws={key: draws[key] for key in self._free})

    def stated_prior(self, parameter: str) -> Any:
        return self.family.parameters[parameter]

    def axes(self) -> dict[str, tuple[str, list[str]]]:
        return dict.fromkeys(self._free, ("column", list(map(str, self.columns))))

    # The program.

    def add_priors(self, prefix: str) -> Parameters:
        dims, width = (f"{prefix}_column", "class"), len(self.columns)
        shared: dict[tuple[str, Distribution], Any] = {}

        def add(name: str, prior: Distribution, path: str, **shape: Any) -> Any:
            arguments = {}
            for key, value in prior.parameters.items():
                if isinstance(value, Distribution):
                    if (place := (f"{path}_{key}", value)) not in shared:
                        # Two classes' priors may hold different distributions in one place.
                        taken = any(other == place[0] for other, _ in shared)
                        label = f"{name}_{key}" if taken else place[0]
                        shared[place] = add(label, value, label, dims=dims[0])
                    value = shared[place][:, None] if shape.get("dims") == dims else shared[place]
                arguments[key] = value
            return _distributions()[prior.name](name, **arguments, **shape)

        def by_class(name: str, given: Any) -> Any:
            if isinstance(given, Distribution):
                return add(name, given, name, dims=dims)
            each = [
                add(f"{name}_of_{k}", prior, name, shape=width)
                if isinstance(prior := given[label], Distribution)
                else np.full(width, float(prior))
                for k, label in enumerate(self.classes)
            ]
            return pm.Deterministic(name, pt.stack(each, axis=1), dims=dims)

        return {key: by_class(f"{prefix}_{key}", self.family.parameters[key]) for key in self._free}

    def _arguments(self, parameters: Parameters, pick: Any) -> dict[str, Any]:
        """Give all the arguments, with `pick` indexing the axes (columns, classes) of each."""
        given = self.family.parameters
        return dict(given) | {key: parameters[key][(..., *pick)] for key in self._free}

    def _cell_logs(self, parameters: Parameters, x: Array, columns: Array, classes: Array) -> Any:
        arguments = self._arguments(parameters, (columns, classes))
        return pm.logp(_distributions()[self.family.name].dist(**arguments), x)

    def to_pymc(self, prefix: str) -> Parameters:
        """Equal cells of a class share one term of the likelihood."""
        filled = ~np.isnan(self.values)
        rows, columns, classes = np.nonzero(filled[..., None] * self.members[:, None])
        cells = np.column_stack([self.values[rows, columns], columns, classes])
        distinct, which = np.unique(cells, axis=0, return_inverse=True)
        weights = np.bincount(which.ravel(), self.members[rows, classes])
        parameters = self.add_priors(prefix)
        logs = self._cell_logs(parameters, distinct[:, 0], *distinct[:, 1:].T.astype(int))
        pm.Potential(f"{prefix}_likelihood", (weights * logs).sum())
        return parameters

    def _draw(self, rng: np.random.Generator, *arguments: Any) -> Array:
        given = zip(self.family.parameters, np.broadcast_arrays(*arguments), strict=True)
        distribution = _distributions()[self.family.name].dist(**dict(given))
        return pm.draw(distribution, random_seed=int(rng.integers(2**31)), mode=MODE)

    def observed(self, table: Table) -> Iterator[Observed]:
        def arguments(j: Any, theta: Parameters, classes: Any, xp: ModuleType) -> tuple[Any, ...]:
            return tuple(self._arguments(theta, (j, classes)).values())

        law = Law(from_pymc(self.family.name, *self.family.parameters), self._draw)
        x, kind = self.encode(table), np.int64 if self.family._is_discrete else float
        for name, rows, j in filled_cells(self.columns, ~np.isnan(x)):
            yield Observed(name, rows, x[rows, j].astype(kind), law, partial(arguments, j))

    # Reading and scoring cells.

    def _logs(self, parameters: Parameters, j: int, x: Array) -> Array:
        """Score one column's values under each draw: (..., values, classes)."""
        arguments = self._arguments(parameters, (slice(j, j + 1), slice(None)))
        arrays = np.broadcast_arrays(x[:, None], *arguments.values())
        flat = (each.astype(float).ravel() for each in arrays)
        with np.errstate(all="ignore"):
            return _log_density(self.family.name, tuple(arguments))(*flat).reshape(arrays[0].shape)

    @cached_property
    def _prior_draws(self) -> Parameters:
        try:
            return self.draw_from_program(SUPPORT_DRAWS, np.random.default_rng(0))
        except ValueError as error:
            raise ValueError(
                f"A prior for {listed(self.columns)} has an argument out of its range "
                f"({str(error).splitlines()[0]}): {self.family!r}."
            ) from None

    def unreadable(self, table: Table) -> Array:
        """Mark the values outside the support."""
        x = table.numbers(self.columns)
        outside = (x > np.floor(x)) & self.family._is_discrete
        for j in range(len(self.columns)):
            doubtful = np.unique(x[~np.isnan(x[:, j]), j])
            for draws in np.split(np.arange(SUPPORT_DRAWS), [2, 20]):  # Most pass at once.
                if len(doubtful):
                    some = {key: values[draws] for key, values in self._prior_draws.items()}
                    possible = np.isfinite(self._logs(some, j, doubtful)).any(axis=(0, 2))
                    doubtful = doubtful[~possible]
            outside[:, j] |= np.isin(x[:, j], doubtful)
        return outside

    def count(self, table: Table, target: Target) -> Sums:
        return Sums(target.sums(~np.isnan(table.numbers(self.columns)) * 1.0))

    def check(self, estimate: Estimate) -> None:
        self.check_labels()
        outside = self.unreadable(ArrayTable(self.values).renamed(self.columns))
        if outside.any():
            self._check_arguments()
        rule = f"{self.family.name} cannot have that value with these arguments"
        refuse_where(outside, self.values, self.columns, rule)

    def _check_arguments(self) -> None:
        """PyMC scores every value as impossible if an argument is out of its range."""
        from pymc.logprob.utils import ParameterValueError

        arguments = self._arguments(self._prior_draws, ())
        logs = pm.logp(_distributions()[self.family.name].dist(**arguments), 1)
        try:
            with np.errstate(all="ignore"):
                logs.eval(mode=MODE)
        except ParameterValueError as error:
            raise ValueError(
                f"{self.family.name} needs {str(error).splitlines()[0]}, but for "
                f"{listed(self.columns)} an argument or its prior reaches outside that."
            ) from None

    def encode(self, table: Table) -> Array:
        return np.where(self.unreadable(table), np.nan, table.numbers(self.columns))

    def ignored(self, table: Table) -> tuple[Array, Array]:
        missing = super().ignored(table)[0]
        return missing, np.isnan(self.encoded(table)).sum(axis=1) - missing

    def mostly_unseen(self, table: Table) -> Columns:
        outside, filled = self.unreadable(table), ~np.isnan(table.numbers(self.columns))
        return list(compress(self.columns, 2 * outside.sum(axis=0) > filled.sum(axis=0)))

    def log_likelihood(self, parameters: Parameters, data: Array, xp: ModuleType) -> Any:
        if xp is not np:
            cells = ~np.isnan(data)[..., None] & np.ones(self.n_classes, bool)
            rows, columns, classes = np.nonzero(cells)
            logs = self._cell_logs(parameters, data[rows, columns], columns, classes)
            return xp.zeros((len(data), self.n_classes))[rows, classes].inc(logs)
        total = np.zeros((*parameters[self._free[0]].shape[:-2], len(data), self.n_classes))
        for j in np.flatnonzero(~np.isnan(data).all(axis=0)).tolist():
            filled = ~np.isnan(data[:, j])
            distinct, which = np.unique(data[filled, j], return_inverse=True)
            logs = self._logs(parameters, j, distinct)
            least = logs.min(axis=-1, keepdims=True, where=np.isfinite(logs), initial=0)
            logs = np.where(np.isfinite(logs), logs, least + IMPOSSIBLE)
            total[..., filled, :] += logs[..., which, :]
        return total

    def draw_parameters(self, draws: int, rng: np.random.Generator, source: str) -> Parameters:
        if source == "prior":
            return self.draw_from_program(draws, rng)
        picks = rng.integers(len(self.draws[self._free[0]]), size=draws)
        return {key: values[picks] for key, values in self.draws.items()}

    def simulate(
        self, parameters: Parameters, classes: Array, rng: np.random.Generator, learned: float
    ) -> dict[Column, Any]:
        arguments = self._arguments(parameters, (slice(None), classes))
        return dict(zip(self.columns, self._draw(rng, *arguments.values()), strict=True))

    def typical_numbers(self, classes: Array, draws: Parameters | None = None) -> Array:
        """One call to PyMC is far quicker than one for each draw of the parameters."""
        rng, draws = np.random.default_rng(0), draws or self.draws
        picks = rng.integers(len(draws[self._free[0]]), size=len(classes))
        own = {key: draws[key][picks, :, classes] for key in self._free}
        return self._draw(rng, *(dict(self.family.parameters) | own).values()).astype(float)

    def log_predictive(
        self, data: Array, estimate: Estimate, left_out: Target | None = None
    ) -> Array:
        """Average some draws, column by column. No row can be left out of those."""
        draws = self.draw_parameters(ROUGH_DRAWS, np.random.default_rng(0), "posterior")
        alone = (self.hidden(data, shown) for shown in np.eye(len(self.columns), dtype=bool))
        logs = [log_sum_exp(self.log_likelihood(draws, x, np), axis=0) for x in alone]
        return np.stack(logs, axis=1) - np.log(ROUGH_DRAWS)
