"""How a long smooth sum becomes a short one: the cells of a stretch, and the rules that weigh their points.

The first terms are listed one by one. The others are an integral in log i, cut into panels, and Gregory's
corrections at its ends turn that integral into the sum. adaptive.py and certified.py choose the cells.

A *stretch* is a range of indices on which the terms are smooth, and a *cell* is a `Listed` range or a
`Panel`. The *stencil* is the number of terms that an end correction reads.
"""

import math
from collections.abc import Iterator, Sequence
from fractions import Fraction
from functools import cache, lru_cache
from typing import Any, NamedTuple

import numpy as np
from flint import arb, arb_poly, ctx, fmpq, fmpq_poly, fmpq_series

from boundcalc.numerics.reals import Ball
from boundcalc.numerics.vectors import Points, Stretch


class Listed(NamedTuple):
    """The terms start ≤ i < stop, one by one."""

    start: int
    stop: int


class Panel(NamedTuple):
    """The integral from start to stop, by a rule of the given order in log i."""

    start: int
    stop: int
    order: int

    def middle(self) -> int:
        return math.isqrt(self.start * self.stop)

    def points(self, stretch: Stretch, nodes: Any) -> tuple[Points, Any]:
        """Where nodes on [−1, 1] fall, and the derivative of that map."""
        if nodes.dtype == object:
            half = (arb(self.stop - self.start) / self.start).log1p() / 2
            indices = np.array([(half * (node + 1)).exp() * self.start for node in nodes], dtype=object)
            return Points(stretch, 0, indices, whole=False), indices * half
        half = math.log1p((self.stop - self.start) / self.start) / 2
        offsets = float(self.start) * np.expm1(half * (nodes + 1))
        return Points(stretch, self.start, offsets, whole=False), (offsets + float(self.start)) * half


class End(NamedTuple):
    """Gregory's correction at the index `at`, where panels begin (step 1) or end (step −1).

    It is the sum minus the integral, as weights on the first few terms inside the panel; see `_gregory`.
    """

    at: int
    step: int

    def points(self, stretch: Stretch, order: int) -> Points:
        return Points(stretch, self.at, self.step * np.arange(order, dtype=float))

    def corrections(self, values: Any, weights: Any) -> Any:
        """The columns of `weights` applied to terms × points. The last index belongs to the next cell."""
        found = values @ weights
        if self.step < 0:
            found[:, 0] -= values[:, 0]
        return found


def ends(cells: Sequence[object]) -> Iterator[tuple[End, int]]:
    """Every place where a panel meets listed terms or the start of the stretch, with the panel's position."""
    for position, cell in enumerate(cells):
        if isinstance(cell, Panel):
            if position == 0 or isinstance(cells[position - 1], Listed):
                yield End(cell.start, 1), position
            if isinstance(cells[position + 1], Listed):
                yield End(cell.stop, -1), position


def stencil_order(digits: int) -> int:
    """How many terms an end correction uses for `digits`; it is even."""
    return 2 * (digits // 2 + 2) if digits > 15 else 10


def first_panel_at(digits: int) -> int:
    """Below this index a power of i bends too fast for the end correction."""
    return max(200, 12 * stencil_order(digits))


def longest_listed(stencil: int) -> int:
    """A panel of no more indices than this is added term by term."""
    return 4 * stencil + 60


def growing_cuts(start: int, stop: int) -> list[int]:
    """From start to stop, in steps that double in log i."""
    cuts, octaves = [start], 1
    while cuts[-1] << (octaves + 1) < stop:
        cuts.append(cuts[-1] << octaves)
        octaves *= 2
    return [*cuts, stop]


def clenshaw_curtis(order: int, in_balls: bool) -> tuple[Any, Any]:
    """Nodes on [−1, 1], and weights in columns: the integral, then the last three Chebyshev coefficients."""
    return _clenshaw_curtis(order, ctx.prec if in_balls else 0)


@lru_cache(maxsize=32)
def _clenshaw_curtis(order: int, bits: int) -> tuple[Any, Any]:
    steps = np.arange(order + 1)
    if bits:
        cosines = np.array([arb.cos_pi_fmpq(fmpq(j, order)) for j in range(2 * order)], dtype=object)
    else:
        cosines = np.cos(np.pi * np.arange(2 * order) / order)

    def coefficient(degree: int) -> Any:
        row = cosines[degree * steps % (2 * order)] * (2 if 0 < degree < order else 1) / order
        row[[0, -1]] /= 2
        return row

    integral = sum(coefficient(degree) * 2 / (1 - degree**2) for degree in range(0, order + 1, 2))
    return -cosines[: order + 1], np.stack([integral, *map(coefficient, range(order - 2, order + 1))], axis=1)


@lru_cache(maxsize=32)
def gauss_legendre(count: int, _bits: int) -> tuple[Any, Any]:
    """Nodes and weights on [−1, 1] as balls, for an even count."""
    half = [arb.legendre_p_root(count, k, weight=True) for k in range(count // 2)]
    nodes, weights = np.array(half + [(-x, w) for x, w in half], dtype=object).T
    return nodes, weights


@cache
def _gregory(order: int) -> list[Fraction]:
    """Gregory's coefficients g, with ∑_{i≥0} f(i) = ∫₀^∞ f + ∑_k g_k Δ^k f(0) for the forward difference Δ.

    They are the Taylor coefficients of 1/log(1 + x) − 1/x.
    """
    cap, ctx.cap = ctx.cap, order + 1
    try:
        series = (1 / fmpq_series([fmpq((-1) ** k, k + 1) for k in range(order + 1)])).coeffs()
    finally:
        ctx.cap = cap
    return [Fraction(int(term.p), int(term.q)) for term in series[1:]]


def end_correction(order: int, in_balls: bool) -> Any:
    """Weights on f(0), …, f(order−1), in columns: Gregory's correction, then its last two terms."""
    return _end_correction(order, ctx.prec if in_balls else 0)


@lru_cache(maxsize=32)
def _end_correction(order: int, bits: int) -> Any:
    series = [fmpq(term.numerator, term.denominator) for term in _gregory(order)]
    columns = [fmpq_poly(series)(fmpq_poly([-1, 1])).coeffs()]
    for k in (order - 2, order - 1):
        columns.append([series[k] * (-1) ** (k + j) * math.comb(k, j) for j in range(order)])
    convert = arb if bits else lambda x: int(x.p) / int(x.q)
    return np.array([[convert(x) for x in column] for column in columns], dtype=object if bits else float).T


@cache
def end_correction_constant(order: int) -> Ball:
    """W such that Gregory's correction is within W·M/(ρ − order)^order of Euler–Maclaurin's.

    Here |f| ≤ M on the disc of radius ρ ≥ 2·order about the end. Both corrections agree on the
    interpolating polynomial, and by Hermite's formula the rest of f is x(x−1)…(x−order+1) times a
    function whose j-th Taylor coefficient is at most M/((ρ − order)^order ρ^j).
    """
    rising = arb_poly.from_roots([-j for j in range(order)]).coeffs()
    total = coefficient = arb(0)
    for degree in range(order):
        coefficient = coefficient / order + rising[degree]
        total += coefficient * abs(arb.bernoulli(degree + 1)) / (degree + 1)
    return total.upper()
