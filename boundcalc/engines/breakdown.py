"""Where the one-hot risk comes from, for `risk --terms`.

The risk is a sum over coordinates, so it is split by summing altered terms: over each of the four regions
that J and K make, or weighted by one task's spectrum. The variance is split into what is *carried* over from
earlier tasks' noise and what is *fresh* from the last. *Forgetting* is the risk on a task at the end, less
that just after the task was learnt.
"""

from collections.abc import Callable, Sequence
from functools import partial

from boundcalc.errors import AccuracyError
from boundcalc.io.output.numbers import Number, number, ratio
from boundcalc.model.learners import GRCL, Learner, learners_of
from boundcalc.model.sigma import EmpiricalSigma
from boundcalc.numerics.arithmetic import Scalar
from boundcalc.numerics.entries import ball_entries, highest
from boundcalc.numerics.reals import Ball
from boundcalc.numerics.sums import Accuracy, Sums
from boundcalc.onehot.coordinate import Coordinate, J, K
from boundcalc.onehot.formulas import Formula, Parts, Term, Totals
from boundcalc.onehot.model import Model
from boundcalc.onehot.step import Frozen
from boundcalc.onehot.terms import exact_risk
from boundcalc.results.breakdown import REGIONS, Breakdown, CostlyCoordinate, MethodTerms
from boundcalc.results.verdicts import weakest

_IN_J_AND_K = {"both": (True, True), "j_only": (True, False), "k_only": (False, True), "rest": (False, False)}
_COSTLIEST = 5
_DIFFERENCE_DIGITS = 13  # digits asked of a difference that cancels too far in doubles


def _in_region(region: str) -> Callable[[Term], Term]:
    """Cut a term down to one of the four regions that the heads J and K of Theorem 2 make."""
    return lambda term: lambda c: term(c) if (c.within(J), c.within(K)) == _IN_J_AND_K[region] else 0


def _on_task(task: int, only: str | None = None, stops_after: int | None = None) -> Callable[[Term], Term]:
    """Weigh a term by one task's spectrum in place of their sum, and cut it down to the set `only`.

    With `stops_after`, the learner is measured just after that task, and not at the end.
    """
    return lambda term: (
        lambda c: (
            term(c.varied(measured_on=task, stops_after=stops_after)) if only is None or c.within(only) else 0
        )
    )


def _where_it_moves(learner: Learner, task: int) -> Callable[[Term], Term]:
    """Cut a term down to the coordinates whose weight the learner may still change after `task`."""

    def moves(c: Coordinate) -> bool:
        if learner.fit.samples != "own" or learner.fit.penalty == "sigma":
            return True
        later = c.steps_of(learner)[task + 1 :]
        is_still = learner.fit.averaged and c.setting.knobs_of(learner).average == 0
        return not (is_still or all(isinstance(step, Frozen) for step in later))

    return lambda term: lambda c: term(c) if moves(c) else 0


def _carried(learner: Learner, c: Coordinate) -> Scalar:
    """(μ+λ)·keep·v, where the last task leaves the share `keep` of the variance v from the earlier ones."""
    *earlier, last = c.steps_of(learner)
    return c.weight * last.keep * c.noise_after(earlier)


def _fresh(learner: Learner, c: Coordinate) -> Scalar:
    """(μ+λ)·E[N/(N + nγ)²]: the variance from the last task's own labels, for its N sightings."""
    return c.weight * c.noisy(c.setting.tasks - 1, c.steps_of(learner)[-1].fresh)


def _variance(term: Term) -> Formula:
    return lambda s: s.noise_unit * s.sum(term)


def break_down(model: Model, accuracy: Accuracy) -> tuple[Breakdown, Accuracy]:
    """Each learner's risk by region, by the origin of its noise and by task; and the accuracy of it all."""
    digits, tasks = model.instance.parsed.digits, range(len(model.instance.tasks) // model.instance.rounds)
    learners = learners_of(model.instance)
    formulas: dict[tuple[Learner, str | int, str], Formula] = {}
    for learner in learners:
        for region in REGIONS:
            inside = exact_risk(learner).mapped(_in_region(region))
            formulas[learner, region, "bias"] = inside.bias
            formulas[learner, region, "variance"] = inside.variance
        formulas |= {
            (learner, task, "risk"): exact_risk(learner).mapped(_on_task(task)).risk for task in tasks
        }
        is_sampled = learner.fit.penalty == "sigma" and isinstance(model.instance.reg, EmpiricalSigma)
        if learner.fit.samples == "own" and not is_sampled:
            formulas[learner, "carried", "variance"] = _variance(partial(_carried, learner))
            formulas[learner, "fresh", "variance"] = _variance(partial(_fresh, learner))
    sums = model.evaluate([*formulas.values(), exact_risk(GRCL).risk], digits)
    found = {key: number(value, digits) for key, value in zip(formulas, sums.values, strict=False)}
    in_turn = [learner for learner in learners if learner.fit.samples != "all"]
    forgetting, first_accuracy = _forgetting(model, in_turn, 1)
    mean_forgetting, mean_accuracy = forgetting, first_accuracy
    if len(model.instance.tasks) > 2:
        mean_forgetting, mean_accuracy = _forgetting(model, in_turn, len(model.instance.tasks) - 1)
    terms = {
        learner.name: MethodTerms(
            bias_by_region={region: found[learner, region, "bias"] for region in REGIONS},
            variance_by_region={region: found[learner, region, "variance"] for region in REGIONS},
            carried_variance=found.get((learner, "carried", "variance")),
            fresh_variance=found.get((learner, "fresh", "variance")),
            risk_by_task=tuple(found[learner, task, "risk"] for task in tasks),
            forgetting=forgetting.get(learner),
            mean_forgetting=mean_forgetting.get(learner),
        )
        for learner in learners
    }
    breakdown = Breakdown.of(terms, costliest=_costliest(model, sums.values[-1]))
    return breakdown, weakest([accuracy, sums.accuracy, first_accuracy, mean_accuracy])


def difference_to_digits(evaluate: Callable[[int | None], Sums], digits: int | None) -> Sums | None:
    """A difference of two sums, which may need more digits than they do; None if it cannot be told from 0."""
    try:
        sums = evaluate(digits)
        # In doubles, cancellation may leave fewer than 30 bits, which is about nine digits.
        if digits is None and sums.values[0].rel_accuracy_bits() < 30:
            return evaluate(_DIFFERENCE_DIGITS)
    except AccuracyError:
        return None
    return sums


def _forgetting(
    model: Model, learners: Sequence[Learner], tasks: int
) -> tuple[dict[Learner, Number], Accuracy]:
    """The mean, over the first `tasks`, of the risk on a task at the end less that just after it was learnt.

    A learner is left out if that cannot be told from 0.
    """
    digits = model.instance.parsed.digits
    revisited = {f"revisited after {task}": model.revisited(task) for task in range(tasks)}
    found, accuracies = {}, []
    for learner in learners:
        before, after = [], []
        for task, name in enumerate(revisited):
            # Where no later task looks, the two risks are equal, unless old samples are fitted again.
            only = name if learner.fit.samples == "own" else None
            moving = _where_it_moves(learner, task)
            before.append(exact_risk(learner).mapped(_on_task(task, only, stops_after=task)).mapped(moving))
            after.append(exact_risk(learner).mapped(_on_task(task, only)).mapped(moving))

        def difference(s: Totals, after: list[Parts] = after, before: list[Parts] = before) -> Scalar:
            return (sum(x.risk(s) for x in after) - sum(x.risk(s) for x in before)) / tasks

        evaluate = partial(model.evaluate, [difference], sets=revisited)
        if sums := difference_to_digits(evaluate, digits):
            found[learner] = number(sums.values[0], digits)
            accuracies.append(sums.accuracy)
    return found, weakest(accuracies or ["certified"])


def _costliest(model: Model, total: Ball) -> tuple[CostlyCoordinate, ...]:
    """The coordinates that add most to GRCL's risk, which is `total`."""
    layout, digits = model.layout(), model.instance.parsed.digits
    indices = sorted(highest(layout, [exact_risk(GRCL).cost], lambda costs: costs[0], _COSTLIEST))
    columns = ball_entries(layout, [lambda c: c.mu, lambda c: c.lam, exact_risk(GRCL).cost], indices, digits)
    rows = zip(indices, *columns, strict=True)
    return tuple(
        CostlyCoordinate(
            index=index,
            label=model.instance.label(index),
            mu=number(mu, digits),
            lam=number(lam, digits),
            risk=number(share, digits),
            share=ratio(share, total, None),
        )
        for index, mu, lam, share in sorted(rows, key=lambda row: row[3].mid(), reverse=True)
        if not share.is_zero()
    )
