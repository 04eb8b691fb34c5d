"""A plan from the exact one-hot risk.

Four ways to spend memory are searched (searches.py): the top k, the best diagonal Σ, projection and replay.
Beside them stand the paper's own Σ (Corollary 6), the best single γ, OCL and joint learning. If a search
other than the top k cannot be made, its way is left out, with the reason.
"""

from dataclasses import replace
from functools import cache, partial
from typing import Any

import numpy as np

from boundcalc.commands.plan.goal import FoundSize, MemoryGoal
from boundcalc.commands.plan.ranks import BestSigma, Freezing, Keeping
from boundcalc.commands.plan.replay import Storing
from boundcalc.commands.plan.result import NO_CHOICE, WAYS, Averaging, Choice, PlanResult, SingleGamma
from boundcalc.errors import BoundcalcError
from boundcalc.io.output.numbers import Number, number, ratio
from boundcalc.model.instance import Instance
from boundcalc.model.learners import AVERAGE, GRCL, JOINT, OCL, REPLAY, Learner
from boundcalc.model.sigma import Best, SpectralHead, TopK
from boundcalc.numerics.entries import analytic_entries, entries
from boundcalc.numerics.evaluation import log_size
from boundcalc.numerics.reals import Ball, ball, precision
from boundcalc.numerics.sums import Accuracy, working_bits
from boundcalc.onehot.best import build_model
from boundcalc.onehot.formulas import Formula
from boundcalc.onehot.frontier import frontier
from boundcalc.onehot.model import Model
from boundcalc.onehot.optima import best_scalar
from boundcalc.onehot.shift import floor
from boundcalc.onehot.terms import exact_risk, gamma_term
from boundcalc.results.summary import summarize_model
from boundcalc.results.verdicts import Progress, weakest

_ROUND_OFF = 1e-13  # a risk above the goal by this share still meets it


def exact_plan(instance: Instance, goal: MemoryGoal, progress: Progress | None) -> PlanResult:
    """The one-hot plan. Sizes are chosen in doubles, and their risks then worked out to --digits."""
    digits = instance.parsed.digits
    model = build_model(replace(instance, parsed=replace(instance.parsed, digits=None)))
    accuracies: list[Accuracy] = []

    def evaluated(under: Model, formula: Formula, in_doubles: Ball | None = None) -> Ball:
        if digits is None and in_doubles is not None:
            return in_doubles
        (value,), accuracy = under.evaluate([formula], digits)
        accuracies.append(accuracy)
        return value

    joint, ocl = map(
        evaluated, (model, model), (exact_risk(JOINT).risk, exact_risk(OCL).risk), model.risks(JOINT, OCL)
    )
    with precision(working_bits(digits)):
        target = joint * ball(goal.within) if goal.within is not None else ball(goal.target or 0)

    def measured(under: Model, learner: Learner, in_doubles: Ball) -> tuple[Number, Number | None]:
        risk = evaluated(under, exact_risk(learner).risk, in_doubles)
        return number(risk, digits), ratio(risk, joint, digits)

    top_order = cache(partial(frontier, model, TopK()))
    searches: dict[str, Keeping | Storing] = {
        "topk": Keeping(model, top_order),
        "best": BestSigma(model, top_order),
        "projection": Freezing(model, top_order),
        "replay": Storing(model),
    }
    found: dict[str, FoundSize] = {}
    left_out: dict[str, str] = {}
    if turned := [name for name in ("ridge", "strength") if name in instance.knobs.given]:
        del searches["best"]
        left_out["best"] = f"it sets the whole penalty, so it takes no {turned[0]}"
    for done, (name, search) in enumerate(searches.items(), 1):
        try:
            found[name] = (
                search.smallest_memory(log_size(target))
                if goal.budget is None
                else search.within_budget(goal.budget)
            )
        except BoundcalcError as error:
            if not found:  # without the top-k rule there is no plan
                raise
            left_out[name] = error.args[0]  # without the option, which the user did not give
        if progress:
            progress(done, len(searches) + 1)
    choices: dict[str, Any] = {
        name: _choice(one, *measured(one.model, one.learner, one.risk)) for name, one in found.items()
    }
    head, scalar = model.under(SpectralHead()), best_scalar(model)
    head_risk, head_ratio = measured(head, GRCL, head.risk(GRCL))
    l2 = SingleGamma(number(scalar.instance.reg.gamma), *measured(scalar, GRCL, scalar.risk(GRCL)))
    least = evaluated(model, floor) if instance.signals_differ else ball(0)
    allowed = number(target, digits) if goal.budget is None else None
    risks = {"ocl": number(ocl, digits), "l2": l2.risk, "head": head_risk}
    average, share = None, model.instance.knobs_of(AVERAGE.name).average
    if share is not None:
        average = Averaging(number(share), *measured(model, AVERAGE, model.risk(AVERAGE)))
        risks[AVERAGE.name] = average.risk
    met = frozenset(way for way, x in risks.items() if allowed is None or x <= allowed * (1 + _ROUND_OFF))
    return PlanResult(
        problem=replace(summarize_model(model), digits=digits),
        accuracy=weakest(accuracies),
        digits=digits,
        within=None if goal.within is None else number(goal.within),
        target=allowed,
        budget=goal.budget,
        floor=number(least, digits),
        joint_risk=number(joint, digits),
        ocl_risk=risks["ocl"],
        **{way: choices.get(way, NO_CHOICE) for way in WAYS},
        head=Choice(k=int(head.memory), risk=head_risk, ratio=head_ratio, reached="head" in met),
        l2=l2,
        average=average,
        left_out=left_out,
        _met=met,
        _directions=instance.parsed.matrices.basis if instance.parsed.matrices else None,
        _curves={name: (one.sizes, one.logs) for name, one in found.items()},
    )


def _choice(found: FoundSize, risk: Number, factor: Number | None) -> Choice:
    instance, order, indices = found.model.instance, found.order, np.sort(found.order)
    gammas = np.full(len(order), np.inf)
    if found.learner is GRCL:
        evaluate = analytic_entries if isinstance(instance.reg, Best) else entries  # μ is quick as it is
        # Σ is given before the strength, so that it goes back in with the same options.
        unscaled = found.model.turned(GRCL, instance.knobs_of(GRCL.name)._replace(strength=None))
        gammas = evaluate(unscaled.layout(), [gamma_term(len(instance.tasks) - 1)], indices)[0]
    labelled = instance.parsed.labels is not None and found.learner is not REPLAY and found.size is not None
    return Choice(
        k=found.size if found.reached else None,
        risk=risk,
        ratio=factor,
        reached=found.reached,
        least_at=None if found.reached else found.size,
        indices=tuple(order.tolist()),
        labels=tuple(map(instance.label, order.tolist())) if labelled else None,
        gammas=tuple(gammas[np.searchsorted(indices, order)].tolist()),
    )
