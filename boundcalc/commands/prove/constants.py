"""Explicit constants for a statement, or a problem that is beyond one, by the method of boxes.

A statement has one or more *cases*, as a lemma with a line for each task does. Each claims an upper side,
left ≤ c·right, or a lower side, right ≤ c·left, or both. Here that is put as small ≤ c·large, and c is the
side's *factor*. For a lower side it is the inverse of the constant that users see.

Both sides are sums over coordinates, so it is enough that the inequality holds at any single one. A problem
of one coordinate is a point t of a cube (0, 1]^size, in which n, μ, λ and γ are monomials. There is one cube,
or *sector*, for each regime. For example, n = 1/(t₀t₁) and μ = t₁ give just the problems with nμ ≥ 1. The
cube is cut into boxes, and interval arithmetic bounds small/large on each (docs/boxes.md). For each side:

1. The `Seeker` samples the ratio small/large on the cubes, picks a c above the largest that it finds, and
   cuts the cubes into boxes on which that c can be shown. Only the checker can accept this proof.
2. If that fails, and a sampled ratio is above the largest c that is allowed, the worst points are rounded to
   problems that a person could type. One refutes the side only if `check` certifies its ratio.
3. Otherwise the side stays open, and a reason says why.
"""

import math
import re
import time
from collections.abc import Callable, Hashable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from fractions import Fraction
from itertools import islice
from typing import Any, TypeAlias

import numpy as np

from boundcalc.commands.check.ratio_limits import Allowed
from boundcalc.commands.check.witnesses import Witness
from boundcalc.commands.prove.checker.inequalities import SIDES, Inequality, Side, claimed_sides, inequalities
from boundcalc.commands.prove.checker.terms import ZERO, OutsideMethod, part
from boundcalc.commands.prove.checker.verifier import (
    Proof,
    Rejected,
    factor_of,
    required_factor,
    safe_factor,
    verify,
)
from boundcalc.commands.prove.decision import certified
from boundcalc.commands.prove.estimates import Boxes
from boundcalc.commands.prove.orders.sizes import OutOfTime
from boundcalc.commands.prove.search import Sampled, Seeker, Stuck
from boundcalc.errors import InputError
from boundcalc.numerics.doubles import Doubles
from boundcalc.numerics.reals import ball, compare
from boundcalc.statements.statement import Statement

Options: TypeAlias = dict[str, Any]
"""Arguments for Problem."""

_NEAR = 0.05  # a log ratio this near to the limit leaves the method too little room
_SEARCH_SHARE = 0.6  # the search's share of the progress shown; the rest is the checker's
_LARGEST_LOG = 700  # of a ratio that a double holds
_ROUNDING = Fraction(1, 10**14)  # relative; more than a constant loses when it is cut to 16 digits

# These trade the time that is spent on counterexamples against the chance of finding a simple one.
_CANDIDATES = 300  # problems that are tried
_CUBES = 6  # how many cubes with the simplest points are tried, and how many with the least simple
_DIGITS = (1, 3, 6, 10)  # to which a point is rounded, in turn
_WITH_A_ZERO = 8  # counterexamples in which a side is 0 that are passed over, in the hope of one with a ratio
_FAR_BEYOND = 10  # this far past the limit, in logarithms, one side is often 0, which shows less
_NEAR_A_FACE = 0.1  # in −log₂ t. On a face, such as μ = 1, a factor that both sides share may be 0.
_LAST_RESORT = 1000  # a cost that is above any ∑ −log₂ t of interest
_SILENCING = (1e-12, 1e-100)  # the sizes of σ² or w*² that are tried, to make the terms with it negligible


@dataclass(frozen=True)
class Goal:
    """How much is asked of a decision."""

    seconds: float = 20
    """The longest search. The checker's own time does not count."""
    explicit: bool = False
    """Whether to seek constants for a statement that names none, once it is proved up to a constant."""
    within: float = 100
    """The factor by which such constants may pass the extreme ratios found."""
    factors: Mapping[Side, Fraction | None] = field(default_factory=dict)
    """By side, the c of small ≤ c·large that the user gave. None allows any."""

    def limit(self, case: Statement, side: Side) -> Fraction | None:
        """The largest c that the user and the statement allow."""
        return min(filter(None, [self.factors.get(side), required_factor(case, side)]), default=None)


def factors_of(constants: Allowed | None) -> dict[Side, Fraction | None]:
    """The `factors` of a Goal for the range of left/right that --constants gives. 0 sets no limit."""
    factors: dict[Side, Fraction | None] = {}
    if constants is None:
        return factors
    for side, end in zip(SIDES, constants, strict=True):
        if end is None or compare(end, 0) == 0:
            factors[side] = None
        elif 1e-90 < ball(end) < 1e90:
            factors[side] = safe_factor(side, end)
        else:
            raise InputError("give numbers between 1e-90 and 1e90", option="--constants")
    return factors


@dataclass
class ConstantSearch:
    """What the boxes found for the cases of one statement."""

    proofs: dict[tuple[Statement, Side], Proof] = field(default_factory=dict)
    reasons: list[str] = field(default_factory=list)
    """Why a side has no proof, or what the witness shows."""
    witness: Witness | None = None
    """A problem that is beyond a constant that was named."""
    extremes: dict[Side, float | None] = field(default_factory=dict)
    """The extreme left/right found at one coordinate, which no constant of this method can pass."""


def beyond(side: Side, constant: Fraction) -> Allowed:
    """The range that a counterexample must leave. It is a little wider, past any rounding of the constant."""
    margin = constant * _ROUNDING
    return Allowed(None, constant + margin) if side == "upper" else Allowed(constant - margin, None)


def seek_constants(
    cases: Sequence[Statement], goal: Goal, deadline: float, progress: Callable[[float], None]
) -> ConstantSearch:
    """Search each side of each case, and have the checker verify what is found.

    The sides that look false go first, since a counterexample ends the search. `progress` is told the share
    of the work that is done.
    """
    sides = [(case, side) for case in cases for side in claimed_sides(case)]
    clock, found = _Clock(deadline, progress, len(sides)), ConstantSearch()
    with np.errstate(all="ignore"):
        try:
            searches = [_SideSearch(case, side, goal, clock) for case, side in sides]
        except OutsideMethod as cause:
            return ConstantSearch(reasons=[str(cause)])
        except OutOfTime:
            return ConstantSearch(reasons=["the search ran out of time; give more --seconds"])
        for search in sorted(searches, key=lambda search: not search.is_doubtful):
            try:
                found.proofs[search.case, search.side] = search.proof()
            except (Stuck, Rejected, OutOfTime, OutsideMethod) as failure:
                if search.witness:
                    return ConstantSearch(reasons=[search.reason(failure)], witness=search.witness)
                found.reasons.append(search.reason(failure))
            clock.sides_done += 1
    for side in SIDES:
        tops = [search.seeker.top for search in searches if search.side == side]
        found.extremes[side] = _ratio(side, max(tops, default=-math.inf))
    return found


@dataclass
class _Clock:
    """Passes on the progress of each side's search and check, and ends a search at the deadline."""

    deadline: float
    progress: Callable[[float], None]
    sides: int
    sides_done: int = 0

    def searching(self, share: float = 0) -> None:
        self.progress((self.sides_done + _SEARCH_SHARE * share) / self.sides)
        if time.monotonic() > self.deadline:
            raise OutOfTime

    def checking(self, share: float) -> None:
        self.progress((self.sides_done + _SEARCH_SHARE + (1 - _SEARCH_SHARE) * share) / self.sides)


class _SideSearch:
    """The search for a proof of one side of one case or, failing that, for a counterexample.

    `limit` is the largest factor that is allowed, and `seeker.top` the largest log(small/large) found so far.
    """

    def __init__(self, case: Statement, side: Side, goal: Goal, clock: _Clock) -> None:
        self.case, self.side, self.goal, self.clock = case, side, goal, clock
        self.limit = goal.limit(case, side)
        self.seeker = Seeker(inequalities(case, side, clock.searching), side, clock.searching)
        self.witness: Witness | None = None

    @property
    def is_doubtful(self) -> bool:
        """Whether one coordinate has a ratio that is beyond the limit."""
        return self.limit is not None and self.seeker.top > math.log(self.limit)

    def proof(self) -> Proof:
        """A verified proof with c at the limit, or near the ratios found if constants are sought.

        If the search is stuck, it looks for a `witness` before it raises Stuck.
        """
        try:
            if self.limit and (self.goal.factors.get(self.side) or not self.goal.explicit):
                proof = self.seeker.with_factor(self.limit)
            else:
                proof = self.seeker.within(self.goal.within, self.limit)
        except Stuck:
            if self.limit and self.is_doubtful:
                self.witness = self._witness_beyond(self.limit)
            raise
        started = time.monotonic()
        try:
            verify(self.case, self.side, proof, self.clock.checking)
        finally:
            self.clock.deadline += time.monotonic() - started  # the checker's time does not count
        return proof

    def reason(self, failure: Exception) -> str:
        """Why this side has no proof."""
        side, top = self.side, self.seeker.top
        if self.witness and self.limit:
            direction = "above" if side == "upper" else "below"
            return f"left/right goes {direction} {float(factor_of(side, self.limit)):.7g}"
        if isinstance(failure, OutOfTime):
            return f"the search ran out of time on the {side} side; give more --seconds, or ask for less"
        if isinstance(failure, Rejected):
            return f"the checker did not accept what the search found ({failure})"
        if self.is_doubtful:
            return f"the {side} side fails coordinate by coordinate, but on no whole problem that was tried"
        reached = _ratio(side, top)
        if self.limit and reached and top > math.log(self.limit) - _NEAR:
            return (
                f"one coordinate has the ratio {reached:.4g}, and a proof would need more room between that "
                f"and the {side} constant, which {'<~' if side == 'upper' else '>~'} leaves open"
            )
        return f"the boxes find no {side} constant"

    def _witness_beyond(self, limit: Fraction) -> Witness | None:
        """A certified problem that needs a larger factor, if one is found near the worst points."""
        allowed, with_a_zero = beyond(self.side, factor_of(self.side, limit)), []
        for options in islice(_candidates(self.case, self.seeker.surveyed, math.log(limit)), _CANDIDATES):
            witness = certified(self.case, options, allowed)
            if witness and witness.is_beyond:
                if witness.ratio:
                    return witness
                with_a_zero.append(witness)
            elif not with_a_zero:  # the deadline may not cost a counterexample that is already in hand
                self.clock.searching()
            if len(with_a_zero) == _WITH_A_ZERO:
                break
        return with_a_zero[0] if with_a_zero else None


def _ratio(side: Side, top: float) -> float | None:
    """left/right, from the logarithm of a side's small/large; None if it is beyond a double."""
    return math.exp(top if side == "upper" else -top) if abs(top) < _LARGEST_LOG else None


def _candidates(case: Statement, surveyed: Sequence[Sampled], log_limit: float) -> Iterator[Options]:
    """Problems near the sampled points whose log ratio is above the limit, the simplest first.

    A point is a row of −log₂ t. It is simpler if its sum is smaller, as its numbers are then nearer to 1.
    Each cube offers two points that pass the limit clearly: its simplest, and its simplest with no t near 1.
    """
    offers = []
    for inequality, points, logs in (sampled for sampled in surveyed if sampled.top > log_limit):
        is_clear = logs > log_limit + min(1, (logs.max() - log_limit) / 2)
        costs = np.where(is_clear, points.sum(1) + _LAST_RESORT * (logs > log_limit + _FAR_BEYOND), np.inf)
        inner_costs = costs + 2 * _LAST_RESORT * (points < _NEAR_A_FACE).sum(1)
        offers.append((costs.min(), inequality, points[[costs.argmin(), inner_costs.argmin()]]))
    offers.sort(key=lambda offer: offer[0])
    for _, inequality, points in offers[:_CUBES] + offers[_CUBES:][-_CUBES:]:
        problems = [
            problem
            for point in points
            for values in _values(inequality, point)
            for digits in _DIGITS
            for problem in _problems(case, inequality.sector.choices, values, digits)
        ]
        yield from {str(problem): problem for problem in problems}.values()


def _values(inequality: Inequality, point: Doubles) -> Iterator[dict[str, float]]:
    """The variables at a point, by name, with "w" for w*².

    Each variable is a monomial in t, or else is *free*, as w*² and σ² usually are. A free one is 1 here. But
    a statement's terms in w*² and those in σ² are separate inequalities, and a point that breaks one breaks
    the statement only if the other terms are negligible. `inequality.others` is their size relative to this
    one's, such as σ²/w*². So a variable in it is set to 0, or made extreme, in the direction that shrinks it.
    """
    settings: list[dict[str, float]] = [{}]
    if scales := part(inequality.others, "free").powers:
        factor, exponent = max(scales, key=lambda pair: pair[1])
        settings = [{factor.name: size if exponent > 0 else 1 / size} for size in _SILENCING]
        if exponent > 0 and factor not in inequality.sector.choices:  # nothing has ruled out 0
            settings.insert(0, {factor.name: 0.0})
    at_point = Boxes(inequality.n, point[None], point[None])  # on a box of no width, `least` is the log value
    for free in settings:
        values = {"w": 1.0, "sigma2": 1.0, "gamma": 1.0, "i": 1.0, **free}
        for name, term in inequality.sector.values.items():
            own = part(term, "free").powers
            rest = term._replace(powers=tuple(pair for pair in term.powers if pair not in own))
            scale = math.prod(np.float64(free.get(factor.name, 1)) ** float(p) for factor, p in own)
            values[name] = 0.0 if term == ZERO else float(np.exp(at_point.least(rest)[0]) * scale)
        if all(map(math.isfinite, values.values())):
            yield values


def _problems(
    case: Statement, choices: Mapping[Hashable, bool], values: dict[str, float], digits: int
) -> Iterator[Options]:
    """The problem of one coordinate with these values, rounded; and as many copies as keep ∑μ, ∑λ ≤ 1.

    The cube's `choices` say whether w* is "negative", and whether the coordinate is "kept" among the top k
    or is "projected".
    """
    n = max(2, round(Fraction(_decimal(values["n"], min(digits, 8)))))  # more digits of n are round-off
    unused = values.get("mu", values.get("lambda", 1 / values["n"]))  # so that it leaves room for the copies
    entries, means = {}, {}
    for name in ("mu", "lambda", "gamma"):  # written over n, so that np can be exactly 1
        mean = _decimal(values.get(name, unused) * values["n"], digits)
        if name != "gamma" and (Fraction(mean) >= n or values.get(name) == 1):
            entries[name], means[name] = "1", Fraction(n)
        else:
            entries[name], means[name] = "0" if mean == "0" else f"{mean}/n", Fraction(mean)
    entries["w"] = ("-" if choices.get("negative") else "") + _decimal(math.sqrt(values["w"]), digits)
    largest, skipped = max(means["mu"], means["lambda"]), round(values["i"]) - 1
    before = f"0 x {skipped}, " if skipped > 0 else ""  # which puts the coordinate at position i
    for copies in dict.fromkeys([1, n // largest if largest and not case.pointwise else 1]):
        repeat = f" x {copies}" if copies > 1 else ""
        mu, lam, w = (before + entries[name] + repeat for name in ("mu", "lambda", "w"))
        options: Options = {"spectrum": mu, "spectrum2": lam, "n": n, "w": w}
        options["sigma2"] = _decimal(values["sigma2"], digits)
        if case.sigma == "topk":
            options["k"] = copies if choices.get("kept", True) else 0
        elif case.sigma in ("none", "head"):
            options["reg"] = case.sigma
        elif case.sigma == "l2" or any(x.startswith(("grcl", "gamma", "keep", "fresh")) for x in case.names):
            options["gamma"] = entries["gamma"]
        for learner in case.learners:
            if learner.option:
                is_projected = learner.name == "projection" and choices.get("projected")
                options[learner.option] = copies if is_projected else 0
        yield options


def _decimal(value: float, digits: int) -> str:
    """Rounded to these digits, and written as a person would: 300, 2e7, 1e-8."""
    rounded = float(f"{value:.{digits}g}")
    return re.sub(r"e\+?(-?)0?", r"e\1", f"{rounded:.{max(digits, 6)}g}")
