"""Long sums with a proved error, which `--digits` asks for, and the bounds on a term that the proof needs.

A *term* f(i) is coordinate i's share of a risk, and a *stretch* is a range of indices on which the terms are
analytic functions of i. A stretch is cut into *cells*. A `Listed` cell is added term by term. A `Panel` is an
integral, and Gregory's corrections at its ends, each of which reads a *stencil* of m terms, turn it into a
sum (quadrature.py). All numbers are *balls*, that is, midpoints with a proved radius.

That leaves four errors: the Gauss–Legendre rule's, Euler–Maclaurin's remainder, the difference between
Gregory's corrections and Euler–Maclaurin's, and the tail of an infinite sum. Each follows from a bound on |f|
over a set of indices, which are complex for the first three. Such a bound is a `Majorant`. It is found by
running the term's own formula on majorants in place of numbers, as in interval arithmetic.
"""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from functools import cache, lru_cache
from itertools import pairwise
from typing import Any, NamedTuple

import numpy as np
from flint import arb, arb_poly, ctx

from boundcalc.numerics.arithmetic import Arithmetic, Count, Sample, Scalar
from boundcalc.numerics.quadrature import (
    Evaluate,
    Listed,
    Panel,
    end_correction,
    ends,
    first_panel_at,
    growing_cuts,
    longest_listed,
    stencil_order,
)
from boundcalc.numerics.reals import Ball, Real, ball, precision
from boundcalc.numerics.sources import Constant, Monomial, Moved, Scaled, Source
from boundcalc.numerics.vectors import Layout, Stretch, Term

_PLANNING_BITS = 128  # error bounds need few digits, whatever the sum needs
_ELLIPSES = (1.5, 2.5, 4.5, 10, 40)  # the sizes ρ that `_best_rule` tries
_MOST_POINTS = 1_000_000  # past this or either of the next limits, the search for a proof is given up
_MOST_REGIONS = 20_000  # on which the terms are bounded
_MOST_OCTAVES = 200_000  # doublings of the index at which an infinite sum is cut
_FIRST_PANEL_IN_STENCILS = 5  # about the least index at which `_summation_errors` can be small enough
_SPARE_NODES = 30  # a panel that needs this many more nodes than digits is halved instead

_ANY_ANGLE = 4  # above π, so it bounds every |arg f|
_ACUTE = 1.57  # below π/2, so a smaller angle has a positive cosine
_WIDE_ANGLE = 2  # a region with a larger angle comes from a panel of many octaves


class UnboundedError(Exception):
    """No finite bound was found on this region."""


class Region(NamedTuple):
    """Indices z with nearest ≤ |z| ≤ farthest, |arg z| ≤ angle, Re z ≥ left and |Im z| ≤ height."""

    nearest: Ball
    farthest: Ball
    angle: Ball
    left: Ball
    height: Ball

    @classmethod
    def box(cls, left: Ball, right: Ball, height: Ball) -> "Region":
        """A region that holds left ≤ Re z ≤ right, |Im z| ≤ height."""
        if not left > 0:
            raise UnboundedError
        return cls(left, (right * right + height * height).sqrt(), (height / left).atan(), left, height)

    @classmethod
    def sector(cls, nearest: Ball, farthest: Ball, angle: Ball) -> "Region":
        """A region that holds nearest ≤ |z| ≤ farthest, |arg z| ≤ angle."""
        left = nearest * angle.cos() if angle < 1.5 else -farthest
        return cls(nearest, farthest, angle, left, farthest * angle.min(1))


class Ray(NamedTuple):
    """The real indices from `start` on."""

    start: int


class _Rule(NamedTuple):
    """A Gauss–Legendre rule for one panel, with a bound on its error for each term."""

    nodes: int
    errors: list[Ball]


class CertifiedPlan:
    """How to sum one stretch: its `cells`, and a bound on the error of each term's sum in `errors`.

    The `layout` has the vectors that the terms read. Each cell may err by 10^−(digits + 2) times `sizes`,
    which are rough values of the sums. Raises UnboundedError if no such cells are found.
    """

    def __init__(
        self, layout: Layout, terms: Sequence[Term], stretch: Stretch, sizes: Sequence[Ball], digits: int
    ) -> None:
        self.layout, self.terms, self.stretch, self.digits = layout, terms, stretch, digits
        self.stencil = stencil_order(digits)
        self.cells: list[Listed | Panel] = []
        self.points = self.regions_tried = 0
        with precision(_PLANNING_BITS):
            self.allowed = [(size * arb(10) ** -(digits + 2)).mid() for size in sizes]
            self.errors = [arb(0)] * len(sizes)
            stop = (int(stretch.stop) if stretch.stop < math.inf else self._cut_tail()) - 1
            first = min(max(stretch.start, first_panel_at(0), _FIRST_PANEL_IN_STENCILS * self.stencil), stop)
            self._list(stretch.start, first)
            for start, end in pairwise(growing_cuts(first, stop)):
                self._cover(start, end)
            self._list(stop, stop + 1)

    def _accept(self, errors: Sequence[Ball]) -> None:
        self.errors = [(old + new).upper() for old, new in zip(self.errors, errors, strict=True)]

    def _small(self, errors: Sequence[Ball]) -> bool:
        return all(error <= limit for error, limit in zip(errors, self.allowed, strict=True))

    def _bounds(self, region: Region | Ray) -> "list[Majorant] | None":
        """The terms' majorants, or None if this region has none, as when it holds a pole."""
        self.regions_tried += 1
        if self.regions_tried > _MOST_REGIONS or self.points > _MOST_POINTS:
            raise UnboundedError
        try:
            return majorants(self.layout, self.terms, self.stretch, region)
        except UnboundedError:
            return None

    def _cut_tail(self) -> int:
        """An index r from which the rest of an infinite sum is negligible.

        If |f(i)| ≤ M·(i/r)^−s with s > 1, then ∑_{i≥r} |f(i)| ≤ M·(1 + r/(s − 1)).
        """
        octaves = 1
        while octaves < _MOST_OCTAVES:
            start = self.stretch.start << octaves
            bounds = self._bounds(Ray(start))
            if bounds and all(b.high.is_zero() or b.decay > 1 for b in bounds):
                errors = [
                    b.high if b.high.is_zero() else b.high * (1 + start / (b.decay - 1)) for b in bounds
                ]
                if self._small(errors):
                    self._accept(errors)
                    return start
            octaves += 1 + octaves // 4
        raise UnboundedError

    def _list(self, start: int, stop: int) -> None:
        if start < stop:
            self.cells.append(Listed(start, stop))
            self.points += stop - start

    def _cover(self, start: int, stop: int) -> None:
        """Cover start ≤ i < stop, halving panels in log i until their errors are small or they are short."""
        waiting = [(start, stop)]
        while waiting:
            panel = Panel(*waiting.pop(), order=0)
            if panel.stop - panel.start <= longest_listed(self.stencil):
                self._list(panel.start, panel.stop)
            elif (summation := self._summation_errors(panel)) and (rule := self._best_rule(panel)):
                self._accept(summation)
                self._accept(rule.errors)
                self.cells.append(panel._replace(order=rule.nodes))
                self.points += rule.nodes
            else:
                waiting += [(panel.middle(), panel.stop), (panel.start, panel.middle())]

    def _summation_errors(self, panel: Panel) -> list[Ball] | None:
        """Bounds on the sum minus the corrected integral over a panel, or None if they are too large.

        Let |f| ≤ M within a distance ρ of the panel. By Cauchy's estimate, Euler–Maclaurin's remainder of
        order m is at most 4·M·m!/(2πρ)^m for each index. `_end_constant` covers the two ends.
        A large ρ is best unless M grows with it, so ρ starts just short of the pole at 0, and then shrinks.
        """
        order, radius = self.stencil, panel.start * 15 // 16
        while radius >= 2 * order:
            around = Region.box(arb(panel.start - radius), arb(panel.stop + radius), arb(radius))
            if bounds := self._bounds(around):
                per_index = 4 * arb.fac_ui(order) / (2 * arb.pi() * radius) ** order
                per_end = _end_constant(order) / arb(radius - order) ** order
                factor = per_index * (panel.stop - panel.start) + 2 * per_end
                errors = [bound.largest * factor for bound in bounds]
                if self._small(errors):
                    return errors
            radius = min(radius // 2, math.isqrt(radius) << 16)  # a vast radius shrinks in fewer steps
        return None

    def _best_rule(self, panel: Panel) -> _Rule | None:
        """The rule with the fewest nodes whose errors are allowed; None if it needs too many.

        A Bernstein ellipse in log i has its foci at the panel's ends, and half-axes that sum to ρ times
        half its length. A larger ρ needs fewer nodes, but has a larger bound M on the integrand.
        """
        centre = (arb(panel.start) * panel.stop).log() / 2
        half = (arb(panel.stop - panel.start) / panel.start).log1p() / 2
        best: _Rule | None = None
        for rho in map(arb, _ELLIPSES):
            wide, high = half * (rho + 1 / rho) / 2, half * (rho - 1 / rho) / 2
            region = Region.sector((centre - wide).exp(), (centre + wide).exp(), high)
            if not (bounds := self._bounds(region)):
                break
            # n nodes err by at most (64/15)·M·ρ^(2−2n)/(ρ² − 1) on [−1, 1], where M bounds the integrand on
            # the ellipse. In log i, the integrand is the term times i, and |i| ≤ nearest·e^(2·wide).
            heights = [b.high * region.nearest * (2 * wide * (1 - b.decay)).exp().max(1) for b in bounds]
            scales = [height * half * 64 / 15 / (1 - rho**-2) for height in heights]
            excess = [
                (s / limit).log() for s, limit in zip(scales, self.allowed, strict=True) if not s.is_zero()
            ]
            needed = max((float(log / rho.log()) / 2 for log in excess), default=0.0)
            if all(log.is_finite() for log in excess) and needed <= self.digits + _SPARE_NODES:
                nodes = self._size_of_rule(needed)
                if best is None or nodes < best.nodes:
                    best = _Rule(nodes, [scale * rho ** (-2 * nodes) for scale in scales])
        return best

    def _size_of_rule(self, needed: float) -> int:
        """An even number of nodes that is enough. Each size needs its own Legendre roots, so few are used."""
        in_use = (cell.order for cell in self.cells if isinstance(cell, Panel))
        return min((size for size in in_use if needed <= size <= 2 * needed), default=_rounded_up(needed))

    def cells_total(self, evaluate: Evaluate) -> Any:
        """The listed terms and the integrals, without their errors, at the precision in force."""
        total: Any = 0
        for cell in self.cells:
            if isinstance(cell, Listed):
                total += sum(evaluate([points])[0].sum(axis=1) for points in self.stretch.chunks(*cell))
            else:
                nodes, weights = _gauss_legendre(cell.order, ctx.prec)
                points, slope = cell.points(self.stretch, nodes)
                total += evaluate([points])[0] @ (weights * slope)
        return total

    def end_corrections(self, evaluate: Evaluate) -> Any:
        """What turns the integrals into sums. It cancels, and so needs more precision than the cells."""
        total: Any = 0
        for end, _ in ends(self.cells):
            values = evaluate([end.points(self.stretch, self.stencil)])[0]
            total += end.corrections(values, end_correction(self.stencil, in_balls=True)[:, :1])[:, 0]
        return total


def _rounded_up(nodes: float) -> int:
    """`nodes` rounded up to an even size, on a ladder whose steps are about a quarter."""
    size = 4
    while size < nodes:
        size += 2 * (1 + size // 7)
    return size


@lru_cache(maxsize=32)
def _gauss_legendre(count: int, _bits: int) -> tuple[Any, Any]:
    """Nodes and weights on [−1, 1] as balls, for an even count."""
    half = [arb.legendre_p_root(count, k, weight=True) for k in range(count // 2)]
    nodes, weights = np.array(half + [(-x, w) for x, w in half], dtype=object).T
    return nodes, weights


@cache
def _end_constant(order: int) -> Ball:
    """W such that Gregory's correction is within W·M/(ρ − order)^order of Euler–Maclaurin's.

    Here |f| ≤ M on the disc of radius ρ ≥ 2·order about the end. Both corrections agree on the
    interpolating polynomial, and by Hermite's formula the rest of f is x(x−1)…(x−order+1) times a
    function whose j-th Taylor coefficient is at most M/((ρ − order)^order ρ^j). That rest is 0 on the
    stencil, so only Euler–Maclaurin sees it, and weighs its x^d by Bernoulli's B_(d+1)/(d + 1).
    """
    rising = arb_poly.from_roots([-j for j in range(order)]).coeffs()
    total = coefficient = arb(0)
    for degree in range(order):
        coefficient = coefficient / order + rising[degree]
        total += coefficient * abs(arb.bernoulli(degree + 1)) / (degree + 1)
    return total.upper()


@dataclass(eq=False, repr=False, slots=True)
class Majorant:
    """Bounds on a function f over a set of indices z, of which the nearest to 0 has |z| = r.

    low ≤ |f(z)| ≤ high·(|z|/r)^−decay, and |arg f(z)| ≤ angle.
    """

    low: Ball
    high: Ball
    angle: Ball
    decay: Ball

    @classmethod
    def of(cls, low: Ball, high: Ball, angle: Ball = _ANY_ANGLE, decay: Ball = 0) -> "Majorant":
        """Round the four outwards, so that comparisons between them are always decided."""
        low, high = arb(low).lower(), arb(high).upper()
        if not high.is_finite():
            raise UnboundedError
        return cls(low if low > 0 else arb(0), high, arb(angle).upper(), arb(decay).lower())

    @property
    def largest(self) -> Ball:
        """A bound on |f| that holds at every index of the set."""
        if self.decay < 0:
            raise UnboundedError
        return self.high

    def __add__(self, other: "Majorant | int") -> "Majorant":
        """|f + g| ≤ |f| + |g|. There is a lower bound in two cases.

        If both lie within an angle θ < π/2 of the real axis, |f + g| ≥ (|f| + |g|)·cos θ. If one is always
        the larger, |f + g| ≥ |f| − |g|, and the smaller turns it by at most arcsin(|g|/|f|).
        """
        other = lift(other)
        if self.high.is_zero() or other.high.is_zero():
            return other if self.high.is_zero() else self
        angle, decay = max(self.angle, other.angle), min(self.decay, other.decay)
        if angle < _ACUTE:
            low = (self.low + other.low) * angle.cos()
        else:
            low, angle = arb(0), arb(_ANY_ANGLE)
        for large, small in ((self, other), (other, self)):
            if decay >= 0 and large.low > small.high:
                low = max(low.lower(), (large.low - small.high).lower())
                # arcsin x ≤ 1.6·x
                angle = min(angle, (large.angle + 1.6 * small.high / large.low).upper())
        return Majorant.of(low, self.high + other.high, angle, decay)

    def __sub__(self, other: "Majorant | int") -> "Majorant":
        """|f − g| ≤ |f| + |g|. The two may cancel, so the lower bound and the angle are lost."""
        total = self + other
        return Majorant.of(0, total.high, decay=total.decay)

    def __mul__(self, other: "Majorant | int") -> "Majorant":
        other = lift(other)
        return Majorant.of(
            self.low * other.low, self.high * other.high, self.angle + other.angle, self.decay + other.decay
        )

    def __truediv__(self, other: "Majorant | int") -> "Majorant":
        return self * (1 / lift(other))

    def __rtruediv__(self, other: int) -> "Majorant":
        return Majorant.of(1 / self.high if self.decay >= 0 else 0, 1 / self.low, self.angle) * other

    def __pow__(self, exponent: int) -> "Majorant":
        return self if exponent == 1 else self * self ** (exponent - 1)

    __radd__ = __add__
    __rmul__ = __mul__


def lift(value: Majorant | Real | int) -> Majorant:
    """The size of a constant, as a Majorant. The sign is dropped.

    A risk never divides by a sum of mixed signs (`Arithmetic.net`), so it needs no lower bound there.
    A user's statement may, and `MajorantOperations` keeps its signs.
    """
    if isinstance(value, Majorant):
        return value
    size = abs(ball(value))
    return Majorant.of(size, size, 0)


def majorants(
    layout: Layout, terms: Sequence[Term], stretch: Stretch, region: Region | Ray
) -> list[Majorant]:
    """Bounds on the terms, continued from a smooth stretch to a region. May raise UnboundedError."""
    values = {name: _entries_bound(source, region) for name, source in stretch.sources.items()}
    view = layout.view(Sample(MajorantArithmetic(), values, dict.fromkeys(values), stretch.marks))
    return [lift(term(view)) for term in terms]


def _entries_bound(source: Source, region: Region | Ray) -> Majorant:
    """A bound on a vector's entries, where `source` is the formula that gives them."""
    match source:
        case Constant():
            return lift(source.value)
        case Monomial(logs=0):
            return _monomial_bound(source, region)
        case Scaled():
            return _entries_bound(source.source, region) * lift(source.factor)
        case Moved() if isinstance(region, Region):  # entry i is the inner source's entry shift ± i
            left, right = (source.shift + source.step * end for end in (region.left, region.farthest))
            if source.step < 0:
                left, right = right, left
            bound = _entries_bound(source.source, Region.box(left, right, region.height))
            return Majorant.of(bound.low, bound.largest, bound.angle)  # its decay was in the other index
    raise UnboundedError


def _monomial_bound(source: Monomial, region: Region | Ray) -> Majorant:
    """A bound on factor·z^power·ratio^(z − 1), whose angle is power·arg z + Im z·log ratio.

    Its size is |factor|·|z|^power·ratio^(Re z − 1). Each part is monotone in |z| or in Re z, so it lies
    between its values at the region's ends. The power may instead be kept exactly, as a decay of −power.
    Both upper bounds hold on any region, so the choice between them affects only the sharpness.
    """
    power, rate = ball(source.power), ball(source.log_ratio)
    if isinstance(region, Ray):
        if not rate <= 0:
            raise UnboundedError
        # ratio^(i − start) ≤ (i/start)^(rate·start), as i − start ≥ start·log(i/start)
        first, decay = abs(source.at(arb(region.start))), -power - rate * region.start
        return Majorant.of(first if rate.is_zero() and power >= 0 else 0, first, 0, decay)
    powers = (region.nearest**power, region.farthest**power)
    ratios = (((region.left - 1) * rate).exp(), ((region.farthest - 1) * rate).exp())
    low, high = arb.min(*powers) * arb.min(*ratios), arb.max(*powers) * arb.max(*ratios)
    angle = abs(power) * region.angle + abs(rate) * region.height
    # Over many octaves a growing power is best bounded by itself. Over few, a plain bound is of more use.
    decay = -power if power < 0 or region.angle > _WIDE_ANGLE else 0
    if not arb(decay).is_zero():
        high = powers[0] * arb.max(*ratios)
    return Majorant.of(low, high, angle, decay) * lift(source.factor)


class MajorantArithmetic(Arithmetic):
    """Majorants of the expectations that terms are made of, over a count N ~ Bin(n, p) or a sum of counts.

    Each is a polynomial in p and rational in the shift, so it is analytic and makes sense at complex p.
    """

    def number(self, value: Real | int) -> Majorant:
        return lift(value)

    def share(self, part: Majorant, rest: Majorant) -> Scalar:
        """part/(part + rest). For non-negative values it lies in [0, 1], even if both may be near 0."""
        if part.angle.is_zero() and rest.angle.is_zero() and part.low.is_zero():
            return Majorant.of(0, 1, 0)
        return super().share(part, rest)

    def chance(self, count: Count, hits: int) -> Scalar:
        """P(N = m) = C(n, m)·p^m·(1 − p)^(n−m), for m hits."""
        if hits > count.trials:
            return lift(0)
        misses = Majorant.of(0, _largest_miss(count.p, count.trials - hits))
        return misses * count.p**hits * math.comb(count.trials, hits) if hits else misses

    def at_least(self, count: Count, hits: int) -> Scalar:
        """P(N ≥ m) = m·C(n, m) ∫₀^p t^(m−1) (1 − t)^(n−m) dt, and `_growth` bounds the last factor."""
        return _growth([count]) * count.p**hits * math.comb(count.trials, hits)

    def mean_inverse(self, counts: Sequence[Count], shift: Scalar, power: int) -> Scalar:
        """|E[f(N); N > 0]| ≤ growth·∑ n·|p|/(1 + Re shift)^power, for f(k) = (k + shift)^−power.

        The expectation is ∑ n·p·E g(N′), where g(k) = f(k + 1)/(k + 1) and N′ has one trial fewer. Write
        g(k) = ∫ e^(−uk)·h(u) du. Then E e^(−uN′) = Π (1 − s·p)^m for s = 1 − e^(−u), which `_growth` bounds.
        |h| is at most the h of the shift's real part, whose integral is its g(0).
        """
        shift = lift(shift)
        nearest = 1 + (shift.low * shift.angle.cos() if shift.angle < _ACUTE else -shift.largest)
        if not nearest > 0:
            raise UnboundedError
        mean = sum(count.p * count.trials for count in counts)
        return _growth(counts) * mean * Majorant.of(0, 1 / nearest**power)


def _largest_miss(p: Majorant, exponent: int) -> Ball:
    """A bound on |1 − p|^exponent.

    |1 − p|² = 1 + |p|·(|p| − 2 cos arg p) is convex in |p|, so it is largest at an end of the range of |p|.
    """
    cosine = p.angle.cos() if p.angle < 3 else arb(-1)  # the cosine falls only up to π
    excess = max((size * (size - 2 * cosine)).upper() for size in (p.low, p.largest))
    if not excess > -1:
        return arb(0 if exponent else 1)
    return (excess.log1p() * exponent / 2).exp()


def _growth(counts: Sequence[Count]) -> Majorant:
    """A bound on Π |1 − s·p|^m for 0 ≤ s ≤ 1 and m ≤ trials. By convexity, s = 0 or 1 is the worst."""
    return Majorant.of(0, math.prod(_largest_miss(count.p, count.trials).max(1) for count in counts))
