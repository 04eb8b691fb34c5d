"""Where the risk comes from: `risk --terms`."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass
from functools import partial

from flint import arb

from boundcalc.errors import AccuracyError
from boundcalc.numerics.arithmetic import Scalar
from boundcalc.numerics.entries import ball_entries, highest
from boundcalc.numerics.reals import Ball
from boundcalc.numerics.sums import Accuracy, Sums
from boundcalc.output.numbers import Number, number, ratio
from boundcalc.output.report import Cell, Short, Table
from boundcalc.results.accuracy import weakest
from boundcalc.results.methods import NAMES
from boundcalc.theory.best import cost
from boundcalc.theory.coordinate import Coordinate, J, K
from boundcalc.theory.exact import GRCL, METHODS, Formula, Parts, Term, Totals, unregularised
from boundcalc.theory.model import Model

REGIONS = {"both": "J∩K", "j_only": "J∖K", "k_only": "K∖J", "rest": "the rest"}
_MEMBERSHIPS = {
    (True, True): "both",
    (True, False): "j_only",
    (False, True): "k_only",
    (False, False): "rest",
}
_COSTLIEST = 5
_REVISITED = "revisited"
_DIFFERENCE_DIGITS = 13


@dataclass(frozen=True, kw_only=True)
class MethodTerms:
    bias_by_region: Mapping[str, Number]
    """Keyed by both, j_only, k_only and rest; empty in the Gaussian design."""
    variance_by_region: Mapping[str, Number]
    carried_variance: Number | None
    """From the noise of the earlier tasks."""
    fresh_variance: Number | None
    """From the noise of the last task."""
    risk_by_task: tuple[Number, ...]
    forgetting: Number | None
    """The risk on task 1 at the end, less that just after task 1."""


@dataclass(frozen=True, kw_only=True)
class CostlyCoordinate:
    index: int
    label: str | None
    mu: Number
    lam: Number
    risk: Number
    share: Number | None


@dataclass(frozen=True, kw_only=True)
class Breakdown:
    joint: MethodTerms | None
    """None where the Gaussian design has no formula; likewise the others."""
    ocl: MethodTerms | None
    grcl: MethodTerms | None
    costliest: tuple[CostlyCoordinate, ...]
    """Under GRCL."""

    def _tables(self) -> list[Table]:
        known = {title: terms for name, title in NAMES.items() if (terms := getattr(self, name))}
        methods: list[MethodTerms] = list(known.values())
        if not methods:
            return []
        rows: list[list[Cell]] = [
            [part, name, *(getattr(m, f"{part}_by_region")[key] for m in methods)]
            for part in ("bias", "variance")
            for key, name in REGIONS.items()
            if methods[0].bias_by_region
        ]
        rows.append(["variance", "carried over", *(m.carried_variance for m in methods)])
        rows.append(["variance", "fresh", *(m.fresh_variance for m in methods)])
        by_task = zip(*(m.risk_by_task for m in methods), strict=True)
        rows += [["risk", f"task {task}", *risks] for task, risks in enumerate(by_task, 1)]
        rows.append(["forgetting", "task 1", *(m.forgetting for m in methods)])
        labelled = any(c.label is not None for c in self.costliest)
        costliest: list[list[Cell]] = [
            [c.index, *[c.label] * labelled, c.mu, c.lam, c.risk, Short(c.share, 3)] for c in self.costliest
        ]
        columns = ("i", *["label"] * labelled, "μ", "λ", "risk", "share")
        parts = Table(("part", "where", *known), rows, "Where the risk comes from", keys=2, grouped=1)
        if not methods[0].bias_by_region:
            return [parts]
        return [parts, Table(columns, costliest, "The coordinates that cost GRCL most", keys=1 + labelled)]


def _in_region(region: str) -> Callable[[Term], Term]:
    return lambda term: lambda c: term(c) if _MEMBERSHIPS[c.within(J), c.within(K)] == region else 0


def _on_task(task: int, only: str | None = None) -> Callable[[Term], Term]:
    """Weigh a term by one task's spectrum in place of their sum."""
    return lambda term: lambda c: term(c.weighed_by(task)) if only is None or c.within(only) else 0


def _carried(c: Coordinate) -> Scalar:
    return c.weight * c.steps[-1].keep * c.noise_before_last


def _fresh(c: Coordinate) -> Scalar:
    return c.weight * c.steps[-1].fresh


_AFTER_TASK_1 = Parts(lambda c: c.weight * c.q_mu * c.signal, lambda c: c.weight * c.free_steps[0].fresh)


def _variance(term: Term) -> Formula:
    return lambda s: s.sigma2 * s.sum(term)


def break_down(model: Model, accuracy: Accuracy) -> tuple[Breakdown, Accuracy]:
    digits, tasks = model.instance.parsed.digits, range(len(model.instance.tasks))
    formulas: dict[tuple[str, str | int, str], Formula] = {}
    for name, parts in METHODS.items():
        for region in REGIONS:
            inside = parts.mapped(_in_region(region))
            formulas |= {(name, region, "bias"): inside.bias, (name, region, "variance"): inside.variance}
        formulas |= {(name, task, "risk"): parts.mapped(_on_task(task)).risk for task in tasks}
    for origin, term in (("carried", _carried), ("fresh", _fresh)):
        formulas["ocl", origin, "variance"] = _variance(unregularised(term))
        if model.instance.reg.kind != "empirical":
            formulas["grcl", origin, "variance"] = _variance(term)
    sums = model.evaluate([*formulas.values(), GRCL.risk], digits)
    found = {key: number(value, digits) for key, value in zip(formulas, sums.values, strict=False)}
    forgetting, forgetting_accuracy = _forgetting(model)
    joint, ocl, grcl = (
        MethodTerms(
            bias_by_region={region: found[name, region, "bias"] for region in REGIONS},
            variance_by_region={region: found[name, region, "variance"] for region in REGIONS},
            carried_variance=found.get((name, "carried", "variance")),
            fresh_variance=found.get((name, "fresh", "variance")),
            risk_by_task=tuple(found[name, task, "risk"] for task in tasks),
            forgetting=forgetting.get(name),
        )
        for name in METHODS
    )
    breakdown = Breakdown(joint=joint, ocl=ocl, grcl=grcl, costliest=_costliest(model, sums.values[-1]))
    return breakdown, weakest([accuracy, sums.accuracy, forgetting_accuracy])


def difference_to_digits(evaluate: Callable[[int | None], Sums], digits: int | None) -> Sums | None:
    """A difference of two sums, which may need more digits than they do; None if they never part."""
    try:
        sums = evaluate(digits)
        if digits is None and sums.values[0].rel_accuracy_bits() < 30:
            return evaluate(_DIFFERENCE_DIGITS)
    except AccuracyError:
        return None
    return sums


def _forgetting(model: Model) -> tuple[dict[str, Number], Accuracy]:
    digits = model.instance.parsed.digits
    on_task_1 = _on_task(0, _REVISITED)  # elsewhere the two sums are equal, term by term
    before = _AFTER_TASK_1.mapped(on_task_1)
    found, accuracies = {}, []
    for name in ("ocl", "grcl"):
        after = METHODS[name].mapped(on_task_1)

        def difference(s: Totals, after: Parts = after) -> Scalar:
            return after.risk(s) - before.risk(s)

        evaluate = partial(model.evaluate, [difference], sets={_REVISITED: model.revisited})
        if sums := difference_to_digits(evaluate, digits):
            found[name] = number(sums.values[0], digits)
            accuracies.append(sums.accuracy)
    return found, weakest(accuracies or ["certified"])


def _costliest(model: Model, total: Ball) -> tuple[CostlyCoordinate, ...]:
    layout, digits = model.layout(), model.instance.parsed.digits
    indices = sorted(highest(layout, [cost], lambda costs: costs[0], _COSTLIEST))
    rows = zip(
        indices, *ball_entries(layout, [lambda c: c.mu, lambda c: c.lam, cost], indices, digits), strict=True
    )
    return tuple(
        CostlyCoordinate(
            index=index,
            label=model.instance.label(index),
            mu=number(mu, digits),
            lam=number(lam, digits),
            risk=number(share, digits),
            share=ratio(share, total, None),
        )
        for index, mu, lam, share in sorted(rows, key=lambda row: -arb(row[3]).mid())
        if not share.is_zero()
    )
