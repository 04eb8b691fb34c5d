"""Sum smooth stretches with proved error bounds.

The sum is an integral plus Euler–Maclaurin's corrections, taken in Gregory's form. Bounds on the
terms over complex regions give the three errors: Gauss–Legendre's, Euler–Maclaurin's remainder
(by Cauchy's estimate) and Gregory's. An infinite stretch stops where a power of i bounds the rest.

A *stretch* is a range of indices on which the terms are smooth. It is cut into *cells*, each of which is
either listed term by term or integrated as one *panel*. A *majorant* is a bound on a term (majorants.py).
"""

import math
from collections.abc import Callable, Sequence
from itertools import pairwise
from typing import Any

from flint import arb, ctx

from boundcalc.numerics.adaptive import Evaluate
from boundcalc.numerics.majorants import Majorant, Ray, Region, UnboundedError
from boundcalc.numerics.quadrature import (
    Listed,
    Panel,
    end_correction,
    end_correction_constant,
    ends,
    first_panel_at,
    gauss_legendre,
    growing_cuts,
    longest_listed,
    stencil_order,
)
from boundcalc.numerics.reals import Ball, precision
from boundcalc.numerics.vectors import Stretch

_PLANNING_BITS = 128  # error bounds need few digits, whatever the sum needs
_ELLIPSES = (1.5, 2.5, 4.5, 10, 40)  # the sizes ρ that `_best_rule` tries
_MOST_POINTS = 1_000_000  # past this or either of the next limits, the search for a proof is given up
_MOST_TRIALS = 20_000  # regions on which the terms are bounded
_MOST_OCTAVES = 200_000  # doublings of the index at which an infinite sum is cut


class CertifiedPlan:
    """How to sum one stretch: its `cells`, and a bound on the error of each term's sum in `errors`.

    `bounds` gives the terms' majorants over a region. Each cell may err by 10^−(digits + 2) times `sizes`,
    which are rough values of the sums. Raises UnboundedError if no such cells are found.
    """

    def __init__(
        self,
        stretch: Stretch,
        bounds: Callable[[Region | Ray], list[Majorant]],
        sizes: Sequence[Ball],
        digits: int,
    ) -> None:
        self.stretch, self.bounds, self.digits = stretch, bounds, digits
        self.stencil = stencil_order(digits)
        self.cells: list[Listed | Panel] = []
        self.points = self.trials = 0
        with precision(_PLANNING_BITS):
            self.allowed = [(size * arb(10) ** -(digits + 2)).mid() for size in sizes]
            self.errors = [arb(0)] * len(sizes)
            stop = (int(stretch.stop) if stretch.stop < math.inf else self._cut_tail()) - 1
            first = min(max(stretch.start, first_panel_at(digits)), stop)
            self._list(stretch.start, first)
            for start, end in pairwise(growing_cuts(first, stop)):
                self._cover(start, end)
            self._list(stop, stop + 1)

    def _accept(self, errors: Sequence[Ball]) -> None:
        self.errors = [(old + new).upper() for old, new in zip(self.errors, errors, strict=True)]

    def _small(self, errors: Sequence[Ball]) -> bool:
        return all(error <= limit for error, limit in zip(errors, self.allowed, strict=True))

    def _try(self, region: Region | Ray) -> list[Majorant] | None:
        self.trials += 1
        if self.trials > _MOST_TRIALS or self.points > _MOST_POINTS:
            raise UnboundedError
        try:
            return self.bounds(region)
        except UnboundedError:
            return None

    def _cut_tail(self) -> int:
        """An index r from which the rest of an infinite sum is negligible.

        If |f(i)| ≤ M·(i/r)^−s with s > 1, then ∑_{i≥r} |f(i)| ≤ M·(1 + r/(s − 1)).
        """
        octaves = 1
        while octaves < _MOST_OCTAVES:
            start = self.stretch.start << octaves
            bounds = self._try(Ray(start))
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
            panel = Panel(*waiting.pop(), 0)
            if panel.stop - panel.start <= longest_listed(self.stencil):
                self._list(panel.start, panel.stop)
            elif (summation := self._summation_errors(panel)) and (rule := self._best_rule(panel)):
                self._accept(summation)
                self._accept(rule[1])
                self.cells.append(panel._replace(order=rule[0]))
                self.points += rule[0]
            else:
                waiting += [(panel.middle(), panel.stop), (panel.start, panel.middle())]

    def _summation_errors(self, panel: Panel) -> list[Ball] | None:
        """Bounds on the sum minus the corrected integral over a panel, or None if they are too large.

        Let |f| ≤ M within a distance ρ of the panel. By Cauchy's estimate, Euler–Maclaurin's remainder of
        order m is at most 4·M·m!/(2πρ)^m for each index. `end_correction_constant` covers the two ends.
        """
        order, radius = self.stencil, panel.start // 2
        while radius >= 2 * order:
            if bounds := self._try(
                Region.box(arb(panel.start - radius), arb(panel.stop + radius), arb(radius))
            ):
                remainder = (
                    4 * arb.fac_ui(order) / (2 * arb.pi() * radius) ** order * (panel.stop - panel.start)
                )
                factor = remainder + 2 * end_correction_constant(order) / arb(radius - order) ** order
                errors = [bound.largest * factor for bound in bounds]
                if self._small(errors):
                    return errors
            radius = min(radius // 3, math.isqrt(radius) << 16)
        return None

    def _best_rule(self, panel: Panel) -> tuple[int, list[Ball]] | None:
        """The fewest Gauss–Legendre nodes for a panel, and the bounds on their errors; None if too many.

        A Bernstein ellipse in log i has its foci at the panel's ends, and half-axes that sum to ρ times
        half its length. A larger ρ needs fewer nodes, but has a larger bound M on the integrand.
        """
        centre, half = (
            (arb(panel.start) * panel.stop).log() / 2,
            (arb(panel.stop - panel.start) / panel.start).log1p() / 2,
        )
        best = None
        for rho in map(arb, _ELLIPSES):
            wide, high = half * (rho + 1 / rho) / 2, half * (rho - 1 / rho) / 2
            region = Region.sector((centre - wide).exp(), (centre + wide).exp(), high)
            if not (bounds := self._try(region)):
                break
            # n nodes err by at most (64/15)·M·ρ^(2−2n)/(ρ² − 1) on [−1, 1].
            # M bounds the integrand in log i, which is the term times i.
            heights = [b.high * region.nearest * (2 * wide * (1 - b.decay)).exp().max(1) for b in bounds]
            scales = [height * half * 64 / 15 / (1 - rho**-2) for height in heights]
            excess = [
                (s / limit).log() for s, limit in zip(scales, self.allowed, strict=True) if not s.is_zero()
            ]
            needed = max((float(log / rho.log()) / 2 for log in excess), default=0.0)
            if all(log.is_finite() for log in excess) and needed <= self.digits + 30:
                nodes = _rounded_up(needed)
                if best is None or nodes < best[0]:
                    best = nodes, [scale * rho ** (-2 * nodes) for scale in scales]
        return best

    def cells_total(self, evaluate: Evaluate) -> Any:
        """The listed terms and the integrals, without their errors, at the precision in force."""
        total: Any = 0
        for cell in self.cells:
            if isinstance(cell, Listed):
                total += sum(evaluate([points])[0].sum(axis=1) for points in self.stretch.chunks(*cell))
            else:
                nodes, weights = gauss_legendre(cell.order, ctx.prec)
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
    """`nodes` rounded up to one of a few even sizes, since each size needs its own Legendre roots."""
    size = 4
    while size < nodes:
        size += 2 * (1 + size // 7)
    return size
