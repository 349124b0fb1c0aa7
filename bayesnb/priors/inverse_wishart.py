"""The conjugate prior of correlated numbers."""

from dataclasses import dataclass
from typing import Any, ClassVar

import numpy as np
import pandas as pd

from bayesnb.priors.distributions import Prior
from bayesnb.support import markup
from bayesnb.support.labelled import as_labelled, as_series, has_no_index
from bayesnb.support.numerics import SMALLEST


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
    _column_axes: ClassVar[dict[str, int]] = {"mu": 1, "psi": 2}

    def _own_axes(self, name: str) -> int:
        return self._column_axes.get(name, 0)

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
        widths = {*np.shape(self.mu)[-1:], *np.shape(self.psi)[-2:]} | (
            {len(self.columns)} if self.columns else set()
        )
        if (
            np.ndim(self.psi) == 1
            or len(widths) > 1
            or len(set(map(len, self._by_class().values()))) > 1
        ):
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
