"""The exact risk in the one-hot design, beside the paper's formulas."""

import math
from collections.abc import Sequence
from dataclasses import replace

from flint import arb

from boundcalc.engines.engine import Engine
from boundcalc.numerics.digits import SPARE_DIGITS, digits_reached
from boundcalc.numerics.reals import Ball, ball, precision, to_float
from boundcalc.numerics.sums import Accuracy, working_bits
from boundcalc.output.numbers import Number, number, ratio
from boundcalc.problem.instance import Instance
from boundcalc.results.accuracy import relative_error, weakest
from boundcalc.results.methods import Method, Methods, Risk, method_from
from boundcalc.results.risk import Corollary, RiskResult
from boundcalc.results.summary import summarize_model
from boundcalc.theory.best import build_model
from boundcalc.theory.coordinate import Setting
from boundcalc.theory.exact import Formula, Parts, unregularised
from boundcalc.theory.learners import GRCL, Learner, learners_of
from boundcalc.theory.model import Model, no_exact_risk
from boundcalc.theory.shift import floor
from boundcalc.theory.statements.theorems import BOUNDS, THEOREMS

_POINT_COST, _POINT_COST_WITH_DIGITS = 5000, 300
"""How many coordinates can be listed in the time of one more evaluation."""


class _OneHotEngine(Engine):
    def unsupported(self, instance: Instance) -> str | None:
        return no_exact_risk(instance)

    def risk(self, instance: Instance, *, terms: bool = False, corollaries: bool = True) -> RiskResult:
        """Each learner's exact risk and the paper's formulas, summed in one pass over the coordinates."""
        model, digits = build_model(instance), instance.parsed.digits
        instance, learners = model.instance, learners_of(instance)
        corollaries = corollaries and not instance.tasks_differ
        about_sigma = [
            t for t in THEOREMS if corollaries and t.sigma == instance.reg.kind and not t.unmet(model)
        ]
        memories = {learner: learner.memory(instance, model.sets) for learner in learners}
        sources = [parts for learner in learners for parts in _sources(learner, instance)]
        formulas: list[Formula] = [part for parts in sources for part in (parts.bias, parts.variance)]
        formulas += [side for theorem in about_sigma for side in (theorem.exact, theorem.bound)]
        formulas += filter(callable, memories.values())
        if instance.signals_differ:
            formulas.append(floor)
        balls, accuracy = model.evaluate(formulas, digits)
        found = dict(zip(formulas, balls, strict=True))

        def memory(learner: Learner) -> int | Number | None:
            size = memories[learner]
            if callable(size):
                return number(found[size], digits)
            return None if size is None or size == math.inf else int(size)

        def method(learner: Learner) -> Method:
            pairs = [(found[parts.bias], found[parts.variance]) for parts in _sources(learner, instance)]
            return method_from(pairs, memory(learner), accuracy, digits)

        def sides(exact: Ball, bound: Ball) -> tuple[Number, Number, Number | None]:
            return number(exact, digits), number(bound, digits), ratio(exact, bound, digits)

        methods, breakdown = Methods.of({learner.name: method(learner) for learner in learners}), None
        if terms:
            from boundcalc.engines.breakdown import break_down

            breakdown, accuracy = break_down(model, accuracy)
        return RiskResult(
            problem=summarize_model(model),
            accuracy=accuracy,
            digits=digits,
            relative_error=relative_error(balls, accuracy),
            floor=number(found.get(floor, arb(0)), digits),
            methods=methods,
            corollaries={
                t.id: Corollary(t.title, t.relation, *sides(found[t.exact], found[t.bound]))
                for t in about_sigma
            },
            terms=breakdown,
            warnings=(*instance.warnings, *_notes(model)),
        )

    def over_ranks(
        self, instance: Instance, ranks: Sequence[int], first: RiskResult
    ) -> tuple[list[Methods[Method]], Accuracy] | None:
        """The risks at each rank, by running sums over the coordinates in the order that Σ keeps them."""
        from boundcalc.theory.frontier import frontier

        model, digits = Model(replace(instance, memories={})), first.digits
        worth_listing = (_POINT_COST_WITH_DIGITS if digits else _POINT_COST) * (len(ranks) - 1)
        if min(max(ranks), instance.d) > min(model.listable, worth_listing):
            return None
        if (curve := frontier(model, instance.reg.kind, max(ranks))) is None:
            return None
        terms = [term for parts in _sources(GRCL, instance) for term in parts.terms]
        sums, accuracy = curve.sums(terms, [unregularised(term) for term in terms], digits)
        ranks = [min(k, len(curve.order)) for k in ranks]
        # The rows alternate between a bias and a variance, which still lacks its factor σ².
        sums, unit = sums[:, ranks], Setting.of(instance).noise_unit
        if sums.dtype != object and 1e-100 < to_float(unit) < 1e100:
            sums[1::2] *= to_float(unit)
            found = [_in_doubles(k, *row) for k, row in zip(ranks, sums.T.tolist(), strict=True)]
        else:
            with precision(working_bits(digits)):
                rows = [[arb(x) * (ball(unit) if j % 2 else 1) for j, x in enumerate(row)] for row in sums.T]
            if digits and min(map(digits_reached, rows)) < digits + SPARE_DIGITS:
                return None
            pairs = [list(zip(row[::2], row[1::2], strict=True)) for row in rows]
            found = [method_from(pair, k, accuracy, digits) for pair, k in zip(pairs, ranks, strict=True)]
        return [first.methods.with_grcl(method) for method in found], weakest([accuracy, first.accuracy])


ENGINE = _OneHotEngine()


def _is_paper_setting(instance: Instance) -> bool:
    return len(instance.tasks) == 2 and instance.n == instance.n2 and not instance.tasks_differ


def _sources(learner: Learner, instance: Instance) -> list[Parts]:
    """The learner's exact risk, and then the paper's formula for it if that is about such a problem."""
    sampled_sigma = learner is GRCL and instance.reg.rule.strength == "sample"
    covered = learner.name in BOUNDS and _is_paper_setting(instance) and not sampled_sigma
    return [learner, BOUNDS[learner.name]] if covered else [learner]


def _in_doubles(k: int, bias: float, variance: float, *formula: float) -> Method:
    """GRCL at rank k, as `method_from` would give it, but quick enough for a long sweep."""
    exact = Risk(bias, variance, bias + variance)
    bound = Risk(formula[0], formula[1], sum(formula)) if formula else None
    return Method(memory=k, exact=exact, bound=bound, ratio=exact.risk / bound.risk if bound else None)


def _notes(model: Model) -> list[str]:
    instance, notes = model.instance, []
    if not _is_paper_setting(instance):
        tasks = "tasks with one w* and one σ²" if instance.tasks_differ else "two tasks of n samples each"
        notes.append(f"Proposition 1 and Theorem 2 are about {tasks}, so they are left out.")
    if instance.reg.rule.ranked and model.memory < instance.reg.size:
        notes.append(
            f"Σ has rank {model.memory}, not {instance.reg.size}: no other coordinate has anything to keep."
        )
    return notes
