"""The leading term of a positive quantity: the number type on which the exact formulas are run."""

import math
from dataclasses import dataclass, replace
from fractions import Fraction
from typing import Any, NamedTuple, Protocol

import numpy as np

from boundcalc.asymptotics.orders import LOG, LOGLOG, ONE, Order, Underivable
from boundcalc.asymptotics.series import Series
from boundcalc.numerics.reals import Real, to_float

UNKNOWN = math.nan
"""A factor that is bounded away from 0 and ∞, but is not known or has no limit."""

_WIDEST_FACTOR = 1e100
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
    """factor · order(n) · shape(i). An exact zero is the integer 0 instead."""

    factor: Any = 1.0
    """A float, or an array with one for each of several indices."""
    order: Order = ONE
    shape: Order = ONE
    zone: Judge | None = None
    decay: Decay | None = None
    """With a decay the other fields no longer matter."""
    faded: bool = False
    """The quantity is only known to be of smaller order than this."""

    @property
    def trend(self) -> int:
        """1 if it tends to ∞, −1 if it tends to 0, else 0."""
        return self.judged()[0]

    def judged(self) -> tuple[int, bool]:
        if self.decay:
            return -self.decay.side, True
        return self.zone.compare(self) if self.zone else (self.order.trend, True)

    def without_factor(self) -> "Leading":
        return replace(self, factor=UNKNOWN, decay=self.decay and self.decay._replace(factor=UNKNOWN))

    def __mul__(self, other: "Leading | float") -> Any:
        if not isinstance(other, Leading):
            return replace(self, factor=self.factor * other) if other else 0
        return Leading(
            self.factor * other.factor,
            self.order * other.order,
            self.shape * other.shape,
            self.zone or other.zone,
            _both(self.decay, other.decay),
            self.faded or other.faded,
        )

    __rmul__ = __mul__

    def __pow__(self, power: Real | int) -> "Leading":
        number = to_float(power)
        if self.faded and number < 0:
            raise Underivable("a divisor lies between the orders that are derived")
        decay = self.decay and Decay(
            self.decay.factor * abs(number), self.decay.order, self.decay.side * (1 if number > 0 else -1)
        )
        factor = np.power(self.factor, number)
        return Leading(factor, self.order**power, self.shape**power, self.zone, decay, self.faded)

    def __truediv__(self, other: "Leading | float") -> Any:
        return self * (other**-1 if isinstance(other, Leading) else 1 / other)

    def __rtruediv__(self, other: float) -> Any:
        return self**-1 * other

    def __add__(self, other: "Leading | float") -> "Leading":
        if not isinstance(other, Leading):
            return self + Leading(float(other)) if other else self
        if self.decay or other.decay:
            return _slower(self, other)
        trend, steady = (self / replace(other, faded=False)).judged()
        if trend:
            larger = self if trend > 0 else other
        elif self.faded or other.faded:
            larger = other if self.faded else self
        else:
            larger = replace(self, factor=self.factor + other.factor)
        return larger if steady else replace(larger, factor=UNKNOWN)

    __radd__ = __add__

    def __sub__(self, other: "Leading | float") -> Any:
        """Only for a difference of the same order as `self`, which is all that the formulas have."""
        return self + other * -1


def _both(first: Decay | None, second: Decay | None) -> Decay | None:
    if first is None or second is None:
        return first or second
    if faster := first.order.versus(second.order):
        return first if faster > 0 else second
    if first.side == second.side:
        return first._replace(factor=first.factor + second.factor)
    gap = first.factor - second.factor
    for decay, excess in ((first, gap), (second, -gap)):
        if np.all(excess > 1e-9 * decay.factor):
            return decay._replace(factor=excess)
    raise Underivable("two exponential factors cancel")


def _slower(first: Leading, second: Leading) -> Leading:
    if any(term.decay and term.decay.side < 0 for term in (first, second)):
        raise Underivable("a term of a sum grows exponentially")
    if first.decay is None or second.decay is None:
        return second if first.decay else first
    if faster := first.decay.order.versus(second.decay.order):
        return second if faster > 0 else first
    return Leading(decay=first.decay._replace(factor=np.minimum(first.decay.factor, second.decay.factor)))


def as_factor(number: Real) -> float:
    size = abs(to_float(number))
    return size if 1 / _WIDEST_FACTOR < size < _WIDEST_FACTOR else UNKNOWN


def leading(series: Series) -> Any:
    """Of its absolute value."""
    return 0 if series.is_zero else Leading(as_factor(series.lead[0]), series.lead[1])


def logarithm(order: Order) -> Leading:
    """Of an order that tends to ∞."""
    return leading(Series(tuple(order.logarithm())))  # type: ignore[no-any-return]


def vanishing(size: Leading) -> Leading:
    """exp(−size), for a size that tends to ∞ and of which only the leading term is known."""
    if size.order.versus(LOG) > 0:
        return Leading(decay=Decay(size.factor, size.order))
    return Leading(order=_BEYOND_LOGS if size.order.versus(LOGLOG) > 0 else ONE, faded=True)


def exponential(exponent: Series) -> Leading:
    try:
        order, rest = exponent.exponential_order()
    except Underivable:
        return vanishing(leading(exponent)) ** Fraction(-exponent.sign)
    return Leading(UNKNOWN, order) if rest.error and rest.error.trend >= 0 else leading(exponent.exp())
