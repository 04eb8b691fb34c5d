"""A plan from the exact one-hot risk.

Four ways to spend memory are searched (ranks.py and replay.py): the top k, the best diagonal Σ, projection
and replay. Beside them stand the paper's own Σ (Corollary 6), the best single γ, OCL and joint learning. If a
search other than the top k cannot be made, its way is left out, with the reason.

The searches work in doubles. With --digits, the risk at each size that they chose is then worked out again.
Where the tasks differ in w*, a risk is the excess over the *floor*, the risk of the best single model.
"""

from dataclasses import replace
from fractions import Fraction
from functools import cache, partial
from typing import Any

import numpy as np

from boundcalc.commands.plan.goal import FoundSize, MemoryGoal
from boundcalc.commands.plan.ranks import BestSigmaSearch, ProjectionSearch, TopKSearch
from boundcalc.commands.plan.replay import ReplaySearch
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


class _Figures:
    """Works out the risks that a plan shows, to the digits asked for, and notes how accurate they are."""

    def __init__(self, model: Model, digits: int | None) -> None:
        self.digits = digits
        self.accuracies: list[Accuracy] = []
        self.joint = self.risk(model, JOINT)

    def of(self, model: Model, formula: Formula) -> Ball:
        (value,), accuracy = model.evaluate([formula], self.digits)
        self.accuracies.append(accuracy)
        return value

    def risk(self, model: Model, learner: Learner, in_doubles: Ball | None = None) -> Ball:
        """The learner's risk. `in_doubles` is the value that a search has already found, if there is one."""
        if self.digits:
            return self.of(model, exact_risk(learner).risk)
        return model.risk(learner) if in_doubles is None else in_doubles

    def row(
        self, model: Model, learner: Learner, in_doubles: Ball | None = None
    ) -> tuple[Number, Number | None]:
        """The risk, and its ratio to that of joint learning."""
        risk = self.risk(model, learner, in_doubles)
        return number(risk, self.digits), ratio(risk, self.joint, self.digits)


def exact_plan(instance: Instance, goal: MemoryGoal, progress: Progress | None) -> PlanResult:
    """The plan for a one-hot problem."""
    digits = instance.parsed.digits
    model = build_model(replace(instance, parsed=replace(instance.parsed, digits=None)))
    figures = _Figures(model, digits)
    with precision(working_bits(digits)):
        target = figures.joint * ball(goal.within) if goal.within is not None else ball(goal.target or 0)
    found, left_out = _search_each_way(model, log_size(target), goal.budget, progress)
    choices: dict[str, Any] = dict.fromkeys(WAYS, NO_CHOICE)
    for way, size in found.items():
        choices[way] = _choice(size, *figures.row(size.model, size.learner, size.risk))

    papers, scalar = model.under(SpectralHead()), best_scalar(model)
    papers_risk, papers_ratio = figures.row(papers, GRCL)
    l2 = SingleGamma(number(scalar.instance.reg.gamma), *figures.row(scalar, GRCL))
    risks = {"ocl": number(figures.risk(model, OCL), digits), "l2": l2.risk, "head": papers_risk}
    average, share = None, model.instance.knobs_of(AVERAGE.name).average
    if share is not None:
        average = Averaging(number(share), *figures.row(model, AVERAGE))
        risks["average"] = average.risk
    least = figures.of(model, floor) if instance.signals_differ else ball(0)
    allowed = number(target, digits) if goal.budget is None else None
    met = frozenset(way for way, x in risks.items() if allowed is None or x <= allowed * (1 + _ROUND_OFF))
    if goal.budget is not None and papers.memory > goal.budget:
        met -= {"head"}
    return PlanResult(
        problem=replace(summarize_model(model), digits=digits),
        accuracy=weakest(figures.accuracies),
        digits=digits,
        within=None if goal.within is None else number(goal.within),
        target=allowed,
        budget=goal.budget,
        ridge=number(instance.knobs.ridge or Fraction(0)),
        floor=number(least, digits),
        joint_risk=number(figures.joint, digits),
        ocl_risk=risks["ocl"],
        **choices,
        head=Choice(k=int(papers.memory), risk=papers_risk, ratio=papers_ratio, reached="head" in met),
        l2=l2,
        average=average,
        left_out=left_out,
        _met=met,
        _directions=instance.parsed.matrices.basis if instance.parsed.matrices else None,
        _curves={way: (size.sizes, size.logs) for way, size in found.items()},
    )


def _search_each_way(
    model: Model, log_target: float, budget: int | None, progress: Progress | None
) -> tuple[dict[str, FoundSize], dict[str, str]]:
    """The size that each way to spend memory needs, and for those that cannot be searched, the reason."""
    top_order = cache(partial(frontier, model, TopK()))
    searches: dict[str, TopKSearch | ReplaySearch] = {
        "topk": TopKSearch(model, top_order),
        "best": BestSigmaSearch(model, top_order),
        "projection": ProjectionSearch(model, top_order),
        "replay": ReplaySearch(model),
    }
    found, left_out = {}, {}
    if knobs := [name for name in ("ridge", "strength") if name in model.instance.knobs.given]:
        del searches["best"]
        left_out["best"] = f"it sets the whole penalty, so it takes no {knobs[0]}"
    for done, (way, search) in enumerate(searches.items(), 1):
        try:
            found[way] = (
                search.smallest_memory(log_target) if budget is None else search.within_budget(budget)
            )
        except BoundcalcError as error:
            if not found:  # without the top-k rule there is no plan
                raise
            left_out[way] = error.args[0]  # without the option, which the user did not give
        if progress:
            progress(done, len(searches) + 1)  # the last step is the search for the best single γ
    return found, left_out


def _choice(found: FoundSize, risk: Number, factor: Number | None) -> Choice:
    """A way's row of the plan, with the coordinates that it keeps and their γ, which is ∞ for projection."""
    instance, order, indices = found.model.instance, found.order, np.sort(found.order)
    gammas = np.full(len(order), np.inf)
    if found.learner is GRCL:
        # The best γ is slow to work out, so it is interpolated. That of the top k is just μ.
        evaluate = analytic_entries if isinstance(instance.reg, Best) else entries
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
