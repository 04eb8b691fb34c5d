"""Prove by algebra what no number of digits can show: that an irrational expression is exactly 0.

Only SymPy's exact rewritings are used, never its numerical tests. SymPy is slow to import, so this
module is loaded only when two numbers agree to many digits.

A number here is a `Real`: a Fraction, or an `Irrational`, which is a `function` on Arb's balls applied to
other such numbers as its `arguments`. For example, √2·√2 − 2 has a ball around 0 at every precision.

The number is written as one fraction, and its numerator is multiplied out. Any part that is too large, or
that SymPy does not know, stands as an unknown, so that it can still cancel against itself.
"""

import math
import operator
from collections.abc import Callable
from fractions import Fraction
from typing import Any

import sympy
from flint import arb

from boundcalc.numerics import reals
from boundcalc.numerics.reals import Ball, Irrational, Real, lazily, to_float

# SymPy has no limit on its time, so larger parts stay unknowns and larger expressions stay as they are.
_LARGEST_EXPONENT = 1000
_LARGEST_BASE_BITS = 1000
_MOST_TERMS = 5000
_MOST_OPERATIONS = 120

_TO_SYMPY: dict[Callable[..., Ball], Any] = {
    reals.add: sympy.Add,
    reals.multiply: sympy.Mul,
    operator.truediv: operator.truediv,
    operator.pow: sympy.Pow,
    reals.zeta: sympy.zeta,
    arb.pi: type(sympy.pi),
    arb.const_e: type(sympy.E),
    **{getattr(arb, name): getattr(sympy, name) for name in ("exp", "log", "sin", "cos")},
}
_FROM_SYMPY = {theirs: ours for ours, theirs in _TO_SYMPY.items()}


class Algebra:
    """One number as `numerator` over `denominator`, the first multiplied out so that equal terms cancel.

    Both are `Real`s, so the sign of the numerator can then be sought in balls.
    """

    def __init__(self, value: Irrational) -> None:
        self._unknowns: dict[Any, Any] = {}
        self._meanings: dict[Any, Irrational] = {}
        top, bottom = self._written(value).as_numer_denom()
        self._top = sympy.expand(top) if _terms(top) <= _MOST_TERMS else top
        try:
            self.numerator, self.denominator = (as_real(part, self._meanings) for part in (self._top, bottom))
        except NotANumber:
            self.numerator, self.denominator = value, Fraction(1)

    def vanishes(self) -> bool:
        """Whether identities of roots, logarithms or sines show the number to be 0."""
        rewritings = (
            lambda x: sympy.expand_log(x, factor=True),
            lambda x: x.rewrite(sympy.exp),
            sympy.sqrtdenest,
            sympy.simplify,
        )
        small = sympy.count_ops(self._top) <= _MOST_OPERATIONS and _terms(self._top) <= _MOST_TERMS
        return small and any(sympy.expand(rewritten(self._top)) == 0 for rewritten in rewritings)

    def _written(self, value: Real | int) -> Any:
        """The value as a SymPy expression, with one unknown for each distinct part that it cannot take."""
        if not isinstance(value, Irrational):
            return sympy.Rational(value.numerator, value.denominator)
        parts = [self._written(argument) for argument in value.arguments]
        if value.function is reals.zeta and parts[1:] == [1]:
            parts.pop()  # Hurwitz's ζ(s, 1) is Riemann's ζ(s)
        if value.function in _TO_SYMPY and not _too_large(value, parts):
            return _TO_SYMPY[value.function](*parts)
        # The same function of the same parts is one unknown. A value with no function is its own key.
        unknown = self._unknowns.setdefault((value.function or value, *parts), sympy.Dummy(real=True))
        self._meanings[unknown] = value
        return unknown


def _too_large(value: Irrational, parts: list[Any]) -> bool:
    """Whether SymPy would write out a number with a vast count of digits or terms."""
    if value.function is reals.zeta:
        return len(parts) > 1 or to_float(value.arguments[0]) > _LARGEST_EXPONENT
    if value.function is operator.pow or value.function is arb.exp:
        bits = max((abs(x.p * x.q).bit_length() for x in parts[0].atoms(sympy.Rational)), default=0)
        return bits > _LARGEST_BASE_BITS or not abs(to_float(value.arguments[-1])) <= _LARGEST_EXPONENT
    return False


def _terms(expression: Any) -> float:
    """A bound on the number of terms that multiplying out gives.

    A sum of t terms to the power p has at most C(t + p − 1, p). Counting stops just above `_MOST_TERMS`.
    """
    counts = [_terms(argument) for argument in expression.args]
    if expression.is_Pow and expression.exp.is_Rational:
        degree = min(math.ceil(abs(expression.exp)), _MOST_TERMS)
        return min(math.comb(int(counts[0]) + degree - 1, degree), _MOST_TERMS + 1)
    return min(sum(counts) if expression.is_Add else math.prod(counts), _MOST_TERMS + 1)


class NotANumber(Exception):
    """A SymPy expression has a symbol, a rounded number, or a function that Arb is not given here."""


def as_real(expression: Any, meanings: dict[Any, Irrational] | None = None) -> Real:
    """The exact value of a SymPy expression, whose symbols have the given `meanings`."""
    if expression.is_Rational:
        return Fraction(int(expression.p), int(expression.q))
    if meanings and expression in meanings:
        return meanings[expression]
    if expression.func not in _FROM_SYMPY:
        raise NotANumber
    return lazily(_FROM_SYMPY[expression.func], *(as_real(part, meanings) for part in expression.args))
