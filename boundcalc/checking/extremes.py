"""The extreme ratios of a statement's sides that a search finds, each confirmed by `check`.

They are observations. Only a problem beyond an explicit constant says anything about the statement's truth.
"""

import math
from collections.abc import Callable, Collection, Iterator
from dataclasses import dataclass

import numpy as np

from boundcalc.checking.points import group_sizes, options_of
from boundcalc.checking.ratio_limits import CONSTANTS, Allowed
from boundcalc.checking.search import ILLEGAL, Aim, ScoredPoint, Search, simplest
from boundcalc.checking.space import WIDEST, Space, spaces_for
from boundcalc.checking.witnesses import Witness, command_line, confirmed
from boundcalc.problem.instance import resolve
from boundcalc.problem.problem import Problem, parsed
from boundcalc.theory.model import Model
from boundcalc.theory.statements.statement import Statement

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


def largest_ratios(statement: Statement, seed: int = 0, radii: tuple[int, ...] = (6, WIDEST)) -> list[float]:
    """For each radius r, from the least, the largest ratio found on problems whose numbers lie between 10^±r.

    The ratio is that of the side that is claimed to be small to the other, and for ≍ the larger of both.
    It is ∞ if a side is 0 that should not be, and 0 if no problem was found. `check` confirms each.
    The ratios of a true bound level off as r grows, so tests use them to attack what is proved.
    """
    found, ratios = [], [0.0]
    for radius in sorted(radii):
        observation = Observation(statement, np.random.default_rng(seed), radius=radius)
        for aim in claimed_aims(statement):
            if (witness := observation.witness(aim)) and witness.ratio:
                ratios.append(witness.ratio if aim == Aim.HIGH else 1 / witness.ratio)
        if observation.may_break(claimed_aims(statement)):
            witness = observation.witness(Aim.BREACH)
            if witness and not witness.ratio:
                ratios.append(math.inf)
        found.append(max(ratios))
    return found
