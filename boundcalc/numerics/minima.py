"""Minimise functions of one variable."""

from collections.abc import Callable

import numpy as np

from boundcalc.numerics.doubles import Doubles

_GOLDEN = (5**0.5 - 1) / 2


def golden_section(losses: Callable[[Doubles], Doubles], low: Doubles, high: Doubles, steps: int) -> Doubles:
    """Many searches at once, each for a function with one dip between its `low` and `high`."""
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
