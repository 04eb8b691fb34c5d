"""Binomial expectations in Arb ball arithmetic, with every truncation added to the radius."""

import math
import operator
from collections.abc import Sequence
from functools import lru_cache, reduce
from itertools import accumulate, repeat
from typing import Any

from flint import arb, arb_poly, arb_series, ctx

from boundcalc.numerics.arithmetic import Arithmetic, Count
from boundcalc.numerics.reals import Ball, Real, ball

_REMEMBERED = 4096


def widen(value: Ball, error: Ball) -> Ball:
    return value + arb(0, 1) * abs(error).upper()


class BallArithmetic(Arithmetic):
    """Works at the precision in force. A count's log_miss is None where p cannot be told from 1."""

    def __init__(self) -> None:
        # Counts repeat in real data, and the tasks often share a tail.
        self._known: dict[Any, Ball] = {}
        self._constants: dict[Real | int, Ball] = {}

    def number(self, value: Real | int) -> Ball:
        if value not in self._constants:
            self._constants[value] = ball(value)
        return self._constants[value]

    def chance(self, count: Count, hits: int) -> Ball:
        return _chance(count, hits)

    def at_least(self, count: Count, hits: int) -> Ball:
        mean = count.trials * count.p
        if mean > hits:
            return 1 - sum(_chances(count, hits - 1))
        last = hits + _last_needed(mean + hits)
        return widen(sum(_chances(count, last)[hits:], arb(0)), _chance_beyond([count], last))

    def mean_inverse(self, counts: Sequence[Count], shift: Ball, power: int) -> Ball:
        key = (power, _identity(shift), *((count.trials, _identity(count.p)) for count in counts))
        if key not in self._known:
            if len(self._known) > _REMEMBERED:
                self._known.clear()
            self._known[key] = _mean_inverse(counts, shift, power)
        return self._known[key]


def _identity(value: Ball | int) -> Any:
    if isinstance(value, int):
        return value
    return (value.mid().man_exp(), value.rad().man_exp()) if value.is_finite() else None


def _mean(counts: Sequence[Count]) -> Ball:
    return sum(count.trials * count.p for count in counts)


def _mean_inverse(counts: Sequence[Count], shift: Ball, power: int) -> Ball:
    live = [count for count in counts if count.trials and not count.p.is_zero()]
    if not live:
        return arb(0)
    if all(count.p is live[0].p for count in live):
        live = [live[0]._replace(trials=sum(count.trials for count in live))]
    mean = _mean(live)
    if not mean.is_finite():
        return arb.nan()
    order = _moments_needed(float(mean))
    if order:
        return _by_moments(live, mean, shift, power, order)
    last = min(_last_needed(mean), sum(count.trials for count in live))
    if len(live) == 1 and isinstance(shift, int) and live[0].p < 0.5:
        trials, p, _ = live[0]
        total = _chance(live[0], 0) * _in_odds(trials, shift, power, last, ctx.prec)(p / (1 - p))
    else:
        chances = _chances(live[0], last) if len(live) == 1 else _chances_of_sum(live, last)
        if isinstance(shift, int):
            weighted = map(operator.mul, chances[1:], _inverses(shift, power, last, ctx.prec))
        else:
            weighted = map(operator.truediv, chances[1:], [(k + shift) ** power for k in range(1, last + 1)])
        total = sum(weighted, arb(0))
    return widen(total, _chance_beyond(live, last) / (last + shift) ** power)


# The tables below depend on the precision, which is why it is among their arguments.


@lru_cache(maxsize=64)
def _inverses(shift: int, power: int, last: int, _bits: int) -> list[Ball]:
    return [1 / arb(k + shift) ** power for k in range(1, last + 1)]


@lru_cache(maxsize=64)
def _ways(trials: int, last: int, _bits: int) -> list[Ball]:
    """C(trials, k) for k = 0, …, last."""
    return list(accumulate(range(last), lambda ways, k: ways * (trials - k) / (k + 1), initial=arb(1)))


@lru_cache(maxsize=64)
def _in_odds(trials: int, shift: int, power: int, last: int, bits: int) -> Any:
    """Σ C(trials, k) z^k/(k + shift)^power, which Arb then evaluates without the interpreter."""
    return arb_poly(
        [0, *map(operator.mul, _ways(trials, last, bits)[1:], _inverses(shift, power, last, bits))]
    )


def _chance(count: Count, hits: int) -> Ball:
    misses = count.trials - hits
    if misses < 0:
        return arb(0)
    if count.log_miss is None:
        slack = (count.trials * (1 - count.p)).abs_upper()  # 0 if p is exactly 1
        return widen(arb(int(misses == 0)), slack ** max(misses, 1))
    result = (misses * count.log_miss).exp()
    if hits:  # by repeated products: Arb's power is nan on a ball around 0
        result = reduce(lambda value, _: value * count.p, range(hits), result * math.comb(count.trials, hits))
    return result


def _chances(count: Count, last: int) -> list[Ball]:
    """P(N = 0), …, P(N = last), or up to the number of trials."""
    trials, last = count.trials, min(last, count.trials)
    if count.log_miss is None:
        return [_chance(count, k) for k in range(last + 1)]
    odds = count.p / count.log_miss.exp()
    powers = accumulate(repeat(odds, last), operator.mul, initial=_chance(count, 0))
    return list(map(operator.mul, powers, _ways(trials, last, ctx.prec)))


def _chances_of_pair(first: Count, second: Count, last: int) -> list[Ball]:
    """From (1 + xz)(1 + yz)·G′ = (nx + my + (n + m)xyz)·G, with x and y the odds.

    Every term is positive while k ≤ min(n, m), so the balls do not widen.
    """
    x, y = (count.p / (1 - count.p) for count in (first, second))
    both, either = x * y, x + y
    near, far = first.trials * x + second.trials * y, (first.trials + second.trials + 1) * both
    before, chance = arb(0), _chance(first, 0) * _chance(second, 0)
    chances = [chance]
    for k in range(1, last + 1):
        before, chance = chance, (near * chance + far * before) / k
        near, far = near - either, far - both
        chances.append(chance)
    return chances


def _chances_of_sum(counts: Sequence[Count], last: int) -> list[Ball]:
    if len(counts) == 2 and all(count.p < 0.5 and 2 * last <= count.trials for count in counts):
        return _chances_of_pair(counts[0], counts[1], last)
    if not all(count.p < 0.25 and count.trials * count.p * count.p < 5 for count in counts):
        product: Any = math.prod(arb_poly(_chances(count, last)) for count in counts)
        return list(product.coeffs()[: last + 1])
    # G′ = Σ trials·odds·G/(1 + odds·z) is far cheaper, and widens the balls only by about exp(n·p²).
    odds = [count.p / (1 - count.p) for count in counts]
    rates = [count.trials * ratio for count, ratio in zip(counts, odds, strict=True)]
    chances = [math.prod(_chance(count, 0) for count in counts)]
    quotients = chances * len(counts)
    for k in range(1, last + 1):
        chances.append(chance := sum(map(operator.mul, rates, quotients)) / k)
        quotients = [chance - ratio * quotient for ratio, quotient in zip(odds, quotients, strict=True)]
    return chances


def _chance_beyond(counts: Sequence[Count], last: int) -> Ball:
    """Chernoff's bound on P(N > last), for last above the mean."""
    if last >= sum(count.trials for count in counts):
        return arb(0)
    mean = _mean(counts).abs_upper()
    return arb(0) if mean.is_zero() else (last + 1 - mean).exp() * (mean / (last + 1)) ** (last + 1)


def _last_needed(mean: Ball) -> int:
    # A coarse grid of means lets neighbouring coordinates share the answer and the polynomial.
    return _last_for(math.ceil(4 * math.log2(max(float(mean.abs_upper()), 1e-300))), ctx.prec)


@lru_cache(maxsize=4096)
def _last_for(quarter_octaves: int, bits: int) -> int:
    log_mean = quarter_octaves * math.log(2) / 4
    mean, target = math.exp(log_mean), min(log_mean, 0) - bits * math.log(2)
    last = int(mean) + 2
    while last - mean + last * (log_mean - math.log(last)) > target:
        last += 1 + last // 32
    return last


def _moments_needed(mean: float) -> int:
    """An even order at which the expansion about the mean is accurate enough, or 0 if none is cheap."""
    target = ctx.prec * math.log(2) + 2 * math.log(max(mean, 1))
    if mean < 6 * target:
        return 0
    order = 4
    while order / 2 * math.log(math.e * mean / order / 1.5) < target:
        order += 2 * (1 + order // 32)
    return order


def _by_moments(counts: list[Count], mean: Ball, shift: Ball, power: int, order: int) -> Ball:
    """Expand (1 + x)^−power in x = (N − mean)/centre.

    After `order` terms the remainder is at most x^order·(order/(1+x) + 1/(1+x)²), and
    1 + x ≥ 1/centre once N ≥ 1. The moments also count N = 0, where |x| ≤ 1: that is the second error.
    """
    centre = mean + shift
    cap, ctx.cap = ctx.cap, order + 1
    try:
        hit = arb_series([0, 1 / centre]).exp() - 1
        cumulants: Any = sum(count.trials * (1 + count.p * hit).log() for count in counts)
        generating = arb_series([0, 0, *cumulants.coeffs()[2:]]).exp().coeffs()
    finally:
        ctx.cap = cap
    generating += [arb(0)] * (order + 1 - len(generating))
    moments = [term * arb.fac_ui(k) for k, term in enumerate(generating)]
    total = sum((-1) ** k * (k + 1) ** (power - 1) * moments[k] for k in range(order))
    error = abs(moments[order]) * centre * (order + centre) + order**2 * (-mean).exp()
    return widen(total, error) / centre**power
