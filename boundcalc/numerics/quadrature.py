"""How a sum of a smooth term over very many indices, or infinitely many, is worked out from a few values.

A *term* f(i) is coordinate i's share of a risk, and a *stretch* is a range of indices on which the terms are
smooth functions of i, as under a power law. By Gregory's form of the Euler–Maclaurin formula,

    ∑_{i≥a} f(i) = ∫_a^∞ f(x) dx + f(a)/2 − Δf(a)/12 + Δ²f(a)/24 − …,   with Δf(i) = f(i + 1) − f(i).

A stretch is cut into *cells*. The first terms bend too fast for that formula, so they are `Listed`, that is,
added one by one. The others become `Panel`s of the integral, taken in log i, and each `End` of a run of
panels adds the *correction* f/2 − …. The *stencil* is the number of terms that such a correction reads.
Beyond the index FAR, an infinite sum is extrapolated as a power of i or of log i (`FarTail`). If that is not
accurate enough, `FarPanel`s carry the integral further out.

`AdaptiveSum` refines the cells until its estimate of the error is small. certified.py uses the same cells and
rules, but proves its error. The work is in doubles, or in *balls*, which are midpoints with a radius.
"""

import math
from collections.abc import Callable, Iterator, Sequence
from functools import cache, lru_cache
from itertools import pairwise
from typing import Any, NamedTuple, TypeAlias

import numpy as np
from flint import arb, ctx, fmpq, fmpq_poly, fmpq_series

from boundcalc.numerics.arithmetic import OutOfRange
from boundcalc.numerics.doubles import SMALLEST
from boundcalc.numerics.reals import DOUBLE_BITS, Ball, precision, series_length
from boundcalc.numerics.vectors import Points, Stretch

FAR = 1 << 216
"""An index past every size that a problem may name. Beyond it, the variable is v = log(log i/log FAR)."""

_DOUBLE_TOLERANCE = 3e-14  # the error allowed to one cell in doubles, relative to the whole sum
_DOUBLE_FLOOR = 1e-125  # an error that is always allowed, as a sum near it is worked out again in balls
_DOUBLE_PARTS, _PARTS_PER_STRETCH = 2000, 8  # a sum that needs more parts than these is handed over to balls
_ROUNDS = 400  # of refinement; after these the sum is returned with the error that it has

# A higher order of the Clenshaw–Curtis rule needs fewer panels, but wastes nodes on those that hardly matter.
_LOW_ORDER, _DOUBLE_ORDER, _ORDER_PER_DIGIT = 16, 32, 2.5
_UNRESOLVED = 10  # a panel whose value is not this many times its error has not one right digit

_NEAR_PROBES = (1, 1.2, 1.44)
"""A tail's decay is read from the terms at these multiples of its first log i."""
_ALL_PROBES = (*_NEAR_PROBES, *(4**j for j in range(1, 9)))
"""The same, and the multiples at which the decay is verified, past any bend that a problem can make."""
_FAR_GROWTH, _FAR_STEP = 1.25, 0.75  # a new FarPanel goes from v to _FAR_GROWTH·v + _FAR_STEP
_FARTHEST = 3000.0  # the largest v of a FarPanel
_TAIL_BITS = 2 * DOUBLE_BITS  # a tail is extrapolated in balls even for a sum in doubles
_TAIL_SAFETY = 4  # the factor on a tail's estimated error, which is a rule of thumb

Evaluate: TypeAlias = Callable[[Sequence[Points]], Sequence[Any]]
"""Gives a terms × points array for each batch of `Points`, which are indices origin + offsets."""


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
        """The indices i to which nodes t in [−1, 1] are mapped, evenly in log i, and di/dt at each."""
        if nodes.dtype == object:
            half = (arb(self.stop - self.start) / self.start).log1p() / 2
            indices = np.array([(half * (node + 1)).exp() * self.start for node in nodes], dtype=object)
            return Points(stretch, 0, indices, whole=False), indices * half
        half = math.log1p((self.stop - self.start) / self.start) / 2
        offsets = float(self.start) * np.expm1(half * (nodes + 1))
        return Points(stretch, self.start, offsets, whole=False), (offsets + float(self.start)) * half


class End(NamedTuple):
    """Gregory's correction at the index `at`, where panels begin (step 1) or end (step −1).

    It is the sum minus the integral, as weights on the first few terms inside the panel.
    """

    at: int
    step: int

    def points(self, stretch: Stretch, order: int) -> Points:
        return Points(stretch, self.at, self.step * np.arange(order, dtype=float))

    def corrections(self, values: Any, weights: Any) -> Any:
        """The correction from the terms × points `values`. The term at a stop belongs to the next cell."""
        found = values @ weights
        if self.step < 0:
            found[:, 0] -= values[:, 0]
        return found


class FarPanel(NamedTuple):
    """An integral beyond the index FAR, from start to stop in v = log(log i/log FAR)."""

    start: float
    stop: float
    order: int

    def middle(self) -> float:
        return (self.start + self.stop) / 2

    def points(self, stretch: Stretch, nodes: Any) -> tuple[Points, Any]:
        """As `Panel.points`, evenly in v. Here di/dv = i·log i."""
        half = (arb(self.stop) - self.start) / 2
        logs = np.array([_far_log(self.start + half * (node + 1)) for node in nodes])
        indices = np.array([_far_index(log) for log in logs])
        return Points(stretch, 0, indices, whole=False), indices * logs * half


class FarTail(NamedTuple):
    """Everything beyond v = start, extrapolated as a power of i or of log i."""

    start: float


Cell: TypeAlias = Listed | Panel | FarPanel | FarTail


class _Part(NamedTuple):
    """One addend of the sum: a cell, or the correction at an end of one."""

    stretch: Stretch
    what: Cell | End
    position: int
    """Where that cell stands among the cells of the stretch."""


class Estimate(NamedTuple):
    """What a part adds to the sum of each term, and by how much that may be off."""

    value: Any
    error: Any
    hidden_peak: bool = False
    """The nodes show a peak that they do not resolve, so its height is unknown."""


_Job: TypeAlias = tuple[Points, Callable[[Any], Estimate]]
"""The points that a part needs, and how to turn the terms there into its estimate."""


class AdaptiveSum:
    """Cuts each stretch into cells, and refines those whose estimated error matters to the total.

    A panel is integrated by the Clenshaw–Curtis rule, and its error is estimated by the last Chebyshev
    coefficients. With `digits` it works in balls. Without, it works in doubles, raises OutOfRange where they
    fall short, and needs `evaluate_in_balls` only for indices that no double holds.
    """

    def __init__(self, evaluate: Evaluate, evaluate_in_balls: Evaluate, digits: int | None) -> None:
        self.evaluate, self.evaluate_in_balls = evaluate, evaluate_in_balls
        self.digits, self.in_balls = digits or 0, digits is not None
        self.stencil = stencil_order(self.digits)
        self.top_order = max(_DOUBLE_ORDER, 1 << math.ceil(math.log2(_ORDER_PER_DIGIT * (digits or 1))))
        self.first_order = _LOW_ORDER if digits else self.top_order
        self.tolerance = arb(10) ** -(digits + 1) if digits else _DOUBLE_TOLERANCE
        self.known: dict[tuple[Stretch, type, Any], Estimate] = {}
        self.verified_tails: set[Any] = set()
        self.integrands: dict[Any, Any] = {}  # at the nodes of panels whose order may yet be doubled

    def __call__(self, stretches: Sequence[Stretch], rest: Any) -> tuple[Any, Any]:
        """The sum of each term, and its error. `rest` is what the other stretches add to each."""
        plans = {stretch: self._first_cells(stretch) for stretch in stretches}
        for _ in range(_ROUNDS):
            parts = [part for stretch, cells in plans.items() for part in _parts(stretch, cells)]
            estimates = self._estimates(parts)
            if not self.in_balls and len(parts) > _DOUBLE_PARTS + _PARTS_PER_STRETCH * len(stretches):
                raise OutOfRange
            size = abs(rest + sum(estimate.value for estimate in estimates))
            allowed = size * self.tolerance + (0 if self.in_balls else _DOUBLE_FLOOR)
            changes = {}
            for place, (stretch, what, position) in enumerate(parts):
                if isinstance(what, FarTail):
                    estimates[place] = self._verified(stretch, what, allowed)
                estimate = estimates[place]
                if estimate.hidden_peak or self._exceeds(estimate.error, allowed):
                    halve = isinstance(what, End) or estimate.hidden_peak  # a higher order helps neither
                    changes[stretch, position] = self._refined(plans[stretch][position], estimate, halve)
            if all(cells == [plans[stretch][position]] for (stretch, position), cells in changes.items()):
                break
            for stretch, position in sorted(changes, key=lambda key: -key[1]):  # so that positions stay valid
                plans[stretch][position : position + 1] = changes[stretch, position]
        return rest + sum(e.value for e in estimates), sum(e.error for e in estimates)

    def _exceeds(self, errors: Any, allowed: Any) -> bool:
        # A nan compares false: in doubles it reaches the total, which the caller recomputes in balls.
        if self.in_balls:
            return any(error.mid() > limit.mid() for error, limit in zip(errors, allowed, strict=True))
        return bool(np.any(errors > allowed))

    def _first_cells(self, stretch: Stretch) -> list[Cell]:
        start, finite = stretch.start, stretch.stop < math.inf
        if is_short(stretch, self.digits):
            return [Listed(start, int(stretch.stop))]
        stop = int(stretch.stop) - 1 if finite else FAR
        first = min(max(start, first_panel_at(self.digits)), stop)
        cells: list[Cell] = [Listed(start, first)] if first > start else []
        cuts = growing_cuts(first, stop) if first < stop else []
        cells += [self._panel(a, b, self.first_order) for a, b in pairwise(cuts)]
        return [*cells, Listed(stop, stop + 1) if finite else FarTail(0.0)]

    def _panel(self, start: int, stop: int, order: int) -> Cell:
        is_short = stop - start <= longest_listed(self.stencil)
        return Listed(start, stop) if is_short else Panel(start, stop, order)

    def _refined(self, cell: Cell, estimate: Estimate, halve: bool) -> list[Cell]:
        """The cell at twice the order, or its two halves if it is unresolved or at the top order."""
        if isinstance(cell, FarTail):
            if not self.in_balls:
                raise OutOfRange
            stop = cell.start * _FAR_GROWTH + _FAR_STEP
            if stop > _FARTHEST:
                return [cell]
            return [FarPanel(cell.start, stop, self.first_order), FarTail(stop)]
        assert not isinstance(cell, Listed)
        halve = halve or (self.in_balls and self._exceeds(estimate.error * _UNRESOLVED, abs(estimate.value)))
        if cell.order < self.top_order and not halve:
            return [cell._replace(order=2 * cell.order)]
        order = max(self.first_order, cell.order // 2)
        if isinstance(cell, FarPanel):
            return [FarPanel(cell.start, cell.middle(), order), FarPanel(cell.middle(), cell.stop, order)]
        return [self._panel(cell.start, cell.middle(), order), self._panel(cell.middle(), cell.stop, order)]

    def _estimates(self, parts: Sequence[_Part]) -> list[Estimate]:
        """The estimate of each part. Those that are new are evaluated together, and remembered."""
        keys = [(stretch, type(what), what) for stretch, what, _ in parts]  # tuples of two types may be equal
        jobs = {key: self._job(key[0], key[2]) for key in keys if key not in self.known}
        values = self.evaluate([points for points, _ in jobs.values()])
        with np.errstate(all="ignore"):
            for (key, (_, finish)), found in zip(jobs.items(), values, strict=True):
                self.known[key] = finish(found)
        return [self.known[key] for key in keys]

    def _job(self, stretch: Stretch, part: Cell | End) -> _Job:
        if isinstance(part, Listed):
            points = Points(stretch, part.start, np.arange(part.stop - part.start, dtype=float))
            return points, lambda values: Estimate(values.sum(axis=1), 0 * values[:, 0])
        if isinstance(part, End):
            weights = end_correction(self.stencil, self.in_balls)
            points = part.points(stretch, self.stencil)
            return points, lambda values: _split(part.corrections(values, weights))
        if isinstance(part, FarTail):
            return self._tail_job(stretch, part, _NEAR_PROBES, in_balls=self.in_balls)
        return self._panel_job(stretch, part)

    def _panel_job(self, stretch: Stretch, part: Panel | FarPanel) -> _Job:
        nodes, weights = _clenshaw_curtis(part.order, ctx.prec if self.in_balls else None)
        points, slope = part.points(stretch, nodes)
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
        stands_out = (peak > 2 * integrand[:, 0]) & (peak > 2 * integrand[:, -1])
        if not self.in_balls:
            stands_out &= peak > SMALLEST
        return Estimate(value, error, bool(np.any(stands_out & (error * _UNRESOLVED > abs(value)))))

    def _tail_job(self, stretch: Stretch, tail: FarTail, probes: Sequence[float], *, in_balls: bool) -> _Job:
        """A tail is extrapolated from the terms at the multiples `probes` of its first log i."""
        bits = ctx.prec if self.in_balls else _TAIL_BITS
        with precision(bits):
            logs = [_far_log(tail.start) * probe for probe in probes]
            indices = np.array([_far_index(log) for log in logs])

        def finish(values: Any) -> Estimate:
            with precision(bits):
                remainders = [_remainder(row.astype(object) * indices, logs) for row in values]
            return Estimate(*np.array(remainders, dtype=object if self.in_balls else float).T)

        return Points(stretch, 0, indices if in_balls else indices.astype(float), whole=False), finish

    def _verified(self, stretch: Stretch, tail: FarTail, allowed: Any) -> Estimate:
        """The tail's estimate. If the tail is too large to ignore, it is first probed much farther out."""
        key = (stretch, FarTail, tail)
        if key not in self.verified_tails and self._exceeds(abs(self.known[key].value), allowed):
            self.verified_tails.add(key)
            points, finish = self._tail_job(stretch, tail, _ALL_PROBES, in_balls=True)
            with precision(ctx.prec if self.in_balls else _TAIL_BITS):
                self.known[key] = finish(self.evaluate_in_balls([points])[0])
        return self.known[key]


def _parts(stretch: Stretch, cells: Sequence[Cell]) -> Iterator[_Part]:
    yield from (_Part(stretch, cell, position) for position, cell in enumerate(cells))
    yield from (_Part(stretch, end, position) for end, position in ends(cells))


def _split(columns: Any) -> Estimate:
    """The first column as the value, and the sizes of the others, its last terms, as the error."""
    return Estimate(columns[:, 0], abs(columns[:, 1:]).sum(axis=1))


def _far_log(v: Ball | float) -> Ball:
    """log i at the place v = log(log i/log FAR)."""
    return arb(FAR).log() * arb(v).exp()


def _far_index(log: Ball) -> Ball:
    """The index i with this logarithm, as an exact number. exp loses log₂(log) < 1.5·ln(log) bits."""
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
    It is a rule of thumb, and no bound.
    """
    slope, next_slope = ((heights[j] / heights[j + 1]).log() / (places[j + 1] - places[j]) for j in (0, 1))
    if not (slope > 0 and next_slope > 0):
        return arb(0), arb.pos_inf()
    # The two slopes differ over a short way; a slow decay carries that difference much further.
    reach = 1 + 1 / (next_slope * (places[1] - places[0]))
    error = _TAIL_SAFETY * reach * abs(heights[0] / slope - heights[0] / next_slope)
    expected = [heights[0] * (slope * (places[0] - place)).exp() for place in places]
    for probe in range(len(_NEAR_PROBES), len(heights)):
        before, now, found = expected[probe - 1], expected[probe], heights[probe]
        # A miss at a probe puts in doubt all that lies beyond the probe before it.
        miss = abs(found - now)
        if miss.is_finite():
            error += (miss + before * (miss / now).mid().min(1)) / slope
    return heights[0] / slope, error.mid()


def ends(cells: Sequence[object]) -> Iterator[tuple[End, int]]:
    """Every place where a panel meets listed terms or the start of the stretch, with the panel's position."""
    for position, cell in enumerate(cells):
        if isinstance(cell, Panel):
            if position == 0 or isinstance(cells[position - 1], Listed):
                yield End(cell.start, 1), position
            if isinstance(cells[position + 1], Listed):
                yield End(cell.stop, -1), position


def stencil_order(digits: int) -> int:
    """How many terms an end correction reads: 10 up to 15 digits, and then an even number above `digits`.

    From `first_panel_at` on, each difference Δ^k f of a power of i is about a tenth of the last, or less.
    """
    return 2 * (digits // 2 + 2) if digits > 15 else 10


def first_panel_at(digits: int) -> int:
    """Below this index a power of i bends too fast for the end correction."""
    return max(200, 12 * stencil_order(digits))


def is_short(stretch: Stretch, digits: int) -> bool:
    """Whether all its terms are listed, even if they are smooth."""
    return stretch.stop - stretch.start <= first_panel_at(digits)


def longest_listed(stencil: int) -> int:
    """A panel of no more indices than this is listed, as its nodes and two ends would cost about as much."""
    return 4 * stencil + 60


def growing_cuts(start: int, stop: int) -> list[int]:
    """From start to stop, in steps that double in log i."""
    cuts, octaves = [start], 1
    while cuts[-1] << (octaves + 1) < stop:
        cuts.append(cuts[-1] << octaves)
        octaves *= 2
    return [*cuts, stop]


@lru_cache(maxsize=32)
def _clenshaw_curtis(order: int, bits: int | None) -> tuple[Any, Any]:
    """Nodes on [−1, 1], and weights in columns: the integral, then the last three Chebyshev coefficients.

    The rule integrates the polynomial ∑ c_d·T_d through the nodes, and ∫ T_d = 2/(1 − d²) for even d. The
    numbers are balls of `bits`, or doubles for None.
    """
    steps = np.arange(order + 1)
    if bits:
        cosines = np.array([arb.cos_pi_fmpq(fmpq(j, order)) for j in range(2 * order)], dtype=object)
    else:
        cosines = np.cos(np.pi * np.arange(2 * order) / order)

    def coefficient(degree: int) -> Any:
        """The weights that give c_degree, up to its sign: a discrete cosine transform."""
        row = cosines[degree * steps % (2 * order)] * (2 if 0 < degree < order else 1) / order
        row[[0, -1]] /= 2
        return row

    integral = sum(coefficient(degree) * 2 / (1 - degree**2) for degree in range(0, order + 1, 2))
    return -cosines[: order + 1], np.stack([integral, *map(coefficient, range(order - 2, order + 1))], axis=1)


@cache
def _gregory(order: int) -> list[fmpq]:
    """The first of Gregory's coefficients g_k of Δ^k f, from the Taylor series of 1/log(1 + x) − 1/x."""
    with series_length(order + 1):
        return list((1 / fmpq_series([fmpq((-1) ** k, k + 1) for k in range(order + 1)])).coeffs()[1:])


def end_correction(order: int, in_balls: bool) -> Any:
    """Weights on f(0), …, f(order−1), in columns: Gregory's correction, then its last two terms."""
    return _end_correction(order, ctx.prec if in_balls else None)


@lru_cache(maxsize=32)
def _end_correction(order: int, bits: int | None) -> Any:
    """Δ is x − 1, where x^j stands for f(j). So the weights are the coefficients of ∑ g_k·(x − 1)^k."""
    series = _gregory(order)
    columns = [fmpq_poly(series)(fmpq_poly([-1, 1])).coeffs()]
    for k in (order - 2, order - 1):
        columns.append([series[k] * (-1) ** (k + j) * math.comb(k, j) for j in range(order)])
    convert = arb if bits else lambda x: int(x.p) / int(x.q)
    return np.array([[convert(x) for x in column] for column in columns], dtype=object if bits else float).T
