"""Statements held against the exact risk of one one-hot problem.

A statement whose hypotheses or assumptions are not met is not applicable. Otherwise both sides are worked out
in balls, and it fails only if their ratio is certainly outside the allowed range. A statement about each
coordinate, such as a lemma, is judged at its worst one. Where the sides of a user's =, ≤ or ≥ nearly agree,
`settled` cancels what they share and raises the precision.
"""

import math
from collections import Counter, defaultdict
from collections.abc import Mapping, Sequence
from contextlib import suppress
from dataclasses import replace
from fractions import Fraction
from functools import cache, partial, reduce
from operator import and_

import numpy as np

from boundcalc.commands.check.comparison import compare_with_reference
from boundcalc.commands.check.ratio_limits import (
    CONSTANTS,
    Allowed,
    GaussianOptions,
    allowed_for,
    judged,
    require_ordinary,
)
from boundcalc.commands.check.result import CheckResult, Outcome
from boundcalc.errors import AccuracyError, InputError, blaming, mention
from boundcalc.io.output.numbers import brief
from boundcalc.language.tree import ZERO, Expression, Node
from boundcalc.model.instance import Instance
from boundcalc.model.learners import GRCL, LEARNERS, learners_of
from boundcalc.model.sigma import (
    RULES,
    DiagonalSigma,
    Isotropic,
    NoSigma,
    Ranked,
    Regulariser,
    ScalarSigma,
    SpectralHead,
    TopK,
)
from boundcalc.numerics.doubles import Doubles
from boundcalc.numerics.entries import ball_entries, highest
from boundcalc.numerics.reals import DOUBLE_BITS, Ball, compare, precision
from boundcalc.numerics.sums import DOUBLE_DIGITS, SPARE_DIGITS, Accuracy, digits_reached, working_bits
from boundcalc.numerics.vectors import Layout, Term
from boundcalc.onehot.best import build_model
from boundcalc.onehot.coordinate import Coordinate
from boundcalc.onehot.model import Model
from boundcalc.onehot.step import Frozen
from boundcalc.results.summary import summarize_model
from boundcalc.results.verdicts import Verdict, weakest
from boundcalc.statements.evaluation import Evaluation, evaluate_sides
from boundcalc.statements.operations import is_infinite
from boundcalc.statements.statement import (
    EQUAL_SAMPLES,
    FIXED_SIGMA,
    ONE_TARGET,
    TWO_SAMPLES,
    ParsedCase,
    Statement,
)
from boundcalc.statements.vocabulary import SHARP, require_gamma, varies

# The verdict on =, ≤ or ≥ where the two sides agree to the precision in use.


_CLOSE = 1e-9  # sides that differ by less than this share of their sum are a tie
_EQUAL = "the two sides are exactly equal"
_DIGITS = (40, 1000)
_SHORT = 20  # coordinates, for the larger number of digits


def is_close(left: Ball, right: Ball) -> bool:
    with precision(DOUBLE_BITS):
        return not (abs(left - right) >= _CLOSE * (left + right))


def _summands(tree: Expression, sign: int) -> list[tuple[Expression, int]]:
    if isinstance(tree, Node) and tree.op in ("+", "neg"):
        return [pair for part in tree.args for pair in _summands(part, sign if tree.op == "+" else -sign)]
    return [(f"{tree}.bias", sign), (f"{tree}.variance", sign)] if tree in LEARNERS else [(tree, sign)]


def _reduced(left: Expression, right: Expression) -> list[Expression]:
    """The sides without what they share, and with each subtraction moved across."""
    net: Counter[Expression] = Counter()
    for part, sign in [*_summands(left, 1), *_summands(right, -1)]:
        net[part] += sign
    return [Node("+", (ZERO, *side.elements())) for side in (+net, -net)]


def settled(model: Model, sides: Sequence[Expression], allowed: Allowed) -> tuple[Verdict, str]:
    """The verdict, and a note on what it rests on. No number of digits proves that two sums are equal."""
    reduced, reached = _reduced(*sides), 0
    if reduced[0] == reduced[1]:
        return "holds", "the two sides are the same"
    with suppress(AccuracyError):
        difference = Evaluation(model, None).constant(Node("+", (reduced[0], Node("neg", (reduced[1],)))))
        if isinstance(difference, Fraction) and difference == 0:
            return "holds", _EQUAL
    asked = model.instance.parsed.digits or 0
    for digits in _DIGITS if model.instance.d <= _SHORT else [max(asked + 10, _DIGITS[0])]:
        try:
            left, right = evaluate_sides(model, reduced, digits).values
        except AccuracyError:
            break
        with precision(working_bits(digits)):
            if left == right:
                return "holds", _EQUAL
            if left < right or left > right:
                gap = f"left − right is {(left - right).str(2, radius=False)}"
                return "fails" if allowed.is_broken(left, right) else "holds", gap
        reached = min(digits, digits_reached([left, right]))
    if reached >= _DIGITS[0] and None not in allowed:
        return "holds", f"the two sides agree to {reached} digits"
    agreement = f"agree to {reached} digits" if reached else "are too close to tell apart"
    return "undecided", f"the two sides {agreement}, so either may be the larger; if they are equal, write ="


# A statement about each coordinate, such as a lemma, at its worst one.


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
    """A score for how badly each coordinate fares; NaN where the statement does not apply."""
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
    """The outcome at the worst coordinate of the worst case."""
    digits, found = model.instance.parsed.digits, []
    wanted = (digits or DOUBLE_DIGITS) + SPARE_DIGITS
    if statement.own and statement.relation in SHARP:
        wanted = max(wanted, _TIE_DIGITS)
    for number, case in enumerate(statement.cases, 1):
        task = f" of task {number}" if len(statement.cases) > 1 else ""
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


# Hold statements against the exact risk of one one-hot problem.


def onehot_check(
    instance: Instance,
    statements: Mapping[str, Statement],
    constants: Allowed | None,
    unused: GaussianOptions,
) -> CheckResult:
    for name, given in unused._asdict().items():
        if given is not None and name != "progress":
            raise InputError(
                f"{mention(f'--{name}')} is for {mention('--design gaussian')}; the one-hot check is exact, "
                "so drop it"
            )
    model = build_model(instance)
    outcomes, accuracy = check_statements(model, list(statements.values()), constants or CONSTANTS)
    return CheckResult(
        problem=summarize_model(model),
        accuracy=accuracy,
        digits=instance.parsed.digits,
        statements=outcomes,
        reference=compare_with_reference(model, 0.05 if all(s.own for s in statements.values()) else 1),
        warnings=instance.warnings,
    )


def check_statements(
    model: Model, statements: Sequence[Statement], constants: Allowed
) -> tuple[dict[str, Outcome], Accuracy]:
    """The outcomes by id, and their accuracy. `constants` is the range for statements that name none."""
    digits = model.instance.parsed.digits
    model_under = cache(partial(_own_model, model))
    accuracies: list[Accuracy] = [
        "double" if digits is None else "certified" if model.provable else "estimated"
    ]
    outcomes: dict[str, Outcome] = {}
    passes: dict[Model, list[Statement]] = defaultdict(list)

    def notes(own: Model) -> list[str]:
        return [
            *([] if own is model else [_sigma_note(own.instance.reg)]),
            *_assumption_notes(model.instance),
        ]

    for statement in statements:
        if not statement.own and (extra := bearing_on(statement, model.instance)):
            note = f"does not apply with the {extra}, which the paper's learners do not have"
            outcomes[statement.id] = Outcome(verdict="not-applicable", note=note)
            continue
        own = model if statement.is_sigma_implied else model_under(statement.sigma)
        try:
            with blaming("--bound" if statement.id == "bound" else statement.id):
                if reason := _why_not_applicable(statement, own, accuracies):
                    outcomes[statement.id] = Outcome(verdict="not-applicable", note=reason)
                elif statement.pointwise:
                    outcomes[statement.id] = pointwise_outcome(statement, own, constants, notes(own))
                elif statement.own:
                    outcomes[statement.id], accuracy = _own_outcome(statement, own, constants, notes(own))
                    accuracies.append(accuracy)
                else:
                    passes[own].append(statement)
        except AccuracyError as error:
            outcomes[statement.id] = Outcome(verdict="undecided", note=str(error))
    for own, theorems in passes.items():
        balls, accuracy = own.evaluate([side for t in theorems for side in (t.exact, t.bound)], digits)
        accuracies.append(accuracy)
        for theorem, exact, bound in zip(theorems, balls[::2], balls[1::2], strict=True):
            allowed = allowed_for(theorem.cases[0], constants)
            outcomes[theorem.id] = judged(theorem, exact, bound, allowed, digits, notes(own))
    return {statement.id: outcomes[statement.id] for statement in statements}, weakest(accuracies)


def _own_outcome(
    statement: Statement, model: Model, constants: Allowed, notes: list[str]
) -> tuple[Outcome, Accuracy]:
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
    if statement.relation in SHARP and (vague or is_close(left, right)):
        verdict, note = settled(model, sides, allowed)
        return replace(outcome, verdict=verdict, note="; ".join([note, *notes])), accuracy
    return outcome, accuracy


def bearing_on(statement: Statement, instance: Instance) -> str | None:
    """The cycle, or a knob of the problem, if it may change what the statement is about."""
    return next((name for name in instance.extras if name == "cycle" or statement.heeds(name)), None)


def about_its_sigma(statement: Statement, instance: Instance) -> Statement | None:
    """The statement about the problem's kind of Σ, or None if a statement cannot be about that kind."""
    reg = instance.reg
    if not statement.uses_sigma or (statement.sigma != "asked" and not statement.is_sigma_implied):
        return statement
    match reg:
        case ScalarSigma():
            return statement.settled("l2")
        case DiagonalSigma():
            return statement.settled("asked")
        case TopK():
            return statement.settled("topk")
        case SpectralHead():
            return statement.settled("head")
        case NoSigma():
            return statement.settled("none")
    return None


def outside_proofs(statement: Statement, instance: Instance) -> str | None:
    """A hypothesis of every proof of the statement that the problem does not meet."""
    model = Model(instance)
    for hypothesis in (TWO_SAMPLES, EQUAL_SAMPLES, ONE_TARGET):
        if not hypothesis.holds(model):
            return hypothesis.text
    if _assumption_notes(instance):
        return "each spectrum sums to at most 1"
    if statement.sigma == "topk" and not 1 <= instance.reg.size <= instance.d:
        return "1 ≤ k ≤ d"
    return None


def _why_not_applicable(statement: Statement, model: Model, accuracies: list[Accuracy]) -> str | None:
    if unmet := statement.unmet(model):
        return f"does not apply unless {unmet.text}"
    _require_names(statement, model.instance)
    if statement.pointwise:
        return None
    evaluation = Evaluation(model, model.instance.parsed.digits)
    for text, condition in zip(
        statement.texts[0].assume, map(statement.expanded, statement.assumptions), strict=True
    ):
        if against := (model.everything - evaluation.selection(condition)).spans:
            first = against[0].start + (0 if against[0].mask is None else int(against[0].mask.argmax()))
            place = f", which fails at i = {first}" if varies(condition) else ""
            return f"does not apply unless {text}{place}"
    if model.instance.parsed.digits and not evaluation.is_proved():
        accuracies.append("estimated")
    return None


def _require_names(statement: Statement, instance: Instance) -> None:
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


def _own_model(model: Model, sigma: str) -> Model:
    """The model under the Σ that a statement is about."""
    if sigma in ("asked", "topk", model.instance.reg.kind):
        return model
    reg = ScalarSigma(model.balanced_gamma) if sigma == "l2" else RULES[sigma]()
    if model.instance.searched:  # the best knobs are others under another Σ
        return build_model(replace(model.instance, reg=reg, tuned={}))
    return model.under(reg)


def _sigma_note(reg: Regulariser) -> str:
    own = {"none": "0", "head": "the head"}.get(reg.kind, f"γI with γ = {brief(reg.gamma)}")
    return f"checked with its own Σ = {own}"


def _assumption_notes(instance: Instance) -> list[str]:
    if any(compare(task.total, 1) > 0 for task in instance.tasks):
        return ["evaluated although Assumption 3 fails, as a spectrum sums to more than 1"]
    return []
