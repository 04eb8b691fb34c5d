"""Sums of smooth terms over any number of indices, by adaptive quadrature. The error is an estimate.

A *stretch* is a range of indices on which the terms are smooth functions of i. It is cut into *cells*. The
first terms are listed one by one. The others become panels of an integral in log i, and corrections at the
ends turn that integral into the sum (quadrature.py). Every cell whose error matters to the total is refined.

Beyond the index FAR, an infinite sum is extrapolated as a power of i or of log i, from a few *probes* of the
term. If that is not accurate enough, the integral is carried further out, in v = log(log i/log FAR).
"""

import math
from collections.abc import Callable, Sequence
from itertools import pairwise
from typing import Any, NamedTuple, TypeAlias

import numpy as np
from flint import arb, ctx

from boundcalc.numerics.arithmetic import OutOfRange
from boundcalc.numerics.quadrature import (
    End,
    Listed,
    Panel,
    clenshaw_curtis,
    end_correction,
    ends,
    first_panel_at,
    growing_cuts,
    longest_listed,
    stencil_order,
)
from boundcalc.numerics.reals import DOUBLE_BITS, Ball, precision
from boundcalc.numerics.vectors import Points, Stretch

FAR = 1 << 216
"""An index past every cut. From here an infinite stretch is continued in v = log(log i/log FAR)."""

_NEAR_PROBES = (1, 1.2, 1.44)
"""Multiples of log i at which the decay is read."""
_ALL_PROBES = (*_NEAR_PROBES, *(4**j for j in range(1, 9)))
"""_NEAR_PROBES, and the multiples at which the decay is verified, past any bend that a problem can make."""

_FARTHEST = 3000.0  # the largest v of a FarPanel
_DOUBLE_TOLERANCE = 3e-14  # the error allowed to one cell in doubles, relative to the whole sum
_DOUBLE_CELLS = 2000  # a sum that needs many more cells than this is handed over to balls
_ROUNDS = 400  # of refinement; after these the sum is returned with the error that it has


class FarPanel(NamedTuple):
    """An integral beyond the index FAR, from start to stop in v = log(log i/log FAR)."""

    start: float
    stop: float
    order: int

    def middle(self) -> float:
        return (self.start + self.stop) / 2


class FarTail(NamedTuple):
    """Everything beyond v = start, extrapolated as a power of i or of log i."""

    start: float


Cell: TypeAlias = Listed | Panel | FarPanel | FarTail
Evaluate: TypeAlias = Callable[[Sequence[Points]], Sequence[Any]]


class Estimate(NamedTuple):
    value: Any
    error: Any
    hidden_peak: bool = False
    """The nodes show a peak that they do not resolve, so its height is unknown."""


class AdaptiveSum:
    """Cuts each stretch into cells, and refines those whose estimated error matters to the total.

    A panel is integrated by the Clenshaw–Curtis rule, and its error is estimated by the last Chebyshev
    coefficients. With `digits` it works in balls. Without, it works in doubles, and raises OutOfRange where
    they fall short.
    """

    def __init__(self, evaluate: Evaluate, evaluate_in_balls: Evaluate, digits: int | None) -> None:
        self.evaluate, self.evaluate_in_balls = evaluate, evaluate_in_balls
        self.in_balls = digits is not None
        self.stencil = stencil_order(digits or 0)  # the order of the corrections at the ends
        self.first_panel = first_panel_at(digits or 0)
        self.top_order = max(32, 1 << math.ceil(math.log2(2.5 * (digits or 1))))
        self.first_order = 16 if digits else self.top_order
        self.tolerance = arb(10) ** -(digits + 1) if digits else _DOUBLE_TOLERANCE
        self.known: dict[tuple[Stretch, type, Any], Estimate] = {}
        self.probed: set[Any] = set()
        self.integrands: dict[Any, Any] = {}

    def __call__(self, stretches: Sequence[Stretch], rest: Any) -> tuple[Any, Any]:
        """The sums, with `rest` added, and their errors."""
        plans = {stretch: self._first_plan(stretch) for stretch in stretches}
        for _ in range(_ROUNDS):
            parts = [
                (stretch, part, position)
                for stretch, cells in plans.items()
                for part, position in [*((cell, at) for at, cell in enumerate(cells)), *ends(cells)]
            ]
            estimates = self._estimates([(stretch, part) for stretch, part, _ in parts])
            size = abs(rest + sum(estimate.value for estimate in estimates))
            allowed = size * self.tolerance + (0 if self.in_balls else 1e-125)
            estimates = [
                self._tail_estimate(stretch, part, allowed) if isinstance(part, FarTail) else estimate
                for (stretch, part, _), estimate in zip(parts, estimates, strict=True)
            ]
            changes = {}
            for (stretch, part, position), estimate in zip(parts, estimates, strict=True):
                if estimate.hidden_peak or self._exceeds(estimate.error, allowed):
                    steep = isinstance(part, End) or estimate.hidden_peak
                    changes[stretch, position] = self._refined(plans[stretch][position], estimate, steep)
            if not self.in_balls and len(parts) > _DOUBLE_CELLS + 8 * len(stretches):
                raise OutOfRange
            if all(cells == [plans[stretch][at]] for (stretch, at), cells in changes.items()):
                break
            for (stretch, position), cells in sorted(changes.items(), key=lambda item: -item[0][1]):
                plans[stretch][position : position + 1] = cells
        return rest + sum(e.value for e in estimates), sum(e.error for e in estimates)

    def _exceeds(self, errors: Any, allowed: Any) -> bool:
        # A nan compares false: in doubles it reaches the total, which the caller recomputes in balls.
        if self.in_balls:
            return any(error.mid() > limit.mid() for error, limit in zip(errors, allowed, strict=True))
        return bool(np.any(errors > allowed))

    def _first_plan(self, stretch: Stretch) -> list[Cell]:
        start, finite = stretch.start, stretch.stop < math.inf
        stop = int(stretch.stop) - 1 if finite else FAR
        first = min(max(start, self.first_panel), stop)
        cells: list[Cell] = [Listed(start, first)] if first > start else []
        cuts = growing_cuts(first, stop) if first < stop else []
        cells += [self._panel(a, b, self.first_order) for a, b in pairwise(cuts)]
        return [*cells, Listed(stop, stop + 1) if finite else FarTail(0.0)]

    def _panel(self, start: int, stop: int, order: int) -> Cell:
        return (
            Listed(start, stop) if stop - start <= longest_listed(self.stencil) else Panel(start, stop, order)
        )

    def _refined(self, cell: Cell, estimate: Estimate, steep: bool) -> list[Cell]:
        """The cell at twice the order, or its two halves if it is `steep` or at the top order."""
        if isinstance(cell, FarTail):
            if not self.in_balls:
                raise OutOfRange
            stop = cell.start * 1.25 + 0.75
            return (
                [cell] if stop > _FARTHEST else [FarPanel(cell.start, stop, self.first_order), FarTail(stop)]
            )
        assert not isinstance(cell, Listed)
        steep = steep or (self.in_balls and self._exceeds(estimate.error * 10, abs(estimate.value)))
        if cell.order < self.top_order and not steep:
            return [cell._replace(order=2 * cell.order)]
        order = max(self.first_order, cell.order // 2)
        if isinstance(cell, FarPanel):
            return [FarPanel(cell.start, cell.middle(), order), FarPanel(cell.middle(), cell.stop, order)]
        return [self._panel(cell.start, cell.middle(), order), self._panel(cell.middle(), cell.stop, order)]

    def _estimates(self, parts: Sequence[tuple[Stretch, Cell | End]]) -> list[Estimate]:
        """The estimate of each part. Those that are new are evaluated together, and remembered."""
        keys = [(stretch, type(part), part) for stretch, part in parts]
        for key, (stretch, part) in zip(keys, parts, strict=True):
            if isinstance(part, FarTail) and key not in self.known:
                self.known[key] = self._extrapolated(stretch, part, self.evaluate, _NEAR_PROBES)
        jobs = {key: self._job(key[0], key[2]) for key in keys if key not in self.known}
        values = self.evaluate([points for points, _ in jobs.values()])
        with np.errstate(all="ignore"):
            for (key, (_, finish)), found in zip(jobs.items(), values, strict=True):
                self.known[key] = finish(found)
        return [self.known[key] for key in keys]

    def _job(self, stretch: Stretch, part: Cell | End) -> tuple[Points, Callable[[Any], Estimate]]:
        """The points that a part needs, and how to turn the terms there into its estimate."""
        if isinstance(part, Listed):
            points = Points(stretch, part.start, np.arange(part.stop - part.start, dtype=float))
            return points, lambda values: Estimate(values.sum(axis=1), 0 * values[:, 0])
        if isinstance(part, End):
            weights = end_correction(self.stencil, self.in_balls)
            return part.points(stretch, self.stencil), lambda values: _split(
                part.corrections(values, weights)
            )
        assert not isinstance(part, FarTail)
        nodes, weights = clenshaw_curtis(part.order, self.in_balls)
        if isinstance(part, Panel):
            points, slope = part.points(stretch, nodes)
        else:
            half = (arb(part.stop) - part.start) / 2
            far_logs = np.array([_far_log(part.start + half * (node + 1)) for node in nodes])
            indices = np.array([_far_index(log) for log in far_logs])
            points, slope = Points(stretch, 0, indices, whole=False), indices * far_logs * half
        if self.in_balls:  # an exact index lets a source spend as many guard bits as it needs
            points = points._replace(offsets=np.array([index.mid() for index in points.offsets]))
        # The nodes of the rule of half the order are the even ones, and their terms may be at hand.
        place = (stretch, type(part), part.start, part.stop)
        coarse = self.integrands.pop(place, None)
        fresh = slice(None) if coarse is None else slice(1, None, 2)

        def finish(values: Any) -> Estimate:
            integrand = values * slope[fresh]
            if coarse is not None:
                integrand = np.insert(coarse, range(1, coarse.shape[1]), integrand, axis=1)
            if part.order < self.top_order:
                self.integrands[place] = integrand
            return self._integrated(integrand, weights)

        return points._replace(offsets=points.offsets[fresh]), finish

    def _integrated(self, integrand: Any, weights: Any) -> Estimate:
        """A panel's estimate. It hides a peak if its error is large and a node is over twice both ends."""
        value, error, _ = _split(integrand @ weights)
        if self.in_balls:
            integrand = np.frompyfunc(arb.mid, 1, 1)(integrand)
        peak = integrand[:, 1:-1].max(axis=1)
        inner = (
            (peak > 2 * integrand[:, 0]) & (peak > 2 * integrand[:, -1]) & (self.in_balls or peak > 1e-290)
        )
        return Estimate(value, error, bool(np.any(inner & (error * 10 > abs(value)))))

    def _extrapolated(
        self, stretch: Stretch, tail: FarTail, evaluate: Evaluate, probes: Sequence[float]
    ) -> Estimate:
        """The tail's estimate from the terms at the probes, which are multiples of the tail's first log i."""
        in_doubles = evaluate is self.evaluate and not self.in_balls
        with precision(ctx.prec if self.in_balls else 2 * DOUBLE_BITS):
            logs = [_far_log(tail.start) * probe for probe in probes]
            indices = np.array([_far_index(log) for log in logs])
            values = evaluate(
                [Points(stretch, 0, indices.astype(float) if in_doubles else indices, whole=False)]
            )[0]
            value, error = np.array(
                [_remainder(row.astype(object) * indices, logs) for row in values], dtype=object
            ).T
        return Estimate(value, error) if self.in_balls else Estimate(value.astype(float), error.astype(float))

    def _tail_estimate(self, stretch: Stretch, tail: FarTail, allowed: Any) -> Estimate:
        """The tail's estimate. If it is above `allowed`, it is probed much farther out, in balls."""
        key = (stretch, FarTail, tail)
        if key not in self.probed and self._exceeds(abs(self.known[key].value), allowed):
            self.probed.add(key)
            self.known[key] = self._extrapolated(stretch, tail, self.evaluate_in_balls, _ALL_PROBES)
        return self.known[key]


def _split(columns: Any) -> Estimate:
    """The first column as the value, and the sizes of the others, its last terms, as the error."""
    return Estimate(columns[:, 0], abs(columns[:, 1:]).sum(axis=1))


def _far_log(v: Ball | float) -> Ball:
    """log i at the place v = log(log i/log FAR)."""
    return arb(FAR).log() * arb(v).exp()


def _far_index(log: Ball) -> Ball:
    """The index i with this logarithm, as an exact number."""
    with precision(ctx.prec + int(float(log.log()) * 1.5)):
        return log.mid().exp().mid()


def _remainder(integrand: Sequence[Ball], logs: Sequence[Ball]) -> tuple[Ball, Ball]:
    """An estimate of ∫ g(t) dt from t = logs[0] to ∞, and of its error. Here t = log i and g(t) = i·term(i).

    `integrand` has g at `logs`. It is continued as e^(−st), which is a power of i, or as a power of t,
    whichever fits the probes better.
    """
    near = integrand[: len(_NEAR_PROBES)]
    if not all(value > 0 for value in near):  # it has fallen out of range
        return arb(0), max(value.abs_upper() for value in near) * logs[0]
    in_log_t = [value * t for value, t in zip(integrand, logs, strict=True)], [t.log() for t in logs]
    return min(_as_exponential(integrand, logs), _as_exponential(*in_log_t), key=lambda pair: pair[1])


def _as_exponential(heights: Sequence[Ball], places: Sequence[Ball]) -> tuple[Ball, Ball]:
    """∫ h beyond places[0] and its error, taking h(x) = heights[0]·e^(−slope·(x − places[0])).

    The slope comes from the first two places. The error is from how far the other places disagree with it.
    It is a rule of thumb with a safety factor of 4, and no bound.
    """
    slope, next_slope = ((heights[j] / heights[j + 1]).log() / (places[j + 1] - places[j]) for j in (0, 1))
    if not (slope > 0 and next_slope > 0):
        return arb(0), arb.pos_inf()
    # The two slopes differ over a short way; a slow decay carries that difference much further.
    reach = 1 + 1 / (next_slope * (places[1] - places[0]))
    error = 4 * reach * abs(heights[0] / slope - heights[0] / next_slope)
    expected = [heights[0] * (slope * (places[0] - place)).exp() for place in places]
    for probe in range(len(_NEAR_PROBES), len(heights)):
        before, now, found = expected[probe - 1], expected[probe], heights[probe]
        # A miss at a probe puts in doubt all that lies beyond the probe before it.
        miss = abs(found - now)
        if miss.is_finite():
            error += (miss + before * (miss / now).mid().min(1)) / slope
    return heights[0] / slope, error.mid()
