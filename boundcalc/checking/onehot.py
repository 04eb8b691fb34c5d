"""Hold statements against the exact risk of one one-hot problem."""

from collections import defaultdict
from collections.abc import Mapping, Sequence
from dataclasses import replace
from functools import cache, partial

from boundcalc.checking.comparison import compare_with_reference
from boundcalc.checking.ratio_limits import (
    CONSTANTS,
    Allowed,
    GaussianOptions,
    allowed_for,
    judged,
    require_ordinary,
)
from boundcalc.checking.ties import is_close, settled
from boundcalc.checking.worst_case import pointwise_outcome
from boundcalc.errors import AccuracyError, InputError, blaming, mention
from boundcalc.numerics.reals import compare
from boundcalc.numerics.sums import Accuracy
from boundcalc.output.numbers import brief
from boundcalc.problem.instance import Instance
from boundcalc.problem.sigma import (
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
from boundcalc.results.accuracy import weakest
from boundcalc.results.check import CheckResult, Outcome
from boundcalc.results.summary import summarize_model
from boundcalc.theory.best import build_model
from boundcalc.theory.learners import GRCL, learners_of
from boundcalc.theory.model import Model
from boundcalc.theory.statements.evaluation import Evaluation, evaluate_sides
from boundcalc.theory.statements.knobs import require_gamma
from boundcalc.theory.statements.statement import EQUAL_SAMPLES, ONE_TARGET, TWO_SAMPLES, Statement
from boundcalc.theory.statements.vocabulary import SHARP, varies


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
