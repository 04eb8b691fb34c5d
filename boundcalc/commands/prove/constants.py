"""Explicit constants for a statement, by the method of boxes (docs/boxes.md).

Each side that a statement claims is put as small ≤ c·large. The factor c is the upper constant, or 1 over the
lower one. The search samples the ratio small/large at one coordinate, picks a c above the largest that it
finds, and cuts the space of problems into boxes on which that c can be shown. Only the checker can accept the
proof. If a constant that was named is too tight, problems near the worst points are tried, and only one that
is evaluated in certified arithmetic refutes it.
"""

import math
import time
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field
from fractions import Fraction
from itertools import islice

import numpy as np

from boundcalc.commands.check.ratio_limits import Allowed
from boundcalc.commands.check.witnesses import Witness
from boundcalc.commands.prove.checker.inequalities import SIDES, Side, claimed_sides, inequalities
from boundcalc.commands.prove.checker.terms import OutsideMethod
from boundcalc.commands.prove.checker.verifier import (
    Proof,
    Rejected,
    factor_of,
    required_factor,
    safe_factor,
    verify,
)
from boundcalc.commands.prove.decision import certified
from boundcalc.commands.prove.orders.sizes import OutOfTime
from boundcalc.commands.prove.search.points import candidates
from boundcalc.commands.prove.search.subdivision import Seeker, Stuck
from boundcalc.errors import InputError
from boundcalc.numerics.reals import ball, compare
from boundcalc.statements.statement import Statement

_CANDIDATES = 300  # problems that are tried as counterexamples
_WITH_A_ZERO = 8  # counterexamples in which a side is 0 that are passed over, in the hope of one with a ratio
_NEAR = 0.05  # a log ratio this near to the limit leaves the method too little room
_SEARCH_SHARE = 0.6  # the search's share of the progress shown; the rest is the checker's
_LARGEST_LOG = 700  # of a ratio that a double holds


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
    """The `factors` of a Goal for the range that --constants gives."""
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
    margin = constant / 10**14
    return Allowed(None, constant + margin) if side == "upper" else Allowed(constant - margin, None)


class _SideSearch:
    """The search for a proof of one side of one case or, failing that, for a counterexample.

    `seeker.top` is the logarithm of the largest ratio small/large found so far.
    """

    def __init__(self, case: Statement, side: Side, goal: Goal, report: Callable[[float], None]) -> None:
        self.case, self.side, self.goal, self.limit = case, side, goal, goal.limit(case, side)
        self.seeker = Seeker(inequalities(case, side, lambda: report(0)), side, report)

    @property
    def is_doubtful(self) -> bool:
        """Whether one coordinate has a ratio that is beyond the limit."""
        return self.limit is not None and self.seeker.top > math.log(self.limit)

    def proof(self) -> Proof:
        """A proof with c at the limit, or near the ratios found if constants are sought. Raises Stuck."""
        if self.limit and (self.goal.factors.get(self.side) or not self.goal.explicit):
            return self.seeker.with_factor(self.limit)
        return self.seeker.within(self.goal.within, self.limit)

    def witness(self) -> Witness | None:
        """A certified problem that is beyond the limit, if one is found near the worst points."""
        if self.limit is None or not self.is_doubtful:
            return None
        allowed, found = beyond(self.side, factor_of(self.side, self.limit)), []
        for options in islice(candidates(self.case, self.seeker.surveyed, math.log(self.limit)), _CANDIDATES):
            witness = certified(self.case, options, allowed)
            if witness and witness.is_beyond:
                if witness.ratio:
                    return witness
                found.append(witness)
            elif not found:
                self.seeker.report(0)
            if len(found) == _WITH_A_ZERO:
                break
        return found[0] if found else None

    def reason(self, failure: Exception) -> str:
        """Why this side has no proof."""
        side, top = self.side, self.seeker.top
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
                f"and the {side} constant, so try a {'larger' if side == 'upper' else 'smaller'} constant"
            )
        return f"the boxes find no {side} constant"


def _ratio(side: Side, top: float) -> float | None:
    """left/right, from the logarithm of a side's small/large; None if it is beyond a double."""
    return math.exp(top if side == "upper" else -top) if abs(top) < _LARGEST_LOG else None


def seek_constants(
    cases: Sequence[Statement], goal: Goal, deadline: float, progress: Callable[[float], None]
) -> ConstantSearch:
    """Search each side of each case, and have the checker verify what is found.

    `progress` is told the share of the work that is done.
    """
    sides = [(case, side) for case in cases for side in claimed_sides(case)]
    found, done = ConstantSearch(), 0

    def report(share: float) -> None:
        progress((done + _SEARCH_SHARE * share) / len(sides))
        if time.monotonic() > deadline:
            raise OutOfTime

    def report_checking(share: float) -> None:
        progress((done + _SEARCH_SHARE + (1 - _SEARCH_SHARE) * share) / len(sides))

    def settle(search: _SideSearch) -> None:
        nonlocal deadline
        try:
            proof = search.proof()
        except Stuck:
            found.witness = search.witness()
            raise
        started = time.monotonic()
        verify(search.case, search.side, proof, report_checking)
        deadline += time.monotonic() - started
        found.proofs[search.case, search.side] = proof

    with np.errstate(all="ignore"):
        try:
            searches = [_SideSearch(case, side, goal, report) for case, side in sides]
        except OutsideMethod as cause:
            return ConstantSearch(reasons=[str(cause)])
        except OutOfTime:
            return ConstantSearch(reasons=["the search ran out of time; give more --seconds"])
        for search in sorted(searches, key=lambda search: not search.is_doubtful):
            try:
                settle(search)
            except (Stuck, Rejected, OutOfTime, OutsideMethod) as failure:
                if found.witness and search.limit:
                    direction = "above" if search.side == "upper" else "below"
                    cause_text = (
                        f"left/right goes {direction} {float(factor_of(search.side, search.limit)):.7g}"
                    )
                    return ConstantSearch(reasons=[cause_text], witness=found.witness)
                found.reasons.append(search.reason(failure))
            done += 1
    for side in SIDES:
        tops = [search.seeker.top for search in searches if search.side == side]
        found.extremes[side] = _ratio(side, max(tops, default=-math.inf))
    return found
