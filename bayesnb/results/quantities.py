"""Numbers for a worked solution: fractions while they stay exact and short, else decimals."""

import math
from collections.abc import Sequence
from fractions import Fraction
from typing import NamedTuple

import numpy as np
from scipy.special import logsumexp

from bayesnb.support.numerics import log_sum_exp

LONGEST_SHOWN = 10**12
LONGEST_KEPT = 10**200


def as_fraction(value: float) -> Fraction | None:
    """Read a count or a concentration as the short decimal that it was typed as, if it is one."""
    fraction = Fraction(f"{value:.15g}")
    return fraction if fraction.denominator <= 10**6 and abs(value) < 10**15 else None


class Quantity(NamedTuple):
    """A number that is not negative. The log is the model's own, and survives underflow."""

    log: float
    exact: Fraction | None = None

    @property
    def is_short(self) -> bool:
        return self.exact is not None and self.exact.denominator < LONGEST_SHOWN

    def decimal(self) -> str:
        if abs(self.log) < 700 or math.isinf(self.log):
            return f"{math.exp(self.log):.4g}"
        if abs(self.log) > 1e9:
            return f"exp({self.log:.6g})"
        exponent, rest = divmod(self.log / math.log(10), 1)
        return f"{10**rest:.4g}e{exponent:+.0f}"

    def __str__(self) -> str:
        return str(self.exact) if self.is_short else self.decimal()

    def after(
        self, working: str = "", *, with_decimal: bool = False, negative: bool = False
    ) -> str:
        """Write the right side of an equation: the working, then what it comes to."""
        parts, minus = [f"= {working}"] if working else [], "-" * negative
        if self.is_short and working != str(self):
            parts.append(f"= {minus}{self}")
        if not self.is_short or (with_decimal and "/" in str(self)):
            is_equal = self.log == -math.inf or (
                self.is_short and Fraction(self.decimal()) == self.exact
            )
            parts.append(f"{'=' if is_equal else '≈'} {minus}{self.decimal()}")
        return " ".join(parts)

    def over(self, other: "Quantity") -> "Quantity":
        exact = self.exact / other.exact if self.exact is not None and other.exact else None
        return Quantity(self.log - other.log, exact)


def product(factors: Sequence[Quantity]) -> Quantity:
    log, exact = sum(factor.log for factor in factors), Fraction(1)
    if log == -math.inf:
        return Quantity(log, Fraction(0))
    for factor in factors:
        if factor.exact is None or exact.denominator > LONGEST_KEPT:
            return Quantity(log)
        exact *= factor.exact
    return Quantity(log, exact)


def total(terms: Sequence[Quantity]) -> Quantity:
    log = float(log_sum_exp(np.array([term.log for term in terms]), axis=0))
    exact = [term.exact for term in terms if term.exact is not None]
    return Quantity(log, sum(exact, Fraction(0)) if len(exact) == len(terms) else None)


def weighted_sum(weights: Sequence[float], terms: Sequence[Quantity]) -> tuple[int, Quantity]:
    """Return the sum's sign and its size, since a weight may be negative."""
    used = [(weight, term) for weight, term in zip(weights, terms, strict=True) if weight]
    pairs = [(as_fraction(weight), term.exact) for weight, term in used]
    parts = [weight * term for weight, term in pairs if weight is not None and term is not None]
    if len(parts) == len(used):
        exact = sum(parts, Fraction(0))
        if not exact:
            return 0, Quantity(-math.inf, exact)
        log = math.log(abs(exact.numerator)) - math.log(exact.denominator)
        return (1 if exact > 0 else -1), Quantity(log, abs(exact))
    log, sign = logsumexp([t.log for _, t in used], b=[w for w, _ in used], return_sign=True)
    return (int(sign), Quantity(float(log))) if log > -math.inf else (0, Quantity(-math.inf))
