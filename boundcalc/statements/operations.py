"""The operations of the statement language on numbers, made safe for whatever a user may write.

A *term* is what stands inside sum(...). Unlike the paper's terms, a user's may cancel, underflow or divide
by 0. The summation runs each term on three kinds of number, and each kind has its class of operations here.

- Doubles are tried first. They give nan wherever they cannot be trusted, and the sum is then taken in balls.
- A ball is a midpoint with a proved radius. There x/0 is infinite, and 0 times anything is 0, so 0/0 is 0.
- A majorant bounds the term over complex indices, which bounds the error of replacing a long sum by an
  integral. Where no bound is known it raises UnboundedError, and the sum is then only estimated.

`UserTerms` compiles a term for these operations, and `OuterValues` evaluates what stands around the sums.
"""

import math
from collections import Counter
from collections.abc import Callable
from contextlib import suppress
from fractions import Fraction
from functools import partial, reduce
from operator import mul
from typing import Any, cast

import numpy as np
from flint import arb

from boundcalc import limits
from boundcalc.errors import AccuracyError, BoundcalcError, InputError, quoted
from boundcalc.language.evaluate import Algebra, evaluate
from boundcalc.language.functions import FUNCTIONS
from boundcalc.language.tree import COMPARISONS, ONE, ZERO, Expression, Node, minus, written
from boundcalc.language.values import exactly
from boundcalc.numerics.arithmetic import Count, OutOfRange, Scalar
from boundcalc.numerics.balls import BallArithmetic
from boundcalc.numerics.certified import Majorant, MajorantArithmetic, UnboundedError, lift
from boundcalc.numerics.doubles import DoubleArithmetic
from boundcalc.numerics.reals import Ball, Irrational, Real, ball, compare, point
from boundcalc.onehot.coordinate import Coordinate
from boundcalc.statements.compiler import (
    AT_A_COORDINATE,
    TASK_OF,
    Compiled,
    TermCompiler,
    count_in_n_samples,
)
from boundcalc.statements.vocabulary import is_condition, is_total, varies

INDEX = "index"
"""The name of the vector 1, 2, 3, …, which gives a term its i."""

_CANCELLATION = 100  # an operation that would magnify a rounding error by more is left to balls
# An underflow loses at most 1e-308. Lifted by a factor of _LARGE, that is still far below _SMALL.
_LARGE, _SMALL = 1e70, 1e-200
_ANY_ANGLE = 4  # above π, so it says nothing about the sign
_BELOW_PI, _BELOW_HALF_PI = 3, 1.57
_LEAST_JUMP = 0.25  # a ball across a jump of floor or ceil has a radius of at least 1/2


def stable_form(node: Node) -> Node:
    """An operation in a form that loses fewer digits, for `Operations`.

    Like terms cancel exactly, and so do double signs. exp(−x) becomes decay(x), log(1 + x) becomes log1p(x),
    and q(p) becomes unseen(n, p).
    """
    match node:
        case Node("+", terms):
            parts = list(map(_sign_apart, terms))
            added = Counter(part for sign, part in parts if sign > 0)
            taken = Counter(part for sign, part in parts if sign < 0)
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
    """The operations for trees in `stable_form`, with log1p(x) = log(1 + x) and unseen(n, p) = (1 − p)ⁿ.

    The exponent of a power is the same at every coordinate, and is given as a fraction or a ball.
    """

    def decay(self, x: Scalar) -> Scalar:
        """exp(−x)."""
        return self.apply("exp", self.negate(x))


class DoubleOperations(Operations):
    """The operations in doubles, which give nan where they cannot be trusted, and so send the sum to balls.

    That is where a sum cancels by more than _CANCELLATION, where a power or a logarithm would magnify an
    error that much, or where a large factor could lift an underflow into view.
    """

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
    """The operations in balls, with exact infinities where Arb itself would give nan."""

    def number(self, value: Fraction | Ball) -> Ball:
        return value if isinstance(value, arb) else ball(value)

    def add(self, *terms: Ball) -> Ball:
        total = sum(terms, arb(0))
        # Infinite terms are added up alone, so that the radius of a finite one does not blur the result.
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
            if base.is_zero() == (exponent > 0):
                return arb(0)
            return arb.neg_inf() if base < 0 and whole and exponent % 2 else arb.pos_inf()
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
        if is_infinite(x):
            return x
        return arb.neg_inf() if x.is_zero() else x.log()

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
    """The operations on bounds of a function f over a set of complex indices z, whose least |z| is r.

    A Majorant says that low ≤ |f| ≤ high·(|z|/r)^−decay, and that |arg f| ≤ angle. A power multiplies the
    angle and the decay by its exponent. For exp, |eˣ| = exp(Re x) and arg eˣ = Im x, where
    Re x = |x|·cos(arg x) and Im x = |x|·sin(arg x). And |log(1 + x)| ≤ 2|x| for |x| < ½.
    """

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
        """|Re x| ≤ |x| and |Im x| ≤ |x|·min(1, |arg x|). If x may grow, `largest` raises UnboundedError."""
        return Majorant.of((-x.largest).exp(), x.high.exp(), x.high * x.angle.min(1))

    def decay(self, x: Majorant) -> Majorant:
        """exp(−x), whose size is exp(−|x|·cos(arg x)) and whose angle is |x|·sin(arg x).

        The least size needs |x| ≤ high, which may fail if x grows. So does the angle, unless x is real.
        """
        if not x.angle < _BELOW_HALF_PI:  # past π/2 the real part of x may be negative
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
        if not (x.low > 0 and x.angle < _BELOW_PI):
            raise UnboundedError


_BALLS = BallOperations()
_BY_ARITHMETIC: dict[Any, Algebra] = {
    DoubleArithmetic: DoubleOperations(),
    BallArithmetic: BallArrayOperations(),
    MajorantArithmetic: MajorantOperations(),
}


class UserTerms(TermCompiler):
    """Compiles a term that may cancel or divide by 0, for the operations above. It has no abbreviations."""

    def __init__(
        self, constant: Callable[[Expression], Any], conditions: Callable[[Expression], Compiled | None]
    ) -> None:
        """`constant` gives the value of a tree that is the same at every coordinate."""
        super().__init__({}, conditions)
        self._constant = constant

    def leaf(self, tree: Expression) -> Compiled | None:
        """The function for a tree that is evaluated whole, or None if the tree is to be taken apart.

        A constant is worked out once. The chances 1 − (1 − p)ⁿ and (1 − p)^M are kept whole, because taking
        them step by step would lose the digits of a small p.
        """
        if is_condition(tree):
            return super().leaf(tree)
        if not varies(tree):
            value = self._constant(tree)
            return lambda c: self.algebra(c).number(value)
        match tree:
            case "i":
                return lambda c: c.sample.values[INDEX]
            case "w":
                return _signed_w
            case Node("+", (1, Node("neg", (Node("q", (str(name),)),)))) if name in TASK_OF:
                return lambda c: c.arithmetic.at_least(count_in_n_samples(c, TASK_OF[name]), 1)
            case Node("^", (Node("+", (1, Node("neg", (str(name),)))), exponent)) if name in TASK_OF:
                if (trials := self._trials(exponent)) is not None:
                    return lambda c: self.algebra(c).apply("unseen", trials, c.spectra[TASK_OF[name]])
        found = super().leaf(tree)
        return None if found is None else partial(self._as_number, found)

    def _as_number(self, term: Compiled, c: Coordinate) -> Scalar:
        """The term as a number of the coordinate's kind. A Coordinate may give a plain int, such as 0."""
        value = term(c)
        return self.algebra(c).number(Fraction(value)) if isinstance(value, int) else value

    def _trials(self, exponent: Expression) -> int | None:
        """The exponent, if it is a positive whole number that could be a number of samples."""
        found = None if varies(exponent) else self._constant(exponent)
        if isinstance(found, Fraction) and found.denominator == 1 and 1 <= found <= limits.SAMPLES:
            return int(found)
        return None

    def algebra(self, at: Coordinate) -> Algebra:
        return _BY_ARITHMETIC[type(at.arithmetic)]

    def form(self, node: Node) -> tuple[str, tuple[Any, ...]]:
        """The node as an operation of the algebra and its arguments, of which some are compiled already.

        `Operations` takes only constant exponents, so a^b becomes exp(b·log a) where b varies.
        """
        match node:
            case Node("^", (base, exponent)) if varies(exponent):
                return stable_form(Node("exp", (Node("*", (exponent, Node("log", (base,)))),)))
            case Node("^", (base, exponent)):
                exact = self._constant(exponent)
                return "^", (base, lambda _: exact)
            case Node("q", (chance,)):
                return "unseen", (lambda c: c.setting.n, chance)
        return stable_form(node)


def _signed_w(c: Coordinate) -> Scalar:
    """The entry of w*. As a majorant it gets either sign, since that of a vector bounds only its size."""
    w = AT_A_COORDINATE["w"](c)
    return MajorantOperations().negate(w) if isinstance(w, Majorant) else w


class ExactOperations(Algebra):
    """The operations on exact numbers, which can show that a difference is 0 where balls cannot."""

    zero_absorbs = True

    def form(self, node: Node) -> Node:
        return Node("^", (minus(ONE, node.args[0]), "n")) if node.op == "q" else node

    def apply(self, op: str, *values: Real) -> Real | bool:
        if op in COMPARISONS:
            sign = compare(*values)
            return {"<": sign < 0, "<=": sign <= 0, "=": sign == 0}[op]
        return exactly(op, *values)


class OuterValues(BallOperations):
    """Evaluates trees that are the same at every coordinate, in fractions for as long as it can."""

    def __init__(self, known: Callable[[Expression], Any]) -> None:
        """`known` gives the value of a name or a sum."""
        self._known = known
        self._cache: dict[Expression, Any] = {}

    def __call__(self, tree: Expression) -> Any:
        return evaluate(tree, self, self._named, self._cache)

    def _named(self, tree: Expression) -> Any:
        if isinstance(tree, Node) and not is_total(tree):
            return self._holds(tree) if tree.op in COMPARISONS else None
        value = tree if isinstance(tree, Fraction) else self._known(tree)
        return ball(value) if isinstance(value, Irrational) else value

    def _holds(self, tree: Node) -> bool:
        gap = self(Node("+", (tree.args[1], Node("neg", tree.args[:1]))))
        if gap > 0 or gap < 0 or gap == 0:
            return bool({"<": gap > 0, "<=": gap >= 0, "=": gap == 0}[tree.op])
        with suppress(BoundcalcError):
            return bool(evaluate(tree, ExactOperations(), self.exact_leaf))
        raise AccuracyError(f"the two sides of {quoted(written(tree))} cannot be told apart")

    def exact_leaf(self, tree: Expression) -> Real | None:
        """A name or a total as an exact number; None for any other tree. One known as a ball is refused."""
        if not (isinstance(tree, str) or is_total(tree)):
            return None
        if isinstance(value := self._known(tree), arb):
            raise AccuracyError(f"{quoted(written(tree))} is not known exactly")
        return cast(Real, value)

    def form(self, node: Node) -> Node:
        return stable_form(node)

    def apply(self, op: str, *values: Any) -> Any:
        fractions = [x for x in values if isinstance(x, Fraction)]
        if op not in ("unseen", "decay", "log1p") and len(fractions) == len(values):
            with suppress(InputError):  # balls have a value for 1/0, and refuse the rest in their own words
                if isinstance(exact := exactly(op, *values), Fraction):
                    return exact
        if op == "+":  # the fractions may cancel, and leave a tiny ball
            values = (sum(fractions, ZERO), *(x for x in values if not isinstance(x, Fraction)))
        if op == "unseen":  # here and in a power, the exponent stays exact
            return self.unseen(int(values[0]), self.number(values[1]))
        if op == "^":
            return self.power(self.number(values[0]), values[1])
        return super().apply(op, *map(self.number, values))

    def min(self, x: Ball, y: Ball) -> Ball:
        if x < y or x > y:  # this keeps an infinite value exact
            return x if x < y else y
        return arb.min(x, y)

    def max(self, x: Ball, y: Ball) -> Ball:
        return -self.min(-x, -y)

    def abs(self, x: Ball) -> Ball:
        return self.max(x, -x)

    def function(self, name: str, *values: Ball) -> Ball:
        """A function of the language. One that `is_rough` jumps, as floor does."""
        function, found = FUNCTIONS[name], super().function(name, *values)
        if function.is_rough and not found.rad() < _LEAST_JUMP:
            raise AccuracyError(f"the argument of {name} is not known closely enough; simplify it")
        if function.exactly and not function.is_rough and all(x.is_finite() for x in values):
            function.exactly(*map(point, values))  # refuses an argument outside the domain
        return found
