"""The exact sum of a non-negative vector, and whether an infinite sum converges.

Each piece of the vector is summed by itself: a table in fractions, a geometric series in closed form, and a
power law by Hurwitz's zeta function. Any other formula is summed numerically, and its total is an estimate.
"""

import math
from collections.abc import Callable
from fractions import Fraction

import numpy as np
from flint import arb, fmpq

from boundcalc.numerics import reals
from boundcalc.numerics.arithmetic import Sample
from boundcalc.numerics.doubles import Doubles
from boundcalc.numerics.reals import DOUBLE_BITS, Ball, Real, lazily, precision
from boundcalc.numerics.sources import Constant, Monomial, Tabulated
from boundcalc.numerics.sums import lazy_sum, sum_terms
from boundcalc.numerics.vectors import CHUNK, Layout, Piece, Selection, Span, Vector

_PROVED_DIGITS = 20  # digits to which a sum is certified, to tell it from 1
_EXACTLY_SUMMED = 2000  # more unlike denominators than this make the fraction unwieldy


def total(vector: Vector) -> Real:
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
    if len(fractions) == len(values) and len({value.denominator for value in fractions}) <= _EXACTLY_SUMMED:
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
            if stop - start <= 50:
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
    upper, lower = np.zeros((2, 2100))
    for first in range(0, len(values), CHUNK):
        mantissas, exponents = np.frexp(values[first : first + CHUNK])
        mantissas *= 2.0**26
        high = np.trunc(mantissas)
        low, exponents = mantissas - high, exponents + np.intp(1074)
        upper += np.bincount(exponents, high, len(upper))
        lower += np.bincount(exponents, low, len(upper))
    parts = ((Fraction(upper[e]) + Fraction(lower[e])) * 2 ** int(e) for e in np.flatnonzero(upper))
    return Fraction(sum(parts), 1 << (1074 + 26))


def converges(term: Callable[[Ball], Ball]) -> bool:
    """Whether ∑ term(i) is finite, for a smooth term made of powers, exponentials and logarithms.

    Such a term is eventually monotone. The sum converges if i·log(i)·term(i) falls at least as a
    power of log i, since ∑ 1/(i·log(i)^(1 + δ)) does. This is a numerical test and no proof. It measures how
    much that product falls as log i doubles, at two places as far out as the term can be evaluated. A power
    of log i falls equally at both, whereas a slower decay, such as 1/log log i, falls less at the far one.
    """
    for octaves in (2**200, 2**12, 2**9, 2**6):
        with precision(DOUBLE_BITS):
            logs = (math.isqrt(octaves) if octaves > 2**12 else octaves // 4, octaves)
            # arb((m, t)) is m·2^t, so each height is i·log₂(i)·|term(i)| at i = 2^t.
            steps = [[abs(term(arb((1, t)))) * arb((t, t)) for t in (log, 2 * log)] for log in logs]
            if all(height < arb((1, -(2**20))) for height in steps[1]):
                return True
            if all(
                height.is_finite() and height.rel_accuracy_bits() > 40 for step in steps for height in step
            ):
                near, far = ((first / second).log() for first, second in steps)
                return bool(far > 1e-9 and far > 0.9 * near)
    return False
