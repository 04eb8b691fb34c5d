"""Binomial expectations as n → ∞. A count's mean tends to 0, to a constant or to ∞."""

import math
from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from boundcalc.asymptotics.leading_terms import UNKNOWN, Leading, exponential, leading, vanishing
from boundcalc.asymptotics.orders import INDEX, Underivable, require_constants, sign
from boundcalc.asymptotics.series import Series
from boundcalc.numerics.arithmetic import Arithmetic, Count, Scalar
from boundcalc.numerics.doubles import DoubleArithmetic
from boundcalc.numerics.reals import to_float

_DOUBLES = DoubleArithmetic()
_POISSON_TRIALS = 10**100
"""A binomial with this many trials is its Poisson limit, to a double."""


def trend(value: Scalar) -> int:
    """−1, 0 or 1 as a mean or a shift tends to 0, to a constant or to ∞, alike over all of its indices."""
    if not isinstance(value, Leading):
        return 0 if value else -1
    found, steady = value.judged()
    if not steady:
        raise Underivable("n times a spectrum stays near 1 over a long range of coordinates")
    return found


class LimitingArithmetic(Arithmetic):
    """Leading terms of expectations of N ~ Bin(trials, p), by the limit of the mean m = trials·p.

                            m → 0           m → ∞
    P(N = k)                m^k/k!          (1 − p)^trials · m^k/k!
    E[(N + a)^−j; N > 0]    m/(1 + a)^j     (m + a)^−j

    If m has a limit in between, N is a Poisson count, or a binomial one if the trials are fixed, and
    doubles give the value. A count's `trials` is a Series. (1 − p)^trials needs more than the leading term
    of p, so `log_miss` holds p itself as a Series, or None if p varies with i.
    `geometric` says whether some vector of the sum has a factor r^i. places.py explains zones.
    """

    def __init__(self, geometric: bool) -> None:
        self.geometric = geometric

    def number(self, value: Series | int) -> Scalar:
        return leading(Series.of(value))

    def chance(self, count: Count, hits: int) -> Scalar:
        mean = self._mean(count)
        size = trend(mean)
        if size == 0 and (hits or count.log_miss is None):
            return Leading(_DOUBLES.chance(self._limit(count), hits))
        unseen = 1 if size < 0 else self._unseen(count, mean)
        return unseen * self._single_term(mean, hits) if hits else unseen

    def at_least(self, count: Count, hits: int) -> Scalar:
        mean = self._mean(count)
        if size := trend(mean):
            return 1 if size > 0 else self._single_term(mean, hits)
        return Leading(_DOUBLES.at_least(self._limit(count), hits))

    def mean_inverse(self, counts: Sequence[Count], shift: Scalar, power: int) -> Scalar:
        mean: Scalar = sum(map(self._mean, counts))
        if size := trend(mean):
            return 1 / (mean + shift) ** power if size > 0 else mean / (1 + shift) ** power
        if (shift_trend := trend(shift)) > 0:
            return self._seen(counts) / shift**power
        offset = 0.0 if shift_trend < 0 else shift.factor if isinstance(shift, Leading) else float(shift)
        present = [count for count in counts if not trend(self._mean(count))]
        rows = np.broadcast(offset, mean.factor, [0]).shape
        limits = [self._limit(count, rows) for count in present]
        return Leading(_DOUBLES.mean_inverse(limits, np.broadcast_to(offset, rows), power))

    def _seen(self, counts: Sequence[Count]) -> Scalar:
        """P(N > 0) for the sum N of the counts, split by the first count that is not 0."""
        first, *others = counts
        seen = self.at_least(first, 1)
        return seen + self.chance(first, 0) * self._seen(others) if others else seen

    def _mean(self, count: Count) -> Scalar:
        return leading(count.trials) * count.p

    def _single_term(self, mean: Scalar, hits: int) -> Scalar:
        """m^hits/hits!."""
        if not mean:
            return 0
        inverse_factorial = math.exp(-math.lgamma(hits + 1))
        return mean**hits * (inverse_factorial or UNKNOWN)  # it underflows past 170!

    def _limit(self, count: Count, rows: tuple[int, ...] = (1,)) -> Count:
        """The same count in doubles, where its mean is of order 1."""
        trials = _POISSON_TRIALS if count.trials.constant is None else int(to_float(count.trials.constant))
        p = np.minimum(self._mean(count).factor / float(trials), 1.0) * np.ones(rows)
        return Count(trials, p, np.log1p(-p))

    def _unseen(self, count: Count, mean: Leading) -> Scalar:
        """(1 − p)^trials, for a mean that does not tend to 0."""
        if count.log_miss is not None:
            miss = Series.of(1) - count.log_miss
            if miss.is_zero:
                return 0
            unseen = exponential(count.trials * miss.log())
            if not (unseen.decay or unseen.faded) and unseen.order.trend:
                require_constants()  # (1 − p)^trials is n^−c where the mean is c·log n
            return unseen
        if mean.zone:
            # exp(−m) is negligible inside a zone, beside its value at the end where m is least.
            # But r^i·exp(−m) peaks where m ≍ i. Comparing the two raises Crossing, which cuts the zone there.
            if self.geometric and not sign(mean.shape.exponents[0]):
                (mean / Leading(shape=INDEX)).judged()
            return 0
        if not count.p.trend:
            p = np.minimum(count.p.factor, 1.0)
            mean = replace(mean, factor=mean.factor * np.where(p > 0, -np.log1p(-p) / p, 1.0))
        return vanishing(mean)
