"""The leading term of a quantity as n → ∞: the number type on which the exact formulas are run.

A product multiplies leading terms, and a sum keeps the larger: 2/n + 5/n² gives 2/n. Where that is not
enough, as when two terms cancel, Underivable is raised. `LeadingValues` evaluates a user's expression, such
as ocl/joint, by these rules.

A term is ±factor·order(n), where the `Order` is a product of powers of n and its logarithms. Its *trend* is
1, 0 or −1 as it tends to ∞, is of order 1, or tends to 0. Inside a sum over the coordinates it may also have
a *shape*, which is its order in the index i, and a *zone*, which is the range of indices that it stands for,
such as 1 ≪ i ≪ √n. An exact zero is the integer 0, and not a `Leading`.

With symbols in the exponents the factors are known at one value of the symbols only. So `require_constants`
then raises Underivable wherever a factor would decide an order.
"""

import math
from collections.abc import Callable, Collection, Iterator
from contextlib import suppress
from dataclasses import dataclass, replace
from fractions import Fraction
from typing import Any, NamedTuple, Protocol

import numpy as np

from boundcalc.commands.rate.series import (
    FAR_BELOW,
    LOG,
    LOGLOG,
    ONE,
    SLOWEST,
    Order,
    Series,
    Underivable,
    as_exponent,
    is_whole,
    require_constants,
    sign,
)
from boundcalc.language.evaluate import Algebra, evaluate
from boundcalc.language.tree import (
    COMPARISONS,
    CONNECTIVES,
    Expression,
    Node,
    as_cases,
    is_node,
    names,
    walk,
    written,
)
from boundcalc.language.values import value
from boundcalc.numerics.reals import Real, to_float

UNKNOWN = math.nan
"""A factor that is bounded away from 0 and ∞, but is not known or has no limit."""

_WIDEST_FACTOR = 1e100
"""A factor beyond this, or below its inverse, is UNKNOWN, as a product of a few would overflow a double."""
_CANCELS, _LOSES_DIGITS = 1e-6, 1e-2
"""Two factors closer than the first, relatively, cancel; closer than the second, their difference is UNKNOWN.
A factor is good to about 8 digits."""
_SAME_EXPONENT = 1e-9
"""The factors in two exponents cancel if they are relatively this close."""


class Exponential(NamedTuple):
    """exp(sign·(1 + o(1))·factor·order), where the order outgrows log n and the sign is 1 or −1."""

    factor: Any
    order: Order
    sign: int = -1


class Limit(NamedTuple):
    """The trend of a term on its zone, and whether it is uniform there.

    For example, log(i)/log(n) on 1 ≪ i ≪ n tends to 0 at the left end, but is still 1/2 at i = √n.
    """

    trend: int
    is_uniform: bool = True


class IndexRange(Protocol):
    def limit_of(self, term: "Leading") -> Limit:
        """It raises an exception if the term is large on one part of the range and small on another."""


@dataclass(frozen=True)
class Leading:
    """±factor · order(n) · shape(i)."""

    factor: Any = 1.0
    """A positive float, an array with one for each of several indices, or UNKNOWN.

    Only `__sub__` makes it negative, so that `__add__` subtracts it from a factor of the same order.
    """
    order: Order = ONE
    shape: Order = ONE
    zone: IndexRange | None = None
    exponential: Exponential | None = None
    """If the term is exponentially small or large, this takes the place of the fields above."""
    little_o: bool = False
    """Whether the quantity is only known to be o(this term), as exp(−√log n) is."""
    negative: bool = False

    @property
    def limit(self) -> Limit:
        if self.exponential:
            return Limit(self.exponential.sign)
        return self.zone.limit_of(self) if self.zone else Limit(self.order.trend)

    @property
    def trend(self) -> int:
        return self.limit.trend

    @property
    def is_power(self) -> bool:
        """Whether its order says how large it is."""
        return not (self.exponential or self.little_o)

    def without_factor(self) -> "Leading":
        exponential = self.exponential and self.exponential._replace(factor=UNKNOWN)
        return replace(self, factor=UNKNOWN, exponential=exponential)

    def __neg__(self) -> "Leading":
        return replace(self, negative=not self.negative)

    def __mul__(self, other: "Leading | float") -> Any:
        if not isinstance(other, Leading):
            return self * as_leading(other) if other else 0
        return Leading(
            self.factor * other.factor,
            self.order * other.order,
            self.shape * other.shape,
            self.zone or other.zone,
            _exponential_product(self.exponential, other.exponential),
            self.little_o or other.little_o,
            self.negative != other.negative,
        )

    __rmul__ = __mul__

    def __pow__(self, power: Real | int) -> "Leading":
        number, exponential = to_float(power), self.exponential
        if self.little_o and sign(power) < 0:
            raise Underivable("a divisor lies between the orders that are derived")
        if self.negative and not is_whole(power):
            raise Underivable("it has a root of a negative value")
        if not self.is_power and not sign(power):
            return Leading()
        if exponential:
            factor, order, direction = exponential
            exponential = Exponential(factor * abs(number), order, direction * sign(power))
        return Leading(
            np.power(self.factor, number),
            self.order**power,
            self.shape**power,
            self.zone,
            exponential,
            self.little_o,
            self.negative and number % 2 == 1,
        )

    def __truediv__(self, other: "Leading | float") -> Any:
        return self * (other**-1 if isinstance(other, Leading) else 1 / other)

    def __rtruediv__(self, other: float) -> Any:
        return self**-1 * other

    def __add__(self, other: "Leading | float") -> "Leading":
        """The leading term of a sum. The first of these rules that applies decides.

        1. A term that is exponentially small yields to one that is not, or that falls more slowly.
        2. Of terms with opposite signs, one needs a uniformly higher order or a clearly larger factor.
        3. The term of higher order leads.
        4. At equal orders a `little_o` term yields, and otherwise the factors are added.

        If the comparison is not uniform over the zone, the factor is UNKNOWN.
        """
        if not isinstance(other, Leading):
            return self + as_leading(other) if other else self
        if self.exponential or other.exponential:
            return _slower(self, other)
        trend, is_uniform = (self / replace(other, little_o=False)).limit
        if self.negative != other.negative and not (trend and is_uniform):
            return _difference(self, other, is_uniform)
        if trend:
            larger = self if trend > 0 else other
        elif self.little_o or other.little_o:
            larger = other if self.little_o else self
        else:
            larger = replace(self, factor=self.factor + other.factor)
        return larger if is_uniform else replace(larger, factor=UNKNOWN)

    __radd__ = __add__

    def __sub__(self, other: "Leading | float") -> Any:
        """For the engine's formulas, whose differences are known not to cancel. Otherwise add `-other`."""
        taken = as_leading(other)
        return self + replace(taken, factor=-taken.factor) if taken else self


def as_leading(number: Any) -> Any:
    if isinstance(number, Leading) or not number:
        return number or 0
    return Leading(abs(float(number)), negative=number < 0)


def _difference(first: Leading, second: Leading, is_uniform: bool) -> Leading:
    """The sum of two terms of one order and opposite signs. It is refused if they nearly cancel."""
    require_constants()
    excess = 1 - np.divide(second.factor, first.factor)
    for larger, gap in ((first, excess), (second, -excess)):
        if is_uniform and first.is_power and second.is_power and np.all(gap > _CANCELS):
            is_accurate = np.max(gap) > _LOSES_DIGITS
            return replace(larger, factor=abs(first.factor - second.factor) if is_accurate else UNKNOWN)
    raise Underivable("leading terms cancel, or change sign")


def _exponential_product(first: Exponential | None, second: Exponential | None) -> Exponential | None:
    """The exponents are added, so the one of higher order leads. None stands for the factor 1."""
    if first is None or second is None:
        return first or second
    if faster := first.order.versus(second.order):
        return first if faster > 0 else second
    if first.sign == second.sign:
        return first._replace(factor=first.factor + second.factor)
    require_constants()
    gap = first.factor - second.factor
    for larger, excess in ((first, gap), (second, -gap)):
        if np.all(excess > _SAME_EXPONENT * larger.factor):
            return larger._replace(factor=excess)
    raise Underivable("two exponential factors cancel")


def _slower(first: Leading, second: Leading) -> Leading:
    """The leading term of a sum in which a term is exponentially small: the one that falls more slowly."""
    ours, theirs = first.exponential, second.exponential
    if any(exponential and exponential.sign > 0 for exponential in (ours, theirs)):
        raise Underivable("a term of a sum grows exponentially")
    if ours is None or theirs is None:
        return second if ours else first
    if faster := ours.order.versus(theirs.order):
        return second if faster > 0 else first
    if first.negative != second.negative:
        return first if (Leading(ours.factor) + -Leading(theirs.factor)).negative else second
    return replace(first, exponential=ours._replace(factor=np.minimum(ours.factor, theirs.factor)))


def _as_factor(number: Real | None) -> float:
    size = UNKNOWN if number is None else abs(to_float(number))
    return size if 1 / _WIDEST_FACTOR < size < _WIDEST_FACTOR else UNKNOWN


def leading(series: Series) -> Any:
    """The leading term of a series, or 0."""
    if series.is_zero:
        return 0
    factor, order = series.lead
    return Leading(_as_factor(factor), order, negative=sign(factor) < 0)


def leading_log(order: Order) -> Any:
    """The leading term of log(order)."""
    return leading(Series(tuple(order.logarithm())))


def leading_exp(exponent: Series) -> Leading:
    """The leading term of exp(exponent)."""
    try:
        order, bounded = exponent.exponential_order()
    except Underivable:
        return exp_of_minus(leading(exponent)) ** Fraction(-exponent.sign)
    return Leading(_as_factor(bounded.limit_of_exp()), order)


def exp_of_minus(size: Leading) -> Leading:
    """exp(−|size|), for a size that tends to ∞ and of which only the leading term is known.

    If size outgrows log n, this is an Exponential. If it only outgrows log log n, it is below every power of
    log n. Otherwise it is only known to be o(1). Even size ~ c·log n gives no more, since a lower term of the
    size would change the order.
    """
    if size.order.versus(LOG) > 0:
        return Leading(exponential=Exponential(size.factor, size.order))
    return Leading(order=LOG**FAR_BELOW if size.order.versus(LOGLOG) > 0 else ONE, little_o=True)


_NOT_ARITHMETIC = ("sum", "q", "if", *COMPARISONS, *CONNECTIVES)
_UNSEEN = {"unseen1", "unseen2", "keep"}
"""The names in a summand that may be a chance (1 − p)ⁿ of never seeing the coordinate, as q(p) is."""


def is_plain(tree: Expression, variables: Collection[str]) -> bool:
    """Whether it is ordinary arithmetic in these variables, which a series can follow past a cancellation."""
    ordinary = not any(is_node(part, *_NOT_ARITHMETIC) for part in walk(tree))
    return ordinary and names(tree) <= set(variables)


def plain_parts(tree: Expression) -> Iterator[Expression]:
    """The largest parts of a tree that are ordinary arithmetic in i and n."""
    if is_plain(tree, ("i", "n")):
        yield tree
    elif isinstance(tree, Node):
        for argument in tree.args:
            yield from plain_parts(argument)


class LeadingValues(Algebra):
    """Evaluates a tree. `leaf` gives the value of a part that is not taken apart, and None for the others."""

    def __init__(self, leaf: Callable[[Expression], Any]) -> None:
        self.leaf = leaf
        self._cache: dict[Expression, Any] = {}

    def __call__(self, tree: Expression) -> Any:
        return evaluate(tree, self, self._whole, self._cache)

    def _whole(self, tree: Expression) -> Any:
        """The value of a part that needs a rule of its own, or None to have `evaluate` take it apart."""
        if (found := self.leaf(tree)) is not None:
            return found if isinstance(found, bool) else as_leading(found)
        match tree:
            case Node("*", factors):
                if any(map(self._is_nil, factors)):  # 0·log(0) and 0/0 count as 0, as in the exact engine
                    return 0
            case Node("^", (base, exponent)) if is_plain(exponent, ()):
                # A constant exponent stays an exact number, since it multiplies the exponents of an order.
                return self.power(self(base), as_exponent(value(exponent, {})))
            case Node("min" | "max" as op, arguments) if _of_one_order(*map(self, arguments)):
                # Here the factors decide. Any other pair becomes an `if`, in `form`.
                first, second = map(self, arguments)
                choose = np.minimum if op == "min" else np.maximum
                return replace(first, factor=choose(first.factor, second.factor))
            case Node(op, (left, right)) if op in COMPARISONS:
                # The parser leaves only <, <= and =, and the sign of left − right decides each.
                if _may_be_dropped(tree) or ((gap := self(left) + -self(right)) and gap.little_o):
                    raise self.refusal(written(tree))
                return bool(op != "=" and gap.negative) if gap else op != "<"
            case Node("exp" | "log", _) if _may_be_dropped(tree):
                raise self.refusal(written(tree))
            case Node("^" | "sum" | "q", _) | str():
                raise self.refusal(written(tree))
        return None

    def _is_nil(self, factor: Expression) -> bool:
        """Whether it is exactly 0, and not only negligible. Other factors then need have no leading term."""
        if isinstance(factor, Node) and factor.op == "*":
            return any(map(self._is_nil, factor.args))
        with suppress(Underivable):
            return not (_may_be_dropped(factor) or self(factor))
        return False

    def refusal(self, op: str) -> Exception:
        return Underivable(f"{op} needs more than leading terms")

    def form(self, node: Node) -> Node:
        return as_cases(node)

    def power(self, base: Any, exponent: Any) -> Any:
        if not base and sign(exponent) <= 0:
            raise Underivable("it divides by 0, or by a value that is too small to follow")
        return base**exponent if base else 0

    def exp(self, x: Any) -> Leading:
        """exp(x). It is a constant if x has a limit, and an Exponential if |x| outgrows log n."""
        trend, is_uniform = x.limit if x else Limit(-1)
        if trend > 0 and x.is_power and not x.zone and (small := exp_of_minus(x)).exponential:
            return small if x.negative else small**-1
        if trend > 0 or not is_uniform or (trend == 0 and x.little_o):
            raise Underivable("an exponent is known by its leading term alone")
        return Leading(np.exp(-x.factor if x.negative else x.factor) if trend == 0 else 1.0)

    def log(self, x: Any) -> Any:
        if not x or x.negative or x.little_o or (x.zone and x.exponential):
            raise Underivable("a logarithm needs more than leading terms")
        if in_i := leading_log(x.shape):
            if not in_i.order.versus(SLOWEST):
                raise Underivable("a summand has a power of log(log(i))")
            return replace(in_i, order=ONE, shape=in_i.order, zone=x.zone) + leading_log(x.order)
        if x.exponential:
            return Leading(x.exponential.factor, x.exponential.order) * x.exponential.sign
        if x.trend:
            return leading_log(x.order)
        above_one = Leading(x.factor) + -Leading()  # it has the sign of log x, and refuses an x near 1
        return replace(above_one, factor=abs(np.log(x.factor)))


def _may_be_dropped(tree: Expression) -> bool:
    """Whether it holds a coordinate's (1 − p)ⁿ, for which a 0 may stand where it is negligible.

    That 0 is harmless in a sum or a product. It is not the true value, so nothing may divide by it, compare
    it, or take a function of it.
    """
    match tree:
        case Node("+", (1, Node("neg", (Node("q", (chance,)),)))):  # this is read whole, as P(N ≥ 1)
            return _may_be_dropped(chance)
        case Node(op, arguments):
            return op == "q" or (op != "sum" and any(map(_may_be_dropped, arguments)))
    return tree in _UNSEEN


def _of_one_order(first: Any, second: Any) -> bool:
    """Whether two values are positive, and uniformly of the same order."""
    are_positive = all(x and x.is_power and not x.negative for x in (first, second))
    return are_positive and (first / second).limit == Limit(0)
