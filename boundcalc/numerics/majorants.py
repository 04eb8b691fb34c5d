"""Proved bounds on a term over a set of complex indices, from which certified.py bounds its errors.

A *term* is a summand of the risk, as a function of the index i. The error of replacing its sum by an integral
depends on how large it gets at complex i near the real axis. To bound that, the term's formula is run on
`Majorant`s in place of numbers, as in interval arithmetic. N is a count Bin(n, p), or a sum of such counts.
"""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from typing import NamedTuple

from flint import arb

from boundcalc.numerics.arithmetic import Arithmetic, Count, Scalar
from boundcalc.numerics.reals import Ball, Real, ball

_ANY_ANGLE = 4  # above π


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
        if not left > 0:
            raise UnboundedError
        return cls(left, (right * right + height * height).sqrt(), (height / left).atan(), left, height)

    @classmethod
    def sector(cls, nearest: Ball, farthest: Ball, angle: Ball) -> "Region":
        left = nearest * angle.cos() if angle < 1.5 else -farthest
        return cls(nearest, farthest, angle, left, farthest * angle.min(1))


class Ray(NamedTuple):
    """The real indices from `start` on."""

    start: int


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
        low, angle = (
            ((self.low + other.low) * angle.cos(), angle) if angle < 1.57 else (arb(0), arb(_ANY_ANGLE))
        )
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
    """The size of a constant, as a Majorant."""
    if isinstance(value, Majorant):
        return value
    size = abs(ball(value))
    return Majorant.of(size, size, 0)


class MajorantArithmetic(Arithmetic):
    """Majorants of the expectations. Each is a polynomial in p and rational in the shift, so analytic."""

    def number(self, value: Real | int) -> Majorant:
        return lift(value)

    def share(self, part: Majorant, rest: Majorant) -> Scalar:
        """part/(part + rest). For non-negative values it lies in [0, 1], even if both may be near 0."""
        if part.angle.is_zero() and rest.angle.is_zero() and part.low.is_zero():
            return Majorant.of(0, 1, 0)
        return super().share(part, rest)

    def chance(self, count: Count, hits: int) -> Scalar:
        if hits > count.trials:
            return lift(0)
        misses = Majorant.of(0, _largest_miss(count.p, count.trials - hits))
        return misses * count.p**hits * math.comb(count.trials, hits) if hits else misses

    def at_least(self, count: Count, hits: int) -> Scalar:
        # P(N ≥ m) = m·C(n, m) ∫₀^p t^(m−1) (1 − t)^(n−m) dt
        return _growth([count]) * count.p**hits * math.comb(count.trials, hits)

    def mean_inverse(self, counts: Sequence[Count], shift: Scalar, power: int) -> Scalar:
        """|E[f(N); N > 0]| ≤ growth·∑ n·|p|/(1 + Re shift)^power, for f(k) = (k + shift)^−power.

        The expectation is ∑ n·p·E g(N′), where g(k) = f(k + 1)/(k + 1) and N′ has one trial fewer. Write
        g(k) = ∫ e^(−uk)·h(u) du. Then E e^(−uN′) = Π (1 − s·p)^m for s = 1 − e^(−u), which `_growth` bounds.
        |h| is at most the h of the shift's real part, whose integral is its g(0).
        """
        shift = lift(shift)
        nearest = 1 + (shift.low * shift.angle.cos() if shift.angle < 1.57 else -shift.largest)
        if not nearest > 0:
            raise UnboundedError
        mean = sum(count.p * count.trials for count in counts)
        return _growth(counts) * mean * Majorant.of(0, 1 / nearest**power)


def _largest_miss(p: Majorant, exponent: int) -> Ball:
    """A bound on |1 − p|^exponent.

    |1 − p|² = 1 + |p|·(|p| − 2 cos arg p) is convex in |p|, so it is largest at an end of the range of |p|.
    """
    cosine = p.angle.cos() if p.angle < 3 else arb(-1)
    excess = max((size * (size - 2 * cosine)).upper() for size in (p.low, p.largest))
    if not excess > -1:
        return arb(0 if exponent else 1)
    return (excess.log1p() * exponent / 2).exp()


def _growth(counts: Sequence[Count]) -> Majorant:
    """A bound on Π |1 − s·p|^m for 0 ≤ s ≤ 1 and m ≤ trials. By convexity, s = 0 or 1 is the worst."""
    return Majorant.of(0, math.prod(_largest_miss(count.p, count.trials).max(1) for count in counts))
