"""Where along the index a sum is examined, and what each of those places adds to it as n → ∞.

A scale is the indices i ≍ X(n) around a place where the summand changes its behaviour. A zone is the indices
well between two scales. For μ = 1/i² the scales are i ≍ 1 and i ≍ √n, where nμ ≍ 1, and the zones are 1 ≪ i ≪
√n and i ≫ √n.

In a zone the summand is a single term factor·order(n)·shape(i), with shape e^(ρi)·i^a·log(i)^b, and
`Zone.integral` sums it in closed form. At a scale several terms matter at once, and `Quadrature` finds their
constant numerically.

With a geometric sequence r^i, a few single steps around some i = O(log n) can decide a sum. Such a scale is
called narrow. Its constant is left UNKNOWN, since it may oscillate with n.
"""

import math
import operator
from collections.abc import Callable, Sequence
from dataclasses import replace
from typing import Any, NamedTuple

import numpy as np

from boundcalc.commands.rate.leading_terms import UNKNOWN, Leading, exponential, leading, logarithm, vanishing
from boundcalc.commands.rate.series import LOG, ONE, Series, Underivable, combined, sign
from boundcalc.numerics.doubles import Doubles
from boundcalc.numerics.reals import to_float


class Scale(NamedTuple):
    """The indices i = x·order, for x near the factor of `position`."""

    position: Leading
    narrow: Series | None = None
    """The index to within O(1), where a geometric sequence makes single steps matter."""

    @staticmethod
    def of(index: Series, geometric: bool) -> "Scale":
        """The scale around an index. `geometric` says whether some vector has a factor r^i."""
        position = leading(index)
        return Scale(position, index if geometric and position.trend and _is_early(position) else None)

    @property
    def fixed(self) -> bool:
        return not self.position.trend

    @property
    def log(self) -> Leading:
        return Leading(UNKNOWN) if self.fixed else logarithm(self.position.order)

    def at(self, term: Leading, x: Any = None) -> Leading:
        """A term in i and n, as a term in n alone at i = x·order. By default x is the scale's own factor."""
        if term.shape is ONE:
            return Leading(term.factor, term.order, negative=term.negative)
        x = self.position.factor if x is None else x
        rate, power, logs, _ = term.shape.exponents
        value = (
            Leading(term.factor, term.order, negative=term.negative)
            * Leading(x, self.position.order) ** power
        )
        if sign(logs):
            value *= (Leading(np.log1p(x)) if self.fixed else self.log) ** logs
        if not sign(rate):
            return value  # type: ignore[no-any-return]
        if self.fixed:
            steps = Leading(np.exp(to_float(rate) * x))
        elif self.narrow:
            steps = replace(exponential(self.narrow * rate), factor=UNKNOWN)
        else:
            steps = vanishing(Leading(x, self.position.order)) ** -rate
        if steps.faded:
            raise Underivable("a geometric sequence is cut where it is no power of n")
        return value * steps  # type: ignore[no-any-return]


def _is_early(position: Leading) -> bool:
    """Whether the index is O(log n), so that r^i has not yet fallen below every power of n."""
    return position.order.versus(LOG) <= 0


class Crossing(Exception):
    """Two terms change places inside a zone, which must be cut there."""

    def __init__(self, scale: Scale) -> None:
        self.scale = scale


class Zone(NamedTuple):
    """The indices well beyond `left` and well before `right`, which is None at infinity."""

    left: Scale
    right: Scale | None
    geometric: bool

    def compare(self, ratio: Leading) -> tuple[int, bool]:
        """The trend of a ratio of two terms in the zone, and whether it holds alike over all of the zone.

        The trend is 1 if the ratio tends to ∞, −1 if it tends to 0, and 0 if it stays of order 1.
        If the ratio is large at one end and small at the other, Crossing is raised.

        The ratio is one monomial, so its trends at the two ends decide. If it is of order 1 at one end, the
        other end gives the trend. That trend does not hold alike if the ratio stays of order 1 well into the
        zone, as log(i)/log(n) does from i = n back to i = √n.
        """
        if not ratio.shape.trend:
            return ratio.order.trend, True
        rate, power, _, _ = ratio.shape.exponents
        before = self.left.at(ratio).trend
        after = self.right.at(ratio).trend if self.right else ratio.shape.trend
        if before * after < 0:
            raise Crossing(self._geometric_crossing(ratio) if sign(rate) else self._power_crossing(ratio))
        # A logarithm hardly moves across a zone, nor does a power across the steps near a narrow end.
        level = [end for end, found in ((self.left, before), (self.right, after)) if end and not found]
        lingers = any(end.narrow if sign(power) else not end.fixed for end in level)
        return before or after, bool(sign(rate)) or not lingers

    def _power_crossing(self, ratio: Leading) -> Scale:
        """The scale at which `ratio`, i^a·log(i)^b·order(n), is of order 1.

        The equation gives i = (order·log(i)^b)^(−1/a). There log i ~ log(order^(−1/a)), which is put in.
        """
        _, power, logs, _ = ratio.shape.exponents
        if not sign(power):
            raise Underivable("two terms cross at an index that is exponential in n")
        rest = Leading(ratio.factor, ratio.order)
        if sign(logs):
            rest *= logarithm(ratio.order ** (-1 / power)) ** logs
        position = rest ** (-1 / power)
        if self.geometric and _is_early(position):
            raise Underivable("two powers cross among the first log n entries of a geometric sequence")
        centre = float(np.ravel(position.factor)[0])
        return Scale(Leading(centre if 0 < centre < np.inf else 1.0, position.order))

    def _geometric_crossing(self, ratio: Leading) -> Scale:
        """The i at which `ratio`, e^(ρi)·i^a·log(i)^b·order(n), is 1.

        The equation gives i = log(order·i^a·log(i)^b)/(−ρ). Roughly, i ≍ |log order|. Putting that on the
        right changes the logarithm only by a bounded term, so the result is right to O(1).
        """
        rate, power, logs, _ = ratio.shape.exponents
        order = ratio.order
        rough = (order if sign(rate) < 0 else order**-1).logarithm()[0][1]
        order *= rough**power
        if sign(logs):
            order *= rough.logarithm()[0][1] ** logs
        index = Series(
            tuple((combined(factor, -rate, operator.truediv), scale) for factor, scale in order.logarithm())
        )
        return Scale.of(index + Series(error=ONE), geometric=True)

    def integral(self, term: Leading) -> Any:
        """What the zone adds to the sum of a term, beyond the scales at its ends.

        A geometric term, or i^a with a ≠ −1, has its sum near one end, which that end's scale has counted.
        A narrow scale counts only a few steps, so there the rest is term(i)·i/|a + 1|, or the plain integral
        between two narrow ends of one order. Only a = −1 spreads over the whole zone, and gives logarithms.
        """
        left, right = self.left, self.right
        rate, power, logs, _ = term.shape.exponents
        if right is None and (sign(rate) or sign(power + 1) or sign(logs + 1) or 1) > 0:
            raise Underivable("a sum over the coordinates diverges")
        if sign(rate):
            return 0
        if right and left.narrow and right.narrow and not left.position.order.versus(right.position.order):
            length = (right.narrow - left.narrow).blurred
            if not length.terms:
                return 0
            if length.lead[1].versus(left.position.order) < 0:
                return left.at(term) * leading(length)
            growth = right.position.factor / left.position.factor
            return left.at(term) * left.position * _power_integral(growth, power)
        if not (slope := sign(power + 1)):
            return Leading(term.factor, term.order) * self._logarithmic_integral(logs)
        end = right if slope > 0 else left
        return end.at(term) * end.position / abs(to_float(power + 1)) if end and end.narrow else 0

    def _logarithmic_integral(self, logs: Any) -> Any:
        """The leading term of ∫ log(i)^logs/i di over the zone, which is ∫ u^logs du with u = log i.

        Let u run from `first` to `last`. If the span between them is of lower order, u is level on it. If the
        two have one order, both ends count. Otherwise the end at which u^(logs + 1) is larger gives the
        integral, which is log(last/first) for logs = −1.
        """
        first, slope = self.left.log, sign(logs + 1)
        if self.right:
            last, span = self.right.log, logarithm(self.right.position.order / self.left.position.order)
            if span.order.versus(last.order) < 0:
                return first**logs * span
            if not first.order.versus(last.order):
                return first ** (logs + 1) * _power_integral(last.factor / first.factor, logs)
            if not slope:
                return logarithm(last.order / first.order)
            if slope > 0:
                return last ** (logs + 1) / to_float(logs + 1)
        return first ** (logs + 1) / -to_float(logs + 1)


def _power_integral(top: float, power: Any) -> float:
    """∫ x^power from 1 to top."""
    rise = to_float(power + 1) if sign(power + 1) else 0.0
    return float(np.expm1(rise * np.log(top)) / rise if rise else np.log(top)) or UNKNOWN


_NODES, _WEIGHTS = np.polynomial.legendre.leggauss(10)
_TOP_LEGENDRE = np.polynomial.legendre.legvander(_NODES, 9)[:, -2:]
"""The Legendre polynomials P₈ and P₉ at the nodes. A smooth integrand is nearly orthogonal to both."""
_MOST_ROUGHNESS = 1e-7
"""The limit on ∑ |∫ integrand·P| over both P and all panels, relative to the total. A kink exceeds it."""
_MOST_LISTED = 2000
"""Fixed indices that are added one by one before the sum turns into an integral."""
_REACH, _PANEL_WIDTH = 60.0, 0.5
"""The distance from the centre to a cut-off end, and the width of a panel, both in steepness·log x."""
_MOST_PANELS = 1000
_AGREEMENT = 1e-8
"""The largest relative change of the total when the cut-off ends move inwards."""


class Quadrature:
    """Nodes `x` and `weights` for ∫ f or ∑ f over low ≤ x < high, where f ≥ 0.

    Say the summand at i = x·X(n) is f(x)·g(n) to leading order. If X grows, the sum is X·g·∫ f(x) dx, as a
    Riemann sum. If X = 1, it is g·∑ f(i). The caller evaluates f at `x` and passes the values to `total`.

    The integral is ∫ f(eᵘ)·eᵘ du, by 10-point Gauss–Legendre rules on panels of equal width in u = log x. Its
    error is estimated, not bounded. Where an estimate is too large, the result is UNKNOWN (nan).
    """

    def __init__(
        self,
        ends: tuple[float, float],
        centre: float,
        steepness: float,
        discrete: bool,
        levels: Sequence[Callable[[Doubles], Doubles]] = (),
    ) -> None:
        """`ends` is (low, high). An end at 0 or ∞ is called open: it is cut off, and the rest extrapolated.

        centre     an x near which f changes its behaviour; open ends are cut off far from it
        steepness  the largest |a| of the powers i^a in the vectors, and at least 1; it narrows the panels
        discrete   whether to sum over whole x; the first `listed` nodes are then those x, with weight 1
        levels     functions of x, such as nμ: f may jump where one passes 1, so a panel is split there
        """
        low, high = ends
        self.open = (low == 0, high == math.inf)
        self.listed = int(min(high - low, _MOST_LISTED)) if discrete else 0
        self.x: Doubles = low + np.arange(self.listed, dtype=float)
        self.weights: Doubles = np.ones(self.listed)
        self.panels = np.zeros(0, dtype=int)
        self.trusted = True
        if discrete:
            if high - low <= _MOST_LISTED:
                return
            # The midpoint rule: f(i) ≈ ∫ f from i − ½ to i + ½, as f changes slowly this far out.
            low, high = low + _MOST_LISTED - 0.5, high - 0.5
            centre = low
        first = math.log(low) if low else math.log(centre) - _REACH / steepness
        last = math.log(high) if high < math.inf else math.log(centre) + _REACH / steepness
        count = max(1, math.ceil((last - first) * steepness / _PANEL_WIDTH))
        regular = np.linspace(first, last, min(count, _MOST_PANELS) + 1)
        jumps = [jump for level in levels for jump in _jumps(level, regular)]
        # An integral would misplace a jump of a sum by a fraction of a term.
        self.trusted = count <= _MOST_PANELS and not (discrete and jumps)
        edges = np.unique([*regular, *jumps])
        half = np.diff(edges)[:, None] / 2
        logs = (edges[:-1, None] + half * (1 + _NODES)).ravel()
        # The parts of a split panel count as one, as extrapolation needs equal widths.
        self.panels = np.searchsorted(regular[1:-1], logs)
        self.x = np.r_[self.x, np.exp(logs)]
        self.weights = np.r_[self.weights, np.exp(logs) * (half * _WEIGHTS).ravel()]

    def total(self, values: Doubles) -> float:
        """The sum or integral, from the `values` of f at `x`; UNKNOWN if f is rough or a tail is in doubt."""
        terms = values * self.weights
        panels = np.bincount(self.panels, terms[self.listed :]).astype(float)
        roughness = abs(terms[self.listed :].reshape(-1, len(_NODES)) @ _TOP_LEGENDRE).sum()
        if not self.trusted or roughness > _MOST_ROUGHNESS * terms.sum():
            return UNKNOWN
        whole, shorter = (terms[: self.listed].sum() + self._with_tails(panels, omit) for omit in (0, 10))
        return float(whole) if abs(whole - shorter) <= _AGREEMENT * whole < math.inf else UNKNOWN

    def _with_tails(self, panels: Doubles, omit: int) -> float:
        """The sum of the panels' integrals, without the last `omit` at each open end, plus a tail there.

        Far out f is close to a power of x, so the integrals fall geometrically. If the outermost is s and its
        neighbour t, the tail is s·∑ (s/t)^k over k ≥ 1, which is s²/(t − s). It is UNKNOWN unless s < t.
        """
        kept = panels[omit * self.open[0] : len(panels) - omit * self.open[1]]
        total = float(kept.sum())
        for is_open, ends in zip(self.open, (kept[:2], kept[:-3:-1]), strict=True):
            if is_open and ends[0]:
                total += ends[0] ** 2 / (ends[1] - ends[0]) if ends[1] > ends[0] * (1 + 1e-6) else UNKNOWN
        return total


def _jumps(level: Callable[[Doubles], Doubles], edges: Doubles, refinements: int = 7) -> list[float]:
    """The log x at which `level` passes 1, found from its values on the grid `edges` of log x.

    Each refinement cuts a cell that holds a crossing into 64. Only the first four cells of a grid are
    followed; a jump that is missed is left to the test of roughness in `Quadrature.total`.
    """
    changes = np.flatnonzero(np.diff(np.broadcast_to(level(np.exp(edges)), edges.shape) >= 1))
    if not refinements:
        return [float(edges[change]) for change in changes[:1]]
    finer = (np.linspace(edges[change], edges[change + 1], 65) for change in changes[:4])
    return [jump for grid in finer for jump in _jumps(level, grid, refinements - 1)]
