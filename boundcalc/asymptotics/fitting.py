"""What readings alone say about a rate, and whether they agree with one that was derived."""

import math
from collections.abc import Sequence
from itertools import pairwise
from typing import Literal, NamedTuple, TypeAlias

import numpy as np

from boundcalc.asymptotics.leading import Leading
from boundcalc.asymptotics.readings import WINDOW, Reading, log_size
from boundcalc.numerics.doubles import Doubles

Agreement: TypeAlias = Literal["confirmed", "consistent", "contradicted"]

_NOISE = 1e-9
"""In the logarithm of a reading."""
_EXPONENTIAL = 1e4
"""A logarithm beyond this is past any power of n that is likely to be met."""


def _steps(values: Sequence[float]) -> list[float]:
    return [after - before for before, after in pairwise(values)]


def _shrinks(values: Sequence[float], ratio: float) -> bool:
    return all(abs(after) <= max(ratio * abs(before), _NOISE) for before, after in pairwise(values))


def fitted_trend(sizes: Sequence[int], logs: Sequence[float]) -> int | None:
    """Whether exp(logs) tends to 0 (−1), to a positive constant (0) or to ∞ (1); None if they cannot tell."""
    sizes, logs = sizes[-WINDOW:], logs[-WINDOW:]
    if len(logs) < WINDOW or not all(map(math.isfinite, logs)):
        return -1 if set(logs) == {-math.inf} else None
    steps = _steps(logs)
    # Two small steps, not one: a slow drift has a small step where it turns.
    last_two = max(map(abs, steps[-2:]))
    if last_two < _NOISE or (last_two < 1e-4 and _shrinks(steps, 0.6)):
        return 0
    if not (min(steps) > 0 or max(steps) < 0):
        return None
    sizes_of_steps, changes = sorted(map(abs, steps)), _steps(steps)
    # A power of n: the steps are large and alike, or they settle away from 0.
    steep = sizes_of_steps[0] > 1 and abs(steps[-1]) > 0.7 * sizes_of_steps[-1]
    settling = _shrinks(changes, 0.95) and abs(steps[-1]) > 25 * abs(changes[-1]) + 1e-6
    # A power of log n: the same, against log log n.
    powers = [
        step / across
        for step, across in zip(steps, _steps([math.log(math.log(n)) for n in sizes]), strict=True)
    ]
    logarithmic = _shrinks(_steps(powers), 0.9) and abs(powers[-1]) > 25 * abs(_steps(powers)[-1]) + 0.1
    return (1 if steps[-1] > 0 else -1) if steep or settling or logarithmic else None


def is_between(before: tuple[int, float], after: tuple[int, float], inside: tuple[int, float]) -> bool:
    """Whether a third pair of n and logarithm is near the line through two others."""
    step = after[1] - before[1]
    expected = after[1] - step * math.log(after[0] / inside[0]) / math.log(after[0] / before[0])
    return inside[1] == after[1] or abs(inside[1] - expected) <= 1e-3 + abs(step) * (
        1 if abs(step) > 1 else 0.2
    )


class Estimate(NamedTuple):
    value: float
    uncertainty: float


class Fit(NamedTuple):
    exponent: Estimate
    log_exponent: Estimate
    constant: float | None
    side: int = 0
    """If not 0, the fit is of the exponent of exp(−side·…)."""


def fit(readings: Sequence[Reading]) -> Fit | None:
    """C·n^a·log(n)^b through each three readings in a row. None if a reading is 0."""
    logs = np.array([reading.log for reading in readings[-WINDOW - 1 :]])
    scales = np.log([float(reading.n) for reading in readings[-WINDOW - 1 :]])
    if not np.isfinite(logs).all():
        return None
    side = 0
    if abs(logs[-1]) > _EXPONENTIAL and np.all(logs * logs[-1] > 0):
        side, logs = (1 if logs[-1] < 0 else -1), np.log(abs(logs))
    design = np.c_[scales, np.log(scales), np.ones_like(scales)]
    fits = np.array([np.linalg.solve(design[k : k + 3], logs[k : k + 3]) for k in range(len(logs) - 2)])
    exponent, log_exponent = (_estimate(column) for column in fits.T[:2])
    if abs(log_exponent.value) > log_exponent.uncertainty or log_exponent.uncertainty > 0.05:
        return Fit(exponent, log_exponent, None, side)
    exponent = _estimate(np.diff(logs) / np.diff(scales))
    # The constant inherits the exponent's uncertainty, times log n.
    log_constant = logs[-1] - exponent.value * scales[-1]
    digits = math.floor(-math.log10(exponent.uncertainty * scales[-1]))
    constant = (
        float(f"{math.exp(log_constant):.{digits}g}") if digits > 2 and abs(log_constant) < 700 else None
    )
    return Fit(exponent, Estimate(0.0, log_exponent.uncertainty), constant, side)


def _estimate(values: Doubles) -> Estimate:
    """The last of a sequence of estimates, rounded where it stops being sure.

    Corrections that fall as 1/log n leave several times the last changes still to come.
    """
    spread = float(np.ptp(values[-3:])) if len(values) > 1 else 1.0
    uncertainty = float(f"{max(6 * spread, _NOISE):.0e}")
    return Estimate(round(float(values[-1]), -math.floor(math.log10(uncertainty))) + 0.0, uncertainty)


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
    steps = _steps(ratios)
    if constant is not None:
        gaps = [abs(ratio - math.log(constant)) for ratio in ratios]
        if gaps[-1] < 1e-3:
            return "confirmed"
        # To close the gap the ratio must still be moving, or be about to turn.
        if (
            max(map(abs, steps[-2:])) < 1e-4 * min(gaps[-1], 1)
            and not abs(steps[-1]) > abs(steps[-2]) + _NOISE
        ):
            return "contradicted"
        if gaps[-1] < gaps[-2]:
            return "consistent"
    if abs(steps[-1]) < 1e-3 and constant is None:
        return "confirmed"
    slope = (ratios[-1] - ratios[0]) / math.log(readings[-1].n / readings[-len(ratios)].n)
    return "consistent" if abs(slope) < 0.05 or abs(steps[-1]) < 0.7 * abs(steps[-2]) else "contradicted"
