"""Statements held against the exact risk of one one-hot problem.

A *statement* is a relation between two sides, from the paper or the user's `own`. The `Model` is the problem
with its Σ, and evaluates a side as a *ball*: a midpoint with a radius. A statement fails only if the ratio of
its sides is certainly outside the `Allowed` range. Each one takes the first of these paths that fits it:

1. It does not apply if the problem does not meet its hypotheses or assumptions, or if it is the paper's and
   the problem changes the learners, as by a ridge.
2. A *pointwise* statement, such as a lemma, is about each coordinate. Its worst one is sought in doubles, and
   judged in balls.
3. A user's statement is evaluated by itself. If its relation is =, ≤ or ≥ (SHARP) and its sides nearly agree,
   `_tie_verdict` cancels what they share and raises the precision.
4. The paper's theorems are evaluated together, in one pass over the coordinates for each Σ.

A *term* is a function of one coordinate, and a *layout* has the vectors and sets that terms read.
"""

import math
from collections import defaultdict
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import replace
from functools import cache, partial, reduce
from operator import and_

import numpy as np
from flint import arb

from boundcalc.commands.check.comparison import risks_as_fractions
from boundcalc.commands.check.ratio_limits import (
    Allowed,
    Outcome,
    allowed_for,
    judged,
    require_ordinary,
)
from boundcalc.errors import AccuracyError, InputError, blaming, mention
from boundcalc.io.output.numbers import brief
from boundcalc.language.tree import Expression, Node, minus, names, substitute
from boundcalc.model.instance import Instance
from boundcalc.model.learners import GRCL, learners_of
from boundcalc.model.sigma import (
    RULES,
    Isotropic,
    Ranked,
    Regulariser,
    ScalarSigma,
    TopK,
)
from boundcalc.numerics.doubles import Doubles
from boundcalc.numerics.entries import ball_entries, highest
from boundcalc.numerics.reals import DOUBLE_BITS, Ball, ball, compare, precision
from boundcalc.numerics.sums import DOUBLE_DIGITS, SPARE_DIGITS, Accuracy, digits_reached, working_bits
from boundcalc.numerics.vectors import Layout, Selection, Term
from boundcalc.onehot.best import build_model
from boundcalc.onehot.coordinate import Coordinate
from boundcalc.onehot.model import Model
from boundcalc.onehot.step import Frozen
from boundcalc.results.verdicts import Verdict, weakest
from boundcalc.statements.evaluation import Evaluation, evaluate_sides
from boundcalc.statements.operations import is_infinite
from boundcalc.statements.statement import (
    FIXED_SIGMA,
    ParsedCase,
    Statement,
)
from boundcalc.statements.vocabulary import SHARP, require_gamma, varies, without_shared

_CLOSE = 1e-9  # sides that differ by less than this share of their sum are a tie
_TIE_DIGITS, _MOST_TIE_DIGITS = 40, 1000  # with which a tie is evaluated again
_SHORT = 20  # only a problem with at most so many coordinates gets the larger number
_BEYOND_ASKED = 10  # a tie gets at least so many more digits than the user asked for

_CANDIDATES = 3  # for the worst coordinate
_RESOLUTION = 1e-7  # coordinates are ranked by `Allowed.excess` in such steps; of a tie the first is shown
_ROUNDING = 1e-11  # is taken off the excess first, so that an exact 1 is not rounded up a step
_EXTRA_DIGITS = (0, 500, 12_000)  # tried in turn where the sides cancel at a coordinate
_CLOSE_AT_A_COORDINATE = 100 * _RESOLUTION  # well above what the ranking can tell apart
_FAR_POWERS = (30, 60, 120, 1000)  # indices of 10 to these powers lie beyond the search for the worst
_ASSUMED = "assumed"  # the name of the set of coordinates that meet a case's assumptions


def check_statements(
    model: Model, statements: Sequence[Statement], constants: Allowed
) -> tuple[dict[str, Outcome], Accuracy]:
    """The outcomes by id, and their accuracy. `constants` is the range for statements that name none."""
    digits = model.instance.parsed.digits
    model_under = cache(partial(_under_sigma, model))
    accuracies: list[Accuracy] = [
        "double" if digits is None else "certified" if model.provable else "estimated"
    ]
    outcomes: dict[str, Outcome] = {}
    theorems_by_model: dict[Model, list[Statement]] = defaultdict(list)

    def notes(under: Model) -> list[str]:
        found = [] if under is model else [_sigma_note(under.instance.reg)]
        if breaks_assumption_3(model.instance):
            found.append("evaluated although Assumption 3 fails, as a spectrum sums to more than 1")
        return found

    for statement in statements:
        if not statement.own and (extra := bearing_on(statement, model.instance)):
            note = f"does not apply with the {extra}, which the paper's learners do not have"
            outcomes[statement.id] = Outcome(verdict="not-applicable", note=note)
            continue
        under = model if statement.is_sigma_implied else model_under(statement.sigma)
        try:
            with blaming("--bound" if statement.id == "bound" else statement.id):
                if reason := _why_not_applicable(statement, under, accuracies):
                    outcomes[statement.id] = Outcome(verdict="not-applicable", note=reason)
                elif statement.pointwise:
                    outcomes[statement.id] = _pointwise_outcome(statement, under, constants, notes(under))
                elif statement.own:
                    outcomes[statement.id], accuracy = _own_outcome(statement, under, constants, notes(under))
                    accuracies.append(accuracy)
                else:
                    theorems_by_model[under].append(statement)
        except AccuracyError as error:
            outcomes[statement.id] = Outcome(verdict="undecided", note=str(error))
    for under, theorems in theorems_by_model.items():
        balls, accuracy = under.evaluate([side for t in theorems for side in (t.exact, t.bound)], digits)
        accuracies.append(accuracy)
        for theorem, exact, bound in zip(theorems, balls[::2], balls[1::2], strict=True):
            allowed = allowed_for(theorem.cases[0], constants)
            outcomes[theorem.id] = judged(theorem, exact, bound, allowed, digits, notes(under))
    return {statement.id: outcomes[statement.id] for statement in statements}, weakest(accuracies)


def _own_outcome(
    statement: Statement, model: Model, constants: Allowed, notes: list[str]
) -> tuple[Outcome, Accuracy]:
    """The outcome of a user's statement about sums. `expanded` writes out its abbreviations."""
    digits, allowed = model.instance.parsed.digits, allowed_for(statement.cases[0], constants)
    sides = [statement.expanded(side) for side in (statement.left, statement.right)]
    (left, right), accuracy = evaluate_sides(model, sides, digits)
    require_ordinary([left, right])
    vague = any(side.contains(0) and not side.is_zero() for side in (left, right))
    if vague:
        note = "a side cancels so far that it cannot be told from 0"
        outcome = Outcome(verdict="undecided", note=note, allowed=allowed.rounded())
    else:
        outcome = judged(statement, left, right, allowed, digits, notes)
    if statement.relation in SHARP and (vague or _is_close(left, right)):
        verdict, note = _tie_verdict(model, sides, allowed)
        return replace(outcome, verdict=verdict, note="; ".join([note, *notes])), accuracy
    return outcome, accuracy


def _is_close(left: Ball, right: Ball, share: float = _CLOSE) -> bool:
    with precision(DOUBLE_BITS):
        return not (abs(left - right) >= share * (left + right))


def _tie_verdict(model: Model, sides: Sequence[Expression], allowed: Allowed) -> tuple[Verdict, str]:
    """The verdict where the sides nearly agree, and a note on what it rests on.

    It tries in turn whether the sides are the same expression, whether their difference shows once its
    fractions are worked out exactly, and whether more digits separate them. No number of digits shows that
    two sums are equal, since terms as small as (1 − μ)ⁿ are common here. So such a tie is undecided.
    """
    reduced, reached = without_shared(*sides), 0
    if reduced[0] == reduced[1]:
        return "holds", "the two sides are the same"
    with suppress(AccuracyError):
        difference = minus(*reduced)
        risks = risks_as_fractions(model.instance, names(difference))
        gap = Evaluation(model, None).constant(substitute(difference, risks))
        if gap == 0 or gap < 0 or gap > 0:  # none is true of a ball around 0
            return _verdict_on_gap(gap if isinstance(gap, arb) else ball(gap), allowed)
    asked = model.instance.parsed.digits or 0
    is_short = model.instance.d <= _SHORT
    for digits in [_TIE_DIGITS, _MOST_TIE_DIGITS] if is_short else [max(asked + _BEYOND_ASKED, _TIE_DIGITS)]:
        try:
            left, right = evaluate_sides(model, reduced, digits).values
        except AccuracyError:
            break
        with precision(working_bits(digits)):
            if left == right or left < right or left > right:  # none is true of balls that only overlap
                return _verdict_on_gap(left - right, allowed)
        reached = min(digits, digits_reached([left, right]))
    agreement = f"agree to {reached} digits" if reached else "are too close to tell apart"
    return "undecided", f"the two sides {agreement}"


def _verdict_on_gap(gap: Ball, allowed: Allowed) -> tuple[Verdict, str]:
    """The verdict on =, ≤ or ≥ from left − right, whose sign is certain."""
    if gap.is_zero():
        return "holds", "the two sides are exactly equal"
    end_passed = allowed.highest if gap.mid() > 0 else allowed.lowest
    return "holds" if end_passed is None else "fails", f"left − right is {gap.mid().str(2, radius=False)}"


def _pointwise_outcome(statement: Statement, model: Model, constants: Allowed, notes: list[str]) -> Outcome:
    """The outcome at the worst coordinate of the worst case. A lemma may have one case for each task."""
    digits, found = model.instance.parsed.digits, []
    wanted = (digits or DOUBLE_DIGITS) + SPARE_DIGITS
    for number, case in enumerate(statement.cases, 1):
        task = f" of task {number}" if len(statement.cases) > 1 else ""
        allowed, (layout, terms) = allowed_for(case, constants), _terms(statement, case, model)
        candidates = highest(layout, terms, partial(_badness, allowed), _CANDIDATES)
        is_tied = False
        for index in [*candidates, *(_broken_far_out(layout, terms, allowed) if statement.own else ())]:
            place = _place(model, index) + task
            if (sides := _sides_at(layout, terms[:2], index, wanted)) is None:
                return Outcome(verdict="undecided", note=f"it cannot be evaluated {place}")
            require_ordinary(sides, place)
            left, right = sides
            outcome = judged(statement, left, right, allowed, digits, [f"the ratio is worst {place}", *notes])
            found.append((_severity(outcome, allowed), -index, replace(outcome, coordinate=index)))
            is_tied |= _is_close(left, right, _CLOSE_AT_A_COORDINATE)
        # Where the sides nearly agree, the candidates show neither the worst coordinate nor the sign there.
        needs_signs = is_tied and statement.own and statement.relation in SHARP
        seems_to_hold = all(outcome.verdict == "holds" for *_, outcome in found)
        if needs_signs and seems_to_hold and (breach := _first_breach(statement, case, model)):
            left, right = ball_entries(layout, terms[:2], [breach], wanted)[:, 0]
            if left.is_zero() and right.is_zero():
                raise AccuracyError("the sides are too close to tell apart where γ is infinite")
            note = f"the sides nearly agree, but it fails {_place(model, breach)}"
            outcome = judged(statement, left, right, allowed, digits, [note, *notes])
            return replace(outcome, verdict="fails", coordinate=breach)
    if not found:
        return Outcome(verdict="not-applicable", note="no coordinate meets its conditions")
    return max(found, key=lambda each: each[:2])[2]  # of equally bad coordinates, the first


def _place(model: Model, index: int) -> str:
    label = model.instance.label(index)
    return f"at i = {index}" + ("" if label is None else f" ({label})")


def _first_breach(statement: Statement, case: ParsedCase, model: Model) -> int | None:
    """The first coordinate at which a case with =, ≤ or ≥ applies and fails, by the sign of left − right."""
    evaluation = Evaluation(model, None)
    left, right = (statement.expanded(side) for side in (case.left, case.right))
    sides = (right, left) if statement.relation == "≥" else (left, right)
    relation = Node("=" if statement.relation == "=" else "<=", sides)
    return _first(_assumed(statement, case, evaluation) - evaluation.selection(relation))


def _assumed(statement: Statement, case: ParsedCase, evaluation: Evaluation) -> Selection:
    """The coordinates that meet a case's assumptions."""
    sets = (evaluation.selection(statement.expanded(condition)) for condition in case.assumptions)
    return reduce(and_, sets, evaluation.model.everything)


def _first(coordinates: Selection) -> int | None:
    if not coordinates.spans:
        return None
    start, _, mask = coordinates.spans[0]
    return start + (0 if mask is None else int(mask.argmax()))


def _severity(outcome: Outcome, allowed: Allowed) -> tuple[bool, float]:
    """Sorts outcomes: a failure is worse than any that holds, and beyond that `_badness` decides."""
    fails = outcome.verdict != "holds"
    over_zero = math.inf if fails else math.nan  # the ratio where the right side is 0
    ratio = over_zero if outcome.ratio is None else float(outcome.ratio)
    with np.errstate(all="ignore"):
        return fails, _badness(allowed, np.array([[ratio], [1], [1]]))[0]


def _terms(statement: Statement, case: ParsedCase, model: Model) -> tuple[Layout, list[Term]]:
    """The layout, and three terms: the two sides, and 1. All are 0 where the case does not apply.

    That is where its assumptions fail, and for a statement about a finite Σ, where γ is infinite (`Frozen`).
    """
    evaluation = Evaluation(model, model.instance.parsed.digits, statement.own)
    evaluation.sets[_ASSUMED] = _assumed(statement, case, evaluation)
    sides = [evaluation.term(statement.expanded(side)) for side in (case.left, case.right)]

    def restricted(side: Term, c: Coordinate) -> Ball:
        frozen = FIXED_SIGMA in statement.hypotheses and isinstance(c.steps[-1], Frozen)
        return side(c) if c.within(_ASSUMED) and not frozen else 0

    return evaluation.layout(), [partial(restricted, side) for side in (*sides, lambda c: 1)]


def _badness(allowed: Allowed, sides: Doubles) -> Doubles:
    """A score for how badly each coordinate fares, from the values of `_terms`; nan where none applies.

    It is the factor by which left/right passes the nearer end of the range, in steps of _RESOLUTION. A
    negative side scores highest, so that it is found and reported. 0/0 scores 0.
    """
    left, right, applies = sides
    excess = np.ceil((allowed.excess(left / right) - _ROUNDING) / _RESOLUTION)
    excess = np.where((left < 0) | (right < 0), np.inf, np.where(np.isnan(excess), 0, excess))
    return np.where(applies > 0, excess, np.nan)


def _sides_at(layout: Layout, terms: Sequence[Term], index: int, digits: int) -> list[Ball] | None:
    """The terms at one coordinate to `digits`, or None if they cancel too far."""
    for extra in _EXTRA_DIGITS:
        sides = list(ball_entries(layout, terms, [index], digits + extra)[:, 0])
        if digits_reached([side for side in sides if not is_infinite(side)]) >= digits:
            return sides
    return None


def _broken_far_out(layout: Layout, terms: Sequence[Term], allowed: Allowed) -> list[int]:
    """If d is infinite, the first of a few very large indices at which the statement breaks."""
    tail = layout.stretches[-1]
    for index in (tail.start + 10**power for power in _FAR_POWERS if tail.stop == math.inf):
        left, right = ball_entries(layout, terms[:2], [index], DOUBLE_DIGITS)[:, 0]
        with precision(DOUBLE_BITS):
            if allowed.is_broken(left, right):
                return [index]
    return []


def bearing_on(statement: Statement, instance: Instance) -> str | None:
    """The name of a setting beyond the paper, such as "ridge" or "cycle", that may change the statement."""
    return next((name for name in instance.extras if name == "cycle" or statement.heeds(name)), None)


def _why_not_applicable(statement: Statement, model: Model, accuracies: list[Accuracy]) -> str | None:
    """The first hypothesis or assumption that the problem does not meet, as a note.

    If the assumptions were found to hold only by an estimate, that is added to `accuracies`.
    """
    if unmet := statement.unmet(model):
        return f"does not apply unless {unmet.text}"
    _require_names(statement, model.instance)
    if statement.pointwise:
        return None
    evaluation = Evaluation(model, model.instance.parsed.digits)
    conditions = map(statement.expanded, statement.assumptions)
    for text, condition in zip(statement.texts[0].assume, conditions, strict=True):
        if first := _first(model.everything - evaluation.selection(condition)):
            place = f", which fails at i = {first}" if varies(condition) else ""
            return f"does not apply unless {text}{place}"
    if model.instance.parsed.digits and not evaluation.is_proved():
        accuracies.append("estimated")
    return None


def _require_names(statement: Statement, instance: Instance) -> None:
    """Raise InputError if the statement uses a name, or a learner, that this problem does not define."""
    if "k" in statement.names and not isinstance(instance.reg, Ranked):
        raise InputError(f"it uses k, which this Σ does not have; give {mention('--k')}")
    if "cut" in statement.names and not isinstance(instance.reg, TopK):
        raise InputError(f"it uses cut, which only a top-k Σ has; give {mention('--k')}")
    if statement.has_scalar_gamma and not isinstance(instance.reg, Isotropic):
        raise InputError(
            f"outside a sum, gamma is the γ of Σ = γI; give {mention('--gamma')}, or put it inside sum(...)"
        )
    require_gamma(statement.names, instance.knobs_of(GRCL.name).strength)
    for learner in statement.learners:
        if learner not in learners_of(instance):
            needed = "a share" if learner.fit.averaged else "a size"
            raise InputError(
                f"it uses {learner.name}, which needs {needed}; give {mention(f'--{learner.option}')}"
            )


def _under_sigma(model: Model, sigma: str) -> Model:
    """The model under the Σ that a statement is about: "asked" is the problem's own."""
    if sigma in ("asked", "topk", model.instance.reg.kind):
        return model
    reg = ScalarSigma(model.balanced_gamma) if sigma == "l2" else RULES[sigma]()
    if model.instance.searched:  # the best knobs are others under another Σ
        return build_model(replace(model.instance, reg=reg, tuned={}))
    return model.under(reg)


def _sigma_note(reg: Regulariser) -> str:
    own = {"none": "0", "head": "the head"}.get(reg.kind, f"γI with γ = {brief(reg.gamma)}")
    return f"checked with its own Σ = {own}"


def breaks_assumption_3(instance: Instance) -> bool:
    """Whether a spectrum sums to more than 1, so that it is no distribution of one-hot inputs."""
    return any(compare(task.total, 1) > 0 for task in instance.tasks)
