"""The value of an expression: exactly, or in balls at an index."""

import math
import operator
from collections.abc import Callable, Mapping
from fractions import Fraction
from functools import reduce

from flint import arb

from boundcalc import limits
from boundcalc.errors import InputError, quoted, suggestion
from boundcalc.numerics import reals
from boundcalc.numerics.reals import Ball, Irrational, Real, compare, lazily
from boundcalc.problem.syntax import CONSTANTS, FUNCTIONS, Expression, Node, names

_CONSTANTS = {"pi": lazily(arb.pi), "e": lazily(arb.const_e)}

IN_BALLS: dict[str, Callable[..., Ball]] = {
    "+": reals.add,
    "*": reals.multiply,
    "neg": operator.neg,
    "inv": lambda x: 1 / x,
    "^": operator.pow,
    "abs": abs,
    "zeta": reals.zeta,
    "log2": lambda x: x.log_base(2),
    "log10": lambda x: x.log_base(10),
    **{
        name: getattr(arb, name)
        for name in ("exp", "log", "sqrt", "floor", "ceil", "sin", "cos", "min", "max")
    },
}


def value(expression: Expression, known: Mapping[str, Real]) -> Real:
    bound = bind(expression, known)
    assert isinstance(bound, Fraction | Irrational)
    return bound


def bind(expression: Expression, known: Mapping[str, Real], free: tuple[str, ...] = ()) -> Expression:
    """Put in the known names and work out every part that has no free name."""
    if isinstance(expression, str):
        if expression in free:
            return expression
        if expression in known or expression in CONSTANTS:
            return {**_CONSTANTS, **known}[expression]
        if expression in ("i", "n"):
            raise InputError(f"this value cannot depend on {expression}")
        usable = "the index is i and the sample size n" if len(expression) == 1 else None
        hint = usable or suggestion(expression, [*free, *known, *CONSTANTS, *FUNCTIONS])
        raise InputError(f"unknown name {quoted(expression)}; {hint} (symbols are for `boundcalc formula`)")
    if not isinstance(expression, Node):
        return expression
    arguments = tuple(bind(argument, known, free) for argument in expression.args)
    numbers = [argument for argument in arguments if isinstance(argument, Fraction | Irrational)]
    if len(numbers) < len(arguments):
        _require(expression.op != "zeta", "zeta is for constants only")
        return Node(expression.op, arguments)
    result = _exactly(expression.op, numbers)
    return result if "i" in known else _within_limits(result)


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
        # A ball far smaller than the precision explains comes from underflow, not from cancellation.
        if size.is_zero() or (size.contains(0) and -(2**20) < size.rad().log() < 0):
            number = reals.settled(number)
            if number == 0:
                return number
            size = abs(reals.ball(number))
        if not abs(size.log_base(10)) < limits.MAGNITUDE + 1:
            raise InputError(f"a value is outside 1e-{limits.MAGNITUDE} to 1e{limits.MAGNITUDE}; rescale it")
    return number


def _exactly(op: str, arguments: list[Real]) -> Real:
    """One operation on exact numbers: a Fraction where it can be one, and otherwise a lazy ball."""
    first = arguments[0]
    match op:
        case "+" | "*":
            if all(isinstance(argument, Fraction) for argument in arguments):
                return reduce(operator.add if op == "+" else operator.mul, arguments)
            if op == "*" and 0 in arguments:
                return Fraction(0)
        case "neg":
            return -first
        case "inv":
            _require(compare(first, 0) != 0, "division by zero")
            return 1 / first
        case "sqrt":
            return _power(first, Fraction(1, 2))
        case "^":
            return _power(first, arguments[1])
        case "abs":
            return first * compare(first, 0)
        case "min" | "max":
            return first if (compare(first, arguments[1]) < 0) == (op == "min") else arguments[1]
        case "floor" | "ceil":
            sign = 1 if op == "floor" else -1
            _require(math.isfinite(reals.to_float(first)), f"{op} of a value that is too large")
            return Fraction(sign * reals.floor(first * sign))
        case "log" | "log2" | "log10":
            _require(compare(first, 0) > 0, "the logarithm of a value that is not positive")
            if first == 1:
                return Fraction(0)
            if op != "log":
                return reals.logarithm(first, int(op.removeprefix("log")))
        case "zeta":
            _require(compare(first, 1) > 0, "zeta of a value that is not above 1")
        case "exp" | "cos" | "sin" if first == 0:
            return Fraction(op != "sin")
    return lazily(IN_BALLS[op], *arguments)


def _power(base: Real, exponent: Real) -> Real:
    sign = compare(base, 0)
    if sign == 0:
        _require(compare(exponent, 0) >= 0, "division by zero")
        return Fraction(exponent == 0)
    whole = isinstance(exponent, Fraction) and exponent.denominator == 1
    _require(sign > 0 or whole, "a root of a negative value")
    return reals.power(base, exponent)


def _require(holds: bool, cause: str) -> None:
    if not holds:
        raise InputError(f"{cause}; change the expression so that it is defined")


def in_balls(expression: Expression, index: Ball) -> Ball:
    """A bound expression in i, at the precision in force. It is nan where it is not defined."""
    if isinstance(expression, Node):
        return IN_BALLS[expression.op](*(in_balls(argument, index) for argument in expression.args))
    return index if isinstance(expression, str) else reals.raw_ball(expression)
