"""A seeded search of a space of problems for the extreme ratios of a statement's sides."""

import math
from collections.abc import Callable
from enum import IntEnum
from typing import Any, NamedTuple

import numpy as np

from boundcalc.checking.batches import APART, Batch
from boundcalc.checking.judging import CONSTANTS, allowed_for
from boundcalc.checking.logarithms import LogNumber
from boundcalc.checking.spaces import Space
from boundcalc.numerics.doubles import Doubles
from boundcalc.problem.syntax import Expression


class Aim(IntEnum):
    """What a search looks for. The first three are scored by a log ratio; the others are found or not."""

    LOW = 0
    HIGH = 1
    EXCESS = 2
    """A ratio beyond the printed constants, of which a lemma has a pair for each task."""
    LEFT_ZERO = 3
    RIGHT_ZERO = 4
    LEFT_NEGATIVE = 5
    RIGHT_NEGATIVE = 6
    LEFT_UNDEFINED = 7
    """The left side is undefined; or infinite, if the statement says that it is small."""
    RIGHT_UNDEFINED = 8
    LEFT_CANCELS = 9
    """The left side cancels so far that it may be 0, as n − 2 is at n = 2."""
    RIGHT_CANCELS = 10
    BLURRED = 11
    """Both sides are exponentially small or large, and their round-off hides a ratio that counts."""


ILLEGAL = -1e12
"""Below this score, a point breaks an assumption, or has no ratio."""
LARGE = math.log(3e6)
"""The log ratio past which an unbounded ratio need not be pushed, so that its witness stays readable."""

_REGIMES = (-1.5, -1e-9, 1.3)  # on each axis: negligible, below 1, moderate, and large
_ERRORS = (1e-7, 1e-7, 1e-7, 1e-4)  # the ratio's relative error allowed in each box of `Space.radii`
_EXPONENTIAL = (1e6, 1e100)  # the range of |log| of a side that only an exponential reaches, and unclipped
_OFTEN = 0.03  # a target that this share of random points meets needs no search of its own


class ScoredPoint(NamedTuple):
    score: float
    space: Space
    point: Doubles


def measure(space: Space, points: Doubles, target: Expression | None = None) -> tuple[Doubles, Doubles]:
    """An aims × points array of scores (higher is better), and the first box that holds each point.

    With a `target`, a problem counts only if some coordinate meets that condition.
    """
    scope, (batch, violation) = space.scope, space.batch(points)
    if target is not None:
        violation = violation + _distance(batch, target)
    present = batch.counts.log > -np.inf if scope.statement.pointwise else np.ones((len(points), 1), bool)
    candidates = []
    for case in scope.cases:
        missed = sum((batch.violation(condition) for condition in case.assumptions), np.zeros(present.shape))
        if scope.statement.pointwise:
            missed = np.where(present, missed, 1e6)
        else:
            missed = np.where(batch.counts.log > -np.inf, missed, 0).max(axis=1, keepdims=True)
        lowest, highest = allowed_for(case, CONSTANTS).rounded()
        candidates.append(_scores(batch(case.left), batch(case.right), missed, lowest, highest))
    found = np.concatenate(candidates, axis=2)
    shown = found[Aim.EXCESS].argmax(axis=1)  # the case and the coordinate that `check` would show
    *ratios, error = found[[Aim.LOW, Aim.HIGH, Aim.EXCESS, -1]][:, np.arange(len(points)), shown]
    radius = space.radius(points)
    flags = np.where(found[Aim.LEFT_ZERO : -1].max(axis=2) > 0, -radius, 2 * ILLEGAL)
    scores = np.vstack([ratios, flags])
    scores = np.where(violation > 0, np.minimum(scores, 2 * ILLEGAL) - 1e3 * violation, scores)
    boxes = np.maximum(np.searchsorted(space.radii, radius - 1e-9), np.searchsorted(_ERRORS, error))
    return scores, boxes


def _distance(batch: Batch, target: Expression) -> Doubles:
    """How far each problem's nearest coordinate is from meeting a condition."""
    return np.asarray(np.where(batch.counts.log > -np.inf, batch.violation(target), APART).min(axis=1))


def _scores(
    left: LogNumber, right: LogNumber, missed: Doubles, lowest: float | None, highest: float | None
) -> Doubles:
    """For each aim, and last the error, a problems × blocks array."""
    log, error = left.log - right.log, left.error + right.error
    sure = [(x.error < 0.1) | (x.error < 1e-6 * abs(x.log)) for x in (left, right)]
    negative = [
        (x.sign < 0) & np.isfinite(x.log) & known for x, known in zip((left, right), sure, strict=True)
    ]
    positive = [
        (x.sign > 0) & np.isfinite(x.log) & known for x, known in zip((left, right), sure, strict=True)
    ]
    usable = positive[0] & positive[1] & (error < _ERRORS[-1]) & (missed == 0)
    excess = np.maximum(
        log - math.log(highest or math.inf), (math.log(lowest) if lowest else -math.inf) - log
    )
    otherwise = np.where(missed > 0, 2 * ILLEGAL - 1e3 * missed, 1.5 * ILLEGAL)
    ratios = [np.where(usable, np.maximum(x - error, ILLEGAL / 2), otherwise) for x in (-log, log, excess)]
    flags = [(left.log == -np.inf) & positive[1], (right.log == -np.inf) & positive[0], *negative]
    flags += [
        np.isnan(x.log) | ((x.log == np.inf) & (other.log < np.inf) & (limit is not None))
        for x, other, limit in ((left, right, highest), (right, left, lowest))
    ]
    flags += [~sure[0] & positive[1], ~sure[1] & positive[0]]
    counts = ((log + error > -LARGE) & bool(highest)) | ((log - error < LARGE) & bool(lowest))
    exponential = np.digitize(abs(left.log), _EXPONENTIAL) == 1
    flags += [positive[0] & positive[1] & ~usable & exponential & counts]
    return np.array([*ratios, *(flag & (missed == 0) for flag in flags), np.where(usable, error, 0)])


class Search:
    """An evolution of points. It keeps the best for each aim in each of the space's nested boxes."""

    def __init__(
        self,
        space: Space,
        random: np.random.Generator,
        aims: list[Aim],
        tick: Callable[[], None] = lambda: None,
        target: Expression | None = None,
    ) -> None:
        """The best points for `aims` are varied further. An aim that is repeated gets more effort.

        `tick` is called in every round. With a `target`, only problems that meet it somewhere count.
        """
        self.space, self.random, self.aims, self.tick, self.target = space, random, aims, tick, target
        self.points = np.empty((0, len(space.axes)))
        self.scores, self.boxes = np.empty((len(Aim), 0)), np.empty(0)
        self._regime_code = random.integers(2**40, size=len(space.axes))
        self.modest: dict[Aim, ScoredPoint] = {}
        """For LOW and HIGH, the smallest problem seen whose ratio is past LARGE, but not absurdly."""

    def run(self, rounds: int, size: int) -> "Search":
        with np.errstate(all="ignore"):
            self._add(self._fresh(4 * size))
            for step in range(rounds):
                done = step / rounds
                parents = self._leaders(1 + int(20 * (1 - done) ** 2))
                fresh = int(size * 0.3 * (1 - done))
                self._add(np.vstack([self._fresh(fresh), self._varied(parents, size - fresh, done)]))
        return self

    def visit_targets(self, rounds: int, size: int) -> dict[Expression, float]:
        """Start from the best problems in each rare case of the statement, and give its nearest miss."""

        def distances(points: Doubles) -> dict[Expression, Doubles]:
            batch, illegal = self.space.batch(points)
            return {t: np.where(illegal > 0, APART, _distance(batch, t)) for t in self.space.scope.targets}

        misses = {}
        with np.errstate(all="ignore"):
            for target, found in distances(self.space.repaired(self._fresh(2 * size))).items():
                if np.mean(found == 0) < _OFTEN:
                    search = Search(self.space, self.random, self.aims, self.tick, target)
                    points = search.run(rounds, size).points
                    found = np.append(found, distances(points)[target])
                    self._add(points)
                misses[target] = float(found.min())
        return misses

    def followed(self, rounds: int, size: int) -> "Search":
        """A search that goes on from the best points of this one, in far wider boxes."""
        far = Search(self.space.widened(), self.random, self.aims, self.tick)
        with np.errstate(all="ignore"):
            points = np.unique(self._leaders(5), axis=0)
            sizes = np.maximum(self.space.radius(points), 1)[:, None]
            large = np.where(np.isfinite(points) & (abs(points) > 2) & (self.space.span > 0), points, 0)
            stretched = [points + (radius / sizes - 1) * large for radius in far.space.radii[2:]]
            far._add(np.vstack([self.points, *stretched]))
        return far.run(rounds, size)

    def best(self, aim: Aim, box: int) -> ScoredPoint:
        scores = np.where(self.boxes <= box, self.scores[aim], -np.inf)
        return ScoredPoint(float(scores.max()), self.space, self.points[scores.argmax()])

    def _add(self, points: Doubles) -> None:
        self.tick()
        points = self.space.repaired(points)
        scores, boxes = measure(self.space, points, self.target)
        for aim in (Aim.LOW, Aim.HIGH):
            rows = np.flatnonzero(
                (scores[aim] > LARGE) & (scores[aim] < 3 * LARGE) & (boxes <= self.space.legal)
            )
            known = [
                ScoredPoint(scores[aim, row], self.space, points[row])
                for row in rows[np.argsort(self.space.radius(points[rows]))[:1]]
            ]
            known += [self.modest[aim]] if aim in self.modest else []
            if known:
                self.modest[aim] = min(known, key=lambda found: self.space.radius(found.point[None])[0])
        self.points = np.vstack([self.points, points])
        self.scores, self.boxes = np.hstack([self.scores, scores]), np.hstack([self.boxes, boxes])

    def _leaders(self, count: int) -> Doubles:
        """The best point of each of the `count` best regimes, so that no plateau crowds out a peak.

        All the other points are forgotten.
        """
        regimes = np.digitize(self.points, _REGIMES) @ self._regime_code
        rows = {}
        for aim in Aim:
            if aim >= Aim.LEFT_ZERO:  # one example will do, and the smallest scores best
                rows[aim, 0] = np.array([self.scores[aim].argmax()])
                continue
            order = np.argsort(-self.scores[aim], kind="stable")
            for box in range(len(_ERRORS)):
                inside = order[self.boxes[order] <= box]
                if aim in self.aims:
                    inside = inside[np.sort(np.unique(regimes[inside], return_index=True)[1])]
                rows[aim, box] = inside[: count if aim in self.aims else 1]
        parents = self.points[
            np.concatenate([rows[aim, box] for aim in self.aims for box in range(len(_ERRORS))])
        ]
        kept = np.unique(np.concatenate(list(rows.values())))
        self.points, self.scores, self.boxes = self.points[kept], self.scores[:, kept], self.boxes[kept]
        return np.asarray(parents)

    def _fresh(self, count: int) -> Doubles:
        """Random points, each on its own scale. Some axes stay near 0, where the head begins."""
        space, random = self.space, self.random
        shape = (count, len(space.axes))
        scale = random.choice([0.5, 1, 2, 5, *space.radii], (count, 1))
        points = random.uniform(-1, 1, shape) * scale * random.choice([0.5, 1], (count, 1)) * space.span
        points = np.where(
            random.random(shape) < random.random((count, 1)), points, random.normal(0, 0.6, shape)
        )
        points = np.where(space.lowest >= 0, abs(points), points)
        fixed = space.span == 0
        points[:, fixed] = (
            space.lowest[fixed] + (space.highest - space.lowest)[fixed] * random.random(shape)[:, fixed]
        )
        return self._snapped(points, 0.15)

    def _snapped(self, points: Doubles, chance: float) -> Doubles:
        """Move entries, with this chance, to where extremes often lie: np = 1, p = 1, 0, or another entry."""
        space, random = self.space, self.random
        other = np.take_along_axis(points, random.integers(points.shape[1], size=points.shape), axis=1)
        vanished = np.where(space.lowest > -np.inf, space.lowest, -np.inf)
        special: list[Any] = [0.0, 0.0, vanished, other, other, points[:, :1], np.round(2 * points) / 2]
        if space.scope.landmarks:  # as in n = 500, 500·μ = λ and μ = 0.3
            mark = random.choice(space.scope.landmarks, points.shape)
            special += [mark, mark, -mark, other + mark, points[:, :1] + mark]
        chosen = np.choose(random.integers(len(special), size=points.shape), special)
        return np.where(random.random(points.shape) < chance, chosen, points)

    def _varied(self, parents: Doubles, count: int, done: float) -> Doubles:
        space, random = self.space, self.random
        first, second, third = (parents[random.integers(len(parents), size=count)] for _ in range(3))
        finite = np.where(np.isfinite(first), first, 0)
        shape, size = first.shape, np.maximum(space.radius(first), 1)[:, None]
        some = random.random(shape) < random.choice([0.15, 0.4, 1], (count, 1))
        step = 10 ** random.uniform(-1.5 - 3 * done, 0.3, (count, 1))
        step = step * np.where((random.random((count, 1)) < 0.3) & (space.span > 0), size, 1)
        # Rounding to a coarse grid first keeps the small offsets that constants such as 2 in λ ≤ 2μ call for.
        grid = size * 10 ** random.uniform(-2, 0, (count, 1))
        direction = np.round(finite / grid) * grid * (space.span > 0)
        stretch = random.choice(space.radii, (count, 1)) / size * random.choice([1, 1, 0.9, 0.5], (count, 1))
        moves = [
            step * random.normal(size=shape) * some,
            step * random.normal(size=shape) * some,
            step * random.choice([-1, 0, 0, 1], shape),
            step * random.normal(size=(count, 1)) * random.choice([-1, -0.5, 0, 0, 0.5, 1, 1], shape),
            np.nan_to_num(second - third, posinf=0, neginf=0) * random.uniform(0.2, 1, (count, 1)),
            (stretch - 1) * direction,
            (stretch - 1) * np.where(abs(finite) > 2, finite, 0) * (space.span > 0),
            (stretch - 1) * size * space.enlargements[random.integers(len(space.enlargements), size=count)],
        ]
        points = first + np.choose(random.integers(len(moves), size=(count, 1)), moves)
        redrawn = (random.random(shape) < 0.2) & (random.random((count, 1)) < 0.25)
        points = np.where(
            redrawn, np.where(random.random((count, 1)) < 0.5, second, self._fresh(count)), points
        )
        return self._snapped(points, 0.25 / shape[1])
