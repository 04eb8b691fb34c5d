"""The engine against the literal reference, on problems that are small enough for it."""

import math
from collections.abc import Callable, Sequence
from typing import Any

from boundcalc.numerics.entries import ball_entries
from boundcalc.numerics.reals import Ball, ball, precision
from boundcalc.numerics.sums import working_bits
from boundcalc.output.numbers import exact_mpf
from boundcalc.results.check import ReferenceComparison
from boundcalc.theory.exact import Term
from boundcalc.theory.learners import GRCL, JOINT, OCL, PROJECTION, REPLAY, Learner, learners_of
from boundcalc.theory.learners.projection import projected_name
from boundcalc.theory.learners.regularised import gamma_term
from boundcalc.theory.model import Model
from boundcalc.theory.reference import Literal, LiteralRisk

_LARGEST_D = 1000
_MOST_PRODUCTS = 700_000
_MOST_DIGITS = 25
_DOUBLE_TOLERANCE = 1e-11  # the relative difference from the reference that is allowed in doubles


def _is_small(model: Model, effort: float) -> bool:
    instance = model.instance
    if instance.d > _LARGEST_D or (instance.reg.kind == "empirical" and len(instance.tasks) > 2):
        return False
    n, products = max(instance.n, instance.n2), 0.0
    for chances in zip(*(task.spectrum.doubles(int(instance.d)) for task in instance.tasks), strict=True):
        terms = [min(n, 20 + 24 * math.sqrt(n * p)) if p else 1 for p in chances]
        products += 30 * sum(terms) + sum(sum(terms[:task]) * terms[task] for task in range(1, len(terms)))
    return products * (5 if instance.reg.kind == "empirical" else 1) <= _MOST_PRODUCTS * effort


def _infinite_on(name: str) -> Term:
    return lambda c: math.inf if c.within(name) else 0


def compare_with_reference(model: Model, effort: float = 1) -> ReferenceComparison | None:
    """Compare each bias and variance with theory/reference.py. None if over a few seconds times `effort`."""
    if not _is_small(model, effort):
        return None
    from mpmath import mp

    instance, digits = model.instance, model.instance.parsed.digits
    digits = digits and min(digits, _MOST_DIGITS)
    indices, later = range(1, int(instance.d) + 1), range(1, len(instance.tasks))
    context = mp.clone()
    context.prec = working_bits(_MOST_DIGITS)

    def converted(value: Ball) -> Any:
        return context.make_mpf(exact_mpf(value.mid())._mpf_)

    def chance(value: Any) -> Any:
        # Through 1 − p where p is near 1, so that the small difference survives.
        near_one = ball(value) > 0.5
        return context.fsub(1, converted(ball(1 - value)), exact=True) if near_one else converted(ball(value))

    with precision(context.prec):
        spectra = [[chance(task.spectrum.exact(i)) for i in indices] for task in instance.tasks]
        w, w2 = ([converted(ball(instance.tasks[t].w.exact(i))) for i in indices] for t in (0, 1))
        sigma2, noise2 = (converted(ball(instance.tasks[t].sigma2)) for t in (0, 1))
    cutoff = context.mpf(10) ** -(_MOST_DIGITS + 6)
    literal = Literal(spectra, w, instance.samples, sigma2, cutoff, w2, noise2)

    def penalised(terms: Sequence[Term]) -> LiteralRisk:
        gammas = ball_entries(model.layout(), terms, indices, _MOST_DIGITS)
        return literal.grcl([[converted(x) if x.is_finite() else None for x in row] for row in gammas])

    def grcl() -> LiteralRisk:
        if instance.reg.rule.strength != "sample":
            return penalised([gamma_term(task) for task in later])
        return literal.joint() if instance.tasks_differ else literal.empirical(instance.reg.size)

    routines: dict[Learner, Callable[[], LiteralRisk]] = {
        JOINT: literal.joint,
        OCL: lambda: literal.grcl([[0] * len(indices) for _ in later]),
        GRCL: grcl,
        PROJECTION: lambda: penalised([_infinite_on(projected_name(task)) for task in later]),
        REPLAY: lambda: literal.replay(instance.memories[REPLAY.name]),
    }
    learners = [learner for learner in learners_of(instance) if learner in routines]
    expected = [part for learner in learners for part in routines[learner]()]
    found = model.evaluate(
        [part for learner in learners for part in (learner.bias, learner.variance)], digits
    ).values
    rounding = literal.floor() * cutoff  # where tasks differ, the reference's bias of exactly 0 is rounded
    difference = max(
        float(abs(ours - theirs) / max(ours, theirs, rounding)) if ours != theirs else 0.0
        for ours, theirs in zip(map(converted, found), expected, strict=True)
    )
    tolerance = _DOUBLE_TOLERANCE if digits is None else 10.0**-digits
    return ReferenceComparison(difference, "holds" if difference <= tolerance else "fails")
