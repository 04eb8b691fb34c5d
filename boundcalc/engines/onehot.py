"""The exact risk in the one-hot design, beside the paper's formulas for it.

The learners' exact risks, Proposition 1, Theorem 2 and the corollaries about the chosen Σ are all sums over
coordinates, and are taken in one pass. The paper's formulas are left out where the problem is not in their
setting. Where the tasks differ in w*, each risk is the excess over the *floor*, which is the risk of the best
single model.

A *term* is a function of one coordinate, and `Parts` holds the two terms of a risk, for its bias and its
variance. A *formula* combines sums of terms. A `Method` is one learner's row of the result.

A sweep over the memory uses the *frontier*, the order in which Σ keeps coordinates. The risk at rank k is the
sum of GRCL's terms over the first k coordinates in that order, and of OCL's terms over the rest, so running
sums give every k at once.
"""

import math
from collections.abc import Callable, Iterator, Sequence
from dataclasses import replace
from fractions import Fraction

from flint import arb

from boundcalc.engines import Engine
from boundcalc.engines.result import Corollary, RiskResult
from boundcalc.errors import InputError
from boundcalc.io.output.numbers import Number, number, ratio
from boundcalc.model.instance import Instance
from boundcalc.model.learners import GRCL, OCL, PROJECTION, REPLAY, Learner, learners_of
from boundcalc.model.resolution import NEUTRAL
from boundcalc.model.sigma import EmpiricalSigma, NoSigma, Ranked, Regulariser, TopK
from boundcalc.numerics.reals import Ball, ball, precision, to_float
from boundcalc.numerics.sums import SPARE_DIGITS, Accuracy, digits_reached, working_bits
from boundcalc.onehot.best import build_model
from boundcalc.onehot.coordinate import Setting
from boundcalc.onehot.formulas import Formula, Parts, unregularised
from boundcalc.onehot.model import Model
from boundcalc.onehot.shift import floor
from boundcalc.onehot.terms import FROZEN_THROUGHOUT, exact_risk, memory_of, no_exact_risk
from boundcalc.paper.theorems import BOUNDS, THEOREMS
from boundcalc.results.methods import Method, Methods, Risk, method_from
from boundcalc.results.summary import summarize_model
from boundcalc.results.verdicts import relative_error, weakest

BOUNDS_LEFT_OUT = "Proposition 1 and Theorem 2 are about"
"""How the note begins that says why a result lacks the paper's formulas."""

_POINT_COST, _POINT_COST_WITH_DIGITS = 5000, 300
"""How many coordinates can be listed in the time of one more evaluation."""
_SAFE_FACTOR = 1e100  # a σ² between this and its inverse cannot take a trusted sum out of the doubles


class OneHotEngine(Engine):
    def unsupported(self, instance: Instance) -> InputError | None:
        return no_exact_risk(instance)

    def risk(self, instance: Instance, *, terms: bool = False, corollaries: bool = True) -> RiskResult:
        """Each learner's exact risk and the paper's formulas, summed in one pass over the coordinates."""
        model, digits = build_model(instance), instance.parsed.digits
        instance, learners = model.instance, learners_of(instance)
        corollaries = corollaries and not instance.tasks_differ and not _alters_the_papers_learners(instance)
        about_sigma = [
            t for t in THEOREMS if corollaries and t.sigma == instance.reg.kind and not t.unmet(model)
        ]
        memories = {learner: memory_of(learner, instance, model.sets) for learner in learners}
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
            return replace(
                method_from(pairs, memory(learner), accuracy, digits), best=_best(learner, instance)
            )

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
            ridge=None if "ridge" in instance.searched else number(instance.knobs.ridge or Fraction(0)),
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
        """The risks at each rank, along the frontier.

        `first` is the result at the first rank. Only GRCL depends on the rank, so the rest come from it.
        """
        found = _along_frontier(instance, instance.reg, _sources(GRCL, instance), ranks, first.digits)
        if found is None:
            return None
        methods, accuracy = found
        return [first.methods.with_grcl(method) for method in methods], weakest([accuracy, first.accuracy])

    def over_memories(
        self, instance: Instance, sizes: Sequence[int], first: RiskResult, report: Callable[[int], None]
    ) -> tuple[list[Methods[Method]], Accuracy] | None:
        """The risks at each size, in doubles. Projection freezes in the order of the top k."""
        if first.digits:
            return None
        frozen = _along_frontier(instance, TopK(), [FROZEN_THROUGHOUT], sizes, digits=None)
        if not frozen or not (ranked := self.over_ranks(instance, sizes, first)):
            return None
        rows = zip(ranked[0], frozen[0], _replaying(instance, sizes, report), strict=True)
        methods = [Methods.of({**row, PROJECTION.name: one, REPLAY.name: other}) for row, one, other in rows]
        return methods, ranked[1]


def _best(learner: Learner, instance: Instance) -> dict[str, Number] | None:
    """The value that was found for each of the learner's settings that was given as `best`, if any was."""
    knobs = instance.knobs_of(learner.name)._asdict()
    found = {name: knobs[name] for name in learner.knobs if name in instance.searched}
    return {name: number(NEUTRAL[name] if x is None else x) for name, x in found.items()} or None


def _alters_the_papers_learners(instance: Instance) -> bool:
    """Whether a ridge, strength, decay or cycle is in use. Averaging only adds a learner."""
    return bool(set(instance.extras) - {"average"})


def _is_paper_setting(instance: Instance) -> bool:
    return (
        len(instance.tasks) == 2
        and instance.equal_samples
        and not instance.tasks_differ
        and not _alters_the_papers_learners(instance)
    )


def _sources(learner: Learner, instance: Instance) -> list[Parts]:
    """The learner's exact risk, and then the paper's formula for it if that is about such a problem."""
    sampled_sigma = learner.fit.penalty == "sigma" and isinstance(instance.reg, EmpiricalSigma)
    covered = learner.name in BOUNDS and _is_paper_setting(instance) and not sampled_sigma
    return [exact_risk(learner), BOUNDS[learner.name]] if covered else [exact_risk(learner)]


def _along_frontier(
    instance: Instance, reg: Regulariser, sources: Sequence[Parts], ranks: Sequence[int], digits: int | None
) -> tuple[list[Method], Accuracy] | None:
    """A learner at each rank, if it keeps coordinates in the order of this kind of Σ; None if that is slow.

    `sources` has its exact terms at a coordinate that it keeps, and then any formula for them. At the other
    coordinates it is OCL.
    """
    from boundcalc.onehot.frontier import frontier

    model = Model(replace(instance, memories={}))
    worth_listing = (_POINT_COST_WITH_DIGITS if digits else _POINT_COST) * (len(ranks) - 1)
    if instance.searched or min(max(ranks), instance.d) > min(model.listable, worth_listing):
        return None
    if (curve := frontier(model, reg, max(ranks))) is None:
        return None
    # The exact bias and variance come first, and then the two parts of the paper's formula, if there is one.
    kept = [term for parts in sources for term in parts.terms]
    paper_terms = kept[2:]
    free = [*exact_risk(OCL).terms, *map(unregularised, paper_terms)]
    sums, accuracy = curve.sums(kept, free, digits)
    ranks = [min(k, len(curve.order)) for k in ranks]
    # The rows alternate between a bias and a variance. A bare term of the variance is per unit of σ².
    sums, unit = sums[:, ranks], Setting.of(instance).noise_unit
    if sums.dtype != object and 1 / _SAFE_FACTOR < to_float(unit) < _SAFE_FACTOR:
        sums[1::2] *= to_float(unit)
        return [_in_doubles(k, *row) for k, row in zip(ranks, sums.T.tolist(), strict=True)], accuracy
    with precision(working_bits(digits)):
        rows = [[arb(x) * (ball(unit) if j % 2 else 1) for j, x in enumerate(row)] for row in sums.T]
    if digits and min(map(digits_reached, rows)) < digits + SPARE_DIGITS:
        return None
    pairs = [list(zip(row[::2], row[1::2], strict=True)) for row in rows]
    return [method_from(pair, k, accuracy, digits) for pair, k in zip(pairs, ranks, strict=True)], accuracy


def _replaying(instance: Instance, sizes: Sequence[int], report: Callable[[int], None]) -> Iterator[Method]:
    """Replay with each number of stored samples, in doubles."""
    from boundcalc.onehot.frontier import replay_risks

    risks = replay_risks(Model(replace(instance, reg=NoSigma(), memories={})), sizes)
    for done, (size, parts) in enumerate(zip(sizes, risks, strict=True), 1):
        yield method_from([parts], size * (len(instance.tasks) - 1), "double", None)
        report(done)


def _in_doubles(k: int, bias: float, variance: float, *formula: float) -> Method:
    """A learner at rank k, as `method_from` would give it, but quick enough for a long sweep."""
    exact = Risk(bias, variance, bias + variance)
    bound = Risk(formula[0], formula[1], sum(formula)) if formula else None
    return Method(memory=k, exact=exact, bound=bound, ratio=exact.risk / bound.risk if bound else None)


def _notes(model: Model) -> list[str]:
    instance, notes = model.instance, []
    if not _is_paper_setting(instance):
        tasks = "the paper's own learners"
        if instance.tasks_differ:
            tasks = "tasks with one w* and one σ²"
        elif len(instance.tasks) > 2 or not instance.equal_samples:
            tasks = "two tasks of n samples each"
        notes.append(f"{BOUNDS_LEFT_OUT} {tasks}, so they are left out.")
    if isinstance(instance.reg, Ranked) and model.memory < instance.reg.size:
        notes.append(
            f"Σ has rank {model.memory}, not {instance.reg.size}: no other coordinate has anything to keep."
        )
    return notes
