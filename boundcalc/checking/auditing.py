"""The verdict on a statement over all problems, from the search and the witnesses that it confirms.

A *box* is one of the four nested ranges of problems in `Space.radii`, and a *score* is that of `Aim`.
"""

import math
from collections.abc import Callable, Iterator
from dataclasses import dataclass, replace
from itertools import chain
from typing import NamedTuple

import numpy as np

from boundcalc.checking.batches import APART, TIE
from boundcalc.checking.blind_spots import without_constants
from boundcalc.checking.judging import CONSTANTS, Allowed, allowed_for
from boundcalc.checking.onehot import check_statements
from boundcalc.checking.scope import Scope
from boundcalc.checking.searching import ILLEGAL, LARGE, Aim, ScoredPoint, Search
from boundcalc.checking.simplifying import simplest
from boundcalc.checking.spaces import MOST_GROUPS, Space, spaces_for
from boundcalc.checking.witnesses import command_line, group_sizes, options_of
from boundcalc.errors import BoundcalcError, InputError, quoted
from boundcalc.problem.instance import resolve
from boundcalc.problem.problem import Problem, parsed
from boundcalc.problem.syntax import Expression, written
from boundcalc.results.verdicts import Verdict
from boundcalc.theory.model import Model
from boundcalc.theory.statements.statement import Statement

_DIGITS = 12
_CONVINCING = math.log(100)  # the log ratio that a witness must reach to show that there is no bound
_LEVEL, _ROUGHLY_LEVEL = 2e-3, 0.05  # growth of the log ratio from one box to the next, if it is bounded
_STEEP, _POWER_LIKE = math.log(1.5), math.log(30)  # rises of the log ratio that count as unbounded growth
_PAST = 1e-7  # a log ratio that passes a constant by more than this is not round-off
_AS_GOOD = 2e-5  # how much of the log ratio may be given up for a more readable witness
_ENDS = {Aim.LOW: "falls", Aim.HIGH: "grows"}
_VANISHING = {Aim.LOW: (Aim.LEFT_ZERO, Aim.LEFT_CANCELS), Aim.HIGH: (Aim.RIGHT_ZERO, Aim.RIGHT_CANCELS)}


@dataclass(frozen=True)
class WorstCoordinate:
    """The largest ratio of one coordinate's shares of the two sides."""

    ratio: float
    index: int
    witness: str


@dataclass(frozen=True, kw_only=True)
class Extremes:
    """The extremes of left/right that were observed, not proved. Each is certified at its witness."""

    min_ratio: float | None
    max_ratio: float | None
    bounded: bool | None
    """Whether the ratio is bounded on the sides that the statement limits; None if that is undecided."""
    verdict: Verdict
    witness: str | None
    """Options for `check` that give the ratio nearest to, or farthest beyond, what the statement allows."""
    min_witness: str | None
    max_witness: str | None
    note: str | None = None
    worst_coordinate: WorstCoordinate | None = None
    """The worst single coordinate, given only where the hypotheses rule out problems of one coordinate."""


class Witness(NamedTuple):
    """A problem of the search, as `check` sees it."""

    options: str
    ratio: float | None = None
    broken: bool = False
    """Whether it is beyond the constants."""
    certified: bool = False
    refusal: BoundcalcError | None = None

    def score(self, aim: Aim) -> float:
        return ILLEGAL if not self.ratio else math.log(self.ratio) * (-1 if aim == Aim.LOW else 1)


class Reach(NamedTuple):
    """What was found towards low ratios, or towards high ones."""

    witness: Witness
    bounded: bool | None
    note: str | None = None


def _rise(searches: list[Search], aim: Aim) -> float:
    """By how much the best score rises from the third box to the last."""
    inner, outer = (max(search.best(aim, box).score for search in searches) for box in (2, 3))
    return outer - inner


class Audit:
    def __init__(self, statement: Statement, constants: Allowed | None, random: np.random.Generator) -> None:
        """Without `constants`, a statement up to a constant may have any."""
        self.statement, self.constants, self.random, self.scope = (
            statement,
            constants,
            random,
            Scope(statement),
        )
        if self.scope.sigma == "topk" and statement.has_scalar_gamma:
            raise InputError(f"{statement.id}: no Σ has both a k and one gamma; put gamma inside sum(...)")
        if "k" in statement.names and self.scope.sigma != "topk":
            raise InputError(f"{statement.id}: it uses k, which only --reg topk has")
        relation = statement.relation
        self.claimed = [aim for aim, silent in ((Aim.HIGH, "≥≳"), (Aim.LOW, "≤≲")) if relation not in silent]
        self.spaces = spaces_for(self.scope)
        self.searches: list[Search] = []
        self.far: list[Search] = []
        """The searches that follow a user's statement past n = 10^3000."""
        self.misses: dict[Expression, float] = {}
        """For each target of the scope, how far the search stayed from it."""
        plain = without_constants(statement) if statement.own else None
        self.plain = plain and Audit(plain, None, random)
        self.steps: int = len(self.spaces) + (self.plain.steps if self.plain else 0)

    def _search(self, advance: Callable[[int], None]) -> None:
        aims = [*_ENDS, *self.claimed * 2, *[Aim.EXCESS] * (len(self.scope.cases) > 1)]
        for space in self.spaces:
            search = Search(space, self.random, aims, lambda: advance(0))
            for target, miss in search.visit_targets(12, 200).items() if self.scope.targets else ():
                self.misses[target] = min(miss, self.misses.get(target, miss))
            self.searches.append(search.run(*self._effort(space)))
            if self.scope.is_unfamiliar and not space.approximate:
                self.far.append(search.followed(8, 300))
            advance(1)
        if self.plain:
            self.plain._search(advance)

    def run(self, advance: Callable[[int], None]) -> Extremes:
        """Search and judge. `advance` is told how many more `steps` are done, or 0 as a sign of life."""
        self._search(advance)
        found = self._verdict()
        if self.scope.needs_power_law and not self.statement.own and found.bounded:
            found = replace(found, worst_coordinate=self._worst_coordinate())
        return found

    def _effort(self, space: Space) -> tuple[int, int]:
        """How many rounds the search of this space gets, and how many points in each."""
        if not self.scope.is_unfamiliar:
            return (36, 200) if space.approximate else (26, 350)
        return (40, 300) if space.approximate else (50, 700)

    def _best(self, aim: Aim, box: int | None = None) -> list[ScoredPoint]:
        """The best point of each space, in that box or else among the problems that `check` accepts."""
        return [search.best(aim, search.space.legal if box is None else box) for search in self.searches]

    def _confirmed(self, found: ScoredPoint, digits: int | None = _DIGITS) -> Witness:
        options = options_of(found.space, found.point)
        try:
            model = Model(resolve(parsed(Problem(**options, digits=digits))))
            outcomes, accuracy = check_statements(model, [self.statement], self.constants or CONSTANTS)
        except BoundcalcError as error:
            return Witness(command_line(options), refusal=error)
        outcome = outcomes[self.statement.id]
        ratio = None if outcome.ratio is None else min(float(outcome.ratio), 1e308)
        return Witness(
            command_line(options), ratio, outcome.verdict in ("fails", "erratum"), accuracy == "certified"
        )

    def _witness(self, aim: Aim, enough: float = math.inf) -> tuple[Witness, float]:
        """The simplest legal problem that scores `enough`, or as well as any; and its score here."""
        candidates = self._best(aim)
        top = max(found.score for found in candidates)
        if top <= ILLEGAL:
            return Witness(""), top
        slack = _AS_GOOD if self.scope.is_unfamiliar else _AS_GOOD / 200  # the paper's constants get quoted
        enough = min(enough, top - (min(slack, top / 10) if top > 1e-8 else slack))
        modest = (
            search.modest.get(aim, found) for search, found in zip(self.searches, candidates, strict=True)
        )
        for found in chain.from_iterable(zip(modest, candidates, strict=True)):
            if found.score >= enough:
                simple = simplest(found, aim, enough)
                if (witness := self._confirmed(simple)).ratio or witness.broken or aim >= Aim.LEFT_NEGATIVE:
                    break
        return witness, simple.score

    def _highest(self, aim: Aim) -> float:
        return max(search.best(aim, 3).score for search in (*self.searches, *self.far))

    def _growth(self, aim: Aim) -> float:
        """By how much the largest log ratio rises beyond the third box; 0 if it levels off."""
        *inner, outer = (max(self._best(aim, box), key=lambda found: found.score) for box in range(4))
        growth = self._highest(aim) - inner[-1].score
        if growth > _LEVEL and outer.space.approximate and growth < 10:
            *before, last = (
                self._confirmed(f, None).score(aim) for f in (*inner, outer) if f.score > ILLEGAL
            )
            growth = last - max(before)
            return growth if growth > _ROUGHLY_LEVEL else 0
        return growth if growth > _LEVEL else 0

    def _grows_to_the_end(self, aim: Aim) -> bool:
        """Whether the ratio grows steeply up to the last box. (log n)³/n^0.001 also grows at first."""
        if self.spaces[0].approximate:  # it ends at 10^30, where a slow sum still looks like a power of log n
            return self._growth(aim) > _POWER_LIKE
        return all(_rise(searches, aim) > _STEEP for searches in (self.searches, self.far) if searches)

    def _end(self, aim: Aim) -> Reach:
        growth, limit = self._growth(aim), self.constants.rounded()[aim] if self.constants else None
        enough = max(LARGE, abs(math.log(limit or 1)) + 1)
        top = max(found.score for found in self._best(aim))
        rounder = top - 0.02 if top > _CONVINCING + 0.02 or top < _CONVINCING else top
        witness, expected = self._witness(aim, min(enough, rounder) if growth else math.inf)
        if growth and not witness.certified and expected > _CONVINCING + 1:  # a smaller problem may be
            witness, expected = self._witness(aim, _CONVINCING + 1)
        reached, rough = witness.score(aim), any(space.approximate for space in self.spaces)
        moves = f"the ratio {_ENDS[aim]}"
        if self.plain and aim in self.claimed and bool(growth) != bool(self.plain._growth(aim)):
            if growth:
                return Reach(witness, None, f"{moves} far, but levels off once its constants are set to 1")
            return Reach(witness, None, f"{moves} once its constants are set to 1{self.plain._trend(aim)}")
        if growth and reached >= _CONVINCING and self._grows_to_the_end(aim):
            return Reach(witness, False, f"{moves} without bound")
        if growth and self.far and _rise(self.far, aim) <= _LEVEL:
            return Reach(witness, None, f"{moves} far, and may then level off{self._trend(aim)}")
        if growth:
            return Reach(
                witness, None, f"the ratio still {_ENDS[aim]} at the edge of the search{self._trend(aim)}"
            )
        if witness.ratio is None or abs(reached - expected) > (1 if rough else 0.01):
            return Reach(witness, None, "the extreme of the search could not be confirmed")
        beyond = self._highest(aim) - expected > 0.01 and not rough
        return Reach(
            witness, True, f"the ratio levels off only past the limits of `check`{self._trend(aim)}" * beyond
        )

    def _trend(self, aim: Aim) -> str:
        """The extreme ratio in each of the outer boxes."""
        scores = [max(found.score for found in self._best(aim, box)) for box in (1, 2, 3)]
        radii = list(self.spaces[0].radii[1:])
        if self.far:
            scores, radii = [*scores, self._highest(aim)], [*radii, self.far[0].space.radii[-1]]
        logs = [score if aim == Aim.HIGH else -score for score in scores]
        ratios = [f"{math.exp(x):.4g}" if abs(x) < 700 else f"10^{x / math.log(10):.0f}" for x in logs]
        sizes = [f"1e{radius}" for radius in radii]
        return f": about {', '.join(ratios)} as the search widens to n = {', '.join(sizes)}"

    def _doubts(self) -> Iterator[str]:
        """Why a statement cannot be said to hold, even if its ratio levels off and no witness breaks it."""
        for equation in self.scope.unsolved[:1]:
            shown = quoted(written(equation))
            yield f"the search cannot follow {shown}; write NAME = EXPRESSION, or an inequality"
        if self.scope.sums > MOST_GROUPS and not self.scope.is_plain:
            yield f"its {self.scope.sums} sums may need over {MOST_GROUPS} kinds of coordinate"
        # A branch whose very border was reached, or that needs 0 > 0, is taken to be impossible.
        for branch in [b for b in self.scope.branches if 10 * TIE < self.misses[b] < APART][:1]:
            yield f"the search met no problem with {quoted(written(branch))}"
        if self.scope.exponents_may_hide and any(x.score > ILLEGAL for x in self._best(Aim.BLURRED, 3)):
            yield "round-off hides the ratio where both sides are exponentially small; `prove` may settle it"
        for aim in (Aim.LEFT_UNDEFINED, Aim.RIGHT_UNDEFINED) if self.statement.own else ():
            witness, _ = self._witness(aim, -5)
            if isinstance(witness.refusal, InputError):
                side = "left" if aim == Aim.LEFT_UNDEFINED else "right"
                yield f"the {side} side has no finite value on {witness.options}; --assume can rule that out"
        if not self.spaces[0].approximate:
            allowed = allowed_for(self.scope.cases[0], self.constants or Allowed(None, None)).rounded()
            for aim in self.claimed if len(self.scope.cases) == 1 else ():
                limit = allowed[aim]
                if limit and self._highest(aim) - math.log(limit) * (-1 if aim == Aim.LOW else 1) > _PAST:
                    yield "the ratio passes the constant, but on no problem that `check` could confirm"

    def _negative_side(self, has_ratio: bool) -> str | None:
        """A note if a side that is only claimed to be small can be negative. Any other is refused."""
        for aim, name, harmless in ((Aim.LEFT_NEGATIVE, "left", "≤≲"), (Aim.RIGHT_NEGATIVE, "right", "≥≳")):
            witness, _ = self._witness(aim, -5)
            if isinstance(witness.refusal, InputError):
                if not (has_ratio and self.statement.relation in harmless):
                    raise InputError(f"{witness.refusal}. The problem is {witness.options}")
                return f"the {name} side can be negative, as on {witness.options}; such problems are left out"
        return None

    def _verdict(self) -> Extremes:
        statement, ends = self.statement, {aim: self._end(aim) for aim in _ENDS}
        claimed = [ends[aim] for aim in self.claimed]
        low, high = (ends[aim].witness for aim in _ENDS)
        nearest = [self._witness(Aim.EXCESS)[0]] if len(self.scope.cases) > 1 else []
        nearest += sorted(
            (end.witness for end in claimed), key=lambda w: -abs(w.score(Aim.HIGH)) * bool(w.ratio)
        )
        binding = self.constants or statement.has_constants
        against = [(end.witness, end.note) for end in claimed if end.bounded is False]
        bounded = False if against else None if any(end.bounded is None for end in claimed) else True
        against += [
            (witness, "the ratio passes the constant") for witness in nearest if binding and witness.broken
        ]
        for vanishes in (each for aim in self.claimed if not against for each in _VANISHING[aim]):
            witness, _ = self._witness(vanishes, -5)
            if witness.broken and not witness.ratio:
                against, bounded = [(witness, "one side is 0, and the other is not")], False
        verdict: Verdict
        if against:
            verdict, (witness, reason) = "erratum" if statement.erratum else "fails", against[0]
            notes = [statement.erratum or reason]
        else:
            witness, has_ratio = nearest[0], bool(low.ratio or high.ratio)
            notes = [*(end.note for end in claimed if has_ratio), self._negative_side(has_ratio)]
            if not has_ratio:
                notes.insert(
                    0, "no problem was found that meets the assumptions and has two positive, finite sides"
                )
            doubts = list(self._doubts())
            bounded, notes = None if doubts else bounded, [*notes, *doubts]
            verdict = "holds" if bounded else "undecided"
        if any(shown.ratio and not shown.certified for shown in (low, high, witness)):
            notes.append("a ratio is estimated, as `check --digits` cannot certify it")
        return Extremes(
            min_ratio=low.ratio,
            max_ratio=high.ratio,
            bounded=bounded,
            verdict=verdict,
            witness=witness.options or None,
            min_witness=low.options or None,
            max_witness=high.options or None,
            note="; ".join(dict.fromkeys(filter(None, notes))) or None,
        )

    def _worst_coordinate(self) -> WorstCoordinate:
        """Search for the largest ratio at one coordinate of a power law, which the others would dilute."""
        search = Search(Space(self.scope, 2, ("mu",), single=True), self.random, [Aim.HIGH]).run(30, 300)
        best = search.best(Aim.HIGH, search.space.legal)
        _, space, point = simplest(best, Aim.HIGH, best.score - _AS_GOOD)
        options, index = options_of(space, point), group_sizes(space, point)[0] + 1
        model = Model(resolve(parsed(Problem(**options))))
        left, right = model.evaluate_at([self.statement.exact, self.statement.bound], index)
        return WorstCoordinate(float(left / right), index, command_line(options))
