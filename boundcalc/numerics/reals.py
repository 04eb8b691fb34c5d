"""Exact real numbers: a Fraction, or a recipe that yields an Arb ball at any precision.

A problem's numbers, such as μᵢ = i^−2/ζ(2), are kept exact, so that a test such as μᵢ ≥ 1/n is never decided
by rounding. A *ball* is a midpoint and a radius that enclose a number. A *recipe* (`Irrational`) remembers
how the number was made, so it can be worked out again with more bits. It is an *estimate* if it rests on a
sum whose error is not proved.

Two numbers are compared by raising the precision until their balls separate. Equal numbers never separate, so
they are then handed to algebra (identities.py). If neither decides, an AccuracyError is raised.
"""

import math
import operator
import sys
import threading
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from fractions import Fraction
from functools import reduce
from itertools import product
from typing import Any, TypeAlias

from flint import arb, ctx, fmpq

from boundcalc.errors import AccuracyError

Ball: TypeAlias = Any
"""A flint.arb: a midpoint and a radius that together enclose a real number."""

DOUBLE_BITS = 64
"""A precision that holds a double, with a few bits to spare."""

_FIRST_GUARD_BITS = 32
_ROUNDING_BITS = 10  # a ball that has lost no more than these is not worked out again
_QUICK_BITS = 256  # numbers that agree this far are given to algebra; an estimate is followed no further
_RATIONAL_BITS = 100_000  # larger powers stay recipes
_RESCUE_BITS = 40_000  # precision that may be spent on cancellation
_SIGN_BITS = 2000  # precision spent on a sign before SymPy's identities are tried
_ZETA_BITS = 7000  # the most precision at which ζ is evaluated

_flint_lock = threading.RLock()


@contextmanager
def precision(bits: int) -> Iterator[None]:
    """Work at `bits`. Arb's precision is global to the process, so hold a lock and put it back."""
    with _flint_lock:
        before = ctx.prec
        ctx.prec = bits
        try:
            yield
        finally:
            ctx.prec = before


@contextmanager
def series_length(terms: int) -> Iterator[None]:
    """Cut power series off after so many terms. This setting is global too."""
    with _flint_lock:
        before, ctx.cap = ctx.cap, terms
        try:
            yield
        finally:
            ctx.cap = before


def widen(value: Ball, error: Ball) -> Ball:
    """A ball that holds value + x for every |x| ≤ error."""
    return value + arb(0, 1) * abs(error).upper()


def bits_for(digits: int) -> int:
    """The bits that hold this many digits; 10/3 is just above log₂ 10."""
    return digits * 10 // 3 + 1


def accurately(compute: Callable[[], Ball], rescue_bits: int = _RESCUE_BITS) -> Ball:
    """Run `compute` with more and more guard bits, until the current precision survives."""
    wanted, guard = ctx.prec, _FIRST_GUARD_BITS
    while True:
        with precision(wanted + guard):
            value = compute()
        if guard >= rescue_bits or (value.is_finite() and value.rel_accuracy_bits() >= wanted):
            return value
        guard = min(4 * guard, rescue_bits)


class Irrational:
    """A real number known by a recipe for its ball. It may well be rational, as √2·√2 is.

    `proved` is False if the radius is only an estimate. `function` and `arguments` are those of `lazily`.
    """

    __slots__ = ("_best", "_bits", "_compute", "arguments", "function", "proved")

    def __init__(self, compute: Callable[[], Ball], proved: bool = True) -> None:
        self._compute = compute
        self.proved = proved
        self.function: Callable[..., Ball] | None = None
        self.arguments: tuple[Real | int, ...] = ()
        self._bits = 0
        self._best: Ball = None

    def ball(self) -> Ball:
        if self._bits < ctx.prec:
            self._best, self._bits = self._compute(), ctx.prec
        return self._best

    @property
    def is_blurred(self) -> bool:
        """Whether its best ball so far has a finite radius of 1 or more."""
        return bool(self._best.is_finite() and self._best.rad() >= 1)

    def __add__(self, other: "Real | int") -> "Real":
        return self if other == 0 else lazily(add, self, other)

    def __mul__(self, other: "Real | int") -> "Real":
        if other == 0:
            return Fraction(0)
        return self if other == 1 else lazily(multiply, self, other)

    __radd__ = __add__
    __rmul__ = __mul__

    def __pow__(self, exponent: int) -> "Real":
        return power(self, Fraction(exponent))

    def __neg__(self) -> "Real":
        return self * -1

    def __sub__(self, other: "Real | int") -> "Real":
        return self + -other

    def __rsub__(self, other: "Real | int") -> "Real":
        return -self + other

    def __truediv__(self, other: "Real | int") -> "Real":
        return lazily(operator.truediv, self, other)

    def __rtruediv__(self, other: "Real | int") -> "Real":
        return Fraction(0) if other == 0 else lazily(operator.truediv, other, self)

    def __float__(self) -> float:
        return to_float(self)


Real: TypeAlias = Fraction | Irrational


def lazily(function: Callable[..., Ball], *arguments: Real | int) -> Irrational:
    """`function` of the arguments' balls. Its ball may be wide: `ball` narrows it."""
    value = Irrational(lambda: function(*map(raw_ball, arguments)), all(map(is_proved, arguments)))
    value.function, value.arguments = function, arguments
    return value


def add(*terms: Ball) -> Ball:
    return reduce(operator.add, terms)


def multiply(*factors: Ball) -> Ball:
    return reduce(operator.mul, factors)


def point(value: Ball) -> Irrational:
    """The midpoint of a ball, as an exact number."""
    return Irrational(value.mid)


def is_proved(value: Real | int) -> bool:
    return not isinstance(value, Irrational) or value.proved


def raw_ball(value: Real | int) -> Ball:
    """`value` worked out at the current precision. Cancellation may leave the ball wide."""
    if isinstance(value, Irrational):
        return value.ball()
    return arb(fmpq(value.numerator, value.denominator))


def ball(value: Real | int) -> Ball:
    """`value` to about the current precision, whatever cancellation its recipe holds."""
    first = raw_ball(value)
    if first.is_finite() and first.rel_accuracy_bits() >= ctx.prec - _ROUNDING_BITS:
        return first
    return accurately(lambda: raw_ball(value), _most_bits(value))


def _most_bits(value: Real | int) -> int:
    return _RESCUE_BITS if is_proved(value) else _QUICK_BITS  # an estimated sum is costly at high precision


def to_float(value: Real | int) -> float:
    """The nearest double, or 0.0 or inf beyond their range."""
    if not isinstance(value, Irrational):
        try:
            return float(value)
        except OverflowError:
            return float("inf") if value > 0 else float("-inf")
    with precision(DOUBLE_BITS):
        return float(ball(value))


def compare(left: Real | int, right: Real | int) -> int:
    """The sign of left − right, as certain as that of `sign`."""
    if not isinstance(left, Irrational) and not isinstance(right, Irrational):
        return (left > right) - (left < right)
    with precision(DOUBLE_BITS):
        first, second = raw_ball(left), raw_ball(right)
    if first > second or first < second:
        return 1 if first > second else -1
    if _written_alike(left, right):
        return 0
    # Scaled entries share their factor. It may be a sum of thousands of terms, which algebra is spared.
    for (factor, ours), (other, theirs) in product(_as_products(left), _as_products(right)):
        if factor is other:
            return sign(factor) * compare(ours, theirs)
    return sign(left - right)


def _as_products(value: Real | int) -> list[tuple[Real | int, ...]]:
    """Its two factors in either order, if it is written as such a product."""
    if isinstance(value, Irrational) and value.function is multiply and len(value.arguments) == 2:
        return [value.arguments, value.arguments[::-1]]
    return []


def _written_alike(left: Real | int, right: Real | int) -> bool:
    """Whether they have the same recipe, up to the order of two summands or factors."""
    if not (isinstance(left, Irrational) and isinstance(right, Irrational) and left.function is not None):
        return left == right
    if left is right:
        return True
    if left.function is not right.function or len(left.arguments) != len(right.arguments):
        return False
    orders = [right.arguments]
    if left.function in (add, multiply):
        orders.append((*right.arguments[1::-1], *right.arguments[2:]))
    return any(all(map(_written_alike, left.arguments, order)) for order in orders)


def sign(value: Real | int) -> int:
    """−1, 0 or 1, for certain: an AccuracyError is raised where neither digits nor algebra can tell.

    The one exception is a value that is not `proved`. It counts as 0 once it cancels to 70 digits.
    """
    if isinstance(value, Irrational):
        value = settled(value)
    found = _evident_sign(value, _most_bits(value))
    if found is None:
        raise _undecided()
    return found


def settled(value: Real) -> Real:
    """The same number, in a form that shows its sign: 0 itself, or with its cancelling terms removed.

    The cheapest means come first: a short ball, multiplying out, a longer ball, SymPy's identities, and the
    longest ball. An estimate gets only the first two, and counts as 0 if they show no sign.
    """
    if not isinstance(value, Irrational) or _evident_sign(value, _QUICK_BITS):
        return value
    bits = _QUICK_BITS
    while value.proved and bits < _RESCUE_BITS and value.is_blurred:  # as sin(10¹⁰⁰) is, without any tie
        if _evident_sign(value, bits := 4 * bits):
            return value
    if value.function is None and not value.proved:
        return Fraction(0)
    from boundcalc.numerics.identities import Algebra

    algebra = Algebra(value)
    top = algebra.numerator
    if not is_proved(top):
        found: int | None = _evident_sign(top, _QUICK_BITS) or 0
    elif (found := _evident_sign(top, _SIGN_BITS)) is None:
        found = 0 if algebra.vanishes() else _evident_sign(top, _RESCUE_BITS)
    if found is None:
        raise _undecided()
    return top / algebra.denominator if found else Fraction(0)


def _evident_sign(value: Real | int, most_bits: int) -> int | None:
    """The sign, if a ball of up to `most_bits` shows it."""
    if not isinstance(value, Irrational):
        return (value > 0) - (value < 0)
    bits = DOUBLE_BITS
    while True:
        with precision(bits):
            found = value.ball()
        if found.is_zero() or not found.contains(0):
            return int(found > 0) - int(found < 0)
        if bits >= most_bits:
            return None
        bits = min(4 * bits, most_bits)


def _undecided() -> AccuracyError:
    return AccuracyError(
        "two values of the problem agree to thousands of digits, and could be proved neither equal nor "
        "unequal; the answer depends on which, so write them in a simpler form"
    )


def zeta(exponent: Ball, start: Ball = 1) -> Ball:
    """∑_{i≥start} i^−exponent. Its cost grows too fast to follow a cancellation all the way."""
    if start == 1 and exponent > ctx.prec:  # ζ(s) − 1 < 2^(1−s); Arb is slow here, and may give up
        return widen(arb(1), arb((1, 1 - ctx.prec)))
    with precision(min(ctx.prec, _ZETA_BITS)):
        return exponent.zeta(start)


def power(base: Real, exponent: Real | int) -> Real:
    """base^exponent, rational where it can be. A base that is not positive needs a whole exponent."""
    if exponent == 0 or base == 1:
        return Fraction(1)
    if isinstance(exponent, Irrational):
        return lazily(operator.pow, base, exponent)
    if isinstance(base, Fraction):
        root = _rational_root(base, exponent.denominator)
        if root is not None:
            size = (abs(root.numerator) * root.denominator).bit_length() - 1
            if size * abs(exponent.numerator) <= _RATIONAL_BITS:
                return root**exponent.numerator
    return lazily(operator.pow, base, exponent)


def _rational_root(value: Fraction, degree: int) -> Fraction | None:
    """value^(1/degree), if that is rational."""
    if degree == 1:
        return value
    if value < 0 or degree > max(value.numerator, value.denominator).bit_length():
        return None
    exact = fmpq(value.numerator, value.denominator)
    root = Fraction(int(exact.p.root(degree)), int(exact.q.root(degree)))
    return root if root**degree == value else None


def logarithm(value: Real, base: int) -> Real:
    """The logarithm of a positive value; a whole number where the value is a power of the base."""
    if isinstance(value, Fraction):
        nearest = round(math.log(value.numerator, base) - math.log(value.denominator, base))
        if value == Fraction(base) ** nearest:
            return Fraction(nearest)
    return lazily(arb.log, value) / lazily(arb.log, base)


def floor(value: Real) -> int:
    """⌊value⌋ for certain, of a value within the range of doubles."""
    if isinstance(value, Fraction):
        return value.numerator // value.denominator
    with precision(DOUBLE_BITS + sys.float_info.max_exp if value.proved else _QUICK_BITS):
        enclosure = ball(value)
        if not enclosure.rad() < 0.25:  # a narrower ball leaves at most two candidates, which are compared
            raise _undecided()
        whole = int(enclosure.upper().floor().mid().unique_fmpz())
    return whole - 1 if compare(value, whole) < 0 else whole
