"""Exact real numbers: a Fraction, or a recipe that yields an Arb ball at any precision."""

import operator
import threading
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from fractions import Fraction
from typing import Any, TypeAlias

from flint import arb, ctx, fmpq

Ball: TypeAlias = Any
"""A flint.arb: a midpoint and a radius that together enclose a real number."""

DOUBLE_BITS = 64
TIE_BITS = 180  # a little over 50 digits
_RATIONAL_BITS = 100_000  # larger powers stay recipes
_RESCUE_BITS = 40_000  # precision that may be spent on cancellation
_SIGN_BITS = 2000
_ZETA_BITS = 7000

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


def bits_for(digits: int) -> int:
    return digits * 10 // 3 + 1


def accurately(compute: Callable[[], Ball], rescue_bits: int = _RESCUE_BITS) -> Ball:
    """Run `compute` with more and more guard bits, until the current precision survives."""
    wanted, guard = ctx.prec, 32
    while True:
        with precision(wanted + guard):
            value = compute()
        if guard >= rescue_bits or (value.is_finite() and value.rel_accuracy_bits() >= wanted):
            return value
        guard = min(4 * guard, rescue_bits)


class Irrational:
    """A real number known by a recipe. `proved` is False if its radius is only an estimate."""

    __slots__ = ("_best", "_bits", "_compute", "proved")

    def __init__(self, compute: Callable[[], Ball], proved: bool = True) -> None:
        self._compute = compute
        self.proved = proved
        self._bits = 0
        self._best: Ball = None

    def ball(self) -> Ball:
        if self._bits < ctx.prec:
            self._best, self._bits = self._compute(), ctx.prec
        return self._best

    def __add__(self, other: "Real | int") -> "Real":
        return self if other == 0 else lazily(operator.add, self, other)

    def __mul__(self, other: "Real | int") -> "Real":
        return Fraction(0) if other == 0 else lazily(operator.mul, self, other)

    __radd__ = __add__
    __rmul__ = __mul__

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
    return Irrational(lambda: function(*map(raw_ball, arguments)), all(map(is_proved, arguments)))


def point(value: Ball) -> Irrational:
    """The midpoint of a ball, as an exact number."""
    return Irrational(value.mid)


def is_proved(value: Real | int) -> bool:
    return not isinstance(value, Irrational) or value.proved


def raw_ball(value: Real | int) -> Ball:
    if isinstance(value, Irrational):
        return value.ball()
    return arb(fmpq(value.numerator, value.denominator))


def ball(value: Real | int) -> Ball:
    """`value` to about the current precision, whatever cancellation its recipe holds."""
    first = raw_ball(value)
    if first.is_finite() and first.rel_accuracy_bits() >= ctx.prec - 10:
        return first
    # An estimated sum is costly at high precision, and ties at 50 digits anyway.
    return accurately(lambda: raw_ball(value), _RESCUE_BITS if is_proved(value) else TIE_BITS)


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
    """−1, 0 or 1. Exact for rationals; otherwise a tie that 50 digits do not resolve is equality."""
    if not isinstance(left, Irrational) and not isinstance(right, Irrational):
        return (left > right) - (left < right)
    for bits in (DOUBLE_BITS, TIE_BITS):
        with precision(bits):
            first, second = ball(left), ball(right)
            if first > second:
                return 1
            if first < second:
                return -1
    return 0


def compare_closely(left: Real, right: Real | int) -> int:
    """As compare, with no rule for ties: the difference is followed until it shows, or for 12,000 digits."""
    return compare(left - right, 0)


def sign(value: Real) -> int:
    """As compare(value, 0), but a difference that cancels is followed for 600 digits only."""
    with precision(DOUBLE_BITS):
        found = accurately(lambda: raw_ball(value), _SIGN_BITS if is_proved(value) else TIE_BITS)
    return int(found > 0) - int(found < 0)


def zeta(exponent: Ball, start: Ball = 1) -> Ball:
    """Σ_{i≥start} i^−exponent. Its cost grows too fast to follow a cancellation all the way."""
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
    if degree == 1:
        return value
    if value < 0 or degree > max(value.numerator, value.denominator).bit_length():
        return None
    exact = fmpq(value.numerator, value.denominator)
    root = Fraction(int(exact.p.root(degree)), int(exact.q.root(degree)))
    return root if root**degree == value else None


def floor(value: Real) -> int:
    if isinstance(value, Fraction):
        return value.numerator // value.denominator
    with precision(2 * TIE_BITS + 200):
        enclosure = ball(value)
        whole = int(enclosure.upper().floor().mid().unique_fmpz())
    return whole - (compare_closely(value, whole) < 0)
