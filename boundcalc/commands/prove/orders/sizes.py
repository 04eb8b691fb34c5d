"""A quantity up to a constant factor, along a sequence of problems.

It is 0, or infinite, or has a logarithm that is known up to a bounded term. So a product has the sum of
the logarithms, a sum without cancellation has their maximum, and every positive constant has the logarithm 0.
"""

from dataclasses import dataclass, replace
from fractions import Fraction

from boundcalc.commands.prove.orders.logic import (
    Linear,
    Truth,
    alike,
    all_of,
    any_of,
    choose_number,
    choose_truth,
    negation,
    none_of,
    unknown_number,
    unknown_truth,
)


@dataclass(frozen=True)
class Size:
    """At most one of `zero` and `infinite` holds, and then `log` means nothing. 0 is not `negative`."""

    log: Linear
    zero: Truth = False
    infinite: Truth = False
    negative: Truth = False

    @classmethod
    def unknown(cls, *, signed: bool = False, may_be_infinite: bool = False) -> "Size":
        zero = unknown_truth()
        infinite = all_of(may_be_infinite, negation(zero), unknown_truth())
        return cls(unknown_number(), zero, infinite, all_of(signed, negation(zero), unknown_truth()))

    @classmethod
    def of_sign(cls, sign: Fraction | int) -> "Size":
        """The size of a constant."""
        return cls(Linear(), zero=sign == 0, negative=sign < 0)

    @property
    def positive(self) -> Truth:
        return none_of(self.zero, self.negative)

    @property
    def ordinary(self) -> Truth:
        """Whether it is neither 0 nor infinite, so that it has a logarithm."""
        return none_of(self.zero, self.infinite)

    def __neg__(self) -> "Size":
        return replace(self, negative=self.positive)

    def __abs__(self) -> "Size":
        return replace(self, negative=False)

    def __mul__(self, other: "Size") -> "Size":
        """As in `check`, 0 times anything is 0, and so 0/0 is 0."""
        zero = any_of(self.zero, other.zero)
        infinite = all_of(negation(zero), any_of(self.infinite, other.infinite))
        negative = all_of(negation(zero), negation(alike(self.negative, other.negative)))
        return Size(self.log + other.log, zero, infinite, negative)

    def __pow__(self, exponent: Fraction) -> "Size":
        """A power with a constant exponent. A root of a negative value is undefined."""
        if exponent == 0:
            return UNIT
        zero, infinite = (self.zero, self.infinite) if exponent > 0 else (self.infinite, self.zero)
        negative = all_of(exponent % 2 == 1, self.negative, negation(zero))
        power = Size(self.log * exponent, zero, infinite, negative)
        return power if exponent.denominator == 1 else choose(self.negative, undefined(), power)

    def within(self, other: "Size") -> Truth:
        """Whether |self| ≲ |other|."""
        comparable = none_of(self.infinite, other.zero)
        return any_of(self.zero, other.infinite, all_of(comparable, self.log <= other.log))

    def same_order(self, other: "Size") -> Truth:
        return all_of(self.within(other), other.within(self))


UNIT = Size.of_sign(1)


def undefined() -> Size:
    """Any value at all. A bound that holds whatever stands here holds wherever its sides are defined."""
    return Size.unknown(signed=True, may_be_infinite=True)


def choose(condition: Truth, first: Size, second: Size) -> Size:
    return Size(
        choose_number(condition, first.log, second.log),
        choose_truth(condition, first.zero, second.zero),
        choose_truth(condition, first.infinite, second.infinite),
        choose_truth(condition, first.negative, second.negative),
    )


def dominant(first: Size, second: Size) -> Size:
    """The one of higher order. It is the size of their sum, unless they cancel."""
    return choose(first.within(second), second, first)


def maximum(first: Size, second: Size) -> Size:
    """The size of the larger value. Of two negative values that is the one of lower order."""
    same_sign = choose_truth(first.negative, second.within(first), first.within(second))
    return choose(
        choose_truth(alike(first.negative, second.negative), same_sign, first.negative), second, first
    )


def minimum(first: Size, second: Size) -> Size:
    """The size of the smaller value. Of two negative values that is the one of higher order."""
    same_sign = choose_truth(first.negative, second.within(first), first.within(second))
    return choose(
        choose_truth(alike(first.negative, second.negative), same_sign, first.negative), first, second
    )
