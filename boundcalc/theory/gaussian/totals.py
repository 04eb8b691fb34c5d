"""Gaussian formulas in ball arithmetic, on diagonal covariances."""

import math
from collections.abc import Sequence
from dataclasses import replace
from fractions import Fraction
from functools import reduce

from flint import arb

from boundcalc.numerics.arithmetic import Sample, Scalar
from boundcalc.numerics.balls import widen
from boundcalc.numerics.entries import ball_entries, highest
from boundcalc.numerics.layout import Layout
from boundcalc.numerics.reals import Ball, Real, ball, point, precision
from boundcalc.numerics.sums import Accuracy, sum_terms, working_bits
from boundcalc.problem.instance import Instance
from boundcalc.theory.coordinate import Setting
from boundcalc.theory.gaussian.terms import GaussianCoordinate, GaussianTerm, GaussianTotals, Quantity

_GUARD_DIGITS = 4  # for quantities that enter later sums without their radii
_NEAR_MAXIMA = 3  # candidates that doubles may have put in the wrong order


class BallTotals(GaussianTotals):
    """Sums over the coordinates, and the quantities made of them, each worked out when first asked for.

    `exact` says that the formulas are exact, and no approximation, so that their digits can be certified.
    """

    def __init__(self, instance: Instance, layout: Layout, digits: int | None, exact: bool) -> None:
        self.instance, self.exact = instance, exact
        self.digits = None if digits is None else digits + _GUARD_DIGITS
        self.accuracy: Accuracy = "double" if digits is None else "certified" if exact else "estimated"
        self.layout, self._setting = replace(layout, view=self._coordinate), Setting.of(instance)
        with precision(working_bits(self.digits)):
            self.n, self.sigma2 = arb(instance.n), ball(instance.sigma2)
        self._values: dict[Quantity, Ball] = {}
        self._points: dict[Quantity, Real] = {}
        self._sums: dict[tuple[GaussianTerm, ...], list[Ball]] = {}

    def _coordinate(self, sample: Sample) -> GaussianCoordinate:
        numbers: dict[Quantity, Scalar] = {}

        def number(quantity: Quantity) -> Scalar:
            if quantity not in numbers:
                if quantity not in self._points:
                    value = self.of(quantity)
                    self._points[quantity] = Fraction(0) if value.is_zero() else point(value)
                numbers[quantity] = sample.arithmetic.number(self._points[quantity])
            return numbers[quantity]

        return GaussianCoordinate(sample, self._setting, number)

    def of(self, quantity: Quantity) -> Ball:
        if quantity not in self._values:
            with precision(working_bits(self.digits)):
                self._values[quantity] = arb(quantity.formula(self))
        return self._values[quantity]

    def sums(self, terms: tuple[GaussianTerm, ...]) -> Sequence[Ball]:
        if terms and terms not in self._sums:
            self._sums[terms] = self._summed(terms)
        return self._sums.get(terms, [])

    def _summed(self, terms: Sequence[GaussianTerm]) -> list[Ball]:
        values, accuracy = sum_terms(self.layout, terms, self.digits, certify=self.exact)
        if accuracy == "estimated":
            self.accuracy = accuracy
        return list(map(self._blurred, values))

    def sum(self, term: GaussianTerm) -> Ball:
        return self.sums((term,))[0]

    def max(self, term: GaussianTerm) -> Ball:
        last = self.layout.stretches[-1]
        searched = self.layout if last.stop < math.inf else replace(self.layout, size=last.start)
        indices = sorted(highest(searched, [term], lambda values: values[0], _NEAR_MAXIMA))
        return self._blurred(reduce(arb.max, ball_entries(self.layout, [term], indices, self.digits)[0]))

    def _blurred(self, value: Ball) -> Ball:
        """Allow for the radii that the quantities in a term have lost.

        An exact term is a sum of non-negative parts, each with at most one quantity as a factor.
        So their relative radii bound its own.
        """
        if self.digits is None:
            return value
        if not self.exact:
            return widen(value, value * arb(10) ** (_GUARD_DIGITS - 1 - self.digits))
        used = (self._values[quantity] for quantity in self._points)
        return widen(value, value * sum((x.rad() / abs(x.mid()) for x in used if not x.is_exact()), arb(0)))

    def noise(self, task: int) -> Ball:
        return ball(self.instance.tasks[task].sigma2)
