"""The ratio small/large at points of a cube, and a search for where it is largest.

`small` and `large` are the sides of an `Inequality`; docs/boxes.md defines cubes and their coordinates t.
"""

import math
from typing import NamedTuple

import numpy as np

from boundcalc import limits
from boundcalc.numerics.doubles import Doubles
from boundcalc.proving.checker.inequalities import Inequality
from boundcalc.proving.checker.terms import Term, Terms, part
from boundcalc.proving.search.boxes import Boxes

_SAMPLES, _NEIGHBOURS, _ROUNDS = 400, 60, 14
_OFF_A_TIE = 1e-4  # the distance in −log₂ t that points keep from a face that the sector lacks


class Sampled(NamedTuple):
    """Points as rows of −log₂ t, with the logarithm of a ratio that is reached at each."""

    inequality: Inequality
    points: Doubles
    logs: Doubles

    @property
    def top(self) -> float:
        return float(self.logs.max())


def exponents(term: Term, size: int) -> Doubles:
    """The exponent of each of the cube's `size` coordinates t in the term."""
    found = np.zeros(size)
    for factor, exponent in part(term, "t").powers:
        found[int(factor.numbers[0])] = exponent
    return found


def measured(inequality: Inequality, points: Doubles) -> Sampled:
    """The log ratio at the points, once moved off the faces that the sector lacks and to a whole n."""
    points, size = points.copy(), inequality.sector.size
    for monomial in inequality.sector.below:
        involved = exponents(monomial, size) > 0
        points[np.ix_(points[:, involved].max(1) < _OFF_A_TIE, involved)] = _OFF_A_TIE
    weights = -exponents(inequality.n, size)
    log_n = points @ weights
    whole = np.round(2 ** np.clip(log_n, 1, math.log2(limits.SAMPLES) - 1e-9))
    points[:, weights > 0] *= (np.log2(whole) / log_n)[:, None]
    boxes = Boxes(inequality.n, points, points)
    small, large = _signed_log(boxes, inequality.small, -1), _signed_log(boxes, inequality.large, 1)
    logs = np.where(small > -np.inf, small - large, -np.inf)
    for guard in inequality.guards:
        logs[boxes.least(guard) > 0] = -np.inf
    return Sampled(inequality, points, np.nan_to_num(logs, nan=-np.inf, posinf=np.inf, neginf=-np.inf))


def _signed_log(boxes: Boxes, terms: Terms, end: int) -> Doubles:
    """The logarithm of the lower (−1) or upper (1) end of a sum; −∞ unless that is positive."""
    parts = {True: np.full(boxes.count, -np.inf), False: np.full(boxes.count, -np.inf)}
    for term in terms:
        positive = term.coefficient > 0
        bound = boxes.most(term) if positive == (end > 0) else boxes.least(term)
        parts[positive] = np.logaddexp(parts[positive], bound)
    plus, minus = parts.values()
    return np.where(plus > minus, plus + np.log1p(-np.exp(minus - plus)), -np.inf)


def scattered(inequality: Inequality, random: np.random.Generator) -> Sampled:
    shape = _SAMPLES, inequality.sector.size
    return measured(inequality, random.exponential(size=shape) * random.choice([0, 0.7, 2, 6, 30], shape))


def climbed(start: Sampled, random: np.random.Generator) -> Sampled:
    """The points so far, and better ones near the best."""
    found = start
    for step in range(_ROUNDS):
        best = found.points[found.logs.argmax()]
        moves = random.normal(size=(_NEIGHBOURS, len(best))) * (random.random((_NEIGHBOURS, len(best))) < 0.6)
        near = measured(start.inequality, np.clip(best + moves * (1 + best) * 0.75**step, 0, 300))
        found = Sampled(
            start.inequality, np.vstack([found.points, near.points]), np.append(found.logs, near.logs)
        )
    return found
