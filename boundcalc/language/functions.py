"""The functions that a user may write, such as exp or min. A new one is a row of `FUNCTIONS`.

The parser, the evaluators and the analyses of a formula all read this one table. A `Real` is an exact number:
a Fraction, or one that can be worked out to any precision. A `Ball` is a number with a proven bound on its
error. Values stay fractions wherever they can, as log2(8) does, so that equalities can be decided.
"""

import math
from collections.abc import Callable
from fractions import Fraction
from functools import partial
from typing import NamedTuple

from flint import arb

from boundcalc.errors import InputError
from boundcalc.numerics import reals
from boundcalc.numerics.reals import Ball, Real, compare


class Function(NamedTuple):
    """What the parser, the algebras and the analyses of a formula need to know of a function."""

    in_balls: Callable[..., Ball]
    exactly: Callable[..., Real | None] | None = None
    """It refuses arguments outside the domain, and gives the value if that needs no ball, or else None."""
    arguments: int = 1
    """A function of two is associative, and may be written with more."""
    definition: str | None = None
    """The function in terms of others, so that `prove` and `rate` can follow it. It holds x only once, or
    nested calls would make a tree of exponential size."""
    sympy_name: str | None = None
    """What SymPy calls it, if that is another name."""
    is_rough: bool = False
    """Whether it jumps or oscillates for ever, so that its sum cannot be found from samples."""
    of_constants: bool = False
    """Whether its argument must be the same at every coordinate."""


def require(holds: bool, cause: str) -> None:
    if not holds:
        raise InputError(f"{cause}; change the expression so that it is defined")


def exact_power(base: Real, exponent: Real) -> Real:
    """base^exponent, where 0^0 is 1. It is refused unless it is a finite real number."""
    sign = compare(base, 0)
    if sign == 0:
        require(compare(exponent, 0) >= 0, "division by zero")
        return Fraction(exponent == 0)
    whole = isinstance(exponent, Fraction) and exponent.denominator == 1
    require(sign > 0 or whole, "a root of a negative value")
    return reals.power(base, exponent)


def _at_zero(value: int) -> Callable[[Real], Real | None]:
    """For a function whose one rational value at a rational point is this one, at 0."""
    return lambda x: Fraction(value) if x == 0 else None


def _logarithm(x: Real, base: int | None = None) -> Real | None:
    require(compare(x, 0) > 0, "the logarithm of a value that is not positive")
    if x == 1:
        return Fraction(0)
    return None if base is None else reals.logarithm(x, base)


def _rounded(name: str, sign: int, x: Real) -> Real:
    """floor(x) for the sign 1, and ceil(x) = −floor(−x) for the sign −1."""
    require(math.isfinite(reals.to_float(x)), f"{name} of a value that is too large")
    return Fraction(sign * reals.floor(x * sign))


def _require_above_one(x: Real) -> None:
    require(compare(x, 1) > 0, "zeta of a value that is not above 1")


FUNCTIONS = {
    "exp": Function(arb.exp, _at_zero(1)),
    "log": Function(arb.log, _logarithm),
    "log2": Function(lambda x: x.log_base(2), partial(_logarithm, base=2), definition="log(x)/log(2)"),
    "log10": Function(lambda x: x.log_base(10), partial(_logarithm, base=10), definition="log(x)/log(10)"),
    "sqrt": Function(arb.sqrt, lambda x: exact_power(x, Fraction(1, 2))),
    "abs": Function(abs, lambda x: x * compare(x, 0), sympy_name="Abs"),
    "floor": Function(arb.floor, partial(_rounded, "floor", 1), is_rough=True),
    "ceil": Function(arb.ceil, partial(_rounded, "ceil", -1), sympy_name="ceiling", is_rough=True),
    "sin": Function(arb.sin, _at_zero(0), is_rough=True),
    "cos": Function(arb.cos, _at_zero(1), is_rough=True),
    "zeta": Function(reals.zeta, _require_above_one, of_constants=True),
    "min": Function(arb.min, lambda x, y: x if compare(x, y) < 0 else y, arguments=2, sympy_name="Min"),
    "max": Function(arb.max, lambda x, y: y if compare(x, y) < 0 else x, arguments=2, sympy_name="Max"),
}
STATEMENT_FUNCTIONS = {"sum": 1, "q": 1, "if": 3}
"""The functions that only a statement has, and the number of their arguments. q(p) is (1 − p)ⁿ."""
