"""Orders of growth, with exact exponents."""

from collections.abc import Callable
from dataclasses import dataclass
from fractions import Fraction
from typing import Any

from boundcalc.asymptotics.symbols import Symbolic, in_a_trial
from boundcalc.numerics import reals
from boundcalc.numerics.reals import Irrational, Real


class Underivable(Exception):
    """The derivation does not strictly apply. The message says why, as a clause."""


class Divergent(Underivable):
    """The problem is not a valid one at large n."""


def require_constants() -> None:
    """Call this before a constant factor decides an order. With symbols, a factor like ζ(a) is unknown."""
    if in_a_trial():
        raise Underivable("it turns on constant factors, which are not followed through the symbols")


def sign(number: Real | int) -> int:
    """−1, 0 or 1. Every branch of a derivation on an exponent goes through here."""
    if isinstance(number, Irrational):
        return reals.sign(number)
    if type(number) is Symbolic:
        return number.sign
    return (number.numerator > 0) - (number.numerator < 0)


def _is_nil(number: Real | int) -> bool:
    return type(number) in (int, Fraction) and not number


def combined(first: Real, second: Real, operation: Callable[[Any, Any], Real]) -> Real:
    """Arithmetic on two exponents. An irrational number would hide a symbol, so the two may not meet."""
    if {type(first), type(second)} == {Irrational, Symbolic}:
        raise Underivable("a symbol stands beside an irrational exponent or a geometric sequence")
    return operation(first, second)


@dataclass(frozen=True)
class Order:
    """n^a·log(n)^b·loglog(n)^c·logloglog(n)^d, for the `exponents` (a, b, c, d).

    As a shape in the index i, e^i takes the place of n: it is e^(ai)·i^b·log(i)^c·loglog(i)^d.
    """

    exponents: tuple[Real, ...]

    def __mul__(self, other: "Order") -> "Order":
        if self is ONE or other is ONE:
            return other if self is ONE else self
        pairs = zip(self.exponents, other.exponents, strict=True)
        return Order(
            tuple(
                a if _is_nil(b) else b if _is_nil(a) else combined(a, b, lambda x, y: x + y) for a, b in pairs
            )
        )

    def __pow__(self, power: Real | int) -> "Order":
        if self is ONE:
            return self
        power = Fraction(power) if isinstance(power, int) else power
        return Order(
            tuple(a if _is_nil(a) else combined(a, power, lambda x, y: x * y) for a in self.exponents)
        )

    def __truediv__(self, other: "Order") -> "Order":
        return self * other**-1

    @property
    def trend(self) -> int:
        """1 if it tends to ∞, −1 if it tends to 0, and 0 if it is 1."""
        return next(filter(None, map(sign, self.exponents)), 0)

    def versus(self, other: "Order") -> int:
        """1, 0 or −1, as self/other tends to ∞, is 1, or tends to 0."""
        pairs = zip(self.exponents, other.exponents, strict=True)
        differences = (combined(a, b, lambda x, y: x - y) for a, b in pairs if a is not b)
        return next(filter(None, map(sign, differences)), 0)

    def logarithm(self) -> list[tuple[Real, "Order"]]:
        """log(self) = a·log n + b·loglog n + …, as pairs of factor and order, the largest first."""
        if sign(self.exponents[-1]):
            raise Underivable("logarithms are nested too deeply")
        return [
            (power, scale) for power, scale in zip(self.exponents, SCALES[1:], strict=False) if sign(power)
        ]


_NIL = Fraction(0)
ONE = Order((_NIL,) * 4)
SCALES = tuple(Order(tuple(Fraction(1) if j == k else _NIL for j in range(4))) for k in range(4))
N, LOG, LOGLOG, SLOWEST = SCALES
GEOMETRIC, INDEX, LOG_INDEX, _ = SCALES
