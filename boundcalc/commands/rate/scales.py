"""The parts into which a sum over the index i is divided as n → ∞, and what each part adds to it.

A *scale* is the indices i ≍ X(n) around which the summand changes its behaviour. A *zone* is the indices well
between two scales. For μ = 1/i² the scales are i ≍ 1 and i ≍ √n, where nμ ≍ 1, and the zones are 1 ≪ i ≪ √n
and i ≫ √n.

In a zone the summand is a single term factor·order(n)·shape(i), with the shape e^(ρi)·i^a·log(i)^b, and
`Zone.integral` sums it in closed form. At a scale several terms matter at once, and `Quadrature` finds their
constant numerically. The code calls ρ, a and b the `rate`, the `power` and the `logs`. A shape's fourth
exponent, of log log i, is 0.

A `Leading` is such a term, and a `Series` is a function of n with several terms. The *trend* of a term is 1,
0 or −1 as it tends to ∞, is of order 1, or tends to 0.
"""

import math
import operator
from collections.abc import Callable, Sequence
from dataclasses import replace
from typing import Any, NamedTuple

import numpy as np

from boundcalc.commands.rate.leading_terms import (
    UNKNOWN,
    Leading,
    Limit,
    exp_of_minus,
    leading,
    leading_exp,
    leading_log,
)
from boundcalc.commands.rate.series import (
    INDEX,
    LOG,
    LOG_INDEX,
    ONE,
    Monomial,
    Order,
    Series,
    Underivable,
    combined,
    sign,
)
from boundcalc.numerics.doubles import Doubles
from boundcalc.numerics.reals import to_float


class Scale(NamedTuple):
    """The indices i = x·X(n), where X is the order of `position` and x is near its factor.

    With a geometric sequence r^i, a few single steps around some i = O(log n) can decide a sum. Such a scale
    is *narrow*. Its constant is left UNKNOWN, since it may oscillate with n.
    """

    position: Leading
    narrow_at: Series | None = None
    """The index of a narrow scale, to within O(1). It is None for any other scale."""

    @staticmethod
    def of(index: Series, geometric: bool) -> "Scale":
        """The scale around an index. `geometric` says whether some vector has a factor r^i."""
        position = leading(index)
        return Scale(position, index if geometric and position.trend and _is_early(position) else None)

    @property
    def is_fixed(self) -> bool:
        """Whether its indices stay put as n grows."""
        return not self.position.trend

    @property
    def log(self) -> Any:
        """The leading term of log i."""
        return Leading(UNKNOWN) if self.is_fixed else leading_log(self.position.order)

    def at(self, term: Leading, x: Any = None) -> Any:
        """A term in i and n, as a term in n alone at i = x·X. By default x is the scale's own factor."""
        value = Leading(term.factor, term.order, negative=term.negative)
        if term.shape is ONE:
            return value
        index = self.position if x is None else Leading(x, self.position.order)
        rate, power, logs, _ = term.shape.exponents
        value *= index**power
        if sign(logs):
            # At a fixed scale only the order is asked for, and log(1 + i) keeps it from vanishing at i = 1.
            value *= (Leading(np.log1p(index.factor)) if self.is_fixed else self.log) ** logs
        if not sign(rate):
            return value
        if self.is_fixed:
            geometric = Leading(np.exp(to_float(rate) * index.factor))
        elif self.narrow_at:
            geometric = replace(leading_exp(self.narrow_at * rate), factor=UNKNOWN)
        else:
            geometric = exp_of_minus(index) ** -rate
        if geometric.little_o:
            raise Underivable("a geometric sequence is cut where it is no power of n")
        return value * geometric


def _is_early(position: Leading) -> bool:
    """Whether the index is O(log n), so that r^i has not yet fallen below every power of n."""
    return position.order.versus(LOG) <= 0


class Crossing(Exception):
    """Two terms change places inside a zone, which must be cut at this scale."""

    def __init__(self, scale: Scale) -> None:
        self.scale = scale


class Zone(NamedTuple):
    """The indices well beyond `left` and well before `right`, which is None at infinity."""

    left: Scale
    right: Scale | None
    geometric: bool
    """Whether some vector has a factor r^i."""

    def limit_of(self, ratio: Leading) -> Limit:
        """The trend in the zone of a ratio of two terms, and whether it is uniform over the zone.

        The ratio is one monomial, so its trends at the two ends decide. If they are opposite, Crossing is
        raised. If it is of order 1 at one end, the other end gives the trend. That is not uniform if the
        ratio stays of order 1 well into the zone, as log(i)/log(n) does from i = n back to i = √n.
        """
        if not ratio.shape.trend:
            return Limit(ratio.order.trend)
        rate, power, _, _ = ratio.shape.exponents
        before = self.left.at(ratio).trend
        after = self.right.at(ratio).trend if self.right else ratio.shape.trend
        if before * after < 0:
            raise Crossing(self._geometric_crossing(ratio) if sign(rate) else self._power_crossing(ratio))
        # A logarithm hardly moves across a zone, nor does a power across the steps near a narrow end.
        balanced = [end for end, trend in ((self.left, before), (self.right, after)) if end and not trend]
        lingers = any(end.narrow_at if sign(power) else not end.is_fixed for end in balanced)
        return Limit(before or after, is_uniform=bool(sign(rate)) or not lingers)

    def _power_crossing(self, ratio: Leading) -> Scale:
        """The scale at which `ratio`, i^a·log(i)^b·order(n), is of order 1.

        The equation gives i = (order·log(i)^b)^(−1/a). There log i ~ log(order^(−1/a)), which is put in.
        """
        _, power, logs, _ = ratio.shape.exponents
        if not sign(power):
            raise Underivable("two terms cross at an index that is exponential in n")
        rest = Leading(ratio.factor, ratio.order)
        if sign(logs):
            rest *= leading_log(ratio.order ** (-1 / power)) ** logs
        position = rest ** (-1 / power)
        if self.geometric and _is_early(position):
            raise Underivable("two powers cross among the first log n entries of a geometric sequence")
        centre = float(np.ravel(position.factor)[0])  # it only centres the quadrature, so any value is valid
        return Scale(Leading(centre if 0 < centre < np.inf else 1.0, position.order))

    def _geometric_crossing(self, ratio: Leading) -> Scale:
        """The i at which `ratio`, e^(ρi)·i^a·log(i)^b·order(n), is 1.

        The equation gives i = log(order·i^a·log(i)^b)/(−ρ). Roughly, i ≍ |log order|. Putting that on the
        right changes the logarithm only by a bounded term, so the result is right to O(1).
        """
        rate, power, logs, _ = ratio.shape.exponents
        rough = leading_log(ratio.order).order
        order = ratio.order * rough**power
        if sign(logs):
            order *= leading_log(rough).order ** logs
        terms = (Monomial(combined(x, -rate, operator.truediv), log) for x, log in order.logarithm())
        return Scale.of(Series(tuple(terms), error=ONE), geometric=True)

    def integral(self, term: Leading) -> Any:
        """What the zone adds to the sum of a term, beyond the scales at its ends.

        A geometric term, or i^a with a ≠ −1, has its sum near one end, which that end's scale has counted.
        A narrow scale counts only a few steps, so there the rest is term(i)·i/|a + 1|, or the plain integral
        between two narrow ends of one order. Only a = −1 spreads over the whole zone, and gives logarithms.
        """
        left, right = self.left, self.right
        rate, power, logs, _ = term.shape.exponents
        if right is None and not is_summable(term.shape):
            raise Underivable("a sum over the coordinates diverges")
        if sign(rate):
            return 0
        start = left.position
        if right and left.narrow_at and right.narrow_at and not start.order.versus(right.position.order):
            length = (right.narrow_at - left.narrow_at).unrounded
            if not length.terms:
                return 0
            if length.lead.order.versus(start.order) < 0:
                return left.at(term) * leading(length)
            return left.at(term) * start * _power_integral(right.position.factor / start.factor, power)
        if not (slope := sign(power + 1)):
            return Leading(term.factor, term.order) * self._logarithmic_integral(logs)
        end = right if slope > 0 else left
        return end.at(term) * end.position / abs(to_float(power + 1)) if end and end.narrow_at else 0

    def _logarithmic_integral(self, logs: Any) -> Any:
        """The leading term of ∫ log(i)^logs/i di over the zone, which is ∫ u^logs du with u = log i.

        Let u run from `first` to `last`. If the span between them is of lower order, u is constant on it. If
        the two have one order, both ends count. Otherwise the end at which u^(logs + 1) is larger gives the
        integral, which is log(last/first) for logs = −1.
        """
        first, slope = self.left.log, sign(logs + 1)
        if self.right:
            last, span = self.right.log, leading_log(self.right.position.order / self.left.position.order)
            if span.order.versus(last.order) < 0:
                return first**logs * span
            if not first.order.versus(last.order):
                return first ** (logs + 1) * _power_integral(last.factor / first.factor, logs)
            if not slope:
                return leading_log(last.order / first.order)
            if slope > 0:
                return last ** (logs + 1) / to_float(logs + 1)
        return first ** (logs + 1) / -to_float(logs + 1)


def is_summable(shape: Order) -> bool:
    """Whether ∑ shape(i) converges. No shape has a log log i, so it must fall faster than 1/(i·log i)."""
    return shape.versus((INDEX * LOG_INDEX) ** -1) < 0


def _power_integral(top: float, power: Any) -> float:
    """∫ x^power from 1 to top."""
    rise = to_float(power + 1) if sign(power + 1) else 0.0
    return float(np.expm1(rise * np.log(top)) / rise if rise else np.log(top)) or UNKNOWN


_NODES, _WEIGHTS = np.polynomial.legendre.leggauss(10)
_TOP_LEGENDRE = np.polynomial.legendre.legvander(_NODES, len(_NODES) - 1)[:, -2:]
"""The Legendre polynomials P₈ and P₉ at the nodes. A smooth integrand is nearly orthogonal to both."""
_MOST_ROUGHNESS = 1e-7
"""The limit on ∑ |∫ integrand·P| over both P and all panels, relative to the total. A kink exceeds it."""
_MOST_LISTED = 2000
"""Fixed indices that are added one by one, before the sum turns into an integral with an error O(1/i²)."""
_REACH, _PANEL_WIDTH = 60.0, 0.5
"""The distance from the centre to a cut-off end, and the width of a panel, both in steepness·log x. The
steepest power changes by e^60 over the first, which a double still holds, and by e^0.5 over the second."""
_MOST_PANELS = 1000
_OMITTED, _AGREEMENT = 10, 1e-8
"""Without this many panels at each cut-off end, the total may change by this share. It has 8 digits."""
_LEAST_FALL = 1 + 1e-6
"""The least ratio of two panels that shows a tail to fall, and is not rounding."""
_SPLITS, _REFINEMENTS, _MOST_JUMPS = 64, 7, 4
"""A jump is located to 64⁻⁷ of a panel, which is near a double's precision. Only the first few are sought."""


class Quadrature:
    """Nodes `x` and `weights` for ∫ f or ∑ f over low ≤ x < high, where f ≥ 0.

    Say the summand at i = x·X(n) is f(x)·g(n) to leading order. If X grows, the sum is X·g·∫ f(x) dx, as a
    Riemann sum. If X = 1, it is g·∑ f(i). The caller evaluates f at `x` and passes the values to `total`.

    The integral is ∫ f(eᵘ)·eᵘ du, by 10-point Gauss–Legendre rules on panels of equal width in u = log x. Its
    error is estimated, not bounded. Where an estimate is too large, the result is UNKNOWN (nan).
    """

    def __init__(
        self,
        scale: Scale,
        low: float,
        high: float,
        steepness: float,
        switches: Sequence[Callable[[Doubles], Doubles]],
    ) -> None:
        """An end at 0 or ∞ is called open: it is cut off far from the scale, and the rest is extrapolated.

        `steepness` is the largest |a| of the powers i^a in the vectors, and at least 1. `switches` are
        functions of x, such as nμ: f may jump where one passes 1, so a panel is split there. At a fixed scale
        the first `listed` nodes are the whole x, with the weight 1.
        """
        centre, is_sum = scale.position.factor, scale.is_fixed
        self.open_below, self.open_above = low == 0, high == math.inf
        self.listed = int(min(high - low, _MOST_LISTED)) if is_sum else 0
        self.x: Doubles = low + np.arange(self.listed, dtype=float)
        self.weights: Doubles = np.ones(self.listed)
        self.panels = np.zeros(0, dtype=int)
        self.trusted = True
        if is_sum:
            if high - low <= _MOST_LISTED:
                return
            # The midpoint rule: f(i) ≈ ∫ f from i − ½ to i + ½, as f changes slowly this far out.
            low, high = low + _MOST_LISTED - 0.5, high - 0.5
            centre = low
        first = math.log(low) if low else math.log(centre) - _REACH / steepness
        last = math.log(high) if high < math.inf else math.log(centre) + _REACH / steepness
        count = max(1, math.ceil((last - first) * steepness / _PANEL_WIDTH))
        regular = np.linspace(first, last, min(count, _MOST_PANELS) + 1)
        jumps = [jump for switch in switches for jump in _jumps(switch, regular)]
        # An integral would misplace a jump of a sum by a fraction of a term.
        self.trusted = count <= _MOST_PANELS and not (is_sum and jumps)
        edges = np.unique([*regular, *jumps])
        half = np.diff(edges)[:, None] / 2
        logs = (edges[:-1, None] + half * (1 + _NODES)).ravel()
        # The parts of a split panel count as one, as extrapolation needs equal widths.
        self.panels = np.searchsorted(regular[1:-1], logs)
        self.x = np.r_[self.x, np.exp(logs)]
        self.weights = np.r_[self.weights, np.exp(logs) * (half * _WEIGHTS).ravel()]

    def total(self, values: Doubles) -> float:
        """The sum or integral, from the `values` of f at `x`; UNKNOWN if f is rough or a tail is in doubt."""
        listed, terms = np.split(values * self.weights, [self.listed])
        panels = np.bincount(self.panels, terms).astype(float)
        roughness = abs(terms.reshape(-1, len(_NODES)) @ _TOP_LEGENDRE).sum()
        if not self.trusted or roughness > _MOST_ROUGHNESS * (listed.sum() + terms.sum()):
            return UNKNOWN
        whole, shorter = (listed.sum() + self._with_tails(panels, omit) for omit in (0, _OMITTED))
        return float(whole) if abs(whole - shorter) <= _AGREEMENT * whole < math.inf else UNKNOWN

    def _with_tails(self, panels: Doubles, omit: int) -> float:
        """The sum of the panels' integrals, without the last `omit` at each open end, plus a tail there."""
        start, stop = omit if self.open_below else 0, len(panels) - (omit if self.open_above else 0)
        kept = panels[start:stop]
        below = _tail(kept[0], kept[1]) if self.open_below else 0.0
        above = _tail(kept[-1], kept[-2]) if self.open_above else 0.0
        return float(kept.sum()) + below + above


def _tail(outermost: float, neighbour: float) -> float:
    """The sum of the panels beyond an open end.

    Far out f is close to a power of x, so the integrals fall geometrically. If the outermost is s and its
    neighbour t, the tail is s·∑ (s/t)^k over k ≥ 1, which is s²/(t − s). It is UNKNOWN unless s < t.
    """
    if not outermost:
        return 0.0
    return outermost**2 / (neighbour - outermost) if neighbour > outermost * _LEAST_FALL else UNKNOWN


def _jumps(
    switch: Callable[[Doubles], Doubles], edges: Doubles, refinements: int = _REFINEMENTS
) -> list[float]:
    """The log x at which `switch` passes 1, found by refining the grid `edges` of log x.

    A jump that is missed is left to the test of roughness in `Quadrature.total`.
    """
    changes = np.flatnonzero(np.diff(np.broadcast_to(switch(np.exp(edges)), edges.shape) >= 1))
    if not refinements:
        return [float(edges[change]) for change in changes[:1]]
    finer = (np.linspace(edges[change], edges[change + 1], _SPLITS + 1) for change in changes[:_MOST_JUMPS])
    return [jump for grid in finer for jump in _jumps(switch, grid, refinements - 1)]
