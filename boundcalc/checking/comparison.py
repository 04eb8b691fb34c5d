"""The engine against the literal reference, on problems that are small enough for it."""

import math
from typing import Any

from boundcalc.numerics.entries import ball_entries
from boundcalc.numerics.reals import Ball, ball, precision
from boundcalc.numerics.sums import working_bits
from boundcalc.output.numbers import exact_mpf
from boundcalc.results.check import Comparison
from boundcalc.theory.exact import METHODS, gamma_term
from boundcalc.theory.model import Model
from boundcalc.theory.reference import Literal

_LARGEST_D = 1000
_MOST_PRODUCTS = 700_000
_MOST_DIGITS = 25
_DOUBLE_TOLERANCE = 1e-11


def _is_small(model: Model) -> bool:
    instance = model.instance
    if instance.d > _LARGEST_D or (instance.reg.kind == "empirical" and len(instance.tasks) > 2):
        return False
    n, products = max(instance.n, instance.n2), 0.0
    for chances in zip(*(task.vector.doubles(int(instance.d)) for task in instance.tasks), strict=True):
        terms = [min(n, 20 + 24 * math.sqrt(n * p)) if p else 1 for p in chances]
        products += 30 * sum(terms) + sum(sum(terms[:task]) * terms[task] for task in range(1, len(terms)))
    return products * (5 if instance.reg.kind == "empirical" else 1) <= _MOST_PRODUCTS


def compare_with_reference(model: Model) -> Comparison | None:
    if not _is_small(model):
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
        spectra = [[chance(task.vector.exact(i)) for i in indices] for task in instance.tasks]
        w = [converted(ball(instance.w.exact(i))) for i in indices]
        sigma2 = converted(ball(instance.sigma2))
    cutoff = context.mpf(10) ** -(_MOST_DIGITS + 6)
    literal = Literal(spectra, w, instance.samples, sigma2, cutoff)
    if instance.reg.kind == "empirical":
        grcl = literal.empirical(instance.reg.size)
    else:
        gammas = ball_entries(model.layout(), [gamma_term(task) for task in later], indices, _MOST_DIGITS)
        grcl = literal.grcl([[converted(x) if x.is_finite() else None for x in row] for row in gammas])
    expected = [*literal.joint(), *literal.grcl([[0] * len(indices) for _ in later]), *grcl]
    found = model.evaluate(
        [f for parts in METHODS.values() for f in (parts.bias, parts.variance)], digits
    ).values
    difference = max(
        float(abs(ours - theirs) / max(ours, theirs)) if ours != theirs else 0.0
        for ours, theirs in zip(map(converted, found), expected, strict=True)
    )
    tolerance = _DOUBLE_TOLERANCE if digits is None else 10.0**-digits
    return Comparison(difference, "holds" if difference <= tolerance else "fails")
