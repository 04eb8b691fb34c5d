"""The risk in the Gaussian design, where it has a formula."""

import math
from collections.abc import Sequence
from dataclasses import replace

from boundcalc.engines.breakdown import difference_to_digits
from boundcalc.engines.engine import Engine
from boundcalc.errors import AccuracyError
from boundcalc.numerics.reals import Ball, compare
from boundcalc.numerics.sums import Accuracy, Sums
from boundcalc.numerics.vectors import Size
from boundcalc.output.numbers import Number, number
from boundcalc.problem.instance import Instance
from boundcalc.results.accuracy import relative_error, weakest
from boundcalc.results.breakdown import Breakdown, MethodTerms
from boundcalc.results.methods import USE_SIMULATE, Method, Methods, risk_from
from boundcalc.results.risk import FirstTask, RiskResult
from boundcalc.results.summary import summarize
from boundcalc.theory.gaussian.approximation import caveat
from boundcalc.theory.gaussian.model import GaussianModel, NoFormula, Route
from boundcalc.theory.gaussian.ocl import Parts, ocl_risk
from boundcalc.theory.gaussian.terms import Formula, Totals
from boundcalc.theory.model import Model
from boundcalc.theory.statements.gaussian import STATEMENTS


class _Ledger:
    """Evaluates formulas, and keeps what the result must say about them."""

    def __init__(self, digits: int | None) -> None:
        self.digits = digits
        self.balls: list[Ball] = []
        self.accuracies: list[Accuracy] = []
        self.notes: list[str] = []

    def numbers(self, sums: Sums) -> list[Number]:
        self.balls += sums.values
        self.accuracies.append(sums.accuracy)
        return [number(value, self.digits) for value in sums.values]

    def evaluate(self, model: GaussianModel, route: Route, formulas: Sequence[Formula]) -> Sums:
        return model.evaluate(formulas, self.digits, exact=route.slack is None)

    def method(self, model: GaussianModel, route: Route, tasks: Sequence[int]) -> Method:
        parts = ocl_risk(route.steps, tasks)
        sums = self.evaluate(model, route, [parts.bias, parts.variance])
        self.numbers(sums)
        risk = risk_from(sums.values[0], sums.values[1], sums.accuracy, self.digits)
        return Method(exact=risk) if route.slack is None else Method(approximation=risk)


class _Gaussian(Engine):
    def unsupported(self, instance: Instance) -> str | None:
        if instance.tasks_differ or instance.memories or instance.reg.kind == "best l2":
            return "--design: --w2, --noise2, --replay, --project and --gamma best need the one-hot design"
        return None

    def risk(self, instance: Instance, *, terms: bool = False, corollaries: bool = True) -> RiskResult:
        return _gaussian_risk(instance, terms)


ENGINE = _Gaussian()


def _gaussian_risk(instance: Instance, terms: bool) -> RiskResult:
    ledger, model = _Ledger(instance.parsed.digits), GaussianModel(instance)
    ocl, first, ocl_terms = _ocl(model, ledger, terms)
    joint, joint_terms = _joint(instance, ledger, terms)
    memory, reg = _memory(instance), instance.reg
    plain = memory == 0 or (reg.kind == "l2" and compare(reg.gamma, 0) == 0)
    if not plain:
        ledger.notes.append(f"GRCL has no formula in the Gaussian design; {USE_SIMULATE}.")
    head_sizes, bounds = _theorems(model, ledger) if first.exact or first.approximation else ([], {})
    breakdown = Breakdown(joint=joint_terms, ocl=ocl_terms, grcl=ocl_terms if plain else None, costliest=())
    accuracy = weakest(ledger.accuracies)
    return RiskResult(
        problem=summarize(instance, head_sizes),
        accuracy=accuracy,
        digits=ledger.digits,
        relative_error=relative_error(ledger.balls, accuracy),
        methods=Methods(joint, replace(ocl, memory=0), replace(ocl if plain else Method(), memory=memory)),
        task1=FirstTask(exact=first.exact, approximation=first.approximation, bounds=bounds),
        terms=breakdown if terms else None,
        warnings=(*instance.warnings, *ledger.notes),
    )


def _memory(instance: Instance) -> int | None:
    reg = instance.reg
    if reg.kind in ("sketch", "best"):
        return int(reg.size)
    size = math.inf if reg.kind == "empirical" else Model(instance).memory
    if reg.kind == "topk":  # of the empirical covariance
        size = min(size, instance.n + instance.n2 * (len(instance.tasks) - 2))
    return None if size == math.inf else int(size)


def _note_approximation(ledger: _Ledger, subject: str, route: Route) -> None:
    if route.slack is not None:
        digits = " The digits are those of the approximation, not of the risk." * bool(ledger.digits)
        ledger.notes.append(f"{subject} is {caveat(route.slack)}.{digits}")


def _ocl(model: GaussianModel, ledger: _Ledger, terms: bool) -> tuple[Method, Method, MethodTerms | None]:
    """On all the tasks, on the first, and in parts."""
    tasks = range(len(model.instance.tasks))
    route = model.route(len(tasks))
    if isinstance(route, NoFormula):
        ledger.notes.append(f"OCL has no formula here: {route.reason}; {USE_SIMULATE}.")
        return Method(), Method(), None
    _note_approximation(ledger, "OCL's risk", route)
    whole, first = ledger.method(model, route, tasks), ledger.method(model, route, [0])
    if not terms:
        return whole, first, None
    noises = ocl_risk(route.steps, tasks)
    carried, fresh = (noises._replace(noises=part) for part in (noises.noises[1:], noises.noises[:1]))
    by_task = [ocl_risk(route.steps, [task]) for task in tasks]
    formulas = [carried.variance, fresh.variance, *(parts.risk for parts in by_task)]
    carried_variance, fresh_variance, *risks = ledger.numbers(ledger.evaluate(model, route, formulas))
    return (
        whole,
        first,
        _terms(risks, carried_variance, fresh_variance, _forgetting(model, ledger, route, by_task[0])),
    )


def _terms(
    risks: Sequence[Number],
    carried: Number | None = None,
    fresh: Number | None = None,
    forgetting: Number | None = None,
) -> MethodTerms:
    return MethodTerms(
        bias_by_region={},
        variance_by_region={},
        carried_variance=carried,
        fresh_variance=fresh,
        risk_by_task=tuple(risks),
        forgetting=forgetting,
    )


def _forgetting(model: GaussianModel, ledger: _Ledger, route: Route, at_end: Parts) -> Number | None:
    start = model.route(1)
    if isinstance(start, NoFormula) or (start.slack is not None and route.slack is None):
        ledger.notes.append("Forgetting is left out: the risk just after task 1 has no exact formula.")
        return None
    before = ocl_risk(start.steps, [0])

    def difference(s: Totals) -> Ball:
        return at_end.risk(s) - before.risk(s)

    sums = difference_to_digits(
        lambda digits: model.evaluate([difference], digits, exact=route.slack is None), ledger.digits
    )
    if sums is None:
        ledger.notes.append("Forgetting is left out: it cannot be told from 0.")
        return None
    ledger.accuracies.append(sums.accuracy)
    return number(sums.values[0], ledger.digits)


def _joint(instance: Instance, ledger: _Ledger, terms: bool) -> tuple[Method, MethodTerms | None]:
    """Tasks with one spectrum are a single task with all the samples."""
    first, *others = instance.tasks
    if any(task.spectrum is not first.spectrum for task in others):
        ledger.notes.append(f"Joint learning has a formula only with --spectrum2 same; {USE_SIMULATE}.")
        return Method(), None
    pooled = GaussianModel(replace(instance, tasks=(replace(first, samples=sum(instance.samples)),)))
    route = pooled.route(1)
    if isinstance(route, NoFormula):
        ledger.notes.append(f"Joint learning has no formula here: {route.reason}; {USE_SIMULATE}.")
        return Method(), None
    _note_approximation(ledger, "The risk of joint learning", route)
    method = ledger.method(pooled, route, [0] * len(instance.tasks))
    if not terms:
        return method, None
    on_one = ledger.numbers(ledger.evaluate(pooled, route, [ocl_risk(route.steps, [0]).risk]))
    return method, _terms(on_one * len(instance.tasks))


def _theorems(model: GaussianModel, ledger: _Ledger) -> tuple[list[Size], dict[str, Number]]:
    """The sizes of J and K, and the bounds."""
    try:
        if model.unmet():
            return [], {}
        sums = model.evaluate([theorem.bound for theorem in STATEMENTS.values()], ledger.digits, heads=True)
    except AccuracyError as error:
        ledger.notes.append(f"Theorems 18 and 19 are left out: {error}.")
        return [], {}
    return [head.size for head in model.heads if head], dict(
        zip(STATEMENTS, ledger.numbers(sums), strict=True)
    )
