"""A whole family, outside the package. CONTRIBUTING.md walks through it."""

from dataclasses import dataclass

import numpy as np
from scipy.special import gammaln

import bayesnb as bnb
from bayesnb.families import Family
from bayesnb.families.program import Law, from_pymc
from bayesnb.families.summed import SummedTerm
from bayesnb.tables import refuse_where


@dataclass(frozen=True, repr=False)
class Exponential(Family):
    """Waiting times: x | class ~ Exponential(rate), and rate ~ Gamma(1, 1) by default."""

    prior: bnb.Gamma | None = None
    _priors = (bnb.Gamma,)
    _of_one_number = True

    def _start(self, table, columns, target, smoothing):
        return ExponentialTerm.empty(self, columns)


@dataclass(frozen=True, eq=False)
class ExponentialTerm(SummedTerm):
    """After n cells that add up to `total`, the posterior is Gamma(shape + n, rate + total)."""

    def encode(self, table):
        x = table.numbers(self.columns)
        refuse_where(x < 0, x, self.columns, "a waiting time cannot be negative")
        return x

    @staticmethod
    def summands(x):
        return [x]

    def gamma(self, sums):
        n, total = sums
        return self.given("shape", 1.0) + n, self.given("rate", 1.0) + total

    def log_likelihood_of(self, sums, parameters, xp):
        n, total = sums
        return n * xp.log(parameters["rate"]) - total * parameters["rate"]

    def log_marginal(self, sums):
        def log_normaliser(shape, rate):
            return gammaln(shape) - shape * np.log(rate)

        return log_normaliser(*self.gamma(sums)) - log_normaliser(*self.gamma(0 * sums))

    def mode(self, sums, estimate):
        shape, rate = self.gamma(sums) if estimate.uses_prior else sums
        return {"rate": (shape - estimate.constrained) / rate}

    def draw_given(self, sums, rng):
        shape, rate = self.gamma(sums)
        return {"rate": rng.gamma(shape, 1 / rate)}

    def draw_cells(self, parameters, rng):
        return rng.exponential(1 / parameters["rate"])

    # The program, which only the export to PyMC and ArviZ needs.

    law = Law(from_pymc("Exponential", "lam"), lambda rng, rate: rng.exponential(1 / rate))

    def add_priors(self, prefix):
        import pymc as pm

        dims = f"{prefix}_column", "class"
        return {"rate": pm.Gamma(f"{prefix}_rate", *self.gamma(0 * self.sums), dims=dims)}
