"""How much memory is needed, and on which coordinates."""

from dataclasses import replace
from fractions import Fraction

import numpy as np

from boundcalc import limits
from boundcalc.errors import InputError, blaming
from boundcalc.numerics.entries import entries
from boundcalc.numerics.reals import Real, ball, compare, precision
from boundcalc.numerics.sums import working_bits
from boundcalc.output.numbers import Number, number, ratio
from boundcalc.planning.choosing import Found, Rule, smallest_memory, within_budget
from boundcalc.problem.instance import Regulariser, resolve
from boundcalc.problem.parsed import number as parse_number
from boundcalc.problem.problem import NumberLike, Problem, parsed
from boundcalc.problem.specs import RegKind
from boundcalc.problem.values import value, whole_number
from boundcalc.results.accuracy import weakest
from boundcalc.results.plan import RULES, Choice, PlanResult, SingleGamma
from boundcalc.results.summary import summarize_model
from boundcalc.theory.learners import GRCL, JOINT
from boundcalc.theory.learners.regularised import gamma_term
from boundcalc.theory.model import Model
from boundcalc.theory.tuning import best_scalar

__all__ = ["PlanResult", "plan"]

_DEFAULT_WITHIN = "1.1"


def plan(
    problem: Problem,
    *,
    within: NumberLike | None = None,
    target: NumberLike | None = None,
    budget: NumberLike | None = None,
) -> PlanResult:
    """The least memory for a risk `within` a factor of joint learning (1.1 by default) or below `target`,
    or the least risk for a memory `budget`."""
    model, warnings = _plain_model(problem)
    digits, known = model.instance.parsed.digits, {"n": Fraction(model.instance.n)}
    option, given = _one_goal(within, target, budget)
    with blaming(option):
        expression = parse_number(option, given).value
        most = whole_number(expression, known, 0, limits.DIMENSION) if option == "--budget" else None
        level: Real = value(expression, known)
        if most is None and compare(level, 0) <= 0:
            raise InputError("it must be positive")
    (joint, ocl), accuracy = model.evaluate([JOINT.risk, GRCL.risk], digits)
    accuracies = [accuracy]
    with precision(working_bits(digits)):
        goal = ball(level) * (joint if option == "--within" else 1)
    rules = {name: Rule(model, name) for name in RULES}
    found = {
        n: smallest_memory(r, goal) if most is None else within_budget(r, most) for n, r in rules.items()
    }

    def measured(under: Model) -> tuple[Number, Number | None]:
        (risk,), accuracy = under.evaluate([GRCL.risk], digits)
        accuracies.append(accuracy)
        return number(risk, digits), ratio(risk, joint, digits)

    def choice(name: RegKind) -> Choice:
        curve, rank, reached = found[name]
        under = rules[name].unlimited() if rank is None else curve.at(rank)
        risk, factor = measured(under)
        result = Choice(k=rank if reached else None, risk=risk, ratio=factor, reached=reached)
        return (
            result
            if rank is None
            else _with_kept(replace(result, least_at=None if reached else rank), under, found[name])
        )

    head, scalar = model.under(Regulariser("head")), best_scalar(model)
    head_risk, head_ratio = measured(head)
    topk, best, l2 = (
        choice("topk"),
        choice("best"),
        SingleGamma(number(scalar.instance.reg.gamma), *measured(scalar)),
    )
    return PlanResult(
        problem=summarize_model(model),
        accuracy=weakest(accuracies),
        digits=digits,
        within=number(level) if option == "--within" else None,
        target=number(goal, digits) if most is None else None,
        budget=most,
        joint_risk=number(joint, digits),
        ocl_risk=number(ocl, digits),
        topk=topk,
        best=best,
        head=Choice(k=int(head.memory), risk=head_risk, ratio=head_ratio),
        l2=l2,
        warnings=warnings,
        _curves={name: np.exp(result.curve.logs) for name, result in found.items()},
    )


def _plain_model(problem: Problem) -> tuple[Model, tuple[str, ...]]:
    options = parsed(problem)
    if options.design != "onehot":
        raise InputError(
            "--design: a plan needs the exact one-hot risk; use `sweep --over k=1:20 --runs 20` instead"
        )
    instance = resolve(parsed(problem.replace(reg="none")))
    unused = [f"A plan chooses Σ itself, so {options.reg.option} is not used."] * (not options.reg.default)
    return Model(instance), (*instance.warnings, *unused)


def _one_goal(*goals: NumberLike | None) -> tuple[str, NumberLike]:
    given = [
        (option, x)
        for option, x in zip(("--within", "--target", "--budget"), goals, strict=True)
        if x is not None
    ]
    if len(given) > 1:
        raise InputError(
            f"{' and '.join(option for option, _ in given)} each set the goal; give only one of them"
        )
    return given[0] if given else ("--within", _DEFAULT_WITHIN)


def _with_kept(choice: Choice, model: Model, found: Found) -> Choice:
    instance, frontier = model.instance, found.curve.frontier
    order = frontier.order[: found.rank] if frontier else model.kept[-1].first(model.listable)
    indices = np.sort(order)
    gammas = entries(model.layout(), [gamma_term(len(instance.tasks) - 1)], indices)[0]
    return replace(
        choice,
        indices=tuple(order.tolist()),
        labels=None if instance.parsed.labels is None else tuple(map(instance.label, order.tolist())),
        gammas=tuple(gammas[np.searchsorted(indices, order)].tolist()),
    )
