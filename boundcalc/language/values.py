"""The value of an expression: exactly, or in Arb balls at an index i.

An exact value is a Fraction, or else an `Irrational`, which is worked out as a ball at whatever precision is
later needed. To bind an expression is to put in the known names and work out all that can be, which leaves a
tree in the free names, usually i alone. So 2n/i at n = 5 binds to a product of 2, 5 and 1/i.

A *ball* is a number with a proven bound on its error. An `Algebra` (evaluate.py) is the set of operations
that the walk over a tree calls.
"""

import operator
from collections.abc import Callable, Mapping
from fractions import Fraction
from functools import reduce
from typing import Any

from flint import arb

from boundcalc import limits
from boundcalc.errors import InputError, quoted, suggestion
from boundcalc.language.evaluate import Algebra, evaluate
from boundcalc.language.functions import FUNCTIONS, exact_power, require
from boundcalc.language.tree import CONSTANTS, ZERO, Expression, Node, names
from boundcalc.numerics import reals
from boundcalc.numerics.reals import Ball, Irrational, Real, compare, lazily

_CONSTANTS = {"pi": lazily(arb.pi), "e": lazily(arb.const_e)}
_LEAST_LOG_RADIUS = -(2**20)  # a ball around 0 that is narrower comes from underflow, not from cancellation
_IN_BALLS: dict[str, Callable[..., Ball]] = {
    "+": reals.add,
    "*": reals.multiply,
    "neg": operator.neg,
    "inv": lambda x: 1 / x,
    "^": operator.pow,
}


class _Balls(Algebra):
    """Balls at the precision in force. A value that is not defined is nan."""

    def number(self, value: Real) -> Ball:
        if type(value) is Fraction and value.denominator == 1:  # the usual case, met at every index of a list
            return arb(value.numerator)
        return reals.raw_ball(value)

    def apply(self, op: str, *values: Ball) -> Ball:
        return (_IN_BALLS.get(op) or FUNCTIONS[op].in_balls)(*values)


class _Exact(Algebra):
    """Exact numbers. An operation on a name that is left free stays a tree."""

    def __init__(self, is_limited: bool) -> None:
        """If it `is_limited`, it refuses any value whose size is past limits.MAGNITUDE."""
        self.is_limited = is_limited

    def apply(self, op: str, *values: Any) -> Expression:
        if any(isinstance(value, str | Node) for value in values):
            require(not (op in FUNCTIONS and FUNCTIONS[op].of_constants), f"{op} is for constants only")
            return Node(op, values)
        found = exactly(op, *values)
        return _within_limits(found) if self.is_limited else found


_BALLS = _Balls()


def exactly(op: str, *values: Real) -> Real:
    """One operation on exact numbers: a Fraction where it can be one, and otherwise a lazy ball."""
    match op:
        case "+" | "*" if all(isinstance(value, Fraction) for value in values):
            return reduce(operator.add if op == "+" else operator.mul, values)
        case "*" if 0 in values:
            return ZERO
        case "+" | "*":
            return lazily(_IN_BALLS[op], *values)
        case "neg":
            return -values[0]
        case "inv":
            require(compare(values[0], 0) != 0, "division by zero")
            return 1 / values[0]
        case "^":
            return exact_power(*values)
    function = FUNCTIONS[op]
    found = function.exactly(*values) if function.exactly else None
    return lazily(function.in_balls, *values) if found is None else found


def in_balls(expression: Expression, index: Ball) -> Ball:
    """A bound expression in i, at the precision in force. It is nan where it is not defined."""
    return evaluate(expression, _BALLS, lambda part: index if isinstance(part, str) else None)


def value(expression: Expression, known: Mapping[str, Real]) -> Real:
    """The exact value of an expression, all of whose names must be `known`."""
    bound = bind(expression, known)
    assert isinstance(bound, Fraction | Irrational)
    return bound


def bind(expression: Expression, known: Mapping[str, Real], free: tuple[str, ...] = ()) -> Expression:
    """Put in the known names and work out every part that has no free name."""

    def named(name: Expression) -> Expression | None:
        if not isinstance(name, str):
            return None
        if name in free:
            return name
        if name in known or name in CONSTANTS:
            return known[name] if name in known else _CONSTANTS[name]
        if name in ("i", "n"):
            raise InputError(f"this value cannot depend on {name}")
        usable = "the index is i and the sample size n" if len(name) == 1 else None
        hint = usable or suggestion(name, [*free, *known, *CONSTANTS, *FUNCTIONS])
        raise InputError(f"unknown name {quoted(name)}; {hint} (symbols are for `boundcalc formula`)")

    # An entry far out in a spectrum may be of any size.
    bound: Expression = evaluate(expression, _Exact(is_limited="i" not in known), named)
    return bound


def whole_number(expression: Expression, known: Mapping[str, Real], least: int, most: int) -> int:
    """A count. It rounds down if it depends on n, and must be whole otherwise."""
    number = value(expression, known)
    if compare(number, most + 1) >= 0:
        raise InputError(f"it is past the limit of {most:g}; give a smaller value")
    whole = reals.floor(number) if compare(number, least) >= 0 else None
    if whole is None or (not names(expression) and compare(number, whole)):
        raise InputError(f"{reals.to_float(number):.12g} is not a whole number of at least {least}; give one")
    return whole


def _within_limits(number: Real) -> Real:
    """The number, or an exact 0 if it has cancelled. It is refused if its size is past the limit."""
    if (
        isinstance(number, Fraction)
        and (number.numerator * number.denominator).bit_length() < limits.MAGNITUDE
    ):
        return number  # the usual case, and a long list meets it once an entry
    with reals.precision(reals.DOUBLE_BITS):
        size = abs(reals.ball(number))
        may_have_cancelled = size.contains(0) and _LEAST_LOG_RADIUS < size.rad().log() < 0
        if size.is_zero() or may_have_cancelled:
            number = reals.settled(number)
            if number == 0:
                return number
            size = abs(reals.ball(number))
        if not abs(size.log_base(10)) < limits.MAGNITUDE + 1:
            raise InputError(f"a value is outside 1e-{limits.MAGNITUDE} to 1e{limits.MAGNITUDE}; rescale it")
    return number
