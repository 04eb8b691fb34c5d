"""The verdict on a statement. Only the checker can make it `proved`, and only `confirm` `refuted`."""

import math
import time
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from fractions import Fraction
from itertools import islice
from typing import Literal, NamedTuple, TypeAlias

import numpy as np

from boundcalc.proving.checker.certificates import ProvedCase, single_cases
from boundcalc.proving.checker.inequalities import SIDES, Side, claimed_sides, inequalities
from boundcalc.proving.checker.terms import OutsideMethod
from boundcalc.proving.checker.verifying import Proof, Rejected, factor_of, outward, required_factor, verify
from boundcalc.proving.search.seeking import FEW_BOXES, Seeker
from boundcalc.proving.search.splitting import Stuck
from boundcalc.proving.search.witnesses import Options, candidates
from boundcalc.theory.statements.statement import CaseText, Statement

UNBOUNDED = Fraction(10**6)
"""Where no constant is given, a ratio this far from 1 counts as a counterexample, if it keeps growing."""

_CANDIDATES = 300
_WITH_A_ZERO = 8
"""Counterexamples in which a side is 0 that are passed over, in the hope of one with a ratio."""
_LOOSELY = 100  # the factor over the largest ratio found that a first, rough proof may take
_NEAR = 0.05  # a log ratio this near to the limit leaves the method too little room
_SEARCH_SHARE = 0.6  # the search's share of the progress shown; the rest is the checker's


class Counterexample(NamedTuple):
    options: str
    ratio: float | None


Confirm: TypeAlias = Callable[[Statement, Options, Side, Fraction], Counterexample | None]
"""Whether, in certified arithmetic, left/right on a problem is beyond a constant on that side."""


class ProofGoal(NamedTuple):
    within: float
    factors: Mapping[Side, Fraction | None]
    """By side, the c of small ≤ c·large (checker/inequalities.py) that the user gave. None allows any."""
    seconds: float


@dataclass(frozen=True, kw_only=True)
class Decision:
    """lower·right ≤ left ≤ upper·right is proved for each constant that is not None."""

    verdict: Literal["proved", "refuted", "undecided"]
    lower: float | None = None
    upper: float | None = None
    witness: str | None = None
    """If it is refuted, options for `check` that show it."""
    witness_ratio: float | None = None
    """left/right there; None if the right side is 0."""
    min_ratio: float | None = None
    max_ratio: float | None = None
    """The extremes found at one coordinate, which no constant of this method can pass."""
    boxes: int | None = None
    """The size of the proof."""
    note: str | None = None
    """Why it is refuted or undecided."""
    _cases: Sequence[ProvedCase] = field(default=(), repr=False)
    _constants: Mapping[Side, Fraction] = field(default_factory=dict, repr=False)


def proved(cases: Sequence[ProvedCase]) -> Decision:
    """The decision for proofs that the checker has accepted; `undecided` if a side has none."""
    constants: dict[Side, Fraction] = {}
    for side, worst in zip(SIDES, (min, max), strict=True):
        if all(side in case.proofs for case in cases):
            constants[side] = worst(case.proofs[side].constant for case in cases)
    whole = all(len(case.proofs) == len(claimed_sides(case.statement)) for case in cases)
    trees = [tree for case in cases for proof in case.proofs.values() for tree in proof.trees]
    return Decision(
        verdict="proved" if whole else "undecided",
        lower=outward("lower", constants["lower"]) if "lower" in constants else None,
        upper=outward("upper", constants["upper"]) if "upper" in constants else None,
        boxes=sum((len(tree) + 1) // 2 for tree in trees) if whole else None,
        _cases=cases if whole else (),
        _constants=constants,
    )


class _OutOfTime(Exception):
    pass


class _Refuted(Exception):
    def __init__(self, example: Counterexample, side: Side, constant: Fraction) -> None:
        self.example = example
        self.cause = f"left/right goes {'above' if side == 'upper' else 'below'} {float(constant):.7g}"


class _SideSearch:
    """The search for a proof of one side of one case or, failing that, for a counterexample."""

    def __init__(
        self, case: Statement, side: Side, goal: ProofGoal, confirm: Confirm, report: Callable[[float], None]
    ) -> None:
        self.case, self.side, self.goal, self.confirm = case, side, goal, confirm
        self.seeker = Seeker(inequalities(case, side, lambda: report(0)), side, report)
        self.limit = min(filter(None, [goal.factors.get(side), required_factor(case, side)]), default=None)
        """The largest c that the user and the statement allow."""

    @property
    def is_doubtful(self) -> bool:
        """Whether one coordinate has a ratio that is beyond the limit, or that seems to have no bound."""
        if self.limit:
            return self.seeker.top > math.log(self.limit)
        return self.seeker.top > math.log(UNBOUNDED) and self.seeker.keeps_growing()

    def proof(self) -> Proof:
        """A proof of this side. Raises _Refuted, or Stuck if there is no counterexample either."""
        bounded = False
        try:
            if self.is_doubtful:  # a ratio beyond UNBOUNDED may yet have a bound
                bounded = bool(self.seeker.within(_LOOSELY, self.limit, FEW_BOXES))
            if self.limit and self.goal.factors.get(self.side):
                return self.seeker.with_factor(self.limit)
            return self.seeker.within(self.goal.within, self.limit)
        except Stuck:
            if self.is_doubtful and not bounded and (self.limit or self.side not in self.goal.factors):
                self._refute(self.limit or UNBOUNDED)
            raise

    def _refute(self, factor: Fraction) -> None:
        """Raises _Refuted if a problem is found and confirmed whose ratio is beyond the factor."""
        constant, found = factor_of(self.side, factor), []
        for options in islice(candidates(self.case, self.seeker.surveyed, math.log(factor)), _CANDIDATES):
            if example := self.confirm(self.case, options, self.side, constant):
                found.append(example)
                if example.ratio or len(found) == _WITH_A_ZERO:
                    break
            elif not found:
                self.seeker.report(0)
        if found:
            raise _Refuted(found[-1] if found[-1].ratio else found[0], self.side, constant)

    def reason(self, failure: Exception) -> str:
        """Why this side is undecided."""
        side, top = self.side, self.seeker.top
        if isinstance(failure, _OutOfTime):
            return f"the search ran out of time on the {side} side; give more --seconds, or ask for less"
        if isinstance(failure, Rejected):
            return f"the checker did not accept what the search found ({failure})"
        if self.is_doubtful:
            return f"the {side} side fails coordinate by coordinate, but on no whole problem that was tried"
        reached = _ratio(side, top)
        if self.limit and reached and top > math.log(self.limit) - _NEAR:
            return (
                f"one coordinate has the ratio {reached:.4g}, and the method needs more room between that "
                f"and the {side} constant"
            )
        found = f", though no coordinate was found with a ratio beyond {reached:.4g}" if reached else ""
        return f"the method finds no {side} constant{found}"


def _ratio(side: Side, top: float) -> float | None:
    """left/right, from the logarithm of a side's small/large; None if it is beyond a double."""
    return math.exp(top if side == "upper" else -top) if abs(top) < 700 else None


def decide(
    statement: Statement, goal: ProofGoal, confirm: Confirm, progress: Callable[[float], None]
) -> Decision:
    """Search each side of each case, and have the checker verify what is found.

    Only the search counts against `goal.seconds`. `progress` is told the share of the work that is done.
    """
    cases, deadline, done = single_cases(statement), time.monotonic() + goal.seconds, 0
    steps = sum(len(claimed_sides(case)) for case in cases)

    def report(share: float) -> None:
        progress((done + _SEARCH_SHARE * share) / steps)
        if time.monotonic() > deadline:
            raise _OutOfTime

    def checked(search: _SideSearch) -> Proof:
        nonlocal deadline
        proof, left = search.proof(), deadline - time.monotonic()
        verify(
            search.case,
            search.side,
            proof,
            lambda s: progress((done + 1 - (1 - _SEARCH_SHARE) * (1 - s)) / steps),
        )
        deadline = time.monotonic() + left
        return proof

    proofs: dict[Statement, dict[Side, Proof]] = {case: {} for case in cases}
    reasons = []
    try:
        with np.errstate(all="ignore"):
            searches = [
                _SideSearch(c, side, goal, confirm, report) for c in cases for side in claimed_sides(c)
            ]
            if all(search.seeker.top == -math.inf for search in searches) and _is_vacuous(cases[0], report):
                return Decision(verdict="undecided", note="no problem meets the assumptions")
            for search in sorted(searches, key=lambda search: not search.is_doubtful):
                try:
                    proofs[search.case][search.side] = checked(search)
                except (Stuck, Rejected, _OutOfTime) as failure:
                    reasons.append(search.reason(failure))
                done += 1
    except _Refuted as refuted:
        options, ratio = refuted.example
        note = "; ".join(filter(None, [refuted.cause, statement.erratum]))
        return Decision(verdict="refuted", witness=options, witness_ratio=ratio, note=note)
    except OutsideMethod as cause:
        return Decision(verdict="undecided", note=str(cause))
    except _OutOfTime:
        return Decision(verdict="undecided", note="the search ran out of time; give more --seconds")
    low, high = (max((s.seeker.top for s in searches if s.side == side), default=-math.inf) for side in SIDES)
    return replace(
        proved([ProvedCase(*pair) for pair in proofs.items()]),
        min_ratio=_ratio("lower", low),
        max_ratio=_ratio("upper", high),
        note="; ".join(dict.fromkeys(reasons)) or None,
    )


def _is_vacuous(case: Statement, report: Callable[[float], None]) -> bool:
    """Whether the assumptions prove 1 ≤ 0."""
    absurd = replace(case, texts=(CaseText("1 <= 0", case.texts[0].assume),))
    seeker = Seeker(inequalities(absurd, "upper", lambda: report(0)), "upper", report)
    try:
        return seeker.top < math.inf and bool(seeker.with_factor(Fraction(1), FEW_BOXES))
    except Stuck:
        return False
