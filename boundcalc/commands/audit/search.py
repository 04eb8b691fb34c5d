"""A seeded random search of all problems for the extremes of left/right, the ratio of a statement's sides.

`audit` asks for them. A `Space` is a family of problems with a few groups of coordinates. Each problem is a
*point* there, a row of numbers that are mostly base-10 logarithms: of n first, and then of nμ, nλ, w* and so
on. So 0 stands for nμ = 1, where the paper's head begins, and −∞ for a 0.

1. A `Search` runs an evolution in each space, in doubles. Each round varies the best points, and adds random
   ones.
2. `simplest` rounds the best point to simple numbers, as far as its ratio allows.
3. `check` evaluates that problem in certified arithmetic, which makes it a *witness*.

The ratios are observations, and only a witness beyond an explicit constant decides anything. So the tuning
numbers here trade only time against the chance of missing an extreme.
"""

import math
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from enum import IntEnum
from itertools import product
from typing import Any, NamedTuple

import numpy as np

from boundcalc.commands.audit.space import WIDEST, Space, options_of, spaces_for
from boundcalc.commands.check.ratio_limits import CONSTANTS, Allowed, allowed_for
from boundcalc.commands.check.witnesses import Witness, command_line, confirmed
from boundcalc.model.instance import resolve
from boundcalc.model.problem import Problem, parsed
from boundcalc.numerics.doubles import Doubles
from boundcalc.onehot.model import Model
from boundcalc.statements.statement import Statement


class Objective(IntEnum):
    """What a search looks for. A point has a score for each, and higher is better."""

    SMALLEST = 0
    """The score is −log(left/right)."""
    LARGEST = 1
    """The score is log(left/right)."""
    BREACH = 2
    """The score is the logarithm of the factor by which the ratio passes the statement's constants."""


class Effort(NamedTuple):
    rounds: int
    points: int
    """In each round."""


# Scores.
_ILLEGAL = -1e4  # at this score or below, a point breaks an assumption, or has no ratio
_INFINITE = 1e3  # the score of a side that is 0 and should not be; no ratio of doubles reaches it
_TINY = 1e-150  # a side below this may have lost a term to underflow
_ROUND_OFF = 1e-8  # of a score
_LARGE = math.log(3e6)  # a ratio that has no known bound is pushed no further, so its witness stays readable
_AS_GOOD = 2e-6  # how much of a score may be given up for a more readable witness
_MISLED = 0.1  # if `check` finds a score this much lower than the search did, the next point is tried

_FEW_AXES = 4  # a space with no more axes, such as that of a lemma, needs fewer rounds

# The choice of parents.
_BELOW_ONE = -1e-9  # a logarithm under this is that of a number below 1, and no round-off
_MODERATE = 2  # a logarithm beyond this is large
_PLATEAU = 2e-3  # scores in one band of this width count as equal
_MOST_PARENTS = 12  # for each objective in the first round, beside the one that every round has

# Random points.
_FIRST_ROUND = 4  # the search starts from this many rounds' worth of random points
_FRESH_SHARE = 0.3  # of the next round's points are random; the share falls to 0 as the search closes in
_NEAR = (0.5, 0.7)  # the mean and the spread of the logarithms of moderate numbers, where peaks lie
_NEAR_SCALES = (1, 2, 5)  # the other logarithms go up to one of these, or to half or all of the radius
_FRESH_SNAPS = 0.15  # the share of a random point's entries that are moved to special values

# Children. A step's length is 10 to a power between these, and the least power falls as the search closes in.
_SHORTEST_AT_FIRST, _SHORTEST_AT_LAST, _LONGEST = -1.5, -4.5, 0.8
_MOVED_SHARES = (0.15, 0.4, 1)  # a random step moves one of these shares of the entries
_LEAST_DIFFERENCE = 0.2  # a step by the difference of two parents takes at least this share of it
_CROSSED_CHILDREN, _CROSSED_ENTRIES = 0.25, 0.2  # the shares that are taken over from elsewhere
_CHILD_SNAPS = 0.25  # the mean number of a child's entries that are moved to special values

_NEAR_THE_HEAD, _JUST_OFF_THE_HEAD = -1e-2, -1e-8  # at the end, a logarithm above the first tries the second

# Rounding.
_SHRINKING_STEPS = 60  # between a point's large logarithms and 0
_ROUNDING_PASSES = 2  # over the entries, as rounding one can make room for rounding another
_MOST_DIGITS = 8
_SIZE_OF_ZERO = 0.2  # a 0 counts as a little less simple than a 1


@dataclass(frozen=True)
class WorstCoordinate:
    """The largest ratio of one coordinate's shares of the two sides."""

    ratio: float
    index: int
    witness: str


class ScoredPoint(NamedTuple):
    score: float
    space: Space
    point: Doubles


def claimed_ends(statement: Statement) -> list[Objective]:
    """The ends of the ratio that the statement limits."""
    if statement.relation in "≤≲":
        return [Objective.LARGEST]
    return [Objective.SMALLEST] if statement.relation in "≥≳" else [Objective.LARGEST, Objective.SMALLEST]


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
        objectives = [Objective.SMALLEST, Objective.LARGEST, *claimed_ends(statement)]
        if len(statement.cases) > 1:  # each line of a lemma has its constants, so neither end need be worst
            objectives.append(Objective.BREACH)
        self.searches = [
            Search(space, random, objectives).run(tick) for space in spaces_for(statement, radius)
        ]

    def witness(
        self, objective: Objective, constants: Allowed | None = None, is_bounded: bool = True
    ) -> Witness | None:
        """The simplest problem that scores as well as any, or None if there is none that `check` takes.

        Unless the ratio `is_bounded`, a large one will do, if it is well beyond the `constants`.
        """
        allowed, tried, enough = constants or CONSTANTS, [], math.inf
        if not is_bounded:
            enough = max(_LARGE, *(abs(math.log(end)) + 1 for end in allowed.rounded() if end))
        for found in self._candidates(objective, enough):
            self.tick()
            witness = confirmed(self.statement, options_of(found.space, found.point), allowed)
            if witness and objective == Objective.BREACH:
                return witness
            if witness and witness.ratio:
                score = math.log(witness.ratio) * (-1 if objective == Objective.SMALLEST else 1)
                tried.append((score, witness))
                if score > found.score - _MISLED:
                    break
        return max(tried, key=lambda scored: scored[0])[1] if tried else None

    def _candidates(self, objective: Objective, enough: float) -> Iterator[ScoredPoint]:
        """Each space's best point, first simplified and then as it is. Of equal spaces the simplest leads."""
        waiting = [search.best(objective) for search in self.searches]
        while waiting and (top := max(found.score for found in waiting)) > _ILLEGAL:
            slack = min(_AS_GOOD, top / 10) if top > _ROUND_OFF else _AS_GOOD  # a ratio above 1 stays so
            needed = min(top - slack, enough)
            chosen = waiting.pop([found.score >= needed for found in waiting].index(True))
            yield simplest(chosen, objective, needed)
            yield chosen

    def has_other_breach(self) -> bool:
        """Whether the problem that is worst for the statement may be at neither of the ends that it claims.

        That is so if its cases have different constants, or if a side is 0, which gives no ratio.
        """
        best = [max(search.best(objective).score for search in self.searches) for objective in Objective]
        at_the_ends = max(best[end] for end in claimed_ends(self.statement))
        return len(self.statement.cases) > 1 or best[Objective.BREACH] > at_the_ends + _LARGE

    def worst_coordinate(self) -> WorstCoordinate:
        """The largest ratio at one coordinate of a power law, which the other coordinates would dilute."""
        space, largest = Space(self.statement, WIDEST, groups=2, shape="single"), Objective.LARGEST
        best = Search(space, self.random, [largest]).run(self.tick).best(largest)
        point = simplest(best, largest, best.score - _AS_GOOD).point
        options, index = options_of(space, point), space.group_sizes(point)[0] + 1
        model = Model(resolve(parsed(Problem(**options))))
        left, right = model.evaluate_at([self.statement.exact, self.statement.bound], index)
        return WorstCoordinate(float(left / right), index, command_line(options))


class Search:
    """An evolution of the points of one space. An objective that is listed twice gets twice the effort."""

    def __init__(self, space: Space, random: np.random.Generator, objectives: list[Objective]) -> None:
        self.space, self.random, self.objectives = space, random, objectives
        self.points, self.scores = np.empty((0, len(space.axes))), np.empty((len(Objective), 0))
        self._hashes = random.integers(2**40, size=len(space.axes))

    def run(self, tick: Callable[[], None]) -> "Search":
        """Go through the rounds, with ever fewer parents and smaller steps, and call `tick` in each."""
        rounds, size = _effort(self.space)
        with np.errstate(all="ignore"):
            self._add(self._fresh(_FIRST_ROUND * size))
            for step in range(rounds):
                tick()
                done = step / rounds
                parents = self._parents(1 + int(_MOST_PARENTS * (1 - done) ** 2))
                fresh = int(size * _FRESH_SHARE * (1 - done))
                self._add(np.vstack([self._fresh(fresh), self._children(parents, size - fresh, done)]))
            # An extreme may be only a limit as np rises to 1, which random steps approach slowly.
            best = self.points[self.scores.argmax(axis=1)]
            self._add(np.where((best > _NEAR_THE_HEAD) & (best < 0), _JUST_OFF_THE_HEAD, best))
        return self

    def best(self, objective: Objective) -> ScoredPoint:
        row = self.scores[objective].argmax()
        return ScoredPoint(float(self.scores[objective, row]), self.space, self.points[row])

    def _add(self, points: Doubles) -> None:
        points = self.space.repaired(points)
        self.points = np.vstack([self.points, points])
        self.scores = np.hstack([self.scores, measure(self.space, points)])

    def _parents(self, count: int) -> Doubles:
        """For each objective, the `count` best points that differ in regime and score. The rest are dropped.

        A point's *regime* says which of its numbers are below 1, moderate or large. One parent for each
        regime and each score keeps a wide plateau from crowding out a narrow peak.
        """
        regimes = np.digitize(self.points, (_BELOW_ONE, _MODERATE)) @ self._hashes
        rows = []
        for scores in self.scores:
            order = np.argsort(-scores, kind="stable")
            for kinds in (regimes, scores // _PLATEAU):
                order = order[np.sort(np.unique(kinds[order], return_index=True)[1])]  # the best of each kind
            rows.append(order[:count])
        parents = self.points[np.concatenate([rows[objective] for objective in self.objectives])]
        kept = np.unique(np.concatenate(rows))
        self.points, self.scores = self.points[kept], self.scores[:, kept]
        return np.asarray(parents)

    def _fresh(self, count: int) -> Doubles:
        """Random points. Each has its own scale, and its own share of entries that go that far."""
        space, random = self.space, self.random
        shape, column = (count, len(space.axes)), (count, 1)
        scale = random.choice([*_NEAR_SCALES, space.radius / 2, space.radius], column)
        far = random.uniform(-1, 1, shape) * scale * np.maximum(space.reach, 1 / 2)
        is_far = random.random(shape) < random.random(column) ** 2
        points = np.where(is_far, far, random.normal(*_NEAR, shape))
        points = np.where(space.lowest >= 0, abs(points), points)
        large_n = random.uniform(space.radius / 2, space.radius, count)  # extremes often lie at an end of n
        points[:, 0] = np.choose(random.integers(3, size=count), [space.lowest[0], large_n, points[:, 0]])
        anywhere = space.lowest + (space.highest - space.lowest) * random.random(shape)
        return self._snapped(np.where(space.is_logarithm, points, anywhere), _FRESH_SNAPS)

    def _children(self, parents: Doubles, count: int, done: float) -> Doubles:
        """Each is a parent after one move, and may then take some entries from elsewhere."""
        random = self.random
        first, second, third = (parents[random.integers(len(parents), size=count)] for _ in range(3))
        shape, column = first.shape, (count, 1)
        shortest = _SHORTEST_AT_FIRST + (_SHORTEST_AT_LAST - _SHORTEST_AT_FIRST) * done
        step = 10 ** random.uniform(shortest, _LONGEST, column)
        is_moved = random.random(shape) < random.choice(_MOVED_SHARES, column)
        large = np.where(np.isfinite(first) & (abs(first) > _MODERATE) & self.space.is_logarithm, first, 0)
        moves = [
            step * random.normal(size=shape) * is_moved,
            step * random.normal(size=shape) * is_moved,  # twice, so that it is twice as likely
            step * random.choice([-1, 0, 0, 1], shape),  # along a border such as μ = λ
            step * random.choice([-1, -0.5, 0, 0, 0.5, 1, 1], shape),  # along one such as nμ² = 1
            np.nan_to_num(second - third, posinf=0, neginf=0) * random.uniform(_LEAST_DIFFERENCE, 1, column),
            large * random.uniform(0, 2, column),  # up to three times as far out in the same regime
        ]
        points = first + np.array(moves)[random.integers(len(moves), size=count), np.arange(count)]
        is_crossed = (random.random(shape) < _CROSSED_ENTRIES) & (random.random(column) < _CROSSED_CHILDREN)
        donors = np.where(random.random(column) < 1 / 2, second, random.normal(0, 1, shape))
        return self._snapped(np.where(is_crossed, donors, points), _CHILD_SNAPS / shape[1])

    def _snapped(self, points: Doubles, chance: float) -> Doubles:
        """Move entries, with this chance, to special values at which extremes often lie.

        Those are np = 1, the lowest value, another entry, p = 1 (where np = n), and a power of ten.
        """
        other = np.take_along_axis(points, self.random.integers(points.shape[1], size=points.shape), axis=1)
        special: list[Any] = [0.0, 0.0, self.space.lowest, other, other, points[:, :1], np.round(points)]
        chosen = np.choose(self.random.integers(len(special), size=points.shape), special)
        return np.where(self.random.random(points.shape) < chance, chosen, points)


def _effort(space: Space) -> Effort:
    if space.is_uneven:  # its points cost the most; and an erratum's unbounded ratio has no peak to climb
        return Effort(rounds=12 if space.statement.erratum else 50, points=120)
    if space.statement.is_typed:  # a user's own statement, of which nothing is known
        return Effort(rounds=50, points=500)
    # These are enough for four digits of the paper's constants.
    return Effort(rounds=24 if len(space.axes) <= _FEW_AXES else 38, points=160)


def measure(space: Space, points: Doubles) -> Doubles:
    """The scores, with the axes objective × point. An illegal point scores less the farther it is from legal.

    A statement with several cases, or about each coordinate, has many ratios on one problem. The one that
    counts is the one that `check` would show, which is the worst for the statement.
    """
    batch, illegality = space.batch(points)
    is_present, found = batch.counts > 0, []
    for case in space.cases:
        missed = sum(map(batch.violation, case.assumptions), np.zeros(is_present.shape))
        if space.statement.pointwise:
            missed = np.where(is_present, missed, np.inf)
        else:
            missed = np.where(is_present, missed, 0).max(axis=(1, 2), keepdims=True)
        missed += illegality[:, None, None]
        scores = _scores(batch(case.left), batch(case.right), *allowed_for(case, CONSTANTS).rounded())
        found.append(np.array([np.where(missed > 0, 2 * _ILLEGAL - missed, own) for own in scores]))
    candidates = np.concatenate([each.reshape(len(Objective), len(points), -1) for each in found], axis=2)
    shown = candidates[Objective.BREACH].argmax(axis=1)
    return candidates[:, np.arange(len(points)), shown]


def _scores(left: Doubles, right: Doubles, lowest: float | None, highest: float | None) -> list[Doubles]:
    """The score for each objective, where the statement allows ratios from `lowest` to `highest`."""
    log = np.log(left) - np.log(right)
    has_ratio = np.isfinite(log) & (np.minimum(left, right) > _TINY)
    above = log - math.log(highest) if highest else -np.inf
    below = math.log(lowest) - log if lowest else -np.inf
    beyond = np.maximum(above, below)
    wrong_side_is_zero = (beyond == np.inf) & np.isfinite(left + right) & (left + right > _TINY)
    breach = np.where(has_ratio, beyond, np.where(wrong_side_is_zero, _INFINITE, _ILLEGAL))
    return [np.where(has_ratio, -log, _ILLEGAL), np.where(has_ratio, log, _ILLEGAL), breach]


def simplest(found: ScoredPoint, objective: Objective, needed: float) -> ScoredPoint:
    """A nearby problem with the score `needed`, and with numbers as near to 1 and as round as can be found.

    First all the large logarithms shrink together, and then each entry is rounded in turn.
    """
    score, space, point = found

    def cheapest(trials: Doubles, cost: Callable[[Doubles], Doubles]) -> tuple[float, Doubles]:
        trials = space.repaired(trials)
        scores = measure(space, trials)[objective]
        row = np.where(scores >= needed, cost(trials), np.inf).argmin()
        return (float(scores[row]), trials[row]) if scores[row] >= needed else (score, point)

    with np.errstate(all="ignore"):
        large = np.where(np.isfinite(point) & space.is_logarithm & (abs(point) > 1), point, 0)
        score, point = cheapest(point - np.linspace(0, 1, _SHRINKING_STEPS + 1)[:, None] * large, _size)
        tried: set[tuple[int, bytes]] = set()  # a second try of a column at the same point gains nothing
        for _, column in product(range(_ROUNDING_PASSES), range(len(point))):
            if point[column] != 0 and (column, point.tobytes()) not in tried:
                tried.add((column, point.tobytes()))
                trials = _roundings(space, point, column)
                score, point = cheapest(trials, lambda points: _digits(space, points) + _size(points))
    return ScoredPoint(score, space, point)


def _size(points: Doubles) -> Doubles:
    """How far the numbers are from 1."""
    return np.asarray(np.where(np.isfinite(points), np.log1p(abs(points)), _SIZE_OF_ZERO).sum(axis=1))


def _digits(space: Space, points: Doubles) -> Doubles:
    """How many digits the numbers have after their first: how many shifts of the point leave a fraction."""
    finite = np.where(np.isfinite(points), points, 0)
    mantissas = np.where(space.is_logarithm, 10 ** (finite % 1), finite)
    shifted = mantissas[:, :, None] * 10.0 ** np.arange(_MOST_DIGITS + 1)
    return np.asarray((abs(shifted - np.round(shifted)) > 1e-12 * shifted).sum(axis=(1, 2)))


def _roundings(space: Space, point: Doubles, column: int) -> Doubles:
    """The point, and its copies with a simpler number in one column: 1, a power of ten, or fewer digits."""
    now, axis = point[column], space.axes[column]
    if not space.is_logarithm[column]:
        values = [round(now, decimals) for decimals in range(_MOST_DIGITS - 2)]
    elif now == -math.inf:
        values = [0.0]
    else:
        values = [0.0, axis.lowest, *(math.copysign(power, now) for power in range(1, int(abs(now)) + 2))]
        for decimals in range(_MOST_DIGITS):
            shifted = 10 ** (now % 1 + decimals)
            values += [now // 1 - decimals + math.log10(way(shifted)) for way in (math.ceil, math.floor)]
    trials = np.tile(point, (len(values) + 1, 1))
    trials[1:, column] = values
    if axis.name != "n":
        return trials
    # n also moves together with the numbers that are above √n.
    follows = space.is_logarithm & (point > now / 2) & (np.arange(len(point)) != column)
    return np.vstack([trials, trials + (trials[:, :1] - now) * follows])
