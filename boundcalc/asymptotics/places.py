"""Where along the index a sum is examined: at scales i ≍ X(n), and in the zones between them.

For μ = 1/i² the scales are i ≍ 1 and i ≍ √n, where nμ ≍ 1. The zones are 1 ≪ i ≪ √n and i ≫ √n.
"""

import operator
from dataclasses import replace
from typing import Any, NamedTuple

import numpy as np

from boundcalc.asymptotics.leading_terms import (
    UNKNOWN,
    Leading,
    exponential,
    leading,
    logarithm,
    vanishing,
)
from boundcalc.asymptotics.orders import LOG, ONE, Underivable, combined, sign
from boundcalc.asymptotics.series import Series
from boundcalc.numerics.reals import to_float


class Scale(NamedTuple):
    """The indices i = x·order, for x near the factor of `position`."""

    position: Leading
    narrow: Series | None = None
    """The index to within O(1), where a geometric sequence makes single steps matter."""

    @staticmethod
    def of(index: Series, geometric: bool) -> "Scale":
        position = leading(index)
        return Scale(position, index if geometric and position.trend and _is_early(position) else None)

    @property
    def fixed(self) -> bool:
        return not self.position.trend

    @property
    def log(self) -> Leading:
        return Leading(UNKNOWN) if self.fixed else logarithm(self.position.order)

    def at(self, term: Leading, x: Any = None) -> Leading:
        """A term in i and n, as a term in n."""
        if term.shape is ONE:
            return Leading(term.factor, term.order, negative=term.negative)
        x = self.position.factor if x is None else x
        rate, power, logs, _ = term.shape.exponents
        value = (
            Leading(term.factor, term.order, negative=term.negative)
            * Leading(x, self.position.order) ** power
        )
        if sign(logs):
            value *= (Leading(np.log1p(x)) if self.fixed else self.log) ** logs
        if not sign(rate):
            return value  # type: ignore[no-any-return]
        if self.fixed:
            steps = Leading(np.exp(to_float(rate) * x))
        elif self.narrow:
            steps = replace(exponential(self.narrow * rate), factor=UNKNOWN)
        else:
            steps = vanishing(Leading(x, self.position.order)) ** -rate
        if steps.faded:
            raise Underivable("a geometric sequence is cut where it is no power of n")
        return value * steps  # type: ignore[no-any-return]


def _is_early(position: Leading) -> bool:
    return position.order.versus(LOG) <= 0


class Crossing(Exception):
    """Two terms change places inside a zone, which must be cut there."""

    def __init__(self, scale: Scale) -> None:
        self.scale = scale


class Zone(NamedTuple):
    """The indices well beyond `left` and well before `right`, which is None at infinity."""

    left: Scale
    right: Scale | None
    geometric: bool

    def compare(self, ratio: Leading) -> tuple[int, bool]:
        if not ratio.shape.trend:
            return ratio.order.trend, True
        rate, power, _, _ = ratio.shape.exponents
        before = self.left.at(ratio).trend
        after = self.right.at(ratio).trend if self.right else ratio.shape.trend
        if before * after < 0:
            raise Crossing(self._geometric_crossing(ratio) if sign(rate) else self._power_crossing(ratio))
        # A logarithm hardly moves across a zone, nor does a power across the steps near a narrow end.
        level = [end for end, found in ((self.left, before), (self.right, after)) if end and not found]
        lingers = any(end.narrow if sign(power) else not end.fixed for end in level)
        return before or after, bool(sign(rate)) or not lingers

    def _power_crossing(self, ratio: Leading) -> Scale:
        _, power, logs, _ = ratio.shape.exponents
        if not sign(power):
            raise Underivable("two terms cross at an index that is exponential in n")
        rest = Leading(ratio.factor, ratio.order)
        if sign(logs):
            rest *= logarithm(ratio.order ** (-1 / power)) ** logs
        position = rest ** (-1 / power)
        if self.geometric and _is_early(position):
            raise Underivable("two powers cross among the first log n entries of a geometric sequence")
        centre = float(np.ravel(position.factor)[0])
        return Scale(Leading(centre if 0 < centre < np.inf else 1.0, position.order))

    def _geometric_crossing(self, ratio: Leading) -> Scale:
        """The i at which `ratio`, e^(ρi)·i^a·log(i)^b·order(n), is 1.

        One step of fixed-point iteration is right to O(1).
        """
        rate, power, logs, _ = ratio.shape.exponents
        order = ratio.order
        rough = (order if sign(rate) < 0 else order**-1).logarithm()[0][1]
        order *= rough**power
        if sign(logs):
            order *= rough.logarithm()[0][1] ** logs
        index = Series(
            tuple((combined(factor, -rate, operator.truediv), scale) for factor, scale in order.logarithm())
        )
        return Scale.of(index + Series(error=ONE), geometric=True)

    def integral(self, term: Leading) -> Any:
        """What the zone adds to the sum of a term, beyond the scales at its ends.

        A term that is steep in log i is settled at an end; only a narrow end leaves something over.
        """
        left, right = self.left, self.right
        rate, power, logs, _ = term.shape.exponents
        if right is None and (sign(rate) or sign(power + 1) or sign(logs + 1) or 1) > 0:
            raise Underivable("a sum over the coordinates diverges")
        if sign(rate):
            return 0
        if right and left.narrow and right.narrow and not left.position.order.versus(right.position.order):
            length = (right.narrow - left.narrow).blurred
            if not length.terms:
                return 0
            if length.lead[1].versus(left.position.order) < 0:
                return left.at(term) * leading(length)
            growth = right.position.factor / left.position.factor
            return left.at(term) * left.position * _power_integral(growth, power)
        if not (slope := sign(power + 1)):
            return Leading(term.factor, term.order) * self._logarithmic_integral(logs)
        end = right if slope > 0 else left
        return end.at(term) * end.position / abs(to_float(power + 1)) if end and end.narrow else 0

    def _logarithmic_integral(self, logs: Any) -> Any:
        """The leading term of ∫ log(i)^logs/i di over the zone, which is ∫ u^logs du with u = log i."""
        first, slope = self.left.log, sign(logs + 1)
        if self.right:
            last, span = self.right.log, logarithm(self.right.position.order / self.left.position.order)
            if span.order.versus(last.order) < 0:
                return first**logs * span
            if not first.order.versus(last.order):
                return first ** (logs + 1) * _power_integral(last.factor / first.factor, logs)
            if not slope:
                return logarithm(last.order / first.order)
            if slope > 0:
                return last ** (logs + 1) / to_float(logs + 1)
        return first ** (logs + 1) / -to_float(logs + 1)


def _power_integral(top: float, power: Any) -> float:
    """∫ x^power from 1 to top."""
    rise = to_float(power + 1) if sign(power + 1) else 0.0
    return float(np.expm1(rise * np.log(top)) / rise if rise else np.log(top)) or UNKNOWN
