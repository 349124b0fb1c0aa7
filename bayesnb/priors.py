"""Priors. Each is a frozen value, and a posterior is a value of the same type.

A posterior's parameters are arrays whose first axis follows the model's ``classes_``, and
``posterior[i]`` picks one class.
"""

from collections.abc import Mapping
from dataclasses import dataclass, fields, replace
from typing import Any, ClassVar, Self

import numpy as np

from bayesnb import markup
from bayesnb.checks import check_whole, shown
from bayesnb.numerics import Array, log_gamma_draws, log_softmax

MOST_SHOWN = 12


@dataclass(frozen=True, eq=False, repr=False)
class Prior:
    """What the priors share: checked parameters, equality and a readable repr."""

    _signed: ClassVar[tuple[str, ...]] = ()
    _level_axes: ClassVar[int] = 0

    def __post_init__(self) -> None:
        for name, value in self._parameters().items():
            object.__setattr__(self, name, self._checked(name, value))
        shapes = [np.shape(value) for value in self._parameters().values()]
        if len(set(shapes) - {()}) > 1:
            raise ValueError(f"The parameters of {type(self).__name__} differ in shape: {shapes}.")

    def _parameters(self) -> dict[str, Any]:
        return {f.name: getattr(self, f.name) for f in fields(self) if f.name != "levels"}

    def _checked(self, name: str, value: Any) -> float | Array:
        subject = f"{type(self).__name__}'s {name}"
        if np.asarray(value).dtype.kind not in "iuf":
            raise TypeError(f"{subject} must be a number or numbers; got {shown(value)}.")
        array = np.array(value, dtype=float)
        if array.ndim > 1 + self._level_axes:
            raise ValueError(f"{subject} has too many axes: shape {array.shape}.")
        bad = ~np.isfinite(array) | ((array <= 0) & (name not in self._signed))
        if bad.any():
            rule = "finite" if name in self._signed else "positive and finite"
            raise ValueError(f"{subject} must be {rule}; got {shown(array[bad][0])}.")
        array.flags.writeable = False
        return array if array.ndim else float(array)

    def _identity(self) -> tuple[Any, ...]:
        values = [np.asarray(value) + 0.0 for value in self._parameters().values()]
        return type(self), getattr(self, "levels", None), *((v.shape, v.tobytes()) for v in values)

    def __eq__(self, other: object) -> bool:
        return isinstance(other, Prior) and self._identity() == other._identity()

    def __hash__(self) -> int:
        return hash(self._identity())

    def __getitem__(self, position: int) -> Self:
        by_class = {
            name: value[position]
            for name, value in self._parameters().items()
            if np.ndim(value) > self._level_axes
        }
        if not by_class:
            raise IndexError(f"{self!r} has no axis of classes.")
        return replace(self, **by_class)

    def __repr__(self) -> str:
        parts = [f"{name}={_brief(value)}" for name, value in self._parameters().items()]
        if levels := getattr(self, "levels", None):
            parts.append(f"levels={shown(levels)}")
        return f"{type(self).__name__}({', '.join(parts)})"

    def _repr_html_(self) -> str:
        """Show the density, and a table with a line a class and a column a parameter or level."""
        parameters = self._parameters()
        values = np.stack(np.broadcast_arrays(*parameters.values()), axis=-1)
        names: Any = list(parameters)
        if self._level_axes == 1 and values.ndim > 1:
            values = values[..., 0]
            names = getattr(self, "levels", None) or range(values.shape[-1])
        corner = np.atleast_2d(values)[:MOST_SHOWN, :MOST_SHOWN]
        headings, rows = list(names[:MOST_SHOWN]), [list(map(_brief, row)) for row in corner]
        if values.ndim > 1:
            headings = ["", *headings]
            rows = [[f"classes_[{k}]", *row] for k, row in enumerate(rows)]
        hidden = values.size - corner.size
        return markup.panel(
            markup.heading(type(self).__name__),
            markup.paragraph((self.__doc__ or "").partition("\n")[0]),
            markup.table(rows, headings),
            markup.paragraph(f"{hidden:,} more values are not shown.") if hidden else "",
        )


def _brief(value: float | Array) -> str:
    text = np.array2string(
        np.asarray(value), separator=", ", threshold=40, formatter={"float_kind": "{:.6g}".format}
    )
    return " ".join(text.split())


@dataclass(frozen=True, eq=False, repr=False)
class Dirichlet(Prior):
    """Density ∝ Π θ_k^(a_k − 1), for probabilities θ that sum to 1.

    Parameters
    ----------
    concentration : float, sequence or mapping
        The pseudo-counts a: one for all levels, one a level, or an array (classes, levels).
        A mapping gives the levels too.
    levels : sequence, optional
        The labels along the last axis.

    Examples
    --------
    >>> Dirichlet({"red": 2, "blue": 1})
    Dirichlet(concentration=[2, 1], levels=('red', 'blue'))
    """

    concentration: Any = 1.0
    levels: tuple[Any, ...] | None = None
    _level_axes = 1

    def __post_init__(self) -> None:
        if isinstance(self.concentration, Mapping):
            object.__setattr__(self, "levels", self.concentration.keys())
            object.__setattr__(self, "concentration", list(self.concentration.values()))
        super().__post_init__()
        if self.levels is not None:
            levels = tuple(self.levels)
            object.__setattr__(self, "levels", levels)
            if np.shape(self.concentration)[-1:] != (len(set(levels)),):
                raise ValueError(
                    f"Dirichlet needs one concentration for each of the distinct levels "
                    f"{shown(levels)}; got {_brief(self.concentration)}."
                )

    def sample_log(self, draws: int = 1000, random_state: Any = None) -> Array:
        """Draw log θ, shape (draws, ..., levels); finite even where θ would underflow."""
        if np.ndim(self.concentration) == 0:
            raise ValueError("To draw from a Dirichlet, give one concentration for each level.")
        rng = np.random.default_rng(random_state)
        gammas = log_gamma_draws(self.concentration, check_whole("draws", draws), rng)
        return log_softmax(np.moveaxis(gammas, -1, 0), axis=-1)


@dataclass(frozen=True, eq=False, repr=False)
class Beta(Prior):
    """Density ∝ θ^(alpha − 1) (1 − θ)^(beta − 1), for the probability θ of a 1.

    Examples
    --------
    >>> Beta(1, 1) == Beta()
    True
    """

    alpha: Any = 1.0
    beta: Any = 1.0


@dataclass(frozen=True, eq=False, repr=False)
class Gamma(Prior):
    """Density ∝ λ^(shape − 1) exp(−rate λ), for a Poisson rate λ.

    Examples
    --------
    >>> Gamma(shape=2, rate=0.5)
    Gamma(shape=2, rate=0.5)
    """

    shape: Any = 1.0
    rate: Any = 1.0


@dataclass(frozen=True, eq=False, repr=False)
class NormalInverseGamma(Prior):
    """σ² ~ InverseGamma(alpha, beta), and μ | σ² ~ Normal(mu, σ² / kappa).

    `kappa` is the number of rows that the guess `mu` is worth, and 2 × `alpha` the number that
    the guess σ² ≈ `beta` / `alpha` is worth.

    Examples
    --------
    >>> NormalInverseGamma(mu=[170, 160], kappa=1, alpha=2, beta=100)[1]
    NormalInverseGamma(mu=160, kappa=1, alpha=2, beta=100)
    """

    mu: Any = 0.0
    kappa: Any = 1.0
    alpha: Any = 1.0
    beta: Any = 1.0
    _signed = ("mu",)


@dataclass(frozen=True, eq=False, repr=False)
class HierarchicalDirichlet(Prior):
    """Each class's θ ~ Dirichlet(strength × shared), with both learned from all classes.

    shared ~ Dirichlet(`concentration`), and strength ~ LogNormal(log levels, 1.5). A small class
    borrows from the others as far as the classes resemble each other. There is no closed form, so
    this prior needs `MCMCNaiveBayes`.

    Examples
    --------
    >>> HierarchicalDirichlet()
    HierarchicalDirichlet(concentration=1)
    """

    concentration: float = 1.0
    _level_axes = -1
