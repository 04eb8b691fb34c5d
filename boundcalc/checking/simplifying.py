"""Make a problem of the search small and readable, without losing its ratio."""

import math

import numpy as np

from boundcalc.checking.searching import LARGE, Aim, ScoredPoint, measure
from boundcalc.checking.spaces import SCALED_BY_N, Space
from boundcalc.numerics.doubles import Doubles

_PASSES = 3


def simplest(found: ScoredPoint, aim: Aim, enough: float) -> ScoredPoint:
    """A nearby problem that scores `enough`, with numbers as near to 1 and as round as can be found."""
    score, space, point = found
    highest = max(score, enough + 2 * LARGE)

    def best_of(trials: Doubles, digits_count: bool = True) -> tuple[float, Doubles]:
        trials = space.repaired(trials)
        scores, boxes = measure(space, trials)
        good = (scores[aim] >= enough) & (scores[aim] <= highest) & (boxes <= space.legal)
        row = np.where(good, _awkwardness(space, trials) if digits_count else 0, np.inf).argmin()
        return (float(scores[aim, row]), trials[row]) if good[row] else (score, point)

    with np.errstate(all="ignore"):
        large = np.where(np.isfinite(point) & (space.span > 0) & (abs(point) > 1), point, 0)
        score, point = best_of(point - np.linspace(1, 0, 61)[:, None] * large, digits_count=False)
        for _ in range(_PASSES):
            before = point
            for place in range(len(point)):
                if point[place] != 0:
                    score, point = best_of(_neighbours(space, point, place))
            if np.array_equal(before, point):
                break
    return ScoredPoint(score, space, point)


def _awkwardness(space: Space, points: Doubles) -> Doubles:
    """The digits of the numbers, and a little for their size."""
    finite = np.where(np.isfinite(points), points, 0)
    shown = np.where(space.span > 0, 10 ** (finite % 1), finite)
    digits = sum(abs(shown - np.round(shown, places)) > 1e-11 for places in range(10))
    return np.asarray((digits + np.log1p(abs(finite)) + 0.2 * (points == -np.inf)).sum(axis=1))


def _neighbours(space: Space, point: Doubles, place: int) -> Doubles:
    """The point with simpler values on one axis."""
    now, axis = point[place], space.axes[place]
    if not axis.span:
        values = [round(now, places) for places in range(6)]
    elif now == -math.inf:
        values = [0.0]
    else:
        ways, size = (math.ceil, math.floor), 10 ** (now % 1)
        values = [0.0, *[-math.inf] * axis.may_vanish]
        values += [math.copysign(power, now) for power in range(1, int(abs(now)) + 2)]
        values += [now // 1 + math.log10(way(size * 10**k) / 10**k) for k in range(8) for way in ways]
    trials = np.tile(point, (len(values) + 1, 1))
    trials[1:, place] = values
    if axis.name != "n":
        return trials
    # n also moves with the counts and the entries that are of its own order, or of its inverse.
    scaled = np.array([other.name in (*SCALED_BY_N, "count", "part") for other in space.axes])
    follows = scaled & np.isfinite(point) & (point > now / 2)
    return np.vstack([trials, trials + (trials[:, :1] - now) * follows])
