"""Numbers that depend on symbols, for a derivation that is run at one point and holds around it.

A derivation branches only on the signs of its exponents. Here an exponent is a `Symbolic`: its value at a
trial point, together with its formula. The point records each polynomial whose sign is asked. Wherever those
polynomials have the same signs, the derivation takes the same steps and reaches the same formulas.

For example, at a = 3 the test 1/a < 1/2 asks for the sign of (2 − a)/(2a). That records a > 0 and a − 2 > 0,
so the outcome holds for every a > 2.
"""

import math
import operator
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from contextvars import ContextVar
from dataclasses import dataclass
from fractions import Fraction
from functools import lru_cache
from typing import Any, TypeAlias

from flint import fmpz_mpoly_ctx

from boundcalc import limits

Polynomial: TypeAlias = tuple[tuple[tuple[int, ...], int], ...]
"""Its terms, each as the powers of the symbols and a whole coefficient. The symbols are known by place."""
Condition: TypeAlias = Mapping[Polynomial, frozenset[int]]
"""It holds where each of the polynomials has one of the signs (−1, 0 or 1) that are listed for it."""

_RING = fmpz_mpoly_ctx.get(("x", limits.RATE_SYMBOLS + 1))  # the least memory adds a symbol of its own
_remembered = lru_cache(maxsize=16384)  # the same few formulas meet again and again

IRRATIONAL_DIGITS = 120
"""An irrational coordinate of a point is cut to this many decimals."""
_VANISHING = Fraction(1, 10 ** (IRRATIONAL_DIGITS // 2))


def _in_flint(polynomial: Polynomial) -> Any:
    return _RING.from_dict(dict(polynomial))


def _from_flint(polynomial: Any) -> Polynomial:
    return tuple((tuple(map(int, powers)), int(coefficient)) for powers, coefficient in polynomial.terms())


def evaluated(polynomial: Polynomial, values: Sequence[Any]) -> Any:
    """The polynomial at the values of its symbols, which may be fractions, forms or arrays."""
    return sum(
        math.prod((x for x, power in zip(values, powers, strict=False) for _ in range(power)), start=factor)
        for powers, factor in polynomial
    )


def degree(polynomial: Polynomial, place: int) -> int:
    """The highest power of the symbol at `place`."""
    return max((powers[place] for powers, _ in polynomial), default=0)


def places(polynomial: Polynomial) -> list[int]:
    """The places of the symbols that occur in it."""
    return [place for place in range(_RING.nvars()) if degree(polynomial, place)]


@_remembered
def factored(polynomial: Polynomial) -> tuple[int, tuple[tuple[Polynomial, int], ...]]:
    """A whole number, and the irreducible factors with their powers. Their product is the polynomial."""
    number, factors = _in_flint(polynomial).factor()
    return int(number), tuple(sorted((_from_flint(factor), int(power)) for factor, power in factors))


def linear_parts(polynomial: Polynomial, place: int) -> tuple["Form", "Form"]:
    """The slope s and the root r of a polynomial s·(x − r) that is linear in the symbol x at `place`."""
    whole = _in_flint(polynomial)
    slope = whole.derivative(place)
    return _reduced(slope, _RING.constant(1)), _reduced(slope * _RING.gen(place) - whole, slope)


def _operator(operation: Callable[[Any, Any], Any], reflected: bool = False) -> Callable[[Any, Any], Any]:
    """An arithmetic method of `Form` or `Symbolic`. With `reflected`, the other operand stands first."""

    def method(self: Any, other: Any) -> Any:
        if not isinstance(other, int | Fraction | Form):
            return NotImplemented
        pair: tuple[Any, Any] = (other, self) if reflected else (self, other)
        form = _operated(operation, *map(Form.of, pair))
        return form if isinstance(self, Form) else symbolic(operation(*map(Fraction, pair)), form)

    return method


class _Arithmetic:
    __add__ = __radd__ = _operator(operator.add)
    __mul__ = __rmul__ = _operator(operator.mul)
    __sub__ = _operator(operator.sub)
    __rsub__ = _operator(operator.sub, reflected=True)
    __truediv__ = _operator(operator.truediv)
    __rtruediv__ = _operator(operator.truediv, reflected=True)

    def __neg__(self) -> Any:
        return self * -1


@dataclass(frozen=True)
class Form(_Arithmetic):
    """A rational function of the symbols, in lowest terms, so that equal functions are equal forms."""

    top: Polynomial
    bottom: Polynomial

    @staticmethod
    def of(number: "int | Fraction | Form") -> "Form":
        if isinstance(number, Form):
            return number
        return number.form if isinstance(number, Symbolic) else _constant(number)

    @staticmethod
    def symbol(place: int) -> "Form":
        return _reduced(_RING.gen(place), _RING.constant(1))

    @property
    def is_constant(self) -> bool:
        return not any(any(powers) for powers, _ in self.top + self.bottom)

    def at(self, values: Sequence[Any]) -> Any:
        """Its value at the given values of the symbols."""
        return Fraction(1) * evaluated(self.top, values) / evaluated(self.bottom, values)


@_remembered
def _constant(number: int | Fraction) -> Form:
    return _reduced(_RING.constant(number.numerator), _RING.constant(number.denominator))


def _reduced(top: Any, bottom: Any) -> Form:
    common = top.gcd(bottom) * (1 if bottom.leading_coefficient() > 0 else -1)
    return Form(_from_flint(top / common), _from_flint(bottom / common))


@_remembered
def _operated(operation: Callable[[Any, Any], Any], first: Form, second: Form) -> Form:
    a, b, c, d = map(_in_flint, (first.top, first.bottom, second.top, second.bottom))
    if operation is operator.mul:
        return _reduced(a * c, b * d)
    if operation is operator.truediv:
        return _reduced(a * d, b * c)
    return _reduced(operation(a * d, c * b), b * d)


class Symbolic(_Arithmetic, Fraction):
    """The value of a `form` at the trial point. Comparing it with a number asks the point for a sign."""

    form: Form

    @property
    def sign(self) -> int:
        return _TRIAL.get().sign(self.form)

    def __pow__(self, power: Any) -> Any:
        if power % 1:
            return Fraction(self) ** power
        product = math.prod([self] * abs(int(power)), start=Fraction(1))
        return product if power >= 0 else 1 / product

    def _richcmp(self, other: Any, comparison: Callable[[Any, Any], bool]) -> Any:
        """All of a Fraction's inequalities go through this method."""
        if not isinstance(other, int | Fraction):
            return NotImplemented
        return comparison(_TRIAL.get().sign(self.form - other), 0)

    def __eq__(self, other: object) -> Any:
        return self._richcmp(other, operator.eq)

    __hash__ = Fraction.__hash__


def symbolic(value: Fraction, form: Form) -> Fraction:
    """The number with this value and this form. It is a plain fraction if the symbols have cancelled."""
    if form.is_constant:
        return value
    number = Symbolic(value)
    number.form = form
    return number


class Point:
    """A positive value for each symbol. Unless it is `exact`, some are decimals of irrational numbers."""

    def __init__(self, values: Sequence[Fraction], exact: bool = True) -> None:
        self.values, self.exact = tuple(values), exact
        self._signs: dict[Polynomial, int] = {}

    def sign(self, polynomial: Polynomial) -> int:
        """At a point that is not exact, a value below _VANISHING counts as 0. That is a numerical test, with
        half of the point's digits to spare, and not a proof.
        """
        if polynomial not in self._signs:
            value = evaluated(polynomial, self.values)
            vanishes = value == 0 if self.exact else abs(value) < _VANISHING
            self._signs[polynomial] = 0 if vanishes else 1 if value > 0 else -1
        return self._signs[polynomial]

    def meets(self, condition: Condition) -> bool:
        return all(self.sign(polynomial) in signs for polynomial, signs in condition.items())


class Trial:
    """A derivation at one point. `asked` is the condition under which it goes the same way elsewhere."""

    def __init__(self, point: Point) -> None:
        self.point = point
        self.values = [symbolic(value, Form.symbol(place)) for place, value in enumerate(point.values)]
        self.asked: dict[Polynomial, frozenset[int]] = {}

    def sign(self, form: Form) -> int:
        found = 1
        for number, factors in (factored(form.top), factored(form.bottom)):
            found *= (number > 0) - (number < 0)
            for factor, power in factors:
                self.asked[factor] = frozenset({self.point.sign(factor)})
                found *= self.point.sign(factor) ** power
        return found


_TRIAL: ContextVar[Trial] = ContextVar("trial")


@contextmanager
def trial_at(point: Point) -> Iterator[Trial]:
    token = _TRIAL.set(trial := Trial(point))
    try:
        yield trial
    finally:
        _TRIAL.reset(token)


def on_a_border() -> bool:
    """Whether some polynomial that the running trial has asked about is 0 at its point."""
    return any(0 in signs for signs in _TRIAL.get().asked.values())


def in_a_trial() -> bool:
    """Whether the derivation that is running is one with symbols."""
    return _TRIAL.get(None) is not None
