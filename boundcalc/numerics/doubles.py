"""Binomial expectations on NumPy arrays of doubles, at a cost that does not grow with n.

In the one-hot design, a coordinate of chance p is seen N ~ Bin(n, p) times among n samples, and the risk
there is made of expectations over N. Here N is such a `Count`, or a sum of independent ones, and each row of
an array is one coordinate. E[X; N > 0] means the mean of X·1{N > 0}.

The hard expectation is E[(N + shift)^−power; N > 0], where the shift is 0 or a penalty such as nγ. Each row
gets one of three methods, chiefly by the mean of N:

- A small mean needs only the first few P(N = k): `_by_probabilities`.
- A very large one allows a Taylor series about the mean: `_by_moments`.
- Between them, 1/x^power is written as a Laplace integral, in which N enters only through E e^(−uN):
  `_by_integral`.

Where doubles cannot be trusted, the result is nan or OutOfRange is raised, and the caller turns to balls.
"""

import math
from collections.abc import Iterator, Sequence
from functools import lru_cache
from itertools import accumulate
from operator import mul
from typing import Any, NamedTuple, TypeAlias

import numpy as np

from boundcalc.numerics.arithmetic import Arithmetic, Count, OutOfRange, Scalar
from boundcalc.numerics.reals import Real, to_float

Doubles: TypeAlias = np.ndarray[Any, np.dtype[np.float64]]  # numpy.typing is slow to import
Integers: TypeAlias = np.ndarray[Any, np.dtype[np.signedinteger[Any]]]

LARGEST = 1e50
"""The largest input that doubles accept. A larger one could lift an underflowed factor into view."""

SMALLEST = 1e-290
"""A smaller double is so near underflow that it may have lost digits."""

FEWEST_TILTED = 4
"""From this many counts on, one integral for all (`_Tilted`) is quicker than an expectation for each."""


class _Series(NamedTuple):
    """For means up to `largest_mean`, P(N = 1), …, P(N = terms) are enough: mean^terms/terms! < 4e-15."""

    largest_mean: float
    terms: int


_SERIES = (
    _Series(2e-3, 5),
    _Series(0.04, 8),
    _Series(0.3, 12),
    _Series(0.8, 16),
    _Series(2.0, 22),
    _Series(8.0, 45),
)
_INTEGRAL, _MOMENTS = len(_SERIES), len(_SERIES) + 1  # methods are numbered: the series, and then these two
_SERIES_LARGEST_P = 0.25  # the series are in the odds p/(1 − p), and lose digits where those are large
# A long series takes many NumPy calls, so a few rows are quicker by the integral. Past this series the mean
# is large enough that the integral loses at most two bits when it subtracts P(N = 0).
_LAST_SHORT_SERIES, _FEW_ROWS = 2, 128
_MOMENTS_SMALLEST_MEAN = 3e4  # the Taylor series errs by about mean^−4, which is then below rounding
_NEGLIGIBLE = 1e-15  # the relative size at which a series is cut off

# ∫₀^∞ f(u) du ≈ ∑ _WEIGHTS·f(_NODES/scale)/scale, where the scale is about mean + shift. This is the
# trapezoid rule in v for u·scale = exp(v − exp(−v)). It reaches u·scale = 2700, which covers the slow part
# of the integrand for as long as that part matters (mean < 70).
_STEP = 0.22
_V = _STEP * np.arange(-16, 37)
_NODES = np.exp(_V - np.exp(-_V))
_WEIGHTS = _STEP * _NODES * (1 + np.exp(-_V))

_MOST_CANCELLATION = 100  # a sum may be this many times smaller than its terms, and so lose two digits
_EPSILON = 2.0**-52  # the spacing of doubles at 1
_ROWS = 512  # keeps the rows × nodes work arrays in cache
_SAMPLING_STEP = 64  # of a long array, every so many rows are looked at to choose a series


class DoubleArithmetic(Arithmetic):
    """The operations that `Arithmetic` defines, on arrays with one row for each coordinate."""

    cancelled = False
    """Whether `net` has given nan somewhere, in place of a sum that lost too many digits."""

    def net(self, first: Scalar, second: Scalar) -> Scalar:
        return self.unless_lost(first + second, np.abs(first) + np.abs(second))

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
        if np.any(part + rest < SMALLEST):
            raise OutOfRange
        return super().share(part, rest)

    def chance(self, count: Count, hits: int) -> Scalar:
        """P(N = hits)."""
        return np.exp(log_chance(count, hits, np.log(count.p) if hits else 0.0))

    def at_least(self, count: Count, hits: int) -> Scalar:
        """P(N ≥ hits), which is the regularised incomplete beta function I_p(hits, n − hits + 1)."""
        if hits == 1:
            return -np.expm1(_log_unseen(count))
        from scipy.special import betainc

        if hits > count.trials:
            return np.zeros_like(count.p)
        return betainc(hits, float(count.trials - hits + 1), count.p)

    def mean_damped(self, counts: Sequence[Count], shift: Scalar) -> Scalar:
        """E[N/(N + shift)²]."""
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

        This is the squared error of a fit that averages the labels of all tasks, under a penalty `shift`.
        Over the denominator (N + shift)² stands (start + ∑ N_t·δ_t)², with start = −shift·target and
        δ_t = label_t − target. Under the tilted law, ∑ N_t·δ_t has a mean `drift` and a `variance`, so the
        numerator has the mean (start + drift)² + variance. From that, N = 0 takes away P(N = 0)·start²,
        which is done by algebra, so that nothing cancels as N grows.
        """
        law, start = _Tilted(counts, shift), -shift * target
        drift = variance = seen = spread = np.zeros_like(law.transform)
        for label, (own_mean, own_variance) in zip(labels, law.moments(), strict=True):
            delta = label - target
            drift = drift + delta * own_mean
            variance = variance + delta**2 * own_variance
            seen = seen + own_mean
            spread = spread + abs(delta) * own_variance
        square = law.when_seen * (start + drift) ** 2 + law.unseen * (2 * start + drift) * drift
        found = law.integral(square + law.transform * variance)
        # The labels and the target are rounded. If each moves by ε·size, start + drift moves by about
        # ε·size·(shift + seen) and the variance by ε·size·spread. So the result moves by about
        # ε·size·∫ sensitivity, whose last part is of second order. Where that is too much, nan is returned.
        size = np.max(np.abs([*labels, target]), axis=0)
        pull = law.when_seen * shift + law.transform * seen
        sensitivity = (
            abs(start + drift) * pull + law.transform * spread + _EPSILON * size * pull * (shift + seen)
        )
        return np.asarray(self.unless_lost(found, size * law.integral(sensitivity)))

    def mean_inverse(self, counts: Sequence[Count], shift: Scalar, power: int) -> Scalar:
        """E[(N + shift)^−power; N > 0], for power 1 or 2."""
        live = [count for count in counts if count.trials]
        if not live:
            return np.zeros_like(counts[0].p)

        def by(method: int, rows: Any) -> Scalar:
            part = [Count(float(count.trials), count.p[rows], count.log_miss[rows]) for count in live]
            own_shift = shift[rows] if np.ndim(shift) else shift
            if method < _INTEGRAL:
                return _by_probabilities(part, own_shift, power, _SERIES[method])
            return (_by_integral if method == _INTEGRAL else _by_moments)(part, own_shift, power)

        # Spare terms cost less than picking rows out, so all rows first get a series that serves most.
        methods = _methods(live)
        common = _common_series(methods)
        if common is None:
            result, first_left = np.empty(len(methods)), int(methods.min())
        else:
            result, first_left = by(common, slice(None)), common + 1
        for method in range(first_left, int(methods.max()) + 1):
            if len(rows := np.flatnonzero(methods == method)):
                result[rows] = by(method, rows)
        return result


def _mean(counts: Sequence[Count]) -> Any:
    return _added([float(count.trials) * count.p for count in counts])


def _methods(counts: Sequence[Count]) -> Integers:
    """The number of the cheapest accurate method for each row. Tests that no row can meet are skipped."""
    mean = _mean(counts)
    methods, largest = np.zeros(len(mean), np.int8), np.fmax.reduce(mean, initial=0)
    for series in _SERIES:
        if largest > series.largest_mean:
            methods += (mean > series.largest_mean).view(np.int8)
    for count in counts:
        if count.trials * _SERIES_LARGEST_P < _SERIES[-1].largest_mean:
            methods[count.p > _SERIES_LARGEST_P] = _INTEGRAL
    if largest > _MOMENTS_SMALLEST_MEAN:
        methods[mean > _MOMENTS_SMALLEST_MEAN] = _MOMENTS
    needs_long_series = (methods > _LAST_SHORT_SERIES) & (methods < _INTEGRAL)
    if np.count_nonzero(needs_long_series) <= _FEW_ROWS:
        methods[needs_long_series] = _INTEGRAL
    return methods


def _common_series(methods: Integers) -> int | None:
    """A series that serves three quarters of the rows, or if they are few, the longest that any needs."""
    if len(methods) > _ROWS:
        sampled = np.sort(methods[::_SAMPLING_STEP])
        common = int(sampled[len(sampled) * 3 // 4])
    else:
        common = int(methods.max(initial=-1, where=methods < _INTEGRAL))
    return common if 0 <= common < _INTEGRAL else None


class _Tilted:
    """Counts under the weight e^(−uN), as nodes × rows arrays, for 1/(N + a)² = ∫ u·e^(−u(N + a)) du.

    Here a is the shift. The *tilted law* gives each outcome its chance times e^(−uN)/E e^(−uN). Under it the
    counts stay independent and binomial, with the chances pz/(1 − p + pz) for z = e^(−u). So
    E[X/(N + a)²] = ∫ u·e^(−ua)·E e^(−uN)·(the tilted mean of X) du, which is easy for a polynomial X.
    """

    def __init__(self, counts: Sequence[Count], shift: Scalar) -> None:
        self._counts, self._shift = counts, shift
        self._scale = 1 + shift + _mean(counts)
        self._u = _NODES[:, None] / self._scale
        self._z, z_minus_1 = np.exp(-self._u), np.expm1(-self._u)
        log_transform = log_ratio = np.zeros_like(self._u)  # the ratio is E e^(−uN)/P(N = 0)
        for count in (count for count in counts if count.trials):
            log_transform = log_transform + float(count.trials) * np.log1p(count.p * z_minus_1)
            log_ratio = log_ratio + float(count.trials) * np.log1p(count.p * self._z / np.exp(count.log_miss))
        self.transform = np.exp(log_transform)
        """E e^(−uN)."""
        self.when_seen = self.transform * -np.expm1(-log_ratio)
        """E[e^(−uN); N > 0]."""
        self.unseen = np.exp(_added([_log_unseen(count) for count in counts]))
        """P(N = 0)."""

    def moments(self) -> Iterator[tuple[Doubles, Doubles]]:
        """The tilted mean and variance of each count."""
        for count in self._counts:
            hit, miss = count.p * self._z, np.exp(count.log_miss)
            total = np.maximum(hit + miss, np.finfo(float).tiny)
            mean = float(count.trials) * hit / total
            yield mean, mean * miss / total

    def integral(self, values: Doubles) -> Doubles:
        """∫ u·e^(−ua)·values du."""
        return np.asarray((_WEIGHTS * _NODES) @ (np.exp(-self._u * self._shift) * values) / self._scale**2)


def _added(arrays: Sequence[Any]) -> Any:
    return sum(arrays[1:], arrays[0])  # a start of 0 would cost one more pass


def log_chance(count: Count, hits: int, log_p: Scalar) -> Scalar:
    """log P(N = hits) = log C(n, hits) + hits·log p + (n − hits)·log(1 − p), with 0·log 0 = 0."""
    misses = count.trials - hits
    if misses < 0:
        return np.full_like(count.log_miss, -np.inf)
    logs = float(misses) * count.log_miss if misses else np.zeros_like(count.log_miss)
    return logs + (math.log(math.comb(count.trials, hits)) + hits * log_p) if hits else logs


def _log_unseen(count: Count) -> Scalar:
    return log_chance(count, hits=0, log_p=0.0)


def _by_probabilities(counts: list[Count], shift: Scalar, power: int, series: _Series) -> Scalar:
    """∑ P(N = k)/(k + shift)^power over k = 1, …, series.terms.

    With the odds x = p/(1 − p), P(N = k) is the coefficient of z^k in G(z) = P(N = 0)·Π (1 + xz)ⁿ. The three
    cases differ only in speed. All work is in place, as new arrays would cost more than the arithmetic.
    """
    odds = [count.p / (1 - count.p) for count in counts]
    unseen = np.exp(_added([count.trials * count.log_miss for count in counts]))
    trials = counts[0].trials
    if len(counts) <= 2 and trials == counts[-1].trials > series.terms and not np.ndim(shift):
        return unseen * _by_polynomials(trials, odds, shift, power, series)
    total = np.zeros_like(unseen)
    if len(counts) == 1:  # Horner's rule, with P(N = k)/P(N = k − 1) = x·(n − k + 1)/k
        for k in range(int(min(series.terms, trials)), 0, -1):
            total += 1 / (k + shift) ** power
            total *= odds[0]
            total *= (trials - k + 1) / k
        return unseen * total
    # G′ = ∑ n·x·Q for the quotients Q = G/(1 + xz), one for each count. Comparing coefficients gives
    # k·P(N = k) = ∑ n·x·Q_(k−1), and Q_k = P(N = k) − x·Q_(k−1).
    rates = [count.trials * x for count, x in zip(counts, odds, strict=True)]
    quotients = [unseen.copy() for _ in counts]
    chance, work = np.empty_like(unseen), np.empty_like(unseen)
    for k in range(1, series.terms + 1):
        np.multiply(rates[0], quotients[0], out=chance)
        for rate, quotient in zip(rates[1:], quotients[1:], strict=True):
            chance += np.multiply(rate, quotient, out=work)
        chance *= 1 / k
        total += np.multiply(chance, 1 / (k + shift) ** power, out=work)
        for x, quotient in zip(odds, quotients, strict=True):
            quotient *= x
            np.subtract(chance, quotient, out=quotient)
    return total


def _by_polynomials(trials: float, odds: list[Doubles], shift: float, power: int, series: _Series) -> Scalar:
    """The sum of `_by_probabilities` divided by P(N = 0), for one or two counts of n trials each.

    With x and y the odds, G(z)/P(N = 0) = (1 + (x + y)z + xy·z²)ⁿ. So P(N = m)/P(N = 0) is the sum of
    C(n, j)·C(n − j, k)·(xy)^j (x + y)^k over k + 2j = m. Here j counts the trials in which both hit, which
    are rare if n is large. The whole sum is a polynomial in n·(x + y) and n·xy, taken by Horner's rule.
    """
    either, degrees = trials * _added(odds), [series.terms]  # degrees[j] is the last k that goes with j
    if len(odds) == 2:
        both = trials * odds[0] * odds[1]
        # Relative to the sum, the part for j is under 1000·min(x, y)·(n·xy)^(j − 1), so it needs fewer terms.
        size, rarity = 1e3 * float(np.max(np.minimum(*odds))), float(np.max(both))
        while (most := series.terms - 2 * len(degrees)) >= 0 and not size < _NEGLIGIBLE:
            left_out = (size * series.largest_mean ** (k + 1) / math.factorial(k + 1) for k in range(most))
            degrees.append(next((k for k, rest in enumerate(left_out) if rest < _NEGLIGIBLE), most))
            size *= rarity
    total: Scalar = None
    for j, degree in reversed(list(enumerate(degrees))):
        top, *others = _coefficients(trials, shift, power, degree, j)
        part: Scalar = top
        for coefficient in others:
            part *= either  # in place from the second time on
            part += coefficient
        total = part if total is None else part + total * both
    return total


@lru_cache(maxsize=256)
def _coefficients(trials: float, shift: float, power: int, degree: int, j: int) -> list[float]:
    """The coefficients of (n·xy)^j (n·(x + y))^k in `_by_polynomials`, from k = degree down to 0."""
    # n!/((n − m)!·n^m) for m = 0, 1, …
    shares = list(accumulate((1 - m / trials for m in range(degree + j)), mul, initial=1.0))
    return [
        shares[j + k] / (math.factorial(j) * math.factorial(k)) / (k + 2 * j + shift) ** power if j + k else 0
        for k in range(degree, -1, -1)
    ]


def _by_integral(counts: list[Count], shift: Scalar, power: int) -> Doubles:
    """E[(N + shift)^−power; N > 0] as ∫₀^∞ u^(power−1) e^(−shift·u) (E e^(−uN) − P(N = 0)) du.

    This is the Laplace transform of 1/x^power for power 1 or 2, and E e^(−uN) = Π (1 − p + p·e^(−u))ⁿ.
    """
    shift = np.broadcast_to(shift, counts[0].p.shape)
    scale = _mean(counts) + shift
    weights = _WEIGHTS * _NODES ** (power - 1)
    result = np.empty_like(scale)
    for start in range(0, len(scale), _ROWS):
        rows = slice(start, start + _ROWS)
        minus_u = np.multiply.outer(-1 / scale[rows], _NODES)
        z_minus_1 = np.expm1(minus_u)
        transform = np.exp(sum(c.trials * np.log1p(c.p[rows, None] * z_minus_1) for c in counts))
        # Not log_miss: the same rounding as above makes the difference vanish exactly for large u.
        transform -= np.exp(sum(c.trials * np.log1p(-c.p[rows, None]) for c in counts))
        if shift[rows].any():
            transform *= np.exp(minus_u * shift[rows, None])
        result[rows] = np.einsum("ij,j->i", transform, weights)
    return np.asarray(result / scale**power)


def _by_moments(counts: list[Count], shift: Scalar, power: int) -> Scalar:
    """E[(N + shift)^−power] from the Taylor series about the mean, up to the sixth central moment.

    With centre = mean + shift and x = (N − mean)/centre, it is centre^−power·∑_m (m + 1)^(power−1)·E(−x)^m.
    The moments of x are written by its cumulants k2, k3 and k4, which add over the counts. What is left out
    is of relative order mean^−4, and P(N = 0) is far smaller still.
    """
    centre = shift + _mean(counts)
    k2 = k3 = k4 = 0.0
    for trials, p, _ in counts:
        variance = trials * p * (1 - p)
        k2, k3, k4 = k2 + variance, k3 + variance * (1 - 2 * p), k4 + variance * (1 - 6 * p * (1 - p))
    k2, k3, k4 = k2 / centre / centre, k3 / centre / centre / centre, k4 / centre**2 / centre**2
    signed_moments = {2: k2, 3: -k3, 4: k4 + 3 * k2**2, 5: -10 * k2 * k3, 6: 15 * k2**3}
    series = sum(moment * (order + 1) ** (power - 1) for order, moment in signed_moments.items())
    return (1 + series) / centre**power
