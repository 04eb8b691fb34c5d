"""A seeded search of a space of problems for extreme ratios."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from boundcalc.checking.spaces import Space
from boundcalc.numerics.doubles import Doubles

LOW, HIGH, EXCESS = AIMS = range(3)
"""A low ratio, a high ratio, and one far beyond what the statement allows."""

_ENOUGH = 1e12  # a ratio is not pushed past this, so that its witness stays readable
_AS_GOOD = 1 - 1e-6


class Found(NamedTuple):
    score: float
    space: Space
    point: Doubles


def _scores(space: Space, points: Doubles) -> Doubles:
    """An aims × points array; higher is better."""
    with np.errstate(all="ignore"):
        ratios, excess = space.measure(points)
        return np.asarray(np.nan_to_num(np.minimum([1 / ratios, ratios, excess], _ENOUGH), nan=0))


def extremes(space: Space, random: np.random.Generator) -> list[Found]:
    """The best point for each aim.

    Each round samples closer around the best points so far. Ends of the box and np = 1 are tried on purpose.
    """
    low, high = space.box()
    shape = (space.batch, len(low))
    points = np.where(
        random.random(shape) < 0.6, random.normal(0, 0.7, shape), random.uniform(low, high, shape)
    )
    seen, scores = np.empty((0, len(low))), np.empty((len(AIMS), 0))
    for step in range(space.rounds):
        special = np.choose(random.integers(3, size=shape), [low, high, 0 * low])
        points = np.where(random.random(shape) < 0.3 / (1 + step / 2), special, points).clip(low, high)
        seen, scores = np.vstack([seen, points]), np.hstack([scores, _scores(space, points)])
        leaders = np.argsort(-scores, axis=1, kind="stable")[:, : 1 + (space.rounds - step) // 2]
        parents = seen[random.choice(leaders.ravel(), space.batch)]
        spread = 0.01 ** (step / space.rounds) * 10 ** random.uniform(-1.5, 0.5, (space.batch, 1))
        points = parents + spread * random.normal(size=shape) * (random.random(shape) < 0.6)
    return [Found(float(row.max()), space, seen[row.argmax()]) for row in scores]


def simplest(candidates: Sequence[Found], aim: int) -> Found:
    """The first candidate that does as well as any, with round values wherever they cost nothing."""
    enough = max(found.score for found in candidates) * _AS_GOOD
    score, space, point = next(found for found in candidates if found.score >= enough)
    for axis, now in enumerate(point):
        rounder = np.tile(point, (2, 1))
        rounder[:, axis] = 0, round(now)
        rounder = rounder.clip(*space.box())
        point = next(iter(rounder[_scores(space, rounder)[aim] >= enough]), point)
    return Found(score, space, point)
