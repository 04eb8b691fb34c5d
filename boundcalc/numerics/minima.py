"""Minimise functions of one variable."""

from collections.abc import Callable

import numpy as np

from boundcalc.numerics.doubles import Doubles

_GOLDEN = (5**0.5 - 1) / 2
_MOST_PARABOLAS = 60


def golden_section(losses: Callable[[Doubles], Doubles], low: Doubles, high: Doubles, steps: int) -> Doubles:
    """The places of many minima at once, each of a function with one dip between its `low` and `high`."""
    inner = low + _GOLDEN * (high - low)
    least = losses(inner)
    for _ in range(steps):
        # `inner` is nearer to `high`, so the ends may come in either order.
        trial = high + _GOLDEN * (low - high)
        found = losses(trial)
        better = found < least
        low, high = np.where(better, low, high), np.where(better, inner, trial)
        inner, least = np.where(better, trial, inner), np.where(better, found, least)
    return inner


def bottom_near(loss: Callable[[float], float], start: float, step: float, tolerance: float) -> float:
    """The bottom of the dip that `start` is in, by parabolas through a bracket that closes on it.

    `loss` should remember its values. A slope that goes on for over 64 steps is followed no further.
    """
    low, best, high = start - step, start, start + step
    while min(loss(low), loss(high)) < loss(best) and high - low < 64 * step:
        downwards = loss(low) < loss(high)
        low, best, high = (3 * low - 2 * best, low, best) if downwards else (best, high, 3 * high - 2 * best)
    for _ in range(_MOST_PARABOLAS):
        left, right = (best - low) * (loss(high) - loss(best)), (high - best) * (loss(low) - loss(best))
        if not (min(left, right) >= 0 and left + right > 0):
            break
        trial = best + ((high - best) * right - (best - low) * left) / (2 * (left + right))
        if abs(trial - best) < tolerance:
            break
        points = sorted((low, best, trial, high))
        place = points.index(min(best, trial, key=loss))
        low, best, high = points[place - 1 : place + 2]
    return min(best, low, high, key=loss)
