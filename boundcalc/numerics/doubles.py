"""Binomial expectations on NumPy arrays of doubles, at a cost that does not grow with n.

N is a count Bin(n, p), or a sum of independent ones, and each row of an array is one coordinate. The hard
expectation is E[(N + shift)^−power; N > 0], and each row gets one of three methods, chiefly by its mean. A
small mean needs only the first few P(N = k). A very large one allows a Taylor series about the mean. Between
them, 1/x^power is written as a Laplace integral, in which N enters only through E e^(−uN).

Where doubles cannot be trusted, the result is nan or OutOfRange is raised, and the caller turns to balls.
"""

import math
from collections.abc import Iterator, Sequence
from functools import lru_cache
from itertools import accumulate
from operator import mul
from typing import Any, TypeAlias

import numpy as np

from boundcalc.numerics.arithmetic import Arithmetic, Count, OutOfRange, Scalar
from boundcalc.numerics.reals import Real, to_float

Doubles: TypeAlias = np.ndarray[Any, np.dtype[np.float64]]  # numpy.typing is slow to import
Integers: TypeAlias = np.ndarray[Any, np.dtype[np.signedinteger[Any]]]

LARGEST = 1e50
"""The largest input that doubles accept. A larger one could lift an underflowed factor into view."""

# (largest mean, probabilities needed): mean^terms/terms! stays under 1e-15.
_SERIES_TERMS = ((2e-3, 5), (0.04, 8), (0.3, 12), (0.8, 16), (2.0, 22), (8.0, 45))
_INTEGRAL, _MOMENTS = len(_SERIES_TERMS), len(_SERIES_TERMS) + 1  # the methods that follow those series
_SERIES_LARGEST_P = 0.25
_MOMENTS_SMALLEST_MEAN = 3e4

# The trapezoid rule in v, where u = exp(v − exp(−v))/scale. It reaches u·scale = 2700, which
# covers the slow part of the integrand for as long as that part matters (mean < 70).
_STEP = 0.22
_V = _STEP * np.arange(-16, 37)
_NODES = np.exp(_V - np.exp(-_V))
_WEIGHTS = _STEP * _NODES * (1 + np.exp(-_V))
_MOST_CANCELLATION = 100  # `net` gives nan for a sum that is this many times smaller than its terms
FEWEST_TILTED = 4
"""From this many counts on, one integral over them all is quicker than an expectation for each."""
_EPSILON = 2.0**-52
_ROWS = 512  # keeps the rows × nodes work arrays in cache


class DoubleArithmetic(Arithmetic):
    cancelled = False
    """Whether `net` has given nan somewhere, in place of a sum that lost too many digits."""

    def net(self, first: Scalar, second: Scalar) -> Scalar:
        total = first + second
        return self.unless_lost(total, np.abs(first) + np.abs(second))

    def unless_lost(self, value: Scalar, size: Scalar) -> Scalar:
        """The value, or nan where it is far smaller than the `size` of the terms that were rounded."""
        lost = _MOST_CANCELLATION * np.abs(value) < size
        self.cancelled |= bool(np.any(lost))
        return np.where(lost, np.nan, value)

    def number(self, value: Real | int) -> float:
        result = to_float(value)
        if value != 0 and not 1 / LARGEST <= abs(result) <= LARGEST:
            raise OutOfRange
        return result

    def share(self, part: Scalar, rest: Scalar) -> Scalar:
        if np.any(part + rest < 1e-290):
            raise OutOfRange
        return super().share(part, rest)

    def chance(self, count: Count, hits: int) -> Scalar:
        return np.exp(log_chance(count, hits, np.log(count.p) if hits else 0.0))

    def at_least(self, count: Count, hits: int) -> Scalar:
        if hits == 1:
            return -np.expm1(log_chance(count, 0, 0.0))
        from scipy.special import betainc

        if hits > count.trials:
            return np.zeros_like(count.p)
        return betainc(hits, float(count.trials - hits + 1), count.p)

    def mean_damped(self, counts: Sequence[Count], shift: Scalar) -> Scalar:
        if len(counts) < FEWEST_TILTED:
            return super().mean_damped(counts, shift)
        return self.mean_weighted(counts, shift, [1.0] * len(counts))

    def mean_weighted(self, counts: Sequence[Count], shift: Scalar, weights: Sequence[float]) -> Doubles:
        """E[∑ weight_t·N_t/(N + shift)²; N > 0] for the sum N of the counts, in one integral."""
        law = _Tilted(counts, shift)
        means = sum(weight * mean for weight, (mean, _) in zip(weights, law.moments(), strict=True))
        return law.integral(law.transform * means)

    def mean_square_error(
        self, counts: Sequence[Count], shift: Scalar, labels: Sequence[Doubles], target: Doubles
    ) -> Doubles:
        """E[(∑ N_t·label_t/(N + shift) − target)²; N > 0] for the sum N of the counts, in one integral.

        The numerator is (∑ N_t·δ_t − shift·target)² with δ_t = label_t − target. Its mean under the tilted
        law is a square plus a variance, so nothing cancels as N grows.
        """
        law, start = _Tilted(counts, shift), -shift * target
        drift = variance = seen = spread = np.zeros_like(law.transform)
        for label, (mean, own_variance) in zip(labels, law.moments(), strict=True):
            offset = label - target
            drift, seen = drift + offset * mean, seen + mean
            variance, spread = variance + offset**2 * own_variance, spread + abs(offset) * own_variance
        square = law.when_seen * (start + drift) ** 2 + law.unseen * (2 * start + drift) * drift
        # `sensitivity` is, to first order, how far a relative change of 1 in the labels and the target could
        # move the result. Where it dwarfs the result, rounding has spoilt that, and nan is returned.
        size, pull = np.max(np.abs([*labels, target]), axis=0), law.when_seen * shift + law.transform * seen
        sensitivity = (
            abs(start + drift) * pull + law.transform * spread + _EPSILON * size * pull * (shift + seen)
        )
        found = law.integral(square + law.transform * variance)
        return np.asarray(self.unless_lost(found, size * law.integral(sensitivity)))

    def mean_inverse(self, counts: Sequence[Count], shift: Scalar, power: int) -> Scalar:
        """E[(N + shift)^−power; N > 0]. A row's `method` is a row of _SERIES_TERMS, _INTEGRAL or _MOMENTS."""
        live = [count for count in counts if count.trials]
        if not live:
            return np.zeros_like(counts[0].p)
        mean = _added([float(count.trials) * count.p for count in live])
        method, largest = np.zeros(len(mean), np.int8), np.fmax.reduce(mean, initial=0)
        for edge, _ in _SERIES_TERMS:
            if largest > edge:
                method += (mean > edge).view(np.int8)
        for count in live:
            if count.trials * _SERIES_LARGEST_P < _SERIES_TERMS[-1][0]:
                method[count.p > _SERIES_LARGEST_P] = _INTEGRAL
        if largest > _MOMENTS_SMALLEST_MEAN:
            method[mean > _MOMENTS_SMALLEST_MEAN] = _MOMENTS

        def by(which: int, rows: Any) -> Scalar:
            part = [Count(float(count.trials), count.p[rows], count.log_miss[rows]) for count in live]
            offset = shift[rows] if np.ndim(shift) else shift
            if which < _INTEGRAL:
                return _by_probabilities(part, offset, power, *_SERIES_TERMS[which])
            return (_by_integral if which == _INTEGRAL else _by_moments)(part, offset, power)

        # Spare terms cost less than picking rows out, so all rows first get a series that serves most.
        if len(mean) > _ROWS:
            sampled = np.sort(method[::64])
            served = int(sampled[len(sampled) * 3 // 4])
        else:
            served = int(method.max(initial=-1, where=method < _INTEGRAL))
        served = served if served < _INTEGRAL else -1
        result = by(served, slice(None)) if served >= 0 else np.empty_like(mean)
        for which in range(max(served + 1, int(method.min())), int(method.max()) + 1):
            if len(rows := np.flatnonzero(method == which)):
                result[rows] = by(which, rows)
        return result


class _Tilted:
    """Counts under the weight e^(−uN), as nodes × rows arrays, for 1/(N + a)² = ∫ u·e^(−u(N + a)) du.

    Under that weight the counts stay independent and binomial, with the chances pz/(1 − p + pz), z = e^(−u).
    """

    def __init__(self, counts: Sequence[Count], shift: Scalar) -> None:
        self._counts, self._shift = counts, shift
        self._scale = 1 + shift + _added([float(count.trials) * count.p for count in counts])
        self._u = _NODES[:, None] / self._scale
        self._hit, minus_miss = np.exp(-self._u), np.expm1(-self._u)
        log_transform = log_odds = np.zeros_like(self._u)
        for count in (count for count in counts if count.trials):
            log_transform = log_transform + float(count.trials) * np.log1p(count.p * minus_miss)
            log_odds = log_odds + float(count.trials) * np.log1p(count.p * self._hit / np.exp(count.log_miss))
        self.transform = np.exp(log_transform)
        """E e^(−uN)."""
        self.when_seen = self.transform * -np.expm1(-log_odds)
        """E[e^(−uN); N > 0]."""
        self.unseen = np.exp(_added([log_chance(count, 0, 0.0) for count in counts]))

    def moments(self) -> Iterator[tuple[Doubles, Doubles]]:
        """The tilted mean and variance of each count."""
        for count in self._counts:
            hit, miss = count.p * self._hit, np.exp(count.log_miss)
            total = np.maximum(hit + miss, np.finfo(float).tiny)
            mean = float(count.trials) * hit / total
            yield mean, mean * miss / total

    def integral(self, values: Doubles) -> Doubles:
        """∫ u·e^(−ua)·values du."""
        return np.asarray((_WEIGHTS * _NODES) @ (np.exp(-self._u * self._shift) * values) / self._scale**2)


def _added(arrays: Sequence[Any]) -> Any:
    return sum(arrays[1:], arrays[0])  # a start of 0 would cost one more pass


def log_chance(count: Count, hits: int, log_p: Scalar) -> Scalar:
    """log P(N = hits)."""
    misses = count.trials - hits
    if misses < 0:
        return np.full_like(count.log_miss, -np.inf)
    logs = float(misses) * count.log_miss if misses else np.zeros_like(count.log_miss)
    return logs + (math.log(math.comb(count.trials, hits)) + hits * log_p) if hits else logs


def _by_probabilities(counts: list[Count], shift: Scalar, power: int, mean: float, terms: int) -> Scalar:
    """Add P(N = k)/(k + shift)^power for k = 1, …, terms, which is enough for means up to `mean`."""
    odds = [count.p / (1 - count.p) for count in counts]
    none = np.exp(_added([count.trials * count.log_miss for count in counts]))
    if len(counts) <= 2 and counts[0].trials == counts[-1].trials > terms and not np.ndim(shift):
        return none * _by_polynomials(counts[0].trials, odds, shift, power, mean, terms)
    total = np.zeros_like(none)  # all work is in place: new arrays would cost more than the arithmetic
    if len(counts) == 1:
        trials = counts[0].trials
        for k in range(int(min(terms, trials)), 0, -1):
            total += 1 / (k + shift) ** power
            total *= odds[0]
            total *= (trials - k + 1) / k
        return none * total
    # The generating function G satisfies G′ = ∑ trials·odds·G/(1 + odds·z).
    rates = [count.trials * ratio for count, ratio in zip(counts, odds, strict=True)]
    quotients = [none.copy() for _ in counts]
    chance, work = np.empty_like(none), np.empty_like(none)
    for k in range(1, terms + 1):
        np.multiply(rates[0], quotients[0], out=chance)
        for rate, quotient in zip(rates[1:], quotients[1:], strict=True):
            chance += np.multiply(rate, quotient, out=work)
        chance *= 1 / k
        total += np.multiply(chance, 1 / (k + shift) ** power, out=work)
        for ratio, quotient in zip(odds, quotients, strict=True):
            quotient *= ratio
            np.subtract(chance, quotient, out=quotient)
    return total


def _by_polynomials(
    trials: float, odds: list[Doubles], shift: float, power: int, mean: float, terms: int
) -> Scalar:
    """The sum of `_by_probabilities` over P(N = 0), for one or two counts of n trials, by Horner's rule.

    With x and y the odds, P(N = m)/P(N = 0) is the sum of C(n, j)·C(n − j, k)·(xy)^j (x + y)^k over
    k + 2j = m. Here j counts the trials in which both hit, which are rare if n is large.
    """
    either, lasts = trials * _added(odds), [terms]
    if len(odds) == 2:
        both = trials * odds[0] * odds[1]
        # Relative to the sum, the part for j is under 1000·min(x, y)·(n·xy)^(j − 1), so it needs fewer terms.
        size, rarity = 1e3 * float(np.max(np.minimum(*odds))), float(np.max(both))
        while (most := terms - 2 * len(lasts)) >= 0 and not size < 1e-15:
            enough = (k for k in range(most) if size * mean ** (k + 1) / math.factorial(k + 1) < 1e-15)
            lasts.append(next(enough, most))
            size *= rarity
    total: Scalar = None
    for j, last in reversed(list(enumerate(lasts))):
        top, *others = _coefficients(trials, shift, power, last, j)
        part: Scalar = top
        for coefficient in others:
            part *= either  # in place from the second time on
            part += coefficient
        total = part if total is None else part + total * both
    return total


@lru_cache(maxsize=256)
def _coefficients(trials: float, shift: float, power: int, last: int, j: int) -> list[float]:
    """The coefficients of (n·xy)^j (n·(x + y))^k in `_by_polynomials`, from k = last down."""
    # n!/((n − m)!·n^m) for m = 0, 1, …
    shares = list(accumulate((1 - m / trials for m in range(last + j)), mul, initial=1.0))
    return [
        shares[j + k] / (math.factorial(j) * math.factorial(k)) / (k + 2 * j + shift) ** power if j + k else 0
        for k in range(last, -1, -1)
    ]


def _by_integral(counts: list[Count], shift: Scalar, power: int) -> Doubles:
    """E[(N + shift)^−power; N > 0] as ∫₀^∞ u^(power−1) e^(−shift·u) (E e^(−uN) − P(N = 0)) du.

    This is the Laplace transform of 1/x^power for power 1 or 2, and E e^(−uN) = Π (1 − p + p·e^(−u))ⁿ.
    """
    shift = np.broadcast_to(shift, counts[0].p.shape)
    scale = sum(count.trials * count.p for count in counts) + shift
    weights = _WEIGHTS * _NODES ** (power - 1)
    result = np.empty_like(scale)
    for start in range(0, len(scale), _ROWS):
        rows = slice(start, start + _ROWS)
        minus_u = np.multiply.outer(-1 / scale[rows], _NODES)
        minus_hit = np.expm1(minus_u)
        transform = np.exp(sum(c.trials * np.log1p(c.p[rows, None] * minus_hit) for c in counts))
        # Not log_miss: the same rounding as above makes the difference vanish exactly for large u.
        transform -= np.exp(sum(c.trials * np.log1p(-c.p[rows, None]) for c in counts))
        if shift[rows].any():
            transform *= np.exp(minus_u * shift[rows, None])
        result[rows] = np.einsum("ij,j->i", transform, weights)
    return np.asarray(result / scale**power)


def _by_moments(counts: list[Count], shift: Scalar, power: int) -> Scalar:
    """E[(N + shift)^−power] from the Taylor series about the mean, up to the sixth central moment.

    k2, k3 and k4 are the cumulants of N/(mean + shift). What is left out is of relative order mean^−4.
    """
    centre = shift + sum(count.trials * count.p for count in counts)
    k2 = k3 = k4 = 0.0
    for trials, p, _ in counts:
        variance = trials * p * (1 - p)
        k2, k3, k4 = k2 + variance, k3 + variance * (1 - 2 * p), k4 + variance * (1 - 6 * p * (1 - p))
    k2, k3, k4 = k2 / centre / centre, k3 / centre / centre / centre, k4 / centre**2 / centre**2
    signed_moments = {2: k2, 3: -k3, 4: k4 + 3 * k2**2, 5: -10 * k2 * k3, 6: 15 * k2**3}
    series = sum(moment * (order + 1) ** (power - 1) for order, moment in signed_moments.items())
    return (1 + series) / centre**power
