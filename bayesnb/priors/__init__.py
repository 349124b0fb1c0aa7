"""Priors. Each is a frozen value, and a posterior is a value of the same type.

A posterior's parameters are arrays whose first axis follows the model's ``classes_``, and
``posterior[i]`` picks one class.

A parameter given as a Series, dict or frame is matched to the classes or levels by its labels.
"""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field, fields, replace
from typing import Any, ClassVar, Self

import numpy as np
import pandas as pd

from bayesnb.support import markup
from bayesnb.support.checks import check_whole, listed, shown
from bayesnb.support.labelled import (
    FrozenDict,
    as_labelled,
    as_series,
    has_no_index,
    plain_labels,
    positions_of,
)
from bayesnb.support.numerics import SMALLEST, Array, log_gamma_draws, log_softmax

# Rows, and columns, of a prior's table in a notebook.
MOST_SHOWN = 12
LABELS = ("levels", "columns", "classes")


@dataclass(frozen=True, eq=False, repr=False)
class Prior:
    """What the priors share: checked parameters, equality and a readable repr.

    `classes` labels the parameters' axis of classes. Without it, that axis follows ``classes_``.
    """

    classes: tuple[Any, ...] | None = field(default=None, kw_only=True)
    _signed: ClassVar[tuple[str, ...]] = ()
    _level_axes: ClassVar[int] = 0

    def __post_init__(self) -> None:
        kind = type(self).__name__
        for name, value in self._without_labels().items():
            object.__setattr__(self, name, self._checked(name, value))
        self._check_shapes()
        if self.classes is not None:
            classes = plain_labels(self.classes)
            object.__setattr__(self, "classes", classes)
            sizes = {len(value) for value in self._by_class().values()}
            if sizes != {len(classes)} or len(set(classes)) < len(classes):
                raise ValueError(f"{kind} needs one value for each class, once: {listed(classes)}.")

    def _check_shapes(self) -> None:
        shapes = [np.shape(value) for value in self._parameters().values()]
        if len(set(shapes) - {()}) > 1:
            raise ValueError(f"The parameters of {type(self).__name__} differ in shape: {shapes}.")

    def _own_axes(self, name: str) -> int:
        """Count a parameter's axes, apart from that of the classes."""
        return self._level_axes

    def _parameters(self) -> dict[str, Any]:
        names = (f.name for f in fields(self) if f.name not in LABELS)
        return {name: getattr(self, name) for name in names}

    def _by_class(self) -> dict[str, Array]:
        """Pick the parameters that have an axis of classes."""
        given = self._parameters().items()
        return {k: v for k, v in given if np.ndim(v) > max(0, self._own_axes(k))}

    def _without_labels(self) -> dict[str, Any]:
        """Move the parameters' labels to `classes`, and return their values in that order."""
        given = {name: as_series(value) for name, value in self._parameters().items()}
        labelled = {name: value for name, value in given.items() if isinstance(value, pd.Series)}
        bare = [name for name in given if name not in labelled and np.ndim(given[name])]
        if labelled and bare and self.classes is None:
            raise ValueError(
                f"{type(self).__name__}'s {bare[0]} has no labels, but its "
                f"{next(iter(labelled))} has. Label both by class, or neither."
            )
        return given | {
            name: np.array(value.tolist())[self._align("classes", name, value.index)]
            for name, value in labelled.items()
        }

    def _align(self, axis: str, name: str, index: pd.Index) -> list[int]:
        """Order a parameter's labels as the axis has them. The first labels given set the axis."""
        labels = plain_labels(index)
        if getattr(self, axis) is None:
            object.__setattr__(self, axis, tuple(dict.fromkeys(labels)))
        subject = f"The {axis} of {type(self).__name__}'s {name}"
        return positions_of(plain_labels(getattr(self, axis)), labels, subject)

    def _take(self, which: int | list[int]) -> Self:
        taken: dict[str, Any] = {name: value[which] for name, value in self._by_class().items()}
        return replace(self, classes=None, **taken)

    def _checked(self, name: str, value: Any) -> float | Array:
        subject = f"{type(self).__name__}'s {name}"
        if np.asarray(value).dtype.kind not in "iuf":
            raise TypeError(f"{subject} must be a number or numbers; got {shown(value)}.")
        array = np.array(value, dtype=float)
        if array.ndim > 1 + self._own_axes(name):
            raise ValueError(f"{subject} has too many axes: shape {array.shape}.")
        bad = ~np.isfinite(array) | ((array <= 0) & (name not in self._signed))
        if bad.any():
            rule = "finite" if name in self._signed else "positive and finite"
            raise ValueError(f"{subject} must be {rule}; got {shown(array[bad][0])}.")
        array.flags.writeable = False
        return array if array.ndim else float(array)

    def _identity(self) -> tuple[Any, ...]:
        if self.classes is not None:
            return (frozenset((label, self[k]) for k, label in enumerate(self.classes)),)
        values = [np.asarray(value) + 0.0 for value in self._parameters().values()]
        labels = (getattr(self, axis, None) for axis in LABELS)
        return type(self), *labels, *((v.shape, v.tobytes()) for v in values)

    def __eq__(self, other: object) -> bool:
        return isinstance(other, Prior) and self._identity() == other._identity()

    def __hash__(self) -> int:
        return hash(self._identity())

    def __getitem__(self, position: int) -> Self:
        if not self._by_class():
            raise IndexError(f"{self!r} has no axis of classes.")
        return self._take(position)

    def __repr__(self) -> str:
        parts = [f"{name}={_brief(value)}" for name, value in self._parameters().items()]
        for axis in LABELS:
            if labels := getattr(self, axis, None):
                parts.append(f"{axis}={shown(labels)}")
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
            classes = self.classes or [f"classes_[{k}]" for k in range(len(rows))]
            rows = [[label, *row] for label, row in zip(classes, rows, strict=False)]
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
    """A prior on the shares of categories: like having seen a few of each.

    Density ∝ Π θ_k^(a_k − 1), for probabilities θ that sum to 1.

    Parameters
    ----------
    concentration : float, sequence, mapping, Series or frame
        The pseudo-counts a: one for all levels, one a level, or an array (classes, levels).
        A mapping or Series gives the levels too, and a frame the classes (rows) and levels.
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
        super().__post_init__()
        if self.levels is not None:
            levels = tuple(self.levels)
            object.__setattr__(self, "levels", levels)
            if np.shape(self.concentration)[-1:] != (len(set(levels)),):
                raise ValueError(
                    f"Dirichlet needs one concentration for each of the distinct levels "
                    f"{shown(levels)}; got {_brief(self.concentration)}."
                )

    def _without_labels(self) -> dict[str, Any]:
        given = as_labelled(self.concentration)
        if not isinstance(given, pd.Series | pd.DataFrame):
            return {"concentration": given}
        values = np.array(given.to_numpy().tolist())
        if isinstance(given, pd.DataFrame) and not has_no_index(given):
            values = values[self._align("classes", "concentration", given.index)]
        levels = self._align("levels", "concentration", given.axes[-1])
        return {"concentration": values[..., levels]}

    def sample_log(self, draws: int = 1000, random_state: Any = None) -> Array:
        """Draw log θ, shape (draws, ..., levels); finite even where θ would underflow."""
        if np.ndim(self.concentration) == 0:
            raise ValueError("To draw from a Dirichlet, give one concentration for each level.")
        rng = np.random.default_rng(random_state)
        gammas = log_gamma_draws(self.concentration, check_whole("draws", draws), rng)
        return log_softmax(np.moveaxis(gammas, -1, 0), axis=-1)


@dataclass(frozen=True, eq=False, repr=False)
class Beta(Prior):
    """A prior on a probability: like having seen `alpha` ones and `beta` zeros.

    Density ∝ θ^(alpha − 1) (1 − θ)^(beta − 1), for the probability θ of a 1.

    Examples
    --------
    >>> Beta(1, 1) == Beta()
    True
    """

    alpha: Any = 1.0
    beta: Any = 1.0


@dataclass(frozen=True, eq=False, repr=False)
class Gamma(Prior):
    """A prior on a mean count: like having seen `shape` events in `rate` rows.

    Density ∝ λ^(shape − 1) exp(−rate λ), for a Poisson rate λ.

    Examples
    --------
    >>> Gamma(shape=2, rate=0.5)
    Gamma(shape=2, rate=0.5)
    """

    shape: Any = 1.0
    rate: Any = 1.0


@dataclass(frozen=True, eq=False, repr=False)
class NormalInverseGamma(Prior):
    """A prior on the mean μ and the variance σ² of a bell curve.

    σ² ~ InverseGamma(alpha, beta), and μ | σ² ~ Normal(mu, σ² / kappa).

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
    """A prior on categories that lets a small class borrow from the others.

    Each class's θ ~ Dirichlet(strength × shared), with both learned from all classes.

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


def for_classes(prior: Any, labels: Sequence[Any], subject: str) -> Any:
    """Lay the parameters out for these classes, in this order."""
    if prior.classes is None:
        return prior
    positions = {label: position for position, label in enumerate(prior.classes)}
    if lacking := [label for label in labels if label not in positions]:
        raise ValueError(
            f"{subject} lacks the class {listed(lacking)}; it has {listed(prior.classes)}."
        )
    return prior._take([positions[label] for label in labels])


def for_levels(prior: Dirichlet, labels: Sequence[Any], subject: str) -> Dirichlet:
    """Lay the concentrations out for these levels, in this order."""
    if prior.levels is None:
        return prior
    order = positions_of(labels, prior.levels, subject)
    return replace(prior, concentration=prior.concentration[..., order], levels=tuple(labels))


def class_axis(prior: Prior) -> int | None:
    """Give the length of the parameters' axis of classes, if they have one."""
    return next((len(value) for value in prior._by_class().values()), None)


@dataclass(frozen=True, eq=False, repr=False)
class NormalInverseWishart(Prior):
    """A prior on the means μ and the covariance Σ of several columns.

    Σ ~ InverseWishart(nu, psi), and μ | Σ ~ Normal(mu, Σ / kappa).

    Parameters
    ----------
    mu : float, or one for each column
    kappa : float
        The number of rows that the guess `mu` is worth.
    nu : float
        More than the number of columns less 1. About that many rows back the guess Σ ≈ psi / nu.
    psi : positive definite matrix, or a float that multiplies the identity
    columns : sequence, optional
        The labels of `mu` and `psi`. A Series or a frame gives them too.

    Examples
    --------
    >>> NormalInverseWishart([0, 0], 1, 4, [[2, 1], [1, 2]])
    NormalInverseWishart(mu=[0, 0], kappa=1, nu=4, psi=[[2, 1], [1, 2]])
    """

    mu: Any
    kappa: Any
    nu: Any
    psi: Any
    columns: tuple[Any, ...] | None = None
    _signed = ("mu", "psi")

    def _own_axes(self, name: str) -> int:
        return {"mu": 1, "psi": 2}.get(name, 0)

    def _without_labels(self) -> dict[str, Any]:
        mu, psi = as_series(self.mu), as_labelled(self.psi)
        if isinstance(mu, pd.Series):
            mu = np.array(mu.tolist())[self._align("columns", "mu", mu.index)]
        if isinstance(psi, pd.DataFrame):
            across = self._align("columns", "psi", psi.columns)
            down = across if has_no_index(psi) else self._align("columns", "psi", psi.index)
            psi = psi.to_numpy()[down][:, across]
        if self.columns is not None:
            object.__setattr__(self, "columns", tuple(self.columns))
        return {"mu": mu, "kappa": self.kappa, "nu": self.nu, "psi": psi}

    def _check_shapes(self) -> None:
        psi, shapes = np.atleast_2d(self.psi), [np.shape(v) for v in self._parameters().values()]
        widths = {*np.shape(self.mu)[-1:], *np.shape(self.psi)[-2:]}
        widths |= {len(self.columns)} if self.columns else set()
        classes = set(map(len, self._by_class().values()))
        if np.ndim(self.psi) == 1 or len(widths) > 1 or len(classes) > 1:
            raise ValueError(
                f"NormalInverseWishart needs a square psi that matches mu; got the shapes {shapes}."
            )
        diagonal = psi.diagonal(axis1=-2, axis2=-1)
        root = np.sqrt(diagonal.clip(min=SMALLEST))
        correlation = psi / root[..., None] / root[..., None, :]
        symmetric = diagonal.min() > 0 and np.allclose(correlation, correlation.swapaxes(-1, -2))
        if not symmetric or np.linalg.eigvalsh(correlation).min() <= -1e-12 * (psi.ndim > 2):
            raise ValueError("NormalInverseWishart's psi must be symmetric and positive definite.")
        check_freedom(self, max(widths, default=1))

    def _repr_html_(self) -> str:
        return markup.panel(markup.paragraph(repr(self)))


def check_freedom(prior: NormalInverseWishart, width: int) -> None:
    if np.min(prior.nu) <= width - 1:
        raise ValueError(
            f"For {width} column(s), NormalInverseWishart's nu must be above {width - 1}; got "
            f"{np.min(prior.nu):g}."
        )


class PriorsByClass(FrozenDict):
    """A class that it does not name gets its family's default prior."""

    def __init__(self, priors: Mapping[Any, Any]) -> None:
        super().__init__(dict(zip(plain_labels(priors), priors.values(), strict=True)))
        for label, prior in self.items():
            if isinstance(prior, HierarchicalDirichlet) or class_axis(prior) is not None:
                raise ValueError(
                    f"The prior of class {shown(label)} must be for it alone; got {prior!r}."
                )

    @property
    def classes(self) -> tuple[Any, ...]:
        return tuple(self)


def each_prior(prior: Any) -> list[Any]:
    """List the priors in a family's `prior` argument."""
    return list(prior.values()) if isinstance(prior, Mapping) else [prior] * (prior is not None)


def map_priors(prior: Any, change: Callable[[Any], Any]) -> Any:
    if isinstance(prior, Mapping):
        return PriorsByClass({label: change(each) for label, each in prior.items()})
    return prior and change(prior)


def for_all_levels(prior: Any, labels: Sequence[Any], subject: str) -> Any:
    """Lay out, for these levels, every Dirichlet that labels its concentrations."""
    return map_priors(
        prior, lambda p: for_levels(p, labels, subject) if isinstance(p, Dirichlet) else p
    )
