"""A seeded search of a space of problems for the extreme ratios of a statement's sides.

A problem is a *point*, a row of logarithms (space.py), and its *score* is a log ratio of the sides. The
search is an evolution: each round varies the best points, and adds random ones. A point's *regime* says which
of its numbers are small, moderate or large, and the parents come from different regimes. The best point is
then rounded to simple numbers, and `check` confirms it as a *witness*.

The ratios are observations. Only a problem beyond an explicit constant decides anything.
"""

import math
from collections.abc import Callable, Collection, Iterator
from dataclasses import dataclass
from enum import IntEnum
from itertools import product
from typing import Any, NamedTuple

import numpy as np

from boundcalc.commands.audit.points import group_sizes, options_of
from boundcalc.commands.audit.space import WIDEST, Space, spaces_for
from boundcalc.commands.check.ratio_limits import CONSTANTS, Allowed, allowed_for
from boundcalc.commands.check.witnesses import Witness, command_line, confirmed
from boundcalc.model.instance import resolve
from boundcalc.model.problem import Problem, parsed
from boundcalc.numerics.doubles import Doubles
from boundcalc.onehot.model import Model
from boundcalc.statements.statement import Statement


class Aim(IntEnum):
    """What a search looks for. A point's score for each is a log ratio, and higher is better."""

    LOW = 0
    HIGH = 1
    BREACH = 2
    """A ratio beyond the statement's constants. A side that is 0, and should not be, scores highest."""


ILLEGAL = -1e4
"""At this score or below, a point breaks an assumption, or has no ratio."""

_INFINITE = 1e3  # stands for the log ratio where a side is 0; no ratio of doubles reaches it
_TINY = 1e-150  # a side below this may have lost a term to underflow
_REGIMES = (-1e-9, 2)  # on each axis: below 1, moderate, and large
_PLATEAU = 2e-3  # regimes whose best scores are this close count as one
_MOST_PARENTS = 12
_FRESH_SHARE = 0.3  # of the first round's points are random; the share falls to 0 as the search closes in
_NEAR = (0.5, 0.7)  # the mean and the spread of the logarithms of moderate numbers, where peaks lie
_ROUNDING_PASSES = 2


class ScoredPoint(NamedTuple):
    score: float
    space: Space
    point: Doubles


def measure(space: Space, points: Doubles) -> Doubles:
    """The scores, as an array of aims × points. An illegal point scores less the farther it is from legal."""
    batch, illegality = space.batch(points)
    present, found = batch.counts > 0, []
    for case in space.cases:
        missed = sum(map(batch.violation, case.assumptions), np.zeros(present.shape))
        if space.statement.pointwise:
            missed = np.where(present, missed, np.inf)
        else:
            missed = np.where(present, missed, 0).max(axis=(1, 2), keepdims=True)
        missed += illegality[:, None, None]
        scores = _scores(batch(case.left), batch(case.right), *allowed_for(case, CONSTANTS).rounded())
        found.append(np.array([np.where(missed > 0, 2 * ILLEGAL - missed, x) for x in scores]))
    candidates = np.concatenate([each.reshape(len(Aim), len(points), -1) for each in found], axis=2)
    shown = candidates[Aim.BREACH].argmax(axis=1)  # the case and the coordinate that `check` would show
    return candidates[:, np.arange(len(points)), shown]


def _scores(left: Doubles, right: Doubles, lowest: float | None, highest: float | None) -> list[Doubles]:
    log = np.log(left) - np.log(right)
    has_ratio = np.isfinite(log) & (np.minimum(left, right) > _TINY)
    above = log - math.log(highest) if highest else -np.inf
    below = math.log(lowest) - log if lowest else -np.inf
    vanishes = (np.maximum(above, below) == np.inf) & np.isfinite(left + right)
    breach = np.where(vanishes & (left + right > _TINY), _INFINITE, ILLEGAL)
    ends = [np.where(has_ratio, score, ILLEGAL) for score in (-log, log)]
    return [*ends, np.where(has_ratio, np.maximum(above, below), breach)]


class Search:
    """An evolution of points, which keeps the best ones for each aim."""

    def __init__(self, space: Space, random: np.random.Generator, aims: list[Aim]) -> None:
        """The best points for `aims` are varied further. An aim that is repeated gets more effort."""
        self.space, self.random, self.aims = space, random, aims
        self.points, self.scores = np.empty((0, len(space.axes))), np.empty((len(Aim), 0))
        self._regime_code = random.integers(2**40, size=len(space.axes))

    def run(self, rounds: int, size: int, tick: Callable[[], None]) -> "Search":
        """Try `size` points in each round, with ever fewer parents and smaller steps, and call `tick`."""
        with np.errstate(all="ignore"):
            self._add(self._fresh(4 * size))
            for step in range(rounds):
                tick()
                done = step / rounds
                parents = self._leaders(1 + int(_MOST_PARENTS * (1 - done) ** 2))
                fresh = int(size * _FRESH_SHARE * (1 - done))
                self._add(np.vstack([self._fresh(fresh), self._varied(parents, size - fresh, done)]))
        return self

    def best(self, aim: Aim) -> ScoredPoint:
        row = self.scores[aim].argmax()
        return ScoredPoint(float(self.scores[aim, row]), self.space, self.points[row])

    def _add(self, points: Doubles) -> None:
        points = self.space.repaired(points)
        self.points = np.vstack([self.points, points])
        self.scores = np.hstack([self.scores, measure(self.space, points)])

    def _leaders(self, count: int) -> Doubles:
        """The best point of each of the `count` best regimes, so that no plateau crowds out a peak.

        All the other points are forgotten.

        A regime sorts each axis into below 0, from 0 to 2, and above, which for a logarithm means a number
        below 1, up to 100, or larger. A random code for each axis turns those classes into one key. Regimes
        whose best scores fall in one band of width _PLATEAU count as one.
        """
        regimes, rows = np.digitize(self.points, _REGIMES) @ self._regime_code, []
        for aim in Aim:
            order = np.argsort(-self.scores[aim], kind="stable")
            for kinds in (regimes, self.scores[aim] // _PLATEAU):
                order = order[np.sort(np.unique(kinds[order], return_index=True)[1])]
            rows.append(order[:count])
        parents = self.points[np.concatenate([rows[aim] for aim in self.aims])]
        kept = np.unique(np.concatenate(rows))
        self.points, self.scores = self.points[kept], self.scores[:, kept]
        return np.asarray(parents)

    def _fresh(self, count: int) -> Doubles:
        """Random points, each on its own scale. Some axes stay near 0, where the head begins."""
        space, random = self.space, self.random
        shape = (count, len(space.axes))
        scale = random.choice([1, 2, 5, space.radius / 2, space.radius], (count, 1))
        far = random.uniform(-1, 1, shape) * scale * np.maximum(space.span, 0.5)
        points = np.where(
            random.random(shape) < random.random((count, 1)) ** 2, far, random.normal(*_NEAR, shape)
        )
        points = np.where(space.lowest >= 0, abs(points), points)
        large_n = random.uniform(space.radius / 2, space.radius, count)  # extremes often lie at an end of n
        points[:, 0] = np.choose(random.integers(3, size=count), [space.lowest[0], large_n, points[:, 0]])
        anywhere = space.lowest + (space.highest - space.lowest) * random.random(shape)
        return self._snapped(np.where(space.span == 0, anywhere, points), 0.15)

    def _snapped(self, points: Doubles, chance: float) -> Doubles:
        """Move entries, with this chance, to where extremes often lie: np = 1, p = 1, 0, or another entry."""
        other = np.take_along_axis(points, self.random.integers(points.shape[1], size=points.shape), axis=1)
        special: list[Any] = [0.0, 0.0, self.space.lowest, other, other, points[:, :1], np.round(points)]
        chosen = np.choose(self.random.integers(len(special), size=points.shape), special)
        return np.where(self.random.random(points.shape) < chance, chosen, points)

    def _varied(self, parents: Doubles, count: int, done: float) -> Doubles:
        """Children of the parents. The shares of the moves were tuned on the paper's statements."""
        random = self.random
        first, second, third = (parents[random.integers(len(parents), size=count)] for _ in range(3))
        shape, column = first.shape, (count, 1)
        step = 10 ** random.uniform(-1.5 - 3 * done, 0.8, column)
        some_axes = random.random(shape) < random.choice([0.15, 0.4, 1], column)
        large = np.where(np.isfinite(first) & (abs(first) > 2) & (self.space.span > 0), first, 0)
        moves = [
            step * random.normal(size=shape) * some_axes,
            step * random.normal(size=shape) * some_axes,
            step * random.choice([-1, 0, 0, 1], shape),  # along a border such as μ = λ
            step * random.choice([-1, -0.5, 0, 0, 0.5, 1, 1], shape),  # along one such as nμ² = 1
            np.nan_to_num(second - third, posinf=0, neginf=0) * random.uniform(0.2, 1, column),
            large * random.uniform(0, 2, column),  # further out in the same regime
        ]
        points = first + np.choose(random.integers(len(moves), size=column), moves)
        crossed = (random.random(shape) < 0.2) & (random.random(column) < 0.25)
        donors = np.where(random.random(column) < 0.5, second, random.normal(0, 1, shape))
        return self._snapped(np.where(crossed, donors, points), 0.25 / shape[1])


def simplest(found: ScoredPoint, aim: Aim, enough: float) -> ScoredPoint:
    """A nearby problem that scores `enough`, with numbers as near to 1 and as round as can be found."""
    score, space, point = found

    def simplest_of(trials: Doubles, cost: Callable[[Doubles], Doubles]) -> tuple[float, Doubles]:
        trials = space.repaired(trials)
        scores = measure(space, trials)[aim]
        row = np.where(scores >= enough, cost(trials), np.inf).argmin()
        return (float(scores[row]), trials[row]) if scores[row] >= enough else (score, point)

    with np.errstate(all="ignore"):
        large = np.where(np.isfinite(point) & (space.span > 0) & (abs(point) > 1), point, 0)
        score, point = simplest_of(point - np.linspace(0, 1, 61)[:, None] * large, _size)
        for _, column in product(range(_ROUNDING_PASSES), range(len(point))):
            if point[column] != 0:
                trials = _neighbours(space, point, column)
                score, point = simplest_of(trials, lambda points: _digits(space, points) + _size(points))
    return ScoredPoint(score, space, point)


def _size(points: Doubles) -> Doubles:
    """How far the numbers are from 1. A 0 counts as a little farther than a 1."""
    return np.asarray(np.where(np.isfinite(points), np.log1p(abs(points)), 0.2).sum(axis=1))


def _digits(space: Space, points: Doubles) -> Doubles:
    """How many digits the numbers have after their first."""
    finite = np.where(np.isfinite(points), points, 0)
    shown = np.where(space.span > 0, 10 ** (finite % 1), finite)[:, :, None] * 10.0 ** np.arange(9)
    return np.asarray((abs(shown - np.round(shown)) > 1e-12 * shown).sum(axis=(1, 2)))


def _neighbours(space: Space, point: Doubles, column: int) -> Doubles:
    """The point, and its copies with simpler values on one axis."""
    now, axis = point[column], space.axes[column]
    if not axis.span:
        values = [round(now, places) for places in range(6)]
    elif now == -math.inf:
        values = [0.0]
    else:
        values = [0.0, axis.lowest, *(math.copysign(power, now) for power in range(1, int(abs(now)) + 2))]
        for places in range(8):
            digits = 10 ** (now % 1 + places)
            values += [now // 1 - places + math.log10(way(digits)) for way in (math.ceil, math.floor)]
    trials = np.tile(point, (len(values) + 1, 1))
    trials[1:, column] = values
    if axis.name != "n":
        return trials
    # n also moves with the numbers that are of its own order.
    follows = (space.span > 0) & (point > now / 2) & (np.arange(len(point)) != column)
    return np.vstack([trials, trials + (trials[:, :1] - now) * follows])


# The extreme ratios of a statement's sides that a search finds, each confirmed by `check`.


_LARGE = math.log(3e6)  # a ratio that has no known bound is pushed no further, so its witness stays readable
_AS_GOOD = 2e-6  # how much of the log ratio may be given up for a more readable witness
_MISLED = 0.1  # if `check` finds a log ratio this much lower than the search did, the next point is tried
_ROUND_OFF = 1e-8  # in a log ratio of the search


@dataclass(frozen=True)
class WorstCoordinate:
    """The largest ratio of one coordinate's shares of the two sides."""

    ratio: float
    index: int
    witness: str


def claimed_aims(statement: Statement) -> list[Aim]:
    """The ends of the ratio that the statement limits."""
    return [aim for aim, silent in ((Aim.HIGH, "≥≳"), (Aim.LOW, "≤≲")) if statement.relation not in silent]


class Observation:
    """The searches of all the spaces that suit a statement, and their best problems."""

    def __init__(
        self,
        statement: Statement,
        random: np.random.Generator,
        tick: Callable[[], None] = lambda: None,
        radius: int = WIDEST,
    ) -> None:
        """`tick` is called often, as a sign of life. Numbers stay between 10^±radius."""
        self.statement, self.random, self.tick = statement, random, tick
        aims = [Aim.LOW, Aim.HIGH, *claimed_aims(statement)]
        if len(statement.cases) > 1:  # each case has its own constants, so neither end need be the worst
            aims.append(Aim.BREACH)
        spaces = spaces_for(statement, radius)
        self.searches = [Search(space, random, aims).run(*_effort(space), tick) for space in spaces]

    def witness(self, aim: Aim, constants: Allowed | None = None, is_bounded: bool = True) -> Witness | None:
        """The simplest problem that scores as well as any, or None if there is none that `check` takes.

        Unless the ratio `is_bounded`, a large one will do, if it is beyond the `constants`.
        """
        allowed, tried = constants or CONSTANTS, []
        for found in self._candidates(aim, math.inf if is_bounded else _large(allowed)):
            self.tick()
            witness = confirmed(self.statement, options_of(found.space, found.point), allowed)
            if witness and aim == Aim.BREACH:
                return witness
            if witness and witness.ratio:
                score = -math.log(witness.ratio) if aim == Aim.LOW else math.log(witness.ratio)
                tried.append((score, witness))
                if score > found.score - _MISLED:
                    break
        return max(tried)[1] if tried else None

    def _candidates(self, aim: Aim, large: float) -> Iterator[ScoredPoint]:
        """Each space's best point, first simplified and then as it is. Of equal spaces the simplest leads."""
        waiting = [search.best(aim) for search in self.searches]
        while waiting and (top := max(found.score for found in waiting)) > ILLEGAL:
            slack = min(_AS_GOOD, top / 10) if top > _ROUND_OFF else _AS_GOOD  # a ratio above 1 stays so
            enough = min(top - slack, large)
            chosen = waiting.pop([found.score >= enough for found in waiting].index(True))
            yield simplest(chosen, aim, enough)
            yield chosen

    def may_break(self, shown: Collection[Aim]) -> bool:
        """Whether the worst problem may be another than the witnesses of the `shown` ends."""
        best = {aim: max(search.best(aim).score for search in self.searches) for aim in Aim}
        return len(self.statement.cases) > 1 or all(best[Aim.BREACH] > best[aim] + _LARGE for aim in shown)

    def worst_coordinate(self) -> WorstCoordinate:
        """The largest ratio at one coordinate of a power law, which the other coordinates would dilute."""
        space = Space(self.statement, WIDEST, 2, "single")
        best = Search(space, self.random, [Aim.HIGH]).run(*_effort(space), self.tick).best(Aim.HIGH)
        point = simplest(best, Aim.HIGH, best.score - _AS_GOOD).point
        options, index = options_of(space, point), group_sizes(space, point)[0] + 1
        model = Model(resolve(parsed(Problem(**options))))
        left, right = model.evaluate_at([self.statement.exact, self.statement.bound], index)
        return WorstCoordinate(float(left / right), index, command_line(options))


def _large(constants: Allowed) -> float:
    """A log ratio that is plainly large, and well beyond the constants."""
    return max(_LARGE, *(abs(math.log(end)) + 1 for end in constants.rounded() if end))


def _effort(space: Space) -> tuple[int, int]:
    """How many rounds the search of a space gets, and how many points in each."""
    if space.is_uneven:
        return (12 if space.statement.erratum else 50), 120  # an unbounded ratio has no peak to climb
    if space.statement.is_typed:
        return 50, 500
    return 38, 160  # enough for four digits of the paper's constants
