"""How a risk is written down, once for numbers, symbols and rates.

A *term* is a function of one Coordinate `c`, such as (μ + λ)·w*². A *formula* is a function of the
Totals `s`. It combines sums of terms over all the coordinates, such as s.sigma2 * s.sum(term).
"""

from collections.abc import Callable
from dataclasses import dataclass
from functools import cache
from typing import Protocol, TypeAlias, TypeVar

from boundcalc.numerics.arithmetic import Scalar
from boundcalc.onehot.coordinate import Coordinate

View = TypeVar("View", covariant=True)
"""What a term is given at each coordinate."""

Term: TypeAlias = Callable[[Coordinate], Scalar]


class Summing(Protocol[View]):
    """What a formula of either design may use: sums over the coordinates, n and σ²."""

    def sum(self, term: Callable[[View], Scalar]) -> Scalar: ...

    @property
    def n(self) -> Scalar: ...

    @property
    def sigma2(self) -> Scalar: ...


class Totals(Summing[Coordinate], Protocol):
    """What a one-hot formula may use besides."""

    @property
    def noise_unit(self) -> Scalar:
        """The factor that variance terms leave out: σ² if the tasks share it, else 1."""

    @property
    def gamma(self) -> Scalar:
        """The γ of Σ = γI."""

    @property
    def k(self) -> Scalar:
        """The k of the top-k Σ."""

    @property
    def alpha(self) -> Scalar:
        """The exponent α, if task 1 is a power law μ_i ∝ i^−α."""


Formula: TypeAlias = Callable[[Totals], Scalar]


@dataclass(frozen=True, eq=False)
class Parts:
    """A risk as two terms: bias = ∑ bias_term, and variance = noise_unit · ∑ variance_term."""

    bias_term: Term
    variance_term: Term

    @property
    def terms(self) -> tuple[Term, Term]:
        return self.bias_term, self.variance_term

    def bias(self, s: Totals) -> Scalar:
        return s.sum(self.bias_term)

    def variance(self, s: Totals) -> Scalar:
        return s.noise_unit * s.sum(self.variance_term)

    def risk(self, s: Totals) -> Scalar:
        return self.bias(s) + self.variance(s)

    def cost(self, c: Coordinate) -> Scalar:
        """One coordinate's share of the risk."""
        return self.bias_term(c) + c.arithmetic.number(c.setting.noise_unit) * self.variance_term(c)

    def mapped(self, change: Callable[[Term], Term]) -> "Parts":
        """The risk whose two terms are these, each passed through `change`."""
        return Parts(change(self.bias_term), change(self.variance_term))


@cache
def unregularised(term: Term) -> Term:
    """The same term under Σ = 0."""
    return lambda c: c.plain.value(term)
