"""Sums over every coordinate, of which there may be infinitely many.

A risk is a sum of *terms*, each a non-negative function of one coordinate. A *layout* has the vectors that
the terms read, such as μ, λ and w*, and cuts the coordinates into *stretches* on which each vector has one
*source*: a constant, a table or a formula. Short or irregular stretches are *listed*, that is, added term by
term. Long smooth ones are integrated. `sum_terms` gives each sum as a *ball*, which is a midpoint with a
radius, with one of three kinds of accuracy:

- "double": in doubles, and again in balls if it is too small or too large for them;
- "certified": in balls whose radii are proved (certified.py);
- "estimated": in balls, with an estimate of the error of integration (quadrature.py).

`to_digits` repeats a computation with more precision until the digits that were asked for hold. `total` sums
the entries of a vector itself, exactly where it can, so that a spectrum can be scaled to sum to 1.
"""

import math
from collections.abc import Callable, Iterator, Sequence
from contextlib import suppress
from fractions import Fraction
from typing import Any, Literal, NamedTuple, TypeAlias

import numpy as np
from flint import arb, ctx, fmpq

from boundcalc import limits
from boundcalc.errors import AccuracyError, mention
from boundcalc.numerics import reals
from boundcalc.numerics.arithmetic import OutOfRange, Sample
from boundcalc.numerics.doubles import Doubles
from boundcalc.numerics.evaluation import BallTerms, DoubleTerms, by_marks, rough_logs
from boundcalc.numerics.progress import watched
from boundcalc.numerics.quadrature import AdaptiveSum, Evaluate, is_short, stencil_order
from boundcalc.numerics.reals import DOUBLE_BITS, Ball, Irrational, Real, bits_for, lazily, precision, widen
from boundcalc.numerics.sources import Constant, Monomial, Tabulated
from boundcalc.numerics.vectors import CHUNK, Layout, Piece, Points, Selection, Span, Stretch, Term, Vector

Accuracy: TypeAlias = Literal["double", "certified", "estimated"]

SMALLEST_TRUSTED = 1e-100
"""The least sum trusted in doubles. A smaller one may have lost terms, or digits in exp(n·log(1 − p))."""
DOUBLE_ERROR = 1e-12  # the relative radius that a sum in doubles is given
DOUBLE_DIGITS = 15

SPARE_DIGITS = 4
"""Digits worked out beyond those asked, so that the last printed digit is rounded from a known value."""

_GUARD_BITS = 40  # for the rounding of many operations
_CANCELLING_DIGITS = 450  # these reach from the square of the largest input down to the smallest double
_RESCUED_BITS = 40  # a sum that balls take over from doubles must have these bits, which match DOUBLE_ERROR
_SCREENED = 500  # with more listed points than this, those that cannot matter are dropped first
_SLACK = 10.0  # the error allowed for in the logarithm of a term's rough size: generous, but not proved

_ATTEMPTS = 3  # of `to_digits`
_FEWEST_DIGITS = 12  # it never works with fewer, as doubles have that many
_MORE_DIGITS, _MORE_AFTER_NONE = 20, 40  # the least that it adds after too few right digits, and after none
_QUICK_DIGITS = 60  # tried after a failure, so that the message can name digits that are within reach
_EXACT_BITS = 10**6  # what an exact ball counts as

_PROVED_DIGITS = 20  # digits to which a sum is certified, to tell it from 1
_MOST_DENOMINATORS = 2000  # more unlike denominators than this make an exact sum unwieldy
_FEW_POWERS = 50  # so many powers of i are added one by one, which keeps a rational sum rational

_CONVERGENCE_PLACES = ((2**100, 2**200), (2**10, 2**12), (2**7, 2**9), (2**4, 2**6))
"""The pairs of log₂ i at which `converges` looks. A nearer pair is tried if the term has no value at one."""
_VANISHED_BITS = 2**20  # a term below 2 to the minus this has fallen faster than any test needs
_LEAST_FALL = 1e-9  # a smaller fall in the logarithm may be rounding
_STEADY_FALL = 0.9  # the share of the near fall that the far one must reach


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
        from boundcalc.numerics.certified import UnboundedError

        with suppress(UnboundedError):
            return Sums(_certified(layout, terms, digits), "certified")
    return Sums(_estimated(layout, terms, digits), "estimated")


def lazy_sum(layout: Layout, term: Term) -> Irrational:
    """The sum as a number that is estimated to whatever precision is in force when it is used."""

    def estimate() -> Ball:
        digits = ctx.prec * 3 // 10 + 1  # a bit is about 3/10 of a digit
        return sum_terms(layout, [term], digits, certify=False).values[0]

    return Irrational(estimate, proved=False)


def _in_doubles(layout: Layout, terms: Sequence[Term]) -> list[Ball]:
    """The sums in doubles, with the radius DOUBLE_ERROR, which is an allowance and is not proved.

    A sum that is tiny or not finite is estimated again in balls. After OutOfRange, all of them are.
    """
    try:
        evaluate = DoubleTerms(layout, terms)
        listed, smooth = _divided(layout, None)
        if smooth:  # a call of the terms costs more than a few points do, so short stretches join the panels
            short = {stretch for stretch in listed if is_short(stretch, 0) and not stretch.constant}
            smooth = [stretch for stretch in listed if stretch in short] + smooth
            listed = [stretch for stretch in listed if stretch not in short]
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
            values[j] = _rescued(layout, terms[j], value)
    return values


def _rescued(layout: Layout, term: Term, value: Ball) -> Ball:
    """A sum that doubles could not hold, from its `value` in balls. It is refused if that is too wide.

    A finite sum whose terms cancel is taken again with far more digits. If even those cannot tell it from 0,
    it is below the smallest double, and rounds to 0.
    """
    if value.contains(0) and not value.is_zero() and not _divided(layout, DOUBLE_DIGITS)[1]:
        (value,) = _estimated(layout, [term], _CANCELLING_DIGITS)
        if value.abs_upper() < math.ulp(0.0) and value.rel_accuracy_bits() < _RESCUED_BITS:
            return arb(0)
    if not value.rel_accuracy_bits() >= _RESCUED_BITS:
        raise AccuracyError(
            f"a sum is out of reach; cut it with {mention('--d')}, or give the values as a list"
        )
    return value


def _estimated(layout: Layout, terms: Sequence[Term], digits: int) -> list[Ball]:
    listed, smooth = _divided(layout, digits)
    with watched(digits, limits.SECONDS, None) as advance, precision(working_bits(digits)):
        evaluate = BallTerms(layout, terms, advance)
        points = _dominant(layout, terms, listed, digits)
        rest = np.array([arb(0)] * len(terms)) + _listed_sum(evaluate, points)
        if not smooth:
            return list(rest)
        return list(map(widen, *AdaptiveSum(evaluate, evaluate, digits)(smooth, rest)))


def _certified(layout: Layout, terms: Sequence[Term], digits: int) -> list[Ball]:
    from boundcalc.numerics.certified import CertifiedPlan

    listed, smooth = _divided(layout, digits)
    sizes = _in_doubles(layout, terms) if smooth else []  # these only share out the effort
    plans = [CertifiedPlan(layout, terms, stretch, sizes, digits) for stretch in smooth]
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
        is_listed = is_short(stretch, digits or 0) or stretch.constant or not stretch.smooth
        (listed if is_listed else smooth).append(stretch)
    return listed, smooth


def _all_points(stretches: Sequence[Stretch]) -> Iterator[Points]:
    """All the points of these stretches, in batches. A constant stretch gives only its first point.

    The points of a batch have the same *marks*, that is, they lie in the same sets, such as J and K.
    """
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
    such points together stay below the last digit. Both rough sizes may be off by _SLACK. That margin is not
    proved, so only estimated sums use this.
    """
    varied = [stretch for stretch in listed if not stretch.constant]
    count = sum(stretch.stop - stretch.start for stretch in varied)
    if count <= _SCREENED:
        yield from _all_points(listed)
        return
    yield from _all_points([stretch for stretch in listed if stretch.constant])
    top = np.max([rough_logs(layout, terms, points).max(axis=1) for points in _all_points(varied)], axis=0)
    cutoff = top - np.abs(top) * DOUBLE_ERROR - (digits + 1) * math.log(10) - math.log(count) - 2 * _SLACK
    for points in _all_points(varied):
        rows = ~(rough_logs(layout, terms, points) <= cutoff[:, None]).all(axis=0)
        if rows.any():
            yield points._replace(offsets=points.offsets[rows])


def digits_reached(values: Sequence[Ball]) -> int:
    """The significant digits that the widest of these balls has."""
    bits = min((x.rel_accuracy_bits() if x.is_finite() else 0 for x in values), default=_EXACT_BITS)
    return max(0, int(min(bits, _EXACT_BITS) * math.log10(2)))


def to_digits(attempt: Callable[[int | None], Sums], digits: int | None) -> Sums:
    """Call `attempt` with more and more working digits, until its balls hold `digits` and SPARE_DIGITS.

    None stands for double precision. Raises AccuracyError, with the digits reached, if the balls stay wide.
    """
    if digits is None:
        return attempt(None)
    reached, working = 0, max(digits, _FEWEST_DIGITS) + SPARE_DIGITS + 1
    cause = "more precision did not narrow the result"
    try:
        for _ in range(_ATTEMPTS):
            sums = attempt(working)
            found = digits_reached(sums.values)
            if found >= digits + SPARE_DIGITS:
                return sums
            reached = max(reached, min(found, digits) - 1)
            working += max(_MORE_DIGITS, digits - found) if found else max(_MORE_AFTER_NONE, working)
    except AccuracyError as error:
        cause = str(error)
    if not reached and digits > 2 * _QUICK_DIGITS:  # find a number of digits that the user can ask for
        with suppress(AccuracyError):
            reached = min(digits_reached(attempt(_QUICK_DIGITS).values), _QUICK_DIGITS)
    raise AccuracyError(
        f"reached {reached} of the {digits} digits ({cause}); ask for fewer", option="--digits"
    )


def total(vector: Vector) -> Real:
    """The sum of a non-negative vector: a Fraction, or a recipe that gives its ball at any precision."""
    return exact_sum([_piece_total(vector, piece) for piece in vector.pieces])


def only_estimated_against_one(vector: Vector, mass: Real) -> bool:
    """Whether the sum `mass` of a vector is an estimate, and no proof puts it on one side of 1."""
    if reals.is_proved(mass):
        return False
    layout = Layout(vector.size, {"entry": vector})
    if not layout.provable:
        return reals.compare(mass, 1) == 0
    (found,), accuracy = sum_terms(layout, [lambda sample: sample.values["entry"]], _PROVED_DIGITS)
    return accuracy != "certified" or bool(found.contains(1))


def exact_sum(values: list[Real]) -> Real:
    """The sum as a Fraction where that is cheap, and otherwise as a recipe for its ball."""
    fractions = [value for value in values if isinstance(value, Fraction)]
    if (
        len(fractions) == len(values)
        and len({value.denominator for value in fractions}) <= _MOST_DENOMINATORS
    ):
        found = sum((fmpq(value.numerator, value.denominator) for value in fractions), fmpq(0))
        return Fraction(int(found.p), int(found.q))
    return values[0] if len(values) == 1 else lazily(reals.add, *values)


def _piece_total(vector: Vector, piece: Piece) -> Real:
    """The sum of one piece: exactly, as a geometric series, as Hurwitz zeta values, or else numerically.

    The piece covers start ≤ i < stop. A `Monomial` is factor·i^power·ratio^(i−1)·log(i+1)^logs.
    """
    start, stop, source = piece
    if isinstance(source, Constant):
        return source.value * int(stop - start) if source.value != 0 else Fraction(0)
    if isinstance(source, Tabulated):
        rows = slice(start - source.start, int(stop) - source.start)
        if source.values is None:
            return _binary_sum(source.rounded[rows])
        if source.total and stop - start == len(source.rounded):
            return source.total()
        return exact_sum([source.values[row] for row in range(rows.start, rows.stop)])
    if isinstance(source, Monomial) and source.logs == 0:
        if source.power == 0:
            beyond = reals.power(source.ratio, int(stop) - 1) if stop < math.inf else 0
            return source.factor * (reals.power(source.ratio, start - 1) - beyond) / (1 - source.ratio)
        if source.ratio == 1:
            if stop - start <= _FEW_POWERS:
                return exact_sum([source.exact(index) for index in range(start, int(stop))])
            beyond = _zeta(-source.power, int(stop)) if stop < math.inf else 0
            return source.factor * (_zeta(-source.power, start) - beyond)
    layout = Layout(stop - 1, {"entry": vector}, {"piece": Selection((Span(start, stop),))})

    def entry(sample: Sample) -> Ball:
        return sample.values["entry"] if sample.marks else 0  # only the piece's coordinates are marked

    return lazy_sum(layout, entry)


def _zeta(exponent: Real, start: int) -> Real:
    """∑_{i≥start} i^−exponent, up to a constant where that diverges."""
    if reals.compare(exponent, 1) == 0:
        return -lazily(arb.digamma, start)
    return lazily(reals.zeta, exponent, start)


def _binary_sum(values: Doubles) -> Fraction:
    """Add doubles without rounding: halves of the mantissas are added exponent by exponent.

    A half has at most 27 bits, so up to 2²⁶ of them add up exactly in the 53 bits of a double. The least
    double is 2⁻¹⁰⁷⁴, so adding 1074 turns every exponent into an index below 2100.
    """
    half_bits, least_exponent, exponent_count = 26, -1074, 2100
    upper, lower = np.zeros((2, exponent_count))
    for first in range(0, len(values), CHUNK):
        mantissas, exponents = np.frexp(values[first : first + CHUNK])
        mantissas *= 2.0**half_bits
        high = np.trunc(mantissas)
        low, exponents = mantissas - high, exponents - np.intp(least_exponent)
        upper += np.bincount(exponents, high, len(upper))
        lower += np.bincount(exponents, low, len(upper))
    parts = ((Fraction(upper[e]) + Fraction(lower[e])) * 2 ** int(e) for e in np.flatnonzero(upper))
    return Fraction(sum(parts), 1 << (half_bits - least_exponent))


def converges(term: Callable[[Ball], Ball]) -> bool:
    """Whether ∑ term(i) is finite, for a smooth term made of powers, exponentials and logarithms.

    Such a term is eventually monotone. The sum converges if i·log(i)·term(i) falls at least as a
    power of log i, since ∑ 1/(i·log(i)^(1 + δ)) does. This is a numerical test and no proof. It measures how
    much that product falls as log i doubles, at two places as far out as the term can be evaluated. A power
    of log i falls equally at both, whereas a slower decay, such as 1/log log i, falls less at the far one.
    """
    for places in _CONVERGENCE_PLACES:
        with precision(DOUBLE_BITS):
            # arb((m, t)) is m·2^t, so each height is i·log₂(i)·|term(i)| at i = 2^t.
            near, far = ([abs(term(arb((1, t)))) * arb((t, t)) for t in (log, 2 * log)] for log in places)
            if all(height < arb((1, -_VANISHED_BITS)) for height in far):
                return True
            if all(x.is_finite() and x.rel_accuracy_bits() > _RESCUED_BITS for x in (*near, *far)):
                near_fall, far_fall = ((first / second).log() for first, second in (near, far))
                return bool(far_fall > _LEAST_FALL and far_fall > _STEADY_FALL * near_fall)
    return False
