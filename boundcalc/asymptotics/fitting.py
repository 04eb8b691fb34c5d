"""What readings of the exact engine say about a rate, and whether they agree with one that was derived.

A slope is the change of log(value) from one reading to the next, over that of log n.
"""

import math
from collections.abc import Sequence
from fractions import Fraction
from typing import Literal, NamedTuple, TypeAlias

import numpy as np

from boundcalc.asymptotics.leading import Leading
from boundcalc.asymptotics.orders import LOG, N, Order
from boundcalc.asymptotics.readings import WINDOW, Reading, log_order, log_size
from boundcalc.numerics.doubles import Doubles
from boundcalc.numerics.reals import to_float

Agreement: TypeAlias = Literal["confirmed", "consistent", "contradicted"]

_NOISE = 2e-11
"""In a slope."""
_EXPONENTIAL = 1e4
"""A logarithm beyond this is past any power of n that is likely to be met."""
_UNSETTLED = 0.1
"""The least uncertainty of an exponent that has not settled. At n = 1e30, log(n)^6 has such a slope."""
_SETTLED = 1e-9
"""The uncertainty that is stated for one that has."""


class Fit(NamedTuple):
    exponent: float
    uncertainty: float
    order: Order | None = None
    """n^a·log(n)^b with simple fractions a and b, if the readings settle on that to the engine's accuracy."""
    constant: float | None = None
    side: int = 0
    """If not 0, the fit is of the exponent of exp(−side·…)."""

    def versus(self, order: Order) -> int | None:
        """The trend of the quantity over `order`, as in `Leading.trend`; None if the fit cannot tell."""
        if self.side:
            return -self.side if self.exponent > self.uncertainty else None
        if self.order:
            return self.order.versus(order)
        gap = self.exponent - to_float(order.exponents[0])
        return None if abs(gap) <= self.uncertainty * (1 + 1e-9) else 1 if gap > 0 else -1


def fit(readings: Sequence[Reading], between: Sequence[Reading]) -> Fit | None:
    """None unless the slopes converge, and the readings `between` the last two lie on the same curve."""
    window = readings[-WINDOW:]
    sizes = [reading.n for reading in [*window, *between]]
    logs, side = np.array([reading.log for reading in [*window, *between]]), 0
    if len(window) < WINDOW - 1 or not np.isfinite(logs).all():
        return None
    if abs(logs[-1]) > _EXPONENTIAL and np.all(logs * logs[-1] > 0):
        side, logs = (1 if logs[-1] < 0 else -1), np.log(abs(logs))
    scales, last = np.log([float(n) for n in sizes]), len(window)

    def off_the_line(values: Doubles) -> float:
        line = np.interp(scales[last:], scales[:last], values[:last])
        return float(np.max(abs(values[last:] - line), initial=0))

    # C·n^a·log(n)^b through each three readings in a row.
    design = np.c_[scales, np.log(scales), np.ones_like(scales)]
    powers, log_powers, _ = np.array(
        [np.linalg.solve(design[k : k + 3], logs[k : k + 3]) for k in range(last - 2)]
    ).T
    for log_power in dict.fromkeys([Fraction(0), Fraction(log_powers[-1]).limit_denominator(6)]):
        slopes = np.diff((logs - float(log_power) * np.log(scales))[:last]) / np.diff(scales[:last])
        power = Fraction(_limit(slopes)).limit_denominator(1000)
        order = N**power * LOG**log_power
        ratios = logs - [log_order(order, n) for n in sizes]
        step = abs(ratios[last - 1] - ratios[last - 2])
        settled = abs(_limit(slopes) - power) < _NOISE and _shrinks(slopes - float(power), 0.6)
        if last == WINDOW and settled and off_the_line(ratios) < step + _SETTLED:
            digits = min(9, math.floor(-math.log10(step + _SETTLED)) - 1)
            known = digits > 1 and abs(ratios[last - 1]) < 700
            constant = float(f"{math.exp(ratios[last - 1]):.{digits}g}") if known else None
            return Fit(float(power), _SETTLED, order, constant, side)
    slopes = np.diff(logs[:last]) / np.diff(scales[:last])
    if off_the_line(logs) > 0.1 or _gathers_pace(slopes) or _gathers_pace(powers):
        return None
    # Corrections that fall as 1/log n leave several times the last changes still to come.
    spread = max(_UNSETTLED, 6 * float(np.ptp(powers)), 2 * abs(powers[-1] - slopes[-1]))
    return (
        Fit(round(float(powers[-1]), 3) + 0.0, math.ceil(100 * spread - 1e-9) / 100, side=side)
        if spread < 0.5
        else None
    )


def _shrinks(values: Doubles, ratio: float) -> bool:
    return bool(np.all(abs(values[1:]) <= np.maximum(ratio * abs(values[:-1]), _NOISE)))


def _gathers_pace(values: Doubles) -> bool:
    """A last change that is larger than the one before is how a new term begins to show."""
    changes = abs(np.diff(values))
    return len(changes) > 1 and bool(changes[-1] > changes[-2] + _SETTLED)


def _limit(values: Doubles) -> float:
    """Aitken's extrapolation, for a sequence that converges geometrically."""
    before, after = np.diff(values[-3:])
    return float(values[-1] + (after**2 / (before - after) if abs(after) < 0.6 * abs(before) else 0))


def log_ratios(readings: Sequence[Reading], rate: Leading) -> list[float]:
    """Of each reading to the rate without its constant. An exponential rate is compared by its exponent."""
    logs = [reading.log for reading in readings]
    if rate.decay:
        logs = [math.log(size) if (size := -rate.decay.side * log) > 0 else -math.inf for log in logs]
    return [log - log_size(rate, reading.n) for log, reading in zip(logs, readings, strict=True)]


def agreement(readings: Sequence[Reading], rate: Leading | int, constant: float | None) -> Agreement:
    """`consistent` allows for corrections that are too slow to have died away by the largest n."""
    if not isinstance(rate, Leading):
        return "confirmed" if readings[-1].value.is_zero() else "contradicted"
    ratios = log_ratios(readings, rate)[-WINDOW:]
    if not math.isfinite(ratios[-1] - ratios[-2]):
        return "contradicted"
    steps = np.diff(ratios)
    if constant is not None:
        gaps = [abs(ratio - math.log(constant)) for ratio in ratios]
        if gaps[-1] < 1e-3:
            return "confirmed"
        # To close the gap the ratio must still be moving, or be about to turn.
        if (
            max(map(abs, steps[-2:])) < 1e-4 * min(gaps[-1], 1)
            and not abs(steps[-1]) > abs(steps[-2]) + _SETTLED
        ):
            return "contradicted"
        if gaps[-1] < gaps[-2]:
            return "consistent"
    if abs(steps[-1]) < 1e-3 and constant is None:
        return "confirmed"
    slope = (ratios[-1] - ratios[0]) / math.log(readings[-1].n / readings[-len(ratios)].n)
    return "consistent" if abs(slope) < 0.05 or abs(steps[-1]) < 0.7 * abs(steps[-2]) else "contradicted"
