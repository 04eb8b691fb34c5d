"""Nodes and weights for integrals, and the end corrections that turn an integral into a sum."""

from fractions import Fraction
from functools import cache, lru_cache
from math import comb
from typing import Any

import numpy as np
from flint import arb, arb_poly, ctx, fmpq, fmpq_poly, fmpq_series

from boundcalc.numerics.reals import Ball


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
    """Gregory's coefficients g, with Σ_{i≥0} f(i) = ∫₀^∞ f + Σ_k g_k Δ^k f(0) for the forward difference Δ.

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
        columns.append([series[k] * (-1) ** (k + j) * comb(k, j) for j in range(order)])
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
