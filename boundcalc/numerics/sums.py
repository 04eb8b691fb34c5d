"""Sums of terms over every coordinate: in doubles where they suffice, and otherwise in balls.

A *term* is a non-negative function of one coordinate. A *layout* cuts the coordinates into *stretches*
(vectors.py). Short or irregular stretches are *listed*, that is, added term by term. Long smooth ones are
integrated. A sum has one of three kinds of accuracy:

- "double": in doubles, and again in balls if it is too small or too large for them;
- "certified": in balls whose radii are proved (certified.py);
- "estimated": in balls, with an estimate of the error of integration (adaptive.py).

`to_digits` repeats a computation with more precision until the digits that were asked for hold.
"""

import math
from collections.abc import Callable, Iterator, Sequence
from contextlib import suppress
from functools import partial
from typing import Any, Literal, NamedTuple, TypeAlias

import numpy as np
from flint import arb, ctx

from boundcalc import limits
from boundcalc.errors import AccuracyError, mention
from boundcalc.numerics.adaptive import AdaptiveSum, Evaluate
from boundcalc.numerics.arithmetic import OutOfRange
from boundcalc.numerics.evaluation import (
    SLACK,
    BallTerms,
    DoubleTerms,
    MagnitudeTerms,
    by_marks,
    majorants,
)
from boundcalc.numerics.majorants import UnboundedError
from boundcalc.numerics.progress import watched
from boundcalc.numerics.quadrature import first_panel_at, stencil_order
from boundcalc.numerics.reals import DOUBLE_BITS, Ball, Irrational, bits_for, precision, widen
from boundcalc.numerics.vectors import CHUNK, Layout, Points, Stretch, Term

Accuracy: TypeAlias = Literal["double", "certified", "estimated"]

SMALLEST_TRUSTED = 1e-100
"""The least sum trusted in doubles. A smaller one may have lost terms, or digits in exp(n·log(1 − p))."""
DOUBLE_ERROR = 1e-12  # the relative radius that a sum in doubles is given
DOUBLE_DIGITS = 15

_GUARD_BITS = 40
_SCREENED = 500  # with more listed points than this, those that cannot matter are dropped first


class Sums(NamedTuple):
    values: list[Ball]
    accuracy: Accuracy


def working_bits(digits: int | None) -> int:
    """The precision for sums to `digits`.

    The end correction cancels about one bit for each of its terms, and exp(n·log(1 − p)) loses up to log₂ n.
    """
    if digits is None:
        return 2 * DOUBLE_BITS
    return bits_for(digits) + stencil_order(digits) + limits.SAMPLES.bit_length() + _GUARD_BITS


def sum_terms(layout: Layout, terms: Sequence[Term], digits: int | None = None, certify: bool = True) -> Sums:
    """The sum of each term over all coordinates, as a ball, and how the balls were found.

    Without `digits` the sums are taken in doubles. With it they are certified if `certify` and a proof is
    found, and otherwise estimated. The radii may be wider than `digits` asks; `to_digits` checks them.
    """
    if digits is None:
        return Sums(_in_doubles(layout, terms), "double")
    if certify and layout.provable:
        try:
            return Sums(_certified(layout, terms, digits), "certified")
        except UnboundedError:
            pass
    return Sums(_estimated(layout, terms, digits), "estimated")


def lazy_sum(layout: Layout, term: Term) -> Irrational:
    """The sum as a number that is estimated to whatever precision is in force when it is used."""
    return Irrational(
        lambda: sum_terms(layout, [term], ctx.prec * 3 // 10 + 1, certify=False).values[0], proved=False
    )


def _in_doubles(layout: Layout, terms: Sequence[Term]) -> list[Ball]:
    """The sums in doubles, with the radius DOUBLE_ERROR, which is an allowance and is not proved.

    A sum that is tiny or not finite is estimated again in balls. After OutOfRange, all of them are.
    """
    try:
        evaluate = DoubleTerms(layout, terms)
        listed, smooth = _divided(layout, None)
        with np.errstate(all="ignore"):
            found = np.zeros(len(terms)) + _listed_sum(evaluate.summed, _all_points(listed))
            found, _ = AdaptiveSum(evaluate, BallTerms(layout, terms), digits=None)(smooth, found)
    except OutOfRange:
        found = np.zeros(len(terms))
    with precision(working_bits(None)):
        values = [arb(value, value * DOUBLE_ERROR) for value in found.tolist()]
    doubtful = [j for j, value in enumerate(found) if not SMALLEST_TRUSTED <= value < math.inf]
    if doubtful:
        again = _estimated(layout, [terms[j] for j in doubtful], DOUBLE_DIGITS)
        for j, value in zip(doubtful, again, strict=True):
            if not value.rel_accuracy_bits() >= 40:
                raise AccuracyError(
                    f"a sum is out of reach; cut it with {mention('--d')}, or give the values as a list"
                )
            values[j] = value
    return values


def _estimated(layout: Layout, terms: Sequence[Term], digits: int) -> list[Ball]:
    listed, smooth = _divided(layout, digits)
    with watched(digits, limits.SECONDS, None) as advance, precision(working_bits(digits)):
        evaluate = BallTerms(layout, terms, advance)
        rest = np.array([arb(0)] * len(terms)) + _listed_sum(
            evaluate, _dominant(layout, terms, listed, digits)
        )
        if not smooth:
            return list(rest)
        return list(map(widen, *AdaptiveSum(evaluate, evaluate, digits)(smooth, rest)))


def _certified(layout: Layout, terms: Sequence[Term], digits: int) -> list[Ball]:
    from boundcalc.numerics.certified import CertifiedPlan

    listed, smooth = _divided(layout, digits)
    sizes = _in_doubles(layout, terms) if smooth else []  # these only share out the effort
    plans = [CertifiedPlan(s, partial(majorants, layout, terms, s), sizes, digits) for s in smooth]
    points = sum(1 if s.constant else int(s.stop) - s.start for s in listed) + sum(p.points for p in plans)
    # Only end corrections need all the bits. A sum that comes out too wide is asked for again.
    bits = working_bits(digits) - stencil_order(digits) if plans else bits_for(digits) + _GUARD_BITS
    with watched(digits, limits.CERTIFIED_SECONDS, points) as advance, precision(bits):
        evaluate, evaluate_ends = BallTerms(layout, terms, advance), BallTerms(layout, terms, advance)
        total = np.array([arb(0)] * len(terms)) + _listed_sum(evaluate, _all_points(listed))
        for plan in plans:
            with precision(working_bits(digits)):
                corrections = plan.end_corrections(evaluate_ends)
            total += np.array(list(map(widen, plan.cells_total(evaluate) + corrections, plan.errors)))
    return list(total)


def _divided(layout: Layout, digits: int | None) -> tuple[list[Stretch], list[Stretch]]:
    """The stretches to add term by term, and those to integrate."""
    listed: list[Stretch] = []
    smooth: list[Stretch] = []
    for stretch in layout.stretches:
        short = stretch.stop - stretch.start <= first_panel_at(digits or 0)
        (listed if short or stretch.constant or not stretch.smooth else smooth).append(stretch)
    return listed, smooth


def _all_points(stretches: Sequence[Stretch]) -> Iterator[Points]:
    """All the points of these stretches, in batches. A constant stretch gives only its first point."""
    for stretch in stretches:
        stop = stretch.start + 1 if stretch.constant else int(stretch.stop)
        for points in stretch.chunks(stretch.start, stop):
            # A sum needs no order, so points are grouped here once and no term is put back in place.
            yield from (points._replace(offsets=points.offsets[rows]) for _, rows in by_marks(points))


def _listed_sum(evaluate: Evaluate, batches: Iterator[Points]) -> Any:
    """The terms added point by point. One point of a constant stretch stands for all of it."""
    total: Any = 0
    while True:
        group, size = [], 0
        for points in batches:
            group.append(points)
            size += len(points.offsets)
            if size >= CHUNK:
                break
        if not group:
            return total
        for (stretch, *_), values in zip(group, evaluate(group), strict=True):
            part = values.sum(axis=1)
            if stretch.constant:
                length = stretch.stop - stretch.start
                part = np.array([value if value == 0 else value * length for value in part], dtype=part.dtype)
            total = total + part


def _dominant(
    layout: Layout, terms: Sequence[Term], listed: Sequence[Stretch], digits: int
) -> Iterator[Points]:
    """The listed points that can matter to some sum, judged by the rough logarithms of the terms.

    A point is dropped if each term there is under 10^−(digits + 1)/count of its largest value, so that all
    such points together stay below the last digit. Both rough sizes may be off by SLACK. That margin is not
    proved, so only estimated sums use this.
    """
    varied = [stretch for stretch in listed if not stretch.constant]
    count = sum(stretch.stop - stretch.start for stretch in varied)
    if count <= _SCREENED:
        yield from _all_points(listed)
        return
    yield from _all_points([stretch for stretch in listed if stretch.constant])
    sizes = MagnitudeTerms(layout, terms)
    top = np.max([sizes([points])[0].max(axis=1) for points in _all_points(varied)], axis=0)
    cutoff = top - np.abs(top) * 1e-12 - (digits + 1) * math.log(10) - math.log(count) - 2 * SLACK
    for points in _all_points(varied):
        rows = ~(sizes([points])[0] <= cutoff[:, None]).all(axis=0)
        if rows.any():
            yield points._replace(offsets=points.offsets[rows])


# Raise the working precision until the digits that the caller wants hold.


SPARE_DIGITS = 4
"""Digits worked out beyond those asked, so that the last printed digit is rounded from a known value."""

_QUICK_DIGITS = 60  # tried after a failure, so that the message can name digits that are within reach
_ATTEMPTS = 3


def digits_reached(values: Sequence[Ball]) -> int:
    bits = min((value.rel_accuracy_bits() if value.is_finite() else 0 for value in values), default=10**6)
    return max(0, int(min(bits, 10**6) * math.log10(2)))


def to_digits(attempt: Callable[[int | None], Sums], digits: int | None) -> Sums:
    """Call `attempt` with more and more working digits, until its balls hold `digits` and SPARE_DIGITS.

    None stands for double precision. Raises AccuracyError, with the digits reached, if the balls stay wide.
    """
    if digits is None:
        return attempt(None)
    reached, working = 0, max(digits, 12) + SPARE_DIGITS + 1
    cause = "more precision did not narrow the result"
    try:
        for _ in range(_ATTEMPTS):
            sums = attempt(working)
            found = digits_reached(sums.values)
            if found >= digits + SPARE_DIGITS:
                return sums
            reached = max(reached, min(found, digits) - 1)
            working += max(20, digits - found) if found else max(40, working)
    except AccuracyError as error:
        cause = str(error)
    if not reached and digits > 2 * _QUICK_DIGITS:  # find a number of digits that the user can ask for
        with suppress(AccuracyError):
            reached = min(digits_reached(attempt(_QUICK_DIGITS).values), _QUICK_DIGITS)
    raise AccuracyError(
        f"reached {reached} of the {digits} digits ({cause}); ask for fewer", option="--digits"
    )
