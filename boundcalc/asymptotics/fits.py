"""What readings of the exact engine say about a rate, and whether they agree with one that was derived.

A slope is the change of log(value) from one reading to the next, over that of log n.
"""

import math
from collections.abc import Sequence
from fractions import Fraction
from typing import Literal, NamedTuple, TypeAlias

import numpy as np

from boundcalc.asymptotics.ladder import WINDOW, Reading, log_size
from boundcalc.asymptotics.leading_terms import Leading
from boundcalc.asymptotics.orders import LOG, N, Order
from boundcalc.numerics.doubles import Doubles
from boundcalc.numerics.reals import to_float

Agreement: TypeAlias = Literal["confirmed", "consistent", "contradicted", "unreached"]

_NOISE = 2e-11
"""The error in a slope that is put down to rounding."""
_EXPONENTIAL = 1e4
"""A logarithm beyond this is past any power of n that is likely to be met."""
_UNSETTLED = 0.1
"""The least uncertainty of an exponent that has not settled. At n = 1e30, log(n)^6 has such a slope."""
_SETTLED = 1e-9
"""The uncertainty that is stated for an exponent that has settled."""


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
    logs, side = np.array([reading.log for reading in [*window, *between]]), 0
    if len(window) < WINDOW or not np.isfinite(logs).all():
        return None
    if abs(logs[-1]) > _EXPONENTIAL and np.all(logs * logs[-1] > 0):
        side, logs = (1 if logs[-1] < 0 else -1), np.log(abs(logs))
    scales = np.log([float(reading.n) for reading in [*window, *between]])
    # C·n^a·log(n)^b through each three readings in a row.
    design = np.c_[scales, np.log(scales), np.ones_like(scales)]
    triples = [np.linalg.solve(design[k : k + 3], logs[k : k + 3]) for k in range(WINDOW - 2)]
    powers, log_powers, _ = np.transpose(triples)
    found = (
        _settled(scales, logs, Fraction(0))
        or _settled(scales, logs, Fraction(log_powers[-1]).limit_denominator(6))
        or _unsettled(scales, logs, powers)
    )
    return found and found._replace(side=side)


def _settled(scales: Doubles, logs: Doubles, log_power: Fraction) -> Fit | None:
    """The fit, if the slopes of value/log(n)^log_power converge geometrically to a simple fraction."""
    logs = logs - float(log_power) * np.log(scales)
    slopes = _slopes(scales, logs)
    power = Fraction(_limit(slopes)).limit_denominator(1000)
    if abs(_limit(slopes) - power) > _NOISE or not _shrinks(slopes - float(power), 0.6):
        return None
    ratios = logs - float(power) * scales
    last, error = ratios[WINDOW - 1], abs(ratios[WINDOW - 1] - ratios[WINDOW - 2]) + _SETTLED
    if _off_the_line(scales, ratios) > error:
        return None
    digits = math.floor(-math.log10(error)) - 1
    constant = float(f"{math.exp(last):.{digits}g}") if digits > 1 and abs(last) < 700 else None
    return Fit(float(power), _SETTLED, N**power * LOG**log_power, constant)


def _unsettled(scales: Doubles, logs: Doubles, powers: Doubles) -> Fit | None:
    """The last of the estimates `powers`, with room for what they may still drift."""
    slopes, drift = _slopes(scales, logs), np.diff(powers)
    if _off_the_line(scales, logs) > 0.1 or _gathers_pace(slopes) or _gathers_pace(powers):
        return None
    # With a factor exp(log(n)^0.95), the estimates have 200 times their last change still to go.
    to_come = abs(drift[-1]) * (10 if drift[0] * drift[1] > 0 and _shrinks(drift, 0.6) else 250)
    spread = max(_UNSETTLED, to_come, 2 * abs(powers[-1] - slopes[-1]))
    return Fit(round(float(powers[-1]), 3) + 0.0, math.ceil(100 * spread) / 100) if spread < 0.5 else None


def _slopes(scales: Doubles, logs: Doubles) -> Doubles:
    return np.diff(logs[:WINDOW]) / np.diff(scales[:WINDOW])


def _off_the_line(scales: Doubles, logs: Doubles) -> float:
    """How far the readings after the first WINDOW lie from the line through their neighbours."""
    line = np.interp(scales[WINDOW:], scales[:WINDOW], logs[:WINDOW])
    return float(np.max(abs(logs[WINDOW:] - line)))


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
    """log(reading/rate), without the rate's constant. An exponential rate is compared by its exponent."""
    logs = [reading.log for reading in readings]
    if rate.decay:
        logs = [math.log(size) if (size := -rate.decay.side * log) > 0 else -math.inf for log in logs]
    return [log - log_size(rate, reading.n) for log, reading in zip(logs, readings, strict=True)]


def agreement(readings: Sequence[Reading], rate: Leading | int, constant: float | None) -> Agreement:
    """How the readings agree with a derived rate (the table in docs/rates.md, "Derived rates").

    `consistent` allows for corrections that are too slow to have died away by the largest n.
    """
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
