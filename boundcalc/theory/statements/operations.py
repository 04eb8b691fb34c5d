"""The algebras in which a user's terms are worked out: doubles, balls and majorants.

A user's term may cancel, underflow or divide by 0. Doubles give nan wherever they cannot be trusted, and
the sum is then taken in balls. There x/0 is infinite, and 0 times anything is 0, so that 0/0 is 0.
Majorants raise UnboundedError where they know no bound, and the sum is then estimated.
"""

import math
from collections import Counter
from fractions import Fraction
from functools import partial, reduce
from operator import mul
from typing import Any

import numpy as np
from flint import arb

from boundcalc.errors import InputError
from boundcalc.language.evaluate import Algebra
from boundcalc.language.functions import FUNCTIONS
from boundcalc.language.tree import ONE, ZERO, Expression, Node
from boundcalc.numerics.arithmetic import Arithmetic, Count, OutOfRange, Scalar
from boundcalc.numerics.balls import BallArithmetic
from boundcalc.numerics.doubles import DoubleArithmetic
from boundcalc.numerics.majorants import Majorant, MajorantArithmetic, UnboundedError, lift
from boundcalc.numerics.reals import Ball, ball

_CANCELLATION = 100  # a difference that is this much smaller than its terms is left to balls
_LARGE, _SMALL = 1e70, 1e-200  # sizes beyond which doubles are not trusted: an underflow could show
_ANY_ANGLE = 4  # above π


def stable_form(node: Node) -> Node:
    """An operation in a form that loses fewer digits, for `Operations`. Like terms cancel exactly."""
    match node:
        case Node("+", terms):
            parts = list(map(_sign_apart, terms))
            added, taken = (Counter(part for sign, part in parts if sign == wanted) for wanted in (1, -1))
            subtracted = [Node("neg", (part,)) for part in (taken - added).elements()]
            return Node("+", (*(added - taken).elements(), *subtracted) or (ZERO,))
        case Node("neg", _):
            sign, rest = _sign_apart(node)
            return Node("+" if sign > 0 else "neg", (rest,))
        case Node("exp", (inside,)):
            sign, rest = _sign_apart(inside)
            return Node("exp" if sign > 0 else "decay", (rest,))
        case Node("log", (Node("+", terms),)) if ONE in terms and len(terms) > 1:
            others = list(terms)
            others.remove(ONE)
            return Node("log1p", (Node("+", tuple(others)),))
        case Node("q", (chance,)):
            return Node("unseen", ("n", chance))
    return node


def _sign_apart(tree: Expression) -> tuple[int, Expression]:
    """The tree's leading sign and the rest: −1 and a·b for −a·b, which the parser reads as (−a)·b."""
    match tree:
        case Node("neg", (inside,)):
            sign, rest = _sign_apart(inside)
            return -sign, rest
        case Node("*", (Node("neg", (first,)), *others)):
            return -1, Node("*", (first, *others))
    return 1, tree


class Operations(Algebra):
    """An algebra for trees in `stable_form`. It also has log1p(x) = log(1 + x) and unseen(n, p) = (1 − p)ⁿ.

    The exponent of a power is the same at every coordinate, and is given as a fraction or a ball.
    """

    def decay(self, x: Scalar) -> Scalar:
        """exp(−x)."""
        return self.apply("exp", self.negate(x))


class DoubleOperations(Operations):
    def number(self, value: Fraction | Ball) -> Scalar:
        number = float(value if isinstance(value, arb) else ball(value))
        if value != 0 and not 1 / _LARGE <= abs(number) <= _LARGE:
            raise OutOfRange
        return np.float64(number)

    def add(self, *terms: Scalar) -> Scalar:
        total = sum(terms)
        return np.where(abs(total) * _CANCELLATION < sum(map(abs, terms)), np.nan, total)

    def multiply(self, *factors: Scalar) -> Scalar:
        lift_of_underflow = math.prod(np.maximum(abs(factor), 1) for factor in factors)
        return np.where(lift_of_underflow > _LARGE, np.nan, math.prod(factors))

    def power(self, base: Scalar, exponent: Fraction | Ball) -> Scalar:
        power = float(exponent)
        value = base**power
        doubtful = (abs(power) > _CANCELLATION) | (abs(value) > _LARGE) | ((power < 1) & (abs(base) < _SMALL))
        return np.where(doubtful | np.isnan(base), np.nan, value)

    def exp(self, x: Scalar) -> Scalar:
        return np.where(x > math.log(_LARGE), np.nan, np.exp(x))

    def log(self, x: Scalar) -> Scalar:
        return np.where((x < _SMALL) | (abs(x - 1) * _CANCELLATION < 1), np.nan, np.log(x))

    def log1p(self, x: Scalar) -> Scalar:
        return np.where((1 + x) * _CANCELLATION < 1, np.nan, np.log1p(x))

    def unseen(self, n: int, p: Scalar) -> Scalar:
        return self.exp(float(n) * self.log1p(-p))

    def function(self, name: str, *values: Scalar) -> Scalar:
        """It is not known where another function loses digits, so it is left to balls."""
        raise OutOfRange


def is_infinite(x: Ball) -> bool:
    return bool(x.is_exact() and not x.is_finite() and (x > 0 or x < 0))


class BallOperations(Operations):
    def number(self, value: Fraction | Ball) -> Ball:
        return value if isinstance(value, arb) else ball(value)

    def add(self, *terms: Ball) -> Ball:
        total = sum(terms, arb(0))
        return total if total.is_finite() else sum([x for x in terms if is_infinite(x)] or terms, arb(0))

    def multiply(self, *factors: Ball) -> Ball:
        if (product := reduce(mul, factors)).is_finite():
            return product
        if any(factor.is_zero() for factor in factors):
            return arb(0)
        if any(map(is_infinite, factors)) and all(factor > 0 or factor < 0 for factor in factors):
            return arb.neg_inf() if sum(factor < 0 for factor in factors) % 2 else arb.pos_inf()
        return product

    def power(self, base: Ball, exponent: Fraction | Ball) -> Ball:
        if exponent == 0:
            return arb(1)
        whole = isinstance(exponent, Fraction) and exponent.denominator == 1
        if base < 0 and not (whole or (isinstance(exponent, arb) and exponent.is_integer())):
            raise InputError("it takes a root of a negative value; use abs(...) or max(0, ...)")
        if base.is_zero() or is_infinite(base):
            sign = -1 if base < 0 and whole and exponent % 2 else 1
            return arb(0) if base.is_zero() == (exponent > 0) else sign * arb.pos_inf()
        if base.contains(0) and exponent > 0:  # Arb gives nan here
            return arb(0, (base.abs_upper() ** self.number(exponent)).upper())
        return base ** self.number(exponent)

    def exp(self, x: Ball) -> Ball:
        if is_infinite(x):
            return arb.pos_inf() if x > 0 else arb(0)
        return x.exp()

    def log(self, x: Ball) -> Ball:
        if x < 0:
            raise InputError("it takes the logarithm of a negative value; use abs(...)")
        return arb.neg_inf() if x.is_zero() else x if is_infinite(x) else x.log()

    def log1p(self, x: Ball) -> Ball:
        return x.log1p() if abs(x) < 0.5 else self.log(self.add(arb(1), x))

    def unseen(self, n: int, p: Ball) -> Ball:
        return (n * (-p).log1p()).exp() if p < 1 else self.power(1 - p, Fraction(n))

    def function(self, name: str, *values: Ball) -> Ball:
        return FUNCTIONS[name].in_balls(*values)


class BallArrayOperations(Algebra):
    """BallOperations on arrays, entry by entry."""

    def number(self, value: Fraction | Ball) -> Ball:
        return _BALLS.number(value)

    def apply(self, op: str, *arrays: Scalar) -> Scalar:
        if op in ("+", "*") and len(arrays) > 2:  # NumPy limits the number of arguments
            return reduce(partial(self.apply, op), arrays)
        return np.frompyfunc(_BALLS.operation(op), len(arrays), 1)(*arrays)


class MajorantOperations(Operations):
    def number(self, value: Fraction | Ball) -> Majorant:
        size = abs(value if isinstance(value, arb) else ball(value))
        return Majorant.of(size, size, 0 if value >= 0 else _ANY_ANGLE)

    def negate(self, x: Majorant) -> Majorant:
        """A bound on both x and −x."""
        return Majorant.of(x.low, x.high, _ANY_ANGLE, x.decay)

    def add(self, *terms: Majorant) -> Majorant:
        return sum(terms, lift(0))

    def power(self, base: Majorant, exponent: Fraction | Ball) -> Majorant:
        if exponent == 0:
            return lift(1)
        whole = isinstance(exponent, Fraction) and exponent.denominator == 1
        if not (whole or base.angle.is_zero()):
            self._require_one_branch(base)
        if exponent < 0:
            return 1 / self.power(base, -exponent)
        if not exponent > 0:
            raise UnboundedError
        low, high = (_BALLS.power(end, exponent) for end in (base.low, base.high))
        power = _BALLS.number(exponent)
        return Majorant.of(low, high, base.angle * power, base.decay * power)

    def exp(self, x: Majorant) -> Majorant:
        return Majorant.of((-x.largest).exp(), x.high.exp(), x.high * x.angle.min(1))

    def decay(self, x: Majorant) -> Majorant:
        if not x.angle < 1.57:  # past π/2 the real part of x may be negative
            return self.exp(x)
        lowest = (-x.high).exp() if x.decay >= 0 else 0
        turn = x.high * x.angle.sin() if x.decay >= 0 or x.angle.is_zero() else _ANY_ANGLE
        return Majorant.of(lowest, (-x.low * x.angle.cos()).exp(), turn)

    def log(self, x: Majorant) -> Majorant:
        self._require_one_branch(x)
        ends = abs(x.low.log()), abs(x.largest.log())
        if x.low > 1:  # then log x has the real part log |x| > 0, and the imaginary part arg x
            return Majorant.of(ends[0], ends[1] + x.angle, x.angle / ends[0])
        return Majorant.of(0, ends[0].max(ends[1]) + x.angle)

    def log1p(self, x: Majorant) -> Majorant:
        if x.high < 0.5 and x.decay >= 0:
            return Majorant.of(0, 2 * x.high, decay=x.decay)
        return self.log(x + 1)

    def unseen(self, n: int, p: Majorant) -> Majorant:
        found: Majorant = MajorantArithmetic().chance(Count(n, p, None), 0)
        return found

    def refusal(self, op: str) -> Exception:
        return UnboundedError()

    def _require_one_branch(self, x: Majorant) -> None:
        """Raise UnboundedError unless x avoids 0 and the negative axis, where roots and logarithms jump."""
        if not (x.low > 0 and x.angle < 3):
            raise UnboundedError


_BALLS = BallOperations()
_BY_ARITHMETIC: dict[Any, Algebra] = {
    DoubleArithmetic: DoubleOperations(),
    BallArithmetic: BallArrayOperations(),
    MajorantArithmetic: MajorantOperations(),
}


def operations_of(arithmetic: Arithmetic) -> Algebra:
    return _BY_ARITHMETIC[type(arithmetic)]
