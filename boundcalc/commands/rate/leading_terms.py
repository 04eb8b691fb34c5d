"""The leading term of a quantity as n → ∞: the number type on which the exact formulas are run.

A product multiplies leading terms, and a sum keeps the larger. Where that is not enough, as when two terms
cancel, Underivable is raised.

A term is ±factor·order(n), where the order is a product of powers of n and its logarithms. Inside a sum over
the coordinates it may also have a shape, which is its order in the index i, and a zone, which is the range of
indices on which it is compared with other terms. Two kinds of quantity are no such product. One that is
exponentially small or large has a `Decay`. One that is only known to be o(order), such as exp(−√log n), is
called faded.
"""

import math
from collections.abc import Callable, Collection, Iterator
from dataclasses import dataclass, replace
from fractions import Fraction
from typing import Any, NamedTuple, Protocol

import numpy as np

from boundcalc.commands.rate.series import (
    LOG,
    LOGLOG,
    ONE,
    Order,
    Series,
    Underivable,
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
_CANCELS, _LOSES_DIGITS = 1e-6, 1e-2
"""Two factors closer than the first, relatively, cancel; closer than the second, their difference is UNKNOWN.
A factor is good to about 8 digits."""
_BEYOND_LOGS = LOG**-1000


class Decay(NamedTuple):
    """exp(−(1 + o(1))·factor·order), where the order outgrows log n. It grows if `side` is −1."""

    factor: Any
    order: Order
    side: int = 1


class Judge(Protocol):
    """A range of indices on which terms that depend on i can be compared."""

    def compare(self, ratio: "Leading") -> tuple[int, bool]:
        """The trend of a ratio, and whether its factor or its trend holds over all of the range."""


@dataclass(frozen=True)
class Leading:
    """±factor · order(n) · shape(i). An exact zero is the integer 0 instead."""

    factor: Any = 1.0
    """A float, or an array with one for each of several indices."""
    order: Order = ONE
    shape: Order = ONE
    zone: Judge | None = None
    decay: Decay | None = None
    """With a decay the other fields no longer matter."""
    faded: bool = False
    """The quantity is only known to be of smaller order than this."""
    negative: bool = False
    """Kept apart from the factor, which is positive and may be UNKNOWN."""

    @property
    def trend(self) -> int:
        """1 if it tends to ∞, −1 if it tends to 0, else 0."""
        return self.judged()[0]

    def judged(self) -> tuple[int, bool]:
        """The trend, and whether it holds alike over the zone. Raises Crossing if it flips inside it."""
        if self.decay:
            return -self.decay.side, True
        return self.zone.compare(self) if self.zone else (self.order.trend, True)

    def without_factor(self) -> "Leading":
        return replace(self, factor=UNKNOWN, decay=self.decay and self.decay._replace(factor=UNKNOWN))

    def __mul__(self, other: "Leading | float") -> Any:
        if not isinstance(other, Leading):
            return as_leading(other) and self * as_leading(other)
        return Leading(
            self.factor * other.factor,
            self.order * other.order,
            self.shape * other.shape,
            self.zone or other.zone,
            _both(self.decay, other.decay),
            self.faded or other.faded,
            self.negative != other.negative,
        )

    __rmul__ = __mul__

    def __pow__(self, power: Real | int) -> "Leading":
        number = to_float(power)
        if self.faded and sign(power) < 0:
            raise Underivable("a divisor lies between the orders that are derived")
        if self.negative and number % 1:
            raise Underivable("it has a root of a negative value")
        decay = self.decay and Decay(
            self.decay.factor * abs(number),
            self.decay.order,
            self.decay.side * (1 if sign(power) > 0 else -1),
        )
        factor = np.power(self.factor, number)
        negative = self.negative and number % 2 == 1
        return Leading(factor, self.order**power, self.shape**power, self.zone, decay, self.faded, negative)

    def __truediv__(self, other: "Leading | float") -> Any:
        return self * (other**-1 if isinstance(other, Leading) else 1 / other)

    def __rtruediv__(self, other: float) -> Any:
        return self**-1 * other

    def __add__(self, other: "Leading | float") -> "Leading":
        """The leading term of a sum: the term of higher order, or the sum of the factors at equal orders.

        A decaying term yields to any other. At equal orders a faded term yields too, and opposite signs go to
        `_difference`. If the comparison does not hold alike over the zone, the factor is UNKNOWN.
        """
        if not isinstance(other, Leading):
            return self + as_leading(other) if other else self
        if self.decay or other.decay:
            return _slower(self, other)
        trend, steady = (self / replace(other, faded=False)).judged()
        if self.negative != other.negative and not (trend and steady):
            return _difference(self, other, steady)
        if trend:
            larger = self if trend > 0 else other
        elif self.faded or other.faded:
            larger = other if self.faded else self
        else:
            larger = replace(self, factor=self.factor + other.factor)
        return larger if steady else replace(larger, factor=UNKNOWN)

    __radd__ = __add__

    def __sub__(self, other: "Leading | float") -> Any:
        """For a difference that is known not to cancel, whatever the factors. Else add `other * -1`."""
        taken = as_leading(other)
        return self + (taken and replace(taken, factor=-taken.factor))


def as_leading(number: Any) -> Any:
    if isinstance(number, Leading) or not number:
        return number or 0
    return Leading(abs(float(number)), negative=number < 0)


def _difference(first: Leading, second: Leading, steady: bool) -> Leading:
    """The sum of two terms of one order and opposite signs. It is refused if they nearly cancel."""
    require_constants()
    excess = 1 - np.divide(second.factor, first.factor)
    for larger, gap in ((first, excess), (second, -excess)):
        if steady and not (first.faded or second.faded) and np.all(gap > _CANCELS):
            exact = np.max(gap) > _LOSES_DIGITS
            return replace(larger, factor=abs(first.factor - second.factor) if exact else UNKNOWN)
    raise Underivable("leading terms cancel, or change sign")


def _both(first: Decay | None, second: Decay | None) -> Decay | None:
    """The product of two exponential factors, where None stands for 1."""
    if first is None or second is None:
        return first or second
    if faster := first.order.versus(second.order):
        return first if faster > 0 else second
    if first.side == second.side:
        return first._replace(factor=first.factor + second.factor)
    require_constants()
    gap = first.factor - second.factor
    for decay, excess in ((first, gap), (second, -gap)):
        if np.all(excess > 1e-9 * decay.factor):
            return decay._replace(factor=excess)
    raise Underivable("two exponential factors cancel")


def _slower(first: Leading, second: Leading) -> Leading:
    """The leading term of a sum in which a term decays exponentially: the one that falls more slowly."""
    if any(term.decay and term.decay.side < 0 for term in (first, second)):
        raise Underivable("a term of a sum grows exponentially")
    if first.decay is None or second.decay is None:
        return second if first.decay else first
    if faster := first.decay.order.versus(second.decay.order):
        return second if faster > 0 else first
    if first.negative != second.negative:
        return first if (Leading(first.decay.factor) + Leading(second.decay.factor) * -1).negative else second
    return replace(
        first, decay=first.decay._replace(factor=np.minimum(first.decay.factor, second.decay.factor))
    )


def as_factor(number: Real) -> float:
    """The size of a number as a double, or UNKNOWN if products of such factors could overflow."""
    size = abs(to_float(number))
    return size if 1 / _WIDEST_FACTOR < size < _WIDEST_FACTOR else UNKNOWN


def leading(series: Series) -> Any:
    """The leading term of a series, or 0."""
    if series.is_zero:
        return 0
    return Leading(as_factor(series.lead[0]), series.lead[1], negative=series.sign < 0)


def logarithm(order: Order) -> Leading:
    """The leading term of log(order), for an order that tends to ∞."""
    return leading(Series(tuple(order.logarithm())))  # type: ignore[no-any-return]


def vanishing(size: Leading) -> Leading:
    """exp(−size), for a size that tends to ∞ and of which only the leading term is known.

    If size outgrows log n, this is a decay. If it only outgrows log log n, it is below every power of log n,
    and is recorded as o(log(n)^−1000). Otherwise it is only known to be o(1). Even size ~ c·log n gives no
    more, since a lower term of the size would change the order.
    """
    if size.order.versus(LOG) > 0:
        return Leading(decay=Decay(size.factor, size.order))
    return Leading(order=_BEYOND_LOGS if size.order.versus(LOGLOG) > 0 else ONE, faded=True)


def exponential(exponent: Series) -> Leading:
    """The leading term of exp(exponent)."""
    try:
        order, rest = exponent.exponential_order()
    except Underivable:
        return vanishing(leading(exponent * exponent.sign)) ** Fraction(-exponent.sign)
    return Leading(UNKNOWN, order) if rest.error and rest.error.trend >= 0 else leading(exponent.exp())


_NOT_ARITHMETIC = ("sum", "q", "if", *COMPARISONS, *CONNECTIVES)
_UNSEEN = {"unseen1", "unseen2", "keep"}


def is_plain(tree: Expression, variables: Collection[str]) -> bool:
    """Whether it is ordinary arithmetic in these variables, which `expand` can follow past a cancellation."""
    ordinary = not any(is_node(part, *_NOT_ARITHMETIC) for part in walk(tree))
    return ordinary and names(tree) <= set(variables)


def plain_parts(tree: Expression) -> Iterator[Expression]:
    """The largest parts of a tree that are ordinary arithmetic in i and n."""
    if is_plain(tree, ("i", "n")):
        yield tree
    elif isinstance(tree, Node):
        for argument in tree.args:
            yield from plain_parts(argument)


def index_parts(tree: Expression) -> list[Expression]:
    """The largest parts of a term that are formulas in i."""
    return [part for part in plain_parts(tree) if "i" in names(part)]


class LeadingValues(Algebra):
    """Evaluates a tree. `leaf` gives the value of a part that is not taken apart, and None for the others."""

    zero_absorbs = True

    def __init__(self, leaf: Callable[[Expression], Any]) -> None:
        self.leaf = leaf
        self._cache: dict[Expression, Any] = {}

    def __call__(self, tree: Expression) -> Any:
        return evaluate(tree, self, self._named, self._cache)

    def _named(self, tree: Expression) -> Any:
        """The value of a part that needs a rule of its own, or None to have `evaluate` take it apart.

        A part that no case returns for is refused. Such are a power whose exponent varies, a sum or a q that
        `leaf` does not know, and a comparison that leading terms do not decide.
        """
        if (found := self.leaf(tree)) is not None:
            return found if isinstance(found, bool) else as_leading(found)
        match tree:
            case Node("*", factors):
                # `evaluate` ends a product at its first 0, and would take q(mu)/q(lambda) for 0 where both
                # are only negligible. So these factors are evaluated first, and `power` refuses a divisor 0.
                for factor in filter(_may_vanish, factors):
                    self(factor)
                return None
            case Node("^", (base, exponent)) if is_plain(exponent, ()):
                # A constant exponent stays an exact number, since it multiplies the exponents of an order.
                return self.power(self(base), value(exponent, {}))
            case Node("min" | "max" as op, pair) if None not in (level := _level_pair(*map(self, pair))):
                # Of two values of one order, the factors decide. Any other pair becomes an `if` in `form`.
                choose = np.minimum if op == "min" else np.maximum
                return replace(level[0], factor=choose(level[0].factor, level[1].factor))
            case Node(op, (left, right)) if op in COMPARISONS and not _may_vanish(tree):
                # The parser leaves only <, <= and =. The sign of left − right decides each, unless that
                # is faded. If it is exactly 0, then <= and = hold.
                gap = self(left) + self(right) * -1
                if not gap or not gap.faded:
                    return bool(op != "=" and gap.negative) if gap else op != "<"
            case Node("exp" | "log", _) if _may_vanish(tree):
                pass  # refused, since its argument may be a 0 that is not the true value
            case Node(op, _) if op not in ("^", "sum", "q", *COMPARISONS):
                return None  # the values of its arguments suffice
        raise self.refusal(written(tree))

    def refusal(self, op: str) -> Exception:
        return Underivable(f"{op} needs more than leading terms")

    def form(self, node: Node) -> Node:
        return as_cases(node)

    def negate(self, x: Any) -> Any:
        return x * -1

    def power(self, base: Any, exponent: Any) -> Any:
        if not base and float(exponent) <= 0:
            raise Underivable("it divides by 0, or by a value that is too small to follow")
        return base and base**exponent

    def exp(self, x: Any) -> Leading:
        """exp(x). It is a constant if x has a limit, and an exponential rate if |x| outgrows log n.

        `vanishing(x)` is exp(−|x|), which has a decay in just that second case.
        """
        trend, steady = x.judged() if x else (-1, True)
        if trend > 0 and not (x.zone or x.faded or x.decay) and (small := vanishing(x)).decay:
            return small if x.negative else small**-1
        if trend > 0 or not steady or (trend == 0 and x.faded):
            raise Underivable("an exponent is known by its leading term alone")
        return Leading(np.exp(-x.factor if x.negative else x.factor) if trend == 0 else 1.0)

    def log(self, x: Any) -> Any:
        if not x or x.negative or x.zone or x.faded:
            raise Underivable("a logarithm needs more than leading terms")
        if x.decay:
            return Leading(x.decay.factor, x.decay.order) * -x.decay.side
        if x.trend:
            return logarithm(x.order**x.trend) * x.trend
        away = Leading(x.factor) + Leading() * -1  # refuses a value that may tend to 1
        return replace(away, factor=abs(np.log(x.factor)))


def _may_vanish(tree: Expression) -> bool:
    """Whether it holds a coordinate's (1 − p)ⁿ, for which a 0 may stand where it is negligible.

    That 0 is harmless in a sum or a product. It is not the true value, so nothing may divide by it, compare
    it, or take a function of it.
    """
    if isinstance(tree, Node):
        return tree.op == "q" or (tree.op != "sum" and any(map(_may_vanish, tree.args)))
    return tree in _UNSEEN


def _level_pair(first: Any, second: Any) -> tuple[Any, Any]:
    """Two values if they are positive and of one order, else Nones."""
    ordinary = all(x and not (x.negative or x.decay or x.faded) for x in (first, second))
    return (first, second) if ordinary and (first / second).judged() == (0, True) else (None, None)
