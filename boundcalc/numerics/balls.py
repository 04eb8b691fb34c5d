"""Expectations of binomial counts in Arb balls, and the arithmetic that applies them to arrays.

These give every digit that `--digits` proves. A *ball* is a midpoint and a radius that enclose a real number,
and every truncation here is added to the radius by `widen`. N is how often a coordinate is seen: a `Count`
Bin(n, p), or a sum of independent ones. The *odds* of a count are p/(1 − p), and its `log_miss` is
log(1 − p), or None where p cannot be told from 1. E[X; N > 0] means the mean of X·1{N > 0}.

The hard expectation is E[(N + shift)^−power; N > 0], where the shift is 0 or a penalty such as nγ. For a
large mean it is expanded in the central moments of N. Otherwise P(N = k) is summed up to a `last` k, and
Chernoff's bound covers the rest. Several routines take that same sum, each quickest for its own kind of
count, and `_partial_sum` chooses among them. Their tables are cached, with the precision in the key.
"""

import math
import operator
from collections.abc import Callable, Sequence
from functools import lru_cache, reduce
from itertools import accumulate, repeat
from typing import Any

import numpy as np
from flint import arb, arb_poly, arb_series, ctx

from boundcalc.numerics.arithmetic import Arithmetic, Count, Scalar
from boundcalc.numerics.reals import DOUBLE_BITS, Ball, Real, ball, precision, series_length, widen

_ROUNDING_BITS = 40  # of the working precision, these go to rounding, so no series is followed into them
_SQUARED_TRIALS = 2**12  # up to here (1 − p)ⁿ is quicker by squaring than by exp, and loses under 12 bits
_REMEMBERED = 1 << 16  # the most answers that are kept before the store is emptied
_COSTLY_BITS = 500  # from this precision on, an exponential costs more than remembering it

# The next limits only choose between routines that give the same value, so they trade time and not truth.
_SMALL_P = 0.5  # below this the odds are under 1, and a series in them does not widen its balls
_RARE_MEAN, _MANY_TRIALS, _FEW_COINCIDENCES = 10, 1000, 10  # where `_by_coincidences` is used
_QUOTIENTS_P, _QUOTIENTS_WIDENING = 0.25, 5  # the largest p and n·p² for the short way of `_chances_of_sum`
_STEPS_PER_OCTAVE = 8  # means are rounded up to this grid, so that neighbouring coordinates share tables
_MEAN_PER_NAT = 6  # moments are used once the mean is this many times the log of the accuracy that is wanted


def _mean(counts: Sequence[Count]) -> Ball:
    first = counts[0].p * counts[0].trials
    return first + _mean(counts[1:]) if len(counts) > 1 else first


def _odds(count: Count) -> Ball:
    return count.p / (1 - count.p)


def at_least(counts: Sequence[Count], hits: int) -> Ball:
    """P(N ≥ hits), from whichever side does not cancel."""
    (count,), mean = counts, _mean(counts)
    if mean > hits:
        return 1 - sum(_chances(count, hits - 1))
    last = hits + _last_needed(mean + hits)
    return widen(sum(_chances(count, last)[hits:], arb(0)), _chance_beyond(mean, count.trials, last))


def mean_inverse(counts: Sequence[Count], shift: Ball, power: int) -> Ball:
    """E[(N + shift)^−power; N > 0]: from moments if the mean is large, else from P(N = 1), …, P(N = last).

    What that sum leaves out is at most P(N > last)/(last + shift)^power.
    """
    live = [count for count in counts if count.trials and not count.p.is_zero()]
    if not live:
        return arb(0)
    trials, mean = sum(count.trials for count in live), _mean(live)
    if len(live) > 1 and all(count.log_miss is live[0].log_miss is not None for count in live):
        live = [live[0]._replace(trials=trials)]  # counts with the very same p add up to one binomial
    if not mean.is_finite():
        return arb.nan()
    if order := _moments_needed(float(mean)):
        return _by_moments(live, mean, shift, power, order)
    last = min(_last_needed(mean), trials)
    left_out = _chance_beyond(mean, trials, last) / (last + shift) ** power
    return widen(_partial_sum(live, mean, shift, power, last), left_out)


def _partial_sum(counts: Sequence[Count], mean: Ball, shift: Ball, power: int, last: int) -> Ball:
    """∑ P(N = k)/(k + shift)^power over k = 1, …, last. The branches differ only in speed.

    With an integer shift, one count gives a polynomial in its odds. Two counts of n trials go by the trials
    in which both hit, if those are few, or else by a recurrence. Any other case lists the chances.
    """
    first = counts[0]
    if isinstance(shift, int):
        if len(counts) == 1 and first.p < _SMALL_P:
            numerator, denominator = _in_odds(first.trials, shift, power, last, ctx.prec)
            return chance_of(first, 0) * numerator(_odds(first)) / denominator
        if len(counts) == 2 and first.trials == counts[1].trials:
            if mean < _RARE_MEAN and first.trials > _MANY_TRIALS:
                most = _last_needed(first.p * counts[1].p * first.trials)
                if most <= _FEW_COINCIDENCES:
                    return _by_coincidences(counts, shift, power, last, most)
            if _is_rare_pair(counts, last):
                return _by_recurrence(counts, shift, power, last)
    chances = (_chances(first, last) if len(counts) == 1 else _chances_of_sum(counts, last))[1:]
    if isinstance(shift, int):
        return sum(map(operator.mul, chances, _inverses(shift, power, last, ctx.prec)), arb(0))
    return sum(map(operator.truediv, chances, [(k + shift) ** power for k in range(1, last + 1)]), arb(0))


def _by_coincidences(counts: Sequence[Count], shift: int, power: int, last: int, most: int) -> Ball:
    """The part N ≤ last of E[(N + shift)^−power; N > 0], for two counts of n trials each.

    With x and y the odds, N has the generating function P(N = 0)·(1 + (x + y)z + xy·z²)ⁿ. Its j-th term in
    xy is the case that both hit in j trials, and is a polynomial in x + y. Those past `most` are bounded.
    """
    first, second = counts
    x, y = map(_odds, counts)
    either = x + y
    parts = [part(either) for part in _in_two_odds(first.trials, shift, power, last, most, ctx.prec)]
    left_out = _chance_beyond(first.p * second.p * first.trials, first.trials, most)
    return widen(arb_poly(parts)(x * y) * chance_of(first, 0) * chance_of(second, 0), left_out)


def _is_rare_pair(counts: Sequence[Count], last: int) -> bool:
    """Whether these are two counts for which the recurrence of `_chances_of_pair` has positive terms."""
    return len(counts) == 2 and all(count.p < _SMALL_P and 2 * last <= count.trials for count in counts)


def _by_recurrence(counts: Sequence[Count], shift: int, power: int, last: int) -> Ball:
    """The part N ≤ last of E[(N + shift)^−power; N > 0], as in `_by_coincidences`, however often both hit.

    By `_chances_of_pair`, P(N = k) = P(N = 0)·C(n, k)·u_k, where u_k = (x + y)·u_(k−1) + xy·g_k·u_(k−2)
    and g_k = (2n − k + 2)(k − 1)/((n − k + 1)(n − k + 2)). Clenshaw's method adds the weighted u_k from the
    last one down, without forming them.
    """
    x, y = map(_odds, counts)
    either, both, total, after = x + y, x * y, arb(0), arb(0)
    for weight, g in _recurrence(counts[0].trials, shift, power, last, ctx.prec):
        total, after = weight + either * total + both * g * after, total
    return total * chance_of(counts[0], 0) * chance_of(counts[1], 0)


def inverse_square_and_damped(counts: Sequence[Count], shift: Ball) -> tuple[Ball, Ball]:
    """E[1/(N + shift)²; N > 0] and E[N/(N + shift)²], which a regularised step needs together.

    They are P(N = 0) times f(z) and z·f′(z), where f(z) = ∑ C(n, k) z^k/(k + shift)² and z = p/(1 − p).
    Where that series does not serve, E[N·g(N)] = mean·E g(N′ + 1) is used, where N′ has one trial fewer.
    """
    (count,), mean = counts, _mean(counts)
    if not 0 < count.p < _SMALL_P or _moments_needed(float(mean)):
        fewer = count._replace(trials=count.trials - 1)
        biased = chance_of(fewer, 0) / (shift + 1) ** 2 + mean_inverse([fewer], shift + 1, 2)
        return mean_inverse(counts, shift, 2), mean * biased
    last = min(_last_needed(mean) + 1, count.trials)
    shifted = list(accumulate(repeat(arb(1), last), initial=shift))[1:]
    ways = _ways(count.trials, last, ctx.prec)[1:]
    series = arb_poly([0, *map(operator.truediv, ways, map(operator.mul, shifted, shifted))])
    none, odds = chance_of(count, 0), _odds(count)
    # E[N; N > last] = mean·P(N′ ≥ last)
    left_out = _chance_beyond(mean, count.trials - 1, last - 1) / (last + shift) ** 2
    return (
        widen(none * series(odds), left_out * mean / (last + 1)),
        widen(none * odds * series.derivative()(odds), left_out * mean),
    )


@lru_cache(maxsize=256)
def _whole_numbers(last: int) -> list[Ball]:
    return [arb(k) for k in range(1, last + 1)]


@lru_cache(maxsize=256)
def _taylor_weights(power: int, order: int) -> list[Ball]:
    """The first derivatives of (1 + x)^−power at 0, for power 1 or 2."""
    return [arb((-1) ** k * math.factorial(k + power - 1)) for k in range(order)]


@lru_cache(maxsize=256)
def _inverses(shift: int, power: int, last: int, _bits: int) -> list[Ball]:
    return [1 / arb(k + shift) ** power for k in range(1, last + 1)]


@lru_cache(maxsize=256)
def _ways(trials: int, last: int, _bits: int) -> list[Ball]:
    """C(trials, k) for k = 0, …, last."""
    return list(accumulate(range(last), lambda ways, k: ways * (trials - k) / (k + 1), initial=arb(1)))


@lru_cache(maxsize=1024)
def _in_odds(trials: int, shift: int, power: int, last: int, bits: int) -> tuple[Any, Ball]:
    """∑ C(trials, k) z^k/(k + shift)^power as a polynomial, which Arb evaluates by itself, over a number.

    The coefficients are whole. At many digits they are far shorter than z, and so are quick to multiply by.
    """
    common = arb(math.lcm(*range(shift + 1, shift + last + 1))) ** power
    ways = _ways(trials, last, bits)
    return arb_poly([0, *(ways[k] * (common / (k + shift) ** power) for k in range(1, last + 1))]), common


@lru_cache(maxsize=1024)
def _in_two_odds(trials: int, shift: int, power: int, last: int, most: int, bits: int) -> list[Any]:
    """C(trials, j) ∑_k C(trials − j, k) z^k/(k + 2j + shift)^power for j = 0, …, most, without j = k = 0."""
    parts = []
    for j in range(most + 1):
        numerator, denominator = _in_odds(trials - j, shift + 2 * j, power, max(last - 2 * j, 0), bits)
        first = 1 / arb(shift + 2 * j) ** power if j else 0
        parts.append((numerator * (1 / denominator) + first) * math.comb(trials, j))
    return parts


@lru_cache(maxsize=256)
def _recurrence(n: int, shift: int, power: int, last: int, bits: int) -> list[tuple[Ball, Ball]]:
    """C(n, k)/(k + shift)^power, or 0 at k = 0, beside g_(k+2) of `_by_recurrence`; from k = last down."""
    weights = [arb(0), *map(operator.mul, _ways(n, last, bits)[1:], _inverses(shift, power, last, bits))]
    factors = (arb((2 * n - k) * (k + 1)) / ((n - k - 1) * (n - k)) for k in range(last - 1))
    return list(zip(weights, [*factors, arb(0), arb(0)], strict=True))[::-1]


def chance_of(count: Count, hits: int) -> Ball:
    """P(N = hits) = C(n, hits)·p^hits·(1 − p)^(n − hits)."""
    misses = count.trials - hits
    if misses < 0:
        return arb(0)
    if count.log_miss is None:
        # The chance of m misses or more is at most (n(1 − p))^m, which is 0 if p is exactly 1.
        mean_misses = (count.trials * (1 - count.p)).abs_upper()
        return widen(arb(int(misses == 0)), mean_misses ** max(misses, 1))
    if misses <= _SQUARED_TRIALS and count.p < _SMALL_P:
        result = (1 - count.p) ** misses
    else:
        result = (misses * count.log_miss).exp()
    if hits:  # by repeated products: Arb's power is nan on a ball around 0
        result = reduce(lambda value, _: value * count.p, range(hits), result * math.comb(count.trials, hits))
    return result


def _chances(count: Count, last: int) -> list[Ball]:
    """P(N = 0), …, P(N = last), or up to the number of trials."""
    trials, last = count.trials, min(last, count.trials)
    if count.log_miss is None:
        return [chance_of(count, k) for k in range(last + 1)]
    odds = count.p / count.log_miss.exp()
    powers = accumulate(repeat(odds, last), operator.mul, initial=chance_of(count, 0))
    return list(map(operator.mul, powers, _ways(trials, last, ctx.prec)))


def _chances_of_pair(first: Count, second: Count, last: int) -> list[Ball]:
    """P(N = 0), …, P(N = last) for the sum of Bin(n, p) and Bin(m, q), by a three-term recurrence.

    With the odds x = p/(1 − p) and y = q/(1 − q), the generating function G(z) = E z^N satisfies
    (1 + xz)(1 + yz)·G′ = (nx + my + (n + m)xyz)·G. Every term of the recurrence for its coefficients is
    positive while k ≤ min(n, m), so the balls do not widen. It reads k·P_k = near·P_(k−1) + far·P_(k−2),
    with near = nx + my − (k − 1)(x + y) and far = (n + m − k + 2)·xy.
    """
    x, y = _odds(first), _odds(second)
    both, either = x * y, x + y
    near, far = first.trials * x + second.trials * y, (first.trials + second.trials + 1) * both
    before, chance = arb(0), chance_of(first, 0) * chance_of(second, 0)
    chances = [chance]
    for k in _whole_numbers(last):
        before, chance = chance, (near * chance + far * before) / k
        near, far = near - either, far - both
        chances.append(chance)
    return chances


def _chances_of_sum(counts: Sequence[Count], last: int) -> list[Ball]:
    """P(N = 0), …, P(N = last) for a sum of counts: the coefficients of G(z) = E z^N."""
    if _is_rare_pair(counts, last):
        return _chances_of_pair(counts[0], counts[1], last)
    if not all(c.p < _QUOTIENTS_P and c.trials * c.p * c.p < _QUOTIENTS_WIDENING for c in counts):
        product = arb_poly([1])
        for count in counts:
            product = arb_poly((product * arb_poly(_chances(count, last))).coeffs()[: last + 1])
        return list(product.coeffs())
    # G′ = ∑ n·x·Q for the odds x and the quotients Q = G/(1 + xz). So k·P(N = k) = ∑ n·x·Q_(k−1), and
    # Q_k = P(N = k) − x·Q_(k−1). That is far cheaper, and widens the balls only by about exp(n·p²).
    odds = list(map(_odds, counts))
    rates = [count.trials * ratio for count, ratio in zip(counts, odds, strict=True)]
    chances = [math.prod(chance_of(count, 0) for count in counts)]
    quotients = chances * len(counts)
    for k in range(1, last + 1):
        chances.append(chance := sum(map(operator.mul, rates, quotients)) / k)
        quotients = [chance - ratio * quotient for ratio, quotient in zip(odds, quotients, strict=True)]
    return chances


def _chance_beyond(mean: Ball, trials: int, last: int) -> Ball:
    """Chernoff's bound on P(N > last), for last above the mean: e^(k − mean)·(mean/k)^k at k = last + 1."""
    mean = mean.abs_upper()
    if last >= trials or mean.is_zero():
        return arb(0)
    k = arb(last + 1)
    with precision(DOUBLE_BITS):  # it is only a radius
        return (k - mean).exp() * (mean / k) ** k


def _last_needed(mean: Ball) -> int:
    """A count `last` for which P(N > last) is below the working precision, relative to P(N > 0)."""
    octaves = math.log2(max(float(mean.abs_upper()), 1e-300))  # a smaller mean may round to 0
    return _last_for(math.ceil(_STEPS_PER_OCTAVE * octaves), ctx.prec - _ROUNDING_BITS)


@lru_cache(maxsize=4096)
def _last_for(grid_step: int, bits: int) -> int:
    """Raises `last` until the logarithm of Chernoff's bound is below that of min(mean, 1)·2^−bits."""
    log_mean = grid_step * math.log(2) / _STEPS_PER_OCTAVE
    mean, target = math.exp(log_mean), min(log_mean, 0) - bits * math.log(2)
    last = int(mean) + 2
    while last - mean + last * (log_mean - math.log(last)) > target:
        last += 1 + last // 128
    return last


def _moments_needed(mean: float) -> int:
    """An even order at which the expansion about the mean is accurate enough, or 0 if none is cheap.

    The moment of order m is about (m/(e·mean))^(m/2), as for a normal law, and m is taken 1.5 times as
    large inside the bracket to allow for skew. A poor guess only widens the ball.
    """
    target = (ctx.prec - _ROUNDING_BITS) * math.log(2) + 2 * math.log(max(mean, 1))
    if mean < _MEAN_PER_NAT * target:
        return 0
    order = 4
    while order / 2 * math.log(math.e * mean / order / 1.5) < target:
        order += 2 * (1 + order // 32)
    return order


def _by_moments(counts: list[Count], mean: Ball, shift: Ball, power: int, order: int) -> Ball:
    """E[(N + shift)^−power; N > 0] from the first `order` central moments of N.

    With centre = mean + shift and x = (N − mean)/centre, this is centre^−power times the Taylor series of
    (1 + x)^−power. Its remainder is at most x^order·(order/(1 + x) + 1/(1 + x)²), and 1 + x ≥ 1/centre once
    N ≥ 1. The moments also count N = 0, whose chance is at most e^−mean. There |x| ≤ 1, so the series is at
    most order², which gives the second part of the error.
    """
    centre = mean + shift
    with series_length(order + 1):
        # log E e^(tN/centre) = ∑ n·log(1 + p·(e^(t/centre) − 1)). Without its linear term it is that of x.
        hit = arb_series([0, 1 / centre]).exp() - 1
        cumulants: Any = sum(count.trials * (1 + count.p * hit).log() for count in counts)
        generating = arb_series([0, 0, *cumulants.coeffs()[2:]]).exp().coeffs()
    generating += [arb(0)] * (order + 1 - len(generating))  # the k-th moment of x, over k!
    total = sum(map(operator.mul, generating, _taylor_weights(power, order)), arb(0))
    last_moment = generating[order] * arb.fac_ui(order)
    error = abs(last_moment) * centre * (order + centre) + order**2 * (-mean).exp()
    return widen(total, error) / centre**power


class BallArithmetic(Arithmetic):
    """Arrays of balls, at the precision in force. Each distinct expectation is worked out once."""

    def __init__(self) -> None:
        self._known: dict[Any, Any] = {}
        self._shared: dict[Any, Ball] = {}
        self._constants: dict[Real | int, Ball] = {}

    def number(self, value: Real | int) -> Ball:
        if value not in self._constants:
            self._constants[value] = ball(value)
        return self._constants[value]

    def chance(self, count: Count, hits: int) -> Scalar:
        if hits == 0 and ctx.prec < _COSTLY_BITS and not any(miss is None for miss in count.log_miss):
            return np.exp(count.log_miss * arb(count.trials))
        return self._each(_chance, [count], hits)

    def at_least(self, count: Count, hits: int) -> Scalar:
        return self._each(at_least, [count], hits)

    def mean_inverse(self, counts: Sequence[Count], shift: Scalar, power: int) -> Scalar:
        if power == 2 and len(counts) == 1 and not isinstance(shift, int):
            return self._each(inverse_square_and_damped, counts, shift)[:, 0]
        return self._each(mean_inverse, counts, shift, power)

    def mean_damped(self, counts: Sequence[Count], shift: Scalar) -> Scalar:
        if len(counts) > 1:
            return super().mean_damped(counts, shift)
        return self._each(inverse_square_and_damped, counts, shift)[:, 1]

    def shared(self, values: Scalar) -> Scalar:
        """The same balls, with equal ones as one object: real data repeat, and `_each` then sees it."""
        if len(self._shared) > _REMEMBERED:
            self._shared.clear()
        return np.array([self._shared.setdefault(_identity(value), value) for value in values])

    def _each(self, kernel: Callable[..., Any], counts: Sequence[Count], shift: Scalar, *fixed: int) -> Any:
        """kernel(counts, shift, *fixed) for each row, worked out once for the same objects in any order."""
        if len(self._known) > _REMEMBERED:
            self._known.clear()
        shifts = self.shared(shift) if np.ndim(shift) else [shift] * len(counts[0].p)
        chances = zip(*(zip(repeat(count.trials), map(id, count.p)) for count in counts), strict=True)
        keys = zip(repeat((kernel, fixed)), map(id, shifts), map(tuple, map(sorted, chances)))
        results = []
        for row, key in enumerate(keys):
            if (known := self._known.get(key)) is None:
                # The arguments are kept with the answer, so that no other object can get their ids.
                own = [Count(trials, p[row], log_miss[row]) for trials, p, log_miss in counts], shifts[row]
                known = self._known[key] = kernel(*own, *fixed), own
            results.append(known[0])
        return np.array(results, dtype=object)


def _chance(counts: Sequence[Count], hits: int) -> Ball:
    return chance_of(counts[0], hits)


def _identity(value: Ball) -> Any:
    return (value.mid().man_exp(), value.rad().man_exp()) if value.is_finite() else None
