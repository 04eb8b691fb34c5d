"""Many boxes of one cube at once, with bounds on terms as logarithms in doubles.

Each bound is a little weaker than the checker's, so that the checker accepts what the search does.
Cubes, their coordinates t and boxes are those of docs/boxes.md; terms are those of checker/terms.py.
"""

import math
from functools import cached_property
from typing import TypeAlias

import numpy as np

from boundcalc.numerics.doubles import Doubles
from boundcalc.proving.checker.terms import ZERO, Factor, Shape, Term, power, product
from boundcalc.proving.search.kernels import Kernel

Kernels: TypeAlias = dict[tuple[Shape, bool], Kernel]
"""The Kernel for each shape and for upper or lower bounds. Boxes share them, as many meet the same cells."""

_WIDER, _ROUNDING = 1e-11, 1e-14  # relative widenings: of a box or a bound, and of m in 1 − m and log m
_LARGEST_EXPONENT = 1e5


def logarithm(term: Term) -> float:
    """log |coefficient| of a term, whose coefficient may be beyond a double."""
    return math.log(abs(term.coefficient.numerator)) - math.log(term.coefficient.denominator)


class Boxes:
    """Row b of `starts` and `ends` holds box b's ranges of −log₂ t."""

    def __init__(self, n: Term, starts: Doubles, ends: Doubles, kernels: Kernels | None = None) -> None:
        self.n, self.count, self._kernels = n, len(starts), {} if kernels is None else kernels
        self._starts, self._ends = starts.T * (1 - _WIDER), ends.T * (1 + _WIDER)
        self._known: dict[tuple[Factor, bool], Doubles] = {}

    def least(self, term: Term) -> Doubles:
        """The logarithm of a lower bound on |term|. It may be −∞, and is never +∞."""
        total = np.full(self.count, logarithm(term))
        for factor, exponent in term.powers:
            key = factor, exponent < 0
            if key not in self._known:
                bound = self._factor(*key)
                self._known[key] = np.where(bound < np.inf, bound, -np.inf)
            total += abs(float(exponent)) * self._known[key]
        return total

    def most(self, term: Term) -> Doubles:
        return -self.least(power(term, -1))

    def span(self, term: Term) -> tuple[Doubles, Doubles]:
        if term == ZERO:
            return np.zeros(self.count), np.zeros(self.count)
        return np.exp(np.minimum(self.least(term), 690)), np.exp(self.most(term))

    @cached_property
    def samples(self) -> tuple[Doubles, Doubles]:
        """The least and the greatest whole n ≥ 2; out of order in a box that holds none."""
        low, high = self.span(self.n)
        return np.maximum(np.ceil(low), 2), np.floor(high)

    def _factor(self, factor: Factor, inverse: bool) -> Doubles:
        sign = -1 if inverse else 1
        if factor.kind == "t":
            ends = self._starts if inverse else self._ends
            return np.asarray(-sign * math.log(2) * ends[int(factor.numbers[0])])
        if factor.kind in ("number", "constant"):
            size = (
                logarithm(Term(factor.numbers[0])) if factor.numbers else math.log(getattr(math, factor.name))
            )
            return np.full(self.count, sign * size - _WIDER)
        if factor.kind == "sum":
            logs = [sign * self.least(power(term, sign)) for term in factor.terms]
            return np.asarray(sign * np.logaddexp.reduce(logs))
        if factor.kind == "kernel":
            kind = Shape(*map(int, factor.numbers)), inverse
            self._kernels.setdefault(kind, Kernel(*kind))
            ranges = [end for term in factor.terms for end in self.span(term)]
            return sign * self._kernels[kind].logs(np.array([*ranges, *self.samples]))
        low, high = self.span(factor.terms[0])
        if factor.kind in ("gap", "log"):  # next to 1, the rounding of m would be all that is left of them
            low, high = low * (1 - _ROUNDING), high * (1 + _ROUNDING)
        if factor.kind == "gap":
            return sign * np.log1p(-(low if inverse else high))
        if factor.kind == "log":
            return sign * np.log(np.log(high if inverse else low))
        if factor.kind == "growth":
            j = float(factor.numbers[0])
            at = np.clip(j, np.minimum(low, _LARGEST_EXPONENT), high)
            return np.asarray(at - j * np.log(at) - _WIDER)
        rate: Doubles | float = 1.0
        if factor.kind == "miss":
            (n0, n1), (p0, p1) = self.samples, (low, high)
            low, high = self.span(product(self.n, factor.terms[0]))
            p = np.minimum(np.maximum(p0, low / n1), 1 - 1e-9) if inverse else np.minimum(p1, high / n0)
            rate = np.where(p == 0, 1, -np.log1p(-p) / p)
        size_of_exponent = np.minimum(low, _LARGEST_EXPONENT) if inverse else high
        return np.where(size_of_exponent > _LARGEST_EXPONENT, -np.inf, -sign * rate * size_of_exponent)
