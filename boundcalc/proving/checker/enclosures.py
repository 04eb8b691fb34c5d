"""Lower bounds on terms over a box, in Arb. An upper bound is 1 over a lower bound on the inverse."""

import math
from collections.abc import Callable
from functools import cache
from operator import itemgetter
from typing import TypeAlias

from flint import arb, fmpq

from boundcalc.proving.checker.kernels import Span, down, kernel_bound, up
from boundcalc.proving.checker.terms import ZERO, Factor, Rational, Shape, Term, factors_in, power, product

Cuboid: TypeAlias = tuple[Span, ...]
"""The range of −log₂ t for each coordinate t."""
Floor: TypeAlias = Callable[[Cuboid], arb]
"""Gives a ball around a number that is at least 0, and at most the quantity at each point of the box."""

_LARGEST_EXPONENT = 1e5


def exact(number: Rational) -> arb:
    return arb(fmpq(number.numerator, number.denominator))


def _least(value: arb) -> arb:
    """The ball's lower end if it is positive and finite, else 0: a lower bound on a quantity ≥ 0."""
    return value.lower() if value > 0 and value.is_finite() else arb(0)


class Enclosures:
    """Bounds over boxes for the terms of one sector's cube, on which the sample size is the term `n`."""

    def __init__(self, n: Term) -> None:
        self.n = n
        self.floor = cache(self._term_floor)
        self._factor_floor = cache(self._remembering)

    def span(self, term: Term) -> Callable[[Cuboid], Span]:
        if term == ZERO:
            return lambda box: (0.0, 0.0)
        low, inverse = self.floor(term), self.floor(power(term, -1))
        return lambda box: (down(low(box)), up(1 / inverse(box)))

    def samples(self) -> Callable[[Cuboid], Span]:
        """The least and the greatest whole n ≥ 2 in the box. If it holds none, they are out of order."""
        span = self.span(self.n)

        def whole(box: Cuboid) -> Span:
            low, high = span(box)
            return max(2, math.ceil(low)), high if high == math.inf else math.floor(high)

        return whole

    def _term_floor(self, term: Term) -> Floor:
        coefficient = exact(term.coefficient)
        floors = [self._factor_floor(factor, exponent) for factor, exponent in term.powers]
        return lambda box: math.prod([floor(box) for floor in floors], start=coefficient)

    def _remembering(self, factor: Factor, exponent: Rational) -> Floor:
        """The floor of factor^exponent, remembered by the ranges of the coordinates that it depends on."""
        if abs(exponent) == 1:
            base = self._floor_of(factor, inverse=exponent < 0)
        else:
            base = self._factor_floor(factor, 1 if exponent > 0 else -1)
        inner = [factor, *factors_in(factor.terms)]
        if any(part.kind in ("miss", "kernel") for part in inner):
            inner += factors_in([self.n])
        places = {int(part.numbers[0]) for part in inner if part.kind == "t"}
        key, size, known = itemgetter(*places or [0]), abs(exact(exponent)), {}

        def floor(box: Cuboid) -> arb:
            if (ranges := key(box)) not in known:
                known[ranges] = _least(_least(base(box)) ** size)
            return known[ranges]

        return floor

    def _floor_of(self, factor: Factor, inverse: bool) -> Floor:
        sign = -1 if inverse else 1
        match factor.kind:
            case "t":
                place = int(factor.numbers[0])
                return lambda box: (
                    arb(0) if (u := box[place][not inverse]) == math.inf else arb(2) ** (-sign * u)
                )
            case "number":
                return lambda box: exact(factor.numbers[0]) ** sign
            case "constant":
                return lambda box: (arb.pi() if factor.name == "pi" else arb(1).exp()) ** sign
            case "sum":
                floors = [self.floor(power(term, sign)) for term in factor.terms]
                return lambda box: sum(floor(box) ** sign for floor in floors) ** sign
            case "kernel":
                shape, samples = Shape(*map(int, factor.numbers)), self.samples()
                y, z, a = map(self.span, factor.terms)
                return lambda box: (
                    arb(kernel_bound(shape, inverse, y(box), z(box), a(box), samples(box))) ** sign
                )
            case "miss":
                chance, mean = self.span(factor.terms[0]), self.span(product(self.n, factor.terms[0]))
                samples = self.samples()
                return lambda box: _miss(inverse, chance(box), mean(box), samples(box))
            case "free":
                return lambda box: arb(0)
        span = self.span(factor.terms[0])
        return lambda box: _function(factor, inverse, *span(box))


def _miss(inverse: bool, chance: Span, mean: Span, n: Span) -> arb:
    """The least q(p), or 1/q(p), for p in `chance` and np in `mean`.

    q(p) = exp(−np·φ(p)), where φ(p) = −log(1 − p)/p rises from 1 (Lemma 5 of docs/boxes.md).
    """
    if inverse:
        p = min(max(chance[0], down(mean[0] / arb(n[1]))), 1 - 2**-40)
        return (min(mean[0], _LARGEST_EXPONENT) * (-arb(-p).log1p() / p if p else arb(1))).exp()
    p = min(chance[1], up(arb(mean[1]) / n[0]))
    return (mean[1] * arb(-p).log1p() / p).exp() if p < 1 and mean[1] < math.inf else arb(0)


def _function(factor: Factor, inverse: bool, low: float, high: float) -> arb:
    """The factor or its inverse, at the m in [low, high] where that is least."""
    match factor.kind, inverse:
        case "gap", False:
            return 1 - arb(high)
        case "gap", True:
            return 1 / (1 - arb(low))
        case "log", False:
            return arb(low).log()
        case "log", True:
            return 1 / arb(high).log()
        case "decay", False:
            return arb(-high).exp()
        case "decay", True:
            return arb(min(low, _LARGEST_EXPONENT)).exp()
        case "growth", False:
            j, low = factor.numbers[0], min(low, _LARGEST_EXPONENT)
            m = arb(low) if j < low else arb(high) if j > high else exact(j)
            return m.exp() / m ** exact(j)
    return arb(0)
