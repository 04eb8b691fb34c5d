"""The one source of verdicts on all problems, which `prove`, `audit`, `check` and `verify` ask.

Two methods take part. The method of orders (orders/) decides whether a bound holds up to some constant, and
refutes it with a family of problems on which the ratio is unbounded. The method of boxes (constants.py) then
makes constants explicit, and has its own try where the orders leave the question open.

The orders take logarithms along a supposed sequence of problems with an unbounded ratio. That gives linear
facts, and the bound is proved if they have no solution. The boxes cut the space of problems into pieces, and
show the bound on each in interval arithmetic. A `Goal` says how long to search and which constants are
wanted, and its `limit` is the largest c in small ≤ c·large that the user and the statement allow.

A *case* is one relation of a statement; some lemmas have one for each task. Each case is decided apart, and
so is each side: the upper one, left ≲ right, and the lower one, right ≲ left. Both are read as small ≲ large.
A statement whose assumptions no problem meets is vacuous, and is reported as undecided.
"""

import re
import time
from collections.abc import Callable, Mapping, Sequence
from contextlib import suppress
from dataclasses import replace
from fractions import Fraction
from functools import partial
from typing import Any

from boundcalc import limits
from boundcalc.commands.check.witnesses import Witness, command_line
from boundcalc.commands.prove.certificates import ProvedCase, saved_cases, single_cases
from boundcalc.commands.prove.checker.inequalities import SIDES, Side, claimed_sides
from boundcalc.commands.prove.checker.terms import OutsideMethod
from boundcalc.commands.prove.checker.verifier import Rejected, factor_of, outward, verify
from boundcalc.commands.prove.constants import ConstantSearch, Goal, beyond, seek_constants
from boundcalc.commands.prove.decision import (
    FOR_LARGE_T,
    Decision,
    check_command,
    described,
    point_of,
    theorem_of,
)
from boundcalc.commands.prove.orders.family_search import Counterexample, find_counterexample, find_example
from boundcalc.commands.prove.orders.proof import is_proved, is_vacuous, uncovered_terms, why_open
from boundcalc.commands.prove.orders.question import OutsideOrders, Question
from boundcalc.commands.prove.orders.sizes import OutOfTime
from boundcalc.errors import InputError
from boundcalc.language.tree import ZERO, Expression, names, walk, written
from boundcalc.statements.statement import SMALL_MEMORY, Statement, range_conditions
from boundcalc.statements.tight import smallest_parts
from boundcalc.statements.vocabulary import SHARP, is_total, may_be_negative

__all__ = ["Decision", "Goal", "decide", "decide_up_to_constant", "rechecked"]

_STRIKING = Fraction(10**6)  # the certified point of a family is the first whose ratio passes this factor
_MOST_PARTS = 16  # a term of more parts is not searched for those that matter
_EXAMPLE_SECONDS = 5  # the longest search for a problem that meets the hypotheses
_SECOND_OPINION_SECONDS = 5  # for the boxes, where the orders are undecided and no constant is wanted


def decide(
    statement: Statement,
    goal: Goal | None = None,
    progress: Callable[[float], None] | None = None,
    by_orders: Decision | None = None,
) -> Decision:
    """Prove or refute a statement with the constants that it or the goal names.

    `by_orders` is the result of `decide_up_to_constant`, if the caller has it already.

    The first of these rules that applies gives the verdict:

    1. The orders' answer stands if they refute the statement or find it vacuous, or if they prove it and no
       constant is wanted.
    2. It is refuted if the boxes lead to a certified problem beyond a constant that was named.
    3. It is undecided if a side has no proof by boxes, and either names a constant or is not known to be
       bounded by the orders.
    4. Otherwise it is proved, with the constants of those sides that the boxes proved.
    """
    goal, progress = goal or Goal(), progress or (lambda share: None)
    cases, deadline = single_cases(statement), time.monotonic() + goal.seconds
    progress(0)
    by_orders = by_orders or decide_up_to_constant(statement, goal)
    sides = [(case, side) for case in cases for side in claimed_sides(case)]
    wants_constants = goal.explicit or any(goal.limit(*side) for side in sides)
    is_enough = by_orders.bounded and not wants_constants
    if is_enough or by_orders.verdict == "refuted" or by_orders.vacuous:
        return by_orders
    if not wants_constants:
        deadline = min(deadline, time.monotonic() + _SECOND_OPINION_SECONDS)
    search = seek_constants(cases, goal, deadline, progress)
    if search.witness:
        note = _sentence(*search.reasons, statement.erratum)
        refuted = Decision(verdict="refuted", bounded=by_orders.bounded, note=note, **described(cases))
        refuted = _with_witness(refuted, statement, search.witness)
        # No command is offered if it would put a user's assumptions on several cases at once.
        return replace(refuted, command=None) if len(cases) > 1 and statement.narrowed else refuted
    open_sides = [side for side in sides if side not in search.proofs]
    if any(goal.limit(*side) or not by_orders.bounded for side in open_sides):
        found = _undecided(cases, by_orders, search)
    else:
        proofs = [
            ProvedCase(case, {x: search.proofs.get((case, x)) for x in claimed_sides(case)}) for case in cases
        ]
        found = _proved(statement.id, proofs, by_orders.vacuous)
        if open_sides:
            lack = f"no constant is made explicit: {_sentence(*search.reasons)}"
            found = replace(found, note=_sentence(lack, found.note))
    return replace(found, min_ratio=search.extremes.get("lower"), max_ratio=search.extremes.get("upper"))


def decide_up_to_constant(statement: Statement, goal: Goal | None = None) -> Decision:
    """The verdict of the orders alone, on the statement with ≲, ≳ or ≍ for its relation and no constants.

    A term of the small side is *covered* if it is proved to be ≲ the large side. If all terms are, so is
    their sum. An uncovered term only guides the search for a family, which must refute the whole bound.
    """
    goal, cases = goal or Goal(), single_cases(statement)
    deadline = time.monotonic() + goal.seconds
    vacuous, reason = None, None
    _require_few_sums(cases)
    try:
        if vacuous := _vacuity(cases, deadline):
            return _vacuous(cases)
        for case in cases:
            for side in claimed_sides(case):
                uncovered = uncovered_terms(case, side, deadline)
                for question in uncovered.values():
                    if found := find_counterexample(question, Question.of(case, side), deadline):
                        return _refuted(cases, case, side, found, uncovered, goal, deadline)
                    reason = reason or why_open(question, deadline)
    except OutsideOrders as cause:
        reason = str(cause)
    except OutOfTime:
        reason = "the orders ran out of time; give more --seconds"
    if reason:
        return Decision(verdict="undecided", vacuous=vacuous, note=reason, **described(cases))
    return _proved(statement.id, [ProvedCase(x, dict.fromkeys(claimed_sides(x))) for x in cases], vacuous)


def rechecked(
    name: str, cases: Sequence[ProvedCase], seconds: float, progress: Callable[[float], None]
) -> Decision:
    """The decision for the proofs in a certificate. Raises Rejected unless every one holds up."""
    deadline = time.monotonic() + seconds
    statements = [case for case, _ in cases]
    sides = [(case, side, proof) for case, proofs in cases for side, proof in proofs.items()]

    def report(done: int, share: float) -> None:
        progress((done + share) / len(sides))

    try:
        for done, (case, side, proof) in enumerate(sides):
            if proof is not None:
                verify(case, side, proof, partial(report, done))
            elif uncovered_terms(case, side, deadline):
                raise Rejected(f"the orders do not prove the {side} side of {name}")
        vacuous = _vacuity(statements, time.monotonic() + seconds)
    except (OutsideMethod, OutsideOrders) as cause:
        raise Rejected(str(cause)) from None
    except OutOfTime:
        return Decision(verdict="undecided", note="the orders ran out of time", **described(statements))
    return _vacuous(statements) if vacuous else _proved(name, cases, vacuous)


def _require_few_sums(cases: Sequence[Statement]) -> None:
    trees = [case.expanded(tree) for case in cases for tree in (case.left, case.right, *case.assumptions)]
    if len({part for tree in trees for part in walk(tree) if is_total(part)}) > limits.PROOF_SUMS:
        raise InputError(f"a statement may hold at most {limits.PROOF_SUMS} different sums; join some")


def _vacuity(cases: Sequence[Statement], deadline: float) -> bool | None:
    """True if no problem meets the hypotheses of any case, False if one is known that does, and else None."""
    if not all(case.assumptions or any(range_conditions(case.turned)) for case in cases):
        return False  # some case has no assumption, and no condition on the range of a knob such as the ridge
    with suppress(OutsideOrders):
        questions = [Question.of(case, "upper") for case in cases]
        possible = [question for question in questions if not is_vacuous(question, deadline)]
        if not possible:
            return True
        with suppress(OutOfTime):
            soon = min(deadline, time.monotonic() + _EXAMPLE_SECONDS)
            if any(find_example(question, soon) for question in possible):
                return False
    return None


def _vacuous(cases: Sequence[Statement]) -> Decision:
    note = "no problem meets the assumptions, so the statement is vacuous"
    return Decision(verdict="undecided", vacuous=True, note=note, **described(cases))


def _proved(name: str, cases: Sequence[ProvedCase], vacuous: bool | None) -> Decision:
    """The decision for cases whose sides each have a proof by boxes, or None for one by orders.

    Several cases are reported with their worst constants.
    """
    own = [{side: proof.constant for side, proof in proofs.items() if proof} for _, proofs in cases]
    constants = _worst(own)
    trees = [tree for _, proofs in cases for proof in proofs.values() if proof for tree in proof.trees]
    titles = [name] if len(cases) == 1 else [f"{name}, case {number + 1}" for number in range(len(cases))]
    caveats = []
    if vacuous is None:
        caveats.append("no problem was found that meets the assumptions, so the proof may be vacuous")
    # `check` also takes k = 0, and `audit` and a CSV show no theorem. Corollary 8 has its own range.
    if any(case.uses_k and SMALL_MEMORY not in case.hypotheses for case, _ in cases):
        caveats.append("the proof assumes that 1 ≤ k ≤ d")
    return Decision(
        verdict="proved",
        bounded=True,
        vacuous=vacuous,
        # The boxes are the leaves of binary trees, and a tree of m nodes has (m + 1)/2 leaves.
        boxes=sum((len(tree) + 1) // 2 for tree in trees) if any(own) else None,
        note=_sentence(*caveats) or None,
        _theorems=[
            theorem_of(title, case, x) for title, (case, _), x in zip(titles, cases, own, strict=True)
        ],
        _saved=saved_cases(cases),
        **_constant_fields(constants),
        **described([case for case, _ in cases]),
    )


def _undecided(cases: Sequence[Statement], by_orders: Decision, search: ConstantSearch) -> Decision:
    """A constant that was named has no proof, or neither method could show that there is one."""
    own = [
        {side: search.proofs[case, side].constant for side in SIDES if (case, side) in search.proofs}
        for case in cases
    ]
    if by_orders.bounded:
        note = _sentence(
            "it is proved up to some constant, but neither proved nor refuted with the constant named",
            *search.reasons,
        )
    else:
        note = _sentence(by_orders.note)
    fields = {**_constant_fields(_worst(own)), **described(cases)}
    return Decision(
        verdict="undecided", bounded=by_orders.bounded, vacuous=by_orders.vacuous, note=note, **fields
    )


def _worst(cases: Sequence[Mapping[Side, Fraction]]) -> dict[Side, Fraction]:
    """The constants that hold in every case."""
    shared = [side for side in SIDES if all(side in constants for constants in cases)]
    return {
        side: (max if side == "upper" else min)(constants[side] for constants in cases) for side in shared
    }


def _constant_fields(constants: Mapping[Side, Fraction]) -> dict[str, Any]:
    return {
        "_constants": constants,
        **{side: outward(side, constant) for side, constant in constants.items()},
    }


def _refuted(
    cases: Sequence[Statement],
    case: Statement,
    side: Side,
    found: Counterexample,
    uncovered: Mapping[Expression, Question],
    goal: Goal,
    deadline: float,
) -> Decision:
    """The decision for a family that refutes one side, with a certified member of it and a repair if any."""
    family, growth = command_line(found.family.options()), found.growth
    if found.family.values["n"] == "t" and not found.family.question.power_law:  # `rate` can take it, in n
        family, growth = (re.sub(r"\bt\b", "n", text) for text in (family.replace(" --n t", ""), growth))
    else:
        family = FOR_LARGE_T + family
    trend = "has no upper bound" if side == "upper" else "comes as near to 0 as one likes"
    is_only_side = len(cases) == len(claimed_sides(case)) == 1
    refuted = Decision(
        verdict="refuted",
        bounded=False,
        vacuous=False,
        family=family,
        growth=growth,
        missing=tuple(map(written, uncovered)),
        repair=_repair(case, uncovered, deadline) if is_only_side and not case.has_constants else None,
        note=_sentence(f"left/right {trend}", case.erratum),
        **described(cases),
    )
    factor = max(goal.limit(case, side) or _STRIKING, _STRIKING)
    point = point_of(found.family, case, beyond(side, factor_of(side, factor)))
    return _with_witness(refuted, case, point) if point and not _is_reassuring(point, case, side) else refuted


def _is_reassuring(point: Witness, case: Statement, side: Side) -> bool:
    """Whether the bound holds there: outright, or with much to spare, as n^log(n) ≲ n^100 does below 10⁴³."""
    if point.is_beyond or point.ratio is None:
        return False
    if case.relation in SHARP:
        return True
    return point.ratio < 1 / _STRIKING if side == "upper" else point.ratio > _STRIKING


def _with_witness(refuted: Decision, case: Statement, witness: Witness) -> Decision:
    command = check_command(case, witness.options)
    return replace(refuted, witness=witness.options, witness_ratio=witness.ratio, command=command)


def _repair(
    case: Statement, uncovered: Mapping[Expression, Question], deadline: float
) -> tuple[str, ...] | None:
    """The uncovered parts of the uncovered terms, if that says more than the terms do.

    Each other part is proved to be covered already, so adding these to the large side makes the bound true.
    """
    parts: list[Expression] = []
    for term, question in uncovered.items():
        own = smallest_parts(term, question.tasks, question.sigma, question.knobs)
        if len(own) > _MOST_PARTS or any(may_be_negative(question.plain(part)) for part in own):
            return None
        if any(names(part) & case.lets.keys() for part in own):  # the user gave such a name another meaning
            return None
        try:
            if not is_proved(replace(question, small=ZERO), deadline):  # a negative side would use them up
                return None
            parts += [
                part for part in own if not is_proved(replace(question, small=question.plain(part)), deadline)
            ]
        except OutOfTime:
            return None
    return tuple(map(written, parts)) if parts and parts != list(uncovered) else None


def _sentence(*parts: str | None) -> str:
    return "; ".join(dict.fromkeys(filter(None, parts)))
