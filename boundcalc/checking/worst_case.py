"""A statement about each coordinate, such as a lemma, at its worst one."""

import math
from collections.abc import Sequence
from dataclasses import replace
from functools import partial, reduce
from operator import and_

import numpy as np

from boundcalc.checking.ratio_limits import Allowed, allowed_for, judged, require_ordinary
from boundcalc.numerics.digits import SPARE_DIGITS, digits_reached
from boundcalc.numerics.doubles import Doubles
from boundcalc.numerics.entries import ball_entries, highest
from boundcalc.numerics.layout import Layout, Term
from boundcalc.numerics.reals import DOUBLE_BITS, Ball, precision
from boundcalc.numerics.sums import DOUBLE_DIGITS
from boundcalc.results.check import Outcome
from boundcalc.theory.coordinate import Coordinate
from boundcalc.theory.model import Model
from boundcalc.theory.statements.evaluation import Evaluation
from boundcalc.theory.statements.operations import is_infinite
from boundcalc.theory.statements.statement import FIXED_SIGMA, ParsedCase, Statement
from boundcalc.theory.statements.vocabulary import SHARP
from boundcalc.theory.step import Frozen

_CANDIDATES = 3  # found in doubles, then judged in balls
_RESOLUTION = 1e-7  # coordinates are ranked by `Allowed.excess` in such steps; of a tie the first is shown
_EXTRA_DIGITS = (0, 500, 12_000)
_TIE_DIGITS = 300
_FAR_POWERS = (30, 60, 120, 1000)
_MEANT = "meant"


def _terms(statement: Statement, case: ParsedCase, model: Model) -> tuple[Layout, list[Term]]:
    """Both sides, and 1 where the case applies; all are 0 elsewhere, and where its γ is infinite."""
    evaluation = Evaluation(model, model.instance.parsed.digits, statement.own)
    sets = (evaluation.selection(statement.expanded(condition)) for condition in case.assumptions)
    evaluation.sets[_MEANT] = reduce(and_, sets, model.everything)
    sides = [evaluation.term(statement.expanded(side)) for side in (case.left, case.right)]

    def restricted(side: Term, c: Coordinate) -> Ball:
        frozen = FIXED_SIGMA in statement.hypotheses and isinstance(c.steps[-1], Frozen)
        return side(c) if c.within(_MEANT) and not frozen else 0

    return evaluation.layout(), [partial(restricted, side) for side in (*sides, lambda c: 1)]


def _badness(allowed: Allowed, sides: Doubles) -> Doubles:
    exact, bound, applies = sides
    excess = np.ceil((allowed.excess(exact / bound) - 1e-11) / _RESOLUTION)
    excess = np.where((exact < 0) | (bound < 0), np.inf, np.where(np.isnan(excess), 0, excess))
    return np.where(applies > 0, excess, np.nan)


def _sides_at(layout: Layout, terms: Sequence[Term], index: int, digits: int) -> list[Ball] | None:
    for extra in _EXTRA_DIGITS:
        sides = list(ball_entries(layout, terms, [index], digits + extra)[:, 0])
        if digits_reached([side for side in sides if not is_infinite(side)]) >= digits:
            return sides
    return None


def _broken_far_out(layout: Layout, terms: Sequence[Term], allowed: Allowed) -> list[int]:
    """The first of a few indices past the samples of an endless stretch at which the statement breaks."""
    tail = layout.stretches[-1]
    for index in (tail.start + 10**power for power in _FAR_POWERS if tail.stop == math.inf):
        left, right = ball_entries(layout, terms[:2], [index], DOUBLE_DIGITS)[:, 0]
        with precision(DOUBLE_BITS):
            if allowed.is_broken(left, right):
                return [index]
    return []


def pointwise_outcome(statement: Statement, model: Model, constants: Allowed, notes: list[str]) -> Outcome:
    digits, found = model.instance.parsed.digits, []
    wanted = (digits or DOUBLE_DIGITS) + SPARE_DIGITS
    if statement.own and statement.relation in SHARP:
        wanted = max(wanted, _TIE_DIGITS)
    for number, case in enumerate(statement.cases, 1):
        task = f" of task {number}" * (len(statement.cases) > 1)
        allowed, (layout, terms) = allowed_for(case, constants), _terms(statement, case, model)
        candidates = highest(layout, terms, partial(_badness, allowed), _CANDIDATES)
        for index in [*candidates, *(_broken_far_out(layout, terms, allowed) if statement.own else ())]:
            label = model.instance.label(index)
            place = f"at i = {index}" + ("" if label is None else f" ({label})") + task
            if (sides := _sides_at(layout, terms[:2], index, wanted)) is None:
                return Outcome(verdict="undecided", note=f"it cannot be evaluated {place}")
            require_ordinary(sides, place)
            outcome = judged(
                statement, sides[0], sides[1], allowed, digits, [f"the ratio is worst {place}", *notes]
            )
            with np.errstate(all="ignore"):
                undefined = np.nan if outcome.verdict == "holds" else np.inf
                quotient = undefined if outcome.ratio is None else float(outcome.ratio)
                badness = _badness(allowed, np.array([[quotient], [1], [1]]))[0]
            found.append(((outcome.verdict != "holds", badness, -index), replace(outcome, coordinate=index)))
    if not found:
        return Outcome(verdict="not-applicable", note="no coordinate meets its conditions")
    return max(found, key=lambda pair: pair[0])[1]
