"""Functions of n as a few exact terms and a bound on the rest, such as n − 3·log(n) + O(1/n).

`expand` turns an expression of a problem, such as a memory k or an entry 1 − 1/n, into a `Series`. Since that
keeps several terms, it can follow a cancellation, as in (n + 1)² − n². Where the terms that are kept do not
prove a sign or a leading term, Underivable is raised.

An exponent may hold a symbol, such as the a of n^−a. It is then a `Symbolic`: the derivation is run at one
value of a, in a *trial*, and each sign that it asks of an exponent is recorded, so that the result is known
to hold wherever those signs are the same. A factor such as 2^a is no rational function of a, and its signs
cannot be recorded. It is said to *hide* the symbol, and nothing may be concluded from its size.
"""

import math
import operator
from collections.abc import Callable, Hashable, Iterable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from contextvars import ContextVar
from dataclasses import dataclass
from fractions import Fraction
from functools import cmp_to_key
from itertools import pairwise, permutations
from typing import Any, NamedTuple

from flint import arb

from boundcalc.commands.rate.symbols import Symbolic, in_a_trial, one_at_the_trial
from boundcalc.language.evaluate import Algebra, evaluate
from boundcalc.language.tree import CONSTANTS, Expression, Node, names, walk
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


RATIONAL = ("+", "*", "neg", "inv")
"""The operations that keep a rational function of the symbols rational."""
_CHECKS_FACTORS = ContextVar("checks factors", default=True)


@contextmanager
def factors_unchecked() -> Iterator[None]:
    """Inside, a factor that hides a symbol counts at its value in the trial. No order may depend on that."""
    token = _CHECKS_FACTORS.set(False)
    try:
        yield
    finally:
        _CHECKS_FACTORS.reset(token)


def hides_symbol(factor: Real | int) -> bool:
    """Whether nothing may be concluded from the size of this factor."""
    return _CHECKS_FACTORS.get() and _is_irrational_in_symbols(factor)


def _is_irrational_in_symbols(number: Real | int) -> bool:
    """Whether it is made from a symbol and is no rational function, as 2^a and π·a are."""
    if not (isinstance(number, Irrational) and in_a_trial()):
        return False
    return any(isinstance(part, Symbolic) or _is_irrational_in_symbols(part) for part in number.arguments)


def at_the_trial(series: "Series") -> "Series":
    """A series whose factors were worked out in numbers, as ζ(a) is, marked as hiding the symbols."""
    return series * lazily(reals.add, one_at_the_trial())


def has_symbols(expression: Expression) -> bool:
    return any(isinstance(part, Symbolic) for part in walk(expression))


def is_rational(expression: Expression) -> bool:
    """Whether it has only fractions, names and + − * /."""
    return all(
        part.op in RATIONAL if isinstance(part, Node) else part not in CONSTANTS for part in walk(expression)
    )


def _recipe(number: Real | int) -> Any:
    """How a number was made. Numbers with equal recipes are equal at all values of the symbols."""
    if isinstance(number, Irrational) and number.function:
        return number.function, *map(_recipe, number.arguments)
    return number


def _may_cancel(factors: Sequence[Real], total: Real) -> bool:
    """Whether the sign of the factors' `total` may change with the symbols, as that of 2^a − 4 does."""
    if len(factors) == 1 or not hides_symbol(total) or len(set(map(sign, factors))) == 1:
        return False
    return len(factors) > 2 or not any(_recipe(x) == _recipe(-y) for x, y in permutations(factors))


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


def is_whole(number: Real | int) -> bool:
    """Whether it is a whole number that holds no symbol."""
    return isinstance(number, int | Fraction) and type(number) is not Symbolic and number.denominator == 1


def combined(first: Real, second: Real, operation: Callable[[Any, Any], Real]) -> Real:
    """Arithmetic on two exponents."""
    return as_exponent(operation(first, second))


def as_exponent(number: Real) -> Real:
    """The number itself. An exponent may not hide a symbol, since its sign will be needed."""
    if _is_irrational_in_symbols(number):
        raise Underivable("a symbol stands beside an irrational exponent or a geometric sequence")
    return number


@dataclass(frozen=True)
class Order:
    """n^a·log(n)^b·loglog(n)^c·logloglog(n)^d, for the `exponents` (a, b, c, d).

    An order in the index i is called a *shape*. There e^i takes the place of n, which makes it
    e^(ai)·i^b·log(i)^c·loglog(i)^d.
    """

    exponents: tuple[Real, ...]

    def __mul__(self, other: "Order") -> "Order":
        if self is ONE or other is ONE:
            return other if self is ONE else self
        pairs = zip(self.exponents, other.exponents, strict=True)
        return Order(
            tuple(a if _is_nil(b) else b if _is_nil(a) else combined(a, b, operator.add) for a, b in pairs)
        )

    def __pow__(self, power: Real | int) -> "Order":
        if self is ONE:
            return self
        power = Fraction(power) if isinstance(power, int) else power
        return Order(tuple(a if _is_nil(a) else combined(a, power, operator.mul) for a in self.exponents))

    def __truediv__(self, other: "Order") -> "Order":
        return self * other**-1

    @property
    def trend(self) -> int:
        """1 if it tends to ∞, −1 if it tends to 0, and 0 if it is 1."""
        return next(filter(None, map(sign, self.exponents)), 0)

    @property
    def is_geometric(self) -> bool:
        """Of a shape, whether it has a factor r^i."""
        return bool(sign(self.exponents[0]))

    def versus(self, other: "Order") -> int:
        """1, 0 or −1, as self/other tends to ∞, is 1, or tends to 0."""
        pairs = zip(self.exponents, other.exponents, strict=True)
        differences = (combined(a, b, operator.sub) for a, b in pairs if a is not b)
        return next(filter(None, map(sign, differences)), 0)

    def logarithm(self) -> list["Monomial"]:
        """log(self) = a·log n + b·loglog n + …, the largest term first."""
        if sign(self.exponents[-1]):
            raise Underivable("logarithms are nested too deeply")
        terms = map(Monomial, self.exponents, SCALES[1:])
        return [term for term in terms if sign(term.factor)]


_NIL = Fraction(0)
ONE = Order((_NIL,) * 4)
SCALES = tuple(Order(tuple(Fraction(1) if j == k else _NIL for j in range(4))) for k in range(4))
N, LOG, LOGLOG, SLOWEST = SCALES
_, INDEX, LOG_INDEX, _ = SCALES
"""The orders i and log i, when an Order is read as a shape in the index."""


class Monomial(NamedTuple):
    factor: Real
    order: Order


_KEPT_TERMS, _TAYLOR_TERMS = 8, 3
"""The terms kept of a series, and of a Taylor series. More would follow deeper cancellations, but slowly."""
FAR_BELOW = -1000
"""The exponent in an upper bound for what is below every power. Any other would give a true bound too."""
_by_order = cmp_to_key(Order.versus)


def _largest(*orders: Order | None) -> Order | None:
    return max((order for order in orders if order is not None), key=_by_order, default=None)


@dataclass(frozen=True, eq=False)
class Series:
    """∑ factor·order over the terms, + O(error), + whole multiples of fractional parts.

    For example, ⌊√n⌋ is √n − {√n}. Keeping the fractional part by name makes ⌊√n⌋ − ⌊√n⌋ exactly 0, where an
    error of O(1) on each would leave its sign open.
    """

    terms: tuple[Monomial, ...] = ()
    """The largest first."""
    error: Order | None = None
    roundings: tuple[tuple[Hashable, int], ...] = ()
    """Fractional parts, each in [0, 1), with their multiples. They are named so that they can cancel."""

    @staticmethod
    def of(number: "Real | int | Series", order: Order = ONE) -> "Series":
        if isinstance(number, Series):
            return number
        factor = Fraction(number) if isinstance(number, int) else number
        return Series((Monomial(factor, order),)) if sign(factor) else Series()

    @staticmethod
    def collected(terms: Iterable[Monomial], error: Order | None) -> "Series":
        """The series with like terms added up.

        It ends in an error after its first few terms, or at a term like (2^a − 4)·n, whose sign is not known.
        """
        groups: list[list[Monomial]] = []
        for term in sorted(terms, key=lambda term: _by_order(term.order), reverse=True):
            if not groups or groups[-1][0].order.versus(term.order):
                groups.append([])
            groups[-1].append(term)
        kept: list[Monomial] = []
        for group in groups:
            factors, order = [term.factor for term in group], group[0].order
            if error and order.versus(error) <= 0:
                break
            factor = sum(factors[1:], factors[0])
            if _may_cancel(factors, factor) or (sign(factor) and len(kept) == _KEPT_TERMS):
                return Series(tuple(kept), order)
            if sign(factor):
                kept.append(Monomial(factor, order))
        return Series(tuple(kept), error)

    @property
    def unrounded(self) -> "Series":
        """The same series, with its fractional parts (`roundings`) counted as an error of O(1)."""
        return Series.collected(self.terms, _largest(self.error, ONE)) if self.roundings else self

    @property
    def constant(self) -> Real | None:
        """Its value, if that does not depend on n."""
        if self.error or self.roundings or any(order.trend for _, order in self.terms):
            return None
        return self.constant_term

    @property
    def constant_term(self) -> Real:
        return next((factor for factor, order in self.terms if not order.trend), Fraction(0))

    @property
    def hides_symbols(self) -> bool:
        return any(hides_symbol(term.factor) for term in self.terms)

    @property
    def is_zero(self) -> bool:
        return not (self.terms or self.error or self.roundings)

    @property
    def lead(self) -> Monomial:
        if terms := self.unrounded.terms:
            return terms[0]
        raise Underivable("a value oscillates, cancels, or is no product of powers of n and its logarithms")

    @property
    def sign(self) -> int:
        return 0 if self.is_zero else sign(self.lead.factor)

    @property
    def bound(self) -> Order | None:
        """An order g such that the series is O(g); None if the series is 0."""
        unrounded = self.unrounded
        return unrounded.terms[0].order if unrounded.terms else unrounded.error

    def __add__(self, other: "Series | int") -> "Series":
        other = Series.of(other)
        roundings = dict(self.roundings)
        for name, multiple in other.roundings:
            roundings[name] = roundings.get(name, 0) + multiple
        total = Series.collected(self.terms + other.terms, _largest(self.error, other.error))
        return Series(total.terms, total.error, tuple(pair for pair in roundings.items() if pair[1]))

    def __neg__(self) -> "Series":
        terms = tuple(Monomial(-factor, order) for factor, order in self.terms)
        return Series(terms, self.error, tuple((name, -multiple) for name, multiple in self.roundings))

    def __sub__(self, other: "Series | int") -> "Series":
        return Series() if self is other else self + -Series.of(other)

    def __rsub__(self, other: int) -> "Series":
        return -self + other

    def __mul__(self, other: "Series | Real | int") -> "Series":
        first, second = self.unrounded, Series.of(other).unrounded
        errors = [a.error * b.bound for a, b in ((first, second), (second, first)) if a.error and b.bound]
        products = (Monomial(a * b, x * y) for a, x in first.terms for b, y in second.terms)
        return Series.collected(products, _largest(*errors))

    def __pow__(self, power: Real | int) -> "Series":
        """By the binomial series of (1 + rest)^power."""
        if self.is_zero and sign(power) > 0:
            return self
        factor, order, rest = self._factored(may_be_negative=is_whole(power))

        def binomial(k: int) -> Real:
            return math.prod(((power - j) / Fraction(j + 1) for j in range(k)), start=Fraction(1))

        if Symbolic in (type(factor), type(power)) and not is_whole(power) and factor != 1:
            raised: Real = lazily(operator.pow, factor, power)  # even 2^a at a = 3 must keep its symbol
        else:
            raised = reals.power(factor, power)
        return rest._taylor(binomial) * Series.of(raised, order**power)

    def log(self) -> "Series":
        """log(order) + log(factor) + log(1 + rest)."""
        factor, order, rest = self._factored()
        if hides_symbol(factor):
            return Series(tuple(order.logarithm()), error=ONE)
        constant = Series() if factor == 1 else Series.of(lazily(arb.log, factor))
        small = rest._taylor(lambda k: Fraction((-1) ** (k + 1), k) if k else Fraction(0))
        return Series(tuple(order.logarithm())) + constant + small

    def exp(self) -> "Series":
        try:
            order, rest = self.exponential_order()
        except Underivable:
            # exp(−√n) is no order, but it is below every power of n, so it can be the error of a sum.
            passed = [scale for scale, log in pairwise(SCALES) if self.lead.order.versus(log) > 0]
            if self.sign > 0 or not passed:
                raise
            return Series(error=passed[0] ** FAR_BELOW)
        factor = rest.limit_of_exp()
        if factor is None:
            raise Underivable("an exponent is not known closely enough")
        small = Series(tuple(term for term in rest.terms if term.order.trend), rest.error)
        return small._taylor(lambda k: Fraction(1, math.factorial(k))) * Series.of(factor, order)

    def limit_of_exp(self) -> Real | None:
        """The limit of exp(self), for a bounded series. It is None if that is not known."""
        if self.error and self.error.trend >= 0:
            return None
        return lazily(arb.exp, self.constant_term) if sign(self.constant_term) else Fraction(1)

    def sine(self, quarter_turns: int) -> "Series":
        """sin(self + quarter_turns·π/2). Unless self tends to 0, it is only known to be bounded."""
        if self.bound and self.bound.trend >= 0:
            return Series(error=ONE)
        return self._taylor(lambda k: Fraction((0, 1, 0, -1)[(k + quarter_turns) % 4], math.factorial(k)))

    def exponential_order(self) -> tuple[Order, "Series"]:
        """exp(self) as an order times the exponential of a bounded series, by exp(c·log n) = n^c."""
        order, unrounded = ONE, self.unrounded
        growing = [term for term in unrounded.terms if term.order.trend > 0]
        for factor, logarithm in growing:
            bases = [scale for scale, log in pairwise(SCALES) if not logarithm.versus(log)]
            if not bases:
                raise Underivable("a value is exponential in n, not a power of n and its logarithms")
            order *= bases[0] ** factor
        if unrounded.error and unrounded.error.trend > 0:
            raise Underivable("an exponent is not known closely enough")
        return order, Series(unrounded.terms[len(growing) :], unrounded.error)

    def floor(self, name: Hashable) -> "Series":
        """The series rounded down. `name` identifies its fractional part, where its terms alone do not."""
        exact = not (self.error or self.roundings)
        if exact and all(map(_is_always_whole, self.terms)):
            return self
        if self.bound and self.bound.trend > 0:
            return self + Series(roundings=((self.terms if exact else name, -1),))
        limit = self.unrounded.constant_term
        if isinstance(limit, Symbolic) or hides_symbol(limit):
            require_constants()
        whole = reals.floor(limit)
        from_below = (self - whole).sign < 0
        return Series.of(whole - 1 if from_below else whole)

    def larger(self, other: "Series") -> "Series":
        """max(self, other). If their difference is only an error, the result has that error."""
        gap = (self - other).unrounded
        if not gap.terms:
            return other + gap
        return self if gap.sign > 0 else other

    def after(self, other: "Series") -> int:
        """The sign of self − other, for counts. It is 0 only if they are always equal, and not at times."""
        gap = self - other
        rest = Series(gap.terms, gap.error).constant
        if not gap.roundings or rest is None:
            return gap.sign
        # The gap is a constant plus multiples of parts in [0, 1). It has a side's sign if it cannot cross 0
        # even when every part that pulls the other way is 1.
        if hides_symbol(rest):
            require_constants()
        for side in (1, -1):
            if sign(rest * side + sum(min(0, multiple * side) for _, multiple in gap.roundings)) >= 0:
                return side
        raise Underivable("two counts differ only by their rounding")

    def _factored(self, may_be_negative: bool = False) -> tuple[Real, Order, "Series"]:
        """(factor, order, rest) such that self = factor·order·(1 + rest), where rest tends to 0."""
        factor, order = self.lead
        if sign(factor) < 0 and not may_be_negative:
            raise Underivable("it has a root or a logarithm of a negative value")
        unrounded = self.unrounded
        return factor, order, Series(unrounded.terms[1:], unrounded.error) * Series.of(1 / factor, order**-1)

    def _taylor(self, coefficient: Callable[[int], Real]) -> "Series":
        """∑ coefficient(k)·self^k over k ≥ 0, as a few terms and an error. self must tend to 0."""
        total, power = Series.of(coefficient(0)), Series.of(1)
        if self.bound is None:
            return total
        for k in range(1, _TAYLOR_TERMS):
            power *= self
            total += power * coefficient(k)
        return total + Series(error=self.bound**_TAYLOR_TERMS)


def _is_always_whole(term: Monomial) -> bool:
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
    """The series of an expression, given those of its variables."""

    def named(part: Expression) -> Series | None:
        # `value` would lose the symbol of 2^a at a whole a, and would not doubt the sign of π − a.
        if not names(part) and (is_rational(part) or not has_symbols(part)):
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
