"""The constant that the coordinates i ≍ X(n) give to a sum, as n → ∞. places.py calls X a scale.

Say the summand at x·X(n) is f(x)·g(n) to leading order. If X grows, the sum is X·g·∫ f(x) dx, as a Riemann
sum. If X = 1, it is g·Σ f(i). The caller evaluates f at `Quadrature.x` and passes the values to `total`.

The integral is ∫ f(eᵘ)·eᵘ du, by 10-point Gauss–Legendre rules on panels of equal width in u = log x.
Its error is estimated, not bounded. Where an estimate is too large, the constant is UNKNOWN (nan).
"""

import math
from collections.abc import Callable, Sequence

import numpy as np

from boundcalc.asymptotics.leading_terms import UNKNOWN
from boundcalc.numerics.doubles import Doubles

_NODES, _WEIGHTS = np.polynomial.legendre.leggauss(10)
_TOP_LEGENDRE = np.polynomial.legendre.legvander(_NODES, 9)[:, -2:]
"""The Legendre polynomials P₈ and P₉ at the nodes. A smooth integrand is nearly orthogonal to both."""
_MOST_ROUGHNESS = 1e-7
"""The limit on Σ |∫ integrand·P| over both P and all panels, relative to the total. A kink exceeds it."""
_MOST_LISTED = 2000
"""Fixed indices that are added one by one before the sum turns into an integral."""
_REACH, _PANEL_WIDTH = 60.0, 0.5
"""The distance from the centre to a cut-off end, and the width of a panel, both in steepness·log x."""
_MOST_PANELS = 1000
_AGREEMENT = 1e-8
"""The largest relative change of the total when the cut-off ends move inwards."""


class Quadrature:
    """Nodes `x` and `weights` for ∫ f or Σ f over low ≤ x < high, where f ≥ 0."""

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
        neighbour t, the tail is s·Σ (s/t)^k over k ≥ 1, which is s²/(t − s). It is UNKNOWN unless s < t.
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
