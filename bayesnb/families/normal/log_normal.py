"""The LogNormal family: a Gaussian on log x."""

from collections.abc import Mapping
from dataclasses import dataclass
from itertools import compress
from types import ModuleType
from typing import Any

import numpy as np

from bayesnb.families import Family, Smoothing
from bayesnb.families.contract import Marginal, Parameters
from bayesnb.families.normal.gaussian import GaussianTerm
from bayesnb.families.normal.hierarchy import LogNormalHierarchy
from bayesnb.families.normal.moments import Moments
from bayesnb.families.program import LOG_NORMAL
from bayesnb.priors import NormalInverseGamma, each_prior
from bayesnb.priors.estimates import Estimate
from bayesnb.support.blocks import blocks
from bayesnb.support.deferred import pm, pt
from bayesnb.support.numerics import Array
from bayesnb.tables import Column, Columns, MappedTable, Table, refuse_where
from bayesnb.tables.target import Target

# The logarithm of any real amount is smaller.
MOST_LOG = 100


@dataclass(frozen=True, repr=False)
class LogNormal(Family):
    """Positive amounts with a long tail, such as incomes: log x | class ~ Normal(μ, σ²).

    Densities are in the column's own units, so its evidence can be compared with `Gaussian`'s. A
    value that is not positive is refused in training, and counts as unseen in prediction.

    Parameters
    ----------
    prior : NormalInverseGamma, or a dict of them by class, optional
        On the mean and variance of log x. The default is `Gaussian`'s.

    Examples
    --------
    >>> import bayesnb as bnb
    >>> model = bnb.NaiveBayes(bnb.LogNormal()).fit([[1], [10], [1e3], [1e4]], [0, 0, 1, 1])
    >>> model.predict_proba([[100]]).round(3)
    array([[0.5, 0.5]])
    """

    prior: NormalInverseGamma | Mapping[Any, NormalInverseGamma] | None = None
    _priors = (NormalInverseGamma,)
    _of_one_number = True

    def __post_init__(self) -> None:
        super().__post_init__()
        for prior in each_prior(self.prior):
            if prior.mu is not None and (largest := np.abs(np.asarray(prior.mu)).max()) > MOST_LOG:
                raise ValueError(
                    f"A LogNormal's prior is on log x, so mu={largest:g} is out of range. For "
                    f"amounts near {largest:g}, give mu={np.log(largest):.1f}."
                )

    def _start(
        self, table: Table, columns: Columns, target: Target, smoothing: Smoothing
    ) -> "LogNormalTerm":
        return LogNormalTerm(self, columns, Moments.empty(len(columns)))


@dataclass(frozen=True, eq=False)
class LogNormalTerm(GaussianTerm):
    """The density of x is that of log x, divided by x."""

    has_unseen = True
    law = LOG_NORMAL
    hierarchy = LogNormalHierarchy

    def on_its_scale(self, table: Table) -> Table:
        return MappedTable(table, lambda x: np.log(np.where(x > 0, x, np.nan)))

    def from_its_scale(self, values: Array) -> Array:
        return np.exp(values.clip(-690, 690))

    def count(self, table: Table, target: Target) -> Moments:
        for rows in blocks(table.n_rows, len(self.columns)):
            x = table.rows(rows).numbers(self.columns)
            refuse_where(
                x <= 0, x, self.columns, "LogNormal needs positive values; for zeros use Hurdle"
            )
        return super().count(table, target)

    def ignored(self, table: Table) -> tuple[Array, Array]:
        return super().ignored(table)[0], (table.numbers(self.columns) <= 0).sum(axis=1)

    def mostly_unseen(self, table: Table) -> Columns:
        x = table.numbers(self.columns)
        return list(compress(self.columns, (x <= 0).sum(axis=0) > (x > 0).sum(axis=0)))

    def _logs(self, data: Array) -> Array:
        centre, scale = self.units
        return np.nan_to_num(centre.T + scale.T * data)

    def log_predictive(
        self, data: Array, estimate: Estimate, left_out: Target | None = None
    ) -> Array:
        scores = super().log_predictive(data, estimate, left_out)
        return scores - self._logs(data)[:, :, None] * (scores != 0)

    def kernel_scores(
        self, table: Table, estimate: Estimate, left_out: Array | None
    ) -> Array | None:
        scores = super().kernel_scores(table, estimate, left_out)
        logs = self.on_its_scale(table).unchecked_numbers(self.columns)
        used = ~self.cached(self._packed, estimate).silent
        return None if scores is None else scores - np.nansum(logs[:, used], axis=1, keepdims=True)

    def _sum_of_logs(self) -> float:
        return float((self.sample.count * self.statistics.mean).sum())

    def log_evidence(self) -> float:
        return super().log_evidence() - self._sum_of_logs()

    def marginals(self, name: Column) -> list[Marginal]:
        return [each._replace(name=f"{each.name} of log") for each in super().marginals(name)]

    def log_likelihood(self, parameters: Parameters, data: Array, xp: ModuleType) -> Any:
        jacobian = self._logs(data).sum(axis=1, keepdims=True)
        return super().log_likelihood(parameters, data, xp) - jacobian

    def predictive_text(self, name: Column, k: int, value: str) -> str:
        return f"{super().predictive_text(name, k, value)} at ln {value}, divided by {value}"

    def misfit(self, x: Array, classes: Array) -> tuple[Array, Array]:
        return super().misfit(np.log(np.where(x > 0, x, np.nan)), classes)

    def to_pymc(self, prefix: str) -> Parameters:
        pm.Potential(f"{prefix}_jacobian", pt.as_tensor(-self._sum_of_logs()))
        return super().to_pymc(prefix)
