"""The Hurdle family: one special value, and another family for the rest."""

from collections.abc import Iterator, Mapping
from dataclasses import dataclass, field, replace
from functools import cached_property, partial
from numbers import Real
from types import ModuleType
from typing import Any, Self

import numpy as np

from bayesnb.families import Family, Smoothing
from bayesnb.families.contract import FamilyTerm, Marginal, Parameters
from bayesnb.families.dirichlet.bernoulli import Bernoulli, BernoulliTerm
from bayesnb.families.dirichlet.counts import Counts
from bayesnb.families.normal.log_normal import LogNormal
from bayesnb.families.outcomes import Outcomes, Setting
from bayesnb.families.program import BERNOULLI, Observed, filled_cells
from bayesnb.priors import Beta
from bayesnb.priors.estimates import Estimate
from bayesnb.support.checks import shown
from bayesnb.support.deferred import pm
from bayesnb.support.indexing import as_objects
from bayesnb.support.numerics import SMALLEST, Array, is_among
from bayesnb.tables import Column, Columns, MappedTable, Table, is_missing
from bayesnb.tables.target import Target

MOST_REDRAWS = 20


@dataclass(frozen=True, repr=False)
class Hurdle(Family):
    """Numbers that are often one special value, such as 0.

    P(x = `at` | class) = θ, and the other values follow `family`.

    Parameters
    ----------
    family : a family for one column of numbers, optional
        The default is `LogNormal()`, for amounts that are often exactly 0.
    at : float or None
        The special value. With None it is an empty cell, which then counts as evidence.
    prior : Beta, or a dict of them by class, optional
        On θ. The default is Beta(s, s), where s is the model's `smoothing`.

    Examples
    --------
    >>> import bayesnb as bnb
    >>> arrears, late = [[0], [0], [0], [0], [250], [900]], [0, 0, 0, 1, 1, 1]
    >>> bnb.NaiveBayes(bnb.Hurdle()).fit(arrears, late).posterior(0).at
    Beta(alpha=[4, 2], beta=[1, 3])
    """

    family: Any = field(default=LogNormal())
    at: float | None = 0.0
    prior: Beta | Mapping[Any, Beta] | None = None
    _priors = (Beta,)
    _of_one_number = True

    def __post_init__(self) -> None:
        super().__post_init__()
        if self.family is None:
            object.__setattr__(self, "family", LogNormal())
        if not isinstance(self.family, Family) or not self.family._of_one_number:
            raise TypeError(
                "Hurdle needs a family for one column of numbers, such as LogNormal() or "
                f"Gaussian(); got {shown(self.family)}."
            )
        inner = self.family
        if getattr(inner, "at", 0) is None or getattr(inner, "missing", None) == "level":
            raise ValueError(
                f"Inside a Hurdle, {inner!r} would take the special value for an empty cell. To "
                "make empty cells evidence, put Hurdle(..., at=None) outermost."
            )
        if is_missing(self.at):
            object.__setattr__(self, "at", None)
        elif not isinstance(self.at, Real) or not np.isfinite(self.at):
            raise ValueError(f"at must be a finite number, or None; got {shown(self.at)}.")

    def _is_at(self, x: Array) -> Array:
        return np.isnan(x) if self.at is None else is_among(x, [self.at])

    def _whether_at(self, table: Table) -> Table:
        empty = 1.0 if self.at is None else np.nan
        return MappedTable(table, lambda x: np.where(np.isnan(x), empty, self._is_at(x)))

    def _others(self, table: Table) -> Table:
        return MappedTable(table, lambda x: np.where(self._is_at(x), np.nan, x))

    def _can_start(self, table: Table, columns: Columns) -> Columns:
        """The special value is a value too, and must not be lost while the rest waits for one."""
        return self.family._can_start(table, columns)

    def _start(
        self, table: Table, columns: Columns, target: Target, smoothing: Smoothing
    ) -> "HurdleTerm":
        gate = Bernoulli()._start(table, columns, target, smoothing)
        rest = self.family._start(self._others(table), columns, target, smoothing)
        return HurdleTerm(self, columns, gate.statistics, smoothing, rest)


@dataclass(frozen=True)
class HurdleParameters:
    """A prior or posterior: a Beta for the special value, and the other family's own."""

    at: Any
    rest: Any

    def __getitem__(self, position: int) -> "HurdleParameters":
        return HurdleParameters(self.at[position], self.rest[position])

    def __str__(self) -> str:
        return f"{self.at!r}, {self.rest!r}"


@dataclass(frozen=True, eq=False)
class HurdleTerm(FamilyTerm):
    """The sum of two independent terms: `gate`, for whether x is the special value, and `rest`.

    The statistics are the gate's. An encoded row is the gate's, and then the rest's.
    """

    statistics: Counts
    smoothing: Smoothing
    rest: Any

    @cached_property
    def gate(self) -> BernoulliTerm:
        family = Bernoulli(self.family.prior)
        return BernoulliTerm(
            family, self.columns, self.statistics, self.smoothing, classes=self.classes
        )

    @property
    def unbounded(self) -> bool:  # type: ignore[override]
        return self.rest.unbounded

    @property
    def conjugate(self) -> bool:
        return self.rest.conjugate

    @property
    def has_unseen(self) -> bool:
        return self.rest.has_unseen

    @property
    def keeps_missing(self) -> bool:
        return self.family.at is None

    @property
    def special_values(self) -> tuple[float, ...]:
        return self.rest.special_values + (() if self.keeps_missing else (self.family.at,))

    @property
    def inner(self) -> FamilyTerm:
        return self.rest

    @property
    def filled(self) -> Array:
        return self.gate.filled

    def warn_of_update(self) -> None:
        self.rest.warn_of_update()

    def by_column(self) -> Iterator[tuple[Column, Any]]:
        return ((c, replace(self.family, family=inner)) for c, inner in self.rest.by_column())

    def count(self, table: Table, target: Target) -> Counts:
        return self.gate.count(self.family._whether_at(table), target)

    def observe(self, table: Table, target: Target) -> Self:
        rest = self.rest.observe(self.family._others(table), target)
        return replace(super().observe(table, target), rest=rest)

    def plus(self, other: Self) -> Self:
        return replace(super().plus(other), rest=self.rest.plus(other.rest))

    def minus(self, other: Self) -> Self:
        return replace(super().minus(other), rest=self.rest.minus(other.rest))

    def scaled(self, factor: float) -> Self:
        return replace(super().scaled(factor), rest=self.rest.scaled(factor))

    def with_classes(self, positions: Array) -> Self:
        return replace(super().with_classes(positions), rest=self.rest.with_classes(positions))

    def select(self, columns: Columns) -> Self:
        return replace(super().select(columns), rest=self.rest.select(columns))

    def labelled(self, labels: Array) -> Self:
        term, rest = super().labelled(labels), self.rest.labelled(labels)
        return term if rest is self.rest else replace(term, rest=rest)

    def check_labels(self) -> None:
        self.gate.check_labels()
        self.rest.check_labels()

    def check(self, estimate: Estimate) -> None:
        self.gate.check(estimate)
        self.rest.check(estimate)

    def encode(self, table: Table) -> Array:
        gate = self.gate.encode(self.family._whether_at(table))
        return np.hstack([gate, self.rest.encode(self.family._others(table))])

    def _both(self, data: Array) -> list[tuple[Any, Array]]:
        gate, rest = np.hsplit(data, [len(self.columns)])
        rest = rest if self.unbounded else rest.astype(np.intp)
        return [(self.gate, gate.astype(np.intp)), (self.rest, rest)]

    def hidden(self, data: Array, shown: Array) -> Array:
        return np.hstack([term.hidden(x, shown) for term, x in self._both(data)])

    def ignored(self, table: Table) -> tuple[Array, Array]:
        missing, unseen = self.rest.ignored(self.family._others(table))
        special = self.family._is_at(table.numbers(self.columns)).sum(axis=1)
        return (missing - special).clip(0), unseen

    def mostly_unseen(self, table: Table) -> Columns:
        return self.rest.mostly_unseen(self.family._others(table))

    def log_predictive(
        self, data: Array, estimate: Estimate, left_out: Target | None = None
    ) -> Array:
        return np.add(*(term.log_predictive(x, estimate, left_out) for term, x in self._both(data)))

    def log_evidence(self) -> float:
        return self.gate.log_evidence() + self.rest.log_evidence()

    def draw_size(self, data: Array) -> int:
        return sum(term.draw_size(x) for term, x in self._both(data))

    def draw(self, data: Array, chosen: Array, rng: np.random.Generator) -> Array:
        return np.add(*(term.draw(x, chosen, rng) for term, x in self._both(data)))

    def cumulants(self, data: Array) -> Array:
        return np.add(*(term.cumulants(x) for term, x in self._both(data)))

    def prior_of(self, name: Column) -> Any:
        return HurdleParameters(self.gate.prior_of(name), self.rest.prior_of(name))

    def posterior_of(self, name: Column) -> Any:
        return HurdleParameters(self.gate.posterior_of(name), self.rest.posterior_of(name))

    @property
    def _special_value(self) -> str:
        return "missing" if self.family.at is None else f"{self.family.at:g}"

    def marginals(self, name: Column) -> list[Marginal]:
        (gate,) = self.gate.marginals(name)
        return [gate._replace(name=f"P({self._special_value})"), *self.rest.marginals(name)]

    def predictive_text(self, name: Column, k: int, value: str) -> str:
        return f"Hurdle averaged over {self.posterior_of(name)[k]!r}"

    def outcomes(self, j: int, setting: Setting) -> Outcomes:
        (other, at), rest = self.gate.outcomes(j, setting).mass, self.rest.outcomes(j, setting)
        values = as_objects([self.family.at, *rest.values.tolist()])
        return Outcomes(values, np.vstack([at, other * rest.mass]))

    def misfit(self, x: Array, classes: Array) -> tuple[Array, Array]:
        return self.rest.misfit(np.where(self.family._is_at(x), np.nan, x), classes)

    def axes(self) -> dict[str, tuple[str, list[str]]]:
        rest = {name: (f"rest_{axis}", labels) for name, (axis, labels) in self.rest.axes().items()}
        return _joined(("column", list(map(str, self.columns))), rest)

    def draw_parameters(self, draws: int, rng: np.random.Generator, source: str) -> Parameters:
        at = self.gate.draw_parameters(draws, rng, source)["probability"][:, 1::2]
        return _joined(at, self.rest.draw_parameters(draws, rng, source))

    def log_likelihood(self, parameters: Parameters, data: Array, xp: ModuleType) -> Any:
        (_, gate), (_, rest) = self._both(data)
        at, is_at = parameters["probability"], gate % 2 == 1
        total = xp.matmul(((gate >= 0) & is_at) * 1.0, xp.log(at + SMALLEST))
        total += xp.matmul(((gate >= 0) & ~is_at) * 1.0, xp.log(1 - at + SMALLEST))
        return total + self.rest.log_likelihood(_of_rest(parameters), rest, xp)

    def simulate(
        self, parameters: Parameters, classes: Array, rng: np.random.Generator, learned: float
    ) -> dict[Column, Any]:
        rest = self._simulate_others(_of_rest(parameters), classes, rng, learned)
        chance = parameters["probability"][:, classes]
        is_at = rng.random(chance.shape) < chance
        at = np.nan if self.family.at is None else self.family.at
        return {c: np.where(own, at, rest[c]) for c, own in zip(self.columns, is_at, strict=True)}

    def _simulate_others(
        self, parameters: Parameters, classes: Array, rng: np.random.Generator, learned: float
    ) -> dict[Column, Array]:
        """Keep the other family off the special value, which a count or a bin's middle can hit."""
        at, values = self.family.at, self.rest.simulate(parameters, classes, rng, learned)
        if self.rest.has_levels and at is not None:
            beside = at + 1e-6 * max(1.0, abs(at))
            return {column: np.where(x == at, beside, x) for column, x in values.items()}
        for _ in range(MOST_REDRAWS):
            if not any((x == at).any() for x in values.values()):
                break
            again = self.rest.simulate(parameters, classes, rng, learned)
            values = {column: np.where(x == at, again[column], x) for column, x in values.items()}
        return values

    def _add_gate(self, prefix: str) -> Any:
        prior = np.broadcast_to(self.gate.dirichlet.prior, self.gate.counts.shape)
        dims = f"{prefix}_column", "class"
        return pm.Beta(f"{prefix}_probability", prior[1::2].copy(), prior[::2].copy(), dims=dims)

    def add_priors(self, prefix: str) -> Parameters:
        return _joined(self._add_gate(prefix), self.rest.add_priors(f"{prefix}_rest"))

    def observed(self, table: Table) -> Iterator[Observed]:
        """Observe whether each value is the special one, and then the values that are not."""

        def of_gate(j: Any, theta: Parameters, classes: Any, xp: ModuleType) -> tuple[Any, ...]:
            return (theta["probability"][j, classes],)

        def of_rest(arguments: Any, theta: Parameters, *others: Any) -> tuple[Any, ...]:
            return arguments(_of_rest(theta), *others)

        is_at = self.gate.codes(self.family._whether_at(table))
        for name, rows, j in filled_cells(self.columns, is_at >= 0):
            name = f"{name} is {self._special_value}"
            yield Observed(name, rows, is_at[rows, j], BERNOULLI, partial(of_gate, j))
        for each in self.rest.observed(self.family._others(table)):
            yield each._replace(arguments=partial(of_rest, each.arguments))

    def out_of_range(self, parameters: Parameters) -> Iterator[tuple[str, str]]:
        if (np.abs(parameters["probability"] - 0.5) > 0.5).any():
            yield "probability", "be between 0 and 1"
        for name, rule in self.rest.out_of_range(_of_rest(parameters)):
            yield f"rest_{name}", rule

    def to_pymc(self, prefix: str) -> Parameters:
        counts, at = self.gate.counts, self._add_gate(prefix)
        logs = counts[1::2] * pm.math.log(at) + counts[::2] * pm.math.log(1 - at)
        pm.Potential(f"{prefix}_likelihood", logs.sum())
        return _joined(at, self.rest.to_pymc(f"{prefix}_rest"))

    def complete(self, sampled: Parameters, rng: np.random.Generator) -> Parameters:
        return _joined(sampled["probability"], self.rest.complete(_of_rest(sampled), rng))

    def complete_program(self, prefix: str, parameters: Parameters) -> Parameters:
        rest = self.rest.complete_program(f"{prefix}_rest", _of_rest(parameters))
        return _joined(parameters["probability"], rest)


def _joined(at: Any, rest: Parameters) -> Parameters:
    return {"probability": at} | {f"rest_{name}": value for name, value in rest.items()}


def _of_rest(parameters: Parameters) -> Parameters:
    return {name[5:]: value for name, value in parameters.items() if name.startswith("rest_")}
