"""Orders of growth, and functions of n as a few exact terms and a bound on the rest.

An `Order` is a product of powers of n and its logarithms, with exact exponents. A `Series` is an asymptotic
expansion in orders, such as n − 3·log(n) + O(1/n), and `expand` turns an expression into one. Since it keeps
several terms, it can follow a cancellation, as in (n + 1)² − n². Where the terms that are kept do not prove a
sign or a leading term, Underivable is raised.
"""

import math
from collections.abc import Callable, Hashable, Iterable, Mapping
from dataclasses import dataclass
from fractions import Fraction
from functools import cmp_to_key
from itertools import pairwise
from typing import Any, TypeAlias

from flint import arb

from boundcalc.commands.rate.symbols import Symbolic, in_a_trial
from boundcalc.language.evaluate import Algebra, evaluate
from boundcalc.language.tree import Expression, Node, names
from boundcalc.language.values import value
from boundcalc.numerics import reals
from boundcalc.numerics.reals import Irrational, Real, lazily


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
    """Whether it is a plain 0. Unlike `sign`, this asks nothing of a symbol, and so splits no case."""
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
_, INDEX, LOG_INDEX, _ = SCALES
"""The orders i and log i, when an Order is read as a shape in the index."""


Part: TypeAlias = tuple[Real, Order]

_KEPT_TERMS = 8
_TAYLOR_TERMS = 3
_by_order = cmp_to_key(Order.versus)


def _largest(*orders: Order | None) -> Order | None:
    return max((order for order in orders if order is not None), key=_by_order, default=None)


@dataclass(frozen=True, eq=False)
class Series:
    """∑ factor·order over the terms, + O(error), + whole multiples of fractional parts.

    For example, ⌊√n⌋ is √n − {√n}. Keeping the fractional part by name makes ⌊√n⌋ − ⌊√n⌋ exactly 0, where an
    error of O(1) on each would leave its sign open.
    """

    terms: tuple[Part, ...] = ()
    """The largest first."""
    error: Order | None = None
    roundings: tuple[tuple[Hashable, int], ...] = ()
    """Fractional parts, each in [0, 1), with their multiples. They are named so that they can cancel."""

    @staticmethod
    def of(number: "Real | int | Series", order: Order = ONE) -> "Series":
        if isinstance(number, Series):
            return number
        return Series(
            ((Fraction(number) if isinstance(number, int) else number, order),) if sign(number) else ()
        )

    @staticmethod
    def collected(terms: Iterable[Part], error: Order | None) -> "Series":
        """The series with like terms added up. Terms beyond the first few go into the error."""
        merged: list[Part] = []
        for factor, order in sorted(terms, key=lambda term: _by_order(term[1]), reverse=True):
            if merged and not merged[-1][1].versus(order):
                factor += merged.pop()[0]
            merged.append((factor, order))
        kept = [term for term in merged if sign(term[0]) and (error is None or term[1].versus(error) > 0)]
        return Series(tuple(kept[:_KEPT_TERMS]), kept[_KEPT_TERMS][1] if len(kept) > _KEPT_TERMS else error)

    @property
    def blurred(self) -> "Series":
        """The same series, with its fractional parts (`roundings`) counted as an error of O(1)."""
        return Series.collected(self.terms, _largest(self.error, ONE)) if self.roundings else self

    @property
    def constant(self) -> Real | None:
        """Its value, if that does not depend on n."""
        if self.error or self.roundings or any(order.trend for _, order in self.terms):
            return None
        return self.terms[0][0] if self.terms else Fraction(0)

    @property
    def is_zero(self) -> bool:
        return not (self.terms or self.error or self.roundings)

    @property
    def lead(self) -> Part:
        if terms := self.blurred.terms:
            return terms[0]
        raise Underivable("a value oscillates, cancels, or is no product of powers of n and its logarithms")

    @property
    def sign(self) -> int:
        return 0 if self.is_zero else sign(self.lead[0])

    @property
    def bound(self) -> Order | None:
        """An order g such that the series is O(g); None if the series is 0."""
        blurred = self.blurred
        return blurred.terms[0][1] if blurred.terms else blurred.error

    def __add__(self, other: "Series | int") -> "Series":
        other = Series.of(other)
        roundings = dict(self.roundings)
        for name, multiple in other.roundings:
            roundings[name] = roundings.get(name, 0) + multiple
        total = Series.collected(self.terms + other.terms, _largest(self.error, other.error))
        return Series(total.terms, total.error, tuple(pair for pair in roundings.items() if pair[1]))

    def __neg__(self) -> "Series":
        terms = tuple((-factor, order) for factor, order in self.terms)
        return Series(terms, self.error, tuple((name, -multiple) for name, multiple in self.roundings))

    def __sub__(self, other: "Series | int") -> "Series":
        return Series() if self is other else self + -Series.of(other)

    def __rsub__(self, other: int) -> "Series":
        return -self + other

    def __mul__(self, other: "Series | Real | int") -> "Series":
        first, second = self.blurred, Series.of(other).blurred
        errors = [a.error * b.bound for a, b in ((first, second), (second, first)) if a.error and b.bound]
        products = ((a * b, x * y) for a, x in first.terms for b, y in second.terms)
        return Series.collected(products, _largest(*errors))

    def __pow__(self, power: Real | int) -> "Series":
        if self.is_zero and sign(power) > 0:
            return self
        factor, order, rest = self._factored(
            whole=type(power) in (int, Fraction) and float(power).is_integer()
        )

        def binomial(k: int) -> Real:
            return math.prod(((power - j) / Fraction(j + 1) for j in range(k)), start=Fraction(1))

        return rest._taylor(binomial) * Series.of(reals.power(factor, power), order**power)

    def log(self) -> "Series":
        factor, order, rest = self._factored()
        constant = Series() if factor == 1 else Series.of(lazily(arb.log, factor))
        small = rest._taylor(lambda k: Fraction((-1) ** (k + 1), k) if k else Fraction(0))
        return Series(tuple(order.logarithm())) + constant + small

    def exp(self) -> "Series":
        try:
            order, rest = self.exponential_order()
        except Underivable:
            # exp(−√n) is beyond the scales, but is negligible in a sum with anything on them.
            passed = [scale for scale, log in pairwise(SCALES) if self.lead[1].versus(log) > 0]
            if self.sign > 0 or not passed:
                raise
            # It is below every power of that scale, so any exponent gives a true bound.
            return Series(error=passed[0] ** -1000)
        if rest.error and rest.error.trend >= 0:
            raise Underivable("an exponent is not known closely enough")
        constant = Series(tuple(term for term in rest.terms if not term[1].trend))
        factor = lazily(arb.exp, constant.terms[0][0]) if constant.terms else Fraction(1)
        return (rest - constant)._taylor(lambda k: Fraction(1, math.factorial(k))) * Series.of(factor, order)

    def sine(self, quarter_turns: int) -> "Series":
        """sin(self + quarter_turns·π/2). Unless self tends to 0, it is only known to be bounded."""
        if self.bound and self.bound.trend >= 0:
            return Series(error=ONE)
        return self._taylor(lambda k: Fraction((0, 1, 0, -1)[(k + quarter_turns) % 4], math.factorial(k)))

    def exponential_order(self) -> tuple[Order, "Series"]:
        """exp(self) as an order times the exponential of a bounded series."""
        order, blurred = ONE, self.blurred
        growing = [term for term in blurred.terms if term[1].trend > 0]
        for factor, scale in growing:
            places = [k for k, logarithm in enumerate(SCALES[1:]) if not scale.versus(logarithm)]
            if not places:
                raise Underivable("a value is exponential in n, not a power of n and its logarithms")
            order *= SCALES[places[0]] ** factor
        if blurred.error and blurred.error.trend > 0:
            raise Underivable("an exponent is not known closely enough")
        return order, Series(blurred.terms[len(growing) :], blurred.error)

    def floor(self, name: Hashable) -> "Series":
        """The series rounded down. `name` identifies its fractional part, where its terms alone do not."""
        exact = not (self.error or self.roundings)
        if exact and all(map(_is_always_whole, self.terms)):
            return self
        if self.bound and self.bound.trend > 0:
            return self + Series(roundings=((self.terms if exact else name, -1),))
        limit = next((factor for factor, order in self.blurred.terms if not order.trend), Fraction(0))
        whole = reals.floor(limit)
        from_below = (self - whole).sign < 0
        return Series.of(whole - 1 if from_below else whole)

    def larger(self, other: "Series") -> "Series":
        gap = (self - other).blurred
        if not gap.terms:
            return other + gap
        return self if gap.sign > 0 else other

    def after(self, other: "Series") -> int:
        """The sign of self − other, for counts. It is 1 too where they may at times be equal."""
        gap = self - other
        rest = Series(gap.terms, gap.error).constant
        if not gap.roundings or rest is None:
            return gap.sign
        # The gap is a constant plus multiples of parts in [0, 1). It has a side's sign if it cannot cross 0
        # even when every part that pulls the other way is 1.
        for side in (1, -1):
            if sign(rest * side + sum(min(0, multiple * side) for _, multiple in gap.roundings)) >= 0:
                return side
        raise Underivable("two counts differ only by their rounding")

    def _factored(self, whole: bool = False) -> tuple[Real, Order, "Series"]:
        """(factor, order, rest) such that self = factor·order·(1 + rest), where rest tends to 0."""
        factor, order = self.lead
        if sign(factor) < 0 and not whole:
            raise Underivable("it has a root or a logarithm of a negative value")
        blurred = self.blurred
        return factor, order, Series(blurred.terms[1:], blurred.error) * Series.of(1 / factor, order**-1)

    def _taylor(self, coefficient: Callable[[int], Real]) -> "Series":
        """∑ coefficient(k)·self^k over k ≥ 0, as a few terms and an error. self must tend to 0."""
        total, power = Series.of(coefficient(0)), Series.of(1)
        if self.bound is None:
            return total
        for k in range(1, _TAYLOR_TERMS):
            power *= self
            total += power * coefficient(k)
        return total + Series(error=self.bound**_TAYLOR_TERMS)


def _is_always_whole(term: Part) -> bool:
    """A whole multiple of a whole power of n."""
    factor, order = term
    power, *logs = order.exponents
    # For an exponent with a symbol, the comparison restricts the derivation to where it is this whole number.
    whole = all(isinstance(x, Fraction) and x.denominator == 1 and x == x.numerator for x in (factor, power))
    return whole and sign(power) >= 0 and not any(map(sign, logs))


SAMPLES = Series.of(1, N)


class _SeriesAlgebra(Algebra):
    """Series in n. floor and ceil are in `expand`, as they need their trees."""

    exp, log, max = staticmethod(Series.exp), staticmethod(Series.log), staticmethod(Series.larger)

    def number(self, value: Real) -> Series:
        return Series.of(value)

    def power(self, base: Series, exponent: Series | Fraction) -> Series:
        constant = exponent.constant if isinstance(exponent, Series) else exponent
        return (Series.of(exponent) * base.log()).exp() if constant is None else base**constant

    def min(self, x: Series, y: Series) -> Series:
        return -(-x).larger(-y)

    def abs(self, x: Series) -> Series:
        return x.larger(-x)

    def sin(self, x: Series) -> Series:
        return x.sine(quarter_turns=0)

    def cos(self, x: Series) -> Series:
        return x.sine(quarter_turns=1)

    def refusal(self, op: str) -> Exception:
        return Underivable(f"it has {op} of a value that depends on n")


def expand(expression: Expression, variables: Mapping[str, Series] = {"n": SAMPLES}) -> Series:
    """The first few terms of an expression, given those of its variables."""

    def named(part: Expression) -> Series | None:
        if not names(part):
            return Series.of(value(part, {}))
        match part:
            case str():
                value(part, dict.fromkeys(variables, Fraction(1)))  # refuses any other name
                return variables[part]
            case Node("floor", (inside,)):  # the tree names the fractional part
                return expand(inside, variables).floor(part)
            case Node("ceil", (inside,)):
                return -(-expand(inside, variables)).floor(part)
        return None

    found: Series = evaluate(expression, _SeriesAlgebra(), named)
    return found


def count(expression: Expression) -> Series:
    """An expression in n, rounded down."""
    return expand(expression).floor(Node("floor", (expression,)))
