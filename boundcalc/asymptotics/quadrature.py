"""The leading constant at one scale: a series over fixed indices, or an integral of the Poisson limit."""

import math
from collections.abc import Callable, Sequence

import numpy as np

from boundcalc.asymptotics.leading import UNKNOWN
from boundcalc.numerics.doubles import Doubles

_NODES, _WEIGHTS = np.polynomial.legendre.leggauss(10)
_RIPPLE = np.polynomial.legendre.legvander(_NODES, 9)[:, -2:]
"""The two highest polynomials that the nodes resolve. A smooth summand has next to none of them."""
_KINK = 1e-7
_LISTED = 2000
"""Fixed indices that are added one by one before the sum turns into an integral."""
_REACH, _PANEL = 60.0, 0.5
"""In the logarithm of the steepest factor."""
_MOST_PANELS = 1000
_AGREEMENT = 1e-8


class Quadrature:
    """Nodes x with low ≤ x < high. An end at 0 or ∞ is reached by extrapolation."""

    def __init__(
        self,
        ends: tuple[float, float],
        centre: float,
        steepness: float,
        discrete: bool,
        levels: Sequence[Callable[[Doubles], Doubles]] = (),
    ) -> None:
        """The summand jumps where one of the `levels` passes 1."""
        low, high = ends
        self.open = (low == 0, high == math.inf)
        self.listed = int(min(high - low, _LISTED)) if discrete else 0
        self.x: Doubles = low + np.arange(self.listed, dtype=float)
        self.weights: Doubles = np.ones(self.listed)
        self.panels = np.zeros(0, dtype=int)
        self.trusted = True
        if discrete:
            if high - low <= _LISTED:
                return
            low, high = low + _LISTED - 0.5, high - 0.5
            centre = low
        first = math.log(low) if low else math.log(centre) - _REACH / steepness
        last = math.log(high) if high < math.inf else math.log(centre) + _REACH / steepness
        count = max(1, math.ceil((last - first) * steepness / _PANEL))
        regular = np.linspace(first, last, min(count, _MOST_PANELS) + 1)
        jumps = [jump for level in levels for jump in _jumps(level, regular)]
        self.trusted = count <= _MOST_PANELS and not (discrete and jumps)
        edges = np.unique([*regular, *jumps])
        half = np.diff(edges)[:, None] / 2
        logs = (edges[:-1, None] + half * (1 + _NODES)).ravel()
        self.panels = np.searchsorted(regular[1:-1], logs)
        self.x = np.r_[self.x, np.exp(logs)]
        self.weights = np.r_[self.weights, np.exp(logs) * (half * _WEIGHTS).ravel()]

    def total(self, values: Doubles) -> float:
        terms = values * self.weights
        panels = np.bincount(self.panels, terms[self.listed :]).astype(float)
        ripple = abs(terms[self.listed :].reshape(-1, len(_NODES)) @ _RIPPLE).sum()
        if not self.trusted or ripple > _KINK * terms.sum():
            return UNKNOWN
        whole, shorter = (terms[: self.listed].sum() + self._extended(panels, spare) for spare in (0, 10))
        return float(whole) if abs(whole - shorter) <= _AGREEMENT * whole < math.inf else UNKNOWN

    def _extended(self, panels: Doubles, spare: int) -> float:
        """Leave out `spare` panels at each open end, and continue as a geometric series."""
        kept = panels[spare * self.open[0] : len(panels) - spare * self.open[1]]
        total = float(kept.sum())
        for is_open, ends in zip(self.open, (kept[:2], kept[:-3:-1]), strict=True):
            if is_open and ends[0]:
                total += ends[0] ** 2 / (ends[1] - ends[0]) if ends[1] > ends[0] * (1 + 1e-6) else UNKNOWN
        return total


def _jumps(level: Callable[[Doubles], Doubles], edges: Doubles, refinements: int = 7) -> list[float]:
    changes = np.flatnonzero(np.diff(np.broadcast_to(level(np.exp(edges)), edges.shape) >= 1))
    if not refinements:
        return [float(edges[change]) for change in changes[:1]]
    finer = (np.linspace(edges[change], edges[change + 1], 65) for change in changes[:4])
    return [jump for grid in finer for jump in _jumps(level, grid, refinements - 1)]
